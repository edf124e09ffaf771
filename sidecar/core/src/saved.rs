//! What a checkpoint has of the replay: the sessions and their open holds.
//!
//! These types are the stored format, and nothing else uses them. Times are microseconds since the
//! Unix epoch. There is no SQL text and no client address in them.

use serde::{Deserialize, Serialize};

use crate::dialect::PinCause;
use crate::event::AuditKind;
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// One side of one proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replay {
    /// The end of the latest statement.
    pub latest: Option<Micros>,
    /// From when every statement has been read.
    pub known_since: Option<Micros>,
    /// Whether disconnects are logged.
    pub is_audited: bool,
    /// The highest session id since the proxy started. A lower one at a login shows a restart.
    pub highest_id: u64,
    /// The sessions that are thought to be connected.
    pub sessions: Vec<Session>,
    /// Audit records that have been read, and are later than the latest statement.
    pub audit: Vec<Audit>,
}

/// One client session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The proxy's session id.
    pub id: u64,
    /// XXH3 of the client's address and port.
    pub client: u64,
    /// When it last sent a statement, or else connected.
    pub last_seen: Micros,
    /// It has sent a statement.
    pub has_spoken: bool,
    /// The log has all of its statements.
    pub seen_from_start: bool,
    /// What is known of its `autocommit`.
    pub autocommit: Autocommit,
    /// It has been seen to begin or end a transaction.
    pub seen_boundary: bool,
    /// It has sent BEGIN.
    pub uses_begin: bool,
    /// Its `sql_log_bin` is 0.
    pub is_log_bin_off: bool,
    /// The tag of the SET that made it so.
    pub log_bin_tag: Option<Tag>,
    /// Its latest tag.
    pub last_tag: Option<Tag>,
    /// One for each hostgroup that it is attached to.
    pub holds: Vec<Hold>,
}

/// What is known of a session's `autocommit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Autocommit {
    /// It is on.
    On,
    /// It is off.
    Off,
    /// The session is older than the log.
    #[default]
    Unknown,
    /// Unknown at first, but the session has committed work that no BEGIN opened.
    SeemsOff,
}

/// One open hold. All of it before `idle_since` has been counted, but for `untagged`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    /// Where the connection is from.
    pub hostgroup: u32,
    /// Host and port.
    pub server: String,
    /// From when it was certainly attached.
    pub since: Micros,
    /// When its latest statement ended.
    pub idle_since: Micros,
    /// When its transaction began, if one is open.
    pub transaction_began: Option<Micros>,
    /// That transaction's tag, once it has one.
    pub transaction_tag: Option<Tag>,
    /// The tag that it falls back on: that of the COMMIT AND CHAIN which opened it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opening_tag: Option<Tag>,
    /// What the transaction has done while it has no tag, in order.
    pub untagged: Vec<(Window, Step)>,
    /// Each pin with the tag that is charged for it.
    pub pins: Vec<(PinCause, Option<Tag>)>,
    /// The statements to come before an insert id stops pinning.
    pub insert_countdown: u32,
    /// Each tag's part of it so far.
    pub lengths: Vec<(Tag, Micros)>,
}

/// A stretch of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Between statements.
    Idle,
    /// A statement that read.
    Read,
    /// A statement that wrote.
    Write,
    /// Any other statement.
    Other,
}

/// A line of the audit log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audit {
    /// The proxy's session id.
    pub id: u64,
    /// XXH3 of the client's address and port.
    pub client: u64,
    /// What happened.
    pub kind: AuditKind,
    /// When.
    pub at: Micros,
}
