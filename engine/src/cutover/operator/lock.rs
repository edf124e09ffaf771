//! Keeping two operators of one pod apart.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::{Operator, not_ready};
use crate::cutover::registry::TIMEOUT;
use crate::inventory::Error;

const LOCK: &str = "cutover:lock";
/// A lock that is not renewed for this long is free.
pub(super) const LOCK_TERM: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
struct Lock {
    holder: u64,
    at: Timestamp,
}

impl Operator {
    /// Runs `work` while no other operator of the pod does: two would make each repair twice.
    /// It waits up to `patience` for its turn.
    pub(super) async fn alone<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let (registry, holder) = (&self.control.legacy, fastrand::u64(..));
        let take = async || {
            let entry = registry.get(LOCK).await?;
            let is_free = entry
                .value::<Lock>()?
                .is_none_or(|lock| lock.holder == holder || entry.age_of(lock.at) > LOCK_TERM);
            if is_free && registry.replace(&entry, &Lock { holder, at: entry.read_at }).await? {
                return Ok(());
            }
            Err(not_ready(format!(
                "another reconcile or change of mode is running, or was in the last {LOCK_TERM:?}"
            )))
        };
        self.control.check_owner(TIMEOUT).await?;
        let start = Instant::now();
        while let Err(error) = take().await {
            if start.elapsed() >= patience {
                return Err(error);
            }
            sleep(LOCK_TERM / 100).await;
        }
        let keep = async {
            loop {
                sleep(LOCK_TERM / 5).await;
                take().await?;
            }
        };
        let result = tokio::select! {
            result = Box::pin(work) => result,
            lost = keep => lost,
        };
        if let Ok(entry) = registry.get(LOCK).await
            && matches!(entry.value(), Ok(Some(Lock { holder: it, .. })) if it == holder)
        {
            let _ = registry.remove(&entry).await;
        }
        result
    }
}
