//! What goes into the pipeline. Any event can begin a session and move the clock.

use std::rc::Rc;
use std::sync::Arc;

use crate::dialect::PinCause;
use crate::pool::Pool;
pub use crate::settings::Multiplex;
use crate::settings::Settings;
use crate::sql::Shape;
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// Something that one side of one proxy did, or showed.
#[derive(Clone, Debug)]
pub enum Event {
    /// A statement ended.
    Statement(Statement),
    /// A client logged in or left.
    Audit(Audit),
    /// The process list was read.
    Snapshot(Box<Snapshot>),
    /// From this time on the proxy has these settings.
    Settings(Micros, Rc<Settings>),
    /// Statements of this period are missing, so no hold is known to go on through it.
    Lost(Window),
    /// The proxy, or its log, is gone. Every hold ends here, and no time counts until the next
    /// statement or snapshot.
    Gone(Micros),
}

/// Tells one client session from another. The id alone starts again at each restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey {
    /// The log's `thread_id`, and the process list's `SessionID`.
    pub id: u64,
    /// A hash of the client's address and port.
    pub client: u64,
}

/// Who a session is.
#[derive(Debug, Default, PartialEq)]
pub struct Login {
    /// Address and port.
    pub client: Box<str>,
    /// The database user.
    pub user: Box<str>,
    /// The default schema.
    pub schema: Box<str>,
}

/// Where a record was found.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// The file's path.
    pub file: Arc<str>,
    /// In the file's bytes, after decompression.
    pub offset: u64,
}

/// How a statement was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Command {
    /// As text.
    #[default]
    Query,
    /// To be prepared or described. It does not run.
    Prepare,
    /// As the run of a prepared statement.
    Execute,
}

/// Why a statement failed, as far as that matters to a hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It gave up waiting for a connection: error 9001.
    PoolTimeout,
    /// It gave up waiting for a lock.
    LockTimeout,
    /// It was chosen as a deadlock's victim.
    Deadlock,
    /// It could not be parsed, so none of it ran.
    Syntax,
    /// It names a table or column that does not exist.
    UnknownName,
    /// Any other error.
    Other,
}

/// One request of a client, with its text already read.
#[derive(Clone, Debug)]
pub struct Statement {
    /// Who sent it.
    pub session: SessionKey,
    /// When the proxy read it, plus any delay that a query rule gave it.
    pub start: Micros,
    /// It was given such a delay.
    pub is_delayed: bool,
    /// When the proxy had its answer.
    pub end: Micros,
    /// Where it ran. One that reached no backend has a pool with no server.
    pub pool: Pool,
    /// `None` when it has no tag.
    pub tag: Option<Tag>,
    /// What its text does.
    pub shape: Rc<Shape>,
    /// How it was sent.
    pub command: Command,
    /// `None` for success, and where the log cannot say.
    pub failure: Option<Failure>,
    /// MySQL's error number, or 0.
    pub errno: u16,
    /// What the query rules said of it.
    pub multiplex: Option<Multiplex>,
    /// Its text begins with a comment.
    pub has_leading_comment: bool,
    /// Its text is `COMMIT` or `ROLLBACK`, and not a byte more.
    pub is_bare_end: bool,
    /// It wrote rows with an insert id.
    pub has_insert_id: bool,
    /// It is known to have drawn a warning, as an `INSERT IGNORE` does that affects no row.
    pub has_warning: bool,
    /// It is the first record of its file.
    pub is_first_in_file: bool,
    /// Who sent it. Like the details, it is `None` unless an output shows single holds.
    pub login: Option<Rc<Login>>,
    /// `None` also if it has none.
    pub details: Option<Rc<Details>>,
}

/// What a statement has that no sum needs.
#[derive(Debug, Default)]
pub struct Details {
    /// From its comments.
    pub trace_id: Option<Box<str>>,
    /// Its text as it was sent. It is kept only with `--literals`.
    pub literal: Option<Box<str>>,
}

