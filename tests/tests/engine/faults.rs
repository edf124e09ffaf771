//! Connections and servers that fail.

use std::time::Duration;

use holdtime_engine::inventory::*;

use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_write_whose_commit_is_cut_off_takes_effect_once() {
    for cut in [Cut::Answer, Cut::Request] {
        let shop = Shop::open().await;
        let relay = Relay::to(&shop.db.url).await;
        let engine = Inventory::connect(&relay.url, manual()).await.unwrap();
        macro_rules! despite_a_cut {
            ($request:expr) => {{
                relay.cut_next_commit(cut);
                let result = $request.await.unwrap();
                assert!(relay.has_cut());
                result
            }};
        }
        let delivery = StockChange::adjust(ItemId(1), LocationId(1), 3);
        assert_eq!(despite_a_cut!(engine.change_stock(SHOP, "in", delivery)).level.on_hand, 3);
        shop.replenish().await.unwrap();
        // The second takes the last units, so a retry that forgot its key would hear "sold out".
        despite_a_cut!(engine.reserve(SHOP, "left", &[line(1, 1, &[1])], HOUR));
        despite_a_cut!(engine.reserve(SHOP, "paid", &[line(1, 2, &[1])], HOUR));
        despite_a_cut!(engine.extend(SHOP, "paid", "more", 2 * HOUR));
        assert_eq!(
            despite_a_cut!(engine.claim(SHOP, "paid", "pay", Claim::all())).state,
            State::Claimed
        );
        assert_eq!(despite_a_cut!(engine.release(SHOP, "left", "bye")).state, State::Released);
        assert_eq!(shop.level(1).await, (1, 1));

        despite_a_cut!(engine.change_stock_batch(SHOP, "batch", &[delivery]));
        shop.hold("order", 1, 1).await.unwrap();
        despite_a_cut!(engine.change(SHOP, "order", "more", &[line(1, 4, &[1])]));
        despite_a_cut!(engine.claim(SHOP, "order", "pay-later", Claim::all().unshipped()));
        despite_a_cut!(engine.ship(SHOP, "order", "box", Portion::only([(ItemId(1), 1)])));
        despite_a_cut!(engine.cancel(SHOP, "order", "refund", Portion::only([(ItemId(1), 1)])));
        assert_eq!(shop.figures(1).await, [3, 0, 2, 1, 0]);
        shop.assert_sound().await;
    }
}

#[tokio::test]
async fn a_deadlock_is_retried() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 50).await;
    shop.replenish().await.unwrap();
    // It has done more than the engine's transaction, so MySQL rolls the engine's back.
    let mut rival = shop.db.session("BEGIN; DELETE FROM reservation_units").await;
    let close_the_circle = async {
        shop.db.until_blocked().await;
        let sql = "SELECT * FROM reservation_stock FOR UPDATE; ROLLBACK";
        sqlx::raw_sql(sql).execute(&mut rival).await.unwrap();
    };
    let (cut, ()) = tokio::join!(shop.change_stock(SHOP, "cut", set(1, 5)), close_the_circle);
    assert_eq!(cut.unwrap().level.on_hand, 5);
    assert_eq!(shop.db.errors(1213).await, 1);
}

#[tokio::test]
async fn a_request_outlives_the_loss_of_every_connection() {
    let shop = Shop::open().await;
    let keys: Vec<u64> = (0..16).collect();
    futures_util::future::join_all(keys.iter().map(|&item| shop.stock(item, 1, 1))).await;
    assert!(shop.db.kill(|| true).await > 6, "more than one request has attempts");
    shop.hold("cart", 1, 1).await.unwrap();
}

#[tokio::test]
async fn a_stuck_database_ends_a_request_as_unavailable() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 1).await;
    let mut options = manual();
    options.timeout = Duration::from_secs(5);
    let impatient = Inventory::connect(&shop.db.url, options).await.unwrap();
    let lock = shop.db.session("BEGIN; SELECT * FROM reservation_stock FOR UPDATE").await;
    let result = impatient.reserve(SHOP, "cart", &[line(1, 1, &[1])], HOUR).await;
    assert!(matches!(result, Err(Error::Unavailable(_))), "{result:?}");
    drop(lock);
    shop.hold("cart", 1, 1).await.unwrap();
    assert_eq!(shop.level(1).await, (1, 0));
}

