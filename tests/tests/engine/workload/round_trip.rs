//! A whole cut-over, forth and back, under faults, with the books kept outside the engine.
//!
//! Processes are killed and cut off from either store, MySQL is killed, and Redis goes back in
//! time. With `proxysql` on PATH, every statement of the engine goes through it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use holdtime_engine::inventory::cutover::{Mode, Operator};
use holdtime_engine::inventory::migrate;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::sleep;

use super::seeded;
use crate::cutover::{operator, reconcile_until_clean, step, under_load};
use crate::rig::*;

/// Buyers want more of it than arrives.
const SCARCE: u64 = 1;
/// No one buys it, and its stock goes up and down.
const RECOUNTED: u64 = 2;
const DELIVERY: i64 = 6;
const PAUSE: Duration = Duration::from_millis(100);

/// What the callers were told.
#[derive(Default)]
struct Books {
    clients: Vec<Client>,
    stopping: bool,
    /// Counted before it is sent, so that no sale can come first.
    delivered: i64,
    sold: i64,
    sales: BTreeSet<String>,
    turned_away: BTreeSet<String>,
    recounted: i64,
    failures: u64,
}

#[derive(Clone, Default)]
struct Callers {
    books: Arc<Mutex<Books>>,
    resting: Arc<AtomicBool>,
}

impl Callers {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// Sends the same request to one process after another until there is an answer.
    async fn post(&self, path: &str, body: Value, random: &mut Rng) -> Reply {
        for attempt in 1..1000 {
            let client = random.choice(&self.books().clients).unwrap().clone();
            let request = client.json(&format!("/v1/shops/1/{path}"), &body);
            match Reply::to(request.timeout(Duration::from_millis(500) * attempt)).await {
                Ok(reply) if reply.status != 503 => return reply,
                _ => self.books().failures += 1,
            }
            sleep(PAUSE * attempt.min(3)).await;
        }
        panic!("no answer to {path}");
    }

    async fn go_on(&self) -> bool {
        while self.resting.load(Ordering::Relaxed) {
            sleep(PAUSE).await;
        }
        !self.books().stopping
    }

    async fn buy(self, name: u32, mut random: Rng) {
        for round in 0.. {
            if !self.go_on().await {
                break;
            }
            let (key, quantity) = (format!("{name}-{round}"), random.i64(1..=2));
            let lines = json!([{"item": SCARCE, "quantity": quantity, "locations": [1]}]);
            let cart = json!({"key": key, "lines": lines, "ttl_seconds": 3600});
            let reply = self.post("reservations", cart, &mut random).await;
            if reply.gist() == (409, "sold_out") {
                self.books().turned_away.insert(key);
                sleep(PAUSE).await;
                continue;
            }
            assert_eq!(reply.gist(), (200, "held"), "{reply:?}");
            let (verb, state) =
                [("release", "released"), ("claim", "claimed")][random.usize(..4).min(1)];
            let path = format!("reservations/{key}/{verb}");
            let reply = self.post(&path, json!({"key": key}), &mut random).await;
            assert_eq!(reply.gist(), (200, state), "{key} was held, and then {reply:?}");
            if state == "claimed" {
                let mut books = self.books();
                books.sold += quantity;
                books.sales.insert(key);
                assert!(books.sold <= books.delivered, "oversold");
            }
        }
    }

    async fn supply(self, mut random: Rng) {
        for round in 0.. {
            if !self.go_on().await {
                break;
            }
            let change = random.i64(-self.books().recounted.min(9)..10);
            self.books().delivered += DELIVERY;
            self.books().recounted += change;
            for (item, delta) in [(SCARCE, DELIVERY), (RECOUNTED, change)] {
                let key = format!("{item}-{round}");
                let body = json!({"key": key, "item": item, "location": 1, "delta": delta});
                let reply = self.post("stock/adjust", body, &mut random).await;
                assert_eq!(reply.status, 200, "{reply:?}");
            }
            // On a busy machine the follower would otherwise fall behind for good.
            sleep(PAUSE * (1 + self.backlog().await / 4).min(40)).await;
        }
    }

