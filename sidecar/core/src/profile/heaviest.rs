//! A map of sums that forgets its lightest entries when it is full.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::time::Micros;

/// A sum that is ranked by its time.
pub(super) trait Weighted: Clone {
    fn weight(&self) -> Micros;

    fn merge(&mut self, other: &Self);
}

/// A key that 64 well-mixed bits tell from every other.
pub(super) trait Identified: Clone {
    fn id(&self) -> u64;
}

/// Joins the id of one more part to an id. The result is never stored.
#[inline]
pub(super) fn join(id: u64, part: u64) -> u64 {
    (id.rotate_left(29) ^ part).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// For small parts it uses the Space-Saving method: a new entry ranks as if it had the weight of the
/// heaviest one that was forgotten, so one that grows late and in small steps is not lost again and
/// again. Its sum has only what it was seen to get.
///
/// A flood of light keys would keep it busy forgetting. So it also samples, as Sample and Hold does: a
/// new key is let in with a chance of its weight to that forgotten weight, and then counted in full.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Stored<K, V>", into = "Stored<K, V>")]
pub(super) struct Heaviest<K: Identified, V: Clone> {
    /// By the key's id.
    entries: HashMap<u64, Entry<K, V>>,
    /// So many outlast a thinning, which is due at half as many more.
    kept: usize,
    /// The highest rank of any entry that was forgotten, if one was.
    forgotten: Option<Micros>,
    random: fastrand::Rng,
}

#[derive(Clone, Debug)]
struct Entry<K, V> {
    key: K,
    sum: V,
    head_start: Micros,
}

#[derive(Serialize, Deserialize)]
struct Stored<K, V> {
    entries: Vec<(K, V)>,
    kept: usize,
    has_forgotten: bool,
}

impl<K: Identified, V: Weighted> Heaviest<K, V> {
    pub fn new(kept: usize) -> Self {
        Stored { entries: Vec::new(), kept, has_forgotten: false }.into()
    }

    /// Adds a whole sum, which ranks by its own weight.
    pub fn add(&mut self, key: &K, value: &V) {
        match self.entries.get_mut(&key.id()) {
            Some(entry) => entry.sum.merge(value),
            None => self.insert(key.clone(), value, 0),
        }
    }

    /// Adds one of many small parts. The key with this id is made only if it is new and is let in.
    #[inline]
    pub fn sample(&mut self, id: u64, key: impl FnOnce() -> K, value: &V) {
        match self.entries.get_mut(&id) {
            Some(entry) => entry.sum.merge(value),
            None if self.forgotten.is_some_and(|it| self.random.i64(0..=it) > value.weight()) => {}
            None => self.insert(key(), value, self.forgotten()),
        }
    }

    #[cold]
    fn insert(&mut self, key: K, value: &V, head_start: Micros) {
        self.entries.insert(key.id(), Entry { key, sum: value.clone(), head_start });
        if self.entries.len() > self.kept + self.kept / 2 {
            self.keep(self.kept);
        }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(&key.id()).map(|entry| &entry.sum)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.values().map(|entry| (&entry.key, &entry.sum))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.values_mut().map(|entry| &mut entry.sum)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.values_mut().map(|entry| (&entry.key, &mut entry.sum))
    }

    /// The highest rank of any entry that was forgotten.
    pub fn forgotten(&self) -> Micros {
        self.forgotten.unwrap_or(0)
    }

    pub fn has_forgotten(&self) -> bool {
        self.forgotten.is_some()
    }

    /// The larger of the two bounds counts from then on.
    pub fn merge(&mut self, other: &Self) {
        self.kept = self.kept.max(other.kept);
        other.iter().for_each(|(key, value)| self.add(key, value));
        self.forgotten = self.forgotten.max(other.forgotten.map(|_| 0));
    }

    pub fn keep(&mut self, most: usize) {
        if self.entries.len() <= most {
            return;
        }
        // The id keeps the result independent of the table's order.
        let rank = |id: u64, entry: &Entry<K, V>| {
            (Reverse(entry.sum.weight().saturating_add(entry.head_start)), id)
        };
        let mut ranks: Vec<_> = self.entries.iter().map(|(id, entry)| rank(*id, entry)).collect();
        let first_out = *ranks.select_nth_unstable(most).1;
        self.forgotten = self.forgotten.max(Some(first_out.0.0.max(0)));
        self.entries.retain(|id, entry| rank(*id, entry) < first_out);
        self.entries.shrink_to(2 * most);
    }
}

impl<K: Identified, V: Clone> From<Stored<K, V>> for Heaviest<K, V> {
    fn from(Stored { entries, kept, has_forgotten }: Stored<K, V>) -> Self {
        let entry = |(key, sum): (K, V)| (key.id(), Entry { key, sum, head_start: 0 });
        Self {
            entries: entries.into_iter().map(entry).collect(),
            kept,
            forgotten: has_forgotten.then_some(0),
            random: fastrand::Rng::with_seed(0),
        }
    }
}

impl<K: Identified, V: Clone> From<Heaviest<K, V>> for Stored<K, V> {
    fn from(Heaviest { entries, kept, forgotten, .. }: Heaviest<K, V>) -> Self {
        let entries = entries.into_values().map(|entry| (entry.key, entry.sum)).collect();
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

    impl Identified for u32 {
        fn id(&self) -> u64 {
            join(0, (*self).into())
        }
    }

    #[test]
    fn an_entry_that_grows_late_and_slowly_outlasts_a_flood_of_heavier_single_ones() {
        let mut map = Heaviest::<u32, Micros>::new(10);
        let mut add = |key: u32, weight| map.sample(key.id(), || key, &weight);
        (1..1000).for_each(|key| add(key, 100));
        for key in 1000..3000 {
            add(key, 100);
            add(0, 50);
        }
        assert!(map.iter().count() <= 15 && map.has_forgotten());
        assert!((90_000..=100_000).contains(map.get(&0).unwrap()));
    }
}
