//! What a comparison needs of one side: from a summary, or from a saved report of any release.

use std::collections::{BTreeMap, HashSet};

use holdtime_core::findings::writers;
use holdtime_core::parse::GroupBy;
use holdtime_core::quality;
use holdtime_core::time::seconds;
use serde::Deserialize;

use crate::summary::Summary;

#[derive(Deserialize)]
pub(crate) struct Run {
    pub by: GroupBy,
    pub duration_seconds: f64,
    pub(super) tags: Vec<TagFigures>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub(super) quality: Option<Evidence>,
}

#[derive(Deserialize)]
pub(super) struct Evidence {
    pub verdict: quality::Verdict,
}

#[derive(Deserialize)]
pub(super) struct TagFigures {
    pub tag: String,
    pub holds: u64,
    pub hold_seconds: f64,
    pub pinned_seconds: f64,
    pub hold_p50_seconds: f64,
    pub hold_p99_seconds: f64,
    pub waiting_seconds: f64,
    pub pool_timeouts: u64,
    pub writer_reads: Option<u64>,
    pub writer_transactions: Option<u64>,
}

#[derive(Deserialize)]
struct Version {
    format_version: Option<u64>,
}

impl Run {
    pub fn of(summary: &Summary, warnings: Vec<String>) -> Self {
        let (bucket, writers) = (&summary.bucket, writers(&summary.bucket));
        let mut on_writer = BTreeMap::<_, (u64, u64)>::new();
        for ((tag, pool), account) in &bucket.accounts {
            let (sum, totals) = (on_writer.entry(tag).or_default(), &account.totals);
            if writers.contains(&pool.hostgroup) {
                *sum = (sum.0 + totals.reads, sum.1 + totals.transactions.iter().sum::<u64>());
            }
        }
        let tags = bucket.by_tag().into_iter().map(|(tag, totals)| {
            let lengths = bucket.lengths.get(&tag).cloned().unwrap_or_default();
            TagFigures {
                tag: tag.name().into(),
                holds: lengths.count,
                hold_seconds: seconds(totals.hold()),
                pinned_seconds: seconds(totals.pinned_total()),
                hold_p50_seconds: seconds(lengths.percentile(50)),
                hold_p99_seconds: seconds(lengths.percentile(99)),
                waiting_seconds: seconds(totals.waiting),
                pool_timeouts: totals.pool_timeouts,
                writer_reads: Some(on_writer[&tag].0),
                writer_transactions: Some(on_writer[&tag].1),
            }
        });
        Self {
            by: summary.by,
            duration_seconds: seconds(bucket.covered.duration()),
            tags: tags.collect(),
            warnings,
            quality: Some(Evidence { verdict: summary.quality().verdict }),
        }
    }

    /// Whether a file that begins so is a report. In a log these quotes would be escaped.
    pub fn is_saved_report(head: &str) -> bool {
        let has = |key: &str| head.contains(key);
        ["\"format_version\"", "\"hold_seconds\"", "\"duration_seconds\""].into_iter().any(has)
            && !has("\"thread_id\"")
    }

    pub fn is_empty(&self) -> bool {
        !self.tags.iter().any(TagFigures::has_held)
    }

    pub fn parse(json: &str) -> Result<Self, String> {
        let unusable =
            |error| format!("it is not a whole report of `holdtime report --format json`: {error}");
        let Version { format_version } = serde_json::from_str(json).map_err(unusable)?;
        if let Some(version @ 2..) = format_version {
            return Err(format!("its format is version {version}, which needs a later holdtime"));
        }
        let saved: Self = serde_json::from_str(json).map_err(unusable)?;
        let mut tags = HashSet::new();
        if let Some(row) = saved.tags.iter().find(|row| !tags.insert(&row.tag)) {
            return Err(format!("it has the tag \"{}\" twice", row.tag));
        }
        let times = saved.tags.iter().flat_map(|row| {
            [
                row.hold_seconds,
                row.pinned_seconds,
                row.hold_p50_seconds,
                row.hold_p99_seconds,
                row.waiting_seconds,
            ]
        });
        match times.chain([saved.duration_seconds]).find(|time| !(0.0..1e15).contains(time)) {
            Some(time) => Err(format!("it has an impossible time, {time:e} seconds")),
            None => Ok(saved),
        }
    }
}

impl TagFigures {
    /// A tag that only timed out has a row too.
    pub fn has_held(&self) -> bool {
        self.holds > 0 || self.hold_seconds > 0.0
    }
}
