//! The report against what an instrumented ProxySQL says was attached.
//!
//! With `--nocapture` these tests print the figures of `docs/accuracy.md`.

use serde_json::{Value, json};

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines, written_at};
use crate::command::assert_near;

/// The most misattributed time allowed, in percent: with the proxy's settings, and without.
const LIMITS: [(&str, f64, f64); 19] = [
    ("flash-sale", 1.0, 1.0),
    ("flash-sale-binary", 1.0, 1.0),
    ("flash-sale-fixed", 1.5, 1.5),
    ("read-write-split", 1.0, 1.0),
    ("sysbench", 1.0, 1.0),
    ("calm-bursts", 1.0, 1.0),
    ("restart", 1.0, 1.0),
    ("flush-and-format-change", 1.0, 1.0),
    ("exhausted", 2.0, 2.0),
    ("exhausted-bursts", 2.0, 2.0),
    ("exhausted-long-waits", 2.0, 2.0),
    ("exhausted-mild", 2.0, 2.0),
    ("exhausted-one-worker", 2.0, 2.0),
    // Here single statements of widely varying length hold the pool, which is the hardest case.
    ("exhausted-throughout", 3.0, 5.0),
    ("exhausted-two-hostgroups", 3.0, 5.0),
    ("exhausted-autocommit-only", 3.0, 5.0),
    ("exhausted-slow-selects", 3.0, 3.0),
    ("exhausted-slowdown", 3.0, 8.0),
    ("exhausted-search-heavy", 2.0, 5.0),
];

#[test]
fn little_time_is_misattributed_and_the_top_holder_is_right() {
    for (name, with_settings, without) in LIMITS {
        let (capture, expected) = (Capture(name), Capture(name).expected());
        let hold = |(_, tag): &(&String, &Value)| tag["hold_seconds"].as_f64().unwrap();
        let tags = expected["tags"].as_object().unwrap();
        let (top, _) = tags.iter().max_by(|a, b| hold(a).total_cmp(&hold(b))).unwrap();

        let reports = [capture.report_with_settings(), capture.report(&[])];
        let scores = reports.each_ref().map(|report| capture.misattributed(report));
        println!("{name:28} {:4.1}% with settings, {:4.1}% without", scores[0], scores[1]);
        assert!(scores[0] <= with_settings && scores[1] <= without, "{name}: {scores:?}");
        for report in reports {
            assert_eq!(report.top(), top, "{name}");
            assert_eq!(
                (&report.0["events"], &report.0["skipped_records"]),
                (&expected["events"], &json!(0))
            );
            assert_eq!(report.0["pools"][0]["ran_full"], name.starts_with("exhausted"), "{name}");
            let clean = report.0["warnings"] == json!([]);
            assert_eq!(
                clean,
                !["sysbench", "restart"].contains(&name),
                "{name}: {}",
                report.0["warnings"]
            );
        }
    }
}

#[test]
fn states_and_waiting_match_the_truth() {
    for capture in ["flash-sale", "flash-sale-binary", "exhausted"].map(Capture) {
        let report = capture.report_with_settings();
        for (tag, truth) in capture.expected()["tags"].as_object().unwrap() {
            for state in [
                "executing_seconds",
                "idle_in_transaction_seconds",
                "pinned_seconds",
                "waiting_seconds",
            ] {
                assert_near(
                    report.row(tag)[state].as_f64().unwrap(),
                    truth[state].as_f64().unwrap_or(0.0),
                    0.2,
                );
            }
        }
    }
}

