//! `holdtime doctor` on logs and on a `proxysql.cnf`. `tests/live` runs its statements on a real proxy.

use serde_json::{Value, json};

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines};
use crate::command::{assert_refused, holdtime};

const SOUND: &str = r#"mysql_variables = {
    eventslog_filename="queries.log" eventslog_default_log=1 eventslog_format=2
    auditlog_filename="audit.log" max_transaction_idle_time=60000 }"#;

/// Each finding that is a warning or worse, with its first statement.
fn faults(args: &[&str]) -> Vec<String> {
    let output = holdtime(&[&["doctor", "--format", "json"], args].concat()).output().unwrap();
    let findings: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = findings["findings"].as_array().unwrap().iter();
    let mut faults: Vec<_> =
        findings.filter(|f| f["status"] == "failed" || f["status"] == "warning").collect();
    assert_eq!(
        output.status.code(),
        Some(faults.iter().any(|fault| fault["status"] == "failed").into())
    );
    // It depends on this machine's disk.
    faults.retain(|fault| fault["check"] != "disk");
    let line = |fault: &Value| {
        let parts = [&fault["status"], &fault["check"], &fault["fix"][0]].map(Value::as_str);
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    faults.into_iter().map(line).collect()
}

fn faults_of_cnf(cnf: &str, more: &[&str]) -> Vec<String> {
    let scratch = Scratch::new();
    faults(&[&["--settings", &scratch.write("proxysql.cnf", cnf)], more].concat())
}

#[test]
fn a_sound_set_up_passes() {
    for capture in ["flash-sale", "flash-sale-binary", "exhausted"].map(Capture) {
        assert_eq!(faults(&["--log", &capture.folder()]), [""; 0]);
        // The second had its logs turned on at the admin interface.
        for cnf in [SOUND, "mysql_variables = { threads = 4 }"] {
            assert_eq!(faults_of_cnf(cnf, &["--log", &capture.folder()]), [""; 0]);
        }
    }
}

#[test]
fn a_stock_proxy_needs_its_buffer_or_its_logs_turned_on() {
    let (stock, empty) = ("mysql_variables = { threads = 4 }", Scratch::new());
    assert_eq!(
        faults_of_cnf(stock, &[]),
        ["warning buffer SET mysql-eventslog_buffer_history_size = 50000;"]
    );
    assert_eq!(faults_of_cnf(include_str!("../../../deploy/proxysql.cnf"), &[]), [""; 0]);
    assert_eq!(
        faults_of_cnf(stock, &["--log", empty.root()]),
        [
            "failed events_log SET mysql-eventslog_filename = 'queries.log';",
            "failed default_log SET mysql-eventslog_default_log = 1;",
            "failed audit_log SET mysql-auditlog_filename = 'audit.log';",
        ]
    );
    assert_eq!(
        faults_of_cnf(
            &SOUND.replace('}', "eventslog_rate_limit=10 query_digests_keep_comment=true }"),
            &[]
        ),
        [
            "failed sampling SET mysql-eventslog_rate_limit = 1;",
            "warning query_rules SET mysql-query_digests_keep_comment = 'false';",
        ]
    );
}

#[test]
fn rules_and_users_that_are_in_the_way_are_named() {
    let cnf = SOUND.to_owned()
        + r#"mysql_query_rules = (
            { rule_id=1 active=1 match_pattern="/\\*.*?\\*/" replace_pattern="" },
            { rule_id=2 active=1 match_pattern="^SELECT" destination_hostgroup=1 },
            { rule_id=3 active=1 match_digest="^SELECT" log=0 },
            { rule_id=4 active=1 match_digest="^SELECT" multiplex=0 },
            { rule_id=5 active=1 match_pattern="FOR UPDATE$" destination_hostgroup=0 },
            { rule_id=6 active=0 match_pattern="^SELECT" log=0 })
        mysql_users = ({ username="o'k" transaction_persistent=0 }, { username="etl" fast_forward=1 })"#;
    // The capture has leading tags only.
    assert_eq!(
        faults_of_cnf(&cnf, &["--log", &Capture("failures").folder()]),
        [
            "failed query_rules UPDATE mysql_query_rules SET replace_pattern = NULL WHERE rule_id = 1;",
            r"failed query_rules UPDATE mysql_query_rules SET match_pattern = '^(?:/[*][^*]*[*]/\s*)*SELECT' WHERE rule_id = 2;",
            "failed query_rules UPDATE mysql_query_rules SET log = NULL WHERE rule_id = 3;",
            "warning query_rules UPDATE mysql_query_rules SET multiplex = NULL WHERE rule_id = 4;",
            "failed transaction_persistent UPDATE mysql_users SET transaction_persistent = 1 WHERE username IN ('o''k');",
            "warning fast_forward UPDATE mysql_users SET fast_forward = 0 WHERE username IN ('etl');",
        ]
    );
}

