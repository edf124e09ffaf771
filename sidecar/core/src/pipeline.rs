//! Joins the stages from events to holds, for one side of one proxy.
//!
//! The later stages run at fixed moments of the log's own time. So following a log gives the same
//! figures as reading it afterwards.

use std::rc::Rc;

use crate::dialect::Side;
use crate::event::{Event, Location};
use crate::evidence::Fault;
use crate::hold::{Batch, OpenHold};
use crate::lengths::OpenLengths;
use crate::locks::Locks;
use crate::order::{Order, Ordered};
use crate::peaks::Peaks;
use crate::replay::{LockWait, Replay};
pub use crate::replay::{SnapshotSummary, UNAUDITED_SILENCE};
use crate::saved;
use crate::settings::Settings;
use crate::time::{LONG_AGO, Micros, NEVER, SECOND, Window};
use crate::waits::{LOOKAHEAD, Situation, Waits};

/// The later stages run this often,
const STEP: Micros = 2 * SECOND;
/// and whenever the replay has given this many segments.
const STEP_SEGMENTS: usize = 4_096;

/// Events go in, and settled holds come out.
#[derive(Clone)]
pub struct Pipeline {
    order: Order,
    replay: Replay,
    waits: Waits,
    locks: Locks,
    peaks: Peaks,
    lengths: OpenLengths,
    window: Window,
    next_step: Micros,
    /// The earliest moment that counts as observed, since the proxy last was not.
    observed_from: (Micros, Micros),
    settled: Batch,
}

