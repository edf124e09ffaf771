//! Works out when each backend connection was attached, to whom and why, by replaying the proxy's
//! own rules on its events.
//!
//! [`Replay`] hands each event to its session. A session has one connection for each hostgroup that
//! it is attached to, and a connection is the state machine: a transaction or none, and a set of pins.

mod checkpoint;
mod connection;
mod context;
mod delays;
mod inferred;
mod older;
mod open;
mod output;
mod pins;
mod restart;
mod sampler;
mod session;
mod sessions;
mod snapshot;
mod transactions;

use std::rc::Rc;

pub(crate) use self::connection::SEGMENT_AGE;
use self::context::Context;
use self::delays::Delays;
pub(crate) use self::output::{LockWait, Nature, PoolChange, Replayed, Request};
use self::sampler::Sampler;
pub use self::session::UNAUDITED_SILENCE;
use self::session::{Ending, Session};
pub(crate) use self::sessions::PREFETCHED;
use self::sessions::Sessions;
use self::snapshot::Identity;
pub use self::snapshot::SnapshotSummary;
use crate::dialect::Side;
use crate::event::{Audit, Event, SessionKey, Snapshot, Statement};
use crate::evidence::Fault;
use crate::order::Ordered;
use crate::pool::Hostgroup;
use crate::settings::Settings;
use crate::time::{LONG_AGO, MILLISECOND, Micros, NEVER, SECOND, Window};

/// A transaction that has spoken within this is in flow. Several do not all stop at once.
const IN_FLOW: Micros = 250 * MILLISECOND;
/// So many statements do not end without any client sending another, unless the log was cut by
/// start time.
const STRAGGLERS: u32 = 16;
/// An audit log that begins this long after the statements end is of some other time.
const UNRELATED: Micros = 300 * SECOND;
/// The first snapshot waits for the settings and the backends, and so comes after the first statements.
const FIRST_SNAPSHOT_DELAY: Micros = SECOND;
/// A snapshot stands for no longer than this, when it is the only source.
const LONGEST_SAMPLE: Micros = 60 * SECOND;

#[derive(Clone)]
pub(crate) struct Replay {
    /// The proxy and the side, with no id.
    side: Hostgroup,
    /// Only statements inside it count as selected.
    window: Window,
    context: Context,
    sessions: Sessions,
    sampler: Sampler,
    /// The time that it has come to.
    now: Micros,
    /// From the end of the first statement to that of the latest.
    statements: Option<Window>,
    /// The latest start of a statement, and how many older ones have ended since.
    latest_start: (Micros, u32),
    /// The time that has been observed and not given out. `None` while the proxy is not observed.
    observed: Option<Window>,
    observed_since: Micros,
    /// Audit records from before any statement. What they say depends on when those begin.
    first_logins: Vec<Audit>,
    has_audit_records: bool,
    has_new_statements: bool,
    /// Once the statements have ended: the sessions that may still hold something.
    last_holders: Option<Vec<SessionKey>>,
    identity: Identity,
    first_snapshot: Micros,
    last_snapshot: Option<SnapshotSummary>,
}

impl Replay {
    pub fn new(proxy: Rc<str>, side: Side, settings: Rc<Settings>, window: Window) -> Self {
        let context = Context {
            dialect: side.dialect(),
            settings,
            known_since: LONG_AGO,
            forgotten_at: LONG_AGO,
            holds: 0,
            delays: Delays::default(),
            out: Replayed::default(),
        };
        Self {
            side: Hostgroup { proxy, side, id: None },
            window,
            context,
            sessions: Sessions::default(),
            sampler: Sampler::default(),
            now: LONG_AGO,
            statements: None,
            latest_start: (LONG_AGO, 0),
            observed: None,
            observed_since: LONG_AGO,
            first_logins: Vec::new(),
            has_audit_records: false,
            has_new_statements: false,
            last_holders: None,
            identity: Identity::default(),
            first_snapshot: NEVER,
            last_snapshot: None,
        }
    }

