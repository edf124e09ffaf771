//! Counts of what was noticed about the sources. They merge, and [`crate::quality`] judges them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::event::Location;
use crate::time::Micros;

/// So many places are kept for each kind of fault. The rest are only counted.
pub const PLACES_KEPT: usize = 5;
/// So many comment keys are counted, each of at most so many bytes.
const KEYS_KEPT: usize = 256;
const LONGEST_KEY: usize = 64;

/// Declares [`Counts`] with its sum, so that a new count cannot be left out of that.
macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Plain counts. A stored bucket that lacks one has zero.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Counts {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_zero")] pub $name: u64,)*
        }

        impl std::ops::AddAssign<&Counts> for Counts {
            fn add_assign(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

counts! {
    /// Query, PREPARE and EXECUTE records read.
    events,
    /// Those inside the window that pass the filters.
    selected_events,
    /// Those that the filters leave out.
    filtered_out,
    /// Records in a format that has no error numbers, on a side where errors pin.
    without_errno,
    /// Records in a format that has no insert ids, on a side where those pin.
    without_insert_id,
    /// Records with an insert id.
    with_insert_id,
    /// Records with no digest, though the settings say that the proxy makes them.
    without_digest,
    /// Tagged statements that begin with a comment.
    leading_tags,
    /// Tagged statements that do not.
    other_tags,
    /// Statements replayed under settings that were assumed, and not read.
    under_assumed_settings,
    /// Statements replayed under settings that sample the log, or log by rule alone.
    under_partial_logging,
    /// Statements replayed under query rules that cannot be followed.
    under_unfollowed_rules,
    /// Times that statements had come while neither an audit log nor snapshots showed disconnects.
    unaudited,
    /// Statements that the proxy's memory buffer dropped.
    lost_statements,
    /// Sidecars that did not answer, and files of a history that could not be read.
    unread_sources,

    /// Sessions that have sent a statement.
    sessions,
    /// Those that may have sent some before the log begins.
    sessions_joined_late,
    /// Sessions that the audit log shows from login to close, with no statement between.
    silent_sessions,
    /// Sessions that were forgotten while they held a connection, because there were too many.
    evicted_sessions,
    /// Restarts of the proxy.
    restarts,
    /// Sessions whose id another live session has, so that they are of another proxy.
    sessions_of_another_proxy,
    /// Events logs that stop in full flow while their audit log goes on.
    stopped_early,

    /// Statements that read.
    reads,
    /// BEGIN, COMMIT and ROLLBACK statements.
    boundaries,
    /// Those that contradict the one before: a BEGIN in a transaction, a COMMIT outside one.
    unpaired_boundaries,
    /// Locking reads.
    locking_reads,
    /// Those outside a transaction.
    locking_reads_outside_transactions,
    /// Transactions that are known only from their end.
    inferred_transactions,
    /// Holds that were open when the sources ended.
    holds_open_at_end,
    /// Holds that ended at a time which no source shows.
    holds_with_unknown_end,
    /// Holds that were cut off at the bound on silence, for want of an audit log.
    holds_cut_off,

    /// Snapshots that were used as evidence.
    snapshots,
    /// Snapshots that hold time was sampled from, with no statements.
    samples,
    /// Snapshots that were not used, because they are not of the proxy whose log is read.
    snapshots_of_another_proxy,
    /// Holds that a snapshot showed to be over, though no log did.
    holds_ended_by_snapshot,
    /// Holds that only a snapshot showed.
    holds_from_snapshots,
    /// Times that more holds overlapped than a pool of the given size has.
    over_pool_size,
}

/// Damage in a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// Part of a record.
    TornRecord,
    /// A run of NUL bytes.
    NulRun,
    /// Bytes that are no record.
    Garbage,
    /// A statement of a type that is not known.
    UnknownEvent,
    /// A record over the limit on size.
    TooLong,
    /// The rest of a file cannot be read or decompressed.
    CutShort,
    /// Records are gone: a file is missing, or logging was off.
    Missing,
    /// A duration that is negative or absurd. It is taken as zero.
    BadDuration,
    /// The clock was set. The jump is charged to no one.
    ClockStep,
    /// One record that is far in time from both of its neighbours. It is moved to them.
    StrayTimestamp,
    /// A long silence while connections were held. It is charged in full.
    Silence,
}

impl Fault {
    /// Its name in outputs.
    pub fn name(self) -> &'static str {
        match self {
            Self::TornRecord => "torn_record",
            Self::NulRun => "nul_run",
            Self::Garbage => "garbage",
            Self::UnknownEvent => "unknown_event",
            Self::TooLong => "too_long",
            Self::CutShort => "cut_short",
            Self::Missing => "missing",
            Self::BadDuration => "bad_duration",
            Self::ClockStep => "clock_step",
            Self::StrayTimestamp => "stray_timestamp",
            Self::Silence => "silence",
        }
    }

    /// Whether records may have been lost by it.
    pub fn loses_records(self) -> bool {
        self <= Self::Missing
    }
}

/// The faults of one kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Occurrences {
    /// How many.
    pub count: u64,
    /// The bytes that could not be read, where that is known.
    pub bytes: u64,
    /// The time between the good records on either side.
    pub time: Micros,
    /// The file and offset of the first few.
    pub first: Vec<(String, u64)>,
}

/// What was noticed about the sources over some period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// Plain counts.
    pub counts: Counts,
    /// Damage, by kind.
    pub faults: BTreeMap<Fault, Occurrences>,
    /// The comment keys of statements that have no tag, with how many have each.
    pub other_keys: BTreeMap<String, u64>,
    /// The framework keys that tags were taken from, because the log has no `conn_tag`.
    pub natural_keys: BTreeSet<String>,
    /// The proxies that had no audit log, and no snapshots.
    pub unaudited_proxies: BTreeSet<String>,
}

impl Evidence {
    /// Counts one fault, and gives its kind's sums for the bytes and time to be added to.
    pub fn fault(&mut self, fault: Fault, location: Option<&Location>) -> &mut Occurrences {
        let found = self.faults.entry(fault).or_default();
        found.count += 1;
        if let Some(at) = location.filter(|_| found.first.len() < PLACES_KEPT) {
            found.first.push((at.file.to_string(), at.offset));
        }
        found
    }

    /// Counts a comment key on so many statements that have no tag.
    pub fn other_key(&mut self, key: &str, statements: u64) {
        if let Some(count) = self.other_keys.get_mut(key) {
            *count += statements;
        } else if self.other_keys.len() < KEYS_KEPT && key.len() <= LONGEST_KEY {
            self.other_keys.insert(key.into(), statements);
        }
    }

    /// The stretches that could not be read.
    pub fn skipped_records(&self) -> u64 {
        let lost = self.faults.iter().filter(|(fault, _)| fault.loses_records());
        lost.map(|(_, found)| found.count).sum()
    }

    /// Adds that of another period, or of another proxy.
    pub fn merge(&mut self, other: &Self) {
        self.counts += &other.counts;
        for (fault, more) in &other.faults {
            let found = self.faults.entry(*fault).or_default();
            found.count += more.count;
            found.bytes += more.bytes;
            found.time += more.time;
            let room = PLACES_KEPT.saturating_sub(found.first.len());
            found.first.extend(more.first.iter().take(room).cloned());
        }
        other.other_keys.iter().for_each(|(key, count)| self.other_key(key, *count));
        self.natural_keys.extend(other.natural_keys.iter().cloned());
        self.unaudited_proxies.extend(other.unaudited_proxies.iter().cloned());
    }
}
