//! A log that a test writes, and the bucket that comes of it. Times are milliseconds.

use std::rc::Rc;

use holdtime_core::bucket::{Bucket, Totals};
use holdtime_core::dialect::Side;
use holdtime_core::event::{
    Audit, AuditKind, Event, ProcesslistRow, SessionActivity, SessionKey, Snapshot,
};
use holdtime_core::evidence::Fault;
use holdtime_core::hold::Batch;
use holdtime_core::parse::{Options, Parser, Record};
use holdtime_core::pipeline::Pipeline;
use holdtime_core::quality::{Quality, Reason};
use holdtime_core::settings::{ProxySettings, Settings};
use holdtime_core::tag::Tag;
use holdtime_core::time::{MILLISECOND, Micros, NEVER, SECOND, Window};

pub const T0: Micros = 1_798_168_128 * SECOND;
pub const SERVER: &[u8] = b"db:3306";

pub fn at(millis: i64) -> Micros {
    T0 + millis * MILLISECOND
}

#[derive(Clone, Debug, Default)]
pub struct Statement {
    pub session: u64,
    pub client: &'static str,
    pub hostgroup: Option<u32>,
    pub start: Micros,
    pub end: Micros,
    pub text: String,
    pub has_insert_id: bool,
    pub errno: Option<u32>,
    pub is_first_in_file: bool,
}

/// A session of a snapshot.
#[derive(Clone, Debug)]
pub struct Listed {
    pub session: u64,
    pub client: &'static str,
    pub activity: SessionActivity,
    pub hostgroup: Option<u32>,
    pub is_attached: bool,
    pub age: Micros,
    pub text: &'static str,
    pub in_transaction: Option<bool>,
    pub blocked_by: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Entry {
    Statement(Statement),
    Audit(Audit),
    Snapshot(Micros, Vec<Listed>),
    Gone(Micros),
}

/// In the order in which it was written.
#[derive(Clone, Debug, Default)]
pub struct Log {
    pub entries: Vec<Entry>,
    pub settings: Rc<Settings>,
    pub window: Option<Window>,
}

fn with_comment(text: &str) -> String {
    text.replace('[', "/* conn_tag:").replace(']', " */")
}

impl Entry {
    pub fn time(&self) -> Micros {
        match self {
            Self::Statement(statement) => statement.end,
            Self::Audit(audit) => audit.at,
            Self::Snapshot(at, _) | Self::Gone(at) => *at,
        }
    }
}

impl Log {
    /// A statement of one millisecond on hostgroup 0. `[x]` stands for the comment of tag `x`.
    pub fn run(&mut self, start: i64, session: u64, text: &str) -> &mut Statement {
        let (start, end, text) = (at(start), at(start + 1), with_comment(text));
        let (hostgroup, errno) = (Some(0), Some(0));
        self.entries.push(Entry::Statement(Statement {
            session,
            client: "c:1",
            hostgroup,
            start,
            end,
            text,
            errno,
            ..Statement::default()
        }));
        let Some(Entry::Statement(statement)) = self.entries.last_mut() else { unreachable!() };
        statement
    }

    /// A statement that the proxy answered.
    pub fn local(&mut self, start: i64, session: u64, text: &str) {
        let statement = self.run(start, session, text);
        (statement.hostgroup, statement.end) = (None, statement.start);
    }

    /// A request that gave up waiting for the pool.
    pub fn time_out(&mut self, start: i64, end: i64, session: u64, text: &str) {
        let statement = self.run(start, session, text);
        (statement.hostgroup, statement.errno, statement.end) = (None, Some(9001), at(end));
    }

    pub fn connect(&mut self, time: i64, session: u64) {
        self.audit(time, session, AuditKind::Connect);
    }

    pub fn close(&mut self, time: i64, session: u64) {
        self.audit(time, session, AuditKind::Quit);
        self.audit(time, session, AuditKind::Close);
    }

    pub fn audit(&mut self, time: i64, session: u64, kind: AuditKind) {
        let session = SessionKey::new(session, b"c:1");
        self.entries.push(Entry::Audit(Audit {
            session,
            kind,
            at: at(time),
            is_first_in_file: false,
        }));
    }

    pub fn snapshot(&mut self, time: i64, sessions: &[Listed]) {
        self.entries.push(Entry::Snapshot(at(time), sessions.into()));
    }

    pub fn sort(&mut self) {
        self.entries.sort_by_key(Entry::time);
    }

    pub fn with_settings(mut self, text: &str) -> Self {
        self.settings = ProxySettings::parse(text).unwrap().side(Side::MySql);
        self
    }

    fn parser(&self) -> Parser {
        Parser::new("proxy".into(), Side::MySql, Rc::clone(&self.settings), Options::default())
    }

    pub fn pipeline(&self) -> Pipeline {
        Pipeline::new(
            "proxy".into(),
            Side::MySql,
            Rc::clone(&self.settings),
            self.window.unwrap_or(Window::ALL),
        )
    }

