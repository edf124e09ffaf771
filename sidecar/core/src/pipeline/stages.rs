//! Runs the stages that take events in order: the replay for each event, and the later ones in steps.

use std::rc::Rc;

use crate::event::{Event, SessionKey, Statement};
use crate::hold::Batch;
use crate::lengths::OpenLengths;
use crate::locks::Locks;
use crate::order::Ordered;
use crate::peaks::Peaks;
use crate::replay::{LockWait, Replay};
use crate::time::{LONG_AGO, Micros, NEVER, SECOND, Window};
use crate::waits::{LOOKAHEAD, Situation, Waits};

/// The later stages run this often,
pub(super) const STEP: Micros = 2 * SECOND;
/// and whenever the replay has given this many segments.
pub(super) const STEP_SEGMENTS: usize = 4_096;

#[derive(Clone)]
pub(super) struct Stages {
    pub replay: Replay,
    pub waits: Waits,
    locks: Locks,
    peaks: Peaks,
    pub lengths: OpenLengths,
    window: Window,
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
            next_step: LONG_AGO,
            observed_from: (LONG_AGO, LONG_AGO),
            settled: Batch::default(),
        }
    }

    /// The same as a [`Self::step`], for a statement that stays where it is.
    #[inline]
    pub fn statement(&mut self, statement: &mut Statement) {
        self.catch_up(statement.end, false);
        self.replay.statement(statement);
    }

    /// Nothing has been logged until this time.
    pub fn pass_to(&mut self, until: Micros) {
        // No step is left out, so the figures do not depend on how often this is called.
        while (self.replay.now() + 1..until).contains(&self.next_step) && self.waits.is_busy() {
            self.step(Ordered::Tick(self.next_step), self.next_step);
        }
        if until > self.replay.now() {
            self.step(Ordered::Tick(until), until);
        }
    }

    /// Ends these of the sessions that the sources have left, and after the last settles everything.
    pub fn finish(&mut self, sessions: impl Iterator<Item = SessionKey>, are_last: bool) {
        sessions.for_each(|key| self.replay.finish_session(key));
        if !are_last {
            return self.run_later_stages(self.replay.now());
        }
        self.replay.finish();
        // In steps, as they would be settled in a log that is being followed.
        self.run_later_stages(self.next_step);
        let lookahead = self.replay.now()..self.replay.now() + LOOKAHEAD + STEP;
        while self.waits.is_busy() && lookahead.contains(&self.next_step) {
            self.next_step += STEP;
            self.run_later_stages(self.next_step);
        }
        self.run_later_stages(NEVER);
    }

    pub fn unsettled(&self) -> Batch {
        let mut waits = self.waits.clone();
        waits.add(self.replay.unsettled());
        let (mut batch, lock_waits) = waits.settle_all(situation(&self.replay, self.replay.now()));
        batch.blocks = self.locks.clone().find(&batch.segments, lock_waits, true);
        let mut lengths = self.lengths.clone();
        batch.segments.iter_mut().for_each(|segment| lengths.add(segment, self.window));
        batch.evidence.counts.inferred_transactions = 0;
        batch
    }

    /// Runs the later stages if they are due before something that happens at this time.
    #[inline]
    fn catch_up(&mut self, at: Micros, is_silent: bool) {
        if at >= self.next_step && at > LONG_AGO {
            // The replay is brought to the step first, as it would be in a log that is being followed.
            let step =
                if self.next_step == LONG_AGO { at } else { at - (at - self.next_step) % STEP };
            self.replay.pass_to(step.max(self.replay.now()));
            self.next_step = step + STEP;
            // What ran all through a silence is logged just after it.
            self.run_later_stages(if is_silent {
                step
            } else {
                step.min(self.replay.last_observed() + STEP)
            });
        } else if self.replay.backlog() >= STEP_SEGMENTS {
            self.run_later_stages(self.replay.now());
        }
    }

    pub fn step(&mut self, next: Ordered, at: Micros) {
        self.catch_up(at, matches!(next, Ordered::Tick(_)));
        match next {
            Ordered::ClockStep(by) => {
                self.replay.give_out_open_segments();
                self.run_later_stages(NEVER);
                self.replay.step(next);
                self.waits.shift(by);
                self.next_step = LONG_AGO;
            }
            Ordered::Event(Event::Lost(_) | Event::Gone(_)) => {
                self.replay.step(next);
                self.run_later_stages(NEVER);
            }
            _ => self.replay.step(next),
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
