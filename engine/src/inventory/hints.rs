//! What this process has lately seen of each pool. Hints save work; no unit is granted on them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::model::ids::{Item, Place};
use super::model::stock::Counts;

const MAX_PLACES: usize = 100_000;

#[derive(Default)]
pub(super) struct Hints {
    seen: Mutex<Seen>,
    refill_wanted: Notify,
}

#[derive(Default)]
struct Seen {
    pools: HashMap<Place, Hint>,
    draining: BTreeSet<Place>,
    more_stock: BTreeSet<Place>,
    /// At their last count.
    crowded: BTreeSet<Place>,
    /// Their running totals were relied on, and the sweeper has not checked them since.
    unchecked: BTreeSet<Place>,
}

/// Why a pool may need a refill.
#[derive(Clone, Copy)]
pub(super) enum Why {
    Draining,
    MoreStock,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Hint {
    /// The id after the last unit taken. Starting there skips deleted rows that await purge.
    pub(super) cursor: i64,
    /// The place could not serve the last line that preferred it.
    pub(super) ran_out: bool,
}

impl Hints {
    pub(super) fn get(&self, place: Place) -> Hint {
        self.seen().pools.get(&place).copied().unwrap_or_default()
    }

    pub(super) fn update(&self, place: Place, change: impl FnOnce(&mut Hint)) {
        let pools = &mut self.seen().pools;
        if pools.len() >= MAX_PLACES && !pools.contains_key(&place) {
            pools.clear();
        }
        change(pools.entry(place).or_default());
    }

    pub(super) fn want_refill(&self, why: Why, places: impl IntoIterator<Item = Place>) {
        let mut seen = self.seen();
        let wanted = match why {
            Why::Draining => &mut seen.draining,
            Why::MoreStock => &mut seen.more_stock,
        };
        for place in places.into_iter().take(MAX_PLACES.saturating_sub(wanted.len())) {
            wanted.insert(place);
            self.refill_wanted.notify_one();
        }
    }

    /// Every draining pool and one other, so that loading a catalogue does not delay a hot item.
    pub(super) fn take_refills(&self) -> Vec<Place> {
        let mut seen = self.seen();
        let draining = std::mem::take(&mut seen.draining);
        draining.into_iter().chain(seen.more_stock.pop_first()).collect()
    }

    /// Notes which places had their running totals relied on, for the next read and for the sweeper.
    pub(super) fn note_crowded(&self, counts: &Counts) {
        let Seen { crowded, unchecked, .. } = &mut *self.seen();
        for (&place, count) in counts {
            if !count.is_crowded {
                crowded.remove(&place);
                continue;
            }
            if crowded.len() >= MAX_PLACES {
                crowded.clear();
            }
            crowded.insert(place);
            if unchecked.len() < MAX_PLACES {
                unchecked.insert(place);
            }
        }
    }

    pub(super) fn crowded_among(&self, items: &[Item]) -> Vec<Place> {
        let seen = self.seen();
        items.iter().flat_map(|&item| seen.crowded.range(Place::all_of(item))).copied().collect()
    }

    pub(super) fn take_unchecked(&self) -> BTreeSet<Place> {
        std::mem::take(&mut self.seen().unchecked)
    }

    pub(super) async fn refill_wanted(&self) {
        self.refill_wanted.notified().await;
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
