//! What each mode writes, and what carries over from one to the next.

use futures_util::future::join_all;

use super::*;
use crate::statements::tags_and_settings;

#[tokio::test]
async fn each_mode_writes_the_stores_that_it_names() {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 10).await;
    pod.hold("redis", 1, 1).await.unwrap();
    assert_eq!((pod.stored().await, pod.db.count("reservation_stock").await), ((1, 0), 0));

    step(&pod.operator, Mode::Shadow).await;
    let first = pod.operator.reconcile().await.unwrap();
    assert!(first.is_clean() && first.differences["missing"] == 1, "{first:#?}");
    for (mode, both) in [(Mode::Shadow, 2), (Mode::Mirror, 3)] {
        step(&pod.operator, mode).await;
        pod.hold(&mode.to_string(), 1, 1).await.unwrap();
        assert_equal(&pod.operator).await;
        assert_eq!(pod.operator.status().await.unwrap().copies, 1, "each mode counts its own");
        assert_eq!(pod.stored().await, (both, both as i64));
    }

    step(&pod.operator, Mode::MySql).await;
    pod.hold("mysql", 1, 1).await.unwrap();
    assert_eq!(pod.level(1).await, (10, 6));
    pod.assert_sound().await;
    pod.close().await;
    assert_eq!(pod.stored().await, (3, 4));
}

#[tokio::test]
async fn holds_and_keys_from_before_each_change_of_mode_work_after_it() {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 100).await;
    pod.redis.make_durable();
    let there = [Mode::Shadow, Mode::Mirror, Mode::MySql];
    for (n, mode) in (1..).zip([there, [Mode::Mirror, Mode::Shadow, Mode::Redis]].concat()) {
        let [paid, left, early] = ["paid", "left", "early"].map(|name| format!("{name}-{n}"));
        let held = pod.hold(&paid, 1, 2).await.unwrap();
        pod.hold(&left, 1, 5).await.unwrap();
        pod.buy(&early, 1, 3).await;
        let delivery = StockChange::adjust(ItemId(1), LocationId(1), 1);
        let delivered = pod.change_stock(SHOP, &early, delivery).await.unwrap();

        step(&pod.operator, mode).await;
        assert_eq!(pod.lookup(SHOP, &paid).await.unwrap(), held, "in {mode}");
        pod.claim(SHOP, &paid, &paid, Claim::all()).await.unwrap();
        assert_eq!(pod.release(SHOP, &left, &left).await.unwrap().state, State::Released);
        pod.buy(&early, 1, 3).await;
        assert_eq!(pod.change_stock(SHOP, &early, delivery).await.unwrap(), delivered);
        assert!(matches!(pod.hold(&early, 1, 4).await, Err(Error::KeyReused)));
        assert_eq!(pod.level(1).await, (100 - 4 * n, 100 - 4 * n), "in {mode}");
    }
}

#[tokio::test]
async fn a_pod_is_not_ready_before_a_reconcile_and_a_soak_and_skips_no_mode() {
    let pod = Pod::in_mode(Mode::Redis).await;
    let status = pod.operator.status().await.unwrap();
    assert_eq!((status.mode, status.next, status.processes), (Mode::Redis, Some(Mode::Shadow), 1));
    for force in [false, true] {
        assert!(reasons(pod.operator.set_mode(Mode::Mirror, force).await).contains("one step"));
    }
    assert!(reasons(pod.operator.reconcile().await).contains("no follower"));

    step(&pod.operator, Mode::Shadow).await;
    let early = pod.operator.set_mode(Mode::Mirror, false).await;
    assert!(reasons(early).contains("has not been reconciled"));
    let mut options = patient();
    options.soak = HOUR;
    let store = RedisStore::new(&pod.redis.url(), POD).unwrap();
    let careful = Operator::new(&pod.db.url, options, store).unwrap();
    eventually("only the soak is left", async || {
        careful.reconcile().await.unwrap();
        reasons(careful.set_mode(Mode::Mirror, false).await).contains("the soak is 3600 s")
    })
    .await;
    assert_eq!(careful.status().await.unwrap().mode, Mode::Shadow);
}

#[tokio::test]
async fn a_database_in_use_does_not_lose_the_authority_to_an_empty_redis() {
    let (shop, redis) = (Shop::open().await, Redis::new());
    shop.stock(1, 1, 5).await;
    let store = RedisStore::new(&redis.url(), POD).unwrap();
    let engine = Inventory::with_legacy(&shop.db.url, manual(), store).unwrap();
    engine.reserve(SHOP, "cart", &[line(1, 2, &[1])], HOUR).await.unwrap();
    assert_eq!(shop.level(1).await, (5, 3));
    assert_eq!(operator(&shop.db.url, &redis.url()).status().await.unwrap().mode, Mode::MySql);
}

