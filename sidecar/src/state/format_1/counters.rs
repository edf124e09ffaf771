//! The counters, and what had been served of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use holdtime_core::bucket;
use holdtime_core::dialect::{PinCause, Side};
use holdtime_core::evidence::{Counts, Fault};
use holdtime_core::hold::{Outcome, State};
use holdtime_core::tag::Tag;
use holdtime_core::time::{LONG_AGO, Micros};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::metrics::{Counters, Histogram, HostgroupId, Served};

/// In the order of the stored sums, each with its stored name.
#[rustfmt::skip]
pub(super) const PIN_CAUSES: [(PinCause, &str); 14] = {
    use PinCause::*;
    [
        (MultiplexingOff, "MultiplexingOff"), (UntrackedSet, "UntrackedSet"), (Variable, "Variable"),
        (GetLock, "GetLock"), (TemporaryTable, "TemporaryTable"), (FoundRows, "FoundRows"),
        (TextPrepare, "TextPrepare"), (LockTables, "LockTables"), (SqlLogBin, "LogBinOff"),
        (AutocommitOff, "AutocommitOff"), (AutoIncrement, "AutoIncrement"), (Error, "Error"),
        (Prepare, "Prepare"), (MultiplexDelay, "MultiplexDelay"),
    ]
};

#[derive(Deserialize)]
pub(super) struct Books {
    pub totals: Totals,
    ledger: Ledger,
}

#[derive(Deserialize)]
pub(super) struct Totals {
    groups: Groups,
    pub pools: Vec<Pool>,
    observations: Observations,
    nested: BTreeMap<(u32, u32), bucket::Nested>,
    accounts: BTreeMap<Account, Tally>,
    by_group: BTreeMap<u32, GroupTotals>,
}

#[derive(Deserialize)]
struct Groups {
    names: BTreeMap<u32, Tag>,
    candidates: BTreeMap<u32, IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct Pool {
    hostgroup: Option<u32>,
    pub server: String,
    size: Option<usize>,
}

#[derive(Deserialize)]
struct Observations {
    events: u64,
    evicted_sessions: u64,
    restarts: u64,
    holds_ended_by_roll_call: u64,
    faults: BTreeMap<StoredFault, Occurrences>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
enum StoredFault {
    Skipped(String),
    CutShort,
    InvalidUtf8,
    BadDuration,
    ClockStep,
    StrayTimestamp,
    Silence,
    Missing,
}

#[derive(Deserialize)]
struct Occurrences {
    count: u64,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Account {
    group: u32,
    pool: usize,
}

#[derive(Deserialize)]
struct Tally {
    work: Work,
    pinned: [Micros; PIN_CAUSES.len()],
    waiting: Micros,
    unconfirmed: Micros,
    transactions: [u64; 4],
    pool_timeouts: u64,
}

#[derive(Deserialize)]
pub(super) struct Work {
    pub executing: Micros,
    pub idle_in_transaction: Micros,
    pub reads: u64,
    pub writes: u64,
    pub other_statements: u64,
    lock_wait_timeouts: u64,
    deadlocks: u64,
}

#[derive(Deserialize)]
struct GroupTotals {
    /// Its buckets are not cumulative.
    lengths: Histogram,
}

/// The first statements and hold lengths of the last seconds, which were not yet counted.
#[derive(Deserialize)]
struct Ledger {
    to_charge: Queue,
    to_match: Queue,
    to_announce: Queue,
    holds: OpenHolds,
}

#[derive(Deserialize)]
struct Queue {
    in_order: Vec<(Micros, Entry)>,
    late: BTreeMap<(Micros, u64), Entry>,
}

#[derive(Deserialize)]
enum Entry {
    Open { pool: usize, request: Request },
    Stretch { hold: u64, group: u32, from: Micros },
    Close { hold: u64, pool: usize },
    Timeout(IgnoredAny),
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Request {
    start: Micros,
    end: Micros,
    hold: u64,
}

pub(super) type OpenHolds = BTreeMap<u64, Hold>;

#[derive(Clone, Deserialize)]
pub(super) struct Hold {
    pool: usize,
    pub attached: Micros,
    /// Its first statement, until that is counted.
    request: Option<Request>,
    pub parts: Vec<(u32, Micros)>,
}

impl Totals {
    pub fn tag(&self, group: u32) -> Tag {
        self.groups.names.get(&group).cloned().unwrap_or_else(Tag::over_cap)
    }

    fn sums<'a>(
        &self,
        counters: &'a mut Counters,
        group: u32,
        pool: usize,
    ) -> &'a mut bucket::Totals {
        let hostgroup = HostgroupId(Side::MySql, self.pools.get(pool).and_then(|it| it.hostgroup));
        counters.tags.entry(self.tag(group)).or_default().hostgroups.entry(hostgroup).or_default()
    }

    /// Counts the hold's first statement for `group`, unless it has been counted.
    pub fn count_first(&self, hold: &mut Hold, group: u32, counters: &mut Counters) {
        if let Some(first) = hold.request.take() {
            let sums = self.sums(counters, group, hold.pool);
            sums.waiting += hold.attached - first.start;
            sums.executing += first.end - hold.attached;
        }
    }

    fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        for (Account { group, pool }, tally) in &self.accounts {
            let Work {
                executing,
                idle_in_transaction,
                reads,
                writes,
                other_statements,
                deadlocks,
                ..
            } = tally.work;
            let Tally { waiting, unconfirmed, transactions, pool_timeouts, .. } = *tally;
            let lock_timeouts = tally.work.lock_wait_timeouts;
            #[rustfmt::skip]
            let mut sums = bucket::Totals {
                executing, idle_in_transaction, unconfirmed, waiting, reads, writes, other_statements,
                lock_timeouts, deadlocks, pool_timeouts, transactions, ..Default::default()
            };
            for ((cause, _), time) in PIN_CAUSES.into_iter().zip(tally.pinned) {
                sums.add_time(State::Pinned(cause), time);
            }
            *self.sums(&mut counters, *group, *pool) += &sums;
        }
        for (group, GroupTotals { lengths }) in &self.by_group {
            let buckets = std::array::from_fn(|last| lengths.buckets[..=last].iter().sum());
            counters.tags.entry(self.tag(*group)).or_default().lengths =
                Histogram { buckets, ..*lengths };
        }
        for ((group, _), nested) in &self.nested {
            counters.tags.entry(self.tag(*group)).or_default().nested += nested.statements;
        }
        for (group, tag) in &self.groups.names {
            let is_listed = !self.groups.candidates.contains_key(group);
            counters.tags.entry(tag.clone()).and_modify(|it| it.is_listed = is_listed);
        }
        let Observations { events, evicted_sessions, restarts, .. } = self.observations;
        let holds_ended_by_snapshot = self.observations.holds_ended_by_roll_call;
        counters.evidence.counts = Counts {
            events,
            evicted_sessions,
            restarts,
            holds_ended_by_snapshot,
            ..Counts::default()
        };
        for (stored, found) in &self.observations.faults {
            let Some(fault) = stored.convert() else { continue };
            counters.evidence.faults.entry(fault).or_default().count += found.count;
        }
        counters
    }
}

impl Books {
    /// Counts what the ledger had not. A first statement is taken to have waited for the connection
    /// that had been free for longest.
    pub fn settle(&self) -> (Counters, OpenHolds) {
        let Self { totals, ledger } = self;
        let (mut counters, mut holds) = (totals.counters(), ledger.holds.clone());
        let free = totals.pools.iter().enumerate().map(|(index, pool)| {
            let held = holds.values().filter(|hold| hold.pool == index).count();
            let size = pool.size.unwrap_or(ledger.entries().len());
            (index, BinaryHeap::from(vec![Reverse(LONG_AGO); size.saturating_sub(held)]))
        });
        let mut free: BTreeMap<_, _> = free.collect();
        for (at, entry) in ledger.entries() {
            match *entry {
                Entry::Open { pool, request } => {
                    let released = free.entry(pool).or_default().pop().map_or(LONG_AGO, |it| it.0);
                    let attached = released.max(request.start).min(request.end);
                    holds.insert(
                        request.hold,
                        Hold { pool, attached, request: Some(request), parts: Vec::new() },
                    );
                }
                Entry::Stretch { hold, group, from } => {
                    let Some(hold) = holds.get_mut(&hold) else { continue };
                    totals.count_first(hold, group, &mut counters);
                    hold.add_part(group, from, at);
                }
                Entry::Close { hold, pool } => {
                    free.entry(pool).or_default().push(Reverse(at));
                    for (group, length) in holds.remove(&hold).into_iter().flat_map(|it| it.parts) {
                        counters.tags.entry(totals.tag(group)).or_default().lengths.add(length);
                    }
                }
                Entry::Timeout(_) => {}
            }
        }
        (counters, holds)
    }
}

impl Ledger {
    fn entries(&self) -> Vec<(Micros, &Entry)> {
        let mut entries = Vec::new();
        for queue in [&self.to_charge, &self.to_match, &self.to_announce] {
            entries.extend(queue.in_order.iter().map(|(at, entry)| (*at, entry)));
            entries.extend(queue.late.iter().map(|((at, _), entry)| (*at, entry)));
        }
        entries.sort_by_key(|(at, _)| *at);
        entries
    }
}

impl Hold {
    pub fn add_part(&mut self, group: u32, from: Micros, to: Micros) {
        let length = (to - from.max(self.attached)).max(0);
        match self.parts.iter_mut().find(|part| part.0 == group) {
            Some(part) => part.1 += length,
            None => self.parts.push((group, length)),
        }
    }
}

impl StoredFault {
    fn convert(&self) -> Option<Fault> {
        Some(match self {
            Self::Skipped(kind) => match kind.as_str() {
                "Torn" => Fault::TornRecord,
                "NulRun" => Fault::NulRun,
                "Garbage" => Fault::Garbage,
                "TooLong" => Fault::TooLong,
                _ => Fault::UnknownEvent,
            },
            Self::CutShort => Fault::CutShort,
            Self::InvalidUtf8 => return None,
            Self::BadDuration => Fault::BadDuration,
            Self::ClockStep => Fault::ClockStep,
            Self::StrayTimestamp => Fault::StrayTimestamp,
            Self::Silence => Fault::Silence,
            Self::Missing => Fault::Missing,
        })
    }
}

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
