//! Answers the server's questions.

use std::time::Duration;

use holdtime_core::hold::Batch;
use holdtime_core::profile::Profile;
use holdtime_core::time::{Micros, SECOND, Window};

use super::follower::Follower;
use super::gauges;
use crate::budget::Check;
use crate::history::{self, Slice};
use crate::page;
use crate::render::top::Top;
use crate::render::{CheckRow, QualityView, text};
use crate::server::Question;
use crate::summary::Summary;
use crate::top::{self, Present};

/// Budgets and the evidence are judged over this long, so that an alert ends soon after its cause.
const JUDGED: Micros = 300 * SECOND;
/// For so long `top` and the page say that older holds are missing.
const NEWCOMER: Duration = Duration::from_secs(900);

pub(super) fn answer(follower: &mut Follower, question: Question) -> Result<Vec<u8>, String> {
    let json = match question {
        Question::Metrics => return Ok(scrape(follower).into_bytes()),
        Question::History(window) => {
            let (sum, kept) = follower.sum(window, &follower.proxy.present(follower.now()).1);
            return history::answer(sum, kept).map_err(|error| error.to_string());
        }
        Question::Top => {
            let present = follower.proxy.present(follower.now());
            let summary = judged(follower, &present.1);
            serde_json::to_string(&top(follower, &present.0, &summary))
        }
        Question::Page(query) => {
            let (holds, unsettled) = follower.proxy.present(follower.now());
            let latest = follower.sums.recent.latest(&unsettled);
            let (sum, kept) =
                follower.sum(query.window(latest.unwrap_or(follower.now())), &unsettled);
            let judged = judged(follower, &unsettled);
            let budgets = budgets(follower, &judged).iter().map(CheckRow::of).collect();
            let live = page::Live { top: top(follower, &holds, &judged), budgets, latest, kept };
            page::data(&query, &Summary { available: kept, ..summary(follower, sum) }, &live)
        }
    };
    json.map(|json| text::safe_json(&json).into()).map_err(|error| error.to_string())
}

fn scrape(follower: &mut Follower) -> String {
    let (unsettled, has_budget) = (follower.proxy.unsettled(), follower.config.budget.is_some());
    let bucket = follower.sums.recent.totals(judged_period(follower), &unsettled, has_budget);
    let summary = summary(follower, Slice { bucket, profile: Profile::default() });
    follower.sums.metrics.update();
    let (checks, quality) = (budgets(follower, &summary), QualityView::of(&summary));
    let looks_sampled = summary.quality().looks_sampled();
    if !std::mem::replace(&mut follower.looks_sampled, looks_sampled) && looks_sampled {
        tracing::warn!("the log looks sampled or filtered; see `holdtime doctor`");
    }
    follower.state.iter_mut().for_each(|state| _ = state.is_writing());
    let (now, is_withholding) = (follower.now(), follower.is_withholding);
    let scrape = follower.sums.metrics.begin_scrape((!is_withholding).then_some(&unsettled), now);
    let text = scrape.finish(|| gauges::set(follower, &summary, &quality, &checks));
    if let Some(state) = &mut follower.state {
        state.save_served(&follower.sums.metrics.served);
    }
    text
}

/// The last minutes.
fn judged_period(follower: &Follower) -> Window {
    Window::new(follower.now() - JUDGED, follower.now() + JUDGED)
}

fn judged(follower: &mut Follower, unsettled: &[Batch]) -> Summary {
    let period = judged_period(follower);
    let sum = follower.sums.recent.sum(period, unsettled);
    summary(follower, sum)
}

fn summary(follower: &Follower, Slice { bucket, profile }: Slice) -> Summary {
    let parse = &follower.config.options.parse;
    Summary { by: parse.by, tag_keys: parse.tag_keys.clone(), ..Summary::new(bucket, profile) }
}

fn budgets(follower: &Follower, summary: &Summary) -> Vec<Check> {
    let Some(budget) = &follower.config.budget else { return Vec::new() };
    budget.watch(summary, |name| follower.sums.metrics.has_seen(name))
}

fn top(follower: &Follower, holds: &[holdtime_core::hold::OpenHold], summary: &Summary) -> Top {
    let lag = follower.logs.as_ref().map_or(0, |logs| logs.lag());
    let present = Present { now: follower.now(), holds, summary, lag, gone: follower.gone() };
    let mut top = top::of_open_holds(present);
    if let Some(admin) =
        follower.admin.as_ref().filter(|admin| admin.is_up() && !admin.is_other_proxy)
    {
        top::add_snapshots(&mut top, admin.snapshots.values(), &admin.reader);
    }
    let is_blind = follower.logs.as_ref().is_some_and(|logs| !logs.survey.has_events_log());
    let is_new =
        follower.began_at_end && follower.admin.is_none() && follower.started.elapsed() < NEWCOMER;
    let warnings = [
        follower.config.demo.as_ref().map(|_| super::demo::NOTICE.into()),
        is_new.then(|| {
            format!(
                "The sidecar started {} ago, at the log's end. Holds that were open then are missing; \
                 --admin shows them, and --from-start reads back.",
                text::duration(follower.started.elapsed().as_secs_f64()),
            )
        }),
        is_blind.then(|| "There is no events log to follow. See `holdtime doctor`.".into()),
        follower.admin.as_ref().and_then(|admin| admin.failure.clone()).filter(|_| top.gone.is_none()),
    ];
    top.warnings.splice(0..0, warnings.into_iter().flatten());
    top
}
