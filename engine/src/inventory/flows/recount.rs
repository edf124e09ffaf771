//! Bringing a locked stock row's count of its unpooled units up to date.

use crate::inventory::model::error::Error;
use crate::inventory::model::ids::Place;
use crate::inventory::model::stock::Counts;
use crate::inventory::store::Store;
use crate::inventory::tables::counts;
use crate::inventory::tables::sql::Locked;
use crate::inventory::tables::stock::{self, Stocks};
use crate::inventory::tags;
use crate::tagging::Transaction;
use crate::telemetry;

/// Makes the headroom of these places exact, and gives their counts.
///
/// Units are granted only on the sum of the holds. So a crowded place has them added up, unless its
/// running total says that there is nothing to find.
pub(super) async fn refresh(
    tx: &mut Transaction<'_>,
    stocks: &mut Stocks,
    places: &[Place],
) -> Result<Counts, Error> {
    let mut counts = counts::at(&mut *tx, places).await?;
    let may_have_more = Vec::from_iter(stocks.iter().filter_map(|(&place, row)| {
        let count = counts.get(&place)?;
        (count.is_crowded && count.unpooled() > row.headroom).then_some(place)
    }));
    counts.extend(counts::exactly(tx, &may_have_more).await?);
    note_counts(stocks, &counts);
    Ok(counts)
}

/// Checks the running totals of the crowded places that this process has read lately. Only a process
/// of an earlier release, or a change from outside, makes one wrong.
pub(crate) async fn repair_totals(store: &Store) -> Result<(), Error> {
    for place in store.hints.take_unchecked() {
        if counts::drifted(&store.pool(tags::FOLD), &[place]).await?.is_empty() {
            continue;
        }
        let mut tx = store.begin_upkeep(tags::FOLD).await?;
        let mut stocks = stock::lock(&mut tx, &[place], Locked::Wait).await?;
        note_counts(&mut stocks, &counts::exactly(&mut tx, &[place]).await?);
        stock::save(&mut tx, &stocks).await?;
        tx.commit().await?;
    }
    Ok(())
}

fn note_counts(stocks: &mut Stocks, counts: &Counts) {
    for (place, &count) in counts.iter().filter(|(_, count)| !count.is_crowded) {
        let Some(row) = stocks.get_mut(place) else { continue };
        if count.unpooled() < 0 && !row.short {
            telemetry::breach();
            tracing::error!(?place, ?count, "more units are pooled and held than are on hand");
        }
        row.note_count(count);
    }
}
