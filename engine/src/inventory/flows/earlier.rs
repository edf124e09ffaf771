//! What reserves with these keys were told before, and remembering what they are told now.

use crate::inventory::model::cart::Order;
use crate::inventory::model::error::{Error, Refusal};
use crate::inventory::model::reservation::Outcome;
use crate::inventory::tables::refusals::{self, Refusals};
use crate::inventory::tables::reservations::{self, Records, ReserveIds};
use crate::tagging::Transaction;

#[derive(Default)]
pub(super) struct EarlierAnswers {
    records: Records,
    refusals: Refusals,
}

pub(super) fn ids_of<'o>(orders: impl IntoIterator<Item = &'o Order>) -> ReserveIds {
    let ids = orders.into_iter().map(|order| (order.key.id, order.refusal_id()));
    let (reservations, refusals) = ids.unzip();
    ReserveIds { reservations, refusals }
}

impl EarlierAnswers {
    /// One statement is enough when there are none, as is usual.
    pub(super) async fn find(tx: &mut Transaction<'_>, ids: &ReserveIds) -> Result<Self, Error> {
        let any_in_use = ids.any_in_use().select().run(tx).await?;
        if any_in_use { Self::read(tx, ids).await } else { Ok(Self::default()) }
    }

    pub(super) async fn read(tx: &mut Transaction<'_>, ids: &ReserveIds) -> Result<Self, Error> {
        let refusals = refusals::read(tx, &ids.refusals).await?;
        Ok(Self { refusals, records: reservations::read(tx, &ids.reservations).await? })
    }

    pub(super) fn to(&self, order: &Order) -> Option<Outcome> {
        if let Some(record) = self.records.get(&order.key.id) {
            return Some(record.reserved_again(order));
        }
        if self.refusals.is_empty() || order.decided.is_some() {
            return None;
        }
        Some(Err(Refusal::SoldOut(self.refusals.get(&order.refusal_id())?.clone()).into()))
    }

    /// Stores the refusals that are new. A caller who was told "sold out" will neither claim nor
    /// release, so a late duplicate of the request must not take stock that has come since.
    pub(super) async fn remember(
        &self,
        tx: &mut Transaction<'_>,
        outcomes: Vec<(&Order, &Outcome)>,
    ) -> Result<(), Error> {
        let refusal = |(order, outcome): (&Order, &Outcome)| match outcome {
            Err(Error::Refused(Refusal::SoldOut(shortages))) if order.decided.is_none() => {
                Some((order.refusal_id(), shortages.clone()))
            }
            _ => None,
        };
        let mut new: Refusals = outcomes.into_iter().filter_map(refusal).collect();
        new.retain(|id, _| !self.refusals.contains_key(id));
        Ok(refusals::insert(tx, &new).await?)
    }
}
