//! A committed dashboard's queries, with their variables filled in by Grafana's rules.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::prometheus::{DASHBOARDS, Prometheus, STEP, Series, text};

/// A dashboard as someone has it open.
#[derive(Clone)]
pub struct Dashboard<'a> {
    prometheus: &'a Prometheus,
    json: Value,
    pub from: i64,
    pub to: i64,
    /// What each query variable offers.
    pub offered: BTreeMap<String, BTreeSet<String>>,
    /// The text of each variable, by what stands for it in a query.
    texts: BTreeMap<String, String>,
}

/// The uids of all.
pub fn committed() -> Vec<String> {
    let files = std::fs::read_dir(format!("{DASHBOARDS}/grafana")).unwrap();
    files.map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().into()).collect()
}

impl<'a> Dashboard<'a> {
    /// With each variable at its default.
    pub async fn open(prometheus: &'a Prometheus, uid: &str, from: i64, to: i64) -> Self {
        let file = std::fs::read(format!("{DASHBOARDS}/grafana/{uid}.json")).unwrap();
        let json: Value = serde_json::from_slice(&file).unwrap();
        let variables = json["templating"]["list"].as_array().unwrap().clone();
        let (offered, texts) = Default::default();
        let mut dashboard = Self { prometheus, json, from, to, offered, texts };
        for variable in variables.iter().filter(|variable| variable["type"] != "datasource") {
            let name = text(&variable["name"]);
            if variable["type"] == "custom" {
                dashboard = dashboard.with(&name, &[&text(&variable["current"]["value"])]);
                continue;
            }
            let query = dashboard.fill(&text(&variable["query"]));
            let arguments = query.strip_prefix("label_values(").unwrap().strip_suffix(')').unwrap();
            let (selector, label) = arguments.rsplit_once(", ").unwrap();
            let values = prometheus.label_values(selector, label).await;
            let chosen = if variable["includeAll"] == true { values.len() } else { 1 };
            let chosen: Vec<&str> = values.iter().take(chosen).map(String::as_str).collect();
            dashboard = dashboard.with(&name, &chosen);
            if let Some(all) = variable["allValue"].as_str() {
                dashboard.texts.insert(format!("${name}"), all.into());
            }
            dashboard.offered.insert(name, values);
        }
        dashboard
    }

    pub fn with(&self, variable: &str, values: &[&str]) -> Self {
        let escape = |c: char| match r"\^$*+?.()|[]{}/".contains(c) {
            true => format!(r"\{c}"),
            false => c.into(),
        };
        let escaped: Vec<String> =
            values.iter().map(|it| it.chars().map(escape).collect()).collect();
        let regex = match &escaped[..] {
            [one] => one.clone(),
            all => format!("({})", all.join("|")),
        };
        let mut changed = self.clone();
        changed.texts.insert(format!("${variable}"), regex.replace('\\', r"\\"));
        changed.texts.insert(format!("${{{variable}:regex}}"), regex);
        changed
    }

    pub fn ending(&self, to: i64) -> Self {
        Self { to, ..self.clone() }
    }

    /// In one pass, since a value may look like a variable.
    fn fill(&self, query: &str) -> String {
        let mut texts = self.texts.clone();
        texts.insert("$__range".into(), format!("{}s", self.to - self.from));
        texts.insert("$__rate_interval".into(), format!("{}s", 4 * STEP));
        let (mut filled, mut rest) = (String::new(), query);
        while let Some(at) = rest.find('$') {
            let found = texts.iter().rfind(|(name, _)| rest[at..].starts_with(*name));
            let (name, text) = found.unwrap_or_else(|| panic!("unknown variable in {query}"));
            filled.extend([&rest[..at], text]);
            rest = &rest[at + name.len()..];
        }
        filled + rest
    }

    /// Each query, after its panel's title.
    pub fn targets(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.json["panels"].as_array().unwrap().iter().flat_map(|panel| {
            let targets = panel["targets"].as_array().into_iter().flatten();
            targets.map(|target| (panel["title"].as_str().unwrap(), target))
        })
    }

    pub async fn run(&self, target: &Value) -> Vec<Series> {
        let query = self.fill(&text(&target["expr"]));
        match target["instant"] == true {
            true => self.prometheus.at(&query, self.to).await,
            false => self.prometheus.over(&query, self.from, self.to).await,
        }
    }

    /// The graphs of the panel with this title, by their legends.
    pub async fn graphs(&self, title: &str) -> BTreeMap<String, Series> {
        self.by_legend(title, false).await
    }

    /// The figures of the stat or table with this title, by their legends. A table's cell has its
    /// query's letter and its row's labels.
    pub async fn figures(&self, title: &str) -> BTreeMap<String, f64> {
        let figures = self.by_legend(title, true).await;
        figures.into_iter().map(|(legend, series)| (legend, series.last())).collect()
    }

    async fn by_legend(&self, title: &str, is_instant: bool) -> BTreeMap<String, Series> {
        let wanted =
            |(of, target): &(&str, &Value)| *of == title && target["instant"] == is_instant;
        let targets: Vec<_> = self.targets().filter(wanted).collect();
        assert!(!targets.is_empty(), "no panel {title:?}");
        let mut shown = BTreeMap::new();
        for (_, target) in targets {
            for series in self.run(target).await {
                let labels = series.labels.iter();
                let legend = match target["legendFormat"].as_str() {
                    Some(format) => labels.fold(self.fill(format), |legend, (name, value)| {
                        legend.replace(&format!("{{{{{name}}}}}"), value)
                    }),
                    None => labels.fold(text(&target["refId"]), |cell, (_, it)| cell + " " + it),
                };
                assert!(shown.insert(legend, series).is_none(), "{title}: a legend comes twice");
            }
        }
        shown
    }
}
