//! The replenisher and the sweeper.

use std::time::Duration;

use futures_util::future::join_all;
use holdtime_engine::inventory::*;
use holdtime_engine::tagging::Isolation;

use crate::rig::*;

#[tokio::test]
async fn the_replenisher_refills_a_pool_before_it_is_empty() {
    let db = Database::migrated().await;
    let service = Service::start(&db, &["--pool-cap", "40"]).await;
    service.client.set(1, 1000).await;
    assert_eq!(service.client.reserve("first", 1, 10).await.status, 200);
    for round in 0..5 {
        eventually("the pool is full", async || db.count("reservation_units").await == 40).await;
        assert_eq!(service.client.reserve(&round.to_string(), 1, 20).await.status, 200);
    }
    assert_eq!(service.client.metric(r#"refills_total{mode="inline"}"#).await, 0.0);
    let refills = async || service.client.metric(r#"refills_total{mode="background"}"#).await;
    eventually("every refill is counted", async || refills().await >= 5.0).await;
}

#[tokio::test]
async fn a_pool_grows_with_its_sales_up_to_the_cap() {
    let shop = Shop::with(|options| options.replenisher = true).await;
    shop.stock(1, 1, 100_000).await;
    assert_eq!(shop.pooled().await, 0);
    shop.hold("first", 1, 1).await.unwrap();
    assert_eq!(shop.pooled().await, 15);
    shop.crowd(5).await;
    eventually("the pool is large", async || shop.pooled().await >= 500).await;
    assert!(shop.pooled().await <= 1000);
    shop.assert_sound().await;
}

#[tokio::test]
async fn the_workers_find_what_another_process_left() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.hold("paid", 1, 6).await.unwrap();
    shop.claim(SHOP, "paid", "pay", Claim::all()).await.unwrap();
    shop.lapse("gone", &[line(1, 4, &[1])]).await;
    shop.stock(2, 1, 1).await;
    shop.hold("last", 2, 1).await.unwrap();
    shop.stock(2, 1, 8).await;

    let service = Service::start(&shop.db, &[]).await;
    eventually("both pools are full", async || shop.pooled().await == 4 + 7).await;
    let balances = "SELECT balance FROM reservation_stock";
    eventually("the claim is folded", async || shop.db.column(balances).await == ["4", "8"]).await;
    assert_eq!(service.client.metric(r#"expired_total{mode="background"}"#).await, 1.0);
    shop.assert_sound().await;
}

#[tokio::test]
async fn many_processes_may_do_the_housekeeping_at_once() {
    let shop = Shop::open().await;
    // More places than one page has.
    join_all((0..250).map(async |item| {
        let key = item.to_string();
        shop.stock(item, 1, 10).await;
        shop.hold(&key, item, 8).await.unwrap();
        shop.claim(SHOP, &key, &key, Claim::only([(ItemId(item), 3)])).await.unwrap();
        shop.lapse(&format!("gone-{item}"), &[line(item, 2, &[1])]).await;
    }))
    .await;
    let engines = join_all((0..4).map(|_| shop.twin())).await;
    join_all(engines.iter().map(async |engine| engine.sweep().await.unwrap())).await;
    shop.sweep().await.unwrap();
    join_all(engines.iter().map(async |engine| engine.replenish().await.unwrap())).await;

    assert_eq!(shop.db.count("reservation_stock WHERE balance = 7").await, 250);
    assert_eq!((shop.pooled().await, shop.db.count("reserved_quantities").await), (250 * 7, 0));
    assert_eq!(shop.db.errors(1213).await, 0);
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_fold_does_not_lose_a_claim_that_commits_late() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.hold("early", 1, 1).await.unwrap();
    shop.hold("later", 1, 2).await.unwrap();
    let pool = app().isolation(Isolation::ReadCommitted).connect(&shop.db.url).await.unwrap();
    let mut tx = pool.begin().await.unwrap();
    shop.claim_in(&mut tx, SHOP, "early", "early", Claim::all()).await.unwrap();
    shop.claim(SHOP, "later", "later", Claim::all()).await.unwrap();
    shop.sweep().await.unwrap();
    tx.commit().await.unwrap();
    for balance in [8, 7] {
        assert_eq!(shop.db.number("SELECT balance FROM reservation_stock").await, balance);
        assert_eq!(shop.level(1).await, (7, 7));
        shop.sweep().await.unwrap();
    }
}

#[tokio::test]
async fn old_rows_are_pruned_and_live_ones_are_kept() {
    let day = 24 * HOUR;
    let shop = Shop::with(|options| options.retention = day).await;
    shop.stock(1, 1, 100).await;
    for key in ["paid", "left", "paid-late"] {
        shop.hold(key, 1, 5).await.unwrap();
    }
    shop.claim(SHOP, "paid", "paid", Claim::all()).await.unwrap();
    shop.release(SHOP, "left", "left").await.unwrap();
    shop.reserve(SHOP, "live", &[line(1, 1, &[1])], 7 * day).await.unwrap();
    for (table, columns) in [
        ("reservation_records", &["created_at", "updated_at", "expires_at"][..]),
        ("reserved_quantities", &["expires_at"]),
        ("reservation_ledger", &["recorded_at"]),
        ("reservation_requests", &["created_at"]),
    ] {
        let older: Vec<_> =
            columns.iter().map(|at| format!("{at} = {at} - INTERVAL 3 DAY")).collect();
        shop.db.run(&format!("UPDATE {table} SET {}", older.join(", "))).await;
    }
    shop.claim(SHOP, "paid-late", "paid-late", Claim::all().or_from_free_stock()).await.unwrap();

    shop.sweep().await.unwrap();
    let kept = shop.db.column("SELECT reservation_key FROM reservation_records ORDER BY 1").await;
    assert_eq!(kept, ["live", "paid-late"]);
    assert_eq!(shop.db.count("reservation_requests").await, 1);
    assert_eq!(shop.db.count("reservation_ledger").await, 3);
    // A pruned key is free again, beside its old ledger entry.
    shop.hold("paid", 1, 2).await.unwrap();
    shop.assert_sound().await;

    let mut options = manual();
    (options.retention, options.ledger_retention) = (day, Some(day - Duration::from_secs(1)));
    assert!(matches!(
        Inventory::connect(&shop.db.url, options.clone()).await,
        Err(Error::Invalid(_))
    ));
    options.ledger_retention = Some(2 * day);
    Inventory::connect(&shop.db.url, options).await.unwrap().sweep().await.unwrap();
    assert_eq!(shop.db.count("reservation_ledger").await, 1);
    assert_eq!(shop.level(1).await, (90, 87));
    shop.assert_sound().await;
}
