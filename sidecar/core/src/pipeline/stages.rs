//! Runs the stages that take events in order: the replay for each event, and the later ones in steps.

use std::rc::Rc;

use crate::event::{Event, SessionKey, Statement};
use crate::hold::Batch;
use crate::lengths::OpenLengths;
use crate::locks::Locks;
use crate::order::Ordered;
use crate::peaks::Peaks;
use crate::replay::{LockWait, PREFETCHED, Replay};
use crate::time::{LONG_AGO, Micros, NEVER, SECOND, Window};
use crate::waits::{LOOKAHEAD, PATIENCE, Situation, Waits};

/// The later stages run this often, and whenever the replay has given many segments.
pub(super) const STEP: Micros = 2 * SECOND;

#[derive(Clone)]
pub(super) struct Stages {
    pub replay: Replay,
    pub waits: Waits,
    locks: Locks,
    peaks: Peaks,
    pub lengths: OpenLengths,
    window: Window,
    /// The steps count from the first statement or snapshot. Until then it is `NEVER`.
    next_step: Micros,
    /// The earliest moment that counts as observed, since the proxy last was not.
    observed_from: (Micros, Micros),
    pub settled: Batch,
}

impl Stages {
    pub fn new(replay: Replay, window: Window) -> Self {
        Self {
            replay,
            waits: Waits::default(),
            locks: Locks::default(),
            peaks: Peaks::default(),
            lengths: OpenLengths::default(),
            window,
            next_step: NEVER,
            observed_from: (LONG_AGO, LONG_AGO),
            settled: Batch::default(),
        }
    }

    /// Takes the next event, which is due at this time.
    pub fn step(&mut self, at: Micros, next: Ordered) {
        match next {
            Ordered::Event(Event::Statement(statement)) => {
                return self.statements(&mut [statement]);
            }
            Ordered::Event(Event::Snapshot(_)) => self.start_steps(at),
            _ => {}
        }
        self.catch_up(at);
        match next {
            Ordered::ClockStep(by) => {
                self.replay.give_out_open_segments();
                self.run_later_stages(NEVER);
                self.replay.step(next);
                self.waits.shift(by);
                self.next_step = NEVER;
            }
            Ordered::Event(Event::Lost(_) | Event::Gone(_)) => {
                self.replay.step(next);
                self.run_later_stages(NEVER);
            }
            _ => self.replay.step(next),
        }
        self.limit_backlog();
    }

    /// Takes the next events, which are all statements.
    pub fn statements(&mut self, statements: &mut [Statement]) {
        for statements in statements.chunks_mut(PREFETCHED) {
            self.replay.prefetch(statements);
            for statement in statements {
                self.start_steps(statement.end);
                self.run_due_steps(statement.end);
                self.replay.statement(statement);
                self.limit_backlog();
            }
        }
    }

    /// Nothing has been logged until this time.
    pub fn pass_to(&mut self, until: Micros) {
        self.replay.count_what_is_missing();
        self.catch_up(until);
    }

    /// Ends a session that the sources have left.
    pub fn end_session(&mut self, key: SessionKey) {
        self.replay.end_session(key);
        self.limit_backlog();
    }

    /// The sources have ended. Settles everything, in the steps that a silence would have.
    pub fn finish(&mut self) {
        self.replay.finish();
        let longest = self.replay.now() + PATIENCE + STEP;
        while self.is_busy() && self.next_step <= longest {
            self.run_step(self.next_step);
        }
        self.run_later_stages(NEVER);
    }

    pub fn unsettled(&self) -> impl Iterator<Item = Batch> {
        let (mut waits, mut locks) = (self.waits.clone(), self.locks.clone());
        let mut lengths = self.lengths.clone();
        self.replay.unsettled().map(move |replayed| {
            waits.add(replayed);
            let (mut batch, lock_waits) =
                waits.settle_all(situation(&self.replay, self.replay.now()));
            batch.blocks = locks.find(&batch.segments, lock_waits, true);
            batch.segments.iter_mut().for_each(|segment| lengths.add(segment, self.window));
            batch.evidence.counts.inferred_transactions = 0;
            batch
        })
    }

    #[inline]
    fn start_steps(&mut self, at: Micros) {
        if self.next_step == NEVER {
            self.next_step = at + STEP;
        }
    }

    fn catch_up(&mut self, at: Micros) {
        self.run_due_steps(at);
        self.replay.pass_to(at);
    }

    /// Only steps that would do nothing are left out, so it does not matter how often this is called.
    #[inline]
    fn run_due_steps(&mut self, at: Micros) {
        while self.next_step <= at {
            let idle =
                if self.is_busy() { 0 } else { at.min(self.replay.next_timer()) - self.next_step };
            self.run_step(self.next_step + idle.max(0) / STEP * STEP);
        }
    }

    fn is_busy(&self) -> bool {
        self.replay.backlog() > 0 || self.waits.is_busy() || self.locks.is_busy()
    }

    fn run_step(&mut self, at: Micros) {
        self.replay.pass_to(at);
        self.next_step = at + STEP;
        self.run_later_stages(at);
    }

    #[inline]
    fn limit_backlog(&mut self) {
        if self.replay.backlog() >= self.waits.batch_segments() {
            self.run_later_stages(self.replay.now());
        }
    }

    /// With `NEVER` they settle everything.
    #[inline(never)]
    pub fn run_later_stages(&mut self, now: Micros) {
        self.waits.add(self.replay.take());
        let situation = situation(&self.replay, now);
        let is_last = now == NEVER;
        let (batch, lock_waits) =
            if is_last { self.waits.settle_all(situation) } else { self.waits.settle(situation) };
        self.finish_batch(batch, lock_waits, is_last);
    }

    fn finish_batch(&mut self, mut batch: Batch, lock_waits: Vec<LockWait>, is_last: bool) {
        batch.blocks = self.locks.find(&batch.segments, lock_waits, is_last);
        batch.peaks = self.peaks.find(&batch.segments, is_last);
        batch.segments.iter_mut().for_each(|segment| self.lengths.add(segment, self.window));

        // A statement that was running when the log began takes the observed time back to its start.
        let began = self.replay.observed_since();
        if self.observed_from.0 != began {
            self.observed_from = (began, began);
        }
        let earliest = batch
            .segments
            .iter()
            .filter(|it| it.is_first && it.until >= began)
            .min_by_key(|it| it.time().since);
        if let Some(first) = earliest.filter(|first| first.time().since < self.observed_from.1) {
            let period = Window::new(first.time().since, self.observed_from.1);
            batch.covered.push((Rc::clone(&first.pool.hostgroup.proxy), period));
            self.observed_from.1 = period.since;
        }
        self.settled.append(batch);
    }
}

fn situation(replay: &Replay, now: Micros) -> Situation<'_> {
    let snapshot = replay.last_snapshot().filter(|snapshot| !snapshot.is_other_proxy);
    Situation {
        now,
        known_since: replay.known_since(),
        listed_until: snapshot.map_or(LONG_AGO, |snapshot| snapshot.at + LOOKAHEAD),
        settings: replay.settings(),
    }
}
