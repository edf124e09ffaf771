//! The reasons for which a connection stays attached outside a transaction.

use serde::{Deserialize, Serialize};

/// Why a connection is pinned. This is the one vocabulary for logs and the process list alike.
///
/// Of several lasting pins the earliest is blamed. Otherwise it is the first in this order: the
/// longer a pin lasts, the less there is to gain by removing the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PinCause {
    /// `multiplexing=false`, or that attribute of the hostgroup.
    MultiplexingOff,
    /// The user has `fast_forward`. Only the process list shows it.
    FastForward,
    /// A SET that the proxy cannot track.
    UntrackedSet,
    /// `@` or `@@` in a statement.
    Variable,
    /// `GET_LOCK(`.
    GetLock,
    /// `pg_advisory_lock`.
    AdvisoryLock,
    /// A temporary table.
    TemporaryTable,
    /// CREATE SEQUENCE.
    Sequence,
    /// LISTEN.
    Listen,
    /// A cursor WITH HOLD.
    Cursor,
    /// SQL_CALC_FOUND_ROWS.
    FoundRows,
    /// PREPARE as a statement.
    TextPrepare,
    /// LOCK TABLES, or FLUSH TABLES WITH READ LOCK.
    LockTables,
    /// A query rule with `multiplex=0`.
    NoMultiplex,
    /// `sql_log_bin=0`.
    SqlLogBin,
    /// `autocommit=0` with `autocommit_false_is_transaction`.
    AutocommitOff,
    /// A generated insert id.
    AutoIncrement,
    /// An error from the server.
    Error,
    /// A warning from the server.
    Warning,
    /// A prepared statement without parameters.
    Prepare,
    /// `connection_delay_multiplex_ms`.
    MultiplexDelay,
    /// A savepoint. Only the process list shows it.
    Savepoint,
    /// The process list shows the connection attached, and no flag says why.
    Unknown,
}

impl PinCause {
    /// Every cause with its name in outputs, in order.
    pub const ALL: [(Self, &str); 23] = [
        (Self::MultiplexingOff, "multiplexing_off"),
        (Self::FastForward, "fast_forward"),
        (Self::UntrackedSet, "untracked_set"),
        (Self::Variable, "variable"),
        (Self::GetLock, "get_lock"),
        (Self::AdvisoryLock, "advisory_lock"),
        (Self::TemporaryTable, "temporary_table"),
        (Self::Sequence, "sequence"),
        (Self::Listen, "listen"),
        (Self::Cursor, "cursor"),
        (Self::FoundRows, "found_rows"),
        (Self::TextPrepare, "text_prepare"),
        (Self::LockTables, "lock_tables"),
        (Self::NoMultiplex, "no_multiplex"),
        (Self::SqlLogBin, "sql_log_bin"),
        (Self::AutocommitOff, "autocommit_off"),
        (Self::AutoIncrement, "auto_increment"),
        (Self::Error, "error"),
        (Self::Warning, "warning"),
        (Self::Prepare, "prepare"),
        (Self::MultiplexDelay, "multiplex_delay"),
        (Self::Savepoint, "savepoint"),
        (Self::Unknown, "unknown"),
    ];

    /// Its name in outputs.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Whether it usually lasts until the client disconnects.
    pub fn is_lasting(self) -> bool {
        self <= Self::TextPrepare
    }

    /// The proxy's variable that turns it off, without its side's prefix, and the value that does.
    pub fn setting(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::MultiplexingOff => Some(("multiplexing", "true")),
            Self::AutocommitOff => Some(("autocommit_false_is_transaction", "false")),
            Self::AutoIncrement => Some(("auto_increment_delay_multiplex", "0")),
            Self::Warning => Some(("handle_warnings", "0")),
            Self::MultiplexDelay => Some(("connection_delay_multiplex_ms", "0")),
            _ => None,
        }
    }

    /// Whether each statement on the connection decides it anew.
    pub(crate) fn ends_with_next_statement(self) -> bool {
        self >= Self::Error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_order_and_has_the_stored_names() {
        for (index, (cause, name)) in PinCause::ALL.into_iter().enumerate() {
            assert_eq!((cause as usize, serde_json::json!(cause)), (index, name.into()));
        }
    }
}
