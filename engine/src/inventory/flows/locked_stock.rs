//! Taking units under the stock rows' locks, where "not enough" is certain.

use super::expire::Expiry;
use super::recount;
use crate::inventory::hints::Why;
use crate::inventory::model::allocate::{Allocation, Units, units_of};
use crate::inventory::model::cart::Line;
use crate::inventory::model::error::{Error, Refusal, Shortage};
use crate::inventory::model::ids::{Place, ShopId};
use crate::inventory::model::reservation::{Record, State};
use crate::inventory::model::stock::unsigned;
use crate::inventory::store::Store;
use crate::inventory::tables::sql::Locked;
use crate::inventory::tables::stock::{self, Stocks};
use crate::inventory::tables::units::{self, Ids, Wanted};
use crate::tagging::Transaction;
use crate::telemetry::Mode;

/// Units that no other transaction can take. At each place they are either all that was wanted,
/// or all that there is.
#[derive(Default)]
pub(super) struct LockedStock {
    wanted: Units,
    stocks: Stocks,
    pooled: Ids,
    left: Units,
    /// At each place with a shortfall: the units on hand that no one has paid for.
    unsold: Units,
    expiry: Expiry,
}

impl LockedStock {
    pub(super) async fn lock(tx: &mut Transaction<'_>, wanted: &Units) -> Result<Self, Error> {
        let stocks = stock::lock(tx, &wanted.places(), Locked::Wait).await?;
        let whole = |&place| Wanted { place, from_id: None, units: wanted.at(place) };
        let pools: Vec<Wanted> = stocks.keys().map(whole).collect();
        let pooled = match pools.is_empty() {
            true => Ids::new(),
            false => units::lock(&pools, Locked::Wait).run(tx).await?,
        };
        let mut locked = Self { wanted: wanted.clone(), stocks, pooled, ..Self::default() };
        Box::pin(locked.count_and_expire(tx)).await?;
        locked.left = locked.stocks.keys().map(|&place| (place, locked.at(place))).collect();
        Ok(locked)
    }

    /// Makes the headroom exact wherever it is too little, and ends overdue holds until it is not.
    async fn count_and_expire(&mut self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        let mut lacking: Vec<Place> = self.stocks.keys().copied().collect();
        loop {
            lacking.retain(|&place| self.lacks(place));
            let counts = recount::refresh(tx, &mut self.stocks, &lacking).await?;
            for (&place, count) in &counts {
                self.unsold.0.insert(place, unsigned(count.unsold()));
            }
            let has_overdue = |place| counts.get(&place).is_some_and(|count| count.overdue > 0);
            lacking.retain(|&place| self.lacks(place) && has_overdue(place));
            if lacking.is_empty() || !self.expiry.advance(tx, &lacking).await? {
                self.unsold.0.retain(|place, _| self.stocks.get(place).is_some_and(|it| it.short));
                return Ok(());
            }
        }
    }

    fn lacks(&self, place: Place) -> bool {
        self.at(place) < self.wanted.at(place)
    }

    fn at(&self, place: Place) -> u64 {
        let pooled = self.pooled.get(&place).map_or(0, Vec::len) as i64;
        unsigned(pooled + self.stocks.get(&place).map_or(0, |row| row.headroom))
    }

    /// Whether it was locked for these lines. A cart may have changed since it was last read.
    pub(super) fn covers(&self, shop: ShopId, lines: &[Line]) -> bool {
        let needed = Units::wanted_by(lines.iter().map(|line| (shop, line)));
        needed.0.iter().all(|(&place, &units)| self.wanted.at(place) >= units)
    }

    pub(super) fn take(
        &mut self,
        shop: ShopId,
        lines: &[Line],
    ) -> Result<Vec<Allocation>, Refusal> {
        let plan = self.left.plan(shop, lines).map_err(Refusal::SoldOut)?;
        // A plan always fits the units that it was made from.
        let _ = self.left.take(shop, &plan);
        Ok(plan)
    }

    /// Finds units for the lines among those that the reservation holds, and the rest in free stock.
    /// In a shortfall, a hold is good for no more than is on hand.
    pub(super) fn exchange(
        &mut self,
        record: &Record,
        lines: &[Line],
    ) -> Result<Vec<Allocation>, Vec<Shortage>> {
        let held = record.units().filter(|_| record.state == State::Held);
        let on_hand = |place| self.unsold.0.get(&place).copied().unwrap_or(u64::MAX);
        let own: Units = held.map(|(place, units)| (place, units.min(on_hand(place)))).collect();
        let (shop, plan) = (record.shop, self.left.plan_with(&own, record.shop, lines)?);
        for (place, units) in units_of(shop, &plan) {
            let taken = units.saturating_sub(own.at(place));
            self.left.0.entry(place).and_modify(|left| *left = left.saturating_sub(taken));
        }
        Ok(plan)
    }

    /// Removes what was taken: from the pool first, and the remainder from unpooled stock.
    pub(super) async fn write(&mut self, tx: &mut Transaction<'_>) -> Result<(), Error> {
        for place in self.left.places() {
            let taken = self.at(place) - self.left.at(place);
            let ids = self.pooled.entry(place).or_default();
            ids.truncate(taken as usize);
            let remainder = taken as i64 - ids.len() as i64;
            self.stocks.entry(place).and_modify(|row| row.headroom -= remainder);
        }
        units::delete(tx, &self.pooled).await?;
        Ok(stock::save(tx, &self.stocks).await?)
    }

    pub(super) fn note_committed(self, store: &Store) {
        store.note_expired(Mode::Inline, &self.expiry.ended);
        for (&place, row) in &self.stocks {
            // Rows that a rolled-back transaction left behind the cursor are found again.
            store.hints.update(place, |hint| hint.cursor = row.first_unit_id);
            if row.headroom > 0 && row.has_had_buyers() {
                store.hints.want_refill(Why::Draining, [place]);
            }
        }
    }
}
