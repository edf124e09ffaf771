//! Writes each tag's counters and its histogram.
//!
//! These are the only series that do not go through a recorder. The `metrics` crate's counters are
//! whole numbers, so they cannot count seconds, and its histograms cannot go on from a checkpoint.
//! The whole numbers here go with them: the exporter allocates several times for each series, and
//! a thousand tags have 38,000.

use std::fmt::{Display, Write};

use holdtime_core::dialect::Side;
use holdtime_core::hold::Outcome;
use holdtime_core::time::{MILLISECOND, seconds};
use metrics::Label;
use metrics_exporter_prometheus::formatting::{
    sanitize_label_value, write_help_line, write_type_line,
};

use super::counters::BOUNDS;
use super::labels;
use super::served::{Served, ServedSeries};

/// Gives each value of a counter, with the value of the counter's own label.
type Values = fn(&ServedSeries, Side, &mut dyn FnMut(&str, &dyn Display));

/// The name, the label that it has besides `tag` and `hostgroup`, and the help. A series that
/// appears only at its first count is missed by `rate`, so all but the pins start at zero.
const COUNTERS: [(&str, &str, &str, Values); 11] = [
    (
        "holdtime_hold_seconds_total",
        "",
        "Time that backend connections were held, open holds included. Its rate is the mean number held.",
        |it, _, give| give("", &seconds(it.hold)),
    ),
    ("holdtime_state_seconds_total", "state", "Settled hold time by state.", |it, _, give| {
        give("executing", &seconds(it.totals.executing));
        give("idle_in_transaction", &seconds(it.totals.idle_in_transaction));
        give("pinned", &seconds(it.totals.pinned_total()));
    }),
    ("holdtime_pinned_seconds_total", "cause", "Settled pinned time by cause.", |it, _, give| {
        it.totals.pinned.iter().for_each(|(cause, time)| give(cause.name(), &seconds(*time)));
    }),
    (
        "holdtime_unconfirmed_seconds_total",
        "",
        "Hold time after a session's last statement, where no release was seen.",
        |it, _, give| give("", &seconds(it.totals.unconfirmed)),
    ),
    (
        "holdtime_waiting_seconds_total",
        "",
        "Estimated time spent waiting for a free connection. No part of hold time.",
        |it, _, give| give("", &seconds(it.totals.waiting)),
    ),
    (
        "holdtime_blocked_seconds_total",
        "",
        "The part of the hold time that was spent behind another session's lock.",
        |it, _, give| give("", &seconds(it.totals.blocked)),
    ),
    (
        "holdtime_blocking_seconds_total",
        "",
        "Others' blocked time, in lock chains that have this tag at their root.",
        |it, _, give| give("", &seconds(it.totals.blocking)),
    ),
    ("holdtime_transactions_total", "outcome", "Transactions by how they ended.", |it, _, give| {
        let counts = Outcome::ALL.into_iter().zip(it.totals.transactions);
        counts.for_each(|((_, outcome), count)| give(outcome, &count));
    }),
    ("holdtime_statements_total", "kind", "Statements that reached a backend.", |it, _, give| {
        give("read", &it.totals.reads);
        give("write", &it.totals.writes);
        give("other", &it.totals.other_statements);
    }),
    (
        "holdtime_pool_timeouts_total",
        "",
        "Requests that gave up waiting for a connection.",
        |it, _, give| give("", &it.totals.pool_timeouts),
    ),
    (
        "holdtime_lock_errors_total",
        "errno",
        "Lock wait timeouts and deadlocks.",
        |it, side, give| {
            let [timeout, deadlock] = [["1205", "1213"], ["55P03", "40P01"]][side as usize];
            give(timeout, &it.totals.lock_timeouts);
            give(deadlock, &it.totals.deadlocks);
        },
    ),
];
/// All the lines of one tag in one hostgroup are seldom longer.
const SERIES_BYTES: usize = 5 << 10;

const NESTED: (&str, &str) =
    ("holdtime_nested_statements_total", "Statements that ran inside another tag's transaction.");
const LENGTHS: (&str, &str) =
    ("holdtime_hold_duration_seconds", "Length of each tag's part in the holds that have ended.");

pub(super) fn write(served: &Served, text: &mut String) {
    let written = |it: Label| format!("{}=\"{}\"", it.key(), sanitize_label_value(it.value()));
    let tags: Vec<_> =
        served.tags.iter().map(|(tag, it)| (written(labels::label("tag", tag)), it)).collect();
    let mut series = Vec::new();
    for (tag, served) in &tags {
        for (hostgroup, values) in &served.hostgroups {
            let more = labels::hostgroup(*hostgroup).map(|it| format!(",{}", written(it)));
            series.push((tag.clone() + &more.unwrap_or_default(), hostgroup.0, values));
        }
    }
    text.reserve(series.len() * SERIES_BYTES);
    for (name, label, help, values) in COUNTERS {
        head((name, help), "counter", text);
        for (labels, side, served) in &series {
            values(served, *side, &mut |kind, value| {
                line(name, labels, (label, kind), value, text)
            });
        }
    }
    head(NESTED, "counter", text);
    for (tag, served) in tags.iter().filter(|(_, served)| served.nested > 0) {
        line(NESTED.0, tag, ("", ""), served.nested, text);
    }
    head(LENGTHS, "histogram", text);
    let bounds = BOUNDS.map(|bound| seconds(bound * MILLISECOND).to_string());
    let [bucket, sum, count] = ["bucket", "sum", "count"].map(|it| format!("{}_{it}", LENGTHS.0));
    for (tag, lengths) in tags.iter().map(|(tag, served)| (tag, served.lengths)) {
        let buckets = bounds.iter().map(String::as_str).zip(lengths.buckets);
        for (bound, holds) in buckets.chain([("+Inf", lengths.count)]) {
            line(&bucket, tag, ("le", bound), holds, text);
        }
        line(&sum, tag, ("", ""), seconds(lengths.sum), text);
        line(&count, tag, ("", ""), lengths.count, text);
    }
}

fn head((name, help): (&str, &str), kind: &str, text: &mut String) {
    write_help_line(text, name, None, None, help);
    write_type_line(text, name, None, None, kind);
}

fn line(name: &str, labels: &str, own: (&str, &str), value: impl Display, text: &mut String) {
    text.extend([name, "{", labels]);
    if !own.0.is_empty() {
        text.extend([",", own.0, "=\"", own.1, "\""]);
    }
    let _ = writeln!(text, "}} {value}");
}
