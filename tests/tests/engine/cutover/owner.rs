//! Two deployments that were given the same Redis.

use super::*;

const FOREIGN: &str = "belong to another database";

async fn assert_shut_out(pod: &Pod, url: &str, cause: &str) {
    let store = RedisStore::new(&pod.redis.url(), POD).unwrap();
    let staging = Inventory::with_legacy(url, manual(), store).unwrap();
    let error = staging.change_stock(SHOP, "test-data", set(1, 999)).await.unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
    let operator = operator(url, &pod.redis.url());
    for error in [
        operator.status().await.unwrap_err(),
        operator.set_mode(Mode::Shadow, true).await.unwrap_err(),
        operator.reconcile().await.unwrap_err(),
        operator.compare().await.unwrap_err(),
        operator.kill(true).await.unwrap_err(),
    ] {
        assert!(error.to_string().contains(FOREIGN), "{error}");
    }
    let status = pod.operator.status().await.unwrap();
    assert_eq!((status.mode, status.processes), (Mode::Redis, 1));
    assert_eq!(pod.level(1).await, (5, 5));
}

async fn production() -> Pod {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 5).await;
    pod
}

#[tokio::test]
async fn the_second_database_is_refused_and_changes_nothing() {
    let (pod, staging) = (production().await, Database::migrated().await);
    assert_shut_out(&pod, &staging.url, FOREIGN).await;

    // A Redis database of its own is enough.
    let store = RedisStore::new(&format!("{}/1", pod.redis.url()), POD).unwrap();
    let engine = Inventory::with_legacy(&staging.url, manual(), store).unwrap();
    engine.change_stock(SHOP, "test-data", set(1, 999)).await.unwrap();
    assert_eq!(pod.level(1).await, (5, 5));
}

#[tokio::test]
async fn so_is_a_copy_of_the_first_under_another_name() {
    let (pod, staging) = (production().await, Database::migrated().await);
    let rows = format!("SELECT * FROM {}.reservation_cutover", pod.db.name);
    staging.run(&format!("REPLACE INTO reservation_cutover {rows}")).await;
    assert_shut_out(&pod, &staging.url, FOREIGN).await;
}

#[tokio::test]
async fn so_is_one_that_does_not_answer() {
    let (pod, staging) = (production().await, Database::migrated().await);
    let relay = Relay::to(&staging.url).await;
    relay.stall();
    assert_shut_out(&pod, &relay.url, "Redis does not know it").await;
}

#[tokio::test]
async fn so_is_a_new_database_of_the_same_name() {
    let pod = production().await;
    pod.close().await;
    pod.db.run("DELETE FROM reservation_cutover").await;
    let service = pod.serve(&pod.redis.url()).await;
    let refused = service.client.reserve("cart", 1, 1).await;
    assert!(refused.status == 503 && refused.text.contains(FOREIGN), "{refused:?}");
}

#[tokio::test]
async fn keys_of_format_1_go_only_to_a_database_that_is_in_a_cut_over() {
    let (staging, redis) = (Database::migrated().await, Redis::new());
    let switch = r#"{"epoch":1,"era":1,"mode":"redis","pause":null}"#;
    redis.run::<()>(&["SET", "holdtime:default:record:cutover:switch", switch]);
    let service =
        Service::start(&staging, &["--redis-url", &redis.url(), "--timeout", "2min"]).await;
    service.until_logged(FOREIGN).await;
    assert_eq!(service.client.reserve("cart", 1, 1).await.status, 503);
    assert!(!redis.run::<bool>(&["EXISTS", "holdtime:default:record:cutover:owner"]));
}
