//! One ProxySQL: brings its two logs into step.

use serde::{Deserialize, Serialize};

use super::clock::{Clock, Held, JUMP};
use super::connection::OpenHold;
use super::notices::Notices;
use super::sessions::Sessions;
use super::{Books, Call, Notice, RollCall, Running, SessionKey, Step, Verdict};
use crate::settings::Settings;
use crate::time::{LONG_AGO, Micros, NEVER, SECOND};
use crate::totals::{GroupId, PoolId};
use crate::wait::HORIZON;

/// So many statements do not end without any client sending another, unless the log was cut by
/// start time.
const STRAGGLERS: u32 = 16;
/// An audit log that begins this long after the events log ends is of some other time.
const UNRELATED: Micros = 300 * SECOND;
/// So many steps of the clock are remembered, to give a report's period in the log's own time.
const MAX_STEPS: usize = 1000;
/// A session that connected at most this long before the first logged statement has sent none.
const LOGIN_TO_STATEMENT: Micros = 2 * SECOND;

#[derive(Serialize, Deserialize)]
pub(crate) struct Proxy {
    index: usize,
    clock: Clock,
    sessions: Sessions,
    notices: Notices,
    /// Whether any notice has been due.
    has_noticed: bool,
    /// From its first record to its last, on the steady clock.
    span: Option<(Micros, Micros)>,
    /// When the clock was stepped, and the skew until then.
    steps: Vec<(Micros, Micros)>,
    /// The latest start of a statement, and how many older ones have ended since.
    latest_start: (Micros, u32),
    /// The time that it was last advanced to.
    now: Micros,
}

impl Proxy {
    pub fn new(index: usize) -> Self {
        Self {
            index,
            clock: Clock::default(),
            sessions: Sessions::default(),
            notices: Notices::default(),
            has_noticed: false,
            span: None,
            steps: Vec::new(),
            latest_start: (LONG_AGO, 0),
            now: LONG_AGO,
        }
    }

    /// What is added to the log's timestamps to put them on the steady clock.
    pub fn skew(&self) -> Micros {
        self.clock.skew
    }

    pub fn has_statements(&self) -> bool {
        self.span.is_some()
    }

    /// The time that its log covers, on the steady clock, as `(from, to, skew)` between its steps.
    /// It begins at `first_held` if that is before the first record.
    pub fn periods(&self, first_held: Micros) -> impl Iterator<Item = (Micros, Micros, Micros)> {
        self.span.into_iter().flat_map(move |(first, last)| {
            let ends = self.steps.iter().copied().chain([(last, self.clock.skew)]);
            ends.scan(first.min(first_held), |from, (to, skew)| {
                Some((std::mem::replace(from, to), to, skew))
            })
        })
    }

    pub fn is_audited(&self) -> bool {
        self.sessions.audited
    }

    /// Says that it has an audit log, which may have no record yet.
    pub fn expect_audit(&mut self) {
        self.sessions.audited = true;
    }

    pub fn session_count(&self) -> usize {
        self.sessions.len()
    }

    /// How far time has come for it, on the steady clock.
    pub fn now(&self) -> Option<Micros> {
        self.latest().map(|latest| latest.max(self.now))
    }

    /// The end of its latest statement.
    pub fn latest(&self) -> Option<Micros> {
        self.clock.latest
    }

