//! A map of sums that forgets its lightest entries when it is full.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use serde::{Deserialize, Serialize};

use crate::time::Micros;

/// A sum that is ranked by its time.
pub(super) trait Weighted: Clone {
    fn weight(&self) -> Micros;

    fn merge(&mut self, other: &Self);
}

/// It uses the Space-Saving method: a new entry ranks as if it had the weight of the heaviest one
/// that was forgotten, so one that grows late and in small steps is not lost again and again. Its
/// sum has only what it was seen to get.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Stored<K, V>", into = "Stored<K, V>")]
pub(super) struct Heaviest<K: Clone + Eq + Hash, V: Clone> {
    /// Each with its head start.
    entries: HashMap<K, (V, Micros)>,
    /// So many outlast a thinning, which is due at half as many more.
    kept: usize,
    /// The highest rank of any entry that was forgotten, if one was.
    forgotten: Option<Micros>,
}

#[derive(Serialize, Deserialize)]
struct Stored<K, V> {
    entries: Vec<(K, V)>,
    kept: usize,
    has_forgotten: bool,
}

impl<K: Clone + Eq + Hash, V: Weighted> Heaviest<K, V> {
    pub fn new(kept: usize) -> Self {
        Self { entries: HashMap::default(), kept, forgotten: None }
    }

    #[inline]
    pub fn add(&mut self, key: K, value: &V) {
        match self.entries.get_mut(&key) {
            Some((sum, _)) => sum.merge(value),
            None => self.insert(key, value.clone()),
        }
    }

    #[cold]
    fn insert(&mut self, key: K, value: V) {
        self.entries.insert(key, (value, self.forgotten.unwrap_or(0)));
        if self.entries.len() > self.kept + self.kept / 2 {
            self.keep(self.kept);
        }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, (value, _))| (key, value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut().map(|(value, _)| value)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut().map(|(key, (value, _))| (key, value))
    }

    pub fn has_forgotten(&self) -> bool {
        self.forgotten.is_some()
    }

    /// The larger of the two bounds counts from then on.
    pub fn merge(&mut self, other: &Self) {
        self.kept = self.kept.max(other.kept);
        other.iter().for_each(|(key, value)| self.add(key.clone(), value));
        self.forgotten = self.forgotten.max(other.forgotten.map(|_| 0));
    }

    pub fn keep(&mut self, most: usize) {
        if self.entries.len() <= most {
            return;
        }
        let mut entries: Vec<_> = self.entries.drain().collect();
        let rank = |(value, head_start): &(V, Micros)| value.weight().saturating_add(*head_start);
        // The hash keeps the result independent of the table's order.
        entries.sort_by_cached_key(|(key, entry)| {
            (Reverse(rank(entry)), FixedState::default().hash_one(key))
        });
        self.forgotten = self.forgotten.max(Some(rank(&entries[most].1)));
        self.entries.extend(entries.into_iter().take(most));
    }
}

impl<K: Clone + Eq + Hash, V: Clone> From<Stored<K, V>> for Heaviest<K, V> {
    fn from(Stored { entries, kept, has_forgotten }: Stored<K, V>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key, (value, 0))).collect();
        Self { entries, kept, forgotten: has_forgotten.then_some(0) }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> From<Heaviest<K, V>> for Stored<K, V> {
    fn from(Heaviest { entries, kept, forgotten }: Heaviest<K, V>) -> Self {
        let entries = entries.into_iter().map(|(key, (value, _))| (key, value)).collect();
        Self { entries, kept, has_forgotten: forgotten.is_some() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Weighted for Micros {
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
