//! Incidents and awkward cases, against what an instrumented ProxySQL says was attached.
//!
//! With `--nocapture` these tests print figures of `docs/accuracy.md`.

use serde_json::{Value, json};

use crate::capture::{AUDIT, Capture, EVENTS, Scratch};
use crate::command::{Report, assert_near, items, number};

#[track_caller]
fn assert_every_tag_within(capture: Capture, report: &Report, seconds: f64) {
    for (tag, error) in capture.errors(report) {
        assert!(error.abs() <= seconds, "{}: {tag} is off by {error} s", capture.0);
    }
}

#[test]
fn a_log_that_begins_in_mid_incident_blames_no_waiter() {
    for (name, size, top) in [
        ("stall-at-log-start", "4", "counter"),
        ("log-on-late", "30", "unseen"),
        ("metadata-lock", "30", "browse"),
        ("row-lock", "30", "add_to_cart"),
        ("large-pool", "120", "checkout"),
    ] {
        let capture = Capture(name);
        let reports = [capture.report(&["--pool-size", size]), capture.report(&[])];
        let scores = reports.each_ref().map(|report| capture.misattributed(report));
        println!("{name:28} {:4.1}% with its size, {:4.1}% without", scores[0], scores[1]);
        assert!(scores[0] <= 5.0 && scores[1] <= 15.0, "{name}: {scores:?}");
        assert_eq!(reports.each_ref().map(Report::top), [top; 2], "{name}");
        let size: f64 = size.parse().unwrap();
        assert_eq!(reports[0].0["pools"][0]["size"], size);
        assert_near(number(&reports[1].0["pools"][0]["size"]), size, size / 10.0);
        assert!(reports[0].number("mean_connections") <= size, "{name}");
    }
}

#[test]
fn a_capture_of_a_long_queue_does_not_charge_the_quick_reads_for_it() {
    let capture = Capture("buffer-full-pool");
    let (report, expected) = (capture.report(&[]), capture.expected());
    assert_eq!([&report.0["start"], &report.0["end"]], [&expected["start"], &expected["end"]]);
    assert!(capture.misattributed(&report) <= 1.0, "{:?}", capture.errors(&report));
    assert_near(capture.errors(&report)["page"], 0.0, 0.2);
}

#[test]
fn a_capture_that_was_compressed_keeps_its_settings() {
    let report = Capture("buffer-full-pool").report(&[]);
    let kinds = items(&report.0["quality"]["reasons"]).iter().map(|it| &it["kind"]);
    assert_eq!(Vec::from_iter(kinds), ["unknown_ends", "waiting_estimated"]);
}

#[test]
fn the_time_of_clients_that_gave_up_is_unseen_and_not_their_waiters() {
    for options in [&["--pool-size", "2"][..], &[]] {
        let report = Capture("client-gives-up").report(options);
        assert_eq!(report.top(), "unseen");
        assert!(report.holds()["page"] < 0.05, "{:?}", report.holds());
        assert_near(report.holds()["unseen"], 6.0, 0.1);
    }
}

#[test]
fn a_full_period_starts_when_the_first_request_began_to_wait() {
    let report = Capture("row-lock").report_with_settings();
    let longest = items(&report.0["full_pools"])
        .iter()
        .map(|it| number(&it["full_seconds"]))
        .fold(0.0, f64::max);
    assert!((17.6..=21.0).contains(&longest), "{longest}");
}

#[test]
fn timeouts_on_a_hostgroup_with_no_server_are_no_full_pool() {
    for options in [&["--pool-size", "100"][..], &[]] {
        let report = Capture("empty-hostgroup").report(options);
        assert_eq!(
            (&report.0["full_pools"], &report.row("page")["pool_timeouts"]),
            (&json!([]), &json!(1))
        );
        assert_every_tag_within(Capture("empty-hostgroup"), &report, 0.01);
        report.assert_warns("hostgroup 20");
    }
}

#[test]
fn a_lock_pile_up_is_credited_to_its_root_and_other_time_to_no_one() {
    let blocking = |row: &Value| number(&row["blocking_seconds"]);
    for (name, root) in [("row-lock", "admin_price_import"), ("metadata-lock", "analyst_report")] {
        let report = Capture(name).report_with_settings();
        assert!(blocking(report.row(root)) > 0.7 * report.number("hold_seconds"), "{name}");
    }
    for name in [
        "large-pool",
        "exhausted",
        "flash-sale",
        "flash-sale-fixed",
        "read-write-split",
        "sysbench",
        "rails",
        "pdo",
    ] {
        let report = Capture(name).report_with_settings();
        let share = report.rows().iter().map(blocking).sum::<f64>() / report.number("hold_seconds");
        assert!(share < 0.05, "{name}: {share}");
    }
}

#[test]
fn small_cases_have_their_true_holds_with_the_settings_beside_the_logs() {
    for name in [
        "renumbered-types",
        "out-of-order",
        "long-hang",
        "delay-rule",
        "unlock-table-singular",
        "warning-pin",
        "multiplex2-match-pattern",
        "multiplexing-off-no-settings",
    ] {
        assert_every_tag_within(Capture(name), &Capture(name).report(&[]), 0.03);
    }
}

