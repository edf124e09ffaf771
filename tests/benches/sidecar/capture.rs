//! The capture `flash-sale`, from which every log here is made.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/captures/flash-sale");
/// Of all hold time. The capture alone is within half of this.
const TOLERANCE: f64 = 0.01;

#[derive(Deserialize)]
pub struct Event {
    pub client: String,
    pub digest: String,
    #[serde(rename = "starttime_timestamp_us")]
    pub start: i64,
    #[serde(rename = "endtime_timestamp_us")]
    pub end: i64,
    pub hostgroup_id: i64,
    pub last_insert_id: Option<u64>,
    pub query: String,
    pub rows_affected: Option<u64>,
    pub rows_sent: u64,
    pub server: Option<String>,
    pub thread_id: u64,
    /// The same for all statements of a transaction.
    #[serde(skip)]
    pub request: u64,
}

pub struct Capture {
    pub events: Vec<Event>,
    pub audit: Vec<serde_json::Value>,
    /// Seconds by tag, from the proxy's own record of each attach and detach.
    held: BTreeMap<String, f64>,
}

impl Capture {
    pub fn load() -> Self {
        let (mut events, mut open) = (lines::<Event>("queries"), HashMap::new());
        for (number, event) in (0..).zip(&mut events) {
            event.request = open.get(&event.thread_id).copied().unwrap_or(number);
            if event.query.ends_with("BEGIN") || event.query.ends_with("START TRANSACTION") {
                open.insert(event.thread_id, number);
            } else if event.query.ends_with("COMMIT") {
                open.remove(&event.thread_id);
            }
        }
        let expected = std::fs::read(Path::new(FOLDER).join("expected.json")).unwrap();
        let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
        let tags = expected["tags"].as_object().unwrap().iter();
        let held = tags.map(|(tag, row)| (tag.clone(), row["hold_seconds"].as_f64().unwrap()));
        Self { events, audit: lines("audit"), held: held.collect() }
    }

    /// The share of the true hold time of so many copies that `found` misattributes. What follows
    /// a `.` in a tag is left out.
    pub fn error<'a>(&self, copies: u64, found: impl Iterator<Item = (&'a str, f64)>) -> f64 {
        let mut surplus: BTreeMap<_, _> = self.held.iter().map(|(tag, s)| (&**tag, -s)).collect();
        for (tag, seconds) in found {
            *surplus.entry(tag.split('.').next().unwrap()).or_default() += seconds / copies as f64;
        }
        surplus.values().map(|it| it.abs()).sum::<f64>() / self.held.values().sum::<f64>()
    }
}

#[track_caller]
pub fn assert_right(error: f64) {
    assert!(error < TOLERANCE, "{:.1}% of the hold time is misattributed", 100.0 * error);
}

fn lines<T: DeserializeOwned>(log: &str) -> Vec<T> {
    let file = std::fs::File::open(format!("{FOLDER}/{log}.log.00000001.zst")).unwrap();
    let text = zstd::decode_all(file).unwrap();
    serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect()
}
