//! The rows that follow from changes to locked reservations, in one statement for each table.

use std::collections::BTreeMap;

use crate::inventory::model::allocate::{Allocation, Units};
use crate::inventory::model::ids::Place;
use crate::inventory::model::listing::Reason;
use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::{Record, State};
use crate::inventory::tables::deltas::{self, Delta};
use crate::inventory::tables::ledger::{self, Entry, NewEntry};
use crate::inventory::tables::reservations::{self, Records};
use crate::inventory::tables::{holds, requests};
use crate::tagging::Transaction;

#[derive(Default)]
pub(super) struct Writes {
    before: Vec<Record>,
    after: Vec<Record>,
    new: Records,
    entries: Vec<NewEntry>,
    deltas: BTreeMap<Place, Delta>,
    pub(super) requests: Requests,
}

impl Writes {
    /// `key` is that of the request, for the ledger. Units that `after` has and `before` had not
    /// must have been taken from stock.
    pub(super) fn add(&mut self, before: Option<Record>, after: Record, key: &str) {
        let claimed_before = before.as_ref().filter(|it| it.state == State::Claimed);
        for (index, part) in after.allocations.iter().enumerate() {
            self.add_entry(
                &after,
                claimed_before.and_then(|it| it.allocations.get(index)),
                part,
                key,
            );
        }
        let Some(before) = before else { return drop(self.new.insert(after.key.id, after)) };
        let kept: Units = after.units_kept().collect();
        for (place, units) in before.units_kept().filter(|&(at, units)| units > kept.at(at)) {
            self.deltas.entry(place).or_default().returned += (units - kept.at(place)) as i64;
        }
        self.before.push(before);
        self.after.push(after);
    }

    fn add_entry(
        &mut self,
        record: &Record,
        old: Option<&Allocation>,
        new: &Allocation,
        key: &str,
    ) {
        let (sold, committed) = old.map_or((0, 0), |old| (old.sold(), old.committed));
        let delta = i64::from(sold) - i64::from(new.sold());
        let committed = i64::from(new.committed) - i64::from(committed);
        let reason = match (delta, committed) {
            (0, 0) => return,
            (..0, _) => Reason::Claim,
            (0, _) => Reason::Ship,
            (1.., _) => Reason::Cancel,
        };
        let place = new.place(record.shop);
        let entry = Entry { place, at: record.now, source: record.key.id, delta, committed };
        self.entries.push(NewEntry { entry, reason, key: key.to_owned() });
        self.deltas.entry(place).or_default().committed += committed;
    }

    /// The places that its claims and shipments take units from, in key order.
    pub(super) fn places_drawn_on(&self) -> Vec<Place> {
        let drawn = self.entries.iter().filter(|it| it.reason != Reason::Cancel);
        drawn.map(|it| (it.entry.place, 0)).collect::<Units>().places()
    }

    pub(super) fn committed_change(&self, place: Place) -> i64 {
        self.deltas.get(&place).map_or(0, |delta| delta.committed)
    }

    pub(super) async fn send(&self, tx: &mut Transaction<'_>) -> Result<(), sqlx::Error> {
        reservations::insert(tx, &self.new).await?;
        reservations::save(tx, &self.before, &self.after).await?;
        holds::delete(tx, &self.before).await?;
        holds::insert(tx, self.after.iter().chain(self.new.values())).await?;
        ledger::append(tx, &self.entries).await?;
        deltas::append(tx, &self.deltas).await?;
        requests::insert(tx, &self.requests).await
    }
}
