//! Each kind of finding, on the least log that shows it, and on the nearest that must not.

use serde_json::Value;

use crate::command::{items, number};
use crate::scripted::{INSERT, LOCK, READ, Script, WRITE};

const GAP: &str = "outside_work";
const SINGLE: &str = "single_statement_transaction";
const READ_ONLY: &str = "read_only_transaction";

/// Of a session that sends these statements `gap` apart, and leaves after `linger`.
fn findings(texts: &[&str], gap: i64, linger: i64) -> Vec<Value> {
    let mut script = Script::default();
    let end = script.series(0, 1, gap, texts);
    script.close(end + linger, 1);
    items(&script.report().0["findings"]).into()
}

fn kinds(findings: &[Value]) -> Vec<&str> {
    findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_kinds(texts: &[&str], gap: i64, expected: &[&str]) {
    let found = findings(texts, gap, 0);
    let mut found = kinds(&found);
    found.sort_unstable();
    found.dedup();
    assert_eq!(found, expected, "{texts:?}");
}

#[test]
fn each_shape_of_transaction_gets_its_findings_and_no_others() {
    let chatty: Vec<_> = (0..30).map(|n| format!("DELETE FROM t{n}")).collect();
    let chatty: Vec<_> = chatty.iter().map(String::as_str).collect();
    for (body, gap, expected) in [
        (&[LOCK, WRITE][..], 1, &[][..]),
        (&[LOCK, WRITE], 50, &[GAP]),
        (&[WRITE], 1, &[SINGLE]),
        (&[READ], 1, &[SINGLE]),
        (&[], 1, &[SINGLE]),
        (&[LOCK], 1, &[]),
        (&["CALL p()"], 1, &[]),
        (&["UPDATE t SET a = 2; DELETE FROM u"], 1, &[]),
        (&[READ, "SELECT b FROM u"], 1, &[READ_ONLY]),
        (&[READ, LOCK], 1, &[]),
        (&[WRITE; 4], 1, &[]),
        (&[WRITE; 5], 1, &["loop"]),
        (&[READ, INSERT].repeat(6), 1, &["loop"]),
        (&[READ; 9], 1, &["loop", READ_ONLY]),
        (&chatty, 4, &["round_trips"]),
    ] {
        assert_kinds(&[&["BEGIN"], body, &["COMMIT"]].concat(), gap, expected);
    }
    assert_kinds(&[READ; 20], 50, &[]);
    assert_kinds(&["BEGIN", WRITE, "ROLLBACK"], 1, &[]);
    // A transaction that often goes on is needed when it does not.
    assert_kinds(&["BEGIN", WRITE, "COMMIT", "BEGIN", WRITE, INSERT, "COMMIT"], 1, &[]);
}

#[test]
fn a_long_gap_goes_before_the_needless_transaction_that_it_is_in() {
    let mut script = Script::default();
    script.series(0, 1, 1, &["BEGIN", WRITE]);
    script.run(900, 1, "COMMIT");
    assert_eq!(kinds(items(&script.report().0["findings"])), [GAP, SINGLE]);
}

#[test]
fn a_gap_says_when_it_was_spent_on_another_hostgroup() {
    let mut script = Script::default();
    script.series(0, 1, 0, &["[a] BEGIN", LOCK]);
    script.run_for(2, 100, 1, READ)["hostgroup_id"] = 1.into();
    script.series(103, 1, 0, &[WRITE, "COMMIT"]);
    let evidence = script.report().0["findings"][0]["evidence"].to_string();
    assert!(evidence.contains("For 100ms of it the same session ran"), "{evidence}");
}

#[test]
fn a_finding_frees_the_time_that_its_fix_saves() {
    let found = &findings(&["BEGIN", WRITE, WRITE, WRITE, WRITE, WRITE, "COMMIT"], 3, 0)[0];
    // Four of the five runs with the gap before each, over a log of 25 ms.
    assert_eq!([&found["seconds"], &found["connections_freed"]], [0.016, 0.64]);
    assert!(
        found["evidence"].to_string().contains("This UPDATE runs 5 times over in one transaction.")
    );
}

#[test]
fn a_transaction_is_abandoned_by_a_disconnect_or_a_long_silence() {
    let found = findings(&["BEGIN", LOCK, WRITE], 0, 3000);
    assert_eq!((kinds(&found), number(&found[0]["seconds"])), (vec!["abandoned_transaction"], 3.0));
    assert_eq!(
        (&found[0]["statements"][0], &found[0]["risk"]),
        (&"UPDATE t SET a = ?".into(), &Value::Null)
    );
    assert_eq!(
        items(&findings(&["BEGIN", LOCK], 0, 40_000)[0]["admin_statements"]),
        [
            "SET mysql-max_transaction_idle_time = 30000;",
            "LOAD MYSQL VARIABLES TO RUNTIME;",
            "SAVE MYSQL VARIABLES TO DISK;"
        ]
    );
    for (silence, titles) in [(2_000, &[][..]), (20_000, &["transactions left open"])] {
        let mut script = Script::default();
        script.series(0, 1, 0, &["[a] BEGIN", LOCK, WRITE]);
        script.run(silence, 2, READ);
        let report = script.report().0;
        assert_eq!(
            items(&report["findings"]).iter().map(|it| &it["title"]).collect::<Vec<_>>(),
            titles
        );
    }
}

/// Five tags read for 30 s. From second 20, `slow` of them take 8 ms instead of 1.
fn rises(slow: u64) -> Vec<String> {
    let mut script = Script::default();
    for (at, id) in (0..30_000).step_by(100).flat_map(|at| (0..5).map(move |id| (at, id))) {
        let length = if at >= 20_000 && id < slow { 8 } else { 1 };
        script.run_for(at, length, id + 1, &format!("[t{id}] {READ}"));
    }
    items(&script.report().0["hints"]).iter().map(|hint| hint["evidence"].to_string()).collect()
}

#[test]
fn executing_time_is_the_databases_doing_only_when_it_rises_across_tags() {
    assert!(rises(0).is_empty() && rises(2).is_empty());
    let hints = rises(5);
    assert!(
        hints.len() == 1 && hints[0].contains("5 of the 5 busy tags took about 8.00 times"),
        "{hints:?}"
    );
}

#[test]
fn only_reads_on_a_hostgroup_that_writes_could_leave_it() {
    for (written_on, tags, reads) in [(0, Value::from(["plain"]), 396.0), (1, Value::Null, 0.0)] {
        let mut script = Script::default();
        script.run(0, 1, WRITE)["hostgroup_id"] = written_on.into();
        script.run(2, 1, WRITE)["errno"] = 1290.into();
        for at in 2..200 {
            script.run(at * 2, 1, &format!("[plain] {READ}"));
            script.run(at * 2, 2, &format!("[locking] {LOCK}"));
        }
        let report = script.report();
        let on_writer: f64 = report.rows().iter().map(|row| number(&row["writer_reads"])).sum();
        assert_eq!((&report.0["hints"][0]["tags"], on_writer), (&tags, reads));
    }
}

#[test]
fn a_full_pool_is_put_down_to_a_hold_that_ends_long_after_it() {
    let mut script = Script::default();
    script.series(0, 1, 100_000, &["[hog] BEGIN", "COMMIT"]);
    script.time_out(10_000, 2_000, 2, &format!("[victim] {READ}"));
    let report = script.logs().report(&["--pool-size", "1"]).0;
    let [period] = items(&report["full_pools"]) else { panic!("{report:#}") };
    assert_eq!(
        ["duration_seconds", "full_seconds", "pool_timeouts"].map(|it| number(&period[it])),
        [2.0, 2.0, 1.0]
    );
    for (parties, tag) in [("holders", "hog"), ("waiters", "victim")] {
        let [party] = items(&period[parties]) else { panic!("{period:#}") };
        assert_eq!((&party["tag"], number(&party["mean"])), (&tag.into(), 1.0));
    }
}

#[test]
fn the_sums_of_the_full_periods_are_not_cut_where_their_list_is() {
    let mut script = Script::default();
    for round in 0..150 {
        script.series(round * 8_000, 1, 4_200, &["[hog] BEGIN", "COMMIT"]);
        script.time_out(round * 8_000 + 100, 4_000, 2, &format!("[victim] {READ}"));
    }
    let report = script.logs().report(&["--pool-size", "1"]);
    assert_eq!(items(&report.0["full_pools"]).len(), 100);
    assert_eq!((report.number("full_periods"), report.number("full_seconds")), (150.0, 600.0));
}

#[test]
fn on_postgresql_a_fix_is_in_its_terms() {
    let mut script = Script::postgres();
    script.series(
        0,
        1,
        0,
        &["[limit] BEGIN", "SET LOCAL statement_timeout = 500", WRITE, "COMMIT"],
    );
    script.series(0, 2, 0, &["[cron] SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock(1)"]);
    script.run_for(0, 900, 3, "[batch] UPDATE big SET a = 1");
    script.series(0, 4, 0, &["[lost] BEGIN", LOCK]);
    (1..=4).for_each(|session| script.close(1000, session));
    let report = script.report().0;
    for (tag, parts) in [
        (
            "limit",
            &["set_config(", "INSERT INTO pgsql_query_rules", "SAVE PGSQL QUERY RULES TO DISK;"][..],
        ),
        ("cron", &["pg_advisory_xact_lock"]),
        ("batch", &["pg_blocking_pids"]),
        ("lost", &["PostgreSQL rolled back"]),
    ] {
        let finding =
            items(&report["findings"]).iter().find(|it| it["tag"] == tag).unwrap().to_string();
        assert!(parts.iter().all(|part| finding.contains(part)), "{finding}");
        assert!(
            !finding.to_lowercase().contains("mysql") && !finding.contains("innodb"),
            "{finding}"
        );
    }
    assert_eq!(
        (&report["pools"][0]["side"], &report["without_setup_pin"]),
        (&"postgresql".into(), &Value::Null)
    );
}
