//! Reading stock levels, from a replica while it answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::inventory::model::ids::Item;
use crate::inventory::model::stock::{Availability, Counts};
use crate::inventory::store::Store;
use crate::inventory::tables::counts;
use crate::inventory::{Error, tags};
use crate::telemetry;

/// Answers several reads with one count of each item.
pub(crate) async fn read(
    store: Arc<Store>,
    reads: Vec<Arc<Vec<Item>>>,
) -> Result<Vec<Availability>, Error> {
    let items: BTreeSet<Item> = reads.iter().flat_map(|items| items.iter().copied()).collect();
    let (counts, from_replica) = count(&store, &Vec::from_iter(items), reads.len()).await?;
    store.hints.note_crowded(&counts);
    Ok(reads.iter().map(|items| Availability::of(items, &counts, from_replica)).collect())
}

/// Also gives whether the replica answered.
async fn count(store: &Store, items: &[Item], reads: usize) -> Result<(Counts, bool), Error> {
    let crowded = store.hints.crowded_among(items);
    if let Some(replica) = &store.replica {
        match replica.read(items, &crowded, store.options.timeout / 4).await {
            Some(counts) => return Ok((counts, true)),
            None => telemetry::replica_fallbacks(reads),
        }
    }
    let _connection = store.readers.acquire().await;
    let mut tx = store.pool(tags::AVAILABILITY).begin().await?;
    let counts = counts::of_items(&mut tx, items, &crowded).await?;
    tx.commit().await?;
    Ok((counts, false))
}
