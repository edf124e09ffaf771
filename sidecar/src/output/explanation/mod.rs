//! Where one tag's hold time went. Its fields are the JSON format of `explain`.

mod layout;
mod timeline;

use serde::Serialize;

pub(super) use layout::document;

use self::timeline::WorstHold;
use super::report::{Report, Row};
use super::text::{counted, decimal, duration, percent};
use crate::advice::{self, Advice, Case, Finding};
use crate::analysis::{Analysis, Period, Reach};
use crate::study::{After, Fact, Outline, Spent, Sql};
use crate::time::{Micros, seconds};
use crate::totals::{GroupId, Groups, Outcome};

#[derive(Serialize)]
pub(crate) struct Explanation {
    pub format_version: u32,
    pub tag: String,
    pub summary: String,
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Its row of the report. A tag that only runs inside others' transactions has none.
    pub totals: Option<Row>,
    #[serde(flatten)]
    pub details: Details,
    pub findings: Vec<Finding>,
}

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

impl Explanation {
    /// Of an analysis that is finished. For a tag that has done nothing, there is only the report.
    pub fn new(
        tag: &str,
        analysis: &Analysis,
        warnings: Vec<String>,
        most: usize,
    ) -> Result<Self, Box<Report>> {
        let (groups, period) = (&analysis.books.totals.groups, analysis.period(Reach::Whole));
        let cases = advice::cases(analysis, &period);
        let advice = Advice::new(&cases, analysis, &period, &analysis.usage(&period));
        let mut report = Report::of(analysis, &period, advice, warnings);
        let Some(group) = groups.find(tag) else { return Err(report.into()) };
        let tag = groups.name(group).to_owned();
        let details = Details::new(group, cases.get(&group), analysis, &period, most);
        let totals = report.tags.extract_if(.., |row| row.tag == tag).next();
        let summary = match (&totals, details.nested_in.first()) {
            (Some(row), _) => summary(row, &details),
            (None, Some(outer)) => format!(
                "{tag} holds no connection itself. It runs inside the transactions of {0}, which is \
                 charged for it and for any gaps between its statements: explain {0} to see those.",
                outer.tag
            ),
            (None, None) => return Err(report.into()),
        };
        Ok(Self {
            format_version: 1,
            summary,
            start: report.start,
            end: report.end,
            duration_seconds: report.duration_seconds,
            warnings: report.warnings,
            notes: report.notes,
            totals,
            details,
            findings: report.findings.into_iter().filter(|finding| finding.tag == tag).collect(),
            tag,
        })
    }
}

fn summary(row: &Row, details: &Details) -> String {
    let held = format!(
        "{} held {} in {}: {} of all hold time, {} connections on average.",
        row.tag,
        duration(row.hold_seconds),
        counted(row.holds, "hold"),
        percent(row.share),
        decimal(row.mean_connections),
    );
    let (time, why) = super::summary::reason(row);
    match details.gaps.first() {
        _ if row.hold_seconds == 0.0 => held,
        Some(gap) if gap.amount.seconds * 2.0 >= row.hold_seconds => {
            format!("{held} {}.", gap.summary)
        }
        _ => format!("{held} {} of it {why}.", percent(time / row.hold_seconds)),
    }
}

