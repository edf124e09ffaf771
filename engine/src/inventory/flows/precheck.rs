//! A look at the stock with no lock. It answers most of a flash sale: those who come too late.

use super::earlier::{self, EarlierAnswers};
use crate::inventory::model::allocate::{Allocation, Units};
use crate::inventory::model::cart::Order;
use crate::inventory::model::error::{Error, Refusal};
use crate::inventory::model::reservation::Outcome;
use crate::inventory::model::stock::Counts;
use crate::inventory::store::Store;
use crate::inventory::tables::counts;
use crate::inventory::tags;

pub(super) enum Verdict {
    /// A replay, or plainly sold out.
    Settled(Outcome),
    /// Where the order would be filled from, if it were the only one.
    Try(Vec<Allocation>),
}

/// Gives a verdict on each order, and the counts that they rest on.
pub(super) async fn run(store: &Store, orders: &[&Order]) -> Result<(Vec<Verdict>, Counts), Error> {
    let lines = || orders.iter().flat_map(|order| order.lines());
    let mut tx = store.pool(tags::RESERVE).begin().await?;
    let counts = counts::at(&mut tx, &Units::wanted_by(lines()).places()).await?;
    // After the count: whoever took the last unit may have been this key's first attempt.
    let earlier = EarlierAnswers::find(&mut tx, &earlier::ids_of(orders.iter().copied())).await?;

    let available = Units::available_in(&counts);
    let judge =
        |order: &&Order| match (earlier.to(order), available.plan(order.shop, order.wanted())) {
            (Some(outcome), _) => Verdict::Settled(outcome),
            (None, Ok(plan)) => Verdict::Try(plan),
            (None, Err(shortages)) => Verdict::Settled(Err(Refusal::SoldOut(shortages).into())),
        };
    let verdicts: Vec<Verdict> = orders.iter().map(judge).collect();
    let settled = orders.iter().zip(&verdicts).filter_map(|(&order, verdict)| match verdict {
        Verdict::Settled(outcome) => Some((order, outcome)),
        Verdict::Try(_) => None,
    });
    let settled = settled.collect();
    earlier.remember(&mut tx, settled).await?;
    tx.commit().await?;

    store.hints.note_crowded(&counts);
    for (shop, line) in lines() {
        if let Some(first) = line.places(shop).next() {
            let ran_out = available.at(first) < line.quantity.into();
            store.hints.update(first, |hint| hint.ran_out = ran_out);
        }
    }
    Ok((verdicts, counts))
}
