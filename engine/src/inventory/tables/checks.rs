//! The audit's reads. Each compares tables within one statement, so it is right under load.

use sqlx::{Error, Row};

use super::counts::{committed, unsold};
use super::sql::{self, MAX_LIST, PLACE, number, same_place};
use super::values;
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::stock::Count;
use crate::tagging::Pool;

/// Everything that is stored about one place.
#[derive(Debug)]
pub(crate) struct StoredLevel {
    pub(crate) place: Place,
    pub(crate) count: Count,
    pub(crate) headroom: i64,
    pub(crate) balance: i64,
    /// Of the folded entries, pruned ones included.
    pub(crate) ledger_sum: i64,
    /// Of all entries, pruned ones included.
    pub(crate) ledger_committed: i64,
    pub(crate) short: bool,
    /// Pool rows with ids outside the stock row's range.
    pub(crate) stray_units: u64,
    /// Held quantities that no held reservation has.
    pub(crate) stray_holds: u64,
    /// Claims in the ledger that their reservation does not show.
    pub(crate) stray_claims: u64,
}

pub(crate) async fn levels(pool: &Pool, places: &[Place]) -> Result<Vec<StoredLevel>, Error> {
    let units = format!("SELECT COUNT(*) FROM reservation_units AS u WHERE {}", same_place("u"));
    let holds = format!("FROM reserved_quantities AS q WHERE {}", same_place("q"));
    let ledger =
        format!("FROM reservation_ledger AS l FORCE INDEX (PRIMARY) WHERE {}", same_place("l"));
    let allocates = |field_and_value| {
        format!(
            "r.shop_id = s.shop_id AND JSON_CONTAINS(r.allocations, JSON_OBJECT(\
             'item', s.inventory_item_id, 'location', s.inventory_group_id, {field_and_value}))"
        )
    };
    // A reservation that is newer than the entry has the key of one that was pruned.
    let select = format!(
        "SELECT {PLACE}, {}, ({units}), (SELECT SUM(quantity) {holds}), headroom, balance, \
         pruned_sum + (SELECT COALESCE(SUM(delta), 0) {ledger} AND l.folded), \
         ({units} AND (u.id < s.first_unit_id OR u.id >= s.next_unit_id)), \
         (SELECT COUNT(*) {holds} AND (SELECT COUNT(*) FROM reservation_records AS r \
            WHERE r.id = q.reservation_id AND r.state = 'held' AND r.expires_at = q.expires_at \
            AND {}) = 0), \
         (SELECT COUNT(*) {ledger} AND l.reason = 'claim' AND (SELECT COUNT(*) FROM reservation_records AS r \
            WHERE r.id = l.source_id AND r.created_at <= l.recorded_at \
            AND NOT (r.state = 'claimed' AND r.updated_at = l.recorded_at AND {})) > 0), \
         {}, pruned_committed + (SELECT COALESCE(SUM(l.committed), 0) {ledger}), short \
         FROM reservation_stock AS s WHERE {}",
        unsold(),
        allocates("'quantity', q.quantity"),
        allocates("'claimed', -l.delta"),
        committed(),
        sql::is_any(places),
    );
    let read = |row| {
        let (unsold, committed): (i64, i64) = (number(row, 3)?, number(row, 12)?);
        let (on_hand, pooled, held) = (unsold + committed, number(row, 4)?, number(row, 5)?);
        Ok(StoredLevel {
            place: sql::place(row)?,
            count: Count { on_hand, pooled, held, committed, ..Count::default() },
            headroom: number(row, 6)?,
            balance: number(row, 7)?,
            ledger_sum: number(row, 8)?,
            stray_units: number(row, 9)?,
            stray_holds: number(row, 10)?,
            stray_claims: number(row, 11)?,
            ledger_committed: number(row, 13)?,
            short: number::<u8>(row, 14)? == 1,
        })
    };
    sql::read(pool, select).await?.iter().map(read).collect()
}

