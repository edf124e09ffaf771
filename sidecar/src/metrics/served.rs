//! The highest value that each counter has been served with.
//!
//! A hold that is not settled may turn out shorter, or another tag's, and a restart replays the log
//! with slightly other estimates. A counter that fell by a microsecond would look to Prometheus
//! like one that began at zero again, and all of its past would be counted anew.

use std::collections::BTreeMap;

use holdtime_core::bucket::Totals;
use holdtime_core::hold::State;
use holdtime_core::time::{Micros, SECOND};
use serde::{Deserialize, Serialize};

use super::counters::{Histogram, HostgroupId, TagCounters};

/// A counter that is ahead stands still until the true sum has caught up, unless it is ahead by
/// more than this
const LARGEST_EXCESS: Micros = 10 * SECOND;
/// for this long. Its tag would otherwise seem to hold nothing for minutes.
const PATIENCE: Micros = 15 * SECOND;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Served {
    /// By the value of the label `tag`.
    pub tags: BTreeMap<String, ServedTag>,
    /// The counters that have no tag, by name and kind.
    pub others: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ServedTag {
    pub hostgroups: BTreeMap<HostgroupId, ServedSeries>,
    pub lengths: Histogram,
    pub nested: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ServedSeries {
    /// With the holds that are not settled.
    pub hold: Micros,
    /// Hold time that was counted in error, and stays counted.
    pub written_off: Micros,
    pub totals: Totals,
    /// How far `hold` is ahead of the present estimate.
    #[serde(skip)]
    pub excess: Micros,
    #[serde(skip)]
    far_ahead_since: Option<Micros>,
}

/// What a tag's counters would be if they could fall.
#[derive(Default)]
pub(super) struct Estimate {
    pub settled: TagCounters,
    pub unsettled: BTreeMap<HostgroupId, Micros>,
}

impl Served {
    /// A tag that has no estimate is no longer listed, and is forgotten.
    pub(super) fn raise(&mut self, estimates: BTreeMap<String, Estimate>, now: Micros) {
        self.tags.retain(|tag, _| estimates.contains_key(tag));
        for (tag, Estimate { settled, unsettled }) in estimates {
            let served = self.tags.entry(tag).or_default();
            served.lengths.combine(&settled.lengths, u64::max);
            served.nested = served.nested.max(settled.nested);
            for hostgroup in settled.hostgroups.keys().chain(unsettled.keys()) {
                served.hostgroups.entry(*hostgroup).or_default();
            }
            for (hostgroup, series) in &mut served.hostgroups {
                let totals = settled.hostgroups.get(hostgroup);
                totals.into_iter().for_each(|totals| raise(&mut series.totals, totals));
                let unsettled = unsettled.get(hostgroup).unwrap_or(&0);
                series.raise_hold(totals.map_or(0, Totals::hold) + unsettled, now);
            }
        }
    }

    pub(super) fn other(&self, name: &str) -> u64 {
        self.others.get(&format!("{name}:")).copied().unwrap_or(0)
    }

    pub(super) fn raise_other(&mut self, name: &str, kind: &str, value: u64) -> u64 {
        let highest = self.others.entry(format!("{name}:{kind}")).or_default();
        *highest = value.max(*highest);
        *highest
    }
}

impl ServedSeries {
    fn raise_hold(&mut self, estimate: Micros, now: Micros) {
        let is_far_ahead = self.hold - estimate - self.written_off > LARGEST_EXCESS;
        self.far_ahead_since = is_far_ahead.then_some(self.far_ahead_since.unwrap_or(now));
        if self.far_ahead_since.take_if(|since| now - *since >= PATIENCE).is_some() {
            self.written_off = self.hold - estimate;
        }
        self.hold = self.hold.max(estimate + self.written_off);
        self.excess = self.hold - estimate;
    }
}

fn raise(highest: &mut Totals, now: &Totals) {
    for &(cause, time) in &now.pinned {
        let before = highest.pinned.iter().find(|it| it.0 == cause).map_or(0, |it| it.1);
        highest.add_time(State::Pinned(cause), (time - before).max(0));
    }
    macro_rules! raise {
        ($($field:ident),*) => { $(highest.$field = highest.$field.max(now.$field);)* };
    }
    raise!(executing, idle_in_transaction, unconfirmed, waiting, blocked, blocking);
    raise!(reads, writes, other_statements, lock_timeouts, deadlocks, pool_timeouts);
    highest.transactions =
        std::array::from_fn(|n| highest.transactions[n].max(now.transactions[n]));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counter and its excess after each estimate and its time, all in seconds.
    fn served<const N: usize>(steps: [(i64, i64); N]) -> [[i64; 2]; N] {
        let mut series = ServedSeries::default();
        steps.map(|(estimate, at)| {
            series.raise_hold(estimate * SECOND, at * SECOND);
            [series.hold / SECOND, series.excess / SECOND]
        })
    }

    #[test]
    fn a_small_excess_is_paid_back() {
        let steps = [(50, 0), (42, 10), (45, 500), (60, 510)];
        assert_eq!(served(steps), [[50, 0], [50, 8], [50, 5], [60, 0]]);
    }

    #[test]
    fn a_large_excess_stops_the_counter_for_seconds_only() {
        let steps = [(9000, 0), (100, 10), (120, 20), (130, 25), (140, 30)];
        let expected = [[9000, 0], [9000, 8900], [9000, 8880], [9000, 8870], [9010, 8870]];
        assert_eq!(served(steps), expected);
    }

    #[test]
    fn time_that_comes_back_soon_is_not_counted_twice() {
        assert_eq!(served([(600, 0), (0, 5), (603, 10), (0, 100), (610, 105)])[4], [610, 0]);
    }
}
