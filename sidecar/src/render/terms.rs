//! The words and remedies that differ between MySQL and PostgreSQL, and between causes of a pin.

use holdtime_core::dialect::{PinCause, Side};
use holdtime_core::profile::{Role, Sql};

/// What to say on one side of the proxy.
pub(super) struct Terms {
    kill: &'static str,
    /// Where the database shows who waits for whose lock.
    pub lock_waits: &'static str,
    /// What a COMMIT can wait for.
    pub commit_waits: &'static str,
    /// What can slow every statement at once.
    pub bottlenecks: &'static str,
    /// How to keep DDL from queueing readers behind it.
    pub impatient_ddl: &'static str,
    /// A lock that stops plain reads too.
    pub table_lock: &'static str,
    /// These go before [`REMEDIES`].
    remedies: &'static [Remedy],
}

/// What to say of one cause of a pin.
pub(super) struct Remedy {
    cause: PinCause,
    /// Ends "pinned by …".
    pub words: &'static str,
    /// Ends "The proxy keeps the connection …".
    pub lasts: &'static str,
    /// What the application can do.
    pub fix: &'static str,
    /// Of lifting it in the proxy.
    pub risk: &'static str,
}

const MYSQL: Terms = Terms {
    kill: "KILL CONNECTION",
    lock_waits: "sys.innodb_lock_waits",
    commit_waits: "the disk, semi-synchronous replication, or undoing a large change",
    bottlenecks: "row lock waits, CPU and disk, and innodb_thread_concurrency, which queues every \
                  statement when it is low",
    impatient_ddl: "SET SESSION lock_wait_timeout = 2",
    table_lock: "metadata lock",
    remedies: &[],
};

const POSTGRES: Terms = Terms {
    kill: "KILL PGSQL CONNECTION",
    lock_waits: "pg_blocking_pids",
    commit_waits: "the WAL flush, a synchronous standby, or deferred constraints",
    bottlenecks: "the wait events in pg_stat_activity, CPU and disk, checkpoints and autovacuum",
    impatient_ddl: "SET lock_timeout = '2s'",
    table_lock: "table lock",
    remedies: &[
        Remedy {
            cause: PinCause::UntrackedSet,
            words: "a SET that ProxySQL cannot track",
            lasts: "until DISCARD ALL or a disconnect, even after a SET LOCAL's transaction ends",
            fix: "Make the value the role's default with ALTER ROLE … SET. In place of SET LOCAL, \
                  send SELECT set_config(name, value, true), which does not pin.",
            risk: "A SET LOCAL is safe to excuse. A plain SET stays on one pooled connection: this \
                   session may not get it again, and others will.",
        },
        in_code(
            PinCause::TemporaryTable,
            "a temporary table",
            "until DISCARD TEMP or a disconnect, even after DROP",
            "Use a common table expression, or send DISCARD TEMP when the work is done.",
        ),
        in_code(
            PinCause::TextPrepare,
            "a PREPARE statement",
            "until DISCARD ALL or a disconnect, even after DEALLOCATE",
            "Use the driver's prepared statements, which the proxy multiplexes.",
        ),
    ],
};

const FOR_GOOD: &str = "until the client disconnects";
const LOSES_STATE: &str = "Code that relies on session state which the proxy does not track loses \
                           it between statements.";
const NO_FAULT: &str = "This is the proxy's setting, and no fault of the application.";

const UNKNOWN: Remedy = in_code(
    PinCause::Unknown,
    "something that the proxy does not name",
    "attached, and its process list does not say why",
    "Look at what the session last ran with `holdtime top --admin`.",
);

