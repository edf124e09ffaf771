//! Changing a reservation's cart.

use futures_util::future::join_all;
use holdtime_engine::inventory::*;

use crate::rig::*;

#[tokio::test]
async fn a_shopper_is_not_sold_out_against_their_own_hold() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 3).await;
    shop.stock(2, 1, 1).await;
    let first = shop.hold("cart", 1, 2).await.unwrap();
    let change = async |key, lines: &[Line]| shop.change(SHOP, "cart", key, lines).await;

    assert_eq!(sold_out(change("four", &[line(1, 4, &[1]), line(2, 1, &[1])]).await), [(1, 4, 3)]);
    assert_eq!(shop.lookup(SHOP, "cart").await.unwrap(), first);
    assert_eq!((shop.level(1).await, shop.level(2).await), ((3, 1), (1, 1)));

    let three = change("three", &[line(1, 3, &[1])]).await.unwrap();
    assert_eq!((parts(&three), three.expires_at), (vec![(1, 1, 3, 0)], first.expires_at));
    let other = change("other", &[line(2, 1, &[1])]).await.unwrap();
    assert_eq!((shop.level(1).await, shop.level(2).await), ((3, 3), (1, 0)));

    // Retries of the reserve and of the earlier change undo nothing.
    assert_eq!(change("three", &[line(1, 3, &[1])]).await.unwrap(), other);
    assert_eq!(shop.hold("cart", 1, 2).await.unwrap(), other);
    assert!(matches!(change("three", &[line(1, 1, &[1])]).await, Err(Error::KeyReused)));
    assert_eq!(parts(&shop.pay("cart").await.unwrap()), [(2, 1, 1, 1)]);
    assert_eq!(refusal(change("late", &[line(1, 1, &[1])]).await), Refusal::AlreadyClaimed);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_line_moves_only_when_its_own_units_will_not_do() {
    let shop = Shop::open().await;
    shop.stock(1, 2, 2).await;
    shop.reserve(SHOP, "cart", &[line(1, 2, &[1, 2])], HOUR).await.unwrap();
    shop.stock(1, 1, 5).await;
    for (key, quantity, location) in [("fewer", 1, 2), ("more", 3, 1)] {
        let changed = shop.change(SHOP, "cart", key, &[line(1, quantity, &[1, 2])]).await.unwrap();
        assert_eq!(parts(&changed), [(1, location, quantity, 0)]);
    }
    shop.lapse("gone", &[line(1, 1, &[1])]).await;
    for (key, why) in [("gone", Refusal::Expired), ("none", Refusal::NotFound)] {
        assert_eq!(refusal(shop.change(SHOP, key, "k", &[line(1, 1, &[1])]).await), why);
    }
    assert_eq!(shop.level(1).await, (7, 4));
    shop.assert_sound().await;
}

#[tokio::test]
async fn shoppers_who_all_want_more_share_what_is_left_and_lose_nothing() {
    let shop = Shop::open().await;
    let engines = [Inventory::clone(&shop), shop.twin().await];
    shop.stock(1, 1, 25).await;
    shop.stock(2, 1, 100).await;
    let keys = Vec::from_iter((0..20).map(|n| n.to_string()));
    for key in &keys {
        shop.hold(key, 1, 1).await.unwrap();
    }
    let more = [line(2, 1, &[1]), line(1, 2, &[1])];
    let changes = keys.iter().zip(engines.iter().cycle());
    let changes = join_all(changes.map(|(key, engine)| engine.change(SHOP, key, key, &more))).await;
    assert_eq!(changes.iter().flatten().count(), 5);
    assert_eq!((shop.level(1).await, shop.level(2).await), ((25, 0), (100, 95)));
    assert_eq!(shop.db.errors(1213).await, 0);
    shop.assert_sound().await;
}
