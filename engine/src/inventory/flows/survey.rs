//! A look at the stock with no lock. It answers most of a flash sale: those who come too late.

use crate::inventory::model::allocate::{Allocation, Units};
use crate::inventory::model::cart::Order;
use crate::inventory::model::reservation::Outcome;
use crate::inventory::model::stock::Counts;
use crate::inventory::store::Store;
use crate::inventory::tables::counts;
use crate::inventory::tables::reservations::{self, Records};
use crate::inventory::{Error, Refusal, tags};

pub(super) struct Survey {
    pub(super) counts: Counts,
    available: Units,
    known: Records,
}

pub(super) enum Verdict {
    /// A replay, or plainly sold out.
    Settled(Outcome),
    /// Where the order would be filled from, if it were the only one.
    Try(Vec<Allocation>),
}

impl Survey {
    pub(super) async fn take(store: &Store, orders: &[&Order]) -> Result<Self, Error> {
        let lines = || orders.iter().flat_map(|order| order.lines());
        let pool = store.pool(tags::RESERVE);
        let counts = counts::at(&pool, &Units::wanted_by(lines()).places()).await?;
        // After the count: whoever took the last unit may have been this key's first attempt.
        let keys: Vec<_> = orders.iter().map(|order| order.key.id).collect();
        let known = reservations::read(&pool, &keys).await?;

        let available = Units::available_in(&counts);
        for (shop, line) in lines() {
            if let Some(first) = line.places(shop).next() {
                let dry = available.at(first) < line.quantity.into();
                store.hints.update(first, |hint| hint.dry = dry);
            }
        }
        Ok(Self { counts, available, known })
    }

    pub(super) fn judge(&self, order: &Order) -> Verdict {
        if let Some(record) = self.known.get(&order.key.id) {
            return Verdict::Settled(record.reserved_again(order));
        }
        match self.available.plan(order.shop, order.wanted()) {
            Ok(plan) => Verdict::Try(plan),
            Err(shortages) => Verdict::Settled(Err(Refusal::SoldOut(shortages).into())),
        }
    }
}
