//! Copies of the capture, each with its own times and sessions, as one proxy would log them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::Write;
use std::path::Path;

use holdtime_log::Command;

use crate::capture::{Capture, Event};
use crate::rig::log_file::LogFile;
use crate::rig::traffic::{binary_integer, binary_string};

/// Times are microseconds.
pub const SECOND: i64 = 1_000_000;
/// More than the capture has.
const IDS_PER_COPY: u64 = 100;
/// Of each of the capture's eight tags.
const TAG_VARIANTS: u64 = 125;
/// The sidecar makes its own digests, and reads of the proxy's only whether there is one.
const DIGEST: u64 = 0x9E73_B879_86E5_746F;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Binary,
    /// MySQL's own, for pt-query-digest.
    SlowLog,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Text {
    AsCaptured,
    /// Each request has one of 1,000 tags.
    ManyTags,
    /// Each statement has its own literals, and its own trace id.
    Unique,
    /// Each statement that names a table names another, so no digest comes twice.
    Distinct,
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub copies: u64,
    /// From the start of one to the start of the next. The capture lasts 21 s.
    pub stagger: i64,
    pub format: Format,
    pub text: Text,
}

pub struct Sale<'a> {
    capture: &'a Capture,
    plan: Plan,
    /// Of the first copy.
    shift: i64,
    /// For each of the two logs, the next record of each copy: its time, the copy, and its index.
    next: [BinaryHeap<Reverse<(i64, u64, usize)>>; 2],
    logs: [LogFile; 2],
    random: fastrand::Rng,
    pub events: u64,
}

impl Plan {
    /// Writes all of it, and says how many events that is.
    pub fn write(self, capture: &Capture, folder: &Path) -> u64 {
        let mut sale = Sale::new(capture, self, capture.events[0].start, folder);
        let mut now = capture.events[0].start;
        while sale.write_until(now) {
            now += SECOND;
        }
        sale.events
    }
}

impl<'a> Sale<'a> {
    pub fn new(capture: &'a Capture, plan: Plan, start: i64, folder: &Path) -> Self {
        std::fs::create_dir(folder).unwrap();
        let log = |name| LogFile::create(format!("{}/{name}.log", folder.display()));
        let mut sale = Self {
            capture,
            plan,
            shift: (start - capture.events[0].start) / 1000 * 1000,
            next: Default::default(),
            logs: [log("queries"), log("audit")],
            random: fastrand::Rng::with_seed(1),
            events: 0,
        };
        for copy in 0..plan.copies {
            (0..2).for_each(|log| sale.queue(log, copy, 0));
        }
        sale
    }

    /// Says whether there is more.
    pub fn write_until(&mut self, now: i64) -> bool {
        for log in 0..2 {
            let mut bytes = Vec::new();
            while let Some(&Reverse((at, copy, index))) = self.next[log].peek()
                && at <= now
            {
                self.next[log].pop();
                self.queue(log, copy, index + 1);
                match log {
                    0 => self.statement(&self.capture.events[index], copy, &mut bytes),
                    _ => self.notice(self.capture.audit[index].clone(), copy, at, &mut bytes),
                }
            }
            self.logs[log].write(&mut bytes, usize::MAX);
        }
        self.next.iter().any(|next| !next.is_empty())
    }

    /// In whole milliseconds, as the audit log's times are.
    fn shift(&self, copy: u64) -> i64 {
        self.shift + copy as i64 * self.plan.stagger / 1000 * 1000
    }

    fn queue(&mut self, log: usize, copy: u64, index: usize) {
        let Capture { events, audit, .. } = self.capture;
        let at = match log {
            0 => events.get(index).map(|event| event.end),
            _ => audit.get(index).map(|line| line["timestamp"].as_i64().unwrap() * 1000),
        };
        let shift = self.shift(copy);
        self.next[log].extend(at.map(|at| Reverse((at + shift, copy, index))));
    }

    fn notice(&self, mut line: serde_json::Value, copy: u64, at: i64, out: &mut Vec<u8>) {
        line["thread_id"] = (line["thread_id"].as_u64().unwrap() + copy * IDS_PER_COPY).into();
        line["timestamp"] = (at / 1000).into();
        writeln!(out, "{line}").unwrap();
    }