impl Pipeline {
    /// Everything is replayed whatever the `window`. It bounds only the lengths of holds, and the
    /// count of selected events.
    pub fn new(proxy: Rc<str>, side: Side, settings: Rc<Settings>, window: Window) -> Self {
        Self {
            order: Order::new(&settings),
            replay: Replay::new(proxy, side, settings, window),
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

    /// Takes an event, in the order in which its source has it.
    #[inline]
    pub fn push(&mut self, event: Event, location: Option<&Location>) {
        self.order.push(event, location);
    }

    /// Takes a stretch of a log that could not be read, at the place where it is.
    pub fn damage(
        &mut self,
        fault: Fault,
        location: Option<&Location>,
        bytes: u64,
        is_in_events_log: bool,
    ) {
        self.order.damage(fault, location, bytes, is_in_events_log);
    }

    /// Says that the proxy has an audit log, which may have no record yet.
    pub fn expect_audit(&mut self) {
        self.replay.expect_audit();
    }

    /// Gives what can be settled, now that every source has been read up to this time.
    pub fn settle(&mut self, read_to: Micros) -> Batch {
        self.replay_until(self.order.reached(read_to) - self.order.window());
        self.take()
    }

    /// The same, when every source has been read to its end and has been silent until `now`.
    pub fn advance(&mut self, now: Micros) -> Batch {
        self.order.watch(now);
        let until = now - self.order.window();
        self.replay_until(until);
        // No step is left out, so the figures do not depend on how often this is called.
        while (self.replay.now() + 1..until).contains(&self.next_step) && self.waits.is_busy() {
            self.step(Ordered::Tick(self.next_step), self.next_step);
        }
        if until > self.replay.now() {
            self.step(Ordered::Tick(until), until);
        }
        self.take()
    }

    /// Gives all the rest, when the sources have ended.
    pub fn finish(&mut self) -> Batch {
        self.order.end();
        self.replay_until(NEVER);
        self.replay.finish();
        // In steps, as they would be settled in a log that is being followed.
        self.run_later_stages(self.next_step);
        while self.waits.is_busy()
            && (self.replay.now()..self.replay.now() + LOOKAHEAD + STEP).contains(&self.next_step)
        {
            self.next_step += STEP;
            self.run_later_stages(self.next_step);
        }
        self.run_later_stages(NEVER);
        self.take()
    }

    /// The time that the replay has come to. It is [`Self::replay_delay`] behind the sources.
    pub fn now(&self) -> Option<Micros> {
        Some(self.replay.now()).filter(|now| *now > LONG_AGO)
    }

    /// How long an event waits for earlier ones.
    pub fn replay_delay(&self) -> Micros {
        self.order.window()
    }

    /// How long after its end a hold is settled at the latest, unless a full pool is not explained.
    pub fn settling_delay(&self) -> Micros {
        self.order.window() + LOOKAHEAD + STEP
    }

    /// The holds that are open now, in no order.
    pub fn open_holds(&self) -> Vec<OpenHold> {
        self.replay.open_holds()
    }

    /// What would be added if every open hold ended now. It is a view, and settles nothing.
    pub fn unsettled(&self) -> Batch {
        let mut waits = self.waits.clone();
        waits.add(self.replay.unsettled());
        let (mut batch, lock_waits) = waits.settle_all(self.situation(self.replay.now()));
        batch.blocks = self.locks.clone().find(&batch.segments, lock_waits, true);
        let mut lengths = self.lengths.clone();
        batch.segments.iter_mut().for_each(|segment| lengths.add(segment, self.window));
        batch.evidence.counts.inferred_transactions = 0;
        batch
    }

    /// The sessions that are thought to be connected.
    pub fn session_count(&self) -> usize {
        self.replay.session_count()
    }

    /// What the latest snapshot showed.
    pub fn last_snapshot(&self) -> Option<&SnapshotSummary> {
        self.replay.last_snapshot()
    }

    /// All that has been pushed and not given out, as a batch and the sessions to go on from. Add the
    /// batch to a copy of the counters, and store that copy. The pipeline itself goes on unchanged.
    pub fn checkpoint(&self) -> (Batch, saved::Replay) {
        let mut copy = self.clone();
        let audit = copy.order.flush_for_checkpoint();
        copy.replay_until(LONG_AGO);
        let (mut stored, ids) = copy.replay.save();
        copy.run_later_stages(NEVER);
        stored.audit.extend(audit.iter().map(saved::Audit::from));
        for (hold, id) in stored.sessions.iter_mut().flat_map(|session| &mut session.holds).zip(ids)
        {
            hold.lengths = copy.lengths.0.remove(&id).unwrap_or_default().into_vec();
            if let (Some(at), Some((first, _))) =
                (copy.waits.attached(id), hold.untagged.first_mut())
            {
                first.since = at.clamp(first.since, first.until);
            }
        }
        (copy.take(), stored)
    }

    /// Goes on from a checkpoint. Nothing must have been pushed.
    pub fn resume(&mut self, stored: &saved::Replay) {
        let ids = self.replay.restore(stored);
        for (hold, id) in stored.sessions.iter().flat_map(|session| &session.holds).zip(ids) {
            self.lengths.0.insert(id, hold.lengths.iter().cloned().collect());
        }
        self.order.resume(stored.latest, stored.audit.iter().map(Into::into));
    }

    fn take(&mut self) -> Batch {
        self.settled.evidence.merge(&self.order.take_evidence());
        std::mem::take(&mut self.settled)
    }

    fn replay_until(&mut self, until: Micros) {
        while let Some(next) = self.order.pop(until) {
            let at = match &next {
                Ordered::Event(Event::Statement(statement)) => statement.end,
                Ordered::Event(Event::Snapshot(snapshot)) => snapshot.taken.until,
                _ => LONG_AGO,
            };
            self.step(next, at);
        }
    }

    #[inline]
    fn step(&mut self, next: Ordered, at: Micros) {
        if at >= self.next_step && at > LONG_AGO {
            // The replay is brought to the step first, as it would be in a log that is being followed.
            let step =
                if self.next_step == LONG_AGO { at } else { at - (at - self.next_step) % STEP };
            self.replay.pass_to(step.max(self.replay.now()));
            self.next_step = step + STEP;
            // What ran all through a silence is logged just after it.
            self.run_later_stages(if let Ordered::Tick(_) = next {
                step
            } else {
                step.min(self.replay.last_observed() + STEP)
            });
        } else if self.replay.backlog() >= STEP_SEGMENTS {
            self.run_later_stages(self.replay.now());
        }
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

    fn listed_until(&self) -> Micros {
        let snapshot = self.last_snapshot().filter(|snapshot| !snapshot.is_other_proxy);
        snapshot.map_or(LONG_AGO, |snapshot| snapshot.at + LOOKAHEAD)
    }

    fn situation(&self, now: Micros) -> Situation<'_> {
        Situation {
            now,
            known_since: self.replay.known_since(),
            listed_until: self.listed_until(),
            settings: self.replay.settings(),
        }
    }

    /// With `NEVER` they settle everything.
    #[inline(never)]
    fn run_later_stages(&mut self, now: Micros) {
        self.waits.add(self.replay.take());
        let situation = Situation {
            now,
            known_since: self.replay.known_since(),
            listed_until: self.listed_until(),
            settings: self.replay.settings(),
        };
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
