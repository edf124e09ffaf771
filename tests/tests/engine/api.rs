//! The JSON API: its answers, its problems and its document.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::*;

async fn serve() -> (Database, Service) {
    let db = Database::migrated().await;
    let service = Service::start(&db, &["--timeout", "2min"]).await;
    (db, service)
}

fn cart(lines: Value) -> Value {
    json!({"key": "cart", "lines": lines, "ttl_seconds": 600})
}

#[tokio::test]
async fn a_checkout_from_stock_to_claim() {
    let (_db, service) = serve().await;
    let client = &service.client;
    let level = |location, on_hand, held| {
        let available = on_hand - held;
        json!({
            "item": 7, "location": location, "on_hand": on_hand, "held": held, "available": available,
            "committed": 0, "shortfall": 0,
        })
    };
    let set = json!({"key": "a", "item": 7, "location": 1, "on_hand": 3});
    let changed = client.post("stock/set", set).await.body;
    assert_eq!(changed, json!({"level": level(1, 3, 0), "revoked": []}));
    client.post("stock/adjust", json!({"key": "b", "item": 7, "location": 2, "delta": 9})).await;

    let lines = json!([{"item": 7, "quantity": 5, "locations": [1, 2], "split": true}]);
    let held = client.post("reservations", cart(lines)).await.body;
    let expected = json!({
        "key": "cart", "state": "held",
        "created_at": held["created_at"], "expires_at": held["expires_at"],
        "allocations": [
            {"item": 7, "location": 1, "quantity": 3, "claimed": 0, "committed": 0, "cancelled": 0},
            {"item": 7, "location": 2, "quantity": 2, "claimed": 0, "committed": 0, "cancelled": 0},
        ],
    });
    assert_eq!(held, expected);
    assert_eq!(client.get("/v1/shops/1/reservations/cart").await.body, held);
    assert_eq!(
        client.get("/v1/shops/1/availability?items=7,8").await.body,
        json!({"levels": [level(1, 3, 3), level(2, 9, 2)], "never_stocked": [8], "from_replica": false})
    );

    let longer = json!({"key": "more", "ttl_seconds": 7200});
    let extended = client.post("reservations/cart/extend", longer).await.body;
    assert!(extended["expires_at"].as_str() > held["expires_at"].as_str());
    let part = json!({"key": "pay", "lines": [{"item": 7, "quantity": 4}]});
    assert_eq!(client.post("reservations/cart/claim", part).await.gist(), (200, "claimed"));
    let release = client.post("reservations/cart/release", json!({"key": "bye"})).await;
    assert_eq!(release.gist(), (409, "already_claimed"));
    let levels = client.get("/v1/shops/1/availability?items=7").await.body;
    assert_eq!(levels["levels"], json!([level(1, 0, 0), level(2, 8, 0)]));
}

#[tokio::test]
async fn an_order_from_a_bulk_load_to_its_refund() {
    let (_db, service) = serve().await;
    let client = &service.client;
    let change = |item| json!({"item": item, "location": 1, "on_hand": 10, "expected_on_hand": 0});
    let load = json!({"key": "load", "changes": Value::from_iter((1..=1000).map(change))});
    let loaded = client.post("stock/batch", format!("{load:#}")).await;
    assert_eq!(loaded.body["levels"][999]["item"], 1000, "{}", loaded.text);

    client.reserve("cart", 7, 2).await;
    let post = async |verb: &str, body: Value| {
        client.post(&format!("reservations/cart/{verb}"), body).await
    };
    let list = async |query: &str| client.get(&format!("/v1/shops/1/{query}")).await.body;
    let lines = json!([{"item": 7, "quantity": 4, "locations": [1]}]);
    let changed = post("change", json!({"key": "more", "lines": lines})).await.body;
    assert_eq!(list("reservations?item=7").await, json!({"reservations": [changed], "next": null}));
    post("claim", json!({"key": "pay", "unshipped": true})).await;
    let one = json!([{"item": 7, "quantity": 1, "location": 1}]);
    assert_eq!(
        post("ship", json!({"key": "box", "lines": one})).await.body["allocations"][0]["committed"],
        3
    );

    let stale =
        json!({"key": "count", "changes": [{"item": 1, "location": 1, "delta": 1}, change(7)]});
    let stale = client.post("stock/batch", stale).await;
    assert_eq!(stale.gist(), (409, "stale_count"));
    assert_eq!((&stale.body["change"], &stale.body["on_hand"]), (&json!(1), &json!(9)));
    let page = list("stock?limit=6").await;
    let page = list(&format!("stock?limit=1&after={}", page["next"].as_str().unwrap())).await;
    let level = json!({"item": 7, "location": 1, "on_hand": 9, "held": 0, "committed": 3, "available": 6, "shortfall": 0});
    assert_eq!(page["levels"], json!([level]));

    assert_eq!(post("cancel", json!({"key": "refund"})).await.gist(), (200, "cancelled"));
    assert_eq!(post("cancel", json!({"key": "again"})).await.gist(), (409, "already_cancelled"));
    assert_eq!(list("reservations?item=7&state=cancelled").await["reservations"][0]["key"], "cart");
    let newest = &list("ledger?item=7").await["entries"][0];
    let expected = json!({
        "location": 1, "recorded_at": newest["recorded_at"], "reason": "cancel", "key": "refund",
        "reservation": "cart", "delta": 1, "committed": -3,
    });
    assert_eq!(*newest, expected);
}

