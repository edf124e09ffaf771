//! Limits on what tags may hold, for `check` to judge a log by and for `run` to export.

mod file;

use serde::Serialize;

pub(crate) use file::share;

use crate::output::{Report, Row, decimal, duration, percent};
use crate::study::{Watched, matches};
use crate::totals::UNTAGGED;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Measure {
    P99Hold,
    MeanConnections,
    IdleShare,
    UntaggedShare,
    /// The tag has held a connection at all.
    Present,
}

#[derive(Debug, Default)]
pub(crate) struct Budget {
    untagged_share: Option<f64>,
    /// The more specific before the less.
    rules: Vec<Rule>,
}

#[derive(Debug)]
struct Rule {
    pattern: String,
    limits: Vec<(Measure, f64)>,
    /// The tag need not be in the log.
    is_optional: bool,
}

/// One limit on one tag.
#[derive(Debug, Serialize)]
pub(crate) struct Check {
    pub tag: String,
    pub budget: Measure,
    /// Seconds, connections, or a fraction of 1.
    pub limit: f64,
    pub value: f64,
    pub breached: bool,
    /// Of a breach.
    pub reason: Option<String>,
}

impl Measure {
    const OF_A_TAG: [Self; 3] = [Self::P99Hold, Self::MeanConnections, Self::IdleShare];

    pub fn name(self) -> &'static str {
        match self {
            Self::P99Hold => "p99_hold",
            Self::MeanConnections => "mean_connections",
            Self::IdleShare => "idle_share",
            Self::UntaggedShare => "untagged_share",
            Self::Present => "present",
        }
    }

    pub fn text(self, value: f64) -> String {
        match self {
            Self::P99Hold => duration(value),
            Self::MeanConnections => decimal(value),
            Self::IdleShare | Self::UntaggedShare => percent(value),
            Self::Present => if value > 0.0 { "yes" } else { "no" }.into(),
        }
    }

    /// With all its digits, as a limit was written.
    pub fn exact(self, value: f64) -> String {
        let scaled = |factor: f64| (value * factor * 1e6).round() / 1e6;
        match self {
            Self::P99Hold if value < 1.0 => format!("{}ms", scaled(1e3)),
            Self::P99Hold => format!("{value}s"),
            Self::MeanConnections => value.to_string(),
            Self::IdleShare | Self::UntaggedShare => format!("{}%", scaled(100.0)),
            Self::Present => self.text(value),
        }
    }

    fn of(self, row: &Row) -> f64 {
        match self {
            Self::P99Hold => row.hold_p99_seconds,
            Self::MeanConnections => row.mean_connections,
            Self::IdleShare if row.hold_seconds > 0.0 => {
                let idle = row.idle_in_transaction_seconds + row.pinned_seconds;
                (idle / row.hold_seconds * 1e6).round() / 1e6
            }
            Self::IdleShare => 0.0,
            Self::UntaggedShare => row.share,
            Self::Present => 1.0,
        }
    }

    fn reason(self, tag: &str, value: f64, limit: f64) -> String {
        let is_close = self.text(value) == self.text(limit);
        let (shown, allowed) =
            (if is_close { self.exact(value) } else { self.text(value) }, self.exact(limit));
        match self {
            Self::P99Hold => format!("{tag}: p99 hold is {shown}, and the budget is {allowed}."),
            Self::MeanConnections => {
                format!("{tag}: holds {shown} connections on average, and the budget is {allowed}.")
            }
            Self::IdleShare => format!(
                "{tag}: idle in a transaction or pinned for {shown} of its hold time, and the budget is {allowed}."
            ),
            Self::UntaggedShare => {
                format!("{shown} of all hold time is untagged, and the budget is {allowed}.")
            }
            Self::Present => format!(
                "{tag}: has no hold in the log, so its budget was not tested. It is misspelt, or never ran, or \
                 ran only inside other tags' transactions. optional = true excuses it."
            ),
        }
    }
}

impl Budget {
    pub fn watched(&self) -> Watched {
        let patterns = |wanted: fn(&&Rule) -> bool| {
            self.rules.iter().filter(wanted).map(|rule| rule.pattern.clone()).collect()
        };
        Watched {
            named: patterns(|rule| !rule.pattern.ends_with('*')),
            timed: patterns(|rule| rule.limits.iter().any(|(it, _)| *it == Measure::P99Hold)),
        }
    }

    pub fn limits_untagged_share(&self) -> bool {
        self.untagged_share.is_some()
    }

    /// For a load test, in which a tag that never ran has proved nothing.
    pub fn check(&self, report: &Report) -> Vec<Check> {
        let absent = self.absent(&report.tags).filter(|rule| !rule.is_optional).map(|rule| Check {
            breached: true,
            reason: Some(Measure::Present.reason(&rule.pattern, 0.0, 1.0)),
            ..Check::new(&rule.pattern, Measure::Present, 1.0, 0.0)
        });
        self.of_present(&report.tags).chain(absent).collect()
    }

    /// For a sidecar, in which a tag that is named and quiet is within its budget.
    pub fn watch(&self, tags: &[Row]) -> Vec<Check> {
        let named = self.absent(tags).filter(|rule| !rule.pattern.ends_with('*'));
        let quiet = named.flat_map(|Rule { pattern: tag, .. }| {
            self.limits(tag).map(|(measure, limit)| Check::new(tag, measure, limit, 0.0))
        });
        self.of_present(tags).chain(quiet).collect()
    }

    fn of_present(&self, tags: &[Row]) -> impl Iterator<Item = Check> {
        let untagged = self.untagged_share.map(|limit| {
            let share = tags.iter().find(|row| row.tag == UNTAGGED).map_or(0.0, |row| row.share);
            Check::new(UNTAGGED, Measure::UntaggedShare, limit, share)
        });
        let checks = tags.iter().filter(|row| has_held(row)).flat_map(|row| {
            self.limits(&row.tag).map(|(it, limit)| Check::new(&row.tag, it, limit, it.of(row)))
        });
        checks.chain(untagged)
    }

    fn absent(&self, tags: &[Row]) -> impl Iterator<Item = &Rule> {
        let is_there =
            |rule: &Rule| tags.iter().any(|row| has_held(row) && matches(&rule.pattern, &row.tag));
        self.rules.iter().filter(move |rule| !is_there(rule) && rule.pattern != UNTAGGED)
    }

    /// Each from the most specific rule that has it.
    fn limits(&self, tag: &str) -> impl Iterator<Item = (Measure, f64)> {
        Measure::OF_A_TAG.into_iter().filter_map(move |measure| {
            let rules = self.rules.iter().filter(|rule| matches(&rule.pattern, tag));
            rules.flat_map(|rule| &rule.limits).find(|(it, _)| *it == measure).copied()
        })
    }
}

fn has_held(row: &Row) -> bool {
    row.holds > 0 || row.hold_seconds > 0.0
}

impl Check {
    fn new(tag: &str, budget: Measure, limit: f64, value: f64) -> Self {
        let reason = (value > limit).then(|| budget.reason(tag, value, limit));
        Self { tag: tag.into(), budget, limit, value, breached: reason.is_some(), reason }
    }
}
