//! The manual's tables and examples, against the running service.

use std::collections::BTreeSet;

use holdtime_engine::inventory::cutover::Mode;

use crate::cutover::{advance, operator};
use crate::rig::*;

const MANUAL: &str = include_str!("../../../docs/service.md");

/// The first cells, each in backticks, that begin with one of `starts`.
fn documented(starts: &[&str]) -> BTreeSet<String> {
    let cells = MANUAL.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    cells
        .filter(|cell| starts.iter().any(|start| cell.starts_with(start)))
        .map(Into::into)
        .collect()
}

#[test]
fn the_options_and_their_defaults_are_those_of_the_help() {
    let help = engine("", &["serve", "--help"]).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let mut options = BTreeSet::new();
    for entry in help.split("\n      --").skip(1) {
        let option = format!("--{}", entry.split_whitespace().next().unwrap());
        let entry = entry.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((_, default)) = entry.split_once("[default: ") {
            let row = format!("| {option} | {} |", default.split(']').next().unwrap());
            assert!(MANUAL.replace('`', "").contains(&row), "{row}");
        }
        options.insert(option);
    }
    assert_eq!(options, documented(&["--"]));
}

#[tokio::test]
async fn the_example_runs_and_the_routes_and_metrics_are_those_served() {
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

    let mut routes = BTreeSet::new();
    for (path, methods) in client.get("/openapi.json").await.body["paths"].as_object().unwrap() {
        let methods = methods.as_object().unwrap().keys();
        routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    assert_eq!(routes, documented(&["GET ", "POST "]));

    for late in ["audit_timestamp_seconds", "cutover_lag_seconds_count"] {
        eventually(late, async || client.metric(late).await > 0.0).await;
    }
    let scrape = client.get("/metrics").await.text;
    let names = scrape.lines().filter_map(|line| line.strip_prefix("# HELP ")?.split(' ').next());
    assert_eq!(names.map(String::from).collect::<BTreeSet<_>>(), documented(&["holdtime_"]));
}