    async fn backlog(&self) -> u32 {
        let (clients, mut sum) = (self.books().clients.clone(), 0);
        for client in clients {
            let Ok(reply) = Reply::to(client.request(Method::GET, "/metrics")).await else {
                continue;
            };
            let line =
                reply.text.lines().find(|it| it.starts_with("holdtime_engine_cutover_backlog"));
            sum += line.and_then(|it| it.rsplit(' ').next()?.parse().ok()).unwrap_or(0);
        }
        sum
    }
}

/// An engine process, which reaches each store through a relay of its own.
struct Process {
    service: Service,
    to_mysql: Relay,
    to_redis: Relay,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// A process is cut off from the follower, sells on, and is killed.
    Death,
    /// A process is cut off from Redis.
    Partition,
    MysqlCrash,
    RedisGoesBack,
}

struct Site {
    mysqld: Mysqld,
    redis: Redis,
    /// MySQL's, or that of the proxy before it.
    url: String,
    operator: Operator,
    processes: Vec<Process>,
    callers: Callers,
    tasks: JoinSet<()>,
    random: Rng,
}

async fn serve(url: &str, redis: &[&str]) -> Service {
    Service::from(engine(url, &["serve", "--listen", "127.0.0.1:0", "--pool-cap", "6"]).args(redis))
        .await
}

impl Site {
    async fn start_process(&mut self) {
        let (to_mysql, to_redis) = (Relay::to(&self.url).await, Relay::to(&self.redis.url()).await);
        let service = serve(&to_mysql.url, &["--redis-url", &to_redis.url]).await;
        eventually("it is ready", async || service.client.get("/readyz").await.status == 200).await;
        self.callers.books().clients.push(service.client.clone());
        self.processes.push(Process { service, to_mysql, to_redis });
    }

    fn remove(&self, service: Service) {
        self.callers.books().clients.retain(|client| client.base != service.client.base);
    }

    async fn until(&mut self, what: &str, more: u64, count: fn(&Books) -> u64) {
        let due = count(&self.callers.books()) + more;
        eventually(what, async || {
            assert!(self.tasks.try_join_next().is_none(), "a caller got a wrong answer");
            count(&self.callers.books()) >= due
        })
        .await;
    }

    async fn sell_some(&mut self) {
        self.until("more is sold", 6, |books| books.sales.len() as u64).await;
    }

    /// What the manual says of a kill switch that is refused while MySQL is up: run it again.
    async fn kill_switch(&self) {
        eventually("Redis decides", async || self.operator.kill(false).await.is_ok()).await;
    }

    /// In mode mirror each fault ends in the kill switch. Afterwards all is mended.
    async fn suffer(&mut self, mode: Mode, fault: Fault) {
        let victim = self.random.usize(..self.processes.len());
        match fault {
            Fault::Death => {
                let Process { to_mysql, to_redis, .. } = &self.processes[victim];
                if mode == Mode::Shadow { to_mysql } else { to_redis }.stall();
                self.sell_some().await;
                let Process { service, .. } = self.processes.remove(victim);
                self.remove(service);
                self.start_process().await;
            }
            Fault::Partition => {
                self.processes[victim].to_redis.stall();
                self.sell_some().await;
            }
            Fault::MysqlCrash => {
                block_in_place(|| self.mysqld.crash());
                // On a slow machine a process may not confirm in time, and MySQL must come back.
                if mode < Mode::Mirror || self.operator.kill(false).await.is_ok() {
                    self.sell_some().await;
                }
                block_in_place(|| self.mysqld.start());
            }
            Fault::RedisGoesBack => {
                self.redis.run::<()>(&["SAVE"]);
                self.sell_some().await;
                block_in_place(|| self.redis.restart());
                if mode == Mode::Shadow {
                    self.until("requests are refused", 12, |books| books.failures).await;
                    under_load(&self.callers.resting, reconcile_until_clean(&self.operator)).await;
                }
            }
        }
        if mode == Mode::Mirror {
            self.kill_switch().await;
        }
        self.sell_some().await;
        self.processes.iter().for_each(|process| process.to_redis.resume());
        if mode == Mode::Shadow {
            under_load(&self.callers.resting, reconcile_until_clean(&self.operator)).await;
        }
        under_load(&self.callers.resting, step(&self.operator, mode)).await;
    }

