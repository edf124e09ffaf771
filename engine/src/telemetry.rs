//! Every metric of the crate. They go to the `metrics` recorder that the application installs.
//!
//! The first two are only described here: `tagging` records them. `docs/reference/metrics.md` is
//! generated from the list here.

#![cfg_attr(not(feature = "service"), allow(dead_code))]

use std::time::Duration;

use metrics::{
    Label, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};

pub(crate) enum Kind {
    Counter,
    Gauge,
    Histogram(&'static [f64]),
}

pub(crate) struct Metric {
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) help: &'static str,
}

const SECONDS: Kind = Kind::Histogram(&[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
]);
const SIZES: Kind = Kind::Histogram(&[1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0]);

macro_rules! metrics {
    ($($constant:ident = $name:literal, $kind:expr, [$($label:ident),*], $help:literal;)*) => {
        $(const $constant: &str = concat!("holdtime_engine_", $name);)*
        pub(crate) const ALL: &[Metric] = &[$(Metric { name: $constant, kind: $kind, help: $help }),*];
    };
}

metrics! {
    CONNECTION = "connection_seconds", SECONDS, [tag],
        "How long each use of a pooled connection lasted, as the application sees it";
    POOL_WAIT = "pool_wait_seconds", SECONDS, [tag],
        "How long each use waited for a connection of the application's own pool";
    REQUESTS = "requests_total", Kind::Counter, [db_pod, operation, outcome],
        "Requests. The outcome is ok, replayed, or an error's code";
    LATENCY = "request_seconds", SECONDS, [db_pod, operation],
        "How long requests took, with queues and retries";
    PENDING = "pending_requests", Kind::Gauge, [db_pod], "Requests admitted and not yet answered";
    BATCH = "batch_size", SIZES, [queue],
        "Requests that shared one transaction: reserve, reserve_slow, claim, availability, copy or copy_slow";
    RETRIES = "retries_total", Kind::Counter, [cause],
        "Attempts made again: deadlock, lock_wait, duplicate_key, connection or other";
    REFILLS = "refills_total", Kind::Counter, [mode],
        "Refills of a pool: background, inline while a buyer waited, or first for a first buyer";
    REFILLED = "refilled_units_total", Kind::Counter, [mode], "Units added to pools";
    EXPIRED = "expired_total", Kind::Counter, [mode], "Overdue reservations that were ended";
    BREACHES = "breaches_total", Kind::Counter, [],
        "Times that more units were found pooled and held than on hand";
    WORKER_ERRORS = "worker_errors_total", Kind::Counter, [worker],
        "Failed rounds of the replenisher, the sweeper or the watchdog";
    FALLBACKS = "replica_fallbacks_total", Kind::Counter, [],
        "Availability reads that went to the primary because the replica had failed";
    AUDIT_BREACHES = "audit_breaches", Kind::Gauge, [db_pod],
        "Breaches that the last periodic audit found";
    AUDITED = "audit_timestamp_seconds", Kind::Gauge, [db_pod],
        "When the last periodic audit ended";
    MODE = "cutover_mode", Kind::Gauge, [db_pod, mode], "1 for the mode that this process is in";
    COPIES = "cutover_copies_total", Kind::Counter, [db_pod],
        "Writes that were copied to the follower and compared";
    DIFFERENCES = "cutover_differences_total", Kind::Counter, [db_pod, kind],
        "Differences between the authority and the follower, by kind";
    BACKLOG = "cutover_backlog", Kind::Gauge, [db_pod],
        "Writes that wait to be copied to the follower";
    LAG = "cutover_lag_seconds", SECONDS, [db_pod],
        "Time from the authority's answer until the follower had the write";
    STORE_UP = "cutover_store_up", Kind::Gauge, [db_pod, store],
        "1 if the store, redis or mysql, answered the last poll";
    SUSPENDED = "cutover_suspended", Kind::Gauge, [db_pod],
        "1 while Redis may lack writes, and sells nothing until a reconcile";
    RESPONSES = "http_responses_total", Kind::Counter, [route, status],
        "HTTP responses, by route and status";
}

/// Between log lines of one kind: an outage fails thousands of requests in that time.
pub(crate) const LOG_PAUSE: Duration = Duration::from_secs(1);

/// Who did a piece of housekeeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// A request that needed it, and waited.
    Inline,
    /// The same, for an item's first buyer. That is no sign of a replenisher that is behind.
    First,
    Background,
}

