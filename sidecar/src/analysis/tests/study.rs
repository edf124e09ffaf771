//! The study against the totals, and what it makes of single transactions.

use proptest::prelude::*;

use super::properties::{logs, options};
use super::*;
use crate::analysis::Reach;
use crate::output::Explanation;
use crate::study::{Fact, Plan, Purpose};
use crate::time::Moment;

pub(super) fn studied(purpose: Purpose, options: Options) -> Options {
    Options { study: Some(Plan { purpose, keeps_literals: false }), ..options }
}

impl Log {
    /// One after the other from `at`, `gap` apart. Gives the end of the last.
    pub(super) fn script(&mut self, mut at: i64, id: u64, gap: i64, texts: &[&str]) -> i64 {
        for text in texts {
            self.run(at, id, text);
            at += 1 + gap;
        }
        at - gap
    }

    fn explain(&self, tag: &str) -> Explanation {
        let purpose = Purpose::Explain { tag: tag.into(), holds: 3 };
        let analysis = self.analyse(studied(purpose, Options::default()), |_, _| {});
        Explanation::new(tag, &analysis, Vec::new(), 10).ok().unwrap()
    }
}

fn windows() -> impl Strategy<Value = Options> {
    let moment =
        || prop::option::of((0..20_000i64).prop_map(|ms| Moment::At(T0 + ms * MILLISECOND)));
    (options(), moment(), moment()).prop_map(|(options, since, until)| Options {
        since,
        until,
        ..options
    })
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn the_study_changes_no_total(log in logs(), options in options()) {
        let tags = |options| serde_json::to_string(&log.report_with(options).tags).unwrap();
        prop_assert_eq!(tags(studied(Purpose::Report, options.clone())), tags(options));
    }

    #[test]
    fn facts_chart_and_worst_holds_agree_with_the_totals(log in logs(), options in windows()) {
        let analysis = log.analyse(studied(Purpose::Page, options), |_, _| {});
        let (totals, period) = (&analysis.books.totals, analysis.period(Reach::Whole));
        prop_assume!(totals.observations.inferred_transactions == 0);
        let (usage, _) = analysis.usage(&period);
        for (group, tally) in period.by_group() {
            let mut states = [0; 3];
            for ((_, fact), spent) in period.chapter.facts.iter().filter(|(key, _)| key.0 == group) {
                match fact {
                    Fact::Statement { .. } | Fact::Unlisted { is_idle: false } => states[0] += spent.time,
                    Fact::Gap { .. } | Fact::Unlisted { .. } => states[1] += spent.time,
                    Fact::Pin { .. } => states[2] += spent.time,
                    _ => {}
                }
            }
            prop_assert_eq!(states, [tally.work.executing, tally.work.idle_in_transaction, tally.pinned_total()]);

            let outlines = period.chapter.outlines.iter().filter(|(key, _)| key.0 == group);
            let (count, idle) = outlines.fold((0, 0), |sum, (_, it)| (sum.0 + it.transactions(), sum.1 + it.idle()));
            prop_assert_eq!((count, idle), (tally.transactions.iter().sum(), tally.work.idle_in_transaction));

            let shares = usage.chart.columns.values().flat_map(|column| column.iter());
            let shares = shares.filter(|(account, _)| account.group == group);
            let charted = shares.fold((0, 0), |sum, (_, it)| (sum.0 + it.held, sum.1 + it.waiting));
            prop_assert_eq!(charted, (tally.hold(), tally.waiting));

            let longest = totals.by_group().find(|it| it.0 == group).map_or(0, |it| it.1.lengths.max);
            prop_assert_eq!(period.chapter.worst.get(&group).map_or(0, |it| it.holds[0].0), longest);
        }
    }

    #[test]
    fn exported_holds_add_up_to_the_totals(log in logs(), options in options()) {
        let analysis = log.analyse(studied(Purpose::Export, options), |_, _| {});
        let totals = &analysis.books.totals;
        for story in &totals.study.finished {
            let held: Micros = story.parts.iter().map(|part| part.hold()).sum();
            prop_assert_eq!(held, story.ended - story.attached);
        }
        for (group, details) in totals.by_group() {
            let parts = totals.study.finished.iter().flat_map(|story| &story.parts);
            let sum: Micros = parts.filter(|part| part.group == group).map(|part| part.hold()).sum();
            prop_assert_eq!(sum, details.lengths.sum);
        }
    }
}

