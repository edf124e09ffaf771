//! One hold, as it unfolds.

use std::mem::take;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Study;
use super::facts::{After, Fact, LONG_GAP, SLOW_STATEMENT, Spent, Sql, Text};
use super::outline::Outline;
use super::timeline::{self, Act, Scene};
use crate::hold::Call;
use crate::sql::{Access, Shape};
use crate::time::{Micros, NEVER};
use crate::totals::{GroupId, Outcome, PinCause, PoolId};

/// A transaction that has no tag yet keeps so many different facts, the heaviest.
const MAX_UNOWNED: usize = 64;

#[derive(Debug, PartialEq)]
pub(crate) struct Login {
    pub user: String,
    pub schema: String,
}

/// What a call has that only a story needs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Particulars {
    pub client: SmallVec<[u8; 22]>,
    pub login: Option<Rc<Login>>,
    /// Empty if there is none.
    pub trace: SmallVec<[u8; 32]>,
    /// The statement as it was sent, if literals are kept.
    pub verbatim: Option<Text>,
}

/// A hold's first statement.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    shape: Rc<Shape>,
    /// Of the transaction that it began.
    pub(super) outline: u64,
    is_prepare: bool,
    in_transaction: bool,
    is_counted: bool,
}

/// What one group is charged of a hold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub group: GroupId,
    pub executing: Micros,
    pub idle_in_transaction: Micros,
    pub pinned: Micros,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Story {
    /// Of the first call, with the first trace id of any, and the text of the latest.
    pub who: Particulars,
    pub session: u64,
    pub pool: PoolId,
    /// When it got its connection, in the log's own time, and how long it waited for it. Until it
    /// is settled, when it asked.
    pub attached: Micros,
    pub waiting: Micros,
    /// Once it is settled.
    pub ended: Micros,
    pub scenes: Vec<Scene>,
    /// In the order in which they came.
    pub parts: SmallVec<[Part; 1]>,
    pub statements: u64,
    pub transactions: u64,
    pub outcome: Option<Outcome>,
    pub pin_cause: Option<PinCause>,
    pub last: Option<Sql>,
    /// Its beginning is older than a checkpoint, and lost.
    pub is_cut: bool,
    /// It may be shown, and so needs its scenes and its parts.
    is_told: bool,
    first_duration: Micros,
    opening: Option<Opening>,
    /// Idle time in a transaction that has not been filed, since what ends it is not known.
    gap: Micros,
    elsewhere: Micros,
    pub outline: Outline,
    /// Some of the open transaction is outside the window, or older than a checkpoint.
    is_partial: bool,
    /// Not yet filed, for want of an owner.
    unowned: Vec<(Fact, Spent)>,
}

impl Particulars {
    pub fn client(&self) -> String {
        String::from_utf8_lossy(&self.client).into_owned()
    }

    pub fn user(&self) -> String {
        self.login.as_ref().map(|login| login.user.clone()).unwrap_or_default()
    }

    pub fn schema(&self) -> String {
        self.login.as_ref().map(|login| login.schema.clone()).unwrap_or_default()
    }

    pub fn trace_id(&self) -> Option<String> {
        (!self.trace.is_empty()).then(|| String::from_utf8_lossy(&self.trace).into_owned())
    }
}

impl Opening {
    pub(super) fn into_fact(self, pool: PoolId, time: Micros) -> (Fact, Spent) {
        let sql = Sql::new(self.shape, self.is_prepare);
        let fact = Fact::Statement { sql, in_transaction: self.in_transaction, pool };
        (fact, statement_spent(time, self.is_counted))
    }

    pub fn is_work(&self) -> bool {
        !self.is_prepare && self.shape.access != Access::None
    }
}

fn statement_spent(time: Micros, is_counted: bool) -> Spent {
    Spent { count: is_counted.into(), ..Spent::once(time, SLOW_STATEMENT) }
}

impl Part {
    pub fn hold(&self) -> Micros {
        self.executing + self.idle_in_transaction + self.pinned
    }
}

