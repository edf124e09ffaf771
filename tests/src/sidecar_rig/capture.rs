//! The captures with their ground truth, and scratch copies of them to edit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::command::Report;

pub const EVENTS: &str = "queries.log.00000001";
pub const AUDIT: &str = "audit.log.00000001";

#[derive(Clone, Copy)]
pub struct Capture(pub &'static str);

impl Capture {
    pub fn folder(self) -> String {
        format!("{}/captures/{}", env!("CARGO_MANIFEST_DIR"), self.0)
    }

    pub fn settings(self) -> String {
        format!("{}/settings.json", self.folder())
    }

    pub fn report(self, options: &[&str]) -> Report {
        Report::of(&[&[self.folder().as_str()], options].concat())
    }

    pub fn report_with_settings(self) -> Report {
        self.report(&["--settings", &self.settings()])
    }

    pub fn bytes(self, file: &str) -> Vec<u8> {
        zstd::decode_all(fs::File::open(format!("{}/{file}.zst", self.folder())).unwrap()).unwrap()
    }

    pub fn text(self, file: &str) -> String {
        String::from_utf8(self.bytes(file)).unwrap()
    }

    pub fn records(self, file: &str) -> Vec<Value> {
        self.text(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn expected(self) -> Value {
        serde_json::from_slice(&fs::read(format!("{}/expected.json", self.folder())).unwrap())
            .unwrap()
    }

    /// Every attach and detach, in microseconds.
    pub fn attached(self) -> Vec<(i64, i64)> {
        let fields =
            |line: &str| line.split(',').map(|field| field.parse().unwrap()).collect::<Vec<i64>>();
        self.text("attached.csv").lines().skip(1).map(fields).map(|row| (row[2], row[3])).collect()
    }

    /// Reported less true hold seconds, by tag. The truth has `unseen` time as untagged.
    pub fn errors(self, report: &Report) -> BTreeMap<String, f64> {
        let (expected, mut reported) = (self.expected(), report.holds());
        if let Some(unseen) = reported.remove("unseen") {
            *reported.entry("untagged".into()).or_default() += unseen;
        }
        let tags: BTreeSet<_> =
            expected["tags"].as_object().unwrap().keys().chain(reported.keys()).collect();
        let error = |tag: &String| {
            reported.get(tag).unwrap_or(&0.0)
                - expected["tags"][tag]["hold_seconds"].as_f64().unwrap_or(0.0)
        };
        tags.into_iter().map(|tag| (tag.clone(), error(tag))).collect()
    }

    /// The sum over tags of |reported − true hold|, as a percentage of all true hold.
    pub fn misattributed(self, report: &Report) -> f64 {
        let error: f64 = self.errors(report).values().map(|error| error.abs()).sum();
        100.0 * error / self.expected()["hold_seconds"].as_f64().unwrap()
    }
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder with these two logs.
    pub fn with_logs(events: impl AsRef<[u8]>, audit: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write(EVENTS, events);
        scratch.write(AUDIT, audit);
        scratch
    }

    pub fn root(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root())
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        fs::create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        fs::write(&path, bytes).unwrap();
        self.path(name)
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let file = fs::File::options().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn report(&self, options: &[&str]) -> Report {
        Report::of(&[&[self.root()], options].concat())
    }
}

pub fn lines<'a>(records: impl IntoIterator<Item = &'a Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// When a record of either log was written, in microseconds.
pub fn written_at(record: &Value) -> i64 {
    record["endtime_timestamp_us"]
        .as_i64()
        .unwrap_or_else(|| record["timestamp"].as_i64().unwrap() * 1000)
}

/// Moves a record of either log in time.
pub fn shift(record: &mut Value, millis: i64) {
    for (key, unit) in
        [("starttime_timestamp_us", 1000), ("endtime_timestamp_us", 1000), ("timestamp", 1)]
    {
        if let Some(time) = record.get_mut(key) {
            *time = (time.as_i64().unwrap() + millis * unit).into();
        }
    }
}
