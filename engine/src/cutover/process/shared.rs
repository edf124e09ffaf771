//! What the tasks of one process share.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Semaphore;

use super::differences::Differences;
use super::gate::Gate;
use crate::cutover::both_stores::BothStores;
use crate::inventory::Options;
use crate::inventory::model::ids::Item;
use crate::telemetry::Pod;

/// Enough to fill the coalescer's batches.
const COPIES_AT_ONCE: usize = 128;
const ITEMS_PER_SAMPLE: usize = 100;

pub(super) struct Shared {
    pub(super) pod: Pod,
    pub(super) stores: BothStores,
    pub(super) gate: Gate,
    pub(super) differences: Differences,
    /// A permit for each write that may wait for the follower.
    pub(super) backlog_room: Arc<Semaphore>,
    /// It is fair, so copies start in the order of their writes.
    pub(super) copy_turns: Semaphore,
    next_sample: Mutex<BTreeSet<Item>>,
}

impl Shared {
    pub(super) fn new(stores: BothStores) -> Arc<Self> {
        let options = &stores.mysql.store.options;
        let pod = Pod::new(options.pod.as_deref());
        pod.backlog(0.0);
        pod.suspended(false);
        Arc::new(Self {
            gate: Gate::default(),
            differences: Differences::new(&pod),
            backlog_room: Arc::new(Semaphore::new(options.max_backlog as usize)),
            copy_turns: Semaphore::new(COPIES_AT_ONCE),
            next_sample: Mutex::default(),
            pod,
            stores,
        })
    }

    pub(super) fn options(&self) -> &Options {
        &self.stores.mysql.store.options
    }

    pub(super) fn backlog(&self) -> usize {
        self.options().max_backlog as usize - self.backlog_room.available_permits()
    }

    /// Asks the sampler to compare these items, if its next sample has room.
    pub(super) fn sample(&self, items: impl IntoIterator<Item = Item>) {
        let mut sample = self.next_sample();
        let room = ITEMS_PER_SAMPLE.saturating_sub(sample.len());
        sample.extend(items.into_iter().take(room));
    }

    pub(super) fn next_sample(&self) -> MutexGuard<'_, BTreeSet<Item>> {
        self.next_sample.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
