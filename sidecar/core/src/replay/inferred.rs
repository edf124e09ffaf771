//! Time that was held if something later proves a transaction whose start the log lacks.
//!
//! The BEGIN, or the `SET autocommit=0` of a pooled client, may be older than the log, and a
//! procedure can open a transaction. The statements then look like holds of their own, until a
//! COMMIT reaches a backend with nothing to commit. The gaps between them are then one more hold.

use super::context::Context;
use super::output::{PoolChange, Request};
use crate::event::Statement;
use crate::hold::{Activity, Outcome, Segment, Span, TransactionEnd};
use crate::pool::Pool;
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// Any session may have these, so further gaps are added to the length of the last.
const MOST_GAPS: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Suspected {
    pub pool: Pool,
    /// It starts at a statement that can open a transaction. Otherwise one was open before that.
    pub could_open: bool,
    /// The start of that statement, if it is the first that the log has of its session.
    first_record: Option<Micros>,
    /// The first tag since then.
    tag: Option<Tag>,
    gaps: Vec<Window>,
    last_end: Micros,
}

impl Suspected {
    pub fn starting_at(statement: &Statement, could_open: bool, is_first_record: bool) -> Self {
        Self {
            pool: statement.pool.clone(),
            could_open,
            first_record: is_first_record.then_some(statement.start),
            tag: statement.tag.clone(),
            gaps: Vec::new(),
            last_end: statement.end,
        }
    }

    /// Takes in a further statement. The gap before it is already recorded if a pin spanned it.
    pub fn extend(&mut self, statement: &Statement, was_pinned: bool) {
        let mut gap = Window::new(self.last_end, statement.start);
        if !was_pinned && gap.length() > 0 {
            if self.gaps.len() == MOST_GAPS {
                gap.since -= self.gaps.pop().map_or(0, Window::length);
            }
            self.gaps.push(gap);
        }
        if self.tag.is_none() {
            self.tag.clone_from(&statement.tag);
        }
        self.last_end = statement.end;
    }

    /// Gives out the gaps. With no `outcome` the transaction goes on. If it `is_proven`, and none of
    /// its statements can have opened it, it was open from the start of the log.
    pub fn confirm(
        mut self,
        session: u64,
        outcome: Option<Outcome>,
        is_proven: bool,
        context: &mut Context,
    ) {
        let (hold, tag) = (context.new_hold(), self.tag.unwrap_or_else(Tag::untagged));
        let before = self.first_record.filter(|_| is_proven && !self.could_open);
        if let Some(gap) =
            before.map(|at| Window::new(context.silent_since(), at)).filter(|it| it.length() > 0)
        {
            let changes =
                [PoolChange::Request(Request::attached(hold, gap.since)), PoolChange::Release(gap)];
            context.out.changes.extend(changes.map(|change| (self.pool.clone(), change)));
            self.gaps.insert(0, gap);
        }
        if self.gaps.is_empty() {
            self.gaps.push(Window::new(self.last_end, self.last_end));
        }
        context.counts().inferred_transactions += 1;
        let last = self.gaps.len() - 1;
        for (index, time) in self.gaps.into_iter().enumerate() {
            let span = Span::new(time, tag.clone(), Activity::IdleInTransaction { elsewhere: 0 });
            let outcome = outcome.filter(|_| index == last);
            context.out.segments.push(Segment {
                is_first: index == 0,
                transaction: outcome.map(|outcome| TransactionEnd {
                    tag: tag.clone(),
                    outcome,
                    is_whole: false,
                }),
                is_last: index == last,
                ..Segment::of_span(hold, &self.pool, Some(session), span)
            });
        }
    }

    /// The clock was set by this much.
    pub fn shift(&mut self, by: Micros) {
        self.last_end += by;
        self.first_record = None;
    }
}
