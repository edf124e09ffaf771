//! A sidecar's last minutes.

use super::study::studied;
use super::*;
use crate::advice::Advice;
use crate::analysis::Reach;
use crate::output::top::Top;
use crate::state::{decode, encode};
use crate::study::{CHAPTERS, Purpose, Watched};

const MINUTE: i64 = 60_000;

fn live() -> Options {
    let options = Options { percentiles: false, ..Options::default() };
    studied(
        Purpose::Live(Watched { timed: vec!["late*".into()], named: vec!["late_one".into()] }),
        options,
    )
}

/// Feeds the log to a sidecar's analysis, and leaves it unfinished.
fn follow(log: &Log, analysis: &mut Analysis) {
    if analysis.proxies.is_empty() {
        analysis.add_proxy(String::new());
    }
    for record in &log.records {
        let location = Location { file: "log".into(), offset: 0 };
        let step = analysis.interpret(record, Origin { proxy: 0, location, first_in_file: false });
        analysis.step(0, &mut step.unwrap());
    }
}

fn recent(analysis: &Analysis) -> Report {
    let period = analysis.period(Reach::Chapters(CHAPTERS));
    Report::of(
        analysis,
        &period,
        Advice::new(
            &crate::advice::cases(analysis, &period),
            analysis,
            &period,
            &analysis.usage(&period),
        ),
        Vec::new(),
    )
}

/// `old` is slow for five minutes, `steady` reads for half an hour, and `stuck` never commits.
fn half_an_hour() -> Analysis {
    let (mut log, mut analysis) = (Log::default(), Analysis::new(live()));
    (1..=3).for_each(|id| log.connect(0, id));
    log.script(0, 3, 0, &["[stuck] BEGIN", "DELETE FROM t WHERE id = 7"]);
    for at in (0..30 * MINUTE).step_by(1000) {
        log.run(at, 1, "[steady] SELECT a FROM t");
        if at < 5 * MINUTE {
            log.script(at, 2, 200, &["[old] BEGIN", "DELETE FROM t", "COMMIT"]);
        }
    }
    log.sort();
    follow(&log, &mut analysis);
    analysis
}

#[test]
fn old_minutes_are_forgotten_and_an_open_hold_counts_for_the_rest() {
    let analysis = half_an_hour();
    let report = recent(&analysis);
    assert!((600.0..=900.0).contains(&report.duration_seconds));
    let means: Vec<_> =
        report.tags.iter().map(|it| (&*it.tag, (it.mean_connections * 1e3).round())).collect();
    assert_eq!(means, [("stuck", 1000.0), ("steady", 1.0)]);
    let findings: Vec<_> = report.findings.iter().map(|it| (&*it.tag, &*it.title)).collect();
    assert_eq!(findings, [("stuck", "transactions left open")]);

    let (usage, until) = analysis.usage(&analysis.period(Reach::Chapters(CHAPTERS)));
    let held = usage.chart.columns.values().flat_map(|column| column.iter()).map(|(_, it)| it.held);
    let mean = held.sum::<Micros>() as f64 / (until - usage.since()) as f64;
    assert!((1.0..1.01).contains(&mean) && usage.chart.columns.len() <= 360, "{mean}");
}

#[test]
fn a_silent_log_with_nothing_held_keeps_what_it_last_showed() {
    let (mut log, mut analysis) = (Log::default(), Analysis::new(live()));
    log.script(0, 1, 200, &["[a] BEGIN", "DELETE FROM t", "COMMIT"]);
    follow(&log, &mut analysis);
    for (silence, is_past) in [(60, false), (3600, true)] {
        analysis.idle(0, silence * SECOND);
        assert_eq!(analysis.period(Reach::Chapters(CHAPTERS)).is_past, is_past);
        assert_eq!(states(&recent(&analysis), "a"), [3, 400, 0]);
    }
}

#[test]
fn a_budgeted_tag_has_percentiles_however_many_came_before_it() {
    let (mut log, mut analysis) = (Log::default(), Analysis::new(live()));
    let tags = (0..150).map(|n| format!("t{n}")).chain(["late_one".into()]);
    (0..).zip(tags).for_each(|(at, tag)| _ = log.run(at * 2, 1, &format!("[{tag}] SELECT 1")));
    follow(&log, &mut analysis);
    analysis.idle(0, 10 * SECOND);
    let report = recent(&analysis);
    let is_timed = |tag: &str| report.tags.iter().any(|it| it.tag == tag && it.has_percentiles);
    assert_eq!(["t0", "t149", "late_one"].map(is_timed), [true, false, true]);
}

#[test]
fn of_too_many_open_holds_the_oldest_keep_their_statements() {
    let (mut log, mut analysis) = (Log::default(), Analysis::new(live()));
    (0..10_000).for_each(|id| _ = log.run(id, id as u64, "[a] BEGIN"));
    follow(&log, &mut analysis);
    let stories = analysis.open_holds().filter(|(hold, _)| hold.story.is_some()).count();
    let top = Top::new(&analysis, Vec::new());
    assert!((2_000..=3_000).contains(&stories) && top.open_holds == 10_000);
    assert!(top.holds.iter().all(|hold| hold.last_statement.is_some()));
    assert!(recent(&analysis).notes.iter().any(|note| note.starts_with("More holds were open")));
}

