//! Requests that meet.

use std::time::Duration;

use futures_util::future::join_all;
use holdtime_engine::inventory::*;
use holdtime_engine::tagging::Isolation;
use serde_json::json;

use crate::rig::*;

async fn two_processes(arguments: &[&str]) -> (Database, [Service; 2]) {
    let db = Database::migrated().await;
    let arguments = [&["--timeout", "2min"], arguments].concat();
    let services = [Service::start(&db, &arguments).await, Service::start(&db, &arguments).await];
    (db, services)
}

/// Each buyer asks for one unit, of the two processes in turn.
async fn crowd(services: &[Service; 2], buyers: usize, item: u64) -> Vec<Reply> {
    let buy =
        async |n: usize| services[n % 2].client.reserve(&format!("{item}-{n}"), item, 1).await;
    join_all((0..buyers).map(buy)).await
}

fn with_gist(replies: &[Reply], gist: (u16, &str)) -> usize {
    replies.iter().filter(|reply| reply.gist() == gist).count()
}

#[tokio::test]
async fn of_200_buyers_for_50_units_exactly_50_win() {
    // A pool that holds all the stock, and one that must be refilled during the rush.
    for cap in ["1000", "8"] {
        let (db, services) = two_processes(&["--pool-cap", cap]).await;
        for item in 1..=3 {
            services[0].client.set(item, 50).await;
            let replies = crowd(&services, 200, item).await;
            assert_eq!(with_gist(&replies, (200, "held")), 50);
            assert_eq!(with_gist(&replies, (409, "sold_out")), 150);
        }
        assert_eq!(db.number("SELECT SUM(quantity) FROM reserved_quantities").await, 150);
        assert!(engine(&db.url, &["audit"]).output().unwrap().status.success());
    }
}

#[tokio::test]
async fn an_empty_pool_under_a_crowd_is_refilled_a_few_times_and_refuses_no_one() {
    let (db, services) = two_processes(&["--no-replenisher"]).await;
    services[0].client.set(1, 100_000).await;
    assert_eq!(with_gist(&crowd(&services, 200, 1).await, (200, "held")), 200);

    let total = async |series| {
        join_all(services.iter().map(|s| s.client.metric(series))).await.iter().sum::<f64>()
    };
    // From 16 rows, each refill makes the pool four times what has been taken.
    assert!((1.0..=4.0).contains(&total("refills_total").await));
    assert!(db.count("reservation_units").await <= 1000);
}

#[tokio::test]
async fn a_crowd_gets_stock_that_is_all_in_overdue_holds() {
    let (db, services) = two_processes(&["--no-sweeper", "--no-replenisher"]).await;
    services[0].client.set(1, 60).await;
    join_all((0..60).map(async |n| services[0].client.reserve(&format!("gone-{n}"), 1, 1).await))
        .await;
    for table in ["reservation_records", "reserved_quantities"] {
        db.run(&format!("UPDATE {table} SET expires_at = expires_at - INTERVAL 1 DAY")).await;
    }
    assert_eq!(with_gist(&crowd(&services, 60, 1).await, (200, "held")), 60);
    assert_eq!(db.count("reservation_records WHERE state = 'expired'").await, 60);
}

#[tokio::test]
async fn units_of_a_buyer_who_rolls_back_are_not_sold_out() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 3).await;
    shop.replenish().await.unwrap();
    let other_buyer = shop.db.session("BEGIN; DELETE FROM reservation_units").await;
    let roll_back = async {
        shop.db.until_blocked().await;
        drop(other_buyer);
    };
    let (held, ()) = tokio::join!(shop.hold("cart", 1, 3), roll_back);
    assert_eq!(parts(&held.unwrap()), [(1, 1, 3, 0)]);
    shop.assert_sound().await;
}

