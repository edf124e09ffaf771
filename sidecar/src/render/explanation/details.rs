//! One tag's gaps, pins, transactions, statements and worst holds. The page shows these too.

use std::cmp::Reverse;

use holdtime_core::findings::{LockChain, TagFacts, lock_chains};
use holdtime_core::hold::Outcome;
use holdtime_core::profile::{Fact, GapEnd, Spent, Sql, TransactionShape};
use holdtime_core::tag::Tag;
use holdtime_core::time::seconds;
use serde::Serialize;

use super::timeline::{WorstHold, nested_tag};
use crate::render::findings::ChainView;
use crate::render::terms::{statement_text, verb};
use crate::render::text::{each_time, length};
use crate::summary::Summary;

/// Each list has its heaviest first.
#[derive(Serialize)]
pub(crate) struct Details {
    pub gaps: Vec<Gap>,
    pub pins: Vec<Pin>,
    pub transactions: Vec<Transaction>,
    pub statements: Vec<Statement>,
    /// The tags inside its transactions, and those whose transactions it is inside.
    pub nested: Vec<Nesting>,
    pub nested_in: Vec<Nesting>,
    pub worst_holds: Vec<WorstHold>,
    /// Those that it is the root of, in the middle of, or a victim in.
    pub lock_chains: Vec<ChainView>,
}

#[derive(Serialize)]
pub(crate) struct Amount {
    pub count: u64,
    pub seconds: f64,
    pub mean_seconds: f64,
    pub max_seconds: f64,
}

#[derive(Serialize)]
pub(crate) struct Gap {
    pub summary: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// How the transaction ended, if no statement came.
    pub outcome: Option<&'static str>,
    #[serde(flatten)]
    pub amount: Amount,
}

#[derive(Serialize)]
pub(crate) struct Pin {
    pub cause: &'static str,
    pub statement: Option<String>,
    pub seconds: f64,
}

#[derive(Serialize)]
pub(crate) struct Statement {
    pub statement: String,
    pub nested_tag: Option<String>,
    #[serde(flatten)]
    pub amount: Amount,
}

#[derive(Serialize)]
pub(crate) struct Transaction {
    pub count: u64,
    pub commits: u64,
    pub rollbacks: u64,
    pub abandoned: u64,
    pub hold_seconds: f64,
    pub executing_seconds: f64,
    pub idle_seconds: f64,
    pub steps: Vec<Step>,
    /// Those after the last step, of a transaction with too many to list.
    pub further_statements: u64,
    pub idle_at_end_seconds: f64,
}

/// Its figures are sums over all the transactions.
#[derive(Serialize)]
pub(crate) struct Step {
    pub statement: String,
    pub nested_tag: Option<String>,
    pub runs: u64,
    pub most_runs: u64,
    pub in_cycle: bool,
    pub executing_seconds: f64,
    pub idle_before_seconds: f64,
}

#[derive(Serialize)]
pub(crate) struct Nesting {
    pub tag: String,
    pub statements: u64,
    pub seconds: f64,
}

