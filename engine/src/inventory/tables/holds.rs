//! `reserved_quantities`: what each held reservation holds, clustered by place so that it adds up
//! quickly.

use jiff::Timestamp;
use sqlx::Error;

use super::sql::{self, MAX_LIST, PLACE};
use super::values;
use crate::inventory::Allocation;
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
            (format!("{place}, TIMESTAMP{}", values::time(*deadline)), id)
        }));
        let delete = format!(
            "DELETE /*+ INDEX(reserved_quantities PRIMARY) */ FROM reserved_quantities WHERE {}",
            sql::is_any_key(&format!("{PLACE}, expires_at"), "reservation_id", &keys),
        );
        sql::write(&mut *tx, delete).await?;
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

/// The newest reservations at a place, with no lock. Each holds a unit or more, so `units` of
/// them are enough to free that many.
pub(crate) async fn newest(
    tx: &mut Transaction<'_>,
    place: Place,
    units: u64,
) -> Result<Vec<RowId>, Error> {
    let select = format!(
        "SELECT r.id FROM (SELECT reservation_id FROM reserved_quantities WHERE {}) AS q \
         STRAIGHT_JOIN reservation_records AS r ON r.id = q.reservation_id \
         ORDER BY r.created_at DESC, r.id DESC LIMIT {units}",
        sql::is(place),
    );
    sql::ids(&sql::rows(tx, select).await?)
}
