//! The findings about one tag's transactions and statements.

use super::saving::{Pinned, PinnedTime};
use super::tag_facts::{Sum, TagFacts};
use super::{Finding, MAX_ALIKE, Problem};
use crate::hold::Outcome;
use crate::profile::{Fact, GapEnd, Role, Spent, Sql};
use crate::time::{Micros, SECOND};

/// A transaction with no known end counts as left open once it has been idle for this long.
const LEFT_OPEN: Micros = 10 * SECOND;
/// So many gaps in one transaction are many round trips.
const MANY_GAPS: u64 = 8;

/// A problem, and the facts whose time its fix saves.
type Found<'a> = (Problem, Sum<'a>);

pub(super) fn findings(facts: &TagFacts<'_>, pinned: &PinnedTime<'_>) -> Vec<Finding> {
    if !facts.matters(facts.totals.hold()) {
        return Vec::new();
    }
    let rules = [outside_work, loops, read_only, single_statement, unfinished, slow_statements];
    let mut found: Vec<_> =
        rules.iter().flat_map(|rule| rule(facts).into_iter().take(MAX_ALIKE)).collect();
    found.extend(round_trips(facts, &found));
    let mut findings: Vec<_> =
        found.into_iter().map(|(problem, sum)| finding(facts, pinned, problem, &sum)).collect();
    // A needless transaction that has a long gap in it is costly for the gap, so that goes first.
    let gap = findings.first().filter(|it| matches!(it.problem, Problem::OutsideWork(..)));
    let gap = gap.map(|it| it.rank);
    for finding in &mut findings {
        if let Problem::ReadOnly(..) | Problem::SingleStatement(..) = finding.problem
            && let Some(gap) = gap.filter(|gap| gap * 2 >= finding.rank)
        {
            finding.rank = finding.rank.min(gap);
        }
    }
    findings
}

fn finding(
    facts: &TagFacts<'_>,
    pinned: &PinnedTime<'_>,
    problem: Problem,
    sum: &Sum<'_>,
) -> Finding {
    let saved = |spent: &Spent| match &problem {
        Problem::OutsideWork(..) => spent.long_time,
        // What was spent behind locks has been taken off the problem's own sum.
        Problem::Slow(_, own, _) => {
            (spent.long_time as f64 * own.long_time as f64 / sum.spent.long_time as f64) as Micros
        }
        _ => spent.time,
    };
    let parts = sum.parts.iter().map(|(pins, it)| Pinned::new(&facts.tag, pins, saved(it)));
    let saving = pinned.of_removing(&parts.collect::<Vec<_>>());
    Finding::new(facts, problem, saving)
}

/// A scheduler's hiccups make a few of any gaps or statements long.
fn is_mostly_long(spent: &Spent) -> bool {
    spent.long_time * 2 >= spent.time
}

fn outside_work<'a>(facts: &TagFacts<'a>) -> Vec<Found<'a>> {
    let mut gaps = facts.sums(|fact, _| match fact {
        Fact::Gap { before: Some(before), after: GapEnd::Statement(after) } => {
            Some((before, Some(after)))
        }
        // The next BEGIN has ended the transaction.
        Fact::Gap { before: Some(before), after: GapEnd::Outcome(Outcome::Commit) } => {
            Some((before, None))
        }
        _ => None,
    });
    gaps.retain(|(_, sum)| is_mostly_long(&sum.spent) && facts.matters(sum.spent.long_time));
    let found = |((before, after), sum): ((&Sql, Option<&Sql>), Sum<'a>)| {
        (Problem::OutsideWork(before.clone(), after.cloned(), sum.spent), sum)
    };
    gaps.into_iter().map(found).collect()
}

fn loops<'a>(facts: &TagFacts<'a>) -> Vec<Found<'a>> {
    let mut loops = facts.sums(|fact, _| if let Fact::Loop(sql) = fact { Some(sql) } else { None });
    loops.retain(|(_, sum)| facts.matters(sum.spent.time));
    loops.into_iter().map(|(sql, sum)| (Problem::Loop(sql.clone(), sum.spent), sum)).collect()
}

fn read_only<'a>(facts: &TagFacts<'a>) -> Vec<Found<'a>> {
    let firsts = facts.sums(|fact, _| match fact {
        Fact::ReadOnly { first, .. } => Some(Some(first)),
        _ => None,
    });
    together(facts, firsts, Problem::ReadOnly).into_iter().collect()
}

