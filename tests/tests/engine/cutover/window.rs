//! The moment between a buyer's answer and its copy, when only one store knows of a sale.

use holdtime_engine::tagging::Isolation;
use serde_json::json;

use super::*;

const CUT: &str = r#"{"key": "breakage", "item": 2, "location": 1, "delta": -40}"#;

/// A process that is cut off from Redis sells the only unit of item 1, and takes 40 off item 2.
async fn sell_unseen(mode: Mode) -> (Pod, Service, Relay) {
    let pod = Pod::in_mode(mode).await;
    let to_redis = Relay::to(&pod.redis.url()).await;
    let service = pod.serve(&to_redis.url).await;
    service.client.set(1, 1).await;
    service.client.set(2, 100).await;
    if mode == Mode::Mirror {
        assert_equal(&pod.operator).await;
    }
    to_redis.stall();
    service.client.reserve("first", 1, 1).await;
    assert_eq!(service.client.claim("first").await.gist(), (200, "claimed"));
    assert_eq!(service.client.post("stock/adjust", CUT).await.status, 200);
    (pod, service, to_redis)
}

async fn sell_and_die(mode: Mode) -> Pod {
    sell_unseen(mode).await.0
}

/// Both writes are there, and their retries change nothing.
async fn assert_nothing_lost(pod: &Pod) {
    let cut = StockChange::adjust(ItemId(2), LocationId(1), -40);
    assert_eq!(pod.change_stock(SHOP, "breakage", cut).await.unwrap().level.on_hand, 60);
    assert_eq!(pod.level(2).await, (60, 60));
    let claimed = pod.claim(SHOP, "first", "first", Claim::all()).await.unwrap();
    assert_eq!(claimed.state, State::Claimed);
    assert_eq!(sold_out(pod.hold("second", 1, 1).await), [(1, 1, 0)]);
}

#[tokio::test]
async fn the_kill_switch_first_restores_what_a_dead_process_did_not_copy() {
    let pod = sell_and_die(Mode::Mirror).await;
    assert!(pod.operator.kill(false).await.unwrap().is_empty());
    assert_eq!(pod.operator.status().await.unwrap().mode, Mode::Shadow);
    assert_nothing_lost(&pod).await;
    pod.operator.reconcile().await.unwrap();
    assert_nothing_lost(&pod).await;
    assert_equal(&pod.operator).await;
}

#[tokio::test]
async fn a_process_that_reaches_only_mysql_sells_nothing_after_the_kill_switch() {
    let (pod, service, to_redis) = sell_unseen(Mode::Mirror).await;
    service.client.set(3, 1).await;
    assert!(pod.operator.kill(false).await.unwrap().is_empty());
    assert_nothing_lost(&pod).await;
    assert_eq!(service.client.reserve("cut-off", 3, 1).await.gist(), (503, "unavailable"));
    assert_eq!(pod.db.count("reservation_records WHERE reservation_key = 'cut-off'").await, 0);

    pod.hold("last", 3, 1).await.unwrap();
    to_redis.resume();
    eventually("it finds Redis", async || {
        service.client.reserve("cut-off", 3, 1).await.gist() == (409, "sold_out")
    })
    .await;
    assert_nothing_lost(&pod).await;
}

#[tokio::test]
async fn without_mysql_the_kill_switch_is_refused_while_a_process_may_be_selling_there() {
    let (pod, service, _to_redis) = sell_unseen(Mode::Mirror).await;
    let refused = reasons(pod.operator_without_mysql().await.kill(false).await);
    assert!(refused.contains("process") && refused.contains("still mirror"), "{refused}");
    assert_eq!(pod.operator.status().await.unwrap().mode, Mode::Mirror);
    assert_nothing_lost(&pod).await;
    eventually("it sells on", async || service.client.reserve("more", 2, 1).await.status == 200)
        .await;
}

#[tokio::test]
async fn a_process_that_the_kill_switch_cannot_know_of_sells_nothing() {
    let pod = Pod::in_mode(Mode::Mirror).await;
    pod.stock(1, 1, 1).await;
    let to_redis = Relay::to(&pod.redis.url()).await;
    to_redis.stall();
    let service = pod.serve(&to_redis.url).await;
    let refused = service.client.reserve("cart", 1, 1).await;
    assert!(refused.status == 503 && refused.text.contains("must reach Redis once"), "{refused:?}");
    assert_eq!(service.client.get("/readyz").await.status, 503);
    to_redis.resume();
    eventually("it sells", async || service.client.reserve("cart", 1, 1).await.status == 200).await;
}

