//! What a finding promises is what its whole fix frees.

use serde_json::{Value, json};

use crate::capture::Capture;
use crate::command::{Report, assert_near, items, number, printed};
use crate::scripted::{LOCK, READ, Script, WRITE};

/// The settings that a finding's admin statements leave a proxy with.
fn settings_after(finding: &Value) -> Value {
    let mut settings = json!({"mysql_query_rules": [], "max_connections": 100});
    for line in items(&finding["admin_statements"]).iter().map(|line| line.as_str().unwrap()) {
        if let Some((name, value)) = line.strip_prefix("SET ").and_then(|it| it.split_once(" = ")) {
            settings[name] = value.trim_matches([';', '\'']).into();
        } else if line.starts_with("VALUES") {
            let rule =
                json!({"active": 1, "multiplex": 2, "match_digest": line.split('\'').nth(1)});
            settings["mysql_query_rules"].as_array_mut().unwrap().push(rule);
        }
    }
    settings
}

fn first_of<'a>(report: &'a Report, kind: &str) -> &'a Value {
    items(&report.0["findings"]).iter().find(|finding| finding["kind"] == kind).unwrap()
}

#[test]
fn a_rule_for_a_pin_has_nothing_of_the_log_but_a_name_and_lifts_the_pin() {
    for (text, name) in [
        ("SELECT @last := MAX(id) FROM t", Some("SELECT .*@last")),
        ("SELECT @@session.sql_mode", Some("SELECT .*@@session.sql_mode")),
        ("SET @total = 5", Some("@total")),
        ("SET max_heap_table_size = 5", Some("^SET max_heap_table_size")),
        ("SELECT @`a'); DROP TABLE mysql_users; --`", None),
        ("SET `x'y` = 1", None),
        ("SET @a = 1; BEGIN; COMMIT", None),
    ] {
        let mut script = Script::default();
        script.run(0, 1, text);
        script.close(900, 1);
        let report = script.report();
        let settings = settings_after(first_of(&report, "pin"));
        let pattern = name.map(|name| format!("{name}([^a-z0-9_]|$)"));
        assert_eq!(
            settings["mysql_query_rules"][0]["match_digest"].as_str(),
            pattern.as_deref(),
            "{text}"
        );
        let left = if name.is_some() { 0.001 } else { 0.9 };
        assert_eq!(script.report_with(&settings).number("hold_seconds"), left, "{text}");
    }
}

#[test]
fn a_setting_frees_the_pins_of_every_tag_and_is_promised_once() {
    let mut script = Script::default();
    script.insert(0, 1, "a");
    script.insert(0, 2, "b");
    script.close(3001, 1);
    script.close(1001, 2);
    let report = script.report();
    let [finding] = items(&report.0["findings"]) else { panic!("{:#}", report.0) };
    assert_eq!((&finding["tags"], number(&finding["seconds"])), (&json!(["a", "b"]), 4.0));
    assert!(
        finding["caveat"]
            .to_string()
            .contains("mysql-auto_increment_delay_multiplex has its default")
    );
    assert_eq!(&script.explain("b")["findings"][0], finding);
    assert_eq!(script.report_with(&settings_after(finding)).number("hold_seconds"), 0.002);
}

#[test]
fn a_pin_that_only_the_application_can_end_is_part_of_the_fix_or_left_out_of_the_promise() {
    for (locked_at, together, freed) in [(10, json!(["get_lock"]), 0.998), (800, json!([]), 0.799)]
    {
        let mut script = Script::default();
        script.run(0, 1, "[a] SELECT @n := 1");
        script.run(locked_at, 1, "[a] SELECT GET_LOCK('job', 0)");
        script.close(1000, 1);
        let report = script.report();
        let finding = first_of(&report, "pin");
        assert_eq!((&finding["together_with"], number(&finding["seconds"])), (&together, freed));
        assert!(finding["takeover"].to_string().contains("pin by GET_LOCK"), "{finding:#}");
    }
}