/// A line of the audit log.
#[derive(Clone, Copy, Debug)]
pub struct Audit {
    /// Whom it is about.
    pub session: SessionKey,
    /// What happened.
    pub kind: AuditKind,
    /// To the millisecond.
    pub at: Micros,
    /// It is the first record of its file.
    pub is_first_in_file: bool,
}

/// What an [`Audit`] line says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditKind {
    /// The client logged in.
    Connect,
    /// The client said that it is leaving.
    Quit,
    /// The session ended. With no Quit before it, the client gave up or died.
    Close,
    /// Anything else, which shows only that the audit log is on.
    Other,
}

/// What the proxy, and perhaps its backends, showed at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// All of it is from this period.
    pub taken: Window,
    /// No statements are being read, so hold time is sampled from the snapshots alone.
    pub is_only_source: bool,
    /// Each pool with the proxy's own count of the connections in use.
    pub pools: Vec<(Pool, u32)>,
    /// Every client session. One that is absent has disconnected. A blocker that is connected
    /// straight to a backend is here too, with no pool and an id that no session has.
    pub sessions: Vec<ProcesslistRow>,
}

/// One session of a [`Snapshot`].
#[derive(Clone, Debug)]
pub struct ProcesslistRow {
    /// Its `client` is of no use for a Unix socket.
    pub session: SessionKey,
    /// Its client is empty for a Unix socket.
    pub login: Rc<Login>,
    /// The pool that it has a connection of. With no server, it has none, and this is the hostgroup
    /// of its latest statement. `None` before its first statement, and after a reset.
    pub pool: Option<Pool>,
    /// What it is doing.
    pub activity: SessionActivity,
    /// For how long. A running statement's age includes any wait for the pool.
    pub age: Micros,
    /// What the connection's flags show.
    pub pin: Option<PinCause>,
    /// `None` if no source said.
    pub in_transaction: Option<bool>,
    /// From the backend.
    pub transaction_age: Option<Micros>,
    /// The statement that it runs, or that it last ran. `None` if no source has its text.
    pub shape: Option<Rc<Shape>>,
    /// The tag of its transaction or else of that statement, if either has one.
    pub tag: Option<Tag>,
    /// The id of the session at the root of the lock chain that it waits in, as measured.
    pub blocked_by: Option<u64>,
}

/// What a listed session is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionActivity {
    /// It is between statements.
    Idle,
    /// A statement of it runs on a backend.
    Running,
    /// It waits for a connection.
    Waiting,
    /// It is logging in, or the like.
    Other,
}

impl SessionKey {
    /// The key of this id and this client address, as the logs write it.
    pub fn new(id: u64, client: &[u8]) -> Self {
        Self { id, client: crate::hash::stable(0, client) }
    }
}

impl Event {
    /// The time by which events are put in order.
    pub fn time(&self) -> Micros {
        match self {
            Self::Statement(statement) => statement.end,
            Self::Audit(audit) => audit.at,
            Self::Snapshot(snapshot) => snapshot.taken.until,
            Self::Settings(at, _) | Self::Gone(at) => *at,
            Self::Lost(period) => period.since,
        }
    }
}

impl Statement {
    /// Whether it ran on a backend.
    pub fn reached_backend(&self) -> bool {
        self.pool.has_server()
    }

    /// The same for all runs of one statement of one tag.
    pub(crate) fn kind(&self) -> u64 {
        self.shape.text_id ^ self.tag.as_ref().map_or(0, Tag::id)
    }

    /// Moves it in time.
    pub fn shift(&mut self, by: Micros) {
        self.start += by;
        self.end += by;
    }
}

impl ProcesslistRow {
    /// The pool that it has a connection of, if it has one.
    pub fn attached(&self) -> Option<&Pool> {
        let is_at_work = matches!(self.activity, SessionActivity::Idle | SessionActivity::Running);
        self.pool.as_ref().filter(|pool| pool.has_server() && is_at_work)
    }
}
