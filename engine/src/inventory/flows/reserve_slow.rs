//! A reserve that the pool could not serve at once. Here the answer is final.

use std::sync::Arc;

use super::earlier::{self, EarlierAnswers};
use super::expire;
use super::locked_stock::LockedStock;
use super::precheck::{self, Verdict};
use super::refill::{self, Goal};
use crate::inventory::model::allocate::{Units, units_of};
use crate::inventory::model::cart::Order;
use crate::inventory::model::ids::Place;
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::stock::{Counts, unsigned};
use crate::inventory::store::Store;
use crate::inventory::tables::reservations::{self, Records};
use crate::inventory::tables::{holds, sql};
use crate::inventory::{Error, tags};

/// A cart's other empty pools are left to the replenisher: it can be served without them.
const MAX_INLINE_REFILLS: usize = 4;

/// An order, and a place whose pool could not serve it.
pub(crate) struct Short {
    pub(crate) order: Arc<Order>,
    pub(crate) place: Place,
}

/// The orders were all short at one place.
pub(crate) async fn run(store: Arc<Store>, batch: Vec<Arc<Short>>) -> Result<Vec<Outcome>, Error> {
    let Some(first) = batch.first() else { return Ok(Vec::new()) };
    let orders = batch.iter().map(|short| &*short.order).collect();
    store.lock_queue.at(first.place, in_turn(&store, orders)).await
}

async fn in_turn(store: &Store, orders: Vec<&Order>) -> Result<Vec<Outcome>, Error> {
    let (verdicts, counts) = precheck::run(store, &orders).await?;
    let (mut settled, mut open, mut demand) = (Vec::new(), Vec::new(), Vec::new());
    for (order, verdict) in orders.into_iter().zip(verdicts) {
        settled.push(match verdict {
            Verdict::Settled(outcome) => Some(outcome),
            Verdict::Try(plan) => {
                demand.extend(units_of(order.shop, &plan));
                open.push(order);
                None
            }
        });
    }
    let mut decided = Vec::new().into_iter();
    if !open.is_empty() {
        make_room(store, &counts, &demand.into_iter().collect()).await?;
        decided = decide(store, &open).await?.into_iter();
    }
    Ok(settled.into_iter().filter_map(|outcome| outcome.or_else(|| decided.next())).collect())
}

/// Ends overdue holds and refills pools, each in a short transaction of its own.
async fn make_room(store: &Store, counts: &Counts, demand: &Units) -> Result<(), Error> {
    let (mut missing, mut empty) = (Units::default(), Vec::new());
    for (&place, count) in counts {
        let wanted = demand.at(place);
        let free = unsigned(count.unsold() - count.held);
        let needs_overdue = count.overdue > 0 && free < wanted;
        if needs_overdue {
            missing.0.insert(place, wanted - free);
        }
        let enough = wanted.min(store.options.pool_cap.into()) as i64;
        if count.pooled < enough && (count.unpooled() > 0 || needs_overdue) {
            empty.push((place, enough));
        }
    }
    expire::to_free(store, missing).await?;
    for (place, enough) in empty.into_iter().take(MAX_INLINE_REFILLS) {
        refill::run(store, place, Goal::Serve(enough)).await?;
    }
    Ok(())
}

async fn decide(store: &Store, orders: &[&Order]) -> Result<Vec<Outcome>, Error> {
    let wanted = Units::wanted_by(orders.iter().flat_map(|order| order.lines()));
    let mut tx = store.begin(tags::RESERVE).await?;
    let mut stock = LockedStock::lock(&mut tx, &wanted).await?;
    // After the locks: whoever we waited for may have been this key's first attempt.
    let earlier = EarlierAnswers::find(&mut tx, &earlier::ids_of(orders.iter().copied())).await?;
    let now = sql::clock(&mut tx).await?;

    let mut winners = Records::new();
    let outcome = |order: &&Order| {
        if let Some(outcome) = earlier.to(order) {
            return outcome;
        }
        let record = Record::new(order, stock.take(order.shop, order.wanted())?, now);
        winners.entry(order.key.id).or_insert(record).answer()
    };
    let outcomes: Vec<Outcome> = orders.iter().map(outcome).collect();

    stock.write(&mut tx).await?;
    reservations::insert(&mut tx, &winners).await?;
    holds::insert(&mut tx, winners.values()).await?;
    let answered = orders.iter().copied().zip(&outcomes).collect();
    earlier.remember(&mut tx, answered).await?;
    tx.commit().await?;
    stock.note_committed(store);
    Ok(outcomes)
}
