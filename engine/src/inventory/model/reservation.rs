//! A reservation, as callers see it and as it is stored.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::allocate::{Allocation, units_of};
use super::cart::{Cart, Order};
use super::error::{Error, Refusal};
use super::ids::{Place, ShopId};
use super::key::Key;

/// Where a reservation stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum State {
    /// Its units are set aside until it expires.
    Held,
    /// Its claimed units are sold, and the others are free again.
    Claimed,
    /// The caller gave its units back.
    Released,
    /// Its time ran out.
    Expired,
    /// A forced cut in stock ended it.
    Revoked,
    /// It was claimed, and all of those units were then put back on sale.
    // It is stored as `Claimed`, which every release can read.
    Cancelled,
}

impl State {
    /// The refusal of a request that needs a live hold.
    pub(crate) fn refusal(self) -> Option<Refusal> {
        match self {
            Self::Held => None,
            Self::Claimed => Some(Refusal::AlreadyClaimed),
            Self::Released => Some(Refusal::AlreadyReleased),
            Self::Expired => Some(Refusal::Expired),
            Self::Revoked => Some(Refusal::Revoked),
            Self::Cancelled => Some(Refusal::AlreadyCancelled),
        }
    }
}

/// A cart's hold on stock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Reservation {
    /// The key that it was reserved with.
    pub key: String,
    /// Its state now.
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
        match self.state {
            State::Held if self.is_overdue() => State::Expired,
            State::Claimed if self.allocations.iter().all(|it| it.sold() == 0) => State::Cancelled,
            state => state,
        }
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = Place> {
        self.allocations.iter().map(|part| part.place(self.shop))
    }

    pub(crate) fn units(&self) -> impl Iterator<Item = (Place, u64)> {
        units_of(self.shop, &self.allocations)
    }

    /// The units at each place that it keeps from other buyers: held, overdue or not, or sold.
    pub(crate) fn units_kept(&self) -> impl Iterator<Item = (Place, u64)> {
        self.allocations.iter().map(|part| {
            let units = if self.state == State::Held { part.quantity } else { part.sold() };
            (part.place(self.shop), units.into())
        })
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

    /// The answer to another reserve with this key. Success means that the units are the buyer's.
    pub(crate) fn reserved_again(&self, order: &Order) -> Outcome {
        let answer = self.replayed(self.cart.began_as(&order.cart))?;
        // A cut-over's copy is no buyer.
        self.lost().filter(|_| order.decided.is_none()).map_or(Ok(answer), |why| Err(why.into()))
    }

    /// Why its units are no longer the buyer's, if they are not.
    pub(crate) fn lost(&self) -> Option<Refusal> {
        self.state_now().refusal().filter(|refusal| *refusal != Refusal::AlreadyClaimed)
    }

    pub(crate) fn replayed(&self, same_content: bool) -> Outcome {
        same_content.then(|| Answer { value: self.clone(), replayed: true }).ok_or(Error::KeyReused)
    }
}

pub(crate) fn deadline(now: Timestamp, ttl_ms: u64) -> Timestamp {
    now.checked_add(Duration::from_millis(ttl_ms)).unwrap_or(Timestamp::MAX)
}
