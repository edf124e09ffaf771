//! What the replay gives to the next stage.

use std::rc::Rc;

use crate::evidence::Evidence;
use crate::hold::{HoldId, Party, Segment, Timeout};
use crate::pool::{Hostgroup, Pool};
use crate::time::{Micros, Window};

/// What has been replayed since it was last taken.
#[derive(Clone, Default)]
pub(crate) struct Replayed {
    /// A hold's first statement is whole in these, with any wait for the pool.
    pub segments: Vec<Segment>,
    /// Each comes before its hold's segments.
    pub changes: Vec<(Pool, PoolChange)>,
    pub timeouts: Vec<Timeout>,
    /// Periods in which snapshots showed requests waiting.
    pub full: Vec<(Hostgroup, Window)>,
    pub lock_waits: Vec<LockWait>,
    pub covered: Vec<(Rc<str>, Window)>,
    pub evidence: Evidence,
}

impl Replayed {
    /// An empty one. To grow the next from nothing would copy all of it once more.
    pub fn with_room_for_as_much(&self) -> Self {
        let room = |length: usize| length + length / 8;
        Self {
            segments: Vec::with_capacity(room(self.segments.len())),
            changes: Vec::with_capacity(room(self.changes.len())),
            ..Self::default()
        }
    }
}

/// Something that takes a connection from a pool, or gives one back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PoolChange {
    Request(Request),
    /// A hold ended. It was certainly attached for this period.
    Release(Window),
    /// A client that held nothing left without saying so. It may have had a statement running, which
    /// is then never logged.
    GaveUp(Micros),
}

/// The first statement of a hold. It got its connection at some time between its start and its end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub hold: HoldId,
    pub start: Micros,
    pub end: Micros,
    /// What snapshots narrow that time down to.
    pub attached: Window,
    /// The same for runs of one statement of one tag.
    pub kind: u64,
    pub nature: Nature,
}

/// What, other than the pool, can make a statement slow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Nature {
    /// Nothing: BEGIN, PREPARE.
    Instant,
    /// Its own work: a read that takes no row locks.
    Read,
    /// Row locks too, which are also released when a hold ends.
    Lockable,
    /// It is no statement: the hold is known to have been attached from its start.
    Attached,
}

/// A session that a backend showed waiting for a lock.
#[derive(Clone, Debug)]
pub(crate) struct LockWait {
    pub session: u64,
    pub at: Micros,
    pub root: Party,
    /// From when the root has been attached, at the latest.
    pub root_since: Micros,
}

impl Request {
    /// For a hold that is known to have been attached from `since`.
    pub fn attached(hold: HoldId, since: Micros) -> Self {
        let attached = Window::new(since, since);
        Self { hold, start: since, end: since, attached, kind: 0, nature: Nature::Attached }
    }

    pub fn duration(&self) -> Micros {
        self.end - self.start
    }
}
