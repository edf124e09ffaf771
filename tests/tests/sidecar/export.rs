//! `holdtime export`.

use std::collections::BTreeMap;
use std::fs;

use parquet::file::reader::SerializedFileReader;
use parquet::record::{Field, Row};
use serde_json::Value;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch};
use crate::command::{Report, assert_near, assert_refused, items, number, printed};
use crate::rig::traffic::Traffic;
use crate::scripted::{LOCK, READ, Script, WRITE};

fn rows(args: &[&str]) -> Vec<Value> {
    let text = printed(&[&["export"], args].concat());
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn there_is_a_row_for_each_time_that_the_proxy_attached_a_connection() {
    let capture = Capture("exhausted");
    let rows = rows(&[&capture.folder(), "--settings", &capture.settings()]);
    assert_eq!(rows.len(), capture.attached().len());
}

#[track_caller]
fn assert_adds_up(args: &[&str]) {
    const STATES: [&str; 4] =
        ["hold_seconds", "executing_seconds", "idle_in_transaction_seconds", "pinned_seconds"];
    let mut by_tag = BTreeMap::<String, Vec<Value>>::new();
    for row in rows(args) {
        let parts = items(&row["parts"]);
        let whole = parts.iter().map(|part| number(&part["hold_seconds"])).sum();
        assert_near(whole, number(&row["hold_seconds"]), 1e-9);
        for part in parts {
            by_tag.entry(part["tag"].as_str().unwrap().into()).or_default().push(part.clone());
        }
    }
    for row in Report::of(args).rows() {
        let parts = by_tag.remove(row["tag"].as_str().unwrap()).unwrap_or_default();
        assert_eq!(row["holds"], parts.len(), "{args:?}: {row}");
        for state in STATES {
            assert_near(parts.iter().map(|it| number(&it[state])).sum(), number(&row[state]), 1e-6);
        }
    }
    assert!(by_tag.is_empty(), "{args:?}");
}

#[test]
fn the_parts_add_up_to_the_report_under_any_filter() {
    for (name, more) in [
        ("flash-sale", &[][..]),
        ("behaviours-3.0", &[]),
        ("log-on-late", &["--pool-size", "30"]),
        ("postgres-exhausted", &[]),
        ("read-write-split", &["--hostgroup", "0"]),
        ("exhausted", &["--since", "+8s", "--until", "+14s"]),
    ] {
        assert_adds_up(&[&[Capture(name).folder().as_str()], more].concat());
    }
}

#[test]
fn the_parts_add_up_to_the_report_for_any_log_and_window() {
    let texts = [
        "BEGIN",
        "COMMIT",
        "ROLLBACK",
        READ,
        LOCK,
        WRITE,
        "SELECT @a",
        "LOCK TABLES t READ",
        "UNLOCK TABLES",
    ];
    for seed in 0..40 {
        let (mut random, mut script) = (fastrand::Rng::with_seed(seed), Script::default());
        for session in 1..random.u64(2..12) {
            let mut at = random.i64(0..3_000);
            for _ in 0..random.usize(1..25) {
                let (tag, length) =
                    (["", "[a] ", "[b] ", "[c] "][random.usize(..4)], 1 << random.u8(..11));
                let text = format!("{tag}{}", texts[random.usize(..texts.len())]);
                let record = script.run_for(at, length, session, &text);
                record["hostgroup_id"] = u8::from(random.u8(..5) == 0).into();
                record["last_insert_id"] = u8::from(text.ends_with(WRITE) && random.bool()).into();
                at += length + (1 << random.u8(..13));
            }
            if random.bool() {
                script.close(at, session);
            }
        }
        let (logs, since) = (script.logs(), random.u32(..8_000));
        let size = random.u8(2..12).to_string();
        let window =
            [format!("--since=+{since}ms"), format!("--until=+{}ms", since + random.u32(1..9_000))];
        let window = window.iter().map(String::as_str).filter(|_| random.bool());
        assert_adds_up(
            &[logs.root(), "--pool-size", &size].into_iter().chain(window).collect::<Vec<_>>(),
        );
    }
}

fn assert_same(row: &Row, json: &Value) {
    assert_eq!(row.len(), json.as_object().unwrap().len());
    for (name, field) in row.get_column_iter() {
        match (field, &json[name]) {
            (Field::Null, Value::Null) => {}
            (Field::Str(text), value) => assert_eq!(text, value.as_str().unwrap(), "{name}"),
            (Field::Long(long), value) => assert_eq!(*long, value.as_i64().unwrap(), "{name}"),
            (Field::Double(double), value) => assert_near(*double, number(value), 1e-12),
            (Field::TimestampMicros(at), value) => {
                let time = format!(":{:02}.{:06}Z", at / 1_000_000 % 60, at % 1_000_000);
                assert!(value.as_str().unwrap().ends_with(&time), "{name}");
            }
            (Field::ListInternal(list), Value::Array(parts)) if list.len() == parts.len() => {
                for (element, part) in list.elements().iter().zip(parts) {
                    let Field::Group(element) = element else { panic!("{element}") };
                    assert_same(element, part);
                }
            }
            other => panic!("{name}: {other:?}"),
        }
    }
}

#[test]
fn parquet_has_what_json_lines_has_over_several_row_groups() {
    let mut traffic = Traffic::new(1, 1_798_168_128_000_000, 20);
    (0..90_000).for_each(|_| traffic.step(100));
    traffic.end();
    let (long, out) = (Scratch::with_logs(traffic.events, traffic.audit), Scratch::new());
    for (folder, least) in [(&*Capture("flash-sale").folder(), 6000), (long.root(), 33_000)] {
        printed(&["export", folder, "-o", &out.path("holds.parquet")]);
        let reader = SerializedFileReader::try_from(&*out.path("holds.parquet")).unwrap();
        let (parquet, lines): (Vec<_>, _) =
            (reader.into_iter().map(Result::unwrap).collect(), rows(&[folder]));
        assert!(parquet.len() == lines.len() && lines.len() > least);
        parquet.iter().zip(&lines).for_each(|(row, json)| assert_same(row, json));
    }
}

#[test]
fn no_hold_makes_an_empty_file_that_can_be_read() {
    let (out, folder) = (Scratch::new(), Capture("failures").folder());
    printed(&["export", &folder, "--user", "nobody", "-o", &out.path("holds.parquet")]);
    assert_eq!(
        SerializedFileReader::try_from(&*out.path("holds.parquet")).unwrap().into_iter().count(),
        0
    );
}

#[test]
fn a_failure_leaves_what_was_there_and_a_log_is_never_overwritten() {
    let capture = Capture("failures");
    let scratch = Scratch::with_logs(capture.bytes(EVENTS), capture.bytes(AUDIT));
    assert_refused(&["export", scratch.root(), "-o", &scratch.path(EVENTS)], &["is a log"]);
    let earlier = scratch.write("holds.jsonl", "earlier");
    assert_refused(&["export", &scratch.path(AUDIT), "-o", &earlier], &["no events log"]);
    assert_refused(
        &["export", scratch.root(), "-o", &scratch.path("no/holds.jsonl")],
        &["cannot write", "no/holds.jsonl"],
    );
    for format in ["jsonl", "parquet"] {
        assert_refused(
            &["export", scratch.root(), "-o", "/dev/full", "--format", format],
            &["No space left"],
        );
    }
    assert_eq!(fs::read(scratch.path(EVENTS)).unwrap(), capture.bytes(EVENTS));
    assert_eq!(
        (fs::read_to_string(earlier).unwrap(), fs::read_dir(scratch.root()).unwrap().count()),
        ("earlier".into(), 3)
    );
}

#[test]
fn an_export_among_the_logs_is_no_log() {
    let capture = Capture("failures");
    let scratch = Scratch::with_logs(capture.bytes(EVENTS), capture.bytes(AUDIT));
    let before = scratch.report(&[]);
    for name in ["holds.parquet", "holds.jsonl"].repeat(2) {
        printed(&["export", scratch.root(), "-o", &scratch.path(name)]);
    }
    assert_eq!(scratch.report(&[]), before);
}
