//! Made-up logs, written statement by statement, for what no capture isolates. Times are milliseconds.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::capture::{Scratch, lines, written_at};
use crate::command::{self, Report};

/// The moment that scripts count from.
pub const T0: i64 = 1_798_168_128_000;
pub const READ: &str = "SELECT a FROM t WHERE id = 1";
pub const LOCK: &str = "SELECT a FROM t WHERE id = 1 FOR UPDATE";
pub const WRITE: &str = "UPDATE t SET a = 2";
pub const INSERT: &str = "INSERT INTO u VALUES (1)";

#[derive(Default)]
pub struct Script {
    events: Vec<Value>,
    audit: Vec<Value>,
    sessions: BTreeSet<u64>,
    is_postgres: bool,
}

impl Script {
    pub fn postgres() -> Self {
        Self { is_postgres: true, ..Self::default() }
    }

    /// A statement of one millisecond on hostgroup 0. `[x]` stands for the comment of tag `x`.
    pub fn run(&mut self, at: i64, session: u64, text: &str) -> &mut Value {
        self.run_for(at, 1, session, text)
    }

    pub fn run_for(&mut self, at: i64, length: i64, session: u64, text: &str) -> &mut Value {
        if self.sessions.insert(session) {
            self.notice(at, session, "Connect_OK");
        }
        self.events.push(json!({
            "client": format!("10.0.0.1:{session}"),
            "digest": "0x9E73B87986E5746F",
            "duration_us": length * 1000,
            "endtime_timestamp_us": (T0 + at + length) * 1000,
            "errno": 0,
            "event": if self.is_postgres { "PGSQL_SIMPLE_QUERY" } else { "COM_QUERY" },
            "hostgroup_id": 0,
            "query": text.replace('[', "/* conn_tag:").replace(']', " */"),
            "schemaname": "shop",
            "server": "db:3306",
            "starttime_timestamp_us": (T0 + at) * 1000,
            "thread_id": session,
            "username": "app",
        }));
        self.events.last_mut().unwrap()
    }

    /// An INSERT that generates an id.
    pub fn insert(&mut self, at: i64, session: u64, tag: &str) {
        let record = self.run(at, session, &format!("[{tag}] {INSERT}"));
        (record["last_insert_id"], record["rows_affected"]) = (7.into(), 1.into());
    }

    /// One statement after the other from `at`, `gap` apart. Gives the end of the last.
    pub fn series(
        &mut self,
        mut at: i64,
        session: u64,
        gap: i64,
        texts: &[impl AsRef<str>],
    ) -> i64 {
        for text in texts {
            self.run(at, session, text.as_ref());
            at += 1 + gap;
        }
        at - gap
    }

    /// A request that gives up waiting for hostgroup 0.
    pub fn time_out(&mut self, at: i64, length: i64, session: u64, text: &str) {
        let record = self.run_for(at, length, session, text);
        (record["hostgroup_id"], record["errno"]) = ((-1).into(), 9001.into());
        record["error"] =
            "Max connect timeout reached while reaching hostgroup 0 after 2000ms".into();
    }

    pub fn close(&mut self, at: i64, session: u64) {
        self.notice(at, session, "Quit");
        self.notice(at, session, "Close");
    }

    fn notice(&mut self, at: i64, session: u64, event: &str) {
        let side = if self.is_postgres { "PGSQL" } else { "MySQL" };
        self.audit.push(json!({
            "client_addr": format!("10.0.0.1:{session}"),
            "event": format!("{side}_Client_{event}"),
            "extra_info": "",
            "thread_id": session,
            "timestamp": T0 + at,
            "username": "app",
        }));
    }

    pub fn logs(&self) -> Scratch {
        let in_order = |records: &[Value]| {
            let mut records: Vec<_> = records.iter().collect();
            records.sort_by_key(|record| written_at(record));
            lines(records)
        };
        Scratch::with_logs(in_order(&self.events), in_order(&self.audit))
    }

    /// In a pool that never fills.
    pub fn report(&self) -> Report {
        self.logs().report(&["--pool-size", "100"])
    }

    pub fn report_with(&self, settings: &Value) -> Report {
        let elsewhere = Scratch::new();
        self.logs().report(&["--settings", &elsewhere.write("settings.json", settings.to_string())])
    }

    pub fn explain(&self, tag: &str) -> Value {
        command::json(&["explain", tag, self.logs().root(), "--pool-size", "100"])
    }
}
