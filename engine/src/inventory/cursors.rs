//! Which pools a reserve reads from their cursors.
//!
//! A cursor needs a query block of its own, which costs MySQL several times as much as the read.
//! Pools without one can share a block, but each read then passes over the rows that await purge.
//! Those are few unless the pool is busy, or an old snapshot holds purge back.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::hints::Hints;
use super::model::allocate::Units;
use super::tables::units::Wanted;
use crate::last_time::LastTime;

/// A busy pool is wanted more often than the others of a batch, and so is never one of this many.
const MIN_SHARERS: usize = 6;
/// Only time shows how much awaits purge. One slow read may have waited for a core.
const SLOW_READS: u32 = 8;
const USUAL_READ: Duration = Duration::from_millis(2);
const USUAL_PER_POOL: Duration = Duration::from_micros(60);
const REST: Duration = Duration::from_secs(10);

pub(super) struct Cursors {
    slow_in_a_row: AtomicU32,
    found_slow: LastTime,
}

impl Cursors {
    pub(super) fn new() -> Self {
        Self { slow_in_a_row: AtomicU32::new(0), found_slow: LastTime::never() }
    }

    pub(super) fn choose(&self, demand: &Units, hints: &Hints) -> Vec<Wanted> {
        let mut sharers = HashMap::<u64, usize>::new();
        demand.0.values().for_each(|&units| *sharers.entry(units).or_default() += 1);
        let may_share = !self.found_slow.within(REST);
        let wanted = demand.0.iter().map(|(&place, &units)| {
            let shares = may_share && sharers[&units] >= MIN_SHARERS;
            Wanted { place, from_id: (!shares).then(|| hints.get(place).cursor), units }
        });
        wanted.collect()
    }

    pub(super) fn note_read(&self, wanted: &[Wanted], time: Duration) {
        if wanted.iter().all(|pool| pool.from_id.is_some()) {
            return;
        }
        let is_slow = time > USUAL_READ + USUAL_PER_POOL * wanted.len() as u32;
        if is_slow && self.slow_in_a_row.fetch_add(1, Ordering::Relaxed) + 1 < SLOW_READS {
            return;
        }
        self.slow_in_a_row.store(0, Ordering::Relaxed);
        if is_slow {
            self.found_slow.note();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::model::ids::Place;
    use crate::inventory::{ItemId, LocationId, ShopId};

    fn choose(cursors: &Cursors, units: &[u64]) -> Vec<Wanted> {
        let place = |item| Place { shop: ShopId(1), item: ItemId(item), location: LocationId(1) };
        cursors.choose(&(0..).map(place).zip(units.iter().copied()).collect(), &Hints::default())
    }

    fn with_cursor(wanted: &[Wanted]) -> Vec<u64> {
        wanted.iter().filter(|pool| pool.from_id.is_some()).map(|pool| pool.units).collect()
    }

    #[test]
    fn a_busy_pool_keeps_its_cursor_among_quiet_ones() {
        assert_eq!(with_cursor(&choose(&Cursors::new(), &[1, 1, 20, 1, 1, 2, 1, 1])), [20, 2]);
    }

    #[test]
    fn all_get_cursors_once_reads_without_them_keep_being_slow() {
        let cursors = Cursors::new();
        let wanted = choose(&cursors, &[1; 6]);
        let read = |times, time| (0..times).for_each(|_| cursors.note_read(&wanted, time));
        read(SLOW_READS - 1, 10 * USUAL_READ);
        read(1, USUAL_READ);
        read(SLOW_READS - 1, 10 * USUAL_READ);
        assert!(with_cursor(&choose(&cursors, &[1; 6])).is_empty());
        read(1, 10 * USUAL_READ);
        assert_eq!(with_cursor(&choose(&cursors, &[1; 6])), [1; 6]);
    }
}
