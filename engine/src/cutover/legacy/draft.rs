//! One look at a legacy store, and the change that is to be made if that look still holds.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::Legacy;
use super::format::{self, Applied, REQUEST, RESERVATION};
use crate::cutover::legacy_store::{
    Change, CounterChange, Hold, RecordChange, SEAL, decode, failed,
};
use crate::cutover::mode::Side;
use crate::cutover::switch::{SUSPENDED, SWITCH, Switch};
use crate::inventory::model::ids::{Item, Place, RowId};
use crate::inventory::model::key::Key;
use crate::inventory::model::request::Request;
use crate::inventory::model::reservation::Record;
use crate::inventory::model::stock::{Count, Counts};
use crate::inventory::{Error, State};

/// A store that decides reads these with each look, and writes only while they are unchanged.
const GUARDS: [&str; 2] = [SWITCH, SEAL];

pub(super) struct Draft<'l> {
    legacy: &'l Legacy,
    pub(super) now: Timestamp,
    pub(super) counts: Counts,
    seen: BTreeMap<String, String>,
    records: Vec<RecordChange>,
    counters: BTreeMap<Place, CounterChange>,
}

impl<'l> Draft<'l> {
    /// Fails with [`Error::NotReady`] if the store is asked to decide, and may not.
    pub(super) async fn read(
        legacy: &'l Legacy,
        mut names: Vec<String>,
        items: &[Item],
    ) -> Result<Self, Error> {
        names.extend(legacy.deciding_under.iter().flat_map(|_| GUARDS.map(String::from)));
        let snapshot = legacy.store.read(&names, items).await.map_err(failed)?;
        let counts = snapshot.counters.iter().map(|it| {
            let place = Place { shop: it.shop, item: it.item, location: it.location };
            (place, Count { on_hand: it.on_hand, held: it.held, ..Count::default() })
        });
        let seen = names.into_iter().zip(snapshot.records);
        let draft = Self {
            legacy,
            now: snapshot.now,
            counts: counts.collect(),
            seen: seen.filter_map(|(name, text)| Some((name, text?))).collect(),
            records: Vec::new(),
            counters: BTreeMap::new(),
        };
        legacy.deciding_under.map_or(Ok(()), |known| draft.check_authority(known))?;
        Ok(draft)
    }

    /// Either switch may be out of date: the process's by a poll, and the store's by a restart.
    fn check_authority(&self, known: Switch) -> Result<(), Error> {
        let seal = self.seen.get(SEAL).map(|text| decode(SEAL, text)).transpose()?;
        let stored =
            self.seen.get(SWITCH).map(|text| decode::<Switch>(SWITCH, text)).transpose()?;
        let reason = match stored.filter(|stored| stored.trusts(seal) && known.trusts(seal)) {
            Some(stored) if stored.mode.authority() == Side::Legacy => return Ok(()),
            Some(_) => "the mode is changing",
            None => SUSPENDED,
        };
        Err(Error::NotReady(vec![reason.to_owned()]))
    }

    /// Reads more records, for a change that turns out to need them.
    pub(super) async fn read_too(&mut self, names: Vec<String>) -> Result<(), Error> {
        for (name, text) in Self::read(self.legacy, names, &[]).await?.seen {
            self.seen.entry(name).or_insert(text);
        }
        Ok(())
    }

    /// An overdue one is expired: the store has let its units go.
    pub(super) fn reservation(&self, id: RowId) -> Result<Option<Record>, Error> {
        let text = self.seen.get(&RESERVATION.name(id));
        let record = text.map(|text| format::reservation(id, text, self.now)).transpose()?;
        Ok(record.map(|record| record.seen_at(self.now)))
    }

    pub(super) fn request(&self, id: RowId) -> Result<Option<Request>, Error> {
        self.seen.get(&REQUEST.name(id)).map(|text| format::request(id, text)).transpose()
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.seen.get(name).map(String::as_str)
    }

    pub(super) fn applied(&self, id: RowId) -> Result<Option<Applied>, Error> {
        self.seen.get(&REQUEST.name(id)).map_or(Ok(None), |text| format::applied(id, text))
    }

    pub(super) fn put_reservation(&mut self, before: Option<&Record>, after: &Record) {
        for (place, hold) in before.into_iter().flat_map(holds) {
            self.counter(place).release.push(hold);
        }
        for (place, hold) in holds(after) {
            self.counter(place).hold.push(hold);
        }
        for (record, sign) in before.map(|before| (before, 1)).into_iter().chain([(after, -1)]) {
            for part in record.allocations.iter().filter(|part| part.sold() > 0) {
                self.counter(part.place(record.shop)).delta += sign * i64::from(part.sold());
            }
        }
        let keep_until = later(after.expires_at.max(self.now), self.legacy.retention);
        self.put(RESERVATION.name(after.key.id), format::of_reservation(after), Some(keep_until));
    }

    pub(super) fn put_request(&mut self, id: RowId, request: &Request) {
        self.put_for_a_while(id, format::of_request(request, None));
    }

    /// The request of a change in stock that this draft makes.
    pub(super) fn put_applied(&mut self, key: &Key, request: &Request) {
        let applied = Applied { key: key.text.clone(), at: self.now };
        self.put_for_a_while(key.id, format::of_request(request, Some(applied)));
    }

    fn put_for_a_while(&mut self, id: RowId, request: String) {
        self.put(REQUEST.name(id), request, Some(later(self.now, self.legacy.retention)));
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

    /// Gives `false` if the store has moved on, and a new look is needed.
    pub(super) async fn commit(self, overdraw: bool) -> Result<bool, Error> {
        let Self { legacy, mut records, counters, seen, .. } = self;
        if records.is_empty() && counters.is_empty() {
            return Ok(true);
        }
        for name in legacy.deciding_under.iter().flat_map(|_| GUARDS) {
            let (name, value) = (name.to_owned(), seen.get(name).cloned());
            records.push(RecordChange { name, expected: value.clone(), value, keep_until: None });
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
