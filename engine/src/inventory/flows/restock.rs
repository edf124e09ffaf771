//! Setting and adjusting stock, for one place or for a batch.

use std::collections::BTreeMap;

use super::expire;
use crate::inventory::hints::Why;
use crate::inventory::model::error::{Error, Refusal};
use crate::inventory::model::ids::Place;
use crate::inventory::model::listing::Reason;
use crate::inventory::model::request::{Restock, Restocked};
use crate::inventory::model::reservation::{Answer, Outcome, Record, State};
use crate::inventory::model::stock::{
    Amount, Count, Counts, StockChange, choose_victims, unsigned,
};
use crate::inventory::retry::retry;
use crate::inventory::store::Store;
use crate::inventory::tables::ledger::{self, Entry, NewEntry};
use crate::inventory::tables::reservations::{self, Records};
use crate::inventory::tables::sql::{self, Locked, MAX_LIST};
use crate::inventory::tables::stock::{self, Stocks};
use crate::inventory::tables::units::{self, Ids, Wanted};
use crate::inventory::tables::{counts, holds, requests};
use crate::inventory::tags;
use crate::tagging::Transaction;

/// Each pool is a query block of its own.
const POOLS_PER_STATEMENT: usize = 100;

pub(crate) async fn run(store: &Store, restock: &Restock) -> Outcome<Restocked> {
    store.lock_queue.at(restock.place(), retry(|| attempt(store, restock))).await
}

async fn attempt(store: &Store, restock: &Restock) -> Outcome<Restocked> {
    let (key, mut changes) = (&restock.key, Changes::of(restock));
    let mut tx = store.begin(tags::STOCK).await?;
    let mut stocks = stock::create_and_lock(&mut tx, &changes.places()).await?;
    if let Some(earlier) = requests::read(&mut tx, &[key.id]).await?.remove(&key.id) {
        tx.rollback().await?;
        return restock.replayed(earlier);
    }
    changes.count(&mut tx).await?;
    let (pooled, revoked) = changes.make_room(&mut tx).await?;
    // A claim that commits after the last count takes from on hand and held alike. It comes after
    // this request.
    changes.refuse_if_stale(&mut tx, &stocks).await?;
    changes.trim_pools(&mut tx, pooled).await?;

    let at = sql::clock(&mut tx).await?;
    let (mut entries, mut results) = (Vec::new(), Vec::new());
    for change in restock.changes() {
        let place = change.place(restock.shop);
        let after = changes.after(place)?;
        let delta = after.on_hand - changes.before(place).on_hand;
        stocks.entry(place).and_modify(|row| {
            row.note_count(after);
            row.balance += delta;
            (row.short, row.counted) = (after.unpooled() < 0, Some(after.on_hand));
        });
        let reason = match change.amount {
            Amount::Set(_) => Reason::Set,
            Amount::Adjust(_) => Reason::Adjust,
        };
        let entry = Entry { place, at, source: key.id, delta, committed: 0 };
        entries.push(NewEntry { entry, reason, key: key.text.clone() });
        results.push((place, after, delta));
    }
    stock::save(&mut tx, &stocks).await?;
    ledger::append(&mut tx, &entries).await?;
    let (place, after, delta) = results.remove(0);
    let mut value = Restocked::new(place, after, delta, revoked);
    value.more_levels = results.iter().map(|(at, it, _)| it.level(at.item, at.location)).collect();
    requests::insert(&mut tx, &[(key.id, restock.request(&value))].into()).await?;
    tx.commit().await?;

    stocks.retain(|_, row| row.has_had_buyers());
    let freed = value.ended.iter().flat_map(Record::places);
    store.hints.want_refill(Why::MoreStock, stocks.into_keys().chain(freed));
    Ok(Answer { value, replayed: false })
}

/// A request's changes in the order of their locks, and the latest count at each place.
struct Changes<'r> {
    restock: &'r Restock,
    /// With its position in the request.
    by_place: BTreeMap<Place, (usize, StockChange)>,
    counts: Counts,
}

impl<'r> Changes<'r> {
    fn of(restock: &'r Restock) -> Self {
        let changes = restock.changes().iter().copied().enumerate();
        let by_place = changes.map(|it| (it.1.place(restock.shop), it)).collect();
        Self { restock, by_place, counts: Counts::new() }
    }