    async fn go_through(&mut self, mode: Mode, faults: &[Fault]) {
        under_load(&self.callers.resting, step(&self.operator, mode)).await;
        if mode == Mode::Shadow {
            under_load(&self.callers.resting, reconcile_until_clean(&self.operator)).await;
        }
        self.sell_some().await;
        let mut faults = faults.to_vec();
        self.random.shuffle(&mut faults);
        for fault in faults {
            eprintln!("{mode}: {fault:?}");
            self.suffer(mode, fault).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_oversold_and_no_acknowledged_write_is_lost() {
    use Fault::*;

    let (mysqld, redis) = (Mysqld::without_fsync(), Redis::new());
    let db = Database::on(&mysqld.url()).await;
    migrate(&db.url).await.unwrap();
    let proxy = ProxySql::before(&db);
    let url = proxy.as_ref().map_or(&db.url, |proxy| &proxy.url).clone();
    let (operator, callers, random) = (operator(&url, &redis.url()), Callers::default(), seeded());
    let (processes, tasks) = (Vec::new(), JoinSet::new());
    let mut site =
        Site { mysqld, redis, url, operator, processes, callers: callers.clone(), tasks, random };
    site.start_process().await;
    site.start_process().await;
    site.tasks.spawn(callers.clone().supply(site.random.fork()));
    for name in 0..5 {
        site.tasks.spawn(callers.clone().buy(name, site.random.fork()));
    }

    site.go_through(Mode::Redis, &[Death]).await;
    site.go_through(Mode::Shadow, &[Death, MysqlCrash, RedisGoesBack]).await;
    site.go_through(Mode::Mirror, &[Death, Partition, MysqlCrash, RedisGoesBack]).await;
    site.go_through(Mode::MySql, &[]).await;
    // It knows of no Redis, and is still being asked on the way back.
    let plain = serve(&site.url, &[]).await;
    callers.books().clients.push(plain.client.clone());
    site.go_through(Mode::MySql, &[Partition]).await;
    site.go_through(Mode::Mirror, &[]).await;
    site.go_through(Mode::Shadow, &[RedisGoesBack]).await;
    site.redis.make_durable();
    site.go_through(Mode::Redis, &[]).await;
    site.remove(plain);
    callers.books().stopping = true;
    std::mem::take(&mut site.tasks).join_all().await;

    let books = std::mem::take(&mut *callers.books());
    let client = &books.clients[0];
    let levels = client.get("/v1/shops/1/availability?items=1,2").await.body;
    let on_hand = [0, 1].map(|at| levels["levels"][at]["on_hand"].as_i64());
    assert_eq!(on_hand, [books.delivered - books.sold, books.recounted].map(Some));

    // MySQL's rows must tell the same story, sale by sale.
    step(&site.operator, Mode::Shadow).await;
    reconcile_until_clean(&site.operator).await;
    let keys = async |state: &str| -> BTreeSet<String> {
        let select =
            format!("SELECT reservation_key FROM reservation_records WHERE state = '{state}'");
        db.column(&select).await.into_iter().collect()
    };
    assert_eq!(keys("claimed").await, books.sales);
    // An attempt that got no answer may have left a hold, which would run out.
    assert!(keys("held").await.is_subset(&books.turned_away));
    let sold = "SELECT -SUM(delta) FROM reservation_ledger WHERE reason = 'claim'";
    assert_eq!(db.number(sold).await, books.sold);
    let (status, text) = outcome(engine(&db.url, &["audit"])).await;
    assert_eq!(status, 0, "{text}");
    assert!(!books.turned_away.is_empty(), "stock was never scarce");
    let Books { sold, delivered, failures, .. } = books;
    let route = if proxy.is_some() { "through ProxySQL" } else { "with no ProxySQL" };
    eprintln!("{sold} of {delivered} units sold {route}, and {failures} attempts sent again");
}
