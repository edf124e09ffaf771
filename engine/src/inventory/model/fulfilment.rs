//! Shipping and cancelling the units of a claim.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::allocate::Allocation;
use super::cart::add_quantity;
use super::error::{Error, Refusal};
use super::ids::{ItemId, LocationId};
use super::reservation::{Record, State};

/// A cart has at most this many allocations.
const MAX_LINES: usize = 250;

/// Which units of a claim to ship or to cancel.
#[derive(Clone, Debug)]
#[must_use]
pub struct Portion(Option<Vec<(Source, u32)>>);

/// An item, at one location or at any.
type Source = (ItemId, Option<LocationId>);

impl Portion {
    /// All that are left.
    pub fn all() -> Self {
        Self(None)
    }

    /// These quantities, from the most preferred locations.
    pub fn only(quantities: impl IntoIterator<Item = (ItemId, u32)>) -> Self {
        Self::from_locations(quantities.into_iter().map(|(item, units)| (item, None, units)))
    }

    /// These quantities, each from its location if it names one.
    pub fn from_locations(
        quantities: impl IntoIterator<Item = (ItemId, Option<LocationId>, u32)>,
    ) -> Self {
        Self(Some(quantities.into_iter().map(|(item, at, units)| ((item, at), units)).collect()))
    }

    /// Checks the lines. The text's hash is stored, so it must never change.
    pub(crate) fn text(&self) -> Result<String, Error> {
        let mut text = String::new();
        for ((item, location), quantity) in self.sums()?.into_iter().flatten() {
            let location = location.map(|id| id.to_string()).unwrap_or_default();
            let _ = write!(text, ":{item},{location}={quantity}");
        }
        Ok(text)
    }

    fn sums(&self) -> Result<Option<BTreeMap<Source, u32>>, Error> {
        let Some(lines) = &self.0 else { return Ok(None) };
        if !(1..=MAX_LINES).contains(&lines.len()) {
            let message = format!("give 1 to {MAX_LINES} lines, or leave them out to mean all");
            return Err(Error::Invalid(message));
        }
        let mut sums = BTreeMap::new();
        for &(source, quantity) in lines {
            let sum = sums.entry(source).or_default();
            *sum = add_quantity(source.0, *sum, quantity)?;
        }
        Ok(Some(sums))
    }

    /// Takes committed units off the shelf.
    pub(crate) fn ship(&self, record: &mut Record) -> Result<(), Error> {
        if record.state_now() == State::Cancelled {
            return Err(Refusal::AlreadyCancelled.into());
        }
        self.apply(record, &[ship], Refusal::AlreadyShipped)
    }

    /// Puts claimed units back on sale: committed ones first, and then shipped ones.
    pub(crate) fn cancel(&self, record: &mut Record) -> Result<(), Error> {
        self.apply(record, &[cancel_committed, take_back], Refusal::AlreadyCancelled)
    }

    fn apply(&self, record: &mut Record, steps: &[Step], too_few: Refusal) -> Result<(), Error> {
        if record.state != State::Claimed {
            return Err(Refusal::NotClaimed.into());
        }
        let parts = &mut record.allocations;
        let Some(sums) = self.sums()? else {
            let before = parts.clone();
            for step in steps {
                parts.iter_mut().for_each(|part| _ = step(part, u32::MAX));
            }
            return if *parts == before { Err(too_few.into()) } else { Ok(()) };
        };
        // Backwards, so that an item's lines with a location come before the one without.
        for ((item, location), mut quantity) in sums.into_iter().rev() {
            let matches = |part: &&mut Allocation| {
                part.item == item && location.is_none_or(|location| location == part.location)
            };
            let claimed: u32 = parts.iter_mut().filter(matches).map(|part| part.claimed).sum();
            if quantity > claimed {
                let place = location.map(|id| format!(" at location {id}")).unwrap_or_default();
                let message = format!("item {item}{place}: {claimed} were claimed, not {quantity}");
                return Err(Error::Invalid(message));
            }
            for step in steps {
                parts.iter_mut().filter(matches).for_each(|part| quantity -= step(part, quantity));
            }
            if quantity > 0 {
                return Err(too_few.into());
            }
        }
        Ok(())
    }
}

/// Acts on at most this many units of an allocation, and gives their number.
type Step = fn(&mut Allocation, u32) -> u32;

fn ship(part: &mut Allocation, at_most: u32) -> u32 {
    let units = part.committed.min(at_most);
    part.committed -= units;
    units
}

fn cancel_committed(part: &mut Allocation, at_most: u32) -> u32 {
    let units = ship(part, at_most);
    part.cancelled += units;
    units
}

fn take_back(part: &mut Allocation, at_most: u32) -> u32 {
    let units = part.sold().saturating_sub(part.committed).min(at_most);
    part.cancelled += units;
    units
}
