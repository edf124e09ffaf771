//! `reservation_requests`: the keys of all writes but reserves.

use std::time::Duration;

use sqlx::Error;

use super::sql::{self, MAX_LIST, Reader};
use super::values;
use crate::inventory::model::ids::{RowId, ShopId};
use crate::inventory::model::request::{Request, Requests};
use crate::tagging::{Pool, Transaction};

/// Call it after locking what the requests change, so that an earlier attempt has finished.
pub(crate) async fn read(tx: &mut Transaction<'_>, ids: &[RowId]) -> Result<Requests, Error> {
    if ids.is_empty() {
        return Ok(Requests::new());
    }
    select(tx, &sql::is_any_id(ids)).await
}

/// The next keys that were used less than `age` ago, in the order of their ids.
pub(crate) async fn page(pool: &Pool, from: RowId, age: Duration) -> Result<Requests, Error> {
    let from = values::id(from);
    let young = format!("created_at > {}", sql::ago(age));
    select(pool, &format!("id >= {from} AND {young} ORDER BY id LIMIT {MAX_LIST}")).await
}

async fn select(from: impl Reader, filter: &str) -> Result<Requests, Error> {
    let select = format!(
        "SELECT id, shop_id, fingerprint, result FROM reservation_requests \
         FORCE INDEX (PRIMARY) WHERE {filter}"
    );
    let read = |row| {
        let (shop, fingerprint) = (ShopId(sql::number(row, 1)?), sql::id(row, 2)?);
        Ok((sql::id(row, 0)?, Request { shop, fingerprint, result: sql::json(row, 3)? }))
    };
    sql::read(from, select).await?.iter().map(read).collect()
}

pub(crate) async fn insert(tx: &mut Transaction<'_>, requests: &Requests) -> Result<(), Error> {
    let rows = requests.iter().map(|(id, Request { shop, fingerprint, result })| {
        let result = result.as_ref().map_or_else(|| "NULL".to_owned(), values::json);
        let (id, fingerprint) = (values::id(*id), values::id(*fingerprint));
        format!("{id}, {shop}, {fingerprint}, {result}, UTC_TIMESTAMP(6)")
    });
    sql::insert(tx, "reservation_requests (id, shop_id, fingerprint, result, created_at)", rows)
        .await
}

/// Deletes some keys that were used more than `age` ago.
pub(crate) async fn prune(pool: &Pool, age: Duration) -> Result<u64, Error> {
    let old = format!("created_at < {}", sql::ago(age));
    sql::prune(pool, "reservation_requests", "by_age", &old).await
}