#[test]
fn a_checkpoint_has_no_statement_and_its_holds_go_on_without_one() {
    let before = half_an_hour();
    let last = |analysis: &Analysis| Top::new(analysis, Vec::new()).holds.remove(0).last_statement;
    assert_eq!(last(&before).as_deref(), Some("DELETE FROM t WHERE id = ?"));
    let bytes = encode(&before).unwrap();
    let plain = zstd::decode_all(bytes.splitn(2, |&byte| byte == b'\n').nth(1).unwrap()).unwrap();
    let has = |text: &str| memchr::memmem::find(&plain, text.as_bytes()).is_some();
    assert!(has("stuck") && !has(" FROM t"));

    let mut analysis: Analysis = decode(&bytes).unwrap();
    analysis.configure(live());
    assert_eq!(last(&analysis), None);
    let mut log = Log::default();
    log.script(30 * MINUTE, 3, 99, &["DELETE FROM u", "COMMIT"]);
    follow(&log, &mut analysis);
    analysis.idle(0, 10 * SECOND);
    // It has been seen with one statement only, which is no reason to call it needless.
    let findings = recent(&analysis).findings;
    assert!(findings.iter().all(|it| it.kind == crate::advice::Kind::OutsideWork), "{findings:#?}");
}

fn means(analysis: &Analysis, chapters: usize) -> Vec<(String, f64)> {
    let period = analysis.period(Reach::Chapters(chapters));
    let tags = Report::of(analysis, &period, Advice::default(), Vec::new()).tags.into_iter();
    tags.map(|row| (row.tag, (row.mean_connections * 10.0).round() / 10.0)).collect()
}

#[test]
fn a_hold_that_spans_a_restart_is_still_one_connection() {
    let mut analysis: Analysis = decode(&encode(&half_an_hour()).unwrap()).unwrap();
    analysis.configure(live());
    let mut log = Log::default();
    (0..10).for_each(|n| _ = log.run(34 * MINUTE + n * 1000, 1, "[steady] SELECT a FROM t"));
    follow(&log, &mut analysis);
    assert_eq!(means(&analysis, 2)[0], ("stuck".into(), 1.0));
}

#[test]
fn what_came_before_a_long_silence_is_not_recent() {
    let (mut log, mut analysis) = (Log::default(), Analysis::new(live()));
    log.script(0, 1, 200, &["[old] BEGIN", "COMMIT"]);
    follow(&log, &mut analysis);
    analysis.idle(0, 14 * 60 * SECOND);
    log.records.clear();
    log.script(14 * MINUTE, 2, 200, &["[new] BEGIN", "DELETE FROM t", "COMMIT"]);
    follow(&log, &mut analysis);
    assert_eq!(means(&analysis, 2).into_iter().map(|(tag, _)| tag).collect::<Vec<_>>(), ["new"]);
}

#[test]
fn a_budgeted_tag_keeps_its_name_over_the_cap_and_a_stuck_hold_is_in_its_percentile() {
    let (mut log, mut analysis) =
        (Log::default(), Analysis::new(Options { max_tags: 2, ..live() }));
    (0..3).for_each(|n| _ = log.script(n * 3000, 1, 2000, &[&format!("[t{n}] BEGIN"), "COMMIT"]));
    log.run(9000, 2, "[late_one] BEGIN");
    follow(&log, &mut analysis);
    analysis.idle(0, 3 * SECOND);
    analysis.promote_tags();
    let row = recent(&analysis).tags.into_iter().find(|row| row.tag == "late_one").unwrap();
    assert_eq!(row.hold_p99_seconds, 3.0);
}

#[test]
fn a_pool_that_stays_full_has_no_more_holders_than_it_had() {
    let (mut log, mut analysis) = (Log::default(), Analysis::new(live()));
    log.connect(0, 1);
    log.run(0, 1, "[hog] BEGIN");
    for at in (0..40 * MINUTE).step_by(1000) {
        let waiter = log.run(at, 2, "[victim] SELECT a FROM t");
        (waiter.hostgroup, waiter.errno, waiter.end) = (None, Some(9001), waiter.start + SECOND);
        waiter.error = b"reaching hostgroup 0 after 1000ms".into();
    }
    follow(&log, &mut analysis);
    let report = recent(&analysis);
    let full: f64 = report.full_pools.iter().map(|period| period.full_seconds).sum();
    assert!((full - report.duration_seconds).abs() < 10.0);
    for period in report.full_pools {
        assert!(
            (period.holders[0].mean - 1.0).abs() < 0.01
                && (period.waiters[0].mean - 1.0).abs() < 0.01,
            "{period:?}"
        );
    }
}

#[test]
fn old_junk_that_is_retired_does_not_come_back_as_recent() {
    let (mut log, mut analysis) =
        (Log::default(), Analysis::new(Options { max_tags: 2, ..live() }));
    for n in 0..900 {
        log.script(n * 100, 1, 90, &[&format!("[old{n}] BEGIN"), "COMMIT"]);
    }
    for n in 0..3600 {
        log.run(
            2 * MINUTE + n * 500,
            1,
            &if n < 2400 { "SELECT 1".into() } else { format!("[new{n}] SELECT 1") },
        );
    }
    follow(&log, &mut analysis);
    assert!(recent(&analysis).hold_seconds < 2.0);
}
