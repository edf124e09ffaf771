//! The queries that need a real proxy's admin interface.

use sqlx::Executor;

use crate::coverage::{self, Needs};
use crate::dashboard::Dashboard;
use crate::prometheus::{Prometheus, STEP, now, sleep_until};
use crate::proxy::{AUDITING, CLIENT_PASSWORD, LOGGING, Proxy};
use crate::sales::assert_near;

/// The pool of 8 has 4 transactions, a slow statement, and 3 pins that no log shows. 2 requests wait.
pub async fn a_stuck_pool_shows_in_the_panels_and_alerts() {
    let mut proxy =
        Proxy::start(&[LOGGING, AUDITING, "connect_timeout_server_max=600000"], "").await;
    let (watcher, password) = (proxy.database.watcher().await, proxy.path("backend-password"));
    std::fs::write(&password, CLIENT_PASSWORD).unwrap();
    let mut sidecar =
        proxy.sidecar("admin", &["--backend-user", &watcher, "--backend-password-file", &password]);
    let mut holders = Vec::new();
    for (count, statement) in
        [(4, "/* conn_tag:checkout */ BEGIN"), (3, "/* conn_tag:warned */ SELECT 1/0")]
    {
        for _ in 0..count {
            holders.push(proxy.client(&[statement]).await);
        }
    }
    for _ in 0..3 {
        let mut client = proxy.client(&[]).await;
        tokio::spawn(async move { client.execute("/* conn_tag:slow */ SELECT SLEEP(600)").await });
    }
    sidecar.until(|scrape| scrape.sum("waiting_requests", "") == 2.0 && scrape.held("slow") > 0.0);

    let prometheus = Prometheus::start(&[("proxy", &sidecar.address)], &[]).await;
    let from = now();
    let full =
        r#"Hostgroup 0 is full on proxy, with about 2 waiting. The top holder is "checkout""#;
    prometheus.until_alert("HoldtimePoolFull", full).await;
    prometheus.until_alert("HoldtimeDrift", "proxy is -").await;
    sleep_until(from + 7 * STEP).await;
    let to = now() - STEP;

    let holders = Dashboard::open(&prometheus, "holdtime-holders", from, to).await;
    let holders = holders.with("hostgroup", &["0"]);
    let trust = Dashboard::open(&prometheus, "holdtime-trust", from, to).await;
    for (view, title, legend, truth) in [
        (&holders, "Connections held, by tag", "checkout", 4.0),
        (&holders, "Connections held, by tag", "slow", 1.0),
        (&holders, "Connections held, by tag", "pool limit", 8.0),
        (&holders, "Waiting for a connection, by tag (estimate)", "the proxy's count", 2.0),
        (&trust, "Our count and the proxy's", "held", 8.0),
        (&trust, "Our count and the proxy's", "ConnUsed", 8.0),
        (&trust, "Holders that the log does not explain", "warned: warning", 3.0),
    ] {
        assert_near(view.graphs(title).await[legend].last(), truth);
    }

    // In the other hostgroup, five statements queue behind one row.
    let locking =
        ["/* hostgroup=1 */ BEGIN /* conn_tag:import */", "INSERT INTO carts VALUES (1, 0)"];
    let _root = proxy.client(&locking).await;
    for _ in 0..5 {
        let mut client = proxy.client(&[]).await;
        let update =
            "/* hostgroup=1 */ UPDATE carts SET total = 1 WHERE id = 1 /* conn_tag:cart */";
        tokio::spawn(async move { client.execute(update).await });
    }
    prometheus.until_alert("HoldtimeLockPileUp", r#""import" holds a lock that about 5"#).await;
    // A graph ends on a whole step, which must be after the first scrape of the chain.
    sleep_until(now() + 2 * STEP).await;
    coverage::of_panels(&prometheus, Needs::Proxy, from, &[to, to - STEP, now()]).await;
    proxy.kill();
    prometheus.until_alert("HoldtimeAdminUnusable", "proxy does not answer").await;
    coverage::of_rules(&prometheus, Needs::Proxy).await;
}
