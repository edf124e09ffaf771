//! Stock on hand, and the arithmetic of the invariant: pooled + held + committed ≤ on hand.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::error::{Error, Refusal};
use super::ids::{Item, ItemId, LocationId, Place, ShopId};

const MAX_ON_HAND: i64 = 1_000_000_000_000;
/// The pool of an item that has just had its first buyer.
const MIN_POOL: i64 = 16;
/// A refill is due each time the units taken have doubled, so twice that leaves a margin.
const POOL_PER_UNIT_TAKEN: i64 = 4;

/// A new count for one item at one location.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct StockChange {
    pub(crate) item: ItemId,
    pub(crate) location: LocationId,
    pub(crate) amount: Amount,
    pub(crate) force: bool,
    expected: Option<u64>,
    overwrite: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    Set(u64),
    Adjust(i64),
}

impl StockChange {
    /// Sets the units on hand, held and committed ones included.
    ///
    /// If units were sold since the stock was last set or adjusted, the count may be from before
    /// that. It is then refused, unless it has [`expecting`](Self::expecting) or
    /// [`overwrite`](Self::overwrite).
    pub fn set(item: ItemId, location: LocationId, on_hand: u64) -> Self {
        Self::new(item, location, Amount::Set(on_hand))
    }

    /// Adds to the units on hand, or takes from them.
    pub fn adjust(item: ItemId, location: LocationId, delta: i64) -> Self {
        Self::new(item, location, Amount::Adjust(delta))
    }

    fn new(item: ItemId, location: LocationId, amount: Amount) -> Self {
        Self { item, location, amount, force: false, expected: None, overwrite: false }
    }

    /// Makes the change only if exactly this many units are on hand.
    pub fn expecting(self, on_hand: u64) -> Self {
        Self { expected: Some(on_hand), ..self }
    }

    /// Sets the count whatever was sold since it was taken.
    pub fn overwrite(self) -> Self {
        Self { overwrite: true, ..self }
    }

    /// Revokes the reservations that the new count has no room for, keeping the oldest. Without
    /// it they stay held, and the first to be claimed get the units.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    pub(crate) fn place(&self, shop: ShopId) -> Place {
        Place { shop, item: self.item, location: self.location }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.overwrite && self.expected.is_some() {
            return Err(Error::Invalid("give `expected_on_hand` or `overwrite`, not both".into()));
        }
        Ok(())
    }

    /// A set that does not say what it replaces.
    pub(crate) fn is_blind(&self) -> bool {
        matches!(self.amount, Amount::Set(_)) && self.expected.is_none() && !self.overwrite
    }

    /// Its hash is stored, so it must never change. `overwrite` is left out: it cannot change the
    /// result of a set that took effect.
    pub(crate) fn text(&self) -> String {
        let Self { item, location, force, .. } = self;
        let expected = self.expected.map(|units| format!(":{units}")).unwrap_or_default();
        match self.amount {
            Amount::Set(on_hand) => format!("set:{item}:{location}:{on_hand}:{force}{expected}"),
            Amount::Adjust(delta) => format!("adjust:{item}:{location}:{delta}:{force}{expected}"),
        }
    }

    /// The units on hand after the change.
    pub(crate) fn target(&self, on_hand: i64) -> Result<i64, Error> {
        if self.expected.is_some_and(|expected| expected != unsigned(on_hand)) {
            return Err(Refusal::StaleCount { on_hand: unsigned(on_hand) }.into());
        }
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

/// The holds that a forced cut to `room` units revokes, newest first. Each hold, oldest first, is
/// kept if it still fits, so none is revoked that could have stayed.
pub(crate) fn choose_victims<T>(
    oldest_first: impl IntoIterator<Item = (T, u64)>,
    mut room: u64,
) -> Vec<T> {
    let mut victims = Vec::new();
    for (hold, units) in oldest_first {
        match room.checked_sub(units) {
            Some(left) => room = left,
            None => victims.push(hold),
        }
    }
    victims.reverse();
    victims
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
    /// Units on the shelf.
    pub on_hand: u64,
    /// Those of them in reservations that have not expired.
    pub held: u64,
    /// Those of them that are paid for and not shipped.
    #[serde(default)]
    pub committed: u64,
    /// The others.
    pub available: u64,
    /// How many more units are held and committed than are on hand, after a low count.
    #[serde(default)]
    pub shortfall: u64,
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

/// What a batch of changes in stock did. A retry gets the same figures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BatchChanged {
    /// The stock just after each change, in the order of the changes.
    pub levels: Vec<Level>,
    /// The keys of the reservations that forced cuts ended.
    pub revoked: Vec<String>,
}

/// The stock of some items at a moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Availability {
    /// By item and location. One whose stock was never set is left out.
    pub levels: Vec<Level>,
    /// The items that have never been stocked at any location.
    #[serde(default)]
    #[cfg_attr(feature = "service", schema(value_type = Vec<u64>))]
    pub never_stocked: Vec<ItemId>,
    /// If so, the figures are as old as the replica's lag.
    pub from_replica: bool,
}

