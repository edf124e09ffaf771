//! The unit pool with one transaction per request. It has the engine's cursor, which is not in the
//! publication, and like the engine refills each time a quarter of a pool is taken.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use sqlx::{AssertSqlSafe, Executor, MySqlConnection, QueryBuilder};
use tokio::sync::mpsc;

use super::{books, lanes};
use crate::connection_time;
use crate::design::Cart;
use crate::stock::{ITEMS, POOL_CAP};

const AT: &str = "shop_id = 1 AND inventory_group_id = 1 AND inventory_item_id =";

pub struct Pools {
    cursors: Vec<AtomicI64>,
    draining: mpsc::UnboundedSender<u64>,
}

impl Pools {
    pub async fn start(url: &str) -> Arc<Self> {
        let (mut mysql, (draining, mut due)) =
            (lanes::connect(url).await, mpsc::unbounded_channel());
        tokio::spawn(async move {
            while let Some(item) = due.recv().await {
                let start = Instant::now();
                refill(&mut mysql, item).await;
                connection_time::add(start.elapsed());
            }
        });
        Arc::new(Self { cursors: (0..ITEMS).map(|_| AtomicI64::new(0)).collect(), draining })
    }
}

pub async fn reserve(pools: Arc<Pools>, mysql: &mut MySqlConnection, carts: &[Cart]) -> bool {
    let [Cart { items, .. }] = carts else { unreachable!("it takes one cart at a time") };
    let cursor = |item: u64| &pools.cursors[item as usize];
    let units = loop {
        mysql.execute("BEGIN").await.unwrap();
        let mut select = QueryBuilder::new("");
        for (index, &item) in items.iter().enumerate() {
            select.push(if index == 0 { "(" } else { " UNION ALL (" });
            select
                .push("SELECT inventory_item_id, id FROM reservation_units FORCE INDEX (PRIMARY)");
            select.push(format!(" WHERE {AT} ")).push_bind(item);
            select.push(" AND id >= ").push_bind(cursor(item).load(Ordering::Relaxed));
            select.push(" ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)");
        }
        let units: Vec<(u64, i64)> = select.build_query_as().fetch_all(&mut *mysql).await.unwrap();
        if units.len() == items.len() {
            break units;
        }
        mysql.execute("ROLLBACK").await.unwrap();
        for &item in items {
            refill(mysql, item).await;
            cursor(item).store(0, Ordering::Relaxed);
        }
    };
    for &(item, id) in &units {
        cursor(item).fetch_max(id + 1, Ordering::Relaxed);
        if id % (POOL_CAP as i64 / 4) == 0 {
            pools.draining.send(item).unwrap();
        }
    }
    let mut delete = QueryBuilder::new(
        "DELETE /*+ INDEX(reservation_units PRIMARY) */ FROM reservation_units \
         WHERE shop_id = 1 AND inventory_group_id = 1 AND (inventory_item_id, id) IN",
    );
    delete.push_tuples(&units, |mut row, (item, id)| _ = row.push_bind(item).push_bind(id));
    books::send(mysql, delete).await;
    books::hold(mysql, carts).await;
    mysql.execute("COMMIT").await.unwrap();
    true
}

async fn refill(mysql: &mut MySqlConnection, item: u64) {
    mysql.execute("BEGIN").await.unwrap();
    let stock = format!(
        "SELECT headroom, first_unit_id, next_unit_id FROM reservation_stock \
         WHERE {AT} {item} FOR UPDATE"
    );
    let (headroom, first, next): (i64, i64, i64) =
        sqlx::query_as(AssertSqlSafe(stock)).fetch_one(&mut *mysql).await.unwrap();
    let pool = format!("SELECT COUNT(*), MIN(id) FROM reservation_units WHERE {AT} ? AND id >= ?");
    let pool = sqlx::query_as(AssertSqlSafe(pool)).bind(item).bind(first);
    let (pooled, lowest): (i64, Option<i64>) = pool.fetch_one(&mut *mysql).await.unwrap();
    let minted = headroom.min(POOL_CAP as i64 - pooled);
    if minted > 0 {
        let rows: Vec<_> =
            (next..next + minted).map(|id| format!("(1, {item}, 1, {id})")).collect();
        let insert = format!("INSERT INTO reservation_units VALUES {}", rows.join(", "));
        let update = format!(
            "UPDATE reservation_stock SET headroom = headroom - {minted}, first_unit_id = {}, \
             next_unit_id = next_unit_id + {minted} WHERE {AT} {item}",
            lowest.unwrap_or(next),
        );
        for sql in [insert, update] {
            mysql.execute(AssertSqlSafe(sql)).await.unwrap();
        }
    }
    mysql.execute("COMMIT").await.unwrap();
}
