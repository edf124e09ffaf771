//! `reservation_stock`: the row whose lock orders everything that adds to a pool.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::Error;

use super::sql::{self, Locked, MAX_LIST, PLACE, Reader, number};
use super::values;
use crate::inventory::model::ids::Place;
use crate::inventory::model::stock::Count;
use crate::tagging::Transaction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stock {
    pub(crate) balance: i64,
    /// A lower bound of the unpooled units: outside this row's lock, they only grow. It spares
    /// adding up a busy item's holds.
    pub(crate) headroom: i64,
    pub(crate) first_unit_id: i64,
    pub(crate) next_unit_id: i64,
    pub(crate) pruned_sum: i64,
    pub(crate) pruned_committed: i64,
    /// Without the unfolded deltas.
    pub(crate) committed: i64,
    /// What `headroom` lacks, without the unfolded deltas. `None` until this release has counted.
    pub(crate) returned: Option<i64>,
    /// Fewer units are on hand than were promised, so each claim must take this row's lock.
    pub(crate) short: bool,
    /// The units on hand just after the last set or adjustment.
    pub(crate) counted: Option<i64>,
}

impl Stock {
    /// A place gets no pool until its first reserve.
    pub(crate) fn has_had_buyers(&self) -> bool {
        self.next_unit_id > 1
    }

    /// Takes in a count that was made under this row's lock, by adding up the holds.
    pub(crate) fn note_count(&mut self, count: Count) {
        self.headroom = count.unpooled();
        self.returned = Some(-count.unfolded_returns);
        self.short &= count.unpooled() < 0;
    }
}

pub(crate) type Stocks = BTreeMap<Place, Stock>;

const COLUMNS: [&str; 10] = [
    "balance",
    "headroom",
    "first_unit_id",
    "next_unit_id",
    "pruned_sum",
    "pruned_committed",
    "committed",
    "returned",
    "short",
    "counted",
];

/// Locks the rows in key order, given places in that order. A place whose stock was never set has
/// none.
pub(crate) async fn lock(
    tx: &mut Transaction<'_>,
    places: &[Place],
    locked: Locked,
) -> Result<Stocks, Error> {
    let mut stocks = Stocks::new();
    for places in places.chunks(MAX_LIST) {
        let select = format!(
            "SELECT {PLACE}, {} FROM reservation_stock FORCE INDEX (PRIMARY) \
             WHERE {} ORDER BY {PLACE} {}",
            sql::list(COLUMNS),
            sql::is_any(places),
            locked.clause(),
        );
        for row in &sql::rows(tx, select).await? {
            let stock = Stock {
                balance: number(row, 3)?,
                headroom: number(row, 4)?,
                first_unit_id: number(row, 5)?,
                next_unit_id: number(row, 6)?,
                pruned_sum: number(row, 7)?,
                pruned_committed: number(row, 8)?,
                committed: number(row, 9)?,
                returned: sql::nullable(row, 10)?,
                short: number::<u8>(row, 11)? == 1,
                counted: sql::nullable(row, 12)?,
            };
            stocks.insert(sql::place(row)?, stock);
        }
    }
    Ok(stocks)
}

/// The places must be in key order.
pub(crate) async fn create_and_lock(
    tx: &mut Transaction<'_>,
    places: &[Place],
) -> Result<Stocks, Error> {
    let insert = format!(
        "INSERT INTO reservation_stock ({PLACE}) VALUES ({}) \
         ON DUPLICATE KEY UPDATE balance = balance",
        sql::join(places.iter().copied().map(values::place), "), ("),
    );
    tx.queue(insert).await?;
    lock(tx, places, Locked::Wait).await
}

/// Writes back rows that this transaction has locked.
pub(crate) async fn save(tx: &mut Transaction<'_>, stocks: &Stocks) -> Result<(), Error> {
    if stocks.is_empty() {
        return Ok(());
    }
    let rows = stocks.iter().map(|(&place, stock)| {
        let Stock { balance, headroom, first_unit_id, next_unit_id, pruned_sum, .. } = stock;
        let Stock { pruned_committed, committed, short, .. } = stock;
        let [returned, counted] = [stock.returned, stock.counted]
            .map(|units| units.map_or_else(|| "NULL".to_owned(), |units| units.to_string()));
        format!(
            "({}, {balance}, {headroom}, {first_unit_id}, {next_unit_id}, {pruned_sum}, \
             {pruned_committed}, {committed}, {returned}, {short}, {counted})",
            values::place(place),
        )
    });
    let upsert = format!(
        "INSERT INTO reservation_stock ({PLACE}, {}) VALUES {} AS new ON DUPLICATE KEY UPDATE {}",
        sql::list(COLUMNS),
        sql::list(rows),
        sql::list(COLUMNS.map(|column| format!("{column} = new.{column}"))),
    );
    tx.queue(upsert).await
}

/// Those of the places that are [short](Stock::short), with no lock.
pub(crate) async fn short(
    tx: &mut Transaction<'_>,
    places: &[Place],
) -> Result<BTreeSet<Place>, Error> {
    let mut short = BTreeSet::new();
    for places in places.chunks(MAX_LIST) {
        let select = format!(
            "SELECT {PLACE} FROM reservation_stock WHERE {} AND short",
            sql::is_any(places)
        );
        for row in sql::rows(tx, select).await? {
            short.insert(sql::place(&row)?);
        }
    }
    Ok(short)
}

/// The next places in key order.
pub(crate) async fn page(
    from: impl Reader,
    after: Option<Place>,
    limit: usize,
) -> Result<Vec<Place>, Error> {
    let after = sql::is_after(after);
    let select = format!(
        "SELECT {PLACE} FROM reservation_stock WHERE {after} ORDER BY {PLACE} LIMIT {limit}"
    );
    sql::read(from, select).await?.iter().map(sql::place).collect()
}

/// Those of the places whose pool may be under half of `cap`, and how many units each has ever been
/// given. Units leave a pool oldest first, so one lookup can stand in for a count.
pub(crate) async fn maybe_low(
    from: impl Reader,
    places: &[Place],
    cap: u32,
) -> Result<BTreeMap<Place, i64>, Error> {
    let select = format!(
        "SELECT {PLACE}, next_unit_id - 1 FROM reservation_stock AS s WHERE {} AND balance > 0 \
         AND (SELECT COUNT(*) FROM reservation_units AS u \
              WHERE {} AND u.id = s.next_unit_id - {}) = 0",
        sql::is_any(places),
        sql::same_place("u"),
        cap.div_ceil(2),
    );
    sql::read(from, select)
        .await?
        .iter()
        .map(|row| Ok((sql::place(row)?, number(row, 3)?)))
        .collect()
}
