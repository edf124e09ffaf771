//! A seeded random workload against a model, while connections, engines and MySQL are killed.
//!
//! The seed fixes the requests and the order of the faults, but not where a fault lands.
//! `HOLDTIME_TEST_SEED` tries another.

mod cutover;
mod merchant;
mod model;
mod round_trip;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use fastrand::Rng;
use holdtime_engine::inventory::migrate;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::task::{JoinSet, block_in_place};

use self::merchant::Merchant;
use crate::rig::*;

const HOT_SHOP: u64 = 1;
/// It arrives before each fault, and is about what the crowd buys until the next.
const DELIVERY: i64 = 15;
const ANSWERS_BETWEEN_FAULTS: u64 = 200;

/// Two engine processes, as a caller that follows the manual uses them.
#[derive(Clone, Default)]
pub struct Fleet(Arc<FleetState>);

#[derive(Default)]
struct FleetState {
    clients: RwLock<Vec<Client>>,
    turn: AtomicU64,
    answered: AtomicU64,
    repeated: AtomicU64,
    stopping: AtomicBool,
    resting: AtomicBool,
}

impl Fleet {
    async fn get(&self, shop: u64, path: &str) -> Reply {
        self.send(|client| client.request(Method::GET, &format!("/v1/shops/{shop}/{path}"))).await
    }

    async fn post(&self, shop: u64, path: &str, body: &Value) -> Reply {
        self.send(|client| client.json(&format!("/v1/shops/{shop}/{path}"), body)).await
    }

