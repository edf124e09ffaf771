//! Bringing one store's reservation up to another's.
//!
//! A copy carries the whole reservation, and a store keeps whichever version is further along. So
//! copies may come in any order, and any number of times.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::allocate::Units;
use super::cart::{Decided, Line, Order};
use super::ids::{Item, RowId};
use super::key::Key;
use super::request::{Request, Requests};
use super::reservation::{Record, State};

/// The key of a change that only makes one store's stock equal another's has this, and 32 hex digits.
pub(crate) const REPAIR: &str = "reconcile-";

pub(crate) fn is_repair(key: &str) -> bool {
    key.strip_prefix(REPAIR).is_some_and(|id| id.len() == 32 && RowId::from_hex(id).is_some())
}

/// A reservation as another store has it.
#[derive(Clone, Debug)]
pub(crate) struct Duplicate {
    pub(crate) record: Record,
    /// The claim, release or extension that made it so, if that is known.
    pub(crate) cause: Option<(Key, Request)>,
}

/// A part of all that a store has.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) records: BTreeMap<RowId, Record>,
    pub(crate) requests: Requests,
    pub(crate) items: Vec<Item>,
}

impl Duplicate {
    pub(crate) fn of(record: Record) -> Self {
        Self { record, cause: None }
    }
}

impl Record {
    /// A claim outranks all else: units that were paid for must never be sold again.
    fn progress(&self) -> (u8, Option<Timestamp>) {
        match self.state {
            State::Held | State::Expired => (0, Some(self.expires_at)),
            State::Revoked => (1, None),
            State::Released => (2, None),
            State::Claimed | State::Cancelled => (3, None),
        }
    }

    pub(crate) fn is_ahead_of(&self, other: Option<&Self>) -> bool {
        other.is_none_or(|other| self.progress() > other.progress())
    }

    /// Whether it is as far along as `other`, with other units. Only MySQL changes a cart, ships or
    /// cancels, so its version is then the later one.
    pub(crate) fn revises(&self, other: &Self) -> bool {
        self.progress() == other.progress() && self.allocations != other.allocations
    }

    /// Whether no order of events leads to both: each store must have decided one.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        !self.cart.began_as(&other.cart)
    }

    /// The units that it keeps from other buyers, each at its one location.
    pub(crate) fn units_used(&self) -> Vec<Line> {
        let state = self.state_now();
        let lines = self.allocations.iter().map(|part| {
            let quantity = if state == State::Held { part.quantity } else { part.sold() };
            Line::new(part.item, quantity, [part.location])
        });
        lines.filter(|line| line.quantity > 0).collect()
    }

    /// The units that a store which has `present` must find to become this.
    pub(crate) fn units_beyond(&self, present: Option<&Self>) -> Vec<Line> {
        let held = present.filter(|present| present.state == State::Held);
        let held: Units = held.into_iter().flat_map(Self::units).collect();
        let mut lines = self.units_used();
        for line in &mut lines {
            let has: u64 = line.places(self.shop).map(|place| held.at(place)).sum();
            line.quantity = u64::from(line.quantity).saturating_sub(has) as u32;
        }
        lines.retain(|line| line.quantity > 0);
        lines
    }

    /// As a store whose clock says `now` keeps it.
    pub(crate) fn seen_at(&self, now: Timestamp) -> Self {
        let record = Self { now, ..self.clone() };
        if record.is_overdue() { Self { state: State::Expired, ..record } } else { record }
    }

    /// The reserve that makes this held reservation.
    pub(crate) fn as_order(&self) -> Order {
        let Self { shop, key, cart, created_at, expires_at, .. } = self.clone();
        let decided = Some(Decided { lines: self.units_used(), created_at, expires_at });
        Order { shop, key, cart, decided }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::cart::tests::line;
    use super::super::ids::ShopId;
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Ten units, split as 6 and 4.
    fn held() -> Record {
        let lines = [line(1, 10, &[1, 2]).allow_split()];
        let order = Order::new(ShopId(1), "r", &lines, MINUTE).unwrap();
        let stock: Units = order.places().map(|place| (place, 6)).collect();
        Record::new(&order, stock.plan(order.shop, &lines).unwrap(), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn each_step_of_a_life_is_ahead_of_those_before_it() {
        let extended = Record { expires_at: held().expires_at + MINUTE, ..held() };
        let ended = |state| Record { state, ..extended.clone() };
        let life = [held(), extended.clone(), ended(State::Revoked), ended(State::Claimed)];
        for (at, step) in life.iter().enumerate() {
            for (other_at, other) in life.iter().enumerate() {
                assert_eq!(step.is_ahead_of(Some(other)), at > other_at);
                assert!(!step.contradicts(other));
            }
        }
        // One store's sweeper may come first.
        let swept = Record { state: State::Expired, ..held() };
        assert!(!swept.is_ahead_of(Some(&held())) && extended.is_ahead_of(Some(&swept)));
        let mut other_cart = held();
        other_cart.cart.ttl_ms += 1;
        assert!(other_cart.contradicts(&held()));
    }

    #[test]
    fn a_copy_needs_the_very_units_unless_they_are_held_for_it() {
        assert_eq!(held().units_beyond(None), [line(1, 6, &[1]), line(1, 4, &[2])]);
        let mut claimed = Record { state: State::Claimed, ..held() };
        claimed.allocations[0].claimed = 5;
        assert_eq!(claimed.units_beyond(Some(&held())), []);
        let expired = held().seen_at(held().expires_at);
        assert_eq!(claimed.units_beyond(Some(&expired)), [line(1, 5, &[1])]);
        assert_eq!(expired.units_beyond(None), []);
    }
}
