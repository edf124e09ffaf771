//! `holdtime run --admin`.

use std::time::Instant;

use sqlx::{AssertSqlSafe, Connection, Executor};

use crate::proxy::{AUDITING, LOGGING, PASSWORD, POOL_SIZE, Proxy};
use crate::rig::sidecar::{Scrape, Sidecar, documented_metrics};

pub async fn it_takes_the_settings_and_follows_their_changes() {
    let proxy = Proxy::start(&[LOGGING, AUDITING, "multiplexing=false"], "").await;
    let (mut admin, mut stats) = (proxy.sidecar("admin", &[]), proxy.sidecar("stats", &[]));
    let size = |scrape: &Scrape| scrape.sum("pool_size_connections", "hostgroup=\"0\"");
    admin.until(|scrape| size(scrape) == f64::from(POOL_SIZE));
    let _client = proxy.client(&["/* conn_tag:page */ SELECT 1"]).await;
    let informed = admin.until(|scrape| scrape.held("page") > 1.0);
    assert_eq!(
        (informed.sum("open_holds", "page"), informed.sum("unexplained_holds", "")),
        (1.0, 0.0)
    );

    // The stats account cannot read the settings, and has them from the proxysql.db beside the logs.
    let saved =
        stats.until(|scrape| scrape.held("page") > 1.0 && scrape.sum("admin_up", "") == 1.0);
    assert_eq!(
        (saved.sum("pool_used_connections", ""), saved.sum("unexplained_holds", "")),
        (1.0, 0.0)
    );

    proxy
        .admin(&["UPDATE mysql_servers SET max_connections = 20", "LOAD MYSQL SERVERS TO RUNTIME"])
        .await;
    admin.until(|scrape| size(scrape) == 20.0 && scrape.sum("events_log_present", "") == 1.0);
    proxy.admin(&["SET mysql-eventslog_filename = ''", "LOAD MYSQL VARIABLES TO RUNTIME"]).await;
    admin.until(|scrape| scrape.sum("events_log_present", "") == 0.0);
    assert!(!(admin.log() + &stats.log() + &admin.get("/metrics").1).contains(PASSWORD));
}

pub async fn the_process_list_shows_what_the_log_cannot() {
    let proxy = Proxy::start(&[LOGGING, AUDITING, "connect_timeout_server_max=600000"], "").await;
    let mut sidecar = proxy.sidecar("admin", &[]);
    let _warned = proxy.client(&["/* conn_tag:warned */ SELECT 1/0"]).await;
    let long = format!("SELECT SLEEP(600), '{}' /* conn_tag:trailing */", "/* x ".repeat(2000));
    for n in 0..POOL_SIZE {
        let mut client =
            proxy.client(if n == 0 { &["/* conn_tag:owner */ BEGIN"] } else { &[] }).await;
        let sql =
            if n == 1 { long.clone() } else { "/* conn_tag:slow */ SELECT SLEEP(600)".into() };
        tokio::spawn(async move { client.execute(AssertSqlSafe(sql)).await });
        sidecar.until(|scrape| {
            scrape.sum("running_statements", "") + scrape.sum("waiting_requests", "") > f64::from(n)
        });
    }
    let scrape = sidecar.until(|scrape| {
        scrape.held("trailing") > 3.0 && scrape.names().contains("holdtime_drift_connections")
    });
    let running = ["owner", "trailing", "slow"].map(|tag| scrape.sum("running_statements", tag));
    assert_eq!((running, scrape.sum("waiting_requests", "")), ([1.0, 1.0, 5.0], 1.0));
    assert_eq!(
        scrape.sum("unexplained_holds", "tag=\"warned\",hostgroup=\"0\",cause=\"warning\""),
        1.0
    );
    assert!(scrape.sum("oldest_running_statement_seconds", "trailing") > 1.0);
    let missing = &documented_metrics("## The admin interface") - &scrape.names();
    assert_eq!(Vec::from_iter(missing), ["holdtime_blocking_connections"]);
    let all = ["## Holds", "## The sidecar", "## The admin interface"].map(documented_metrics);
    assert!(scrape.names().is_subset(&all.into_iter().flatten().collect()));

    // A statement whose connection is killed is never logged, and keeps its time.
    let id = proxy
        .admin(&["SELECT SessionID FROM stats_mysql_processlist WHERE info LIKE '%trailing%'"])
        .await;
    proxy.admin(&[&format!("KILL CONNECTION {}", id[0])]).await;
    let killed = sidecar.until(|scrape| scrape.sum("state_seconds_total", "trailing") > 0.0);
    assert!(killed.sum("state_seconds_total", "trailing") >= scrape.held("trailing"));
    assert!((killed.held("trailing") - killed.sum("state_seconds_total", "trailing")).abs() < 1e-9);
}

