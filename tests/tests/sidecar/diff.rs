//! `holdtime diff`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch};
use crate::command::{assert_near, assert_refused, holdtime, items, json, number, printed, stdout};

const SALE: Capture = Capture("flash-sale");
const FIXED: Capture = Capture("flash-sale-fixed");

fn verdicts(comparison: &Value) -> BTreeMap<&str, &str> {
    let rows = items(&comparison["tags"]).iter();
    rows.map(|row| (row["tag"].as_str().unwrap(), row["verdict"].as_str().unwrap())).collect()
}

fn flagged(comparison: &Value) -> Vec<(&str, &str)> {
    let is_flagged = |(_, verdict): &(&str, &str)| !["same", "load", "noise"].contains(verdict);
    verdicts(comparison).into_iter().filter(is_flagged).collect()
}

#[test]
fn the_fix_shows_and_more_load_is_no_regression() {
    let comparison = json(&["diff", &SALE.folder(), &FIXED.folder()]);
    assert_eq!(flagged(&comparison), [("checkout_completion", "better")]);
    assert!(number(&comparison["tags"][0]["per_hold_change"]) < -0.9);
    assert_near(number(&comparison["load_change"]), 0.4, 0.05);
    assert_eq!(verdicts(&comparison)["product_search"], "load");
    let [before, after] = ["before", "after"].map(|side| &comparison[side]);
    assert_eq!([&before["writer_reads"], &after["writer_transactions"]], [9316, 4636]);

    let text = printed(&["diff", &SALE.folder(), &FIXED.folder()]);
    assert!(text.starts_with("Better: checkout_completion (down 95% per hold). In all,"), "{text}");
    assert_eq!(
        flagged(&json(&["diff", &FIXED.folder(), &SALE.folder()])),
        [("checkout_completion", "worse")]
    );
}

#[test]
fn another_run_of_the_same_code_flags_nothing_until_the_threshold_is_lowered() {
    let other = Capture("flash-sale-binary").folder();
    assert_eq!(flagged(&json(&["diff", &SALE.folder(), &other])), []);
    for threshold in ["10%", "10", "0.1"] {
        let strict = json(&["diff", &SALE.folder(), &FIXED.folder(), "--threshold", threshold]);
        assert_eq!(verdicts(&strict)["inventory_reserve"], "worse");
    }
}

#[test]
fn a_saved_report_gives_what_its_logs_do_from_a_file_or_a_pipe() {
    let (scratch, saved) =
        (Scratch::new(), printed(&["report", &SALE.folder(), "--format", "json"]));
    let expected = json(&["diff", &SALE.folder(), &FIXED.folder()]);
    let compact = serde_json::from_str::<Value>(&saved).unwrap().to_string();
    for text in [saved.clone(), format!("\u{feff}{}", saved.replace('\n', "\r\n")), compact] {
        let path = scratch.write("before.json", text);
        assert_eq!(json(&["diff", &path, &FIXED.folder()])["tags"], expected["tags"]);
    }
    let piped = |path: String| {
        let mut command = holdtime(&["diff", "-", &FIXED.folder(), "--format", "json"]);
        let text = stdout(command.stdin(std::fs::File::open(path).unwrap()).output().unwrap());
        serde_json::from_str::<Value>(&text).unwrap()["tags"][0]["per_hold_change"].take()
    };
    assert_eq!(piped(scratch.path("before.json")), expected["tags"][0]["per_hold_change"]);
    assert_eq!(
        piped(format!("{}/{EVENTS}.zst", SALE.folder())),
        expected["tags"][0]["per_hold_change"]
    );
}

#[test]
fn a_report_of_the_first_format_is_compared_without_the_writer() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/stored/report-1.json");
    let comparison = json(&["diff", stored, &FIXED.folder()]);
    assert_eq!(flagged(&comparison), [("checkout_completion", "better")]);
    assert_eq!(comparison["before"]["writer_reads"], Value::Null);
    assert!(printed(&["diff", stored, &FIXED.folder()]).contains("no figures for the writer"));
}

#[test]
fn a_tag_that_is_dropped_has_moved_and_has_not_been_fixed() {
    let events = SALE.text(EVENTS);
    let all = events.replace("conn_tag:promotion_calc", "");
    let is_odd = |line: &str| {
        serde_json::from_str::<Value>(line).unwrap()["thread_id"].as_u64().unwrap() % 2 == 1
    };
    let half =
        events.lines().zip(all.lines()).map(|(kept, cut)| if is_odd(kept) { cut } else { kept });
    for (events, least) in [(half.collect::<Vec<_>>().join("\n"), 2.0), (all.clone(), 6.9)] {
        let after = Scratch::with_logs(events, SALE.text(AUDIT));
        let comparison = json(&["diff", &SALE.folder(), after.root()]);
        assert_eq!(flagged(&comparison), [("promotion_calc", "moved"), ("untagged", "moved")]);
        assert!((least..7.0).contains(&number(&comparison["moved_to_untagged_seconds"])));
    }
    let renamed = Scratch::with_logs(events.replace("promotion_calc", "promo"), SALE.text(AUDIT));
    let comparison = json(&["diff", &SALE.folder(), renamed.root()]);
    assert_eq!(flagged(&comparison), [("promo", "new"), ("promotion_calc", "gone")]);
}

