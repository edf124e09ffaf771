//! `reservation_records`: one row for each reserve that took effect. It is also that key's record.

use std::collections::BTreeMap;
use std::time::Duration;

use sqlx::mysql::MySqlRow;
use sqlx::{Error, Row};

use super::sql::{self, Locked, MAX_LIST, Reader};
use super::values;
use crate::inventory::model::ids::{Key, RowId, ShopId};
use crate::inventory::model::reservation::{Record, State};
use crate::tagging::{Pool, Transaction};

pub(crate) type Records = BTreeMap<RowId, Record>;

pub(crate) async fn read<'c>(from: impl Reader<'c>, ids: &[RowId]) -> Result<Records, Error> {
    sql::read(from, select("", &is_any(ids))).await?.iter().map(decode).collect()
}

/// The next reservations in the order of their ids.
pub(crate) async fn page(pool: &Pool, from: RowId) -> Result<Records, Error> {
    let select = select("", &format!("id >= {from} ORDER BY id LIMIT {MAX_LIST}"));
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
    sql::rows(tx, locking("", ids, locked)).await?.iter().map(decode).collect()
}

/// The same, and whether any of these requests' keys was used before the locks were taken.
pub(crate) async fn lock_for(
    tx: &mut Transaction<'_>,
    ids: &[RowId],
    keys: &[RowId],
    locked: Locked,
) -> Result<(Records, bool), Error> {
    let used = format!(", (SELECT COUNT(*) FROM reservation_requests WHERE {})", is_any(keys));
    let rows = sql::rows(tx, locking(&used, ids, locked)).await?;
    let used: u64 = rows.first().map_or(Ok(0), |row| sql::number(row, 9))?;
    Ok((rows.iter().map(decode).collect::<Result<_, _>>()?, used > 0))
}

fn is_any(ids: &[RowId]) -> String {
    format!("id IN ({})", sql::list(ids))
}

fn locking(more_columns: &str, ids: &[RowId], locked: Locked) -> String {
    select(more_columns, &format!("{} ORDER BY id {locked}", is_any(ids)))
}

fn select(more_columns: &str, filter: &str) -> String {
    format!(
        "SELECT id, shop_id, reservation_key, JSON_QUOTE(CONCAT(state)), cart, allocations, \
         {}, {}, {}{more_columns} FROM reservation_records FORCE INDEX (PRIMARY) WHERE {filter}",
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

fn state(state: State) -> &'static str {
    match state {
        State::Held => "'held'",
        State::Claimed => "'claimed'",
        State::Released => "'released'",
        State::Expired => "'expired'",
        State::Revoked => "'revoked'",
    }
}

/// Inserts in key order, so that two batches with the same keys cannot deadlock.
pub(crate) async fn insert(tx: &mut Transaction<'_>, records: &Records) -> Result<(), Error> {
    let into = "reservation_records (id, shop_id, reservation_key, state, cart, allocations, \
        created_at, updated_at, expires_at)";
    let rows = records.iter().map(|(id, record)| {
        let (shop, key, state) = (record.shop, values::text(&record.key.text), state(record.state));
        let (cart, allocations) = (values::json(&record.cart), values::json(&record.allocations));
        let [created, now, deadline] =
            [record.created_at, record.now, record.expires_at].map(values::time);
        format!("{id}, {shop}, {key}, {state}, {cart}, {allocations}, {created}, {now}, {deadline}")
    });
    sql::insert(tx, into, rows).await
}

/// Writes what has changed in rows that this transaction has locked. The lists are in one order.
pub(crate) async fn save(
    tx: &mut Transaction<'_>,
    before: &[Record],
    after: &[Record],
) -> Result<(), Error> {
    if after.is_empty() {
        return Ok(());
    }
    let differ = |test: fn((&Record, &Record)) -> bool| before.iter().zip(after).any(test);
    let mut changes = vec![
        assign("state", after, |record| state(record.state).to_owned()),
        assign("updated_at", after, |record| values::time(record.now).to_string()),
    ];
    if differ(|(old, new)| old.allocations != new.allocations) {
        changes.push(assign("allocations", after, |record| values::json(&record.allocations)));
    }
    if differ(|(old, new)| old.expires_at != new.expires_at) {
        changes.push(assign("expires_at", after, |it| values::time(it.expires_at).to_string()));
    }
    let update = format!(
        "UPDATE /*+ INDEX(reservation_records PRIMARY) */ reservation_records SET {} \
         WHERE id IN ({})",
        sql::list(changes),
        sql::list(after.iter().map(|record| record.key.id)),
    );
    sql::write(tx, update).await.map(drop)
}

/// Gives each row its own value, and in a flash sale all of them the same.
fn assign(column: &str, records: &[Record], value: fn(&Record) -> String) -> String {
    let values: Vec<String> = records.iter().map(value).collect();
    if values.iter().all(|value| *value == values[0]) {
        return format!("{column} = {}", values[0]);
    }
    let cases = records.iter().zip(values).map(|(it, value)| format!("{} THEN {value}", it.key.id));
    format!("{column} = CASE id WHEN {} END", sql::join(cases, " WHEN "))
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
