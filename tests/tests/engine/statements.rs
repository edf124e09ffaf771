//! What the engine sends, and which locks it takes, by MySQL's own account.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use holdtime_engine::inventory::*;
use holdtime_engine::tagging::{Isolation, Placement};

use crate::rig::*;

/// Takes every path once.
pub async fn do_everything(url: &str) {
    let mut options = manual();
    (options.pool_cap, options.retention) = (20, Duration::from_secs(1));
    options.ledger_retention = Some(options.retention);
    let engine = Inventory::connect(url, options).await.unwrap();
    let reserve = async |key: &str, quantity, ttl| {
        engine.reserve(SHOP, key, &[line(1, quantity, &[1, 2]), line(2, 1, &[1])], ttl).await
    };
    for item in [1, 2] {
        engine.change_stock(SHOP, &format!("set-{item}"), set(item, 100)).await.unwrap();
    }
    let keys: Vec<String> = (0..10).map(|n| format!("buyer-{n}")).collect();
    join_all(keys.iter().map(async |key| {
        reserve(key, 1, HOUR).await.unwrap();
        engine.claim(SHOP, key, key, Claim::all()).await.unwrap();
    }))
    .await;
    engine.replenish().await.unwrap();
    reserve("large", 30, HOUR).await.unwrap();
    reserve("large", 30, HOUR).await.unwrap();
    sold_out(reserve("too-large", 500, HOUR).await);
    engine.extend(SHOP, "large", "extend", 2 * HOUR).await.unwrap();
    engine.release(SHOP, "large", "release").await.unwrap();
    refusal(engine.claim(SHOP, "missing", "missing", Claim::all()).await);

    reserve("overdue", 90, MOMENT).await.unwrap();
    eventually("it expires", async || {
        engine.lookup(SHOP, "overdue").await.unwrap().state == State::Expired
    })
    .await;
    reserve("needs-overdue", 60, HOUR).await.unwrap();
    let pool = app().connect(url).await.unwrap();
    let mut tx = pool.begin_with(Isolation::ReadCommitted).await.unwrap();
    let late = Claim::only([(ItemId(1), 2)]).or_from_free_stock();
    engine.claim_in(&mut tx, SHOP, "overdue", "late", late).await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(engine.change_stock(SHOP, "cut", set(1, 5).force()).await.unwrap().revoked.len(), 1);

    engine.change_stock_batch(SHOP, "batch", &[set(1, 200), set(2, 200)]).await.unwrap();
    reserve("order", 1, HOUR).await.unwrap();
    engine.change(SHOP, "order", "change", &[line(1, 3, &[1])]).await.unwrap();
    engine.change_stock(SHOP, "shortfall", set(1, 2)).await.unwrap();
    engine.claim(SHOP, "order", "pay", Claim::only([(ItemId(1), 2)]).unshipped()).await.unwrap();
    engine.ship(SHOP, "order", "ship", Portion::all()).await.unwrap();
    engine.cancel(SHOP, "order", "cancel", Portion::all()).await.unwrap();
    refusal(
        engine.change_stock(SHOP, "blind", StockChange::set(ItemId(1), LocationId(1), 9)).await,
    );
    engine.change_stock(SHOP, "delivery", set(1, 200)).await.unwrap();
    for n in 0..70 {
        reserve(&format!("crowd-{n}"), 1, HOUR).await.unwrap();
    }
    let page = || Paging::first(50);
    let next = engine.list_reservations(SHOP, ItemId(1), State::Held, page()).await.unwrap().next;
    engine
        .list_reservations(SHOP, ItemId(1), State::Expired, page().after(next.unwrap()))
        .await
        .unwrap();
    engine.list_ledger(SHOP, ItemId(1), None, page()).await.unwrap();
    engine.list_stock(SHOP, page()).await.unwrap();

    reserve("swept", 1, MOMENT).await.unwrap();
    engine.availability(SHOP, &[ItemId(1), ItemId(2)]).await.unwrap();
    tokio::time::sleep(Duration::from_millis(1100)).await;
    engine.sweep().await.unwrap();
    assert_eq!(engine.audit().await.unwrap().breach_count, 0);
    engine.close().await;
}