/// Against `flash-sale`, its report with these tags' holds, hold time and p99 multiplied.
fn changed(changes: &[(&str, [f64; 3])]) -> Value {
    let (scratch, mut report) = (Scratch::new(), SALE.report(&[]).0);
    let before = scratch.write("before.json", report.to_string());
    for row in report["tags"].as_array_mut().unwrap() {
        let Some((_, [holds, time, p99])) = changes.iter().find(|(tag, _)| row["tag"] == *tag)
        else {
            continue;
        };
        row["holds"] = ((number(&row["holds"]) * holds) as u64).into();
        row["hold_seconds"] = (number(&row["hold_seconds"]) * time).into();
        row["hold_p99_seconds"] = (number(&row["hold_p99_seconds"]) * p99).into();
    }
    json(&["diff", &before, &scratch.write("after.json", report.to_string())])
}

#[test]
fn a_new_tail_a_retry_storm_and_slow_untagged_work_are_not_explained_away() {
    let pay = "checkout_completion";
    for (changes, expected) in [
        (&[(pay, [1.0, 2.0, 25.0])][..], &[(pay, "worse")][..]),
        (&[(pay, [10.0, 10.0, 1.0])], &[(pay, "busier")]),
        (
            &[(pay, [1.0, 0.1, 1.0]), ("untagged", [1.0, 1000.0, 1.0])],
            &[(pay, "better"), ("untagged", "worse")],
        ),
        (
            &[("cart_update", [0.0; 3]), ("untagged", [1.0, 1000.0, 1.0])],
            &[("cart_update", "gone"), ("untagged", "worse")],
        ),
    ] {
        assert_eq!(flagged(&changed(changes)), expected);
    }
    let outage = json(&["diff", &SALE.folder(), &Capture("exhausted").folder()]);
    assert!(outage["summary"].as_str().unwrap().contains("waiting~ for a full pool from 0 to 36"));
}

#[test]
fn a_few_holds_must_change_by_more_than_many() {
    let (scratch, report) = (Scratch::new(), SALE.report(&[]).0);
    let side = |name: &str, holds: u32, seconds: f64| {
        let mut report = report.clone();
        let row = &mut report["tags"][0];
        row["holds"] = holds.into();
        row["hold_seconds"] = (f64::from(holds) * seconds).into();
        (row["hold_p50_seconds"], row["hold_p99_seconds"]) = (seconds.into(), seconds.into());
        scratch.write(name, report.to_string())
    };
    for (holds, seconds, expected) in [
        (1, 0.014, "noise"),
        (1, 0.006, "noise"),
        (5, 0.014, "noise"),
        (1, 0.1, "worse"),
        (10, 0.014, "worse"),
    ] {
        let (before, after) =
            (side("before.json", holds, 0.01), side("after.json", holds, seconds));
        let comparison = json(&["diff", &before, &after]);
        assert_eq!(verdicts(&comparison)["checkout_completion"], expected, "{holds} of {seconds}");
    }
}

#[test]
fn a_change_of_the_proxys_settings_is_given_for_the_later_logs() {
    let [before, after] = ["settings-defaults", "settings-auto-increment-0"].map(Capture);
    let pinned = |more: &[&str]| {
        let comparison = json(&[&["diff", &before.folder(), &after.folder()], more].concat());
        number(&comparison["after"]["hold_seconds"])
    };
    let given = pinned(&["--after-settings", &after.settings()]);
    assert_near(given, after.report_with_settings().number("hold_seconds"), 1e-5);
    assert!(pinned(&[]) > given);
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let (scratch, folder) = (Scratch::new(), SALE.folder());
    let saved = printed(&["report", &folder, "--format", "json"]);
    for (text, cause) in [
        (saved[..saved.len() / 2].to_owned(), "not a whole report"),
        (format!("warning: x\n{saved}"), "not a whole report"),
        (printed(&["report", &folder]), "nor a report saved with --format json"),
        (String::new(), "it is empty"),
        (saved.replace("\"format_version\": 1", "\"format_version\": 2"), "later holdtime"),
        (saved.replace("\"holds\"", "\"other\""), "missing field `holds`"),
        (saved.replace("\"cart_update\"", "\"product_page\""), "twice"),
        (saved.replace("\"hold_seconds\": 4", "\"hold_seconds\": -4"), "impossible time"),
        (saved.replace("\"by\": \"tag\"", "\"by\": \"user\""), "same --by"),
    ] {
        assert_refused(&["diff", &scratch.write("a.json", text), &folder], &[cause]);
    }
    let whole = scratch.write("a.json", saved);
    assert_refused(&["diff", &whole, &folder, "--since", "+5s"], &["a.json", "only on logs"]);
    assert_refused(&["diff", &scratch.path("none.json"), &folder], &["none.json"]);
    assert_refused(&["diff", &folder, &folder, "--threshold", "much"], &["25%"]);
    assert_refused(&["diff", &folder, &folder, "--threshold", "1.5"], &["% sign"]);
    assert_refused(&["diff", &folder, &folder, "--user", "nobody"], &["nothing to compare"]);
}
