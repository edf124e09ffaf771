//! A point query through the tagging pool, through sqlx's pool, and on a bare connection.
//!
//! sqlx's pool pings after each query and ours does not, which would hide what a tag costs.

use std::time::Instant;

use holdtime_engine::tagging::Tag;
use sqlx::mysql::MySqlPoolOptions;
use sqlx::{Connection, Executor, MySql, MySqlConnection};

use crate::rig::app;
use crate::servers::{Route, Servers};
use crate::stock::{ITEMS, Stock};
use crate::targets::at_most;

/// Each has new connections, since MySQL's threads differ by more than tagging costs.
const ROUNDS: usize = 41;
const TURNS: usize = 20;
const QUERIES_PER_TURN: usize = 50;

/// Gives its seconds.
async fn query<'c>(on: impl Executor<'c, Database = MySql>) -> f64 {
    const SELECT: &str = "SELECT balance FROM reservation_stock \
        WHERE shop_id = 1 AND inventory_item_id = ? AND inventory_group_id = 1";
    let start = Instant::now();
    let query = sqlx::query_scalar::<_, i64>(SELECT).bind(fastrand::u64(..ITEMS));
    assert!(query.fetch_one(on).await.unwrap() > 0);
    start.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub async fn run(servers: &Servers) {
    let shop = servers.open(Route::Direct).await;
    Stock::Catalogue.load(&shop.db, false).await;
    let url = shop.url.clone();
    // On a worker, as an application's requests are.
    let rounds = tokio::spawn(Tag::from_static("checkout_completion").scope(async move {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let plain = MySqlPoolOptions::new().max_connections(1).test_before_acquire(false);
            let plain = plain.connect(&url).await.unwrap();
            let tagged = app().max_connections(1).connect(&url).await.unwrap();
            let mut bare = MySqlConnection::connect(&url).await.unwrap();
            let mut times = [Vec::new(), Vec::new(), Vec::new()];
            for way in (0..times.len()).cycle().take(TURNS * times.len()) {
                for _ in 0..QUERIES_PER_TURN {
                    times[way].push(match way {
                        0 => query(&tagged).await,
                        1 => query(&plain).await,
                        _ => query(&mut bare).await,
                    });
                }
            }
            let _ = tokio::join!(plain.close(), tagged.close(), bare.close());
            rounds.push(times.map(median));
        }
        rounds
    }));
    let rounds = rounds.await.unwrap();
    let of = |figure: fn(&[f64; 3]) -> f64| median(rounds.iter().map(figure).collect());
    let [tagged, plain, bare] = [of(|it| it[0]), of(|it| it[1]), of(|it| it[2])].map(|it| it * 1e6);
    println!("\nA point query, direct");
    println!("  tagged {tagged:.1} µs, sqlx's pool {plain:.1} µs, a bare connection {bare:.1} µs");
    at_most("tagged / sqlx's pool", of(|[tagged, plain, _]| tagged / plain), 1.02);
    at_most("tagged / a bare connection", of(|[tagged, _, bare]| tagged / bare), 1.02);
    shop.close().await;
}
