//! One hold: a backend connection for as long as it is attached to a session.
//!
//! Its state is a transaction or none, and a set of pins. It records what it does as spans, and
//! gives them out as a segment once it is known whose they are.

use std::mem::take;
use std::rc::Rc;

use smallvec::SmallVec;

use super::context::Context;
use super::output::{Nature, PoolChange, Request};
use super::pins::PinState;
use crate::event::{Command, Details, Login, Statement};
use crate::hold::{
    Activity, Execution, HoldId, OpenHold, Outcome, Segment, Span, State, TransactionEnd,
};
use crate::pool::Pool;
use crate::settings::Settings;
use crate::sql::{Access, Effect, Shape};
use crate::tag::{Tag, UNSEEN, UNTAGGED};
use crate::time::{Micros, NEVER, SECOND, Window};

/// Spans are given out at most this long after they end, unless their transaction has no tag yet.
pub(crate) const SEGMENT_AGE: Micros = SECOND;
/// And when there are this many. A transaction's tag that comes later counts from there on.
const MOST_SPANS: usize = 2_048;

#[derive(Clone, Debug)]
pub(super) struct Connection {
    pub hold: HoldId,
    pub pool: Pool,
    pub session: u64,
    /// From when it was certainly attached.
    pub since: Micros,
    /// Where its spans end. It has been idle since, unless a statement runs that is not logged yet.
    pub idle_since: Micros,
    pub pins: PinState,
    pub transaction: Option<Transaction>,
    /// Those that have not been given out.
    pub spans: Vec<Span>,
    /// No segment has been given out.
    pub is_new: bool,
    /// Its pins have timed out, and the pool has been told. Its last span is not settled: a
    /// statement is logged when it ends, so one may yet turn out to have been running.
    pub has_lapsed: bool,
    pub is_from_snapshot: bool,
    /// What its session has spent in other hostgroups since its latest statement.
    pub elsewhere: Micros,
    pub login: Option<Rc<Login>>,
    traced: Option<Rc<Details>>,
    /// The latest statement that has been given out.
    last: Option<Execution>,
}

#[derive(Clone, Debug)]
pub(super) struct Transaction {
    /// The first tag in it.
    pub owner: Option<Tag>,
    /// The tag of the statement that opened it, for want of an owner.
    pub opener: Option<Tag>,
    pub began: Micros,
    /// Its first span in the open segment.
    pub first_span: usize,
    pub is_whole: bool,
}

impl Transaction {
    /// One whose beginning is not in the spans.
    pub fn under_way(owner: Option<Tag>, began: Micros) -> Self {
        Self { owner, opener: None, began, first_span: 0, is_whole: false }
    }

    /// One that has turned out to be open. Unless `holder` is a real tag, the next one in it owns it.
    pub fn found(holder: Tag, began: Micros) -> Self {
        let owner = Some(holder.clone()).filter(|tag| !matches!(tag.name(), UNSEEN | UNTAGGED));
        Self { opener: Some(holder), ..Self::under_way(owner, began) }
    }

    fn tag(&self) -> Tag {
        self.owner.as_ref().or(self.opener.as_ref()).cloned().unwrap_or_else(Tag::untagged)
    }
}

impl Connection {
    fn new(hold: HoldId, pool: &Pool, session: u64, since: Micros, idle_since: Micros) -> Self {
        Self {
            hold,
            pool: pool.clone(),
            session,
            since,
            idle_since,
            pins: PinState::default(),
            transaction: None,
            spans: Vec::new(),
            is_new: true,
            has_lapsed: false,
            is_from_snapshot: false,
            elsewhere: 0,
            login: None,
            traced: None,
            last: None,
        }
    }

    /// Starts a hold with its first statement, which got its connection within `attached`.
    pub fn request(statement: &Statement, attached: Window, context: &mut Context) -> Self {
        let (hold, shape) = (context.new_hold(), &statement.shape);
        let nature = match shape.access {
            _ if statement.command == Command::Prepare => Nature::Instant,
            Access::None if shape.effects[..] == [Effect::Begin] => Nature::Instant,
            Access::Read | Access::TablelessRead if shape.text_rules.is_empty() => Nature::Read,
            _ => Nature::Lockable,
        };
        let kind = if nature == Nature::Instant { 0 } else { statement.kind() };
        let request =
            Request { hold, start: statement.start, end: statement.end, attached, kind, nature };
        context.out.changes.push((statement.pool.clone(), PoolChange::Request(request)));
        Self::new(hold, &statement.pool, statement.session.id, statement.end, statement.start)
    }

