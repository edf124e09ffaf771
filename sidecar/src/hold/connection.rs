//! One hold: a backend connection for as long as it is attached to a session.

use serde::{Deserialize, Serialize};

use super::pins::Pins;
use super::{Books, Call};
use crate::decode::Command;
use crate::settings::Settings;
use crate::sql::Access;
use crate::study::{Fact, Spent, Sql, Story};
use crate::time::{Micros, NEVER};
use crate::totals::{Account, GroupId, Outcome, PinCause, PoolId, Totals, Work};
use crate::wait::HoldId;

const LOCK_WAIT_TIMEOUT: u32 = 1205;
pub(super) const DEADLOCK: u32 = 1213;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Connection {
    pub hostgroup: u32,
    pub pool: PoolId,
    pub pins: Pins,
    hold: HoldId,
    /// The end of its first statement: from here on it was certainly attached.
    held_since: Micros,
    /// Everything before this has been charged.
    charged_to: Micros,
    /// Who has been charged without a break, and since when.
    stretch: Option<(GroupId, Micros)>,
    transaction: Option<Transaction>,
    #[serde(skip)]
    pub story: Option<Box<Story>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Transaction {
    /// The first tag in it.
    owner: Option<GroupId>,
    /// The tag of the call that opened it, for want of an owner.
    opener: Option<GroupId>,
    began: Micros,
    /// Not yet charged, for want of an owner.
    work: Work,
}

/// A hold that has not ended, as far as the log has told.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenHold<'a> {
    pub account: Account,
    pub session: u64,
    /// What it would be charged on top of the totals, if it ended now.
    pub provisional: Micros,
    /// The part of that which its statements took.
    pub executing: Micros,
    /// The end of its first statement, and of its latest.
    pub since: Micros,
    pub idle_since: Micros,
    /// Who has been charged for it, from when to when, with no word of that to the ledger yet.
    pub stretch: (GroupId, Micros, Micros),
    /// `None` in a transaction.
    pub pin: Option<(PinCause, &'a Pins)>,
    pub story: Option<&'a Story>,
}

impl OpenHold<'_> {
    /// The statement that pinned it.
    pub fn culprit(&self) -> Option<Sql> {
        self.pin.and_then(|(cause, pins)| pins.culprit(cause))
    }
}

impl Connection {
    /// Starts a hold with its first call, whose time is the ledger's to charge.
    pub fn attach(call: &Call, hostgroup: u32, books: &mut Books) -> Self {
        Self {
            hostgroup,
            pool: call.pool,
            pins: Pins::default(),
            hold: books.ledger.open(call, &books.totals),
            held_since: call.end,
            charged_to: call.end,
            stretch: None,
            transaction: None,
            story: None,
        }
    }

    /// A hold that comes from a checkpoint gets its story with its next call.
    pub fn open_story(&mut self, call: &Call, was_attached: bool, books: &mut Books) {
        if self.story.is_none() && books.totals.study.is_on() {
            let skew = books.totals.pools[self.pool.0].skew;
            let mut story = books.totals.study.begin(call, was_attached, skew);
            if was_attached {
                story.attached = self.charged_to - skew;
            }
            self.story = Some(story);
        }
    }

    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Whether anything keeps it attached.
    pub fn is_held(&self) -> bool {
        self.in_transaction() || self.pins.blamed().is_some()
    }

    /// When its last statement ended.
    pub fn idle_since(&self) -> Micros {
        self.charged_to
    }

    /// When the proxy takes it back for idleness.
    pub fn lapses_at(&self, settings: &Settings) -> Option<Micros> {
        if self.in_transaction() {
            return None;
        }
        Some(self.charged_to + self.pins.timeout(settings)?)
    }

    /// When the proxy ends the session for this connection's transaction.
    pub fn transaction_limit(&self, session_idle_since: Micros, settings: &Settings) -> Micros {
        self.transaction.as_ref().map_or(NEVER, |transaction| {
            let too_old = transaction.began + settings.max_transaction_time;
            too_old.min(session_idle_since + settings.max_transaction_idle_time)
        })
    }

