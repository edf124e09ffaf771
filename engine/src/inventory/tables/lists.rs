//! The reads behind the paged lists. Each is a few short ranges of an index, and takes no lock.

use std::cmp::Reverse;

use sqlx::mysql::MySqlRow;
use sqlx::{Error, Row};

use super::sql::{self, PLACE};
use super::values;
use crate::inventory::model::ids::{Item, LocationId, Place, ShopId};
use crate::inventory::model::listing::{LedgerEntry, Position};
use crate::inventory::model::reservation::State;
use crate::tagging::Transaction;

/// Each location is a query block of its own.
const LOCATIONS_PER_STATEMENT: usize = 50;

/// Up to `limit` rows that come before a position.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) before: Option<Position>,
    pub(crate) limit: usize,
}

impl Window {
    /// What ends a read of one range, whose index has the columns `time` and `id` next.
    fn clause(self, time: &str, id: &str, location: LocationId) -> String {
        let filter = self.before.map(|before| {
            let (at, last) = (values::time(before.at), values::id(before.id));
            let below = if location < before.location { "<=" } else { "<" };
            format!(
                "AND {time} <= TIMESTAMP{at} AND ({time} < TIMESTAMP{at} OR {id} {below} {last})"
            )
        });
        format!(
            "{} ORDER BY {time} DESC, {id} DESC LIMIT {}",
            filter.unwrap_or_default(),
            self.limit
        )
    }
}

/// A shop's next places in key order.
pub(crate) async fn places(
    tx: &mut Transaction<'_>,
    shop: ShopId,
    after: Option<Place>,
    limit: usize,
) -> Result<Vec<Place>, Error> {
    let select = format!(
        "SELECT {PLACE} FROM reservation_stock WHERE shop_id = {shop} AND {} \
         ORDER BY {PLACE} LIMIT {limit}",
        sql::is_after(after),
    );
    sql::rows(tx, select).await?.iter().map(sql::place).collect()
}

/// Where an item has ever been stocked.
pub(crate) async fn places_of(
    tx: &mut Transaction<'_>,
    (shop, item): Item,
) -> Result<Vec<Place>, Error> {
    let select = format!(
        "SELECT {PLACE} FROM reservation_stock WHERE shop_id = {shop} AND inventory_item_id = {item}"
    );
    sql::rows(tx, select).await?.iter().map(sql::place).collect()
}

/// Reservations that may be in this state at these places. Only held and claimed ones are indexed
/// by place: for the others, it gives those of every item.
pub(crate) async fn reservations(
    tx: &mut Transaction<'_>,
    places: &[Place],
    state: State,
    window: Window,
) -> Result<Vec<Position>, Error> {
    let by_place = |table: &str, time: &str, id: &str, filter: &str| {
        let range = |&place: &Place| {
            format!(
                "(SELECT {}, {id}, 0 FROM {table} FORCE INDEX (PRIMARY) WHERE {} AND {filter} {})",
                sql::micros(time),
                sql::is(place),
                window.clause(time, id, LocationId(0)),
            )
        };
        Vec::from_iter(places.iter().map(range))
    };
    let by_state = |filter: &str| {
        format!(
            "(SELECT {}, id, 0 FROM reservation_records FORCE INDEX (by_deadline) WHERE {filter} {})",
            sql::micros("expires_at"),
            window.clause("expires_at", "id", LocationId(0)),
        )
    };
    let holds = |filter| by_place("reserved_quantities", "expires_at", "reservation_id", filter);
    let ranges = match state {
        State::Held => holds("expires_at > UTC_TIMESTAMP(6)"),
        State::Claimed | State::Cancelled => {
            by_place("reservation_ledger", "recorded_at", "source_id", "reason = 'claim'")
        }
        State::Expired => {
            [holds("expires_at <= UTC_TIMESTAMP(6)"), vec![by_state("state = 'expired'")]].concat()
        }
        State::Released => vec![by_state("state = 'released'")],
        State::Revoked => vec![by_state("state = 'revoked'")],
    };
    Ok(merge(tx, ranges, window).await?.into_iter().map(|(position, _)| position).collect())
}

pub(crate) async fn ledger(
    tx: &mut Transaction<'_>,
    places: &[Place],
    window: Window,
) -> Result<Vec<(Position, LedgerEntry)>, Error> {
    let range = |&place: &Place| {
        format!(
            "(SELECT {}, source_id, inventory_group_id, JSON_QUOTE(CONCAT(reason)), request_key, \
             (SELECT reservation_key FROM reservation_records WHERE id = l.source_id), \
             delta + committed, committed FROM reservation_ledger AS l FORCE INDEX (PRIMARY) \
             WHERE {} {})",
            sql::micros("recorded_at"),
            sql::is(place),
            window.clause("recorded_at", "source_id", place.location),
        )
    };
    let read = |(position, row): (Position, MySqlRow)| {
        let entry = LedgerEntry {
            location: position.location,
            recorded_at: position.at,
            reason: sql::json(&row, 3)?,
            key: row.try_get_unchecked(4)?,
            reservation: row.try_get_unchecked(5)?,
            delta: sql::number(&row, 6)?,
            committed: sql::number(&row, 7)?,
        };
        Ok((position, entry))
    };
    merge(tx, places.iter().map(range).collect(), window).await?.into_iter().map(read).collect()
}

/// Reads ranges whose first three columns are a position, and keeps the window's rows.
async fn merge(
    tx: &mut Transaction<'_>,
    ranges: Vec<String>,
    window: Window,
) -> Result<Vec<(Position, MySqlRow)>, Error> {
    let mut rows = Vec::new();
    for ranges in ranges.chunks(LOCATIONS_PER_STATEMENT) {
        for row in sql::rows(tx, ranges.join(" UNION ALL ")).await? {
            let (at, id, location) =
                (sql::time(&row, 0)?, sql::id(&row, 1)?, sql::number(&row, 2)?);
            rows.push((Position { at, id, location: LocationId(location) }, row));
        }
        rows.sort_by_key(|(position, _)| Reverse(*position));
        rows.dedup_by_key(|(position, _)| *position);
        rows.truncate(window.limit);
    }
    Ok(rows)
}