    /// Starts a hold that is known to have been attached from `since`.
    pub fn attached(pool: &Pool, session: u64, since: Micros, context: &mut Context) -> Self {
        let hold = context.new_hold();
        context
            .out
            .changes
            .push((pool.clone(), PoolChange::Request(Request::attached(hold, since))));
        Self::new(hold, pool, session, since, since)
    }

    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Whether anything keeps it attached.
    pub fn is_held(&self) -> bool {
        self.in_transaction() || !self.pins.is_empty()
    }

    /// When the proxy takes it back for idleness.
    #[inline]
    pub fn lapses_at(&self, settings: &Settings) -> Option<Micros> {
        let can_lapse =
            !self.in_transaction() && !self.pins.is_empty() && self.pins.all_time_out(settings);
        can_lapse.then(|| Some(self.idle_since + self.pins.timeout(settings)?)).flatten()
    }

    /// When its open segment is to be given out.
    #[inline]
    pub fn segment_due(&self) -> Micros {
        let is_owned = self.transaction.as_ref().is_none_or(|open| open.owner.is_some());
        self.spans
            .first()
            .filter(|_| is_owned)
            .map_or(NEVER, |first| first.time.until + SEGMENT_AGE)
    }

    /// Who is charged while it sits idle.
    pub fn holder(&self) -> Tag {
        match &self.transaction {
            Some(transaction) => transaction.tag(),
            None => self.pins.blamed().cloned().unwrap_or_else(Tag::untagged),
        }
    }

    /// Records the time between statements. That after `confirmed_until` is unconfirmed.
    #[inline]
    pub fn idle_until(&mut self, until: Micros, confirmed_until: Micros, settings: &Settings) {
        if until <= self.idle_since {
            return;
        }
        // A pin that times out under a lasting one frees nothing, but a fix for that one depends on it.
        let timeout = self.pins.timeout(settings).filter(|_| !self.in_transaction());
        if let Some(at) = timeout.map(|timeout| self.idle_since + timeout).filter(|at| *at < until)
        {
            self.record_idle(at, confirmed_until);
            self.pins.time_out(settings);
        }
        if self.is_held() {
            self.record_idle(until, confirmed_until);
        }
    }

    #[inline]
    fn record_idle(&mut self, until: Micros, confirmed_until: Micros) {
        while self.idle_since < until {
            let is_unconfirmed = self.idle_since >= confirmed_until;
            let end = if is_unconfirmed { until } else { until.min(confirmed_until) };
            let elsewhere = take(&mut self.elsewhere).min(end - self.idle_since);
            let activity = if self.in_transaction() {
                Activity::IdleInTransaction { elsewhere }
            } else {
                Activity::Pinned
            };
            self.record(end, self.holder(), activity, is_unconfirmed);
        }
    }

    #[inline(always)]
    pub fn record(&mut self, until: Micros, tag: Tag, activity: Activity, is_unconfirmed: bool) {
        let time = Window::new(self.idle_since, until.max(self.idle_since));
        if self.spans.capacity() == 0 {
            // Most holds are one statement, and a transaction has at least five spans.
            let goes_on = self.in_transaction() && matches!(activity, Activity::Executing(_));
            self.spans.reserve_exact(if goes_on { 7 } else { 1 });
        }
        self.spans.push(Span { time, tag, activity, pins: self.pins.pins.clone(), is_unconfirmed });
        self.idle_since = time.until;
    }

    /// Records a statement: for the transaction if one is open, or else for its own tag.
    pub fn execute(&mut self, statement: &Statement) {
        self.adopt(statement.tag.as_ref());
        let tag = match &self.transaction {
            Some(transaction) => transaction.tag(),
            None => statement.tag.clone().unwrap_or_else(Tag::untagged),
        };
        if self.login.is_none() {
            self.login.clone_from(&statement.login);
        }
        if self.traced.is_none() {
            self.traced = statement.details.clone().filter(|it| it.trace_id.is_some());
        }
        let is_prepare = statement.command == Command::Prepare;
        let execution = Execution {
            shape: Some(Rc::clone(&statement.shape)),
            nested: statement.tag.as_ref().filter(|own| **own != tag).cloned(),
            details: statement.details.clone(),
            access: if is_prepare { Access::None } else { statement.shape.access },
            failure: statement.failure,
            errno: statement.errno,
            is_prepare,
            in_transaction: self.in_transaction(),
            is_logged: true,
        };
        self.elsewhere = 0;
        self.record(statement.end, tag, Activity::Executing(execution), false);
    }

