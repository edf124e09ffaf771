//! A queue that puts nearly ordered items in order of time.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::time::Micros;

/// An item is put in its place at once if that is among so many of the latest.
const NEAR: usize = 64;

/// Items with one time leave in the order in which they came.
#[derive(Serialize, Deserialize)]
pub(super) struct Queue<T> {
    /// Most items come in order, and cost no more than a push here.
    in_order: VecDeque<(Micros, T)>,
    /// Each came after every item above that has its time.
    late: BTreeMap<(Micros, u64), T>,
    pushed_late: u64,
    /// No item is earlier. It is asked far more often than one is due.
    #[serde(skip, default = "unknown")]
    not_before: Micros,
}

fn unknown() -> Micros {
    Micros::MIN
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            in_order: VecDeque::new(),
            late: BTreeMap::new(),
            pushed_late: 0,
            not_before: unknown(),
        }
    }
}

impl<T> Queue<T> {
    pub fn len(&self) -> usize {
        self.in_order.len() + self.late.len()
    }

    #[inline(always)]
    pub fn push(&mut self, at: Micros, item: T) {
        self.not_before = self.not_before.min(at);
        if self.in_order.back().is_some_and(|(last, _)| at < *last) {
            self.insert(at, item);
        } else {
            self.in_order.push_back((at, item));
        }
    }

    #[inline(never)]
    fn insert(&mut self, at: Micros, item: T) {
        let later = |back: usize| {
            self.in_order.len().checked_sub(back).is_some_and(|index| at < self.in_order[index].0)
        };
        if later(NEAR) {
            self.pushed_late += 1;
            self.late.insert((at, self.pushed_late), item);
        } else {
            let passed = self.in_order.iter().rev().take_while(|(other, _)| at < *other).count();
            self.in_order.insert(self.in_order.len() - passed, (at, item));
        }
    }

    #[inline(always)]
    pub fn may_be_due(&self, now: Micros) -> bool {
        self.not_before <= now
    }

    /// The earliest item, if it is due by `now`.
    #[inline(always)]
    pub fn pop(&mut self, now: Micros) -> Option<(Micros, T)> {
        if !self.may_be_due(now) {
            return None;
        }
        let front = self.in_order.front().map_or(Micros::MAX, |(at, _)| *at);
        let late = self.late.first_key_value().map_or(Micros::MAX, |((at, _), _)| *at);
        self.not_before = front.min(late);
        if self.not_before > now {
            None
        } else if late < front {
            self.late.pop_first().map(|(_, item)| (late, item))
        } else {
            self.in_order.pop_front()
        }
    }

    /// In the order in which they will leave.
    pub fn iter(&self) -> impl Iterator<Item = (Micros, &T)> {
        let (mut in_order, mut late) =
            (self.in_order.iter().peekable(), self.late.iter().peekable());
        std::iter::from_fn(move || {
            let front = in_order.peek().map(|(at, _)| *at);
            let earlier = late.next_if(|((at, _), _)| front.is_none_or(|front| *at < front));
            let earlier = earlier.map(|((at, _), item)| (*at, item));
            earlier.or_else(|| in_order.next().map(|(at, item)| (*at, item)))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn it_is_a_stable_sort(times in prop::collection::vec((0..8i64, prop::bool::weighted(0.3)), 0..5 * NEAR)) {
            let (mut queue, mut sorted) = (Queue::default(), Vec::new());
            for (item, (at, pops)) in times.into_iter().enumerate() {
                queue.push(at, item);
                sorted.push((at, item));
                sorted.sort_unstable();
                if pops {
                    prop_assert_eq!(queue.pop(5), (sorted[0].0 <= 5).then(|| sorted.remove(0)));
                }
                prop_assert!(queue.iter().eq(sorted.iter().map(|(at, item)| (*at, item))));
            }
        }
    }
}
