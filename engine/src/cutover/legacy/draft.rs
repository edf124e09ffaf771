//! One look at a legacy store, and the change that is to be made if that look still holds.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::format::{self, REQUEST, RESERVATION};
use super::store::{Change, CounterChange, Hold, RecordChange};
use super::{Legacy, failed};
use crate::inventory::model::ids::{Item, Place, RowId};
use crate::inventory::model::request::Request;
use crate::inventory::model::reservation::Record;
use crate::inventory::model::stock::{Count, Counts};
use crate::inventory::{Error, State};

pub(super) struct Draft<'l> {
    legacy: &'l Legacy,
    pub(super) now: Timestamp,
    pub(super) counts: Counts,
    seen: BTreeMap<String, String>,
    records: Vec<RecordChange>,
    counters: BTreeMap<Place, CounterChange>,
}

impl<'l> Draft<'l> {
    pub(super) async fn read(
        legacy: &'l Legacy,
        names: Vec<String>,
        items: &[Item],
    ) -> Result<Self, Error> {
        let snapshot = legacy.store.read(&names, items).await.map_err(failed)?;
        let counts = snapshot.counters.iter().map(|it| {
            let place = Place { shop: it.shop, item: it.item, location: it.location };
            (place, Count { on_hand: it.on_hand, held: it.held, ..Count::default() })
        });
        let seen = names.into_iter().zip(snapshot.records);
        Ok(Self {
            legacy,
            now: snapshot.now,
            counts: counts.collect(),
            seen: seen.filter_map(|(name, text)| Some((name, text?))).collect(),
            records: Vec::new(),
            counters: BTreeMap::new(),
        })
    }

    /// Reads more records, for a change that turns out to need them.
    pub(super) async fn read_too(&mut self, names: Vec<String>) -> Result<(), Error> {
        self.seen.extend(Self::read(self.legacy, names, &[]).await?.seen);
        Ok(())
    }

    /// An overdue one is expired: the store has let its units go.
    pub(super) fn reservation(&self, id: RowId) -> Result<Option<Record>, Error> {
        let text = self.seen.get(&RESERVATION.name(id));
        let record = text.map(|text| format::reservation(id, text, self.now)).transpose()?;
        Ok(record.map(|record| Record { state: record.state_now(), ..record }))
    }

    pub(super) fn request(&self, id: RowId) -> Result<Option<Request>, Error> {
        self.seen.get(&REQUEST.name(id)).map(|text| format::request(id, text)).transpose()
    }

    pub(super) fn put_reservation(&mut self, before: Option<&Record>, after: &Record) {
        for (place, hold) in before.into_iter().flat_map(holds) {
            self.counter(place).release.push(hold);
        }
        for (place, hold) in holds(after) {
            self.counter(place).hold.push(hold);
        }
        for part in after.allocations.iter().filter(|part| part.claimed > 0) {
            self.counter(part.place(after.shop)).delta -= i64::from(part.claimed);
        }
        let keep_until = later(after.expires_at.max(self.now), self.legacy.retention);
        self.put(RESERVATION.name(after.key.id), format::of_reservation(after), Some(keep_until));
    }

    pub(super) fn put_request(&mut self, id: RowId, request: &Request) {
        let keep_until = later(self.now, self.legacy.retention);
        self.put(REQUEST.name(id), format::of_request(request), Some(keep_until));
    }

    pub(super) fn put(&mut self, name: String, value: String, keep_until: Option<Timestamp>) {
        let expected = self.seen.get(&name).cloned();
        self.records.push(RecordChange { name, expected, value: Some(value), keep_until });
    }

    pub(super) fn counter(&mut self, place: Place) -> &mut CounterChange {
        let Place { shop, item, location } = place;
        self.counters.entry(place).or_insert_with(|| {
            let (release, hold) = Default::default();
            CounterChange { shop, item, location, delta: 0, release, hold }
        })
    }

    /// Takes back every change in the units on hand. Even one of 0 would make a counter, and a
    /// store that has lost its stock would then seem to have none left.
    pub(super) fn leave_on_hand(&mut self) {
        self.counters.values_mut().for_each(|counter| counter.delta = 0);
        self.counters.retain(|_, counter| !counter.release.is_empty() || !counter.hold.is_empty());
    }

    /// Gives `false` if the store has moved on, and a new look is needed.
    pub(super) async fn commit(self, overdraw: bool) -> Result<bool, Error> {
        let Self { legacy, records, counters, .. } = self;
        if records.is_empty() && counters.is_empty() {
            return Ok(true);
        }
        let change = Change { records, counters: counters.into_values().collect(), overdraw };
        legacy.store.write(&change).await.map_err(failed)
    }
}

fn holds(record: &Record) -> impl Iterator<Item = (Place, Hold)> {
    record.allocations.iter().filter(|_| record.state == State::Held).map(|part| {
        let (name, quantity) = (RESERVATION.name(record.key.id), part.quantity.into());
        (part.place(record.shop), Hold { name, quantity, expires_at: record.expires_at })
    })
}

pub(super) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
