//! Lock chains, by the tag at their root.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::saving::Saving;
use super::tag_facts::TagFacts;
use super::{Finding, Problem, ranked};
use crate::bucket::{Bucket, Chain, ChainKey, FullPeriod};
use crate::tag::Tag;
use crate::time::{Micros, NEVER};

/// A chain accounts for much of the pool if this share of all hold time is blocked behind it,
const MUCH_OF_ALL: f64 = 0.25;
/// or this share of what its hostgroup held in a period in which the pool was full.
const MUCH_OF_A_FULL_POOL: f64 = 0.5;

/// All that queued behind one tag's locks of one kind, in one hostgroup.
#[derive(Clone, Debug)]
pub struct LockChain {
    /// That of its heaviest victim.
    pub key: ChainKey,
    /// The sums of all victims, with an example of the heaviest.
    pub chain: Chain,
    /// Blocked time by tag, the heaviest first.
    pub victims: Vec<(Tag, Micros)>,
    /// The victims held most of a pool while it was full.
    pub filled_pool: bool,
    /// It accounts for so much of the pool that it is the first thing to tell.
    pub is_dominant: bool,
}

/// Every chain of a bucket, the heaviest first.
pub fn lock_chains(bucket: &Bucket) -> Vec<LockChain> {
    let mut by_root = BTreeMap::<_, Vec<_>>::new();
    for (key, chain) in &bucket.chains {
        by_root.entry((&key.root, &key.hostgroup, key.lock)).or_default().push((key, chain));
    }
    let (full, all_hold) = (bucket.full_periods(), bucket.hold() as f64);
    let join = |mut parts: Vec<(&ChainKey, &Chain)>| {
        parts.sort_by_key(|(key, chain)| (Reverse(chain.blocked), *key));
        let (key, example) = parts[0];
        let mut sum = example.clone();
        parts[1..].iter().for_each(|(_, chain)| sum.merge(chain));
        let through = example.through.clone().or(sum.through);
        let Chain { blocked, measured, victims, period, .. } = sum;
        let chain = Chain { blocked, measured, victims, period, through, ..example.clone() };
        let filled_pool = has_filled(bucket, &full, key, &chain);
        LockChain {
            key: key.clone(),
            victims: ranked(parts.iter().map(|(key, chain)| (key.victim.clone(), chain.blocked))),
            is_dominant: filled_pool || blocked as f64 >= MUCH_OF_ALL * all_hold,
            filled_pool,
            chain,
        }
    };
    let mut chains: Vec<_> = by_root.into_values().map(join).collect();
    chains.sort_by_key(|it| Reverse(it.chain.blocked));
    chains
}

/// Whether the blocked time is much of what was held in the full periods that it reaches into.
fn has_filled(bucket: &Bucket, full: &[FullPeriod], key: &ChainKey, chain: &Chain) -> bool {
    let own = || full.iter().filter(|it| it.hostgroup == key.hostgroup);
    let during = own().filter(|it| it.period.overlap(chain.period) > 0);
    let holders = during.flat_map(|it| bucket.shares(&key.hostgroup, it.period).holders);
    own().any(|it| it.period.overlap(chain.locked) > 0)
        && chain.blocked as f64
            >= MUCH_OF_A_FULL_POOL * holders.map(|(_, time)| time as f64).sum::<f64>()
}

pub(super) fn findings(chains: &[LockChain], tags: &BTreeMap<Tag, TagFacts<'_>>) -> Vec<Finding> {
    let matters = |it: &&LockChain| {
        it.is_dominant || tags.get(&it.key.victim).is_some_and(|tag| tag.matters(it.chain.blocked))
    };
    let finding = |it: &LockChain| {
        let blocked = it.chain.blocked;
        Finding {
            tag: it.key.root.clone(),
            side: it.key.hostgroup.side,
            problem: Problem::LockChain(Box::new(it.clone())),
            saving: Saving { total: blocked, own: blocked, alone: blocked, ..Saving::default() },
            rank: if it.is_dominant { NEVER + blocked } else { blocked },
        }
    };
    chains.iter().filter(matters).map(finding).collect()
}
