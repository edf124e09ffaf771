//! How many holds each request found ahead of it, and how many certainly overlapped.

use std::cmp::Ordering;

use crate::replay::Request;
use crate::time::{MILLISECOND, Micros, counts_until};

/// Workers' clocks differ, so a shorter overlap of two holds may be none.
const SHORTEST_OVERLAP: Micros = MILLISECOND;

/// For each moment, the holds that had been requested by then and had not ended.
pub(super) struct Demand<'a> {
    /// The connections that the settled holds have shown.
    pub known: usize,
    /// When each of those was released or will be, and each unsettled hold's too. In order.
    pub releases: &'a [Micros],
}

impl Demand<'_> {
    /// What each request found when it came. `by_start` has their indexes in that order.
    pub fn found_by(&self, requests: &[Request], by_start: &[u32]) -> Vec<u32> {
        let starts: Vec<_> = by_start.iter().map(|&index| requests[index as usize].start).collect();
        let mut found = vec![0; requests.len()];
        let released = counts_until(&starts, self.releases);
        for ((&index, released), asked) in by_start.iter().zip(released).zip(self.known as u32..) {
            found[index as usize] = asked.saturating_sub(released);
        }
        found
    }

    /// What a request found that came at this time, and is not among the `requests`.
    pub fn at(&self, at: Micros, requests: &[Request], by_start: &[u32]) -> u32 {
        let earlier = by_start.partition_point(|&index| requests[index as usize].start <= at);
        (self.known + earlier).saturating_sub(self.releases.partition_point(|it| *it <= at)) as u32
    }
}

/// The most holds that were certainly attached at once.
#[derive(Clone, Copy, Default)]
pub(super) struct CertainPeak {
    pub holds: u32,
    /// How often the count rose to that.
    times: u32,
}

impl CertainPeak {
    /// A count that is reached again and again, and never passed, is most likely a limit.
    pub fn is_a_ceiling(self) -> bool {
        self.times >= 10
    }

    /// With that of another period.
    pub fn and(self, other: Self) -> Self {
        match self.holds.cmp(&other.holds) {
            Ordering::Less => other,
            Ordering::Equal => Self { times: self.times.saturating_add(other.times), ..self },
            Ordering::Greater => self,
        }
    }
}

/// Given when each hold was attached by, and when each ended. Both are in order, and `held` were
/// attached before them all.
pub(super) fn certain_peak(held: usize, attached: &[Micros], released: &[Micros]) -> CertainPeak {
    let overlapping: Vec<_> = attached.iter().map(|at| at + SHORTEST_OVERLAP).collect();
    let counts = counts_until(&overlapping, released).into_iter().zip(held as u32 + 1..);
    let counts: Vec<_> = counts.map(|(ended, begun)| begun.saturating_sub(ended)).collect();
    let holds = counts.iter().copied().fold(1, u32::max);
    CertainPeak { holds, times: counts.iter().filter(|count| **count == holds).count() as u32 }
}