/// Asserts that each statement of `work` is tagged and would not pin. Gives the tags and the SETs.
pub async fn tags_and_settings(
    db: &Database,
    work: impl Future<Output = ()>,
) -> (BTreeSet<String>, BTreeSet<String>) {
    let trouble = format!(
        "SELECT SUM(sum_warnings + sum_errors) \
         FROM performance_schema.events_statements_summary_by_user_by_event_name WHERE user = '{}'",
        db.name
    );
    let (log, from_migrator) = (GeneralLog::start(db).await, db.number(&trouble).await);
    work.await;

    let (mut tags, mut settings) = (BTreeSet::new(), BTreeSet::new());
    for (kind, text) in log.entries().await {
        let tagged = text.strip_prefix("/* conn_tag:").and_then(|rest| rest.split_once(" */ "));
        let (tag, sql) = tagged.unwrap_or_else(|| panic!("untagged: {text}"));
        tags.insert(tag.to_owned());
        if sql.starts_with("SET") {
            settings.insert(sql.to_owned());
            continue;
        }
        for pin in [
            "@",
            ";",
            "GET_LOCK",
            "LOCK TABLE",
            "TEMPORARY",
            "FOUND_ROWS",
            "PREPARE",
            "IGNORE",
            "INSERT_ID",
        ] {
            assert!(!sql.to_uppercase().contains(pin), "{pin} in {text}");
        }
        assert_eq!(kind, "Query", "ProxySQL keeps few prepared statements: {text}");
    }
    assert_eq!(db.number(&trouble).await, from_migrator, "a warning or an error pins");
    (tags, settings)
}

#[tokio::test]
async fn every_statement_is_tagged_and_none_would_pin() {
    let db = Database::migrated().await;
    let (tags, settings) = tags_and_settings(&db, do_everything(&db.url)).await;
    let engine_tags = [
        "audit",
        "availability",
        "cancel",
        "change",
        "claim",
        "list",
        "ship",
        "connect",
        "expire",
        "extend",
        "fold",
        "lookup",
        "prune",
        "refill",
        "release",
        "reserve",
        "stock",
    ];
    let expected = engine_tags.iter().map(|name| format!("inventory_{name}"));
    assert_eq!(tags, expected.chain(["app".to_owned()]).collect());
    // A SET that ProxySQL does not track pins for good. It tracks these, or drops them.
    let tracked = [
        "SET NAMES utf8mb4",
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET autocommit = 1",
        "SET innodb_lock_wait_timeout = 40",
        "SET sql_big_selects = 1",
        "SET sql_mode = CONCAT(@@sql_mode, ',PIPES_AS_CONCAT,NO_ENGINE_SUBSTITUTION')",
        "SET sql_select_limit = 18446744073709551615",
        "SET time_zone = '+00:00'",
        "SET wait_timeout = 240",
    ];
    assert_eq!(Vec::from_iter(settings), tracked);
    let generated = "information_schema.columns WHERE table_schema = DATABASE() \
        AND extra LIKE '%auto_increment%'";
    assert_eq!(db.count(generated).await, 0, "an insert id pins");
}

#[tokio::test]
async fn a_reserve_locks_the_fence_and_each_of_its_units_and_no_gap() {
    let shop = Shop::open().await;
    // The cart takes all of item 2, so its scan ends where the next pool begins.
    for (item, on_hand) in [(1, 50), (2, 2), (3, 50)] {
        shop.stock(item, 1, on_hand).await;
    }
    shop.replenish().await.unwrap();

    // Stops the reserve at its last write.
    let gate = shop.db.session("LOCK TABLES reserved_quantities WRITE").await;
    let look = async {
        shop.db.until_table_blocked().await;
        let locks = "SELECT object_name, index_name, lock_mode, lock_data \
            FROM performance_schema.data_locks \
            WHERE object_schema = DATABASE() AND lock_type = 'RECORD' \
            ORDER BY object_name, lock_data";
        let locks = shop.db.rows(locks).await;
        drop(gate);
        locks
    };
    let cart = [line(1, 3, &[1]), line(2, 2, &[1])];
    let (reserved, locks) = tokio::join!(shop.reserve(SHOP, "cart", &cart, HOUR), look);
    reserved.unwrap();
    let units = ["1, 1, 1, 1", "1, 1, 1, 2", "1, 1, 1, 3", "1, 2, 1, 1", "1, 2, 1, 2"];
    let units = units.map(|unit| ["reservation_units", "PRIMARY", "X,REC_NOT_GAP", unit]);
    assert_eq!(locks[0][..3], ["reservation_cutover", "PRIMARY", "S,REC_NOT_GAP"]);
    assert_eq!(locks[1..], units);
}

