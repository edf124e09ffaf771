//! Random requests to a shop that no one else uses, so that the model knows every answer.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::Fleet;
use super::model::{Cart, Line, Model, Parts};
use crate::rig::{MOMENT, Reply};

pub struct Merchant {
    fleet: Fleet,
    shop: u64,
    random: Rng,
    /// If not, it keeps to what both stores of a cut-over can do.
    mysql_alone: bool,
    model: Model,
    keys: u32,
}

/// Each allocation's `field`, where it is not zero.
fn parts(reply: &Reply, field: &str) -> Parts {
    let part = |part: &Value| {
        let place = (part["item"].as_u64().unwrap(), part["location"].as_u64().unwrap());
        (place, part[field].as_i64().unwrap())
    };
    let allocations = reply.body["allocations"].as_array().unwrap_or_else(|| panic!("{reply:?}"));
    allocations.iter().map(part).filter(|part| part.1 > 0).collect()
}

#[track_caller]
fn assert_sold_out(reply: &Reply, items: &[u64]) {
    assert_eq!(reply.gist(), (409, "sold_out"), "{reply:?}");
    let lines = reply.body["lines"].as_array().unwrap().iter();
    assert_eq!(lines.map(|line| line["item"].as_u64().unwrap()).collect::<Vec<_>>(), items);
}

fn refusal(state: &str) -> (u16, &str) {
    match state {
        "claimed" => (409, "already_claimed"),
        "released" => (409, "already_released"),
        "cancelled" => (409, "already_cancelled"),
        _ => (409, state),
    }
}

impl Merchant {
    pub fn new(fleet: Fleet, shop: u64, random: Rng, mysql_alone: bool) -> Self {
        Self { fleet, shop, random, mysql_alone, model: Model::default(), keys: 0 }
    }

    pub async fn step(&mut self) {
        let carts = self.model.carts.len();
        let recent = self.random.usize(carts.saturating_sub(4)..carts.max(1));
        let kinds = if self.mysql_alone { 26 } else { 17 };
        match self.random.u32(..if carts == 0 { 9 } else { kinds }) {
            0..3 => self.change_stock().await,
            3..9 => self.reserve().await,
            9..13 => self.claim(recent).await,
            13 | 14 => self.settle(recent, "release", json!({}), "released").await,
            15 => self.settle(recent, "extend", json!({"ttl_seconds": 7200}), "held").await,
            16 => self.check_levels().await,
            17..20 => self.change(recent).await,
            20 | 21 => self.fulfil("ship").await,
            22 | 23 => self.fulfil("cancel").await,
            24 => self.batch().await,
            _ => self.check_lists().await,
        }
    }

    /// Every acknowledged write is there, and all that is left can be sold, and no more.
    pub async fn finish(mut self) {
        for cart in &self.model.carts {
            let reply = self.fleet.get(self.shop, &format!("reservations/{}", cart.key)).await;
            assert_eq!(reply.gist(), (200, cart.state), "{cart:?}");
            assert_eq!(parts(&reply, "quantity"), cart.parts, "{cart:?}");
        }
        self.check_levels().await;
        for place @ (item, location) in self.model.stock.clone().into_keys() {
            let line = |quantity| Line { item, quantity, locations: vec![location], split: false };
            let left = self.model.available(place);
            for quantity in [left + 1, left, 1].into_iter().filter(|&quantity| quantity > 0) {
                self.order(vec![line(quantity)], false).await;
            }
        }
    }

    async fn post(&mut self, path: &str, mut body: Value) -> Reply {
        self.keys += 1;
        body["key"] = json!(format!("k{}", self.keys));
        self.fleet.post(self.shop, path, &body).await
    }

    async fn change_stock(&mut self) {
        let place = (self.random.u64(1..=2), self.random.u64(1..=2));
        let on_hand = self.model.on_hand(place);
        let mut body = json!({"item": place.0, "location": place.1});
        let (path, target, is_stale) = if self.random.bool() {
            let (target, expected) = (self.random.i64(0..25), on_hand + self.random.i64(0..4) / 3);
            body["on_hand"] = json!(target);
            let is_stale = match self.random.u32(..if self.mysql_alone { 3 } else { 2 }) {
                0 => {
                    body["overwrite"] = json!(true);
                    false
                }
                1 => {
                    body["expected_on_hand"] = json!(expected);
                    expected != on_hand
                }
                _ => self.model.stock.get(&place).is_some_and(|it| it.sold_since_counted),
            };
            ("stock/set", target, is_stale)
        } else {
            let delta = self.random.i64(-8..12);
            body["delta"] = json!(delta);
            ("stock/adjust", on_hand + delta, false)
        };
        let force = self.random.bool() || !self.mysql_alone && target < self.model.held(place);
        body["force"] = json!(force);
        let reply = self.post(path, body).await;
        if is_stale || target < 0 {
            let code = if is_stale { "stale_count" } else { "below_zero" };
            return assert_eq!(reply.gist(), (409, code), "{reply:?}");
        }
        let revoked = self.model.set(place, target, force);
        assert_eq!(reply.body, json!({"level": self.model.level(place), "revoked": revoked}));
    }

