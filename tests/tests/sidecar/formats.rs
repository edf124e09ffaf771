//! What is printed, and that text from a log stays text.

use std::process::Stdio;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines};
use crate::command::{holdtime, printed, stdout};

pub const HOSTILE_TAGS: [&str; 6] = [
    "\u{1b}[2Jclear\u{9b}31m\u{202e}",
    "=HYPERLINK(\"http://example.com\",\"x\")",
    "a|b<script>[x](y)*`",
    "two\nlines \"quoted\"",
    "back\\slash",
    "back\\\\slash",
];

/// The `failures` capture with each of its holders renamed.
pub fn renamed(tags: &[&str; 6]) -> Scratch {
    let capture = Capture("failures");
    let holders = [
        "pool_hog_a",
        "pool_hog_b",
        "lock_holder",
        "lock_waiter",
        "deadlock_victim",
        "deadlock_survivor",
    ];
    let mut events = lines(&capture.records(EVENTS));
    for (holder, tag) in holders.iter().zip(tags) {
        let encoded: String = tag.bytes().map(|byte| format!("%{byte:02X}")).collect();
        events = events.replace(&format!("conn_tag:{holder}"), &format!("conn_tag='{encoded}'"));
    }
    Scratch::with_logs(events, capture.text(AUDIT))
}

#[test]
fn the_demo_is_the_report_of_its_capture_wherever_it_runs() {
    let capture = Capture("exhausted");
    let demo = stdout(holdtime(&["demo"]).current_dir("/").output().unwrap());
    assert_eq!(demo, printed(&["report", &capture.folder(), "--settings", &capture.settings()]));
    assert!(demo.starts_with("checkout_completion is the top holder with 62%"), "{demo}");
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let readme = include_str!("../../../README.md");
    let shown = readme.split("```text\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    assert!(shown.lines().count() > 5 && printed(&["demo"]).starts_with(shown));
}

#[test]
fn the_opening_sentence_says_why() {
    for (capture, who, why) in [
        ("flash-sale", "checkout_completion is", "idle in a transaction."),
        ("flash-sale-fixed", "order_audit is", "pinned by an insert id."),
        ("exhausted-slowdown", "stock_lookup is", "executing statements or waiting for row locks."),
    ] {
        let report = Capture(capture).report_with_settings();
        let summary = report.0["summary"].as_str().unwrap();
        assert!(summary.starts_with(who) && summary.ends_with(why), "{summary}");
    }
}

#[test]
fn tables_fit_a_hundred_columns_and_lose_no_name() {
    let (wide, long) = ("結帳".repeat(40), "x".repeat(300));
    let scratch = renamed(&[&wide, &long, &format!("{long}y"), "a", "b", "c"]);
    let table = printed(&["report", scratch.root()]);
    let unwrapped: String = table.split_whitespace().collect();
    assert!(unwrapped.contains(&wide) && unwrapped.contains(&format!("{long}y")));
    let by_digest =
        printed(&["report", &Capture("behaviours-3.0").folder(), "--by", "digest", "--top", "100"]);
    let fleet = printed(&[
        "report",
        &Capture("flash-sale").folder(),
        &Capture("read-write-split").folder(),
    ]);
    assert!(fleet.contains("48 more held"), "{fleet}");
    for line in [table, by_digest, fleet].iter().flat_map(|text| text.lines()) {
        assert!(line.width() <= 100, "{line}");
    }
}

#[test]
fn colour_is_for_terminals_only() {
    let has_colour = |environment: &[(&str, &str)]| {
        let mut command = holdtime(&["report", &Capture("failures").folder()]);
        stdout(command.envs(environment.iter().copied()).output().unwrap()).contains('\u{1b}')
    };
    assert!(has_colour(&[("CLICOLOR_FORCE", "1")]));
    assert!(!has_colour(&[]) && !has_colour(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let mut child =
        holdtime(&["demo"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn csv_has_every_field_of_the_json() {
    let capture = Capture("flash-sale");
    let (report, text) =
        (capture.report(&[]), printed(&["report", &capture.folder(), "--format", "csv"]));
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().unwrap().clone();
    let records: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(records.len(), report.rows().len());
    for (record, row) in records.iter().zip(report.rows()) {
        assert_eq!(header.len(), row.as_object().unwrap().len());
        for (column, cell) in header.iter().zip(record) {
            match &row[column] {
                Value::Number(number) => assert_eq!(cell.parse().ok(), number.as_f64()),
                Value::String(text) => assert_eq!(cell, text),
                causes => assert_eq!(
                    cell.contains("auto_increment="),
                    causes.get("auto_increment").is_some()
                ),
            }
        }
    }
}

#[test]
fn the_reference_documents_every_json_field() {
    let (reference, report) =
        (include_str!("../../../docs/report.md"), Capture("flash-sale").report(&[]).0);
    for object in [&report, &report["tags"][0], &report["pools"][0], &report["reservations"]] {
        for field in object.as_object().unwrap().keys() {
            assert!(reference.contains(&format!("`{field}`")), "{field}");
        }
    }
}

#[test]
fn hostile_tags_stay_text_in_every_format() {
    let scratch = renamed(&HOSTILE_TAGS);
    let holds = scratch.report(&[]).holds();
    assert!(HOSTILE_TAGS.iter().all(|tag| holds[*tag] > 0.4));

    let formats = ["table", "json", "csv", "markdown"].map(|format| {
        let mut command = holdtime(&["report", scratch.root(), "--format", format]);
        stdout(command.env("CLICOLOR_FORCE", "1").output().unwrap())
    });
    for text in &formats {
        assert!(
            !text.contains("\u{1b}[2J")
                && !text.contains(['\u{9b}', '\u{202e}'])
                && !text.contains("two\nlines")
        );
    }
    let [_, _, csv, markdown] = &formats;
    assert!(csv.contains("\n\"'=HYPERLINK(\"\"http"), "{csv}");
    assert!(markdown.contains(r"| a\|b&lt;script&gt;\[x\](y)\*\` | 610ms |"), "{markdown}");
}