#[tokio::test]
async fn a_whole_cart_is_selected_in_one_statement() {
    let shop = Shop::open().await;
    for item in 1..=5 {
        shop.stock(item, 1, 10).await;
    }
    shop.replenish().await.unwrap();
    let cart: Vec<Line> = (1..=5).map(|item| line(item, 2, &[1])).collect();
    let log = GeneralLog::start(&shop.db).await;
    shop.reserve(SHOP, "cart", &cart, HOUR).await.unwrap();

    let mut statements = log.statements().await;
    statements.retain(|sql| sql.starts_with("/* conn_tag:inventory_reserve */"));
    let verbs: Vec<&str> = statements.iter().map(|sql| sql.split(' ').nth(3).unwrap()).collect();
    assert_eq!(verbs, ["BEGIN", "SELECT", "(SELECT", "DELETE", "INSERT", "INSERT", "COMMIT"]);
    assert_eq!(statements[2].matches("LIMIT 2 FOR UPDATE SKIP LOCKED)").count(), 5);
    assert_eq!(shop.pooled().await, 40);
}

#[tokio::test]
async fn a_reserve_and_a_claim_take_three_round_trips_each_and_tag_every_statement_in_them() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.replenish().await.unwrap();
    let (relay, mut options) = (Relay::to(&shop.db.url).await, manual());
    options.placement = Placement::Trailing;
    let engine = Inventory::connect(&relay.url, options).await.unwrap();
    let log = GeneralLog::start(&shop.db).await;
    engine.reserve(SHOP, "cart", &[line(1, 1, &[1])], HOUR).await.unwrap();
    engine.claim(SHOP, "cart", "payment", Claim::all()).await.unwrap();

    let statements = log.statements().await;
    for (tag, expected) in [("inventory_reserve", 7), ("inventory_claim", 9)] {
        let comment = format!(" /* conn_tag:{tag} */");
        let tagged = statements.iter().filter(|sql| sql.ends_with(&comment));
        assert_eq!((relay.round_trips(tag), tagged.count()), (3, expected), "{statements:#?}");
    }
}

#[tokio::test]
async fn a_pool_that_is_all_of_its_table_is_not_read_by_a_scan() {
    // The shared server's table of digests fills up.
    let mysqld = Mysqld::without_fsync();
    let db = Database::on(&mysqld.url()).await;
    migrate(&db.url).await.unwrap();
    let shop = Shop::of(Inventory::connect(&db.url, manual()).await.unwrap(), db);
    shop.stock(1, 1, 10_000).await;
    let old_snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; \
        START TRANSACTION WITH CONSISTENT SNAPSHOT";
    let _no_purge = shop.db.session(old_snapshot).await;
    for round in 0..8 {
        shop.replenish().await.unwrap();
        for key in 0..3 {
            shop.hold(&format!("{round}-{key}"), 1, 200).await.unwrap();
        }
    }
    // MySQL still scans a table that it takes to be empty, as at the first refill.
    let reads = "SELECT SUM(count_star) >= 24 + 8, SUM(sum_select_scan) < 4 \
        FROM performance_schema.events_statements_summary_by_digest WHERE schema_name = DATABASE() \
        AND digest_text LIKE '%FROM `reservation_units` FORCE INDEX%'";
    assert_eq!(shop.db.rows(reads).await, [["1", "1"]]);
}