const REMEDIES: &[Remedy] = &[
    Remedy {
        cause: PinCause::AutoIncrement,
        words: "an insert id",
        lasts: "for the next few statements, or until a timeout, in case the client asks for \
                LAST_INSERT_ID()",
        fix: "Make the key in the application (a UUID or a sequence), so that no id is generated.",
        risk: "Outside a transaction, LAST_INSERT_ID() in a later statement may give another \
               session's id. Drivers take the id from the INSERT's own reply, which stays right.",
    },
    Remedy {
        cause: PinCause::Variable,
        words: "an @ or @@ variable",
        lasts: FOR_GOOD,
        fix: "Keep the value in the application, or stop the driver from asking for it.",
        risk: "Reading a @@ variable is safe to excuse. A user variable may be unset for the \
               session's next statement, or have another session's value.",
    },
    Remedy {
        cause: PinCause::UntrackedSet,
        words: "a SET that ProxySQL cannot track",
        lasts: "and locks the session to its hostgroup until the client disconnects",
        fix: "Drop the SET, make it the server's default, or send it apart from any other statement.",
        risk: "The SET takes effect on one pooled connection and stays there: this session may not \
               get it again, and others will.",
    },
    Remedy {
        cause: PinCause::AutocommitOff,
        words: "autocommit=0",
        lasts: "after COMMIT too, for as long as autocommit is off",
        fix: "Leave autocommit on, and use BEGIN.",
        risk: "Plain SELECTs before the first write then run outside the transaction, each with a \
               snapshot of its own.",
    },
    Remedy {
        cause: PinCause::Warning,
        words: "a warning",
        lasts: "until the next statement, in case that is SHOW WARNINGS",
        fix: "Keep warnings off the usual path: for INSERT IGNORE, use ON DUPLICATE KEY UPDATE.",
        risk: "SHOW WARNINGS no longer shows the warnings of the statement before it.",
    },
    Remedy {
        cause: PinCause::MultiplexDelay,
        words: "connection_delay_multiplex_ms",
        lasts: "for that long after every statement",
        fix: NO_FAULT,
        risk: LOSES_STATE,
    },
    Remedy {
        cause: PinCause::MultiplexingOff,
        words: "multiplexing being off",
        lasts: FOR_GOOD,
        fix: "This is the proxy's setting. If it is off for one hostgroup, set multiplex=1 in that \
              hostgroup's attributes too.",
        risk: LOSES_STATE,
    },
    in_code(
        PinCause::GetLock,
        "GET_LOCK",
        "until the client disconnects, even after RELEASE_LOCK",
        "Lock a row with SELECT … FOR UPDATE instead, or take the lock on a client connection of \
         its own and close that afterwards.",
    ),
    in_code(
        PinCause::AdvisoryLock,
        "an advisory lock",
        "until pg_advisory_unlock_all() or a disconnect, even after pg_advisory_unlock",
        "Use pg_advisory_xact_lock in a transaction, or unlock with SELECT pg_advisory_unlock_all().",
    ),
    in_code(
        PinCause::TemporaryTable,
        "a temporary table",
        "until the client disconnects, even after DROP",
        "Use a common table expression, or close the client connection when the work is done.",
    ),
    in_code(
        PinCause::Sequence,
        "CREATE SEQUENCE",
        "until DISCARD SEQUENCES or a disconnect",
        "Create the sequence in a migration, or send DISCARD SEQUENCES afterwards.",
    ),
    in_code(
        PinCause::Listen,
        "LISTEN",
        "until UNLISTEN * or a disconnect",
        "Listen on one connection for each process, made straight to the database.",
    ),
    in_code(
        PinCause::Cursor,
        "a cursor WITH HOLD",
        "until CLOSE ALL or a disconnect",
        "Page by key instead, or send CLOSE ALL when the rows have been read.",
    ),
    in_code(
        PinCause::FoundRows,
        "SQL_CALC_FOUND_ROWS",
        FOR_GOOD,
        "Drop SQL_CALC_FOUND_ROWS, which MySQL has deprecated, and send a COUNT(*) of its own.",
    ),
    in_code(
        PinCause::TextPrepare,
        "a PREPARE statement",
        "until the client disconnects, even after DEALLOCATE",
        "Use the driver's prepared statements, which the proxy multiplexes, or send plain text.",
    ),
    in_code(
        PinCause::LockTables,
        "locked tables",
        "until UNLOCK TABLES, and does not notice UNLOCK TABLE",
        "Send UNLOCK TABLES as soon as the work is done, or use a short transaction with row locks.",
    ),
    in_code(
        PinCause::SqlLogBin,
        "sql_log_bin=0",
        "until the first statement after sql_log_bin is 1 again",
        "Set sql_log_bin=1 and run a statement when the work is done, or disconnect.",
    ),
    in_code(
        PinCause::Error,
        "an error",
        "until the next statement that succeeds, since it cannot tell whether a transaction is open",
        "Keep errors off the usual path, such as duplicate keys, or send ROLLBACK after one.",
    ),
    in_code(
        PinCause::Prepare,
        "preparing a statement without parameters",
        "until the next statement",
        "Execute it right after preparing it, or send a statement without parameters as text.",
    ),
    in_code(
        PinCause::Savepoint,
        "a savepoint",
        "until the next COMMIT or ROLLBACK",
        "Set savepoints only inside a transaction, and end that with COMMIT or ROLLBACK.",
    ),
    in_code(
        PinCause::NoMultiplex,
        "a query rule with multiplex=0",
        "until a statement matches a rule with multiplex=1",
        "Narrow that rule, or add one with multiplex=1 for the statement that ends the work.",
    ),
    in_code(
        PinCause::FastForward,
        "fast_forward",
        FOR_GOOD,
        "Turn fast_forward off for the user, or close its connections when they are idle.",
    ),
];