/// The steps of the heaviest transaction, as a table's name and its runs.
fn steps(transactions: &[&str]) -> Vec<(String, u64)> {
    let (mut log, mut at) = (Log::default(), 0);
    for tables in transactions {
        let reads: Vec<_> = tables.chars().map(|table| format!("SELECT 1 FROM {table}")).collect();
        let reads = reads.iter().map(String::as_str);
        let texts: Vec<_> = ["[a] BEGIN"].into_iter().chain(reads).chain(["COMMIT"]).collect();
        at = log.script(at, 1, 0, &texts);
    }
    let mut shapes = log.explain("a").details.transactions;
    assert_eq!(shapes.len(), 1);
    let steps = shapes.remove(0).steps.into_iter();
    steps
        .filter_map(|step| Some((step.statement.strip_prefix("SELECT ? FROM ")?.into(), step.runs)))
        .collect()
}

#[test]
fn runs_and_cycles_fold_and_nothing_else_does() {
    for (transactions, expected) in [
        (&["aaab", "ab"][..], &[("a", 4), ("b", 2)][..]),
        (&["aba"], &[("a", 1), ("b", 1), ("a", 1)]),
        (&["xababababy", "xaby"], &[("x", 2), ("a", 5), ("b", 5), ("y", 2)]),
        (&["abcabcacabc"], &[("a", 4), ("b", 3), ("c", 4)]),
        (&["ababcdcd"], &[("a", 2), ("b", 2), ("c", 2), ("d", 2)]),
    ] {
        let expected: Vec<_> =
            expected.iter().map(|&(table, runs)| (table.to_owned(), runs)).collect();
        assert_eq!(steps(transactions), expected, "{transactions:?}");
    }
}

#[test]
fn numbered_savepoints_make_one_shape() {
    let mut log = Log::default();
    for n in 0..3 {
        let (set, release) = (format!("SAVEPOINT `s1_x{n}`"), format!("release savepoint s1_x{n}"));
        log.script(n * 10, 1, 0, &["[a] BEGIN", &set, "DELETE FROM t", &release, "COMMIT"]);
    }
    let shapes = log.explain("a").details.transactions;
    assert_eq!(
        (shapes.len(), shapes[0].count, &*shapes[0].steps[1].statement),
        (1, 3, "SAVEPOINT ?")
    );
}

#[test]
fn a_long_transaction_keeps_its_gap_and_the_statements_beside_it() {
    let mut log = Log::default();
    let texts: Vec<_> = (0..500).map(|n| format!("[a] DELETE FROM t{n}")).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    log.run(0, 1, "BEGIN");
    let paused = log.script(1, 1, 2, &texts[..200]);
    let end = log.script(paused + 900, 1, 2, &texts[200..]);
    log.run(end, 1, "COMMIT");

    let details = log.explain("a").details;
    let (gap, hold) = (&details.gaps[0], &details.worst_holds[0]);
    let ends = [Some("DELETE FROM t199"), Some("DELETE FROM t200")];
    assert_eq!(([gap.from.as_deref(), gap.to.as_deref()], gap.amount.seconds), (ends, 0.9));
    let place = hold.timeline.iter().position(|line| line.seconds == 0.9).unwrap();
    assert_eq!([place - 1, place + 1].map(|at| hold.timeline[at].statement.as_deref()), ends);
    let statements = hold
        .timeline
        .iter()
        .map(|it| it.folded_statements.unwrap_or(it.statement.is_some().into()));
    assert_eq!((statements.sum::<u64>(), hold.statements), (502, 502));
    assert!(hold.timeline.len() <= 32 && hold.hold_seconds == (end + 1) as f64 / 1e3);
    let shape = &details.transactions[0];
    assert_eq!(shape.steps.len() as u64 + shape.further_statements, 502);
}

