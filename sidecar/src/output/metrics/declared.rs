//! Every metric that `holdtime run` serves.

use std::cmp::Ordering;

use crate::time::SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    /// The label that tells its series of one tag and hostgroup apart.
    pub label: &'static str,
}

const fn metric(name: &'static str, label: &'static str, help: &'static str) -> Metric {
    Metric { name, help, label }
}

/// By name alone: a scrape compares them for every series.
impl Ord for Metric {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(other.name)
    }
}

impl PartialOrd for Metric {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Metric {
    pub fn is_counter(self) -> bool {
        self.name.ends_with("_total")
    }

    /// Values are integers, and this many make one of the metric's unit.
    pub fn scale(self) -> i64 {
        let has_fractions = matches!(self, DRIFT | BUDGET_LIMIT | BUDGET_VALUE);
        if self.name.contains("_seconds") || has_fractions { SECOND } else { 1 }
    }
}

pub(super) const HOLD: Metric = metric(
    "holdtime_hold_seconds_total",
    "",
    "Time that backend connections were held, open holds included. Its rate is the mean number held.",
);
pub(super) const EXCESS: Metric = metric(
    "holdtime_hold_excess_seconds",
    "",
    "How far holdtime_hold_seconds_total is ahead of the present estimate, after a hold ended earlier than assumed.",
);
pub(super) const STATE: Metric = metric(
    "holdtime_state_seconds_total",
    "state",
    "Hold time by state, added once the state is known.",
);
pub(super) const PINNED: Metric = metric(
    "holdtime_pinned_seconds_total",
    "cause",
    "Pinned time by cause, added once it is known.",
);
pub(super) const UNCONFIRMED: Metric = metric(
    "holdtime_unconfirmed_seconds_total",
    "",
    "Hold time after a session's last statement, where no release was seen.",
);
pub(super) const WAITING: Metric = metric(
    "holdtime_waiting_seconds_total",
    "",
    "Estimated time spent waiting for a free connection. No part of hold time.",
);
pub(super) const OPEN: Metric =
    metric("holdtime_open_holds", "", "Connections held in a transaction or by a pin.");
pub(super) const OLDEST: Metric =
    metric("holdtime_oldest_open_hold_seconds", "", "Age of the oldest open hold.");
pub(super) const TRANSACTIONS: Metric =
    metric("holdtime_transactions_total", "outcome", "Transactions by how they ended.");
pub(super) const STATEMENTS: Metric = metric(
    "holdtime_statements_total",
    "kind",
    "Statements that reached a backend: reads, writes and others.",
);
pub(super) const TIMEOUTS: Metric = metric(
    "holdtime_pool_timeouts_total",
    "",
    "Requests that gave up waiting for a connection (error 9001).",
);
pub(super) const LOCK_ERRORS: Metric = metric(
    "holdtime_lock_errors_total",
    "errno",
    "Lock wait timeouts (1205) and deadlocks (1213).",
);
pub(super) const LENGTHS: Metric = metric(
    "holdtime_hold_duration_seconds",
    "",
    "Length of each tag's part in the holds that have ended.",
);
pub(super) const NESTED: Metric = metric(
    "holdtime_nested_statements_total",
    "",
    "Statements that ran inside another tag's transaction.",
);
pub(super) const EVENTS: Metric =
    metric("holdtime_events_total", "", "Query, PREPARE and EXECUTE records read.");
pub(super) const SKIPPED: Metric =
    metric("holdtime_skipped_records_total", "", "Stretches of a log that could not be read.");
pub(super) const FAULTS: Metric =
    metric("holdtime_log_faults_total", "kind", "Faults found in the logs, skipped or mended.");
pub(super) const OVER_CAP: Metric = metric(
    "holdtime_tags_over_cap_total",
    "",
    "Statements whose tag had no series of its own, because of the limit on distinct tags.",
);
pub(super) const LAG: Metric = metric(
    "holdtime_lag_seconds",
    "",
    "Age of the latest statement read while more is unread; 0 when caught up.",
);
pub(super) const SESSIONS: Metric =
    metric("holdtime_sessions", "", "Client sessions being tracked.");
pub(super) const AUDITED: Metric = metric(
    "holdtime_audit_log_present",
    "",
    "1 if an audit log is being read. Without one, disconnects are invisible.",
);
pub(super) const EVENTS_LOG: Metric = metric(
    "holdtime_events_log_present",
    "",
    "1 if there is an events log with records to follow.",
);
pub(super) const SILENCE: Metric = metric(
    "holdtime_log_silence_seconds",
    "",
    "Time since the events log was last written to; 0 while more is unread.",
);
pub(super) const UNREAD: Metric =
    metric("holdtime_unread_bytes", "", "Bytes of the logs that have yet to be read.");
pub(super) const UNREADABLE: Metric =
    metric("holdtime_unreadable_files", "", "Log files and folders that cannot be opened.");
pub(super) const SAMPLED: Metric = metric(
    "holdtime_log_looks_sampled",
    "",
    "1 if the log seems to lack statements, which makes every figure wrong.",
);
pub(super) const WITHHELD: Metric = metric(
    "holdtime_counters_withheld",
    "",
    "1 while the counters are left out, from a restart until the log is caught up.",
);
pub(super) const EVICTED: Metric = metric(
    "holdtime_evicted_sessions_total",
    "",
    "Sessions that were forgotten while they held a connection, because of the limit on sessions.",
);
pub(super) const RESTARTS: Metric =
    metric("holdtime_proxy_restarts_total", "", "Restarts of the proxy that the log has shown.");

// With --budget.
pub(super) const BUDGET_LIMIT: Metric = metric(
    "holdtime_budget_limit",
    "budget",
    "A limit of the budget file: seconds, connections, or a fraction of 1.",
);
pub(super) const BUDGET_VALUE: Metric = metric(
    "holdtime_budget_value",
    "budget",
    "What that limit is on, over the last five to ten minutes.",
);
pub(super) const BUDGET_BREACHED: Metric =
    metric("holdtime_budget_breached", "budget", "1 if the value is over the limit.");

// With --state-dir.
pub(super) const CHECKPOINT_AGE: Metric =
    metric("holdtime_checkpoint_age_seconds", "", "Age of the latest checkpoint that is on disk.");
pub(super) const STATE_ERRORS: Metric = metric(
    "holdtime_state_errors_total",
    "operation",
    "Failures to load or save the state, or to delete a log file.",
);
pub(super) const DELETED: Metric =
    metric("holdtime_deleted_bytes_total", "", "Size of the log files that retention has deleted.");

// With --admin.
pub(super) const ADMIN_UP: Metric =
    metric("holdtime_admin_up", "", "1 if the latest poll of the admin interface was answered.");
pub(super) const OTHER_PROXY: Metric = metric(
    "holdtime_admin_is_other_proxy",
    "",
    "1 if the admin interface does not list the sessions that are in the log.",
);
pub(super) const POOL_SIZE: Metric =
    metric("holdtime_pool_size_connections", "server", "The max_connections of a pool.");
pub(super) const POOL_USED: Metric = metric(
    "holdtime_pool_used_connections",
    "server",
    "Connections attached to a session, by the proxy's own count.",
);
pub(super) const POOL_FREE: Metric = metric(
    "holdtime_pool_free_connections",
    "server",
    "Connections that are open and not attached, by the proxy's own count.",
);
pub(super) const DRIFT: Metric = metric(
    "holdtime_drift_connections",
    "server",
    "Holds worked out from the log less the proxy's own count, as a mean over a minute.",
);
pub(super) const RUNNING: Metric =
    metric("holdtime_running_statements", "", "Statements that were running at the latest poll.");
pub(super) const OLDEST_RUNNING: Metric = metric(
    "holdtime_oldest_running_statement_seconds",
    "",
    "Age of the oldest of them, with any wait for the pool.",
);
pub(super) const WAITERS: Metric = metric(
    "holdtime_waiting_requests",
    "",
    "Requests that were waiting for a connection at the latest poll.",
);
pub(super) const UNEXPLAINED: Metric = metric(
    "holdtime_unexplained_holds",
    "cause",
    "Idle holders that the log gives no reason for, by their session's last tag. No part of hold time.",
);
pub(super) const ENDED: Metric = metric(
    "holdtime_holds_ended_by_admin_total",
    "",
    "Holds that the process list showed to be over, though no log did.",
);
