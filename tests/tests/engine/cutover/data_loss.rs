//! A Redis that comes back with less than it acknowledged.

use super::*;

/// Ten units in the snapshot, of which seven are then sold and one is written off.
async fn sell_after_a_snapshot(pod: &Pod) {
    pod.stock(1, 1, 10).await;
    pod.hold("before", 1, 3).await.unwrap();
    pod.redis.run::<()>(&["SAVE"]);
    pod.claim(SHOP, "before", "before", Claim::all()).await.unwrap();
    pod.buy("after", 1, 4).await;
    write_off(pod).await;
}

async fn write_off(pod: &Pod) {
    let change = StockChange::adjust(ItemId(1), LocationId(1), -1);
    pod.change_stock(SHOP, "breakage", change).await.unwrap();
}

async fn until_suspended(engine: &Inventory) {
    eventually("it says why it sells nothing", async || {
        let error = engine.reserve(SHOP, "again", &[line(1, 1, &[1])], HOUR).await.unwrap_err();
        assert!(matches!(error, Error::Unavailable(_)), "{error:?}");
        error.to_string().contains("nothing is sold until `holdtime-engine cutover reconcile`")
    })
    .await;
}

async fn assert_restored(pod: &Pod) {
    pod.until_serving().await;
    pod.buy("after", 1, 4).await;
    write_off(pod).await;
    assert_eq!(pod.state("before").await, State::Claimed);
    assert_eq!(sold_out(pod.hold("again", 1, 3).await), [(1, 3, 2)]);
    assert_equal(&pod.operator).await;
    pod.assert_sound().await;
}

#[tokio::test]
async fn after_an_older_snapshot_nothing_is_sold_until_mysql_has_restored_it() {
    let mut pod = Pod::in_mode(Mode::Shadow).await;
    pod.operator.reconcile().await.unwrap();
    sell_after_a_snapshot(&pod).await;
    // No process that saw the newer state is left to notice.
    assert_equal(&pod.operator).await;
    pod.close().await;
    pod.redis.restart();

    let service = pod.serve(&pod.redis.url()).await;
    assert_eq!(service.client.reserve("again", 1, 1).await.gist(), (503, "unavailable"));
    service.until_logged("nothing is sold until").await;
    assert_eq!(service.client.metric("cutover_suspended").await, 1.0);
    for mode in [Mode::Redis, Mode::Mirror] {
        assert!(reasons(pod.operator.set_mode(mode, false).await).contains("nothing is sold"));
    }

    let report = pod.operator.reconcile().await.unwrap();
    assert!(report.is_clean() && report.differences["missing"] == 1, "{report:#?}");
    assert_restored(&pod.with_a_new_engine().await).await;
    eventually("it says so", async || service.client.metric("cutover_suspended").await == 0.0)
        .await;
}

#[tokio::test]
async fn the_sales_that_still_wait_in_a_process_are_restored_too() {
    let mut pod = Pod::in_mode(Mode::Shadow).await;
    pod.operator.reconcile().await.unwrap();
    pod.to_mysql.stall();
    sell_after_a_snapshot(&pod).await;
    pod.redis.restart();
    until_suspended(&pod).await;
    let resume = async {
        pod.until_reason("nothing is sold").await;
        pod.to_mysql.resume();
    };
    assert!(tokio::join!(pod.operator.reconcile(), resume).0.unwrap().is_clean());
    assert_restored(&pod).await;
}

#[tokio::test]
async fn before_the_first_reconcile_what_mysql_was_sent_comes_back() {
    let mut pod = Pod::in_mode(Mode::Shadow).await;
    sell_after_a_snapshot(&pod).await;
    assert_equal(&pod.operator).await;
    pod.redis.restart();
    until_suspended(&pod).await;
    assert_eq!(pod.operator.reconcile().await.unwrap().differences["lost"], 3);
    assert_restored(&pod).await;
}