#[test]
fn a_gap_that_a_pin_would_take_over_comes_with_the_lifting_of_that_pin() {
    // Each order pins its connection well into the next one.
    let orders = |is_call_inside: bool| {
        let mut script = Script::default();
        for at in (0..20).map(|order| order * 200) {
            script.series(at + if is_call_inside { 0 } else { 100 }, 1, 0, &["[pay] BEGIN", LOCK]);
            script.run(at + 102, 1, WRITE);
            script.insert(at + 103, 1, "pay");
            script.run(at + 104, 1, "COMMIT");
        }
        script.close(4000, 1);
        script
    };
    let before = orders(true).report();
    let finding = first_of(&before, "outside_work");
    assert_eq!(finding["together_with"], json!(["auto_increment"]));
    let freed = |after: Report| before.number("hold_seconds") - after.number("hold_seconds");
    let alone = number(&finding["connections_freed_alone"]) * before.number("duration_seconds");
    assert_near(freed(orders(false).report()), alone, 1e-4);
    assert_near(
        freed(orders(false).report_with(&settings_after(finding))),
        number(&finding["seconds"]),
        1e-6,
    );
    assert!(alone < 0.2 && number(&finding["seconds"]) > 3.8);
}

#[test]
fn a_transaction_on_a_connection_that_is_pinned_for_good_frees_nothing_alone() {
    let mut script = Script::default();
    script.run(0, 1, "SELECT @@max_allowed_packet");
    script.series(10, 1, 400, &["[a] BEGIN", READ, "SELECT b FROM u", "COMMIT"]);
    script.close(1300, 1);
    for finding in items(&script.report().0["findings"]).iter().filter(|it| it["kind"] != "pin") {
        assert_eq!(
            (&finding["together_with"], &finding["connections_freed_alone"]),
            (&json!(["variable"]), &0.0.into())
        );
        assert_eq!(
            items(&finding["admin_statements"]).last().unwrap(),
            "SAVE MYSQL QUERY RULES TO DISK;"
        );
    }
}

fn true_mean(capture: Capture) -> f64 {
    number(&capture.expected()["hold_seconds"]) / capture.report(&[]).number("duration_seconds")
}

#[test]
fn hikaris_set_up_statement_opens_the_report_and_its_rule_frees_what_is_promised() {
    let (before, after) = (Capture("hikari"), Capture("hikari-with-rule"));
    let report = before.report_with_settings();
    let summary = report.0["summary"].as_str().unwrap();
    assert!(
        summary.starts_with("A driver's set-up statement (SELECT @@max_allowed_packet"),
        "{summary}"
    );
    assert!(
        summary.contains("pins every session")
            && summary.contains("PaymentService.capture would be")
    );
    let freed = true_mean(before) - true_mean(after);
    assert_near(number(&report.0["findings"][0]["connections_freed"]), freed, 0.05 * freed);
    for row in &items(&report.0["without_setup_pin"]["tags"])[..2] {
        let truth = number(&after.expected()["tags"][row["tag"].as_str().unwrap()]["hold_seconds"]);
        assert_near(number(&row["hold_seconds"]), truth, 0.1 * truth);
    }
    assert!(printed(&["report", &before.folder()]).contains("Without the set-up statement's pin"));
}

#[test]
fn sqlalchemys_fix_has_every_statement_that_pins() {
    let report = Capture("sqlalchemy").report_with_settings();
    let finding = first_of(&report, "pin");
    let rules = settings_after(finding)["mysql_query_rules"].to_string();
    assert!(
        rules.contains("@@sql_mode") && rules.contains("@@lower_case_table_names"),
        "{finding:#}"
    );
    assert!(finding["takeover"].to_string().contains("an insert id takes over"), "{finding:#}");
}

#[test]
fn moving_rails_slow_call_alone_is_promised_to_free_as_little_as_it_did() {
    let (before, after) = (Capture("rails"), Capture("rails-fixed"));
    let report = before.report_with_settings();
    let finding = first_of(&report, "outside_work");
    assert_eq!(
        (&finding["tag"], &finding["together_with"]),
        (&"orders#create".into(), &json!(["auto_increment"]))
    );
    let mean = |capture: Capture| {
        number(&capture.expected()["tags"]["orders#create"]["hold_seconds"])
            / capture.report(&[]).number("duration_seconds")
    };
    assert_near(number(&finding["connections_freed_alone"]), mean(before) - mean(after), 0.2);
}
