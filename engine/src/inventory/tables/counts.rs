//! The invariant's numbers. Each place's come from one statement, and so from one snapshot.
//!
//! Adding up a place's holds takes time in proportion to their number. Past [`MAX_SUMMED`], the
//! held units are worked out from the other end: on hand, less the pool, less the stock row's
//! running total of the units that are in neither.

use std::collections::BTreeMap;

use sqlx::Error;
use sqlx::mysql::MySqlRow;

use super::sql::{self, MAX_LIST, PLACE, Reader, number, same_place};
use crate::inventory::model::ids::{Item, Place};
use crate::inventory::model::stock::{Count, Counts};

/// Adding up this many holds costs about as much as the statement that would avoid it.
const MAX_SUMMED: u32 = 64;

/// Counts in a time that does not grow with the number of holds.
pub(crate) async fn at(mut from: impl Reader, places: &[Place]) -> Result<Counts, Error> {
    let mut counts = Counts::new();
    for places in places.chunks(MAX_LIST) {
        counts.extend(quickly(&mut from, &sql::is_any(places), &pooled()).await?);
    }
    Ok(counts)
}

/// The same for every location of the items. Their pools may be left uncounted.
///
/// `crowded` has those of the places that had too many holds last time. They are spared the statement
/// that would find that out again.
pub(crate) async fn of_items(
    mut from: impl Reader,
    items: &[Item],
    crowded: &[Place],
) -> Result<Counts, Error> {
    let (mut counts, mut locations) = (Counts::new(), BTreeMap::new());
    for total in running_totals(&mut from, &crowded[..crowded.len().min(MAX_LIST)]).await? {
        if let Some(count) = total.count.filter(|count| count.held > MAX_SUMMED.into()) {
            counts.insert(total.place, count);
            *locations.entry(total.place.item()).or_insert(total.locations) -= 1;
        }
    }
    let rest = items.iter().filter(|item| locations.get(item) != Some(&0));
    let rest = sql::list(rest.map(|(shop, item)| format!("({shop}, {item})")));
    if !rest.is_empty() {
        let mut filter = format!("(shop_id, inventory_item_id) IN ({rest})");
        if !counts.is_empty() {
            filter +=
                &format!(" AND NOT ({})", sql::is_any(&Vec::from_iter(counts.keys().copied())));
        }
        counts.extend(quickly(&mut from, &filter, "0, 0").await?);
    }
    Ok(counts)
}

/// Adds up every hold. Under the stock rows' locks, `unpooled` can only grow afterwards.
pub(crate) async fn exactly(mut from: impl Reader, places: &[Place]) -> Result<Counts, Error> {
    sum_holds(&mut from, places).await
}

/// Those of the places whose running total is unknown or wrong. An earlier release keeps none.
pub(crate) async fn drifted(from: impl Reader, places: &[Place]) -> Result<Vec<Place>, Error> {
    let select = format!(
        "SELECT {PLACE} FROM reservation_stock AS s WHERE {} \
         AND NOT (s.headroom + s.returned + {} <=> {} - {} - {})",
        sql::is_any(places),
        unfolded("returned"),
        unsold(),
        pool_rows(),
        holds("TRUE"),
    );
    sql::read(from, select).await?.iter().map(sql::place).collect()
}

async fn quickly(from: &mut impl Reader, filter: &str, pooled: &str) -> Result<Counts, Error> {
    let few = format!(
        "(SELECT 1 FROM reserved_quantities AS q WHERE {} LIMIT {MAX_SUMMED}, 1) IS NULL",
        same_place("q"),
    );
    let held = format!("IF({few}, {}, NULL), IF({few}, {}, 0)", holds("TRUE"), holds(OVERDUE));
    let mut counts = Counts::new();
    let mut crowded = Vec::new();
    for row in from.select(select(pooled, &held, "", filter)).await? {
        match decode(&row)? {
            (place, Some(count)) => _ = counts.insert(place, count),
            (place, None) => crowded.push(place),
        }
    }
    for places in crowded.chunks(MAX_LIST) {
        counts.extend(from_running_total(from, places).await?);
    }
    Ok(counts)
}

async fn from_running_total(from: &mut impl Reader, places: &[Place]) -> Result<Counts, Error> {
    let (mut counts, mut unknown) = (Counts::new(), Vec::new());
    for RunningTotal { place, count, .. } in running_totals(from, places).await? {
        match count {
            Some(count) => _ = counts.insert(place, count),
            None => unknown.push(place),
        }
    }
    counts.extend(sum_holds(from, &unknown).await?);
    counts.values_mut().for_each(|count| count.is_crowded = true);
    Ok(counts)
}

