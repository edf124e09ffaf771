//! The split of waiting from holding, on a simulated queue. It covers pools far larger than those
//! of the captures.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::*;

struct Job {
    tag: &'static str,
    arrival: Micros,
    running: Micros,
    /// For a transaction, the time from the end of its BEGIN to its COMMIT.
    idle: Option<Micros>,
}

/// Serves the jobs in order of arrival. Gives their log, and the true hold of a tag.
fn serve(jobs: &[Job], size: usize, tag: &str) -> (Log, f64) {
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
    (log, crate::time::seconds(held))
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

#[test]
fn the_culprit_is_named_in_a_pool_of_two_hundred() {
    for (in_transaction, size_given, tolerance) in
        [(true, true, 0.01), (true, false, 0.01), (false, true, 0.25)]
    {
        let (log, truth) = serve(&jobs(1300 * MILLISECOND, in_transaction), 200, "culprit");
        let options =
            if size_given { with_settings("max_connections=200") } else { Options::default() };
        let report = log.report_with(options);
        let (top, case) =
            (&report.tags[0], format!("transaction {in_transaction}, size {size_given}"));
        assert_eq!(top.tag, "culprit", "{case}");
        assert!(
            (top.hold_seconds / truth - 1.0).abs() < tolerance,
            "{case}: {} of {truth}",
            top.hold_seconds
        );
        assert!(top.share > 0.9 && report.pools[0].ran_full, "{case}: share {}", top.share);
        assert!(report.hold_seconds <= 200.0 * report.duration_seconds, "{case}");
    }
}

#[test]
fn connections_that_the_log_does_not_show_are_noticed() {
    let (log, truth) = serve(&jobs(1300 * MILLISECOND, true), 200, "culprit");
    let report = log.report_with(with_settings("max_connections=10000"));
    assert!((report.tags[0].hold_seconds / truth - 1.0).abs() < 0.01 && report.tags[0].share > 0.9);
    assert_warns(&report, "behaves as a pool of 200, not 10000");
}

#[test]
fn slow_statements_in_a_pool_with_room_are_not_waiting() {
    let (log, truth) = serve(&jobs(1300 * MILLISECOND, false), 1000, "culprit");
    for options in [with_settings("max_connections=1000"), Options::default()] {
        let report = log.report_with(options);
        assert_eq!((report.tags[0].hold_seconds, report.waiting_seconds), (truth, 0.0));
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
    assert_eq!((report.hold_seconds, report.waiting_seconds), (truth, 0.0));
}

#[test]
fn a_lone_waiter_is_found_without_a_pool_size() {
    let mut log = Log::default();
    log.run(0, 1, "[hog] BEGIN");
    log.run(0, 2, "[hog] BEGIN");
    log.run(900, 1, "COMMIT");
    log.run(100, 3, "[victim] SELECT a FROM t").end = T0 + 902 * MILLISECOND;
    log.run(1500, 2, "COMMIT");
    let report = log.report();
    assert_eq!(states(&report, "victim"), [1, 0, 0]);
    assert_eq!((report.waiting_seconds, report.pools[0].size), (0.801, Some(2)));
}

#[test]
fn a_pool_timeout_shows_in_a_log_without_error_numbers() {
    let mut log = Log::default();
    let timeout = log.run(0, 1, "[victim] BEGIN");
    (timeout.hostgroup, timeout.errno, timeout.end) = (None, None, T0 + 10 * SECOND);
    let row = &log.report().tags[0];
    assert_eq!((row.pool_timeouts, row.waiting_seconds, row.hold_seconds), (1, 10.0, 0.0));
    assert_eq!((row.transactions, row.lock_errors), (0, None));
}

#[test]
fn the_ledger_is_bounded_though_no_time_passes() {
    let mut log = Log::default();
    (0..50_000).for_each(|session| _ = log.run(0, session % 5_000, "[a] SELECT 1"));
    log.analyse(Options::default(), |analysis, _| assert!(!analysis.books.ledger.is_overfull()));
}
