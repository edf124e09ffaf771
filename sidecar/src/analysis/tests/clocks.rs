//! Timestamps that jump.

use super::*;
use crate::time::Moment;

/// Ten seconds of transactions that overlap, 400 statements a second.
fn busy() -> Log {
    let mut log = Log::default();
    for at in (0..10_000).step_by(5) {
        let session = (at / 5 % 40) as u64;
        log.run(at, session, "[busy] BEGIN");
        log.run(at + 102, session, "COMMIT");
    }
    log.sort();
    log
}

fn shift(records: &mut [Record<'_>], by: Micros) {
    for record in records {
        let Record::Statement(statement) = record else { continue };
        (statement.start, statement.end) = (statement.start + by, statement.end + by);
    }
}

fn faults(report: &Report) -> Vec<(&str, u64)> {
    report.faults.iter().map(|fault| (fault.kind, fault.count)).collect()
}

#[test]
fn a_step_of_the_clock_is_charged_to_no_one() {
    let clean = busy().report();
    for seconds in [-86_400, -3600, -10, -1, 600, 86_400 * 365] {
        let mut log = busy();
        shift(&mut log.records[2000..], seconds * SECOND);
        let report = log.report();
        assert_eq!(faults(&report), [("clock_step", 1)], "{seconds} s");
        assert!(
            (report.hold_seconds - clean.hold_seconds).abs() < 0.1,
            "{seconds} s: {}",
            report.hold_seconds
        );
        assert!((report.duration_seconds - clean.duration_seconds).abs() < 0.01);
        assert_eq!(report.tags[0].commits, 2000);
    }
}

#[test]
fn a_window_is_in_the_logs_own_time_on_either_side_of_a_step() {
    let mut log = busy();
    shift(&mut log.records[2000..], -3600 * SECOND);
    for since in [T0 + SECOND, T0 - 3592 * SECOND] {
        let (since, until) = (Some(Moment::At(since)), Some(Moment::At(since + SECOND)));
        let report = log.report_with(Options { since, until, ..Options::default() });
        assert_eq!((report.duration_seconds, report.events, report.hold_seconds), (1.0, 400, 20.6));
    }
}

#[test]
fn a_long_silence_in_a_quiet_log_is_pointed_out_if_it_is_charged() {
    for (text, expected) in [("BEGIN", &[("silence", 1)][..]), ("SELECT 1", &[])] {
        let mut log = Log::default();
        log.run(0, 1, text);
        log.run(3_600_000, 1, "COMMIT");
        assert_eq!(faults(&log.report()), expected);
    }
}

#[test]
fn one_stray_timestamp_moves_nothing_else() {
    let clean = busy().report();
    for by in [-T0, -3600 * SECOND, 3600 * SECOND, T0] {
        for index in [2, 2000, 2001, 3999] {
            let mut log = busy();
            shift(&mut log.records[index..=index], by);
            let report = log.report();
            assert_eq!(report.faults.len(), 1, "record {index} by {by}");
            assert!(
                (report.hold_seconds - clean.hold_seconds).abs() < 0.01,
                "record {index} by {by}: {}",
                report.hold_seconds
            );
        }
    }
}

#[test]
fn a_hang_is_charged_and_pointed_out() {
    let mut log = busy();
    shift(&mut log.records[2000..], 60 * SECOND);
    let report = log.report();
    assert_eq!(faults(&report), [("silence", 1)]);
    assert_eq!(((report.hold_seconds - busy().report().hold_seconds) / 60.0).round(), 20.0);
}

#[test]
fn a_negative_duration_is_zero() {
    let mut log = Log::default();
    log.run(0, 1, "[t] BEGIN");
    log.run(50, 1, "UPDATE t SET a = 1").end = T0 + 40 * MILLISECOND;
    log.run(100, 1, "COMMIT");
    let report = log.report();
    assert_eq!(states(&report, "t"), [2, 99, 0]);
    assert_warns(&report, "taken as zero (1 time): log offset 1");
}

#[test]
fn a_short_jump_in_full_flow_is_pointed_out() {
    let mut log = busy();
    shift(&mut log.records[2000..], 6 * SECOND);
    assert_eq!(faults(&log.report()), [("silence", 1)]);
}

#[test]
fn a_disconnect_while_logging_was_off_ends_its_hold() {
    let mut log = busy();
    shift(&mut log.records[2000..], 600 * SECOND);
    log.run(4000, 99, "[gone] BEGIN");
    log.close(300_000, 99);
    log.sort();
    assert!((1000..1100).contains(&states(&log.report(), "gone")[1]));
}

#[test]
fn a_disconnect_after_a_step_back_is_kept_until_the_events_get_there() {
    let mut log = busy();
    shift(&mut log.records[2000..], -3600 * SECOND);
    let mut early = Log::default();
    early.connect(0, 99);
    early.run(0, 99, "[gone] BEGIN");
    early.close(8001 - 3_600_000, 99);
    early.close(8002 - 3_600_000, 98);
    log.records.splice(0..0, early.records);
    assert!((7990..8010).contains(&states(&log.report(), "gone")[1]));
}
