//! A point query through the tagging pool, and through a plain sqlx pool.

use std::time::Instant;

use holdtime_engine::tagging::Tag;
use sqlx::mysql::MySqlPoolOptions;
use sqlx::{Executor, MySql};

use crate::rig::app;
use crate::servers::{Route, Servers};
use crate::stock::{ITEMS, Stock};
use crate::targets::at_most;

/// Each has new connections, since MySQL's threads differ by more than tagging costs.
const ROUNDS: usize = 101;
const TURNS: usize = 20;
const QUERIES_PER_TURN: usize = 50;

async fn turn<'c>(pool: impl Executor<'c, Database = MySql> + Copy, times: &mut Vec<f64>) {
    const SELECT: &str = "SELECT balance FROM reservation_stock \
        WHERE shop_id = 1 AND inventory_item_id = ? AND inventory_group_id = 1";
    for _ in 0..QUERIES_PER_TURN {
        let start = Instant::now();
        let query = sqlx::query_scalar::<_, i64>(SELECT).bind(fastrand::u64(..ITEMS));
        assert!(query.fetch_one(pool).await.unwrap() > 0);
        times.push(start.elapsed().as_secs_f64());
    }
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
            let (mut plain_times, mut tagged_times) = (Vec::new(), Vec::new());
            for _ in 0..TURNS {
                turn(&plain, &mut plain_times).await;
                turn(&tagged, &mut tagged_times).await;
            }
            tokio::join!(plain.close(), tagged.close());
            rounds.push((median(plain_times), median(tagged_times)));
        }
        rounds
    }));
    let rounds = rounds.await.unwrap();
    let of = |figure: fn(&(f64, f64)) -> f64| median(rounds.iter().map(figure).collect());
    println!("\nA point query, direct");
    println!("  plain {:.1} µs, tagged {:.1} µs", of(|it| it.0) * 1e6, of(|it| it.1) * 1e6);
    at_most("tagged / plain", of(|(plain, tagged)| tagged / plain), 1.02);
    shop.close().await;
}
