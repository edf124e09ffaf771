//! Made-up traffic in the formats of both logs, with the sums that it must give.

use std::collections::BTreeMap;
use std::io::Write;

/// Times are microseconds.
const STATEMENT: i64 = 5;

/// Of one tag.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Truth {
    pub executing: i64,
    pub idle_in_transaction: i64,
    pub holds: u64,
}

#[derive(Clone, Copy)]
struct Session {
    id: u64,
    /// The tag of its transaction, and the end of its latest statement.
    open: Option<(usize, i64)>,
}

pub struct Traffic {
    pub random: fastrand::Rng,
    sessions: Vec<Session>,
    pub logins: u64,
    pub now: i64,
    pub tags: usize,
    /// So many statements a session sends, on average.
    pub session_length: u32,
    pub binary: bool,
    pub statements: u64,
    pub truth: BTreeMap<usize, Truth>,
    /// What is yet to be written to each log.
    pub events: Vec<u8>,
    pub audit: Vec<u8>,
}

impl Traffic {
    pub fn new(seed: u64, now: i64, sessions: usize) -> Self {
        let mut traffic = Self {
            random: fastrand::Rng::with_seed(seed),
            sessions: Vec::new(),
            logins: 0,
            now,
            tags: 5,
            session_length: 30,
            binary: false,
            statements: 0,
            truth: BTreeMap::new(),
            events: Vec::new(),
            audit: Vec::new(),
        };
        traffic.sessions = (0..sessions).map(|_| traffic.log_in()).collect();
        traffic
    }

    /// One session sends a statement, `pause` after the last one began. It may then leave.
    pub fn step(&mut self, pause: i64) {
        self.now += pause.max(STATEMENT);
        let index = self.random.usize(..self.sessions.len());
        let Session { id, open } = self.sessions[index];
        let tag = open.map_or_else(|| self.random.usize(..self.tags), |(tag, _)| tag);
        let (text, stays_open) = match (open, self.random.u8(..3)) {
            (None, 0) => ("BEGIN", true),
            (None, _) => ("SELECT price FROM products WHERE id = 7", false),
            (Some(_), 0) => ("COMMIT", false),
            (Some(_), _) => ("UPDATE carts SET total = total + 1 WHERE id = 7", true),
        };
        self.statement(id, &format!("/* conn_tag:tag{tag} */ {text}"));
        let truth = self.truth.entry(tag).or_default();
        truth.executing += STATEMENT;
        truth.idle_in_transaction += open.map_or(0, |(_, since)| self.now - since);
        truth.holds += u64::from(open.is_none());
        self.sessions[index].open = stays_open.then_some((tag, self.now + STATEMENT));
        if self.random.u32(..self.session_length) == 0 {
            self.log_out(self.sessions[index]);
            self.sessions[index] = self.log_in();
        }
    }

    /// Every session leaves.
    pub fn end(&mut self) {
        std::mem::take(&mut self.sessions).into_iter().for_each(|session| self.log_out(session));
    }

    /// It begins now, and is no part of the truth.
    pub fn statement(&mut self, session: u64, text: &str) {
        let (start, end, client) = (self.now, self.now + STATEMENT, client(session));
        self.statements += 1;
        if !self.binary {
            writeln!(
                self.events,
                r#"{{"client":"{client}","digest":"0x9E73B87986E5746F","duration_us":{STATEMENT},"endtime_timestamp_us":{end},"errno":0,"event":"COM_QUERY","hostgroup_id":0,"query":"{text}","schemaname":"shop","server":"db:3306","starttime_timestamp_us":{start},"thread_id":{session},"username":"app"}}"#
            )
            .unwrap();
            return;
        }
        let mut body = vec![0];
        binary_integer(session, &mut body);
        ["app", "shop", &client].iter().for_each(|name| binary_string(name, &mut body));
        binary_integer(0, &mut body);
        binary_string("db:3306", &mut body);
        for integer in [start as u64, end as u64, 0, 0, 1, 0x9E73_B879_86E5_746F] {
            binary_integer(integer, &mut body);
        }
        binary_string(text, &mut body);
        self.events.extend((body.len() as u64 + 1).to_le_bytes());
        self.events.extend(body);
    }

    fn log_in(&mut self) -> Session {
        self.logins += 1;
        self.notice("MySQL_Client_Connect_OK", self.logins, self.now / 1000);
        Session { id: self.logins, open: None }
    }

    fn log_out(&mut self, session: Session) {
        let millis = (self.now + STATEMENT) / 1000 + 1;
        self.notice("MySQL_Client_Close", session.id, millis);
        if let Some((tag, since)) = session.open {
            self.truth.entry(tag).or_default().idle_in_transaction += millis * 1000 - since;
        }
    }

    fn notice(&mut self, event: &str, session: u64, millis: i64) {
        let client = client(session);
        writeln!(
            self.audit,
            r#"{{"client_addr":"{client}","event":"{event}","extra_info":"","thread_id":{session},"timestamp":{millis},"username":"app"}}"#
        )
        .unwrap();
    }
}

/// With MySQL's encoding of its length.
pub fn binary_integer(value: u64, out: &mut Vec<u8>) {
    let (mark, length): (&[u8], _) = match value {
        ..251 => (&[], 1),
        251..0x1_0000 => (&[252], 2),
        0x1_0000..0x100_0000 => (&[253], 3),
        _ => (&[254], 8),
    };
    out.extend(mark.iter().chain(&value.to_le_bytes()[..length]));
}

pub fn binary_string(text: &str, out: &mut Vec<u8>) {
    binary_integer(text.len() as u64, out);
    out.extend(text.as_bytes());
}

fn client(session: u64) -> String {
    format!("10.0.0.{}:{}", session % 200, 10_000 + session % 50_000)
}

pub fn wall_clock() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as i64
}
