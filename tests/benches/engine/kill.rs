//! How soon after the kill switch every process sells again, while MySQL is down.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use holdtime_engine::inventory::cutover::{Mode, Operator, OperatorOptions, RedisStore};
use holdtime_engine::inventory::migrate;
use tokio::task::block_in_place;

use crate::rig::{Database, Mysqld, Redis, Service, engine, outcome};
use crate::targets::at_most;

const PROCESSES: usize = 4;
const ROUNDS: usize = 5;

pub async fn run() {
    println!("\nThe kill switch, with {PROCESSES} processes and MySQL killed");
    let (mut mysqld, redis) = (Mysqld::new(), Redis::new());
    let (db, url) = (Database::on(&mysqld.url()).await, redis.url());
    migrate(&db.url).await.unwrap();
    let mut options = OperatorOptions::default();
    options.soak = Duration::ZERO;
    let store = RedisStore::new(&url, "default").unwrap();
    let operator = Operator::new(&db.url, options, store).unwrap();
    let arguments = ["--redis-url", &url];
    let services = join_all((0..PROCESSES).map(|_| Service::start(&db, &arguments))).await;
    services[0].client.set(1, 1_000_000).await;
    operator.set_mode(Mode::Shadow, false).await.unwrap();

    let mut slowest = Duration::ZERO;
    for round in 0..ROUNDS {
        while operator.set_mode(Mode::Mirror, false).await.is_err() {
            let _ = operator.reconcile().await;
        }
        block_in_place(|| mysqld.crash());
        let start = Instant::now();
        let sold = services.iter().enumerate().map(async |(index, service)| {
            let key = format!("{round}-{index}");
            while service.client.reserve(&key, 1, 1).await.status != 200 {}
            start.elapsed()
        });
        let kill = outcome(engine(&db.url, &["cutover", "kill", "--redis-url", &url]));
        let (times, (status, text)) = tokio::join!(join_all(sold), kill);
        assert_eq!(status, 0, "{text}");
        let last = times.into_iter().max().unwrap();
        println!("  the last process sold after {} ms", last.as_millis());
        slowest = slowest.max(last);
        block_in_place(|| mysqld.start());
    }
    at_most("seconds from the command's start", slowest.as_secs_f64(), 1.0);
}
