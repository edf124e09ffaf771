//! The neighbours cleaned up: the same rows and the same calls, with no connection held in a call.

use std::time::Duration;

use super::failure::{Failure, within};
use super::schedule::{Arrival, Payment};
use super::shop::Engine;
use super::state::Sale;
use super::tables;
use crate::tagging::Pool;

pub(super) async fn update_cart(pool: &Pool, run: u64, shopper: &Arrival) -> Result<(), Failure> {
    let price = tables::price_at_once(pool, &shopper.basket).await?;
    Ok(tables::save_cart(pool, run, shopper.number, price).await?)
}

pub(super) async fn quote(pool: &Pool, shopper: &Arrival, call: Duration) -> Result<u32, Failure> {
    let price = tables::price_at_once(pool, &shopper.basket).await?;
    tokio::time::sleep(call).await;
    Ok(price.discount_cents)
}

/// The reservation keeps the units during the payment, so no transaction has to. Gives whether
/// the payment succeeded.
pub(super) async fn check_out(
    sale: &Sale,
    pool: &Pool,
    buyer: &Arrival,
    payment: Payment,
) -> Result<bool, Failure> {
    let (shop, timeout) = (&sale.shop, sale.args.timeout);
    let price = async { Ok(tables::price_at_once(pool, &buyer.basket).await?) };
    let price = within(timeout, price).await?;
    if !payment.make().await {
        return Ok(false);
    }
    let complete = || async {
        let Engine::Local(inventory) = &shop.engine else {
            shop.claim(buyer.number).await?;
            // The claim stands whatever this error is.
            let saved = tables::save_order(pool, shop.run, buyer, price, true).await;
            return saved.map_err(|error| Failure::Unknown(Failure::from(error).to_string()));
        };
        let written = async {
            let mut tx = pool.begin().await?;
            if !shop.claim_in(inventory, &mut tx, buyer.number).await?.replayed {
                tables::save_order(&mut tx, shop.run, buyer, price, true).await?;
            }
            Ok(tx)
        };
        Ok(written.await.map_err(Failure::rolled_back)?.commit().await?)
    };
    sale.claim(buyer, || within(timeout, complete())).await.map(|()| true)
}
