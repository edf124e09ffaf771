//! The library on a fresh database, with one shop.

use std::fmt::Debug;
use std::ops::Deref;
use std::time::Duration;

use futures_util::future::try_join_all;
use holdtime_engine::inventory::*;
use holdtime_engine::tagging::{PoolOptions, Tag};

use super::Database;

pub const SHOP: ShopId = ShopId(1);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const MOMENT: Duration = Duration::from_millis(1);

pub struct Shop {
    inventory: Inventory,
    pub db: Database,
}

impl Deref for Shop {
    type Target = Inventory;

    fn deref(&self) -> &Inventory {
        &self.inventory
    }
}

/// No background work, and patience for a busy machine.
pub fn manual() -> Options {
    let mut options = Options::default();
    (options.replenisher, options.sweeper) = (false, false);
    options.timeout = Duration::from_secs(120);
    options
}

pub fn line(item: u64, quantity: u32, locations: &[u64]) -> Line {
    Line::new(ItemId(item), quantity, locations.iter().copied().map(LocationId))
}

/// At location 1, whatever was sold.
pub fn set(item: u64, on_hand: u64) -> StockChange {
    StockChange::set(ItemId(item), LocationId(1), on_hand).overwrite()
}

/// An application's own pool.
pub fn app() -> PoolOptions {
    PoolOptions::new(Tag::from_static("app"))
}

/// Item, location, quantity and claimed.
pub fn parts(reservation: &Reservation) -> Vec<(u64, u64, u32, u32)> {
    let part = |part: &Allocation| (part.item.0, part.location.0, part.quantity, part.claimed);
    reservation.allocations.iter().map(part).collect()
}

#[track_caller]
pub fn refusal<T: Debug>(result: Result<T, Error>) -> Refusal {
    match result {
        Err(Error::Refused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}

/// Item, requested and available.
#[track_caller]
pub fn sold_out<T: Debug>(result: Result<T, Error>) -> Vec<(u64, u32, u32)> {
    let Refusal::SoldOut(lines) = refusal(result) else { panic!("not sold out") };
    lines.iter().map(|line| (line.item.0, line.requested, line.available)).collect()
}

impl Shop {
    pub async fn open() -> Self {
        Self::with(|_| ()).await
    }

    pub async fn with(change: impl FnOnce(&mut Options)) -> Self {
        let (db, mut options) = (Database::migrated().await, manual());
        change(&mut options);
        Self::of(Inventory::connect(&db.url, options).await.unwrap(), db)
    }

    pub fn of(inventory: Inventory, db: Database) -> Self {
        Self { inventory, db }
    }

    /// An engine that shares nothing with this one but the database.
    pub async fn twin(&self) -> Inventory {
        Inventory::connect(&self.db.url, manual()).await.unwrap()
    }

    pub async fn stock(&self, item: u64, location: u64, on_hand: u64) {
        let change = StockChange::set(ItemId(item), LocationId(location), on_hand).overwrite();
        self.change_stock(SHOP, &format!("set-{}", fastrand::u64(..)), change).await.unwrap();
    }

    /// At location 1, for an hour.
    pub async fn hold(&self, key: &str, item: u64, quantity: u32) -> Result<Reservation, Error> {
        self.reserve(SHOP, key, &[line(item, quantity, &[1])], HOUR).await
    }

    /// Makes a reservation that is overdue when this returns.
    pub async fn lapse(&self, key: &str, lines: &[Line]) {
        self.reserve(SHOP, key, lines, MOMENT).await.unwrap();
        self.until_expired(key).await;
    }

    pub async fn until_expired(&self, key: &str) {
        super::eventually("it expires", async || self.state(key).await == State::Expired).await;
    }

    pub async fn state(&self, key: &str) -> State {
        self.lookup(SHOP, key).await.unwrap().state
    }

    /// On hand and available, over all locations.
    pub async fn level(&self, item: u64) -> (u64, u64) {
        let levels = self.availability(SHOP, &[ItemId(item)]).await.unwrap().levels;
        levels.iter().fold((0, 0), |sum, level| (sum.0 + level.on_hand, sum.1 + level.available))
    }

    /// On hand, held, committed, available and shortfall, at the item's first location.
    pub async fn figures(&self, item: u64) -> [u64; 5] {
        let it = self.availability(SHOP, &[ItemId(item)]).await.unwrap().levels[0];
        [it.on_hand, it.held, it.committed, it.available, it.shortfall]
    }

    /// With a key that is the reservation's.
    pub async fn pay(&self, key: &str) -> Result<Reservation, Error> {
        self.claim(SHOP, key, key, Claim::all()).await
    }

    /// Makes holds of one unit of item 1, in the order of their keys' first four digits.
    pub async fn crowd(&self, hundreds: u32) {
        for group in 0..hundreds {
            let keys = Vec::from_iter((0..100).map(|n| format!("{group:04}-{n}")));
            try_join_all(keys.iter().map(|key| self.hold(key, 1, 1))).await.unwrap();
        }
    }

    pub async fn pooled(&self) -> i64 {
        self.db.count("reservation_units").await
    }

    pub async fn assert_sound(&self) {
        let audit = self.audit().await.unwrap();
        assert!(audit.stock_rows > 0 && audit.breach_count == 0, "{audit:#?}");
        self.db.assert_running_totals().await;
    }
}