#[tokio::test]
async fn times_are_utc_whatever_the_servers_zone() {
    let (db, service) = serve().await;
    let utc = "SELECT DATE_FORMAT(UTC_TIMESTAMP(), '%Y-%m-%dT%H:%i:%s')";
    service.client.set(1, 1).await;
    let before = db.column(utc).await.remove(0);
    let reply = service.client.reserve("cart", 1, 1).await;
    let (created, after) = (reply.body["created_at"].as_str().unwrap(), db.column(utc).await);
    assert!(created.ends_with('Z') && (&*before..=&*after[0]).contains(&&created[..19]));
}

#[tokio::test]
async fn a_sold_out_problem_names_its_lines() {
    let (_db, service) = serve().await;
    service.client.set(1, 2).await;
    let reply = service.client.reserve("cart", 1, 3).await;
    let expected = json!({
        "type": "urn:holdtime:problem:sold_out", "title": "Conflict", "status": 409,
        "code": "sold_out", "detail": "sold out: item 1 has 2 of 3",
        "lines": [{"item": 1, "requested": 3, "available": 2, "never_stocked": false}],
    });
    assert_eq!(reply.body, expected);
}

#[tokio::test]
async fn every_bad_request_gets_a_problem_that_names_the_cause() {
    let (db, service) = serve().await;
    let client = &service.client;
    client.set(1, 5).await;
    client.reserve("used", 1, 1).await;
    let line = |quantity: i64| json!({"item": 1, "quantity": quantity, "locations": [1]});
    let reserve = |body: Value| client.json("/v1/shops/1/reservations", body);
    let with = |field: &str, value: Value| {
        let mut body = cart(json!([line(1)]));
        body[field] = value;
        reserve(body)
    };
    let post = |path: &str, body: Value| client.json(&format!("/v1/shops/1/{path}"), body);
    let batch = |change: Value| post("stock/batch", json!({"key": "k", "changes": [change]}));
    let get = |path| client.request(Method::GET, path);
    for (request, gist, cause) in [
        (client.json("/v1/shops/1/reservations", "{"), (400, "malformed"), "EOF"),
        (client.request(Method::POST, "/v1/shops/1/stock/set"), (415, "malformed"), "Content-Type"),
        (with("key", json!("x".repeat(70_000))), (413, "too_large"), "65536 bytes"),
        (with("key", json!("")), (422, "invalid"), "a key must have"),
        (with("key", json!("used")), (422, "key_reused"), "already used"),
        (with("ttl", json!(5)), (422, "invalid"), "unknown field `ttl`"),
        (with("ttl_seconds", json!(-1)), (422, "invalid"), "time to live"),
        (with("ttl_seconds", json!(1e300)), (422, "invalid"), "time to live"),
        (with("lines", json!([])), (422, "invalid"), "1 to 100 items"),
        (with("lines", json!(vec![line(1); 101])), (422, "invalid"), "not 101"),
        (with("lines", json!([line(0)])), (422, "invalid"), "quantity"),
        (with("lines", json!([line(-1)])), (422, "invalid"), "lines[0].quantity"),
        (with("lines", json!([line(1_000_001)])), (422, "invalid"), "1 to 1000000"),
        (with("lines", json!([[1, 1, [1]]])), (422, "invalid"), "expected a JSON object"),
        (post("stock/adjust", json!(["key", 1, 1, 9])), (422, "invalid"), "expected a JSON object"),
        (
            post("reservations/used/claim", json!({"key": "k", "lines": [[1, 1]]})),
            (422, "invalid"),
            "object",
        ),
        (
            post("reservations/used/ship", json!({"key": "k"})),
            (409, "not_claimed"),
            "not been claimed",
        ),
        (
            post("reservations/used/cancel", json!({"key": "k", "lines": []})),
            (422, "invalid"),
            "1 to 250",
        ),
        (batch(json!({"item": 1, "location": 1})), (422, "invalid"), "either `on_hand` or `delta`"),
        (batch(json!([1, 1, 9, null, null])), (422, "invalid"), "expected a JSON object"),
        (get("/v1/shops/1/reservations"), (400, "malformed"), "item"),
        (get("/v1/shops/1/reservations?item=1&state=open"), (400, "malformed"), "held"),
        (get("/v1/shops/1/stock?limit=501"), (422, "invalid"), "1 to 500"),
        (get("/v1/shops/1/ledger?item=1&after=1-1"), (422, "invalid"), "`after`"),
        (get("/v1/shops/x/availability?items=1"), (400, "malformed"), "shop"),
        (get("/v1/shops/1/availability"), (400, "malformed"), "items"),
        (get("/v1/shops/1/availability?items=1,x"), (422, "invalid"), "item ids"),
        (get("/v1/shops/1/reservations/none"), (404, "not_found"), "no reservation"),
        (get("/v1/shops/2/reservations/used"), (404, "not_found"), "no reservation"),
        (get("/v1/shops/1/stock/set"), (405, "no_route"), "another method"),
        (get("/v2"), (404, "no_route"), "/openapi.json"),
    ] {
        let reply = Reply::to(request).await.unwrap();
        assert_eq!(reply.gist(), gist, "{reply:?}");
        assert_eq!(reply.headers["content-type"], "application/problem+json");
        assert!(reply.body["detail"].as_str().unwrap().contains(cause), "{reply:?}");
    }
    assert_eq!(db.count("reservation_records").await, 1);
}

