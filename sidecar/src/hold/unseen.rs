//! Time that was held if a later statement proves a transaction whose start the log lacks.
//!
//! The BEGIN, or the `SET autocommit=0` of a pooled client, may be older than the log, and a
//! procedure can open a transaction. The statements then look like holds of their own, until a
//! COMMIT reaches a backend with nothing to commit.

use serde::{Deserialize, Serialize};

use super::{Books, Call};
use crate::study::{After, Fact, LONG_GAP, Spent, Sql};
use crate::time::Micros;
use crate::totals::{GroupId, Outcome, PoolId};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Unseen {
    pool: PoolId,
    /// The first tag since it would have begun.
    group: Option<GroupId>,
    /// The time between its statements.
    gaps: Micros,
    last_end: Micros,
    /// It starts at a statement that can open a transaction, and not merely at the latest one.
    pub anchored: bool,
    /// Its latest statement and its longest gap. Every session has these, so no more is itemised.
    #[serde(skip)]
    last: Option<Sql>,
    #[serde(skip)]
    longest: Option<Box<(Fact, Micros)>>,
}

impl Unseen {
    pub fn starting_at(call: &Call, anchored: bool) -> Self {
        let (pool, group, last) = (call.pool, call.group, Some(Sql::of(call)));
        Self { pool, group, gaps: 0, last_end: call.end, anchored, last, longest: None }
    }

    pub fn is_in(&self, pool: PoolId) -> bool {
        self.pool == pool
    }

    /// Takes in a further call. The gap before it is already charged if a pin spanned it.
    pub fn extend(&mut self, call: &Call, pinned: bool, books: &Books) {
        let before = self.last.replace(Sql::of(call));
        if !pinned {
            let gap = books.totals.window(self.pool).overlap(self.last_end, call.start);
            self.gaps += gap;
            if books.totals.study.is_on()
                && gap > self.longest.as_ref().map_or(0, |longest| longest.1)
            {
                let fact = Fact::Gap { before, after: After::Statement(Sql::of(call)) };
                self.longest = Some(Box::new((fact, gap)));
            }
        }
        self.group = self.group.or(call.group);
        self.last_end = call.end;
    }

    pub fn confirm(self, outcome: Outcome, books: &mut Books) {
        let counted = books.totals.window(self.pool).contains(self.last_end);
        books.totals.observations.inferred_transactions += u64::from(counted);
        let group = self.group.unwrap_or(GroupId::UNTAGGED);
        if let Some((fact, gap)) = self.longest.map(|longest| *longest) {
            books.totals.study.file(group, fact, Spent::once(gap, LONG_GAP));
        }
        let tally = books.totals.tally(group, self.pool);
        tally.work.idle_in_transaction += self.gaps;
        tally.transactions[outcome as usize] += u64::from(counted);
    }
}
