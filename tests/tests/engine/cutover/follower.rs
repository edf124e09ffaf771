//! A follower that hangs or dies. No buyer could be answered here if it waited for one.

use super::*;

const BUYERS: u64 = 300;

async fn sell(pod: &Pod) {
    for n in 0..BUYERS {
        pod.buy(&format!("buyer-{n}"), 1, 1).await;
    }
    assert_eq!(sold_out(pod.hold("late", 1, 1).await), [(1, 1, 0)]);
    assert_eq!(pod.level(1).await, (0, 0));
}

#[tokio::test]
async fn one_that_hangs_stops_no_buyer_and_catches_up_afterwards() {
    for mode in [Mode::Shadow, Mode::Mirror] {
        let pod = Pod::in_mode(mode).await;
        pod.stock(1, 1, BUYERS).await;
        assert_equal(&pod.operator).await;
        let follower = if mode == Mode::Shadow { &pod.to_mysql } else { &pod.to_redis };
        follower.stall();
        sell(&pod).await;
        pod.until_reason("with 600 writes to copy").await;

        follower.resume();
        eventually("it catches up", async || pod.operator.status().await.unwrap().backlog == 0)
            .await;
        assert_equal(&pod.operator).await;
        assert_eq!(pod.stored().await, (BUYERS as usize, BUYERS as i64));
        pod.assert_sound().await;
    }
}

#[tokio::test]
async fn one_that_dies_with_its_data_stops_no_buyer_and_is_filled_again() {
    let mut pod = Pod::in_mode(Mode::Mirror).await;
    pod.stock(1, 1, BUYERS).await;
    pod.stock(2, 1, 7).await;
    pod.hold("before", 2, 3).await.unwrap();
    assert_equal(&pod.operator).await;
    pod.redis.crash();
    sell(&pod).await;
    pod.until_reason("Redis fails").await;

    pod.redis.start();
    pod.until_reason("has not been reconciled").await;
    reasons(pod.operator.kill(false).await);
    step(&pod.operator, Mode::Shadow).await;
    assert_eq!((pod.level(1).await, pod.level(2).await), ((0, 0), (7, 4)));
}

#[tokio::test]
async fn writes_past_the_longest_backlog_are_counted_and_reconciled() {
    let pod = Pod::with(Mode::Shadow, |options| options.max_backlog = 100).await;
    pod.stock(1, 1, BUYERS).await;
    pod.operator.reconcile().await.unwrap();
    pod.to_mysql.stall();
    sell(&pod).await;
    pod.until_reason("500 dropped").await;
    assert_eq!(pod.operator.status().await.unwrap().backlog, 100);

    pod.to_mysql.resume();
    assert_eq!(pod.operator.reconcile().await.unwrap().differences["missing"], 250);
    assert_equal(&pod.operator).await;
    pod.assert_sound().await;
}

#[tokio::test]
async fn the_authority_stays_while_a_process_has_writes_that_it_cannot_copy() {
    let pod = Pod::in_mode(Mode::Shadow).await;
    pod.stock(1, 1, 5).await;
    pod.operator.reconcile().await.unwrap();
    pod.to_mysql.stall();
    pod.buy("cart", 1, 5).await;
    pod.until_reason("behind").await;
    assert!(reasons(pod.operator.set_mode(Mode::Mirror, false).await).contains("2 writes to copy"));
    pod.to_mysql.resume();
    step(&pod.operator, Mode::Mirror).await;
    assert_eq!(pod.level(1).await, (0, 0));
}

#[tokio::test]
async fn a_caller_that_gives_up_does_not_keep_its_write_from_the_follower() {
    let pod = Pod::in_mode(Mode::Shadow).await;
    pod.stock(1, 1, 5).await;
    assert!(futures_util::FutureExt::now_or_never(pod.hold("dropped", 1, 1)).is_none());
    eventually("both have it", async || pod.stored().await == (1, 1)).await;
}
