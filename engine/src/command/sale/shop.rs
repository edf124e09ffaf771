//! One run's items and keys, and the engine that keeps them: in this process, or over HTTP.

use std::time::Duration;

use serde_json::json;

use super::failure::Failure;
use super::remote::Remote;
use super::schedule::Pick;
use crate::inventory::{
    Claim, Claimed, Inventory, ItemId, Line, LocationId, Reservation, ShopId, StockChange,
    StockChanged,
};
use crate::tagging::Transaction;

const LOCATION: LocationId = LocationId(1);
/// Item ids are from here to 2⁵³: far from real ones, and still exact in JavaScript.
const FIRST_ITEM: u64 = 1 << 52;
const PRODUCT_BITS: u32 = 8;

pub(super) enum Engine {
    Local(Inventory),
    Remote(Box<Remote>),
}

pub(super) struct Shop {
    pub(super) engine: Engine,
    pub(super) id: ShopId,
    /// Random whatever the seed, so that no two runs share an item, a key or a row.
    pub(super) run: u64,
    hold: Duration,
}

impl Shop {
    pub(super) fn new(engine: Engine, id: ShopId, hold: Duration) -> Self {
        Self { engine, id, run: fastrand::u64(..FIRST_ITEM >> PRODUCT_BITS), hold }
    }

    pub(super) fn item(&self, product: u32) -> ItemId {
        ItemId(FIRST_ITEM + (self.run << PRODUCT_BITS) + u64::from(product))
    }

    fn key(&self, name: impl std::fmt::Display) -> String {
        format!("sale-{}-{name}", self.run)
    }

    /// It revokes the holds that no longer fit.
    pub(super) async fn set_stock(&self, product: u32, on_hand: u64) -> Result<(), Failure> {
        let (item, key) = (self.item(product), self.key(format!("set-{product}-{on_hand}")));
        let _: StockChanged = match &self.engine {
            Engine::Local(inventory) => {
                let change = StockChange::set(item, LOCATION, on_hand).overwrite().force();
                inventory.change_stock(self.id, &key, change).await?
            }
            Engine::Remote(remote) => {
                let body = json!({
                    "key": key, "item": item, "location": LOCATION, "on_hand": on_hand,
                    "overwrite": true, "force": true,
                });
                remote.post(self.id, "stock/set", body).await?
            }
        };
        Ok(())
    }

    /// The units on hand, once in a run. It adjusts by 0, since availability may be a replica's.
    pub(super) async fn count(&self, product: u32) -> Result<u64, Failure> {
        let (item, key) = (self.item(product), self.key(format!("count-{product}")));
        let counted: StockChanged = match &self.engine {
            Engine::Local(inventory) => {
                inventory
                    .change_stock(self.id, &key, StockChange::adjust(item, LOCATION, 0))
                    .await?
            }
            Engine::Remote(remote) => {
                let body = json!({"key": key, "item": item, "location": LOCATION, "delta": 0});
                remote.post(self.id, "stock/adjust", body).await?
            }
        };
        Ok(counted.level.on_hand)
    }

    pub(super) async fn reserve(&self, buyer: u64, basket: &[Pick]) -> Result<(), Failure> {
        let lines = basket.iter().map(|pick| (self.item(pick.product), pick.quantity));
        let key = self.key(buyer);
        let _: Reservation = match &self.engine {
            Engine::Local(inventory) => {
                let lines: Vec<_> =
                    lines.map(|(item, quantity)| Line::new(item, quantity, [LOCATION])).collect();
                inventory.reserve(self.id, &key, &lines, self.hold).await?
            }
            Engine::Remote(remote) => {
                let line =
                    |(item, n)| json!({"item": item, "quantity": n, "locations": [LOCATION]});
                let (lines, ttl) = (lines.map(line).collect::<Vec<_>>(), self.hold.as_secs_f64());
                let body = json!({"key": key, "lines": lines, "ttl_seconds": ttl});
                remote.post(self.id, "reservations", body).await?
            }
        };
        Ok(())
    }

    pub(super) async fn claim(&self, buyer: u64) -> Result<(), Failure> {
        let key = self.key(buyer);
        let _: Reservation = match &self.engine {
            Engine::Local(inventory) => inventory.claim(self.id, &key, &key, Claim::all()).await?,
            Engine::Remote(remote) => {
                let path = format!("reservations/{key}/claim");
                remote.post(self.id, &path, json!({"key": key})).await?
            }
        };
        Ok(())
    }

    pub(super) async fn claim_in(
        &self,
        inventory: &Inventory,
        tx: &mut Transaction<'_>,
        buyer: u64,
    ) -> Result<Claimed, Failure> {
        let key = self.key(buyer);
        Ok(inventory.claim_in(tx, self.id, &key, &key, Claim::all()).await?)
    }

    pub(super) async fn release(&self, buyer: u64) -> Result<(), Failure> {
        let key = self.key(buyer);
        let _: Reservation = match &self.engine {
            Engine::Local(inventory) => inventory.release(self.id, &key, &key).await?,
            Engine::Remote(remote) => {
                let path = format!("reservations/{key}/release");
                remote.post(self.id, &path, json!({"key": key})).await?
            }
        };
        Ok(())
    }
}
