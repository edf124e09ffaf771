//! The shape of a transaction: its statements in order, with runs and short cycles folded.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::facts::{Fact, LONG_LOOP, Spent, Sql};
use super::heaviest::Heavy;
use crate::sql::Access;
use crate::time::Micros;
use crate::totals::{Outcome, PoolId};

/// A loop over more statements than this is not folded.
const LONGEST_CYCLE: usize = 8;
/// What comes after so many is only summed up.
const MAX_BEATS: usize = 48;

/// One statement of an outline, with all of its runs.
#[derive(Clone, Debug)]
pub(crate) struct Beat {
    pub sql: Sql,
    pub runs: u64,
    /// In any one transaction.
    pub most_runs: u64,
    pub executing: Micros,
    pub idle_before: Micros,
    /// It has taken turns with its neighbours.
    pub in_cycle: bool,
}

/// Of one transaction, or the sum of all that have the same beats.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    pub beats: Vec<Beat>,
    pub further_statements: u64,
    pub further_executing: Micros,
    pub further_idle: Micros,
    /// After the last statement, if that did not end it.
    pub idle_at_end: Micros,
    /// By [`Outcome`].
    pub outcomes: [u64; Outcome::ALL.len()],
    /// Where the latest cycle ends. No later one may reach into it.
    folded_to: usize,
    /// The first beat of the cycle that is going round, and the beat that ran last.
    cycle: Option<(usize, usize)>,
}

impl Outline {
    /// The id of no outline.
    pub const NONE: u64 = 0;

    /// An empty one, in the room that this one has.
    pub fn emptied(&mut self) -> Self {
        self.beats.clear();
        Self { beats: std::mem::take(&mut self.beats), ..Self::default() }
    }

    pub fn push(&mut self, sql: &Sql, idle_before: Micros, executing: Micros) {
        let beat = Beat {
            sql: sql.clone(),
            runs: 1,
            most_runs: 1,
            executing,
            idle_before,
            in_cycle: false,
        };
        if let Some(index) = self.repeated(sql) {
            self.beats[index].repeat(&beat);
        } else if self.beats.len() < MAX_BEATS && self.further_statements == 0 {
            super::push(&mut self.beats, beat);
            self.fold_cycle();
        } else {
            self.further_statements += 1;
            self.further_executing += executing;
            self.further_idle += idle_before;
        }
    }

    /// The beat that `sql` is another run of.
    fn repeated(&mut self, sql: &Sql) -> Option<usize> {
        let end = self.beats.len().checked_sub(1).filter(|_| self.further_statements == 0)?;
        let Some((first, last)) = self.cycle.take() else {
            return (self.beats[end].sql == *sql && end >= self.folded_to).then_some(end);
        };
        // A pass may leave statements out, as a loop with a branch does.
        let index = (last..=end).chain(first..last).find(|&index| self.beats[index].sql == *sql)?;
        self.cycle = Some((first, index));
        Some(index)
    }

    fn fold_cycle(&mut self) {
        let free = &self.beats[self.folded_to..];
        let is_cycle = |&period: &usize| {
            let (earlier, later) = free[free.len() - 2 * period..].split_at(period);
            earlier.iter().zip(later).all(|(first, second)| first.sql == second.sql)
        };
        let Some(period) = (2..=LONGEST_CYCLE.min(free.len() / 2)).find(is_cycle) else { return };
        let first = self.beats.len() - 2 * period;
        let (earlier, later) = self.beats[first..].split_at_mut(period);
        for (beat, again) in earlier.iter_mut().zip(later) {
            beat.repeat(again);
            beat.in_cycle = true;
        }
        self.beats.truncate(first + period);
        (self.folded_to, self.cycle) = (self.beats.len(), Some((first, self.beats.len() - 1)));
    }

    /// The same for transactions that differ only in how often their loops went round.
    pub fn id(&self) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        self.beats.iter().for_each(|beat| beat.sql.hash(&mut hasher));
        (self.further_statements > 0).hash(&mut hasher);
        hasher.finish().max(Self::NONE + 1)
    }

    pub fn add_to_first(&mut self, executing: Micros) {
        self.beats.iter_mut().take(1).for_each(|first| first.executing += executing);
    }

    pub fn transactions(&self) -> u64 {
        self.outcomes.iter().sum()
    }

    pub fn executing(&self) -> Micros {
        self.beats.iter().map(|beat| beat.executing).sum::<Micros>() + self.further_executing
    }

    pub fn idle(&self) -> Micros {
        let between: Micros = self.beats.iter().map(|beat| beat.idle_before).sum();
        between + self.further_idle + self.idle_at_end
    }

    /// What there is to say about one transaction. `is_whole` if all of it has been seen.
    pub fn judge(&self, is_whole: bool, pool: PoolId, mut say: impl FnMut(Fact, Spent)) {
        let real = || self.beats.iter().filter(|beat| beat.sql.access() != Access::None);
        for beat in real().filter(|beat| beat.runs >= LONG_LOOP) {
            let all = beat.executing + beat.idle_before;
            let spent = Spent::transaction(all - all / beat.runs as Micros, beat.runs);
            say(Fact::Loop { sql: beat.sql.clone() }, spent);
        }
        if !is_whole || self.further_statements > 0 {
            return;
        }
        let statements: u64 = real().map(|beat| beat.runs).sum();
        let overhead = self.weight() - real().map(|beat| beat.executing).sum::<Micros>();
        let spent = Spent::transaction(overhead, statements);
        let Some(first) = real().next().map(|beat| &beat.sql) else {
            return say(Fact::Wrapped { sql: None }, spent);
        };
        // A lock taken for its own sake, a procedure and a batch may well need the transaction.
        let stands_alone = first.access() != Access::LockingRead && first.shape.is_one_statement();
        let is_undone =
            first.access() == Access::Write && self.outcomes[Outcome::Rollback as usize] > 0;
        if statements > 1 || is_undone {
            say(Fact::Continued { first: first.clone() }, spent);
        } else if stands_alone {
            say(Fact::Wrapped { sql: Some(first.clone()) }, spent);
        }
        if statements > 1 && real().all(|beat| beat.sql.access() <= Access::Read) {
            say(Fact::ReadOnly { first: first.clone(), pool }, spent);
        }
    }
}

impl Beat {
    /// Within one transaction.
    fn repeat(&mut self, other: &Self) {
        self.add(other);
        self.most_runs = self.runs;
    }

    fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.most_runs = self.most_runs.max(other.most_runs);
        self.executing += other.executing;
        self.idle_before += other.idle_before;
        self.in_cycle |= other.in_cycle;
    }
}

impl Heavy for Outline {
    fn weight(&self) -> Micros {
        self.executing() + self.idle()
    }

    fn merge(&mut self, other: &Self) {
        self.beats.iter_mut().zip(&other.beats).for_each(|(sum, part)| sum.add(part));
        self.further_statements += other.further_statements;
        self.further_executing += other.further_executing;
        self.further_idle += other.further_idle;
        self.idle_at_end += other.idle_at_end;
        self.outcomes.iter_mut().zip(other.outcomes).for_each(|(sum, part)| *sum += part);
    }
}
