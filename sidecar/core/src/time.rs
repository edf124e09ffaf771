//! Times and periods, in microseconds. The core has no clock: every time is given to it.

use serde::{Deserialize, Serialize};

/// Microseconds: since the Unix epoch for a moment, or a length of time. It is signed because the
/// proxy caches its clock for each turn of an event loop, so differences can be negative.
pub type Micros = i64;

/// One millisecond.
pub const MILLISECOND: Micros = 1_000;
/// One second.
pub const SECOND: Micros = 1_000_000;
/// One hour.
pub const HOUR: Micros = 3600 * SECOND;
/// Earlier than any record, with room to add and subtract lengths of time.
pub const LONG_AGO: Micros = Micros::MIN / 4;
/// Later than any record, with the same room.
pub const NEVER: Micros = Micros::MAX / 4;
/// A worker reads the clock once for each turn of its event loop. On a loaded machine a turn can
/// take this long, so two workers' times are comparable only to within it.
pub const CLOCK_NOISE: Micros = 20 * MILLISECOND;

/// The same time in seconds.
pub fn seconds(time: Micros) -> f64 {
    time as f64 / SECOND as f64
}

/// The indexes of these times, earliest first. Equal ones keep their order. So do those that are too
/// far before the latest to be told apart: 200 days, among a million.
pub(crate) fn order_by(times: impl ExactSizeIterator<Item = Micros> + Clone) -> Vec<u32> {
    // A time and an index in one integer sort several times as fast as a pair.
    let index_bits = (times.len() | 0xFF).ilog2() + 1;
    let earliest = times.clone().max().unwrap_or(0) - (u64::MAX >> index_bits) as Micros;
    let key = |(at, index): (Micros, u64)| ((at - earliest).max(0) as u64) << index_bits | index;
    let mut keys: Vec<_> = times.zip(0..).map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| (key % (1 << index_bits)) as u32).collect()
}

/// For each of the `times`, how many of the `others` are at or before it. Both are in order.
pub(crate) fn counts_until(times: &[Micros], others: &[Micros]) -> Vec<u32> {
    let (mut counts, mut index, mut passed) = (vec![others.len() as u32; times.len()], 0, 0);
    // Which comes next cannot be predicted, so nothing here branches on it.
    while let (Some(time), Some(other)) = (times.get(index), others.get(passed)) {
        counts[index] = passed as u32 + u32::from(other <= time);
        (index, passed) = (index + usize::from(other > time), passed + usize::from(other <= time));
    }
    counts
}

/// The half-open period `since..until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Window {
    /// The first moment inside.
    pub since: Micros,
    /// The first moment after it.
    pub until: Micros,
}

impl Window {
    /// All of time.
    pub const ALL: Self = Self { since: LONG_AGO, until: NEVER };

    /// The period `since..until`.
    pub fn new(since: Micros, until: Micros) -> Self {
        Self { since, until }
    }

    /// How long it is.
    pub fn length(self) -> Micros {
        self.until - self.since
    }

    /// How much of `other` lies inside.
    pub fn overlap(self, other: Self) -> Micros {
        (other.until.min(self.until) - other.since.max(self.since)).max(0)
    }

    /// The part of `other` that lies inside, if any does. An instant inside counts.
    pub fn clip(self, other: Self) -> Option<Self> {
        let inside = self.overlap(other) > 0 || (other.length() == 0 && self.contains(other.since));
        inside.then(|| Self::new(other.since.max(self.since), other.until.min(self.until)))
    }

    /// Whether the moment is inside.
    pub fn contains(self, at: Micros) -> bool {
        self.since <= at && at < self.until
    }

    /// The shortest period that has both.
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.since.min(other.since), self.until.max(other.until))
    }
}

/// A set of moments, as periods that are in order and do not touch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Intervals(Vec<Window>);

impl Intervals {
    /// Adds a period.
    pub fn insert(&mut self, new: Window) {
        let first = self.0.partition_point(|it| it.until < new.since);
        let end = self.0.partition_point(|it| it.since <= new.until);
        let joined = self.0[first..end].iter().fold(new, |sum, it| sum.hull(*it));
        self.0.splice(first..end, [joined]);
    }

    /// The periods, earliest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Window> + '_ {
        self.0.iter().copied()
    }

    /// The parts that lie inside `window`.
    pub fn within(&self, window: Window) -> impl Iterator<Item = Window> + '_ {
        let first = self.0.partition_point(|it| it.until <= window.since);
        let candidates = self.0[first..].iter().take_while(move |it| it.since < window.until);
        candidates.filter_map(move |it| window.clip(*it))
    }

    /// The same, with each pause of up to this length filled in.
    pub fn joined(&self, longest_pause: Micros) -> Self {
        let mut periods = self.0.clone();
        periods.dedup_by(|next, last| {
            let is_near = next.since - last.until <= longest_pause;
            last.until = if is_near { next.until } else { last.until };
            is_near
        });
        Self(periods)
    }

    /// The period that has this moment.
    pub fn containing(&self, at: Micros) -> Option<Window> {
        let index = self.0.partition_point(|it| it.until <= at);
        self.0.get(index).copied().filter(|it| it.contains(at))
    }

    /// The time in all of them.
    pub fn total(&self) -> Micros {
        self.iter().map(Window::length).sum()
    }

    /// How many periods there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets the periods that end by `at`.
    pub fn forget_before(&mut self, at: Micros) {
        self.0.drain(..self.0.partition_point(|it| it.until <= at));
    }
}

impl Extend<Window> for Intervals {
    fn extend<I: IntoIterator<Item = Window>>(&mut self, periods: I) {
        periods.into_iter().for_each(|period| self.insert(period));
    }
}

impl FromIterator<Window> for Intervals {
    fn from_iter<I: IntoIterator<Item = Window>>(periods: I) -> Self {
        let mut set = Self::default();
        set.extend(periods);
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_that_touch_are_joined_in_any_order() {
        let set: Intervals = [(30, 40), (0, 10), (50, 60), (10, 15), (35, 50)]
            .map(|(a, b)| Window::new(a, b))
            .into_iter()
            .collect();
        assert_eq!(set.iter().collect::<Vec<_>>(), [Window::new(0, 15), Window::new(30, 60)]);
        assert_eq!(set.within(Window::new(10, 35)).map(Window::length).sum::<Micros>(), 10);
        assert_eq!((set.containing(15), set.containing(30)), (None, Some(Window::new(30, 60))));
    }
}
