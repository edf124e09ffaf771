//! Every metric that `holdtime run` serves, and their text for Prometheus.
//!
//! The `metrics` crate's counters are integers, so time is summed in microseconds here and only
//! written as seconds, with the exporter's formatting.

use std::collections::BTreeMap;

use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{
    write_help_line, write_metric_line, write_type_line,
};

use crate::analysis::Analysis;
use crate::time::{Micros, SECOND, seconds};
use crate::totals::{Account, BUCKET_BOUNDS, GroupId, Outcome, PinCause, PoolId, Tally, Totals};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Metric {
    name: &'static str,
    help: &'static str,
    /// The label that tells its series of one tag and hostgroup apart.
    label: &'static str,
}

const fn metric(name: &'static str, label: &'static str, help: &'static str) -> Metric {
    Metric { name, help, label }
}

// A name that ends in `_total` is a counter. One with `_seconds` is summed in microseconds.
const HOLD: Metric = metric(
    "holdtime_hold_seconds_total",
    "",
    "Time that backend connections were held, open holds included. Its rate is the mean number held.",
);
const EXCESS: Metric = metric(
    "holdtime_hold_excess_seconds",
    "",
    "How far holdtime_hold_seconds_total is ahead of the present estimate, after a hold ended earlier than assumed.",
);
const STATE: Metric = metric(
    "holdtime_state_seconds_total",
    "state",
    "Hold time by state, added once the state is known.",
);
const PINNED: Metric = metric(
    "holdtime_pinned_seconds_total",
    "cause",
    "Pinned time by cause, added once it is known.",
);
const UNCONFIRMED: Metric = metric(
    "holdtime_unconfirmed_seconds_total",
    "",
    "Hold time after a session's last statement, where no release was seen.",
);
const WAITING: Metric = metric(
    "holdtime_waiting_seconds_total",
    "",
    "Estimated time spent waiting for a free connection. No part of hold time.",
);
const OPEN: Metric =
    metric("holdtime_open_holds", "", "Connections held in a transaction or by a pin.");
const OLDEST: Metric =
    metric("holdtime_oldest_open_hold_seconds", "", "Age of the oldest open hold.");
const TRANSACTIONS: Metric =
    metric("holdtime_transactions_total", "outcome", "Transactions by how they ended.");
const STATEMENTS: Metric = metric(
    "holdtime_statements_total",
    "kind",
    "Statements that reached a backend: reads, writes and others.",
);
const TIMEOUTS: Metric = metric(
    "holdtime_pool_timeouts_total",
    "",
    "Requests that gave up waiting for a connection (error 9001).",
);
const LOCK_ERRORS: Metric = metric(
    "holdtime_lock_errors_total",
    "errno",
    "Lock wait timeouts (1205) and deadlocks (1213).",
);
const LENGTHS: Metric = metric(
    "holdtime_hold_duration_seconds",
    "",
    "Length of each tag's part in the holds that have ended.",
);
const NESTED: Metric = metric(
    "holdtime_nested_statements_total",
    "",
    "Statements that ran inside another tag's transaction.",
);
const EVENTS: Metric =
    metric("holdtime_events_total", "", "Query, PREPARE and EXECUTE records read.");
const SKIPPED: Metric =
    metric("holdtime_skipped_records_total", "", "Stretches of a log that could not be read.");
const FAULTS: Metric =
    metric("holdtime_log_faults_total", "kind", "Faults found in the logs, skipped or mended.");
const OVER_CAP: Metric = metric(
    "holdtime_tags_over_cap_total",
    "",
    "Statements whose tag came after the limit on distinct tags was reached.",
);
const LAG: Metric = metric(
    "holdtime_lag_seconds",
    "",
    "Age of the latest statement read while more is unread; 0 when caught up.",
);
const SESSIONS: Metric = metric("holdtime_sessions", "", "Client sessions being tracked.");
const AUDITED: Metric = metric(
    "holdtime_audit_log_present",
    "",
    "1 if an audit log is being read. Without one, disconnects are invisible.",
);

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    group: Option<GroupId>,
    hostgroup: Option<u32>,
    /// The value of the metric's own label.
    kind: &'static str,
}

type Values = BTreeMap<Metric, BTreeMap<Series, i64>>;

#[derive(Default)]
pub(crate) struct Metrics {
    /// The highest value that each counter has had. What is provisional can be taken back, and a
    /// counter that fell would look like a restart.
    high_water: Values,
}

impl Metrics {
    pub fn render(&mut self, analysis: &Analysis, lag: Micros) -> String {
        let totals = &analysis.books.totals;
        let mut values = present_values(analysis);
        values.entry(LAG).or_default().insert(Series::default(), lag);

        let mut excess = BTreeMap::new();
        for (metric, present) in values.iter_mut().filter(|(metric, _)| metric.is_counter()) {
            let highest = self.high_water.entry(*metric).or_default();
            for (series, value) in &*present {
                let highest = highest.entry(*series).or_default();
                *highest = (*highest).max(*value);
            }
            if *metric == HOLD {
                let ahead = |(series, value): (&Series, &i64)| {
                    (*series, value - present.get(series).unwrap_or(&0))
                };
                excess = highest.iter().map(ahead).collect();
            }
            present.clone_from(highest);
        }
        values.insert(EXCESS, excess);

        let mut text = String::new();
        for (metric, values) in values.iter().filter(|(_, values)| !values.is_empty()) {
            metric.write_head(if metric.is_counter() { "counter" } else { "gauge" }, &mut text);
            let unit = if metric.name.contains("_seconds") { SECOND } else { 1 };
            for (series, value) in values {
                let labels = metric.labels(*series, totals);
                line(metric.name, None, &labels, None, *value as f64 / unit as f64, &mut text);
            }
        }
        write_lengths(totals, &mut text);
        text
    }
}

