//! The fields of an explanation, which are the JSON format of `explain`.

use holdtime_core::tag::{Tag, UNSEEN};
use serde::Serialize;

use super::details::Details;
use crate::render::findings::FindingView;
use crate::render::quality::QualityView;
use crate::render::report::{Report, Row, main_state};
use crate::render::text::{counted, decimal, duration, percent};
use crate::summary::Summary;

const TAGS_NAMED: usize = 12;

#[derive(Serialize)]
pub(crate) struct Explanation {
    pub format_version: u32,
    pub tag: String,
    pub summary: String,
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    pub quality: QualityView,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Its row of the report. A tag that only runs inside others' transactions has none.
    pub totals: Option<Row>,
    #[serde(flatten)]
    pub details: Details,
    pub findings: Vec<FindingView>,
}

impl Explanation {
    /// For a tag that has done nothing, the error names those that have.
    pub fn of(summary: &Summary, tag: &Tag, most: usize) -> Result<Self, String> {
        let (mut report, name) = (Report::of(summary), tag.name());
        let details = Details::of(summary, tag, most);
        let totals = report.tags.extract_if(.., |row| row.tag == name).next();
        let summary = match (&totals, details.nested_in.first()) {
            (Some(row), _) => opening(row, &details),
            (None, Some(outer)) => format!(
                "{name} holds no connection itself. It runs inside the transactions of {0}, which \
                 is charged for it and for any gaps between its statements: explain {0} to see those.",
                outer.tag
            ),
            (None, None) => return Err(unknown_tag(name, &report)),
        };
        report.findings.retain(|finding| finding.tags.iter().any(|it| it == name));
        Ok(Self {
            format_version: 1,
            tag: name.into(),
            summary,
            start: report.start,
            end: report.end,
            duration_seconds: report.duration_seconds,
            quality: report.quality,
            warnings: report.warnings,
            notes: report.notes,
            totals,
            details,
            findings: report.findings,
        })
    }
}

fn opening(row: &Row, details: &Details) -> String {
    let held = format!(
        "{} held {} in {}: {} of all hold time, {} connections on average.",
        row.tag,
        duration(row.hold_seconds),
        counted(row.holds, "hold"),
        percent(row.share),
        decimal(row.mean_connections),
    );
    let why = match details.gaps.first() {
        _ if row.hold_seconds == 0.0 => String::new(),
        _ if row.tag == UNSEEN => " No source shows whose that was.".into(),
        Some(gap) if gap.amount.seconds * 2.0 >= row.hold_seconds => format!(" {}.", gap.summary),
        _ => format!(" {}.", main_state(row)),
    };
    let is_about_locks = (row.blocked_seconds + row.blocking_seconds) * 2.0 >= row.hold_seconds;
    match details.lock_chains.first().filter(|_| is_about_locks) {
        Some(chain) => format!("{} {held}{why}", chain.summary),
        None => held + &why,
    }
}

fn unknown_tag(tag: &str, report: &Report) -> String {
    if report.tags.is_empty() {
        let warnings = report.warnings.join(" ");
        return format!("\"{tag}\" held nothing, and nor did any other. {warnings}");
    }
    let mut names: Vec<_> = report.tags.iter().map(|row| row.tag.as_str()).collect();
    names.sort_by_cached_key(|name| !name.to_lowercase().contains(&tag.to_lowercase()));
    let more = if names.len() > TAGS_NAMED { ", and more" } else { "" };
    names.truncate(TAGS_NAMED);
    format!("\"{tag}\" is not in this part of the logs. There are: {}{more}.", names.join(", "))
}
