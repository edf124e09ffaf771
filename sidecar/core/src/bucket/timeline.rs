//! One tag's use of one pool over time.

use std::collections::VecDeque;
use std::ops::{AddAssign, Mul};

use serde::{Deserialize, Serialize};

use crate::time::{Micros, Window};

/// What happened in one step of a [`Timeline`]. Times are microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// Hold time.
    pub held: f32,
    /// Time spent waiting for a connection.
    pub waiting: f32,
    /// The reads and writes that ended in it, but for those that waited for a connection.
    pub statements: f32,
    /// The time that those took.
    pub statement_time: f32,
}

impl AddAssign for Slot {
    fn add_assign(&mut self, other: Self) {
        self.held += other.held;
        self.waiting += other.waiting;
        self.statements += other.statements;
        self.statement_time += other.statement_time;
    }
}

impl Mul<f32> for Slot {
    type Output = Self;

    fn mul(self, share: f32) -> Self {
        Self {
            held: self.held * share,
            waiting: self.waiting * share,
            statements: self.statements * share,
            statement_time: self.statement_time * share,
        }
    }
}

/// Consecutive slots of the bucket's [`step`](super::Bucket::step). Slot `n` begins `n` steps
/// after the Unix epoch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    first: i64,
    slots: VecDeque<Slot>,
}

impl Timeline {
    /// These slots, from the one of number `first` on.
    pub fn new(first: i64, slots: impl IntoIterator<Item = Slot>) -> Self {
        Self { first, slots: slots.into_iter().collect() }
    }

    /// Each slot with its number.
    pub fn iter(&self) -> impl Iterator<Item = (i64, &Slot)> {
        (self.first..).zip(&self.slots)
    }

    /// The sums over a period. A slot that is partly inside counts by that part.
    pub fn sum(&self, period: Window, step: Micros) -> Slot {
        let mut sum = Slot::default();
        let from = (period.since.div_euclid(step) - self.first).max(0) as usize;
        for (number, slot) in self.iter().skip(from).take_while(|(n, _)| n * step < period.until) {
            let part = period.overlap(Window::new(number * step, (number + 1) * step));
            sum += *slot * (part as f32 / step as f32);
        }
        sum
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// The slot of this number, which is made if need be.
    #[inline]
    pub(super) fn slot(&mut self, number: i64) -> &mut Slot {
        if !(0..self.slots.len() as i64).contains(&(number - self.first)) {
            self.reach(number);
        }
        &mut self.slots[(number - self.first) as usize]
    }

    #[cold]
    fn reach(&mut self, number: i64) {
        if self.slots.is_empty() {
            self.first = number;
            self.slots.reserve_exact(1);
        }
        while number < self.first {
            self.slots.push_front(Slot::default());
            self.first -= 1;
        }
        let length = self.slots.len().max((number - self.first) as usize + 1);
        self.slots.resize(length, Slot::default());
    }

    /// Adds each slot's part of `period` to one of its fields.
    #[inline]
    pub(super) fn spread(
        &mut self,
        period: Window,
        step: Micros,
        field: impl Fn(&mut Slot) -> &mut f32,
    ) {
        let (mut at, mut number) = (period.since, period.since.div_euclid(step));
        while at < period.until {
            let end = period.until.min((number + 1) * step);
            *field(self.slot(number)) += (end - at) as f32;
            (at, number) = (end, number + 1);
        }
    }

    /// The sums of all slots.
    pub(super) fn total(&self) -> Slot {
        let mut sum = Slot::default();
        self.slots.iter().for_each(|slot| sum += *slot);
        sum
    }

    /// Adds `sums`, in equal parts over `period`.
    pub(super) fn spread_evenly(&mut self, sums: Slot, period: Window, step: Micros) {
        for number in period.since.div_euclid(step)..=(period.until - 1).div_euclid(step) {
            let inside = period.overlap(Window::new(number * step, (number + 1) * step));
            *self.slot(number) += sums * (inside as f32 / period.length() as f32);
        }
    }

    /// Adds another, whose steps are `shorter` times as short.
    pub(super) fn merge(&mut self, other: &Self, shorter: i64) {
        // Steps are powers of two apart.
        let halvings = shorter.ilog2();
        other.iter().for_each(|(number, slot)| *self.slot(number >> halvings) += *slot);
    }
}
