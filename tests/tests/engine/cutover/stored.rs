//! A cut-over that a released engine left half done must carry on, from either store.

use serde_json::json;

use super::*;

const HELD: &str = "reservations/held%20%C3%A9%F0%9F%98%80";

async fn assert_remembered(client: &Client) {
    for (key, quantity, state) in
        [("held é😀", 6, "held"), ("claimed", 3, "claimed"), ("released", 1, "already_released")]
    {
        let line = json!({"item": 1, "quantity": quantity, "locations": [1, 2], "split": true});
        let again = json!({"key": key, "lines": [line], "ttl_seconds": 3600});
        assert_eq!(client.post("reservations", again).await.gist().1, state, "{key}");
    }
    let part = json!({"key": "payment", "lines": [{"item": 1, "quantity": 2}]});
    assert_eq!(client.post("reservations/claimed/claim", part).await.gist(), (200, "claimed"));
    let delivery = json!({"key": "delivery", "item": 1, "location": 2, "delta": 20});
    assert_eq!(client.post("stock/adjust", delivery).await.body["level"]["on_hand"], 20);
    assert_levels(client, [4, 18]).await;
}

async fn assert_levels(client: &Client, on_hand: [u64; 2]) {
    let levels = &client.get("/v1/shops/1/availability?items=1").await.body["levels"];
    assert_eq!([&levels[0]["on_hand"], &levels[1]["on_hand"]], on_hand);
    assert_eq!([&levels[0]["available"], &levels[1]["available"]], [0, 16]);
}

#[tokio::test]
async fn a_pod_of_format_1_carries_on() {
    let (db, redis) = (Database::empty().await, Redis::new());
    db.run(include_str!("../../../stored/cutover-1/schema-7.sql")).await;
    for line in include_str!("../../../stored/cutover-1/redis.jsonl").lines() {
        let words: Vec<String> = serde_json::from_str(line).unwrap();
        redis.run::<()>(&words.iter().map(String::as_str).collect::<Vec<_>>());
    }
    // This also fails if a released migration was edited.
    migrate(&db.url).await.unwrap();
    let (url, operator) = (redis.url(), operator(&db.url, &redis.url()));
    let status = operator.status().await.unwrap();
    assert_eq!((status.mode, status.copies), (Mode::Mirror, 7));
    assert_eq!(status.reconciled_at.unwrap().to_string(), "2020-01-01T09:12:37.568239Z");
    assert!(status.reasons[0].starts_with("process engine-1/7/1a78e233 stopped"), "{status:?}");

    let options = ["--redis-url", &url, "--no-sweeper", "--timeout", "2min"];
    let service = Service::start(&db, &options).await;
    let client = &service.client;
    assert_remembered(client).await;
    operator.kill(false).await.unwrap();
    assert_remembered(client).await;
    for (location, on_hand, gist) in [(1, 4, (200, "")), (2, 20, (409, "stale_count"))] {
        let key = format!("count-{location}");
        let count = json!({"key": key, "item": 1, "location": location, "on_hand": on_hand});
        assert_eq!(client.post("stock/set", count).await.gist(), gist);
    }
    let claim = client.post(&format!("{HELD}/claim"), json!({"key": "new"})).await;
    assert_eq!(claim.gist(), (200, "claimed"));
    assert_levels(client, [0, 16]).await;

    assert_equal(&operator).await;
    step(&operator, Mode::Mirror).await;
    assert_levels(client, [0, 16]).await;
    assert_eq!(outcome(engine(&db.url, &["audit"])).await.0, 0);
}
