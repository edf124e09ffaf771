//! The figures of a comparison, which are part of the JSON format of `diff`.

use std::collections::BTreeMap;

use holdtime_core::parse::GroupBy;
use holdtime_core::quality;
use serde::Serialize;

use super::run::{Run, TagFigures};
use super::verdict::{self, Pair, Verdict};

#[derive(Serialize)]
pub(crate) struct Comparison {
    pub by: GroupBy,
    pub threshold: f64,
    pub before: Side,
    pub after: Side,
    /// Of the typical tag's holds per second.
    pub load_change: Option<f64>,
    /// Of the later report's untagged time, what the tags with the verdict `moved` have lost.
    pub moved_to_untagged_seconds: f64,
    pub tags: Vec<Change>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Side {
    pub source: String,
    pub duration_seconds: f64,
    /// On its evidence. A saved report may lack it.
    #[serde(rename = "quality")]
    pub verdict: Option<quality::Verdict>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Figures {
    pub holds: u64,
    pub hold_seconds: f64,
    pub seconds_per_hold: Option<f64>,
    pub mean_connections: f64,
    pub waiting_seconds: f64,
    pub pool_timeouts: u64,
    /// Unknown for a saved report that lacks them.
    pub writer_reads: Option<u64>,
    pub writer_transactions: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct Change {
    pub tag: String,
    pub verdict: Verdict,
    pub before: Option<Figures>,
    pub after: Option<Figures>,
    /// As fractions: -0.9 is down 90%.
    pub per_hold_change: Option<f64>,
    pub hold_change: Option<f64>,
    pub mean_connections_change: Option<f64>,
}

pub(crate) fn change(before: f64, after: f64) -> Option<f64> {
    (before > 0.0).then(|| round(after / before - 1.0))
}

fn round(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

impl Comparison {
    /// Each report comes with the name of its source.
    pub fn new(before: (String, Run), after: (String, Run), threshold: f64) -> Self {
        let ((first_name, first), (second_name, second)) = (before, after);
        let mut pairs = BTreeMap::<&str, Pair<'_>>::new();
        for row in first.tags.iter().filter(|row| row.has_held()) {
            pairs.entry(&row.tag).or_default().before = Some(row);
        }
        for row in second.tags.iter().filter(|row| row.has_held()) {
            pairs.entry(&row.tag).or_default().after = Some(row);
        }
        let growth = verdict::growth(&pairs);
        let moved = verdict::moved_to_untagged(&pairs, growth.unwrap_or(1.0), threshold);

        let change_of = |(&tag, pair): (&&str, &Pair<'_>)| {
            let before = pair.before.map(|row| Figures::of([row], first.duration_seconds));
            let after = pair.after.map(|row| Figures::of([row], second.duration_seconds));
            let of = |figure: fn(Figures) -> Option<f64>| {
                change(before.and_then(figure)?, after.and_then(figure)?)
            };
            let mut change = Change {
                tag: tag.into(),
                verdict: Verdict::Moved,
                per_hold_change: of(|figures| figures.seconds_per_hold),
                hold_change: of(|figures| Some(figures.hold_seconds)),
                mean_connections_change: of(|figures| Some(figures.mean_connections)),
                before,
                after,
            };
            if !moved.contains_key(tag) {
                let total = change.mean_connections_change.unwrap_or(0.0);
                change.verdict = verdict::of(*pair, total, growth.unwrap_or(1.0), threshold);
            }
            change
        };
        let mut tags: Vec<_> = pairs.iter().map(change_of).collect();
        let held = |side: Option<Figures>| side.map_or(0.0, |figures| figures.mean_connections);
        let weight = |change: &Change| held(change.before).max(held(change.after));
        tags.sort_by(|a, b| weight(b).total_cmp(&weight(a)));

        let warnings =
            [("Before", &first), ("After", &second)].into_iter().flat_map(|(side, it)| {
                it.warnings.iter().map(move |warning| format!("{side}: {warning}"))
            });
        let side = |source, report: &Run| Side {
            source,
            duration_seconds: report.duration_seconds,
            verdict: report.quality.as_ref().map(|it| it.verdict),
            figures: Figures::of(&report.tags, report.duration_seconds),
        };
        let per_second = |growth| change(second.duration_seconds, growth * first.duration_seconds);
        Self {
            by: first.by,
            threshold,
            load_change: growth.and_then(per_second),
            moved_to_untagged_seconds: round(moved.values().fold(0.0, |sum, time| sum + time)),
            tags,
            warnings: warnings.collect(),
            before: side(first_name, &first),
            after: side(second_name, &second),
        }
    }
}

impl Figures {
    fn of<'a>(rows: impl IntoIterator<Item = &'a TagFigures> + Clone, duration: f64) -> Self {
        let rows = || rows.clone().into_iter();
        let count = |of: fn(&TagFigures) -> Option<u64>| {
            rows().try_fold(0u64, |sum, row| Some(sum.saturating_add(of(row)?)))
        };
        let holds = count(|row| Some(row.holds)).unwrap_or(0);
        let hold_seconds = rows().fold(0.0, |sum, row| sum + row.hold_seconds);
        Self {
            holds,
            hold_seconds: round(hold_seconds),
            seconds_per_hold: (holds > 0)
                .then(|| (round(hold_seconds) / holds as f64 * 1e9).round() / 1e9),
            mean_connections: if duration > 0.0 { round(hold_seconds / duration) } else { 0.0 },
            waiting_seconds: round(rows().fold(0.0, |sum, row| sum + row.waiting_seconds)),
            pool_timeouts: count(|row| Some(row.pool_timeouts)).unwrap_or(0),
            writer_reads: count(|row| row.writer_reads),
            writer_transactions: count(|row| row.writer_transactions),
        }
    }
}