/// The reservations at these places whose committed or cancelled units differ from the ledger's.
pub(crate) async fn misstated(
    pool: &Pool,
    places: &[Place],
) -> Result<Vec<(Place, String)>, Error> {
    let select = format!(
        "SELECT s.shop_id, a.item, a.location, r.reservation_key FROM (\
            SELECT l.shop_id, inventory_item_id, inventory_group_id, source_id, \
                SUM(committed) AS committed, SUM(IF(reason = 'cancel', delta, 0)) AS cancelled \
            FROM (SELECT * FROM reservation_ledger FORCE INDEX (PRIMARY) WHERE {}) AS l \
            STRAIGHT_JOIN reservation_records AS r ON r.id = source_id AND r.created_at <= recorded_at \
            WHERE committed <> 0 OR reason = 'cancel' OR r.unshipped OR r.amended_at IS NOT NULL \
            GROUP BY 1, 2, 3, 4) AS g \
         STRAIGHT_JOIN reservation_stock AS s ON {} \
         STRAIGHT_JOIN reservation_records AS r ON r.id = g.source_id \
         JOIN JSON_TABLE(r.allocations, '$[*]' COLUMNS (\
            item BIGINT UNSIGNED PATH '$.item', location BIGINT UNSIGNED PATH '$.location', \
            committed BIGINT PATH '$.committed', cancelled BIGINT PATH '$.cancelled')) AS a \
         WHERE a.item = s.inventory_item_id AND a.location = s.inventory_group_id \
         AND (s.pruned_until IS NULL OR s.pruned_until < r.updated_at) \
         AND (COALESCE(a.committed, 0) <> g.committed OR COALESCE(a.cancelled, 0) <> g.cancelled)",
        sql::is_any(places),
        same_place("g"),
    );
    let read = |row| Ok((sql::place(row)?, row.try_get_unchecked(3)?));
    sql::read(pool, select).await?.iter().map(read).collect()
}

/// Some places that have rows in `table` and no stock row.
pub(crate) async fn orphans(pool: &Pool, table: &'static str) -> Result<Vec<Place>, Error> {
    let select = format!(
        "SELECT {PLACE} FROM (SELECT DISTINCT {PLACE} FROM {table}) AS t \
         WHERE NOT EXISTS (SELECT 1 FROM reservation_stock AS s WHERE {}) LIMIT {MAX_LIST}",
        same_place("t"),
    );
    sql::read(pool, select).await?.iter().map(sql::place).collect()
}

/// How many of the next `limit` reservations there are, and the last one's id.
pub(crate) async fn next_reservations(
    pool: &Pool,
    from: RowId,
    limit: u64,
) -> Result<(u64, Option<RowId>), Error> {
    let from = values::id(from);
    let select = format!(
        "SELECT COUNT(*), COALESCE(MAX(id), {from}) FROM \
         (SELECT id FROM reservation_records WHERE id >= {from} ORDER BY id LIMIT {limit}) AS page"
    );
    let row = sql::read(pool, select).await?.pop().ok_or(Error::RowNotFound)?;
    let (count, last) = (number(&row, 0)?, sql::id(&row, 1)?);
    Ok((count, (count > 0).then_some(last)))
}

/// An allocation without the row that its reservation's state calls for.
#[derive(Debug)]
pub(crate) struct Unbacked {
    pub(crate) place: Place,
    pub(crate) key: String,
    /// If so the ledger entry is missing, and otherwise the held quantity.
    pub(crate) claimed: bool,
}

pub(crate) async fn unbacked(
    pool: &Pool,
    first: RowId,
    last: RowId,
) -> Result<Vec<Unbacked>, Error> {
    let (first, last) = (values::id(first), values::id(last));
    let here = "t.shop_id = r.shop_id AND t.inventory_item_id = a.item \
                AND t.inventory_group_id = a.location";
    let select = format!(
        "SELECT r.shop_id, a.item, a.location, r.reservation_key, r.state = 'claimed' \
         FROM reservation_records AS r FORCE INDEX (PRIMARY), JSON_TABLE(r.allocations, '$[*]' COLUMNS (\
            item BIGINT UNSIGNED PATH '$.item', location BIGINT UNSIGNED PATH '$.location', \
            quantity BIGINT PATH '$.quantity', claimed BIGINT PATH '$.claimed')) AS a \
         WHERE r.id BETWEEN {first} AND {last} AND CASE r.state \
         WHEN 'held' THEN NOT EXISTS (SELECT 1 FROM reserved_quantities AS t WHERE {here} \
            AND t.expires_at = r.expires_at AND t.reservation_id = r.id AND t.quantity = a.quantity) \
         WHEN 'claimed' THEN a.claimed > 0 \
            AND NOT EXISTS (SELECT 1 FROM reservation_ledger AS t WHERE {here} \
                AND t.recorded_at = r.updated_at AND t.source_id = r.id AND t.delta = -a.claimed) \
            AND NOT EXISTS (SELECT 1 FROM reservation_stock AS t WHERE {here} \
                AND t.pruned_until >= r.updated_at) \
         ELSE FALSE END"
    );
    let read = |row| {
        let claimed = number::<u8>(row, 4)? == 1;
        Ok(Unbacked { place: sql::place(row)?, key: row.try_get_unchecked(3)?, claimed })
    };
    sql::read(pool, select).await?.iter().map(read).collect()
}
