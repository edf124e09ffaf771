//! The transactions, one file for each job.
//!
//! Every one takes its locks in this order, starting wherever it needs to: the fence (shared),
//! stock rows (sorted), pool rows, reservation rows (sorted), then held quantities, the ledger
//! and request keys.

pub(super) mod audit;
pub(super) mod availability;
pub(crate) mod copy;
pub(super) mod expire;
pub(super) mod refill;
pub(super) mod reserve_fast;
pub(super) mod reserve_slow;
pub(super) mod restock;
mod secure;
pub(super) mod settle;
mod survey;
pub(super) mod sweep;
mod writes;

use super::Error;
use super::model::ids::Place;
use super::model::stock::Count;
use super::tables::stock;
use crate::tagging::Pool;
use crate::telemetry;

/// A walk through all places, a page at a time.
#[derive(Default)]
pub(crate) struct Walk {
    after: Option<Place>,
}

impl Walk {
    const PAGE: usize = 200;

    /// The next page. It is `None` at the end, and the walk then starts over.
    pub(crate) async fn next(&mut self, pool: &Pool) -> Result<Option<Vec<Place>>, Error> {
        let page = stock::page(pool, self.after, Self::PAGE).await?;
        self.after = page.last().copied();
        Ok(self.after.map(|_| page))
    }
}

/// A count's unpooled units. Only a change from outside the engine can make them negative.
fn unpooled(place: Place, count: Count) -> i64 {
    if count.unpooled() < 0 {
        telemetry::breach();
        tracing::error!(?place, ?count, "more units are pooled and held than are on hand");
    }
    count.unpooled()
}
