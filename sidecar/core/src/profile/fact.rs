//! The things that hold time is itemised by.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::heaviest::{Weighted, join};
use super::sql::Sql;
use crate::hold::Outcome;
use crate::time::{MILLISECOND, Micros};

/// A gap is long from this on: longer than a round trip within a region, and than handling a result.
pub const LONG_GAP: Micros = 5 * MILLISECOND;
/// A statement is slow from this on.
pub const SLOW_STATEMENT: Micros = 10 * MILLISECOND;

/// What ended a gap in a transaction.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapEnd {
    /// Its next statement.
    Statement(Sql),
    /// Its end, with no statement.
    Outcome(Outcome),
}

/// Something that a tag's time went to. The first three add up to its hold time, and the rest are
/// other views of the same time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// Executing time.
    Statement {
        /// What ran.
        sql: Sql,
        /// The hostgroup that it ran on, if that was outside a transaction.
        alone_on: Option<u32>,
    },
    /// Idle time in a transaction.
    Gap {
        /// The statement before it, if a source has it.
        before: Option<Sql>,
        /// What ended it.
        after: GapEnd,
    },
    /// Pinned time.
    Pinned,
    /// The part of a statement's executing time that it spent behind a lock.
    Blocked(Sql),
    /// A statement that one transaction repeats. The time is that of all runs but one.
    Loop(Sql),
    /// A transaction with several plain reads, and nothing else. The time is all but theirs.
    ReadOnly {
        /// The first of them.
        first: Sql,
        /// Where they ran.
        hostgroup: Option<u32>,
    },
    /// A transaction with one statement, or none. The time is all but that statement's.
    Wrapped(Option<Sql>),
    /// A transaction that went on to further statements after this first one, or undid it.
    Continued(Sql),
}

impl Fact {
    /// Tells it from every other, as long as the program runs.
    #[inline]
    pub(super) fn id(&self) -> u64 {
        let of = |sql: &Option<Sql>| sql.as_ref().map_or(u64::MAX, |sql| sql.id);
        let number = |hostgroup: &Option<u32>| hostgroup.map_or(u64::MAX, u64::from);
        let parts = match self {
            Self::Statement { sql, alone_on } => [1, sql.id, number(alone_on)],
            Self::Gap { before, after: GapEnd::Statement(after) } => [2, of(before), after.id],
            Self::Gap { before, after: GapEnd::Outcome(end) } => [3, of(before), *end as u64],
            Self::Pinned => [4, 0, 0],
            Self::Blocked(sql) => [5, sql.id, 0],
            Self::Loop(sql) => [6, sql.id, 0],
            Self::ReadOnly { first, hostgroup } => [7, first.id, number(hostgroup)],
            Self::Wrapped(sql) => [8, of(sql), 0],
            Self::Continued(sql) => [9, sql.id, 0],
        };
        parts.into_iter().fold(0, join)
    }
}

/// The sums of one [`Fact`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    /// How many runs, gaps or transactions.
    pub count: u64,
    /// Their time.
    pub time: Micros,
    /// The longest.
    pub max: Micros,
    /// The long gaps, or the slow runs, among them.
    pub long_count: u64,
    /// The time of those.
    pub long_time: Micros,
    /// The statements in them, if they are transactions.
    pub statements: u64,
    /// Of gaps, what their sessions spent on statements in other hostgroups.
    pub elsewhere: Micros,
}

impl Spent {
    pub(super) fn transaction(time: Micros, statements: u64) -> Self {
        Self { count: 1, time, max: time, statements, ..Self::default() }
    }

    pub(super) fn scale(&mut self, share: f64) {
        scale_counts([&mut self.count, &mut self.long_count, &mut self.statements], share);
        scale_times([&mut self.time, &mut self.long_time, &mut self.elsewhere], share);
    }

    /// The time of one.
    pub fn mean(&self) -> Micros {
        self.time / self.count.max(1) as Micros
    }
}

/// What happened at all still happened once.
pub(super) fn scale_counts<'a>(counts: impl IntoIterator<Item = &'a mut u64>, share: f64) {
    counts.into_iter().for_each(|count| *count = (*count as f64 * share).ceil() as u64);
}

pub(super) fn scale_times<'a>(times: impl IntoIterator<Item = &'a mut Micros>, share: f64) {
    times.into_iter().for_each(|time| *time = (*time as f64 * share) as Micros);
}

impl AddAssign for Spent {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.time += other.time;
        self.max = self.max.max(other.max);
        self.long_count += other.long_count;
        self.long_time += other.long_time;
        self.statements += other.statements;
        self.elsewhere += other.elsewhere;
    }
}

impl Weighted for Spent {
    fn weight(&self) -> Micros {
        self.time
    }

    #[inline]
    fn merge(&mut self, other: &Self) {
        *self += *other;
    }
}
