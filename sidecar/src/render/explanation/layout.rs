//! Lays an explanation out, for the formats that people read.

use super::details::{Gap, Nesting, Statement, Transaction};
use super::figures::Explanation;
use super::timeline::{Line, WorstHold};
use crate::render::document::Layout::{NamesFirst, TextLast};
use crate::render::document::{Block, Document, Table};
use crate::render::findings::layout::{self as findings, SQL_WIDTH};
use crate::render::format::Printable;
use crate::render::report::Row;
use crate::render::text::{between, brief, count, counted, decimal, duration, percent};

/// Gaps after the first are listed while they are this share of the tag's hold.
const GAP_WORTH_LISTING: f64 = 0.02;

impl Printable for Explanation {
    fn document(&self, _: usize) -> Document {
        document(self)
    }
}

fn document(explanation: &Explanation) -> Document {
    let Explanation { details, totals, .. } = explanation;
    let (hold, period) =
        (totals.as_ref().map_or(0.0, |row| row.hold_seconds), explanation.duration_seconds);
    let mut scope =
        format!("{} ({})", between(&explanation.start, &explanation.end), duration(period));
    scope.extend(totals.iter().map(states));
    scope += &format!(". {}", explanation.quality.verdict_words());
    let mut document = Document::new(&explanation.summary, scope, &explanation.warnings);

    let gaps = details.gaps.iter().enumerate();
    let gaps = gaps
        .take_while(|(index, gap)| *index == 0 || gap.amount.seconds >= GAP_WORTH_LISTING * hold);
    document.section("Costliest gaps", gaps.flat_map(gap_blocks));
    let pins = details.pins.iter().map(|pin| {
        let by = pin.statement.as_ref().map(|sql| format!(", after {}", brief(sql, SQL_WIDTH)));
        vec![duration(pin.seconds), format!("{}{}", pin.cause, by.unwrap_or_default())]
    });
    document.table("Pins", (&["pinned", "cause"], TextLast), pins);
    findings::findings(&explanation.findings, usize::MAX, &mut document);
    if explanation.findings.is_empty() && totals.is_some() {
        let nothing = "None of the patterns that are looked for takes much of its hold time.";
        document.section("Findings", [Block::Text("", nothing.into())]);
    }
    let is_told = |summary| {
        explanation.findings.iter().flat_map(|it| &it.chain).any(|it| it.summary == summary)
    };
    findings::chains(
        details.lock_chains.iter().filter(|it| !is_told(it.summary.as_str())),
        &mut document,
    );
    let shapes = details.transactions.iter().enumerate();
    document.section("Transactions", shapes.flat_map(|shape| transaction_blocks(shape, hold)));
    let header = ["executing", "runs", "mean", "max", "statement"];
    document.table(
        "Statements",
        (&header, TextLast),
        details.statements.iter().map(statement_cells),
    );
    let header = ["tag", "statements", "executing"];
    let (inside, outside) = (details.nested.iter(), details.nested_in.iter());
    document.table(
        "Tags inside its transactions",
        (&header, NamesFirst(1)),
        inside.map(nesting_cells),
    );
    document.table(
        "Inside the transactions of",
        (&header, NamesFirst(1)),
        outside.map(nesting_cells),
    );
    document.section("Worst holds", details.worst_holds.iter().enumerate().flat_map(hold_blocks));

    let legend = "Under Transactions, times and runs are means for one transaction, and ↻ marks \
                  statements that take turns in a loop. [tag] is a statement's own tag.";
    let legend = (!details.transactions.is_empty()).then(|| legend.to_owned());
    document
        .push(Block::Notes(legend.into_iter().chain(explanation.notes.iter().cloned()).collect()));
    document
}

fn states(row: &Row) -> String {
    let locks =
        [(row.blocked_seconds, "blocked"), (row.blocking_seconds, "of others blocked by it")];
    let locks = locks.into_iter().filter(|(time, _)| *time > 0.0);
    let locks: String = locks.map(|(time, how)| format!("; {} {how}", duration(time))).collect();
    format!(
        ": {} executing, {} idle in a transaction, {} pinned; {} waiting~{locks}. Hold p50 {}, p99 {}, max {}",
        duration(row.executing_seconds),
        duration(row.idle_in_transaction_seconds),
        duration(row.pinned_seconds),
        duration(row.waiting_seconds),
        duration(row.hold_p50_seconds),
        duration(row.hold_p99_seconds),
        duration(row.hold_max_seconds),
    )
}

fn gap_blocks((index, gap): (usize, &Gap)) -> Vec<Block> {
    let ends = [("this", &gap.from), ("that", &gap.to)].into_iter();
    let ends =
        ends.filter_map(|(label, sql)| Some(Block::Sql(label, brief(sql.as_ref()?, SQL_WIDTH))));
    [Block::Entry(format!("{}. {}", index + 1, gap.summary))].into_iter().chain(ends).collect()
}

