//! The split of waiting from holding, on a simulated queue. It covers pools far larger than those
//! of the captures.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use holdtime_core::event::AuditKind;
use holdtime_core::quality::Reason;
use holdtime_core::time::{MILLISECOND, Micros, SECOND};

use crate::log::{Log, T0, at};

struct Job {
    tag: &'static str,
    arrival: Micros,
    running: Micros,
    /// For a transaction, the time from the end of its BEGIN to its COMMIT.
    idle: Option<Micros>,
}

/// Serves the jobs in order of arrival. Gives their log, and the true hold of a tag.
fn serve(jobs: &[Job], size: usize, tag: &str) -> (Log, Micros) {
    let mut free: BinaryHeap<_> = vec![Reverse(0); size].into();
    let (mut log, mut held) = (Log::default(), 0);
    for (session, job) in jobs.iter().enumerate() {
        let attached = free.pop().unwrap().0.max(job.arrival);
        let mut end = attached + job.running;
        let text = if job.idle.is_some() { "BEGIN" } else { "SELECT a FROM t" };
        let first = log.run(0, session as u64, &format!("[{}] {text}", job.tag));
        (first.start, first.end) = (T0 + job.arrival, T0 + end);
        if let Some(idle) = job.idle {
            end += idle;
            let commit = log.run(0, session as u64, "COMMIT");
            (commit.start, commit.end) = (T0 + end - 100, T0 + end);
        }
        held += if job.tag == tag { end - attached } else { 0 };
        free.push(Reverse(end + 20));
    }
    log.sort();
    (log, held)
}

/// Twelve seconds at 2,000 requests a second. From the third on, `culprit` takes about `slow`.
fn jobs(slow: Micros, in_transaction: bool) -> Vec<Job> {
    let spread = |n: i64, mean: Micros| mean / 2 + n * 7919 % 1009 * mean / 1009;
    let job = |n: i64| {
        let arrival = n * 500 + n * 131 % 400;
        let length = spread(n, if arrival < 3 * SECOND { 2000 } else { slow });
        match n % 10 {
            0 if in_transaction => {
                Job { tag: "culprit", arrival, running: spread(n, 200), idle: Some(length) }
            }
            0 => Job { tag: "culprit", arrival, running: length, idle: None },
            1 | 2 => Job {
                tag: "reserve",
                arrival,
                running: spread(n, 200),
                idle: Some(spread(n, 2000)),
            },
            _ => Job { tag: "page", arrival, running: spread(n, 400), idle: None },
        }
    };
    (0..24_000).map(job).collect()
}

fn assert_within(percent: i64, found: Micros, truth: Micros) {
    assert!((found - truth).abs() * 100 <= percent * truth, "{found} for {truth}");
}

#[test]
fn the_culprit_is_named_in_a_pool_of_two_hundred() {
    for (in_transaction, is_size_given, percent) in
        [(true, true, 1), (true, false, 1), (false, true, 3)]
    {
        let (log, truth) = serve(&jobs(1300 * MILLISECOND, in_transaction), 200, "culprit");
        let report =
            if is_size_given { log.with_settings("max_connections=200") } else { log }.report();
        assert_within(percent, report.of("culprit").hold(), truth);
        assert_within(percent + 2, report.0.hold(), truth);
        assert!(
            report.0.hold() <= 200 * report.0.covered.duration()
                && !report.0.full_periods().is_empty()
        );
    }
}

#[test]
fn a_given_size_stands_and_what_the_log_does_not_show_of_it_is_unseen() {
    let (log, truth) = serve(&jobs(1300 * MILLISECOND, true), 200, "culprit");
    let report = log.with_settings("max_connections=250").report();
    assert_within(1, report.of("culprit").hold(), truth);
    let full: Micros = report.0.full_periods().iter().map(|period| period.full).sum();
    assert_within(5, report.of("unseen").hold(), 50 * full);
    assert_eq!(report.0.hostgroup_size(&report.0.full_periods()[0].hostgroup), Some(250));
}

#[test]
fn unseen_time_is_the_same_when_the_queue_is_settled_a_step_at_a_time() {
    let (mut log, _) = serve(&jobs(1300 * MILLISECOND, true), 200, "culprit");
    log.run(200_000, 1, "[page] SELECT a FROM t");
    let mut log = log.with_settings("max_connections=250");
    let followed = log.report_with(|pipeline, next| Some(pipeline.advance(next - 1)));
    log.entries.pop();
    assert_within(5, followed.of("unseen").hold(), log.report().of("unseen").hold());
}

#[test]
fn slow_statements_in_a_pool_with_room_are_not_waiting() {
    let (log, truth) = serve(&jobs(1300 * MILLISECOND, false), 1000, "culprit");
    for report in [log.report(), log.with_settings("max_connections=1000").report()] {
        assert_eq!((report.of("culprit").hold(), report.waiting()), (truth, 0));
    }
}

