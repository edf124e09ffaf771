//! The sessions and their open holds.

use std::collections::BTreeMap;

use holdtime_core::event::AuditKind;
use holdtime_core::saved::{self, Step};
use holdtime_core::time::{LONG_AGO, Micros, Window};
use serde::Deserialize;

use super::counters::{OpenHolds, PIN_CAUSES, Totals, Work};
use crate::metrics::Counters;

#[derive(Deserialize)]
pub(super) struct Proxy {
    clock: Clock,
    sessions: Sessions,
    notices: Notices,
    span: Option<(Micros, Micros)>,
}

#[derive(Deserialize)]
struct Clock {
    /// What had been added to the log's times, to undo steps of its clock.
    skew: Micros,
    latest: Option<Micros>,
}

#[derive(Deserialize)]
struct Sessions {
    audited: bool,
    entries: BTreeMap<SessionKey, Entry>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct SessionKey {
    thread_id: u64,
    client: u64,
}

#[derive(Deserialize)]
struct Entry {
    session: Session,
}

#[derive(Deserialize)]
struct Session {
    last_seen: Micros,
    has_spoken: bool,
    seen_from_start: bool,
    closed_at: Option<Micros>,
    last_group: Option<u32>,
    transactions: Transactions,
    log_bin: LogBin,
    connections: Vec<Connection>,
}

#[derive(Deserialize)]
struct Transactions {
    autocommit: String,
    seen_boundary: bool,
    uses_begin: bool,
}

#[derive(Deserialize)]
enum LogBin {
    On,
    Off(Option<u32>),
}

#[derive(Deserialize)]
struct Connection {
    hostgroup: u32,
    pool: usize,
    pins: Pins,
    hold: u64,
    held_since: Micros,
    charged_to: Micros,
    /// Who has been charged without a break, and since when.
    stretch: Option<(u32, Micros)>,
    transaction: Option<Transaction>,
}

#[derive(Deserialize)]
struct Pins {
    active: Vec<Pin>,
    insert_countdown: u32,
}

#[derive(Deserialize)]
struct Pin {
    cause: String,
    group: Option<u32>,
}

#[derive(Deserialize)]
struct Transaction {
    owner: Option<u32>,
    began: Micros,
    /// Not yet counted, for want of an owner.
    work: Work,
}

#[derive(Deserialize)]
struct Notices {
    waiting: Vec<Notice>,
}

#[derive(Deserialize)]
struct Notice {
    session: SessionKey,
    event: String,
    at: Micros,
}

impl Proxy {
    /// Adds the first statements of the open holds to the counters.
    pub fn convert(
        self,
        totals: &Totals,
        holds: &mut OpenHolds,
        counters: &mut Counters,
    ) -> saved::Replay {
        let skew = self.clock.skew;
        let audit = self.notices.waiting.iter().map(|notice| match notice.event.as_str() {
            "Connect" => (notice.session, AuditKind::Connect, notice.at),
            "Close" => (notice.session, AuditKind::Close, notice.at),
            _ => (notice.session, AuditKind::Other, notice.at),
        });
        let entries = || self.sessions.entries.iter().map(|(key, entry)| (*key, &entry.session));
        let closed =
            entries().filter_map(|(key, it)| Some((key, AuditKind::Close, it.closed_at? - skew)));
        let audit = closed.chain(audit).map(|(key, kind, at)| saved::Audit {
            id: key.thread_id,
            client: key.client,
            kind,
            at,
        });
        let sessions = entries().map(|(key, session)| saved::Session {
            id: key.thread_id,
            client: key.client,
            last_seen: session.last_seen - skew,
            has_spoken: session.has_spoken,
            seen_from_start: session.seen_from_start,
            autocommit: match session.transactions.autocommit.as_str() {
                "On" => saved::Autocommit::On,
                "Off" => saved::Autocommit::Off,
                "SeemsOff" => saved::Autocommit::SeemsOff,
                _ => saved::Autocommit::Unknown,
            },
            seen_boundary: session.transactions.seen_boundary,
            uses_begin: session.transactions.uses_begin,
            is_log_bin_off: matches!(session.log_bin, LogBin::Off(_)),
            log_bin_tag: if let LogBin::Off(Some(group)) = session.log_bin {
                Some(totals.tag(group))
            } else {
                None
            },
            last_tag: session.last_group.map(|group| totals.tag(group)),
            holds: session
                .connections
                .iter()
                .map(|it| it.convert(skew, totals, holds, counters))
                .collect(),
        });
        saved::Replay {
            latest: self.clock.latest.map(|latest| latest - skew),
            known_since: self.span.map(|(first, _)| first - skew),
            is_audited: self.sessions.audited,
            highest_id: entries().map(|(key, _)| key.thread_id).max().unwrap_or(0),
            sessions: sessions.collect(),
            audit: audit.collect(),
        }
    }
}

impl Connection {
    fn convert(
        &self,
        skew: Micros,
        totals: &Totals,
        holds: &mut OpenHolds,
        counters: &mut Counters,
    ) -> saved::Hold {
        let tag = |group: u32| totals.tag(group);
        let unowned = self.transaction.as_ref().filter(|it| it.owner.is_none());
        let untagged = unowned.map_or(Vec::new(), |it| it.steps(self.charged_to - skew));
        let counted_to = untagged.first().map_or(self.charged_to, |(time, _)| time.since + skew);
        let mut lengths = Vec::new();
        if let Some(mut hold) = holds.remove(&self.hold) {
            let (group, from) = self.stretch.unwrap_or((0, LONG_AGO));
            totals.count_first(&mut hold, group, counters);
            hold.add_part(group, from, counted_to);
            lengths.extend(hold.parts.into_iter().map(|(group, length)| (tag(group), length)));
        }
        let pins = self.pins.active.iter().filter_map(|pin| {
            let (cause, _) = PIN_CAUSES.into_iter().find(|it| it.1 == pin.cause)?;
            Some((cause, pin.group.map(tag)))
        });
        saved::Hold {
            hostgroup: self.hostgroup,
            server: totals.pools.get(self.pool).map_or(String::new(), |pool| pool.server.clone()),
            since: self.held_since - skew,
            idle_since: self.charged_to - skew,
            transaction_began: self.transaction.as_ref().map(|it| it.began - skew),
            transaction_tag: self.transaction.as_ref().and_then(|it| it.owner.map(tag)),
            opening_tag: None,
            untagged,
            pins: pins.collect(),
            insert_countdown: self.pins.insert_countdown,
            lengths,
        }
    }
}

impl Transaction {
    /// Only their sums were stored, so the statements are laid end to end, up to `until`.
    fn steps(&self, until: Micros) -> Vec<(Window, Step)> {
        let Work { executing, idle_in_transaction, reads, writes, other_statements, .. } =
            self.work;
        let counts = [(Step::Other, other_statements), (Step::Read, reads), (Step::Write, writes)];
        let all = (reads + writes + other_statements).max(1) as Micros;
        let at = |index: Micros| until - executing + executing * index / all;
        let statements = counts.into_iter().flat_map(|(step, count)| (0..count).map(move |_| step));
        let statements =
            (0..).zip(statements).map(|(n, step)| (Window::new(at(n), at(n + 1)), step));
        [(Window::new(at(0) - idle_in_transaction, at(0)), Step::Idle)]
            .into_iter()
            .chain(statements)
            .collect()
    }
}
