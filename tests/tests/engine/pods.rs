//! Shops in separate databases, from a file of pods.

use std::process::Command;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::rig::*;

struct Pods(NamedTempFile);

impl Pods {
    fn new(text: impl AsRef<[u8]>) -> Self {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Self(file)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = engine("", &line.split(' ').collect::<Vec<_>>());
        command.env_remove("HOLDTIME_ENGINE_DATABASE_URL").arg("--pods").arg(self.0.path());
        command
    }

    async fn run(&self, line: &str) -> (i32, String) {
        outcome(self.command(line)).await
    }

    async fn serve(&self) -> Service {
        Service::from(&mut self.command("serve --listen 127.0.0.1:0 --timeout 2min")).await
    }
}

fn pod(name: &str, shops: &str, url: &str, more: &str) -> String {
    format!("[pods.{name}]\nshops = {shops}\ndatabase_url = '{url}'\n{more}\n")
}

async fn deliver(client: &Client, shop: u64, key: &str) -> Reply {
    let body = json!({"key": key, "item": 1, "location": 1, "delta": 5});
    Reply::to(client.json(&format!("/v1/shops/{shop}/stock/adjust"), body)).await.unwrap()
}

const SHOPS: &str = "SELECT shop_id FROM reservation_stock ORDER BY shop_id";

#[tokio::test]
async fn each_shop_is_in_its_own_pod_and_every_command_covers_them_all() {
    let (eu, us) = (Database::empty().await, Database::empty().await);
    let pods = Pods::new(pod("eu", "[7, '10-19']", &eu.url, "") + &pod("us", "20", &us.url, ""));
    assert_eq!(pods.run("migrate").await.0, 0);
    let service = pods.serve().await;
    for shop in [7, 10, 19, 20] {
        assert_eq!(deliver(&service.client, shop, "k").await.status, 200);
    }
    for shop in [0, 9, 21] {
        assert_eq!(deliver(&service.client, shop, "k").await.gist(), (404, "no_pod"));
    }
    assert_eq!(eu.column(SHOPS).await, ["7", "10", "19"]);
    assert_eq!(us.column(SHOPS).await, ["20"]);
    assert_eq!(service.client.metric(r#"requests_total{db_pod="eu""#).await, 3.0);

    us.run("UPDATE reservation_ledger SET delta = delta + 1").await;
    let (status, text) = pods.run("audit --format json").await;
    let found: Value = serde_json::from_str(&text).unwrap();
    let is_sound = |pod| found["pods"][pod]["breach_count"] == 0;
    assert_eq!((status, is_sound("eu"), is_sound("us")), (1, true, false), "{text}");
    assert_eq!(pods.run("audit --pod eu").await.0, 0);
    assert!(pods.run("audit --pod asia").await.1.contains("no pod \"asia\", only eu, us"));
}

#[tokio::test]
async fn a_pod_that_hangs_with_a_full_queue_stalls_no_other() {
    let (sick, well) = (Database::migrated().await, Database::migrated().await);
    let relay = Relay::to(&sick.url).await;
    let text =
        pod("sick", "1", &relay.url, "max_pending = 8") + &pod("well", "'rest'", &well.url, "");
    // It hangs from before the start.
    relay.stall();
    let service = Pods::new(text).serve().await;
    let client = &service.client;
    let stuck = join_all((0..8).map(async |n| deliver(client, 1, &n.to_string()).await.status));
    let others = async {
        let pending = async || client.metric(r#"pending_requests{db_pod="sick"}"#).await;
        eventually("its queue is full", async || pending().await == 8.0).await;
        assert_eq!(deliver(client, 1, "more").await.gist(), (503, "overloaded"));
        for shop in 2..50 {
            assert_eq!(deliver(client, shop, "k").await.status, 200);
        }
        assert_eq!((client.get("/readyz").await.status, pending().await), (200, 8.0));
        relay.resume();
    };
    assert_eq!(tokio::join!(stuck, others).0, [200; 8]);
}

#[tokio::test]
async fn a_roll_out_goes_pod_by_pod_on_one_redis() {
    let (eu, us, redis) = (Database::migrated().await, Database::migrated().await, Redis::new());
    let more = format!("redis_url = '{}'", redis.url());
    let pods = Pods::new(pod("eu", "1", &eu.url, &more) + &pod("us", "2", &us.url, &more));
    let service = pods.serve().await;
    for shop in [1, 2] {
        assert_eq!(deliver(&service.client, shop, "before").await.status, 200);
    }
    assert!(pods.run("cutover mode shadow").await.1.contains("say which pod"));
    assert_eq!(pods.run("cutover mode shadow --pod eu").await.0, 0);
    eventually("eu is in mirror", async || {
        pods.run("cutover reconcile --pod eu").await;
        pods.run("cutover mode mirror --pod eu --soak 0s --max-pause 30s").await.0 == 0
    })
    .await;
    for shop in [1, 2] {
        assert_eq!(deliver(&service.client, shop, "after").await.body["level"]["on_hand"], 10);
    }
    assert_eq!((eu.column(SHOPS).await, us.column(SHOPS).await), (vec!["1".into()], vec![]));

    let modes = async || {
        let all: Value =
            serde_json::from_str(&pods.run("cutover status --format json").await.1).unwrap();
        ["eu", "us"].map(|pod| all["pods"][pod]["mode"].clone())
    };
    assert_eq!(modes().await, ["mirror", "redis"]);
    assert_eq!(pods.run("cutover kill --all").await.0, 0);
    assert_eq!(modes().await, ["shadow", "redis"]);
}

#[tokio::test]
async fn a_command_names_the_pod_that_fails_and_does_the_others() {
    let (eu, us) = (Database::empty().await, Database::empty().await);
    let wrong = us.url.replace("Secret", "Wrong");
    let pods = Pods::new(pod("eu", "1", &eu.url, "") + &pod("us", "2", &wrong, ""));
    let (status, text) = pods.run("migrate").await;
    assert!(status == 2 && text.contains("pod us: ") && !text.contains("Wrong"), "{text}");
    assert!(text.contains("eu: The schema is up to date."), "{text}");
    assert_eq!(eu.count("reservation_stock").await, 0);
}

#[tokio::test]
async fn ordinary_variants_of_the_file_are_read_and_bad_ones_are_named() {
    let db = Database::migrated().await;
    let text = pod("eu", "'rest'", "${EU_URL}", "# é");
    for variant in [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.trim().into()] {
        let pods = Pods::new(variant);
        let mut command = pods.command("audit");
        command.env("EU_URL", &db.url);
        assert_eq!(outcome(command).await.0, 0);
    }
    for (bytes, cause) in [
        (text.into_bytes(), "the variable EU_URL is not set"),
        (b"\xff\xfe[\0".to_vec(), "not UTF-8"),
        (vec![b' '; 17 << 20], "may have 16777216 bytes"),
    ] {
        let (status, text) = Pods::new(bytes).run("audit").await;
        assert!(status == 2 && text.contains(cause), "{text}");
    }
}
