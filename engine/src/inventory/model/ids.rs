//! Names of things: shops, items, locations, and the rows that callers' keys lead to.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::inventory::Error;

const MAX_KEY_BYTES: usize = 255;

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
    pub(crate) fn item(self) -> Item {
        (self.shop, self.item)
    }

    /// For people to read.
    pub(crate) fn name(self) -> String {
        format!("shop {}, item {}, location {}", self.shop, self.item, self.location)
    }
}

/// A caller's name for a reservation or a request.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub(crate) id: RowId,
    pub(crate) text: String,
}

impl Key {
    /// Each `kind` of write has keys of its own, so one order number can name them all.
    pub(crate) fn new(kind: &str, shop: ShopId, text: &str) -> Result<Self, Error> {
        if text.is_empty() || text.len() > MAX_KEY_BYTES || text.contains(char::is_control) {
            return Err(Error::Invalid(format!(
                "a key must have 1 to {MAX_KEY_BYTES} bytes and no control characters"
            )));
        }
        Ok(Self { id: RowId::hash(&format!("{kind}:{shop}:{text}")), text: text.to_owned() })
    }

    pub(crate) fn of_reservation(shop: ShopId, text: &str) -> Result<Self, Error> {
        Self::new("reserve", shop, text)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_id_is_the_start_of_a_sha_256() {
        // printf 'reserve:1:cart-1' | sha256sum
        let key = Key::of_reservation(ShopId(1), "cart-1").unwrap();
        assert_eq!(key.id.hex(), "4a90402d0fc0b34b7f142ad11f3e77ca");
    }

    #[test]
    fn a_key_is_any_short_printable_text() {
        for text in ["a", "'; DROP --", "é😀 ", &"x".repeat(255)] {
            assert!(Key::of_reservation(ShopId(1), text).is_ok(), "{text}");
        }
        for text in ["", "a\n", "\u{1b}[2J", &"é".repeat(128)] {
            assert!(Key::of_reservation(ShopId(1), text).is_err(), "{text:?}");
        }
    }
}