impl Availability {
    /// The counts may be of other items too.
    pub(crate) fn of(items: &[Item], counts: &Counts, from_replica: bool) -> Self {
        let (mut levels, mut never_stocked) = (Vec::new(), Vec::new());
        for &(shop, item) in BTreeSet::from_iter(items) {
            let mut found = counts.range(Place::all_of((shop, item))).peekable();
            never_stocked.extend(found.peek().is_none().then_some(item));
            levels.extend(found.map(|(place, count)| count.level(item, place.location)));
        }
        Self { levels, never_stocked, from_replica }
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
    pub(crate) committed: i64,
    /// Units that came back, and that the stock row does not show yet.
    pub(crate) unfolded_returns: i64,
    /// The place has too many holds to add up for each request, so `held` is worked out from the
    /// stock row's running total. That may answer a read or refuse a buyer, but never grant a unit.
    pub(crate) is_crowded: bool,
}

/// A place whose stock was never set is left out.
pub(crate) type Counts = BTreeMap<Place, Count>;

impl Count {
    /// Units on hand that no one has paid for.
    pub(crate) fn unsold(self) -> i64 {
        self.on_hand - self.committed
    }

    /// Unsold units that are neither pooled nor held. Below zero, there is a shortfall.
    pub(crate) fn unpooled(self) -> i64 {
        self.unsold() - self.pooled - self.held
    }

    pub(crate) fn live_holds(self) -> i64 {
        self.held - self.overdue
    }

    /// What a buyer can have once overdue holds are ended.
    pub(crate) fn available(self) -> u64 {
        unsigned(self.unsold() - self.live_holds())
    }

    pub(crate) fn level(self, item: ItemId, location: LocationId) -> Level {
        Level {
            item,
            location,
            on_hand: unsigned(self.on_hand),
            held: unsigned(self.live_holds()),
            committed: unsigned(self.committed),
            available: self.available(),
            shortfall: unsigned(self.live_holds() - self.unsold()),
        }
    }
}

pub(crate) fn unsigned(units: i64) -> u64 {
    units.max(0).unsigned_abs()
}

/// How large a pool should be once buyers have taken this many units from it.
pub(crate) fn pool_size(cap: u32, taken: i64) -> i64 {
    taken.saturating_mul(POOL_PER_UNIT_TAKEN).max(MIN_POOL).min(cap.into())
}

/// Whether taking the unit with this id makes a refill due. Ids rise by one from 1, so some process
/// sees each such id, and none has to poll.
pub(crate) fn is_refill_due(cap: u32, id: i64) -> bool {
    let quarter = i64::from(cap.div_ceil(4));
    id % quarter == 0 || (MIN_POOL / 2..quarter).contains(&id) && id.count_ones() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overdue_units_are_available_but_not_free_to_pool() {
        let count = Count {
            on_hand: 52,
            committed: 2,
            pooled: 5,
            held: 40,
            overdue: 30,
            ..Count::default()
        };
        // Pooling them would sell them twice if a claim is about to commit.
        assert_eq!((count.unpooled(), count.available()), (5, 40));
    }

    #[test]
    fn a_pool_that_is_refilled_when_due_never_runs_out_and_reaches_its_cap() {
        for cap in [4, 20, 1000, 10_000] {
            let mut pooled = pool_size(cap, 0);
            for id in 1..=i64::from(cap) {
                pooled -= 1;
                assert!(pooled > 0, "cap {cap}, unit {id}");
                if is_refill_due(cap, id) {
                    pooled = pool_size(cap, id);
                }
            }
            assert_eq!(pooled, i64::from(cap));
        }
    }

    #[test]
    fn a_cut_revokes_no_hold_that_could_stay() {
        let victims = |units: &[u64], room| choose_victims(units.iter().copied().enumerate(), room);
        assert_eq!(victims(&[8, 1], 5), [0]);
        assert_eq!(victims(&[3, 3, 3], 5), [2, 1]);
        assert_eq!(victims(&[3, 4, 2], 5), [1]);
        assert!(victims(&[3, 2], 5).is_empty());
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