/// For a pin that no setting or rule lifts.
const fn in_code(
    cause: PinCause,
    words: &'static str,
    lasts: &'static str,
    fix: &'static str,
) -> Remedy {
    Remedy { cause, words, lasts, fix, risk: "" }
}

pub(super) fn terms(side: Side) -> &'static Terms {
    match side {
        Side::MySql => &MYSQL,
        Side::Postgres => &POSTGRES,
    }
}

pub(super) fn remedy(side: Side, cause: PinCause) -> &'static Remedy {
    terms(side).remedies.iter().chain(REMEDIES).find(|it| it.cause == cause).unwrap_or(&UNKNOWN)
}

/// Ends "pinned by …".
pub(crate) fn pin_words(cause: PinCause) -> &'static str {
    remedy(Side::default(), cause).words
}

/// What ends a client session, on the proxy's admin interface.
pub(crate) fn kill(side: Side, session: u64) -> String {
    format!("{} {session};", terms(side).kill)
}

/// What figures about a pin take for granted when the proxy's settings have not been read.
pub(super) fn assumption(side: Side, cause: PinCause) -> Option<String> {
    match (cause, cause.setting()) {
        (PinCause::Variable | PinCause::UntrackedSet, _) => {
            Some("that no query rule excuses the statement".into())
        }
        (_, setting) => {
            Some(format!("that {}-{} has its default", side.dialect().prefix, setting?.0))
        }
    }
}

/// A statement as it is shown: as it was sent, if that is kept, and otherwise without literals.
pub(crate) fn statement_text(sql: &Sql, literal: Option<&str>) -> String {
    match literal.unwrap_or(&sql.text) {
        "" => "(no text)".into(),
        text if sql.role == Role::Prepare => format!("(prepare) {text}"),
        text => text.into(),
    }
}

/// A statement's first word, such as SELECT.
pub(super) fn verb(sql: &Sql) -> String {
    let word = sql.text.split(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty());
    match word.map(str::to_ascii_uppercase).as_deref() {
        _ if sql.role == Role::Prepare => "PREPARE".into(),
        Some("START") => "BEGIN".into(),
        Some(word) if (2..=10).contains(&word.len()) && word != "WITH" => word.into(),
        _ => "statement".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_has_its_own_remedy_and_every_setting_its_risk() {
        for (cause, name) in PinCause::ALL {
            let remedy = remedy(Side::MySql, cause);
            assert_eq!(remedy.cause, cause, "{name}");
            assert!(cause.setting().is_none() || !remedy.risk.is_empty(), "{name}");
        }
    }
}