impl Details {
    /// With at most `most` entries in each list but that of the worst holds.
    pub fn of(summary: &Summary, tag: &Tag, most: usize) -> Self {
        let Summary { bucket, profile, .. } = summary;
        let facts = TagFacts::of(tag, profile);
        let gaps = facts.sums(|fact, _| match fact {
            Fact::Gap { before, after } => Some((before.as_ref(), after)),
            _ => None,
        });
        let gaps = gaps.into_iter().filter(|(_, sum)| sum.spent.time > 0);
        let pins = facts.sums(|fact, pins| {
            let blamed = pins.all().first().filter(|_| *fact == Fact::Pinned)?;
            Some((blamed.cause, blamed.by.as_ref()))
        });
        let pins = pins.into_iter().map(|((cause, by), sum)| Pin {
            cause: cause.name(),
            statement: by.map(text),
            seconds: seconds(sum.spent.time),
        });
        let statements = facts.sums(|fact, _| match fact {
            Fact::Statement { sql, .. } => Some(sql),
            _ => None,
        });
        let statements = statements.into_iter().map(|(sql, sum)| Statement {
            statement: text(sql),
            nested_tag: nested_tag(sql),
            amount: Amount::of(&sum.spent),
        });
        let nestings = |is_outer: bool| {
            let pairs = bucket.nested.iter().filter_map(|((inner, outer), nested)| {
                let (own, other) = if is_outer { (outer, inner) } else { (inner, outer) };
                (own == tag && nested.statements > 0).then_some((other, nested))
            });
            let mut pairs: Vec<_> = pairs.collect();
            pairs.sort_by_key(|(other, nested)| (Reverse(nested.time), *other));
            let nestings = pairs.into_iter().take(most).map(|(other, nested)| Nesting {
                tag: other.name().into(),
                statements: nested.statements,
                seconds: seconds(nested.time),
            });
            nestings.collect()
        };
        let has_part = |it: &LockChain| {
            let through = it.chain.through.iter().map(|link| &link.tag);
            it.key.root == *tag
                || it.victims.iter().map(|it| &it.0).chain(through).any(|it| it == tag)
        };
        let chains = if bucket.chains.is_empty() { Vec::new() } else { lock_chains(bucket) };
        let chains = chains.into_iter().filter(has_part).take(most);
        let (worst, is_fleet) = (profile.worst_holds(tag).iter(), bucket.covered.0.len() > 1);
        Self {
            gaps: gaps.take(most).map(|(ends, sum)| Gap::of(ends, &sum.spent)).collect(),
            pins: pins.take(most).collect(),
            transactions: profile
                .transactions(tag)
                .into_iter()
                .take(most)
                .map(Transaction::of)
                .collect(),
            statements: statements.take(most).collect(),
            nested: nestings(true),
            nested_in: nestings(false),
            worst_holds: worst.map(|(own, hold)| WorstHold::of(*own, hold, is_fleet)).collect(),
            lock_chains: chains.map(|chain| ChainView::of(&chain, bucket)).collect(),
        }
    }
}

fn text(sql: &Sql) -> String {
    statement_text(sql, None)
}

impl Amount {
    fn of(spent: &Spent) -> Self {
        let Spent { count, time, max, .. } = *spent;
        let mean_seconds = seconds(spent.mean());
        Self { count, seconds: seconds(time), mean_seconds, max_seconds: seconds(max) }
    }
}

impl Gap {
    fn of((before, after): (Option<&Sql>, &GapEnd), spent: &Spent) -> Self {
        let from =
            before.map_or("an earlier statement".into(), |sql| format!("this {}", verb(sql)));
        let (to, outcome) = match after {
            GapEnd::Statement(sql) => (Some(sql), None),
            GapEnd::Outcome(outcome) => (None, Some(*outcome)),
        };
        let when = match (to, outcome) {
            (Some(to), _) => format!("between {from} and that {}", verb(to)),
            (_, Some(Outcome::Abandoned)) => format!("between {from} and the client's disconnect"),
            (_, Some(Outcome::Unknown)) => {
                format!("since {from}, with no end of the transaction seen")
            }
            _ => format!("between {from} and the next BEGIN"),
        };
        let (time, each) = (length(spent.time), each_time(spent.time, spent.count));
        Self {
            summary: format!("{time} idle {when}, {each}"),
            from: before.map(text),
            to: to.map(text),
            outcome: outcome.map(Outcome::name),
            amount: Amount::of(spent),
        }
    }
}

impl Transaction {
    fn of(shape: &TransactionShape) -> Self {
        let steps = shape.steps.iter().map(|step| Step {
            statement: text(&step.sql),
            nested_tag: nested_tag(&step.sql),
            runs: step.runs,
            most_runs: step.most_runs,
            in_cycle: step.in_cycle,
            executing_seconds: seconds(step.executing),
            idle_before_seconds: seconds(step.idle_before),
        });
        let ended = |outcome: Outcome| shape.outcomes[outcome as usize];
        Self {
            count: shape.outcomes.iter().sum(),
            commits: ended(Outcome::Commit),
            rollbacks: ended(Outcome::Rollback),
            abandoned: ended(Outcome::Abandoned),
            hold_seconds: seconds(shape.executing() + shape.idle()),
            executing_seconds: seconds(shape.executing()),
            idle_seconds: seconds(shape.idle()),
            steps: steps.collect(),
            further_statements: shape.further_statements,
            idle_at_end_seconds: seconds(shape.idle_at_end),
        }
    }
}
