//! Redis follows MySQL's rules of stock, and what it cannot keep is refused clearly.

use super::*;

const WITH_REDIS: [Mode; 3] = [Mode::Redis, Mode::Shadow, Mode::Mirror];

/// A count that does not say what it replaces.
fn blind(item: u64, on_hand: u64) -> StockChange {
    StockChange::set(ItemId(item), LocationId(1), on_hand)
}

/// Runs `check` on a new item in each mode, and then has the stores compared.
async fn in_each_mode(check: impl AsyncFn(&Pod, u64)) {
    let pod = Pod::in_mode(Mode::Redis).await;
    for (item, mode) in (1..).zip(WITH_REDIS) {
        step(&pod.operator, mode).await;
        if mode == Mode::Shadow {
            reconcile_until_clean(&pod.operator).await;
        }
        check(&pod, item).await;
        pod.until_copied().await;
    }
    pod.assert_sound().await;
}

#[tokio::test]
async fn a_count_from_before_a_sale_is_refused() {
    in_each_mode(async |pod, item| {
        let count =
            async |key, change| pod.change_stock(SHOP, &format!("{key}{item}"), change).await;
        count("first", blind(item, 9)).await.unwrap();
        count("unsold", blind(item, 10)).await.unwrap();
        pod.buy(&format!("cart{item}"), item, 3).await;
        for stale in [blind(item, 10), blind(item, 10).expecting(10)] {
            assert_eq!(refusal(count("stale", stale).await), Refusal::StaleCount { on_hand: 7 });
        }
        count("fresh", blind(item, 8).expecting(7)).await.unwrap();
        count("blind", blind(item, 6)).await.unwrap();
        pod.buy(&format!("more{item}"), item, 1).await;
        assert_eq!(count("over", blind(item, 4).overwrite()).await.unwrap().level.on_hand, 4);
    })
    .await;
}

#[tokio::test]
async fn a_sale_in_one_store_makes_a_count_stale_in_the_other() {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 10).await;
    pod.buy("in-redis", 1, 3).await;
    advance(&pod.operator, Mode::MySql).await;
    let stale = async || refusal(pod.change_stock(SHOP, "stale", blind(1, 10)).await);
    assert_eq!(stale().await, Refusal::StaleCount { on_hand: 7 });

    pod.stock(1, 1, 20).await;
    pod.buy("in-mysql", 1, 1).await;
    for mode in [Mode::Mirror, Mode::Shadow] {
        step(&pod.operator, mode).await;
    }
    assert_eq!(stale().await, Refusal::StaleCount { on_hand: 19 });
}

#[tokio::test]
async fn after_a_count_below_what_is_held_the_first_to_pay_get_the_units() {
    in_each_mode(async |pod, item| {
        let [a, b, c, count] = ["a", "b", "c", "count"].map(|name| format!("{name}{item}"));
        pod.stock(item, 1, 100).await;
        pod.stock(item, 2, 2).await;
        pod.hold(&a, item, 4).await.unwrap();
        pod.hold(&b, item, 4).await.unwrap();
        pod.reserve(SHOP, &c, &[line(item, 2, &[1, 2])], HOUR).await.unwrap();
        pod.until_copied().await;
        let level = pod.change_stock(SHOP, &count, set(item, 5)).await.unwrap().level;
        assert_eq!((level.on_hand, level.held, level.shortfall), (5, 10, 5));
        assert_eq!(sold_out(pod.hold("more", item, 1).await), [(item, 1, 0)]);

        pod.claim(SHOP, &b, &b, Claim::all()).await.unwrap();
        assert_eq!(sold_out(pod.claim(SHOP, &a, &a, Claim::all()).await), [(item, 4, 1)]);
        let moved = pod.claim(SHOP, &c, &c, Claim::all()).await.unwrap();
        assert_eq!(parts(&moved), [(item, 2, 2, 2)]);
        assert_eq!(pod.level(item).await, (1, 0));
    })
    .await;
}

#[tokio::test]
async fn a_forced_count_revokes_no_more_than_it_must() {
    in_each_mode(async |pod, item| {
        let [large, small] = ["large", "small"].map(|name| format!("{name}{item}"));
        pod.stock(item, 1, 10).await;
        pod.hold(&large, item, 8).await.unwrap();
        pod.hold(&small, item, 1).await.unwrap();
        let cut = pod.change_stock(SHOP, &large, set(item, 5).force()).await.unwrap();
        assert_eq!((cut.revoked, pod.level(item).await), (vec![large], (5, 4)));
    })
    .await;
}