fn tagged(sql: &str, nested_tag: Option<&str>) -> String {
    let sql = brief(sql, SQL_WIDTH);
    nested_tag.map_or_else(|| sql.clone(), |tag| format!("[{tag}] {sql}"))
}

fn transaction_blocks((index, shape): (usize, &Transaction), tag_hold: f64) -> [Block; 2] {
    let each = |sum: f64| sum / shape.count.max(1) as f64;
    let blank_or = |time: f64| if time > 0.0 { duration(each(time)) } else { String::new() };
    let steps = shape.steps.iter().map(|step| {
        let runs = match step.most_runs {
            ..=1 => String::new(),
            most if most * shape.count == step.runs => format!("{}×", count(most)),
            _ => format!("{}×", decimal(each(step.runs as f64))),
        };
        let cycle = if step.in_cycle { "↻ " } else { "" };
        let text = format!("{cycle}{}", tagged(&step.statement, step.nested_tag.as_deref()));
        vec![blank_or(step.idle_before_seconds), duration(each(step.executing_seconds)), runs, text]
    });
    let mut rows: Vec<_> = steps.collect();
    if shape.further_statements > 0 {
        let runs = format!("{}×", decimal(each(shape.further_statements as f64)));
        rows.push(vec![String::new(), String::new(), runs, "(further statements)".into()]);
    }
    if shape.idle_at_end_seconds > 0.0 {
        let end = "(its end, with no COMMIT or ROLLBACK)".into();
        rows.push(vec![blank_or(shape.idle_at_end_seconds), String::new(), String::new(), end]);
    }
    let entry = format!(
        "{}. {} ({} of the tag's hold) in {}, {} each, {} idle",
        index + 1,
        duration(shape.hold_seconds),
        percent(if tag_hold > 0.0 { (shape.hold_seconds / tag_hold).min(1.0) } else { 0.0 }),
        counted(shape.count, "transaction"),
        duration(each(shape.hold_seconds)),
        percent(if shape.hold_seconds > 0.0 {
            shape.idle_seconds / shape.hold_seconds
        } else {
            0.0
        }),
    );
    let header = vec!["idle before", "executing", "runs", "statement"];
    [Block::Entry(entry), Block::Table(Table { header, layout: TextLast, rows })]
}

fn statement_cells(Statement { statement, nested_tag, amount }: &Statement) -> Vec<String> {
    vec![
        duration(amount.seconds),
        count(amount.count),
        duration(amount.mean_seconds),
        duration(amount.max_seconds),
        tagged(statement, nested_tag.as_deref()),
    ]
}

fn nesting_cells(nesting: &Nesting) -> Vec<String> {
    vec![nesting.tag.clone(), count(nesting.statements), duration(nesting.seconds)]
}

fn hold_blocks((index, hold): (usize, &WorstHold)) -> [Block; 3] {
    let start = hold.start.trim_end_matches('Z').replace('T', " ");
    let mut entry = format!("{}. {}", index + 1, duration(hold.tag_seconds));
    if hold.tag_seconds < hold.hold_seconds {
        entry += &format!(" of a hold of {}", duration(hold.hold_seconds));
    }
    entry += &format!(" from {} UTC", start.get(..23).unwrap_or(&start));
    let facts = [
        hold.proxy.as_ref().map(|proxy| format!("proxy {proxy}")),
        hold.session.map(|session| format!("session {session}")),
        (!hold.client.is_empty()).then(|| format!("client {}", hold.client)),
        (!hold.user.is_empty()).then(|| format!("user {}", hold.user)),
        hold.hostgroup.map(|hostgroup| format!("hostgroup {hostgroup}")),
        hold.trace_id.as_ref().map(|id| format!("trace {id}")),
        (hold.waiting_seconds > 0.0)
            .then(|| format!("after waiting~ {}", duration(hold.waiting_seconds))),
        (hold.outcome == Some("abandoned")).then(|| "abandoned".into()),
        (hold.is_open || hold.outcome == Some("unknown"))
            .then(|| "its end is not in the log".into()),
    ];
    let (header, rows) =
        (vec!["at", "for", "what"], hold.timeline.iter().map(line_cells).collect());
    [
        Block::Entry(entry),
        Block::Text("", facts.into_iter().flatten().collect::<Vec<_>>().join(", ")),
        Block::Table(Table { header, layout: TextLast, rows }),
    ]
}

fn line_cells(line: &Line) -> Vec<String> {
    let what = match (&line.statement, line.cause, line.folded_statements) {
        (Some(sql), ..) => {
            let error = line.errno.map(|errno| format!(" (error {errno})")).unwrap_or_default();
            tagged(sql, line.nested_tag.as_deref()) + &error
        }
        (_, Some(cause), _) => format!("· pinned ({cause})"),
        (.., Some(statements)) => {
            format!("· {} and the time between", counted(statements, "statement"))
        }
        _ => "· idle in the transaction".into(),
    };
    vec![format!("+{}", duration(line.offset_seconds)), duration(line.seconds), what]
}
