//! The highest value that each counter had been served with.

use std::collections::BTreeMap;

use holdtime_core::dialect::{PinCause, Side};
use holdtime_core::hold::{Outcome, State};
use holdtime_core::time::Micros;
use serde::Deserialize;

use crate::metrics::{Histogram, HostgroupId, Served};

#[derive(Deserialize)]
pub(in crate::state) struct Marks {
    /// By the metric's name.
    highest: BTreeMap<String, BTreeMap<Series, i64>>,
    lengths: BTreeMap<String, Histogram>,
    written_off: BTreeMap<Series, Micros>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    tag: Option<String>,
    hostgroup: Option<u32>,
    kind: String,
}

impl From<Marks> for Served {
    fn from(marks: Marks) -> Self {
        let mut served = Self::default();
        let written_off = [("written_off".into(), marks.written_off)];
        for (name, values) in marks.highest.into_iter().chain(written_off) {
            values
                .into_iter()
                .for_each(|(series, value)| series.restore(&name, value, &mut served));
        }
        for (tag, lengths) in marks.lengths {
            served.tags.entry(tag).or_default().lengths = lengths;
        }
        served
    }
}

impl Series {
    fn restore(self, name: &str, value: i64, served: &mut Served) {
        let (kind, count) = (self.kind.as_str(), value as u64);
        let Some(tag) = self.tag else {
            served.others.insert(format!("{name}:{kind}"), count);
            return;
        };
        let tag = served.tags.entry(tag).or_default();
        let name = name.trim_start_matches("holdtime_").trim_end_matches("_total");
        if name == "nested_statements" {
            tag.nested = count;
            return;
        }
        let series = tag.hostgroups.entry(HostgroupId(Side::MySql, self.hostgroup)).or_default();
        let sums = &mut series.totals;
        match (name, kind) {
            ("hold_seconds", _) => series.hold = value,
            ("written_off", _) => series.written_off = value,
            ("state_seconds", "executing") => sums.executing = value,
            ("state_seconds", "idle_in_transaction") => sums.idle_in_transaction = value,
            ("unconfirmed_seconds", _) => sums.unconfirmed = value,
            ("waiting_seconds", _) => sums.waiting = value,
            ("statements", "read") => sums.reads = count,
            ("statements", "write") => sums.writes = count,
            ("statements", _) => sums.other_statements = count,
            ("pool_timeouts", _) => sums.pool_timeouts = count,
            ("lock_errors", "1205") => sums.lock_timeouts = count,
            ("lock_errors", _) => sums.deadlocks = count,
            ("pinned_seconds", _) => {
                let cause = PinCause::ALL.into_iter().find(|it| it.1 == kind);
                cause.into_iter().for_each(|(cause, _)| sums.add_time(State::Pinned(cause), value));
            }
            ("transactions", _) => {
                let outcome = Outcome::ALL.iter().position(|it| it.1 == kind);
                outcome.into_iter().for_each(|index| sums.transactions[index] = count);
            }
            _ => {}
        }
    }
}
