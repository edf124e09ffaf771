//! From what a tag's hold time went to, to what would shorten it.
//!
//! A [`Finding`] says that a tag holds connections for longer than its work needs. A [`Hint`] is
//! about the database, and blames no tag. A [`FullPool`] says who held and who waited.

mod full_pools;
mod hints;
mod pins;
mod rising;
mod rules;

use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) use full_pools::{FullPool, Party};
pub(crate) use hints::{Hint, writers};
pub(crate) use rules::each_time;

use crate::analysis::{Analysis, Period};
use crate::output::ratio;
use crate::study::{Fact, Spent, Sql, Usage};
use crate::time::{Micros, seconds};
use crate::totals::{GroupId, Tally};

/// A finding is about at least this share of all hold time.
const FLOOR: f64 = 0.001;
/// And about either this share of its tag's,
const MUCH_OF_TAG: f64 = 0.15;
/// or this share of all.
const MUCH_OF_ALL: f64 = 0.02;
/// Of one kind and one tag.
const MAX_ALIKE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    OutsideWork,
    Pin,
    Loop,
    RoundTrips,
    ReadOnlyTransaction,
    SingleStatementTransaction,
    AbandonedTransaction,
    SlowStatement,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub kind: Kind,
    pub tag: String,
    /// Of a pin.
    pub cause: Option<&'static str>,
    pub title: String,
    pub evidence: String,
    /// The ones that the evidence speaks of, in its order.
    pub statements: Vec<String>,
    /// The most that the fix can save.
    pub seconds: f64,
    pub connections_freed: f64,
    pub fix: String,
    /// For ProxySQL's admin interface, as another way.
    pub admin_statements: Vec<String>,
    pub risk: Option<String>,
    #[serde(skip)]
    rank: f64,
}

#[derive(Default)]
pub(crate) struct Advice {
    pub findings: Vec<Finding>,
    pub hints: Vec<Hint>,
    pub full_pools: Vec<FullPool>,
}

/// What is known of one tag.
pub(crate) struct Case<'a> {
    pub tag: &'a str,
    pub tally: Tally,
    /// Heaviest first.
    pub facts: Vec<(&'a Fact, Spent)>,
    all_hold: Micros,
    duration: Micros,
}

pub(crate) type Cases<'a> = BTreeMap<GroupId, Case<'a>>;

impl Advice {
    /// `usage` is whole up to `until`.
    pub fn new(
        cases: &Cases<'_>,
        analysis: &Analysis,
        period: &Period,
        (usage, until): &(Usage, Micros),
    ) -> Self {
        let mut findings: Vec<_> = cases.values().flat_map(findings).collect();
        findings.sort_by(|a, b| b.rank.total_cmp(&a.rank));
        let mut hints = hints::reads_on_writer(cases, analysis, period);
        hints.extend(rising::executing_time(&usage.chart, analysis));
        Self { findings, hints, full_pools: full_pools::all(analysis, period, usage, *until) }
    }
}

pub(crate) fn cases<'a>(analysis: &'a Analysis, period: &'a Period) -> Cases<'a> {
    let (groups, all_hold) = (&analysis.books.totals.groups, period.hold());
    let case = |(group, tally)| {
        let (tag, duration) = (groups.name(group), period.duration);
        (group, Case { tag, tally, facts: Vec::new(), all_hold, duration })
    };
    let mut cases: BTreeMap<_, _> = period.by_group().into_iter().map(case).collect();
    for ((group, fact), spent) in period.chapter.facts.iter() {
        cases.get_mut(group).into_iter().for_each(|case| case.facts.push((fact, *spent)));
    }
    for case in cases.values_mut() {
        case.facts.sort_by_cached_key(|(fact, spent)| (-spent.time, fact.fingerprint()));
    }
    cases
}

fn findings(case: &Case<'_>) -> Vec<Finding> {
    let rules = [
        rules::outside_work,
        pins::pins,
        rules::loops,
        rules::read_only,
        rules::single_statement,
        rules::abandoned,
        rules::slow_statements,
    ];
    let found = rules.iter().flat_map(|rule| rule(case).into_iter().take(MAX_ALIKE));
    let mut found: Vec<_> = found.collect();
    // A transaction that is needless and has a long gap in it is costly for the gap.
    let gap = found.first().filter(|first| first.kind == Kind::OutsideWork).map(|it| it.seconds);
    for finding in &mut found {
        let is_of_shape =
            matches!(finding.kind, Kind::ReadOnlyTransaction | Kind::SingleStatementTransaction);
        if let Some(gap) = gap.filter(|gap| is_of_shape && gap * 2.0 >= finding.seconds) {
            finding.rank = finding.rank.min(gap);
        }
    }
    found.extend(rules::round_trips(case, &found));
    found
}

impl<'a> Case<'a> {
    /// The facts that `key` picks, added up by it, heaviest first.
    pub fn sums<K: Eq + std::hash::Hash + Clone>(
        &self,
        key: impl Fn(&'a Fact) -> Option<K>,
    ) -> Vec<(K, Spent)> {
        let (mut sums, mut places) = (Vec::<(K, Spent)>::new(), foldhash::HashMap::default());
        for (key, spent) in self.facts.iter().filter_map(|(fact, spent)| Some((key(fact)?, spent)))
        {
            let place = *places.entry(key.clone()).or_insert(sums.len());
            if place == sums.len() {
                sums.push((key, Spent::default()));
            }
            sums[place].1 += *spent;
        }
        sums.sort_by_key(|(_, spent)| -spent.time);
        sums
    }

    fn matters(&self, time: Micros) -> bool {
        let is_over = |share: f64, whole: Micros| time as f64 >= share * whole as f64;
        time > 0
            && is_over(FLOOR, self.all_hold)
            && (is_over(MUCH_OF_TAG, self.tally.hold()) || is_over(MUCH_OF_ALL, self.all_hold))
    }

    /// One with no evidence and no fix yet.
    fn finding<'s>(
        &self,
        (kind, title): (Kind, &str),
        time: Micros,
        statements: impl IntoIterator<Item = &'s Sql>,
    ) -> Finding {
        let time = time.min(self.tally.hold());
        Finding {
            kind,
            tag: self.tag.into(),
            cause: None,
            title: title.into(),
            evidence: String::new(),
            statements: statements.into_iter().map(Sql::text).collect(),
            seconds: seconds(time),
            connections_freed: ratio(time, self.duration),
            fix: String::new(),
            admin_statements: Vec::new(),
            risk: None,
            rank: seconds(time),
        }
    }
}
