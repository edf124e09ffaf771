//! The usual reserve: pool rows with SKIP LOCKED, and no stock row's lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::earlier::{self, EarlierAnswers};
use super::precheck::{self, Verdict};
use crate::inventory::hints::Why;
use crate::inventory::model::allocate::{Allocation, Units, first_choice, units_of};
use crate::inventory::model::cart::Order;
use crate::inventory::model::ids::Place;
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::stock::is_refill_due;
use crate::inventory::store::Store;
use crate::inventory::tables::holds;
use crate::inventory::tables::reservations::{self, Records};
use crate::inventory::tables::sql::Locked;
use crate::inventory::tables::units::{self, Ids};
use crate::inventory::{Error, tags};

/// An order that is not answered yet: its position in the batch, and its plan.
type Open = (usize, Vec<Allocation>);

pub(crate) enum Fast {
    Done(Outcome),
    /// Not "sold out": those who have this pool's rows may roll back, or it may only need a refill.
    ShortAt(Place),
}

pub(crate) async fn run(store: Arc<Store>, orders: Vec<Arc<Order>>) -> Result<Vec<Fast>, Error> {
    // By position in the batch.
    let mut results = BTreeMap::new();
    let open = plan(&store, &orders, &mut results).await?;
    if !open.is_empty() {
        take(&store, &orders, open, &mut results).await?;
    }
    Ok(results.into_values().collect())
}

async fn take(
    store: &Store,
    orders: &[Arc<Order>],
    open: Vec<Open>,
    results: &mut BTreeMap<usize, Fast>,
) -> Result<(), Error> {
    let demand: Units =
        open.iter().flat_map(|(at, plan)| units_of(orders[*at].shop, plan)).collect();
    let wanted = store.cursors.choose(&demand, &store.hints);
    let keys = earlier::ids_of(open.iter().map(|(at, _)| &*orders[*at]));

    let lock = units::lock(&wanted, Locked::Skip);
    let tx = store.begin_unfenced(tags::RESERVE).await?;
    let start = Instant::now();
    // A key that commits after this look fails the INSERT, or is found by the slow path.
    let (mut tx, any_key, now, found) = tx.pass_with(keys.any_in_use(), lock).await?;
    store.cursors.note_read(&wanted, start.elapsed());
    let earlier = match any_key {
        true => EarlierAnswers::read(&mut tx, &keys).await?,
        false => EarlierAnswers::default(),
    };

    let mut left: Units = found.iter().map(|(&at, ids)| (at, ids.len() as u64)).collect();
    let mut winners = Records::new();
    for (at, plan) in open {
        let order = &orders[at];
        let result = if let Some(outcome) = earlier.to(order) {
            Fast::Done(outcome)
        } else if let Err(place) = left.take(order.shop, &plan) {
            Fast::ShortAt(place)
        } else {
            let record = Record::new(order, plan, now);
            Fast::Done(winners.entry(order.key.id).or_insert(record).answer())
        };
        results.insert(at, result);
    }
    if winners.is_empty() {
        return Ok(tx.rollback().await?);
    }

    let mut taken = found;
    taken.iter_mut().for_each(|(&place, ids)| ids.truncate(ids.len() - left.at(place) as usize));
    units::delete(&mut tx, &taken).await?;
    reservations::insert(&mut tx, &winners).await?;
    holds::insert(&mut tx, winners.values()).await?;
    tx.commit().await?;
    note_taken(store, &taken);
    Ok(())
}

/// Plans on each line's first location. Only an order that prefers one that ran out is checked first.
async fn plan(
    store: &Store,
    orders: &[Arc<Order>],
    results: &mut BTreeMap<usize, Fast>,
) -> Result<Vec<Open>, Error> {
    let (doubtful, mut open): (Vec<Open>, Vec<Open>) = (orders.iter())
        .map(|order| first_choice(order.shop, order.wanted()))
        .enumerate()
        .partition(|(at, plan)| {
            units_of(orders[*at].shop, plan).any(|(place, _)| store.hints.get(place).ran_out)
        });
    if !doubtful.is_empty() {
        let checked: Vec<&Order> = doubtful.iter().map(|(at, _)| &*orders[*at]).collect();
        let (verdicts, _) = precheck::run(store, &checked).await?;
        for ((at, _), verdict) in doubtful.into_iter().zip(verdicts) {
            match verdict {
                Verdict::Settled(outcome) => _ = results.insert(at, Fast::Done(outcome)),
                Verdict::Try(plan) => open.push((at, plan)),
            }
        }
        open.sort_by_key(|(at, _)| *at);
    }
    open.retain(|(at, plan)| {
        let large = plan.iter().find(|part| part.quantity > store.options.pool_cap);
        results.extend(large.map(|part| (*at, Fast::ShortAt(part.place(orders[*at].shop)))));
        large.is_none()
    });
    Ok(open)
}

fn note_taken(store: &Store, taken: &Ids) {
    for (&place, ids) in taken {
        if let Some(last) = ids.last() {
            store.hints.update(place, |hint| hint.cursor = hint.cursor.max(last + 1));
        }
        if ids.iter().any(|&id| is_refill_due(store.options.pool_cap, id)) {
            store.hints.want_refill(Why::Draining, [place]);
        }
    }
}
