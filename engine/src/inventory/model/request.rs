//! What is remembered of a write so that its retry gets the same answer, and changes in stock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ids::{Key, Place, RowId, ShopId};
use super::reservation::{Answer, Outcome, Record};
use super::stock::{Count, StockChange, StockChanged};
use crate::inventory::Error;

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
    pub(crate) change: StockChange,
    /// For a copy: the request as the store that decided remembers it.
    original: Option<Request>,
}

/// What a change in stock did. It is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Restocked {
    #[serde(flatten)]
    pub(crate) changed: StockChanged,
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
        Ok(Self { shop, key: Key::new("stock", shop, key)?, change, original: None })
    }

    pub(crate) fn place(&self) -> Place {
        Place { shop: self.shop, item: self.change.item, location: self.change.location }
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
        Some((Self { shop: place.shop, key, change, original: Some(request.clone()) }, delta))
    }

    pub(crate) fn request(&self, done: &Restocked) -> Request {
        self.original.clone().unwrap_or_else(|| Request {
            shop: self.shop,
            fingerprint: self.change.fingerprint(),
            result: Some(Restocked { changed: done.changed.clone(), ended: Vec::new(), ..*done }),
        })
    }

    pub(crate) fn replayed(&self, earlier: Request) -> Outcome<Restocked> {
        let fingerprint = self.original.as_ref().map(|original| original.fingerprint);
        let same = earlier.fingerprint == fingerprint.unwrap_or_else(|| self.change.fingerprint());
        let value = earlier.result.filter(|_| same).ok_or(Error::KeyReused)?;
        Ok(Answer { value, replayed: true })
    }
}

impl Restocked {
    pub(crate) fn new(place: Place, after: Count, delta: i64, ended: Vec<Record>) -> Self {
        let revoked = ended.iter().map(|record| record.key.text.clone()).collect();
        let changed = StockChanged { level: after.level(place.item, place.location), revoked };
        Self { changed, delta: Some(delta), ended }
    }
}
