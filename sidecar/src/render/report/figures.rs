//! The report's fields, which are its JSON format. That only ever grows.

use holdtime_core::findings::{self, SetupPin};
use holdtime_core::parse::GroupBy;
use holdtime_core::time::{Micros, Window, seconds};
use serde::Serialize;

use super::opening;
use super::pools::{FullPool, PoolRow};
use super::tags::{Reservations, Row};
use crate::render::findings::{ChainView, FindingView, HintView};
use crate::render::quality::QualityView;
use crate::render::terms::statement_text;
use crate::render::text::ratio;
use crate::summary::Summary;
use crate::time::timestamp;

const CHAINS_KEPT: usize = 100;

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub format_version: u32,
    pub summary: String,
    /// Whom the opening sentence is about.
    #[serde(skip)]
    pub summary_tag: Option<String>,
    pub by: &'static str,
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    pub proxies: usize,
    pub events: u64,
    pub events_read: u64,
    pub skipped_records: u64,
    pub hold_seconds: f64,
    pub mean_connections: f64,
    pub waiting_seconds: f64,
    pub blocked_seconds: f64,
    pub quality: QualityView,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub tags: Vec<Row>,
    pub without_setup_pin: Option<WithoutSetupPin>,
    pub pools: Vec<PoolRow>,
    pub reservations: Option<Reservations>,
    pub faults: Vec<FaultRow>,
    pub findings: Vec<FindingView>,
    pub hints: Vec<HintView>,
    pub lock_chains: Vec<ChainView>,
    /// These two are of all full periods, also those that are not listed.
    pub full_periods: usize,
    pub full_seconds: f64,
    pub full_pools: Vec<FullPool>,
}

/// The ranking as it would be if a driver's set-up statement did not pin.
#[derive(Debug, Serialize)]
pub(crate) struct WithoutSetupPin {
    pub statement: String,
    pub cause: &'static str,
    pub hold_seconds: f64,
    pub mean_connections: f64,
    pub tags: Vec<UnpinnedRow>,
}

#[derive(Debug, Serialize)]
pub(crate) struct UnpinnedRow {
    pub tag: String,
    pub hold_seconds: f64,
    pub share: f64,
    pub mean_connections: f64,
}

#[derive(Debug, Serialize)]
pub(crate) struct FaultRow {
    pub kind: &'static str,
    pub count: u64,
    pub bytes: u64,
    pub seconds: f64,
    pub first: Vec<Place>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Place {
    pub file: String,
    pub offset: u64,
}

impl Report {
    pub fn of(summary: &Summary) -> Self {
        let bucket = &summary.bucket;
        let (found, mut quality) =
            (findings::of(bucket, &summary.profile), QualityView::of(summary));
        if found.setup_pin.is_some() {
            // The untagged time is the driver's, and no other tag key would help.
            quality.reasons.retain(|reason| reason.kind != "mostly_untagged");
        }
        let (hold, duration) = (bucket.hold(), bucket.covered.duration());
        let extent = bucket.covered.extent().or(summary.available).unwrap_or(Window::new(0, 0));
        let (pools, full) = (PoolRow::all(bucket), bucket.full_periods());
        let tags = Row::all(bucket, pools.iter().map(|pool| pool.peak_connections).sum());
        let (sentence, summary_tag) = opening::sentence(summary, &found, tags.first());
        let totals = || bucket.accounts.values().map(|account| &account.totals);
        let faults = bucket.evidence.faults.iter().map(|(fault, found)| FaultRow {
            kind: fault.name(),
            count: found.count,
            bytes: found.bytes,
            seconds: seconds(found.time),
            first: found
                .first
                .iter()
                .cloned()
                .map(|(file, offset)| Place { file, offset })
                .collect(),
        });
        let chains = found.lock_chains.iter().take(CHAINS_KEPT);
        Self {
            format_version: 1,
            summary: sentence,
            summary_tag,
            by: opening::name_of(summary.by),
            start: timestamp(extent.since).to_string(),
            end: timestamp(extent.until).to_string(),
            duration_seconds: seconds(duration),
            proxies: bucket.covered.0.len(),
            events: bucket.evidence.counts.selected_events,
            events_read: bucket.evidence.counts.events,
            skipped_records: bucket.evidence.skipped_records(),
            hold_seconds: seconds(hold),
            mean_connections: ratio(hold, duration),
            waiting_seconds: seconds(totals().map(|it| it.waiting).sum()),
            blocked_seconds: seconds(totals().map(|it| it.blocked).sum()),
            warnings: quality.warnings(),
            notes: quality.notes(),
            quality,
            tags,
            without_setup_pin: found.setup_pin.as_ref().map(|it| WithoutSetupPin::of(it, duration)),
            pools,
            reservations: Reservations::of(bucket).filter(|_| summary.by == GroupBy::Tag),
            faults: faults.collect(),
            findings: found.findings.iter().map(|it| FindingView::of(it, bucket)).collect(),
            hints: found.hints.iter().map(HintView::of).collect(),
            lock_chains: chains.map(|it| ChainView::of(it, bucket)).collect(),
            full_periods: full.len(),
            full_seconds: seconds(full.iter().map(|period| period.full).sum()),
            full_pools: FullPool::worst(full, bucket),
        }
    }
}

impl WithoutSetupPin {
    fn of(pin: &SetupPin, duration: Micros) -> Self {
        let hold = pin.without.iter().map(|(_, time)| time).sum();
        let tags = pin.without.iter().map(|(tag, time)| UnpinnedRow {
            tag: tag.name().into(),
            hold_seconds: seconds(*time),
            share: ratio(*time, hold),
            mean_connections: ratio(*time, duration),
        });
        Self {
            statement: statement_text(&pin.sql, None),
            cause: pin.cause.name(),
            hold_seconds: seconds(hold),
            mean_connections: ratio(hold, duration),
            tags: tags.collect(),
        }
    }
}