impl Story {
    /// Starts afresh, in the room that its lists have.
    pub(super) fn begin(&mut self, call: &Call, is_cut: bool, skew: Micros, is_told: bool) {
        self.scenes.clear();
        self.unowned.clear();
        *self = Self {
            who: call.who(),
            session: call.session.thread_id,
            pool: call.pool,
            attached: call.start - skew,
            ended: NEVER,
            scenes: take(&mut self.scenes),
            is_cut,
            is_told,
            first_duration: call.end - call.start,
            outline: self.outline.emptied(),
            is_partial: is_cut,
            unowned: take(&mut self.unowned),
            ..Self::default()
        };
    }

    /// With any wait for the pool.
    pub(super) fn first_duration(&self) -> Micros {
        self.first_duration
    }

    pub(super) fn lengths(&self) -> impl Iterator<Item = (GroupId, Micros)> {
        self.parts.iter().map(|part| (part.group, part.hold()))
    }

    pub fn last_statement(&self) -> Option<String> {
        self.last.as_ref().map(|sql| sql.text_or(self.who.verbatim.as_ref()))
    }

    /// `counted` is how much of `length` is inside the window.
    pub fn idle(&mut self, length: Micros, counted: Micros) {
        self.gap += counted;
        self.is_partial |= counted < length;
        self.add_scene(length, Act::Idle);
    }

    /// Its session has run this on another hostgroup, while its transaction was open.
    pub fn ran_elsewhere(&mut self, call: &Call) {
        self.elsewhere += call.end - call.start;
    }

    pub fn pinned(
        &mut self,
        (cause, group, by): (PinCause, GroupId, Option<Sql>),
        (length, counted): (Micros, Micros),
        study: &mut Study,
    ) {
        self.pin_cause = Some(cause);
        self.add_scene(length, Act::Pinned(cause));
        if counted > 0 {
            self.file(Some(group), Fact::Pin { cause, by }, Spent::once(counted, NEVER), study);
        }
    }

    /// `transaction` is the one that it ran in, with its owner if that is known. A first statement
    /// has no time yet.
    pub fn statement(
        &mut self,
        call: &Call,
        transaction: Option<Option<GroupId>>,
        (executing, is_counted): (Micros, bool),
        study: &mut Study,
    ) {
        let owner = transaction.unwrap_or(call.group.or(Some(GroupId::UNTAGGED)));
        let sql = Sql::charged_to(call, owner);
        let (gap, in_transaction) = (take(&mut self.gap), transaction.is_some());
        let before = self.last.replace(sql.clone());
        let elsewhere = take(&mut self.elsewhere).min(gap);
        let is_first = self.statements == 0 && !self.is_cut;
        study.probe.iter_mut().for_each(|probe| probe.see(call, is_first));
        if gap > 0 {
            let fact = Fact::Gap { before, after: After::Statement(sql.clone()) };
            self.file(owner, fact, Spent { elsewhere, ..Spent::once(gap, LONG_GAP) }, study);
        }
        if in_transaction {
            self.is_partial |= !is_counted;
            self.outline.push(&sql, gap, executing);
        }
        if is_first {
            let (shape, is_prepare) = (Rc::clone(&sql.shape), sql.is_prepare);
            let outline = Outline::NONE;
            self.opening = Some(Opening { shape, outline, is_prepare, in_transaction, is_counted });
            owner.into_iter().for_each(|owner| _ = self.part(owner));
        } else {
            let fact = Fact::Statement { sql: sql.clone(), in_transaction, pool: self.pool };
            self.file(owner, fact, statement_spent(executing, is_counted), study);
        }

        self.statements += 1;
        if self.is_told {
            let latest = call.particulars.as_deref();
            self.who.verbatim = latest.and_then(|latest| latest.verbatim.clone());
            if let Some(latest) = latest.filter(|_| self.who.trace.is_empty()) {
                self.who.trace.extend_from_slice(&latest.trace);
            }
            let act =
                Act::Statement { sql, verbatim: self.who.verbatim.clone(), errno: call.errno };
            self.add_scene(call.end - call.start, act);
        }
    }

    fn add_scene(&mut self, length: Micros, act: Act) {
        if self.is_told {
            timeline::add(&mut self.scenes, Scene { act, length });
        }
    }