pub async fn holds_end_with_their_sessions_without_an_audit_log() {
    let proxy = Proxy::start(&[LOGGING], "").await;
    let mut sidecar = proxy.sidecar("stats", &[]);
    let leaving = proxy.client(&["/* conn_tag:leaving */ BEGIN"]).await;
    let _staying = proxy.client(&["/* conn_tag:staying */ BEGIN"]).await;
    sidecar.until(|scrape| scrape.held("leaving") > 1.0);
    leaving.close().await.unwrap();
    let scrape = sidecar.until(|scrape| scrape.sum("holds_ended_by_admin_total", "") == 1.0);
    assert_eq!(["leaving", "staying"].map(|tag| scrape.sum("open_holds", tag)), [0.0, 1.0]);
    sidecar.until(|scrape| scrape.sum("transactions_total", "abandoned") == 1.0);
}

pub async fn it_carries_on_while_the_proxy_is_down() {
    let mut proxy = Proxy::start(&[LOGGING, AUDITING], "").await;
    let mut sidecar = proxy.sidecar("admin", &[]);
    let (mut by_log, began) = (Sidecar::start(&["--log", &proxy.path("")]), Instant::now());
    let _lost = proxy.client(&["/* conn_tag:lost */ BEGIN"]).await;
    sidecar.until(|scrape| scrape.held("lost") > 1.0);
    by_log.until(|scrape| scrape.held("lost") > 1.0);
    proxy.kill();
    let lived = began.elapsed().as_secs_f64();
    for sidecar in [&mut sidecar, &mut by_log] {
        let ended = sidecar.until(|it| it.sum("hold_duration_seconds_count", "lost") == 1.0);
        assert!(ended.held("lost") < lived + 2.0, "{} s of {lived}", ended.held("lost"));
        let top = sidecar.get("/api/top").1;
        assert!(ended.sum("proxy_gone", "") == 1.0 && !top.contains("KILL CONNECTION"), "{top}");
    }
    let down = sidecar.until(|scrape| scrape.sum("admin_up", "") == 0.0);
    assert!(
        !down.names().contains("holdtime_pool_used_connections")
            && sidecar.get("/readyz").0.contains(" 200 ")
    );
    proxy.restart().await;
    let _new = proxy.client(&["/* conn_tag:new */ BEGIN"]).await;
    let up = sidecar.until(|scrape| scrape.sum("admin_up", "") == 1.0 && scrape.held("new") > 3.0);
    assert_eq!(["lost", "new"].map(|tag| up.sum("open_holds", tag)), [0.0, 1.0]);
    assert_eq!(
        (up.sum("proxy_restarts_total", ""), up.sum("admin_is_other_proxy", "")),
        (1.0, 0.0)
    );
}

pub async fn another_proxys_interface_is_not_believed() {
    let (ours, other) =
        (Proxy::start(&[LOGGING, AUDITING], "").await, Proxy::start(&[LOGGING], "").await);
    let mut clients = vec![ours.client(&["/* conn_tag:ours */ BEGIN"]).await];
    for _ in 0..20 {
        clients.extend([ours.client(&["SELECT 1"]).await, other.client(&[]).await]);
    }
    let mut command =
        Sidecar::command(&["--from-start", "--admin-interval", "200ms", "--log", &ours.path("")]);
    let mut sidecar = Sidecar::spawn(command.args(&other.options_for("admin")[2..]));
    sidecar.until_it_says("another proxy's");
    let scrape = sidecar.until(|scrape| scrape.held("ours") > 5.0);
    assert_eq!(
        (scrape.sum("admin_is_other_proxy", ""), scrape.sum("open_holds", "ours")),
        (1.0, 1.0)
    );
}
