//! Reserving, one request at a time.

use holdtime_engine::inventory::*;

use crate::rig::*;

#[tokio::test]
async fn a_cart_is_all_or_nothing_and_a_refusal_names_its_lines() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.stock(2, 1, 1).await;
    let cart = [line(1, 5, &[1]), line(2, 2, &[1]), line(3, 1, &[1])];
    assert_eq!(sold_out(shop.reserve(SHOP, "cart", &cart, HOUR).await), [(2, 2, 1), (3, 1, 0)]);
    assert_eq!(shop.level(1).await, (10, 10));
    assert_eq!(refusal(shop.lookup(SHOP, "cart").await), Refusal::NotFound);

    shop.stock(2, 1, 2).await;
    shop.stock(3, 1, 1).await;
    let held = shop.reserve(SHOP, "again", &cart, HOUR).await.unwrap();
    assert_eq!(parts(&held), [(1, 1, 5, 0), (2, 1, 2, 0), (3, 1, 1, 0)]);
    assert_eq!(held.expires_at, held.created_at + HOUR);
    assert_eq!(shop.lookup(SHOP, "again").await.unwrap(), held);
    let server_time = shop.db.number("SELECT UNIX_TIMESTAMP()").await;
    assert!((0..600).contains(&(server_time - held.created_at.as_second())), "{held:?}");
    shop.assert_sound().await;
}

#[tokio::test]
async fn duplicate_lines_are_summed() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 5).await;
    shop.replenish().await.unwrap();
    let twice = |quantity| [line(1, 3, &[1]), line(1, quantity, &[1])];
    assert_eq!(sold_out(shop.reserve(SHOP, "a", &twice(3), HOUR).await), [(1, 6, 5)]);
    assert_eq!(parts(&shop.reserve(SHOP, "b", &twice(2), HOUR).await.unwrap()), [(1, 1, 5, 0)]);
    assert_eq!((shop.level(1).await, shop.pooled().await), ((5, 0), 0));
}

#[tokio::test]
async fn locations_are_used_in_order_of_preference() {
    let shop = Shop::open().await;
    for (location, on_hand) in [(7, 3), (2, 10), (9, 100)] {
        shop.stock(1, location, on_hand).await;
    }
    let reserve = async |key, line| shop.reserve(SHOP, key, &[line], HOUR).await;
    assert_eq!(parts(&reserve("a", line(1, 1, &[7, 2])).await.unwrap()), [(1, 7, 1, 0)]);
    assert_eq!(parts(&reserve("b", line(1, 3, &[7, 2])).await.unwrap()), [(1, 2, 3, 0)]);
    assert_eq!(parts(&reserve("c", line(1, 1, &[7, 2])).await.unwrap()), [(1, 7, 1, 0)]);
    // Location 9 is not eligible.
    assert_eq!(sold_out(reserve("d", line(1, 8, &[7, 2])).await), [(1, 8, 7)]);
    assert_eq!(sold_out(reserve("d", line(1, 9, &[7, 2]).allow_split()).await), [(1, 9, 8)]);
    let split = reserve("d", line(1, 6, &[7, 2]).allow_split()).await.unwrap();
    assert_eq!(parts(&split), [(1, 7, 1, 0), (1, 2, 5, 0)]);

    shop.stock(1, 7, 4).await;
    assert_eq!(parts(&reserve("e", line(1, 1, &[7, 2])).await.unwrap()), [(1, 7, 1, 0)]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn an_order_may_be_larger_than_the_pool() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 5000).await;
    shop.replenish().await.unwrap();
    assert_eq!(shop.pooled().await, 1000);
    shop.hold("large", 1, 4500).await.unwrap();
    assert_eq!(sold_out(shop.hold("more", 1, 501).await), [(1, 501, 500)]);
    shop.hold("rest", 1, 500).await.unwrap();
    assert_eq!(shop.level(1).await, (5000, 0));
    shop.assert_sound().await;
}

