//! The replenisher, the sweeper and the watchdog. Any number of processes may run them at once.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Error;
use super::flows::refill::{self, Goal};
use super::flows::{Walk, recount, sweep, watchdog};
use super::hints::Why;
use super::store::Store;
use crate::telemetry;

/// Between refills, so that a run of releases shares one.
const REFILL_PAUSE: Duration = Duration::from_millis(2);
const PAUSE_FOR_A_LOCK: Duration = Duration::from_millis(20);
const SCAN_PERIOD: Duration = Duration::from_secs(5);
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
const CHECK_PERIOD: Duration = Duration::from_secs(5);
const PRUNE_PERIOD: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

/// Starts the workers that the options ask for. They stop when the set is dropped.
pub(super) fn start(store: &Arc<Store>) -> JoinSet<()> {
    let mut workers = JoinSet::new();
    if store.options.replenisher {
        workers.spawn(replenisher(Arc::clone(store)));
    }
    if store.options.sweeper {
        workers.spawn(sweeper(Arc::clone(store)));
    }
    workers.spawn(watchdog(Arc::clone(store)));
    workers
}

async fn watchdog(store: Arc<Store>) {
    loop {
        sleep((store.options.timeout / 2).max(SWEEP_PERIOD)).await;
        if store.is_known_to_be_proxied() {
            step(&store, "watchdog", watchdog::end_frozen_transactions(&store)).await;
        }
    }
}

async fn replenisher(store: Arc<Store>) {
    let (mut walk, mut next_scan) = (Walk::default(), Instant::now());
    loop {
        if Instant::now() >= next_scan {
            let low =
                step(&store, "replenisher", refill::find_low(&store, &mut walk, Goal::Demand))
                    .await;
            store.hints.want_refill(Why::MoreStock, low.flatten().unwrap_or_default());
            next_scan = Instant::now() + SCAN_PERIOD;
        }
        let places = store.hints.take_refills();
        if places.is_empty() {
            let _ = timeout_at(next_scan, store.hints.refill_wanted()).await;
            continue;
        }
        let mut pause = REFILL_PAUSE;
        for place in places {
            // Waiting for one item's lock would hold up the refills of all the others.
            let refill = refill::unless_locked(&store, place);
            if step(&store, "replenisher", refill).await == Some(true) {
                store.hints.want_refill(Why::Draining, [place]);
                pause = PAUSE_FOR_A_LOCK;
            }
        }
        sleep(pause).await;
    }
}

async fn sweeper(store: Arc<Store>) {
    let (mut walk, mut next_prune, mut next_check) =
        (Walk::default(), Instant::now(), Instant::now());
    loop {
        let mut more = step(&store, "sweeper", sweep::expire_and_fold(&store)).await == Some(true);
        if Instant::now() >= next_check {
            step(&store, "sweeper", recount::repair_totals(&store)).await;
            next_check = Instant::now() + CHECK_PERIOD;
        }
        if Instant::now() >= next_prune {
            if step(&store, "sweeper", sweep::prune(&store)).await == Some(true) {
                more = true;
            } else {
                if let Some(age) = store.options.ledger_retention {
                    step(&store, "sweeper", sweep::prune_ledger(&store, age, &mut walk)).await;
                }
                next_prune = Instant::now() + PRUNE_PERIOD;
            }
        }
        if !more {
            // Spread out, so that processes that started together do not look for the same rows.
            sleep(SWEEP_PERIOD.mul_f64(0.5 + fastrand::f64())).await;
        }
    }
}

/// Runs one piece of background work. If it fails, a later round finds it again.
async fn step<T>(
    store: &Store,
    worker: &'static str,
    work: impl Future<Output = Result<T, Error>>,
) -> Option<T> {
    let result = timeout(store.options.timeout, work).await;
    match result.unwrap_or_else(|_| Err(Error::timed_out())) {
        Ok(value) => return Some(value),
        Err(error) => {
            tracing::warn!(pod = store.options.pod, worker, %error, "background work failed")
        }
    }
    telemetry::worker_error(worker);
    sleep(PAUSE_AFTER_ERROR).await;
    None
}

/// Fills every pool that is under half of the cap.
pub(super) async fn replenish(store: &Store) -> Result<(), Error> {
    let mut walk = Walk::default();
    while let Some(low) = refill::find_low(store, &mut walk, Goal::Cap).await? {
        for place in low {
            refill::run(store, place, Goal::Cap).await?;
        }
    }
    Ok(())
}

/// All of the sweeper's work, once.
pub(super) async fn sweep(store: &Store) -> Result<(), Error> {
    while sweep::expire_and_fold(store).await? {}
    recount::repair_totals(store).await?;
    while sweep::prune(store).await? {}
    if let Some(age) = store.options.ledger_retention {
        let mut walk = Walk::default();
        while sweep::prune_ledger(store, age, &mut walk).await? {}
    }
    Ok(())
}