impl Mode {
    fn label(self) -> &'static str {
        match self {
            Self::Inline => "inline",
            Self::First => "first",
            Self::Background => "background",
        }
    }
}

/// Describes every metric, and starts those that alerts watch at zero: `increase()` misses a
/// series' first value.
pub(crate) fn declare() {
    for Metric { name, kind, help } in ALL {
        match kind {
            Kind::Counter => describe_counter!(*name, *help),
            Kind::Gauge => describe_gauge!(*name, *help),
            Kind::Histogram(_) => describe_histogram!(*name, *help),
        }
    }
    for mode in [Mode::Inline, Mode::Background] {
        for name in [REFILLS, REFILLED, EXPIRED] {
            counter!(name, "mode" => mode.label()).increment(0);
        }
    }
    for worker in ["replenisher", "sweeper", "watchdog"] {
        counter!(WORKER_ERRORS, "worker" => worker).increment(0);
    }
    counter!(BREACHES).increment(0);
    counter!(FALLBACKS).increment(0);
}

pub(crate) fn batch(queue: &'static str, size: usize) {
    histogram!(BATCH, "queue" => queue).record(size as f64);
}

pub(crate) fn retry(cause: &'static str) {
    counter!(RETRIES, "cause" => cause).increment(1);
}

pub(crate) fn refill(mode: Mode, units: u64) {
    counter!(REFILLS, "mode" => mode.label()).increment(1);
    counter!(REFILLED, "mode" => mode.label()).increment(units);
}

pub(crate) fn expired(mode: Mode, reservations: usize) {
    counter!(EXPIRED, "mode" => mode.label()).increment(reservations as u64);
}

pub(crate) fn breach() {
    counter!(BREACHES).increment(1);
}

pub(crate) fn worker_error(worker: &'static str) {
    counter!(WORKER_ERRORS, "worker" => worker).increment(1);
}

pub(crate) fn replica_fallbacks(reads: usize) {
    counter!(FALLBACKS).increment(reads as u64);
}

pub(crate) fn response(route: String, status: u16) {
    counter!(RESPONSES, "route" => route, "status" => status.to_string()).increment(1);
}

/// The metrics that are kept apart by database. The label is not `pod`, which Kubernetes takes.
#[derive(Clone, Debug)]
pub(crate) struct Pod(Option<Label>);

impl Pod {
    pub(crate) fn new(name: Option<&str>) -> Self {
        Self(name.map(|name| Label::new("db_pod", std::sync::Arc::<str>::from(name))))
    }

    pub(crate) fn name(&self) -> &str {
        self.0.as_ref().map_or("", Label::value)
    }

    fn and<const N: usize>(&self, labels: [(&'static str, &'static str); N]) -> Vec<Label> {
        let labels = labels.into_iter().map(|(name, value)| Label::from_static_parts(name, value));
        self.0.iter().cloned().chain(labels).collect()
    }

    pub(crate) fn request(&self, operation: &'static str, outcome: &'static str, time: Duration) {
        counter!(REQUESTS, self.and([("operation", operation), ("outcome", outcome)])).increment(1);
        histogram!(LATENCY, self.and([("operation", operation)])).record(time);
    }

    pub(crate) fn pending(&self, change: f64) {
        gauge!(PENDING, self.and([])).increment(change);
    }

    pub(crate) fn audited(&self, breaches: u64, since_epoch: Duration) {
        gauge!(AUDIT_BREACHES, self.and([])).set(breaches as f64);
        gauge!(AUDITED, self.and([])).set(since_epoch);
    }

    pub(crate) fn mode(&self, mode: &'static str, is_present: bool) {
        gauge!(MODE, self.and([("mode", mode)])).set(u8::from(is_present));
    }

    pub(crate) fn copies(&self, count: u64) {
        counter!(COPIES, self.and([])).increment(count);
    }

    pub(crate) fn differences(&self, kind: &'static str, count: u64) {
        counter!(DIFFERENCES, self.and([("kind", kind)])).increment(count);
    }

    pub(crate) fn backlog(&self, change: f64) {
        gauge!(BACKLOG, self.and([])).increment(change);
    }

    pub(crate) fn lag(&self, time: Duration) {
        histogram!(LAG, self.and([])).record(time);
    }

    pub(crate) fn suspended(&self, is_suspended: bool) {
        gauge!(SUSPENDED, self.and([])).set(u8::from(is_suspended));
    }

    pub(crate) fn store_up(&self, store: &'static str, is_up: bool) {
        gauge!(STORE_UP, self.and([("store", store)])).set(u8::from(is_up));
    }
}
