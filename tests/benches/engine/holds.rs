//! Reading and refusing an item with many open holds, beside an item with none.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use holdtime_engine::inventory::{Inventory, ItemId, Options};

use crate::load::{self, Figures};
use crate::rig::{HOUR, SHOP, line, set, sold_out};
use crate::servers::{Route, Servers};
use crate::targets::at_most;

const HOLDS: u64 = 100_000;
const UNSOLD: u64 = 5_000;
/// Each item, and its open holds.
const ITEMS: [(u64, u64); 2] = [(1, 0), (2, HOLDS)];
const TURN: Duration = Duration::from_millis(150);
const TURNS: usize = 7;

pub async fn run(servers: &Servers, route: Route) {
    println!("\nAn item with {HOLDS} open holds and one with none, {route}");
    let shop = servers.open(route).await;
    let engine = Inventory::connect(&shop.url, Options::default()).await.unwrap();
    let leave_unsold = async |units: u64| {
        for (item, held) in ITEMS {
            let key = format!("{item}-{units}");
            engine.change_stock(SHOP, &key, set(item, held + units)).await.unwrap();
        }
    };
    leave_unsold(UNSOLD).await;
    for (item, held) in ITEMS {
        let hold = async |number| {
            let key = format!("{item}-{number}");
            engine.reserve(SHOP, &key, &[line(item, 1, &[1])], HOUR).await.unwrap();
        };
        stream::iter(0..held).for_each_concurrent(128, hold).await;
    }
    engine.replenish().await.unwrap();

    let read = |unsold: u64| {
        move |engine: Inventory, item| async move {
            let found = engine.availability(SHOP, &[ItemId(item)]).await.unwrap();
            assert_eq!(found.levels[0].available, unsold);
        }
    };
    let refuse = |engine: Inventory, item| async move {
        let key = format!("late-{}", fastrand::u64(..));
        sold_out(engine.reserve(SHOP, &key, &[line(item, 1, &[1])], HOUR).await);
    };
    compare(&engine, "a read", 1, read(UNSOLD)).await;
    compare(&engine, "100 readers", 100, read(UNSOLD)).await;
    leave_unsold(0).await;
    compare(&engine, "a read when sold out", 1, read(0)).await;
    compare(&engine, "a refusal", 1, refuse).await;
    compare(&engine, "100 who are refused", 100, refuse).await;
    engine.close().await;
    shop.close().await;
}

/// The items take turns, and each is judged by its median turn.
async fn compare<F: Future<Output = ()> + Send>(
    engine: &Inventory,
    what: &str,
    clients: usize,
    request: impl Fn(Inventory, u64) -> F + Copy + Send + 'static,
) {
    let mut turns = ITEMS.map(|_| Vec::new());
    for _ in 0..TURNS {
        for ((item, _), turns) in ITEMS.into_iter().zip(&mut turns) {
            let engine = engine.clone();
            let request = move |_| request(engine.clone(), item);
            turns.push(load::run(clients, 1, TURN, request).await.0.remove(0).figures());
        }
    }
    let [none, many] = turns.map(|mut turns: Vec<Figures>| {
        turns.sort_by(|a, b| a.p50.total_cmp(&b.p50));
        turns[turns.len() / 2]
    });
    let show = |it: Figures| format!("{:.2} ms (p99 {:.2})", it.p50 * 1e3, it.p99 * 1e3);
    let what = format!("{what}, {} / {} with none", show(many), show(none));
    at_most(&what, many.p50 / none.p50, 2.0);
}