#[tokio::test]
async fn an_engine_that_knows_no_redis_is_refused_until_mysql_stands_alone() {
    let pod = Pod::in_mode(Mode::Mirror).await;
    let error = Inventory::connect(&pod.db.url, manual()).await.unwrap_err().to_string();
    assert!(error.contains("in mode mirror"), "{error}");
    pod.stock(1, 1, 5).await;
    step(&pod.operator, Mode::MySql).await;
    pod.twin().await.reserve(SHOP, "cart", &[line(1, 5, &[1])], HOUR).await.unwrap();
}

#[tokio::test]
async fn a_running_engine_that_knows_no_redis_is_fenced_off_by_the_step_back() {
    let (shop, redis) = (Shop::open().await, Redis::new());
    shop.stock(1, 1, 10).await;
    shop.hold("early", 1, 1).await.unwrap();
    let operator = operator(&shop.db.url, &redis.url());

    // A write that is under way makes the step wait, so Redis will have it.
    let lock = shop.db.session("BEGIN; SELECT * FROM reservation_records FOR UPDATE").await;
    let step_back = async {
        shop.db.until_blocked().await;
        let unlock = async {
            let waiting = "performance_schema.data_locks WHERE object_schema = DATABASE() \
                AND object_name = 'reservation_cutover' AND lock_status = 'WAITING'";
            eventually("the step waits", async || shop.db.count(waiting).await > 0).await;
            drop(lock);
        };
        tokio::join!(step(&operator, Mode::Mirror), unlock);
    };
    tokio::join!(shop.claim(SHOP, "early", "payment", Claim::all()), step_back).0.unwrap();
    step(&operator, Mode::Shadow).await;

    let store = RedisStore::new(&redis.url(), POD).unwrap();
    let other = Inventory::with_legacy(&shop.db.url, manual(), store).unwrap();
    let cart = [line(1, 9, &[1])];
    let (reserve, delivery) =
        tokio::join!(shop.reserve(SHOP, "a", &cart, HOUR), shop.change_stock(SHOP, "b", set(2, 1)));
    for error in [reserve.unwrap_err(), delivery.unwrap_err()] {
        let is_clear = error.to_string().contains("in a cut-over, in mode shadow");
        assert!(is_clear && matches!(error, Error::Unavailable(_)), "{error}");
    }
    other.reserve(SHOP, "c", &cart, HOUR).await.unwrap();
    assert_eq!(sold_out(other.reserve(SHOP, "d", &cart, HOUR).await), [(1, 9, 0)]);
}

#[tokio::test]
async fn two_reconciles_at_once_do_not_repair_twice() {
    let pod = Pod::in_mode(Mode::Redis).await;
    pod.stock(1, 1, 10).await;
    step(&pod.operator, Mode::Shadow).await;
    let results = join_all([pod.operator.reconcile(), pod.operator.reconcile()]).await;
    let refused: Vec<_> = results.into_iter().filter(Result::is_err).map(reasons).collect();
    assert!(refused.len() == 1 && refused[0].contains("another reconcile"), "{refused:?}");
    assert_eq!(pod.db.number("SELECT SUM(delta) FROM reservation_ledger").await, 10);
}

#[tokio::test]
async fn every_statement_of_a_cut_over_is_tagged_and_none_would_pin() {
    let (db, redis) = (Database::migrated().await, Redis::new());
    let work = async {
        let store = RedisStore::new(&redis.url(), POD).unwrap();
        let engine = Inventory::with_legacy(&db.url, manual(), store).unwrap();
        let operator = operator(&db.url, &redis.url());
        engine.change_stock(SHOP, "stock", set(1, 10)).await.unwrap();
        for mode in [Mode::Redis, Mode::Shadow, Mode::Mirror, Mode::MySql] {
            step(&operator, mode).await;
            let key = mode.to_string();
            engine.reserve(SHOP, &key, &[line(1, 1, &[1])], HOUR).await.unwrap();
            engine.claim(SHOP, &key, &key, Claim::all()).await.unwrap();
        }
        tokio::join!(engine.close(), operator.close());
    };
    let (tags, _) = tags_and_settings(&db, work).await;
    assert!(tags.iter().all(|tag| tag.starts_with("inventory_")), "{tags:?}");
    for tag in ["inventory_copy", "inventory_cutover", "inventory_reconcile"] {
        assert!(tags.contains(tag), "{tags:?}");
    }
}
