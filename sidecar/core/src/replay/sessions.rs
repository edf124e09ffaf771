//! The live sessions of one side of one proxy, and their timers.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::context::Context;
use super::restart::Pauses;
use super::session::{Ending, Session};
use crate::event::{Audit, AuditKind, SessionKey, Statement};
use crate::settings::Settings;
use crate::time::{LONG_AGO, MILLISECOND, Micros, NEVER, SECOND};

/// The proxy looks for sessions that are past a time limit about once a second.
const LIMIT_LATENESS: Micros = 2 * SECOND;
/// So many statements have their sessions fetched together.
pub(crate) const PREFETCHED: usize = 16;
/// So many stay in the processor's cache.
const FEW_SESSIONS: usize = 500;
/// Beyond this many, those that have been silent for longest are forgotten.
const MOST_SESSIONS: usize = 300_000;
/// Without an audit log no session is seen to end, so most of those that are kept are long gone.
const MOST_UNAUDITED_SESSIONS: usize = 20_000;
/// Of those that are charged no more, so many holders are spared in case they speak again.
const SILENT_HOLDERS_SPARED: usize = 2_000;
/// An audit log that has been silent this long, and misses a login, has stopped.
const AUDIT_SILENCE: Micros = 60 * SECOND;
/// A close that is this much before its session's last statement is of an earlier session.
const CLOSE_PRECISION: Micros = 100 * MILLISECOND;
/// A session that connected at most this long before the first logged statement has sent none.
const LOGIN_TO_STATEMENT: Micros = 2 * SECOND;

#[derive(Clone, Default)]
pub(super) struct Sessions {
    /// Whether disconnects are logged.
    pub is_audited: bool,
    /// Whether snapshots show who has left, so that no dead session is kept.
    pub are_listed: bool,
    /// A copy of the replay, as for a checkpoint, shares each session until it changes that.
    pub all: HashMap<SessionKey, Rc<Session>>,
    pub latest_by_id: HashMap<u64, SessionKey>,
    pub pauses: Pauses,
    /// The time of the latest audit record, and the highest id in any.
    audit_reach: (Micros, u64),
    timers: BTreeSet<(Micros, SessionKey)>,
    /// No timer is earlier. It is asked far more often than one is due.
    pub next_timer: Micros,
    /// Those that began with a statement, and have not been counted as older than the log.
    without_login: Vec<SessionKey>,
    /// The sessions that the latest restart is thought to have ended.
    lost_in_restart: HashSet<SessionKey>,
    /// Two proxies' sessions are among these, so a repeated id proves nothing.
    are_mixed: bool,
}

impl Sessions {
    /// Reads the sessions of these statements into the processor's cache. Among thousands, each
    /// statement's is in memory only, and these reads overlap where those of the replay cannot.
    #[inline]
    pub fn prefetch(&self, statements: &[Statement]) {
        if self.all.len() < FEW_SESSIONS {
            return;
        }
        let found = statements.iter().filter_map(|it| self.all.get(&it.session));
        let sessions: SmallVec<[_; PREFETCHED]> = found.collect();
        // The fields are spread over each one's cache lines.
        for it in &sessions {
            black_box((Rc::strong_count(it), it.last_seen, it.wake_at, it.has_spoken));
        }
        for it in sessions.iter().flat_map(|it| &it.connections) {
            let last_span = it.spans.last().map(|span| span.time.until);
            black_box((it.idle_since, it.in_transaction(), it.is_new, last_span));
        }
    }

    #[inline]
    pub fn run(&mut self, statement: &mut Statement, context: &mut Context) {
        let key = statement.session;
        self.pauses.record(statement.end, statement.is_first_in_file);
        let mut found = self.all.get_mut(&key);
        if found.is_none() {
            self.admit_without_login(statement, context);
            found = self.all.get_mut(&key);
        }
        let Some(session) = found.map(Rc::make_mut) else { return };
        self.pauses.span(session.last_seen.min(statement.start));
        context.counts().sessions += u64::from(!session.has_spoken);
        if !session.seen_from_start
            && !session.has_spoken
            && self.without_login.len() < MOST_SESSIONS
        {
            self.without_login.push(key);
        }
        session.run(statement, context);
        let due = session.due(&context.settings);
        if due < session.wake_at {
            self.arm(key, &context.settings);
        }
    }

