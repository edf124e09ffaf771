//! `reservation_records`: one row for each reserve that took effect. It is also that key's record.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use sqlx::mysql::MySqlRow;
use sqlx::{Error, Row};

use super::sql::{self, Locked, MAX_LIST, Reader};
use crate::inventory::model::ids::{Key, RowId, ShopId};
use crate::inventory::model::reservation::Record;
use crate::tagging::{Pool, Transaction};

pub(crate) type Records = BTreeMap<RowId, Record>;

const CHANGING_COLUMNS: &str = "id CHAR(32) PATH '$.id', state VARCHAR(16) PATH '$.state', \
    allocations JSON PATH '$.allocations', now DATETIME(6) PATH '$.now', \
    expires_at DATETIME(6) PATH '$.expires_at'";

pub(crate) async fn read<'c>(from: impl Reader<'c>, ids: &[RowId]) -> Result<Records, Error> {
    sql::read(from, select(ids)).await?.iter().map(decode).collect()
}

/// The next reservations in the order of their ids.
pub(crate) async fn page(pool: &Pool, from: RowId) -> Result<Records, Error> {
    let select = select_where(&format!("id >= {from} ORDER BY id LIMIT {MAX_LIST}"));
    sql::read(pool, select).await?.iter().map(decode).collect()
}

/// Locks the rows in key order.
pub(crate) async fn lock(
    tx: &mut Transaction<'_>,
    ids: &[RowId],
    locked: Locked,
) -> Result<Records, Error> {
    if ids.is_empty() {
        return Ok(Records::new());
    }
    sql::rows(tx, format!("{} ORDER BY id {locked}", select(ids)))
        .await?
        .iter()
        .map(decode)
        .collect()
}

fn select(ids: &[RowId]) -> String {
    select_where(&format!("id IN ({})", sql::list(ids)))
}

fn select_where(filter: &str) -> String {
    format!(
        "SELECT id, shop_id, reservation_key, JSON_QUOTE(CONCAT(state)), cart, allocations, {}, {}, {} \
         FROM reservation_records FORCE INDEX (PRIMARY) WHERE {filter}",
        sql::micros("created_at"),
        sql::micros("expires_at"),
        sql::now(),
    )
}

fn decode(row: &MySqlRow) -> Result<(RowId, Record), Error> {
    let id = sql::id(row, 0)?;
    let record = Record {
        shop: ShopId(sql::number(row, 1)?),
        key: Key { id, text: row.try_get_unchecked(2)? },
        state: sql::json(row, 3)?,
        cart: sql::json(row, 4)?,
        allocations: sql::json(row, 5)?,
        created_at: sql::time(row, 6)?,
        expires_at: sql::time(row, 7)?,
        now: sql::time(row, 8)?,
    };
    Ok((id, record))
}

fn changing_columns(record: &Record) -> serde_json::Value {
    json!({
        "id": record.key.id.hex(),
        "state": record.state,
        "allocations": record.allocations,
        "now": sql::datetime(record.now),
        "expires_at": sql::datetime(record.expires_at),
    })
}

/// Inserts in key order, so that two batches with the same keys cannot deadlock.
pub(crate) async fn insert(tx: &mut Transaction<'_>, records: &Records) -> Result<(), Error> {
    let insert = format!(
        "INSERT INTO reservation_records (id, shop_id, reservation_key, state, cart, allocations, \
         created_at, updated_at, expires_at) \
         SELECT UNHEX(id), shop, name, state, cart, allocations, created_at, now, expires_at \
         FROM JSON_TABLE(?, '$[*]' COLUMNS ({CHANGING_COLUMNS}, shop BIGINT UNSIGNED PATH '$.shop', \
         name VARCHAR(255) CHARACTER SET utf8mb4 PATH '$.key', cart JSON PATH '$.cart', \
         created_at DATETIME(6) PATH '$.created_at')) AS j"
    );
    let row = |record: &Record| {
        let mut row = changing_columns(record);
        row["shop"] = json!(record.shop);
        row["key"] = json!(record.key.text);
        row["cart"] = json!(record.cart);
        row["created_at"] = json!(sql::datetime(record.created_at));
        row
    };
    sql::write_json(tx, insert, records.values().map(row).collect()).await
}

/// Writes back rows that this transaction has locked.
pub(crate) async fn save(tx: &mut Transaction<'_>, records: &[Record]) -> Result<(), Error> {
    let update = format!(
        "UPDATE JSON_TABLE(?, '$[*]' COLUMNS ({CHANGING_COLUMNS})) AS j \
         STRAIGHT_JOIN reservation_records AS r FORCE INDEX (PRIMARY) ON r.id = UNHEX(j.id) \
         SET r.state = j.state, r.allocations = j.allocations, r.updated_at = j.now, \
         r.expires_at = j.expires_at"
    );
    sql::write_json(tx, update, records.iter().map(changing_columns).collect()).await
}

/// The longest overdue, with no lock.
pub(crate) async fn overdue(pool: &Pool) -> Result<Vec<RowId>, Error> {
    let select = format!(
        "SELECT id FROM reservation_records FORCE INDEX (by_deadline) \
         WHERE state = 'held' AND expires_at <= UTC_TIMESTAMP(6) ORDER BY expires_at LIMIT {MAX_LIST}"
    );
    sql::ids(&sql::read(pool, select).await?)
}

/// Deletes some reservations that ended, and whose deadline passed, more than `age` ago.
pub(crate) async fn prune(pool: &Pool, age: Duration) -> Result<u64, Error> {
    let old = format!(
        "state IN ('claimed', 'released', 'expired', 'revoked') \
         AND expires_at < {ago} AND updated_at < {ago}",
        ago = sql::ago(age),
    );
    sql::prune(pool, "reservation_records", "by_deadline", &old).await
}
