//! Copying answered writes to the follower. No buyer ever waits for this.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};

use super::differences::Kind;
use super::gate::{Pass, State};
use super::shared::Shared;
use crate::cutover::legacy::Overdraw;
use crate::cutover::mode::Side;
use crate::cutover::write::Copied;
use crate::inventory::Error;
use crate::inventory::model::copy::Duplicate;

const PAUSE_WHILE_DOWN: Duration = Duration::from_millis(250);
/// A copy can overtake the release or the delivery that freed its units, so a refusal counts only
/// after these pauses.
const PAUSES_AFTER_REFUSALS_MS: [u64; 5] = [25, 75, 200, 400, 800];
/// Further pauses for a sale or a change in stock, which MySQL could not restore if it lacked them.
const PAUSES_FOR_A_SALE_MS: [u64; 3] = [1500, 3000, 5000];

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
    let Ok(room) = Arc::clone(&shared.backlog_room).try_acquire_owned() else {
        let full = format_args!("{} writes wait for {to} already", shared.options().max_backlog);
        return shared.differences.note(Kind::Dropped, full);
    };
    shared.pod.backlog(1.0);
    let job = Job { shared: Arc::clone(shared), to, since: Instant::now(), _held: (room, pass) };
    tokio::spawn(job.run(copies));
}

impl Job {
    async fn run(self, copies: Vec<Copied>) {
        let Shared { differences, pod, .. } = &*self.shared;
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
            self.shared.sample(copy.items());
        }
        differences.note_copy();
        pod.lag(self.since.elapsed());
    }

    /// `None` if the store is no longer written.
    async fn deliver(&self, copy: &Copied) -> Option<Result<(), Error>> {
        let Shared { copy_turns, gate, .. } = &*self.shared;
        // Until its first reconcile MySQL refuses most copies, and waiting would delay that.
        let is_filled = gate.with(State::switch).is_some_and(|switch| switch.mysql_is_filled);
        let more = PAUSES_FOR_A_SALE_MS.into_iter().filter(|_| is_filled && copy.changes_stock());
        let mut pauses = PAUSES_AFTER_REFUSALS_MS.into_iter().chain(more);
        loop {
            let turn = copy_turns.acquire().await;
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
        let limit = self.shared.options().timeout;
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
        let kept = stores.take_copy(self.to, copy, Overdraw::Allowed).await?;
        if kept.contradicts(record) { Err(Error::KeyReused) } else { Ok(()) }
    }
}
