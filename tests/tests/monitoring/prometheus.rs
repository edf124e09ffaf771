//! A throwaway Prometheus with the project's rules, and its HTTP API. Times are Unix seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use crate::engine_rig::eventually;
use crate::engine_rig::throwaway::Throwaway;
use crate::rig::traffic::wall_clock;

pub const DASHBOARDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../dashboards");
/// Between scrapes, and between the points of a graph.
pub const STEP: i64 = 2;

pub struct Prometheus {
    server: Throwaway,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Series {
    pub labels: BTreeMap<String, String>,
    /// Without NaN, which Grafana does not draw.
    pub values: Vec<f64>,
}

impl Series {
    pub fn last(&self) -> f64 {
        *self.values.last().unwrap()
    }

    /// The area under its graph.
    pub fn area(&self) -> f64 {
        self.values.iter().sum::<f64>() * STEP as f64
    }
}

pub fn now() -> i64 {
    wall_clock() / 1_000_000
}

pub async fn sleep_until(time: i64) {
    let left = (time * 1_000_000 - wall_clock()).max(0);
    tokio::time::sleep(Duration::from_micros(left as u64)).await;
}

impl Prometheus {
    /// Each target is the name of an instance, and its address. It returns when all are scraped.
    pub async fn start(sidecars: &[(&str, &str)], engines: &[(&str, &str)]) -> Self {
        let job = |name: &str, targets: &[(&str, &str)]| {
            let targets = targets
                .iter()
                .map(|(name, address)| json!({"targets": [address], "labels": {"instance": name}}));
            json!({"job_name": name, "static_configs": targets.collect::<Vec<_>>()})
        };
        // JSON is YAML.
        let config = json!({
            "global": {"scrape_interval": format!("{STEP}s"), "evaluation_interval": "1s"},
            "rule_files": [format!("{DASHBOARDS}/prometheus/*.rules.yml")],
            "scrape_configs": [job("holdtime", sidecars), job("holdtime-engine", engines)],
        });
        let mut server = Throwaway::new();
        std::fs::write(server.dir.join("prometheus.yml"), config.to_string()).unwrap();
        let script = r#"cd "$0" && exec prometheus --config.file=prometheus.yml \
            --storage.tsdb.path=data --web.listen-address="127.0.0.1:$1" 2>server.log"#;
        let options = ["-c", script, server.dir.to_str().unwrap(), &server.port.to_string()];
        server.start("sh".as_ref(), &options.map(String::from), "Server is ready", "level=error");
        let prometheus =
            Self { server, http: reqwest::Client::builder().no_proxy().build().unwrap() };
        prometheus.until(&format!("sum(up) == {}", sidecars.len() + engines.len())).await;
        prometheus
    }

    async fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let url = format!("http://127.0.0.1:{}/api/v1/{path}", self.server.port);
        let response = self.http.get(Url::parse_with_params(&url, parameters).unwrap()).send();
        let text = response.await.unwrap().text().await.unwrap();
        let mut answer: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {text}");
        answer["data"].take()
    }

    pub async fn at(&self, query: &str, time: i64) -> Vec<Series> {
        series(&self.get("query", &[("query", query), ("time", &time.to_string())]).await)
    }

    pub async fn over(&self, query: &str, from: i64, to: i64) -> Vec<Series> {
        let [start, end, step] = [from, to, STEP].map(|number| number.to_string());
        let parameters = [("query", query), ("start", &start), ("end", &end), ("step", &step)];
        series(&self.get("query_range", &parameters).await)
    }

    pub async fn until(&self, query: &str) {
        eventually(query, async || {
            tokio::time::sleep(Duration::from_millis(250)).await;
            !self.at(query, now()).await.is_empty()
        })
        .await;
    }

    pub async fn label_values(&self, selector: &str, label: &str) -> BTreeSet<String> {
        let values = self.get(&format!("label/{label}/values"), &[("match[]", selector)]).await;
        values.as_array().unwrap().iter().map(text).collect()
    }

    /// Waits until the alert is pending or firing with this in its summary.
    pub async fn until_alert(&self, name: &str, summary: &str) {
        eventually(&format!("{name} says {summary:?}"), async || {
            tokio::time::sleep(Duration::from_millis(250)).await;
            self.get("alerts", &[]).await["alerts"].as_array().unwrap().iter().any(|alert| {
                alert["labels"]["alertname"] == name
                    && text(&alert["annotations"]["summary"]).contains(summary)
            })
        })
        .await;
    }

    /// Those with these labels that were ever pending or firing.
    pub async fn alerts_so_far(&self, matchers: &str) -> BTreeSet<String> {
        self.label_values(&format!("ALERTS{{{matchers}}}"), "alertname").await
    }

    /// Also checks that none has ever failed.
    pub async fn rules(&self) -> Vec<Value> {
        let log = self.server.log();
        assert!(!log.contains("rule failed") && !log.contains("template failed"), "{log}");
        let groups = self.get("rules", &[]).await;
        let groups = groups["groups"].as_array().unwrap().iter();
        let rules: Vec<_> = groups.flat_map(|it| it["rules"].as_array().unwrap().clone()).collect();
        rules.iter().for_each(|rule| assert_eq!(rule["health"], "ok", "{rule}"));
        rules
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).to_owned()
}

fn series(data: &Value) -> Vec<Series> {
    let one = |result: &Value| {
        let points = result["values"].as_array().cloned();
        let points = points.unwrap_or_else(|| vec![result["value"].clone()]);
        let values = points.iter().map(|point| text(&point[1]).parse::<f64>().unwrap());
        Series {
            labels: serde_json::from_value(result["metric"].clone()).unwrap(),
            values: values.filter(|value| !value.is_nan()).collect(),
        }
    };
    let all = data["result"].as_array().unwrap().iter().map(one);
    all.filter(|series| !series.values.is_empty()).collect()
}