    /// Each unsettled hold, with its age if its session is thought to be alive.
    pub fn open_holds<'a>(
        &'a self,
        settings: &'a Settings,
    ) -> impl Iterator<Item = (OpenHold<'a>, Option<Micros>)> + 'a {
        let holds = self.sessions.open_holds(self.now - HORIZON, settings);
        holds.map(|(hold, alive)| (hold, alive.then_some((self.now - hold.since).max(0))))
    }

    /// The first statements that only the process list has shown, each with its time so far.
    pub fn running(&self) -> impl Iterator<Item = (Running, Micros)> {
        self.sessions.running(self.now - HORIZON)
    }

    /// The tag of the transaction that this session has open in this pool.
    pub fn transaction_owner(&self, thread_id: u64, pool: PoolId) -> Option<GroupId> {
        self.sessions.transaction_owner(thread_id, pool)
    }

    /// Of the latest roll call that the log has reached.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.sessions.verdict.as_ref()
    }

    pub fn begin_roll_call(&mut self, roll_call: RollCall) {
        self.sessions.begin_roll_call(roll_call);
    }

    /// For a log that has been read to its end at `now`, and may have no statement to go by.
    pub fn end_roll_call(&mut self, now: Micros, books: &mut Books) {
        self.sessions.end_roll_call(now - HORIZON, books);
    }

    pub fn settings_changed(&mut self, settings: &Settings) {
        self.sessions.rearm(settings);
    }

    /// Ends every session with the latest statement, since what followed that is lost.
    pub fn lose_track(&mut self, books: &mut Books) {
        self.resolve_doubt(None, books);
        if let Some(latest) = self.latest() {
            self.sessions.lose_track(latest, books);
        }
    }

    /// As [`Self::advance`], for a log that was watched all the while.
    pub fn wait(&mut self, now: Micros, books: &mut Books) {
        self.clock.watched_until = Some(now);
        self.advance(now, books);
    }

    /// These sessions' steps are about to come.
    pub fn expect(&self, sessions: impl Iterator<Item = SessionKey>) {
        self.sessions.prefetch(sessions);
    }

    pub fn step(&mut self, step: &mut Step, books: &mut Books) {
        match step {
            Step::Call(call) => {
                self.resolve_doubt(Some(call), books);
                let (key, sessions) = (call.session, &self.sessions);
                if self.clock.admit(call, || sessions.last_seen(key)) {
                    self.call(call, books);
                }
            }
            Step::Notice(notice) => {
                self.notices.push(notice.clone(), &mut books.totals.observations);
                // Only an overfull queue gives one up here.
                if let Some(notice) = self.notices.pop(LONG_AGO) {
                    let at = self.notice(notice, books);
                    self.sessions.advance(at - HORIZON, books);
                }
            }
        }
    }

    /// Lets time pass until `now`, on the steady clock, with no statement logged before it.
    pub fn advance(&mut self, now: Micros, books: &mut Books) {
        while let Some(notice) = self.notices.pop(now - self.clock.skew) {
            self.notice(notice, books);
        }
        self.now = now;
        self.sessions.advance(now - HORIZON, books);
    }

    /// Takes in the call that was held back after a jump in time, if there is one.
    pub fn resolve_doubt(&mut self, next: Option<&Call>, books: &mut Books) {
        if !self.clock.is_in_doubt() {
            return;
        }
        let (skew, held) = (self.clock.skew, |at| self.sessions.held(at));
        let Some(mut call) = self.clock.resolve(next, held, &mut books.totals.observations) else {
            return;
        };
        if self.clock.skew != skew {
            self.clock_stepped(call.end, skew, books);
        }
        self.call(&mut call, books);
    }

    fn clock_stepped(&mut self, at: Micros, skew_before: Micros, books: &mut Books) {
        let skew = self.clock.skew;
        if self.steps.len() < MAX_STEPS {
            self.steps.push((at, skew_before));
        }
        for pool in books.totals.pools.iter_mut().filter(|pool| pool.proxy == self.index) {
            pool.skew = skew;
        }
        if skew > skew_before {
            return self.notices.unpark(at - skew);
        }
        // If logging was off meanwhile, the audit log has records of the time that is left out.
        while let Some(notice) = self.notices.pop(at - skew) {
            self.notice(Notice { at: at - skew, ..notice }, books);
        }
    }

    /// Its logs have ended. Whatever is still open is charged up to their last record.
    pub fn finish(&mut self, books: &mut Books) {
        self.resolve_doubt(None, books);
        let Some((start, last_statement)) = self.span else { return };
        let (cut, last_logged) = (self.cut(last_statement), last_statement - self.clock.skew);
        let mut end = cut.unwrap_or(last_statement);
        let mut audit_until = NEVER;
        if let Some((first, last)) = self.notices.remaining() {
            let is_ours = |notice: &Notice| self.sessions.last_seen(notice.session).is_some();
            if !self.has_noticed && first > last_logged + UNRELATED && !self.notices.any(is_ours) {
                (self.sessions.audited, audit_until) = (false, last_logged);
            } else if cut.is_some() && last > last_logged + HORIZON {
                (books.totals.observations.events_stop_early, audit_until) = (true, last_logged);
            }
        }
        // The span goes on while something is held, and not for every later login.
        let mut holders = self.sessions.holding();
        while let Some(notice) = self.notices.pop(audit_until) {
            while holders.pop_if(|key| !self.sessions.holds_anything(*key)).is_some() {}
            let at = self.notice(notice, books);
            end = if holders.is_empty() { end } else { end.max(at) };
            self.sessions.advance(at.max(last_statement), books);
        }
        self.span = Some((start, end.max(last_statement)));
        self.sessions.finish(end, books);
    }

    /// Where the logging stopped, if it stopped while the traffic went on.
    fn cut(&self, last_statement: Micros) -> Option<Micros> {
        let (latest_start, stragglers) = self.latest_start;
        let by_start = stragglers >= STRAGGLERS;
        let at = if by_start { latest_start } else { last_statement };
        let in_flow = self.sessions.held(at) == Held::TransactionsInFlow;
        (in_flow && (by_start || self.clock.is_busy())).then_some(at)
    }

    fn call(&mut self, call: &mut Call, books: &mut Books) {
        let (first, last) = self.span.unwrap_or((call.end, call.end));
        self.span = Some((first.min(call.end), last.max(call.end)));
        let (start, stragglers) = self.latest_start;
        self.latest_start =
            if call.start > start { (call.start, 0) } else { (start, stragglers + 1) };
        let selected = call.group != Some(GroupId::FILTERED_OUT)
            && books.totals.window(call.pool).contains(call.end);
        books.totals.observations.selected_events += u64::from(selected);
        self.advance(call.end, books);
        self.sessions.call(call, books);
        if books.totals.study.is_crowded() {
            self.sessions.shed_stories(self.now, books);
        }
    }

    /// Hands a notice to the sessions, and gives its time on the steady clock.
    fn notice(&mut self, logged: Notice, books: &mut Books) -> Micros {
        let notice = Notice { at: logged.at + self.clock.skew, ..logged.clone() };
        let has_events =
            self.span.is_some_and(|(first, _)| notice.at >= first - LOGIN_TO_STATEMENT);
        self.has_noticed = true;
        let is_late = notice.at < self.now - JUMP;
        if !self.sessions.notice(&notice, has_events, is_late, books) {
            self.notices.park(logged);
        }
        notice.at
    }
}
