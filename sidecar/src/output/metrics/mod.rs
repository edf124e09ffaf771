//! The text that `holdtime run` serves to Prometheus.
//!
//! The `metrics` crate's counters are integers, so time is summed in microseconds here and only
//! written as seconds. The exporter writes the heads and escapes the labels. Its own lines would take
//! a dozen allocations each, and a thousand tags have forty thousand lines.

mod declared;
mod marks;
mod values;

use std::borrow::Cow;
use std::fmt::Write;
use std::time::Duration;

use metrics_exporter_prometheus::formatting::{
    sanitize_label_value, write_help_line, write_type_line,
};

pub(crate) use marks::Marks;

use self::declared::{LENGTHS, Metric};
use self::values::{Histogram, Series, Values};
use crate::analysis::{Analysis, PoolUse, Statements};
use crate::budget::Check;
use crate::source::Survey;
use crate::time::{Micros, seconds};
use crate::totals::BUCKET_BOUNDS;

/// What is known besides the analysis.
#[derive(Default)]
pub(crate) struct Health<'a> {
    /// The logs have been read up to this time.
    pub read_to: Micros,
    pub lag: Micros,
    pub silence: Micros,
    /// All that comes from the log is left out.
    pub is_withholding: bool,
    pub looks_sampled: bool,
    pub survey: Survey,
    pub saving: Option<Saving>,
    pub budgets: Vec<Check>,
    /// With an admin interface, its latest answer if it is up.
    pub admin: Option<Option<&'a AdminView>>,
}

/// How keeping the state has gone, since the process began.
#[derive(Clone, Copy, Default)]
pub(crate) struct Saving {
    pub checkpoint_age: Option<Duration>,
    pub load_errors: u64,
    pub save_errors: u64,
    pub delete_errors: u64,
    pub deleted_bytes: u64,
}

pub(crate) struct AdminView {
    pub pools: Vec<PoolUse>,
    pub statements: Statements,
}

/// Raises the marks to what it writes.
pub(crate) fn render(analysis: &Analysis, health: &Health<'_>, marks: &mut Marks) -> String {
    let mut values = Values::default();
    if !health.is_withholding {
        values = Values::of_log(analysis);
        if health.admin.is_some() {
            values.add_holds_ended(analysis);
        }
        values.add_budgets(&health.budgets);
        marks.apply(&mut values, &analysis.books.totals.groups, health.read_to);
    }
    values.add_health(health, analysis);

    let mut text = String::new();
    for (metric, values) in values.by_metric.iter().filter(|(_, values)| !values.is_empty()) {
        write_head(*metric, if metric.is_counter() { "counter" } else { "gauge" }, &mut text);
        let scale = metric.scale() as f64;
        for (series, value) in values {
            let (labels, value) = (labels(*metric, series), *value as f64 / scale);
            let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
            let _ = writeln!(text, "{}{open}{labels}{close} {value}", metric.name);
        }
    }
    if !values.lengths.is_empty() {
        write_head(LENGTHS, "histogram", &mut text);
    }
    let bounds = BUCKET_BOUNDS.map(|bound| seconds(bound).to_string());
    for (tag, histogram) in values.lengths {
        let labels = labels(LENGTHS, &Series { tag: Some(tag), ..Series::default() });
        let (name, Histogram { buckets, count, sum }) = (LENGTHS.name, histogram);
        for (bound, count) in
            bounds.iter().map(String::as_str).zip(buckets).chain([("+Inf", count)])
        {
            let _ = writeln!(text, "{name}_bucket{{{labels},le=\"{bound}\"}} {count}");
        }
        let _ = writeln!(text, "{name}_sum{{{labels}}} {}", seconds(sum));
        let _ = writeln!(text, "{name}_count{{{labels}}} {count}");
    }
    text
}

fn write_head(metric: Metric, kind: &str, text: &mut String) {
    write_help_line(text, metric.name, None, None, metric.help);
    write_type_line(text, metric.name, None, None, kind);
}

/// What stands between the braces.
fn labels(metric: Metric, series: &Series) -> String {
    let mut labels = String::with_capacity(128);
    let mut add = |name: &str, value: &str| {
        let comma = if labels.is_empty() { "" } else { "," };
        labels.extend([comma, name, "=\"", &escaped(value), "\""]);
    };
    series.tag.iter().for_each(|tag| add("tag", tag));
    series.hostgroup.iter().for_each(|hostgroup| add("hostgroup", &hostgroup.to_string()));
    if !series.kind.is_empty() {
        add(metric.label, &series.kind);
    }
    labels
}

fn escaped(value: &str) -> Cow<'_, str> {
    match memchr::memchr3(b'\\', b'"', b'\n', value.as_bytes()) {
        // The exporter takes a backslash to be an escape already, which would make `a\b` and `a\\b`
        // one series.
        Some(_) => sanitize_label_value(&value.replace('\\', "\\\\")).into(),
        None => value.into(),
    }
}
