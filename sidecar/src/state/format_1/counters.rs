//! The counters.

use std::collections::BTreeMap;

use holdtime_core::bucket;
use holdtime_core::dialect::{PinCause, Side};
use holdtime_core::evidence::{Counts, Fault};
use holdtime_core::hold::State;
use holdtime_core::tag::Tag;
use holdtime_core::time::{LONG_AGO, Micros};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::metrics::{Counters, Histogram, HostgroupId};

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
    /// The same for each run of one statement.
    timing_key: u64,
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
    /// Counts what the ledger had not.
    pub fn settle(&self) -> (Counters, OpenHolds) {
        let Self { totals, ledger } = self;
        let (mut counters, mut holds) = (totals.counters(), ledger.holds.clone());
        let pools =
            totals.pools.iter().enumerate().filter_map(|(index, it)| Some((index, it.size?)));
        let served: BTreeMap<_, _> =
            pools.flat_map(|(pool, size)| ledger.handovers(pool, size)).collect();
        for (at, entry) in ledger.entries() {
            match *entry {
                Entry::Open { pool, request } => {
                    let released = served.get(&request.hold).copied().unwrap_or(LONG_AGO);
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
                Entry::Close { hold, .. } => {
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
    /// When the connection of each hold was released by the one before. The requests are taken to
    /// have been served in the order in which they would have begun, had each run as quickly as a
    /// quarter of its kind did.
    fn handovers(&self, of_pool: usize, size: usize) -> Vec<(u64, Micros)> {
        let held = self.holds.values().filter(|hold| hold.pool == of_pool).count();
        let (mut releases, mut requests) = (vec![LONG_AGO; size.saturating_sub(held)], Vec::new());
        let mut durations = BTreeMap::<u64, Vec<Micros>>::new();
        for (at, entry) in self.entries() {
            match *entry {
                Entry::Close { pool, .. } if pool == of_pool => releases.push(at),
                Entry::Open { pool, request } if pool == of_pool => {
                    durations
                        .entry(request.timing_key)
                        .or_default()
                        .push(request.end - request.start);
                    requests.push(request);
                }
                _ => {}
            }
        }
        durations.values_mut().for_each(|all| all.sort_unstable());
        requests.sort_by_key(|request| {
            let all = &durations[&request.timing_key];
            request.start.max(request.end - all[all.len() / 4])
        });
        requests.iter().map(|request| request.hold).zip(releases).collect()
    }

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
