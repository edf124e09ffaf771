//! Reading stock levels, from a replica while it answers.

use std::time::Duration;

use crate::inventory::model::ids::Item;
use crate::inventory::model::stock::{Availability, Counts};
use crate::inventory::retry::retry;
use crate::inventory::store::Store;
use crate::inventory::tables::counts;
use crate::inventory::{Error, tags};
use crate::last_time::LastTime;
use crate::tagging::Pool;
use crate::telemetry;

/// How long a replica that failed is left alone, so that few readers wait for it.
const REST: Duration = Duration::from_secs(5);

pub(crate) struct Replica {
    pool: Pool,
    failed: LastTime,
}

impl Replica {
    pub(crate) fn new(pool: Pool) -> Self {
        Self { pool: pool.tagged(tags::AVAILABILITY), failed: LastTime::never() }
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
    }

    async fn read(&self, items: &[Item], limit: Duration) -> Option<Counts> {
        if self.failed.within(REST) {
            return None;
        }
        let error = match tokio::time::timeout(limit, counts::of_items(&self.pool, items)).await {
            Ok(Ok(counts)) => return Some(counts),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {limit:?}"),
        };
        if self.failed.first_in(REST) {
            tracing::warn!(error, "the replica failed: reading availability from the primary");
        }
        self.failed.note();
        None
    }
}

pub(crate) async fn read(store: &Store, items: &[Item]) -> Result<Availability, Error> {
    if let Some(replica) = &store.replica {
        match replica.read(items, store.options.timeout / 4).await {
            Some(counts) => return Ok(Availability::of(&counts, true)),
            None => telemetry::replica_fallback(),
        }
    }
    let _connection = store.readers.acquire().await;
    let pool = store.pool(tags::AVAILABILITY);
    let counts = retry(|| async { Ok(counts::of_items(&pool, items).await?) }).await?;
    Ok(Availability::of(&counts, false))
}
