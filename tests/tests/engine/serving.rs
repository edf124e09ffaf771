//! The service as a process: who gets in, overload, health, metrics and stopping.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::rig::*;

const STOCK: &str = "/v1/shops/1/availability?items=1";
const LOCK_THE_STOCK: &str = "BEGIN; SELECT * FROM reservation_stock FOR UPDATE";

#[tokio::test]
async fn only_the_whole_token_lets_a_request_in() {
    let db = Database::migrated().await;
    let token = "0123456789abcdef0123";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{token}\r\n")).unwrap();
    let mut command = engine(&db.url, &["serve", "--listen", "127.0.0.1:0", "--token-file"]);
    let service = Service::from(command.arg(file.path())).await;
    for (header, status) in [
        (format!("Bearer {token}"), 200),
        (format!("bearer {token}"), 200),
        (format!("Bearer {token}4"), 401),
        (format!("Bearer {}", &token[..19]), 401),
        (format!("Basic {token}"), 401),
        ("Bearer".to_owned(), 401),
    ] {
        let request = service.client.request(Method::GET, STOCK).header("authorization", &header);
        assert_eq!(Reply::to(request).await.unwrap().status, status, "{header}");
    }
    let refused = service.client.get(STOCK).await;
    assert_eq!(refused.gist(), (401, "unauthorized"));
    assert_eq!(refused.headers["www-authenticate"], "Bearer");
    assert!(!service.log().contains(token));
}

#[tokio::test]
async fn with_no_token_only_a_loopback_name_is_answered() {
    let db = Database::migrated().await;
    let service = Service::from(&mut engine(&db.url, &["serve", "--listen", "127.0.0.1:0"])).await;
    for (host, status) in
        [("127.0.0.1:9734", 200), ("localhost", 200), ("[::1]:80", 200), ("shop.example", 401)]
    {
        let request = service.client.request(Method::GET, STOCK).header("host", host);
        assert_eq!(Reply::to(request).await.unwrap().status, status, "{host}");
    }
}

#[tokio::test]
async fn overload_is_refused_at_once_and_passes() {
    let db = Database::migrated().await;
    let service = Service::start(&db, &["--max-pending", "3", "--timeout", "5min"]).await;
    let client = &service.client;
    client.set(1, 100_000).await;
    let lock = db.session(LOCK_THE_STOCK).await;
    // Larger than the pool, so each waits for the stock row.
    let admitted = join_all(["a", "b", "c"].map(|key| client.reserve(key, 1, 2000)));
    let overflow = async {
        eventually("three wait", async || client.metric("pending_requests").await == 3.0).await;
        let reply = client.reserve("d", 1, 1).await;
        assert_eq!(reply.gist(), (503, "overloaded"));
        assert_eq!(reply.headers["retry-after"], "1");
        assert_eq!(client.get("/readyz").await.status, 200, "a busy engine stays in service");
        drop(lock);
    };
    let (admitted, ()) = tokio::join!(admitted, overflow);
    assert!(admitted.iter().all(|reply| reply.gist() == (200, "held")), "{admitted:?}");
    assert_eq!(client.reserve("d", 1, 1).await.gist(), (200, "held"));
    assert_eq!(client.metric("pending_requests").await, 0.0);
}

#[tokio::test]
async fn unfinished_bodies_share_a_fixed_amount_of_memory_and_small_requests_pass() {
    let db = Database::migrated().await;
    let service = Service::start(&db, &["--timeout", "2min"]).await;
    let client = &service.client;
    let request = format!(
        "POST /v1/shops/1/stock/batch HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
         Content-Type: application/json\r\nContent-Length: 520000\r\n\r\n{}",
        db.name,
        " ".repeat(500_000),
    );
    let refused = r#"http_responses_total{route="/v1/shops/{shop}/stock/batch",status="503"}"#;
    let mut unfinished = Vec::new();
    eventually("a body is refused", async || {
        for _ in 0..40 {
            let mut socket =
                TcpStream::connect(client.base.trim_start_matches("http://")).await.unwrap();
            // The service may hang up on it.
            let _ = socket.write_all(request.as_bytes()).await;
            unfinished.push(socket);
        }
        client.metric(refused).await > 0.0
    })
    .await;
    client.set(1, 1).await;
}

