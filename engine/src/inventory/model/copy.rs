//! Bringing one store's reservation up to another's.
//!
//! A copy carries the whole reservation, and a store keeps whichever version is further along. So
//! copies may come in any order, and any number of times.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::cart::{Decided, Line, Order};
use super::ids::{Item, RowId};
use super::key::Key;
use super::request::{Request, Requests};
use super::reservation::{Record, State};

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

    /// Whether no order of events leads to both: each store must have decided one.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        let states = (self.state, other.state);
        self.cart != other.cart
            || matches!(
                states,
                (State::Claimed, State::Released) | (State::Released, State::Claimed)
            )
    }

    /// The units that it keeps from other buyers, each at its one location.
    pub(crate) fn units_used(&self) -> Vec<Line> {
        let state = self.state_now();
        let lines = self.allocations.iter().map(|part| {
            let quantity = if state == State::Held { part.quantity } else { part.claimed };
            Line::new(part.item, quantity, [part.location])
        });
        lines.filter(|line| line.quantity > 0).collect()
    }

    /// The units that a store which has `present` must find to become this.
    pub(crate) fn units_beyond(&self, present: Option<&Self>) -> Vec<Line> {
        let has_them = present.is_some_and(|present| {
            present.state == State::Held && present.units().eq(self.units())
        });
        if has_them { Vec::new() } else { self.units_used() }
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

    use super::super::allocate::Units;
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
        assert!(ended(State::Claimed).contradicts(&ended(State::Released)));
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
