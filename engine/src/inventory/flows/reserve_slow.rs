//! A reserve that the pool could not serve at once. Here the answer is final.

use std::sync::Arc;

use super::secure::Secured;
use super::survey::{Survey, Verdict};
use super::{expire, refill};
use crate::inventory::model::allocate::{Units, units_of};
use crate::inventory::model::cart::Order;
use crate::inventory::model::ids::Place;
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::stock::unsigned;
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
    store.turns.at(first.place, in_turn(&store, orders)).await
}

async fn in_turn(store: &Store, orders: Vec<&Order>) -> Result<Vec<Outcome>, Error> {
    let survey = Survey::take(store, &orders).await?;
    let (mut settled, mut open, mut demand) = (Vec::new(), Vec::new(), Vec::new());
    for order in orders {
        settled.push(match survey.judge(order) {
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
        make_room(store, &survey, &demand.into_iter().collect()).await?;
        decided = decide(store, &open).await?.into_iter();
    }
    Ok(settled.into_iter().filter_map(|outcome| outcome.or_else(|| decided.next())).collect())
}

/// Ends overdue holds and refills pools, each in a short transaction of its own.
async fn make_room(store: &Store, survey: &Survey, demand: &Units) -> Result<(), Error> {
    let (mut missing, mut empty) = (Units::default(), Vec::new());
    for (&place, count) in &survey.counts {
        let wanted = demand.at(place);
        let free = unsigned(count.on_hand - count.held);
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
        refill::inline(store, place, enough).await?;
    }
    Ok(())
}

async fn decide(store: &Store, orders: &[&Order]) -> Result<Vec<Outcome>, Error> {
    let wanted = Units::wanted_by(orders.iter().flat_map(|order| order.lines()));
    let mut tx = store.begin(tags::RESERVE).await?;
    let mut secured = Secured::lock(&mut tx, &wanted).await?;
    // After the locks: whoever we waited for may have been this key's first attempt.
    let keys: Vec<_> = orders.iter().map(|order| order.key.id).collect();
    let known = reservations::read(&mut tx, &keys).await?;
    let now = sql::clock(&mut tx).await?;

    let mut winners = Records::new();
    let outcome = |order: &&Order| {
        if let Some(record) = known.get(&order.key.id) {
            return record.reserved_again(order);
        }
        let record = Record::new(order, secured.take(order.shop, order.wanted())?, now);
        winners.entry(order.key.id).or_insert(record).answer()
    };
    let outcomes = orders.iter().map(outcome).collect();

    secured.write(&mut tx).await?;
    reservations::insert(&mut tx, &winners).await?;
    holds::insert(&mut tx, winners.values()).await?;
    tx.commit().await?;
    secured.note_committed(store);
    Ok(outcomes)
}