#[test]
fn a_transaction_older_than_the_log_has_its_longest_gap() {
    let mut log = Log::default();
    log.run(0, 1, "[a] UPDATE t SET a = 1");
    log.script(700, 1, 0, &["UPDATE u SET a = 1", "COMMIT"]);
    let gaps = log.explain("a").details.gaps;
    assert_eq!(gaps[0].summary, "699ms idle between this UPDATE and that UPDATE, once");
}

#[test]
fn a_hold_has_the_first_trace_id_in_it() {
    for (comment, id) in [
        (
            "traceparent='00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01'",
            Some("4bf92f3577b34da6a3ce929d0e0e4736"),
        ),
        ("job:x,trace_id:1-abc", Some("1-abc")),
        ("traceparent='\u{1b}',trace='x'", None),
    ] {
        let mut log = Log::default();
        log.script(0, 1, 0, &["[a] BEGIN", &format!("DELETE FROM t /*{comment}*/"), "COMMIT"]);
        assert_eq!(log.explain("a").details.worst_holds[0].trace_id.as_deref(), id);
    }
}

#[test]
fn a_flood_of_distinct_statements_is_bounded_and_said() {
    let mut log = Log::default();
    for n in 0..40_000 {
        log.run(n * 2, 1, &format!("[a] DELETE FROM t{n}"));
    }
    log.script(80_000, 1, 500, &["[a] BEGIN", "COMMIT"]);
    let explanation = log.explain("a");
    assert!(explanation.notes.iter().any(|note| note.contains("more distinct statements")));
    assert_eq!(explanation.details.gaps[0].amount.seconds, 0.5);
}

#[test]
fn one_statement_of_the_code_is_one_statement_whatever_its_values() {
    let mut log = Log::default();
    for (at, values) in (0..).step_by(100).zip(["1, 'a'", "NULL, -2", "TRUE, DEFAULT"]) {
        let ids = &"1,2,3"[..1 + at as usize / 50];
        let texts =
            [format!("INSERT t VALUES ({values})"), format!("DELETE FROM u WHERE id IN ({ids})")];
        log.script(at, 1, 20, &["[a] BEGIN", &texts[0], &texts[1], "COMMIT"]);
    }
    let shapes = log.explain("a").details.transactions;
    assert_eq!((shapes.len(), shapes[0].count), (1, 3));
}

#[test]
fn long_statements_that_differ_only_in_their_middle_stay_apart() {
    let (mut log, filler) = (Log::default(), "a = b AND ".repeat(200));
    let texts = ["x", "y"].map(|name| format!("DELETE FROM t WHERE {filler}{name} AND {filler}c"));
    log.script(0, 1, 0, &["[a] BEGIN", &texts[0], &texts[1], "COMMIT"]);
    assert_eq!(log.explain("a").details.transactions[0].steps.len(), 4);
}

#[test]
fn a_transaction_whose_tag_comes_late_is_all_that_tags() {
    let mut log = Log::default();
    let texts: Vec<_> = (0..100).map(|n| format!("DELETE FROM t{n}")).collect();
    log.run(0, 1, "BEGIN");
    let end = log.script(500, 1, 1, &texts.iter().map(String::as_str).collect::<Vec<_>>());
    log.script(end, 1, 0, &["[a] DELETE FROM u", "COMMIT"]);
    let explanation = log.explain("a");
    assert_eq!(
        explanation.details.worst_holds[0].tag_seconds,
        explanation.totals.unwrap().hold_seconds
    );
    assert_eq!(explanation.details.gaps[0].amount.seconds, 0.499);
}

#[test]
fn a_pin_that_only_seemed_to_time_out_is_taken_back() {
    let mut log = Log::default();
    log.connect(0, 1);
    log.run(0, 1, "[a] INSERT t VALUES (1)").insert_id = Some(true);
    log.run(1001, 1, "[b] SELECT a FROM t").end += 20 * SECOND;
    (0..22).for_each(|second| _ = log.run(second * 1000, 2, "[c] SELECT 1"));
    log.close(21_002, 1);
    log.sort();
    assert_eq!(log.explain("a").details.pins[0].seconds, 1.0);
}
