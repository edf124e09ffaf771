//! The neighbours' tables, and their statements. Both versions of the neighbours use these.

use sqlx::{AssertSqlSafe, Error, Executor, MySqlExecutor};

use super::args::PRODUCTS;
use super::schedule::{Arrival, MAX_BASKET, Pick};
use crate::tagging::{Pool, Transaction};

const SCHEMA: [(&str, &str); 3] = [
    (
        "holdtime_sale_products",
        "product INT UNSIGNED PRIMARY KEY, price_cents INT UNSIGNED NOT NULL, \
         percent_off INT UNSIGNED NOT NULL",
    ),
    (
        "holdtime_sale_carts",
        "run BIGINT UNSIGNED, shopper BIGINT UNSIGNED, total_cents INT UNSIGNED NOT NULL, \
         PRIMARY KEY (run, shopper)",
    ),
    (
        "holdtime_sale_orders",
        "run BIGINT UNSIGNED, buyer BIGINT UNSIGNED, units INT UNSIGNED NOT NULL, \
         total_cents INT UNSIGNED NOT NULL, paid BOOLEAN NOT NULL, PRIMARY KEY (run, buyer)",
    ),
];

/// What a basket costs.
#[derive(Clone, Copy, Default)]
pub(super) struct Price {
    total_cents: u32,
    pub(super) discount_cents: u32,
}

impl Price {
    fn add(&mut self, pick: Pick, price_cents: u32, percent_off: u32) {
        let cents = price_cents.saturating_mul(pick.quantity);
        self.total_cents = self.total_cents.saturating_add(cents);
        self.discount_cents += cents.saturating_mul(percent_off) / 100;
    }
}

pub(super) async fn create(pool: &Pool) -> Result<(), Error> {
    for (name, columns) in SCHEMA {
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {name} ({columns}) \
             ENGINE = InnoDB, COMMENT = 'made up by holdtime-engine sale; safe to drop'"
        );
        pool.execute(AssertSqlSafe(create)).await?;
    }
    let row = |product| format!("({product}, {}, {})", 999 + 50 * product, product % 4 * 5);
    let fill = format!(
        "INSERT INTO holdtime_sale_products (product, price_cents, percent_off) VALUES {} \
         ON DUPLICATE KEY UPDATE product = product",
        (0..PRODUCTS).map(row).collect::<Vec<_>>().join(", ")
    );
    pool.execute(AssertSqlSafe(fill)).await.map(drop)
}

/// One SELECT for each line, as an ORM's lazy loading sends.
pub(super) async fn price_one_by_one(
    tx: &mut Transaction<'_>,
    basket: &[Pick],
) -> Result<Price, Error> {
    let select = "SELECT price_cents, percent_off FROM holdtime_sale_products WHERE product = ?";
    let mut price = Price::default();
    for &pick in basket {
        let (cents, off) = sqlx::query_as(select).bind(pick.product).fetch_one(&mut *tx).await?;
        price.add(pick, cents, off);
    }
    Ok(price)
}

pub(super) async fn price_at_once(pool: &Pool, basket: &[Pick]) -> Result<Price, Error> {
    let mut select = sqlx::query_as(
        "SELECT product, price_cents, percent_off FROM holdtime_sale_products \
         WHERE product IN (?, ?, ?, ?, ?, ?)",
    );
    // Padded, so that one prepared statement serves every basket.
    for pick in basket.iter().cycle().take(MAX_BASKET) {
        select = select.bind(pick.product);
    }
    let (rows, mut price): (Vec<(u32, u32, u32)>, _) =
        (select.fetch_all(pool).await?, Price::default());
    for &pick in basket {
        let row = rows.iter().find(|row| row.0 == pick.product).ok_or(Error::RowNotFound)?;
        price.add(pick, row.1, row.2);
    }
    Ok(price)
}

pub(super) async fn save_cart(
    db: impl MySqlExecutor<'_>,
    run: u64,
    shopper: u64,
    price: Price,
) -> Result<(), Error> {
    let insert = "INSERT INTO holdtime_sale_carts (run, shopper, total_cents) VALUES (?, ?, ?)";
    sqlx::query(insert).bind(run).bind(shopper).bind(price.total_cents).execute(db).await.map(drop)
}

/// Safe to repeat.
pub(super) async fn save_order(
    db: impl MySqlExecutor<'_>,
    run: u64,
    buyer: &Arrival,
    price: Price,
    paid: bool,
) -> Result<(), Error> {
    let insert = "INSERT INTO holdtime_sale_orders (run, buyer, units, total_cents, paid) \
                  VALUES (?, ?, ?, ?, ?) ON DUPLICATE KEY UPDATE run = run";
    let units: u32 = buyer.basket.iter().map(|pick| pick.quantity).sum();
    let cents = price.total_cents.saturating_sub(price.discount_cents);
    let insert = sqlx::query(insert).bind(run).bind(buyer.number);
    insert.bind(units).bind(cents).bind(paid).execute(db).await.map(drop)
}

pub(super) async fn mark_paid(
    db: impl MySqlExecutor<'_>,
    run: u64,
    buyer: u64,
) -> Result<(), Error> {
    let update = "UPDATE holdtime_sale_orders SET paid = TRUE WHERE run = ? AND buyer = ?";
    sqlx::query(update).bind(run).bind(buyer).execute(db).await.map(drop)
}

pub(super) async fn cancel_order(pool: &Pool, run: u64, buyer: u64) -> Result<(), Error> {
    let delete = "DELETE FROM holdtime_sale_orders WHERE run = ? AND buyer = ?";
    sqlx::query(delete).bind(run).bind(buyer).execute(pool).await.map(drop)
}
