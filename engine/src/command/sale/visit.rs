//! What one arrival does, and how it is counted.

use std::time::Duration;

use tokio::time::Instant;

use super::args::Version;
use super::failure::{Failure, within};
use super::schedule::{Arrival, Errand, Payment};
use super::state::Sale;
use super::tally::{Outcome, Step};
use super::{clean, wasteful};
use crate::tagging::Tag;

const CART_UPDATE: Tag = Tag::from_static("cart_update");
const PROMOTION_CALC: Tag = Tag::from_static("promotion_calc");
const CHECKOUT_COMPLETION: Tag = Tag::from_static("checkout_completion");

const CLAIM_ATTEMPTS: u32 = 3;
const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(200);

impl Sale {
    /// `due` is when the schedule had it arrive, which may be well before now.
    pub(super) async fn visit(&self, arrival: Arrival, due: Instant) {
        let (run, timeout) = (self.shop.run, self.args.timeout);
        let is_clean = self.args.neighbours == Version::Clean;
        match (arrival.errand, &self.pool) {
            (Errand::Buy(payment), _) => {
                let outcome = self.buy(&arrival, payment, due).await;
                self.tally().count(outcome);
            }
            (Errand::UpdateCart, Some(pool)) => {
                let pool = pool.tagged(CART_UPDATE);
                let result = if is_clean {
                    within(timeout, clean::update_cart(&pool, run, &arrival)).await
                } else {
                    within(timeout, wasteful::update_cart(&pool, run, &arrival)).await
                };
                self.tally().end(Step::CartUpdate, due.elapsed(), result.as_ref().err());
            }
            (Errand::Quote(call), Some(pool)) => {
                let pool = pool.tagged(PROMOTION_CALC);
                let result = if is_clean {
                    within(timeout + call, clean::quote(&pool, &arrival, call)).await
                } else {
                    within(timeout + call, wasteful::quote(&pool, &arrival, call)).await
                };
                let mut tally = self.tally();
                tally.end(Step::PromotionCalc, due.elapsed(), result.as_ref().err());
                tally.quoted_cents += u64::from(result.unwrap_or(0));
            }
            (_, None) => {}
        }
    }

    async fn buy(&self, buyer: &Arrival, payment: Option<Payment>, due: Instant) -> Outcome {
        let reserved = self.shop.reserve(buyer.number, &buyer.basket).await;
        // "Sold out" is an answer.
        let failure = reserved.as_ref().err().filter(|error| !matches!(error, Failure::SoldOut));
        self.tally().end(Step::Reserve, due.elapsed(), failure);
        let payment = match (reserved, payment) {
            (Ok(()), Some(payment)) => payment,
            (Ok(()), None) => return Outcome::WalkedAway,
            (Err(Failure::SoldOut), _) => return Outcome::SoldOut,
            (Err(_), _) => return Outcome::Failed,
        };
        self.tally().offer(Step::Checkout);
        let result = self.check_out(buyer, payment).await;
        self.tally().end(Step::Checkout, due.elapsed(), result.as_ref().err());
        result.unwrap_or_else(|failure| match failure {
            Failure::Expired => Outcome::Expired,
            _ => Outcome::Failed,
        })
    }

    async fn check_out(&self, buyer: &Arrival, payment: Payment) -> Result<Outcome, Failure> {
        let pool = self.pool.as_ref().map(|pool| pool.tagged(CHECKOUT_COMPLETION));
        let paid = match (pool, self.args.neighbours) {
            (Some(pool), Version::Clean) => clean::check_out(self, &pool, buyer, payment).await?,
            (Some(pool), _) => wasteful::check_out(self, &pool, buyer, payment).await?,
            (None, _) if payment.make().await => {
                self.claim(buyer, || self.shop.claim(buyer.number)).await.map(|()| true)?
            }
            (None, _) => false,
        };
        if paid {
            return Ok(Outcome::Bought);
        }
        match self.shop.release(buyer.number).await {
            // Either way the units are free again.
            Ok(()) | Err(Failure::Expired) => Ok(Outcome::Declined),
            Err(failure) => Err(failure),
        }
    }

    /// Repeats `attempt`, which claims with one key. The units are in doubt from before it is sent
    /// until an answer settles them, so the books also allow for a buyer who is cut off.
    pub(super) async fn claim<F>(
        &self,
        buyer: &Arrival,
        attempt: impl Fn() -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<(), Failure>>,
    {
        self.tally().doubt(&buyer.basket);
        let (mut attempts, mut unanswered) = (0, false);
        let result = loop {
            let result = attempt().await;
            attempts += 1;
            unanswered |= matches!(result, Err(Failure::Unknown(_)));
            match result {
                Err(Failure::Busy(_) | Failure::Unknown(_)) if attempts < CLAIM_ATTEMPTS => {
                    tokio::time::sleep(PAUSE_BEFORE_RETRY * attempts).await;
                }
                _ => break result,
            }
        };
        match result {
            Err(Failure::Busy(cause) | Failure::Rejected(cause) | Failure::Unknown(cause))
                if unanswered =>
            {
                Err(Failure::Unknown(cause))
            }
            // Had an earlier attempt taken effect, this one would not have been told "expired".
            settled => {
                self.tally().settle(&buyer.basket, settled.is_ok());
                settled
            }
        }
    }
}