    /// Gives a transaction that has no tag yet to this one.
    #[inline]
    pub fn adopt(&mut self, tag: Option<&Tag>) {
        if let (Some(open @ Transaction { owner: None, .. }), Some(tag)) =
            (&mut self.transaction, tag)
        {
            self.spans[open.first_span..].iter_mut().for_each(|span| span.tag.clone_from(tag));
            open.owner = Some(tag.clone());
        }
    }

    /// Opens a transaction, unless one is open. If the statement has ended another, its tag may be
    /// that one's, and counts here only for want of a later one.
    pub fn begin(&mut self, statement: &Statement, is_after_end: bool) {
        if self.transaction.is_none() {
            let (tag, first_span) = (statement.tag.clone(), self.spans.len());
            let (owner, opener, began) = if is_after_end {
                (None, tag, statement.end)
            } else {
                (tag, None, statement.start)
            };
            self.transaction =
                Some(Transaction { owner, opener, began, first_span, is_whole: true });
        }
    }

    /// Ends the transaction, if one is open, and with it the segment.
    pub fn end_transaction(&mut self, outcome: Outcome, context: &mut Context) {
        if let Some(transaction) = self.transaction.take() {
            let tag = transaction.tag();
            self.pins.assign(&tag);
            let end = TransactionEnd { tag, outcome, is_whole: transaction.is_whole };
            let segment = self.segment(Some(end));
            context.out.segments.push(segment);
        }
    }

    /// Gives out the open segment, if it is due by `now` or too long.
    #[inline]
    pub fn cut(&mut self, now: Micros, context: &mut Context) {
        if self.segment_due() <= now || self.spans.len() >= MOST_SPANS {
            let segment = self.segment(None);
            context.out.segments.push(segment);
        }
    }

    /// Tells the pool that its pins timed out at this time.
    pub fn lapse(&mut self, at: Micros, context: &mut Context) {
        self.has_lapsed = true;
        context
            .out
            .changes
            .push((self.pool.clone(), PoolChange::Release(Window::new(self.since, at))));
    }

    /// Ends the hold where its spans end.
    pub fn release(mut self, outcome: Outcome, context: &mut Context) {
        self.end_transaction(outcome, context);
        if !self.has_lapsed {
            self.lapse(self.idle_since, context);
        }
        match context.out.segments.last_mut() {
            Some(last) if last.hold == self.hold && self.spans.is_empty() => last.is_last = true,
            _ => {
                self.last = None;
                context.out.segments.push(Segment { is_last: true, ..self.take_spans(None) });
            }
        }
    }

    /// A snapshot has shown its latest statement.
    pub fn saw(&mut self, shape: Option<Rc<Shape>>, in_transaction: bool) {
        self.last = shape.map(|shape| Execution::unlogged(Some(shape), in_transaction));
    }

    /// Its latest statement.
    fn latest(&self) -> Option<&Execution> {
        self.spans.iter().rev().find_map(Span::execution).or(self.last.as_ref())
    }

    fn segment(&mut self, transaction: Option<TransactionEnd>) -> Segment {
        if self.is_held() {
            self.last = self.latest().cloned();
        }
        self.transaction.iter_mut().for_each(|open| open.first_span = 0);
        self.take_spans(transaction)
    }

    fn take_spans(&mut self, transaction: Option<TransactionEnd>) -> Segment {
        Segment {
            hold: self.hold,
            pool: self.pool.clone(),
            session: Some(self.session),
            login: self.login.clone(),
            is_first: take(&mut self.is_new),
            waiting: 0,
            spans: take(&mut self.spans),
            transaction,
            until: self.idle_since,
            is_last: false,
            lengths: SmallVec::new(),
            counted_at: self.idle_since,
        }
    }

    pub fn open_hold(&self) -> OpenHold {
        OpenHold {
            tag: self.holder(),
            pool: self.pool.clone(),
            session: self.session,
            login: self.login.clone(),
            since: self.since,
            idle_since: self.idle_since,
            state: if self.in_transaction() {
                State::IdleInTransaction
            } else {
                State::Pinned(self.pins.pins.blamed_cause())
            },
            pins: self.pins.pins.clone(),
            last: self.latest().cloned(),
            traced: self.traced.clone(),
            is_from_snapshot: self.is_from_snapshot,
        }
    }

    /// The clock was set by this much. It must have no open segment but an untagged transaction's.
    pub fn shift(&mut self, by: Micros) {
        self.since += by;
        self.idle_since += by;
        self.transaction.iter_mut().for_each(|open| open.began += by);
        self.spans
            .iter_mut()
            .for_each(|span| span.time = Window::new(span.time.since + by, span.time.until + by));
    }
}
