//! The paged lists.

use holdtime_engine::inventory::*;

use crate::rig::*;

/// Reads a list to its end, two entries at a time.
async fn all<T>(read: impl AsyncFn(Paging) -> Result<Listing<T>, Error>) -> Vec<T> {
    let (mut entries, mut paging) = (Vec::new(), Paging::first(2));
    loop {
        let page = read(paging.clone()).await.unwrap();
        assert!(page.entries.len() <= 2);
        entries.extend(page.entries);
        let Some(next) = page.next else { return entries };
        paging = paging.after(next);
    }
}

#[tokio::test]
async fn an_items_reservations_are_listed_by_state_and_each_once() {
    let shop = Shop::open().await;
    for (item, location, on_hand) in [(1, 1, 1), (1, 2, 99), (2, 1, 99)] {
        shop.stock(item, location, on_hand).await;
    }
    let cart = [line(1, 2, &[1, 2]).allow_split()];
    for key in ["split", "b", "c", "d", "e", "paid", "refunded", "left", "revoked"] {
        shop.reserve(SHOP, key, &cart, HOUR).await.unwrap();
    }
    shop.change_stock(SHOP, "cut", StockChange::set(ItemId(1), LocationId(2), 15).force())
        .await
        .unwrap();
    shop.pay("paid").await.unwrap();
    shop.pay("refunded").await.unwrap();
    shop.cancel(SHOP, "refunded", "refund", Portion::all()).await.unwrap();
    shop.release(SHOP, "left", "left").await.unwrap();
    shop.lapse("swept", &cart).await;
    shop.sweep().await.unwrap();
    shop.lapse("overdue", &cart).await;
    for key in ["x", "y", "z", "zz"] {
        shop.hold(key, 2, 1).await.unwrap();
        shop.release(SHOP, key, key).await.unwrap();
    }

    // Every row is locked, and no list waits.
    let _locks = shop
        .db
        .session("BEGIN; SELECT * FROM reservation_stock, reservation_records FOR UPDATE")
        .await;
    for (state, expected) in [
        (State::Held, &["e", "d", "c", "b", "split"][..]),
        (State::Claimed, &["paid"]),
        (State::Cancelled, &["refunded"]),
        (State::Released, &["left"]),
        (State::Revoked, &["revoked"]),
        (State::Expired, &["overdue", "swept"]),
    ] {
        let listed =
            all(async |page| shop.list_reservations(SHOP, ItemId(1), state, page).await).await;
        assert_eq!(Vec::from_iter(listed.iter().map(|it| &it.key)), expected, "{state:?}");
    }
    let elsewhere =
        shop.list_reservations(ShopId(2), ItemId(2), State::Released, Paging::first(9)).await;
    assert_eq!(elsewhere.unwrap().entries, []);
}

#[tokio::test]
async fn the_ledger_explains_the_stock_that_is_listed() {
    let shop = Shop::open().await;
    let load = [1, 2, 3].map(|location| StockChange::set(ItemId(1), LocationId(location), 2));
    shop.change_stock_batch(SHOP, "load", &load).await.unwrap();
    shop.change_stock_batch(ShopId(2), "load", &load).await.unwrap();
    shop.stock(2, 1, 7).await;
    shop.reserve(SHOP, "order", &[line(1, 3, &[1, 2]).allow_split()], HOUR).await.unwrap();
    shop.claim(SHOP, "order", "pay", Claim::all().unshipped()).await.unwrap();
    shop.ship(SHOP, "order", "box", Portion::only([(ItemId(1), 1)])).await.unwrap();

    let ledger = all(async |page| shop.list_ledger(SHOP, ItemId(1), None, page).await).await;
    let gist = |it: &LedgerEntry| (it.reason, it.location.0, it.delta, it.committed);
    let expected = [
        (Reason::Ship, 1, -1, -1),
        (Reason::Claim, 2, 0, 1),
        (Reason::Claim, 1, 0, 2),
        (Reason::Set, 3, 2, 0),
        (Reason::Set, 2, 2, 0),
        (Reason::Set, 1, 2, 0),
    ];
    assert_eq!(Vec::from_iter(ledger.iter().map(gist)), expected);
    assert_eq!((&*ledger[0].key, ledger[0].reservation.as_deref()), ("box", Some("order")));
    let third =
        all(async |page| shop.list_ledger(SHOP, ItemId(1), Some(LocationId(3)), page).await);
    assert_eq!(third.await, ledger[3..4]);

    let levels = all(async |page| shop.list_stock(SHOP, page).await).await;
    let levels = levels.iter().map(|it| (it.item.0, it.location.0, it.on_hand, it.committed));
    assert_eq!(Vec::from_iter(levels), [(1, 1, 1, 1), (1, 2, 2, 1), (1, 3, 2, 0), (2, 1, 7, 0)]);
}
