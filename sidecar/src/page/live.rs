//! What `/api/page` answers.

use std::cmp::Reverse;

use holdtime_core::tag::Tag;
use holdtime_core::time::{Micros, Window, seconds};
use serde::Serialize;

use super::chart::Chart;
use super::figures::{Figures, Room};
use super::query::Query;
use crate::render::CheckRow;
use crate::render::top::Top;
use crate::summary::Summary;

const ROOM: Room = Room { tags: 200, details: 50, incidents: 100 };
const COLUMNS: usize = 300;
/// So many of the tags that a search finds by name are listed beyond that room.
const FOUND: usize = 20;

/// What a sidecar knows beside the range that was asked for.
pub(crate) struct Live {
    pub top: Top,
    pub budgets: Vec<CheckRow>,
    /// The time of the newest statement or open hold. `None` before the first.
    pub latest: Option<Micros>,
    /// What its memory and its history reach over.
    pub kept: Option<Window>,
}

/// The JSON for a summary of the query's window.
pub(crate) fn data(query: &Query, summary: &Summary, live: &Live) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Page {
        #[serde(flatten)]
        figures: Figures,
        chart: Chart,
        live: serde_json::Value,
    }

    let figures = Figures::of(summary, ROOM, &wanted(query, summary));
    let chart = Chart::of(&summary.bucket, &figures.charted, COLUMNS);
    let live = serde_json::json!({
        "top": live.top,
        "budgets": live.budgets,
        "latest": live.latest.map(seconds),
        "kept": live.kept.map(|it| serde_json::json!({ "since": seconds(it.since), "until": seconds(it.until) })),
    });
    serde_json::to_string(&Page { figures, chart, live })
}

fn wanted(query: &Query, summary: &Summary) -> Vec<Tag> {
    let mut found: Vec<_> = query
        .search
        .iter()
        .flat_map(|search| {
            let tags = summary.bucket.by_tag().into_iter();
            tags.filter(move |(tag, _)| tag.name().to_lowercase().contains(search))
        })
        .collect();
    found.sort_by_key(|(_, totals)| Reverse(totals.hold()));
    let found = found.into_iter().take(FOUND).map(|(tag, _)| tag);
    found.chain(query.tag.as_deref().map(Tag::new)).collect()
}
