//! Turning unpooled stock into pool rows. A pool grows with the units that buyers have taken.

use super::{Walk, recount};
use crate::inventory::model::error::Error;
use crate::inventory::model::ids::Place;
use crate::inventory::model::stock::pool_size;
use crate::inventory::store::Store;
use crate::inventory::tables::sql::Locked;
use crate::inventory::tables::stock::{self, Stocks};
use crate::inventory::tables::{counts, units};
use crate::inventory::tags;
use crate::tagging::Transaction;
use crate::telemetry::{self, Mode};

/// How large to make a pool.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// For buyers who are waiting for this many units, and for those who will follow.
    Serve(i64),
    /// As large as its sales so far call for.
    Demand,
    Cap,
}

impl Goal {
    /// `added` is the number of rows that the pool has ever been given.
    fn size(self, cap: u32, added: i64, pooled: i64) -> i64 {
        match self {
            Self::Serve(units) => pool_size(cap, added - pooled + units),
            Self::Demand if added == 0 => 0,
            Self::Demand => pool_size(cap, added - pooled),
            Self::Cap => cap.into(),
        }
    }
}

/// Fills a pool that is not nearly full, once its stock row can be locked.
pub(crate) async fn run(store: &Store, place: Place, goal: Goal) -> Result<(), Error> {
    let mut tx = store.begin_upkeep(tags::REFILL).await?;
    let stocks = stock::lock(&mut tx, &[place], Locked::Wait).await?;
    fill(store, tx, stocks, goal).await
}

/// The same without waiting. Gives whether the pool was skipped, and may be low.
pub(crate) async fn unless_locked(store: &Store, place: Place) -> Result<bool, Error> {
    let cap = store.options.pool_cap;
    let mut tx = store.begin_upkeep(tags::REFILL).await?;
    let stocks = stock::lock(&mut tx, &[place], Locked::Skip).await?;
    let owed = stocks.is_empty() && !stock::maybe_low(&mut tx, &[place], cap).await?.is_empty();
    fill(store, tx, stocks, Goal::Demand).await?;
    Ok(owed)
}

/// Those who waited for the lock while another transaction filled the pool find enough units, and
/// add none.
async fn fill(
    store: &Store,
    mut tx: Transaction<'_>,
    mut stocks: Stocks,
    goal: Goal,
) -> Result<(), Error> {
    let Some((&place, &found)) = stocks.iter().next() else { return Ok(tx.rollback().await?) };
    let (mut pooled, lowest_id) = units::extent(&mut tx, place, found.first_unit_id).await?;
    let size = goal.size(store.options.pool_cap, found.next_unit_id - 1, pooled);
    let (enough, mode) = match goal {
        Goal::Serve(units) if found.has_had_buyers() => (units, Mode::Inline),
        Goal::Serve(units) => (units, Mode::First),
        Goal::Demand | Goal::Cap => (size - size / 8, Mode::Background),
    };
    if pooled >= enough {
        return Ok(tx.rollback().await?);
    }
    if pooled + found.headroom < size {
        let counts = recount::refresh(&mut tx, &mut stocks, &[place]).await?;
        pooled = counts.get(&place).map_or(pooled, |count| count.pooled);
    }
    let row = stocks.entry(place).or_insert(found);
    let added = (size - pooled).min(row.headroom).max(0);
    if added == 0 && *row == found {
        return Ok(tx.rollback().await?);
    }

    units::insert(&mut tx, place, row.next_unit_id..row.next_unit_id + added).await?;
    row.first_unit_id = lowest_id.unwrap_or(row.next_unit_id);
    row.next_unit_id += added;
    row.headroom -= added;
    stock::save(&mut tx, &stocks).await?;
    tx.commit().await?;
    if added > 0 {
        telemetry::refill(mode, added.unsigned_abs());
    }
    Ok(())
}

/// The pools on the walk's next page that are low and can be filled, or `None` at its end. This
/// finds what hints miss, such as stock that was set by a process with no replenisher.
pub(crate) async fn find_low(
    store: &Store,
    walk: &mut Walk,
    goal: Goal,
) -> Result<Option<Vec<Place>>, Error> {
    let (pool, cap) = (store.pool(tags::REFILL), store.options.pool_cap);
    let Some(page) = walk.next(&pool).await? else { return Ok(None) };
    let mut added = stock::maybe_low(&pool, &page, cap).await?;
    added.retain(|_, &mut added| goal.size(cap, added, 0) > 0);
    let mut counts = counts::at(&pool, &Vec::from_iter(added.keys().copied())).await?;
    store.hints.note_crowded(&counts);
    counts.retain(|place, count| {
        let size = goal.size(cap, added.get(place).copied().unwrap_or(0), count.pooled);
        2 * count.pooled < size && count.unpooled() > 0
    });
    Ok(Some(counts.into_keys().collect()))
}