    /// Sends the same request until there is an answer.
    async fn send(&self, request: impl Fn(&Client) -> RequestBuilder) -> Reply {
        while self.0.resting.load(Relaxed) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let start = Instant::now();
        loop {
            let turn = self.0.turn.fetch_add(1, Relaxed) as usize;
            let attempt = request(&self.0.clients.read().unwrap()[turn % 2]);
            match Reply::to(attempt).await {
                Ok(reply) if reply.status != 503 => {
                    self.0.answered.fetch_add(1, Relaxed);
                    return reply;
                }
                other => assert!(start.elapsed() < Duration::from_secs(300), "{other:?}"),
            }
            self.0.repeated.fetch_add(1, Relaxed);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn point_at(&self, services: &[Service]) {
        *self.0.clients.write().unwrap() = services.iter().map(|it| it.client.clone()).collect();
    }

    fn is_running(&self) -> bool {
        !self.0.stopping.load(Relaxed)
    }
}

/// One of a crowd on one item. Gives the units that it was told it had bought.
async fn buyer(fleet: Fleet, name: u32, mut random: Rng) -> i64 {
    let mut bought = 0;
    for round in (0..).take_while(|_| fleet.is_running()) {
        let (key, quantity) = (format!("{name}-{round}"), random.i64(1..=3));
        let lines = json!([{"item": 1, "quantity": quantity, "locations": [1]}]);
        let (ending, ttl_seconds) = match random.u32(..4) {
            0 => ("claim", 3600.0),
            1 => ("claim", 0.01),
            _ => ("release", 3600.0),
        };
        let cart = json!({"key": key, "lines": lines, "ttl_seconds": ttl_seconds});
        let reply = fleet.post(HOT_SHOP, "reservations", &cart).await;
        if reply.gist() == (409, "sold_out")
            || reply.gist() == (409, "expired") && ttl_seconds < 1.0
        {
            continue;
        }
        assert_eq!(reply.status, 200, "{reply:?}");
        let path = format!("reservations/{key}/{ending}");
        match fleet.post(HOT_SHOP, &path, &json!({"key": key})).await.gist() {
            (200, "claimed") => bought += quantity,
            (200, "released") => {}
            (409, "expired") if ttl_seconds < 1.0 => {}
            other => panic!("{key} was acknowledged, and then {other:?}"),
        }
    }
    bought
}

/// Buyers of one item, and merchants with a shop each.
struct Crowd {
    fleet: Fleet,
    tasks: JoinSet<i64>,
    delivered: i64,
}

impl Crowd {
    /// For a cut-over.
    fn start(services: &[Service], random: &mut Rng) -> Self {
        Self::start_with(services, random, false)
    }

    fn start_with(services: &[Service], random: &mut Rng, mysql_alone: bool) -> Self {
        let (fleet, mut tasks) = (Fleet::default(), JoinSet::new());
        fleet.point_at(services);
        for name in 0..6 {
            tasks.spawn(buyer(fleet.clone(), name, random.fork()));
            let mut merchant =
                Merchant::new(fleet.clone(), 10 + u64::from(name), random.fork(), mysql_alone);
            let fleet = fleet.clone();
            tasks.spawn(async move {
                while fleet.is_running() {
                    merchant.step().await;
                }
                merchant.finish().await;
                0
            });
        }
        Self { fleet, tasks, delivered: 0 }
    }

    /// Waits for some answers, and then delivers more of the hot item.
    async fn go_on(&mut self) {
        let due = self.fleet.0.answered.load(Relaxed) + ANSWERS_BETWEEN_FAULTS;
        eventually("the workload goes on", async || {
            assert!(self.tasks.try_join_next().is_none(), "a caller got a wrong answer");
            self.fleet.0.answered.load(Relaxed) >= due
        })
        .await;
        self.delivered += DELIVERY;
        let key = self.delivered.to_string();
        let delivery = json!({"key": key, "item": 1, "location": 1, "delta": DELIVERY});
        assert_eq!(self.fleet.post(HOT_SHOP, "stock/adjust", &delivery).await.status, 200);
    }

    /// Checks that what was delivered and not bought is left, and that the books balance.
    async fn finish(self, db: &Database) {
        let Self { fleet, tasks, delivered } = self;
        fleet.0.stopping.store(true, Relaxed);
        let left = delivered - tasks.join_all().await.iter().sum::<i64>();
        let levels = fleet.get(HOT_SHOP, "availability?items=1").await.body;
        assert_eq!(levels["levels"][0]["on_hand"], left);
        assert_eq!(levels["levels"][0]["available"], left);
        assert!(left < delivered, "nothing was bought");
        let (status, text) = outcome(engine(&db.url, &["audit"])).await;
        assert_eq!(status, 0, "{text}");
        eprintln!("{} answers, {left} of {delivered} left", fleet.0.answered.load(Relaxed));
        let states = "SELECT DISTINCT state FROM reservation_records ORDER BY state";
        assert_eq!(db.column(states).await, ["held", "claimed", "released", "expired", "revoked"]);
    }
}

fn seeded() -> Rng {
    Rng::with_seed(std::env::var("HOLDTIME_TEST_SEED").map_or(3306, |seed| seed.parse().unwrap()))
}

#[derive(Clone, Copy)]
enum Fault {
    Connections,
    Engine(usize),
    Mysqld,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_unit_is_oversold_or_lost_and_no_acknowledged_write_is_gone() {
    let mut random = seeded();
    let mut mysqld = Mysqld::new();
    let db = Database::on(&mysqld.url()).await;
    migrate(&db.url).await.unwrap();
    // A small pool, so that refills and orders larger than it are common.
    let start = async || Service::start(&db, &["--pool-cap", "6", "--timeout", "2min"]).await;
    let mut services = vec![start().await, start().await];
    let mut crowd = Crowd::start_with(&services, &mut random, true);
    let fleet = crowd.fleet.clone();

    let mut faults = vec![Fault::Connections; 10];
    faults.extend([0, 1, 0, 1].map(Fault::Engine).into_iter().chain([Fault::Mysqld; 2]));
    random.shuffle(&mut faults);
    let mut killed = 0;
    for fault in faults.into_iter().chain([Fault::Connections]) {
        crowd.go_on().await;
        match fault {
            Fault::Connections => killed += db.kill(|| random.u32(..4) > 0).await,
            Fault::Engine(index) => {
                drop(services.remove(index));
                services.insert(index, start().await);
                fleet.point_at(&services);
            }
            Fault::Mysqld => block_in_place(|| {
                mysqld.crash();
                mysqld.start();
            }),
        }
    }
    crowd.finish(&db).await;
    db.assert_running_totals().await;
    let reasons = db.column("SELECT DISTINCT reason FROM reservation_ledger ORDER BY reason").await;
    assert_eq!(reasons, ["set", "adjust", "claim", "ship", "cancel"]);
    assert!(killed > 0 && fleet.0.repeated.load(Relaxed) > 0, "the faults hit nothing");
}
