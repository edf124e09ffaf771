//! One ProxySQL: brings its two logs into step.

use std::collections::VecDeque;

use super::clock::Clock;
use super::connection::OpenHold;
use super::sessions::Sessions;
use super::{Books, Call, Notice, Step};
use crate::settings::Settings;
use crate::time::{LONG_AGO, Micros, SECOND};
use crate::totals::GroupId;
use crate::wait::HORIZON;

/// So many audit records wait for the events log to reach their time.
const MAX_NOTICES: usize = 500_000;
/// So many statements do not end without any client sending another, unless the log was cut by
/// start time.
const STRAGGLERS: u32 = 16;
/// An audit log that goes back further than this has seen the clock stepped.
const AUDIT_STEP: Micros = 5 * SECOND;
/// So many steps of the clock are remembered, to give a report's period in the log's own time.
const MAX_STEPS: usize = 1000;
/// A session that connected at most this long before the first logged statement has sent none.
const LOGIN_TO_STATEMENT: Micros = 2 * SECOND;

pub(crate) struct Proxy {
    index: usize,
    clock: Clock,
    sessions: Sessions,
    /// In the audit log's order, each with the number of backward steps before it.
    notices: VecDeque<(Notice, u32)>,
    last_notice: Option<(Micros, u32)>,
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
            notices: VecDeque::new(),
            last_notice: None,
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

    /// The end of its latest statement.
    pub fn latest(&self) -> Option<Micros> {
        self.clock.latest
    }

    /// Each unsettled hold, with its age if its session is thought to be alive.
    pub fn open_holds<'a>(
        &'a self,
        settings: &'a Settings,
    ) -> impl Iterator<Item = (OpenHold, Option<Micros>)> + 'a {
        let holds = self.sessions.open_holds(self.now - HORIZON, settings);
        holds.map(|(hold, alive)| (hold, alive.then_some((self.now - hold.since).max(0))))
    }

    pub fn step(&mut self, step: Step, books: &mut Books) {
        match step {
            Step::Call(call) => {
                self.resolve_doubt(Some(call.end), books);
                let (key, sessions) = (call.session, &self.sessions);
                if let Some(call) = self.clock.admit(call, || sessions.last_seen(key)) {
                    self.call(call, books);
                }
            }
            Step::Notice(notice) => {
                self.expect_audit();
                let (last, steps) = self.last_notice.unwrap_or((LONG_AGO, 0));
                let steps = steps + u32::from(notice.at < last - AUDIT_STEP);
                self.last_notice = Some((notice.at, steps));
                self.notices.push_back((notice, steps));
                if self.notices.len() > MAX_NOTICES {
                    let at = self.take_notice(books);
                    self.sessions.advance(at - HORIZON, books);
                }
            }
        }
    }

    /// Lets time pass until `now`, on the steady clock, with no statement logged before it.
    pub fn advance(&mut self, now: Micros, books: &mut Books) {
        self.now = now;
        while self.notices.front().is_some_and(|(notice, steps)| {
            *steps <= self.clock.backward_steps && notice.at + self.clock.skew <= now
        }) {
            self.take_notice(books);
        }
        self.sessions.advance(now - HORIZON, books);
    }

    /// Takes in the call that was held back after a jump in time, if there is one.
    pub fn resolve_doubt(&mut self, next_end: Option<Micros>, books: &mut Books) {
        let (skew, anything_held) = (self.clock.skew, || !self.sessions.holding().is_empty());
        let Some(call) =
            self.clock.resolve(next_end, anything_held, &mut books.totals.observations)
        else {
            return;
        };
        if self.clock.skew != skew && self.steps.len() < MAX_STEPS {
            self.steps.push((call.end, skew));
        }
        for pool in books.totals.pools.iter_mut().filter(|pool| pool.proxy == self.index) {
            pool.skew = self.clock.skew;
        }
        self.call(call, books);
    }

    /// Its logs have ended. Whatever is still open is charged up to their last record.
    pub fn finish(&mut self, books: &mut Books) {
        self.resolve_doubt(None, books);
        let Some((start, last_statement)) = self.span else { return };
        let cut = self.cut(last_statement);
        let skew = self.clock.skew;
        let audit_goes_on =
            self.notices.iter().any(|(notice, _)| notice.at + skew > last_statement + HORIZON);
        let mut end = cut.unwrap_or(last_statement);
        if cut.is_some() && audit_goes_on {
            books.totals.observations.events_stop_early = true;
            self.notices.retain(|(notice, _)| notice.at + skew <= last_statement);
        }
        // The span goes on while something is held, and not for every later login.
        let mut holders = self.sessions.holding();
        while !self.notices.is_empty() {
            while holders.pop_if(|key| !self.sessions.holds_anything(*key)).is_some() {}
            let at = self.take_notice(books);
            end = if holders.is_empty() { end } else { end.max(at) };
            self.sessions.advance(at.max(last_statement), books);
        }
        self.span = Some((start, end.max(last_statement)));
        self.sessions.finish(end, books);
    }

    /// Where the logging stopped, if it stopped while the traffic went on: transactions in full
    /// flow do not all end at once.
    fn cut(&self, last_statement: Micros) -> Option<Micros> {
        let (latest_start, stragglers) = self.latest_start;
        let by_start = stragglers >= STRAGGLERS;
        let at = if by_start { latest_start } else { last_statement };
        let in_flow = self.sessions.transactions_active_since(at - SECOND / 4) >= 2;
        (in_flow && (by_start || self.clock.is_busy())).then_some(at)
    }

    fn call(&mut self, call: Call, books: &mut Books) {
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
    }

    /// Hands the oldest notice to the sessions, and gives its time on the steady clock.
    fn take_notice(&mut self, books: &mut Books) -> Micros {
        let Some((mut notice, _)) = self.notices.pop_front() else { return LONG_AGO };
        notice.at += self.clock.skew;
        let logged = self.span.is_some_and(|(first, _)| notice.at >= first - LOGIN_TO_STATEMENT);
        self.sessions.notice(notice, logged, books);
        notice.at
    }
}