#[tokio::test]
async fn carts_in_opposite_order_do_not_deadlock() {
    // A small pool sends many of them down the path that waits for locks.
    let shop = Shop::with(|options| options.pool_cap = 4).await;
    let engines = [Inventory::clone(&shop), shop.twin().await, shop.twin().await];
    for (item, location) in [(1, 1), (1, 2), (2, 1), (2, 2)] {
        shop.stock(item, location, 150).await;
    }
    let carts =
        [[line(1, 1, &[1, 2]), line(2, 1, &[2, 1])], [line(2, 1, &[1, 2]), line(1, 1, &[2, 1])]];
    join_all((0..30).map(async |buyer| {
        for round in 0..10 {
            let (engine, key) = (&engines[buyer % 3], format!("{buyer}-{round}"));
            engine.reserve(SHOP, &key, &carts[buyer % 2], HOUR).await.unwrap();
            engine.claim(SHOP, &key, &key, Claim::all()).await.unwrap();
        }
    }))
    .await;
    assert_eq!(shop.db.errors(1213).await, 0, "a deadlock was retried");
    assert_eq!((shop.level(1).await, shop.level(2).await), ((0, 0), (0, 0)));
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_claim_racing_its_expiry_and_a_refill_never_oversells() {
    let shop = Shop::open().await;
    let pool = app().isolation(Isolation::ReadCommitted).connect(&shop.db.url).await.unwrap();
    for (item, commits) in [(1, true), (2, false)] {
        let (first, second) = (format!("first-{item}"), format!("second-{item}"));
        shop.stock(item, 1, 1).await;
        // The claim passes its check, and the deadline passes before it commits.
        let mut tx = pool.begin().await.unwrap();
        shop.reserve(SHOP, &first, &[line(item, 1, &[1])], Duration::from_secs(1)).await.unwrap();
        let claim = Claim::all().or_from_free_stock();
        shop.claim_in(&mut tx, SHOP, &first, &first, claim).await.unwrap();
        shop.until_expired(&first).await;
        shop.sweep().await.unwrap();
        shop.replenish().await.unwrap();
        assert_eq!(shop.pooled().await, 0);

        let finish = async {
            shop.db.until_blocked().await;
            if commits { tx.commit().await } else { tx.rollback().await }.unwrap();
        };
        let (rival, ()) = tokio::join!(shop.hold(&second, item, 1), finish);
        if commits {
            assert_eq!(sold_out(rival), [(item, 1, 0)]);
        } else {
            rival.unwrap();
        }
        shop.assert_sound().await;
    }
}

#[tokio::test]
async fn buyers_who_pay_at_their_deadline_get_no_more_than_the_stock() {
    let shop = Shop::with(|options| (options.replenisher, options.sweeper) = (true, true)).await;
    let engines = [Inventory::clone(&shop), shop.twin().await];
    shop.stock(1, 1, 60).await;
    let buyer = async |buyer: usize| {
        let (mut random, mut bought) = (fastrand::Rng::with_seed(buyer as u64), 0);
        for round in 0.. {
            let (key, ttl) = (format!("{buyer}-{round}"), MOMENT * random.u32(1..20 + round));
            match engines[buyer % 2].reserve(SHOP, &key, &[line(1, 1, &[1])], ttl).await {
                Err(Error::Refused(Refusal::SoldOut(_))) if shop.level(1).await.0 == 0 => break,
                Err(Error::Refused(Refusal::SoldOut(_))) => continue,
                held => drop(held.unwrap()),
            }
            tokio::time::sleep(MOMENT * random.u32(0..20)).await;
            let claim =
                if random.bool() { Claim::all() } else { Claim::all().or_from_free_stock() };
            match engines[round as usize % 2].claim(SHOP, &key, &key, claim).await {
                Err(Error::Refused(Refusal::Expired | Refusal::SoldOut(_))) => {}
                claimed => bought += claimed.unwrap().allocations[0].claimed,
            }
        }
        bought
    };
    assert_eq!(join_all((0..16).map(buyer)).await.iter().sum::<u32>(), 60);
    shop.assert_sound().await;
}

#[tokio::test]
async fn concurrent_retries_of_one_key_all_get_its_result() {
    let (db, services) = two_processes(&[]).await;
    let all_agree = async |path: &str, body: serde_json::Value| {
        let replies = join_all((0..16).map(|n| services[n % 2].client.post(path, &body))).await;
        for reply in &replies {
            assert_eq!((reply.status, &reply.body), (200, &replies[0].body), "{path}");
        }
    };
    // The odd items have one unit, so the first attempt takes the last.
    for item in 1..=8 {
        let (key, delta) = (item.to_string(), if item % 2 == 1 { 1 } else { 100 });
        all_agree("stock/adjust", json!({"key": key, "item": item, "location": 1, "delta": delta}))
            .await;
        let lines = json!([{"item": item, "quantity": 1, "locations": [1]}]);
        all_agree("reservations", json!({"key": key, "lines": lines, "ttl_seconds": 600})).await;
        all_agree(&format!("reservations/{key}/extend"), json!({"key": key, "ttl_seconds": 900}))
            .await;
        let end = if item <= 4 { "claim" } else { "release" };
        all_agree(&format!("reservations/{key}/{end}"), json!({"key": key})).await;
    }
    assert_eq!(db.number("SELECT SUM(delta) FROM reservation_ledger").await, 404 - 4);
    assert!(engine(&db.url, &["audit"]).output().unwrap().status.success());
}

#[tokio::test]
async fn a_bad_request_does_not_fail_those_that_share_its_transaction() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 100).await;
    shop.hold("used", 1, 1).await.unwrap();
    shop.db.run("ALTER TABLE reservation_records ADD CHECK (reservation_key <> 'poison')").await;

    // On this one thread, all are queued before the first batch starts.
    let requests =
        [("a", 1), ("used", 2), ("large", 200), ("b", 1), ("", 1), ("poison", 1), ("c", 1)];
    let results = join_all(requests.map(|(key, quantity)| shop.hold(key, 1, quantity))).await;
    assert!(
        matches!(
            results[..],
            [
                Ok(_),
                Err(Error::KeyReused),
                Err(Error::Refused(_)),
                Ok(_),
                Err(Error::Invalid(_)),
                Err(Error::Database(_)),
                Ok(_)
            ]
        ),
        "{results:#?}"
    );
    assert!(shop.db.errors(3819).await >= 2, "it failed in a batch, and then alone");

    // One claim's row is locked, and the others finish while it waits.
    let id = shop
        .db
        .column("SELECT HEX(id) FROM reservation_records WHERE reservation_key = 'used'")
        .await;
    let lock =
        format!("BEGIN; SELECT 1 FROM reservation_records WHERE id = x'{}' FOR UPDATE", id[0]);
    let lock = shop.db.session(&lock).await;
    let others = async {
        let claims = [("a", "a", 1), ("b", "b", 2), ("none", "none", 1), ("c", "a", 1)];
        let claim =
            |(cart, key, units)| shop.claim(SHOP, cart, key, Claim::only([(ItemId(1), units)]));
        let results = join_all(claims.map(claim)).await;
        drop(lock);
        results
    };
    let (waited, results) = tokio::join!(shop.claim(SHOP, "used", "used", Claim::all()), others);
    assert!(
        matches!(
            (&waited, &results[..]),
            (
                Ok(_),
                [
                    Ok(_),
                    Err(Error::Invalid(_)),
                    Err(Error::Refused(Refusal::NotFound)),
                    Err(Error::KeyReused)
                ]
            )
        ),
        "{waited:?} {results:#?}"
    );
    shop.assert_sound().await;
}

