//! `holdtime-engine cutover`, as an operator types it.

use serde_json::{Value, json};

use super::*;

async fn cutover(db: &Database, redis_url: &str, line: &str) -> (i32, String) {
    let mut command = engine(&db.url, &["cutover"]);
    command.args(line.split(' ')).env("HOLDTIME_ENGINE_REDIS_URL", redis_url);
    outcome(command).await
}

#[tokio::test]
async fn each_says_what_it_did_and_its_status_whether_it_did() {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 5).await;
    pod.hold("cart", 1, 2).await.unwrap();
    // With no process, a busy machine gives no cause for doubt.
    pod.close().await;
    pod.redis.make_durable();
    let url = pod.redis.url();
    for (line, status, text) in [
        ("status", 0, "The mode is redis. Engine processes: 0.\nReady for shadow.\n"),
        ("mode mysql", 1, "one step at a time"),
        ("mode shadow", 0, "The mode is shadow.\n"),
        ("status", 1, "Not ready for mirror:\n  - the follower has not been reconciled\n"),
        ("reconcile --dry-run", 1, "Differences: 1 key, 1 missing, 1 on_hand.\n"),
        ("reconcile", 0, "missing: shop 1, held reservation \"cart\" is not in MySQL\n"),
        ("reconcile --dry-run", 0, "Differences: none.\n"),
        ("mode mirror", 1, "the soak is 300 s"),
        ("mode mirror --soak 0s --max-pause 30s", 0, "The mode is mirror.\n"),
        ("kill", 0, "Redis decides.\n"),
        ("mode mirror --soak 0s --max-pause 30s", 0, "The mode is mirror.\n"),
        ("mode mysql --soak 0s", 0, "The mode is mysql.\n"),
        ("status", 0, "The cut-over is complete.\n"),
        ("kill", 1, "Not done:\n  - in mode mysql, Redis is not kept current\n"),
        ("mode mirror --max-pause 1h", 2, "a minute at most"),
    ] {
        let (found, output) = cutover(&pod.db, &url, line).await;
        assert!(found == status && output.contains(text), "{line}: {found}\n{output}");
    }
    let status: Value =
        serde_json::from_str(&cutover(&pod.db, &url, "status --format json").await.1).unwrap();
    let expected = json!({
        "mode": "mysql", "next": null, "ready": true, "reasons": [], "processes": 0, "backlog": 0,
        "reconciled_at": null, "copies": 0, "differences": {},
    });
    assert_eq!(status, expected);
}

#[tokio::test]
async fn settings_that_lose_data_are_found_before_a_step() {
    let (db, redis) = (Database::migrated().await, Redis::new());
    for (setting, line, status, text) in [
        (["maxmemory-policy", "volatile-lru"], "status", 1, "`maxmemory-policy volatile-lru`"),
        (["appendfsync", "always"], "mode shadow", 1, "set `noeviction`"),
        (["maxmemory-policy", "noeviction"], "mode shadow", 0, "Warning:\n  - a crash of Redis"),
        (["appendonly", "no"], "mode redis", 1, "since it has `appendonly no`"),
        (["appendfsync", "everysec"], "status", 1, "Warning:\n  - a crash of Redis"),
        (["appendonly", "yes"], "mode redis", 1, "since it has `appendfsync everysec`"),
        (["appendfsync", "always"], "mode redis", 0, "The mode is redis.\n"),
    ] {
        redis.run::<()>(&["CONFIG", "SET", setting[0], setting[1]]);
        let (found, output) = cutover(&db, &redis.url(), line).await;
        assert!(found == status && output.contains(text), "{line}: {found}\n{output}");
    }
}

#[tokio::test]
async fn the_kill_switch_does_not_pass_over_copies_that_were_dropped() {
    let pod = Pod::with(Mode::Mirror, |options| options.max_backlog = 1).await;
    pod.stock(1, 1, 5).await;
    assert_equal(&pod.operator).await;
    pod.to_redis.stall();
    pod.buy("cart", 1, 5).await;
    pod.to_redis.resume();
    let url = pod.redis.url();
    eventually("it is refused for that", async || {
        let kill =
            engine(&pod.url_without_mysql().await, &["cutover", "kill", "--redis-url", &url]);
        let (status, text) = outcome(kill).await;
        assert_eq!(status, 1, "{text}");
        text.contains(" dropped")
    })
    .await;
    assert_eq!(cutover(&pod.db, &url, "kill").await, (0, "Redis decides.\n".to_owned()));
    assert_eq!(pod.level(1).await, (0, 0));
}

#[tokio::test]
async fn a_redis_that_cannot_be_used_is_named_without_its_password() {
    let (db, mut redis) = (Database::migrated().await, Redis::new());
    let url = redis.url().replace("//", "//:Secret@");
    redis.run::<()>(&["CONFIG", "SET", "requirepass", "another"]);
    let wrong_password = cutover(&db, &url, "kill").await;
    redis.crash();
    for ((status, output), cause) in [
        (wrong_password, "assword"),
        (cutover(&db, &url, "kill").await, "refused"),
        (cutover(&db, "http://:Secret@127.0.0.1", "status").await, "bad Redis URL"),
        (cutover(&db, "", "status").await, "give --redis-url"),
    ] {
        assert!(status == 2 && output.contains(cause) && !output.contains("Secret"), "{output}");
    }
}

#[tokio::test]
async fn a_process_that_is_stopped_in_good_order_copies_all_and_leaves_no_doubt() {
    let pod = Pod::in_mode(Mode::Shadow).await;
    pod.close().await;
    let mut service = pod.serve(&pod.redis.url()).await;
    service.client.set(1, 5).await;
    pod.operator.reconcile().await.unwrap();
    service.client.reserve("cart", 1, 2).await;
    service.signal("TERM");
    assert!(service.exit_status().await.success());
    assert_eq!(pod.stored().await, (1, 1));
    let status = pod.operator.status().await.unwrap();
    assert!(status.processes == 0 && status.reasons.is_empty(), "{status:?}");
}

#[tokio::test]
async fn the_last_step_can_be_forced_when_redis_is_gone_for_good() {
    let mut pod = Pod::in_mode(Mode::Mirror).await;
    pod.stock(1, 1, 5).await;
    pod.redis.crash();
    assert_eq!(cutover(&pod.db, &pod.redis.url(), "mode mysql").await.0, 2);
    assert_eq!(cutover(&pod.db, &pod.redis.url(), "mode mysql --force").await.0, 0);
    pod.twin().await.reserve(SHOP, "cart", &[line(1, 5, &[1])], HOUR).await.unwrap();
}
