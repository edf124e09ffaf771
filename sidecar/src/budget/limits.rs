//! A budget's limits, and how a summary is judged by them.

use std::cmp::Reverse;

use holdtime_core::bucket::{Lengths, Totals};
use holdtime_core::tag::{Tag, UNTAGGED};
use holdtime_core::time::seconds;
use serde::Serialize;

use crate::summary::{Summary, ratio};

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

#[derive(Clone, Debug, Default)]
pub(crate) struct Budget {
    pub(super) untagged_share: Option<f64>,
    /// The more specific come before the less.
    pub(super) rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
pub(super) struct Rule {
    /// A tag, or the beginning of one and `*`.
    pub pattern: String,
    pub limits: Vec<(Measure, f64)>,
    /// The tag need not be in the log.
    pub is_optional: bool,
}

/// One limit on one tag.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Check {
    pub tag: String,
    pub budget: Measure,
    /// Seconds, connections, or a fraction of 1.
    pub limit: f64,
    pub value: f64,
    pub breached: bool,
}

impl Measure {
    pub(super) const OF_A_TAG: [Self; 3] = [Self::P99Hold, Self::MeanConnections, Self::IdleShare];

    pub fn name(self) -> &'static str {
        match self {
            Self::P99Hold => "p99_hold",
            Self::MeanConnections => "mean_connections",
            Self::IdleShare => "idle_share",
            Self::UntaggedShare => "untagged_share",
            Self::Present => "present",
        }
    }
}

impl Rule {
    fn matches(&self, tag: &str) -> bool {
        self.pattern.strip_suffix('*').map_or(self.pattern == tag, |start| tag.starts_with(start))
    }
}

impl Budget {
    /// Whether it has this tag by its full name, so that the tag must not go over the cap.
    pub fn names(&self, tag: &Tag) -> bool {
        self.rules.iter().any(|rule| rule.pattern == tag.name())
    }

    /// The tags that it [names](Self::names).
    pub fn named_tags(&self) -> Vec<Tag> {
        let exact = self.rules.iter().filter(|rule| !rule.pattern.ends_with('*'));
        exact.map(|rule| Tag::new(&rule.pattern)).collect()
    }

    pub fn limits_untagged_share(&self) -> bool {
        self.untagged_share.is_some()
    }

    /// For a load test, in which a tag that never ran has proved nothing.
    pub fn check(&self, summary: &Summary) -> Vec<Check> {
        let (mut checks, absent) = self.judge(summary);
        checks.extend(absent.into_iter().filter(|rule| !rule.is_optional).map(Check::absent));
        checks
    }

    /// For a sidecar, in which a tag that has been seen and is quiet now is within its budget.
    pub fn watch(&self, summary: &Summary, has_seen: impl Fn(&str) -> bool) -> Vec<Check> {
        let (mut checks, absent) = self.judge(summary);
        for rule in absent.into_iter().filter(|rule| !rule.pattern.ends_with('*')) {
            let tag = &rule.pattern;
            if has_seen(tag) {
                checks.extend(self.limits(tag).map(|(it, limit)| Check::new(tag, it, limit, 0.0)));
            } else if !rule.is_optional {
                checks.push(Check::absent(rule));
            }
        }
        checks
    }

    /// The checks of the tags that have held, the heaviest first, and the rules that match none.
    fn judge(&self, Summary { bucket, .. }: &Summary) -> (Vec<Check>, Vec<&Rule>) {
        let has_held =
            |(tag, it): &(Tag, Totals)| it.hold() > 0 || bucket.lengths.contains_key(tag);
        let mut tags: Vec<_> = bucket.by_tag().into_iter().filter(has_held).collect();
        tags.sort_by_key(|(_, totals)| Reverse(totals.hold()));
        let (mut checks, duration) = (Vec::new(), bucket.covered.duration());
        for (tag, totals) in &tags {
            let p99 = |lengths: &Lengths| seconds(lengths.percentile(99));
            checks.extend(self.limits(tag.name()).map(|(measure, limit)| {
                let value = match measure {
                    Measure::P99Hold => bucket.lengths.get(tag).map_or(0.0, p99),
                    Measure::MeanConnections => ratio(totals.hold(), duration),
                    _ => ratio(totals.hold() - totals.executing, totals.hold()),
                };
                Check::new(tag.name(), measure, limit, value)
            }));
        }
        checks.extend(self.untagged_share.map(|limit| {
            let untagged = tags.iter().find(|(tag, _)| tag.name() == UNTAGGED);
            let share = untagged.map_or(0.0, |(_, totals)| ratio(totals.hold(), bucket.hold()));
            Check::new(UNTAGGED, Measure::UntaggedShare, limit, share)
        }));
        let is_absent = |rule: &&Rule| {
            rule.pattern != UNTAGGED && !tags.iter().any(|(tag, _)| rule.matches(tag.name()))
        };
        (checks, self.rules.iter().filter(is_absent).collect())
    }

    /// Each from the most specific rule that has it.
    fn limits(&self, tag: &str) -> impl Iterator<Item = (Measure, f64)> {
        Measure::OF_A_TAG.into_iter().filter_map(move |measure| {
            let rules = self.rules.iter().filter(|rule| rule.matches(tag));
            rules.flat_map(|rule| &rule.limits).find(|(it, _)| *it == measure).copied()
        })
    }
}

impl Check {
    fn new(tag: &str, budget: Measure, limit: f64, value: f64) -> Self {
        Self { tag: tag.into(), budget, limit, value, breached: value > limit }
    }

    fn absent(rule: &Rule) -> Self {
        Self { breached: true, ..Self::new(&rule.pattern, Measure::Present, 1.0, 0.0) }
    }
}
