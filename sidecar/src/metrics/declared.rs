//! The metrics that go through the recorder: all but each tag's counters.
//!
//! `docs/reference/metrics.md` is generated from this file and from `by_tag`. The comment above each
//! group names its section there.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

#[derive(Clone, Copy)]
pub(crate) struct Metric {
    pub name: &'static str,
    help: &'static str,
}

impl Metric {
    pub fn set(self, value: impl Into<f64>) {
        self.set_with(Vec::new(), value);
    }

    pub fn set_with(self, labels: Vec<Label>, value: impl Into<f64>) {
        describe_gauge!(self.name, self.help);
        gauge!(self.name, labels).set(value.into());
    }

    pub fn count(self, labels: Vec<Label>, value: u64) {
        describe_counter!(self.name, self.help);
        counter!(self.name, labels).absolute(value);
    }
}

macro_rules! declare {
    ($($constant:ident $name:literal [$($label:ident),*] $help:literal)*) => {
        $(pub(crate) const $constant: Metric = Metric { name: concat!("holdtime_", $name), help: $help };)*
    };
}

declare! {
    // Holds.
    EXCESS "hold_excess_seconds" [tag, hostgroup] "How far holdtime_hold_seconds_total is ahead of the present estimate."
    OPEN_HOLDS "open_holds" [tag, hostgroup] "Connections that are held now."
    OLDEST_HOLD "oldest_open_hold_seconds" [tag, hostgroup] "Age of the oldest open hold."

    // The sidecar.
    QUALITY "quality" [verdict] "1 for the verdict on the evidence of the last five minutes: sound, estimated or unusable."
    QUALITY_REASON "quality_reason" [reason] "1 for each reason that the verdict has."
    SAMPLED "log_looks_sampled" [] "1 if the log seems to lack statements, which makes every figure wrong."
    GONE "proxy_gone" [] "1 while the proxy or its log is gone, and no time is counted."
    EVENTS "events_total" [] "Query, PREPARE and EXECUTE records read."
    SKIPPED "skipped_records_total" [] "Stretches of a log that could not be read."
    FAULTS "log_faults_total" [kind] "Faults found in the logs, skipped or mended."
    RESTARTS "proxy_restarts_total" [] "Restarts of the proxy."
    SESSIONS "sessions" [] "Client sessions being tracked."
    EVICTED "evicted_sessions_total" [] "Holders that were forgotten because of the limit on sessions."
    OVER_CAP "tags_over_cap_total" [] "Statements whose tag had no series of its own."
    LAG "lag_seconds" [] "Age of the latest record read while more is unread; 0 when caught up."
    WITHHELD "counters_withheld" [] "1 while the counters are left out, from a restart until the log is caught up."

    // The sidecar, with --log.
    UNREAD "unread_bytes" [] "Bytes of the logs that have yet to be read."
    SILENCE "log_silence_seconds" [] "Time since the events log was last written to; 0 while more is unread."
    EVENTS_LOG "events_log_present" [] "1 if there is an events log with records to follow."
    AUDIT_LOG "audit_log_present" [] "1 if an audit log is being read."
    UNREADABLE "unreadable_files" [] "Log files and folders that cannot be opened."
    DISK_FREE "log_disk_free_bytes" [] "Free space on the disk of the logs. ProxySQL aborts when there is none."
    DISK_FULL_IN "log_disk_full_seconds" [] "Time until that disk is full, at the rate of the last ten minutes."

    // Budgets.
    BUDGET_LIMIT "budget_limit" [tag, budget] "A limit of the budget file: p99_hold in seconds, mean_connections, or idle_share or untagged_share as a fraction of 1."
    BUDGET_VALUE "budget_value" [tag, budget] "The value that the limit applies to, over the last five minutes."
    BUDGET_BREACHED "budget_breached" [tag, budget] "1 if the value is over the limit. A tag that has never been seen breaches the budget named present."

    // The sidecar, with --state-dir.
    CHECKPOINT_AGE "checkpoint_age_seconds" [] "Age of the latest checkpoint that is on disk."
    STATE_ERRORS "state_errors_total" [operation] "Failures to load or save the state, or to delete a log file."
    DELETED "deleted_bytes_total" [] "Size of the log files that retention has deleted."

    // The admin interface.
    ADMIN_UP "admin_up" [] "1 if the latest poll of the admin interface was answered."
    ENDED "holds_ended_by_admin_total" [] "Holds that the process list showed to be over, though no log did."
    LOST "lost_statements_total" [] "Statements that the proxy's memory buffer dropped."
    OTHER_PROXY "admin_is_other_proxy" [] "1 if the admin interface does not list the sessions that are in the log."
    POOL_SIZE "pool_size_connections" [hostgroup, server] "The max_connections of a pool. It is also served if only --pool-size or the settings give it."
    POOL_USED "pool_used_connections" [hostgroup, server] "Connections attached to a session, by the proxy's own count."
    POOL_FREE "pool_free_connections" [hostgroup, server] "Connections that are open and not attached, by the proxy's own count."
    DRIFT "drift_connections" [hostgroup, server] "The holds that statements explain, less the proxy's own count, as a mean over a minute."
    WAITERS "waiting_requests" [hostgroup] "Requests that were waiting for a connection at the latest poll."
    RUNNING "running_statements" [tag, hostgroup] "Statements that were running at the latest poll."
    OLDEST_RUNNING "oldest_running_statement_seconds" [tag, hostgroup] "Age of the oldest running statement, with any wait for the pool."
    BLOCKING "blocking_connections" [tag, hostgroup] "Connections that waited behind this tag's locks at the latest poll. It needs --backend-user."
    UNEXPLAINED "unexplained_holds" [tag, hostgroup, cause] "Idle holders that only the process list shows."
}
