//! Redis alone.

use std::time::Duration;

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_crowd_gets_exactly_the_stock_and_a_cart_all_or_nothing() {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 50).await;
    pod.stock(2, 1, 20).await;
    let (pod, cart) = (&pod, &[line(1, 1, &[1]), line(2, 1, &[1])]);
    let buyers = (0..200).map(async |n| pod.reserve(SHOP, &format!("b{n}"), cart, HOUR).await);
    let (won, lost): (Vec<_>, Vec<_>) = join_all(buyers).await.into_iter().partition(Result::is_ok);
    assert_eq!(won.len(), 20);
    lost.into_iter().for_each(|result| assert_eq!(sold_out(result), [(2, 1, 0)]));
    assert_eq!((pod.level(1).await, pod.level(2).await), ((50, 30), (20, 0)));
}

#[tokio::test]
async fn one_request_sent_many_times_at_once_takes_effect_once() {
    let pod = Pod::in_mode(Mode::Redis).await;
    let delivery = StockChange::adjust(ItemId(1), LocationId(1), 100);
    join_all((0..20).map(async |_| {
        pod.change_stock(SHOP, "delivery", delivery).await.unwrap();
        pod.buy("cart", 1, 3).await;
    }))
    .await;
    assert_eq!(pod.level(1).await, (97, 97));
}

#[tokio::test]
async fn an_expired_hold_frees_its_units_with_no_sweeper() {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 1).await;
    pod.lapse("slow", &[line(1, 1, &[1])]).await;
    pod.hold("quick", 1, 1).await.unwrap();
    assert_eq!(refusal(pod.claim(SHOP, "slow", "a", Claim::all()).await), Refusal::Expired);
    let late = Claim::all().or_from_free_stock();
    assert_eq!(sold_out(pod.claim(SHOP, "slow", "b", late).await), [(1, 1, 0)]);
}

#[tokio::test]
async fn the_largest_ids_and_odd_keys_stay_exact() {
    let pod = Pod::in_mode(Mode::Shadow).await;
    let (max, units, key) = (u64::MAX, 1_000_000_000_000, "a:b *{\"\\ é😀");
    let stock = StockChange::set(ItemId(max), LocationId(max), units);
    pod.change_stock(ShopId(max), key, stock).await.unwrap();
    pod.reserve(ShopId(max), key, &[line(max, 999_999, &[max])], HOUR).await.unwrap();
    let claimed = pod.claim(ShopId(max), key, key, Claim::all()).await.unwrap();
    assert_eq!((claimed.key.as_str(), parts(&claimed)), (key, vec![(max, max, 999_999, 999_999)]));
    let levels = pod.availability(ShopId(max), &[ItemId(max)]).await.unwrap().levels;
    assert_eq!(levels[0].on_hand, units - 999_999);
    assert_equal(&pod.operator).await;
}

#[tokio::test]
async fn records_go_after_the_retention_and_stock_stays() {
    let pod = Pod::with(Mode::Redis, |options| options.retention = Duration::from_secs(1)).await;
    pod.stock(1, 1, 5).await;
    pod.reserve(SHOP, "cart", &[line(1, 1, &[1])], MOMENT).await.unwrap();
    let records = || pod.redis.run::<Vec<String>>(&["KEYS", "holdtime:default:record:re*"]);
    eventually("they are gone", async || records().is_empty()).await;
    assert_eq!(pod.level(1).await, (5, 5));
}

#[tokio::test]
async fn a_dead_authority_is_named_and_the_follower_never_steps_in_by_itself() {
    let mut pod = Pod::in_mode(Mode::Shadow).await;
    pod.stock(1, 1, 5).await;
    assert_equal(&pod.operator).await;
    pod.redis.run::<()>(&["SAVE"]);
    pod.redis.crash();
    let error = pod.hold("cart", 1, 1).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)), "{error:?}");
    assert!(error.to_string().contains("Redis at 127.0.0.1"), "{error}");
    assert_eq!(pod.db.count("reservation_records").await, 0);
    pod.redis.start();
    reconcile_until_clean(&pod.operator).await;
    eventually("it serves again", async || pod.hold("cart", 1, 1).await.is_ok()).await;
}

#[tokio::test]
async fn no_script_works_through_more_than_a_thousand_holds() {
    let pod = Pod::in_mode(Mode::Redis).await;
    // Their counter is gone, so all must be counted before the overdue ones are ended.
    let mut add = vec!["ZADD".to_owned(), "holdtime:default:holds:1:1".to_owned()];
    for n in 0..4500 {
        let expires_at = if n < 3500 { "1" } else { "7258155155726962" };
        add.extend([expires_at.to_owned(), format!("1:2:cart-{n}")]);
    }
    pod.redis.run::<()>(&Vec::from_iter(add.iter().map(String::as_str)));
    pod.redis.run::<()>(&["CONFIG", "RESETSTAT"]);
    pod.stock(1, 1, 2005).await;
    assert_eq!(pod.level(1).await, (2005, 5));
    let stats: String = pod.redis.run(&["INFO", "commandstats"]);
    for batches in ["cmdstat_zrange:calls=5,", "cmdstat_zremrangebyrank:calls=4,"] {
        assert!(stats.contains(batches), "{stats}");
    }
}
