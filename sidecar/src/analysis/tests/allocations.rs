//! From a file's bytes to the study, the usual statement allocates nothing.

use super::*;
use crate::study::{Plan, Purpose, Watched};

const SESSIONS: u64 = 50;
/// The first so many fill the ledger's queues.
const EVENTS: u64 = 40_000;
const PAUSE: Micros = 250;
const SCRIPT: [&str; 6] = [
    "SELECT title FROM products WHERE id = # /* conn_tag:page */",
    "BEGIN",
    "/* conn_tag:pay */ SELECT total\n  FROM carts WHERE id IN (#, #) FOR UPDATE",
    "/* conn_tag:stock */ UPDATE products SET note = \"café #\" WHERE id = #",
    "/* conn_tag:pay */ UPDATE carts SET paid = 1 /*traceparent='00-#-01'*/",
    "COMMIT",
];

fn json(session: u64, [start, end]: [Micros; 2], text: &str) -> Vec<u8> {
    let civil = "2026-12-25 03:08:48.291046";
    let line = serde_json::json!({
        "client": "10.0.0.1:4000", "digest": "0x9E73B87986E5746F", "duration_us": end - start,
        "endtime": civil, "endtime_timestamp_us": end, "errno": 0, "event": "COM_QUERY",
        "hostgroup_id": 0, "query": text, "schemaname": "shop", "server": "db:3306",
        "starttime": civil, "starttime_timestamp_us": start, "thread_id": session, "username": "app",
    });
    format!("{line}\n").into()
}

fn binary(session: u64, [start, end]: [Micros; 2], text: &str) -> Vec<u8> {
    let mut body = [&[0, session as u8][..], b"\x03app\x04shop\x03c:1\0\x07db:3306"].concat();
    for integer in [start, end, 1, 0, 1, -7, text.len() as i64] {
        body.extend([254].into_iter().chain(integer.to_le_bytes()));
    }
    body.extend(text.as_bytes());
    [&(body.len() as u64 + 1).to_le_bytes()[..], &body].concat()
}

fn write(events: u64, record: fn(u64, [Micros; 2], &str) -> Vec<u8>) -> tempfile::NamedTempFile {
    let record = |number: u64| {
        let (session, start) = (number % SESSIONS, T0 + number as Micros * PAUSE);
        let text = SCRIPT[(number / SESSIONS) as usize % SCRIPT.len()];
        record(session, [start, start + 100], &text.replace('#', &format!("{number:032}")))
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, (0..events).flat_map(record).collect::<Vec<_>>()).unwrap();
    file
}

fn allocations(log: &tempfile::NamedTempFile, events: u64, purpose: Purpose) -> u64 {
    let study = Some(Plan { purpose, keeps_literals: false });
    let mut analysis = Analysis::new(Options { study, ..Options::default() });
    let mut logs = crate::source::open(&[log.path().into()], &mut analysis).unwrap();
    let read = || logs.read_all(&mut analysis, |_, _| Ok::<_, ()>(())).unwrap();
    let count = allocation_counter::measure(read).count_total;
    assert_eq!(analysis.books.totals.observations.events, events);
    count
}

/// What is left goes by the buffer read, and by the tenth of a second of the log.
#[test]
fn fifty_more_events_take_less_than_one_more_allocation() {
    for format in [json, binary] {
        let logs = [EVENTS, 2 * EVENTS].map(|events| (write(events, format), events));
        for purpose in [Purpose::Report, Purpose::Live(Watched::default())] {
            let [short, long] =
                logs.each_ref().map(|(log, events)| allocations(log, *events, purpose.clone()));
            assert!(long.abs_diff(short) < EVENTS / 50, "{purpose:?}: {short}, then {long}");
        }
    }
}
