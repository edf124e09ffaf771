//! The live sessions of one proxy, and their timers.

mod listed;
mod prefetch;
mod stories;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::clock::Held;
use super::connection::OpenHold;
use super::restart::Pauses;
use super::session::{Ending, Session};
use super::{Books, Call, Notice, RollCall, SessionKey, Verdict};
use crate::decode::AuditEvent;
use crate::settings::Settings;
use crate::time::{LONG_AGO, MILLISECOND, Micros, NEVER, SECOND};

/// Beyond this many, those that have been silent for longest are forgotten.
const MAX_SESSIONS: usize = 200_000;
/// Without an audit log no session is seen to end, so most of those that are kept are long gone.
const MAX_UNAUDITED_SESSIONS: usize = 20_000;
/// Of those that are charged no more, so many holders are spared in case they speak again.
const SILENT_HOLDERS_SPARED: usize = 2_000;
/// A session past the proxy's limits is kept this much longer, and charged only if it speaks again:
/// it may be running a statement, which is logged when it ends.
const LIMIT_LATENESS: Micros = 600 * SECOND;
/// A transaction that has spoken within this is in flow.
const IN_FLOW: Micros = 250 * MILLISECOND;
/// An audit log that has been silent this long, and misses a login, has stopped.
const AUDIT_SILENCE: Micros = 60 * SECOND;
/// A close has only milliseconds, so it can seem a little earlier than the last statement.
const CLOSE_PRECISION: Micros = 100 * MILLISECOND;

type Timers = BTreeSet<(Micros, SessionKey)>;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Boxed, since a hash table has room for up to three times its entries.
    session: Box<Session>,
    /// Its timer, which is never later than the next thing due, and may be earlier.
    wake_at: Micros,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sessions {
    /// Whether disconnects are logged.
    pub audited: bool,
    /// The time of the latest notice, and the highest id in any.
    audit_reach: (Micros, u64),
    entries: HashMap<SessionKey, Entry>,
    latest_by_id: HashMap<u64, SessionKey>,
    timers: Timers,
    pauses: Pauses,
    /// The sessions that the latest restart is thought to have ended.
    lost_in_restart: HashSet<SessionKey>,
    /// Two proxies' sessions are among these, so a repeated id proves nothing.
    mixed: bool,
    /// The process list that the log has yet to reach, and what the one before it showed.
    #[serde(skip)]
    roll_call: Option<RollCall>,
    #[serde(skip)]
    pub verdict: Option<Verdict>,
}

impl Sessions {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn last_seen(&self, key: SessionKey) -> Option<Micros> {
        let session = &self.entries.get(&key)?.session;
        session.has_spoken.then_some(session.last_seen)
    }

    pub fn holding(&self) -> Vec<SessionKey> {
        self.keys_by_silence(|session| !session.holds_nothing())
    }

    pub fn holds_anything(&self, key: SessionKey) -> bool {
        self.entries.get(&key).is_some_and(|entry| !entry.session.holds_nothing())
    }

    /// What is held, for a log that falls silent at `at`.
    pub fn held(&self, at: Micros) -> Held {
        let sessions = || self.entries.values().map(|entry| &*entry.session);
        let in_flow =
            |session: &&Session| session.in_transaction() && session.last_seen >= at - IN_FLOW;
        match sessions().filter(in_flow).count() {
            2.. => Held::TransactionsInFlow,
            _ if sessions().all(Session::holds_nothing) => Held::Nothing,
            _ => Held::Something,
        }
    }

