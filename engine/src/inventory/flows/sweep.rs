//! Housekeeping. No answer depends on it: it keeps the tables, and so the sums, small.

use std::time::Duration;

use super::{Walk, expire};
use crate::inventory::model::ids::Place;
use crate::inventory::store::Store;
use crate::inventory::tables::ledger::{self, Due};
use crate::inventory::tables::sql::{Locked, MAX_LIST};
use crate::inventory::tables::{deltas, refusals, requests, reservations, stock};
use crate::inventory::{Error, tags};

const PLACES_PER_FOLD: usize = 100;

/// Ends some overdue holds and folds some claims. Gives whether more are likely to be waiting.
pub(crate) async fn expire_and_fold(store: &Store) -> Result<bool, Error> {
    let expired = expire::oldest(store).await?;
    let mut places = ledger::unfolded_places(&store.pool(tags::FOLD), PLACES_PER_FOLD).await?;
    places.sort_unstable();
    let folded = retire(store, Due::ToFold, &places).await?;
    Ok(is_full(expired) || is_full(folded) || folded > 0 && places.len() >= PLACES_PER_FOLD)
}

/// Deletes some old reservations and keys. Gives whether more are likely to be waiting.
pub(crate) async fn prune(store: &Store) -> Result<bool, Error> {
    let (pool, age) = (store.pool(tags::PRUNE), store.options.retention);
    Ok(is_full(reservations::prune(&pool, age).await?)
        | is_full(requests::prune(&pool, age).await?)
        | is_full(refusals::prune(&pool).await?))
}

/// Deletes the old ledger entries of the walk's next page. Gives whether the walk goes on.
pub(crate) async fn prune_ledger(
    store: &Store,
    age: Duration,
    walk: &mut Walk,
) -> Result<bool, Error> {
    let (pool, due) = (store.pool(tags::PRUNE), Due::ToPrune { age });
    let Some(page) = walk.next(&pool).await? else { return Ok(false) };
    loop {
        let mut places: Vec<Place> =
            ledger::due(&pool, due, &page).await?.iter().map(|entry| entry.place).collect();
        places.dedup();
        if !is_full(retire(store, due, &places).await?) {
            return Ok(true);
        }
    }
}

/// Moves entries into a sum on their stock rows, and gives their number. A row that another
/// transaction has is left for the next round.
async fn retire(store: &Store, due: Due, places: &[Place]) -> Result<u64, Error> {
    if places.is_empty() {
        return Ok(0);
    }
    let is_fold = matches!(due, Due::ToFold);
    let mut tx = store.begin_upkeep(if is_fold { tags::FOLD } else { tags::PRUNE }).await?;
    let mut stocks = stock::lock(&mut tx, places, Locked::Skip).await?;
    let locked: Vec<Place> = stocks.keys().copied().collect();
    if locked.is_empty() {
        tx.rollback().await?;
        return Ok(0);
    }
    let entries = ledger::due(&mut tx, due, &locked).await?;
    for entry in &entries {
        stocks.entry(entry.place).and_modify(|row| match due {
            Due::ToFold => row.balance += entry.delta,
            Due::ToPrune { .. } => {
                row.pruned_sum += entry.delta;
                row.pruned_committed += entry.committed;
            }
        });
    }
    ledger::retire(&mut tx, due, &entries).await?;
    let deltas = if is_fold { deltas::take(&mut tx, &locked).await? } else { Vec::new() };
    for (place, delta) in &deltas {
        stocks.entry(*place).and_modify(|row| {
            row.returned = row.returned.map(|units| units + delta.returned);
            row.committed += delta.committed;
        });
    }
    stock::save(&mut tx, &stocks).await?;
    tx.commit().await?;
    Ok(entries.len().max(deltas.len()) as u64)
}

fn is_full(rows: u64) -> bool {
    rows >= MAX_LIST as u64
}