#[tokio::test]
async fn a_hold_that_has_ended_is_not_given_again_and_can_still_be_paid_for() {
    in_each_mode(async |pod, item| {
        let [slow, left, other] = ["slow", "left", "other"].map(|name| format!("{name}{item}"));
        let cart = [line(item, 1, &[1])];
        pod.stock(item, 1, 2).await;
        pod.lapse(&slow, &cart).await;
        pod.hold(&left, item, 1).await.unwrap();
        pod.release(SHOP, &left, &left).await.unwrap();
        assert_eq!(refusal(pod.reserve(SHOP, &slow, &cart, MOMENT).await), Refusal::Expired);
        assert_eq!(refusal(pod.hold(&left, item, 1).await), Refusal::AlreadyReleased);

        pod.hold(&other, item, 2).await.unwrap();
        assert_eq!(refusal(pod.claim(SHOP, &slow, &slow, Claim::all()).await), Refusal::Expired);
        pod.release(SHOP, &other, &other).await.unwrap();
        pod.claim(SHOP, &slow, &slow, Claim::all()).await.unwrap();
        pod.claim(SHOP, &left, &left, Claim::all().or_from_free_stock()).await.unwrap();
        assert_eq!(pod.level(item).await, (0, 0));
    })
    .await;
}

#[tokio::test]
async fn what_only_mysql_can_do_is_refused_by_name_and_changes_nothing() {
    in_each_mode(async |pod, item| {
        let [held, paid] = ["held", "paid"].map(|name| format!("{name}{item}"));
        pod.stock(item, 1, 10).await;
        pod.hold(&held, item, 1).await.unwrap();
        pod.buy(&paid, item, 2).await;
        let (id, page) = (ItemId(item), || Paging::first(10));
        for (name, error) in [
            ("a change", pod.change(SHOP, &held, "k", &[line(item, 2, &[1])]).await.err()),
            ("unshipped", pod.claim(SHOP, &held, "k", Claim::all().unshipped()).await.err()),
            ("a shipment", pod.ship(SHOP, &paid, "k", Portion::all()).await.err()),
            ("a cancellation", pod.cancel(SHOP, &paid, "k", Portion::all()).await.err()),
            ("a batch", pod.change_stock_batch(SHOP, "k", &[set(item, 1)]).await.err()),
            ("a list", pod.list_stock(SHOP, page()).await.err()),
            ("a list", pod.list_ledger(SHOP, id, None, page()).await.err()),
            ("a list", pod.list_reservations(SHOP, id, State::Held, page()).await.err()),
        ] {
            let Some(Error::Invalid(text)) = error else { panic!("{name}: {error:?}") };
            assert!(text.contains(name) && text.contains("it needs mode mysql"), "{text}");
        }
        assert_eq!(pod.level(item).await, (8, 7));
    })
    .await;
}

#[tokio::test]
async fn what_was_done_in_mode_mysql_is_right_in_redis_after_a_step_back() {
    let pod = Pod::in_mode(Mode::Mirror).await;
    pod.stock(1, 1, 20).await;
    pod.hold("changed", 1, 1).await.unwrap();
    pod.buy("refunded", 1, 4).await;
    step(&pod.operator, Mode::MySql).await;
    pod.change(SHOP, "changed", "k", &[line(1, 5, &[1])]).await.unwrap();
    pod.cancel(SHOP, "refunded", "k", Portion::all()).await.unwrap();
    pod.change_stock_batch(SHOP, "batch", &[set(2, 3), set(3, 4)]).await.unwrap();
    pod.hold("unshipped", 1, 2).await.unwrap();
    pod.claim(SHOP, "unshipped", "k", Claim::all().unshipped()).await.unwrap();
    let refused = reasons(pod.operator.set_mode(Mode::Mirror, false).await);
    assert!(refused.contains("2 units are paid for and not shipped"), "{refused}");

    pod.ship(SHOP, "unshipped", "k", Portion::all()).await.unwrap();
    for mode in [Mode::Mirror, Mode::Shadow] {
        step(&pod.operator, mode).await;
    }
    assert_eq!([pod.level(1).await, pod.level(3).await], [(18, 13), (4, 4)]);
    assert_eq!(pod.state("refunded").await, State::Cancelled);
    let claimed = pod.claim(SHOP, "changed", "changed", Claim::all()).await.unwrap();
    assert_eq!(parts(&claimed), [(1, 1, 5, 5)]);
    assert_equal(&pod.operator).await;
    pod.assert_sound().await;
}
