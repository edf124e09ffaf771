//! A map of sums that forgets its lightest entries when it is full.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::time::Micros;

pub(crate) trait Heavy: Clone {
    fn weight(&self) -> Micros;

    fn merge(&mut self, other: &Self);
}

/// By the Space-Saving method, as for tags: a newcomer ranks as if it had had the weight of the
/// heaviest entry that was forgotten. So one that grows late and in small steps is not lost again
/// and again. Its sum has only what it was seen to get.
pub(crate) struct Heaviest<K, V> {
    /// Each with its head start.
    entries: HashMap<K, (V, Micros)>,
    /// So many outlast a thinning, which is due at half as many more.
    kept: usize,
    /// The highest rank of any entry that was forgotten, if one was.
    forgotten: Option<Micros>,
}

impl<K: Eq + Hash, V: Heavy> Heaviest<K, V> {
    pub fn new(kept: usize) -> Self {
        Self { entries: HashMap::default(), kept, forgotten: None }
    }

    #[inline(always)]
    pub fn add(&mut self, key: K, value: &V) {
        match self.get_mut(&key) {
            Some(sum) => sum.merge(value),
            None => self.insert(key, value.clone()),
        }
    }

    #[cold]
    fn insert(&mut self, key: K, value: V) {
        self.entries.insert(key, (value, self.forgotten.unwrap_or(0)));
        if self.entries.len() > self.kept + self.kept / 2 {
            self.thin_out();
        }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key).map(|(value, _)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, (value, _))| (key, value))
    }

    /// Whether some sums may be too low, or missing.
    pub fn has_forgotten(&self) -> bool {
        self.forgotten.is_some()
    }

    /// Adds the entries of `other`, each under the key that `rename` gives it.
    pub fn absorb(&mut self, other: &Self, rename: impl Fn(&K) -> K) {
        other.iter().for_each(|(key, value)| self.add(rename(key), value));
        self.forgotten = self.forgotten.max(other.forgotten.map(|_| 0));
    }

    fn thin_out(&mut self) {
        let mut entries: Vec<_> = self.entries.drain().collect();
        let rank = |(value, head_start): &(V, Micros)| value.weight().saturating_add(*head_start);
        // The hash keeps the result independent of the table's order.
        entries.sort_by_cached_key(|(key, entry)| {
            (Reverse(rank(entry)), FixedState::default().hash_one(key))
        });
        self.forgotten = self.forgotten.max(entries.get(self.kept).map(|(_, entry)| rank(entry)));
        entries.truncate(self.kept);
        self.entries.extend(entries);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Heavy for Micros {
        fn weight(&self) -> Micros {
            *self
        }

        fn merge(&mut self, other: &Self) {
            *self += other;
        }
    }

    #[test]
    fn an_entry_that_grows_late_and_slowly_outlasts_a_flood_of_heavier_single_ones() {
        let mut map = Heaviest::<u32, Micros>::new(10);
        (1..1000).for_each(|key| map.add(key, &100));
        for key in 1000..3000 {
            map.add(key, &100);
            map.add(0, &50);
        }
        assert!(map.iter().count() <= 15 && map.has_forgotten());
        assert!((90_000..=100_000).contains(map.get(&0).unwrap()));
    }
}
