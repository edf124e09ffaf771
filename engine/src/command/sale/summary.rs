//! The result of a sale. This is also its JSON.

use serde::Serialize;

use super::args::Version;
use super::books::{Books, Item};
use super::drive::Span;
use super::duration::time;
use super::state::Sale;
use super::tally::{Counts, Outcomes, Step, Times};
use crate::inventory::{Audit, ShopId};

/// Timers and a busy scheduler account for less.
const NOTABLE_LAG_SECONDS: f64 = 0.05;

#[derive(Serialize)]
pub(super) struct Summary {
    pub(super) run: u64,
    pub(super) shop: ShopId,
    pub(super) seed: u64,
    pub(super) neighbours: Version,
    pub(super) interrupted: bool,
    pub(super) duration_seconds: f64,
    pub(super) elapsed_seconds: f64,
    pub(super) buyers: Buyers,
    pub(super) steps: Vec<Figures>,
    pub(super) quoted_cents: u64,
    pub(super) lag_seconds: Percentiles,
    pub(super) items: Option<Vec<Item>>,
    pub(super) audit: Option<Audit>,
    pub(super) warnings: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Buyers {
    pub(super) offered: u64,
    #[serde(flatten)]
    pub(super) outcomes: Outcomes,
    pub(super) shed: u64,
    pub(super) unfinished: u64,
    pub(super) bought_per_second: f64,
}

#[derive(Serialize)]
pub(super) struct Figures {
    pub(super) step: &'static str,
    pub(super) offered: u64,
    pub(super) done: u64,
    pub(super) failed: u64,
    pub(super) shed: u64,
    pub(super) unfinished: u64,
    pub(super) offered_per_second: f64,
    pub(super) achieved_per_second: f64,
    pub(super) latency_seconds: Percentiles,
    pub(super) first_failure: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Percentiles {
    pub(super) p50: Option<f64>,
    pub(super) p90: Option<f64>,
    pub(super) p99: Option<f64>,
    pub(super) p999: Option<f64>,
    pub(super) max: Option<f64>,
}

impl Percentiles {
    fn of(times: &Times) -> Self {
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0].map(|q| times.seconds_at(q));
        Self { p50, p90, p99, p999, max }
    }
}

impl Figures {
    fn of(step: &'static str, counts: &Counts, span: &Span) -> Self {
        let &Counts { offered, shed, done, failed, .. } = counts;
        Self {
            step,
            offered,
            done,
            failed,
            shed,
            unfinished: offered - done - failed - shed,
            offered_per_second: offered as f64 / span.open.as_secs_f64(),
            achieved_per_second: done as f64 / span.elapsed.as_secs_f64(),
            latency_seconds: Percentiles::of(&counts.latency),
            first_failure: counts.first_failure.clone(),
        }
    }
}

impl Summary {
    pub(super) fn of(sale: &Sale, span: &Span, books: Books) -> Self {
        let tally = sale.tally();
        let mut steps: Vec<_> = (Step::NAMES.into_iter().zip(&tally.steps))
            .map(|(name, counts)| Figures::of(name, counts, span))
            .collect();
        let [reserve, checkout] = [Step::Reserve, Step::Checkout].map(|step| &steps[step as usize]);
        let buyers = Buyers {
            offered: reserve.offered,
            outcomes: tally.outcomes,
            shed: reserve.shed,
            unfinished: reserve.unfinished + checkout.unfinished,
            bought_per_second: tally.outcomes.bought as f64 / span.elapsed.as_secs_f64(),
        };
        if sale.pool.is_none() {
            steps.truncate(Step::CartUpdate as usize);
        }
        let lag_seconds = Percentiles::of(&tally.lag);
        let mut warnings = warnings(&steps, &lag_seconds, sale.args.max_in_flight);
        warnings.extend(books.warnings);
        Self {
            run: sale.shop.run,
            shop: sale.shop.id,
            seed: sale.args.seed,
            neighbours: sale.args.neighbours,
            interrupted: span.interrupted,
            duration_seconds: span.open.as_secs_f64(),
            elapsed_seconds: span.elapsed.as_secs_f64(),
            buyers,
            steps,
            quoted_cents: tally.quoted_cents,
            lag_seconds,
            items: books.items,
            audit: books.audit,
            warnings,
        }
    }
}

fn warnings(steps: &[Figures], lag: &Percentiles, max_in_flight: u32) -> Vec<String> {
    let sum = |of: fn(&Figures) -> u64| steps.iter().map(of).sum::<u64>();
    let (shed, unfinished) = (sum(|step| step.shed), sum(|step| step.unfinished));
    let mut warnings = Vec::new();
    if shed > 0 {
        warnings.push(format!(
            "{shed} arrivals were shed at --max-in-flight {max_in_flight}. They have no latency, \
             so the percentiles are too good."
        ));
    }
    if unfinished > 0 {
        warnings.push(format!("{unfinished} visits were cut off, and have no latency."));
    }
    if lag.p99.is_some_and(|p99| p99 > NOTABLE_LAG_SECONDS) {
        warnings.push(format!(
            "The generator could not keep up: 1% of visits began {} late or more. Latency \
             includes that.",
            time(lag.p99)
        ));
    }
    for Figures { step, failed, first_failure, .. } in steps {
        if let Some(cause) = first_failure {
            warnings.push(format!("{failed} of {step} failed. The first: {cause}."));
        }
    }
    warnings
}
