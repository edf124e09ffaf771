//! One row per tag, with the JSON's fields as columns.

use std::io::{self, Write};

use serde_json::Value;

use super::report::Report;
use super::text::printable;

const COLUMNS: [&str; 28] = [
    "tag",
    "hold_seconds",
    "share",
    "mean_connections",
    "peak_connections",
    "executing_seconds",
    "idle_in_transaction_seconds",
    "pinned_seconds",
    "pinned_seconds_by_cause",
    "unconfirmed_seconds",
    "waiting_seconds",
    "holds",
    "hold_p50_seconds",
    "hold_p99_seconds",
    "hold_max_seconds",
    "transactions",
    "commits",
    "rollbacks",
    "abandoned_transactions",
    "reads",
    "writes",
    "pool_timeouts",
    "lock_errors",
    "writer_reads",
    "writer_transactions",
    "blocked_seconds",
    "blocking_seconds",
    "rests_on",
];

pub(crate) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for row in &report.tags {
        let fields = serde_json::to_value(row)?;
        writer.write_record(COLUMNS.map(|column| cell(&fields[column])))?;
    }
    out.write_all(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run it as a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(text))
        }
        Value::String(text) => printable(text),
        Value::Object(causes) => {
            let causes = causes.iter().map(|(cause, seconds)| format!("{cause}={}", cell(seconds)));
            causes.collect::<Vec<_>>().join(" ")
        }
        // Never in exponent form.
        other => other.as_f64().map_or_else(|| other.to_string(), |number| number.to_string()),
    }
}
