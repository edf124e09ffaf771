//! `reservation_records`: one row for each reserve that took effect. It is also that key's record.

use std::collections::BTreeMap;
use std::time::Duration;

use sqlx::mysql::MySqlRow;
use sqlx::{Error, Row};

use super::sql::{self, Locked, MAX_LIST, Reader, Scalar, Select, is_any_id};
use super::{refusals, values};
use crate::inventory::model::allocate::Allocation;
use crate::inventory::model::ids::{RowId, ShopId};
use crate::inventory::model::key::Key;
use crate::inventory::model::reservation::{Record, State};
use crate::tagging::{Pool, Transaction};

pub(crate) type Records = BTreeMap<RowId, Record>;

pub(crate) async fn read(from: impl Reader, ids: &[RowId]) -> Result<Records, Error> {
    sql::read(from, select("", &is_any_id(ids))).await?.iter().map(decode).collect()
}

/// The next reservations in the order of their ids.
pub(crate) async fn page(pool: &Pool, from: RowId) -> Result<Records, Error> {
    let from = values::id(from);
    let select = select("", &format!("id >= {from} ORDER BY id LIMIT {MAX_LIST}"));
    sql::read(pool, select).await?.iter().map(decode).collect()
}

/// The names under which reserves may have been answered before.
pub(crate) struct ReserveIds {
    pub(crate) reservations: Vec<RowId>,
    pub(crate) refusals: Vec<RowId>,
}

impl ReserveIds {
    /// Whether any of them is in use. There must be at least one.
    pub(crate) fn any_in_use(&self) -> Scalar<bool> {
        let sql = format!(
            "(SELECT COUNT(*) FROM reservation_records WHERE {}) + (SELECT COUNT(*) FROM {})",
            is_any_id(&self.reservations),
            refusals::recent(&self.refusals),
        );
        Scalar { sql, decode: |row, column| Ok(sql::number::<u64>(row, column)? > 0) }
    }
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
pub(crate) fn lock_for(
    ids: &[RowId],
    keys: &[RowId],
    locked: Locked,
) -> Select<'static, (Records, bool)> {
    let used = format!(", (SELECT COUNT(*) FROM reservation_requests WHERE {})", is_any_id(keys));
    Select::new(locking(&used, ids, locked), |rows| {
        let used: u64 = rows.first().map_or(Ok(0), |row| sql::number(row, 9))?;
        Ok((rows.iter().map(decode).collect::<Result<_, _>>()?, used > 0))
    })
}

fn locking(more_columns: &str, ids: &[RowId], locked: Locked) -> String {
    select(more_columns, &format!("{} ORDER BY id {}", is_any_id(ids), locked.clause()))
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
        State::Claimed | State::Cancelled => "'claimed'",
        State::Released => "'released'",
        State::Expired => "'expired'",
        State::Revoked => "'revoked'",
    }
}

/// Counts of zero are left out, which keeps the usual row as short as it can be.
fn allocations(record: &Record) -> String {
    let part =
        |Allocation { item, location, quantity, claimed, committed, cancelled }: &Allocation| {
            let rest = match (committed, cancelled) {
                (0, 0) => String::new(),
                _ => format!(r#","committed":{committed},"cancelled":{cancelled}"#),
            };
            format!(
                r#"{{"item":{item},"location":{location},"quantity":{quantity},"claimed":{claimed}{rest}}}"#
            )
        };
    format!("'[{}]'", sql::join(record.allocations.iter().map(part), ","))
}

fn is_unshipped(record: &Record) -> bool {
    record.allocations.iter().any(|part| part.committed > 0)
}

/// Inserts in key order, so that two batches with the same keys cannot deadlock.
pub(crate) async fn insert(tx: &mut Transaction<'_>, records: &Records) -> Result<(), Error> {
    let into = "reservation_records (id, shop_id, reservation_key, state, cart, allocations, \
        created_at, updated_at, expires_at)";
    let rows = records.iter().map(|(id, record)| {
        let (shop, key, state) = (record.shop, values::text(&record.key.text), state(record.state));
        let (cart, allocations) = (values::json(&record.cart), allocations(record));
        let id = values::id(*id);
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
    // A claim's ledger entries are found by `updated_at`. Only one claim is amended at a time.
    let time = if before.iter().all(|it| it.state == State::Claimed) {
        "amended_at"
    } else {
        "updated_at"
    };
    let mut changes = vec![
        assign("state", after, |record| state(record.state).to_owned()),
        assign(time, after, |record| values::time(record.now).to_string()),
    ];
    if differ(|(old, new)| old.allocations != new.allocations) {
        changes.push(assign("allocations", after, allocations));
    }
    if differ(|(old, new)| old.cart != new.cart) {
        changes.push(assign("cart", after, |record| values::json(&record.cart)));
    }
    if differ(|(old, new)| is_unshipped(old) != is_unshipped(new)) {
        changes.push(assign("unshipped", after, |it| u8::from(is_unshipped(it)).to_string()));
    }
    if differ(|(old, new)| old.expires_at != new.expires_at) {
        changes.push(assign("expires_at", after, |it| values::time(it.expires_at).to_string()));
    }
    let update = format!(
        "UPDATE /*+ INDEX(reservation_records PRIMARY) */ reservation_records SET {} \
         WHERE id IN ({})",
        sql::list(changes),
        sql::id_list(after.iter().map(|record| record.key.id)),
    );
    tx.queue(update).await
}

/// Gives each row its own value, and in a flash sale all of them the same.
fn assign(column: &str, records: &[Record], value: fn(&Record) -> String) -> String {
    let values: Vec<String> = records.iter().map(value).collect();
    if values.iter().all(|value| *value == values[0]) {
        return format!("{column} = {}", values[0]);
    }
    let cases = records
        .iter()
        .zip(values)
        .map(|(it, value)| format!("{} THEN {value}", values::id(it.key.id)));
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

/// Deletes some reservations that last changed, and whose deadline passed, more than `age` ago.
pub(crate) async fn prune(pool: &Pool, age: Duration) -> Result<u64, Error> {
    let old = format!(
        "state IN ('claimed', 'released', 'expired', 'revoked') \
         AND expires_at < {ago} AND COALESCE(amended_at, updated_at) < {ago} AND NOT unshipped",
        ago = sql::ago(age),
    );
    sql::prune(pool, "reservation_records", "by_deadline", &old).await
}
