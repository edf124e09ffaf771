//! Counts that are stale, and counts that find fewer units than were promised.

use futures_util::future::join_all;
use holdtime_engine::inventory::*;
use holdtime_engine::tagging::Isolation;

use crate::rig::*;

fn count(on_hand: u64) -> StockChange {
    StockChange::set(ItemId(1), LocationId(1), on_hand)
}

#[tokio::test]
async fn a_count_from_before_a_sale_does_not_sell_its_units_again() {
    let shop = Shop::open().await;
    shop.change_stock(SHOP, "first", count(12)).await.unwrap();
    shop.hold("cart", 1, 3).await.unwrap();
    shop.change_stock(SHOP, "nothing sold yet", count(10)).await.unwrap();
    shop.pay("cart").await.unwrap();
    for _ in ["unfolded", "folded"] {
        for stale in [count(10), count(10).force(), count(10).expecting(10)] {
            let refused = shop.change_stock(SHOP, "stale", stale).await;
            assert_eq!(refusal(refused), Refusal::StaleCount { on_hand: 7 });
        }
        shop.sweep().await.unwrap();
    }
    let both = shop.change_stock(SHOP, "both", count(8).expecting(7).overwrite()).await;
    assert!(matches!(both, Err(Error::Invalid(_))));

    let fresh = shop.change_stock(SHOP, "fresh", count(8).expecting(7)).await.unwrap();
    assert_eq!(shop.change_stock(SHOP, "fresh", count(8).expecting(7)).await.unwrap(), fresh);
    shop.change_stock(SHOP, "nothing sold since", count(9)).await.unwrap();
    assert_eq!(shop.level(1).await, (9, 9));
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_claim_that_commits_after_a_count_makes_the_next_one_stale() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.hold("cart", 1, 3).await.unwrap();
    let pool = app().isolation(Isolation::ReadCommitted).connect(&shop.db.url).await.unwrap();
    let mut tx = pool.begin().await.unwrap();
    shop.claim_in(&mut tx, SHOP, "cart", "pay", Claim::all()).await.unwrap();
    shop.change_stock(SHOP, "during", count(10)).await.unwrap();
    tx.commit().await.unwrap();
    let after = shop.change_stock(SHOP, "after", count(10)).await;
    assert_eq!(refusal(after), Refusal::StaleCount { on_hand: 7 });
}

#[tokio::test]
async fn after_a_low_count_the_first_to_pay_get_what_there_is() {
    let shop = Shop::open().await;
    let engines = [Inventory::clone(&shop), shop.twin().await];
    shop.stock(1, 1, 100).await;
    shop.stock(2, 1, 1).await;
    let keys = Vec::from_iter((0..10).map(|n| n.to_string()));
    for key in &keys {
        shop.hold(key, 1, 1).await.unwrap();
    }
    shop.hold("bystander", 2, 1).await.unwrap();
    let counted = shop.change_stock(SHOP, "count", count(5)).await.unwrap();
    assert_eq!((counted.level.shortfall, counted.revoked.len()), (5, 0));
    assert_eq!(shop.figures(1).await, [5, 10, 0, 0, 5]);
    assert_eq!(sold_out(shop.hold("new", 1, 1).await), [(1, 1, 0)]);
    shop.assert_sound().await;

    let claims = keys.iter().zip(engines.iter().cycle());
    let claims = join_all(claims.map(|(key, engine)| engine.claim(SHOP, key, key, Claim::all())));
    let (claims, bystander) = tokio::join!(claims, shop.pay("bystander"));
    bystander.unwrap();
    let mut losers = Vec::new();
    for (key, claim) in keys.iter().zip(claims).filter(|(_, claim)| claim.is_err()) {
        assert_eq!(sold_out(claim), [(1, 1, 0)]);
        losers.push(key);
    }
    assert_eq!(shop.figures(1).await, [0, 5, 0, 0, 5]);

    // Their holds stand, so a delivery goes to them before any newcomer.
    shop.stock(1, 1, 6).await;
    assert_eq!(sold_out(shop.hold("newer", 1, 2).await), [(1, 2, 1)]);
    for key in losers {
        shop.pay(key).await.unwrap();
    }
    assert_eq!(shop.figures(1).await, [1, 0, 0, 1, 0]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_low_count_waits_for_a_claim_in_flight() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 100).await;
    for key in ["early", "late"] {
        shop.hold(key, 1, 8).await.unwrap();
    }
    let pool = app().isolation(Isolation::ReadCommitted).connect(&shop.db.url).await.unwrap();
    let mut tx = pool.begin().await.unwrap();
    shop.claim_in(&mut tx, SHOP, "early", "early", Claim::all()).await.unwrap();
    let commit = async {
        shop.db.until_blocked().await;
        tx.commit().await.unwrap();
    };
    let (counted, ()) = tokio::join!(shop.change_stock(SHOP, "count", set(1, 5)), commit);
    assert_eq!(counted.unwrap().level.held, 8);

    let mut tx = pool.begin().await.unwrap();
    let all = shop.claim_in(&mut tx, SHOP, "late", "late", Claim::all()).await;
    assert_eq!(sold_out(all), [(1, 8, 5)]);
    shop.claim_in(&mut tx, SHOP, "late", "late", Claim::only([(ItemId(1), 5)])).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(shop.figures(1).await, [0; 5]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_claim_whose_units_are_missing_moves_to_another_of_its_locations() {
    let shop = Shop::open().await;
    for location in [1, 2] {
        shop.stock(1, location, 3).await;
    }
    shop.reserve(SHOP, "cart", &[line(1, 2, &[1, 2])], HOUR).await.unwrap();
    shop.stock(1, 1, 1).await;
    assert_eq!(parts(&shop.pay("cart").await.unwrap()), [(1, 2, 2, 2)]);
    assert_eq!(shop.level(1).await, (2, 2));
    shop.hold("next", 1, 1).await.unwrap();
    shop.assert_sound().await;
}
