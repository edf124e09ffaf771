//! The sums since the counters began, for a bounded number of tags.
//!
//! The *listed* tags have series of their own, and all others share "(over cap)". The heaviest of
//! those others are still added up apart, so one that begins late can take a lighter one's place.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use holdtime_core::bucket::{Bucket, Totals};
use holdtime_core::dialect::Side;
use holdtime_core::evidence::Evidence;
use holdtime_core::hold::Batch;
use holdtime_core::pool::Hostgroup;
use holdtime_core::tag::Tag;
use holdtime_core::time::{MILLISECOND, Micros, Window};
use serde::{Deserialize, Serialize};

/// The upper bounds of the histogram's buckets, in milliseconds.
pub(super) const BOUNDS: [Micros; 14] =
    [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 15_000, 60_000, 300_000];
/// So many tags that are not listed are kept apart. They are thinned out at twice as many.
const CANDIDATES: usize = 1_000;
/// A change of places ends one set of series and starts another, so it must be worth it.
const CLEARLY_HEAVIER: Micros = 2;
const WORTH_LISTING: Micros = 100 * MILLISECOND;

/// A checkpoint has these as they are.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    pub tags: HashMap<Tag, TagCounters>,
    pub evidence: Evidence,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TagCounters {
    pub is_listed: bool,
    pub hostgroups: BTreeMap<HostgroupId, Totals>,
    pub lengths: Histogram,
    /// Its statements inside other tags' transactions.
    pub nested: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct HostgroupId(pub Side, pub Option<u32>);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Histogram {
    /// The holds that are within each of the bounds.
    pub buckets: [u64; BOUNDS.len()],
    pub count: u64,
    pub sum: Micros,
}

/// What has been added since the counters were last brought up to date.
pub(super) struct Increase {
    bucket: Bucket,
    lengths: HashMap<Tag, Histogram>,
}

impl Counters {
    /// Up to `most` tags are listed, and all that are `wanted`.
    pub(super) fn add(&mut self, more: Increase, most: usize, wanted: &[Tag]) {
        for ((tag, pool), account) in more.bucket.accounts {
            let hostgroups = &mut self.tags.entry(tag).or_default().hostgroups;
            *hostgroups.entry((&pool.hostgroup).into()).or_default() += &account.totals;
        }
        for ((tag, _), nested) in more.bucket.nested {
            self.tags.entry(tag).or_default().nested += nested.statements;
        }
        for (tag, lengths) in more.lengths {
            self.tags.entry(tag).or_default().lengths.combine(&lengths, |a, b| a + b);
        }
        self.evidence.merge(&more.bucket.evidence);
        self.list_heaviest(most, wanted);
    }

    fn list_heaviest(&mut self, most: usize, wanted: &[Tag]) {
        let mut ranked = Vec::new();
        for (tag, counters) in &mut self.tags {
            let hold: Micros = counters.hostgroups.values().map(Totals::hold).sum();
            match (tag.is_built_in() || wanted.contains(tag), counters.is_listed) {
                (true, _) => counters.is_listed = true,
                (_, true) => {
                    ranked.push(((hold * CLEARLY_HEAVIER).max(WORTH_LISTING), tag, counters))
                }
                (_, false) => ranked.push((hold, tag, counters)),
            }
        }
        ranked.sort_unstable_by_key(|(weight, tag, _)| (Reverse(*weight), tag.id()));
        ranked.iter_mut().enumerate().for_each(|(place, it)| it.2.is_listed = place < most);
        if ranked.len() > most + 2 * CANDIDATES {
            let light: Vec<Tag> =
                ranked[most + CANDIDATES..].iter().map(|it| it.1.clone()).collect();
            let mut sum = self.tags.remove(&Tag::over_cap()).unwrap_or_default();
            light.iter().filter_map(|tag| self.tags.remove(tag)).for_each(|it| sum.merge(&it));
            self.tags.insert(Tag::over_cap(), TagCounters { is_listed: true, ..sum });
        }
    }
}

impl TagCounters {
    pub(super) fn merge(&mut self, other: &Self) {
        for (hostgroup, totals) in &other.hostgroups {
            *self.hostgroups.entry(*hostgroup).or_default() += totals;
        }
        self.lengths.combine(&other.lengths, |a, b| a + b);
        self.nested += other.nested;
    }
}

impl Histogram {
    pub fn add(&mut self, length: Micros) {
        let first = BOUNDS.partition_point(|bound| bound * MILLISECOND < length);
        self.buckets[first..].iter_mut().for_each(|bucket| *bucket += 1);
        self.count += 1;
        self.sum += length;
    }

    pub(super) fn combine(&mut self, other: &Self, by: fn(u64, u64) -> u64) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(ours, its)| *ours = by(*ours, its));
        self.count = by(self.count, other.count);
        self.sum = by(self.sum as u64, other.sum as u64) as Micros;
    }
}

impl From<&Hostgroup> for HostgroupId {
    fn from(hostgroup: &Hostgroup) -> Self {
        Self(hostgroup.side, hostgroup.id)
    }
}

impl Default for Increase {
    fn default() -> Self {
        Self { bucket: Bucket::without_timelines(Window::ALL), lengths: HashMap::default() }
    }
}

impl Increase {
    /// The sums of holds that are not settled. Beyond `most` tags, only those that `is_named` keep
    /// their names for sure.
    pub fn of_open(batches: &[Batch], most: usize, is_named: impl Fn(&Tag) -> bool) -> Self {
        let mut increase = Self::default();
        for batch in batches {
            increase.bucket.add_to_accounts(batch);
            increase.bucket.bound_tags(most, &is_named);
        }
        increase
    }

    pub fn add(&mut self, batch: &Batch) {
        self.bucket.add_to_accounts(batch);
        self.bucket.evidence.merge(&batch.evidence);
        for (tag, length) in batch.segments.iter().flat_map(|segment| &segment.lengths) {
            self.lengths.entry(tag.clone()).or_default().add(*length);
        }
    }

    /// Whether it has more tags than are ever kept.
    pub fn is_large(&self, most: usize) -> bool {
        let Bucket { accounts, pools, nested, .. } = &self.bucket;
        // A hold that is open has an account, and no length yet.
        let in_accounts = accounts.len() / pools.len().max(1);
        in_accounts.max(self.lengths.len()).max(nested.len()) > most + 2 * CANDIDATES
    }

    pub fn holds(&self) -> impl Iterator<Item = (&Tag, HostgroupId, Micros)> {
        let accounts = self.bucket.accounts.iter();
        accounts.map(|((tag, pool), it)| (tag, (&pool.hostgroup).into(), it.totals.hold()))
    }
}
