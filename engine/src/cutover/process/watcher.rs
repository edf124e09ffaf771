//! Polling both stores: the mode comes in, and this process's report goes out. Each store has a
//! task of its own, so that one that hangs does not delay the other.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::gate::State;
use super::shared::Shared;
use crate::cutover::control::{Control, OWNER};
use crate::cutover::legacy_store::SEAL;
use crate::cutover::mode::{Mode, Side};
use crate::cutover::registry::Entry;
use crate::cutover::roster::{self, BASELINE, Baseline, LEASE, Report};
use crate::cutover::switch::{SUSPENDED, SWITCH, Seal, Switch};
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
    control: Control,
    name: String,
    sequence: AtomicU64,
    registrations: [Mutex<Registration>; 2],
    /// The legacy store was used while MySQL could not say whose it is.
    owner_is_assumed: AtomicBool,
    is_suspended: AtomicBool,
}

/// This process's entry in one store.
struct Registration {
    name: String,
    is_on_roster: bool,
    /// The last report that the store took, and when it was sent.
    reported: Option<(Instant, Report)>,
    /// The legacy store's seal at the last poll.
    seal: Option<Seal>,
}

impl Registration {
    fn new() -> Self {
        Self { name: roster::new_entry_name(), is_on_roster: false, reported: None, seal: None }
    }

    /// Whether the store has less than it acknowledged. Only a silent process's entry is removed.
    fn shows_lost_writes(&self, entry: &Entry) -> Result<bool, Error> {
        let Some((at, sent)) = &self.reported else { return Ok(false) };
        let stored = entry.value::<Report>()?;
        Ok(stored.map_or(at.elapsed() < LEASE, |stored| stored.sequence < sent.sequence))
    }
}

impl Watcher {
    pub(super) fn new(shared: &Arc<Shared>, control: Control) -> Arc<Self> {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        Arc::new(Self {
            shared: Arc::clone(shared),
            control,
            name: format!("{}/{}/{:08x}", host.trim(), std::process::id(), fastrand::u32(..)),
            sequence: 0.into(),
            registrations: Side::BOTH.map(|_| Mutex::new(Registration::new())),
            owner_is_assumed: false.into(),
            is_suspended: false.into(),
        })
    }

    pub(super) async fn watch(self: Arc<Self>, side: Side) {
        let Shared { gate, pod, differences, .. } = &*self.shared;
        let (mut ours, mut was_up) = (self.registrations[side as usize].lock().await, true);
        loop {
            let began = Instant::now();
            let result = match side {
                Side::Legacy => self.poll_legacy(&mut ours).await,
                Side::MySql => self.poll_mysql(&mut ours).await,
            };
            gate.polled(side, began, &result);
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
            let hurries = matches!(result, Ok(false)) || was_up && gate.with(State::is_pausing);
            sleep(if hurries { PERIOD_IN_A_HURRY } else { periods(side).0 }).await;
        }
    }

    /// Each poll gives whether the mode was read with this process on the roster. Whoever changes
    /// it later will then wait for this process.
    async fn poll_mysql(&self, ours: &mut Registration) -> Result<bool, Error> {
        self.control.identity().await?;
        if self.owner_is_assumed.load(Relaxed) {
            self.control.bind().await?;
            self.owner_is_assumed.store(false, Relaxed);
        }
        let [stored, entry] = self.control.mysql.get_each([SWITCH, &ours.name]).await?;
        if self.exchange_switch(Side::MySql, &stored).await?.is_none() {
            self.learn(self.control.initialize().await?);
        }
        if !ours.is_on_roster {
            self.shared.gate.joins_mysql();
        }
        self.report(Side::MySql, ours, &entry).await
    }

    async fn poll_legacy(&self, ours: &mut Registration) -> Result<bool, Error> {
        let (registry, gate) = (&self.control.legacy, &self.shared.gate);
        let [owner, stored, seal, entry] =
            registry.get_each([OWNER, SWITCH, SEAL, &ours.name]).await?;
        if !self.may_use_legacy(&owner).await? {
            return Ok(false);
        }
        // With none, the other task stores the first one, or finds that this store lost its data.
        let Some(switch) = self.exchange_switch(Side::Legacy, &stored).await? else {
            return Ok(false);
        };
        if ours.shows_lost_writes(&entry)? {
            if seal.exists() && seal.value()? == ours.seal {
                registry.remove(&seal).await?;
            }
            // Report at once, or the same loss would also break the seal of the next reconcile.
            ours.reported = None;
        }
        ours.seal = seal.value()?;
        self.note_suspension(switch.mode == Mode::Shadow && !switch.trusts(ours.seal));

        let mut next = None;
        if switch.pause.is_some() {
            let has_run_out = gate.with(State::pause_ends).is_some_and(|at| at <= Instant::now());
            next = has_run_out.then(|| switch.moved_to(switch.destination()));
        } else if switch.mode != Mode::MySql && switch.seal.is_none()
            // In mode redis no store knows better, if MySQL agrees that this is the mode.
            || switch.mode == Mode::Redis
                && !switch.trusts(ours.seal)
                && gate.with(|state| state.has_lease_from(Side::MySql))
        {
            next = Some(switch.moved_to(switch.mode).sealed(self.control.seal().await?));
        }
        if let Some(next) = next
            && registry.advance(switch, next).await?
        {
            self.learn(next);
        }
        self.report(Side::Legacy, ours, &entry).await
    }

