//! Splits the first statement of each hold into waiting for the pool and holding a connection.
//!
//! ProxySQL logs one duration for both. What tells them apart is the rest of the pool: a request
//! waits only while the pool is full, and is then served the moment some other hold ends.
//!
//! The [`Ledger`] puts the beginnings and ends of all holds in order of time, and passes over
//! them twice. The first pass, the *lookout*, runs a second ahead: it infers each pool's size,
//! and watches for signs that it is full. The second, the *handover*, decides which free
//! connection each request got, and so when. Both only go forward, so following a log gives the
//! same result as reading it afterwards.

mod durations;
mod handover;
mod ledger;
mod lookout;
mod queue;

pub(crate) use ledger::{HoldId, Ledger};

use crate::time::{MILLISECOND, Micros};

/// How late a record may be written. Workers buffer theirs for up to a second.
pub(crate) const HORIZON: Micros = 1500 * MILLISECOND;

/// How far the lookout is ahead of the handover.
const LOOKAHEAD: Micros = 1000 * MILLISECOND;

/// The first statement of a hold.
#[derive(Clone, Copy, Debug)]
struct Request {
    /// When the proxy read it.
    start: Micros,
    end: Micros,
    timing_key: u64,
    nature: Nature,
}

/// What else than the pool can make a statement slow.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Nature {
    /// Nothing: BEGIN, PREPARE.
    Instant,
    /// Its own work: a read that takes no locks.
    Unblocked,
    /// Row locks, which are also released when a hold ends.
    Blockable,
}

impl Request {
    fn duration(self) -> Micros {
        self.end - self.start
    }
}
