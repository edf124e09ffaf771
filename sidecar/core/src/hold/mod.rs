//! The stream of holds: what comes out of the pipeline, and all that later code reads.
//!
//! Everything in a [`Batch`] is settled, and is never taken back. Batches are not in order of time:
//! a statement is logged when it ends, so a long one adds to periods that are long past.

mod batch;

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::batch::Batch;
pub(crate) use self::batch::MOST_SEGMENTS;
use crate::dialect::PinCause;
use crate::event::{Details, Failure, Login};
use crate::pool::Pool;
use crate::sql::{Access, Shape};
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// Tells the holds of one pipeline apart. With the pool it tells apart those of all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HoldId(pub u64);

/// Consecutive spans of one hold. Most holds are one segment. A hold is cut at the end of each
/// transaction, and about once a second, so no segment has parts of two transactions.
#[derive(Clone, Debug)]
pub struct Segment {
    /// The hold that it is part of.
    pub hold: HoldId,
    /// Where the connection is from.
    pub pool: Pool,
    /// The proxy's session id. `None` for time that no session is known for.
    pub session: Option<u64>,
    /// As at the hold's first statement. `None` without details, and after a checkpoint.
    pub login: Option<Rc<Login>>,
    /// It is the hold's first segment.
    pub is_first: bool,
    /// The time that the first statement waited for the pool, just before the first span. It goes
    /// to that span's tag, and is no part of the hold.
    pub waiting: Micros,
    /// In order, each beginning where the one before ends. Only a hold's last segment can have none.
    pub spans: Vec<Span>,
    /// The transaction that ends where the segment does.
    pub transaction: Option<TransactionEnd>,
    /// Where the segment ends.
    pub until: Micros,
    /// It is the hold's last segment.
    pub is_last: bool,
    /// In the last segment: each tag's part of the whole hold, inside the pipeline's window.
    pub lengths: SmallVec<[(Tag, Micros); 1]>,
    /// When those are counted: where it ends, or at the last moment of that window.
    pub counted_at: Micros,
}

/// A stretch of a hold with one tag and one state.
#[derive(Clone, Debug)]
pub struct Span {
    /// When.
    pub time: Window,
    /// Who is charged.
    pub tag: Tag,
    /// What the connection was doing.
    pub activity: Activity,
    /// Every pin that was on the connection, the blamed one first. A span ends where they change,
    /// so the time that a fix would free is that of the pinned spans which have no other pin.
    pub pins: Pins,
    /// It is after the session's last statement, and no release was seen.
    pub is_unconfirmed: bool,
}

/// What a connection did during a [`Span`].
#[derive(Clone, Debug)]
pub enum Activity {
    /// It ran a statement.
    Executing(Execution),
    /// It was between two statements of a transaction.
    IdleInTransaction {
        /// What its session spent meanwhile on statements in other hostgroups.
        elsewhere: Micros,
    },
    /// It was between statements, outside a transaction.
    Pinned,
}

/// The three states that hold time is split into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    /// A statement runs, or waits for a lock.
    Executing,
    /// Between a transaction's statements.
    IdleInTransaction,
    /// Between statements, outside a transaction.
    Pinned(PinCause),
}

/// One run of a statement.
#[derive(Clone, Debug)]
pub struct Execution {
    /// `None` where no source has the text, as for `unseen` time.
    pub shape: Option<Rc<Shape>>,
    /// The statement's own tag, if that is not its transaction's.
    pub nested: Option<Tag>,
    /// See [`crate::event::Statement::details`].
    pub details: Option<Rc<Details>>,
    /// What it did. A PREPARE does nothing.
    pub access: Access,
    /// Why it failed.
    pub failure: Option<Failure>,
    /// MySQL's error number, or 0.
    pub errno: u16,
    /// It was only prepared.
    pub is_prepare: bool,
    /// It ran in a transaction, or began one.
    pub in_transaction: bool,
    /// It was logged, and so counts as a statement. Otherwise only a snapshot showed it.
    pub is_logged: bool,
}

/// The pins on a connection, the blamed one first. Cloning shares them.
#[derive(Clone, Debug, Default)]
pub struct Pins(pub(crate) Option<Rc<Vec<Pin>>>);

/// One reason for which a connection stays attached.
#[derive(Clone, Debug)]
pub struct Pin {
    /// The kind of reason. Each different statement with a variable or a SET has a pin of its own.
    pub cause: PinCause,
    /// The tag of the statement that caused it, or else of that one's transaction.
    pub tag: Option<Tag>,
    /// That statement, if it is known.
    pub by: Option<Rc<Shape>>,
}

/// The end of a transaction.
#[derive(Clone, Debug)]
pub struct TransactionEnd {
    /// Whose it was.
    pub tag: Tag,
    /// How it ended.
    pub outcome: Outcome,
    /// Every statement of it has been in this hold's segments.
    pub is_whole: bool,
}

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// By COMMIT, or a statement that commits.
    Commit,
    /// By ROLLBACK, or a deadlock.
    Rollback,
    /// The client went away, and the database rolled it back.
    Abandoned,
    /// No source shows its end.
    Unknown,
}

/// A request that gave up waiting for a connection.
#[derive(Clone, Debug)]
pub struct Timeout {
    /// Whose it was.
    pub tag: Tag,
    /// The hostgroup that it waited for, as a pool with no server.
    pub pool: Pool,
    /// How long it waited.
    pub time: Window,
}

