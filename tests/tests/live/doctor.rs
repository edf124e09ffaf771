//! `holdtime doctor --admin`.

use std::time::Duration;

use serde_json::Value;

use crate::postgres::Postgres;
use crate::proxy::{AUDITING, LOGGING, Proxy, run};
use crate::rig::sidecar::holdtime;
use crate::stage::{Mode, Stage, command};

/// The findings that have one of these statuses, while a client sends tagged statements.
async fn findings(proxy: &Proxy, statuses: &[&str]) -> Vec<Value> {
    let mut client = proxy.client(&[]).await;
    let traffic = tokio::spawn(async move {
        loop {
            for sql in ["BEGIN", "UPDATE carts SET total = 1", "COMMIT"] {
                run(&mut client, &format!("/* conn_tag:cart */ {sql}")).await;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    });
    let mut doctor = holdtime(&["doctor", "--format", "json", "--watch", "3s"]);
    let output = doctor.args(proxy.options_for("admin")).output().unwrap();
    traffic.abort();
    let findings: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = findings["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["check"] != "disk" && finding["check"] != "backend");
    findings
        .filter(|finding| statuses.contains(&finding["status"].as_str().unwrap()))
        .cloned()
        .collect()
}

fn checks(findings: &[Value]) -> Vec<&str> {
    findings.iter().map(|finding| finding["check"].as_str().unwrap()).collect()
}

async fn mend(proxy: &Proxy, findings: &[Value]) {
    let statements = findings.iter().flat_map(|finding| finding["fix"].as_array().unwrap());
    proxy.admin(&statements.map(|statement| statement.as_str().unwrap()).collect::<Vec<_>>()).await;
}

pub async fn its_statements_mend_a_broken_set_up() {
    let rules = r#"mysql_query_rules = (
        { rule_id=1 active=1 match_pattern="/\\*.*?\\*/ " replace_pattern="" },
        { rule_id=2 active=1 match_pattern="^SELECT (id) FROM old_carts$" replace_pattern="SELECT \\1 FROM carts" },
        { rule_id=3 active=1 match_pattern="^SELECT " destination_hostgroup=1 },
        { rule_id=4 active=1 match_digest="^COMMIT" log=0 })"#;
    let proxy = Proxy::start(&["query_digests_keep_comment=true"], rules).await;
    proxy
        .admin(&[
            "UPDATE mysql_users SET transaction_persistent = 0",
            "LOAD MYSQL USERS TO RUNTIME",
        ])
        .await;
    let checksums = ["SELECT name || version || checksum FROM runtime_checksums_values"];
    let before = proxy.admin(&checksums).await;

    let all = ["failed", "warning", "advice"];
    let found = findings(&proxy, &all).await;
    let rules = ["query_rules"; 5];
    let expected = [
        &["events_log", "default_log", "audit_log", "format"][..],
        &rules,
        &["transaction_persistent", "idle_limit"],
    ];
    assert_eq!(checks(&found), expected.concat());
    assert_eq!(proxy.admin(&checksums).await, before, "it changes nothing");

    mend(&proxy, &found).await;
    assert_eq!(
        findings(&proxy, &["failed", "warning", "advice", "unknown"]).await,
        [Value::Null; 0]
    );
    proxy.client(&["/* conn_tag:a */ SELECT id FROM old_carts /* b */"]).await;
    let log = std::fs::read_dir(proxy.path("")).unwrap().map(|entry| entry.unwrap().path());
    let log = log.filter(|path| path.to_string_lossy().contains("queries.log")).max().unwrap();
    let routed = r#""hostgroup_id":1,"query":"/* conn_tag:a */ SELECT id FROM carts /* b */""#;
    while !String::from_utf8_lossy(&std::fs::read(&log).unwrap()).contains("FROM carts") {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert!(String::from_utf8_lossy(&std::fs::read(&log).unwrap()).contains(routed));
}

pub async fn it_finds_a_deleted_log_and_hidden_holders() {
    let proxy = Proxy::start(&[LOGGING, AUDITING], "").await;
    let first = proxy.client(&["/* conn_tag:first */ SELECT 1"]).await;
    proxy.admin(&["PROXYSQL FLUSH LOGS"]).await;
    std::fs::remove_file(proxy.path("queries.log.00000002")).unwrap();
    let found = findings(&proxy, &["failed"]).await;
    assert_eq!(checks(&found), ["events_log"]);
    mend(&proxy, &found).await;

    let _holders = (first, proxy.client(&["/* conn_tag:warned */ SELECT 1/0"]).await);
    let found = findings(&proxy, &["failed", "warning"]).await;
    assert_eq!(checks(&found), ["drift", "drift"], "{found:#?}");
    assert!(found[1]["message"].as_str().unwrap().contains("1 of warned (warning)"));
}

pub async fn with_no_log_it_turns_the_buffer_on_and_asks_the_backends_of_both_sides() {
    let stage = Stage::new(Mode::Real, "", Some(Postgres::start().await)).await;
    let (proxy, postgres) = (stage.proxy.as_ref().unwrap(), stage.postgres.as_ref().unwrap());
    let user = &stage.database.name;
    postgres.run(&[&format!("CREATE USER {user}")]).await;
    let to_mend = || -> Vec<Value> {
        let mut doctor =
            command("doctor", &proxy.address(), &["--backend-user", user, "--format", "json"]);
        let mut output: Value = serde_json::from_slice(&doctor.output().unwrap().stdout).unwrap();
        let findings = std::mem::take(output["findings"].as_array_mut().unwrap());
        findings.into_iter().filter(|finding| finding["fix"][0].is_string()).collect()
    };
    let found = to_mend();
    assert_eq!(checks(&found), ["backend", "buffer", "idle_limit", "idle_limit"], "{found:#?}");
    for grant in found[0]["fix"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()) {
        match grant.contains("pg_") {
            true => postgres.run(&[grant]).await,
            false => drop(stage.database.as_root(grant).await),
        }
    }
    mend(proxy, &found[1..]).await;
    assert_eq!(to_mend(), [Value::Null; 0]);
}
