//! Setting and adjusting stock.

use super::expire::{self, Expiry};
use crate::inventory::hints::Why;
use crate::inventory::model::ids::Place;
use crate::inventory::model::request::{Restock, Restocked};
use crate::inventory::model::reservation::{Answer, Outcome, Record, State};
use crate::inventory::model::stock::{Amount, Count, StockChange, unsigned};
use crate::inventory::retry::retry;
use crate::inventory::store::Store;
use crate::inventory::tables::ledger::{self, Entry, Reason};
use crate::inventory::tables::sql::{self, Locked, MAX_LIST};
use crate::inventory::tables::units::{self, Wanted};
use crate::inventory::tables::{counts, holds, requests, reservations, stock};
use crate::inventory::{Error, Refusal, tags};
use crate::tagging::Transaction;
use crate::telemetry::Mode;

pub(crate) async fn run(store: &Store, restock: &Restock) -> Outcome<Restocked> {
    store.turns.at(restock.place(), retry(|| attempt(store, restock))).await
}

async fn attempt(store: &Store, restock: &Restock) -> Outcome<Restocked> {
    let (place, key, change) = (restock.place(), &restock.key, restock.change);
    let mut tx = store.begin(tags::STOCK).await?;
    let mut row = stock::create_and_lock(&mut tx, place).await?;
    if let Some(earlier) = requests::read(&mut tx, &[key.id]).await?.remove(&key.id) {
        tx.rollback().await?;
        return restock.replayed(earlier);
    }

    let mut cut = Cut { place, change, expiry: Expiry::default(), revoked: Vec::new() };
    let mut count = cut.count(&mut tx).await?;
    if change.target(count.on_hand)? < count.pooled + count.held {
        count = cut.make_fit(&mut tx).await?;
    }
    // A claim may commit at any time. It takes from on hand and held alike, and comes after this.
    let delta = change.target(count.on_hand)? - count.on_hand;
    count.on_hand += delta;
    row.balance += delta;
    row.headroom = count.unpooled();
    stock::save(&mut tx, &[(place, row)].into()).await?;

    let reason = match change.amount {
        Amount::Set(_) => Reason::Set,
        Amount::Adjust(_) => Reason::Adjust,
    };
    let entry = Entry { place, at: sql::clock(&mut tx).await?, source: key.id, delta };
    ledger::append(&mut tx, reason, &[(entry, key.text.clone())]).await?;
    let value = Restocked::new(place, count, delta, cut.revoked);
    requests::insert(&mut tx, &[(key.id, restock.request(&value))].into()).await?;
    tx.commit().await?;

    store.note_expired(Mode::Inline, &cut.expiry.ended);
    let freed = value.ended.iter().flat_map(Record::places);
    store.hints.want_refill(Why::MoreStock, freed.chain([place]));
    Ok(Answer { value, replayed: false })
}

/// A change that leaves less on hand than is pooled and held.
struct Cut {
    place: Place,
    change: StockChange,
    expiry: Expiry,
    revoked: Vec<Record>,
}

impl Cut {
    /// Ends holds and trims the pool, and gives the count that is left.
    async fn make_fit(&mut self, tx: &mut Transaction<'_>) -> Result<Count, Error> {
        // With the whole pool locked, no new hold can appear.
        let all = Wanted { place: self.place, from_id: None, units: u64::MAX };
        let mut pool = units::lock(tx, &[all], &[], Locked::Wait).await?.ids;
        let mut count = self.end_holds(tx).await?;
        let room = self.change.target(count.on_hand)? - count.held;
        count.pooled = count.pooled.min(room);
        for ids in pool.values_mut() {
            ids.drain(..ids.len().min(unsigned(room) as usize));
        }
        units::delete(tx, &pool).await?;
        Ok(count)
    }

    async fn end_holds(&mut self, tx: &mut Transaction<'_>) -> Result<Count, Error> {
        let mut count = self.count(tx).await?;
        // It stays true unless rows are damaged, which `audit` reports.
        let mut progress = true;
        while let excess @ 1.. = self.excess(count)? {
            if !progress || excess > unsigned(count.overdue) && !self.change.force {
                let held = unsigned(count.held - count.overdue);
                return Err(Refusal::BelowHeld { held }.into());
            }
            if count.overdue > 0 {
                progress = self.expiry.advance(tx, &[self.place]).await?;
                count = self.count(tx).await?;
            } else {
                self.revoke_newest(tx, excess).await?;
                let before = std::mem::replace(&mut count, self.count(tx).await?);
                progress = count.held < before.held;
            }
        }
        Ok(count)
    }

    async fn revoke_newest(
        &mut self,
        tx: &mut Transaction<'_>,
        mut excess: u64,
    ) -> Result<(), Error> {
        for newest in holds::newest(tx, self.place, excess).await?.chunks(MAX_LIST) {
            let mut locked = reservations::lock(tx, newest, Locked::Wait).await?;
            locked.retain(|_, record| record.state == State::Held);
            // Some were released or claimed before we had their locks.
            if locked.len() < newest.len() {
                excess = self.excess(self.count(tx).await?)?;
            }
            let mut victims = Vec::new();
            for record in newest.iter().filter_map(|id| locked.remove(id)) {
                if excess > 0 {
                    let here = record.units().filter(|(place, _)| *place == self.place);
                    excess = excess.saturating_sub(here.map(|(_, units)| units).sum());
                    victims.push(record);
                }
            }
            expire::end(tx, &mut victims, State::Revoked).await?;
            self.revoked.extend(victims);
            if excess == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Held units that the new count has no room for.
    fn excess(&self, count: Count) -> Result<u64, Error> {
        Ok(unsigned(count.held - self.change.target(count.on_hand)?))
    }

    async fn count(&self, tx: &mut Transaction<'_>) -> Result<Count, Error> {
        Ok(counts::at(tx, &[self.place]).await?.remove(&self.place).unwrap_or_default())
    }
}
