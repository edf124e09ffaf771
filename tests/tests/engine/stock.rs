//! Setting, adjusting and cutting stock.

use holdtime_engine::inventory::*;

use crate::rig::*;

fn adjust(delta: i64) -> StockChange {
    StockChange::adjust(ItemId(1), LocationId(1), delta)
}

#[tokio::test]
async fn a_change_takes_effect_once() {
    let shop = Shop::open().await;
    let first = shop.change_stock(SHOP, "delivery", adjust(10)).await.unwrap();
    assert_eq!((first.level.on_hand, first.level.held, first.level.available), (10, 0, 10));
    shop.change_stock(SHOP, "breakage", adjust(-3)).await.unwrap();
    assert_eq!(shop.change_stock(SHOP, "delivery", adjust(10)).await.unwrap(), first);
    for other in [adjust(11), set(1, 10), set(2, 10), adjust(10).force()] {
        assert!(matches!(shop.change_stock(SHOP, "delivery", other).await, Err(Error::KeyReused)));
    }
    let too_much = shop.change_stock(SHOP, "theft", adjust(-8).force()).await;
    assert_eq!(refusal(too_much), Refusal::BelowZero { on_hand: 7 });
    assert_eq!(shop.availability(SHOP, &[ItemId(1), ItemId(2)]).await.unwrap().levels.len(), 1);
    assert_eq!(shop.level(1).await, (7, 7));
    shop.assert_sound().await;
}

#[tokio::test]
async fn setting_counts_claims_that_are_not_folded_yet() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.hold("cart", 1, 4).await.unwrap();
    shop.claim(SHOP, "cart", "pay", Claim::all()).await.unwrap();
    shop.stock(1, 1, 20).await;
    shop.sweep().await.unwrap();
    assert_eq!(shop.level(1).await, (20, 20));
    let ledger = shop.db.rows("SELECT reason, delta FROM reservation_ledger").await;
    assert_eq!(ledger, [["set", "10"], ["claim", "-4"], ["set", "14"]]);
}