#[tokio::test]
async fn the_largest_cart_works_from_reserve_to_claim() {
    let shop = Shop::with(|options| options.pool_cap = 50).await;
    let cart: Vec<Line> = (0..100)
        .map(|item| line(item, 100, if item < 50 { &[1, 2, 3] } else { &[1, 2] }).allow_split())
        .collect();
    for (item, location) in (0..100).flat_map(|item| [(item, 1), (item, 2)]) {
        shop.stock(item, location, 50).await;
    }
    shop.replenish().await.unwrap();
    assert_eq!(shop.reserve(SHOP, "all", &cart, HOUR).await.unwrap().allocations.len(), 200);
    shop.claim(SHOP, "all", "pay", Claim::all()).await.unwrap();
    shop.sweep().await.unwrap();
    assert_eq!(shop.db.number("SELECT SUM(balance) FROM reservation_stock").await, 0);
    assert_eq!(shop.db.errors(3170).await, 0, "the range optimizer gave up");
    shop.assert_sound().await;
}

#[tokio::test]
async fn overdue_holds_are_stock_with_the_sweeper_off() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 3).await;
    shop.hold("live", 1, 1).await.unwrap();
    shop.lapse("overdue", &[line(1, 2, &[1])]).await;
    assert_eq!(shop.level(1).await, (3, 2));
    assert_eq!(sold_out(shop.hold("next", 1, 3).await), [(1, 3, 2)]);
    shop.hold("next", 1, 2).await.unwrap();
    assert_eq!(shop.db.count("reservation_records WHERE state = 'expired'").await, 1);
    assert_eq!(shop.state("live").await, State::Held);
    shop.assert_sound().await;
}

#[tokio::test]
async fn one_order_may_need_more_overdue_holds_than_one_statement_ends() {
    let shop = Shop::with(|options| options.max_pending = 2000).await;
    shop.stock(1, 1, 1200).await;
    let keys: Vec<String> = (0..1200).map(|n| n.to_string()).collect();
    for held in futures_util::future::join_all(keys.iter().map(|key| shop.hold(key, 1, 1))).await {
        held.unwrap();
    }
    for table in ["reservation_records", "reserved_quantities"] {
        shop.db.run(&format!("UPDATE {table} SET expires_at = expires_at - INTERVAL 1 DAY")).await;
    }
    shop.hold("all", 1, 1200).await.unwrap();
    assert_eq!(shop.level(1).await, (1200, 0));
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_retry_gives_the_first_result_and_other_content_is_an_error() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 2).await;
    shop.stock(2, 1, 1).await;
    let (a, b) = (line(1, 2, &[1]), line(2, 1, &[1]));
    let first = shop.reserve(SHOP, "cart", &[a.clone(), b.clone()], HOUR).await.unwrap();
    // Twice, since an item that is known to be gone takes another path.
    for _ in 0..2 {
        assert_eq!(shop.reserve(SHOP, "cart", &[b.clone(), a.clone()], HOUR).await.unwrap(), first);
        let other_lines = shop.reserve(SHOP, "cart", std::slice::from_ref(&a), HOUR).await;
        let other_ttl = shop.reserve(SHOP, "cart", &[a.clone(), b.clone()], 2 * HOUR).await;
        assert!(matches!((other_lines, other_ttl), (Err(Error::KeyReused), Err(Error::KeyReused))));
        sold_out(shop.hold("other", 1, 1).await);
    }
    shop.release(SHOP, "cart", "cart").await.unwrap();
    assert_eq!(refusal(shop.reserve(SHOP, "cart", &[a, b], HOUR).await), Refusal::AlreadyReleased);
    assert_eq!(shop.level(1).await, (2, 2));
    assert_eq!(shop.db.errors(1062).await, 0, "a duplicate-key error pins");
}