#[tokio::test]
async fn a_key_stays_text_in_a_path_and_never_becomes_a_label() {
    let (_db, service) = serve().await;
    let client = &service.client;
    client.set(1, 5).await;
    for key in ["gid://shop/Cart/7?x=1#y", "*/ '; DROP TABLE \"reservations\" -- \\", "100% é😀"]
    {
        assert_eq!(client.reserve(key, 1, 1).await.body["key"], key);
        let encoded: String = key.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let reply =
            client.post(&format!("reservations/{encoded}/claim"), json!({"key": key})).await;
        assert_eq!((reply.gist(), &reply.body["key"]), ((200, "claimed"), &json!(key)));
    }
    let route = r#"route="/v1/shops/{shop}/reservations/{reservation}/claim",status="200""#;
    assert_eq!(client.metric(&format!("http_responses_total{{{route}}}")).await, 3.0);
}

#[tokio::test]
async fn the_document_describes_the_routes_that_are_served() {
    let (_db, service) = serve().await;
    let mut anonymous = service.client.clone();
    anonymous.token = None;
    let reply = anonymous.get("/openapi.json").await;
    let document = &reply.body;
    assert!(document["openapi"].as_str().unwrap().starts_with("3.1"));
    for reference in reply.text.split("\"$ref\": \"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }

    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 17);
    for (pattern, methods) in paths {
        let path = pattern.replace("{shop}", "1").replace("{reservation}", "cart");
        for (method, operation) in methods.as_object().unwrap() {
            let request = anonymous.request(method.to_uppercase().parse().unwrap(), &path);
            let expected = if operation["security"].is_array() { 401 } else { 200 };
            assert_eq!(Reply::to(request).await.unwrap().status, expected, "{method} {path}");
            assert_eq!(expected == 401, path.starts_with("/v1/"), "{path}");
        }
    }

    let fields = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    service.client.set(1, 1).await;
    let held = service.client.reserve("first", 1, 1).await.body;
    let refused = service.client.reserve("second", 1, 1).await.body;
    let stock = service.client.get("/v1/shops/1/availability?items=1").await.body;
    let problem = fields(&document["components"]["schemas"]["Problem"]["properties"]);
    assert!(fields(&refused).iter().all(|field| problem.contains(field)));
    for (schema, answer) in [
        ("Reservation", &held),
        ("Allocation", &held["allocations"][0]),
        ("Shortage", &refused["lines"][0]),
        ("Availability", &stock),
        ("Level", &stock["levels"][0]),
    ] {
        assert_eq!(
            fields(&document["components"]["schemas"][schema]["properties"]),
            fields(answer)
        );
    }
}