struct RunningTotal {
    place: Place,
    /// `None` if the stock row has no total yet.
    count: Option<Count>,
    /// How many its item has.
    locations: i64,
}

async fn running_totals(
    from: &mut impl Reader,
    places: &[Place],
) -> Result<Vec<RunningTotal>, Error> {
    if places.is_empty() {
        return Ok(Vec::new());
    }
    // Only with constants does MySQL read the overdue holds as a range, and not all of the holds.
    let filter = sql::is_any(places);
    let overdue = format!(
        "LEFT JOIN (SELECT {PLACE}, SUM(quantity) AS units FROM reserved_quantities AS q \
         FORCE INDEX (PRIMARY) WHERE {filter} AND {OVERDUE} GROUP BY {PLACE}) AS o USING ({PLACE})"
    );
    let columns = "s.headroom + s.returned, o.units, (SELECT COUNT(*) FROM reservation_stock AS t \
        WHERE t.shop_id = s.shop_id AND t.inventory_item_id = s.inventory_item_id)";
    let read = |row| {
        let (place, count) = decode(row)?;
        let count = count.map(|count| {
            // The running total came in the column of the held units.
            let unpooled = count.held + count.unfolded_returns;
            Count { held: count.unsold() - count.pooled - unpooled, is_crowded: true, ..count }
        });
        Ok(RunningTotal { place, count, locations: number(row, 9)? })
    };
    let rows = from.select(select(&pooled(), columns, &overdue, &filter)).await?;
    rows.iter().map(read).collect()
}

async fn sum_holds(from: &mut impl Reader, places: &[Place]) -> Result<Counts, Error> {
    let (held, mut counts) = (format!("{}, {}", holds("TRUE"), holds(OVERDUE)), Counts::new());
    for places in places.chunks(MAX_LIST) {
        for row in from.select(select(&pooled(), &held, "", &sql::is_any(places))).await? {
            let (place, count) = decode(&row)?;
            counts.insert(place, count.unwrap_or_default());
        }
    }
    Ok(counts)
}

// The expressions below are about the row `s` of the stock table.

const OVERDUE: &str = "q.expires_at <= UTC_TIMESTAMP(6)";

/// The units on hand that are not committed.
pub(super) fn unsold() -> String {
    format!(
        "s.balance + (SELECT COALESCE(SUM(delta), 0) FROM reservation_ledger AS l \
         FORCE INDEX (by_folded) WHERE l.folded = FALSE AND {})",
        same_place("l"),
    )
}

pub(super) fn committed() -> String {
    format!("s.committed + {}", unfolded("committed"))
}

fn unfolded(column: &str) -> String {
    let here = same_place("d");
    format!("(SELECT COALESCE(SUM(d.{column}), 0) FROM reservation_deltas AS d WHERE {here})")
}

fn pool_rows() -> String {
    let here = same_place("u");
    format!(
        "(SELECT COUNT(*) FROM reservation_units AS u WHERE {here} AND u.id >= s.first_unit_id)"
    )
}

/// Two columns: the pool's rows, and the unfolded returns.
fn pooled() -> String {
    format!("{}, {}", pool_rows(), unfolded("returned"))
}

fn holds(filter: &str) -> String {
    let here = same_place("q");
    format!(
        "(SELECT COALESCE(SUM(quantity), 0) FROM reserved_quantities AS q WHERE {here} AND {filter})"
    )
}

/// `held` begins with two columns: all held units, and the overdue ones.
fn select(pooled: &str, held: &str, join: &str, filter: &str) -> String {
    format!(
        "SELECT {PLACE}, {}, {}, {pooled}, {held} FROM reservation_stock AS s {join} WHERE {filter}",
        unsold(),
        committed(),
    )
}

/// There is no count if the held units are NULL.
fn decode(row: &MySqlRow) -> Result<(Place, Option<Count>), Error> {
    let place = sql::place(row)?;
    let Some(held) = sql::nullable(row, 7)? else { return Ok((place, None)) };
    let (unsold, committed): (i64, i64) = (number(row, 3)?, number(row, 4)?);
    let count = Count {
        on_hand: unsold + committed,
        committed,
        pooled: number(row, 5)?,
        unfolded_returns: number(row, 6)?,
        held,
        overdue: number(row, 8)?,
        is_crowded: false,
    };
    Ok((place, Some(count)))
}
