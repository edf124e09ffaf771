//! One tag's totals and facts, ready to be added up in the ways that findings ask for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::bucket::{Bucket, Totals};
use crate::dialect::Side;
use crate::profile::{Fact, PinSet, Profile, Spent};
use crate::tag::Tag;
use crate::time::Micros;

/// A finding is about at least this share of all hold time,
const LEAST_OF_ALL: f64 = 0.001;
/// and about either this share of its tag's,
const MUCH_OF_TAG: f64 = 0.15;
/// or this share of all.
const MUCH_OF_ALL: f64 = 0.02;

/// What is known of one tag.
pub struct TagFacts<'a> {
    pub(super) tag: Tag,
    /// The side that it holds most on.
    pub(super) side: Side,
    pub(super) totals: Totals,
    pub(super) facts: Vec<(&'a Fact, &'a PinSet, &'a Spent)>,
    pub(super) all_hold: Micros,
}

/// The sum of some facts.
#[derive(Clone, Default)]
pub struct Sum<'a> {
    /// All of them together.
    pub spent: Spent,
    /// Each of them, with the pins that were on the connection.
    pub parts: Vec<(&'a PinSet, &'a Spent)>,
}

impl<'a> TagFacts<'a> {
    /// Those of one tag, without its totals.
    pub fn of(tag: &Tag, profile: &'a Profile) -> Self {
        let own = profile.facts().filter(|(it, ..)| *it == tag);
        let facts = own.map(|(_, fact, pins, spent)| (fact, pins, spent)).collect();
        Self { facts, ..Self::new(tag, Totals::default(), 0) }
    }

    fn new(tag: &Tag, totals: Totals, all_hold: Micros) -> Self {
        Self { tag: tag.clone(), side: Side::default(), totals, facts: Vec::new(), all_hold }
    }

    /// Those of every tag but `unseen`, of which nothing is known.
    pub(super) fn of_all(bucket: &Bucket, profile: &'a Profile) -> BTreeMap<Tag, Self> {
        let (all_hold, known) = (bucket.hold(), bucket.by_tag().into_iter());
        let mut tags: BTreeMap<_, _> =
            known.map(|(tag, sum)| (tag.clone(), Self::new(&tag, sum, all_hold))).collect();
        tags.remove(&Tag::unseen());
        let mut accounts: Vec<_> = bucket.accounts.iter().collect();
        accounts.sort_by_key(|((_, pool), it)| (it.totals.hold(), pool.hostgroup.side));
        for ((tag, pool), _) in accounts {
            tags.get_mut(tag).into_iter().for_each(|it| it.side = pool.hostgroup.side);
        }
        for (tag, fact, pins, spent) in profile.facts() {
            tags.get_mut(tag).into_iter().for_each(|it| it.facts.push((fact, pins, spent)));
        }
        tags
    }

    /// The facts that `key` picks, added up by it, the heaviest first.
    pub fn sums<K: Eq + Hash>(
        &self,
        key: impl Fn(&'a Fact, &'a PinSet) -> Option<K>,
    ) -> Vec<(K, Sum<'a>)> {
        let mut sums = HashMap::<K, Sum<'a>>::default();
        for &(fact, pins, spent) in &self.facts {
            if let Some(sum) = key(fact, pins).map(|key| sums.entry(key).or_default()) {
                sum.spent += *spent;
                sum.parts.push((pins, spent));
            }
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        // The hash puts sums of one weight in the same order every time.
        sums.sort_by_cached_key(|(key, sum)| {
            (Reverse(sum.spent.time), FixedState::default().hash_one(key))
        });
        sums
    }

    /// Whether so much of its time is worth a finding.
    pub(super) fn matters(&self, time: Micros) -> bool {
        let is_over = |share: f64, whole: Micros| time as f64 >= share * whole as f64;
        time > 0
            && is_over(LEAST_OF_ALL, self.all_hold)
            && (is_over(MUCH_OF_TAG, self.totals.hold()) || is_over(MUCH_OF_ALL, self.all_hold))
    }
}