    pub fn end_transaction(
        &mut self,
        (owner, outcome): (GroupId, Outcome),
        is_counted: bool,
        study: &mut Study,
    ) {
        let mut outline = take(&mut self.outline);
        outline.idle_at_end = take(&mut self.gap);
        outline.outcomes[outcome as usize] = is_counted.into();
        self.part(owner);
        self.adopt(owner, study);
        let is_finished = matches!(outcome, Outcome::Commit | Outcome::Rollback);
        if outline.idle_at_end > 0 || (is_counted && !is_finished) {
            let fact = Fact::Gap { before: self.last.clone(), after: After::End(outcome) };
            self.file(Some(owner), fact, Spent::once(outline.idle_at_end, LONG_GAP), study);
        }
        let is_whole = !take(&mut self.is_partial) && is_finished;
        if is_counted {
            outline.judge(is_whole, self.pool, |fact, spent| study.file(owner, fact, spent));
        }
        let is_inside = || is_counted || outline.executing() + outline.idle() > 0;
        if study.limits.outlines > 0 {
            let (id, is_first) = (outline.id(), self.transactions == 0);
            if let Some(opening) = self.opening.as_mut().filter(|it| it.in_transaction && is_first)
            {
                opening.outline = id;
            }
            if let Some(chapter) = study.chapter(owner).filter(|_| is_inside()) {
                chapter.outlines.add((owner, id), &outline);
            }
        }
        (self.transactions, self.outcome) = (self.transactions + 1, Some(outcome));
        self.outline = outline.emptied();
    }

    /// For the ledger, along with the hold's first stretch.
    pub fn take_opening(&mut self) -> Option<Opening> {
        self.opening.take()
    }

    /// Its first statement has waited for `waiting`, and run for `counted` inside the window.
    pub fn settle(&mut self, waiting: Micros, counted: Micros) {
        if !self.is_cut {
            (self.attached, self.waiting) = (self.attached + waiting, waiting);
            self.scenes.iter_mut().take(1).for_each(|first| first.length -= waiting);
            self.parts.iter_mut().take(1).for_each(|first| first.executing += counted);
        }
    }

    #[inline(always)]
    fn file(&mut self, owner: Option<GroupId>, fact: Fact, spent: Spent, study: &mut Study) {
        let Some(owner) = owner else { return self.file_unowned(fact, spent) };
        if !self.unowned.is_empty() {
            self.adopt(owner, study);
        }
        self.charge(owner, fact, spent, study);
    }

    fn file_unowned(&mut self, fact: Fact, spent: Spent) {
        self.keep_unowned(fact, spent);
        if self.unowned.len() > MAX_UNOWNED {
            let listed = self.unowned.iter().enumerate();
            let listed = listed.filter(|(_, (fact, _))| !matches!(fact, Fact::Unlisted { .. }));
            if let Some((lightest, _)) = listed.min_by_key(|(_, (_, spent))| spent.time) {
                let (fact, spent) = self.unowned.swap_remove(lightest);
                self.keep_unowned(
                    Fact::Unlisted { is_idle: matches!(fact, Fact::Gap { .. }) },
                    spent,
                );
            }
        }
    }

    fn keep_unowned(&mut self, fact: Fact, spent: Spent) {
        match self.unowned.iter_mut().find(|(known, _)| *known == fact) {
            Some((_, sum)) => *sum += spent,
            None => self.unowned.push((fact, spent)),
        }
    }

    fn adopt(&mut self, owner: GroupId, study: &mut Study) {
        let mut unowned = take(&mut self.unowned);
        unowned.drain(..).for_each(|(fact, spent)| self.charge(owner, fact, spent, study));
        self.unowned = unowned;
    }

    #[inline(always)]
    fn charge(&mut self, owner: GroupId, fact: Fact, spent: Spent, study: &mut Study) {
        if let Some(part) = self.part(owner) {
            *match fact {
                Fact::Gap { .. } | Fact::Unlisted { is_idle: true } => {
                    &mut part.idle_in_transaction
                }
                Fact::Pin { .. } => &mut part.pinned,
                _ => &mut part.executing,
            } += spent.time;
        }
        study.file(owner, fact, spent);
    }

    #[inline(always)]
    fn part(&mut self, group: GroupId) -> Option<&mut Part> {
        if !self.is_told {
            return None;
        }
        let index = self.parts.iter().position(|part| part.group == group).unwrap_or_else(|| {
            self.parts.push(Part { group, executing: 0, idle_in_transaction: 0, pinned: 0 });
            self.parts.len() - 1
        });
        self.parts.get_mut(index)
    }
}
