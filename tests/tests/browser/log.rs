//! A query log with just the statements that a test wants.

use std::collections::BTreeSet;

use serde_json::json;
use tempfile::TempDir;

use crate::rig::log_file::LogFile;
use crate::rig::traffic::wall_clock;

/// Times are microseconds.
pub const SECOND: i64 = 1_000_000;
pub const SELECT: &str = "SELECT total FROM carts WHERE id = 7 FOR UPDATE";
const STATEMENT: i64 = 1_000;

pub struct Log {
    folder: TempDir,
    file: LogFile,
    /// Without one, a silent hold is given up after a minute.
    audit: LogFile,
    sessions: BTreeSet<u64>,
    pub now: i64,
    pub client: String,
    pub user: String,
}

impl Log {
    /// Its first statement will have been so long ago.
    pub fn new(ago: i64) -> Self {
        let folder = TempDir::new().unwrap();
        let [file, audit] = ["queries.log", "audit.log"]
            .map(|name| LogFile::create(format!("{}/{name}", folder.path().display())));
        let (client, user) = ("10.0.0.7:4242".into(), "app".into());
        Self {
            folder,
            file,
            audit,
            sessions: BTreeSet::new(),
            now: wall_clock() - ago,
            client,
            user,
        }
    }

    pub fn folder(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }

    /// With the tag in a comment, as sqlcommenter writes it.
    pub fn statement(&mut self, session: u64, tag: &str, sql: &str) {
        self.sent_at(self.now, session, tag, sql);
    }

    /// A statement that was sent earlier, and ends only now.
    pub fn sent_at(&mut self, start: i64, session: u64, tag: &str, sql: &str) {
        if self.sessions.insert(session) {
            let event = json!({
                "client_addr": self.client,
                "event": "MySQL_Client_Connect_OK",
                "proxy_addr": "127.0.0.1:6033",
                "thread_id": session,
                "timestamp": start / 1000,
                "username": self.user,
            });
            self.audit.write(&mut format!("{event}\n").into_bytes(), usize::MAX);
        }
        let tag: String = url::form_urlencoded::byte_serialize(tag.as_bytes()).collect();
        let event = json!({
            "client": self.client,
            "digest": "0x9E73B87986E5746F",
            "duration_us": self.now + STATEMENT - start,
            "endtime_timestamp_us": self.now + STATEMENT,
            "errno": 0,
            "event": "COM_QUERY",
            "hostgroup_id": 0,
            "query": format!("/* conn_tag='{tag}',trace_id='trace{session}' */ {sql}"),
            "schemaname": "shop",
            "server": "db:3306",
            "starttime_timestamp_us": start,
            "thread_id": session,
            "username": self.user,
        });
        self.file.write(&mut format!("{event}\n").into_bytes(), usize::MAX);
        self.now += 2 * STATEMENT;
    }

    /// Leaves a transaction open after `sql`.
    pub fn begin(&mut self, session: u64, tag: &str, sql: &str) {
        self.statement(session, tag, "BEGIN");
        self.statement(session, tag, sql);
    }

    pub fn transaction(&mut self, session: u64, tag: &str, sql: &str, idle: i64) {
        self.begin(session, tag, sql);
        self.now += idle;
        self.statement(session, tag, "UPDATE carts SET total = 0 WHERE id = 7");
        self.statement(session, tag, "COMMIT");
    }
}
