//! The replica that answers reads of availability while it can.

use std::time::Duration;

use super::model::ids::{Item, Place};
use super::model::stock::Counts;
use super::tables::counts;
use super::tables::sql::Stale;
use super::tags;
use crate::last_time::LastTime;
use crate::tagging::Pool;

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

    pub(crate) async fn read(
        &self,
        items: &[Item],
        crowded: &[Place],
        limit: Duration,
    ) -> Option<Counts> {
        if self.failed.within(REST) {
            return None;
        }
        let error =
            match tokio::time::timeout(limit, counts::of_items(Stale(&self.pool), items, crowded))
                .await
            {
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
