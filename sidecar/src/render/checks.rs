//! A budget's checks in words. The fields of [`Verdicts`] are the JSON format of `check`.

use serde::Serialize;

use super::document::Layout::NameAndVerdict;
use super::document::{Block, Document};
use super::format::Printable;
use super::quality::QualityView;
use super::report::{Report, scope};
use super::text::{count, counted, decimal, duration, percent};
use crate::budget::{Check, Measure};

#[derive(Serialize)]
pub(crate) struct Verdicts {
    format_version: u32,
    summary: String,
    pub passed: bool,
    checks: Vec<CheckRow>,
    quality: QualityView,
    warnings: Vec<String>,
    notes: Vec<String>,
    #[serde(skip)]
    scope: String,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct CheckRow {
    #[serde(flatten)]
    pub check: Check,
    /// Of a breach.
    pub reason: Option<String>,
}

impl Verdicts {
    pub fn new(checks: &[Check], report: Report) -> Self {
        let mut checks: Vec<_> = checks.iter().map(CheckRow::of).collect();
        checks.sort_by_key(|row| !row.check.breached);
        let breached = checks.iter().filter(|row| row.check.breached).count() as u64;
        let all = counted(checks.len() as u64, "limit");
        Self {
            format_version: 1,
            summary: match breached {
                0 => format!("Within budget: {all} checked."),
                _ => format!("Over budget: {} of {all} breached.", count(breached)),
            },
            passed: breached == 0,
            checks,
            scope: scope(&report),
            quality: report.quality,
            warnings: report.warnings,
            notes: report.notes,
        }
    }
}

impl Printable for Verdicts {
    fn document(&self, _: usize) -> Document {
        let mut document = Document::new(&self.summary, self.scope.clone(), &self.warnings);
        let reasons = self.checks.iter().filter_map(|row| row.reason.clone());
        document.blocks.extend(reasons.map(Block::Failure));
        let cells = self.checks.iter().map(|row| {
            let Check { tag, budget, limit, value, breached } = row.check.clone();
            let (name, result) =
                (budget.name().replace('_', "-"), if breached { "FAILED" } else { "ok" });
            vec![tag, name, rounded(budget, value), exact(budget, limit), result.into()]
        });
        let header = ["tag", "budget", "value", "limit", "result"];
        document.table("Limits", (&header, NameAndVerdict), cells);
        let next = "`holdtime explain TAG PATH` shows where a tag's time goes.";
        let next = (!self.passed).then(|| next.to_owned());
        document.push(Block::Notes(next.into_iter().chain(self.notes.iter().cloned()).collect()));
        document
    }
}

impl CheckRow {
    pub fn of(check: &Check) -> Self {
        Self { check: check.clone(), reason: check.breached.then(|| reason(check)) }
    }
}

fn reason(&Check { ref tag, budget, limit, value, .. }: &Check) -> String {
    let is_close = rounded(budget, value) == rounded(budget, limit);
    let value = if is_close { exact(budget, value) } else { rounded(budget, value) };
    let what = match budget {
        Measure::P99Hold => format!("{tag}: p99 hold is {value}"),
        Measure::MeanConnections => format!("{tag}: holds {value} connections on average"),
        Measure::IdleShare => {
            format!("{tag}: idle in a transaction or pinned for {value} of its hold time")
        }
        Measure::UntaggedShare => format!("{value} of all hold time is untagged"),
        Measure::Present => {
            return format!(
                "{tag}: has no hold in the log, so its budget was not tested. It is misspelt, or \
                 never ran, or ran only inside other tags' transactions. optional = true excuses it."
            );
        }
    };
    format!("{what}, and the budget is {}.", exact(budget, limit))
}

fn rounded(measure: Measure, value: f64) -> String {
    match measure {
        Measure::P99Hold => duration(value),
        Measure::MeanConnections => decimal(value),
        Measure::IdleShare | Measure::UntaggedShare => percent(value),
        Measure::Present => if value > 0.0 { "yes" } else { "no" }.into(),
    }
}

/// With all its digits, as a limit was written.
fn exact(measure: Measure, value: f64) -> String {
    let scaled = |factor: f64| (value * factor * 1e6).round() / 1e6;
    match measure {
        Measure::P99Hold if value < 1.0 => format!("{}ms", scaled(1e3)),
        Measure::P99Hold => format!("{value}s"),
        Measure::MeanConnections => value.to_string(),
        Measure::IdleShare | Measure::UntaggedShare => format!("{}%", scaled(100.0)),
        Measure::Present => rounded(measure, value),
    }
}
