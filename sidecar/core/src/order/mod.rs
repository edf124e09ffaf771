//! Puts the events of one side of one proxy in order of time, within a bounded window.
//!
//! Each of the proxy's workers buffers its records, and a session that holds nothing moves between
//! workers. So even one session's records can be written out of order. No later stage knows that.
//!
//! A timestamp that is off by more than any buffer explains is a stray, or a step of the clock.

mod audit;
mod jumps;

use std::collections::VecDeque;

use self::audit::AuditQueue;
use self::jumps::{Jump, Pace};
use crate::event::{Audit, Event, Location, Statement};
use crate::evidence::{Evidence, Fault};
use crate::settings::Settings;
use crate::time::{LONG_AGO, MILLISECOND, Micros, NEVER, SECOND, Window};

/// A worker tests its flush timer only between polls, which last up to this long.
const LONGEST_POLL: Micros = 2 * SECOND;
/// `eventslog_flush_timeout`, where the settings are not known.
const DEFAULT_FLUSH_TIMEOUT: Micros = SECOND;
/// For a record to be written and read, once it is flushed.
const TRANSIT: Micros = 250 * MILLISECOND;
/// With no buffers, only the two logs and the snapshots have to be brought into step.
const SHORTEST_WINDOW: Micros = 1500 * MILLISECOND;
/// No more statements wait than this until the log has shown that it is buffered,
const FEW_WAITING: usize = 2_048;
/// and no more than this ever: the whole window at 300,000 statements a second.
const MOST_WAITING: usize = 1_000_000;
/// Clocks that are cached put a record out of order by less. Buffers do by more.
const BUFFERED: Micros = 100 * MILLISECOND;

/// What the next stage is given.
#[derive(Clone, Debug)]
pub(crate) enum Ordered {
    Event(Event),
    /// The clock was set by this much. What came before has the old time.
    ClockStep(Micros),
    /// The next statement, which is here, comes after a silence that is odd for this log.
    Silence(Option<Location>),
    /// No statement is to come. The audit log has records of this period left.
    StatementsEnded(Option<Window>),
}

#[derive(Clone)]
pub(crate) struct Order {
    window: Micros,
    is_buffered: bool,
    /// The first `sorted` are in order.
    statements: VecDeque<Statement>,
    sorted: usize,
    audit: AuditQueue,
    /// Everything else, in order.
    others: VecDeque<(Micros, Ordered)>,
    /// From before a step of the clock. These go first.
    overdue: VecDeque<(Micros, Ordered)>,
    /// The latest end of a statement.
    latest: Option<Micros>,
    latest_snapshot: Micros,
    /// A statement after a jump in time. The next one tells whether the clock moved.
    doubted: Option<(Statement, Option<Location>)>,
    pace: Pace,
    /// Records have been lost since the latest statement.
    loss: Option<Fault>,
    evidence: Evidence,
}

impl Order {
    pub fn new(settings: &Settings) -> Self {
        let mut order = Self {
            window: 0,
            is_buffered: false,
            statements: VecDeque::new(),
            sorted: 0,
            audit: AuditQueue::default(),
            others: VecDeque::new(),
            overdue: VecDeque::new(),
            latest: None,
            latest_snapshot: LONG_AGO,
            doubted: None,
            pace: Pace::default(),
            loss: None,
            evidence: Evidence::default(),
        };
        order.follow(settings);
        order
    }

    /// How late a record may be.
    pub fn window(&self) -> Micros {
        self.window
    }

    /// The time that all sources have reached, if the logs have been read up to `read_to`.
    pub fn reached(&self, read_to: Micros) -> Micros {
        self.latest.unwrap_or(LONG_AGO).max(self.latest_snapshot).min(read_to)
    }

    pub fn take_evidence(&mut self) -> Evidence {
        std::mem::take(&mut self.evidence)
    }

    /// Goes on from a checkpoint.
    pub fn resume(&mut self, latest: Option<Micros>, audit: impl Iterator<Item = Audit>) {
        self.latest = latest;
        audit.for_each(|record| self.push(Event::Audit(record), None));
    }

