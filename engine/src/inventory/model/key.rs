//! The keys that callers give their writes.

use super::error::Error;
use super::ids::{RowId, ShopId};

const MAX_KEY_BYTES: usize = 255;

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