#[test]
fn the_logs_alone_show_sampling_a_missing_audit_log_and_missing_tags() {
    let capture = Capture("flash-sale");
    let (records, audit) = (capture.records(EVENTS), capture.bytes(AUDIT));
    let checks = |scratch: Scratch| {
        let found = faults(&["--log", scratch.root()]);
        found.iter().map(|fault| fault.split(' ').nth(1).unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(checks(Scratch::with_logs(lines(&records), "")), ["audit_log"]);
    assert_eq!(checks(Scratch::with_logs("", &audit)), ["events_log"]);
    assert!(
        checks(Scratch::with_logs(lines(records.iter().step_by(7)), &audit))
            .contains(&"sampling".into())
    );

    let renamed = Scratch::with_logs(capture.text(EVENTS).replace("conn_tag:", "task:"), &audit);
    let output = holdtime(&["doctor", "--log", renamed.root()]).output().unwrap();
    let text =
        String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        text.contains("FAILED tags: 0% of hold time") && text.contains("--tag-key task"),
        "{text}"
    );
    assert_eq!(faults(&["--log", renamed.root(), "--tag-key", "task"]), [""; 0]);
}

#[test]
fn what_it_cannot_reach_is_a_finding_and_nothing_is_changed() {
    let (scratch, logs) = (Scratch::new(), Capture("failures").folder());
    assert_eq!(faults(&["--log", &scratch.path("absent/queries.log")]), ["failed permissions"]);
    assert_eq!(faults(&["--log", &logs, "--state-dir", &scratch.path("state")]), [""; 0]);
    assert_eq!(std::fs::read_dir(scratch.root()).unwrap().count(), 0);
    let file = scratch.write("password", "hunter2\n");
    assert_eq!(
        faults(&["--log", &logs, "--state-dir", &format!("{file}/state")]),
        ["failed permissions"]
    );
    assert_eq!(
        faults(&["--admin", &scratch.path("no.sock"), "--admin-password-file", &file]),
        ["failed admin"]
    );
    let config = format!("admin = {:?}\nadmin-password-file = {file:?}", scratch.path("no.sock"));
    assert_eq!(faults(&["--config", &scratch.write("holdtime.toml", config)]), ["failed admin"]);
    assert_refused(&["doctor"], &["--log"]);
}

#[test]
fn retention_that_cannot_keep_the_disk_from_filling_fails() {
    let (scratch, logs) = (Scratch::new(), Capture("flash-sale").folder());
    let state = scratch.path("state");
    let args = ["doctor", "--log", &logs, "--state-dir", &state, "--retain-size", "1000PB"];
    let text = String::from_utf8(holdtime(&args).output().unwrap().stdout).unwrap();
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        text.contains("FAILED disk: At their latest rate") && text.contains("ProxySQL aborts"),
        "{text}"
    );
}

#[test]
fn hostile_names_stay_text() {
    let scratch = Scratch::new();
    let setup = json!({
        "mysql-eventslog_filename": "\u{1b}[2J",
        "mysql_users": [{"username": "x'); DROP TABLE mysql_users; --\n\u{1b}[2J", "transaction_persistent": 0}],
    });
    let file = scratch.write("settings.json", setup.to_string());
    let output = holdtime(&["doctor", "--settings", &file]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let name = "('x''); DROP TABLE mysql_users; --' || char(10) || '' || char(27) || '[2J');";
    assert!(text.contains(name) && !text.contains('\u{1b}'), "{text}");
}
