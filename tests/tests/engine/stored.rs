//! What a released engine stored must open whole, and its keys must still be known.

use holdtime_engine::inventory::{Inventory, migrate};
use serde_json::json;
use sqlx::Executor;

use crate::rig::*;

#[tokio::test]
async fn a_database_of_schema_6_carries_on() {
    let db = Database::empty().await;
    db.run(include_str!("../../stored/schema-6.sql")).await;
    // This also fails if a released migration was edited.
    migrate(&db.url).await.unwrap();
    let service = Service::start(&db, &["--no-sweeper", "--timeout", "2min"]).await;
    let client = &service.client;
    let held = "reservations/held%20%C3%A9%F0%9F%98%80";

    for (key, item, quantity, ttl_seconds, answer) in [
        ("held é😀", 1, 6, 3600.0, (200, "held")),
        ("claimed", 1, 3, 3600.0, (200, "claimed")),
        ("released", 1, 1, 3600.0, (409, "already_released")),
        ("overdue", 1, 1, 0.001, (409, "expired")),
        ("revoked", 2, 5, 3600.0, (409, "revoked")),
        ("expired", 2, 2, 0.001, (409, "expired")),
    ] {
        let line = json!({"item": item, "quantity": quantity, "locations": [1, 2], "split": true});
        let again = json!({"key": key, "lines": [line], "ttl_seconds": ttl_seconds});
        assert_eq!(client.post("reservations", again).await.gist(), answer, "{key}");
    }
    let part = json!({"key": "payment", "lines": [{"item": 1, "quantity": 2}]});
    let cut = json!({"key": "cut", "item": 2, "location": 1, "on_hand": 2, "force": true});
    for (path, again, field, first_result) in [
        ("reservations/claimed/claim", part, "/allocations/0/claimed", json!(2)),
        ("reservations/paid/claim", json!({"key": "paid"}), "/state", json!("claimed")),
        ("reservations/released/release", json!({"key": "left"}), "/state", json!("released")),
        (
            &format!("{held}/extend"),
            json!({"key": "longer", "ttl_seconds": 7200}),
            "/expires_at",
            json!("2200-01-01T10:14:18.923513Z"),
        ),
        ("stock/set", cut, "/revoked", json!(["revoked"])),
        (
            "stock/adjust",
            json!({"key": "delivery", "item": 1, "location": 2, "delta": 20}),
            "/level/on_hand",
            json!(20),
        ),
    ] {
        let reply = client.post(path, again).await;
        assert_eq!(reply.body.pointer(field), Some(&first_result), "{reply:?}");
    }
    assert_eq!(db.count("reservation_requests").await, 8, "a retry counted as a new request");

    let blind = json!({"key": "recount", "item": 1, "location": 2, "on_hand": 9});
    assert_eq!(client.post("stock/set", blind).await.gist(), (409, "stale_count"));
    let claim = client.post(&format!("{held}/claim"), json!({"key": "new"})).await;
    assert_eq!(claim.gist(), (200, "claimed"));
    let levels = client.get("/v1/shops/1/availability?items=1,2").await.body;
    let available = levels["levels"].as_array().unwrap().iter().map(|level| &level["available"]);
    assert_eq!(available.collect::<Vec<_>>(), [0, 16, 1]);
    assert!(engine(&db.url, &["audit"]).output().unwrap().status.success());
}

/// A reserve at item 9, in the statements of the release that had schema 7.
fn old_reserve(n: u32) -> String {
    let (id, at) = (format!("x'{n:032x}'"), "'2200-01-01'");
    let cart = r#"{"lines":[{"item":9,"quantity":1,"locations":[1],"split":false}],"ttl_ms":1000}"#;
    let parts = r#"[{"item":9,"location":1,"quantity":1,"claimed":0}]"#;
    format!(
        "BEGIN; SELECT balance FROM reservation_stock WHERE inventory_item_id = 9 FOR UPDATE; \
         UPDATE reservation_stock SET headroom = headroom - 1 WHERE inventory_item_id = 9; \
         INSERT INTO reservation_records (id, shop_id, reservation_key, state, cart, allocations, \
         created_at, updated_at, expires_at) \
         VALUES ({id}, 1, 'old-{n}', 'held', '{cart}', '{parts}', NOW(), NOW(), {at}); \
         INSERT INTO reserved_quantities VALUES (1, 9, 1, {at}, {id}, 1); COMMIT"
    )
}

#[tokio::test]
async fn a_database_of_schema_7_migrates_while_it_is_served() {
    let db = Database::empty().await;
    db.run(include_str!("../../stored/cutover-1/schema-7.sql")).await;
    db.run(
        "DELETE FROM reservation_cutover; \
         INSERT INTO reservation_stock (shop_id, inventory_item_id, inventory_group_id, balance, headroom, pruned_sum) \
         VALUES (1, 9, 1, 100, 100, 100)",
    )
    .await;
    let stored = "SELECT id, state, cart, allocations, updated_at FROM reservation_records \
        WHERE reservation_key NOT LIKE 'old-%'";
    let before = db.rows(stored).await;
    let mut slow = db.session("BEGIN; SELECT * FROM reservation_records").await;
    let serve = async {
        // The migration waits for the slow transaction, and lets others pass in the meantime.
        db.until_table_blocked().await;
        for n in 0..40 {
            db.run(&old_reserve(n)).await;
        }
        slow.execute("COMMIT").await.unwrap();
    };
    tokio::join!(migrate(&db.url), serve).0.unwrap();
    for n in 40..80 {
        db.run(&old_reserve(n)).await;
    }
    assert_eq!(db.rows(stored).await, before);

    let shop = Shop::of(Inventory::connect(&db.url, manual()).await.unwrap(), db);
    assert_eq!(sold_out(shop.hold("too many", 9, 21).await), [(9, 21, 20)]);
    shop.hold("the rest", 9, 20).await.unwrap();
    shop.assert_sound().await;
}