#[tokio::test]
async fn after_a_forced_kill_a_reconcile_brings_back_sales_and_changes_with_their_keys() {
    let pod = sell_and_die(Mode::Mirror).await;
    assert!(!pod.operator.kill(true).await.unwrap().is_empty());
    pod.until_reason("stopped").await;
    let report = pod.operator.reconcile().await.unwrap();
    assert_eq!(json!(report.differences), json!({"key": 1, "lost": 2}), "{report:#?}");
    assert_nothing_lost(&pod).await;
    assert_equal(&pod.operator).await;
    pod.assert_sound().await;
}

#[tokio::test]
async fn after_a_forced_hand_over_the_changes_that_only_redis_has_reach_mysql() {
    let pod = Pod::in_mode(Mode::Shadow).await;
    let to_mysql = Relay::to(&pod.db.url).await;
    let service = pod.serve_at(&to_mysql.url, &pod.redis.url()).await;
    service.client.set(2, 100).await;
    assert_equal(&pod.operator).await;
    to_mysql.stall();
    assert_eq!(service.client.post("stock/adjust", CUT).await.status, 200);
    drop((service, to_mysql));

    pod.operator.set_mode(Mode::Mirror, true).await.unwrap();
    assert_eq!(pod.operator.reconcile().await.unwrap().differences["lost"], 1);
    assert_eq!(pod.level(2).await, (60, 60));
    let entry = "SELECT delta FROM reservation_ledger WHERE request_key = 'breakage'";
    assert_eq!(pod.db.number(entry).await, -40);
    assert_equal(&pod.operator).await;
}

#[tokio::test]
async fn a_unit_that_a_forced_kill_sold_twice_is_reported() {
    let pod = sell_and_die(Mode::Mirror).await;
    pod.operator.kill(true).await.unwrap();
    pod.buy("second", 1, 1).await;

    pod.until_reason("stopped").await;
    let problems = pod.operator.reconcile().await.unwrap().problems.join("\n");
    assert!(problems.contains("oversold") && problems.contains("\"first\""), "{problems}");
    // One more unit is found, and both buyers get theirs.
    let found = StockChange::adjust(ItemId(1), LocationId(1), 1);
    pod.change_stock(SHOP, "found", found).await.unwrap();
    step(&pod.operator, Mode::Mirror).await;
    assert_eq!([pod.state("first").await, pod.state("second").await], [State::Claimed; 2]);
    assert_eq!(pod.level(1).await, (0, 0));
    pod.assert_sound().await;
}

#[tokio::test]
async fn with_mysql_alone_the_same_death_loses_nothing() {
    let pod = sell_and_die(Mode::MySql).await;
    reasons(pod.operator.kill(false).await);
    assert_nothing_lost(&pod).await;
    pod.assert_sound().await;
}

#[tokio::test]
async fn only_with_mysql_alone_do_a_claim_and_its_order_stand_or_fall_together() {
    let pod = Pod::in_mode(Mode::Mirror).await;
    pod.db.run("CREATE TABLE orders (id INT PRIMARY KEY)").await;
    pod.stock(1, 1, 1).await;
    pod.hold("cart", 1, 1).await.unwrap();
    let relay = Relay::to(&pod.db.url).await;
    let pool = app().isolation(Isolation::ReadCommitted).connect(&relay.url).await.unwrap();
    let complete = async || -> Result<(), Error> {
        let mut tx = pool.begin().await?;
        pod.claim_in(&mut tx, SHOP, "cart", "payment", Claim::all()).await?;
        sqlx::raw_sql("INSERT INTO orders VALUES (1)").execute(&mut tx).await?;
        Ok(tx.commit().await?)
    };
    assert!(complete().await.unwrap_err().to_string().contains("in mode mirror"));

    step(&pod.operator, Mode::MySql).await;
    for (cut, state, orders) in [(Cut::Request, State::Held, 0), (Cut::Answer, State::Claimed, 1)] {
        relay.cut_next_commit(cut);
        assert!(complete().await.is_err() && relay.has_cut());
        assert_eq!((pod.state("cart").await, pod.db.count("orders").await), (state, orders));
    }
}
