//! The rows that every design keeps: reservations, held quantities, the ledger and request keys.

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::{Executor, MySql, MySqlConnection, QueryBuilder, Row};

use crate::design::Cart;
use crate::rig::HOUR;

type Sql = QueryBuilder<MySql>;

fn hash(text: &str) -> Vec<u8> {
    Sha256::digest(text)[..16].to_vec()
}

fn id(kind: &str, key: &str) -> Vec<u8> {
    hash(&format!("{kind}:1:{key}"))
}

fn datetime(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S%.6f").to_string()
}

fn allocations(items: &[u64], claimed: u32) -> String {
    let part = |item| format!(r#"{{"item":{item},"location":1,"quantity":1,"claimed":{claimed}}}"#);
    format!("[{}]", items.iter().map(part).collect::<Vec<_>>().join(","))
}

pub async fn send(mysql: &mut MySqlConnection, mut sql: Sql) -> u64 {
    sql.build().execute(mysql).await.unwrap().rows_affected()
}

/// Records the carts as held.
pub async fn hold(mysql: &mut MySqlConnection, carts: &[Cart]) {
    let now = Timestamp::now();
    let (now, deadline) = (datetime(now), datetime(now + HOUR));
    let ids: Vec<_> = carts.iter().map(|cart| id("reserve", &cart.key)).collect();

    let mut records = Sql::new(
        "INSERT INTO reservation_records (id, shop_id, reservation_key, state, cart, allocations, \
         created_at, updated_at, expires_at) ",
    );
    records.push_values(carts.iter().zip(&ids), |mut row, (cart, id)| {
        let line =
            |item| format!(r#"{{"item":{item},"quantity":1,"locations":[1],"split":false}}"#);
        let lines = cart.items.iter().map(line).collect::<Vec<_>>().join(",");
        row.push_bind(id).push("1").push_bind(&cart.key).push("'held'");
        row.push_bind(format!(r#"{{"lines":[{lines}],"ttl_ms":3600000}}"#));
        row.push_bind(allocations(&cart.items, 0));
        row.push_bind(&now).push_bind(&now).push_bind(&deadline);
    });
    send(mysql, records).await;

    let lines = carts.iter().zip(&ids).flat_map(|(cart, id)| cart.items.iter().zip([id; 5]));
    let mut holds = Sql::new("INSERT INTO reserved_quantities ");
    holds.push_values(lines, |mut row, (item, id)| {
        row.push("1").push_bind(item).push("1").push_bind(&deadline).push_bind(id).push("1");
    });
    send(mysql, holds).await;
}

struct Held<'k> {
    id: Vec<u8>,
    key: &'k str,
    item: u64,
    deadline: String,
}

/// Claims reservations of one line, in one transaction.
pub async fn claim(mysql: &mut MySqlConnection, keys: &[String]) -> bool {
    mysql.execute("BEGIN").await.unwrap();
    let held = lock(mysql, keys).await;
    let now = datetime(Timestamp::now());

    let mut update = Sql::new("UPDATE /*+ INDEX(r PRIMARY) */ reservation_records AS r");
    update.push(" SET state = 'claimed', allocations = JSON_SET(allocations, '$[0].claimed', 1)");
    update.push(", updated_at = ").push_bind(&now).push(" WHERE id IN");
    push_ids(&mut update, held.iter().map(|held| held.id.clone()));
    send(mysql, update).await;

    let mut delete = Sql::new(
        "DELETE /*+ INDEX(reserved_quantities PRIMARY) */ FROM reserved_quantities \
         WHERE (shop_id, inventory_item_id, inventory_group_id, expires_at, reservation_id) IN",
    );
    delete.push_tuples(&held, |mut row, held| {
        row.push("1").push_bind(held.item).push("1").push_bind(&held.deadline).push_bind(&held.id);
    });
    send(mysql, delete).await;

    let mut entries = Sql::new(
        "INSERT INTO reservation_ledger (shop_id, inventory_item_id, inventory_group_id, \
         recorded_at, source_id, reason, request_key, delta, folded) ",
    );
    entries.push_values(&held, |mut row, held| {
        row.push("1").push_bind(held.item).push("1").push_bind(&now).push_bind(&held.id);
        row.push("'claim'").push_bind(held.key).push("-1, FALSE");
    });
    send(mysql, entries).await;

    let mut requests = Sql::new("INSERT INTO reservation_requests ");
    requests.push_values(&held, |mut row, held| {
        let hex = u128::from_be_bytes(held.id[..].try_into().unwrap());
        row.push_bind(id("claim", held.key)).push("1").push_bind(hash(&format!("{hex:032x}")));
        row.push("NULL").push_bind(&now);
    });
    send(mysql, requests).await;
    mysql.execute("COMMIT").await.unwrap();
    held.len() == keys.len()
}

async fn lock<'k>(mysql: &mut MySqlConnection, keys: &'k [String]) -> Vec<Held<'k>> {
    let mut select = Sql::new(
        "SELECT id, reservation_key, allocations, CAST(expires_at AS CHAR) \
         FROM reservation_records FORCE INDEX (PRIMARY) \
         WHERE state = 'held' AND expires_at > UTC_TIMESTAMP(6) AND id IN",
    );
    push_ids(&mut select, keys.iter().map(|key| id("reserve", key)));
    let rows = select.push(" FOR UPDATE").build().fetch_all(mysql).await.unwrap();
    let held = rows.iter().map(|row| {
        let key = keys.iter().find(|key| *key == row.get_unchecked::<&str, _>(1)).unwrap();
        let parts: Value = serde_json::from_str(row.get_unchecked(2)).unwrap();
        assert_eq!(parts[1], json!(null));
        let item = parts[0]["item"].as_u64().unwrap();
        Held { id: row.get_unchecked(0), key, item, deadline: row.get_unchecked(3) }
    });
    held.collect()
}

fn push_ids(sql: &mut Sql, ids: impl Iterator<Item = Vec<u8>>) {
    let mut list = sql.push(" (").separated(", ");
    ids.for_each(|id| _ = list.push_bind(id));
    sql.push(")");
}
