//! Every query of every panel and rule runs, and gives data.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::dashboard::{self, Dashboard};
use crate::prometheus::{Prometheus, Series, text};
use crate::rig::sidecar::documented_metrics;

/// The two tests share the queries between them.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    NoProxy,
    /// It names a metric that only a real proxy's admin interface gives.
    Proxy,
}

fn metrics(query: &str) -> impl Iterator<Item = &str> {
    let words = query.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
    words.filter(|word| word.contains("holdtime_"))
}

fn needs(query: &str) -> Needs {
    let mut of_admin = documented_metrics("## The admin interface");
    of_admin
        .retain(|name| !["holdtime_admin_up", "holdtime_pool_size_connections"].contains(&&**name));
    if metrics(query).any(|name| of_admin.contains(name)) { Needs::Proxy } else { Needs::NoProxy }
}

/// A query with an `or` can give data though a name in it is misspelt.
async fn assert_metrics_exist(prometheus: &Prometheus, query: &str) {
    for name in metrics(query) {
        assert!(!prometheus.label_values(name, "__name__").await.is_empty(), "no {name}: {query}");
    }
}

/// Tries it as someone would: no one tag, instance or moment has everything.
async fn first_data(opened: &Dashboard<'_>, target: &Value, ends: &[i64]) -> Vec<Series> {
    let mut views = vec![opened.clone()];
    for variable in ["tag", "instance"] {
        let values = opened.offered.get(variable).into_iter().flatten();
        views.extend(values.map(|value| opened.with(variable, &[value])));
    }
    for &end in ends {
        for view in &views {
            let data = view.ending(end).run(target).await;
            if !data.is_empty() {
                return data;
            }
        }
    }
    Vec::new()
}

/// The time range begins at `from`, and ends at any of `ends`.
pub async fn of_panels(prometheus: &Prometheus, share: Needs, from: i64, ends: &[i64]) {
    let (mut all, mut covered, mut empty) = (0, 0, Vec::new());
    for uid in dashboard::committed() {
        let opened = Dashboard::open(prometheus, &uid, from, ends[0]).await;
        let opened = opened.with("top", &["5"]).with("earlier", &["10s"]);
        for (variable, values) in &opened.offered {
            assert!(
                share == Needs::Proxy || !values.is_empty(),
                "{uid}: ${variable} offers nothing"
            );
        }
        for (title, target) in opened.targets() {
            let query = text(&target["expr"]);
            all += 1;
            if needs(&query) != share {
                opened.run(target).await;
                continue;
            }
            covered += 1;
            assert_metrics_exist(prometheus, &query).await;
            let data = first_data(&opened, target, ends).await;
            if data.is_empty() {
                empty.push(format!("{uid}: {title}: {query}"));
                continue;
            }
            assert!(data.iter().flat_map(|it| &it.values).all(|it| it.is_finite()), "{query}");
            for rest in target["legendFormat"].as_str().unwrap_or("").split("{{").skip(1) {
                let label = rest.split_once("}}").unwrap().0;
                assert!(data.iter().any(|it| it.labels.contains_key(label)), "no {label}: {query}");
            }
        }
    }
    assert!(covered > 0 && empty.is_empty(), "no data for {empty:#?}");
    eprintln!("all {all} queries of the panels ran, and this test's {covered} gave data");
}

/// An alert gives data only when its fault is there, so each must have been pending.
pub async fn of_rules(prometheus: &Prometheus, share: Needs) {
    let (rules, raised) = (prometheus.rules().await, prometheus.alerts_so_far("").await);
    let mut covered = BTreeSet::new();
    for rule in rules.iter().filter(|rule| needs(&text(&rule["query"])) == share) {
        let name = text(&rule["name"]);
        assert_metrics_exist(prometheus, &text(&rule["query"])).await;
        match rule["type"] == "alerting" {
            // No test fills a disk. Its metrics exist, and promtool has its cases.
            true if name == "HoldtimeLogDiskFilling" => {}
            true => assert!(raised.contains(&name), "{name} was never raised"),
            false => assert_metrics_exist(prometheus, &name).await,
        }
        covered.insert(name);
    }
    assert!(!covered.is_empty());
    eprintln!("all {} rules ran, and this test's {} gave data", rules.len(), covered.len());
}