    pub fn open_holds<'a>(
        &'a self,
        now: Micros,
        settings: &'a Settings,
    ) -> impl Iterator<Item = (OpenHold<'a>, bool)> + 'a {
        self.entries.iter().flat_map(move |(key, Entry { session, .. })| {
            let until = session.presumed_until(now, self.audited, settings);
            let alive = session.closed_at.is_none() && until == now;
            session.open_holds(key.thread_id, until, settings).map(move |hold| (hold, alive))
        })
    }

    pub fn call(&mut self, call: &mut Call, books: &mut Books) {
        let key = call.session;
        if let Some(roll_call) = &mut self.roll_call {
            let session = self.entries.get_mut(&key).map(|entry| &mut *entry.session);
            roll_call.before_call(call, session, books);
        }
        self.pauses.record(call.end, call.first_in_file);
        // The same id and address can come once more, as over a Unix socket after a restart.
        let is_past = |closed_at: &Micros| call.start > closed_at + CLOSE_PRECISION;
        let mut entry = self.entries.get_mut(&key);
        match entry.as_ref().map(|entry| entry.session.closed_at.filter(is_past)) {
            Some(None) => {}
            Some(Some(closed_at)) => {
                self.end(key, closed_at, Ending::Closed, books);
                self.admit(key, call.start, false, books);
                entry = self.entries.get_mut(&key);
            }
            None => {
                self.admit_without_login(call, books);
                entry = self.entries.get_mut(&key);
            }
        }
        let Some(entry) = entry else { return };
        let session = &mut entry.session;
        self.pauses.span(session.last_seen.min(call.start));
        if !session.has_spoken {
            let seen = &mut books.totals.observations;
            seen.sessions += 1;
            seen.sessions_joined_late += u64::from(!session.seen_from_start);
        }
        session.call(call, books);
        entry.arm(key, &mut self.timers, &books.settings);
    }

    /// Says whether the notice was of any use. `events_logged` says whether the events log had
    /// begun by its time. One that `is_late` can only add to a live session.
    pub fn notice(
        &mut self,
        notice: &Notice,
        events_logged: bool,
        is_late: bool,
        books: &mut Books,
    ) -> bool {
        let Notice { session: key, at, .. } = *notice;
        if !is_late {
            self.audited = true;
            self.audit_reach = (self.audit_reach.0.max(at), self.audit_reach.1.max(key.thread_id));
            self.pauses.record(at, notice.first_in_file);
        }
        if self.notice_of_known_session(notice, events_logged, books) {
            return true;
        }
        if is_late || notice.event != AuditEvent::Connect {
            return false;
        }
        if !self.mixed
            && let Some(before) = self.pauses.restart_before_login(key.thread_id, at)
        {
            self.restart(before, books);
        }
        self.admit(key, at, events_logged, books);
        true
    }

    /// Takes in a notice, however late it comes, if it fits a live session. Says whether it does.
    fn notice_of_known_session(
        &mut self,
        notice: &Notice,
        events_logged: bool,
        books: &mut Books,
    ) -> bool {
        let Notice { session: mut key, event, at, .. } = *notice;
        if event == AuditEvent::Close && !self.mixed && !self.entries.contains_key(&key) {
            key = self.latest_by_id.get(&key.thread_id).copied().unwrap_or(key);
        }
        let Some(Entry { session, .. }) = self.entries.get_mut(&key) else { return false };
        match event {
            AuditEvent::Connect if at <= session.last_seen => {
                if events_logged && !std::mem::replace(&mut session.seen_from_start, true) {
                    books.totals.observations.sessions_joined_late -= u64::from(session.has_spoken);
                }
            }
            AuditEvent::Close if at >= session.last_seen - CLOSE_PRECISION => {
                self.pauses.span(session.last_seen);
                session.closed_at.get_or_insert(at);
                self.arm(key, &books.settings);
            }
            _ => return false,
        }
        self.audited = true;
        true
    }

    /// Does what is due by `now`. Nothing from before it is still to come.
    pub fn advance(&mut self, now: Micros, books: &mut Books) {
        self.end_roll_call(now, books);
        self.run_timers(now, books);
    }

    /// Sets every timer anew, for settings that have changed.
    pub fn rearm(&mut self, settings: &Settings) {
        let keys: Vec<_> = self.entries.keys().copied().collect();
        keys.into_iter().for_each(|key| self.arm(key, settings));
    }

    /// The records after `at` are lost, so nothing is known of any session any more.
    pub fn lose_track(&mut self, at: Micros, books: &mut Books) {
        for key in self.keys_by_silence(|_| true) {
            self.end(key, at, Ending::Vanished, books);
        }
    }

    fn run_timers(&mut self, now: Micros, books: &mut Books) {
        while let Some(&(at, key)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.timers.pop_first();
            let Some(Entry { session, wake_at }) = self.entries.get_mut(&key) else { continue };
            *wake_at = NEVER;
            if let Some(closed_at) = session.closed_at.filter(|&closed_at| closed_at <= at) {
                self.end(key, closed_at, Ending::Closed, books);
            } else if session.limit(&books.settings) + LIMIT_LATENESS <= at {
                self.end(key, at, Ending::Vanished, books);
            } else {
                session.lapse(at, self.audited, books);
                self.arm(key, &books.settings);
            }
        }
    }

    pub fn finish(&mut self, log_end: Micros, books: &mut Books) {
        self.advance(log_end, books);
        for key in self.keys_by_silence(|_| true) {
            self.end(key, log_end, Ending::LogEnded, books);
        }
    }

    /// Starts a session that is first seen by a statement.
    fn admit_without_login(&mut self, call: &Call, books: &mut Books) {
        let (last_notice, highest_id) = self.audit_reach;
        let login_missed = highest_id > 0 && call.session.thread_id > highest_id;
        if login_missed && call.start - last_notice >= AUDIT_SILENCE {
            self.audited = false;
        }
        if self.lost_in_restart.contains(&call.session) {
            // It lives, so the id that seemed to come round again was another proxy's.
            self.lost_in_restart.clear();
            books.totals.observations.restarts -= 1;
            (self.mixed, books.totals.observations.mixed_proxies) = (true, true);
        }
        self.admit(call.session, call.start, false, books);
    }

    /// Starts a session. Its id in use by another shows a restart, or a second proxy.
    fn admit(&mut self, key: SessionKey, at: Micros, mut seen_from_start: bool, books: &mut Books) {
        let holder = self.latest_by_id.get(&key.thread_id).copied();
        let holder = holder.filter(|holder| *holder == key || !self.mixed);
        if let Some((holder, entry)) = holder.and_then(|key| Some((key, self.entries.get(&key)?))) {
            let Session { last_seen, has_spoken, closed_at, .. } = *entry.session;
            if !has_spoken && closed_at.is_none() && holder != key {
                // The two logs write the client's address differently.
                seen_from_start |= entry.session.seen_from_start;
                self.remove(holder);
            } else if let Some(before) = self.pauses.restart_since(last_seen) {
                self.restart(before, books);
            } else if holder != key {
                self.mixed = true;
                books.totals.observations.mixed_proxies = true;
            }
            self.end(key, at, Ending::Vanished, books);
        }
        let limit = if self.audited { MAX_SESSIONS } else { MAX_UNAUDITED_SESSIONS };
        if self.entries.len() >= limit {
            self.evict(limit - limit / 4, at, books);
        }
        self.lost_in_restart.remove(&key);
        self.pauses.saw_id(key.thread_id);
        self.latest_by_id.insert(key.thread_id, key);
        let session = Box::new(Session::new(at, seen_from_start));
        self.entries.insert(key, Entry { session, wake_at: NEVER });
        self.arm(key, &books.settings);
    }

    /// Ends the sessions that were there at `before`, the last moment of the earlier run.
    fn restart(&mut self, before: Micros, books: &mut Books) {
        books.totals.observations.restarts += 1;
        let lost = self.keys_by_silence(|session| session.last_seen <= before);
        self.lost_in_restart = lost.iter().copied().collect();
        for key in lost {
            self.end(key, before, Ending::Vanished, books);
        }
    }

    fn evict(&mut self, keep: usize, now: Micros, books: &mut Books) {
        let is_presumed_gone = |session: &Session| {
            !session.holds_nothing()
                && session.presumed_until(now, self.audited, &books.settings) < now
        };
        let gone = self.keys_by_silence(is_presumed_gone);
        let (surplus, spared) = gone.split_at(gone.len().saturating_sub(SILENT_HOLDERS_SPARED));
        let idle = self.keys_by_silence(Session::holds_nothing);
        let holding = self.keys_by_silence(|s| !s.holds_nothing() && !is_presumed_gone(s));
        let mut keys = [surplus, &idle, spared, &holding].concat();
        keys.truncate(surplus.len().max(keys.len() - keep));
        for key in keys {
            books.totals.observations.evicted_sessions += u64::from(self.holds_anything(key));
            self.end(key, now, Ending::Vanished, books);
        }
    }

    /// Longest silent first. The order also keeps results independent of the hash table's.
    fn keys_by_silence(&self, wanted: impl Fn(&Session) -> bool) -> Vec<SessionKey> {
        let entries = self.entries.iter().filter(|(_, entry)| wanted(&entry.session));
        let mut keys: Vec<_> =
            entries.map(|(key, entry)| (entry.session.last_seen, *key)).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    /// Ends a session at `at`, or earlier if it is known or presumed to have ended by then.
    fn end(&mut self, key: SessionKey, at: Micros, ending: Ending, books: &mut Books) {
        let Some(session) = self.remove(key) else { return };
        let until = session.presumed_until(at, self.audited, &books.settings).min(at);
        let ending = match session.closed_at {
            Some(closed_at) if closed_at <= at => Ending::Closed,
            _ if until < at => Ending::Vanished,
            _ => ending,
        };
        let silent = !session.has_spoken && session.seen_from_start && ending == Ending::Closed;
        books.totals.observations.silent_sessions += u64::from(silent);
        session.end(until, ending, books);
    }

    fn remove(&mut self, key: SessionKey) -> Option<Session> {
        let entry = self.entries.remove(&key)?;
        self.timers.remove(&(entry.wake_at, key));
        if self.latest_by_id.get(&key.thread_id) == Some(&key) {
            self.latest_by_id.remove(&key.thread_id);
        }
        Some(*entry.session)
    }

    fn arm(&mut self, key: SessionKey, settings: &Settings) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.arm(key, &mut self.timers, settings);
        }
    }
}

impl Entry {
    /// Most statements only put the next thing off, and leave the timer alone.
    fn arm(&mut self, key: SessionKey, timers: &mut Timers, settings: &Settings) {
        let Self { session, wake_at } = self;
        let end = session.closed_at.unwrap_or_else(|| session.limit(settings) + LIMIT_LATENESS);
        let due = session.next_lapse(settings).map_or(end, |lapse| lapse.min(end)).max(LONG_AGO);
        if due < *wake_at {
            timers.remove(&(*wake_at, key));
            timers.insert((due, key));
            *wake_at = due;
        }
    }
}
