//! Who held the pools and who waited for them, over time on the steady clock.
//!
//! That a pool was full is known only when a request has been served, and by then its holders have
//! been charged. So the last half minute is kept in fine slots. A slot that leaves goes into the
//! chart, and into a [`Crunch`](super::Crunch) if someone waited in it.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::chart::{Chart, FINEST, cut};
use super::crunch::{Crunches, Place};
use super::shares::{Share, Shares};
use crate::time::{LONG_AGO, MILLISECOND, Micros, Window};
use crate::totals::{Account, Pool};

/// More than the ledger's delay and ProxySQL's default patience for a connection together.
const SLOTS: i64 = 300;
/// A crunch goes on over a pause if so many slots after it have a slot's worth of waiting.
const RESPITE: usize = 10;

#[derive(Clone, Debug)]
struct Slot {
    shares: Shares,
    /// Where someone waited, with a bit for each millisecond in which they did.
    full: SmallVec<[(Place, u128); 1]>,
}

impl Slot {
    fn mark(&mut self, place: Place, milliseconds: u128) {
        match self.full.iter_mut().find(|(known, _)| *known == place) {
            Some((_, known)) => *known |= milliseconds,
            None => self.full.push((place, milliseconds)),
        }
    }

    fn full_for(&self, place: Place) -> Micros {
        let marks = self.full.iter().find(|(known, _)| *known == place);
        marks.map_or(0, |(_, milliseconds)| Micros::from(milliseconds.count_ones()) * MILLISECOND)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Usage {
    pub chart: Chart,
    pub crunches: Crunches,
    slots: VecDeque<Slot>,
    /// The start of the first slot, in slots since 1970.
    first: i64,
    since: Micros,
    /// So many are kept apart in a slot or a column.
    accounts: usize,
}

impl Default for Usage {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Usage {
    pub(super) fn new(accounts: usize) -> Self {
        let (chart, (crunches, slots)) = (Chart::new(accounts), Default::default());
        Self { chart, crunches, slots, first: LONG_AGO / FINEST, since: LONG_AGO, accounts }
    }

    /// Takes back time that was not held after all.
    pub fn refund(&mut self, account: Account, from: Micros, to: Micros, pools: &[Pool]) {
        self.spread(account, (from, to), |time| Share { held: -time, ..Share::default() }, pools);
    }

    pub fn held(&mut self, account: Account, from: Micros, to: Micros, pools: &[Pool]) {
        self.spread(account, (from, to), |held| Share { held, ..Share::default() }, pools);
    }

    pub fn waited(&mut self, account: Account, from: Micros, to: Micros, pools: &[Pool]) {
        self.spread(account, (from, to), |waiting| Share { waiting, ..Share::default() }, pools);
    }

    pub fn timed_out(&mut self, account: Account, at: Micros, pools: &[Pool]) {
        self.spread(account, (at - 1, at), |_| Share { timeouts: 1, ..Share::default() }, pools);
    }

    /// A read or a write that ended `at`, and had not waited for the pool.
    pub fn executed(&mut self, account: Account, at: Micros, executing: Micros, pools: &[Pool]) {
        let share = Share { statements: 1, executing, ..Share::default() };
        self.spread(account, (at - 1, at), |_| share, pools);
    }

    /// A request waited for `pool`. Whose it was is known later.
    pub fn was_full(&mut self, pool: &Pool, from: Micros, to: Micros, pools: &[Pool]) {
        let Some(place) = pool.hostgroup.map(|hostgroup| (pool.proxy, hostgroup)) else { return };
        self.reach(to, pools);
        for (index, _) in cut(from.max(self.since).max(self.first * FINEST), to, FINEST) {
            let bits_before = |at: Micros| {
                let inside = (at - index * FINEST).clamp(0, FINEST);
                (1u128 << ((inside + MILLISECOND / 2) / MILLISECOND)) - 1
            };
            self.slots[(index - self.first) as usize]
                .mark(place, bits_before(to) & !bits_before(from));
        }
    }

    /// Nothing before this is kept.
    pub fn since(&self) -> Micros {
        self.since
    }

    pub(super) fn forget_before(&mut self, at: Micros) {
        self.since = at;
        self.chart.forget_before(at);
        self.crunches.all.retain(|crunch| crunch.period.until > at);
    }

    /// What the slots have of `period`, which must begin and end between two.
    pub fn recent(&self, period: Window) -> impl Iterator<Item = (Account, Share)> {
        let slots = self.slots.iter().zip(self.first..);
        let slots = slots.filter(move |(_, index)| period.contains(index * FINEST));
        slots.flat_map(|(slot, _)| slot.shares.iter())
    }

    /// The latest moment between two slots that is not after `at`.
    pub fn round(at: Micros) -> Micros {
        at - at.rem_euclid(FINEST)
    }

    /// Empties the slots that begin before `until`.
    pub fn flush(&mut self, until: Micros, pools: &[Pool]) {
        while !self.slots.is_empty() && self.first * FINEST < until {
            self.retire(pools);
        }
    }

    fn spread(
        &mut self,
        account: Account,
        (from, to): (Micros, Micros),
        share: impl Fn(Micros) -> Share,
        pools: &[Pool],
    ) {
        let from = from.max(self.since);
        if from >= to {
            return;
        }
        // Most times fall into one slot that is there already.
        let index = from.div_euclid(FINEST);
        if to <= (index + 1) * FINEST
            && let Some(slot) = self.slots.get_mut((index - self.first) as usize)
        {
            return slot.shares.add([(account, share(to - from))]);
        }
        self.reach(to, pools);
        let edge = (self.first * FINEST).clamp(from, to);
        for (index, time) in cut(edge, to, FINEST) {
            self.slots[(index - self.first) as usize].shares.add([(account, share(time))]);
        }
        if from < edge {
            self.chart.spread(from, edge, |column, time| column.add([(account, share(time))]));
            for crunch in &mut self.crunches.all {
                match crunch.period.overlap(from, edge) {
                    0 => {}
                    time => crunch.add([(account, share(time))], pools),
                }
            }
        }
    }

    /// Makes slots up to `to`.
    fn reach(&mut self, to: Micros, pools: &[Pool]) {
        let end = (to - 1).div_euclid(FINEST) + 1;
        if end > self.first + self.slots.len() as i64 {
            self.flush((end - SLOTS) * FINEST, pools);
            self.first = self.first.max(end - SLOTS);
            let empty = Slot { shares: Shares::new(self.accounts), full: SmallVec::new() };
            self.slots.resize((end - self.first) as usize, empty);
        }
    }

    fn retire(&mut self, pools: &[Pool]) {
        let Some(mut slot) = self.slots.pop_front() else { return };
        let period = Window { since: self.first * FINEST, until: (self.first + 1) * FINEST };
        self.first += 1;
        if period.until <= self.since {
            return;
        }
        let resumes = |&place: &Place| {
            self.slots.iter().take(RESPITE).map(|it| it.full_for(place)).sum::<Micros>() >= FINEST
        };
        self.crunches.going_on(period.since).filter(resumes).for_each(|place| slot.mark(place, 0));
        let shares = &slot.shares;
        for &(place, _) in &slot.full {
            let crunch = self.crunches.extend(place, period);
            crunch.full += slot.full_for(place);
            crunch.add(shares.iter(), pools);
        }
        if shares.iter().next().is_some() {
            self.chart.spread(period.since, period.until, |column, _| column.add(shares.iter()));
        }
    }
}
