//! The shape of a transaction: its statements in order, with runs and short cycles folded.

use serde::{Deserialize, Serialize};

use super::fact::{Fact, Spent, scale_counts, scale_times};
use super::heaviest::Weighted;
use super::pins::mix;
use super::sql::Sql;
use crate::hold::Outcome;
use crate::sql::Access;
use crate::time::Micros;

/// A statement that runs this often in one transaction is in a loop.
const LONG_LOOP: u64 = 5;
/// A loop over more statements than this is not folded.
const LONGEST_CYCLE: usize = 8;
/// What comes after so many steps is only summed up.
const MAX_STEPS: usize = 48;

/// One statement of a [`TransactionShape`], with all of its runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// What ran.
    pub sql: Sql,
    /// How often.
    pub runs: u64,
    /// The most runs in any one transaction.
    pub most_runs: u64,
    /// The time of the runs.
    pub executing: Micros,
    /// The time of the gaps before them.
    pub idle_before: Micros,
    /// It took turns with its neighbours.
    pub in_cycle: bool,
}

/// One transaction, or the sum of all that have the same steps.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TransactionShape {
    /// In order.
    pub steps: Vec<Step>,
    /// The statements after the last step, of a transaction with too many to list.
    pub further_statements: u64,
    further_executing: Micros,
    further_idle: Micros,
    /// The time after the last statement, if that did not end it.
    pub idle_at_end: Micros,
    /// How many ended in each way, in the order of [`Outcome::ALL`].
    pub outcomes: [u64; Outcome::ALL.len()],
    /// Where the latest cycle ends. No later one may reach into it.
    #[serde(skip)]
    folded_to: usize,
    /// The first step of the cycle that is going round, and the step that ran last.
    #[serde(skip)]
    cycle: Option<(usize, usize)>,
}

impl TransactionShape {
    /// The time that its statements ran.
    pub fn executing(&self) -> Micros {
        self.steps.iter().map(|step| step.executing).sum::<Micros>() + self.further_executing
    }

    /// The time between and after them.
    pub fn idle(&self) -> Micros {
        let between: Micros = self.steps.iter().map(|step| step.idle_before).sum();
        between + self.further_idle + self.idle_at_end
    }

    pub(super) fn scale(&mut self, share: f64) {
        for Step { runs, executing, idle_before, .. } in &mut self.steps {
            scale_counts([runs], share);
            scale_times([executing, idle_before], share);
        }
        scale_counts(self.outcomes.iter_mut().chain([&mut self.further_statements]), share);
        let further = [&mut self.further_executing, &mut self.further_idle, &mut self.idle_at_end];
        scale_times(further, share);
    }

    /// Empties it, and keeps its memory.
    pub(super) fn clear(&mut self) {
        self.steps.clear();
        *self = Self { steps: std::mem::take(&mut self.steps), ..Self::default() };
    }

    pub(super) fn push(&mut self, sql: &Sql, idle_before: Micros, executing: Micros) {
        let sql = sql.clone();
        let step = Step { sql, runs: 1, most_runs: 1, executing, idle_before, in_cycle: false };
        if let Some(index) = self.repeated(&step.sql) {
            self.steps[index].repeat(&step);
        } else if self.steps.len() < MAX_STEPS && self.further_statements == 0 {
            self.steps.push(step);
            self.fold_cycle();
        } else {
            self.further_statements += 1;
            self.further_executing += executing;
            self.further_idle += idle_before;
        }
    }

    /// The step that `sql` is another run of.
    fn repeated(&mut self, sql: &Sql) -> Option<usize> {
        let end = self.steps.len().checked_sub(1).filter(|_| self.further_statements == 0)?;
        let Some((first, last)) = self.cycle.take() else {
            return (self.steps[end].sql == *sql && end >= self.folded_to).then_some(end);
        };
        // A pass may leave statements out, as a loop with a branch does.
        let index = (last..=end).chain(first..last).find(|&index| self.steps[index].sql == *sql)?;
        self.cycle = Some((first, index));
        Some(index)
    }

    fn fold_cycle(&mut self) {
        let free = &self.steps[self.folded_to..];
        let is_cycle = |&period: &usize| {
            let (earlier, later) = free[free.len() - 2 * period..].split_at(period);
            earlier.iter().zip(later).all(|(first, second)| first.sql == second.sql)
        };
        let Some(period) = (2..=LONGEST_CYCLE.min(free.len() / 2)).find(is_cycle) else { return };
        let first = self.steps.len() - 2 * period;
        let (earlier, later) = self.steps[first..].split_at_mut(period);
        for (step, again) in earlier.iter_mut().zip(later) {
            step.repeat(again);
            step.in_cycle = true;
        }
        self.steps.truncate(first + period);
        (self.folded_to, self.cycle) = (self.steps.len(), Some((first, self.steps.len() - 1)));
    }

    /// The same for transactions that differ only in how often their loops went round.
    pub(super) fn id(&self) -> u64 {
        self.steps.iter().map(|step| step.sql.id).fold((self.further_statements > 0).into(), mix)
    }

    /// The facts about one transaction. It `is_whole` if all of it has been seen.
    pub(super) fn facts(
        &self,
        is_whole: bool,
        hostgroup: Option<u32>,
        mut add: impl FnMut(Fact, Spent),
    ) {
        let work = || self.steps.iter().filter(|step| step.sql.access != Access::None);
        for step in work().filter(|step| step.runs >= LONG_LOOP) {
            let all = step.executing + step.idle_before;
            let repeats = Spent::transaction(all - all / step.runs as Micros, step.runs);
            add(Fact::Loop(step.sql.clone()), repeats);
        }
        if !is_whole || self.further_statements > 0 {
            return;
        }
        let statements: u64 = work().map(|step| step.runs).sum();
        let overhead = self.weight() - work().map(|step| step.executing).sum::<Micros>();
        let spent = Spent::transaction(overhead, statements);
        let Some(first) = work().next().map(|step| &step.sql) else {
            return add(Fact::Wrapped(None), spent);
        };
        let is_undone =
            first.access == Access::Write && self.outcomes[Outcome::Rollback as usize] > 0;
        if statements > 1 || is_undone {
            add(Fact::Continued(first.clone()), spent);
        // A lock taken for its own sake, a procedure and a batch may well need the transaction.
        } else if first.access != Access::LockingRead && first.is_atomic {
            add(Fact::Wrapped(Some(first.clone())), spent);
        }
        if statements > 1 && work().all(|step| step.sql.access <= Access::Read) {
            add(Fact::ReadOnly { first: first.clone(), hostgroup }, spent);
        }
    }
}

impl Step {
    /// Adds runs of the same transaction.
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

impl Weighted for TransactionShape {
    fn weight(&self) -> Micros {
        self.executing() + self.idle()
    }

    fn merge(&mut self, other: &Self) {
        self.steps.iter_mut().zip(&other.steps).for_each(|(sum, part)| sum.add(part));
        self.further_statements += other.further_statements;
        self.further_executing += other.further_executing;
        self.further_idle += other.further_idle;
        self.idle_at_end += other.idle_at_end;
        self.outcomes.iter_mut().zip(other.outcomes).for_each(|(sum, part)| *sum += part);
    }
}