    async fn batch(&mut self) {
        let deltas = [(2, 1), (1, 2), (1, 1)].map(|place| (place, self.random.i64(-3..9)));
        let change =
            |((item, location), delta)| json!({"item": item, "location": location, "delta": delta});
        let reply = self.post("stock/batch", json!({"changes": deltas.map(change)})).await;
        let targets = deltas.map(|(place, delta)| (place, self.model.on_hand(place) + delta));
        if targets.iter().any(|&(_, target)| target < 0) {
            return assert_eq!(reply.gist(), (409, "below_zero"), "{reply:?}");
        }
        let levels = targets.map(|(place, target)| {
            self.model.set(place, target, false);
            self.model.level(place)
        });
        assert_eq!(reply.body["levels"], json!(levels), "{reply:?}");
    }

    fn some_lines(&mut self) -> (Vec<Line>, Value) {
        let random = &mut self.random;
        let items = random.choice([vec![1], vec![2], vec![1, 2]]).unwrap();
        let line = |item| Line {
            item,
            quantity: random.i64(1..9),
            locations: random.choice([vec![1], vec![2], vec![1, 2], vec![2, 1]]).unwrap(),
            split: random.bool(),
        };
        let lines: Vec<Line> = items.into_iter().map(line).collect();
        let json = lines.iter().map(Line::json).collect();
        (lines, json)
    }

    async fn reserve(&mut self) {
        let ((lines, _), lapses) = (self.some_lines(), self.random.u32(..4) == 0);
        self.order(lines, lapses).await;
    }

    async fn order(&mut self, lines: Vec<Line>, lapses: bool) {
        let body = json!({
            "lines": lines.iter().rev().map(Line::json).collect::<Vec<_>>(),
            "ttl_seconds": if lapses { 0.001 } else { 3600.0 },
        });
        let reply = self.post("reservations", body).await;
        let planned = match self.model.plan(&Cart::default(), &lines) {
            Ok(planned) => planned,
            Err(items) => return assert_sold_out(&reply, &items),
        };
        // If the first answer was lost, the retry may have come too late.
        if !lapses || reply.gist() != (409, "expired") {
            assert_eq!(parts(&reply, "quantity"), planned, "{lines:?}");
        }
        let key = format!("k{}", self.keys);
        if lapses {
            tokio::time::sleep(2 * MOMENT).await;
        }
        let state = if lapses { "expired" } else { "held" };
        self.model.carts.push(Cart { key, state, lines, parts: planned, ..Cart::default() });
    }

    async fn change(&mut self, index: usize) {
        let (cart, (lines, json)) = (self.model.carts[index].clone(), self.some_lines());
        let reply =
            self.post(&format!("reservations/{}/change", cart.key), json!({"lines": json})).await;
        match (cart.state, self.model.plan(&cart, &lines)) {
            ("held", Ok(planned)) => {
                assert_eq!(parts(&reply, "quantity"), planned, "{cart:?} {lines:?}");
                self.model.carts[index] = Cart { lines, parts: planned, ..cart };
            }
            ("held", Err(items)) => assert_sold_out(&reply, &items),
            _ => assert_eq!(reply.gist(), refusal(cart.state), "{reply:?}"),
        }
    }

    async fn claim(&mut self, index: usize) {
        let cart = self.model.carts[index].clone();
        let (insists, unshipped) = (self.random.bool(), self.mysql_alone && self.random.bool());
        let mut body = json!({"or_from_free_stock": insists, "unshipped": unshipped});
        let mut lines = cart.lines.clone();
        if self.random.bool() {
            lines.truncate(self.random.usize(1..=2));
            lines.iter_mut().for_each(|line| line.quantity = self.random.i64(1..=line.quantity));
            let claimed = |line: &Line| json!({"item": line.item, "quantity": line.quantity});
            body["lines"] = lines.iter().map(claimed).collect();
        }
        let reply = self.post(&format!("reservations/{}/claim", cart.key), body).await;
        let may_claim = ["held", "expired", "revoked"].contains(&cart.state)
            || cart.state == "released" && insists;
        match self.model.plan(&cart, &lines) {
            Ok(planned) if cart.state == "held" => assert_eq!(parts(&reply, "claimed"), planned),
            Ok(_) if may_claim => {}
            Err(items) if cart.state == "held" || may_claim && insists => {
                return assert_sold_out(&reply, &items);
            }
            _ => {
                return assert_eq!(
                    reply.gist(),
                    refusal(&cart.state.replace("cancelled", "claimed")),
                    "{reply:?}"
                );
            }
        }
        // A late claim keeps its first locations unless a sweeper came first, so either will do.
        let claimed = parts(&reply, "claimed");
        let of = |item| claimed.iter().filter(move |part| part.0.0 == item).map(|part| part.1);
        for item in [1, 2] {
            let asked = lines.iter().find(|line| line.item == item).map_or(0, |line| line.quantity);
            assert_eq!(asked, of(item).sum::<i64>(), "{reply:?}");
        }
        for &(place, units) in claimed.iter().filter(|_| cart.state != "held") {
            assert!(self.model.available(place) >= units, "oversold at {place:?}");
        }
        let (committed, shipped) = if unshipped { (claimed, vec![]) } else { (vec![], claimed) };
        self.model.take_off_shelf(&shipped);
        let parts = parts(&reply, "quantity");
        self.model.carts[index] = Cart { state: "claimed", parts, committed, shipped, ..cart };
    }

