//! The transactions, one file for each job.
//!
//! Every one takes its locks in this order, starting wherever it needs to: the fence (shared),
//! stock rows (sorted), pool rows, reservation rows (sorted), then held quantities, the ledger
//! and request keys.
//!
//! At every commit, for each item and location: pool rows + held units + committed units ≤ on hand.
//! Only a low count can break that. The pool is then empty, the stock row is marked `short`, and
//! each claim there takes that row's lock and checks what is on hand. An overdue hold counts until a
//! transaction has ended it, or a refill could sell its units while its claim is about to commit.
//!
//! A reserve goes on to the next step only if the one before cannot answer:
//!
//! 1. It locks the cart's pool rows with `SKIP LOCKED`, deletes them, and records the hold.
//! 2. Too few rows do not mean "sold out", since others may roll back. So it counts, with no lock,
//!    and refuses only if too little is available. Once a process has seen an item run out, it
//!    starts here.
//! 3. It ends the overdue holds that it needs, and refills the pool.
//! 4. It locks the stock rows, waits for pool rows, and takes the remainder from unpooled stock.
//!
//! A claim locks only its reservation, and appends to the ledger. A change of a cart, a late claim
//! and a change in stock lock the stock row. Those queue by item inside each process, and together
//! use at most half of its connections. Reads use at most a quarter.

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
