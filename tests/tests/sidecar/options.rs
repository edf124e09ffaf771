//! Tag keys, windows, filters and groupings.

use serde_json::json;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch};
use crate::command::{Report, assert_near, assert_refused, holdtime, stdout};

const FLASH_SALE: Capture = Capture("flash-sale");

/// The capture with each `/* conn_tag:x */` written as `before`, x, `after`.
fn retagged(before: &str, after: &str) -> Scratch {
    let text = FLASH_SALE.text(EVENTS).replace("/* conn_tag:", before).replace(" */", after);
    Scratch::with_logs(text, FLASH_SALE.text(AUDIT))
}

#[test]
fn other_comment_conventions_give_the_same_ranking() {
    let clean = FLASH_SALE.report(&[]);
    for (before, after, key) in [
        ("/* conn_tag='", "' */", "conn_tag"),
        ("/*action='a%2Fb',controller='", "',traceparent='00-5bd6-01'*/", "controller"),
        ("/*application:Shop,job:", ",line:/app/a.rb:12*/", "job"),
        ("/*dddbs='orders',ddps='", "'*/ /* other */", "ddps"),
    ] {
        assert_eq!(
            retagged(before, after).report(&["--tag-key", "absent", "--tag-key", key]),
            clean,
            "{key}"
        );
    }
}

#[test]
fn an_untagged_report_names_the_keys_that_it_saw() {
    let report =
        retagged("/*feature='", "',traceparent='00-5bd6-01',ann@example.com:x*/").report(&[]);
    assert_eq!(report.top(), "untagged");
    report.assert_warns("feature (17,900), traceparent (17,900). Try --tag-key feature.");
    assert!(!report.0.to_string().contains("example.com"));
    Capture("sysbench").report(&[]).assert_warns("Try --by digest");
}

#[test]
fn a_window_counts_only_its_own_time() {
    let capture = Capture("exhausted");
    let report = capture.report(&["--since", "+8s", "--until", "+14s"]);
    let start = capture.records(EVENTS)[0]["starttime_timestamp_us"].as_i64().unwrap();
    let (since, until) = (start + 8_000_000, start + 14_000_000);
    let truth: i64 =
        capture.attached().iter().map(|&(from, to)| (to.min(until) - from.max(since)).max(0)).sum();
    assert_near(report.number("hold_seconds"), truth as f64 / 1e6, 0.01 * truth as f64 / 1e6);
    assert_eq!((report.number("duration_seconds"), &report.0["warnings"]), (6.0, &json!([])));
    assert!(report.number("events") < report.number("events_read") / 2.0);

    let (first, last) = (report.0["start"].as_str().unwrap(), (until as f64 / 1e6).to_string());
    assert_eq!(capture.report(&["--since", first, "--until", &last]), report);
    capture
        .report(&["--until", "2020-01-01T00:00:00Z"])
        .assert_warns("The log runs from 2026-12-25T03:10:21Z");
}

#[test]
fn a_time_without_a_zone_is_local() {
    let mut command =
        holdtime(&["report", &FLASH_SALE.folder(), "--format=json", "--since=2026-12-25 05:08:58"]);
    let report = Report(
        serde_json::from_str(&stdout(command.env("TZ", "EET-2").output().unwrap())).unwrap(),
    );
    assert_eq!(report.0["start"], "2026-12-25T03:08:58Z");
}

#[test]
fn filters_select_hostgroups_users_and_schemas() {
    let capture = Capture("read-write-split");
    let all = capture.report(&[]);
    for pool in all.0["pools"].as_array().unwrap() {
        let only = capture.report(&["--hostgroup", &pool["hostgroup"].to_string()]);
        assert_eq!(
            (&only.0["pools"], &only.0["hold_seconds"]),
            (&json!([pool]), &pool["hold_seconds"])
        );
    }
    assert_eq!(capture.report(&["--user", "app", "--schema", "other", "--schema", "shop"]), all);
    for filter in ["--user", "--schema"] {
        let none = capture.report(&[filter, "other"]);
        assert!(none.rows().is_empty());
        none.assert_warns("None of the 1,417 events matches");
    }
}

#[test]
fn an_application_without_tags_is_ranked_by_what_it_has() {
    let capture = Capture("sysbench");
    let total = capture.report(&[]).number("hold_seconds");
    for (by, top) in [
        ("user", "app"),
        ("client", "127.0.0.1"),
        ("schema", "shop"),
        ("digest", "INSERT INTO sbtest1 (id, k, c, pad) VALUES (?, ...)"),
    ] {
        let report = capture.report(&["--by", by]);
        assert_eq!((report.top(), report.number("hold_seconds")), (top, total));
    }
    let by_digest = FLASH_SALE.report(&["--by", "digest"]);
    let digest = "SELECT total FROM carts WHERE id = ? FOR UPDATE";
    assert_eq!(by_digest.holds()[digest], FLASH_SALE.report(&[]).holds()["checkout_completion"]);
}

#[test]
fn a_pool_size_for_a_hostgroup_that_is_not_there_is_warned_of() {
    let report = |size| Capture("behaviours-3.0").report(&["--pool-size", size]);
    report("7=10").assert_warns("hostgroup 7, which is not in the log");
    assert!(!report("0=100").warns("not in the log"));
}

#[test]
fn bad_usage_is_refused_with_its_cause() {
    let (folder, scratch) = (Capture("failures").folder(), Scratch::new());
    let settings = scratch.write("settings.json", "{\"mysql-wait_timeout\": \"long\"}");
    let cases: [(&[&str], &str); 7] = [
        (&["--pool-size", "0"], "size of 1 or more"),
        (&["--pool-size", "writer=6"], "HOSTGROUP=SIZE"),
        (&["--since", "yesterday"], "expected a time such as"),
        (&["--since", "+2s", "--until", "+1s"], "is not before --until"),
        (&["--tag-key", "conn_tag:"], "a key has only"),
        (&["--settings", &settings], "mysql-wait_timeout: expected a whole number"),
        (&["--settings", "/dev/zero"], "larger than 16 MiB"),
    ];
    for (options, cause) in cases {
        assert_refused(&[&["report", &folder], options].concat(), &[cause]);
    }
}
