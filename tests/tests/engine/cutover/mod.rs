//! The cut-over, on a real Redis and a real MySQL.

mod commands;
mod data_loss;
mod differences;
mod follower;
mod kill;
mod layout;
mod legacy;
mod modes;
mod own_store;
mod owner;
mod rules;
mod stored;
mod window;

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use holdtime_engine::inventory::cutover::*;
use holdtime_engine::inventory::*;

use crate::rig::*;

/// As the commands name a pod that comes from options.
const POD: &str = "default";

/// No soak, and patience for a busy machine.
fn patient() -> OperatorOptions {
    let mut options = OperatorOptions::default();
    (options.soak, options.max_pause) = (Duration::ZERO, Duration::from_secs(30));
    options
}

pub fn operator(mysql: &str, redis: &str) -> Operator {
    Operator::new(mysql, patient(), RedisStore::new(redis, POD).unwrap()).unwrap()
}

/// What the manual says: while the pod is not ready, reconcile and try again.
pub async fn step(operator: &Operator, mode: Mode) {
    let start = Instant::now();
    while let Err(error) = operator.set_mode(mode, false).await {
        let reconciled = operator.reconcile().await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        assert!(start.elapsed() < Duration::from_secs(600), "{mode}: {error}\n{reconciled:#?}");
    }
}

pub async fn reconcile_until_clean(operator: &Operator) {
    let start = Instant::now();
    loop {
        match operator.reconcile().await {
            Ok(report) if report.is_clean() => return,
            other => assert!(start.elapsed() < Duration::from_secs(600), "{other:#?}"),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Runs an operator's work under load. If a busy machine cannot do both, it has the callers rest.
pub async fn under_load(resting: &AtomicBool, work: impl Future<Output = ()>) {
    let mut work = std::pin::pin!(work);
    if tokio::time::timeout(Duration::from_secs(15), &mut work).await.is_err() {
        eprintln!("the callers rest");
        resting.store(true, Ordering::Relaxed);
        work.await;
        resting.store(false, Ordering::Relaxed);
    }
}

pub async fn advance(operator: &Operator, to: Mode) {
    for mode in [Mode::Redis, Mode::Shadow, Mode::Mirror, Mode::MySql] {
        if mode <= to {
            step(operator, mode).await;
        }
    }
}

/// Waits until every write so far has reached the follower, and finds the stores equal.
async fn assert_equal(operator: &Operator) {
    let found = operator.compare().await.unwrap();
    assert!(found.is_clean() && found.differences.is_empty() && found.items > 0, "{found:#?}");
}

#[track_caller]
fn reasons<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    match result {
        Err(Error::NotReady(reasons)) => reasons.join("; "),
        other => panic!("it was ready: {other:?}"),
    }
}

/// A pod with one engine, which reaches each store through a relay. The operator goes direct.
struct Pod {
    shop: Shop,
    redis: Redis,
    to_mysql: Relay,
    to_redis: Relay,
    operator: Operator,
}

impl Deref for Pod {
    type Target = Shop;

    fn deref(&self) -> &Shop {
        &self.shop
    }
}

impl Pod {
    async fn in_mode(mode: Mode) -> Self {
        Self::with(mode, |_| ()).await
    }

    async fn with(mode: Mode, change: impl FnOnce(&mut Options)) -> Self {
        let (db, redis, mut options) = (Database::migrated().await, Redis::new(), manual());
        change(&mut options);
        let (to_mysql, to_redis) = (Relay::to(&db.url).await, Relay::to(&redis.url()).await);
        let operator = operator(&db.url, &redis.url());
        advance(&operator, mode).await;
        let store = RedisStore::new(&to_redis.url, POD).unwrap();
        let shop = Shop::of(Inventory::with_legacy(&to_mysql.url, options, store).unwrap(), db);
        refusal(shop.lookup(SHOP, "first").await);
        Self { shop, redis, to_mysql, to_redis, operator }
    }

    /// Another engine process.
    async fn serve(&self, redis_url: &str) -> Service {
        self.serve_at(&self.db.url, redis_url).await
    }

    async fn serve_at(&self, mysql_url: &str, redis_url: &str) -> Service {
        let mut command = engine(mysql_url, &["serve", "--listen", "127.0.0.1:0"]);
        Service::from(command.args(["--redis-url", redis_url, "--timeout", "2min"])).await
    }

    /// In place of the one that was closed.
    async fn with_a_new_engine(self) -> Self {
        let store = RedisStore::new(&self.to_redis.url, POD).unwrap();
        let engine = Inventory::with_legacy(&self.to_mysql.url, manual(), store).unwrap();
        Self { shop: Shop::of(engine, self.shop.db), ..self }
    }

    async fn operator_without_mysql(&self) -> Operator {
        operator(&self.url_without_mysql().await, &self.redis.url())
    }

    /// Of a relay that has ended, and so hangs up on each connection.
    async fn url_without_mysql(&self) -> String {
        let relay = Relay::to(&self.db.url).await;
        relay.stall();
        relay.url
    }

    /// Waits until the follower, if there is one, has taken every write with no repair.
    async fn until_copied(&self) {
        if self.operator.status().await.unwrap().mode != Mode::Redis {
            assert_equal(&self.operator).await;
        }
    }

    async fn until_serving(&self) {
        eventually("it serves", async || self.availability(SHOP, &[ItemId(1)]).await.is_ok()).await;
    }

    async fn buy(&self, key: &str, item: u64, quantity: u32) {
        self.hold(key, item, quantity).await.unwrap();
        self.claim(SHOP, key, key, Claim::all()).await.unwrap();
    }

    /// Reservations in Redis and in MySQL.
    async fn stored(&self) -> (usize, i64) {
        let keys: Vec<String> = self.redis.run(&["KEYS", "holdtime:default:record:reservation:*"]);
        (keys.len(), self.db.count("reservation_records").await)
    }

    /// Of item 1 at location 1, in Redis and in MySQL, if it has no claims.
    async fn on_hand(&self) -> [u64; 2] {
        let in_redis = self.redis.run(&["HGET", "holdtime:default:item:1:1", "on_hand:1"]);
        [in_redis, self.db.number("SELECT balance FROM reservation_stock").await as u64]
    }

    /// Waits until the status has this among its reasons.
    async fn until_reason(&self, text: &str) {
        eventually(text, async || {
            self.operator.status().await.unwrap().reasons.iter().any(|it| it.contains(text))
        })
        .await;
    }
}
