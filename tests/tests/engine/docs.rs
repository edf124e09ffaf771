//! The manual's example and its list of metrics, against the running service.

use std::collections::BTreeSet;

use holdtime_engine::inventory::cutover::Mode;
use holdtime_tests::sidecar_rig::sidecar::documented_metrics;

use crate::cutover::{advance, operator};
use crate::rig::*;

const MANUAL: &str = include_str!("../../../docs/reservations.md");

#[tokio::test]
async fn the_example_runs_and_the_metrics_are_those_served() {
    let db = Database::migrated().await;
    let relay = Relay::to(&db.url).await;
    let redis = Redis::new();
    advance(&operator(&db.url, &redis.url()), Mode::Mirror).await;
    let mut command =
        engine(&relay.url, &["serve", "--listen", "127.0.0.1:0", "--timeout", "2min"]);
    let service =
        Service::from(command.args(["--audit-every", "1s", "--redis-url", &redis.url()])).await;
    let client = &service.client;
    // So that there is a retry to count.
    relay.cut_next_commit(Cut::Request);
    for command in MANUAL.lines().filter_map(|line| line.strip_prefix("curl $shop/")) {
        let (path, body) = command.split_once(" --json ").unwrap();
        assert_eq!(client.post(path, body.trim_matches('\'')).await.status, 200, "{command}");
    }
    let levels = client.get("/v1/shops/1/availability?items=42").await.body;
    assert_eq!(levels["levels"][0]["on_hand"], 48);

    for late in ["audit_timestamp_seconds", "cutover_lag_seconds_count"] {
        eventually(late, async || client.metric(late).await > 0.0).await;
    }
    let scrape = client.get("/metrics").await.text;
    let names = scrape.lines().filter_map(|line| line.strip_prefix("# HELP ")?.split(' ').next());
    assert_eq!(
        names.map(String::from).collect::<BTreeSet<_>>(),
        documented_metrics("## The engine")
    );
}
