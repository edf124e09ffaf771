//! The mode as this process knows it, and the writes that are not in both stores yet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::super::roster::LEASE;
use super::super::switch::{Mode, Side, Switch};

/// A new process waits this long to hear from both stores, since one may be out of date.
const FIRST_LOOK: Duration = Duration::from_secs(1);
/// For a pause to be ended on the board, before this process ends it for itself.
const GRACE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Gate(Arc<watch::Sender<State>>);

pub(super) struct State {
    /// With the time at which it was first seen.
    switch: Option<(Switch, Instant)>,
    confirmed: Option<Instant>,
    started: Instant,
    asked: [bool; 2],
    /// When each write began, by its number.
    unfinished: BTreeMap<u64, Instant>,
    writes: u64,
    closed: bool,
}

/// A write, from its start until the follower has it.
pub(super) struct Pass {
    gate: Gate,
    number: u64,
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.gate.0.send_if_modified(|state| {
            state.unfinished.remove(&self.number);
            false
        });
    }
}

impl State {
    pub(super) fn switch(&self) -> Option<Switch> {
        self.switch.map(|(switch, _)| switch)
    }

    pub(super) fn pause_ends(&self) -> Option<Instant> {
        let (switch, seen) = self.switch?;
        Some(seen + switch.pause?.limit())
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pause_ends().is_some_and(|end| Instant::now() < end + GRACE)
    }

    pub(super) fn mode(&self) -> Option<Mode> {
        self.switch()
            .map(|switch| if self.is_paused() { switch.mode } else { switch.destination() })
    }

    /// A process that was frozen or cut off may have missed a change.
    fn sure_mode(&self) -> Option<Mode> {
        let has_looked = self.asked == [true; 2] || self.started.elapsed() > FIRST_LOOK;
        self.mode().filter(|_| has_looked && self.confirmed.is_some_and(|at| at.elapsed() < LEASE))
    }

    pub(super) fn oldest_unfinished(&self) -> Option<Duration> {
        self.unfinished.values().next().map(Instant::elapsed)
    }
}

impl Gate {
    pub(super) fn new() -> Self {
        Self(Arc::new(watch::Sender::new(State {
            switch: None,
            confirmed: None,
            started: Instant::now(),
            asked: [false; 2],
            unfinished: BTreeMap::new(),
            writes: 0,
            closed: false,
        })))
    }

    pub(super) fn with<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.0.borrow())
    }

    /// Gives whether the switch was news.
    pub(super) fn learn(&self, switch: Switch) -> bool {
        self.0.send_if_modified(|state| {
            let is_news = switch.is_newer_than(state.switch());
            if is_news {
                state.switch = Some((switch, Instant::now()));
            }
            is_news
        })
    }

    /// Ends a poll of one store. `confirmed` is when it began, if the store has our report.
    pub(super) fn polled(&self, side: Side, confirmed: Option<Instant>) {
        self.0.send_modify(|state| {
            state.asked[side as usize] = true;
            state.confirmed = state.confirmed.max(confirmed);
        });
    }

    pub(super) fn close(&self) {
        self.0.send_modify(|state| state.closed = true);
    }

    pub(super) async fn mode(&self) -> Mode {
        self.until(|state| state.sure_mode()).await
    }

    /// Waits out a pause.
    pub(super) async fn enter(&self) -> (Mode, Pass) {
        let (mode, number) = self
            .until(|state| {
                let mode = state.sure_mode().filter(|_| !state.is_paused())?;
                state.writes += 1;
                state.unfinished.insert(state.writes, Instant::now());
                Some((mode, state.writes))
            })
            .await;
        (mode, Pass { gate: self.clone(), number })
    }

    pub(super) async fn authority_leaves(&self, side: Side) {
        self.until(|state| state.mode().filter(|mode| mode.authority() != side)).await;
    }

    /// Ends once no more is to be written to this store.
    pub(super) async fn store_is_left(&self, side: Side) {
        self.until(|state| state.mode().filter(|mode| state.closed || !mode.uses(side))).await;
    }

    async fn until<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            let (mut found, mut wake) = (None, None);
            self.0.send_if_modified(|state| {
                found = ready(state);
                wake = state.pause_ends().filter(|_| state.is_paused());
                false
            });
            match (found, wake) {
                (Some(found), _) => return found,
                (None, Some(end)) => _ = timeout_at(end + GRACE, changes.changed()).await,
                (None, None) => _ = changes.changed().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::sleep;

    use super::*;

    const LIMIT: Duration = Duration::from_millis(400);

    fn open(mode: Mode) -> Gate {
        let gate = Gate::new();
        gate.learn(Switch::first(mode));
        Side::BOTH.into_iter().for_each(|side| gate.polled(side, Some(Instant::now())));
        gate
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_that_no_one_ends_ends_by_itself_and_stops_no_read() {
        let (gate, start) = (open(Mode::Mirror), Instant::now());
        gate.learn(Switch::first(Mode::Mirror).paused(LIMIT, Mode::Shadow));
        assert_eq!(gate.mode().now_or_never(), Some(Mode::Mirror));
        let ((mode, pass), ()) = tokio::join!(gate.enter(), gate.authority_leaves(Side::MySql));
        assert_eq!((mode, start.elapsed()), (Mode::Shadow, LIMIT + GRACE));
        assert!(gate.with(State::oldest_unfinished).is_some());
        drop(pass);
        assert!(gate.with(State::oldest_unfinished).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_process_that_hears_from_neither_store_stops() {
        let gate = open(Mode::Mirror);
        sleep(LEASE).await;
        gate.polled(Side::Legacy, None);
        assert!(gate.enter().now_or_never().is_none());
        gate.polled(Side::MySql, Some(Instant::now()));
        assert!(gate.enter().now_or_never().is_some());
    }

    #[tokio::test]
    async fn an_older_switch_is_no_news_and_the_kill_switch_wins_a_tie() {
        let (gate, mirror) = (open(Mode::Mirror), Switch::first(Mode::Mirror));
        assert!(gate.learn(mirror.moved_to(Mode::MySql)));
        assert!(gate.learn(mirror.paused(LIMIT, Mode::Shadow)));
        assert!(!gate.learn(mirror) && !gate.learn(mirror.moved_to(Mode::MySql)));
    }
}
