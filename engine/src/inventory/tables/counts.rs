//! The invariant's numbers, each set of them from one statement and so from one snapshot.

use sqlx::Error;

use super::sql::{self, PLACE, Reader, number};
use crate::inventory::model::ids::{Item, Place};
use crate::inventory::model::stock::{Count, Counts};

/// Counts on the primary. Under the stock rows' locks, `unpooled` can only grow afterwards.
pub(crate) async fn at<'c>(from: impl Reader<'c>, places: &[Place]) -> Result<Counts, Error> {
    if places.is_empty() {
        return Ok(Counts::new());
    }
    let pooled = format!(
        "(SELECT COUNT(*) FROM reservation_units AS u WHERE {} AND u.id >= s.first_unit_id)",
        sql::same_place("u"),
    );
    decode(&sql::read(from, select(&sql::is_any(places), &pooled)).await?)
}

/// Counts every location of the items, but not their pools. A replica may answer.
pub(crate) async fn of_items<'c>(from: impl Reader<'c>, items: &[Item]) -> Result<Counts, Error> {
    let items = sql::list(items.iter().map(|(shop, item)| format!("({shop}, {item})")));
    let filter = format!("(shop_id, inventory_item_id) IN ({items})");
    decode(&sql::read(from, select(&filter, "0")).await?)
}

/// Stock on hand, for the row `s` of the stock table.
pub(super) fn on_hand() -> String {
    format!(
        "s.balance + (SELECT COALESCE(SUM(delta), 0) FROM reservation_ledger AS l \
         FORCE INDEX (by_folded) WHERE l.folded = FALSE AND {})",
        sql::same_place("l"),
    )
}

fn select(filter: &str, pooled: &str) -> String {
    let held = format!(
        "SELECT SUM(quantity) FROM reserved_quantities AS q WHERE {}",
        sql::same_place("q")
    );
    format!(
        "SELECT {PLACE}, {}, {pooled}, ({held}), ({held} AND q.expires_at <= UTC_TIMESTAMP(6)) \
         FROM reservation_stock AS s WHERE {filter}",
        on_hand(),
    )
}

fn decode(rows: &[sqlx::mysql::MySqlRow]) -> Result<Counts, Error> {
    let read = |row| {
        let count = Count {
            on_hand: number(row, 3)?,
            pooled: number(row, 4)?,
            held: number(row, 5)?,
            overdue: number(row, 6)?,
        };
        Ok((sql::place(row)?, count))
    };
    rows.iter().map(read).collect()
}