/// Executing time that was spent behind another session's lock.
#[derive(Clone, Debug)]
pub struct Block {
    /// When.
    pub time: Window,
    /// The victim's pool.
    pub pool: Pool,
    /// Who waited.
    pub victim: Party,
    /// Who was at the root of the chain, with the statement that took the lock.
    pub root: Party,
    /// The root's own time with the lock.
    pub locked: Window,
    /// For a metadata lock, the DDL that queued behind the root, and that the victim queued behind.
    pub through: Option<Party>,
    /// The kind of lock.
    pub lock: LockKind,
    /// The table, if the statements show it.
    pub table: Option<Rc<str>>,
    /// A backend showed it. Otherwise it is inferred from when statements ended.
    pub is_measured: bool,
}

/// A session in a lock chain.
#[derive(Clone, Debug)]
pub struct Party {
    /// Its tag.
    pub tag: Tag,
    /// The proxy's session id.
    pub session: Option<u64>,
    /// Its statement.
    pub shape: Option<Rc<Shape>>,
}

/// What a victim waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LockKind {
    /// A lock on rows.
    Row,
    /// A lock on a whole table or its definition, which stops plain reads too.
    Metadata,
}

/// How many connections a pool has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolSize {
    /// The number.
    pub connections: u32,
    /// It is from the log, and not from the user or the proxy.
    pub is_inferred: bool,
}

/// The most connections that were held at once, in a tenth of a second.
#[derive(Clone, Debug)]
pub struct Peak {
    /// When it was reached.
    pub at: Micros,
    /// What is counted.
    pub of: PeakOf,
    /// How many.
    pub connections: u32,
}

/// What a [`Peak`] counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PeakOf {
    /// The connections of one tag, on the proxy of this name.
    Tag(Tag, Rc<str>),
    /// The connections of one pool.
    Pool(Pool),
}

/// A hold that has not ended. This is a view for the live outputs: nothing in it is settled.
#[derive(Clone, Debug)]
pub struct OpenHold {
    /// Who is charged for it now.
    pub tag: Tag,
    /// Where the connection is from.
    pub pool: Pool,
    /// The proxy's session id.
    pub session: u64,
    /// See [`Segment::login`].
    pub login: Option<Rc<Login>>,
    /// From when it was certainly attached.
    pub since: Micros,
    /// When its latest statement ended.
    pub idle_since: Micros,
    /// `Executing` only if a snapshot has shown a statement running.
    pub state: State,
    /// Its pins, the blamed one first.
    pub pins: Pins,
    /// Its latest statement.
    pub last: Option<Execution>,
    /// The first trace id of its statements is in these.
    pub traced: Option<Rc<Details>>,
    /// No statement explains it: only a snapshot has shown it.
    pub is_from_snapshot: bool,
}

impl Segment {
    /// A whole hold of one span.
    pub(crate) fn of_span(hold: HoldId, pool: &Pool, session: Option<u64>, span: Span) -> Self {
        Self {
            hold,
            pool: pool.clone(),
            session,
            login: None,
            is_first: true,
            waiting: 0,
            transaction: None,
            until: span.time.until,
            is_last: true,
            lengths: SmallVec::new(),
            counted_at: span.time.until,
            spans: vec![span],
        }
    }

    /// From its first span to its end.
    pub fn time(&self) -> Window {
        Window::new(self.spans.first().map_or(self.until, |span| span.time.since), self.until)
    }

    /// The time that its first statement waited, and whose that is.
    pub fn waited(&self) -> Option<(&Tag, Window)> {
        let first = self.spans.first().filter(|_| self.waiting > 0)?;
        Some((&first.tag, Window::new(first.time.since - self.waiting, first.time.since)))
    }
}

impl Span {
    /// One with no pins.
    pub(crate) fn new(time: Window, tag: Tag, activity: Activity) -> Self {
        Self { time, tag, activity, pins: Pins::default(), is_unconfirmed: false }
    }

    /// Its state, with the blamed cause of a pin.
    pub fn state(&self) -> State {
        match self.activity {
            Activity::Executing(_) => State::Executing,
            Activity::IdleInTransaction { .. } => State::IdleInTransaction,
            Activity::Pinned => State::Pinned(self.pins.blamed_cause()),
        }
    }

    /// Its statement, if it ran one.
    pub fn execution(&self) -> Option<&Execution> {
        if let Activity::Executing(execution) = &self.activity { Some(execution) } else { None }
    }
}

impl Execution {
    /// One that no log has.
    pub(crate) fn unlogged(shape: Option<Rc<Shape>>, in_transaction: bool) -> Self {
        Self {
            access: shape.as_ref().map_or(Access::None, |shape| shape.access),
            shape,
            nested: None,
            details: None,
            failure: None,
            errno: 0,
            is_prepare: false,
            in_transaction,
            is_logged: false,
        }
    }
}

impl OpenHold {
    /// One that only a snapshot has shown, running.
    pub(crate) fn listed(tag: Tag, pool: &Pool, session: u64, since: Micros) -> Self {
        Self {
            tag,
            pool: pool.clone(),
            session,
            login: None,
            since,
            idle_since: since,
            state: State::Executing,
            pins: Pins::default(),
            last: None,
            traced: None,
            is_from_snapshot: true,
        }
    }
}

impl Pins {
    /// All of them, the blamed one first.
    pub fn all(&self) -> &[Pin] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The cause of the pin that is blamed.
    pub fn blamed_cause(&self) -> PinCause {
        self.all().first().map_or(PinCause::Unknown, |pin| pin.cause)
    }
}

impl Outcome {
    /// Every outcome with its name in outputs, in order.
    pub const ALL: [(Self, &str); 4] = [
        (Self::Commit, "commit"),
        (Self::Rollback, "rollback"),
        (Self::Abandoned, "abandoned"),
        (Self::Unknown, "unknown"),
    ];

    /// Its name in outputs.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}
