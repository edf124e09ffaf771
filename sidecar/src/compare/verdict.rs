//! Tells a change in the code from one in the load, from noise, and from a tag that was lost.

use std::collections::BTreeMap;

use holdtime_core::tag::UNTAGGED;
use serde::Serialize;

use super::run::TagFigures;

/// A smaller change of a hold is within what a network or a busy host makes, in seconds.
const LEAST_CHANGE: f64 = 0.000_25;
/// From the median to the 99th percentile of a normal distribution, in standard deviations.
const P50_TO_P99: f64 = 2.33;
const STANDARD_ERRORS: f64 = 2.0;
/// Fewer holds than this do not show how much they vary.
const ENOUGH_HOLDS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Worse,
    Better,
    /// Its holds are no longer, but more than the load explains, as with retries.
    Busier,
    /// What has changed is how much traffic there is.
    Load,
    /// Beyond the threshold, but its holds are too few, too varied or too short to tell.
    Noise,
    Same,
    New,
    Gone,
    /// Its time is now untagged.
    Moved,
}

/// One tag in both reports.
#[derive(Clone, Copy, Default)]
pub(super) struct Pair<'a> {
    pub before: Option<&'a TagFigures>,
    pub after: Option<&'a TagFigures>,
}

/// `total` is the change of its mean connections, and `growth` that of the typical tag's holds.
pub(super) fn of(pair: Pair<'_>, total: f64, growth: f64, threshold: f64) -> Verdict {
    let Some(before) = pair.before else { return Verdict::New };
    let Some(after) = pair.after else { return Verdict::Gone };
    let [earlier, later] = [before, after].map(|row| row.holds.max(1) as f64);
    let difference = after.hold_seconds / later - before.hold_seconds / earlier;
    let is_beyond = |value: f64, expected: f64| value > expected * (1.0 + threshold);
    // Arrivals vary by about the square root of their number.
    let is_busier = is_beyond(later, earlier * growth)
        && later - earlier * growth
            > 2.0 * STANDARD_ERRORS * (later + earlier * growth * growth).sqrt()
        && is_beyond(after.hold_seconds, before.hold_seconds * growth)
        && total > threshold;
    if difference.abs() <= threshold * before.hold_seconds / earlier
        || (is_busier && difference < 0.0)
    {
        return match total.abs() > threshold {
            _ if is_busier => Verdict::Busier,
            true => Verdict::Load,
            false => Verdict::Same,
        };
    }
    // By the narrower of the two, or a new tail of slow holds would be its own excuse.
    let error = spread(before).min(spread(after)) * (1.0 / earlier + 1.0 / later).sqrt();
    // A pin lasts until the client's next statements, so it is the shorter the busier the client.
    let is_pinned = |row: &TagFigures| row.pinned_seconds * 2.0 > row.hold_seconds;
    if is_pinned(before) && is_pinned(after) && total * difference.signum() <= threshold {
        Verdict::Load
    } else if difference.abs() < LEAST_CHANGE.max(STANDARD_ERRORS * error) {
        Verdict::Noise
    } else if difference > 0.0 {
        Verdict::Worse
    } else {
        Verdict::Better
    }
}

/// An estimate of the standard deviation of its holds.
fn spread(row: &TagFigures) -> f64 {
    let seen = (row.hold_p99_seconds - row.hold_p50_seconds).abs() / P50_TO_P99;
    if row.holds < ENOUGH_HOLDS { seen.max(row.hold_p50_seconds) } else { seen }
}

/// By what factor the typical tag's holds have become more.
pub(super) fn growth(pairs: &BTreeMap<&str, Pair<'_>>) -> Option<f64> {
    let holds = |row: Option<&TagFigures>| row.map_or(0.0, |row| row.holds as f64);
    let tagged = pairs.iter().filter(|(tag, _)| **tag != UNTAGGED).map(|(_, pair)| pair);
    let factors = tagged.map(|pair| holds(pair.after) / holds(pair.before));
    let mut factors: Vec<f64> = factors.filter(|factor| factor.is_normal()).collect();
    factors.sort_by(f64::total_cmp);
    if factors.len() >= 3 {
        return Some((factors[(factors.len() - 1) / 2] + factors[factors.len() / 2]) / 2.0);
    }
    let before: f64 = pairs.values().map(|pair| holds(pair.before)).sum();
    let after: f64 = pairs.values().map(|pair| holds(pair.after)).sum();
    Some(after / before).filter(|factor| factor.is_normal())
}

/// The tags that have lost holds which `untagged` has gained, each with their time. `untagged` is
/// among them, with none, if that is most of what it has gained.
pub(super) fn moved_to_untagged<'a>(
    pairs: &BTreeMap<&'a str, Pair<'_>>,
    growth: f64,
    threshold: f64,
) -> BTreeMap<&'a str, f64> {
    // What is missing of its time and of its holds, given the load, and what was expected of each.
    let shortfalls = |pair: &Pair<'_>| {
        let figures: [fn(&TagFigures) -> f64; 2] = [|row| row.hold_seconds, |row| row.holds as f64];
        figures.map(|figure| {
            let expected = pair.before.map_or(0.0, figure) * growth;
            (expected - pair.after.map_or(0.0, figure), expected)
        })
    };
    let mut moved = BTreeMap::new();
    let Some([(time, expected), (holds, _)]) = pairs.get(UNTAGGED).map(shortfalls) else {
        return moved;
    };
    let (gained, mut spare_time, mut spare_holds) = (-time, -time, -holds);
    if gained <= threshold * expected {
        return moved;
    }
    let tagged = pairs.iter().filter(|(tag, _)| **tag != UNTAGGED);
    let mut losers: Vec<_> = tagged.map(|(tag, pair)| (*tag, shortfalls(pair))).collect();
    losers.retain(|(_, both)| both.iter().all(|(lost, expected)| *lost > threshold * expected));
    losers.sort_by(|a, b| b.1[0].0.total_cmp(&a.1[0].0));
    for (tag, [(time, _), (holds, _)]) in losers {
        if spare_time >= time / 2.0 && spare_holds >= holds / 2.0 {
            moved.insert(tag, time.min(spare_time));
            (spare_time, spare_holds) = (spare_time - time, spare_holds - holds);
        }
    }
    moved.extend((spare_time <= gained / 2.0).then_some((UNTAGGED, 0.0)));
    moved
}
