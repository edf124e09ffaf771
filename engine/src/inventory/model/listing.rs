//! Lists that are read a page at a time.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::Error;
use super::ids::{ItemId, LocationId, Place, RowId, ShopId};

const MAX_LIMIT: u32 = 500;

/// Which page of a list to read.
#[derive(Clone, Debug)]
#[must_use]
pub struct Paging {
    after: Option<String>,
    limit: u32,
}

impl Paging {
    /// The first page, of up to `limit` entries: from 1 to 500.
    pub fn first(limit: u32) -> Self {
        Self { after: None, limit }
    }

    /// The page after the one whose [`next`](Listing::next) this is.
    pub fn after(self, next: impl Into<String>) -> Self {
        Self { after: Some(next.into()), ..self }
    }

    pub(crate) fn limit(&self) -> Result<usize, Error> {
        if !(1..=MAX_LIMIT).contains(&self.limit) {
            return Err(Error::Invalid(format!("the limit must be from 1 to {MAX_LIMIT}")));
        }
        Ok(self.limit as usize)
    }

    pub(crate) fn after_place(&self, shop: ShopId) -> Result<Option<Place>, Error> {
        self.parse(|[item, location]| {
            let (item, location) = (ItemId(item.parse().ok()?), LocationId(location.parse().ok()?));
            Some(Place { shop, item, location })
        })
    }

    pub(crate) fn after_position(&self) -> Result<Option<Position>, Error> {
        self.parse(|[at, id, location]| {
            let at = Timestamp::from_microsecond(at.parse::<u64>().ok()?.try_into().ok()?).ok()?;
            let location = LocationId(location.parse().ok()?);
            Some(Position { at, id: RowId::from_hex(id)?, location })
        })
    }

    fn parse<T, const N: usize>(
        &self,
        read: impl Fn([&str; N]) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let Some(text) = &self.after else { return Ok(None) };
        let value = Vec::from_iter(text.split('-')).try_into().ok().and_then(read);
        value.map(Some).ok_or_else(|| Error::Invalid("`after` is no `next` of this list".into()))
    }
}

/// A part of a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing<T> {
    /// They may be fewer than the limit even if more follow.
    pub entries: Vec<T>,
    /// For [`Paging::after`]. It is `None` on the last page.
    pub next: Option<String>,
}

pub(crate) fn cursor_of(place: Place) -> String {
    format!("{}-{}", place.item, place.location)
}

/// Where a row stands in a list that runs from the latest time to the earliest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) at: Timestamp,
    pub(crate) id: RowId,
    pub(crate) location: LocationId,
}

impl Position {
    pub(crate) fn cursor(self) -> String {
        format!("{}-{}-{}", self.at.as_microsecond(), self.id.hex(), self.location)
    }
}

/// The write that made a ledger entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub enum Reason {
    /// A new count.
    Set,
    /// An adjustment.
    Adjust,
    /// A sale.
    Claim,
    /// A shipment of committed units.
    Ship,
    /// A cancellation or a return.
    Cancel,
}

/// One change in the stock of one item at one location.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LedgerEntry {
    /// The location.
    #[cfg_attr(feature = "service", schema(value_type = u64))]
    pub location: LocationId,
    /// By the database's clock.
    #[cfg_attr(feature = "service", schema(value_type = String, format = DateTime))]
    pub recorded_at: Timestamp,
    /// The kind of write.
    pub reason: Reason,
    /// The write's key.
    pub key: String,
    /// The key of its reservation, if it has one that has not been pruned.
    pub reservation: Option<String>,
    /// The change in the units on hand.
    pub delta: i64,
    /// The change in the committed units.
    pub committed: i64,
}
