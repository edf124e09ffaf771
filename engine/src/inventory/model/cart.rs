//! What a buyer asks for, checked and put in one canonical form.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::Error;
use super::ids::{ItemId, LocationId, Place, RowId, ShopId};
use super::key::Key;

pub(crate) const MAX_LINES: usize = 100;
const MAX_LOCATIONS: usize = 20;
/// Each is a stock row that one transaction may have to lock.
const MAX_PLACES: usize = 250;
pub(crate) const MAX_QUANTITY: u32 = 1_000_000;
const MAX_TTL: Duration = Duration::from_secs(7 * 24 * 3600);

/// A quantity of one item, and the locations that can fulfil it.
// It is stored, so it must pass over fields that a later release adds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub(crate) item: ItemId,
    pub(crate) quantity: u32,
    pub(crate) locations: Vec<LocationId>,
    #[serde(default)]
    pub(crate) split: bool,
}

impl Line {
    /// The whole quantity comes from the first of `locations` that has it.
    pub fn new(
        item: ItemId,
        quantity: u32,
        locations: impl IntoIterator<Item = LocationId>,
    ) -> Self {
        Self { item, quantity, locations: locations.into_iter().collect(), split: false }
    }

    /// Takes what each location has, in order, until the quantity is reached.
    #[must_use]
    pub fn allow_split(self) -> Self {
        Self { split: true, ..self }
    }

    pub(crate) fn places(&self, shop: ShopId) -> impl Iterator<Item = Place> {
        let item = self.item;
        self.locations.iter().map(move |&location| Place { shop, item, location })
    }
}

/// One line per item, sorted. It is stored, and a retry must equal it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cart {
    pub(crate) lines: Vec<Line>,
    pub(crate) ttl_ms: u64,
    /// The lines of the reserve, once a change has replaced them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first_lines: Option<Vec<Line>>,
}

impl Cart {
    pub(crate) fn changed_to(&self, lines: Vec<Line>) -> Self {
        Self { lines, ttl_ms: self.ttl_ms, first_lines: Some(self.first_lines().to_vec()) }
    }

    /// Whether a reserve of `other` is the one that made this cart.
    pub(crate) fn began_as(&self, other: &Self) -> bool {
        self.first_lines() == other.first_lines() && self.ttl_ms == other.ttl_ms
    }

    fn first_lines(&self) -> &[Line] {
        self.first_lines.as_ref().unwrap_or(&self.lines)
    }
}

/// A checked request to reserve.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub(crate) shop: ShopId,
    pub(crate) key: Key,
    pub(crate) cart: Cart,
    pub(crate) decided: Option<Decided>,
}

/// What another store made of an order. A copy takes the same units, until the same time.
#[derive(Clone, Debug)]
pub(crate) struct Decided {
    /// One for each allocation.
    pub(crate) lines: Vec<Line>,
    pub(crate) created_at: Timestamp,
    pub(crate) expires_at: Timestamp,
}

impl Order {
    pub(crate) fn new(
        shop: ShopId,
        key: &str,
        lines: &[Line],
        ttl: Duration,
    ) -> Result<Self, Error> {
        let key = Key::of_reservation(shop, key)?;
        let cart = Cart { lines: merge(lines)?, ttl_ms: checked_ttl_ms(ttl)?, first_lines: None };
        Ok(Self { shop, key, cart, decided: None })
    }

    /// Names the key and the cart together: a refusal of one cart says nothing about another.
    pub(crate) fn refusal_id(&self) -> RowId {
        RowId::hash(&format!(
            "{}:{}{}",
            self.key.id.hex(),
            self.cart.ttl_ms,
            text_of(&self.cart.lines)
        ))
    }

