//! `reserved_quantities`: what each held reservation holds, clustered by place so that it adds up
//! quickly.

use jiff::Timestamp;
use sqlx::Error;

use super::sql::{self, MAX_LIST, PLACE};
use super::values;
use crate::inventory::model::allocate::Allocation;
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::reservation::{Record, State};
use crate::tagging::Transaction;

/// The rows that these reservations have.
fn rows<'r>(records: impl IntoIterator<Item = &'r Record>) -> Vec<(Place, Timestamp, RowId, u32)> {
    let held = records.into_iter().filter(|record| record.state == State::Held);
    let mut rows = Vec::from_iter(held.flat_map(|record| {
        let row = |part: &Allocation| {
            (part.place(record.shop), record.expires_at, record.key.id, part.quantity)
        };
        record.allocations.iter().map(row)
    }));
    rows.sort_unstable();
    rows
}

/// Adds the rows of those of the reservations that are held.
pub(crate) async fn insert<'r>(
    tx: &mut Transaction<'_>,
    records: impl IntoIterator<Item = &'r Record>,
) -> Result<(), Error> {
    let into = format!("reserved_quantities ({PLACE}, expires_at, reservation_id, quantity)");
    for chunk in rows(records).chunks(MAX_LIST) {
        let rows = chunk.iter().map(|(place, deadline, id, quantity)| {
            let (place, id) = (values::place(*place), values::id(*id));
            format!("{place}, {}, {id}, {quantity}", values::time(*deadline))
        });
        sql::insert(tx, &into, rows).await?;
    }
    Ok(())
}

/// Deletes the rows of those of the reservations that are held. Their locks must be taken.
pub(crate) async fn delete(tx: &mut Transaction<'_>, records: &[Record]) -> Result<(), Error> {
    for chunk in rows(records).chunks(MAX_LIST) {
        let keys = Vec::from_iter(chunk.iter().map(|(place, deadline, id, _)| {
            let start = format!("{}, TIMESTAMP{}", values::place(*place), values::time(*deadline));
            (start, values::id(*id))
        }));
        let delete = format!(
            "DELETE /*+ INDEX(reserved_quantities PRIMARY) */ FROM reserved_quantities WHERE {}",
            sql::is_any_key(&format!("{PLACE}, expires_at"), "reservation_id", &keys),
        );
        tx.queue(delete).await?;
    }
    Ok(())
}

/// Some overdue reservations at these places, with no lock.
pub(crate) async fn overdue(
    tx: &mut Transaction<'_>,
    places: &[Place],
) -> Result<Vec<RowId>, Error> {
    let select = format!(
        "SELECT reservation_id FROM reserved_quantities FORCE INDEX (PRIMARY) \
         WHERE {} AND expires_at <= UTC_TIMESTAMP(6) LIMIT {MAX_LIST}",
        sql::is_any(places),
    );
    sql::ids(&sql::rows(tx, select).await?)
}

/// Each reservation at a place that has not expired, with its units there. It takes no lock.
pub(crate) async fn oldest_first(
    tx: &mut Transaction<'_>,
    place: Place,
) -> Result<Vec<(RowId, u64)>, Error> {
    let select = format!(
        "SELECT r.id, q.quantity FROM (SELECT reservation_id, quantity FROM reserved_quantities \
         WHERE {} AND expires_at > UTC_TIMESTAMP(6)) AS q \
         STRAIGHT_JOIN reservation_records AS r ON r.id = q.reservation_id \
         ORDER BY r.created_at, r.id",
        sql::is(place),
    );
    let read = |row| Ok((sql::id(row, 0)?, sql::number(row, 1)?));
    sql::rows(tx, select).await?.iter().map(read).collect()
}

/// Waits for the transactions that are ending holds at a place. Later ones wait for this one.
pub(crate) async fn lock_all(tx: &mut Transaction<'_>, place: Place) -> Result<(), Error> {
    let select = format!(
        "SELECT SUM(quantity) FROM reserved_quantities FORCE INDEX (PRIMARY) WHERE {} FOR UPDATE",
        sql::is(place),
    );
    sql::rows(tx, select).await.map(drop)
}
