//! Timestamps that jump, and silences.

use holdtime_core::evidence::Fault;
use holdtime_core::quality::Quality;
use holdtime_core::time::{Micros, SECOND, Window, seconds};

use crate::log::{Entry, Log, T0, at};

/// Ten seconds of transactions that overlap, 400 statements a second. About 20 are open at a time.
fn busy() -> Log {
    let mut log = Log::default();
    for start in (0..10_000).step_by(5) {
        let session = (start / 5 % 40) as u64;
        log.run(start, session, "[busy] BEGIN");
        log.run(start + 102, session, "COMMIT");
    }
    log.sort();
    log
}

fn shift(entries: &mut [Entry], by: Micros) {
    for entry in entries {
        let Entry::Statement(statement) = entry else { continue };
        (statement.start, statement.end) = (statement.start + by, statement.end + by);
    }
}

fn busy_with_jump(by: Micros) -> Log {
    let mut log = busy();
    shift(&mut log.entries[2000..], by);
    log
}

#[test]
fn a_step_of_the_clock_is_charged_to_no_one() {
    let clean = busy().report().0;
    for by in [-86_400, -3600, -10, 3600, 86_400 * 365] {
        let report = busy_with_jump(by * SECOND).report();
        assert_eq!(report.faults(), [(Fault::ClockStep, 1)], "{by} s");
        assert!(
            (report.0.hold() - clean.hold()).abs() < SECOND / 10,
            "{by} s: {}",
            report.0.hold()
        );
        assert!(
            (report.0.covered.duration() - clean.covered.duration()).abs() < SECOND / 100,
            "{by} s"
        );
        assert_eq!(report.of("busy").transactions[0], 2000);
    }
}

#[test]
fn a_window_is_in_the_logs_own_time_on_either_side_of_a_step() {
    let mut log = busy_with_jump(-3600 * SECOND);
    for since in [T0 + SECOND, T0 - 3592 * SECOND] {
        log.window = Some(Window::new(since, since + SECOND));
        let bucket = log.report().0;
        assert_eq!(
            (
                bucket.covered.duration(),
                bucket.evidence.counts.selected_events,
                seconds(bucket.hold())
            ),
            (SECOND, 400, 20.6)
        );
    }
}

#[test]
fn a_hang_of_any_length_is_charged_in_full_and_pointed_out() {
    for length in [6, 60, 330, 600, 5000] {
        let report = busy_with_jump(length * SECOND).report();
        assert_eq!(report.faults(), [(Fault::Silence, 1)]);
        assert_eq!((report.0.hold() - busy().report().0.hold()) / (length * SECOND), 20);
    }
}

#[test]
fn a_silence_that_was_watched_has_passed_whatever_its_length() {
    let log = busy_with_jump(3600 * SECOND);
    let watched = log.report_with(|pipeline, next| Some(pipeline.advance(next - 1)));
    assert_eq!((watched.0.hold() - busy().report().0.hold()) / (3600 * SECOND), 20);
}

#[test]
fn a_long_silence_in_a_quiet_log_is_pointed_out_if_it_is_charged() {
    for (text, expected) in [("BEGIN", &[(Fault::Silence, 1)][..]), ("SELECT 1", &[])] {
        let mut log = Log::default();
        log.run(0, 1, text);
        log.run(3_600_000, 1, "COMMIT");
        assert_eq!(log.report().faults(), expected);
    }
}

#[test]
fn one_stray_timestamp_moves_nothing_else() {
    let clean = busy().report().0.hold();
    for by in [-T0, -3600 * SECOND, 3600 * SECOND, T0] {
        for index in [2, 2000, 2001, 3999] {
            let mut log = busy();
            shift(&mut log.entries[index..=index], by);
            let report = log.report();
            assert_eq!(report.faults().len(), 1, "record {index} by {by}");
            assert!(
                (report.0.hold() - clean).abs() < SECOND / 100,
                "record {index} by {by}: {}",
                report.0.hold()
            );
        }
    }
}

#[test]
fn a_negative_duration_is_zero() {
    let mut log = Log::default();
    log.run(0, 1, "[t] BEGIN");
    log.run(50, 1, "UPDATE t SET a = 1").end = at(40);
    log.run(100, 1, "COMMIT");
    let report = log.report();
    assert_eq!((report.states("t"), report.faults()), ([2, 99, 0], vec![(Fault::BadDuration, 1)]));
}

#[test]
fn a_break_in_logging_ends_every_hold_and_is_told_in_time() {
    let mut log = busy_with_jump(600 * SECOND);
    let Entry::Statement(resumed) = &mut log.entries[2000] else { unreachable!() };
    resumed.is_first_in_file = true;
    let bucket = log.report().0;
    assert!(bucket.hold() <= busy().report().0.hold());
    assert_eq!(bucket.evidence.faults[&Fault::Missing].time / SECOND, 600);
    assert_eq!(
        (
            bucket.covered.duration() / SECOND,
            Quality::of(&bucket).hiding_a_breach().next().is_some()
        ),
        (10, true)
    );
}

#[test]
fn a_disconnect_after_a_step_back_is_kept_until_the_statements_get_there() {
    let mut log = busy_with_jump(-3600 * SECOND);
    let mut early = Log::default();
    early.connect(0, 99);
    early.run(0, 99, "[gone] BEGIN");
    early.close(8001 - 3_600_000, 99);
    log.entries.splice(0..0, early.entries);
    assert!((7990..8010).contains(&log.report().states("gone")[1]));
}

#[test]
fn nothing_accrues_once_the_proxy_is_gone() {
    let mut log = Log::default();
    log.connect(0, 1);
    log.run(0, 1, "[stuck] BEGIN");
    log.run(4000, 2, "SELECT 1");
    log.entries.extend([Entry::Gone(at(12_000)), Entry::Gone(at(60_000))]);
    let report = log.report_with(|pipeline, next| {
        let batch = pipeline.advance(next - 1);
        assert_eq!(
            pipeline.open_holds().len(),
            usize::from((at(4000)..=at(12_000)).contains(&next))
        );
        Some(batch)
    });
    assert_eq!(
        (report.states("stuck"), report.0.covered.duration()),
        ([1, 4000, 0], at(4001) - T0)
    );
}