#[tokio::test]
async fn concurrent_reserves_and_claims_share_transactions() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 100).await;
    shop.replenish().await.unwrap();
    let keys: Vec<String> = (0..30).map(|n| n.to_string()).collect();
    let log = GeneralLog::start(&shop.db).await;
    join_all(keys.iter().map(|key| shop.hold(key, 1, 1))).await;
    join_all(keys.iter().map(|key| shop.claim(SHOP, key, key, Claim::all()))).await;
    let commits: Vec<String> =
        log.statements().await.into_iter().filter(|sql| sql.ends_with("*/ COMMIT")).collect();
    assert_eq!(
        commits,
        ["reserve", "claim"].map(|tag| format!("/* conn_tag:inventory_{tag} */ COMMIT"))
    );
    assert_eq!(shop.level(1).await, (70, 70));
}

#[tokio::test]
async fn concurrent_reads_share_a_statement_and_each_gets_only_its_own_items() {
    let shop = Shop::open().await;
    for (item, location, on_hand) in [(1, 0, 10), (1, u64::MAX, 11), (2, 1, 20)] {
        shop.stock(item, location, on_hand).await;
    }
    shop.change_stock(ShopId(2), "other", set(1, 30)).await.unwrap();
    let read = async |(id, items): (u64, &[u64])| {
        let items = Vec::from_iter(items.iter().copied().map(ItemId));
        let found = shop.availability(ShopId(id), &items).await.unwrap();
        (Vec::from_iter(found.levels.iter().map(|level| level.available)), found.never_stocked)
    };
    let log = GeneralLog::start(&shop.db).await;
    let found = join_all([(1, &[1][..]), (1, &[3, 2, 1, 2]), (2, &[1, 2])].map(read)).await;
    assert_eq!(log.statements().await.concat().matches("availability */ SELECT").count(), 1);
    let expected =
        [(vec![10, 11], vec![]), (vec![10, 11, 20], vec![ItemId(3)]), (vec![30], vec![ItemId(2)])];
    assert_eq!(found, expected);
}

