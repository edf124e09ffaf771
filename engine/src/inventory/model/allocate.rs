//! Which locations a cart's units come from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cart::Line;
use super::error::Shortage;
use super::ids::{ItemId, LocationId, Place, ShopId};
use super::stock::Counts;

/// Units of one item that a reservation has at one location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Allocation {
    /// The item.
    #[cfg_attr(feature = "service", schema(value_type = u64))]
    pub item: ItemId,
    /// Where the units are.
    #[cfg_attr(feature = "service", schema(value_type = u64))]
    pub location: LocationId,
    /// How many were reserved.
    pub quantity: u32,
    /// How many of them were claimed.
    pub claimed: u32,
    /// How many of the claimed units are still to be shipped.
    #[serde(default)]
    pub committed: u32,
    /// How many of the claimed units were put back on sale.
    #[serde(default)]
    pub cancelled: u32,
}

impl Allocation {
    fn new(place: Place, quantity: u32) -> Self {
        let Place { item, location, .. } = place;
        Self { item, location, quantity, claimed: 0, committed: 0, cancelled: 0 }
    }

    /// Claimed units that were not cancelled.
    pub(crate) fn sold(&self) -> u32 {
        self.claimed.saturating_sub(self.cancelled)
    }

    pub(crate) fn place(&self, shop: ShopId) -> Place {
        Place { shop, item: self.item, location: self.location }
    }
}

/// A number of units at each place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Units(pub(crate) BTreeMap<Place, u64>);

impl FromIterator<(Place, u64)> for Units {
    fn from_iter<I: IntoIterator<Item = (Place, u64)>>(units: I) -> Self {
        let mut sums = BTreeMap::new();
        for (place, count) in units {
            *sums.entry(place).or_default() += count;
        }
        Self(sums)
    }
}

impl Units {
    /// The most that the lines could take from each place.
    pub(crate) fn wanted_by<'a>(lines: impl IntoIterator<Item = (ShopId, &'a Line)>) -> Self {
        let wanted = |(shop, line): (ShopId, &'a Line)| {
            line.places(shop).map(move |place| (place, line.quantity.into()))
        };
        lines.into_iter().flat_map(wanted).collect()
    }

    /// The same, for carts that the caller does not keep.
    pub(crate) fn used_by(carts: impl IntoIterator<Item = (ShopId, Vec<Line>)>) -> Self {
        let units = |(shop, lines): (ShopId, Vec<Line>)| {
            Self::wanted_by(lines.iter().map(|line| (shop, line))).0
        };
        carts.into_iter().flat_map(units).collect()
    }

    pub(crate) fn available_in(counts: &Counts) -> Self {
        counts.iter().map(|(&place, count)| (place, count.available())).collect()
    }

    pub(crate) fn at(&self, place: Place) -> u64 {
        self.0.get(&place).copied().unwrap_or(0)
    }

    pub(crate) fn places(&self) -> Vec<Place> {
        self.0.keys().copied().collect()
    }

    /// Where the lines would be filled from, or every line that cannot be.
    pub(crate) fn plan(
        &self,
        shop: ShopId,
        lines: &[Line],
    ) -> Result<Vec<Allocation>, Vec<Shortage>> {
        let (mut plan, mut shortages) = (Vec::new(), Vec::new());
        for line in lines {
            let mut available = 0;
            for place in line.places(shop) {
                let missing = if line.split { line.quantity - available } else { line.quantity };
                let here = self.at(place).min(missing.into()) as u32;
                if here == missing || line.split && here > 0 {
                    plan.push(Allocation::new(place, here));
                }
                available = if line.split { available + here } else { available.max(here) };
                if available == line.quantity {
                    break;
                }
            }
            if available < line.quantity {
                let never_stocked = !line.places(shop).any(|place| self.0.contains_key(&place));
                let (item, requested) = (line.item, line.quantity);
                shortages.push(Shortage { item, requested, available, never_stocked });
            }
        }
        if shortages.is_empty() { Ok(plan) } else { Err(shortages) }
    }

    /// The same for a reservation that has `own` units besides. A line that those can fill stays
    /// where it is.
    pub(crate) fn plan_with(
        &self,
        own: &Self,
        shop: ShopId,
        lines: &[Line],
    ) -> Result<Vec<Allocation>, Vec<Shortage>> {
        let all: Self = self.0.iter().chain(&own.0).map(|(&at, &units)| (at, units)).collect();
        let with_free_stock = all.plan(shop, lines)?;
        let plan_of = |line: &Line| {
            own.plan(shop, std::slice::from_ref(line)).unwrap_or_else(|_| {
                with_free_stock.iter().filter(|part| part.item == line.item).copied().collect()
            })
        };
        Ok(lines.iter().flat_map(plan_of).collect())
    }

    /// Takes all of the plan's units, or gives the first place that has too few.
    pub(crate) fn take(&mut self, shop: ShopId, plan: &[Allocation]) -> Result<(), Place> {
        if let Some((place, _)) = units_of(shop, plan).find(|&(at, units)| self.at(at) < units) {
            return Err(place);
        }
        for (place, units) in units_of(shop, plan) {
            self.0.entry(place).and_modify(|left| *left -= units);
        }
        Ok(())
    }
}