impl Details {
    /// With at most `most` entries in each list.
    pub fn new(
        group: GroupId,
        case: Option<&Case<'_>>,
        analysis: &Analysis,
        period: &Period,
        most: usize,
    ) -> Self {
        let groups = &analysis.books.totals.groups;
        let facts = || case.iter().flat_map(|case| &case.facts).filter(|(_, spent)| spent.time > 0);
        let gaps = facts().filter_map(|(fact, spent)| match fact {
            Fact::Gap { before, after } => Some(Gap::new(before.as_ref(), after, spent)),
            _ => None,
        });
        let pins = facts().filter_map(|(fact, spent)| match fact {
            Fact::Pin { cause, by } => Some(Pin {
                cause: cause.name(),
                statement: by.as_ref().map(Sql::text),
                seconds: seconds(spent.time),
            }),
            _ => None,
        });
        let statements = case.into_iter().flat_map(|case| {
            case.sums(|fact| if let Fact::Statement { sql, .. } = fact { Some(sql) } else { None })
        });
        let statements = statements.map(|(sql, spent)| Statement {
            statement: sql.text(),
            nested_tag: nested_tag(sql, groups),
            amount: Amount::new(&spent),
        });
        let outlines = period.chapter.outlines.iter().filter(|((owner, _), _)| *owner == group);
        let mut outlines: Vec<_> = outlines.collect();
        outlines.sort_by_key(|((_, id), outline)| (-outline.executing() - outline.idle(), *id));
        let outlines = outlines.into_iter().map(|(_, outline)| Transaction::new(outline, groups));
        let nestings = |other: fn((GroupId, GroupId)) -> (GroupId, GroupId)| {
            let pairs = period.nested.iter().map(|(pair, nested)| (other(*pair), nested));
            let pairs = pairs.filter(|((own, _), nested)| *own == group && nested.statements > 0);
            let mut pairs: Vec<_> = pairs.collect();
            pairs.sort_by_key(|(pair, nested)| (-nested.time, *pair));
            let nestings = pairs.into_iter().take(most).map(|((_, other), nested)| Nesting {
                tag: groups.name(other).into(),
                statements: nested.statements,
                seconds: seconds(nested.time),
            });
            nestings.collect()
        };
        let worst = period.chapter.worst.get(&group).into_iter().flat_map(|worst| &worst.holds);
        Self {
            gaps: gaps.take(most).collect(),
            pins: pins.take(most).collect(),
            transactions: outlines.take(most).collect(),
            statements: statements.take(most).collect(),
            nested: nestings(|(inner, outer)| (outer, inner)),
            nested_in: nestings(|pair| pair),
            worst_holds: worst.map(|(own, story)| WorstHold::new(*own, story, analysis)).collect(),
        }
    }
}

fn nested_tag(sql: &Sql, groups: &Groups) -> Option<String> {
    sql.nested().map(|group| groups.name(groups.heir(group)).into())
}

impl Amount {
    fn new(spent: &Spent) -> Self {
        let Spent { count, time, max, .. } = *spent;
        let mean_seconds = seconds(spent.mean());
        Self { count, seconds: seconds(time), mean_seconds, max_seconds: seconds(max) }
    }
}

impl Gap {
    fn new(before: Option<&Sql>, after: &After, spent: &Spent) -> Self {
        let (to, outcome) = match after {
            After::Statement(sql) => (Some(sql), None),
            After::End(outcome) => (None, Some(*outcome)),
        };
        let until = match after {
            After::Statement(sql) => format!("that {}", sql.verb()),
            After::End(Outcome::Abandoned) => "the client's disconnect".into(),
            After::End(Outcome::Unknown) => "the last that is known of it".into(),
            After::End(Outcome::Commit | Outcome::Rollback) => "the next BEGIN".into(),
        };
        let amount = Amount::new(spent);
        Self {
            summary: format!(
                "{} idle between {} and {until}, {}",
                duration(amount.seconds),
                before.map_or("an earlier statement".into(), |sql| format!("this {}", sql.verb())),
                crate::advice::each_time(spent.time, spent.count),
            ),
            from: before.map(Sql::text),
            to: to.map(Sql::text),
            outcome: outcome.map(Outcome::name),
            amount,
        }
    }
}

impl Transaction {
    fn new(outline: &Outline, groups: &Groups) -> Self {
        let steps = outline.beats.iter().map(|beat| Step {
            statement: beat.sql.text(),
            nested_tag: nested_tag(&beat.sql, groups),
            runs: beat.runs,
            most_runs: beat.most_runs,
            in_cycle: beat.in_cycle,
            executing_seconds: seconds(beat.executing),
            idle_before_seconds: seconds(beat.idle_before),
        });
        let ended = |outcome: Outcome| outline.outcomes[outcome as usize];
        let (executing, idle): (Micros, Micros) = (outline.executing(), outline.idle());
        Self {
            count: outline.transactions(),
            commits: ended(Outcome::Commit),
            rollbacks: ended(Outcome::Rollback),
            abandoned: ended(Outcome::Abandoned),
            hold_seconds: seconds(executing + idle),
            executing_seconds: seconds(executing),
            idle_seconds: seconds(idle),
            steps: steps.collect(),
            further_statements: outline.further_statements,
            idle_at_end_seconds: seconds(outline.idle_at_end),
        }
    }
}
