//! The transactions, one file for each job.
//!
//! Every one takes its locks in this order, starting wherever it needs to: the fence (shared),
//! stock rows (sorted), pool rows, reservation rows (sorted), then held quantities, the ledger
//! and request keys.

pub(super) mod audit;
pub(super) mod availability;
pub(crate) mod copy;
mod earlier;
pub(super) mod expire;
pub(super) mod listing;
mod locked_stock;
mod precheck;
pub(super) mod recount;
pub(super) mod refill;
pub(super) mod reserve_fast;
pub(super) mod reserve_slow;
pub(super) mod restock;
pub(super) mod settle;
pub(super) mod sweep;
pub(super) mod watchdog;
mod writes;

use super::Error;
use super::model::ids::Place;
use super::tables::stock;
use crate::tagging::Pool;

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
