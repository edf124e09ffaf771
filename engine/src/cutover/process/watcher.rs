//! Polling both boards: the mode comes in, and this process's report goes out. Each store has a
//! task of its own, so that one that hangs does not delay the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::super::board::{Boards, Entry, SWITCH};
use super::super::roster::{self, MARK, Mark, Report};
use super::super::switch::{Mode, Side, Switch};
use super::Shared;
use super::gate::State;
use crate::inventory::Error;

/// Between polls, and between reports. The legacy store's is how soon the kill switch is seen.
const fn periods(side: Side) -> (Duration, Duration) {
    match side {
        Side::Legacy => (Duration::from_millis(100), Duration::from_millis(150)),
        Side::MySql => (Duration::from_millis(500), Duration::from_millis(900)),
    }
}
const PERIOD_IN_A_HURRY: Duration = Duration::from_millis(10);
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

pub(super) struct Watcher {
    shared: Arc<Shared>,
    boards: Boards,
    name: String,
    sequence: AtomicU64,
    seats: [Mutex<Seat>; 2],
}

struct Seat {
    name: String,
    enrolled: bool,
    /// When the last report went out, with its epoch and whether all was copied.
    reported: Option<(Instant, u64, bool)>,
}

impl Seat {
    fn new() -> Self {
        Self { name: roster::new_seat(), enrolled: false, reported: None }
    }
}

impl Watcher {
    pub(super) fn new(shared: &Arc<Shared>, boards: Boards) -> Arc<Self> {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let name = format!("{}/{}/{:08x}", host.trim(), std::process::id(), fastrand::u32(..));
        let seats = Side::BOTH.map(|_| Mutex::new(Seat::new()));
        Arc::new(Self { shared: Arc::clone(shared), boards, name, sequence: 0.into(), seats })
    }

    pub(super) async fn watch(self: Arc<Self>, side: Side) {
        let Shared { gate, pod, differences, .. } = &*self.shared;
        let (mut seat, mut was_up) = (self.seats[side as usize].lock().await, true);
        loop {
            let began = Instant::now();
            let result = self.poll(side, &mut seat).await;
            gate.polled(side, matches!(result, Ok(true)).then_some(began));
            pod.store_up(side.label(), result.is_ok());
            match &result {
                Err(error) if was_up => tracing::warn!(pod = pod.name(), %error, "{side} fails"),
                Ok(_) if !was_up => tracing::info!(pod = pod.name(), "{side} answers again"),
                _ => {}
            }
            was_up = result.is_ok();
            if !was_up {
                differences.note_outage();
            }
            let is_joining = matches!(result, Ok(false)) && gate.with(State::switch).is_some();
            let hurries = is_joining || was_up && gate.with(State::is_paused);
            sleep(if hurries { PERIOD_IN_A_HURRY } else { periods(side).0 }).await;
        }
    }

    /// Gives whether the mode was read with this process on the roster. Whoever changes it later
    /// will then wait for this process.
    async fn poll(&self, side: Side, seat: &mut Seat) -> Result<bool, Error> {
        let (board, gate) = (self.boards.of(side), &self.shared.gate);
        let entries = board.get_all(&[SWITCH.to_owned(), seat.name.clone()]).await?;
        let (stored, ours) = (entries[0].value::<Switch>()?, &entries[1]);
        let switch = match (stored, gate.with(State::switch)) {
            (Some(switch), _) | (None, Some(switch)) => self.learn(switch),
            (None, None) if side == Side::MySql => self.learn(self.boards.found().await?),
            // The other task founds the pod, or finds that this store has lost its data.
            (None, None) => return Ok(false),
        };
        if switch.is_newer_than(stored) {
            board.raise(switch).await?;
        }
        if side == Side::Legacy
            && gate.with(State::pause_ends).is_some_and(|at| at <= Instant::now())
        {
            let next = switch.moved_to(switch.destination());
            if switch.pause.is_some() && board.advance(switch, next).await? {
                self.learn(next);
            }
        }

        if seat.enrolled && !ours.exists() {
            self.shared.differences.note_outage();
            *seat = Seat::new();
            return Ok(false);
        }
        self.report(side, seat, ours).await?;
        let was_enrolled = seat.enrolled;
        if !was_enrolled {
            roster::enrol(board, &seat.name).await?;
            seat.enrolled = true;
        }
        Ok(was_enrolled)
    }

    /// Gives the newest switch that this process knows.
    fn learn(&self, switch: Switch) -> Switch {
        let Shared { gate, pod, stores, .. } = &*self.shared;
        stores.mysql.store.fence.learn(switch.epoch);
        let before = gate.with(State::switch);
        if gate.learn(switch) && before.map(|before| before.mode) != Some(switch.mode) {
            Mode::ALL.into_iter().for_each(|mode| pod.mode(mode.name(), mode == switch.mode));
            tracing::info!(pod = pod.name(), "the mode is {}", switch.mode);
        }
        gate.with(State::switch).unwrap_or(switch)
    }

    async fn report(&self, side: Side, seat: &mut Seat, ours: &Entry) -> Result<(), Error> {
        let (report, now) = (self.compose(ours), Instant::now());
        let gist = (report.epoch, report.behind_ms.is_none());
        let is_paused = self.shared.gate.with(State::is_paused);
        let is_due = seat.reported.is_none_or(|(at, epoch, idle)| {
            now - at >= periods(side).1 || epoch != gist.0 || is_paused && idle != gist.1
        });
        if is_due && self.boards.of(side).replace(ours, &report).await? {
            seat.reported = Some((now, gist.0, gist.1));
        }
        Ok(())
    }

    fn compose(&self, ours: &Entry) -> Report {
        let Shared { gate, follower, differences, stores, .. } = &*self.shared;
        let (switch, behind, sequence) = gate.with(|state| {
            (
                state.switch(),
                state.oldest_unfinished(),
                self.sequence.fetch_add(1, Ordering::Relaxed),
            )
        });
        Report {
            process: self.name.clone(),
            sequence,
            at: ours.read_at,
            epoch: switch.map_or(0, |switch| switch.epoch),
            behind_ms: behind.map(|age| age.as_millis() as u64 + 1),
            backlog: follower.backlog() as u64,
            retention_s: stores.legacy.retention.as_secs(),
            // Last, so that it has whatever the finished writes found.
            tally: differences.tally().clone(),
        }
    }

    /// Gives up both seats, unless that would hide a reason to reconcile. Call it after `watch`.
    pub(super) async fn leave(&self, caught_up: bool) {
        let leave = async {
            let entry = self.boards.legacy.get(MARK).await?;
            let mark: Mark = entry.value()?.unwrap_or_default();
            let is_clean = caught_up && mark.since([&self.compose(&entry)]).is_clean();
            let has_follower =
                self.shared.gate.with(State::mode).and_then(Mode::follower).is_some();
            for side in Side::BOTH.into_iter().filter(|_| is_clean || !has_follower) {
                let (board, seat) = (self.boards.of(side), self.seats[side as usize].lock().await);
                roster::vacate(board, &seat.name, &board.get(&seat.name).await?).await?;
            }
            Ok::<_, Error>(())
        };
        let _ = timeout(TIME_TO_LEAVE, leave).await;
        let _ = timeout(TIME_TO_LEAVE, self.boards.close()).await;
    }
}
