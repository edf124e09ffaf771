//! Ending holds. Their units become unpooled stock: only a refill adds pool rows.

use super::writes::Writes;
use crate::inventory::model::allocate::Units;
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::reservation::{Record, State};
use crate::inventory::store::Store;
use crate::inventory::tables::sql::{Locked, MAX_LIST};
use crate::inventory::tables::{holds, reservations};
use crate::inventory::{Error, tags};
use crate::tagging::Transaction;
use crate::telemetry::Mode;

/// Ends some of the longest overdue reservations, and gives their number.
pub(super) async fn oldest(store: &Store) -> Result<u64, Error> {
    let ids = reservations::overdue(&store.pool(tags::EXPIRE)).await?;
    if ids.is_empty() {
        return Ok(0);
    }
    let mut tx = store.begin_upkeep(tags::EXPIRE).await?;
    let expired = if_overdue(&mut tx, &ids, Locked::Skip).await?;
    tx.commit().await?;
    store.note_expired(Mode::Background, &expired);
    Ok(expired.len() as u64)
}

/// Ends overdue reservations until these units are free, in transactions of its own, so that a
/// request that times out has still made progress.
pub(super) async fn to_free(store: &Store, mut missing: Units) -> Result<(), Error> {
    while !missing.0.is_empty() {
        let mut tx = store.begin_upkeep(tags::EXPIRE).await?;
        let ids = holds::overdue(&mut tx, &missing.places()).await?;
        let expired = if_overdue(&mut tx, &ids, Locked::Skip).await?;
        tx.commit().await?;
        store.note_expired(Mode::Inline, &expired);
        if expired.is_empty() || ids.len() < MAX_LIST {
            break;
        }
        let freed: Units = expired.iter().flat_map(Record::units).collect();
        missing.0.retain(|&place, units| {
            *units = units.saturating_sub(freed.at(place));
            *units > 0
        });
    }
    Ok(())
}

/// The overdue reservations that one transaction ends under stock rows' locks.
#[derive(Default)]
pub(super) struct Expiry {
    pub(super) ended: Vec<Record>,
    last_found: Vec<RowId>,
}

impl Expiry {
    /// Ends some at these places. Gives `false` if rows that it cannot end keep coming back:
    /// they are damaged, which `audit` reports.
    pub(super) async fn advance(
        &mut self,
        tx: &mut Transaction<'_>,
        places: &[Place],
    ) -> Result<bool, Error> {
        let found = holds::overdue(tx, places).await?;
        let ended = if_overdue(tx, &found, Locked::Wait).await?;
        let stuck = ended.is_empty() && !found.is_empty() && found == self.last_found;
        self.ended.extend(ended);
        self.last_found = found;
        Ok(!stuck)
    }
}

async fn if_overdue(
    tx: &mut Transaction<'_>,
    ids: &[RowId],
    locked: Locked,
) -> Result<Vec<Record>, Error> {
    // One may have been claimed or extended since it was found.
    let records = reservations::lock(tx, ids, locked).await?;
    let mut overdue: Vec<Record> = records.into_values().filter(Record::is_overdue).collect();
    end(tx, &mut overdue, State::Expired).await?;
    Ok(overdue)
}

/// Ends held reservations that this transaction has locked.
pub(super) async fn end(
    tx: &mut Transaction<'_>,
    records: &mut [Record],
    state: State,
) -> Result<(), Error> {
    for records in records.chunks_mut(MAX_LIST) {
        let mut writes = Writes::default();
        for record in records {
            let before = record.clone();
            record.state = state;
            writes.add(Some(before), record.clone(), "");
        }
        writes.send(tx).await?;
    }
    Ok(())
}
