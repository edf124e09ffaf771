//! Finds the root of one proxy's lock chain among the holds of another.
//!
//! The victims' sidecar has asked the backend, and so knows when the root's transaction began, and
//! perhaps its tag. Only the root's own sidecar knows its session.

use std::collections::BTreeSet;
use std::rc::Rc;

use holdtime_core::bucket::{Bucket, Chain, ChainKey, Totals};
use holdtime_core::profile::HoldTrace;
use holdtime_core::tag::Tag;
use holdtime_core::time::{MILLISECOND, Micros, SECOND};

use super::Slice;

/// Two hosts' clocks may differ by this much, with the time between asking a proxy and its backend.
const CLOCK_SKEW: Micros = 250 * MILLISECOND;
/// The victims have the lock in turn, and the last may end this long after the root.
const QUEUE_DRAINS_IN: Micros = 5 * SECOND;

pub(super) fn join(Slice { bucket, profile }: &mut Slice) {
    let is_rootless = |chain: &Chain| chain.measured > 0 && chain.root.session.is_none();
    let rootless = bucket.chains.iter().filter(|(_, chain)| is_rootless(chain));
    let keys: Vec<ChainKey> = rootless.map(|(key, _)| key.clone()).collect();
    let tags: BTreeSet<Tag> = bucket.accounts.keys().map(|(tag, _)| tag.clone()).collect();
    for mut key in keys {
        let Some(mut chain) = bucket.chains.remove(&key) else { continue };
        // The chain's sums are of all roots with its tag, and only one can be looked for.
        let has_one_root = chain.period.since >= chain.locked.since - CLOCK_SKEW
            && chain.period.until <= chain.locked.until + QUEUE_DRAINS_IN;
        let may_be = |tag: &&Tag| **tag == key.root || (key.root.is_built_in() && has_one_root);
        let holds = |tag| profile.worst_holds(tag).iter().map(move |(_, hold)| (tag, hold));
        let mut candidates = (tags.iter().filter(may_be).flat_map(holds))
            .filter(|(_, hold)| could_be_root(hold, &key, &chain, bucket));
        if let (Some((tag, hold)), None) = (candidates.next(), candidates.next()) {
            (chain.root.session, chain.root.proxy) = (hold.session, Some(Rc::clone(&hold.proxy)));
            move_blocking(bucket, &key, tag, chain.blocked);
            (key.root, chain.root.tag) = (tag.clone(), tag.clone());
        }
        bucket.chains.entry(key).and_modify(|known| known.merge(&chain)).or_insert(chain);
    }
}

/// Whether it is another proxy's hold on the victims' server, and began and ended with the lock.
fn could_be_root(hold: &HoldTrace, key: &ChainKey, chain: &Chain, bucket: &Bucket) -> bool {
    let mut pools = bucket.pools.keys().filter(|pool| pool.hostgroup == key.hostgroup);
    hold.proxy != key.hostgroup.proxy
        && hold.side == key.hostgroup.side
        && (hold.time.since - chain.locked.since).abs() <= CLOCK_SKEW
        && hold.time.until >= chain.locked.until - QUEUE_DRAINS_IN
        && hold.time.until > chain.period.since
        && pools.any(|pool| *pool.server == *hold.server)
}

/// Blocking time is in the root's account in the victims' pool.
fn move_blocking(bucket: &mut Bucket, key: &ChainKey, to: &Tag, mut left: Micros) {
    for pool in bucket.pools.keys().filter(|pool| pool.hostgroup == key.hostgroup) {
        let old = (key.root.clone(), pool.clone());
        let Some(mut from) = bucket.accounts.remove(&old) else { continue };
        let moved = left.min(from.totals.blocking);
        (from.totals.blocking, left) = (from.totals.blocking - moved, left - moved);
        bucket.accounts.extend((from.totals != Totals::default()).then_some((old, from)));
        bucket.accounts.entry((to.clone(), pool.clone())).or_default().totals.blocking += moved;
    }
}