#[tokio::test]
async fn an_emptied_redis_is_filled_again_with_the_stock_from_before_the_cut_over() {
    let pod = Pod::in_mode(Mode::Redis).await;
    sell_after_a_snapshot(&pod).await;
    step(&pod.operator, Mode::Shadow).await;
    reconcile_until_clean(&pod.operator).await;
    pod.redis.run::<()>(&["FLUSHALL"]);
    until_suspended(&pod).await;
    reconcile_until_clean(&pod.operator).await;
    assert_restored(&pod).await;
}

#[tokio::test]
async fn a_snapshot_that_is_loaded_with_no_restart_is_noticed_by_a_process() {
    let pod = Pod::in_mode(Mode::Shadow).await;
    let report = || {
        let name: Vec<String> = pod.redis.run(&["KEYS", "holdtime:default:record:cutover:seat:*"]);
        (name[0].clone(), pod.redis.run::<String>(&["GET", &name[0]]))
    };
    let (name, older) = report();
    eventually("it reports again", async || report().1 != older).await;
    eventually("it breaks the seal", async || {
        pod.redis.run::<()>(&["SET", &name, &older]);
        !pod.redis.run::<bool>(&["EXISTS", "holdtime:default:record:cutover:seal"])
    })
    .await;
    until_suspended(&pod).await;
}

#[tokio::test]
async fn a_failover_to_a_replica_that_lags_is_followed_and_repaired() {
    let (mut pod, replica) = (Pod::in_mode(Mode::Shadow).await, Redis::new());
    pod.operator.reconcile().await.unwrap();
    pod.stock(1, 1, 10).await;
    replica.follow(&pod.redis);
    eventually("the replica has it", async || {
        replica.run(&["EXISTS", "holdtime:default:item:1:1"])
    })
    .await;
    replica.run::<()>(&["REPLICAOF", "NO", "ONE"]);
    eventually("the primary can save again", async || {
        pod.redis.run::<String>(&["INFO", "persistence"]).contains("rdb_bgsave_in_progress:0")
    })
    .await;
    sell_after_a_snapshot(&pod).await;
    assert_equal(&pod.operator).await;

    // The engine's connection stays open, to what is now a replica.
    pod.to_redis.redirect(&replica.url());
    pod.redis.follow(&replica);
    until_suspended(&pod).await;
    pod.operator = operator(&pod.db.url, &replica.url());
    reconcile_until_clean(&pod.operator).await;
    assert_restored(&pod).await;
}

#[tokio::test]
async fn the_kill_switch_restores_a_follower_that_went_back_in_time() {
    let mut pod = Pod::in_mode(Mode::Mirror).await;
    sell_after_a_snapshot(&pod).await;
    assert_equal(&pod.operator).await;
    pod.redis.restart();
    let refused = reasons(pod.operator_without_mysql().await.kill(false).await);
    assert!(refused.contains("Redis has restarted"), "{refused}");
    assert!(operator(&pod.db.url, &pod.redis.url()).kill(false).await.unwrap().is_empty());
    assert_restored(&pod).await;
}

#[tokio::test]
async fn with_mysql_gone_too_only_force_lets_it_sell_again() {
    let mut pod = Pod::in_mode(Mode::Shadow).await;
    pod.stock(1, 1, 10).await;
    pod.redis.run::<()>(&["SAVE"]);
    pod.to_mysql.stall();
    pod.redis.restart();
    until_suspended(&pod).await;
    let operator = pod.operator_without_mysql().await;
    assert!(reasons(operator.kill(false).await).contains("nothing is sold"));
    assert_eq!(operator.kill(true).await.unwrap(), ["Redis was not restored from MySQL"]);
    pod.until_serving().await;
    pod.hold("cart", 1, 10).await.unwrap();
}

#[tokio::test]
async fn in_mode_redis_it_sells_on_after_a_restart() {
    let mut pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 10).await;
    pod.redis.run::<()>(&["SAVE"]);
    pod.redis.restart();
    pod.until_serving().await;
    pod.hold("cart", 1, 10).await.unwrap();
}