    pub fn now(&self) -> Micros {
        self.now
    }

    pub fn known_since(&self) -> Micros {
        self.context.known_since
    }

    /// When the proxy began to be observed, since it last was not. Long ago after a checkpoint.
    pub fn observed_since(&self) -> Micros {
        self.observed_since
    }

    /// Gives out the open segments, whatever their age.
    pub fn give_out_open_segments(&mut self) {
        for key in self.sessions.by_silence(Session::has_unsettled_time) {
            let Some(session) = self.sessions.all.get_mut(&key).map(Rc::make_mut) else { continue };
            session.older.give_out(&mut self.context);
            session.connections.iter_mut().for_each(|it| it.cut(NEVER - 1, &mut self.context));
        }
    }

    pub fn settings(&self) -> &Rc<Settings> {
        &self.context.settings
    }

    pub fn session_count(&self) -> usize {
        self.sessions.all.len()
    }

    pub fn last_snapshot(&self) -> Option<&SnapshotSummary> {
        self.last_snapshot.as_ref()
    }

    /// There is an audit log, which may have no record yet.
    pub fn expect_audit(&mut self) {
        self.sessions.is_audited |= !self.has_audit_records;
    }

    /// A snapshot of this time is on its way.
    pub fn expect_snapshot(&mut self, at: Micros) {
        self.first_snapshot = self.first_snapshot.min(at);
    }

    /// How many segments wait to be taken.
    pub fn backlog(&self) -> usize {
        self.context.out.segments.len()
    }

    /// What has been replayed since it was last asked for.
    pub fn take(&mut self) -> Replayed {
        self.give_out_observed();
        let next = self.context.out.with_room_for_as_much();
        std::mem::replace(&mut self.context.out, next)
    }

    #[inline]
    pub fn step(&mut self, next: Ordered) {
        match next {
            Ordered::Event(Event::Statement(mut statement)) => self.statement(&mut statement),
            Ordered::Event(Event::Audit(audit)) => self.audit(&audit),
            Ordered::Event(Event::Snapshot(snapshot)) => self.snapshot(&snapshot),
            Ordered::Event(Event::Settings(_, settings)) => {
                self.sessions.rearm(&settings);
                self.context.settings = settings;
            }
            Ordered::Event(Event::Lost(_) | Event::Gone(_)) => self.stop(Ending::Vanished),
            Ordered::ClockStep(by) => self.clock_step(by),
            Ordered::Silence(location) if self.holds_anything() => {
                self.context.out.evidence.fault(Fault::Silence, location.as_ref());
            }
            Ordered::Silence(_) => {}
            Ordered::StatementsEnded(audit) => self.statements_ended(audit),
        }
    }

    /// Lets time pass, unless the proxy is not observed.
    #[inline]
    pub fn pass_to(&mut self, now: Micros) {
        if self.observed.is_some() && now > self.now {
            self.advance(now);
        }
    }

    /// Nothing happens by itself before this time.
    pub fn next_timer(&self) -> Micros {
        self.sessions.next_timer
    }

    /// The sessions that [`Self::finish`] would end, in that order.
    pub fn sessions_left(&self) -> Vec<SessionKey> {
        self.sessions.by_silence(|_| self.observed.is_some())
    }

    /// Ends one of those ahead of the rest.
    pub fn end_session(&mut self, key: SessionKey) {
        let Some(observed) = self.observed else { return };
        self.sessions.end(key, observed.until, Ending::SourcesEnded, &mut self.context);
    }

    /// The sources have ended. Whatever is still open is charged up to their last record.
    pub fn finish(&mut self) {
        self.count_what_is_missing();
        self.stop(Ending::SourcesEnded);
    }

    fn holds_anything(&self) -> bool {
        self.sessions.all.values().any(|session| session.holds_anything())
    }

    #[inline]
    fn advance(&mut self, now: Micros) {
        self.now = now;
        self.sessions.advance(now, &mut self.context);
    }