    /// The lines to find units for.
    pub(crate) fn wanted(&self) -> &[Line] {
        self.decided.as_ref().map_or(&self.cart.lines, |decided| &decided.lines)
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = (ShopId, &Line)> {
        self.wanted().iter().map(|line| (self.shop, line))
    }

    pub(crate) fn places(&self) -> impl Iterator<Item = Place> {
        self.wanted().iter().flat_map(|line| line.places(self.shop))
    }
}

/// For hashes that are stored, so it must never change.
pub(crate) fn text_of(lines: &[Line]) -> String {
    let mut text = String::new();
    for Line { item, quantity, locations, split } in lines {
        let _ = write!(text, ":{item}={quantity},{split}");
        locations.iter().for_each(|location| _ = write!(text, ",{location}"));
    }
    text
}

pub(crate) fn checked_ttl_ms(ttl: Duration) -> Result<u64, Error> {
    if ttl < Duration::from_millis(1) || ttl > MAX_TTL {
        return Err(Error::Invalid("a time to live must be from 1 ms to 7 days".to_owned()));
    }
    Ok(ttl.as_millis() as u64)
}

pub(crate) fn check_line_count(count: usize) -> Result<(), Error> {
    if (1..=MAX_LINES).contains(&count) {
        return Ok(());
    }
    Err(Error::Invalid(format!("a request must name 1 to {MAX_LINES} items, not {count}")))
}

/// Adds a line's quantity to the sum of the item's earlier lines.
pub(crate) fn add_quantity(item: ItemId, sum: u32, quantity: u32) -> Result<u32, Error> {
    sum.checked_add(quantity).filter(|&sum| quantity > 0 && sum <= MAX_QUANTITY).ok_or_else(|| {
        Error::Invalid(format!("item {item}: the quantity must be from 1 to {MAX_QUANTITY}"))
    })
}

/// Two lines for one item would select the same pool rows, so they become one.
pub(crate) fn merge(lines: &[Line]) -> Result<Vec<Line>, Error> {
    check_line_count(lines.len())?;
    let mut merged = BTreeMap::new();
    for line in lines {
        let item = line.item;
        if !(1..=MAX_LOCATIONS).contains(&line.locations.len()) {
            let message = format!("item {item}: a line must have 1 to {MAX_LOCATIONS} locations");
            return Err(Error::Invalid(message));
        }
        let mut locations = Vec::new();
        for location in &line.locations {
            if !locations.contains(location) {
                locations.push(*location);
            }
        }
        let split = line.split && locations.len() > 1;
        let sum = match merged.entry(item) {
            Entry::Vacant(entry) => entry.insert(Line { item, quantity: 0, locations, split }),
            Entry::Occupied(entry) => {
                let sum = entry.into_mut();
                if sum.locations != locations || sum.split != split {
                    let message = format!("item {item}: its lines differ in locations or in split");
                    return Err(Error::Invalid(message));
                }
                sum
            }
        };
        sum.quantity = add_quantity(item, sum.quantity, line.quantity)?;
    }
    if merged.values().map(|line| line.locations.len()).sum::<usize>() > MAX_PLACES {
        let message = format!("a cart's lines may have at most {MAX_PLACES} locations in all");
        return Err(Error::Invalid(message));
    }
    Ok(merged.into_values().collect())
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn line(item: u64, quantity: u32, locations: &[u64]) -> Line {
        Line::new(ItemId(item), quantity, locations.iter().copied().map(LocationId))
    }

    #[test]
    fn sums_and_sorts_lines() {
        let lines = [line(9, 1, &[2, 1]), line(3, 2, &[1]), line(9, 4, &[2, 1, 2])];
        assert_eq!(merge(&lines).unwrap(), [line(3, 2, &[1]), line(9, 5, &[2, 1])]);
    }

    #[test]
    fn names_what_is_wrong_with_a_cart() {
        let locations: Vec<u64> = (0..21).collect();
        let wide: Vec<Line> = (0..13).map(|item| line(item, 1, &locations[..20])).collect();
        for (lines, cause) in [
            (vec![], "1 to 100 items, not 0"),
            (vec![line(1, 1, &[1]); 101], "not 101"),
            (vec![line(1, 0, &[1])], "item 1: the quantity"),
            (vec![line(1, MAX_QUANTITY, &[1]), line(1, 1, &[1])], "item 1: the quantity"),
            (vec![line(1, 1, &[1]), line(1, u32::MAX, &[1])], "item 1: the quantity"),
            (vec![line(1, 1, &[])], "1 to 20 locations"),
            (vec![line(1, 1, &locations)], "1 to 20 locations"),
            (vec![line(1, 1, &[1, 2]), line(1, 1, &[2, 1])], "differ"),
            (vec![line(1, 1, &[1, 2]), line(1, 1, &[1, 2]).allow_split()], "differ"),
            (wide, "at most 250"),
        ] {
            let error = merge(&lines).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_time_to_live_has_bounds() {
        assert_eq!(checked_ttl_ms(MAX_TTL).unwrap(), 604_800_000);
        for ttl in [Duration::ZERO, MAX_TTL + Duration::from_secs(1), Duration::MAX] {
            assert!(checked_ttl_ms(ttl).is_err());
        }
    }
}
