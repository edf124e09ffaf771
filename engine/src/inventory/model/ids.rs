//! Names of things: shops, items, locations, and the rows that callers' keys lead to.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A shop. Items, locations and keys belong to one shop.
    ShopId
}
id! {
    /// Something that is sold: `inventory_item_id` in the schema.
    ItemId
}
id! {
    /// Where stock is kept: `inventory_group_id` in the schema.
    LocationId
}

/// One item at one location. It sorts in the order in which locks are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub(crate) shop: ShopId,
    pub(crate) item: ItemId,
    pub(crate) location: LocationId,
}

/// One item, at all of its locations.
pub(crate) type Item = (ShopId, ItemId);

impl Place {
    /// Every place that an item can have.
    pub(crate) fn all_of((shop, item): Item) -> RangeInclusive<Self> {
        let at = |location| Self { shop, item, location: LocationId(location) };
        at(0)..=at(u64::MAX)
    }

    pub(crate) fn item(self) -> Item {
        (self.shop, self.item)
    }

    /// For people to read.
    pub(crate) fn name(self) -> String {
        format!("shop {}, item {}, location {}", self.shop, self.item, self.location)
    }
}

/// A hash of fixed size. Unlike the text behind it, it can be written into SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RowId(pub(crate) u128);

impl RowId {
    pub(crate) fn hash(text: &str) -> Self {
        Self::from_bytes(&Sha256::digest(text)[..16])
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.iter().fold(0, |id, &byte| id << 8 | u128::from(byte)))
    }

    pub(crate) fn hex(self) -> String {
        format!("{:032x}", self.0)
    }

    pub(crate) fn from_hex(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().map(Self)
    }
}