#[tokio::test]
async fn a_cut_trims_the_pool() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 100).await;
    shop.replenish().await.unwrap();
    shop.hold("cart", 1, 4).await.unwrap();
    assert_eq!(shop.pooled().await, 96);
    shop.stock(1, 1, 10).await;
    assert_eq!(shop.pooled().await, 6);
    assert_eq!(sold_out(shop.hold("more", 1, 7).await), [(1, 7, 6)]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_forced_cut_revokes_the_newest_holds() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 20).await;
    shop.stock(2, 1, 1).await;
    shop.hold("oldest", 1, 3).await.unwrap();
    shop.reserve(SHOP, "middle", &[line(1, 3, &[1]), line(2, 1, &[1])], HOUR).await.unwrap();
    shop.hold("newest", 1, 3).await.unwrap();
    shop.lapse("overdue", &[line(1, 5, &[1])]).await;
    // The newest hold is the one made last, and not the one that lasts longest.
    shop.extend(SHOP, "oldest", "more", 2 * HOUR).await.unwrap();
    let to_held = shop.change_stock(SHOP, "to-held", set(1, 9).force()).await.unwrap();
    assert_eq!((to_held.revoked.len(), to_held.level.shortfall), (0, 0));

    let forced = shop.change_stock(SHOP, "cut", set(1, 5).force()).await.unwrap();
    assert_eq!(forced.revoked, ["newest", "middle"]);
    assert_eq!((forced.level.held, forced.level.available), (3, 2));
    assert_eq!(shop.change_stock(SHOP, "cut", set(1, 5).force()).await.unwrap(), forced);
    assert_eq!(shop.level(2).await, (1, 1));
    assert_eq!(refusal(shop.pay("newest").await), Refusal::Revoked);
    assert_eq!(refusal(shop.pay("overdue").await), Refusal::Expired);
    shop.pay("oldest").await.unwrap();
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_forced_cut_spares_a_newer_hold_that_still_fits() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 9).await;
    shop.hold("large", 1, 8).await.unwrap();
    shop.hold("small", 1, 1).await.unwrap();
    assert_eq!(shop.change_stock(SHOP, "cut", set(1, 5).force()).await.unwrap().revoked, ["large"]);
    assert_eq!(shop.figures(1).await, [5, 1, 0, 4, 0]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_cut_waits_for_a_reserve_in_flight() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.replenish().await.unwrap();
    // The reserve has its units, and waits to write its key.
    let gate = shop.db.session("LOCK TABLES reservation_records READ").await;
    let cut = async {
        shop.db.until_table_blocked().await;
        let open = async {
            shop.db.until_blocked().await;
            drop(gate);
        };
        tokio::join!(shop.change_stock(SHOP, "cut", set(1, 2)), open).0
    };
    let (held, cut) = tokio::join!(shop.hold("cart", 1, 4), cut);
    held.unwrap();
    assert_eq!(cut.unwrap().level.shortfall, 2);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_cut_may_revoke_more_than_one_statement_ends() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 1300).await;
    shop.crowd(13).await;
    let revoked = shop.change_stock(SHOP, "cut", set(1, 100).force()).await.unwrap().revoked;
    assert_eq!(revoked.len(), 1200);
    assert!(revoked.is_sorted_by(|newer, older| newer[..4] >= older[..4] && &older[..4] > "0000"));
    assert_eq!(shop.level(1).await, (100, 0));
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_batch_takes_effect_whole_and_once_and_makes_no_pools() {
    let shop = Shop::with(|options| options.replenisher = true).await;
    let load = Vec::from_iter((1..=1000).rev().map(|item| set(item, item)));
    let first = shop.change_stock_batch(SHOP, "load", &load).await.unwrap();
    assert!(first.levels.iter().map(|level| level.on_hand).eq((1..=1000).rev()));
    shop.hold("cart", 500, 1).await.unwrap();
    shop.pay("cart").await.unwrap();
    assert_eq!(shop.change_stock_batch(SHOP, "load", &load).await.unwrap(), first);
    assert!(matches!(
        shop.change_stock_batch(SHOP, "load", &load[1..]).await,
        Err(Error::KeyReused)
    ));
    assert_eq!(shop.pooled().await, 15, "only the item that had a buyer has a pool");

    let blind = StockChange::set(ItemId(500), LocationId(1), 9);
    for (bad, cause) in [
        (adjust(-2), Refusal::BelowZero { on_hand: 1 }),
        (blind, Refusal::StaleCount { on_hand: 499 }),
    ] {
        let refused = shop.change_stock_batch(SHOP, "next", &[set(7, 0), set(2000, 1), bad]).await;
        assert_eq!(refusal(refused), Refusal::InBatch { index: 2, cause: cause.into() });
    }
    for (changes, cause) in [
        (vec![], "1 to 1000 changes, not 0"),
        (vec![set(1, 1); 1001], "not 1001"),
        (vec![set(1, 1), adjust(1)], "change 1: shop 1, item 1, location 1 is in the batch twice"),
        (vec![set(1, 1), set(2, u64::MAX)], "change 1: at most"),
    ] {
        let error = shop.change_stock_batch(SHOP, "next", &changes).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!((shop.level(7).await, shop.db.count("reservation_stock").await), ((7, 7), 1000));
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_hold_that_one_cut_of_a_batch_revokes_makes_room_for_the_next() {
    let shop = Shop::open().await;
    shop.change_stock_batch(SHOP, "load", &[set(1, 9), set(2, 9)]).await.unwrap();
    shop.reserve(SHOP, "both", &[line(1, 5, &[1]), line(2, 2, &[1])], HOUR).await.unwrap();
    shop.hold("second", 2, 2).await.unwrap();
    let cuts = [set(2, 3).force(), set(1, 4).force()];
    let done = shop.change_stock_batch(SHOP, "cuts", &cuts).await.unwrap();
    assert_eq!(done.revoked, ["both"]);
    assert_eq!(Vec::from_iter(done.levels.iter().map(|level| level.available)), [1, 4]);
    shop.assert_sound().await;
}