    #[inline]
    pub fn push(&mut self, event: Event, location: Option<&Location>) {
        match event {
            Event::Statement(statement) => self.push_statement(statement, location),
            Event::Audit(audit) => {
                self.audit.push(audit, location, self.longest_disorder(), &mut self.evidence)
            }
            other => {
                match &other {
                    Event::Settings(_, settings) => self.follow(settings),
                    Event::Snapshot(_) => self.latest_snapshot = other.time(),
                    _ => {}
                }
                self.push_other(other.time(), Ordered::Event(other));
            }
        }
    }

    /// Counts damage. That in the events log is timed by the statements on either side of it.
    pub fn damage(
        &mut self,
        fault: Fault,
        location: Option<&Location>,
        bytes: u64,
        is_in_events_log: bool,
    ) {
        if is_in_events_log {
            self.resolve_doubt(None);
            self.loss = Some(fault);
        }
        self.evidence.fault(fault, location).bytes += bytes;
    }

    /// The logs have been read to their ends, and have been silent until `now`.
    pub fn watch(&mut self, now: Micros) {
        self.resolve_doubt(None);
        self.pace.watched_until = now;
    }

    /// No more is to come.
    pub fn end(&mut self) {
        self.resolve_doubt(None);
        self.audit.end();
        let last = self.reached(NEVER);
        self.flush(last);
        self.overdue.push_back((last, Ordered::StatementsEnded(self.audit.extent())));
    }

    /// Gives up every statement, and the rest up to the last of them. Returns the audit records
    /// that are later.
    pub fn flush_for_checkpoint(&mut self) -> Vec<Audit> {
        self.resolve_doubt(None);
        self.flush(self.reached(NEVER).max(self.pace.watched_until - self.window));
        self.audit.end();
        std::iter::from_fn(|| self.audit.pop()).collect()
    }

    /// Hands over the statements that [`Self::pop`] would give next, without moving each.
    #[inline]
    pub fn take_statements(&mut self, until: Micros, take: impl FnMut(&mut [Statement])) {
        if !self.overdue.is_empty() || self.sorted < self.statements.len() {
            return;
        }
        let other = self.others.front().map_or(Micros::MAX, |(at, _)| *at);
        let last = other.min(self.audit.quiet_until() - 1);
        let ending_by = |at: Micros| self.statements.partition_point(|it| it.end <= at);
        let surplus = self.statements.len().saturating_sub(self.most_waiting());
        let count = ending_by(until).max(surplus).min(ending_by(last));
        let (first, second) = self.statements.as_mut_slices();
        let in_first = count.min(first.len());
        [&mut first[..in_first], &mut second[..count - in_first]].into_iter().for_each(take);
        self.statements.drain(..count);
        self.sorted -= count;
    }

    fn most_waiting(&self) -> usize {
        if self.is_buffered { MOST_WAITING } else { FEW_WAITING }
    }

    /// The earliest event, if it is due by `until` or too many wait. It comes with the time that
    /// the sources have surely reached.
    #[inline]
    pub fn pop(&mut self, until: Micros) -> Option<(Micros, Ordered)> {
        self.overdue.pop_front().or_else(|| self.pop_waiting(until))
    }

    #[inline]
    fn pop_waiting(&mut self, mut until: Micros) -> Option<(Micros, Ordered)> {
        if self.sorted < self.statements.len() {
            self.sort();
        }
        let statement = self.statements.front().map_or(Micros::MAX, |first| first.end);
        if self.statements.len() > self.most_waiting() {
            until = until.max(statement);
        }
        let other = self.others.front().map_or(Micros::MAX, |(at, _)| *at);
        let audit = self.audit.next_due(until.min(statement));
        if audit <= statement.min(other).min(until) {
            self.audit.pop().map(|record| (audit, Ordered::Event(Event::Audit(record))))
        } else if statement <= other.min(until) {
            self.sorted -= 1;
            self.statements
                .pop_front()
                .map(|first| (statement, Ordered::Event(Event::Statement(first))))
        } else {
            self.others.pop_front_if(|(at, _)| *at <= until)
        }
    }

    fn follow(&mut self, settings: &Settings) {
        self.is_buffered |= settings.flush_timeout.is_some_and(|timeout| timeout > 0);
        self.window = match settings.flush_timeout {
            Some(0) => SHORTEST_WINDOW,
            timeout => timeout.unwrap_or(DEFAULT_FLUSH_TIMEOUT) + LONGEST_POLL + TRANSIT,
        };
    }