    /// `first_statement` is when the statements begin, once that is known.
    pub fn audit(
        &mut self,
        audit: &Audit,
        now: Micros,
        first_statement: Option<Micros>,
        context: &mut Context,
    ) {
        let Audit { session: mut key, kind, at, .. } = *audit;
        let is_logged_from_start =
            first_statement.is_some_and(|first| at >= first - LOGIN_TO_STATEMENT);
        let is_timely = at >= now - 5 * SECOND;
        if is_timely {
            self.is_audited = true;
            self.audit_reach = (self.audit_reach.0.max(at), self.audit_reach.1.max(key.id));
            self.pauses.record(at, audit.is_first_in_file);
        }
        // The two logs can write the client's address differently.
        if kind != AuditKind::Connect && !self.are_mixed && !self.all.contains_key(&key) {
            key = self.latest_by_id.get(&key.id).copied().unwrap_or(key);
        }
        match (kind, self.all.get_mut(&key).map(Rc::make_mut)) {
            (AuditKind::Connect, Some(session)) if at <= session.last_alive() => {
                session.seen_from_start |= is_logged_from_start;
            }
            (AuditKind::Connect, _) if is_timely => {
                if !self.are_mixed
                    && let Some(before) = self.pauses.restart_before_login(key.id, at)
                {
                    self.restart(before, context);
                }
                self.admit(key, at, is_logged_from_start, context);
            }
            (AuditKind::Quit, Some(session)) => session.has_quit = true,
            (AuditKind::Close, Some(session)) if at >= session.last_seen - CLOSE_PRECISION => {
                self.pauses.span(session.last_seen);
                self.is_audited = true;
                self.end(key, at, Ending::Closed, context);
            }
            _ => {}
        }
    }

    /// Does what is due by `now`.
    #[inline]
    pub fn advance(&mut self, now: Micros, context: &mut Context) {
        while self.next_timer <= now {
            let Some(&(at, key)) = self.timers.first().filter(|(at, _)| *at <= now) else {
                self.next_timer = self.timers.first().map_or(NEVER, |(at, _)| *at);
                return;
            };
            self.timers.pop_first();
            let Some(session) = self.all.get_mut(&key).map(Rc::make_mut) else { continue };
            session.wake_at = NEVER;
            if session.forgotten_at(&context.settings) <= at {
                self.end(key, at, Ending::Vanished, context);
            } else {
                session.wake(at, self.is_audited, context);
                self.arm(key, &context.settings);
            }
        }
    }

    /// Sets the session's timer, unless it is set for earlier: most statements only put the next
    /// thing off.
    pub fn arm(&mut self, key: SessionKey, settings: &Settings) {
        let Some(session) = self.all.get_mut(&key).map(Rc::make_mut) else { return };
        let due = session.due(settings).max(LONG_AGO);
        if due < session.wake_at {
            self.timers.remove(&(session.wake_at, key));
            self.timers.insert((due, key));
            (session.wake_at, self.next_timer) = (due, self.next_timer.min(due));
        }
    }

    /// Sets every timer anew, after the settings or the clock have changed.
    pub fn rearm(&mut self, settings: &Settings) {
        self.timers.clear();
        self.all.values_mut().map(Rc::make_mut).for_each(|session| session.wake_at = NEVER);
        self.by_silence(|_| true).into_iter().for_each(|key| self.arm(key, settings));
    }

    /// The times of earlier records say nothing of later ones.
    pub fn clock_stepped(&mut self) {
        let highest_id = std::mem::take(&mut self.pauses).highest_id;
        self.pauses.saw_id(highest_id);
        self.audit_reach = (0, 0);
    }

    /// Every log has been read up to now, so a session whose login has not come has none in them.
    pub fn count_late(&mut self, context: &mut Context) {
        for key in self.without_login.drain(..) {
            self.all
                .get_mut(&key)
                .filter(|it| !it.seen_from_start)
                .into_iter()
                .for_each(|it| count_late(Rc::make_mut(it), context));
        }
    }

    pub fn end_all(&mut self, at: Micros, ending: Ending, context: &mut Context) {
        self.by_silence(|_| true).into_iter().for_each(|key| self.end(key, at, ending, context));
    }

    /// Ends a session at `at`, or earlier if it is presumed to have been gone by then.
    pub fn end(&mut self, key: SessionKey, at: Micros, mut ending: Ending, context: &mut Context) {
        let Some(mut session) = self.remove(key) else { return };
        let until = match ending {
            Ending::Closed if at <= session.limit(&context.settings) + LIMIT_LATENESS => at,
            _ => session.presumed_until(
                at,
                self.is_audited || ending == Ending::Closed,
                &context.settings,
            ),
        };
        if until < at && ending != Ending::Closed {
            ending = Ending::Vanished;
            let outlasts = |lapse: Option<Micros>| lapse.is_none_or(|lapse| lapse > until);
            let cut_off =
                session.connections.iter().filter(|it| outlasts(it.lapses_at(&context.settings)));
            context.counts().holds_cut_off +=
                if self.is_audited { 0 } else { cut_off.count() as u64 };
        }
        if session.has_spoken && !session.seen_from_start {
            count_late(&mut session, context);
        }
        let is_silent = !session.has_spoken && session.seen_from_start && ending == Ending::Closed;
        context.counts().silent_sessions += u64::from(is_silent && session.listed.is_none());
        session.end(until, ending, context);
    }

