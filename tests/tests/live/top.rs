//! `holdtime top --admin`, on pile-ups that began before it did.

use std::net::TcpListener;

use serde_json::Value;
use sqlx::{ConnectOptions, Executor};

use crate::postgres::Postgres;
use crate::proxy::{Proxy, run};
use crate::rig::command::json;
use crate::rig::sidecar::Sidecar;
use crate::stage::{Mode, Stage, command};

/// Each as `tag state cause`, sorted.
fn holders(top: &Value) -> Vec<String> {
    let line = |hold: &Value| {
        ["tag", "state", "pin_cause"]
            .iter()
            .filter_map(|key| hold[key].as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut lines: Vec<_> = top["holds"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

/// Such as `a(row b, row c)`.
fn tree(blocker: &Value) -> String {
    let branch = |it: &Value| format!("{} {}", it["lock"].as_str().unwrap(), tree(it));
    let branches: Vec<_> = blocker["blocks"].as_array().unwrap().iter().map(branch).collect();
    let below =
        if branches.is_empty() { String::new() } else { format!("({})", branches.join(", ")) };
    format!("{}{below}", blocker["tag"].as_str().unwrap())
}

fn blocks(count: u64) -> impl Fn(&Value) -> bool {
    move |top| top["blockers"][0]["blocked_connections"] == count
}

fn first_kill(text: &str) -> &str {
    text.lines().find(|line| line.contains("; -- on ")).unwrap_or_else(|| panic!("{text}")).trim()
}

pub async fn every_holder_has_its_tag_and_the_roots_kill_is_first(mode: Mode) {
    let mut stage = Stage::new(mode, "row-lock", None).await;
    stage
        .admin(&[
            "SET mysql-auto_increment_delay_multiplex_timeout_ms = 0",
            "LOAD MYSQL VARIABLES TO RUNTIME",
        ])
        .await;
    let (watcher, lock) = (
        stage.database.watcher().await,
        format!("/* conn_tag:cron */ SELECT GET_LOCK('{}', 1)", stage.database.name),
    );
    let mut idle = Vec::new();
    for statements in [
        &[&lock, "/* conn_tag:later */ SELECT 1"][..],
        &["/* conn_tag:warned */ SELECT 1/0"],
        &["BEGIN", "/* conn_tag:audit */ INSERT orders (total) VALUES (1)", "COMMIT"],
        // MySQL's own table of lock waits names the wrong thread for an inserted row.
        &[
            "BEGIN",
            "/* conn_tag:import */ INSERT carts VALUES (1, 1)",
            "/* conn_tag:nested */ SELECT 'ann@example.com'",
        ],
    ] {
        idle.push(stage.client(statements).await);
    }
    let mut prepared = stage.client(&[]).await;
    sqlx::query("/* conn_tag:earlier */ SELECT total FROM orders WHERE id = ?")
        .bind(1)
        .execute(&mut prepared)
        .await
        .unwrap();
    run(&mut prepared, "BEGIN").await;
    sqlx::query("/* conn_tag:prepared */ INSERT carts VALUES (?, 1)")
        .bind(2)
        .execute(&mut prepared)
        .await
        .unwrap();
    for _ in 0..3 {
        stage.stuck("/* conn_tag:cart */ UPDATE carts SET total = 2 WHERE id = 1").await;
    }
    if let Some(proxy) = &stage.proxy {
        proxy
            .until("SELECT COUNT(*) FROM stats_mysql_processlist WHERE command = 'Query'", "3")
            .await;
        stage.stuck("SELECT 1").await;
    }

    let is_ready = |top: &Value| blocks(3)(top) && top["waiting_requests"] == 1;
    let (top, text) = stage.top_until(&["--backend-user", &watcher], is_ready).await;
    let expected = [
        "audit pinned auto_increment",
        "cart executing",
        "cart executing",
        "cart executing",
        "cron pinned get_lock",
        "import idle_in_transaction",
        "prepared idle_in_transaction",
        "warned pinned warning",
    ];
    assert_eq!(
        (holders(&top), &top["warnings"]),
        (expected.map(String::from).into(), &Value::Array(vec![]))
    );
    let root = &top["blockers"][0];
    assert_eq!(
        (tree(root), &root["last_statement"]),
        ("import(row cart, row cart, row cart)".into(), &"SELECT ?".into())
    );
    assert!(
        text.starts_with("8 connections held: 8 of 8 in hostgroup 0; 1 request waiting"),
        "{text}"
    );
    assert!(
        text.contains(root["kill"].as_str().unwrap()) && !text.contains("example.com"),
        "{text}"
    );

    let (plain, text) = stage.top_until(&[], is_answered).await;
    assert_eq!(
        holders(&plain)[3..],
        [
            "unseen idle",
            "unseen idle",
            "unseen idle",
            "unseen pinned get_lock",
            "unseen pinned warning"
        ]
    );
    assert!(text.contains("give --backend-user"));

    // The application's own account may see nothing, until it has had what `top` prints.
    let user = ["--backend-user", &stage.database.name];
    let (top, text) = stage.top_until(&user, is_answered).await;
    let grants: Vec<_> =
        top["grants"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    assert!(grants.len() == 2 && grants.iter().all(|grant| text.contains(grant)), "{text}");
    stage.database.as_root(&grants.concat()).await;
    let (top, _) = stage.top_until(&user, is_ready).await;

    if let Some(proxy) = &stage.proxy {
        proxy.admin(&[top["blockers"][0]["kill"].as_str().unwrap()]).await;
        proxy
            .until("SELECT ConnUsed FROM stats_mysql_connection_pool WHERE hostgroup = 0", "4")
            .await;
    }
}

fn is_answered(top: &Value) -> bool {
    top["holds"].is_array()
}

pub async fn a_metadata_lock_has_its_middle_link_and_a_root_outside_the_proxy(mode: Mode) {
    let mut stage = Stage::new(mode, "metadata-lock", None).await;
    let watcher = stage.database.watcher().await;
    let mut report = stage.database.options().connect().await.unwrap();
    run(&mut report, "BEGIN; /* conn_tag:report */ SELECT * FROM carts").await;
    stage.stuck("/* conn_tag:migration */ ALTER TABLE carts COMMENT 'new'").await;
    stage.database.until_a_metadata_lock_is_awaited().await;
    for _ in 0..2 {
        stage.stuck("/* conn_tag:browse */ SELECT * FROM carts").await;
    }
    let (top, text) = stage.top_until(&["--backend-user", &watcher], blocks(3)).await;
    let root = &top["blockers"][0];
    assert_eq!(tree(root), "report(metadata migration(metadata browse, metadata browse))");
    assert!(
        root["is_direct"] == true && first_kill(&text).contains("itself, and not on ProxySQL"),
        "{text}"
    );
    assert!(text.contains("   └─ 2 browse on a metadata lock"), "{text}");
    stage.database.as_root(root["kill"].as_str().unwrap()).await;
    assert!(report.execute("SELECT 1").await.is_err());
}

pub async fn the_postgresql_side_has_its_pins_its_root_and_its_kill(mode: Mode) {
    let mut stage = Stage::new(mode, "postgres", Some(Postgres::start().await)).await;
    let mut idle = Vec::new();
    for statements in [
        &[
            "BEGIN",
            "/* conn_tag:import */ UPDATE carts SET total = 2 WHERE $a$ann@example.com$a$ > ''",
        ][..],
        &["/* conn_tag:cron */ SELECT pg_advisory_lock(1)"],
        &["/* conn_tag:setter */ SET statement_timeout = 9000"],
        &["BEGIN", "/* conn_tag:failed */ SELECT 1/0"],
    ] {
        idle.push(stage.postgres_client(statements).await);
    }
    for _ in 0..2 {
        let mut client = stage.postgres_client(&[]).await;
        tokio::spawn(async move {
            client.execute("/* conn_tag:cart */ UPDATE carts SET total = 3").await
        });
    }
    let watcher = ["--backend-user", "watcher"];
    let (top, _) = stage.top_until(&watcher, |top| top["connections"] == 6).await;
    assert_eq!(top["grants"][0], "GRANT pg_read_all_stats TO watcher;");
    stage.postgres.as_ref().unwrap().run(&[top["grants"][0].as_str().unwrap()]).await;

    let (top, text) = stage.top_until(&watcher, blocks(2)).await;
    let expected = [
        "cart executing",
        "cart executing",
        "cron pinned advisory_lock",
        "failed idle_in_transaction",
        "import idle_in_transaction",
        "setter pinned untracked_set",
    ];
    assert_eq!(holders(&top), expected);
    assert_eq!(tree(&top["blockers"][0]), "import(row cart(row cart))");
    let kill = top["blockers"][0]["kill"].as_str().unwrap();
    assert!(
        kill.starts_with("KILL PGSQL ")
            && first_kill(&text).starts_with(kill)
            && !text.contains("example.com"),
        "{text}"
    );
    if let Some(proxy) = &stage.proxy {
        proxy.admin(&[kill]).await;
        proxy.until("SELECT COUNT(srv_host) FROM stats_pgsql_processlist", "3").await;
    }
}

pub async fn a_proxy_or_backend_that_does_not_answer_is_named_and_the_rest_is_shown() {
    let mut stage = Stage::new(Mode::Recorded, "metadata-lock", None).await;
    let _clients = [stage.client(&[]).await, stage.client(&[]).await, stage.client(&[]).await];
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging = silent.local_addr().unwrap().to_string();
    let more = ["--admin", &hanging, "--backend-user", "nobody_at_all"];
    let (top, _) = stage.top_until(&more, is_answered).await;
    let warnings = top["warnings"].to_string();
    assert!(top["unanswered"][0] == hanging && top["tags"][0]["tag"] == "browse", "{top:#}");
    assert!(
        warnings.contains("no answer within 5 s") && warnings.contains("Cannot ask the backend"),
        "{warnings}"
    );

    let output = command("top", &stage.port("metadata-lock").address, &["--admin-tls", "required"])
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(2)
            && String::from_utf8_lossy(&output.stderr).contains("--admin-tls")
    );
}

pub async fn a_chain_crosses_three_proxies_over_tls() {
    let first = Proxy::start(&[], "").await;
    let (second, third) = (first.beside().await, first.beside().await);
    let _root = third.client(&["BEGIN", "/* conn_tag:import */ INSERT carts VALUES (1, 1)"]).await;
    for proxy in [&first, &first, &second] {
        let mut client = proxy.client(&[]).await;
        tokio::spawn(async move { client.execute("/* conn_tag:cart */ DELETE FROM carts").await });
    }
    let (watcher, others) =
        (first.database.watcher().await, [second.address(), third.address()].join(","));
    let more = ["--admin", &others, "--admin-tls", "required", "--backend-user", &watcher];
    let look = || {
        serde_json::from_slice::<Value>(
            &command("top", &first.address(), &more).arg("--format=json").output().unwrap().stdout,
        )
    };
    crate::proxy::eventually(async || blocks(3)(&look().unwrap())).await;
    let text = String::from_utf8(command("top", &first.address(), &more).output().unwrap().stdout)
        .unwrap();
    assert!(
        first_kill(&text).ends_with(&format!("the admin port of ProxySQL {}", third.address())),
        "{text}"
    );

    let sidecars = [&first, &second, &third].map(|proxy| {
        Sidecar::spawn(&mut command(
            "run",
            &proxy.address(),
            &["--backend-user", &watcher, "--listen", "127.0.0.1:0"],
        ))
    });
    let [a, b, c] = sidecars.each_ref().map(|it| &*it.address);
    crate::proxy::eventually(async || {
        let top = json(&["top", a, b, c]);
        blocks(3)(&top) && top["blockers"][0]["proxy"] == format!("beside {c}")
    })
    .await;

    let is_trusted = |by: &Proxy| {
        command("top", &first.address(), &["--admin-ca", &by.path("proxysql-ca.pem")])
            .output()
            .unwrap()
            .status
            .success()
    };
    assert_eq!([&first, &second].map(is_trusted), [true, false]);
}
