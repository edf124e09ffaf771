//! `reservation_refusals`: the reserves that were refused a moment ago.

use std::collections::BTreeMap;
use std::time::Duration;

use sqlx::Error;

use super::{sql, values};
use crate::inventory::model::error::Shortage;
use crate::inventory::model::ids::RowId;
use crate::tagging::{Pool, Transaction};

/// As long as TCP lets a segment live. A duplicate is unlikely to be later, and a caller who tries
/// one key again and again is not kept from new stock for long.
const MEMORY: Duration = Duration::from_secs(120);

/// By [`Order::refusal_id`](crate::inventory::model::cart::Order::refusal_id).
pub(crate) type Refusals = BTreeMap<RowId, Vec<Shortage>>;

/// What follows FROM in a read of those that are still remembered.
pub(super) fn recent(ids: &[RowId]) -> String {
    let (these, since) = (sql::is_any_id(ids), sql::ago(MEMORY));
    format!("reservation_refusals FORCE INDEX (PRIMARY) WHERE {these} AND created_at > {since}")
}

pub(crate) async fn read(tx: &mut Transaction<'_>, ids: &[RowId]) -> Result<Refusals, Error> {
    let rows = sql::rows(tx, format!("SELECT id, shortages FROM {}", recent(ids))).await?;
    rows.iter().map(|row| Ok((sql::id(row, 0)?, sql::json(row, 1)?))).collect()
}

pub(crate) async fn insert(tx: &mut Transaction<'_>, refusals: &Refusals) -> Result<(), Error> {
    if refusals.is_empty() {
        return Ok(());
    }
    let rows = refusals.iter().map(|(&id, shortages)| {
        format!("({}, {}, UTC_TIMESTAMP(6))", values::id(id), values::json(shortages))
    });
    let upsert = format!(
        "INSERT INTO reservation_refusals (id, shortages, created_at) VALUES {} AS new \
         ON DUPLICATE KEY UPDATE shortages = new.shortages, created_at = new.created_at",
        sql::list(rows),
    );
    tx.queue(upsert).await
}

/// Deletes some that are forgotten.
pub(crate) async fn prune(pool: &Pool) -> Result<u64, Error> {
    let old = format!("created_at < {}", sql::ago(MEMORY));
    sql::prune(pool, "reservation_refusals", "by_age", &old).await
}
