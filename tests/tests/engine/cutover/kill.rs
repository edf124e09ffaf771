//! The kill switch.

use tokio::task::block_in_place;

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_gives_redis_the_authority_in_every_process_while_mysql_is_down() {
    let (mut mysqld, redis) = (Mysqld::new(), Redis::new());
    let (db, url) = (Database::on(&mysqld.url()).await, redis.url());
    migrate(&db.url).await.unwrap();
    let operator = operator(&db.url, &url);
    advance(&operator, Mode::Mirror).await;
    let start = async || Service::start(&db, &["--redis-url", &url, "--timeout", "2min"]).await;
    let mut services = vec![start().await, start().await];
    services[0].client.set(1, 10).await;
    for key in ["paid", "left"] {
        assert_eq!(services[1].client.reserve(key, 1, 3).await.gist(), (200, "held"));
    }
    assert_equal(&operator).await;

    block_in_place(|| mysqld.crash());
    let kill = ["cutover", "kill", "--redis-url", &url, "--max-pause", "30s"];
    assert_eq!(outcome(engine(&db.url, &kill)).await, (0, "Redis decides.\n".to_owned()));
    services.push(start().await);
    for (n, Service { client, .. }) in services.iter().enumerate() {
        assert_eq!(client.reserve(&format!("after-{n}"), 1, 1).await.gist(), (200, "held"));
        assert_eq!(client.get("/readyz").await.status, 200);
        let shadow = r#"cutover_mode{db_pod="default",mode="shadow"}"#;
        assert_eq!((client.metric(shadow).await, client.metric("cutover_mode").await), (1.0, 1.0));
    }
    let client = &services[2].client;
    assert_eq!(client.reserve("too-many", 1, 2).await.gist(), (409, "sold_out"));
    assert_eq!(client.claim("paid").await.gist(), (200, "claimed"));
    assert_eq!(client.post("reservations/left/release", r#"{"key": "k"}"#).await.status, 200);

    // MySQL still says mirror when it comes back, and that must not count.
    block_in_place(|| mysqld.start());
    assert_eq!(operator.status().await.unwrap().mode, Mode::Shadow);
    step(&operator, Mode::Mirror).await;
    let levels = client.get("/v1/shops/1/availability?items=1").await.body;
    assert_eq!([&levels["levels"][0]["on_hand"], &levels["levels"][0]["available"]], [7, 4]);
    assert_eq!(outcome(engine(&db.url, &["audit"])).await.0, 0);
}

#[tokio::test]
async fn a_request_that_hangs_on_mysql_is_answered_by_redis() {
    let pod = Pod::in_mode(Mode::Mirror).await;
    pod.stock(1, 1, 5).await;
    assert_equal(&pod.operator).await;
    let lock = pod.db.session("LOCK TABLES reservation_records WRITE").await;
    let kill = async {
        pod.db.until_table_blocked().await;
        pod.operator.kill(false).await.unwrap()
    };
    let (held, doubts) = tokio::join!(pod.hold("cart", 1, 2), kill);
    let held = held.unwrap();
    assert!(doubts.is_empty(), "{doubts:?}");

    // MySQL now makes the same hold too, and the two must become one.
    drop(lock);
    step(&pod.operator, Mode::Mirror).await;
    assert_eq!(pod.level(1).await, (5, 3));
    assert_eq!(parts(&pod.lookup(SHOP, "cart").await.unwrap()), parts(&held));
    pod.assert_sound().await;
}

#[tokio::test]
async fn a_process_that_was_frozen_through_it_does_not_ask_mysql() {
    let pod = Pod::in_mode(Mode::Mirror).await;
    let service = pod.serve(&pod.redis.url()).await;
    service.client.set(1, 1).await;
    assert_equal(&pod.operator).await;
    service.signal("STOP");
    pod.until_reason("stopped").await;
    pod.operator.kill(false).await.unwrap();
    pod.until_serving().await;
    pod.to_mysql.stall();
    // Only Redis knows that the last unit is gone.
    pod.hold("first", 1, 1).await.unwrap();
    let thaw = async { service.signal("CONT") };
    let (second, ()) = tokio::join!(service.client.reserve("second", 1, 1), thaw);
    assert_eq!(second.gist(), (409, "sold_out"));
}

#[tokio::test]
async fn it_changes_nothing_where_redis_decides_and_is_refused_where_redis_is_stale() {
    let pod = Pod::in_mode(Mode::Redis).await;
    assert!(pod.operator.kill(false).await.unwrap().is_empty());
    assert_eq!(pod.operator.status().await.unwrap().mode, Mode::Redis);
    advance(&pod.operator, Mode::MySql).await;
    assert!(reasons(pod.operator.kill(false).await).contains("not kept current"));
    step(&pod.operator, Mode::Mirror).await;
    assert!(reasons(pod.operator.kill(false).await).contains("has not been reconciled"));
    assert!(!pod.operator.kill(true).await.unwrap().is_empty());
    assert_eq!(pod.operator.status().await.unwrap().mode, Mode::Shadow);
}
