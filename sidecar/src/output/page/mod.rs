//! The web page: its text, which is in `sidecar/page`, and the data that its script draws.
//!
//! The data is no interface. It changes with the script, which comes from the same binary.

mod chart;
mod html;

use serde::Serialize;

pub(crate) use html::html;

use self::chart::Chart;
use super::explanation::Details;
use super::report::Report;
use super::top::Top;
use crate::advice::{self, Advice};
use crate::analysis::{Analysis, Reach};
use crate::budget::Check;

const TAGS_LISTED: usize = 200;
/// So many tags can be opened, and each has so many gaps, transactions and statements.
const TAGS_DETAILED: usize = 50;
const ENTRIES: usize = 5;

#[derive(Serialize)]
pub(crate) struct Page {
    /// The log has been silent for minutes, and this is what it last showed.
    is_past: bool,
    report: Report,
    /// Those that are not in the report's list.
    more_tags: usize,
    /// Their percentiles are unknown.
    untimed_tags: Vec<String>,
    chart: Chart,
    details: Vec<Detailed>,
    /// In a sidecar.
    pub top: Option<Top>,
    pub budgets: Vec<Check>,
}

#[derive(Serialize)]
struct Detailed {
    tag: String,
    #[serde(flatten)]
    details: Details,
}

impl Page {
    pub fn new(analysis: &Analysis, reach: Reach, warnings: Vec<String>) -> Self {
        let period = analysis.period(reach);
        let (cases, usage) = (advice::cases(analysis, &period), analysis.usage(&period));
        let advice = Advice::new(&cases, analysis, &period, &usage);
        let mut report = Report::of(analysis, &period, advice, warnings);
        let more_tags = report.tags.len().saturating_sub(TAGS_LISTED);
        report.tags.truncate(TAGS_LISTED);

        let detailed = report.tags.iter().take(TAGS_DETAILED).filter_map(|row| {
            let group = analysis.books.totals.groups.find(&row.tag)?;
            let details = Details::new(group, cases.get(&group), analysis, &period, ENTRIES);
            Some(Detailed { tag: row.tag.clone(), details })
        });
        let untimed = report.tags.iter().filter(|row| !row.has_percentiles);
        Self {
            is_past: period.is_past,
            more_tags,
            untimed_tags: untimed.map(|row| row.tag.clone()).collect(),
            chart: Chart::new(analysis, &period, &usage),
            details: detailed.collect(),
            report,
            top: None,
            budgets: Vec::new(),
        }
    }
}