    /// A source has shown the proxy at this time.
    #[inline]
    fn observe(&mut self, at: Micros) {
        match &mut self.observed {
            Some(observed) => observed.until = observed.until.max(at),
            None => {
                (self.observed, self.observed_since, self.context.known_since) =
                    (Some(Window::new(at, at)), at, at)
            }
        }
    }

    fn give_out_observed(&mut self) {
        if let Some(observed) = self
            .observed
            .as_mut()
            .filter(|it| it.length() > 0 || it.since == self.context.known_since)
        {
            self.context.out.covered.push((Rc::clone(&self.side.proxy), *observed));
            observed.since = observed.until;
        }
    }

    /// See [`Sessions::prefetch`].
    #[inline]
    pub fn prefetch(&self, statements: &[Statement]) {
        self.sessions.prefetch(statements);
    }

    #[inline]
    pub fn statement(&mut self, statement: &mut Statement) {
        self.observe(statement.end);
        let first = self.statements.map_or(statement.end, |it| it.since);
        self.statements = Some(Window::new(
            first,
            self.statements.map_or(first, |it| it.until).max(statement.end),
        ));
        if !self.first_logins.is_empty() {
            self.replay_first_logins();
        }
        let (start, stragglers) = self.latest_start;
        self.latest_start =
            if statement.start > start { (statement.start, 0) } else { (start, stragglers + 1) };
        if statement.end >= self.first_snapshot - FIRST_SNAPSHOT_DELAY {
            // The snapshots' holds count from when they began to be taken, so these must too.
            statement.start = statement.start.max(self.context.known_since.min(statement.end));
        }
        let is_filtered_out = statement.tag.as_ref().is_some_and(|it| it.is_filtered_out());
        let Context { settings, out, .. } = &mut self.context;
        let counts = &mut out.evidence.counts;
        counts.selected_events +=
            u64::from(self.window.contains(statement.end) && !is_filtered_out);
        counts.filtered_out += u64::from(is_filtered_out);
        counts.under_assumed_settings += u64::from(!settings.is_given);
        counts.under_partial_logging += u64::from(settings.logs_partially());
        counts.under_unfollowed_rules += u64::from(settings.has_unfollowed_rules());
        self.has_new_statements = true;
        self.advance(statement.end);
        self.sessions.run(statement, &mut self.context);
    }

    /// Notes what the statements so far have lacked. That is known only once every log has been read
    /// up to them: a stream can have its audit log last.
    pub fn count_what_is_missing(&mut self) {
        self.sessions.count_late(&mut self.context);
        if !std::mem::take(&mut self.has_new_statements)
            || self.sessions.is_audited
            || self.sessions.are_listed
        {
            return;
        }
        let evidence = &mut self.context.out.evidence;
        evidence.counts.unaudited += 1;
        if evidence.unaudited_proxies.is_empty() {
            evidence.unaudited_proxies.insert(self.side.proxy.to_string());
        }
    }

    fn audit(&mut self, audit: &Audit) {
        /// Logins from before the first statement matter only if they are just before it.
        const MOST_FIRST_LOGINS: usize = 20_000;
        let Some(statements) = self.statements else {
            if self.first_logins.len() == MOST_FIRST_LOGINS {
                self.first_logins.drain(..MOST_FIRST_LOGINS / 2);
            }
            return self.first_logins.push(*audit);
        };
        if self.last_holders.is_some() && self.observed.is_none() {
            return;
        }
        self.has_audit_records = true;
        if let Some(holders) = &mut self.last_holders {
            // Time goes on while something is held, and not for every later login.
            while holders
                .pop_if(|key| !self.sessions.all.get(key).is_some_and(|it| it.holds_anything()))
                .is_some()
            {}
            if !holders.is_empty() {
                self.observe(audit.at);
                self.advance(audit.at.max(self.now));
            }
        }
        self.sessions.audit(
            audit,
            self.now.min(statements.until),
            Some(statements.since),
            &mut self.context,
        );
    }