#[tokio::test]
async fn readiness_follows_the_database_and_liveness_does_not() {
    let db = Database::migrated().await;
    let service = Service::start(&db, &[]).await;
    let client = &service.client;
    assert_eq!(client.get("/readyz").await.status, 200);
    db.run(&format!("ALTER USER {} ACCOUNT LOCK", db.name)).await;
    eventually("it is not ready", async || {
        db.kill(|| true).await;
        client.get("/readyz").await.gist() == (503, "unavailable")
    })
    .await;
    assert_eq!(client.get("/healthz").await.status, 200);
    db.run(&format!("ALTER USER {} ACCOUNT UNLOCK", db.name)).await;
    eventually("it is ready again", async || client.get("/readyz").await.status == 200).await;
}

#[tokio::test]
async fn sigterm_lets_a_request_in_flight_finish() {
    let db = Database::migrated().await;
    let mut service = Service::start(&db, &["--timeout", "5min", "--no-replenisher"]).await;
    service.client.set(1, 5).await;
    let lock = db.session(LOCK_THE_STOCK).await;
    let stop = async {
        db.until_blocked().await;
        service.signal("TERM");
        service.until_logged("stopping").await;
        drop(lock);
    };
    let (reply, ()) = tokio::join!(service.client.reserve("cart", 1, 1), stop);
    assert_eq!(reply.gist(), (200, "held"));
    assert_eq!(service.exit_status().await.code(), Some(0));
}

#[tokio::test]
async fn the_metrics_count_what_happened() {
    let db = Database::migrated().await;
    let arguments = ["--no-replenisher", "--pool-cap", "4", "--timeout", "2min"];
    let service = Service::start(&db, &arguments).await;
    let client = &service.client;
    client.set(1, 10).await;
    for (key, quantity) in [("a", 1), ("a", 1), ("a", 2), ("b", 50)] {
        client.reserve(key, 1, quantity).await;
    }
    client.post("reservations/a/claim", json!({"key": "a"})).await;
    let lines = json!([{"item": 1, "quantity": 1, "locations": [1]}]);
    client.post("reservations", json!({"key": "c", "lines": lines, "ttl_seconds": 0.001})).await;
    let swept = r#"expired_total{mode="background"}"#;
    eventually("the sweeper ends it", async || client.metric(swept).await == 1.0).await;

    for (series, value) in [
        (r#"requests_total{operation="reserve",outcome="ok"}"#, 2),
        (r#"requests_total{operation="reserve",outcome="replayed"}"#, 1),
        (r#"requests_total{operation="reserve",outcome="key_reused"}"#, 1),
        (r#"requests_total{operation="reserve",outcome="sold_out"}"#, 1),
        (r#"request_seconds_count{operation="reserve"}"#, 5),
        (r#"refills_total{mode="first"}"#, 1),
        (r#"refills_total{mode="background"}"#, 0),
        (r#"refilled_units_total{mode="first"}"#, 4),
        (r#"batch_size_sum{queue="claim"}"#, 1),
        (r#"connection_seconds_count{tag="inventory_claim"}"#, 1),
        (r#"pool_wait_seconds_count{tag="inventory_claim"}"#, 1),
        ("retries_total", 0),
    ] {
        assert_eq!(client.metric(series).await, f64::from(value), "{series}");
    }
}

#[tokio::test]
async fn a_commit_whose_answer_was_lost_is_counted_as_a_retry() {
    let db = Database::migrated().await;
    let relay = Relay::to(&db.url).await;
    let arguments = ["serve", "--listen", "127.0.0.1:0", "--no-replenisher", "--no-sweeper"];
    let service = Service::from(&mut engine(&relay.url, &arguments)).await;
    relay.cut_next_commit(Cut::Answer);
    service.client.set(1, 10).await;
    assert_eq!(service.client.metric(r#"retries_total{cause="connection"}"#).await, 1.0);
}