    /// Who is charged while it sits idle.
    pub fn holder(&self) -> GroupId {
        let group = match &self.transaction {
            Some(transaction) => transaction.owner.or(transaction.opener),
            None => self.pins.blamed().map(|(_, group)| group),
        };
        group.unwrap_or(GroupId::UNTAGGED)
    }

    /// Who was charged for its last statement.
    pub fn last_charged(&self) -> GroupId {
        self.stretch.map_or(GroupId::UNTAGGED, |(group, _)| group)
    }

    pub fn open_hold(&self, session: u64, until: Micros) -> OpenHold<'_> {
        let work =
            self.transaction.as_ref().map(|transaction| transaction.work).unwrap_or_default();
        let (group, from) = self.stretch.unwrap_or((self.holder(), self.held_since));
        let pin = self.pins.blamed().filter(|_| !self.in_transaction());
        OpenHold {
            session,
            executing: work.executing,
            idle_since: self.charged_to,
            stretch: (group, from.max(self.held_since), until.max(self.charged_to)),
            pin: pin.map(|(cause, _)| (cause, &self.pins)),
            story: self.story.as_deref(),
            account: Account { group: self.holder(), pool: self.pool },
            provisional: work.executing
                + work.idle_in_transaction
                + (until - self.charged_to).max(0),
            since: self.held_since,
        }
    }

    /// Charges the time between statements, and says how much of it is inside the window.
    pub fn idle_until(&mut self, until: Micros, books: &mut Books) -> Micros {
        let from = self.charged_to;
        if until <= from {
            return 0;
        }
        self.charged_to = until;
        let time = books.totals.window(self.pool).overlap(from, until);
        if let Some(transaction) = &mut self.transaction {
            transaction.work.idle_in_transaction += time;
            self.story.iter_mut().for_each(|story| story.idle(until - from, time));
        } else if let Some((cause, group)) = self.pins.blamed() {
            self.turn_to(group, from, books);
            books.totals.tally(group, self.pool).pinned[cause as usize] += time;
            if let Some(story) = &mut self.story {
                let pin = (cause, group, self.pins.culprit(cause));
                story.pinned(pin, (until - from, time), &mut books.totals.study);
            }
        }
        time
    }

    /// Charges a call: to the transaction if one is open, else to the call's own tag.
    pub fn execute(&mut self, call: &Call, books: &mut Books) {
        let window = books.totals.window(self.pool);
        let executing = window.overlap(self.charged_to, call.end);
        let is_first = self.held_since == call.end;
        self.charged_to = call.end;
        let counted = u64::from(window.contains(call.end));
        let access =
            if call.command == Command::Prepare { Access::None } else { call.shape.access };
        let count_if = |condition: bool| counted * u64::from(condition);
        let work = Work {
            executing,
            idle_in_transaction: 0,
            reads: count_if(access.is_read()),
            writes: count_if(access == Access::Write),
            other_statements: count_if(access == Access::None),
            lock_wait_timeouts: count_if(call.errno == LOCK_WAIT_TIMEOUT),
            deadlocks: count_if(call.errno == DEADLOCK),
        };

        if let Some(story) = &mut self.story {
            let owner = self.transaction.as_ref().map(|open| open.owner.or(call.group));
            let Totals { study, pools, .. } = &mut books.totals;
            story.statement(call, owner, (executing, counted > 0), study);
            if counted > 0 && access != Access::None && !is_first {
                let group = owner.unwrap_or(call.group).unwrap_or(GroupId::UNTAGGED);
                study.usage.executed(
                    Account { group, pool: self.pool },
                    call.end,
                    executing,
                    pools,
                );
            }
        }

        let Some(transaction) = &mut self.transaction else {
            let group = call.group.unwrap_or(GroupId::UNTAGGED);
            self.turn_to(group, call.start, books);
            books.totals.tally(group, self.pool).work += work;
            return;
        };
        transaction.work += work;
        transaction.owner = transaction.owner.or(call.group);
        if let Some(pair) = call.group.zip(transaction.owner).filter(|(own, owner)| own != owner) {
            let nested = books.totals.nested_mut(pair.0, pair.1);
            nested.statements += counted;
            nested.time += executing;
        }
        if transaction.owner.is_some() {
            self.settle(books);
        }
    }

    /// Opens a transaction, unless one is open. If the call has ended another, its tag may be
    /// that one's, and counts here only for want of a later one.
    pub fn begin(&mut self, call: &Call, after_end: bool) {
        let (owner, began) = if after_end { (None, call.end) } else { (call.group, call.start) };
        self.transaction.get_or_insert(Transaction {
            owner,
            opener: call.group,
            began,
            work: Work::default(),
        });
    }

    /// Ends the transaction, if one is open.
    pub fn end_transaction(&mut self, outcome: Outcome, books: &mut Books) {
        if !self.in_transaction() {
            return;
        }
        let owner = self.settle(books);
        self.transaction = None;
        self.pins.assign(owner);
        let is_counted = books.totals.window(self.pool).contains(self.charged_to);
        if is_counted {
            books.totals.tally(owner, self.pool).transactions[outcome as usize] += 1;
        }
        if let Some(story) = &mut self.story {
            story.end_transaction((owner, outcome), is_counted, &mut books.totals.study);
        }
    }

    /// Ends the hold where its charges end.
    pub fn release(mut self, books: &mut Books) {
        self.end_transaction(Outcome::Unknown, books);
        self.end_stretch(self.charged_to, books);
        let story = self.story.and_then(|story| books.totals.study.dispatch(story));
        books.ledger.close(self.hold, self.pool, self.charged_to, story);
    }

    /// Releases it for idleness.
    pub fn lapse(mut self, at: Micros, books: &mut Books) -> Option<Lapsed> {
        let (from, hostgroup, pool) = (self.charged_to, self.hostgroup, self.pool);
        let blamed = self.pins.blamed();
        let by = blamed.and_then(|(cause, _)| self.pins.culprit(cause));
        self.idle_until(at, books);
        self.release(books);
        blamed.map(|(cause, group)| Lapsed {
            hostgroup,
            account: Account { group, pool },
            cause,
            from,
            at,
            by,
        })
    }

    /// Charges what the transaction has gathered to its owner, and names the owner.
    fn settle(&mut self, books: &mut Books) -> GroupId {
        let owner = self.holder();
        if let Some(transaction) = &mut self.transaction {
            let (began, work) = (transaction.began, std::mem::take(&mut transaction.work));
            books.totals.tally(owner, self.pool).work += work;
            self.turn_to(owner, began, books);
        }
        owner
    }

    fn turn_to(&mut self, group: GroupId, at: Micros, books: &mut Books) {
        if self.stretch.is_none_or(|(current, _)| current != group) {
            self.end_stretch(at, books);
            self.stretch = Some((group, at));
        }
    }

    fn end_stretch(&mut self, at: Micros, books: &mut Books) {
        if let Some((group, from)) = self.stretch {
            let opening = self.story.as_mut().and_then(|story| story.take_opening());
            books.ledger.stretch(self.hold, group, (from, at), opening);
        }
    }
}

/// A pin that was taken to have timed out. A statement is logged only when it ends, so one may
/// yet turn out to have been running.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Lapsed {
    pub hostgroup: u32,
    account: Account,
    cause: PinCause,
    from: Micros,
    pub at: Micros,
    #[serde(skip)]
    by: Option<Sql>,
}

impl Lapsed {
    /// Takes back the pinned time that was charged beyond `actual_end`.
    pub fn refund(self, actual_end: Micros, books: &mut Books) {
        let Account { group, pool } = self.account;
        let inside = books.totals.window(pool).clip(actual_end.max(self.from), self.at);
        let Some((from, to)) = inside.filter(|(from, to)| from < to) else { return };
        books.totals.tally(group, pool).pinned[self.cause as usize] -= to - from;
        let Totals { study, pools, .. } = &mut books.totals;
        if study.is_on() {
            let spent = Spent { time: from - to, ..Spent::default() };
            study.file(group, Fact::Pin { cause: self.cause, by: self.by }, spent);
            study.usage.refund(self.account, from, to, pools);
        }
    }
}