    fn places(&self) -> Vec<Place> {
        self.by_place.keys().copied().collect()
    }

    async fn count(&mut self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        self.counts = counts::exactly(tx, &self.places()).await?;
        Ok(())
    }

    fn before(&self, place: Place) -> Count {
        self.counts.get(&place).copied().unwrap_or_default()
    }

    fn after(&self, place: Place) -> Result<Count, Error> {
        let ((index, change), before) = (self.by_place[&place], self.before(place));
        let on_hand = change.target(before.on_hand).map_err(|it| self.restock.blame(index, it))?;
        Ok(Count { on_hand, ..before })
    }

    async fn refuse_if_stale(
        &self,
        tx: &mut Transaction<'_>,
        stocks: &Stocks,
    ) -> Result<(), Error> {
        let mut blind = self.places();
        blind.retain(|place| self.by_place[place].1.is_blind());
        let sold = ledger::sold_since_counted(tx, &blind).await?;
        for place in blind {
            // The ledger's order misses a claim that began before the last count and ended after it.
            let on_hand = self.before(place).on_hand;
            let has_fallen = stocks.get(&place).is_some_and(|row| Some(on_hand) < row.counted);
            if has_fallen || sold.contains(&place) {
                let stale = Refusal::StaleCount { on_hand: unsigned(on_hand) };
                return Err(self.restock.blame(self.by_place[&place].0, stale.into()));
            }
        }
        Ok(())
    }

    /// Locks the pool rows that the new counts have no room for. Where that is not enough, it
    /// revokes holds if it may, and otherwise stops claims until the shortfall has committed.
    async fn make_room(&mut self, tx: &mut Transaction<'_>) -> Result<(Ids, Vec<Record>), Error> {
        let mut excess = Vec::new();
        for place in self.places() {
            let units = unsigned(-self.after(place)?.unpooled());
            excess.extend((units > 0).then_some(Wanted { place, from_id: None, units }));
        }
        let (mut pooled, mut revoked) = (Ids::new(), Vec::new());
        for pools in excess.chunks(POOLS_PER_STATEMENT) {
            pooled.extend(units::lock(pools, Locked::Wait).run(tx).await?);
        }
        // At the places that remain, the whole pool is locked, so no new hold can appear.
        excess.retain(|it| (pooled.get(&it.place).map_or(0, Vec::len) as u64) < it.units);
        for Wanted { place, .. } in &excess {
            if self.by_place[place].1.force {
                revoked.extend(self.revoke(tx, *place).await?);
            }
        }
        for Wanted { place, .. } in &excess {
            holds::lock_all(tx, *place).await?;
        }
        if !excess.is_empty() {
            self.count(tx).await?;
        }
        Ok((pooled, revoked))
    }

    /// Gives the reservations that it ended, newest first.
    async fn revoke(&mut self, tx: &mut Transaction<'_>, at: Place) -> Result<Vec<Record>, Error> {
        let mut locked = Records::new();
        // Until all victims are locked, some may be claimed or released, which changes the choice.
        loop {
            self.counts.extend(counts::exactly(&mut *tx, &[at]).await?);
            let room = unsigned(self.after(at)?.unsold());
            let victims = choose_victims(holds::oldest_first(tx, at).await?, room);
            let mut missing = victims.clone();
            missing.retain(|id| !locked.contains_key(id));
            if missing.is_empty() {
                let victims = victims.iter().filter_map(|id| locked.remove(id));
                let mut victims = Vec::from_iter(victims.filter(|it| it.state == State::Held));
                expire::end(tx, &mut victims, State::Revoked).await?;
                return Ok(victims);
            }
            missing.sort_unstable();
            for ids in missing.chunks(MAX_LIST) {
                locked.extend(reservations::lock(tx, ids, Locked::Wait).await?);
            }
        }
    }

    /// Deletes as many of the locked pool rows as the new counts need.
    async fn trim_pools(&mut self, tx: &mut Transaction<'_>, mut locked: Ids) -> Result<(), Error> {
        for (&place, ids) in &mut locked {
            ids.truncate(unsigned(-self.after(place)?.unpooled()) as usize);
            self.counts.entry(place).and_modify(|count| count.pooled -= ids.len() as i64);
        }
        Ok(units::delete(tx, &locked).await?)
    }
}
