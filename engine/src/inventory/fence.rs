//! The fence keeps a process from deciding in MySQL once another store may decide instead.
//!
//! Each deciding transaction first takes a shared lock on one row. So a change of that row waits
//! for the transactions that are under way, and every later one sees it.

use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use serde::Deserialize;

use super::Error;
use super::tables::cutover;
use super::tables::sql::{Scalar, Select};
use crate::tagging::{Pool, Transaction};

/// The row's name in `reservation_cutover`.
pub(crate) const ROW: &str = "cutover:switch";

/// The fields of the row that bear on a write.
#[derive(Deserialize)]
struct Row {
    mode: String,
    /// The epoch in which the authority last moved.
    #[serde(default)]
    fence: u64,
}

/// The newest epoch of a cut-over that this process knows, or 0 if it takes part in none.
#[derive(Default)]
pub(crate) struct Fence(AtomicU64);

impl Fence {
    pub(crate) fn learn(&self, epoch: u64) {
        self.0.fetch_max(epoch, Ordering::Relaxed);
    }

    /// Locks the row until the transaction ends, and fails if this process may not write.
    pub(super) async fn pass(&self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        self.admit(cutover::share(ROW).select().run(tx).await?)
    }

    /// Keeps a new transaction from being used until it has passed.
    pub(super) fn guard(&self, tx: Transaction<'static>) -> Unfenced<'_> {
        Unfenced { fence: self, tx }
    }

    fn admit(&self, row: Option<String>) -> Result<(), Error> {
        let refusal = refusal(row.as_deref(), self.0.load(Ordering::Relaxed))?;
        refusal.map_or(Ok(()), |reason| Err(Error::unavailable(reason)))
    }
}

/// A transaction that has begun, and has not passed the fence yet.
pub(super) struct Unfenced<'f> {
    fence: &'f Fence,
    tx: Transaction<'static>,
}

impl Unfenced<'_> {
    /// Passes the fence and then runs the transaction's first read, in one round trip.
    pub(super) async fn pass_and<'d, T: 'd>(
        mut self,
        first: Select<'d, T>,
    ) -> Result<(Transaction<'static>, T), Error> {
        let (row, found) = cutover::share(ROW).select().then(first).run(&mut self.tx).await?;
        self.fence.admit(row)?;
        Ok((self.tx, found))
    }

    /// The same, and the fence's statement also reads the clock and `unlocked`, which must take no
    /// lock. Both may be from before a wait for the fence.
    pub(super) async fn pass_with<'d, U: 'static, T: 'd>(
        mut self,
        unlocked: Scalar<U>,
        first: Select<'d, T>,
    ) -> Result<(Transaction<'static>, U, Timestamp, T), Error> {
        let reads = cutover::share(ROW).select_with(unlocked).then(first);
        let ((row, value, now), found) = reads.run(&mut self.tx).await?;
        self.fence.admit(row)?;
        Ok((self.tx, value, now, found))
    }
}

/// Fails unless a process that takes no part in a cut-over may use the database.
pub(super) async fn check(pool: &Pool) -> Result<(), Error> {
    let row = cutover::get(pool, &[ROW.to_owned()]).await?.1.swap_remove(0);
    refusal(row.as_deref(), 0)?.map_or(Ok(()), |reason| Err(Error::Schema(reason)))
}

fn refusal(row: Option<&str>, epoch: u64) -> Result<Option<String>, Error> {
    let Some(row) = row else { return Ok(None) };
    let Row { mode, fence } = serde_json::from_str(row)
        .map_err(|cause| Error::Schema(format!("the stored entry `{ROW}` is damaged: {cause}")))?;
    Ok(if mode == "mysql" || epoch >= fence.max(1) {
        None
    } else if epoch == 0 {
        Some(format!(
            "the database is in a cut-over, in mode {mode}: give this process its legacy store \
             too (--redis-url)"
        ))
    } else {
        Some(format!("the mode is now {mode}, and this process has not heard of it yet"))
    })
}