#[tokio::test]
async fn availability_comes_from_a_real_replica_while_it_lives() {
    let (primary, mut replica) = std::thread::scope(|scope| {
        let replica = scope.spawn(Mysqld::new);
        (Mysqld::new(), replica.join().unwrap())
    });
    let (db, on_replica) = (Database::on(&primary.url()).await, Database::on(&replica.url()).await);
    migrate(&db.url).await.unwrap();
    let source =
        format!("SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root'", primary.port);
    on_replica.run(&format!("CHANGE REPLICATION SOURCE TO {source}, SOURCE_SSL = 1")).await;
    on_replica.run("SET GLOBAL super_read_only = ON; START REPLICA").await;

    let mut options = manual();
    options.timeout = Duration::from_secs(12);
    options.replica_url =
        Some(db.url.replace(&format!(":{}", primary.port), &format!(":{}", replica.port)));
    let engine = Inventory::connect(&db.url, options).await.unwrap();
    let read = async || {
        let answer = engine.availability(SHOP, &[ItemId(1)]).await.unwrap();
        (answer.levels.first().map(|level| level.available), answer.from_replica)
    };
    engine.change_stock(SHOP, "set", set(1, 10)).await.unwrap();
    engine.reserve(SHOP, "first", &[line(1, 1, &[1])], HOUR).await.unwrap();
    let arrived = format!("information_schema.tables WHERE table_schema = '{}'", db.name);
    eventually("the schema arrives", async || on_replica.count(&arrived).await == 11).await;
    eventually("the replica catches up", async || read().await == (Some(9), true)).await;

    // A replica that lags gives old figures, and says where they are from. Writes never use it.
    on_replica.run("STOP REPLICA").await;
    engine.reserve(SHOP, "second", &[line(1, 9, &[1])], HOUR).await.unwrap();
    assert_eq!(read().await, (Some(9), true));
    sold_out(engine.reserve(SHOP, "third", &[line(1, 1, &[1])], HOUR).await);

    replica.crash();
    assert_eq!(read().await, (Some(0), false));
}

#[tokio::test]
async fn a_frozen_process_does_not_keep_its_locks() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 1).await;
    let arguments = ["--timeout", "6s", "--no-replenisher", "--no-sweeper"];
    let frozen = Service::start(&shop.db, &arguments).await;
    let lock = shop.db.session("BEGIN; SELECT * FROM reservation_stock FOR UPDATE").await;
    let others = async {
        shop.db.until_blocked().await;
        frozen.signal("STOP");
        drop(lock);
        shop.hold("cart", 1, 1).await.unwrap();
    };
    tokio::select! {
        reply = frozen.client.reserve("never", 1, 1) => panic!("{reply:?}"),
        () = others => assert_eq!(shop.level(1).await, (1, 0)),
    }
}

#[tokio::test]
async fn a_servers_limits_change_no_answer_and_its_maintenance_passes() {
    let mysqld = Mysqld::new();
    let db = Database::on(&mysqld.url()).await;
    migrate(&db.url).await.unwrap();
    let limits = "SET GLOBAL sql_select_limit = 1, GLOBAL max_join_size = 2, \
        GLOBAL autocommit = 0, GLOBAL sql_safe_updates = 1, \
        GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,TRADITIONAL'";
    db.run(limits).await;
    crate::statements::do_everything(&db.url).await;
    db.run("SET GLOBAL sql_select_limit = DEFAULT, GLOBAL max_join_size = DEFAULT").await;

    let service = Service::start(&db, &[]).await;
    for setting in ["super_read_only", "read_only", "transaction_read_only", "offline_mode"] {
        let change = json!({"key": setting, "item": 9, "location": 1, "delta": 1});
        db.run(&format!("SET GLOBAL {setting} = ON")).await;
        // Open connections keep the old `transaction_read_only`.
        db.kill(|| true).await;
        let refused = service.client.post("stock/adjust", &change).await;
        assert_eq!(refused.gist(), (503, "unavailable"), "{refused:?}");
        db.run(&format!("SET GLOBAL {setting} = OFF, GLOBAL read_only = OFF")).await;
        let again = service.client.post("stock/adjust", &change).await;
        assert_eq!(again.status, 200, "{again:?}");
    }
    service.until_logged("read-only").await;
}
