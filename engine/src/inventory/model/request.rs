//! What is remembered of a write so that its retry gets the same answer, and changes in stock.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::error::{Error, Refusal};
use super::ids::{Place, RowId, ShopId};
use super::key::Key;
use super::reservation::{Answer, Outcome, Record};
use super::stock::{BatchChanged, Count, Level, StockChange, StockChanged};

const MAX_BATCH: usize = 1000;

/// A write that took effect, reserves aside: a reservation is its own record.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) shop: ShopId,
    pub(crate) fingerprint: RowId,
    pub(crate) result: Option<Restocked>,
}

/// By the id of the key.
pub(crate) type Requests = BTreeMap<RowId, Request>;

/// A checked request to change stock.
#[derive(Clone, Debug)]
pub(crate) struct Restock {
    pub(crate) shop: ShopId,
    pub(crate) key: Key,
    /// The only change, or the first of a batch.
    pub(crate) change: StockChange,
    /// All changes of a batch.
    batch: Option<Vec<StockChange>>,
    /// For a copy: the request as the store that decided remembers it.
    original: Option<Request>,
}

/// What a change in stock did. It is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Restocked {
    #[serde(flatten)]
    pub(crate) changed: StockChanged,
    /// The levels of a batch, after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) more_levels: Vec<Level>,
    /// Rows of schema 6 have none.
    delta: Option<i64>,
    /// The reservations that it revoked. A replay has none.
    #[serde(skip)]
    pub(crate) ended: Vec<Record>,
}

impl Request {
    /// Where it changed stock, if it did.
    pub(crate) fn place(&self) -> Option<Place> {
        let level = self.result.as_ref()?.changed.level;
        Some(Place { shop: self.shop, item: level.item, location: level.location })
    }
}

impl Restock {
    pub(crate) fn new(shop: ShopId, key: &str, change: StockChange) -> Result<Self, Error> {
        change.check()?;
        Ok(Self { shop, key: Key::new("stock", shop, key)?, change, batch: None, original: None })
    }

    pub(crate) fn batch(shop: ShopId, key: &str, changes: &[StockChange]) -> Result<Self, Error> {
        let count = changes.len();
        if !(1..=MAX_BATCH).contains(&count) {
            return Err(Error::Invalid(format!(
                "a batch has 1 to {MAX_BATCH} changes, not {count}"
            )));
        }
        let (key, change) = (Key::new("stock", shop, key)?, changes[0]);
        let batch = Self { shop, key, change, batch: Some(changes.to_vec()), original: None };
        let mut places = BTreeSet::new();
        for (index, change) in changes.iter().enumerate() {
            change.check().map_err(|error| batch.blame(index, error))?;
            if !places.insert(change.place(shop)) {
                let twice = format!("{} is in the batch twice", change.place(shop).name());
                return Err(batch.blame(index, Error::Invalid(twice)));
            }
        }
        Ok(batch)
    }

    pub(crate) fn changes(&self) -> &[StockChange] {
        self.batch.as_deref().unwrap_or(std::slice::from_ref(&self.change))
    }

    /// In a batch, says which change the error is about.
    pub(crate) fn blame(&self, index: usize, error: Error) -> Error {
        match error {
            _ if self.batch.is_none() => error,
            Error::Refused(cause) => Refusal::InBatch { index, cause: cause.into() }.into(),
            Error::Invalid(cause) => Error::Invalid(format!("change {index}: {cause}")),
            _ => error,
        }
    }

    pub(crate) fn place(&self) -> Place {
        self.change.place(self.shop)
    }

    pub(crate) fn is_copy(&self) -> bool {
        self.original.is_some()
    }

    /// The same change for another store. It is an adjustment, so that it may pass claims.
    pub(crate) fn copy(&self, done: &Restocked) -> Option<Self> {
        let change = StockChange::adjust(self.change.item, self.change.location, done.delta?);
        Some(Self { change, original: Some(self.request(done)), ..self.clone() })
    }

    /// The same from the request as a store remembers it, with the units that it adds.
    pub(crate) fn copy_of(key: Key, request: &Request) -> Option<(Self, i64)> {
        let (place, delta) = (request.place()?, request.result.as_ref()?.delta?);
        let change = StockChange::adjust(place.item, place.location, delta);
        Some((
            Self { shop: place.shop, key, change, batch: None, original: Some(request.clone()) },
            delta,
        ))
    }

    pub(crate) fn request(&self, done: &Restocked) -> Request {
        self.original.clone().unwrap_or_else(|| {
            let (changed, more_levels) = (done.changed.clone(), done.more_levels.clone());
            let result = Restocked { changed, more_levels, delta: done.delta, ended: Vec::new() };
            Request { shop: self.shop, fingerprint: self.fingerprint(), result: Some(result) }
        })
    }

    pub(crate) fn replayed(&self, earlier: Request) -> Outcome<Restocked> {
        let same = earlier.fingerprint == self.fingerprint();
        let value = earlier.result.filter(|_| same).ok_or(Error::KeyReused)?;
        Ok(Answer { value, replayed: true })
    }

    fn fingerprint(&self) -> RowId {
        let texts = || Vec::from_iter(self.changes().iter().map(StockChange::text));
        self.original.as_ref().map_or_else(|| RowId::hash(&texts().join(";")), |it| it.fingerprint)
    }
}

impl Restocked {
    pub(crate) fn new(place: Place, after: Count, delta: i64, ended: Vec<Record>) -> Self {
        let revoked = ended.iter().map(|record| record.key.text.clone()).collect();
        let changed = StockChanged { level: after.level(place.item, place.location), revoked };
        Self { changed, more_levels: Vec::new(), delta: Some(delta), ended }
    }

    pub(crate) fn into_batch(self) -> BatchChanged {
        let levels = [self.changed.level].into_iter().chain(self.more_levels).collect();
        BatchChanged { levels, revoked: self.changed.revoked }
    }
}
