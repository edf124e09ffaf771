//! A capture of a real ProxySQL, from which the logs here are made.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use holdtime_log::{Command, Item, Progress, Record, Statement};

/// Of all hold time. Each capture alone is within half of this.
const TOLERANCE: f64 = 0.01;

const ALL_TAGS: &str = "";

pub struct Event {
    pub command: Command,
    pub client: String,
    pub start: i64,
    pub end: i64,
    /// The hostgroup and its server, unless the proxy answered.
    pub backend: Option<(u32, String)>,
    pub has_insert_id: bool,
    pub query: String,
    pub rows_affected: Option<u64>,
    pub thread_id: u64,
    /// The same for all statements of a transaction.
    pub request: u64,
}

pub struct Capture {
    pub events: Vec<Event>,
    pub audit: Vec<serde_json::Value>,
    /// Seconds by tag, from the proxy's own record of each attach and detach.
    held: BTreeMap<String, f64>,
}

impl Event {
    fn of(statement: &Statement<'_>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            command: statement.command,
            client: text(&statement.client),
            start: statement.start,
            end: statement.end,
            backend: statement.hostgroup.map(|id| (id, text(&statement.server))),
            has_insert_id: statement.insert_id == Some(true),
            query: text(&statement.text),
            rows_affected: statement.rows_affected,
            thread_id: statement.thread_id,
            request: 0,
        }
    }
}

impl Capture {
    pub fn load(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("captures").join(name);
        let (mut events, mut open) = (statements(&folder), HashMap::new());
        for (number, event) in (0..).zip(&mut events) {
            event.request = open.get(&event.thread_id).copied().unwrap_or(number);
            if event.query.ends_with("BEGIN") || event.query.ends_with("START TRANSACTION") {
                open.insert(event.thread_id, number);
            } else if event.query.ends_with("COMMIT") {
                open.remove(&event.thread_id);
            }
        }
        let expected = std::fs::read(folder.join("expected.json")).unwrap();
        let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
        let tags = expected["tags"].as_object().unwrap().iter();
        let held = tags.map(|(tag, row)| (tag.clone(), row["hold_seconds"].as_f64().unwrap()));
        Self { events, audit: audit(&folder), held: held.collect() }
    }

    /// Only the total counts from here on. The proxy's record gives a pinned connection to its latest
    /// tag, and the sidecar to the statement that pinned it.
    pub fn by_total(self) -> Self {
        Self { held: [(ALL_TAGS.into(), self.held.values().sum())].into(), ..self }
    }

    /// The share of the true hold time of so many copies that `found` misattributes. What follows
    /// a `~` in a tag is left out.
    pub fn error<'a>(&self, copies: u64, found: impl Iterator<Item = (&'a str, f64)>) -> f64 {
        let mut surplus: BTreeMap<_, _> = self.held.iter().map(|(tag, s)| (&**tag, -s)).collect();
        for (tag, seconds) in found {
            let tag = if self.held.contains_key(ALL_TAGS) { ALL_TAGS } else { tag };
            *surplus.entry(tag.split('~').next().unwrap()).or_default() += seconds / copies as f64;
        }
        surplus.values().map(|it| it.abs()).sum::<f64>() / self.held.values().sum::<f64>()
    }
}

#[track_caller]
pub fn assert_right(error: f64) {
    assert!(error < TOLERANCE, "{:.1}% of the hold time is misattributed", 100.0 * error);
}

fn statements(folder: &Path) -> Vec<Event> {
    let mut logs = holdtime_log::open(&[folder.join("queries.log.00000001.zst")]).unwrap();
    let mut events = Vec::new();
    let mut take = |item: Item<'_>| {
        if let Item::Record { record: Record::Statement(statement), .. } = item {
            events.push(Event::of(&statement));
        }
    };
    while logs.proxies[0].series[0].read(&mut take) != Progress::End {}
    events
}

fn audit(folder: &Path) -> Vec<serde_json::Value> {
    let file = std::fs::File::open(folder.join("audit.log.00000001.zst")).unwrap();
    let text = zstd::decode_all(file).unwrap();
    serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect()
}
