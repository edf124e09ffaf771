//! Reading stock levels, from a replica while it answers.

use crate::inventory::model::ids::Item;
use crate::inventory::model::stock::Availability;
use crate::inventory::retry::retry;
use crate::inventory::store::Store;
use crate::inventory::tables::counts;
use crate::inventory::{Error, tags};
use crate::telemetry;

pub(crate) async fn read(store: &Store, items: &[Item]) -> Result<Availability, Error> {
    if let Some(replica) = &store.replica {
        match replica.read(items, store.options.timeout / 4).await {
            Some(counts) => {
                store.hints.note_crowded(&counts);
                return Ok(Availability::of(items, &counts, true));
            }
            None => telemetry::replica_fallback(),
        }
    }
    let _connection = store.readers.acquire().await;
    let pool = store.pool(tags::AVAILABILITY);
    let counts = retry(|| async {
        let mut tx = pool.begin().await?;
        let counts = counts::of_items(&mut tx, items).await?;
        tx.commit().await?;
        Ok(counts)
    })
    .await?;
    store.hints.note_crowded(&counts);
    Ok(Availability::of(items, &counts, false))
}
