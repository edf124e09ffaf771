//! The sums of one tag in one pool.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::dialect::PinCause;
use crate::event::Failure;
use crate::hold::{Execution, Outcome, State};
use crate::sql::Access;
use crate::time::Micros;

/// Hold time by state, and what goes with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// Running a statement, or waiting for a lock.
    pub executing: Micros,
    /// Between a transaction's statements.
    pub idle_in_transaction: Micros,
    /// Attached outside a transaction, in order of the blamed cause.
    pub pinned: SmallVec<[(PinCause, Micros); 1]>,
    /// The part of the hold time that is after a session's last statement, with no release seen.
    pub unconfirmed: Micros,
    /// Waiting for a connection. It is an estimate, and no part of the hold time.
    pub waiting: Micros,
    /// The part of `executing` that was spent behind another session's lock.
    pub blocked: Micros,
    /// Others' blocked time, in chains that have this tag at their root.
    pub blocking: Micros,
    /// Statements that read.
    pub reads: u64,
    /// Statements that write.
    pub writes: u64,
    /// BEGIN, COMMIT, SET, PREPARE and the like.
    pub other_statements: u64,
    /// Statements that gave up waiting for a lock.
    pub lock_timeouts: u64,
    /// Statements that were a deadlock's victim.
    pub deadlocks: u64,
    /// Requests that gave up waiting for a connection.
    pub pool_timeouts: u64,
    /// In the order of [`Outcome::ALL`].
    pub transactions: [u64; Outcome::ALL.len()],
}

impl Totals {
    /// The time in all three states.
    pub fn hold(&self) -> Micros {
        self.executing + self.idle_in_transaction + self.pinned_total()
    }

    /// The pinned time of all causes.
    pub fn pinned_total(&self) -> Micros {
        self.pinned.iter().map(|(_, time)| time).sum()
    }

    /// Adds time in one state.
    pub fn add_time(&mut self, state: State, time: Micros) {
        match state {
            State::Executing => self.executing += time,
            State::IdleInTransaction => self.idle_in_transaction += time,
            State::Pinned(_) if time == 0 => {}
            State::Pinned(cause) => match self.pinned.binary_search_by_key(&cause, |it| it.0) {
                Ok(index) => self.pinned[index].1 += time,
                Err(index) => self.pinned.insert(index, (cause, time)),
            },
        }
    }

    pub(super) fn count(&mut self, statement: &Execution) {
        *match statement.access {
            Access::None => &mut self.other_statements,
            Access::Write => &mut self.writes,
            _ => &mut self.reads,
        } += 1;
        self.lock_timeouts += u64::from(statement.failure == Some(Failure::LockTimeout));
        self.deadlocks += u64::from(statement.failure == Some(Failure::Deadlock));
    }
}

impl AddAssign<&Totals> for Totals {
    fn add_assign(&mut self, other: &Self) {
        self.executing += other.executing;
        self.idle_in_transaction += other.idle_in_transaction;
        other.pinned.iter().for_each(|&(cause, time)| self.add_time(State::Pinned(cause), time));
        self.unconfirmed += other.unconfirmed;
        self.waiting += other.waiting;
        self.blocked += other.blocked;
        self.blocking += other.blocking;
        self.reads += other.reads;
        self.writes += other.writes;
        self.other_statements += other.other_statements;
        self.lock_timeouts += other.lock_timeouts;
        self.deadlocks += other.deadlocks;
        self.pool_timeouts += other.pool_timeouts;
        self.transactions.iter_mut().zip(other.transactions).for_each(|(sum, part)| *sum += part);
    }
}

/// The statements of one tag that ran inside the transactions of another, which is charged for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Nested {
    /// How many.
    pub statements: u64,
    /// The time that they ran.
    pub time: Micros,
}

impl AddAssign for Nested {
    fn add_assign(&mut self, other: Self) {
        self.statements += other.statements;
        self.time += other.time;
    }
}