fn present_values(analysis: &Analysis) -> Values {
    let totals = &analysis.books.totals;
    let seen = &totals.observations;
    let series = |Account { group, pool: PoolId(pool) }, kind| Series {
        group: Some(group),
        hostgroup: totals.pools[pool].hostgroup,
        kind,
    };
    let mut values = Values::from([(HOLD, BTreeMap::new())]);
    let mut add = |metric, series, value| {
        *values.entry(metric).or_default().entry(series).or_default() += value
    };

    for (account, tally) in totals.accounts() {
        of_tally(tally, |metric, kind, value| add(metric, series(account, kind), value));
    }
    analysis.provisional(|account, time| add(HOLD, series(account, ""), time));
    for (&(group, _), nested) in &totals.nested {
        add(NESTED, Series { group: Some(group), ..Series::default() }, nested.statements as i64);
    }
    for (fault, found) in &seen.faults {
        add(FAULTS, Series { kind: fault.describe().0, ..Series::default() }, found.count as i64);
    }
    let proxies = || analysis.proxies.iter().map(|(_, proxy)| proxy);
    for (metric, value) in [
        (EVENTS, seen.events),
        (SKIPPED, seen.skipped_records()),
        (OVER_CAP, totals.groups.over_cap),
        (SESSIONS, proxies().map(|proxy| proxy.session_count() as u64).sum()),
        (AUDITED, proxies().all(|proxy| proxy.is_audited()).into()),
    ] {
        add(metric, Series::default(), value as i64);
    }
    for (hold, age) in analysis.open_holds().filter_map(|(hold, age)| Some((hold, age?))) {
        let series = series(hold.account, "");
        *values.entry(OPEN).or_default().entry(series).or_default() += 1;
        let oldest = values.entry(OLDEST).or_default().entry(series).or_default();
        *oldest = age.max(*oldest);
    }
    values
}

/// A series that appears only at its first count is missed by `rate`, so most start at zero.
fn of_tally(tally: &Tally, mut add: impl FnMut(Metric, &'static str, i64)) {
    let work = &tally.work;
    add(HOLD, "", tally.hold());
    add(STATE, "executing", work.executing);
    add(STATE, "idle_in_transaction", work.idle_in_transaction);
    add(STATE, "pinned", tally.pinned_total());
    add(UNCONFIRMED, "", tally.unconfirmed);
    add(WAITING, "", tally.waiting);
    for ((_, cause, _), time) in
        PinCause::ALL.into_iter().zip(tally.pinned).filter(|(_, time)| *time > 0)
    {
        add(PINNED, cause, time);
    }
    for ((_, outcome), count) in Outcome::ALL.into_iter().zip(tally.transactions) {
        add(TRANSACTIONS, outcome, count as i64);
    }
    add(STATEMENTS, "read", work.reads as i64);
    add(STATEMENTS, "write", work.writes as i64);
    add(STATEMENTS, "other", work.other_statements as i64);
    add(TIMEOUTS, "", tally.pool_timeouts as i64);
    add(LOCK_ERRORS, "1205", work.lock_wait_timeouts as i64);
    add(LOCK_ERRORS, "1213", work.deadlocks as i64);
    add(OPEN, "", 0);
    add(OLDEST, "", 0);
}

fn write_lengths(totals: &Totals, text: &mut String) {
    let groups: BTreeMap<_, _> = totals.by_group().collect();
    if !groups.is_empty() {
        LENGTHS.write_head("histogram", text);
    }
    for (group, details) in groups {
        let labels = LENGTHS.labels(Series { group: Some(group), ..Series::default() }, totals);
        let mut line =
            |suffix, bound, value| line(LENGTHS.name, Some(suffix), &labels, bound, value, text);
        let (lengths, mut below) = (&details.lengths, 0);
        for (bound, count) in BUCKET_BOUNDS.into_iter().zip(lengths.buckets) {
            below += count;
            line("bucket", Some(seconds(bound).to_string()), below as f64);
        }
        line("bucket", Some("+Inf".into()), lengths.count as f64);
        line("sum", None, seconds(lengths.sum));
        line("count", None, lengths.count as f64);
    }
}

fn line(
    name: &str,
    suffix: Option<&'static str>,
    labels: &LabelSet,
    bound: Option<String>,
    value: f64,
    text: &mut String,
) {
    write_metric_line(text, name, suffix, labels, bound.map(|bound| ("le", bound)), value, None);
}

impl Metric {
    fn is_counter(self) -> bool {
        self.name.ends_with("_total")
    }

    fn write_head(self, kind: &str, text: &mut String) {
        write_help_line(text, self.name, None, None, self.help);
        write_type_line(text, self.name, None, None, kind);
    }

    fn labels(self, series: Series, totals: &Totals) -> LabelSet {
        // The exporter takes a backslash to be an escape already, which would make `a\b` and
        // `a\\b` one series.
        let tag = series.group.map(|group| totals.groups.name(group).replace('\\', "\\\\"));
        let labels = [
            tag.map(|tag| Label::new("tag", tag)),
            series.hostgroup.map(|hostgroup| Label::new("hostgroup", hostgroup.to_string())),
            (!series.kind.is_empty()).then(|| Label::new(self.label, series.kind)),
        ];
        let key = Key::from_parts(self.name, labels.into_iter().flatten().collect::<Vec<_>>());
        LabelSet::from_key_and_global(&key, &Default::default())
    }
}
