//! Copying answered writes to the follower. No buyer ever waits for this.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::super::legacy::Taking;
use super::super::switch::Side;
use super::super::write::Copied;
use super::Shared;
use super::differences::Kind;
use super::gate::Pass;
use crate::inventory::Error;
use crate::inventory::model::copy::Duplicate;
use crate::telemetry::Pod;

/// Enough to fill the coalescer's batches.
const AT_ONCE: usize = 128;
const PAUSE_WHILE_DOWN: Duration = Duration::from_millis(250);
/// A copy can overtake the release or the delivery that freed its units, so a refusal counts only
/// after these pauses.
const PAUSES_AFTER_REFUSALS_MS: [u64; 5] = [25, 75, 200, 400, 800];

pub(super) struct Follower {
    max_backlog: usize,
    room: Arc<Semaphore>,
    /// It is fair, so copies start in the order of their writes.
    turns: Semaphore,
}

impl Follower {
    pub(super) fn new(pod: &Pod, max_backlog: u32) -> Self {
        pod.backlog(0.0);
        let max_backlog = max_backlog as usize;
        let (room, turns) = (Arc::new(Semaphore::new(max_backlog)), Semaphore::new(AT_ONCE));
        Self { max_backlog, room, turns }
    }

    pub(super) fn backlog(&self) -> usize {
        self.max_backlog - self.room.available_permits()
    }
}

struct Job {
    shared: Arc<Shared>,
    to: Side,
    since: Instant,
    _held: (OwnedSemaphorePermit, Pass),
}

impl Drop for Job {
    fn drop(&mut self) {
        self.shared.pod.backlog(-1.0);
    }
}

pub(super) fn send(shared: &Arc<Shared>, to: Side, copies: Vec<Copied>, pass: Pass) {
    let Ok(room) = Arc::clone(&shared.follower.room).try_acquire_owned() else {
        let full = format_args!("{} writes wait for {to} already", shared.follower.max_backlog);
        return shared.differences.note(Kind::Dropped, full);
    };
    shared.pod.backlog(1.0);
    let job = Job { shared: Arc::clone(shared), to, since: Instant::now(), _held: (room, pass) };
    tokio::spawn(job.run(copies));
}

impl Job {
    async fn run(self, copies: Vec<Copied>) {
        let Shared { differences, spots, pod, .. } = &*self.shared;
        for copy in &copies {
            let Some(result) = self.deliver(copy).await else { return };
            if let Err(error) = result {
                let kind = match error {
                    Error::Refused(_) => Kind::Refused,
                    Error::KeyReused => Kind::State,
                    _ => Kind::Dropped,
                };
                differences.note(kind, format_args!("{copy}, on {}: {error}", self.to));
            }
            spots.suggest(copy.items());
        }
        differences.note_copy();
        pod.lag(self.since.elapsed());
    }

    /// `None` if the store is no longer written.
    async fn deliver(&self, copy: &Copied) -> Option<Result<(), Error>> {
        let Shared { follower, gate, .. } = &*self.shared;
        let mut pauses = PAUSES_AFTER_REFUSALS_MS.into_iter();
        loop {
            let turn = follower.turns.acquire().await;
            // Boxed, so that a copy that only waits for its turn is small.
            let result = tokio::select! {
                biased;
                () = gate.store_is_left(self.to) => return None,
                result = Box::pin(self.until_answered(copy)) => result,
            };
            drop(turn);
            match (&result, pauses.next()) {
                (Err(Error::Refused(_)), Some(ms)) => sleep(Duration::from_millis(ms)).await,
                _ => return Some(result),
            }
        }
    }

    async fn until_answered(&self, copy: &Copied) -> Result<(), Error> {
        let limit = self.shared.stores.mysql.store.options.timeout;
        loop {
            match timeout(limit, self.attempt(copy)).await {
                Ok(Err(Error::Unavailable(_))) | Err(_) => {}
                Ok(result) => return result,
            }
            self.shared.differences.note_outage();
            sleep(PAUSE_WHILE_DOWN).await;
        }
    }

    async fn attempt(&self, copy: &Copied) -> Result<(), Error> {
        let stores = &self.shared.stores;
        let Duplicate { record, cause } = match copy {
            Copied::Restock(restock) => return stores.write(self.to, restock).await.map(drop),
            Copied::Reservation(copy) => &**copy,
        };
        // A hold that has run out while it waited needs no units.
        let now = record.now.checked_add(self.since.elapsed()).unwrap_or(record.now);
        let copy = Duplicate { record: record.seen_at(now), cause: cause.clone() };
        let kept = stores.take_copy(self.to, copy, Taking::Always).await?;
        if kept.contradicts(record) { Err(Error::KeyReused) } else { Ok(()) }
    }
}
