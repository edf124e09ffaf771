//! `holdtime-engine audit`, on rows that were damaged by hand.

use holdtime_engine::inventory::*;
use serde_json::Value;

use crate::rig::*;

async fn trading_shop() -> Shop {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.hold("held", 1, 2).await.unwrap();
    shop.hold("paid", 1, 3).await.unwrap();
    shop.claim(SHOP, "paid", "pay", Claim::all()).await.unwrap();
    shop
}

#[tokio::test]
async fn each_kind_of_damage_is_found() {
    for (damage, expected) in [
        ("UPDATE reservation_stock SET balance = 9", &["invariant", "ledger"][..]),
        ("UPDATE reservation_stock SET balance = 11", &["ledger"]),
        ("UPDATE reservation_stock SET headroom = 1", &["pool"]),
        ("INSERT INTO reservation_units VALUES (1, 1, 1, 1)", &["invariant"]),
        ("UPDATE reservation_units SET id = 99 WHERE id = 10", &["pool"]),
        ("INSERT INTO reservation_units VALUES (1, 2, 1, 1)", &["orphans"]),
        ("DELETE FROM reserved_quantities", &["holds"]),
        ("UPDATE reserved_quantities SET quantity = 1", &["holds", "holds"]),
        ("DELETE FROM reservation_records WHERE state = 'held'", &["holds"]),
        ("DELETE FROM reservation_ledger WHERE reason = 'claim'", &["claims"]),
        ("DELETE FROM reservation_ledger WHERE reason = 'set'", &["ledger"]),
        ("UPDATE reservation_ledger SET folded = TRUE", &["ledger"]),
        ("UPDATE reservation_records SET state = 'released' WHERE state = 'claimed'", &["claims"]),
    ] {
        let shop = trading_shop().await;
        shop.db.run(damage).await;
        let found = shop.audit().await.unwrap().breaches;
        assert_eq!(
            found.iter().map(|breach| breach.check).collect::<Vec<_>>(),
            expected,
            "{damage}"
        );
    }
}

#[tokio::test]
async fn damage_to_shipments_and_cancellations_is_found() {
    let allocation = |field: &str| {
        format!(
            "UPDATE reservation_records SET allocations = JSON_SET(allocations, '$[0].{field}', 0)"
        )
    };
    for (damage, expected) in [
        ("UPDATE reservation_stock SET committed = 0", &["ledger"][..]),
        ("DELETE FROM reservation_ledger WHERE reason = 'ship'", &["ledger", "claims"]),
        (&allocation("committed"), &["claims"]),
        (&allocation("cancelled"), &["claims"]),
        ("INSERT INTO reservation_deltas VALUES (1, 2, 1, 'x', 1, 0)", &["orphans"]),
    ] {
        let shop = Shop::open().await;
        shop.stock(1, 1, 10).await;
        shop.hold("order", 1, 4).await.unwrap();
        shop.claim(SHOP, "order", "pay", Claim::all().unshipped()).await.unwrap();
        shop.ship(SHOP, "order", "box", Portion::only([(ItemId(1), 1)])).await.unwrap();
        shop.cancel(SHOP, "order", "refund", Portion::only([(ItemId(1), 1)])).await.unwrap();
        shop.sweep().await.unwrap();
        shop.assert_sound().await;
        shop.db.run(damage).await;
        let found = shop.audit().await.unwrap().breaches;
        assert_eq!(Vec::from_iter(found.iter().map(|breach| breach.check)), expected, "{damage}");
    }
}

#[tokio::test]
async fn the_command_exits_1_on_a_breach() {
    let shop = trading_shop().await;
    let audit = |arguments: &[&str]| {
        let output = engine(&shop.db.url, &["audit"]).args(arguments).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(audit(&[]), (0, "Stock rows: 1. Reservations: 2. No breach.\n".to_owned()));

    shop.db.run("INSERT INTO reservation_units VALUES (1, 1, 1, 1)").await;
    let report = "shop 1, item 1, location 1: invariant: 6 pooled and 2 held, but 7 on hand\n\
        Stock rows: 1. Reservations: 2. Breaches: 1.\n";
    assert_eq!(audit(&[]), (1, report.to_owned()));
    let (status, json) = audit(&["--format", "json"]);
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (status, &json["breach_count"], &json["breaches"][0]["check"]),
        (1, &1.into(), &"invariant".into())
    );
}

#[tokio::test]
async fn setting_the_stock_mends_an_overfull_pool() {
    let shop = trading_shop().await;
    shop.db.run("INSERT INTO reservation_units VALUES (1, 1, 1, 1)").await;
    shop.stock(1, 1, 7).await;
    shop.assert_sound().await;
}

#[tokio::test]
async fn damaged_holds_do_not_send_a_request_into_a_loop() {
    let shop = trading_shop().await;
    shop.db.run("DELETE FROM reservation_records").await;
    let cut = shop.change_stock(SHOP, "cut", set(1, 0).force()).await;
    assert_eq!(cut.unwrap().level.shortfall, 2);
    shop.stock(1, 1, 7).await;
    shop.db.run("UPDATE reserved_quantities SET expires_at = '2020-01-01'").await;
    assert_eq!(sold_out(shop.hold("all", 1, 7).await), [(1, 7, 5)]);
}

#[tokio::test]
async fn a_service_that_audits_shows_a_breach_and_its_mending() {
    let shop = trading_shop().await;
    let service = Service::start(&shop.db, &["--audit-every", "1s", "--timeout", "2min"]).await;
    let metric = async |name| service.client.metric(name).await;
    eventually("it has audited", async || metric("audit_timestamp_seconds").await > 0.0).await;
    assert_eq!(metric("audit_breaches").await, 0.0);

    shop.db.run("INSERT INTO reservation_units VALUES (1, 2, 1, 1)").await;
    eventually("it shows", async || metric("audit_breaches").await == 1.0).await;
    service.until_logged("shop 1, item 2, location 1: orphans").await;
    shop.db.run("DELETE FROM reservation_units WHERE inventory_item_id = 2").await;
    eventually("it is gone", async || metric("audit_breaches").await == 0.0).await;
}