#[test]
fn a_pools_peak_and_an_unstated_size_match_the_truth() {
    for capture in ["flash-sale", "exhausted"].map(Capture) {
        let mut changes: Vec<_> =
            capture.attached().iter().flat_map(|&(from, to)| [(from, 1), (to, -1)]).collect();
        changes.sort_unstable();
        let levels = changes.iter().scan(0, |level, (_, change)| {
            *level += change;
            Some(*level)
        });
        assert_eq!(capture.report(&[]).0["pools"][0]["peak_connections"], levels.max().unwrap());
    }
    let pool = &Capture("exhausted").report(&[]).0["pools"][0];
    assert_eq!((&pool["size"], &pool["size_inferred"]), (&json!(6), &json!(true)));
    assert_eq!(Capture("flash-sale").report(&[]).0["pools"][0]["size"], Value::Null);
}

#[test]
fn an_unstated_size_does_not_depend_on_where_the_log_begins() {
    let capture = Capture("exhausted");
    let (events, audit) = (capture.records(EVENTS), capture.text(AUDIT));
    for skipped in [300, 600, 900, 1200, 1500] {
        let report = Scratch::with_logs(lines(&events[skipped..]), &audit).report(&[]);
        assert_eq!(report.0["pools"][0]["size"], 6, "{skipped}");
    }
}

#[test]
fn every_behaviour_and_failure_is_within_ten_milliseconds() {
    for name in [
        "behaviours-2.7",
        "behaviours-2.7-binary",
        "behaviours-3.0",
        "behaviours-3.0-binary",
        "failures",
    ] {
        let capture = Capture(name);
        for report in [capture.report_with_settings(), capture.report(&[])] {
            assert_eq!(report.0["events"], capture.expected()["events"]);
            for (tag, error) in capture.errors(&report) {
                let invisible = ["blind_warning", "blind_reset_connection"].contains(&&*tag)
                    || (tag == "blind_error" && name != "behaviours-3.0");
                if tag == "auto_increment_timeout" {
                    assert_near(report.holds()[&tag], 11.0, 1.0);
                } else if !invisible {
                    assert!(error.abs() <= 0.010, "{name}: {tag} is off by {error} s");
                }
            }
        }
    }
}

#[test]
fn behaviours_follow_the_proxys_settings() {
    // No log has a warning, a reset, or a statement that was cut off.
    const INVISIBLE: [&str; 5] = [
        "blind_warning",
        "blind_reset_connection",
        "disconnect_while_running",
        "disconnect_while_running_in_transaction",
        "killed_while_running",
    ];
    // The proxy passes this tracked SET on without pinning, which looks like an untracked one.
    const MISTAKEN: &str = "executable_set_tagged";
    let cases: [(&str, &[&str]); 12] = [
        ("settings-defaults", &[]),
        ("settings-auto-increment-0", &[]),
        ("settings-autocommit-false-is-transaction", &[]),
        ("settings-enforce-autocommit-on-reads", &[]),
        ("settings-no-hostgroup-lock", &[]),
        ("settings-no-multiplexing", &[]),
        ("settings-not-persistent", &[]),
        ("settings-timeouts", &[]),
        // The timer fires up to a second late.
        ("settings-auto-increment-2", &["long_idle_in_auto_increment_pin"]),
        // The format has no error numbers.
        (
            "settings-defaults-binary",
            &[
                "blind_error",
                "two_errors",
                "syntax_error",
                "lock_wait_timeout_autocommit",
                "error_then_bare_rollback",
            ],
        ),
        // A SAVEPOINT that the proxy cannot read holds nothing. The truth gives the pin of
        // `identity_untagged` to its untagged `SELECT @@IDENTITY`, though that pins nothing here.
        (
            "settings-no-digests",
            &[
                "savepoint_autocommit_off",
                "savepoint_autocommit_off_tagged_commit",
                "identity_untagged",
                "untagged",
            ],
        ),
        // Likewise; and `tracked_set` draws a warning.
        (
            "settings-keep-comment",
            &[
                "savepoint_autocommit_off",
                "savepoint_autocommit_off_tagged_commit",
                "tracked_set",
                "untagged",
            ],
        ),
    ];
    for (name, exceptions) in cases {
        let capture = Capture(name);
        for (tag, error) in capture.errors(&capture.report_with_settings()) {
            let excepted =
                INVISIBLE.iter().chain([&MISTAKEN]).chain(exceptions).any(|other| *other == tag);
            let tolerance = if tag == "auto_increment_timeout" { 1.5 } else { 0.030 };
            assert!(excepted || error.abs() <= tolerance, "{name}: {tag} is off by {error} s");
        }
    }
    // Every hold here ends by a timer.
    let delay = Capture("settings-connection-delay");
    assert!(delay.misattributed(&delay.report_with_settings()) < 3.0);
    assert!(delay.misattributed(&delay.report(&[])) > 10.0);
}