#[tokio::test]
async fn many_quiet_pools_share_a_query_block_and_lock_only_their_units() {
    let shop = Shop::open().await;
    // Ids on both sides of 2⁶³ make a column of another type.
    let items = [1, 2, 3, 1 << 62, 1 << 63, u64::MAX - 1, u64::MAX];
    for item in items {
        shop.stock(item, 1, 4).await;
    }
    shop.replenish().await.unwrap();
    let first = "BEGIN; SELECT id FROM reservation_units WHERE (shop_id, inventory_item_id, \
        inventory_group_id, id) = (1, 2, 1, 1) FOR UPDATE";
    let _taken = shop.db.session(first).await;

    let log = GeneralLog::start(&shop.db).await;
    let gate = shop.db.session("LOCK TABLES reserved_quantities WRITE").await;
    let look = async {
        shop.db.until_table_blocked().await;
        let locks = "SELECT lock_mode FROM performance_schema.data_locks \
            WHERE object_schema = DATABASE() AND lock_type = 'RECORD' \
            AND object_name <> 'reservation_cutover'";
        let locks = shop.db.column(locks).await;
        drop(gate);
        locks
    };
    let cart = items.map(|item| line(item, 2, &[1]));
    let (reserved, locks) = tokio::join!(shop.reserve(SHOP, "cart", &cart, HOUR), look);
    assert_eq!(parts(&reserved.unwrap()), items.map(|item| (item, 1, 2, 0)));
    assert_eq!(locks, ["X,REC_NOT_GAP"; 1 + 2 * 7]);
    let statements = log.statements().await.concat();
    assert_eq!(statements.matches("LIMIT 2 FOR UPDATE SKIP LOCKED").count(), 1);
    let left = "SELECT id FROM reservation_units WHERE inventory_item_id = 2";
    assert_eq!(shop.db.column(left).await, ["1", "4"]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn claims_that_share_a_statement_each_keep_their_own_units() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 100).await;
    let keys = ["a'", "b\\", "c\"é", "d; --"];
    for key in keys {
        shop.hold(key, 1, 5).await.unwrap();
    }
    let log = GeneralLog::start(&shop.db).await;
    let claim = async |(units, key)| {
        shop.claim(SHOP, key, key, Claim::only([(ItemId(1), units)])).await.unwrap()
    };
    futures_util::future::join_all((1..).zip(keys).map(claim)).await;
    assert_eq!(log.statements().await.concat().matches("*/ UPDATE").count(), 1);
    for (units, key) in (1..).zip(keys) {
        assert_eq!(parts(&shop.lookup(SHOP, key).await.unwrap()), [(1, 1, 5, units)]);
    }
    let entries = "SELECT request_key FROM reservation_ledger WHERE delta < 0 ORDER BY delta DESC";
    assert_eq!(shop.db.column(entries).await, keys);
    shop.assert_sound().await;
}

#[tokio::test]
async fn no_write_waits_for_the_rows_of_another_reservation() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    for key in ["locked", "claimed", "released"] {
        shop.hold(key, 1, 1).await.unwrap();
    }
    // On tables this small, MySQL would rather scan than use a key.
    let pool = app().isolation(Isolation::ReadCommitted).connect(&shop.db.url).await.unwrap();
    let mut open = pool.begin().await.unwrap();
    shop.claim_in(&mut open, SHOP, "locked", "locked", Claim::all()).await.unwrap();
    let _unit = shop.db.session("BEGIN; SELECT * FROM reservation_units LIMIT 1 FOR UPDATE").await;

    shop.hold("new", 1, 6).await.unwrap();
    shop.extend(SHOP, "claimed", "more", 2 * HOUR).await.unwrap();
    shop.claim(SHOP, "claimed", "claimed", Claim::all()).await.unwrap();
    shop.release(SHOP, "released", "released").await.unwrap();
    shop.sweep().await.unwrap();
    assert_eq!(shop.db.errors(1205).await, 0);
    open.commit().await.unwrap();
    assert_eq!(shop.level(1).await, (8, 2));
    shop.assert_sound().await;
}
