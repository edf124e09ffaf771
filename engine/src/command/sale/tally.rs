//! What has happened so far, in a fixed amount of memory.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::failure::Failure;
use super::schedule::{Errand, Pick};

const MAX_MICROS: u64 = 24 * 3600 * 1_000_000;

#[derive(Clone, Copy)]
pub(super) enum Step {
    Reserve,
    Checkout,
    CartUpdate,
    PromotionCalc,
}

impl Step {
    pub(super) const NAMES: [&str; 4] = ["reserve", "checkout", "cart_update", "promotion_calc"];

    pub(super) fn first_of(errand: Errand) -> Self {
        match errand {
            Errand::Buy(_) => Self::Reserve,
            Errand::UpdateCart => Self::CartUpdate,
            Errand::Quote(_) => Self::PromotionCalc,
        }
    }
}

/// How a buyer's visit ended.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Bought,
    Declined,
    WalkedAway,
    SoldOut,
    Expired,
    Failed,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Outcomes {
    pub(super) bought: u64,
    pub(super) declined: u64,
    pub(super) walked_away: u64,
    pub(super) sold_out: u64,
    pub(super) expired: u64,
    pub(super) failed: u64,
}

/// Lengths of time, to three significant digits.
#[derive(Clone)]
pub(super) struct Times(Histogram<u64>);

impl Times {
    fn new() -> Result<Self, String> {
        Histogram::new_with_max(MAX_MICROS, 3).map(Self).map_err(|error| error.to_string())
    }

    pub(super) fn record(&mut self, time: Duration) {
        self.0.saturating_record(time.as_micros().try_into().unwrap_or(MAX_MICROS));
    }

    pub(super) fn clear(&mut self) {
        self.0.reset();
    }

    pub(super) fn seconds_at(&self, quantile: f64) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.value_at_quantile(quantile) as f64 / 1e6)
    }
}

#[derive(Clone)]
pub(super) struct Counts {
    pub(super) offered: u64,
    pub(super) shed: u64,
    pub(super) done: u64,
    pub(super) failed: u64,
    pub(super) first_failure: Option<String>,
    /// From the scheduled arrival. Failures are in it, or an overload would look fast.
    pub(super) latency: Times,
}

/// Units of one item.
#[derive(Clone, Copy, Default)]
pub(super) struct Told {
    pub(super) bought: u64,
    pub(super) in_doubt: u64,
}

pub(super) struct Tally {
    /// By [`Step`].
    pub(super) steps: [Counts; 4],
    pub(super) outcomes: Outcomes,
    /// By product.
    pub(super) told: Vec<Told>,
    pub(super) quoted_cents: u64,
    /// How long after its time each visit began.
    pub(super) lag: Times,
    /// Of reserves since the last line of progress.
    pub(super) recent: Times,
}

impl Tally {
    pub(super) fn new(items: u32) -> Result<Self, String> {
        let times = Times::new()?;
        let counts = |_| Counts {
            offered: 0,
            shed: 0,
            done: 0,
            failed: 0,
            first_failure: None,
            latency: times.clone(),
        };
        Ok(Self {
            steps: std::array::from_fn(counts),
            outcomes: Outcomes::default(),
            told: vec![Told::default(); items as usize],
            quoted_cents: 0,
            lag: times.clone(),
            recent: times,
        })
    }

    pub(super) fn offer(&mut self, step: Step) {
        self.steps[step as usize].offered += 1;
    }

    pub(super) fn shed(&mut self, step: Step) {
        self.steps[step as usize].shed += 1;
    }

    pub(super) fn end(&mut self, step: Step, latency: Duration, failure: Option<&Failure>) {
        let counts = &mut self.steps[step as usize];
        counts.latency.record(latency);
        match failure {
            None => counts.done += 1,
            Some(failure) => {
                counts.failed += 1;
                counts.first_failure.get_or_insert_with(|| failure.to_string());
            }
        }
        if let Step::Reserve = step {
            self.recent.record(latency);
        }
    }

    pub(super) fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Bought => &mut self.outcomes.bought,
            Outcome::Declined => &mut self.outcomes.declined,
            Outcome::WalkedAway => &mut self.outcomes.walked_away,
            Outcome::SoldOut => &mut self.outcomes.sold_out,
            Outcome::Expired => &mut self.outcomes.expired,
            Outcome::Failed => &mut self.outcomes.failed,
        } += 1;
    }

    pub(super) fn doubt(&mut self, basket: &[Pick]) {
        for pick in basket {
            self.told[pick.product as usize].in_doubt += u64::from(pick.quantity);
        }
    }

    pub(super) fn settle(&mut self, basket: &[Pick], bought: bool) {
        for pick in basket {
            let (told, units) = (&mut self.told[pick.product as usize], u64::from(pick.quantity));
            told.in_doubt -= units;
            told.bought += if bought { units } else { 0 };
        }
    }

    pub(super) fn sum(&self, of: impl Fn(&Counts) -> u64) -> u64 {
        self.steps.iter().map(of).sum()
    }
}