#[test]
fn failures_are_counted() {
    let report = Capture("failures").report_with_settings();
    let (starved, victim) = (report.row("pool_timeout"), report.row("deadlock_victim"));
    assert_eq!((&starved["pool_timeouts"], &starved["holds"]), (&json!(3), &json!(0)));
    assert_near(starved["waiting_seconds"].as_f64().unwrap(), 0.9, 0.005);
    assert_eq!((&victim["lock_errors"], &victim["rollbacks"]), (&json!(1), &json!(1)));
    assert_near(victim["pinned_seconds_by_cause"]["error"].as_f64().unwrap(), 0.2016, 0.001);
    assert_eq!(
        Capture("behaviours-3.0").report(&[]).row("quit_in_transaction")["abandoned_transactions"],
        1
    );
}

#[test]
fn counts_match_the_statements_in_the_log() {
    let report = Capture("flash-sale").report(&[]);
    let counts = |tag| {
        ["transactions", "reads", "writes"].map(|field| report.row(tag)[field].as_u64().unwrap())
    };
    assert_eq!(counts("checkout_completion"), [494, 494, 988]);
    assert_eq!(counts("promotion_calc"), [320, 3840, 0]);
    assert_eq!(counts("cart_update"), [803, 0, 803]);
    assert_eq!(counts("order_audit"), [0, 0, 68]);
    assert_eq!(report.row("checkout_completion")["holds"], 494);
    let block = &report.0["reservations"];
    assert_eq!(
        (&block["transactions"], &block["nested_in"]),
        (&json!(1740), &json!({"checkout_completion": 494}))
    );
    assert_eq!(block["hold_seconds"], report.row("inventory_reserve")["hold_seconds"]);
}

#[test]
fn logging_turned_on_in_mid_incident_names_the_holder() {
    let capture = Capture("exhausted");
    let (events, audit) = (capture.records(EVENTS), capture.records(AUDIT));
    let second = |n: i64| written_at(&events[0]) + n * 1_000_000;
    let inside = |at: i64| (second(8)..second(14)).contains(&at);
    let truth = capture
        .attached()
        .into_iter()
        .map(|(from, to)| (to.min(second(14)) - from.max(second(8))).max(0));
    let truth = truth.sum::<i64>() as f64 / 1e6;

    let ended_inside = lines(events.iter().filter(|record| inside(written_at(record))));
    let started_inside =
        |record: &&Value| inside(record["starttime_timestamp_us"].as_i64().unwrap());
    let wholly_inside =
        lines(events.iter().filter(started_inside).filter(|record| inside(written_at(record))));
    for slice in [ended_inside, wholly_inside] {
        for audit in [String::new(), lines(&audit)] {
            for options in [&[][..], &["--pool-size", "6"]] {
                let report = Scratch::with_logs(&slice, &audit).report(options);
                let held = report.number("hold_seconds");
                println!(
                    "seconds 8 to 14 of exhausted: {held:.1} s of a true {truth:.1} s, {options:?}"
                );
                assert_eq!(report.top(), "checkout_completion");
                assert!(held <= 6.0 * 6.0, "{held}");
                assert_near(held, truth, 0.02 * truth);
                report.assert_warns("may have begun before the log does");
            }
        }
    }
}
