//! The metric reference, against what the crates declare and what the sidecar serves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::pages::{Page, root};
use crate::rig::sidecar::Sidecar;

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Read from the source, since the admin interface's are served only beside a live proxy.
fn declared() -> BTreeSet<String> {
    let gauges = include_str!("../../../sidecar/src/metrics/declared.rs");
    let gauges =
        gauges.split_once("\ndeclare! {").unwrap().1.lines().filter_map(|it| it.split('"').nth(1));
    let sidecar = include_str!("../../../sidecar/src/metrics/by_tag.rs");
    let engine = include_str!("../../../engine/src/telemetry.rs");
    let engine = engine.split_once("\nmetrics! {").unwrap().1.split_once("\n}").unwrap().0;
    let names = |source: &'static str, before| {
        source.split(before).skip(1).filter_map(|rest| rest.split('"').next())
    };
    let of_sidecar =
        names(sidecar, "\"holdtime_").chain(gauges).map(|name| format!("holdtime_{name}"));
    of_sidecar.chain(names(engine, " = \"").map(|name| format!("holdtime_engine_{name}"))).collect()
}

/// The rows of a page's tables of metrics: each name, with the labels in its second cell.
fn documented(page: &Page) -> BTreeMap<String, BTreeSet<String>> {
    let row = |line: &str| {
        let (name, rest) = line.strip_prefix("| `holdtime_")?.split_once("` |")?;
        let labels = rest.split('|').next()?.split('`').skip(1).step_by(2);
        Some((format!("holdtime_{name}"), labels.map(Into::into).collect()))
    };
    page.prose.lines().filter_map(row).collect()
}

#[test]
fn the_tables_have_every_metric_and_no_other() {
    let rows: BTreeSet<_> = Page::all().iter().flat_map(|it| documented(it).into_keys()).collect();
    let declared = declared();
    let differing: Vec<_> = rows.symmetric_difference(&declared).collect();
    assert!(declared.len() > 60 && differing.is_empty(), "{differing:#?}");
}

#[test]
fn every_metric_that_a_page_mentions_exists() {
    let declared = declared();
    for page in Page::all() {
        // With the colons of a recording rule, and of a Rust path.
        let words = page.text.split(|c| !is_in_name(c) && c != ':');
        for word in words.filter(|word| word.starts_with("holdtime_") && !word.contains(':')) {
            let ends = ["", "_bucket", "_sum", "_count"];
            let exists = ends
                .iter()
                .any(|end| word.strip_suffix(end).is_some_and(|it| declared.contains(it)));
            let is_prefix = word.ends_with('_') && declared.iter().any(|it| it.starts_with(word));
            let is_table = word.starts_with("holdtime_sale_") || word == "holdtime_capture";
            assert!(exists || is_prefix || is_table, "{word} in {}", page.path.display());
        }
    }
}

#[test]
fn the_sidecars_labels_are_those_of_the_reference() {
    let scratch = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", scratch.path().display());
    let capture = fs::read(root().join("tests/captures/flash-sale/queries.log.00000001.zst"));
    let events = zstd::decode_all(&capture.unwrap()[..]).unwrap();
    fs::write(path("queries.log.00000001"), [b"garbage\n", &events[..]].concat()).unwrap();
    fs::write(path("budget.toml"), "untagged-share = 0.1").unwrap();
    let (logs, state, budget) = (path(""), path("state"), path("budget.toml"));
    let mut sidecar = Sidecar::start(&[
        "--log",
        &logs,
        "--from-start",
        "--state-dir",
        &state,
        "--budget",
        &budget,
    ]);

    let mut reference = Page::read("docs/metrics.md");
    reference.prose.truncate(reference.prose.find("## The admin interface").unwrap());
    let expected = documented(&reference);
    let scrape = sidecar.until(|scrape| scrape.names().iter().eq(expected.keys()));
    for series in scrape.0.keys().filter(|series| !series.contains("_bucket{")) {
        let (name, pairs) = series.split_once('{').unwrap_or((series, ""));
        let name = name.trim_end_matches("_sum").trim_end_matches("_count");
        let labels = pairs.split(',').filter_map(|pair| Some(pair.split_once('=')?.0.to_owned()));
        assert_eq!(labels.collect::<BTreeSet<_>>(), expected[name], "{series}");
    }
}