#[tokio::test]
async fn a_late_claim_that_meets_its_expiry_keeps_the_lock_order() {
    let shop = Shop::open().await;
    let pool = app().isolation(Isolation::ReadCommitted).connect(&shop.db.url).await.unwrap();
    for (item, in_callers_transaction) in [(1, false), (2, true)] {
        let (key, late) = (item.to_string(), Claim::all().or_from_free_stock());
        shop.stock(item, 1, 1).await;
        shop.lapse(&key, &[line(item, 1, &[1])]).await;
        // A transaction that has the stock row, and is ending the hold.
        let mut rival = shop
            .db
            .session(
                "BEGIN; SELECT * FROM reservation_stock FOR UPDATE; \
                 UPDATE reservation_records SET state = 'expired' WHERE state = 'held'; \
                 DELETE FROM reserved_quantities",
            )
            .await;
        let claim = async {
            if !in_callers_transaction {
                return drop(shop.claim(SHOP, &key, &key, late).await.unwrap());
            }
            let mut tx = pool.begin().await.unwrap();
            shop.claim_in(&mut tx, SHOP, &key, &key, late).await.unwrap();
            tx.commit().await.unwrap();
        };
        let look = async {
            shop.db.until_blocked().await;
            let mut stock = shop.db.session("BEGIN").await;
            let hand_over = sqlx::raw_sql("SELECT * FROM reservation_stock FOR UPDATE");
            let commit = sqlx::raw_sql("COMMIT").execute(&mut rival);
            tokio::try_join!(hand_over.execute(&mut stock), commit).unwrap();
            // Would close the circle, if the claim held its reservation while it waits for stock.
            sqlx::raw_sql("SELECT * FROM reservation_records FOR UPDATE")
                .execute(&mut stock)
                .await
                .unwrap();
        };
        tokio::join!(claim, look);
        assert_eq!(shop.level(item).await, (0, 0));
    }
    assert_eq!(shop.db.errors(1213).await, 0);
    shop.assert_sound().await;
}