    /// A record that is further than this from the latest one has jumped.
    fn longest_disorder(&self) -> Micros {
        (self.window + SECOND).max(5 * SECOND)
    }

    fn push_other(&mut self, at: Micros, other: Ordered) {
        self.others.insert(self.others.partition_point(|(it, _)| *it <= at), (at, other));
    }

    #[inline]
    fn push_statement(&mut self, statement: Statement, location: Option<&Location>) {
        if self.doubted.is_some() {
            self.resolve_doubt(Some(&statement));
        }
        match self.latest {
            Some(latest) if (statement.end - latest).abs() <= self.longest_disorder() => {
                self.accept(statement)
            }
            _ => self.doubted = Some((statement, location.cloned())),
        }
    }

    #[inline]
    fn accept(&mut self, statement: Statement) {
        let latest = self.latest.unwrap_or(statement.end);
        if let Some(fault) = self.loss.take().filter(|_| self.latest.is_some()) {
            let gap = Window::new(latest, statement.end.max(latest + 1));
            self.evidence.faults.entry(fault).or_default().time += gap.length();
            if gap.length() > SHORTEST_WINDOW {
                self.push_other(latest, Ordered::Event(Event::Lost(gap)));
            }
        }
        let follows = |last: &Statement| key(last) <= key(&statement);
        if self.sorted == self.statements.len() && self.statements.back().is_none_or(follows) {
            self.sorted += 1;
        } else {
            let middle = self.statements.len().checked_sub(FEW_WAITING / 2);
            self.is_buffered |= latest - statement.end > BUFFERED
                || middle.is_some_and(|index| statement.end < self.statements[index].end);
        }
        self.pace.count(&statement);
        self.latest = Some(latest.max(statement.end));
        self.statements.push_back(statement);
    }

    /// Only the statements that a late one has to pass are sorted again.
    #[inline(never)]
    fn sort(&mut self) {
        let earliest = self.statements.range(self.sorted..).map(key).min();
        let passed =
            self.statements.range(..self.sorted).rev().take_while(|it| Some(key(it)) > earliest);
        let mut last: Vec<_> = self.statements.drain(self.sorted - passed.count()..).collect();
        last.sort_by_key(key);
        self.statements.extend(last);
        self.sorted = self.statements.len();
    }

    /// Makes every statement overdue, and the rest up to `until`.
    fn flush(&mut self, until: Micros) {
        while let Some(next) = self.pop_waiting(until) {
            self.overdue.push_back(next);
        }
    }

    #[cold]
    fn resolve_doubt(&mut self, next: Option<&Statement>) {
        let Some((mut statement, location)) = self.doubted.take() else { return };
        let most = self.longest_disorder();
        let Some(latest) = self.latest else {
            // The first record has only one neighbour, and may well be long before it.
            if let Some(next) = next.filter(|next| next.end < statement.end - most) {
                self.evidence.fault(Fault::StrayTimestamp, location.as_ref());
                statement.shift(next.start - statement.end);
            }
            return self.accept(statement);
        };
        let jump = self.pace.explain(latest, &statement, next.map(|next| next.end), most);
        match jump {
            Jump::Stray => {
                self.evidence.fault(Fault::StrayTimestamp, location.as_ref());
                statement.shift(latest - statement.end);
            }
            Jump::ClockStep if self.loss.is_none() || statement.end < latest => {
                self.evidence.fault(Fault::ClockStep, location.as_ref());
                let by = statement.end - latest;
                self.flush(latest.max(self.latest_snapshot.min(self.pace.watched_until)));
                self.overdue.push_back((latest, Ordered::ClockStep(by)));
                self.audit.clock_stepped(Window::new(latest, statement.end));
                (self.latest, self.latest_snapshot) = (Some(statement.end), LONG_AGO);
                self.pace = Pace::default();
            }
            _ if self.loss.is_some() => {}
            Jump::BreakInLogging => {
                self.evidence.fault(Fault::Missing, location.as_ref());
                self.loss = Some(Fault::Missing);
            }
            Jump::OddSilence => self.push_other(latest, Ordered::Silence(location)),
            Jump::Pause | Jump::ClockStep => {}
        }
        self.accept(statement);
    }
}

/// Statements of different sessions that have the same times come out in one order, however they came.
fn key(statement: &Statement) -> (Micros, Micros, u64) {
    (statement.end, statement.start, statement.session.id)
}