    /// Ships or cancels a few units at one location, or all that are left.
    async fn fulfil(&mut self, verb: &str) {
        let claimed = self.model.carts.iter().enumerate().filter(|(_, it)| it.state == "claimed");
        let latest = Vec::from_iter(claimed.rev().take(3).map(|(index, it)| (index, it.clone())));
        let Some((index, mut cart)) = self.random.choice(latest) else { return };
        let mut asked = [cart.committed.clone(), cart.shipped.clone()].concat();
        let mut body = json!({});
        if self.random.bool() {
            let (place, units) = self.random.choice(asked).unwrap();
            asked = vec![(place, self.random.i64(1..=units))];
            body["lines"] = json!([{"item": place.0, "location": place.1, "quantity": asked[0].1}]);
        } else if verb == "ship" {
            asked = cart.committed.clone();
        }
        let reply = self.post(&format!("reservations/{}/{verb}", cart.key), body).await;

        let from_shelf = remove(&mut cart.committed, &mut asked);
        if verb == "cancel" {
            for (place, units) in remove(&mut cart.shipped, &mut asked) {
                self.model.stock.entry(place).or_default().on_hand += units;
            }
            if cart.committed.is_empty() && cart.shipped.is_empty() {
                cart.state = "cancelled";
            }
        } else if from_shelf.is_empty() || !asked.is_empty() {
            return assert_eq!(reply.gist(), (409, "already_shipped"), "{reply:?}");
        } else if from_shelf.iter().any(|&(place, units)| self.model.on_hand(place) < units) {
            return assert_eq!(reply.gist(), (409, "below_zero"), "{reply:?}");
        } else {
            self.model.take_off_shelf(&from_shelf);
            cart.shipped.extend(from_shelf);
        }
        assert_eq!(reply.gist(), (200, cart.state), "{reply:?}");
        assert_eq!(parts(&reply, "committed"), cart.committed, "{reply:?}");
        self.model.carts[index] = cart;
    }

    async fn settle(&mut self, index: usize, verb: &str, body: Value, becomes: &'static str) {
        let path = format!("reservations/{}/{verb}", self.model.carts[index].key);
        let reply = self.post(&path, body).await;
        let cart = &mut self.model.carts[index];
        if cart.state == "held" {
            cart.state = becomes;
            assert_eq!(reply.gist(), (200, becomes), "{reply:?}");
        } else {
            assert_eq!(reply.gist(), refusal(cart.state), "{reply:?}");
        }
    }

    async fn check_levels(&self) {
        let expected: Value =
            self.model.stock.keys().map(|&place| self.model.level(place)).collect();
        let reply = self.fleet.get(self.shop, "availability?items=1,2").await;
        assert_eq!(reply.body["levels"], expected);
    }

    async fn check_lists(&self) {
        let held = self.fleet.get(self.shop, "reservations?item=1&limit=500").await.body;
        let held =
            held["reservations"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap());
        let has_item = |cart: &&Cart| cart.state == "held" && cart.lines[0].item == 1;
        let expected = self.model.carts.iter().filter(has_item).map(|cart| &*cart.key);
        assert_eq!(BTreeSet::from_iter(held), BTreeSet::from_iter(expected));

        let ledger = self.fleet.get(self.shop, "ledger?item=1&location=1&limit=500").await.body;
        let deltas =
            ledger["entries"].as_array().unwrap().iter().map(|it| it["delta"].as_i64().unwrap());
        assert!(ledger["next"].is_string() || deltas.sum::<i64>() == self.model.on_hand((1, 1)));
    }
}

/// Takes what it can of `asked` out of both lists, and gives it.
fn remove(from: &mut Parts, asked: &mut Parts) -> Parts {
    let mut removed = Parts::new();
    for (place, units) in from.iter_mut() {
        for (_, wanted) in asked.iter_mut().filter(|part| part.0 == *place) {
            let taken = (*units).min(*wanted);
            (*units, *wanted) = (*units - taken, *wanted - taken);
            removed.push((*place, taken));
        }
    }
    for parts in [from, asked, &mut removed] {
        parts.retain(|part| part.1 > 0);
    }
    removed
}