    fn replay_first_logins(&mut self) {
        self.has_audit_records = true;
        for audit in std::mem::take(&mut self.first_logins) {
            self.sessions.audit(
                &audit,
                audit.at,
                self.statements.map(|it| it.since),
                &mut self.context,
            );
        }
    }

    fn snapshot(&mut self, snapshot: &Snapshot) {
        let at = snapshot.taken.until;
        self.identity.check(snapshot, &self.sessions);
        if self.identity == Identity::Other && !snapshot.is_only_source {
            self.context.counts().snapshots_of_another_proxy += 1;
            self.last_snapshot =
                Some(SnapshotSummary { at, is_other_proxy: true, ..SnapshotSummary::default() });
            return;
        }
        let previous = self
            .last_snapshot
            .as_ref()
            .filter(|_| self.observed.is_some())
            .map_or(LONG_AGO, |last| last.at);
        if snapshot.is_only_source
            && (at - previous > LONGEST_SAMPLE || !self.sessions.all.is_empty())
        {
            self.stop(Ending::Vanished);
        }
        self.observe(at);
        self.advance(at);
        self.context.counts().snapshots += 1;
        let listed = snapshot.sessions.iter().map(|row| row.session.id).collect();
        if snapshot.is_only_source {
            // A side with no clients has nothing that sampling could miss.
            self.context.counts().samples += u64::from(!snapshot.sessions.is_empty());
            let period = Window::new(previous.max(self.context.known_since).min(at), at);
            self.sampler.sample(snapshot, period, &mut self.context);
        } else {
            self.sampler.end(&mut self.context);
            snapshot::apply(
                snapshot,
                &listed,
                previous,
                self.identity,
                &mut self.sessions,
                &mut self.context,
            );
        }
        self.last_snapshot = Some(snapshot::summarise(
            snapshot,
            &listed,
            previous,
            &self.sessions,
            &mut self.context,
        ));
    }

    /// Ends every session at the last moment at which the proxy was observed.
    fn stop(&mut self, ending: Ending) {
        self.give_out_observed();
        let Some(observed) = self.observed.take() else { return };
        self.sampler.end(&mut self.context);
        self.sessions.end_all(observed.until, ending, &mut self.context);
    }

    fn clock_step(&mut self, by: Micros) {
        self.give_out_observed();
        self.sessions.all.values_mut().map(Rc::make_mut).for_each(|session| session.shift(by));
        self.observed_since = LONG_AGO;
        self.sessions.rearm(&self.context.settings);
        self.sessions.clock_stepped();
        let shifted = |it: Window| Window::new(it.since + by, it.until + by);
        (self.observed, self.statements) =
            (self.observed.map(shifted), self.statements.map(shifted));
        self.context.known_since += by;
        self.context.forgotten_at += by;
        self.first_snapshot += by;
        (self.now, self.latest_start) = (self.now + by, (LONG_AGO, 0));
    }

    /// Decides how far the rest of the audit log counts.
    fn statements_ended(&mut self, audit: Option<Window>) {
        let Some(last) = self.statements.map(|statements| statements.until) else { return };
        self.last_holders = Some(self.sessions.by_silence(Session::holds_anything));
        let (latest_start, stragglers) = self.latest_start;
        let at = if stragglers >= STRAGGLERS { latest_start } else { last };
        let in_flow = self
            .sessions
            .all
            .values()
            .filter(|it| it.in_transaction() && it.last_seen >= at - IN_FLOW);
        let is_cut = in_flow.count() >= 2 && (at < last || self.context.holds >= 100);
        let audit = audit.unwrap_or(Window::new(NEVER, LONG_AGO));
        if !self.has_audit_records && audit.since < NEVER && audit.since > last + UNRELATED {
            self.sessions.is_audited = false;
            self.finish();
        } else if is_cut && (at < last || audit.until > last + 3 * SECOND / 2) {
            self.context.counts().stopped_early += u64::from(audit.until > last + 3 * SECOND / 2);
            self.sessions.end_all(at, Ending::SourcesEnded, &mut self.context);
            self.finish();
        }
    }
}