#[test]
fn a_slow_database_is_not_taken_for_a_full_pool() {
    let mut reads = jobs(0, false);
    for job in &mut reads {
        let slowdown = if job.arrival < 3 * SECOND { 1 } else { 100 };
        (job.tag, job.idle, job.running) = ("page", None, (200 + job.arrival % 401) * slowdown);
    }
    let (log, truth) = serve(&reads, 1000, "page");
    let report = log.report();
    assert_eq!((report.0.hold(), report.waiting()), (truth, 0));
}

#[test]
fn a_waiter_is_found_without_a_pool_size_once_it_is_not_the_only_one() {
    let mut log = Log::default();
    for start in [0, 2000] {
        log.run(start, 1, "[hog] BEGIN");
        log.run(start, 2, "[hog] BEGIN");
        log.run(start + 900, 1, "COMMIT");
        log.run(start + 100, 3, "[victim] SELECT a FROM t").end = at(start + 902);
        log.run(start + 1500, 2, "COMMIT");
    }
    let report = log.report();
    assert_eq!((report.states("victim"), report.waiting()), ([2, 0, 0], 1602 * MILLISECOND));
    assert_eq!(report.0.pools.values().next().unwrap().size.unwrap().connections, 2);
}

#[test]
fn a_database_that_froze_is_no_full_pool() {
    let mut all = jobs(2000, true);
    for job in all.iter_mut().filter(|job| (5 * SECOND..5_200_000).contains(&job.arrival)) {
        job.running += 7 * SECOND - job.arrival + job.arrival % 9_000;
    }
    all.retain(|job| !(5_200_000..7_100_000).contains(&job.arrival));
    let (log, truth) = serve(&all, 1000, "page");
    for report in [log.report(), log.with_settings("max_connections=1000").report()] {
        assert_eq!((report.of("page").hold(), report.of("unseen").hold()), (truth, 0));
    }
}

#[test]
fn a_pool_timeout_shows_in_a_log_without_error_numbers() {
    let mut log = Log::default();
    let timeout = log.run(0, 1, "[victim] BEGIN");
    (timeout.hostgroup, timeout.errno, timeout.end) = (None, None, at(10_000));
    let victim = log.report().of("victim");
    assert_eq!((victim.pool_timeouts, victim.waiting, victim.hold()), (1, 10 * SECOND, 0));
}

/// Two sessions take turns on one connection for half a minute, and a read waits behind each turn.
fn one_connection_left() -> Log {
    let mut log = Log::default();
    for turn in 0..100 {
        let start = turn * 300;
        log.run(start, 1, "[cart] BEGIN");
        log.run(start + 296, 1, "COMMIT");
        log.run(start + 20 + turn % 7 * 30, 2, "[page] SELECT a FROM t").end = at(start + 298);
        log.run(start + 298, 3, "[page] SELECT a FROM t");
    }
    log
}

#[test]
fn statements_that_are_logged_long_after_they_filled_the_pool_get_their_time() {
    let mut log = one_connection_left();
    (10..19).for_each(|session| log.run(0, session, "[export] SELECT b FROM u").end = at(30_500));
    log.sort();
    let report = log.with_settings("max_connections=10").report();
    assert_within(1, report.of("export").hold(), 9 * 30_500 * MILLISECOND);
    assert_eq!((report.states("page")[0] / 100, report.states("unseen")), (2, [0; 3]));
}

#[test]
fn what_fills_the_pool_and_is_never_logged_is_unseen() {
    let report = one_connection_left().with_settings("max_connections=10").report();
    assert_within(10, report.of("unseen").hold(), 9 * 30 * SECOND);
    assert_eq!(report.states("page")[0] / 100, 2);
    report.assert_reason(|it| matches!(it, Reason::Unseen(_)) && it.may_hide_a_breach());
}

#[test]
fn a_waiter_is_not_charged_for_the_statement_of_a_client_that_gave_up() {
    let mut log = Log::default();
    log.connect(0, 1);
    log.run(0, 1, "[heavy] SELECT 1");
    log.run(50, 2, "[page] SELECT a FROM t").end = at(3002);
    log.audit(3000, 1, AuditKind::Close);
    log.sort();
    let report = log.with_settings("max_connections=1").report();
    assert_eq!((report.states("page")[0], report.states("unseen")[0]), (2, 2950));
}

#[test]
fn timeouts_while_a_server_is_down_are_no_full_pool() {
    let mut log = Log::default();
    log.run(0, 1, "[page] SELECT 1");
    (0..20).for_each(|n| {
        log.time_out(1000 + n * 1000, 11_000 + n * 1000, 2 + n as u64, "[page] SELECT 1")
    });
    log.run(31_000, 1, "[page] SELECT 1");
    let report = log.with_settings("max_connections=100").report();
    assert_eq!((report.0.hold(), report.0.full_periods().len()), (2 * MILLISECOND, 0));
    report.assert_reason(|it| matches!(it, Reason::NoServer(_, 20)));
}
