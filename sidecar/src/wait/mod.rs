//! Splits the first statement of each hold into waiting for the pool and holding a connection.
//!
//! ProxySQL logs one duration for both. What tells them apart is the rest of the pool: a request
//! waits only while the pool is full, and is then served when some other hold ends. So the task is
//! to match requests with releases. No connection is handed out twice, so a pool's holds do not add
//! up to more than the pool. None is left lying while requests wait, so a statement that has
//! become slow is found out, though it looks just like one that waited.
//!
//! The [`Ledger`] puts the beginnings and ends of all holds in order of time, and passes over them
//! three times, each pass a fixed time behind the last:
//!
//! 1. *Announce*: makes each request known ahead of its start, and feeds `size`.
//! 2. *Match*: `handover` keeps the pool's books, and asks `choice` which connection a waiter got.
//! 3. *Charge*: adds the result to the totals, and to what `timings` knows of that statement.
//!
//! All three only go forward, so following a log gives the same result as reading it afterwards.

mod census;
mod choice;
mod handover;
mod hold;
mod ledger;
mod queue;
mod size;
mod timings;

pub(crate) use ledger::{DELAY, Ledger, SWEEP};

use serde::{Deserialize, Serialize};

use crate::time::{MILLISECOND, Micros};

/// How late a record may be written. Workers buffer theirs for up to a second.
pub(crate) const HORIZON: Micros = 1500 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct HoldId(u64);

/// The first statement of a hold. Ordered by its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Request {
    /// When the proxy read it.
    start: Micros,
    end: Micros,
    hold: HoldId,
    timing_key: u64,
    nature: Nature,
}

/// What other than the pool can make a statement slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Nature {
    /// Nothing: BEGIN, PREPARE.
    Instant,
    /// Its own work: a read that takes no locks.
    Unblocked,
    /// Row locks too, which are also released when a hold ends.
    Blockable,
}

impl Request {
    fn duration(self) -> Micros {
        self.end - self.start
    }

    /// How long it ran, on a connection that was released at `released`.
    fn running_time(self, released: Micros) -> Micros {
        self.end - released.clamp(self.start, self.end)
    }
}
