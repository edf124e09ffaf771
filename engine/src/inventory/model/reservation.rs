//! A reservation, as callers see it and as it is stored.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allocate::{Allocation, units_of};
use super::cart::{Cart, Order};
use super::ids::{Key, Place, ShopId};
use crate::inventory::Error;

/// Where a reservation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum State {
    /// Its units are set aside until it expires.
    Held,
    /// Its claimed units have left the stock, and the others are free again.
    Claimed,
    /// The caller gave its units back.
    Released,
    /// Its time ran out.
    Expired,
    /// A forced cut in stock ended it.
    Revoked,
}

/// A cart's hold on stock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Reservation {
    /// The key that it was reserved with.
    pub key: String,
    /// Its state now. A retry of an old reserve may find it no longer held.
    pub state: State,
    /// Its units, by item and then in order of preference.
    pub allocations: Vec<Allocation>,
    /// By the database's clock.
    #[cfg_attr(feature = "service", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    /// By the database's clock.
    #[cfg_attr(feature = "service", schema(value_type = String, format = DateTime))]
    pub expires_at: Timestamp,
}

/// A row of `reservation_records`. An overdue one stays `Held` until a transaction ends it.
#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub(crate) shop: ShopId,
    pub(crate) key: Key,
    pub(crate) state: State,
    pub(crate) cart: Cart,
    pub(crate) allocations: Vec<Allocation>,
    pub(crate) created_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    /// The database's time when the row was read or made.
    pub(crate) now: Timestamp,
}

/// A request's result.
#[derive(Clone, Debug)]
pub(crate) struct Answer<T> {
    pub(crate) value: T,
    /// An earlier attempt with the same key did the work.
    pub(crate) replayed: bool,
}

pub(crate) type Outcome<T = Record> = Result<Answer<T>, Error>;

impl Record {
    pub(crate) fn new(order: &Order, allocations: Vec<Allocation>, now: Timestamp) -> Self {
        let Order { shop, key, cart, decided } = order.clone();
        let (created_at, expires_at) = match decided {
            Some(decided) => (decided.created_at, decided.expires_at),
            None => (now, deadline(now, cart.ttl_ms)),
        };
        Self { shop, key, state: State::Held, cart, allocations, created_at, expires_at, now }
    }

    /// For people to read.
    pub(crate) fn name(&self) -> String {
        let state = format!("{:?}", self.state_now()).to_lowercase();
        format!("shop {}, {state} reservation {:?}", self.shop, self.key.text)
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.state == State::Held && self.expires_at <= self.now
    }

    pub(crate) fn state_now(&self) -> State {
        if self.is_overdue() { State::Expired } else { self.state }
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = Place> {
        self.allocations.iter().map(|part| part.place(self.shop))
    }

    pub(crate) fn units(&self) -> impl Iterator<Item = (Place, u64)> {
        units_of(self.shop, &self.allocations)
    }

    pub(crate) fn view(self) -> Reservation {
        Reservation {
            state: self.state_now(),
            key: self.key.text,
            allocations: self.allocations,
            created_at: self.created_at,
            expires_at: self.expires_at,
        }
    }

    pub(crate) fn answer(&self) -> Outcome {
        Ok(Answer { value: self.clone(), replayed: false })
    }

    /// What a late claim makes of it, with units that were found in free stock.
    pub(crate) fn claimed_late(&self, mut allocations: Vec<Allocation>) -> Self {
        allocations.iter_mut().for_each(|part| part.claimed = part.quantity);
        Self { state: State::Claimed, allocations, ..self.clone() }
    }

    /// The answer to another reserve with this key.
    pub(crate) fn reserved_again(&self, order: &Order) -> Outcome {
        self.replayed(self.cart == order.cart)
    }

    pub(crate) fn replayed(&self, same_content: bool) -> Outcome {
        same_content.then(|| Answer { value: self.clone(), replayed: true }).ok_or(Error::KeyReused)
    }
}

pub(crate) fn deadline(now: Timestamp, ttl_ms: u64) -> Timestamp {
    now.checked_add(Duration::from_millis(ttl_ms)).unwrap_or(Timestamp::MAX)
}
