//! Joins the stages from events to holds, for one side of one proxy.
//!
//! The later stages run at fixed moments of the log's own time. So following a log gives the same
//! figures as reading it afterwards.

mod stages;

use std::rc::Rc;

use self::stages::{STEP, Stages};
use crate::dialect::Side;
use crate::event::{Event, Location};
use crate::evidence::Fault;
use crate::hold::{Batch, MOST_SEGMENTS, OpenHold};
use crate::order::Order;
use crate::replay::Replay;
pub use crate::replay::{SnapshotSummary, UNAUDITED_SILENCE};
use crate::saved;
use crate::settings::Settings;
use crate::time::{LONG_AGO, Micros, NEVER, Window};
use crate::waits::LOOKAHEAD;

/// Events go in, and settled holds come out.
#[derive(Clone)]
pub struct Pipeline {
    order: Order,
    stages: Stages,
}

impl Pipeline {
    /// Everything is replayed whatever the `window`. It bounds only the lengths of holds, and the
    /// count of selected events.
    pub fn new(proxy: Rc<str>, side: Side, settings: Rc<Settings>, window: Window) -> Self {
        let order = Order::new(&settings);
        Self { order, stages: Stages::new(Replay::new(proxy, side, settings, window), window) }
    }

    /// Takes an event, in the order in which its source has it.
    #[inline]
    pub fn push(&mut self, event: Event, location: Option<&Location>) {
        if let Event::Snapshot(snapshot) = &event {
            self.stages.replay.expect_snapshot(snapshot.taken.until);
        }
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
        self.stages.replay.expect_audit();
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
        self.stages.pass_to(until);
        self.take()
    }

    /// Gives all the rest, when the sources have ended. Many open holds come in several batches.
    pub fn finish(&mut self) -> impl Iterator<Item = Batch> {
        self.order.end();
        self.replay_until(NEVER);
        let mut sessions = self.stages.replay.sessions_left().into_iter();
        (0..=sessions.len() / MOST_SEGMENTS).rev().map(move |steps_left| {
            sessions.by_ref().take(MOST_SEGMENTS).for_each(|key| self.stages.end_session(key));
            if steps_left == 0 {
                self.stages.finish();
            }
            self.take()
        })
    }

    /// The time that the replay has come to. It is [`Self::replay_delay`] behind the sources.
    pub fn now(&self) -> Option<Micros> {
        Some(self.stages.replay.now()).filter(|now| *now > LONG_AGO)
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
        self.stages.replay.open_holds()
    }

    /// What would be added if every open hold ended now. It is a view, and settles nothing.
    pub fn unsettled(&self) -> impl Iterator<Item = Batch> {
        self.stages.unsettled().flat_map(Batch::split)
    }

    /// The sessions that are thought to be connected.
    pub fn session_count(&self) -> usize {
        self.stages.replay.session_count()
    }

    /// What the latest snapshot showed.
    pub fn last_snapshot(&self) -> Option<&SnapshotSummary> {
        self.stages.replay.last_snapshot()
    }

    /// All that has been pushed and not given out, as a batch and the sessions to go on from. Add the
    /// batch to a copy of the counters, and store that copy. The pipeline itself goes on unchanged.
    pub fn checkpoint(&self) -> (Batch, saved::Replay) {
        let mut copy = self.clone();
        let audit = copy.order.flush_for_checkpoint();
        copy.replay_until(LONG_AGO);
        let (mut stored, ids) = copy.stages.replay.save();
        copy.stages.run_later_stages(NEVER);
        stored.audit.extend(audit.iter().map(saved::Audit::from));
        for (hold, id) in stored.sessions.iter_mut().flat_map(|session| &mut session.holds).zip(ids)
        {
            hold.lengths = copy.stages.lengths.0.remove(&id).unwrap_or_default().into_vec();
            if let (Some(at), Some((first, _))) =
                (copy.stages.waits.attached(id), hold.untagged.first_mut())
            {
                first.since = at.clamp(first.since, first.until);
            }
        }
        (copy.take(), stored)
    }

    /// Goes on from a checkpoint. Nothing must have been pushed.
    pub fn resume(&mut self, stored: &saved::Replay) {
        let ids = self.stages.replay.restore(stored);
        for (hold, id) in stored.sessions.iter().flat_map(|session| &session.holds).zip(ids) {
            self.stages.lengths.0.insert(id, hold.lengths.iter().cloned().collect());
        }
        self.order.resume(stored.latest, stored.audit.iter().map(Into::into));
    }

    fn take(&mut self) -> Batch {
        self.stages.settled.evidence.merge(&self.order.take_evidence());
        std::mem::take(&mut self.stages.settled)
    }

    fn replay_until(&mut self, until: Micros) {
        let Self { order, stages } = self;
        while let Some((at, next)) = order.pop(until) {
            stages.step(at, next);
            order.take_statements(until, |statements| stages.statements(statements));
        }
    }
}
