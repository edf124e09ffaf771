//! Who arrives when, and what they will do. It follows from the seed alone, never from answers.

use std::time::Duration;

use fastrand::Rng;

use super::args::{Args, PRODUCTS};

pub(super) const MAX_BASKET: usize = 6;
/// Buyers, cart updates and promotion quotes each come at the given rate.
const STREAMS: u8 = 3;
const LOYALTY_CALL: Duration = Duration::from_millis(40);

pub(super) struct Arrival {
    /// After the start.
    pub(super) at: Duration,
    pub(super) number: u64,
    pub(super) basket: Vec<Pick>,
    pub(super) errand: Errand,
}

/// A basket has each product once.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub(super) product: u32,
    pub(super) quantity: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Errand {
    /// With no payment, the buyer reserves and walks away.
    Buy(Option<Payment>),
    UpdateCart,
    /// With the time that the loyalty service takes.
    Quote(Duration),
}

#[derive(Clone, Copy)]
pub(super) struct Payment {
    pub(super) takes: Duration,
    pub(super) succeeds: bool,
}

impl Payment {
    /// Stands for the call to the provider.
    pub(super) async fn make(self) -> bool {
        tokio::time::sleep(self.takes).await;
        self.succeeds
    }
}

/// A Poisson process.
pub(super) struct Schedule {
    random: Rng,
    per_second: f64,
    end: Duration,
    items: u32,
    payment: Duration,
    now: Duration,
    arrived: u64,
}

impl Schedule {
    pub(super) fn new(args: &Args) -> Self {
        Self {
            random: Rng::with_seed(args.seed),
            per_second: args.rate * f64::from(STREAMS),
            end: args.duration,
            items: args.items,
            payment: args.payment,
            now: Duration::ZERO,
            arrived: 0,
        }
    }

    fn around(&mut self, mean: Duration) -> Duration {
        mean.mul_f64(0.5 + self.random.f64())
    }

    fn basket(&mut self, products: impl IntoIterator<Item = u32>) -> Vec<Pick> {
        let mut products: Vec<_> = products.into_iter().collect();
        products.sort_unstable();
        products.dedup();
        let pick = |product| Pick { product, quantity: 1 + u32::from(self.random.u8(..5) == 0) };
        products.into_iter().map(pick).collect()
    }

    /// Of ten buyers eight pay, one is declined and one walks away.
    fn buyer(&mut self) -> (Vec<Pick>, Errand) {
        let first = if self.random.bool() { 0 } else { self.random.u32(..self.items) };
        let second = (self.random.u8(..4) == 0).then(|| self.random.u32(..self.items));
        let (fate, takes) = (self.random.u8(..10), self.around(self.payment));
        let payment = (fate > 0).then_some(Payment { takes, succeeds: fate > 1 });
        (self.basket([first].into_iter().chain(second)), Errand::Buy(payment))
    }

    fn browsed(&mut self) -> Vec<Pick> {
        let size = self.random.usize(2..=MAX_BASKET);
        let products: Vec<_> = (0..size).map(|_| self.random.u32(..PRODUCTS)).collect();
        self.basket(products)
    }
}

impl Iterator for Schedule {
    type Item = Arrival;

    fn next(&mut self) -> Option<Arrival> {
        let gap = (1.0 - self.random.f64()).ln().abs() / self.per_second;
        self.now += Duration::from_secs_f64(gap);
        if self.now >= self.end {
            return None;
        }
        let (basket, errand) = match self.random.u8(..STREAMS) {
            0 => self.buyer(),
            1 => (self.browsed(), Errand::UpdateCart),
            _ => (self.browsed(), Errand::Quote(self.around(LOYALTY_CALL))),
        };
        self.arrived += 1;
        Some(Arrival { at: self.now, number: self.arrived, basket, errand })
    }
}