    /// Gives `false` until it is known whose the legacy store is, and fails if it is another's.
    async fn may_use_legacy(&self, owner: &Entry) -> Result<bool, Error> {
        if self.control.knows_identity() {
            if !self.control.owns(owner)? {
                self.control.bind().await?;
            }
        } else if !self.shared.gate.with(State::has_polled_mysql) {
            return Ok(false);
        } else if !owner.exists() || self.control.owns(owner)? {
            self.owner_is_assumed.store(true, Relaxed);
        } else {
            return Err(Error::unavailable(
                "MySQL does not answer, and Redis does not know it by this address and name",
            ));
        }
        Ok(true)
    }

    /// Gives the newer of the store's switch and this process's, which both then have.
    async fn exchange_switch(&self, side: Side, entry: &Entry) -> Result<Option<Switch>, Error> {
        let stored = entry.value::<Switch>()?;
        let Some(switch) = stored.or(self.shared.gate.with(State::switch)) else { return Ok(None) };
        let switch = self.learn(switch);
        if switch.is_newer_than(stored) {
            self.control.of(side).raise(switch).await?;
        }
        Ok(Some(switch))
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

    fn note_suspension(&self, is_suspended: bool) {
        let pod = &self.shared.pod;
        pod.suspended(is_suspended);
        if !self.is_suspended.swap(is_suspended, Relaxed) && is_suspended {
            tracing::error!(pod = pod.name(), "{SUSPENDED}");
        }
    }

    /// Gives whether this process was on the roster already.
    async fn report(
        &self,
        side: Side,
        ours: &mut Registration,
        entry: &Entry,
    ) -> Result<bool, Error> {
        if ours.is_on_roster && !entry.exists() {
            self.shared.differences.note_outage();
            *ours = Registration::new();
            return Ok(false);
        }
        let (registry, report, now) = (self.control.of(side), self.compose(entry), Instant::now());
        let is_pausing = self.shared.gate.with(State::is_pausing);
        let is_due = ours.reported.as_ref().is_none_or(|(at, last)| {
            now - *at >= periods(side).1
                || last.epoch != report.epoch
                || is_pausing && last.behind_ms.is_none() != report.behind_ms.is_none()
        });
        if is_due && registry.replace(entry, &report).await? {
            ours.reported = Some((now, report));
        }
        if !ours.is_on_roster {
            roster::register(registry, &ours.name).await?;
        }
        Ok(std::mem::replace(&mut ours.is_on_roster, true))
    }

    fn compose(&self, ours: &Entry) -> Report {
        let Shared { gate, differences, stores, .. } = &*self.shared;
        let (switch, behind, sequence) = gate.with(|state| {
            (state.switch(), state.oldest_unfinished(), self.sequence.fetch_add(1, Relaxed))
        });
        Report {
            process: self.name.clone(),
            sequence,
            at: ours.read_at,
            epoch: switch.map_or(0, |switch| switch.epoch),
            behind_ms: behind.map(|age| age.as_millis() as u64 + 1),
            backlog: self.shared.backlog() as u64,
            retention_s: stores.legacy.retention.as_secs(),
            // Last, so that it has whatever the finished writes found.
            tally: differences.tally().clone(),
        }
    }

    /// Leaves both rosters, unless that would hide a reason to reconcile. Call it after `watch`.
    pub(super) async fn leave(&self, caught_up: bool) {
        let leave = async {
            let entry = self.control.legacy.get(BASELINE).await?;
            let baseline: Baseline = entry.value()?.unwrap_or_default();
            let is_clean = caught_up && baseline.since([&self.compose(&entry)]).is_clean();
            let has_follower =
                self.shared.gate.with(State::mode).and_then(Mode::follower).is_some();
            for side in Side::BOTH.into_iter().filter(|_| is_clean || !has_follower) {
                let (registry, ours) = (self.control.of(side), &self.registrations[side as usize]);
                let ours = ours.lock().await;
                if ours.reported.is_some() {
                    roster::deregister(registry, &registry.get(&ours.name).await?).await?;
                }
            }
            Ok::<_, Error>(())
        };
        let _ = timeout(TIME_TO_LEAVE, leave).await;
        let _ = timeout(TIME_TO_LEAVE, self.control.close()).await;
    }
}