    fn text(&mut self, event: &Event, copy: u64) -> String {
        let (query, random) = (&event.query, &mut self.random);
        match self.plan.text {
            Text::AsCaptured => query.clone(),
            Text::ManyTags => {
                let variant = fastrand::Rng::with_seed(event.request << 16 | copy).u64(..);
                query.replace(" */", &format!("~{} */", variant % TAG_VARIANTS))
            }
            Text::Unique => {
                let query = query.replace("id = ", &format!("id = {}", self.events));
                let (trace, span) = (random.u128(..), random.u64(..));
                format!("{query} /*traceparent='00-{trace:032x}-{span:016x}-01'*/")
            }
            Text::Distinct => {
                // The sidecar would take names that differ only in their digits for one.
                let name: String = (0..8).map(|_| random.char('g'..='z')).collect();
                ["products", "carts", "orders"].iter().fold(query.clone(), |query, table| {
                    query.replace(&format!(" {table} "), &format!(" {table}_{name} "))
                })
            }
        }
    }

    fn statement(&mut self, event: &Event, copy: u64, out: &mut Vec<u8>) {
        self.events += 1;
        let (text, id) = (self.text(event, copy), event.thread_id + copy * IDS_PER_COPY);
        let times = [event.start, event.end].map(|at| at + self.shift(copy));
        match self.plan.format {
            Format::Json => json(event, id, times, &text, out),
            Format::Binary => binary(event, id, times, &text, out),
            Format::SlowLog => slow_log(id, times, &text, out),
        }
    }
}

fn json(event: &Event, id: u64, [start, end]: [i64; 2], text: &str, out: &mut Vec<u8>) {
    let Event { client, backend, .. } = event;
    let command = match event.command {
        Command::Query => "COM_QUERY",
        Command::Execute => "COM_STMT_EXECUTE",
        Command::Prepare | Command::Describe => "COM_STMT_PREPARE",
    };
    let text = serde_json::to_string(text).unwrap();
    let insert_id = if event.has_insert_id { r#""last_insert_id":1000,"# } else { "" };
    let affected = event.rows_affected.map(|rows| format!(r#""rows_affected":{rows},"#));
    let affected = affected.unwrap_or_default();
    let (hostgroup, server) = match backend {
        Some((id, server)) => (i64::from(*id), format!(r#""server":"{server}","#)),
        None => (-1, String::new()),
    };
    let civil = |at| jiff::Timestamp::from_microsecond(at).unwrap().strftime("%F %T%.6f");
    let (duration, started, ended) = (end - start, civil(start), civil(end));
    writeln!(
        out,
        r#"{{"client":"{client}","digest":"0x{DIGEST:016X}","duration_us":{duration},"endtime":"{ended}","endtime_timestamp_us":{end},"errno":0,"event":"{command}","hostgroup_id":{hostgroup},{insert_id}"query":{text},{affected}"rows_sent":1,"schemaname":"shop",{server}"starttime":"{started}","starttime_timestamp_us":{start},"thread_id":{id},"username":"app"}}"#
    )
    .unwrap();
}

/// A query, as from ProxySQL 2.5.2 on.
fn binary(event: &Event, id: u64, times: [i64; 2], text: &str, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 9]);
    binary_integer(id, out);
    ["app", "shop", &event.client].iter().for_each(|name| binary_string(name, out));
    binary_integer(event.backend.as_ref().map_or(u64::MAX, |(id, _)| u64::from(*id)), out);
    event.backend.iter().for_each(|(_, server)| binary_string(server, out));
    let rows = [event.rows_affected.unwrap_or(0), event.has_insert_id.into()];
    for integer in [times.map(|at| at as u64), rows, [1, DIGEST]].as_flattened() {
        binary_integer(*integer, out);
    }
    binary_string(text, out);
    let length = (out.len() - start - 8 + 1) as u64;
    out[start..][..8].copy_from_slice(&length.to_le_bytes());
}

fn slow_log(id: u64, [start, end]: [i64; 2], text: &str, out: &mut Vec<u8>) {
    let at = jiff::Timestamp::from_microsecond(end).unwrap();
    let seconds = (end - start) as f64 / SECOND as f64;
    writeln!(
        out,
        "# Time: {at:.6}\n# User@Host: app[app] @  [127.0.0.1]  Id: {id}\n\
         # Query_time: {seconds:.6}  Lock_time: 0.000000 Rows_sent: 1  Rows_examined: 1\n\
         SET timestamp={};\n{text};",
        start / SECOND
    )
    .unwrap();
}