    /// Longest silent first. The order also keeps results independent of the hash table's.
    pub fn by_silence(&self, is_wanted: impl Fn(&Session) -> bool) -> Vec<SessionKey> {
        let wanted = self.all.iter().filter(|(_, session)| is_wanted(session));
        let mut keys: Vec<_> = wanted.map(|(key, session)| (session.last_seen, *key)).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    /// Starts a session that is first seen by a statement.
    fn admit_without_login(&mut self, statement: &Statement, context: &mut Context) {
        let (last_record, highest_id) = self.audit_reach;
        let is_missed = highest_id > 0 && statement.session.id > highest_id;
        self.is_audited &= !(is_missed && statement.start - last_record >= AUDIT_SILENCE);
        if self.lost_in_restart.contains(&statement.session) {
            // It lives, so the id that seemed to come round again was another proxy's.
            self.lost_in_restart.clear();
            self.mix(context);
        }
        self.admit(statement.session, statement.start, false, context);
    }

    /// Starts a session. Its id in use by another shows a restart, or a second proxy.
    pub fn admit(
        &mut self,
        key: SessionKey,
        at: Micros,
        seen_from_start: bool,
        context: &mut Context,
    ) {
        let rival =
            self.latest_by_id.get(&key.id).copied().filter(|it| *it == key || !self.are_mixed);
        if let Some((rival, session)) = rival.and_then(|it| Some((it, self.all.get(&it)?))) {
            if !session.has_spoken && rival != key {
                // The sources write the client's address differently.
                return self
                    .remove(rival)
                    .into_iter()
                    .for_each(|it| self.insert(key, it, &context.settings));
            } else if let Some(before) = self.pauses.restart_since(session.last_seen) {
                self.restart(before, context);
            } else if rival != key {
                self.mix(context);
            }
            self.end(key, at, Ending::Vanished, context);
        }
        let most = if self.is_audited || self.are_listed {
            MOST_SESSIONS
        } else {
            MOST_UNAUDITED_SESSIONS
        };
        if self.all.len() >= most {
            self.evict(most - most / 4, at, context);
        }
        self.lost_in_restart.remove(&key);
        self.insert(key, Session::new(key.id, at, seen_from_start, context), &context.settings);
    }

    pub fn insert(&mut self, key: SessionKey, mut session: Session, settings: &Settings) {
        session.wake_at = NEVER;
        self.pauses.saw_id(key.id);
        self.latest_by_id.insert(key.id, key);
        self.all.insert(key, Rc::new(session));
        self.arm(key, settings);
    }

    fn mix(&mut self, context: &mut Context) {
        self.are_mixed = true;
        context.counts().sessions_of_another_proxy += 1;
    }

    /// Ends the sessions that were there at `before`, the last moment of the earlier run.
    fn restart(&mut self, before: Micros, context: &mut Context) {
        context.counts().restarts += 1;
        let lost = self.by_silence(|session| session.last_seen <= before);
        self.lost_in_restart = lost.iter().copied().collect();
        lost.into_iter().for_each(|key| self.end(key, before, Ending::Vanished, context));
        context.forgotten_at = self.pauses.latest();
    }

    fn evict(&mut self, keep: usize, now: Micros, context: &mut Context) {
        let is_presumed_gone = |session: &Session| {
            session.holds_anything()
                && session.presumed_until(now, self.is_audited, &context.settings) < now
        };
        let gone = self.by_silence(is_presumed_gone);
        let (surplus, spared) = gone.split_at(gone.len().saturating_sub(SILENT_HOLDERS_SPARED));
        let idle = self.by_silence(|session| !session.holds_anything());
        let holding =
            self.by_silence(|session| session.holds_anything() && !is_presumed_gone(session));
        let mut keys = [surplus, &idle, spared, &holding].concat();
        keys.truncate(surplus.len().max(keys.len() - keep));
        for key in keys {
            let holds = self.all.get(&key).is_some_and(|session| session.holds_anything());
            context.counts().evicted_sessions += u64::from(holds);
            self.end(key, now, Ending::Vanished, context);
        }
        context.forgotten_at = now;
    }

    fn remove(&mut self, key: SessionKey) -> Option<Session> {
        let session = self.all.remove(&key)?;
        self.timers.remove(&(session.wake_at, key));
        if self.latest_by_id.get(&key.id) == Some(&key) {
            self.latest_by_id.remove(&key.id);
        }
        Some(Rc::unwrap_or_clone(session))
    }
}

/// Not at its first statement, since its login can be written later than that.
fn count_late(session: &mut Session, context: &mut Context) {
    context.counts().sessions_joined_late +=
        u64::from(!std::mem::replace(&mut session.is_counted_late, true));
}