fn single_statement<'a>(facts: &TagFacts<'a>) -> Vec<Found<'a>> {
    let continued =
        facts.sums(|fact, _| if let Fact::Continued(sql) = fact { Some(sql) } else { None });
    let continued: foldhash::HashMap<_, _> = continued.into_iter().collect();
    let wrapped =
        facts.sums(|fact, _| if let Fact::Wrapped(sql) = fact { Some(sql.as_ref()) } else { None });
    let (mut one, empty): (Vec<_>, _) = wrapped.into_iter().partition(|(sql, _)| sql.is_some());
    // Code that often goes on after the statement needs the transaction for those times.
    one.retain(|(sql, sum)| {
        sql.and_then(|sql| continued.get(sql))
            .is_none_or(|on| on.spent.count * 10 < sum.spent.count)
    });
    let empty = together(facts, empty, |_, spent| Problem::Empty(spent));
    together(facts, one, Problem::SingleStatement).into_iter().chain(empty).collect()
}

fn unfinished<'a>(facts: &TagFacts<'a>) -> Vec<Found<'a>> {
    let found = |(outcome, least)| {
        let mut ends = facts.sums(|fact, _| match fact {
            Fact::Gap { before, after } if *after == GapEnd::Outcome(outcome) => {
                Some(before.as_ref())
            }
            _ => None,
        });
        ends.retain(|(_, sum)| sum.spent.max >= least);
        together(facts, ends, |lasts, spent| Problem::Unfinished(outcome, lasts, spent))
    };
    [(Outcome::Abandoned, 0), (Outcome::Unknown, LEFT_OPEN)].into_iter().filter_map(found).collect()
}

/// For idle time that is spread too thinly for any of the `found` ones.
fn round_trips<'a>(facts: &TagFacts<'a>, found: &[Found<'a>]) -> Option<Found<'a>> {
    let is_between = |fact: &Fact| matches!(fact, Fact::Gap { after: GapEnd::Statement(_), .. });
    let ((), gaps) = facts.sums(|fact, _| is_between(fact).then_some(())).pop()?;
    let explained = found.iter().map(|(problem, sum)| match problem {
        Problem::Slow(..) | Problem::Unfinished(..) => 0,
        Problem::OutsideWork(..) => sum.spent.long_time,
        _ => sum.spent.time,
    });
    let Spent { time, count, .. } = gaps.spent;
    let transactions = facts.totals.transactions.iter().sum::<u64>().max(1);
    let is_much = (time - explained.sum::<Micros>()) * 2 >= facts.totals.hold();
    (is_much && facts.matters(time) && count >= MANY_GAPS * transactions)
        .then_some((Problem::RoundTrips(gaps.spent, transactions), gaps))
}

fn slow_statements<'a>(facts: &TagFacts<'a>) -> Vec<Found<'a>> {
    let blocked =
        facts.sums(|fact, _| if let Fact::Blocked(sql) = fact { Some(&sql.text) } else { None });
    let blocked: foldhash::HashMap<_, _> = blocked.into_iter().collect();
    let statements = facts.sums(|fact, _| match fact {
        // These do no work, so their time is some wait that the estimate has missed.
        Fact::Statement { sql, .. } if matches!(sql.role, Role::Prepare | Role::Begin) => None,
        Fact::Statement { sql, .. } => Some(sql).filter(|sql| !sql.text.is_empty()),
        _ => None,
    });
    let waiting = facts.totals.waiting;
    let found = |(sql, sum): (&Sql, Sum<'a>)| {
        let blocked = blocked.get(&sql.text).map_or(0, |it| it.spent.time);
        let spent = Spent { long_time: sum.spent.long_time - blocked, ..sum.spent };
        // A few runs of a tag that has waited far longer are likelier to be errors of the estimate.
        // The same holds for what is left of a statement that is known to queue behind locks.
        let is_sure = (spent.long_count * 4 >= spent.count || spent.long_time * 5 >= waiting)
            && blocked * 3 <= spent.long_time;
        (is_sure && is_mostly_long(&spent) && facts.matters(spent.long_time))
            .then(|| (Problem::Slow(sql.clone(), spent, waiting > 0), sum))
    };
    statements.into_iter().filter_map(found).collect()
}

/// One problem for all the sums, with the heaviest few statements, if they matter together.
fn together<'a>(
    facts: &TagFacts<'a>,
    sums: Vec<(Option<&Sql>, Sum<'a>)>,
    problem: impl Fn(Vec<Sql>, Spent) -> Problem,
) -> Option<Found<'a>> {
    let heaviest = sums.iter().filter_map(|(sql, _)| sql.cloned()).take(MAX_ALIKE).collect();
    let mut all = Sum::default();
    for (_, sum) in sums {
        all.spent += sum.spent;
        all.parts.extend(sum.parts);
    }
    facts.matters(all.spent.time).then(|| (problem(heaviest, all.spent), all))
}
