//! Stock on hand, and the arithmetic of the invariant: pooled + held ≤ on hand.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ids::{ItemId, LocationId, Place, RowId};
use crate::inventory::{Error, Refusal};

const MAX_ON_HAND: i64 = 1_000_000_000_000;

/// A new count for one item at one location.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct StockChange {
    pub(crate) item: ItemId,
    pub(crate) location: LocationId,
    pub(crate) amount: Amount,
    pub(crate) force: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    Set(u64),
    Adjust(i64),
}

impl StockChange {
    /// Sets the units on hand, held ones included.
    pub fn set(item: ItemId, location: LocationId, on_hand: u64) -> Self {
        Self { item, location, amount: Amount::Set(on_hand), force: false }
    }

    /// Adds to the units on hand, or takes from them.
    pub fn adjust(item: ItemId, location: LocationId, delta: i64) -> Self {
        Self { item, location, amount: Amount::Adjust(delta), force: false }
    }

    /// Allows a cut below what is held: the newest reservations are revoked until the rest fit.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    /// It is stored, so the text behind it must never change.
    pub(crate) fn fingerprint(&self) -> RowId {
        let Self { item, location, force, .. } = self;
        RowId::hash(&match self.amount {
            Amount::Set(on_hand) => format!("set:{item}:{location}:{on_hand}:{force}"),
            Amount::Adjust(delta) => format!("adjust:{item}:{location}:{delta}:{force}"),
        })
    }

    pub(crate) fn target(&self, on_hand: i64) -> Result<i64, Error> {
        let target = match self.amount {
            Amount::Set(target) => i64::try_from(target).unwrap_or(i64::MAX),
            Amount::Adjust(delta) => on_hand.saturating_add(delta),
        };
        match target {
            ..0 => Err(Refusal::BelowZero { on_hand: unsigned(on_hand) }.into()),
            0..=MAX_ON_HAND => Ok(target),
            _ => Err(Error::Invalid(format!("at most {MAX_ON_HAND} units can be on hand"))),
        }
    }
}

/// The stock of one item at one location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Level {
    /// The item.
    #[cfg_attr(feature = "service", schema(value_type = u64))]
    pub item: ItemId,
    /// The location.
    #[cfg_attr(feature = "service", schema(value_type = u64))]
    pub location: LocationId,
    /// Units that have not been claimed.
    pub on_hand: u64,
    /// Those of them in reservations that have not expired.
    pub held: u64,
    /// The others.
    pub available: u64,
}

/// What a change in stock did. A retry gets the same figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct StockChanged {
    /// The stock just after the change.
    pub level: Level,
    /// The keys of the reservations that a forced cut ended, newest first.
    pub revoked: Vec<String>,
}

/// The stock of some items at a moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Availability {
    /// By item and location. One whose stock was never set is left out.
    pub levels: Vec<Level>,
    /// If so, the figures are as old as the replica's lag.
    pub from_replica: bool,
}

impl Availability {
    pub(crate) fn of(counts: &Counts, from_replica: bool) -> Self {
        let levels = counts.iter().map(|(at, count)| count.level(at.item, at.location)).collect();
        Self { levels, from_replica }
    }
}

/// One place's numbers, from one snapshot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Count {
    pub(crate) on_hand: i64,
    pub(crate) pooled: i64,
    /// Overdue holds too: each counts until a transaction has locked and ended it.
    pub(crate) held: i64,
    pub(crate) overdue: i64,
}

/// A place whose stock was never set is left out.
pub(crate) type Counts = BTreeMap<Place, Count>;

impl Count {
    /// Units that are neither pooled nor held. Below zero, the invariant is broken.
    pub(crate) fn unpooled(self) -> i64 {
        self.on_hand - self.pooled - self.held
    }

    /// What a buyer can have once overdue holds are ended.
    pub(crate) fn available(self) -> u64 {
        unsigned(self.on_hand - self.held + self.overdue)
    }

    pub(crate) fn level(self, item: ItemId, location: LocationId) -> Level {
        let (on_hand, held) = (unsigned(self.on_hand), unsigned(self.held - self.overdue));
        Level { item, location, on_hand, held, available: self.available() }
    }
}

pub(crate) fn unsigned(units: i64) -> u64 {
    units.max(0).unsigned_abs()
}

/// How many units a refill adds to a pool.
pub(crate) fn units_to_mint(cap: u32, pooled: i64, unpooled: i64) -> i64 {
    (i64::from(cap) - pooled).min(unpooled).max(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refill_stops_at_the_cap_and_at_free_stock() {
        let count = Count { on_hand: 50, pooled: 5, held: 40, overdue: 30 };
        // Minting overdue units too would sell them twice if a claim is about to commit.
        assert_eq!(units_to_mint(1000, count.pooled, count.unpooled()), 5);
        assert_eq!(count.available(), 40);
        assert_eq!(units_to_mint(1000, 400, 9000), 600);
        assert_eq!(units_to_mint(10, 400, 9000), 0);
        assert_eq!(units_to_mint(1000, 0, -3), 0);
    }

    #[test]
    fn stock_stays_within_its_bounds() {
        let adjust = |delta| StockChange::adjust(ItemId(1), LocationId(1), delta).target(5);
        assert_eq!(adjust(-5).unwrap(), 0);
        for delta in [-6, i64::MIN] {
            assert!(matches!(
                adjust(delta),
                Err(Error::Refused(Refusal::BelowZero { on_hand: 5 }))
            ));
        }
        assert!(matches!(adjust(i64::MAX), Err(Error::Invalid(_))));
        let set = StockChange::set(ItemId(1), LocationId(1), u64::MAX);
        assert!(matches!(set.target(0), Err(Error::Invalid(_))));
    }
}
