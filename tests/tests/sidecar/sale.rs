//! The logs of a short `scripts/flash-sale`: the engine as a real ProxySQL saw it.

use crate::capture::{Capture, EVENTS};
use crate::command::{items, json, number, printed};

const WASTEFUL: Capture = Capture("engine-sale-wasteful");
const CLEAN: Capture = Capture("engine-sale-clean");

#[test]
fn the_engines_traffic_is_wholly_tagged_and_never_pinned() {
    for capture in [WASTEFUL, CLEAN] {
        // The report has no row for statements that the proxy answers itself.
        for record in capture.records(EVENTS) {
            assert!(record["query"].as_str().unwrap().starts_with("/* conn_tag:"), "{record}");
        }
        let report = capture.report(&[]);
        for row in report.rows() {
            assert!(row["tag"] != "untagged" && row["pinned_seconds"] == 0.0, "{row}");
        }
        for work in ["reserve", "release", "refill", "fold", "stock", "audit"] {
            assert!(number(&report.row(&format!("inventory_{work}"))["hold_seconds"]) > 0.0);
        }
    }
    assert!(CLEAN.text(EVENTS).contains("inventory_claim */ RELEASE SAVEPOINT"));
}

#[test]
fn the_neighbours_hold_the_pool_while_reservations_wait() {
    let report = WASTEFUL.report(&["--pool-size", "8"]);
    let tags: Vec<_> = report.rows().iter().map(|row| &row["tag"]).collect();
    assert_eq!(tags[..2], ["checkout_completion", "promotion_calc"]);
    assert_eq!(report.0["pools"][0]["ran_full"], true);
    let reservations = |field: &str| number(&report.0["reservations"][field]);
    assert!(reservations("share") < 0.1);
    assert!(reservations("waiting_seconds") > 5.0 * reservations("hold_seconds"));
    let text = printed(&["report", &WASTEFUL.folder(), "--pool-size", "8"]);
    assert!(text.contains("1. checkout_completion: outside work inside a transaction"), "{text}");
}

#[test]
fn the_diff_shows_the_clean_up() {
    let diff = json(&["diff", &WASTEFUL.folder(), &CLEAN.folder(), "--pool-size", "8"]);
    for tag in ["checkout_completion", "promotion_calc"] {
        let row = items(&diff["tags"]).iter().find(|row| row["tag"] == tag).unwrap();
        assert_eq!(row["verdict"], "better", "{row}");
    }
    for figure in ["hold_seconds", "waiting_seconds", "writer_reads", "writer_transactions"] {
        assert!(number(&diff["after"][figure]) < number(&diff["before"][figure]), "{figure}");
    }
}
