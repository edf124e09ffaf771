//! The records of the events log and the audit log, reduced to the fields that bear on holds.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The protocol that a session speaks. Each side has its own logs, pools and session ids.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum Side {
    /// The `mysql-` variables.
    #[default]
    MySql,
    /// The `pgsql-` variables.
    Postgres,
}

/// One of the four logs that a proxy can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Log {
    /// Whose sessions it is about.
    pub side: Side,
    /// The audit log, and not the events log.
    pub is_audit: bool,
}

/// A record of either log.
#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    /// From the events log.
    Statement(Statement<'a>),
    /// From the audit log.
    Audit(Audit<'a>),
}

/// One record of the events log. Text is bytes, since SQL need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Statement<'a> {
    /// The session's protocol.
    pub side: Side,
    /// What the client asked for.
    pub command: Command,
    /// The client session. The ids start again when the proxy does.
    pub thread_id: u64,
    /// The client's account.
    pub user: Cow<'a, [u8]>,
    /// The session's default schema, or its PostgreSQL database.
    pub schema: Cow<'a, [u8]>,
    /// The client's address and port.
    pub client: Cow<'a, [u8]>,
    /// `None` when no backend was reached.
    pub hostgroup: Option<u32>,
    /// The backend's address and port, or empty.
    pub server: Cow<'a, [u8]>,
    /// When the proxy read the request, which is before any wait for a backend connection.
    pub start: i64,
    /// When the answer was complete. It can be a little before `start`.
    pub end: i64,
    /// The SQL, after the proxy's rewrite rules.
    pub text: Cow<'a, [u8]>,
    /// The name of a PostgreSQL prepared statement, or empty.
    pub name: Cow<'a, [u8]>,
    /// Whether rows were written with an insert id. `None` when the format cannot say.
    pub insert_id: Option<bool>,
    /// `None` when the record does not say. A binary one has 0 for a statement that failed.
    pub rows_affected: Option<u64>,
    /// MySQL's error number; 0 is success. `None` when the format cannot say.
    pub errno: Option<u32>,
    /// PostgreSQL's error code, if the statement failed and the format can say so.
    pub sqlstate: Option<[u8; 5]>,
    /// The error's message, or empty.
    pub error: Cow<'a, [u8]>,
    /// The digest is zero, as it is for every record with `query_digests=false`.
    pub undigested: bool,
}

/// The request that a statement came in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Command {
    /// `COM_QUERY`, or PostgreSQL's simple query.
    #[default]
    Query,
    /// `COM_STMT_PREPARE`, or PostgreSQL's Parse.
    Prepare,
    /// `COM_STMT_EXECUTE`, or PostgreSQL's Execute.
    Execute,
    /// PostgreSQL's Describe.
    Describe,
}

/// One record of the audit log.
#[derive(Clone, Debug, PartialEq)]
pub struct Audit<'a> {
    /// The session's protocol.
    pub side: Side,
    /// What happened.
    pub event: AuditEvent,
    /// The same id as in the events log.
    pub thread_id: u64,
    /// The client's address and port.
    pub client: Cow<'a, [u8]>,
    /// When it happened, rounded down to a millisecond.
    pub at: i64,
}

/// What happened to a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AuditEvent {
    /// A client logged in.
    Connect,
    /// The session ended. With no `Quit` before it, the client gave up or was cut off.
    Close,
    /// The client said goodbye. A `Close` follows.
    Quit,
    /// Admin sessions, failed logins, changes of schema, and events of later releases.
    Other,
}

impl Record<'_> {
    /// When the record was made: a statement's end.
    #[inline]
    pub fn time(&self) -> i64 {
        match self {
            Self::Statement(statement) => statement.end,
            Self::Audit(audit) => audit.at,
        }
    }

    /// The session's protocol.
    pub fn side(&self) -> Side {
        match self {
            Self::Statement(statement) => statement.side,
            Self::Audit(audit) => audit.side,
        }
    }

    /// The session's id and its client's address.
    pub fn session(&self) -> (u64, &[u8]) {
        match self {
            Self::Statement(statement) => (statement.thread_id, &statement.client),
            Self::Audit(audit) => (audit.thread_id, &audit.client),
        }
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Record<'static> {
        let own = |text: Cow<'_, [u8]>| Cow::Owned(text.into_owned());
        match self {
            Self::Statement(statement) => Record::Statement(Statement {
                user: own(statement.user),
                schema: own(statement.schema),
                client: own(statement.client),
                server: own(statement.server),
                text: own(statement.text),
                name: own(statement.name),
                error: own(statement.error),
                ..statement
            }),
            Self::Audit(audit) => Record::Audit(Audit { client: own(audit.client), ..audit }),
        }
    }
}
