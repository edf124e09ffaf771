//! One counter row per item: the stock row's `headroom`, with no pool.

use std::collections::BTreeMap;

use sqlx::{Executor, MySqlConnection, QueryBuilder};

use super::books;
use crate::design::Cart;

/// The counter comes last, so that its lock is held for the commit alone.
pub async fn reserve(mysql: &mut MySqlConnection, carts: &[Cart]) -> bool {
    let mut wanted = BTreeMap::<u64, u32>::new();
    carts.iter().flat_map(|cart| &cart.items).for_each(|it| *wanted.entry(*it).or_default() += 1);
    // Items that are wanted equally often share a statement.
    let mut by_units = BTreeMap::<u32, Vec<u64>>::new();
    wanted.into_iter().for_each(|(item, units)| by_units.entry(units).or_default().push(item));

    mysql.execute("BEGIN").await.unwrap();
    books::hold(mysql, carts).await;
    for (units, items) in by_units {
        let mut update = QueryBuilder::new("UPDATE reservation_stock SET headroom = headroom - ");
        update.push_bind(units).push(" WHERE headroom >= ").push_bind(units);
        update.push(" AND shop_id = 1 AND inventory_group_id = 1 AND inventory_item_id IN (");
        let mut list = update.separated(", ");
        items.iter().for_each(|item| _ = list.push_bind(item));
        update.push(")");
        if books::send(mysql, update).await < items.len() as u64 {
            mysql.execute("ROLLBACK").await.unwrap();
            return false;
        }
    }
    mysql.execute("COMMIT").await.unwrap();
    true
}
