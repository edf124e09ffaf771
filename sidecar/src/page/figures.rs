//! All that the page says about one range of time, but for its chart.

use holdtime_core::dialect::Side;
use holdtime_core::tag::Tag;
use holdtime_core::time::seconds;
use serde::Serialize;

use super::full::full_times;
use crate::render::{Details, Report};
use crate::summary::Summary;

/// As many as the page has colours.
const TAGS_CHARTED: usize = 9;
/// Of each tag's gaps, transactions and statements.
const ENTRIES: usize = 5;

/// How much is listed.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// Rows of the ranking.
    pub tags: usize,
    /// The tags whose panel has timelines. Those with a finding have too.
    pub details: usize,
    /// Full periods, and lock chains.
    pub incidents: usize,
}

/// The sums here are taken before any list is cut.
#[derive(Serialize)]
pub(super) struct Figures {
    /// What was observed of the range, in Unix seconds.
    since: f64,
    until: f64,
    /// The tag that the report's first sentence is about.
    subject: Option<String>,
    /// The tags that have a series of their own in the chart, in the order of the ranking.
    pub charted: Vec<String>,
    /// Those that are not in the report's list.
    more_tags: usize,
    pool_timeouts: u64,
    fullest: Option<Fullest>,
    report: Report,
    details: Vec<Detailed>,
}

/// The hostgroup that was full for longest. Several can be at once, so their times do not add up.
#[derive(Serialize)]
struct Fullest {
    side: Side,
    hostgroup: Option<u32>,
    seconds: f64,
}

#[derive(Serialize)]
struct Detailed {
    tag: String,
    #[serde(flatten)]
    details: Details,
}

impl Figures {
    /// The tags that are `wanted` come first for the room, however little they hold.
    pub fn of(summary: &Summary, room: Room, wanted: &[Tag]) -> Self {
        let (bucket, mut report) = (&summary.bucket, Report::of(summary));
        let pool_timeouts = report.tags.iter().map(|row| row.pool_timeouts).sum();
        let (charted, all_tags) = (charted(&report), report.tags.len());

        let mut featured = wanted.to_vec();
        featured.extend(report.findings.iter().map(|finding| Tag::new(&finding.tag)));
        featured.extend(charted.iter().map(|tag| Tag::new(tag)));
        let mut places = 0..;
        report.tags.retain(|row| {
            places.next() < Some(room.tags) || featured.iter().any(|it| it.name() == row.tag)
        });
        let leading = report.tags.iter().take(room.details).map(|row| Tag::new(&row.tag));
        let mut detailed: Vec<_> = featured.into_iter().chain(leading).collect();
        detailed.sort();
        detailed.dedup();
        let details = detailed.iter().map(|tag| Detailed {
            tag: tag.name().into(),
            details: Details::of(summary, tag, ENTRIES),
        });
        report.full_pools.sort_by(|a, b| b.waiting_seconds.total_cmp(&a.waiting_seconds));
        report.full_pools.truncate(room.incidents);
        report.lock_chains.truncate(room.incidents);

        let fullest = full_times(bucket).into_iter().max_by_key(|(_, times)| times.total());
        let asked = Some(bucket.period).filter(|it| it.since >= 0 && it.until <= super::LAST_TIME);
        let period = bucket.covered.extent().or(asked);
        Self {
            since: period.map_or(0.0, |it| seconds(it.since)),
            until: period.map_or(0.0, |it| seconds(it.until)),
            subject: report.summary_tag.clone(),
            charted,
            more_tags: all_tags - report.tags.len(),
            pool_timeouts,
            fullest: fullest.map(|(hostgroup, times)| Fullest {
                side: hostgroup.side,
                hostgroup: hostgroup.id,
                seconds: seconds(times.total()),
            }),
            details: details.collect(),
            report,
        }
    }
}

/// The top blocker and the two top waiters, who may hold little, and then the top holders.
fn charted(report: &Report) -> Vec<String> {
    let leading = |most, time: &dyn Fn(usize) -> f64| {
        let mut places: Vec<_> = (0..report.tags.len()).filter(|it| time(*it) > 0.0).collect();
        places.sort_by(|a, b| time(*b).total_cmp(&time(*a)));
        places.into_iter().take(most)
    };
    let candidates = leading(1, &|it| report.tags[it].blocking_seconds)
        .chain(leading(2, &|it| report.tags[it].waiting_seconds))
        .chain(0..report.tags.len());
    let mut places = std::collections::BTreeSet::new();
    for place in candidates {
        if places.len() < TAGS_CHARTED {
            places.insert(place);
        }
    }
    places.into_iter().map(|place| report.tags[place].tag.clone()).collect()
}
