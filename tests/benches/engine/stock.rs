//! What is on sale, at location 1 of shop 1.

use serde::{Deserialize, Serialize};

use crate::rig::Database;

pub const POOL_CAP: u64 = 1000;
pub const ITEMS: u64 = 10_000;
pub const PLENTY: u64 = 1_000_000_000;
/// All of them are pooled, so that no refill is due.
const UNITS_PER_ITEM: u64 = 15;
const PLACE: &str = "shop_id, inventory_item_id, inventory_group_id";

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Stock {
    /// One item that never runs out.
    Hot,
    Catalogue,
}

impl Stock {
    /// Writes the rows that setting the stock and filling the pools would.
    pub async fn load(self, db: &Database, has_pool: bool) {
        let (items, units) = match self {
            Self::Hot => (1, PLENTY),
            Self::Catalogue => (ITEMS, UNITS_PER_ITEM),
        };
        let pooled = if has_pool { units.min(POOL_CAP) } else { 0 };
        db.run(&format!(
            "SET cte_max_recursion_depth = {ITEMS}, sql_log_bin = 0; \
             CREATE TEMPORARY TABLE numbers (PRIMARY KEY (n)) AS WITH RECURSIVE up (n) AS \
                 (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {ITEMS}) SELECT n FROM up; \
             INSERT INTO reservation_stock ({PLACE}, balance, headroom, next_unit_id, returned) \
                 SELECT 1, n - 1, 1, {units}, {units} - {pooled}, 1 + {pooled}, 0 \
                 FROM numbers WHERE n <= {items}; \
             INSERT INTO reservation_ledger \
                 ({PLACE}, recorded_at, source_id, reason, request_key, delta, folded) \
                 SELECT 1, n - 1, 1, UTC_TIMESTAMP(6), 'set', 'set', 'set', {units}, TRUE \
                 FROM numbers WHERE n <= {items}; \
             INSERT INTO reservation_units SELECT 1, inventory_item_id, 1, n \
                 FROM reservation_stock STRAIGHT_JOIN numbers WHERE n <= {pooled}"
        ))
        .await;
    }

    /// The sorted items of the cart with this number. They are dealt evenly, in a scattered order.
    pub fn items(self, cart: u64, lines: u64) -> Vec<u64> {
        if self != Self::Catalogue {
            return vec![0];
        }
        let units = cart * lines..(cart + 1) * lines;
        assert!(units.end <= ITEMS * UNITS_PER_ITEM, "all is sold: lower BENCH_SECONDS");
        let mut items: Vec<u64> = units.map(|unit| unit * 7919 % ITEMS).collect();
        items.sort_unstable();
        items
    }
}