    /// Replays it, and calls `before` with each entry's time, which may give a batch of its own.
    pub fn batches(
        &self,
        mut before: impl FnMut(&mut Pipeline, Micros) -> Option<Batch>,
    ) -> Vec<Batch> {
        let (mut parser, mut pipeline, mut batches) = (self.parser(), self.pipeline(), Vec::new());
        let is_only_source = !self.entries.iter().any(|entry| matches!(entry, Entry::Statement(_)));
        for entry in &self.entries {
            batches.extend(before(&mut pipeline, entry.time()));
            pipeline.push(event(entry, &mut parser, is_only_source), None);
            batches.extend(Some(pipeline.settle(NEVER)).filter(|batch| !batch.is_empty()));
        }
        batches.extend(pipeline.finish());
        batches.push(Batch { evidence: parser.take_evidence(), ..Batch::default() });
        batches
    }

    pub fn report_with(
        &self,
        before: impl FnMut(&mut Pipeline, Micros) -> Option<Batch>,
    ) -> Report {
        let mut bucket = Bucket::new(self.window.unwrap_or(Window::ALL));
        self.batches(before).iter().for_each(|batch| bucket.add(batch));
        Report(bucket)
    }

    /// What a reader settles that looks again after each pause, and is never told that the log has ended.
    pub fn followed(&self, mut pause: impl FnMut() -> Micros) -> Report {
        let (mut parser, mut pipeline) = (self.parser(), self.pipeline());
        let (mut entries, mut bucket) = (self.entries.iter().peekable(), Bucket::new(Window::ALL));
        let mut now = T0 - 10 * SECOND;
        while now < self.entries.last().unwrap().time() + 700 * SECOND {
            now += pause();
            while let Some(entry) = entries.next_if(|it| it.time() <= now) {
                pipeline.push(event(entry, &mut parser, false), None);
            }
            bucket.add(&pipeline.advance(now));
        }
        Report(bucket)
    }

    pub fn report(&self) -> Report {
        self.report_with(|_, _| None)
    }
}

fn event(entry: &Entry, parser: &mut Parser, is_only_source: bool) -> Event {
    match entry {
        Entry::Statement(it) => {
            let record = Record {
                thread_id: it.session,
                client: it.client.as_bytes(),
                hostgroup: it.hostgroup,
                server: SERVER,
                start: it.start,
                end: it.end,
                text: it.text.as_bytes(),
                insert_id: Some(it.has_insert_id),
                errno: it.errno,
                ..Record::default()
            };
            Event::Statement(parser.statement(&record, None, it.is_first_in_file))
        }
        Entry::Audit(audit) => Event::Audit(*audit),
        Entry::Gone(at) => Event::Gone(*at),
        Entry::Snapshot(at, listed) => {
            let used = listed.iter().filter(|it| it.is_attached).count() as u32;
            let (pools, sessions) = (
                vec![(parser.pool(Some(0), SERVER), used)],
                listed.iter().map(|it| row(it, parser)).collect(),
            );
            Event::Snapshot(Box::new(Snapshot {
                taken: Window::new(at - 2, *at),
                is_only_source,
                pools,
                sessions,
            }))
        }
    }
}

fn row(listed: &Listed, parser: &mut Parser) -> ProcesslistRow {
    let (text, client) = (with_comment(listed.text), listed.client.as_bytes());
    let server = if listed.is_attached { SERVER } else { b"" };
    let read = parser.row(&Record {
        client,
        hostgroup: listed.hostgroup,
        server,
        text: text.as_bytes(),
        ..Record::default()
    });
    ProcesslistRow {
        session: SessionKey::new(listed.session, client),
        login: read.login,
        pool: read.pool,
        activity: listed.activity,
        age: listed.age,
        pin: None,
        in_transaction: listed.in_transaction,
        transaction_age: None,
        shape: read.shape,
        tag: read.tag,
        blocked_by: listed.blocked_by,
    }
}

pub struct Report(pub Bucket);

pub fn millis(time: Micros) -> i64 {
    (time + MILLISECOND / 2).div_euclid(MILLISECOND)
}

impl Report {
    pub fn of(&self, tag: &str) -> Totals {
        self.0.by_tag().remove(&Tag::new(tag)).unwrap_or_default()
    }

    /// Milliseconds executing, idle in a transaction, and pinned.
    pub fn states(&self, tag: &str) -> [i64; 3] {
        let totals = self.of(tag);
        [totals.executing, totals.idle_in_transaction, totals.pinned_total()].map(millis)
    }

    pub fn holds(&self, tag: &str) -> u64 {
        self.0.lengths.get(&Tag::new(tag)).map_or(0, |lengths| lengths.count)
    }

    pub fn waiting(&self) -> Micros {
        self.0.by_tag().values().map(|totals| totals.waiting).sum()
    }

    pub fn faults(&self) -> Vec<(Fault, u64)> {
        self.0.evidence.faults.iter().map(|(fault, found)| (*fault, found.count)).collect()
    }

    #[track_caller]
    pub fn assert_reason(&self, is_wanted: impl Fn(&Reason) -> bool) {
        let reasons = Quality::of(&self.0).reasons;
        assert!(reasons.iter().any(is_wanted), "{reasons:#?}");
    }
}
