//! One shop as a map and a list, with no pool, no locks and no failures.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Item and location.
pub type Place = (u64, u64);
pub type Parts = Vec<(Place, i64)>;

#[derive(Clone, Debug)]
pub struct Line {
    pub item: u64,
    pub quantity: i64,
    pub locations: Vec<u64>,
    pub split: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Cart {
    pub key: String,
    pub state: &'static str,
    pub lines: Vec<Line>,
    pub parts: Parts,
    /// After a claim: the units that are still on the shelf, and those that have left it.
    pub committed: Parts,
    pub shipped: Parts,
}

#[derive(Clone, Copy, Default)]
pub struct Stock {
    pub on_hand: i64,
    pub sold_since_counted: bool,
}

#[derive(Clone, Default)]
pub struct Model {
    pub stock: BTreeMap<Place, Stock>,
    /// Oldest first.
    pub carts: Vec<Cart>,
}

fn at(parts: &Parts, place: Place) -> i64 {
    parts.iter().filter(|part| part.0 == place).map(|part| part.1).sum()
}

impl Line {
    pub fn json(&self) -> Value {
        let Self { item, quantity, locations, split } = self;
        json!({"item": item, "quantity": quantity, "locations": locations, "split": split})
    }

    fn fill(&self, supply: impl Fn(Place) -> i64) -> Option<Parts> {
        let (mut parts, mut missing) = (Parts::new(), self.quantity);
        for place in self.locations.iter().map(|&location| (self.item, location)) {
            let taken = supply(place).min(missing);
            if taken > 0 && (self.split || taken == missing) {
                parts.push((place, taken));
                missing -= taken;
            }
        }
        (missing == 0).then_some(parts)
    }
}

impl Cart {
    fn holds(&self, place: Place) -> i64 {
        if self.state == "held" { at(&self.parts, place) } else { 0 }
    }
}

impl Model {
    pub fn on_hand(&self, place: Place) -> i64 {
        self.stock.get(&place).map_or(0, |stock| stock.on_hand)
    }

    pub fn held(&self, place: Place) -> i64 {
        self.carts.iter().map(|cart| cart.holds(place)).sum()
    }

    pub fn unsold(&self, place: Place) -> i64 {
        self.on_hand(place) - self.carts.iter().map(|cart| at(&cart.committed, place)).sum::<i64>()
    }

    pub fn available(&self, place: Place) -> i64 {
        (self.unsold(place) - self.held(place)).max(0)
    }

    pub fn level(&self, place: Place) -> Value {
        let (on_hand, held, unsold) = (self.on_hand(place), self.held(place), self.unsold(place));
        json!({
            "item": place.0, "location": place.1, "on_hand": on_hand, "held": held,
            "committed": on_hand - unsold, "available": self.available(place),
            "shortfall": (held - unsold).max(0),
        })
    }

    /// Where the lines come from for this cart, or the items that are sold out.
    pub fn plan(&self, cart: &Cart, lines: &[Line]) -> Result<Parts, Vec<u64>> {
        let own = |place| cart.holds(place).min(self.unsold(place)).max(0);
        let (mut parts, mut sold_out) = (Parts::new(), Vec::new());
        for line in lines {
            match line.fill(own).or_else(|| line.fill(|place| own(place) + self.available(place))) {
                Some(filled) => parts.extend(filled),
                None => sold_out.push(line.item),
            }
        }
        if sold_out.is_empty() { Ok(parts) } else { Err(sold_out) }
    }

    /// Gives the keys that were revoked, newest first.
    pub fn set(&mut self, place: Place, on_hand: i64, force: bool) -> Vec<String> {
        self.stock.insert(place, Stock { on_hand, sold_since_counted: false });
        let (mut room, mut revoked) = (self.unsold(place), Vec::new());
        for cart in self.carts.iter_mut().filter(|cart| force && cart.holds(place) > 0) {
            if cart.holds(place) <= room {
                room -= cart.holds(place);
            } else {
                cart.state = "revoked";
                revoked.insert(0, cart.key.clone());
            }
        }
        revoked
    }

    /// Panics unless each unit was on the shelf.
    pub fn take_off_shelf(&mut self, parts: &Parts) {
        for &(place, units) in parts {
            let stock = self.stock.entry(place).or_default();
            assert!(stock.on_hand >= units, "oversold at {place:?}");
            *stock = Stock { on_hand: stock.on_hand - units, sold_since_counted: true };
        }
    }
}
