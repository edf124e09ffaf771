//! Setting the stock of a new catalogue, in batches.

use std::time::Instant;

use holdtime_engine::inventory::{Inventory, Options};

use crate::rig::{SHOP, set};
use crate::servers::{Route, Servers};
use crate::setting;
use crate::targets::at_most;

const ITEMS: u64 = 5_000;
/// The most that a request may have.
const BATCH: usize = 1_000;

pub async fn run(servers: &Servers, route: Route) {
    println!("\nLoading {ITEMS} items, {route}");
    let changes = Vec::from_iter((0..ITEMS).map(|item| set(item, 500)));
    let mut slowest = 0.0_f64;
    for _ in 0..setting("ROUNDS", 3) {
        let shop = servers.open(route).await;
        let engine = Inventory::connect(&shop.url, Options::default()).await.unwrap();
        let start = Instant::now();
        for (number, batch) in changes.chunks(BATCH).enumerate() {
            engine.change_stock_batch(SHOP, &format!("load-{number}"), batch).await.unwrap();
        }
        let seconds = start.elapsed().as_secs_f64();
        assert_eq!(shop.db.count("reservation_stock WHERE balance = 500").await, ITEMS as i64);
        println!("  {seconds:.2} s, and {} pool rows", shop.db.count("reservation_units").await);
        slowest = slowest.max(seconds);
        engine.close().await;
        shop.close().await;
    }
    at_most("seconds, at the slowest", slowest, 3.0);
}
