//! A sidecar whose logs are written in real time, from captures.

use std::time::Duration;

use serde_json::{Value, json};

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines, shift, written_at};
use crate::prometheus::now;
use crate::rig::sidecar::Sidecar;
use crate::rig::traffic::wall_clock;

/// More than any capture has.
const SESSIONS: u64 = 10_000;
const SECONDS: i64 = 25;

pub struct Player {
    pub sidecar: Sidecar,
    pub logs: Scratch,
    /// A statement of a capture, for the pool that it names.
    sample: Value,
    last_session: u64,
}

/// When a capture begins, in microseconds.
pub fn first_login(capture: Capture) -> i64 {
    written_at(&capture.records(AUDIT)[0])
}

/// Each log's records, moved to begin at the Unix second `start` and after `last_session`.
fn moved(capture: Capture, start: i64, last_session: &mut u64) -> [(&'static str, Vec<Value>); 2] {
    let mut logs = [EVENTS, AUDIT].map(|name| (name, capture.records(name)));
    let first = first_login(capture);
    for record in logs.iter_mut().flat_map(|(_, records)| records) {
        shift(record, start * 1000 - first / 1000);
        record["thread_id"] = (*last_session + record["thread_id"].as_u64().unwrap()).into();
    }
    *last_session += SESSIONS;
    logs
}

impl Player {
    /// It has read `history` already, like one that has run for a while: `rate` misses what a series
    /// counts before its first scrape, and is low while a counter is still near zero.
    pub fn start(history: &[Capture], options: &[&str]) -> Self {
        let (logs, mut last_session, mut sample) = (Scratch::new(), 0, None);
        let begins = now() - SECONDS * history.len() as i64;
        for (capture, start) in history.iter().zip((begins..).step_by(SECONDS as usize)) {
            for (name, records) in moved(*capture, start, &mut last_session) {
                logs.append(name, lines(&records));
                sample = sample.or(records.into_iter().find(|it| it["server"].is_string()));
            }
        }
        let options = [&["--log", logs.root(), "--from-start"], options].concat();
        let mut sidecar = Sidecar::start(&options);
        sidecar
            .until_events(history.iter().map(|it| it.expected()["events"].as_u64().unwrap()).sum());
        Self { sidecar, logs, sample: sample.unwrap(), last_session }
    }

    /// A new session sends these, and each takes so long.
    pub async fn session(&mut self, statements: &[&str], millis: u64) {
        self.last_session += 1;
        for statement in statements {
            tokio::time::sleep(Duration::from_millis(millis + 1)).await;
            let (mut record, end, micros) =
                (self.sample.clone(), wall_clock(), millis as i64 * 1000);
            for (key, value) in [
                ("query", json!(statement)),
                ("thread_id", json!(self.last_session)),
                ("starttime_timestamp_us", json!(end - micros)),
                ("endtime_timestamp_us", json!(end)),
                ("duration_us", json!(micros)),
            ] {
                record[key] = value;
            }
            self.logs.append(EVENTS, lines([&record]));
        }
    }

    /// Writes each record when it is due, with the first at the Unix second `start`.
    pub async fn play(&mut self, capture: Capture, start: i64) {
        let logs = moved(capture, start, &mut self.last_session);
        let mut unwritten = logs.each_ref().map(|(name, records)| (name, &records[..]));
        while unwritten.iter().any(|(_, records)| !records.is_empty()) {
            let now = wall_clock();
            for (name, records) in &mut unwritten {
                let due = records.iter().take_while(|it| written_at(it) <= now).count();
                self.logs.append(name, lines(records.split_off(..due).unwrap()));
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
