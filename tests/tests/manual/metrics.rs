//! The declared metrics, against those that the pages mention and that the sidecar serves.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::pages::{Page, root};
use crate::reference::metrics::declared;
use crate::rig::sidecar::Sidecar;

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[test]
fn every_metric_that_a_page_mentions_exists() {
    let declared: BTreeSet<_> = declared().into_iter().map(|it| it.name).collect();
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
fn the_sidecars_labels_are_those_declared() {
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

    let expected: BTreeMap<_, BTreeSet<_>> = declared()
        .into_iter()
        .filter(|it| !["The admin interface", "The engine"].contains(&&*it.section))
        .map(|it| (it.name, it.labels.into_iter().collect()))
        .collect();
    let scrape = sidecar.until(|scrape| scrape.names().iter().eq(expected.keys()));
    for series in scrape.0.keys().filter(|series| !series.contains("_bucket{")) {
        let (name, pairs) = series.split_once('{').unwrap_or((series, ""));
        let name = name.trim_end_matches("_sum").trim_end_matches("_count");
        let labels = pairs.split(',').filter_map(|pair| Some(pair.split_once('=')?.0.to_owned()));
        assert_eq!(labels.collect::<BTreeSet<_>>(), expected[name], "{series}");
    }
}
