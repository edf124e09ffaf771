//! Finds the text of a prepared statement that MySQL has executed.
//!
//! The statement's event has no text, and does not say which of the connection's prepared
//! statements it was. But each of those has counters that the event was added to, and they rule
//! others out.

use std::collections::BTreeMap;

use crate::query::Row;

/// An event's counter, and the sum that it is part of.
const COUNTERS: [(&str, &str); 4] = [
    ("ERRORS", "SUM_ERRORS"),
    ("ROWS_AFFECTED", "SUM_ROWS_AFFECTED"),
    ("ROWS_SENT", "SUM_ROWS_SENT"),
    ("ROWS_EXAMINED", "SUM_ROWS_EXAMINED"),
];

/// The prepared statements of each thread.
pub(super) struct Instances<'a>(BTreeMap<u64, Vec<&'a Row>>);

pub(super) fn of_threads(threads: &str) -> String {
    format!(
        "SELECT OWNER_THREAD_ID, OWNER_EVENT_ID, LEFT(SQL_TEXT, 4096) AS SQL_TEXT, MIN_TIMER_EXECUTE, \
         MAX_TIMER_EXECUTE, SUM_ERRORS, SUM_ROWS_AFFECTED, SUM_ROWS_SENT, SUM_ROWS_EXAMINED \
         FROM performance_schema.prepared_statements_instances \
         WHERE OWNER_THREAD_ID IN ({threads}) AND COUNT_EXECUTE > 0 LIMIT 50000"
    )
}

impl<'a> Instances<'a> {
    pub fn new(rows: &'a [Row]) -> Self {
        let mut threads = BTreeMap::<_, Vec<_>>::new();
        for row in rows {
            threads.entry(row.number("OWNER_THREAD_ID").unwrap_or(0)).or_default().push(row);
        }
        Self(threads)
    }

    /// Every text that the event can have had. None if it is still running.
    pub fn candidates(&self, event: &Row) -> Vec<String> {
        let value = |row: &Row, column| row.number::<u64>(column).unwrap_or(0);
        let (took, has_ended) = (value(event, "took"), event.bytes("last_event").is_some());
        let range = |row| [value(row, "MIN_TIMER_EXECUTE"), value(row, "MAX_TIMER_EXECUTE")];
        let instances = self.0.get(&value(event, "thread")).filter(|_| has_ended);
        let possible = instances.into_iter().flatten().copied().filter(|row| {
            let [least, most] = range(row);
            value(row, "OWNER_EVENT_ID") < value(event, "event")
                && (least..=most).contains(&took)
                && COUNTERS.iter().all(|&(own, sum)| value(event, own) <= value(row, sum))
        });
        // To the nanosecond, the time of a statement's fastest or slowest run is its own.
        let (certain, others): (Vec<_>, Vec<_>) =
            possible.partition(|row| range(row).contains(&took));
        let rows = if certain.is_empty() { others } else { certain };
        rows.iter().filter_map(|row| row.text("SQL_TEXT")).collect()
    }
}
