//! One item that is locked, or one kind of request in a flood, must not stop the rest.

use futures_util::future::{join_all, try_join_all};
use holdtime_engine::inventory::*;

use crate::rig::*;

fn lock_stock_of(item: u64) -> String {
    format!(
        "BEGIN; SELECT * FROM reservation_stock \
         WHERE shop_id = 1 AND inventory_item_id = {item} AND inventory_group_id = 1 FOR UPDATE"
    )
}

#[tokio::test]
async fn a_scan_to_the_end_of_a_pool_does_not_wait_for_the_next_pool() {
    let shop = Shop::with(|options| options.pool_cap = 4).await;
    for item in 1..=3 {
        shop.stock(item, 1, 10).await;
    }
    shop.replenish().await.unwrap();
    let next_pool = "SELECT * FROM reservation_units WHERE inventory_item_id = 3 FOR UPDATE";
    let _locks = shop.db.session(&format!("{}; {next_pool}", lock_stock_of(3))).await;

    shop.stock(2, 1, 3).await;
    shop.stock(2, 1, 10).await;
    // Location 2 has no stock row, so its search ends at the next item's.
    shop.reserve(SHOP, "large", &[line(2, 8, &[1, 2])], HOUR).await.unwrap();
    shop.reserve(SHOP, "from-an-empty-pool", &[line(2, 2, &[1])], HOUR).await.unwrap();
    assert_eq!(shop.db.errors(1205).await, 0);
}

#[tokio::test]
async fn all_that_wait_for_a_locked_item_use_one_connection() {
    let shop = Shop::with(|options| options.max_connections = 4).await;
    for item in 1..=30 {
        shop.stock(item, 1, 1000).await;
    }
    for n in 0..10 {
        shop.lapse(&format!("late-{n}"), &[line(1, 1, &[1])]).await;
    }
    shop.sweep().await.unwrap();
    shop.replenish().await.unwrap();
    shop.hold("all-of-the-pool", 1, 1000).await.unwrap();
    shop.release(SHOP, "all-of-the-pool", "back").await.unwrap();
    shop.stock(99, 1, 1).await;
    let lock = shop.db.session(&lock_stock_of(1)).await;

    let crowd = join_all((0..10).map(async |n| {
        let (key, late) = (format!("late-{n}"), Claim::all().or_from_free_stock());
        let (cart, mixed) = (format!("cart-{n}"), [line(1, 1, &[1]), line(2 + n, 1, &[1])]);
        let delivery = StockChange::adjust(ItemId(1), LocationId(1), 1);
        tokio::try_join!(
            shop.claim(SHOP, &key, &key, late),
            shop.reserve(SHOP, &cart, &mixed, HOUR),
            shop.change_stock(SHOP, &key, delivery),
        )
        .unwrap();
    }));
    let bystander = async {
        shop.db.until_blocked().await;
        // Its pool is empty, so it takes the path that waits for locks too.
        shop.hold("other", 99, 1).await.unwrap();
        shop.claim(SHOP, "other", "other", Claim::all()).await.unwrap();
        let waiting = "performance_schema.data_locks \
            WHERE object_schema = DATABASE() AND lock_status = 'WAITING'";
        assert_eq!(shop.db.count(waiting).await, 1);
        drop(lock);
    };
    tokio::join!(crowd, bystander);
    assert_eq!(shop.db.errors(1205).await, 0);
    assert_eq!(shop.level(1).await, (1000, 990));
    shop.assert_sound().await;
}

#[tokio::test]
async fn the_replenisher_passes_a_locked_item_and_comes_back_to_it() {
    let shop = Shop::open().await;
    for item in [1, 2] {
        shop.stock(item, 1, 1).await;
        shop.hold(&item.to_string(), item, 1).await.unwrap();
        shop.stock(item, 1, 11).await;
    }
    let lock = shop.db.session(&lock_stock_of(1)).await;
    let mut options = manual();
    options.replenisher = true;
    let _replenisher = Inventory::connect(&shop.db.url, options).await.unwrap();
    eventually("item 2 is pooled", async || shop.pooled().await == 10).await;
    assert_eq!(shop.db.errors(1205).await, 0);
    drop(lock);
    eventually("item 1 is pooled", async || shop.pooled().await == 20).await;
}

#[tokio::test]
async fn a_flood_of_slow_reads_leaves_room_for_writes() {
    let shop = Shop::with(|options| (options.max_connections, options.max_pending) = (4, 20)).await;
    shop.stock(1, 1, 10).await;
    shop.replenish().await.unwrap();
    // Availability reads the ledger, and a reserve from the pool does not.
    let lock = shop.db.session("LOCK TABLES reservation_ledger WRITE").await;
    let readers = join_all((0..50).map(|_| shop.availability(SHOP, &[ItemId(1)])));
    let buyer = async {
        shop.db.until_table_blocked().await;
        shop.hold("cart", 1, 1).await.unwrap();
        drop(lock);
    };
    let (answers, ()) = tokio::join!(readers, buyer);
    let refused = answers.iter().filter(|answer| matches!(answer, Err(Error::Overloaded)));
    assert_eq!((answers.iter().flatten().count(), refused.count()), (10, 40));
}

#[tokio::test]
async fn a_stampede_of_reserves_turns_no_claim_or_release_away() {
    let shop = Shop::with(|options| options.max_pending = 20).await;
    shop.stock(1, 1, 1000).await;
    shop.stock(2, 1, 20).await;
    let keys = Vec::from_iter((0..100).map(|n| n.to_string()));
    for key in &keys[..20] {
        shop.hold(key, 2, 1).await.unwrap();
    }
    let lock = shop.db.session(&lock_stock_of(1)).await;
    let stampede = join_all(keys[20..].iter().map(|key| shop.hold(key, 1, 1)));
    let buyers = async {
        shop.db.until_blocked().await;
        let claims = try_join_all(keys[..15].iter().map(|key| shop.pay(key)));
        let releases = try_join_all(keys[15..20].iter().map(|key| shop.release(SHOP, key, key)));
        tokio::try_join!(claims, releases).unwrap();
        drop(lock);
    };
    let (answers, ()) = tokio::join!(stampede, buyers);
    assert_eq!(answers.iter().filter(|it| matches!(it, Err(Error::Overloaded))).count(), 60);
}
