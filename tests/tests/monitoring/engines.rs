//! Three engines, of which one is in a cut-over: a sale, and then the alert for each fault.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::dashboard::Dashboard;
use crate::engine_rig::{Client, Database, Redis, Service, engine, eventually, outcome};
use crate::prometheus::{Prometheus, STEP, now, sleep_until};
use crate::sales::assert_near;

const PLENTY: u64 = 1;
const NONE_LEFT: u64 = 2;
/// Its books are spoilt.
const SPOILT: u64 = 3;
const SALE_SECONDS: i64 = 30;

pub struct Engines {
    plain: (Service, Database),
    moving: (Service, Database),
    /// A replenisher mostly gets to a pool before the buyers who would wait for it.
    unfilled: (Service, Database),
    redis: Redis,
}

/// Gives how many got a hold.
async fn buyers(client: &Client) -> usize {
    let buyer = async |number| {
        let key = format!("cart-{}", fastrand::u64(..));
        let item = if number == 0 { NONE_LEFT } else { PLENTY };
        let lines = json!([{"item": item, "quantity": 5, "locations": [1]}]);
        let body =
            json!({"key": key, "lines": lines, "ttl_seconds": if number == 1 { 1 } else { 600 }});
        let is_held = client.post("reservations", body).await.status == 200;
        if number == 2 {
            client.post(&format!("reservations/{key}/claim"), json!({"key": key})).await;
        }
        is_held
    };
    join_all((0..4).map(buyer)).await.into_iter().filter(|is_held| *is_held).count()
}

/// Until the Unix second `end`. Gives how many got a hold.
async fn sale(client: &Client, end: i64) -> usize {
    let mut held = 0;
    while now() < end {
        held += buyers(client).await;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    held
}

impl Engines {
    pub async fn start() -> Self {
        let (redis, plain, moving) =
            (Redis::new(), Database::migrated().await, Database::migrated().await);
        let (url, options) = (redis.url(), ["--pool-cap", "8", "--audit-every", "2s"]);
        let plain = (Service::start(&plain, &options).await, plain);
        let unfilled = Database::migrated().await;
        let no_refills = [&options[..], &["--no-replenisher"]].concat();
        let unfilled = (Service::start(&unfilled, &no_refills).await, unfilled);
        let options = [&options[2..], &["--redis-url", &url]].concat();
        let moving = (Service::start(&moving, &options).await, moving);
        moving.0.until_logged("the mode is redis").await;
        let shadow = engine(&moving.1.url, &["cutover", "mode", "shadow", "--redis-url", &url]);
        let (status, printed) = outcome(shadow).await;
        assert_eq!(status, 0, "{printed}");
        for (Service { client, .. }, _) in [&plain, &moving] {
            for (item, on_hand) in [(PLENTY, 1_000_000), (NONE_LEFT, 0), (SPOILT, 8)] {
                client.set(item, on_hand).await;
            }
            // `rate` is low while a counter is near zero.
            for _ in 0..15 {
                assert_eq!(buyers(client).await, 3);
            }
        }
        Self { plain, moving, unfilled, redis }
    }

    pub fn targets(&self) -> [(&str, &str); 3] {
        [("plain", &self.plain.0), ("moving", &self.moving.0), ("unfilled", &self.unfilled.0)]
            .map(|(name, service)| (name, service.client.base.strip_prefix("http://").unwrap()))
    }

    pub async fn sell(&self, prometheus: &Prometheus, start: i64) {
        // A rate needs a whole window of samples.
        sleep_until(start + 4 * STEP).await;
        let end = now() + SALE_SECONDS;
        let (plain, moving) =
            tokio::join!(sale(&self.plain.0.client, end), sale(&self.moving.0.client, end));
        let to = now() + 6 * STEP;
        sleep_until(to + 1).await;

        let view = Dashboard::open(prometheus, "holdtime-reservations", start, to).await;
        let beside = Dashboard::open(prometheus, "holdtime-holders", start, to).await;
        for (view, held) in [
            (&view, plain + moving),
            (&view.with("db_pod", &["default"]), moving),
            (&beside.with("engine_instance", &["plain"]), plain),
        ] {
            let graphs = view.graphs("Reserves, by outcome").await;
            eprintln!("Reserves, by outcome: {:.0} of {held} that succeeded", graphs["ok"].area());
            assert_near(graphs["ok"].area(), held as f64);
            assert_near(graphs["sold_out"].area(), held as f64 / 3.0);
        }
        assert!(view.graphs("Processes, by mode").await.keys().eq(["default: shadow"]));
        let cells = view.figures("Pods").await;
        assert!(cells["A default"] == 0.0 && cells["B default"] > moving as f64, "{cells:?}");
        let early = "HoldtimeAuditBreach|HoldtimeInvariantBroken|HoldtimeShadowDifferences";
        assert!(prometheus.alerts_so_far(&format!("alertname=~{early:?}")).await.is_empty());
    }

    pub async fn fail(self, prometheus: &Prometheus) {
        let spoil =
            format!("UPDATE reservation_stock SET balance = 4 WHERE inventory_item_id = {SPOILT}");
        let pool = format!("reservation_units WHERE inventory_item_id = {SPOILT}");
        // An item gets its pool with its first buyer.
        assert_eq!(self.plain.0.client.reserve("first", SPOILT, 1).await.status, 200);
        eventually("the pool is full", async || self.plain.1.count(&pool).await == 7).await;
        for (service, database) in [&self.plain, &self.moving] {
            database.run(&spoil).await;
            assert_eq!(service.client.reserve("spoilt", SPOILT, 3).await.status, 200);
        }
        // Each takes a whole pool.
        let unfilled = &self.unfilled.0.client;
        unfilled.set(PLENTY, 1_000_000).await;
        for cart in 0..60 {
            assert_eq!(unfilled.reserve(&format!("cart-{cart}"), PLENTY, 8).await.status, 200);
        }
        let alerts = async {
            for (alert, summary) in [
                ("HoldtimeInlineRefills", "Buyers wait for"),
                ("HoldtimeAuditBreach", "The audit fails."),
                ("HoldtimeAuditBreach", "The audit of pod default fails."),
                ("HoldtimeInvariantBroken", "more units pooled and held"),
                ("HoldtimeShadowDifferences", "(on_hand)"),
            ] {
                prometheus.until_alert(alert, summary).await;
            }
            let lock = self.moving.1.session("LOCK TABLES reservation_records WRITE").await;
            prometheus.until_alert("HoldtimeFollowerBehind", "one process of pod default").await;
            drop(lock);
            for (_, database) in [&self.plain, &self.moving] {
                database.run(&format!("ALTER USER {} ACCOUNT LOCK", database.name)).await;
                database.kill(|| true).await;
            }
            for (alert, summary) in [
                ("HoldtimeEngineFailing", "of the engine's requests fail."),
                ("HoldtimeWorkerFailing", "sweeper keeps failing"),
                ("HoldtimeStoreDown", "mysql store of pod default"),
            ] {
                prometheus.until_alert(alert, summary).await;
            }
            self.redis.run::<()>(&["FLUSHALL"]);
            prometheus.until_alert("HoldtimeRedisSuspended", "Pod default sells nothing").await;
        };
        tokio::select! {
            () = alerts => {}
            _ = sale(&self.plain.0.client, i64::MAX) => {}
            _ = sale(&self.moving.0.client, i64::MAX) => {}
        }
        drop(self);
        prometheus.until_alert("HoldtimeEngineDown", "plain cannot be scraped").await;
    }
}
