//! What is printed, and that text from a log stays text.

use std::process::Stdio;

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines};
use crate::command::{holdtime, json, printed, stdout};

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
    assert!(demo.starts_with("checkout_completion is the top holder with 6"), "{demo}");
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
        ("exhausted-slowdown", "stock_lookup is", "executing statements."),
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

fn assert_documented(value: &Value, reference: &str) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| assert_documented(item, reference)),
        Value::Object(fields) => {
            for (field, value) in fields {
                assert!(reference.contains(&format!("`{field}`")), "{field}");
                // Their keys are tags and causes.
                if !(value.is_object()
                    && ["nested_in", "pinned_seconds_by_cause"].contains(&&**field))
                {
                    assert_documented(value, reference);
                }
            }
        }
        _ => {}
    }
}

#[test]
fn the_reference_documents_every_json_field() {
    let (sale, scratch) = (Capture("flash-sale").folder(), Scratch::new());
    let budget = scratch.write("budget.toml", "untagged-share = 1");
    let first_row = printed(&["export", &sale]).lines().next().map(|line| line.parse().unwrap());
    let page = include_str!("../../../docs/formats.md");
    let section = |name: &str| {
        let rest = page.split_once(&format!("\n## {name}\n")).unwrap().1;
        rest.split("\n## ").next().unwrap()
    };
    for (value, sections) in [
        (json(&["report", &sale]), &["report"][..]),
        (json(&["demo"]), &["report"]),
        (json(&["report", &Capture("metadata-lock").folder()]), &["report"]),
        (json(&["report", &Capture("hikari").folder()]), &["report"]),
        (json(&["explain", "checkout_completion", &sale]), &["explain", "report"]),
        (json(&["explain", "order_audit", &sale]), &["explain", "report"]),
        (json(&["diff", &sale, &sale]), &["diff"]),
        (json(&["check", "--budget", &budget, &sale]), &["check", "report"]),
        (json(&["top", &sale, "--at", "+10s"]), &["top"]),
        (first_row.unwrap(), &["export"]),
    ] {
        assert_documented(&value, &sections.iter().map(|name| section(name)).collect::<String>());
    }
}

#[test]
fn hostile_statements_and_clients_stay_text_in_every_command() {
    let (hostile, capture) = (HOSTILE_TAGS.concat(), Capture("failures"));
    let tags = renamed(&HOSTILE_TAGS);
    let mut records: Vec<Value> = std::fs::read_to_string(tags.path(EVENTS))
        .unwrap()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    for record in &mut records {
        let query = record["query"].as_str().unwrap();
        record["query"] =
            query.replace(" WHERE", &format!(" AS `{}` WHERE", hostile.replace('`', ""))).into();
        (record["client"], record["username"]) = (hostile.clone().into(), hostile.clone().into());
    }
    let (logs, other) = (Scratch::with_logs(lines(&records), ""), capture.folder());
    let budget = tags.write("budget.toml", "[tags.'*']\nmean-connections = 0");
    let commands: [&[&str]; 5] = [
        &["report"],
        &["explain", HOSTILE_TAGS[0]],
        &["explain", HOSTILE_TAGS[2], "--literals"],
        &["diff", &other],
        &["check", "--budget", &budget],
    ];
    let formats =
        commands.iter().flat_map(|it| ["table", "json", "markdown"].map(|format| (*it, format)));
    let others: [(&[&str], _); 4] = [
        (&["top", "--at", "+0.5s"], "table"),
        (&["top", "--at", "+0.5s"], "json"),
        (&["export"], "jsonl"),
        (&["report"], "html"),
    ];
    for (command, format) in formats.chain(others) {
        let mut command = holdtime(&[command, &[logs.root(), "--format", format]].concat());
        let text =
            String::from_utf8(command.env("CLICOLOR_FORCE", "1").output().unwrap().stdout).unwrap();
        assert!(
            text.contains("clear") && !text.contains("\u{1b}[2J") && !text.contains("two\nlines"),
            "{command:?}"
        );
        assert!(!text.contains(['\u{9b}', '\u{202e}']), "{command:?}");
        assert!(
            !["markdown", "html"].contains(&format) || !text.contains("<script>[x]"),
            "{command:?}"
        );
    }
}

#[test]
fn hostile_tags_stay_text_in_every_format() {
    let scratch = renamed(&HOSTILE_TAGS);
    let holds = scratch.report(&[]).holds();
    let escaped = |tag: &str| {
        let unsafe_marks = ['\u{1b}', '\u{9b}', '\u{202e}', '\n'];
        unsafe_marks
            .iter()
            .fold(tag.to_owned(), |tag, c| tag.replace(*c, &c.escape_default().to_string()))
    };
    assert!(HOSTILE_TAGS.iter().all(|tag| holds[&escaped(tag)] > 0.4));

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
