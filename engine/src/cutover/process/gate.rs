//! The mode as this process knows it, and the writes that are not in both stores yet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::cutover::mode::{Mode, Side};
use crate::cutover::roster::LEASE;
use crate::cutover::switch::{Purpose, Seal, Switch};
use crate::inventory::Error;

/// For a pause to be ended in the stores, before this process ends it for itself.
const GRACE: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub(super) struct Gate(Arc<watch::Sender<State>>);

#[derive(Default)]
pub(super) struct State {
    /// With the time at which it was first seen.
    switch: Option<(Switch, Instant)>,
    /// For each store, when the last poll began that found this process on its roster.
    confirmed: [Option<Instant>; 2],
    /// When this process last joined MySQL's roster. It may have been taken for dead before.
    joined_mysql: Option<Instant>,
    has_polled_mysql: bool,
    /// Why the last poll of the legacy store failed, if it did.
    legacy_failure: Option<String>,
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

    /// Whether there is a pause that has not run out.
    pub(super) fn is_pausing(&self) -> bool {
        self.pause_ends().is_some_and(|end| Instant::now() < end + GRACE)
    }

    fn purpose(&self) -> Option<Purpose> {
        Some(self.switch()?.pause?.purpose)
    }

    fn is_paused(&self) -> bool {
        self.is_pausing() || self.purpose().is_some_and(|it| it != Purpose::Compare)
    }

    pub(super) fn mode(&self) -> Option<Mode> {
        self.switch().map(|it| if self.is_paused() { it.mode } else { it.destination() })
    }

    pub(super) fn has_polled_mysql(&self) -> bool {
        self.has_polled_mysql
    }

    pub(super) fn has_lease_from(&self, side: Side) -> bool {
        self.confirmed[side as usize].is_some_and(|at| at.elapsed() < LEASE)
    }

    /// The switch to go by, or `None` while it may be out of date.
    fn sure_switch(&self) -> Option<Result<Switch, Error>> {
        // The kill switch may have only the legacy store to ask who is selling.
        let is_known = self.confirmed[Side::Legacy as usize] > self.joined_mysql;
        if !is_known && self.mode() != Some(Mode::MySql) {
            let failure = self.legacy_failure.as_ref().filter(|_| self.has_polled_mysql)?;
            let reason = format!("this process must reach Redis once before it serves: {failure}");
            return Some(Err(Error::unavailable(reason)));
        }
        let switch = Switch::in_mode(self.switch()?, self.mode()?);
        Side::BOTH.into_iter().any(|side| self.has_lease_from(side)).then_some(Ok(switch))
    }

    pub(super) fn oldest_unfinished(&self) -> Option<Duration> {
        self.unfinished.values().next().map(Instant::elapsed)
    }
}

impl Gate {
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

    pub(super) fn joins_mysql(&self) {
        self.0.send_modify(|state| state.joined_mysql = Some(Instant::now()));
    }

    /// Ends a poll of one store, whose result is whether this process was on its roster.
    pub(super) fn polled(&self, side: Side, began: Instant, result: &Result<bool, Error>) {
        self.0.send_modify(|state| {
            match result {
                Ok(true) => state.confirmed[side as usize] = Some(began),
                // The store is another database's.
                Err(Error::Invalid(_)) => state.confirmed[side as usize] = None,
                _ => {}
            }
            match side {
                Side::Legacy => state.legacy_failure = result.as_ref().err().map(Error::to_string),
                Side::MySql => state.has_polled_mysql = true,
            }
        });
    }

    pub(super) fn close(&self) {
        self.0.send_modify(|state| state.closed = true);
    }

    /// Waits until this process has a lease: one that was frozen may have missed a change.
    pub(super) async fn sure_switch(&self) -> Result<Switch, Error> {
        self.until(|state| state.sure_switch()).await
    }

    /// The same, and waits out a pause.
    pub(super) async fn enter(&self) -> Result<(Switch, Pass), Error> {
        self.until(|state| {
            let switch = state.sure_switch().filter(|_| !state.is_paused())?;
            Some(switch.map(|switch| {
                state.writes += 1;
                state.unfinished.insert(state.writes, Instant::now());
                (switch, Pass { gate: self.clone(), number: state.writes })
            }))
        })
        .await
    }

