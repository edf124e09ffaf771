//! The page of metrics, from their declarations.
//!
//! Those are read from the source, since the admin interface's are served only beside a live proxy.

use super::{code_list, sentences, table};
use crate::pages::root;

/// Each heading, and what is said under it.
const SECTIONS: [(&str, &str); 5] = [
    (
        "Holds",
        "The labels `state` and `cause` are those of [the model](../model.md#states). `outcome` is \
         `commit`, `rollback`, `abandoned` or `unknown`, and `kind` is `read`, `write` or `other`. \
         `errno` is `1205` or `55P03` for a lock timeout, and `1213` or `40P01` for a deadlock. A \
         PostgreSQL hostgroup is written like `pgsql:0`. `holdtime_hold_duration_seconds` is a \
         histogram, from 1 ms to 5 minutes.",
    ),
    ("The sidecar", "These say how far the figures can be trusted."),
    ("Budgets", "These need [`--budget`](../budgets.md#in-production)."),
    (
        "The admin interface",
        "These need `--admin`. While it is down, only the first three are served.",
    ),
    (
        "The engine",
        "The library sends these to the application's `metrics` recorder. The label `db_pod` is \
         there only with pods or in a cut-over.",
    ),
];

pub struct Metric {
    pub section: String,
    pub name: String,
    pub labels: Vec<String>,
    help: String,
}

fn source(path: &str) -> String {
    let text = std::fs::read_to_string(root().join(path)).unwrap();
    text.lines().filter(|line| !line.starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

fn strings(code: &str) -> impl Iterator<Item = &str> {
    code.split('"').skip(1).step_by(2)
}

/// A declaration has the name and the help as strings, and the labels in brackets.
fn declaration(code: &str, prefix: &str, section: &str) -> Metric {
    let [name, help] = strings(code).collect::<Vec<_>>().try_into().expect(code);
    let labels = between(code, "[", "]").split_terminator(", ").map(Into::into).collect();
    Metric { section: section.into(), name: format!("{prefix}{name}"), labels, help: help.into() }
}

/// A name is followed by its help. A counter by hostgroup has its further label in between.
fn of_tags() -> Vec<Metric> {
    let source = source("sidecar/src/metrics/by_tag.rs");
    let metric = |code: &str| {
        let code = format!("\"holdtime_{code}");
        let (name, labels, help) = match strings(&code).collect::<Vec<_>>()[..] {
            [name, help, ..] if help.contains(' ') => (name, vec!["tag"], help),
            [name, "", help, ..] => (name, vec!["tag", "hostgroup"], help),
            [name, label, help, ..] => (name, vec!["tag", "hostgroup", label], help),
            _ => panic!("no help in {code}"),
        };
        let labels = labels.into_iter().map(Into::into).collect();
        Metric { section: "Holds".into(), name: name.into(), labels, help: help.into() }
    };
    source.split("\"holdtime_").skip(1).map(metric).collect()
}

/// Each group begins with a comment such as `// Budgets.` or `// The sidecar, with --log.`
fn of_sidecar() -> Vec<Metric> {
    let (source, mut metrics) = (source("sidecar/src/metrics/declared.rs"), Vec::new());
    for group in between(&source, "\ndeclare! {\n", "\n}").split("\n\n") {
        let comment = between(group, "// ", ".\n");
        let (section, option) = comment.split_once(", with ").unwrap_or((comment, ""));
        for line in group.lines().skip(1) {
            let mut metric = declaration(line, "holdtime_", section);
            if !option.is_empty() {
                metric.help += &format!(" It needs `{option}`.");
            }
            metrics.push(metric);
        }
    }
    metrics
}

fn of_engine() -> Vec<Metric> {
    let source = source("engine/src/telemetry.rs");
    let declarations = between(&source, "\nmetrics! {", ";\n}").split(";\n");
    let metric = |code: &str| {
        let mut metric = declaration(code, "holdtime_engine_", "The engine");
        if !code.contains("Kind::Counter") && !code.contains("Kind::Gauge") {
            metric.help += ". It is a histogram";
        }
        metric
    };
    declarations.map(metric).collect()
}

pub fn declared() -> Vec<Metric> {
    [of_tags(), of_sidecar(), of_engine()].into_iter().flatten().collect()
}

pub fn page() -> String {
    let mut page = String::from(
        "# Metrics\n\n`holdtime run` and `holdtime-engine serve` have these on `/metrics`. \
         [Operating](../operations.md#metrics-and-alerts) says how to query them.\n",
    );
    let mut metrics = declared();
    for (heading, introduction) in SECTIONS {
        let rows = metrics.extract_if(.., |it| it.section == heading).map(|it| {
            let labels = code_list(it.labels.iter().map(String::as_str));
            [code_list([&*it.name]), labels, sentences([&*it.help])]
        });
        let table = table(["metric", "labels", "meaning"], rows);
        page += &format!("\n## {heading}\n\n{introduction}\n{table}");
    }
    assert!(metrics.is_empty(), "no section is called {}", metrics[0].section);
    page
}
