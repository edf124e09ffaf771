//! Claims that are shipped later, and claims that are cancelled.

use futures_util::future::join_all;
use holdtime_engine::inventory::*;

use crate::rig::*;

fn units(quantity: u32) -> Portion {
    Portion::only([(ItemId(1), quantity)])
}

/// Ten on the shelf, and four of them paid for.
async fn with_an_order(claim: Claim) -> Shop {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.hold("order", 1, 4).await.unwrap();
    shop.claim(SHOP, "order", "pay", claim).await.unwrap();
    shop
}

#[tokio::test]
async fn a_recount_does_not_sell_paid_units_again() {
    let shop = with_an_order(Claim::all().unshipped()).await;
    let recount = StockChange::set(ItemId(1), LocationId(1), 10);
    shop.change_stock(SHOP, "recount", recount).await.unwrap();
    assert_eq!(shop.figures(1).await, [10, 0, 4, 6, 0]);
    assert_eq!(sold_out(shop.hold("next", 1, 7).await), [(1, 7, 6)]);
    assert!(matches!(shop.claim(SHOP, "order", "pay", Claim::all()).await, Err(Error::KeyReused)));

    let ship = async |key, portion| shop.ship(SHOP, "order", key, portion).await;
    for _ in 0..2 {
        assert_eq!(ship("first", units(3)).await.unwrap().allocations[0].committed, 1);
        assert_eq!(shop.figures(1).await, [7, 0, 1, 6, 0]);
        shop.sweep().await.unwrap();
    }
    let stale = shop.change_stock(SHOP, "stale", recount).await;
    assert_eq!(refusal(stale), Refusal::StaleCount { on_hand: 7 });
    assert_eq!(refusal(ship("second", units(2)).await), Refusal::AlreadyShipped);
    assert!(matches!(ship("second", units(5)).await, Err(Error::Invalid(_))));
    ship("second", Portion::all()).await.unwrap();
    assert_eq!(refusal(ship("third", Portion::all()).await), Refusal::AlreadyShipped);
    assert_eq!(shop.figures(1).await, [6, 0, 0, 6, 0]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_claim_is_restocked_once_whatever_the_keys() {
    let shop = with_an_order(Claim::all()).await;
    assert_eq!(
        refusal(shop.ship(SHOP, "order", "box", Portion::all()).await),
        Refusal::AlreadyShipped
    );
    for _ in 0..2 {
        assert_eq!(
            shop.cancel(SHOP, "order", "one", units(1)).await.unwrap().state,
            State::Claimed
        );
    }
    assert_eq!(shop.level(1).await, (7, 7));

    let (keys, twin) = (Vec::from_iter((0..8).map(|n| n.to_string())), shop.twin().await);
    let cancels = keys.iter().zip([&*shop, &twin].into_iter().cycle());
    let cancels = cancels.map(|(key, engine)| engine.cancel(SHOP, "order", key, Portion::all()));
    let (done, refused): (Vec<_>, Vec<_>) =
        join_all(cancels).await.into_iter().partition(Result::is_ok);
    assert_eq!(done.len(), 1);
    assert!(refused.into_iter().all(|it| refusal(it) == Refusal::AlreadyCancelled));
    assert_eq!(shop.state("order").await, State::Cancelled);
    assert_eq!(refusal(shop.hold("order", 1, 4).await), Refusal::AlreadyCancelled);

    shop.hold("all", 1, 10).await.unwrap();
    assert_eq!(refusal(shop.cancel(SHOP, "all", "no", Portion::all()).await), Refusal::NotClaimed);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_cancellation_takes_committed_units_before_shipped_ones() {
    let shop = with_an_order(Claim::all().unshipped()).await;
    shop.ship(SHOP, "order", "box", units(2)).await.unwrap();
    shop.cancel(SHOP, "order", "unsent", units(1)).await.unwrap();
    assert_eq!(shop.figures(1).await, [8, 0, 1, 7, 0]);
    shop.cancel(SHOP, "order", "both kinds", units(2)).await.unwrap();
    assert_eq!(shop.figures(1).await, [9, 0, 0, 9, 0]);
    assert_eq!(
        refusal(shop.cancel(SHOP, "order", "more", units(2)).await),
        Refusal::AlreadyCancelled
    );
    shop.assert_sound().await;
}

#[tokio::test]
async fn each_location_ships_its_own_part() {
    let shop = Shop::open().await;
    for location in [1, 2] {
        shop.stock(1, location, 2).await;
    }
    shop.reserve(SHOP, "order", &[line(1, 4, &[1, 2]).allow_split()], HOUR).await.unwrap();
    shop.claim(SHOP, "order", "pay", Claim::all().unshipped()).await.unwrap();
    let second = Portion::from_locations([(ItemId(1), Some(LocationId(2)), 2)]);
    let shipped = shop.ship(SHOP, "order", "box", second).await.unwrap();
    assert_eq!(Vec::from_iter(shipped.allocations.iter().map(|part| part.committed)), [2, 0]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn no_more_is_shipped_than_a_count_found() {
    let shop = with_an_order(Claim::all().unshipped()).await;
    shop.stock(1, 1, 3).await;
    assert_eq!(shop.figures(1).await, [3, 0, 4, 0, 1]);
    let all = shop.ship(SHOP, "order", "box", Portion::all()).await;
    assert_eq!(refusal(all), Refusal::BelowZero { on_hand: 3 });
    shop.ship(SHOP, "order", "box", units(3)).await.unwrap();
    shop.cancel(SHOP, "order", "sorry", units(1)).await.unwrap();
    assert_eq!(shop.figures(1).await, [0; 5]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn an_order_is_kept_until_it_has_shipped_and_for_the_retention_after() {
    let shop = with_an_order(Claim::all().unshipped()).await;
    let age = async |table: &str, columns: &[&str]| {
        let older =
            Vec::from_iter(columns.iter().map(|at| format!("{at} = {at} - INTERVAL 9 DAY")));
        shop.db.run(&format!("UPDATE {table} SET {}", older.join(", "))).await;
    };
    age("reservation_records", &["created_at", "updated_at", "expires_at"]).await;
    age("reservation_ledger", &["recorded_at"]).await;
    let mut options = manual();
    options.ledger_retention = Some(options.retention);
    let pruner = Inventory::connect(&shop.db.url, options).await.unwrap();
    pruner.sweep().await.unwrap();
    assert_eq!(shop.db.count("reservation_ledger").await, 0);
    shop.ship(SHOP, "order", "box", Portion::all()).await.unwrap();
    pruner.sweep().await.unwrap();
    assert_eq!(shop.state("order").await, State::Claimed);
    shop.assert_sound().await;

    age("reservation_records", &["amended_at"]).await;
    pruner.sweep().await.unwrap();
    assert_eq!(refusal(shop.lookup(SHOP, "order").await), Refusal::NotFound);
    assert_eq!(shop.figures(1).await, [6, 0, 0, 6, 0]);
}
