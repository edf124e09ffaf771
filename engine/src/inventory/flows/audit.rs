//! Checking the invariant and the ledger. It takes no lock, and a snapshot lasts for one page.

use std::fmt;

use serde::Serialize;

use super::Walk;
use crate::inventory::model::ids::{ItemId, LocationId, Place, RowId, ShopId};
use crate::inventory::store::Store;
use crate::inventory::tables::checks::{self, StoredLevel};
use crate::inventory::{Error, tags};

const MAX_LISTED: usize = 1000;
const RESERVATIONS_PER_PAGE: u64 = 5000;

/// What [`Inventory::audit`](crate::inventory::Inventory::audit) found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// How many pairs of item and location were checked.
    pub stock_rows: u64,
    /// How many reservations were checked.
    pub reservations: u64,
    /// How many breaches were found. Zero is a clean audit.
    pub breach_count: u64,
    /// The first 1,000 of them.
    pub breaches: Vec<Breach>,
}

/// Stored rows that contradict each other.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Breach {
    /// The shop.
    pub shop: ShopId,
    /// The item.
    pub item: ItemId,
    /// The location.
    pub location: LocationId,
    /// The check that failed: `invariant`, `ledger`, `pool`, `holds`, `claims` or `orphans`.
    pub check: &'static str,
    /// What is wrong, for people to read.
    pub detail: String,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shop, item, location, check, detail } = self;
        write!(f, "shop {shop}, item {item}, location {location}: {check}: {detail}")
    }
}

impl Audit {
    fn add(&mut self, Place { shop, item, location }: Place, check: &'static str, detail: String) {
        self.breach_count += 1;
        if self.breaches.len() < MAX_LISTED {
            self.breaches.push(Breach { shop, item, location, check, detail });
        }
    }

    fn check(&mut self, level: StoredLevel) {
        let StoredLevel { place, count, headroom, balance, ledger_sum, .. } = level;
        let (on_hand, pooled, held, unpooled) =
            (count.unsold(), count.pooled, count.held, count.unpooled());
        self.stock_rows += 1;
        // After a low count more may be held than is on hand, but nothing may be on sale.
        if unpooled < 0 && (pooled > 0 || !level.short) {
            let detail = format!("{pooled} pooled and {held} held, but {on_hand} on hand");
            self.add(place, "invariant", detail);
        } else if headroom > unpooled {
            self.add(place, "pool", format!("a headroom of {headroom}, but {unpooled} unpooled"));
        }
        if balance != ledger_sum {
            let detail = format!("a balance of {balance}, but its entries add up to {ledger_sum}");
            self.add(place, "ledger", detail);
        }
        if count.committed != level.ledger_committed {
            let (stored, sum) = (count.committed, level.ledger_committed);
            self.add(
                place,
                "ledger",
                format!("{stored} committed, but its entries add up to {sum}"),
            );
        }
        for (rows, check, what) in [
            (level.stray_units, "pool", "units with an id that no refill gave out"),
            (level.stray_holds, "holds", "held quantities that no held reservation has"),
            (level.stray_claims, "claims", "ledger entries that their reservation does not show"),
        ] {
            if rows > 0 {
                self.add(place, check, format!("{what}: {rows}"));
            }
        }
    }
}

pub(crate) async fn run(store: &Store) -> Result<Audit, Error> {
    let (pool, mut audit, mut walk) = (store.pool(tags::AUDIT), Audit::default(), Walk::default());
    while let Some(page) = walk.next(&pool).await? {
        checks::levels(&pool, &page).await?.into_iter().for_each(|level| audit.check(level));
        for (place, key) in checks::misstated(&pool, &page).await? {
            let detail = format!(
                "reservation {key:?} and the ledger differ in what was shipped or cancelled"
            );
            audit.add(place, "claims", detail);
        }
    }
    for table in
        ["reservation_units", "reserved_quantities", "reservation_ledger", "reservation_deltas"]
    {
        for place in checks::orphans(&pool, table).await? {
            audit.add(place, "orphans", format!("rows in {table}, but none in reservation_stock"));
        }
    }

    let mut next = Some(RowId(0));
    while let Some(first) = next
        && let (count, Some(last)) =
            checks::next_reservations(&pool, first, RESERVATIONS_PER_PAGE).await?
    {
        audit.reservations += count;
        for row in checks::unbacked(&pool, first, last).await? {
            let (check, missing) =
                if row.claimed { ("claims", "ledger entry") } else { ("holds", "held quantity") };
            audit.add(row.place, check, format!("reservation {:?} has no {missing}", row.key));
        }
        next = last.0.checked_add(1).map(RowId);
    }
    Ok(audit)
}
