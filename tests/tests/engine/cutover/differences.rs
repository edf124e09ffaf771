//! Stores that were made to differ: what is counted and logged, and what a reconcile does.

use super::*;

const COUNTER: &str = "holdtime:default:item:1:1";

async fn until_counted(service: &Service, kind: &str) {
    let series = format!("cutover_differences_total{{db_pod=\"default\",kind=\"{kind}\"}}");
    eventually(kind, async || service.client.metric(&series).await > 0.0).await;
    service.until_logged(&format!("kind=\"{kind}\"")).await;
}

#[tokio::test]
async fn each_is_counted_by_kind_logged_and_repaired() {
    let pod = Pod::in_mode(Mode::Shadow).await;
    let service = pod.serve(&pod.redis.url()).await;
    let client = &service.client;
    client.set(1, 2).await;
    client.set(2, 5).await;
    client.reserve("both", 2, 1).await;
    pod.operator.reconcile().await.unwrap();
    assert_eq!(client.metric("cutover_differences_total").await, 0.0);
    assert_eq!(client.metric("cutover_copies_total").await, 3.0);

    // Some old script still writes to Redis.
    pod.redis.run::<i64>(&["HINCRBY", COUNTER, "on_hand:1", "8"]);
    assert_eq!(client.reserve("large", 1, 6).await.status, 200);
    until_counted(&service, "refused").await;
    until_counted(&service, "on_hand").await;
    assert!(service.log().contains("Redis has 10 on hand and 6 held, MySQL 2 and 0"));
    pod.until_reason("1 refused").await;
    assert!(reasons(pod.operator.set_mode(Mode::Mirror, false).await).contains("1 refused"));

    let dry = pod.operator.compare().await.unwrap();
    assert_eq!(dry.differences, [("missing".to_owned(), 1), ("on_hand".to_owned(), 1)].into());
    assert_eq!(pod.stored().await, (2, 1));
    assert!(pod.operator.reconcile().await.unwrap().is_clean());
    assert_equal(&pod.operator).await;
    assert!(pod.operator.status().await.unwrap().differences.is_empty());
    step(&pod.operator, Mode::Mirror).await;
    assert_eq!(pod.level(1).await, (10, 4));
    pod.assert_sound().await;
}

#[tokio::test]
async fn a_follower_that_went_back_in_time_gets_its_claims_and_keys_again() {
    let mut pod = Pod::in_mode(Mode::Mirror).await;
    pod.stock(1, 1, 10).await;
    pod.hold("cart", 1, 4).await.unwrap();
    assert_equal(&pod.operator).await;
    pod.redis.run::<()>(&["SAVE"]);
    pod.claim(SHOP, "cart", "payment", Claim::all()).await.unwrap();
    assert_equal(&pod.operator).await;
    pod.redis.restart();
    pod.until_reason("Redis has restarted").await;

    let repaired = pod.operator.reconcile().await.unwrap();
    assert_eq!(repaired.differences, [("key".to_owned(), 1), ("state".to_owned(), 1)].into());
    step(&pod.operator, Mode::Shadow).await;
    pod.claim(SHOP, "cart", "payment", Claim::all()).await.unwrap();
    assert_eq!(pod.level(1).await, (6, 6));
}

#[tokio::test]
async fn an_item_that_never_stands_still_is_repaired_exactly() {
    let pod = Pod::in_mode(Mode::Mirror).await;
    pod.stock(1, 1, 1_000_000).await;
    assert_equal(&pod.operator).await;
    pod.redis.run::<i64>(&["HINCRBY", COUNTER, "on_hand:1", "1"]);
    let (mut bought, done) = (0, std::cell::Cell::new(false));
    let buyer = async {
        while !done.get() {
            pod.buy(&format!("buyer-{bought}"), 1, 1).await;
            bought += 1;
        }
    };
    let reconcile = async {
        let report = pod.operator.reconcile().await.unwrap();
        done.set(true);
        report
    };
    let ((), report) = tokio::join!(buyer, reconcile);
    assert!(report.is_clean() && report.paused_seconds > 0.0, "{report:#?}");
    assert_equal(&pod.operator).await;
    assert_eq!(pod.redis.run::<u64>(&["HGET", COUNTER, "on_hand:1"]), 1_000_000 - bought);
}

#[tokio::test]
async fn stock_that_goes_up_and_down_is_no_difference() {
    for mode in [Mode::Shadow, Mode::Mirror] {
        let pod = Pod::in_mode(mode).await;
        pod.stock(1, 1, 1000).await;
        assert_equal(&pod.operator).await;
        let done = std::cell::Cell::new(false);
        let merchant = async {
            for on_hand in [1001, 1000].into_iter().cycle().take_while(|_| !done.get()) {
                pod.stock(1, 1, on_hand).await;
                // A follower that keeps up has each of the two figures in turn.
                eventually("it is copied", async || pod.on_hand().await == [on_hand; 2]).await;
            }
        };
        let reconcile = async {
            for _ in 0..3 {
                let report = pod.operator.reconcile().await.unwrap();
                assert!(report.differences.is_empty(), "in {mode}: {report:#?}");
            }
            done.set(true);
        };
        tokio::join!(merchant, reconcile);
    }
}
