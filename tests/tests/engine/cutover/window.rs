//! What two stores cannot close: a process answers from one, and dies before it writes the other.

use holdtime_engine::tagging::Isolation;

use super::*;

/// Sells the only unit through a process that is cut off from Redis, and is then killed.
async fn sell_and_die(mode: Mode) -> Pod {
    let pod = Pod::in_mode(mode).await;
    let to_redis = Relay::to(&pod.redis.url()).await;
    let doomed = pod.serve(&to_redis.url).await;
    doomed.client.set(1, 1).await;
    if mode == Mode::Mirror {
        assert_equal(&pod.operator).await;
    }
    to_redis.stall();
    doomed.client.reserve("first", 1, 1).await;
    assert_eq!(doomed.client.claim("first").await.gist(), (200, "claimed"));
    pod
}

#[tokio::test]
async fn with_two_stores_the_kill_switch_can_sell_a_unit_twice_and_says_so() {
    let pod = sell_and_die(Mode::Mirror).await;
    assert!(!pod.operator.kill(false).await.unwrap().is_empty());
    pod.buy("second", 1, 1).await;

    pod.until_reason("stopped").await;
    let problems = pod.operator.reconcile().await.unwrap().problems.join("\n");
    assert!(problems.contains("oversold") && problems.contains("\"first\""), "{problems}");
    // One more unit is found, and both buyers get theirs.
    pod.stock(1, 1, 1).await;
    step(&pod.operator, Mode::Mirror).await;
    assert_eq!([pod.state("first").await, pod.state("second").await], [State::Claimed; 2]);
    assert_eq!(pod.level(1).await, (0, 0));
    pod.assert_sound().await;
}

#[tokio::test]
async fn a_reconcile_that_comes_before_the_next_buyer_closes_it() {
    let pod = sell_and_die(Mode::Mirror).await;
    pod.operator.kill(false).await.unwrap();
    pod.until_reason("stopped").await;
    let report = pod.operator.reconcile().await.unwrap();
    assert!(report.is_clean() && report.differences["lost"] == 1, "{report:#?}");
    assert_eq!(sold_out(pod.hold("second", 1, 1).await), [(1, 1, 0)]);
}

#[tokio::test]
async fn with_mysql_alone_the_same_death_loses_nothing() {
    let pod = sell_and_die(Mode::MySql).await;
    reasons(pod.operator.kill(false).await);
    assert_eq!(sold_out(pod.hold("second", 1, 1).await), [(1, 1, 0)]);
    assert_eq!(pod.state("first").await, State::Claimed);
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
