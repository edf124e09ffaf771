//! The neighbours as they tend to grow: each request is one transaction, whatever it waits for.
//! Every statement is fast, so a slow query log finds nothing.

use std::time::Duration;

use super::failure::{Failure, within};
use super::schedule::{Arrival, Payment};
use super::state::Sale;
use super::tables;
use crate::tagging::Pool;

pub(super) async fn update_cart(pool: &Pool, run: u64, shopper: &Arrival) -> Result<(), Failure> {
    let mut tx = pool.begin().await?;
    let price = tables::price_one_by_one(&mut tx, &shopper.basket).await?;
    tables::save_cart(&mut tx, run, shopper.number, price).await?;
    Ok(tx.commit().await?)
}

/// It only reads, and keeps its transaction open while the loyalty service answers.
pub(super) async fn quote(pool: &Pool, shopper: &Arrival, call: Duration) -> Result<u32, Failure> {
    let mut tx = pool.begin().await?;
    let price = tables::price_one_by_one(&mut tx, &shopper.basket).await?;
    tokio::time::sleep(call).await;
    tx.commit().await?;
    Ok(price.discount_cents)
}

/// The payment is made inside the order's transaction. Gives whether it succeeded.
pub(super) async fn check_out(
    sale: &Sale,
    pool: &Pool,
    buyer: &Arrival,
    payment: Payment,
) -> Result<bool, Failure> {
    let run = sale.shop.run;
    let order = async {
        let mut tx = pool.begin().await?;
        let price = tables::price_one_by_one(&mut tx, &buyer.basket).await?;
        tables::save_order(&mut tx, run, buyer, price, false).await?;
        if !payment.make().await {
            tx.rollback().await?;
            return Ok(false);
        }
        tables::mark_paid(&mut tx, run, buyer.number).await?;
        tx.commit().await?;
        Ok(true)
    };
    if !within(sale.args.timeout + payment.takes, order).await? {
        return Ok(false);
    }
    // Only now: in a full pool, holders that each wait for a second connection wait for ever.
    let claimed = sale.claim(buyer, || sale.shop.claim(buyer.number)).await;
    if let Err(Failure::Expired | Failure::Rejected(_) | Failure::Busy(_)) = claimed {
        let cancel = async { Ok(tables::cancel_order(pool, run, buyer.number).await?) };
        within(sale.args.timeout, cancel).await?;
    }
    claimed.map(|()| true)
}