#[tokio::test]
async fn keys_are_exact_text_and_belong_to_their_shop() {
    let shop = Shop::open().await;
    let (other, item, location) = (ShopId(u64::MAX), ItemId(u64::MAX), LocationId(u64::MAX));
    shop.change_stock(other, "a", StockChange::set(item, location, 50)).await.unwrap();
    let cart = [Line::new(item, 1, [location])];
    let longest = "😀".repeat(63) + "abc";
    let keys = [
        "a",
        "A",
        "a ",
        "á",
        "'); DROP TABLE reservation_records; --",
        "\\\" */ ?",
        "null",
        &longest,
    ];
    for key in keys {
        shop.reserve(other, key, &cart, HOUR).await.unwrap();
        assert_eq!(shop.claim(other, key, key, Claim::all()).await.unwrap().key, key);
        assert_eq!(refusal(shop.lookup(SHOP, key).await), Refusal::NotFound);
    }
    let in_ledger =
        "SELECT request_key FROM reservation_ledger WHERE reason = 'claim' ORDER BY recorded_at";
    assert_eq!(shop.db.column(in_ledger).await, keys);
    assert_eq!(sold_out(shop.reserve(SHOP, "a", &cart, HOUR).await), [(u64::MAX, 1, 0)]);
    shop.sweep().await.unwrap();
    assert_eq!(shop.availability(other, &[item]).await.unwrap().levels[0].on_hand, 42);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_retry_succeeds_only_while_the_units_are_the_buyers() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 2).await;
    let one = [line(1, 1, &[1])];
    shop.lapse("slow", &one).await;
    for _ in ["overdue", "swept"] {
        assert_eq!(refusal(shop.reserve(SHOP, "slow", &one, MOMENT).await), Refusal::Expired);
        shop.sweep().await.unwrap();
    }
    for key in ["paid", "revoked"] {
        shop.hold(key, 1, 1).await.unwrap();
    }
    shop.extend(SHOP, "revoked", "more", HOUR).await.unwrap();
    shop.pay("paid").await.unwrap();
    shop.change_stock(SHOP, "cut", set(1, 0).force()).await.unwrap();
    assert_eq!(shop.hold("paid", 1, 1).await.unwrap().state, State::Claimed);
    assert_eq!(refusal(shop.hold("revoked", 1, 1).await), Refusal::Revoked);
    assert_eq!(refusal(shop.extend(SHOP, "revoked", "more", HOUR).await), Refusal::Revoked);
}

#[tokio::test]
async fn a_late_duplicate_of_a_refused_reserve_is_refused_too() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 1).await;
    assert_eq!(sold_out(shop.hold("cart", 1, 2).await), [(1, 2, 1)]);
    let refused_at = shop.db.column("SELECT created_at FROM reservation_refusals").await;
    shop.stock(1, 1, 10).await;
    // From an empty pool and from a full one, here and in a process that has not seen the first.
    for _ in 0..2 {
        let duplicate = shop.twin().await.reserve(SHOP, "cart", &[line(1, 2, &[1])], HOUR).await;
        assert_eq!(sold_out(duplicate), [(1, 2, 1)]);
        assert_eq!(sold_out(shop.hold("cart", 1, 2).await), [(1, 2, 1)]);
        shop.replenish().await.unwrap();
    }
    assert_eq!(shop.level(1).await, (10, 10));
    assert_eq!(shop.db.column("SELECT created_at FROM reservation_refusals").await, refused_at);

    // Another cart under a refused key is a new request, and in time so is the same one.
    sold_out(shop.hold("greedy", 1, 11).await);
    shop.hold("greedy", 1, 1).await.unwrap();
    shop.db
        .run("UPDATE reservation_refusals SET created_at = created_at - INTERVAL 2 MINUTE")
        .await;
    shop.hold("cart", 1, 2).await.unwrap();
    shop.sweep().await.unwrap();
    assert_eq!(shop.db.count("reservation_refusals").await, 0);
}

#[tokio::test]
async fn an_item_that_was_never_stocked_is_told_from_one_that_is_sold_out() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 0).await;
    shop.stock(2, 2, 5).await;
    let cart = [line(1, 1, &[1, 9]), line(2, 1, &[1]), line(3, 1, &[1])];
    let Refusal::SoldOut(lines) = refusal(shop.reserve(SHOP, "cart", &cart, HOUR).await) else {
        panic!()
    };
    assert_eq!(Vec::from_iter(lines.iter().map(|line| line.never_stocked)), [false, true, true]);
    let read = shop.availability(SHOP, &[ItemId(3), ItemId(2), ItemId(1)]).await.unwrap();
    assert_eq!(read.never_stocked, [ItemId(3)]);
}