/// The plan if every line's first location has enough.
pub(crate) fn first_choice(shop: ShopId, lines: &[Line]) -> Vec<Allocation> {
    let first = |line: &Line| Some(Allocation::new(line.places(shop).next()?, line.quantity));
    lines.iter().filter_map(first).collect()
}

/// A plan's units, to be summed into [`Units`].
pub(crate) fn units_of(shop: ShopId, plan: &[Allocation]) -> impl Iterator<Item = (Place, u64)> {
    plan.iter().map(move |part| (part.place(shop), part.quantity.into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::cart::tests::line;
    use super::*;

    const SHOP: ShopId = ShopId(1);

    /// Item 1, at locations 0, 1 and so on.
    fn stock(counts: &[u64]) -> Units {
        let place = |at| Place { shop: SHOP, item: ItemId(1), location: LocationId(at) };
        (0..).map(place).zip(counts.iter().copied()).collect()
    }

    fn sources(units: &Units, line: Line) -> Result<Vec<(u64, u32)>, u32> {
        let plan = units.plan(SHOP, &[line]).map_err(|short| short[0].available)?;
        Ok(plan.iter().map(|part| (part.location.0, part.quantity)).collect())
    }

    #[test]
    fn follows_the_order_of_preference() {
        let units = stock(&[2, 0, 5, 9]);
        assert_eq!(sources(&units, line(1, 2, &[0, 2])), Ok(vec![(0, 2)]));
        assert_eq!(sources(&units, line(1, 3, &[0, 1, 2, 3])), Ok(vec![(2, 3)]));
        assert_eq!(sources(&units, line(1, 6, &[0, 1, 2])), Err(5));
        assert_eq!(sources(&units, line(1, 6, &[0, 1, 2]).allow_split()), Ok(vec![(0, 2), (2, 4)]));
        assert_eq!(sources(&units, line(1, 8, &[0, 1, 2]).allow_split()), Err(7));
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn fills_a_line_exactly_when_it_can(
            counts in prop::collection::vec(0..6_u64, 1..5),
            quantity in 1..12_u32,
            split: bool,
        ) {
            let mut units = stock(&counts);
            let locations: Vec<u64> = (0..counts.len() as u64).collect();
            let line = Line { split, ..line(1, quantity, &locations) };
            let (sum, most): (u64, u64) = (counts.iter().sum(), *counts.iter().max().unwrap());
            let reachable = if split { sum } else { most };
            match units.plan(SHOP, &[line]) {
                Ok(plan) => {
                    prop_assert!(split || plan.len() == 1);
                    prop_assert!(units.take(SHOP, &plan).is_ok());
                    prop_assert_eq!(units.0.values().sum::<u64>(), sum - u64::from(quantity));
                }
                Err(short) => {
                    prop_assert!(reachable < quantity.into());
                    prop_assert_eq!(u64::from(short[0].available), reachable);
                }
            }
        }
    }
}