    pub(super) async fn newer_than(&self, switch: Switch) {
        self.until(|state| state.switch().filter(|it| it.epoch > switch.epoch)).await;
    }

    pub(super) async fn authority_leaves(&self, side: Side) {
        self.until(|state| state.mode().filter(|mode| mode.authority() != side)).await;
    }

    pub(super) async fn kill_begins(&self) {
        self.until(|state| state.purpose().filter(|it| *it == Purpose::Kill)).await;
    }

    /// Ends once no more copies are to be sent to this store.
    pub(super) async fn store_is_left(&self, side: Side) {
        self.until(|state| {
            let mode = state.mode()?;
            // A reconcile is bringing it all that MySQL has.
            let is_restored = (side, mode) == (Side::Legacy, Mode::Shadow)
                && state.switch()?.seal == Some(Seal::BROKEN);
            (state.closed || !mode.uses(side) || is_restored).then_some(())
        })
        .await;
    }

    async fn until<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            let (mut found, mut wake) = (None, None);
            self.0.send_if_modified(|state| {
                wake = state.pause_ends().filter(|_| state.is_pausing());
                found = ready(state);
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

    fn confirm(gate: &Gate, side: Side) {
        gate.polled(side, Instant::now(), &Ok(true));
    }

    fn open(mode: Mode) -> Gate {
        let gate = Gate::default();
        gate.learn(Switch::first(mode));
        Side::BOTH.into_iter().for_each(|side| confirm(&gate, side));
        gate
    }

    fn mode_on_entry(gate: &Gate) -> Option<Result<Mode, Error>> {
        Some(gate.enter().now_or_never()?.map(|(switch, _)| switch.mode))
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_to_compare_ends_by_itself_and_stops_no_read() {
        let (gate, start) = (open(Mode::Mirror), Instant::now());
        gate.learn(Switch::first(Mode::Mirror).paused(LIMIT, Mode::Mirror, Purpose::Compare));
        assert!(gate.sure_switch().now_or_never().is_some());
        let (_, pass) = gate.enter().await.unwrap();
        assert_eq!(start.elapsed(), LIMIT + GRACE);
        assert!(gate.with(State::oldest_unfinished).is_some());
        drop(pass);
        assert!(gate.with(State::oldest_unfinished).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_that_may_move_the_authority_lasts_until_its_end_is_known() {
        let gate = open(Mode::Mirror);
        let paused = Switch::first(Mode::Mirror).paused(LIMIT, Mode::Mirror, Purpose::Kill);
        gate.learn(paused);
        sleep(10 * LIMIT).await;
        confirm(&gate, Side::MySql);
        assert!(mode_on_entry(&gate).is_none());
        gate.learn(paused.moved_to(Mode::Shadow));
        assert!(matches!(mode_on_entry(&gate), Some(Ok(Mode::Shadow))));
    }

    #[tokio::test(start_paused = true)]
    async fn a_process_that_hears_from_neither_store_stops() {
        let gate = open(Mode::Mirror);
        sleep(LEASE).await;
        gate.polled(Side::Legacy, Instant::now(), &Err(Error::timed_out()));
        assert!(mode_on_entry(&gate).is_none());
        confirm(&gate, Side::MySql);
        assert!(matches!(mode_on_entry(&gate), Some(Ok(Mode::Mirror))));

        // It was taken for dead meanwhile, so the kill switch would not wait for it.
        gate.joins_mysql();
        assert!(matches!(mode_on_entry(&gate), Some(Err(Error::Unavailable(_)))));
    }

    #[tokio::test]
    async fn an_older_switch_is_no_news_and_the_kill_switch_wins_a_tie() {
        let (gate, mirror) = (open(Mode::Mirror), Switch::first(Mode::Mirror));
        assert!(gate.learn(mirror.moved_to(Mode::MySql)));
        assert!(gate.learn(mirror.paused(LIMIT, Mode::Mirror, Purpose::Kill)));
        assert!(!gate.learn(mirror) && !gate.learn(mirror.moved_to(Mode::MySql)));
    }
}