#[test]
fn stock_drivers_are_followed() {
    for (name, limit) in [("pdo", 3.0), ("rails", 1.0), ("rails-fixed", 3.0)] {
        let score = Capture(name).misattributed(&Capture(name).report_with_settings());
        println!("{name:28} {score:4.1}%");
        assert!(score <= limit, "{name}: {score}");
    }
    // Their set-up statement pins, and has no tag, so only the total can be compared.
    for (name, file) in [
        ("hikari", "settings.json"),
        ("hikari-with-rule", "rules.cnf"),
        ("sqlalchemy-with-rule", "rules.cnf"),
    ] {
        let report =
            Capture(name).report(&["--settings", &format!("{}/{file}", Capture(name).folder())]);
        let truth = number(&Capture(name).expected()["hold_seconds"]);
        assert_near(report.number("hold_seconds"), truth, 0.02 * truth);
    }
}

#[test]
fn tags_are_read_as_applications_write_them() {
    for (name, key) in [
        ("tag-value-with-space", Some("application")),
        ("tag-json-comment", Some("node_id")),
        ("tag-controller-and-action", Some("controller#action")),
        ("tag-controller-and-action", None),
        ("tag-bare-comment", Some("comment")),
    ] {
        let report = Capture(name).report(&key.map_or(vec![], |key| vec!["--tag-key", key]));
        assert_eq!(
            json!(report.holds().keys().collect::<Vec<_>>()),
            Capture(name).expected()["tag_names"],
            "{name}"
        );
    }
}

#[test]
fn every_postgresql_behaviour_is_within_ten_milliseconds() {
    for capture in ["postgres-behaviours", "postgres-behaviours-binary"].map(Capture) {
        let mut errors = capture.errors(&capture.report(&[]));
        // It is the first, and the time to open the backend connection is in its duration.
        assert!(errors.remove("autocommit").unwrap().abs() < 0.05);
        assert!(
            errors.len() > 15 && errors.values().all(|error| error.abs() <= 0.010),
            "{}: {errors:?}",
            capture.0
        );
    }
}

#[test]
fn a_postgresql_sale_is_attributed_in_a_calm_pool_and_a_full_one() {
    for capture in ["postgres-sale", "postgres-exhausted"].map(Capture) {
        let scores = [capture.report_with_settings(), capture.report(&[])]
            .map(|report| capture.misattributed(&report));
        println!("{:28} {:4.1}% with settings, {:4.1}% without", capture.0, scores[0], scores[1]);
        assert!(scores.iter().all(|score| *score <= 5.0), "{}: {scores:?}", capture.0);
    }
}

/// Its clients take back the connection that they have just released, and a worker that sleeps leaves
/// the others waiting for seconds, at the end with connections free.
#[test]
fn pgbench_in_a_full_pool_is_attributed_and_its_size_found() {
    for capture in ["postgres-pgbench-full", "postgres-pgbench-starved"].map(Capture) {
        let reports = [capture.report_with_settings(), capture.report(&[])];
        let scores = reports.each_ref().map(|report| capture.misattributed(report));
        println!("{:28} {:4.1}% with settings, {:4.1}% without", capture.0, scores[0], scores[1]);
        assert!(scores.iter().all(|score| *score <= 5.0), "{}: {scores:?}", capture.0);
        assert_eq!(reports[1].0["pools"][0]["size"], 4, "{}", capture.0);
    }
    // Opening a connection holds a BEGIN up too, and others pass it.
    assert_eq!(Capture("postgres-sale").report(&[]).0["pools"][0]["ran_full"], false);
}

#[test]
fn pgbench_and_the_pins_of_stock_postgresql_drivers_are_attributed() {
    let names = ["postgres-pgbench", "postgres-pgbench-prepared", "postgres-jdbc", "postgres-node"];
    for capture in names.map(Capture) {
        let score = capture.misattributed(&capture.report(&[]));
        println!("{:28} {score:4.1}%", capture.0);
        assert!(score <= 2.0, "{}: {score}", capture.0);
    }
}

#[test]
fn a_folder_with_both_sides_gives_both_with_their_pools_and_sessions_apart() {
    let (mysql, postgres) = (Capture("behaviours-3.0"), Capture("postgres-behaviours"));
    let scratch = Scratch::with_logs(mysql.bytes(EVENTS), mysql.bytes(AUDIT));
    scratch.write("pg-queries.log.00000001", postgres.bytes(EVENTS));
    scratch.write("pg-audit.log.00000001", postgres.bytes(AUDIT));
    let both = scratch.report(&[]);
    let apart = [mysql, postgres].map(|capture| capture.report(&[]).number("hold_seconds"));
    assert_near(both.number("hold_seconds"), apart[0] + apart[1], 1e-5);
    let sides: Vec<_> = items(&both.0["pools"]).iter().map(|pool| &pool["side"]).collect();
    assert!(sides.contains(&&json!("mysql")) && sides.contains(&&json!("postgresql")), "{sides:?}");
}

#[test]
fn two_proxies_files_under_one_name_are_no_restart() {
    let capture = Capture("flash-sale");
    let scratch = Scratch::new();
    scratch.write(EVENTS, capture.bytes(EVENTS));
    scratch.write("queries.log.00000002", capture.text(EVENTS).replace("127.0.0.1:", "10.0.0.2:"));
    let (both, one) = (scratch.report(&[]), Report::of(&[&scratch.path(EVENTS)]));
    assert_near(both.number("mean_connections"), 2.0 * one.number("mean_connections"), 0.01);
    assert!(!both.warns("restart"));
}
