//! Every way of handing over the same logs gives the same report.

use std::io::Write;

use serde_json::Value;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines, shift};
use crate::command::{Report, assert_near};

const BEHAVIOURS: Capture = Capture("behaviours-3.0");

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_rotated_set_is_read_in_order_however_it_is_named_and_packed() {
    let capture = Capture("flash-sale-binary");
    let clean = capture.report(&[]);
    let part = |number: u32| capture.bytes(&format!("queries.log.0000000{number}"));
    let scratch = Scratch::new();
    let files = [
        scratch.write("queries.log.00000003", part(3)),
        scratch.write(AUDIT, capture.bytes(AUDIT)),
        scratch.write("queries.log.00000001.gz", gzip(&part(1))),
        scratch.write("queries.log.00000002", part(2)),
    ];
    scratch.write("queries.log.00000004", "");
    scratch.write("proxysql.log", "2026-12-25 03:44:06 [INFO] ProxySQL version 2.7.1\n");
    let files = files.each_ref().map(String::as_str);
    assert_eq!(scratch.report(&[]), clean);
    assert_eq!(Report::of(&files), clean);
    assert_eq!(scratch.report(&files), clean);
    assert_eq!(Report::of(&[&scratch.path("queries.log"), &scratch.path("audit.log")]), clean);

    let renamed = Scratch::new();
    for (name, bytes) in
        [("c", part(1)), ("a", gzip(&part(2))), ("b", part(3)), ("d", capture.bytes(AUDIT))]
    {
        renamed.write(name, bytes);
    }
    assert_eq!(renamed.report(&[]), clean);
}

#[test]
fn standard_input_takes_either_log_or_both() {
    for capture in [BEHAVIOURS, Capture("behaviours-2.7-binary")] {
        let (clean, events, audit) =
            (capture.report(&[]), capture.bytes(EVENTS), capture.bytes(AUDIT));
        let file = |name| format!("{}/{name}.zst", capture.folder());
        assert_eq!(Report::of_piped(&events, &[&file(AUDIT)]), clean);
        assert_eq!(Report::of_piped(&gzip(&audit), &[&file(EVENTS)]), clean);
        assert_eq!(Report::of_piped(&[gzip(&audit), gzip(&events)].concat(), &[]), clean);
        let audit_last = Report::of_piped(&[events, audit].concat(), &[]);
        assert_eq!(
            (audit_last.holds(), &audit_last.0["warnings"]),
            (clean.holds(), &clean.0["warnings"])
        );
    }
}

#[test]
fn ordinary_variants_of_json_give_the_clean_result() {
    let clean = BEHAVIOURS.report(&[]);
    let each = |text: &str, edit: &dyn Fn(&Value) -> String| -> String {
        text.lines().map(|line| edit(&serde_json::from_str(line).unwrap()) + "\n").collect()
    };
    let reversed_and_spaced = |record: &Value| {
        let fields = record
            .as_object()
            .unwrap()
            .iter()
            .rev()
            .map(|(key, value)| format!("\"{key}\" : {value}"));
        format!("{{ \"host\": {{\"name\": \"a\"}}, {} }}", fields.collect::<Vec<_>>().join(", "))
    };
    let variants: [&dyn Fn(&str) -> String; 6] = [
        &|text| text.replace('\n', "\r\n"),
        &|text| format!("\u{feff}{text}"),
        &|text| format!("\n{}", text.replace('\n', "\n \t\n\n")),
        &|text| text.trim_end().into(),
        &|text| each(text, &|record| format!("{record:#}")),
        &|text| each(text, &reversed_and_spaced),
    ];
    for variant in variants {
        let scratch =
            Scratch::with_logs(variant(&BEHAVIOURS.text(EVENTS)), variant(&BEHAVIOURS.text(AUDIT)));
        assert_eq!(scratch.report(&[]), clean);
    }
}

#[test]
fn records_that_workers_buffered_give_the_same_holds() {
    let capture = Capture("flash-sale");
    let mut records = capture.records(EVENTS);
    // Four workers, each flushing once a second at a moment of its own.
    records.sort_by_key(|record| {
        let phase = record["thread_id"].as_i64().unwrap() % 4 * 250_000;
        (crate::capture::written_at(record) + phase) / 1_000_000 * 1_000_000 - phase
    });
    let (buffered, clean) =
        (Scratch::with_logs(lines(&records), capture.text(AUDIT)).report(&[]), capture.report(&[]));
    assert_eq!((buffered.rows(), &buffered.0["warnings"]), (clean.rows(), &clean.0["warnings"]));
}

#[test]
fn a_compressed_copy_beside_a_file_is_not_counted_twice() {
    let scratch = Scratch::with_logs(BEHAVIOURS.bytes(EVENTS), BEHAVIOURS.bytes(AUDIT));
    scratch.write("queries.log.00000001.gz", gzip(&BEHAVIOURS.bytes(EVENTS)));
    let report = scratch.report(&[]);
    assert_eq!(report.rows(), BEHAVIOURS.report(&[]).rows());
    report.assert_warns("00000001.gz was left out as a copy");
}

#[test]
fn proxies_with_the_same_session_ids_add_up() {
    let capture = Capture("exhausted");
    let fleet = Scratch::new();
    for (proxy, millis) in [("a", 0), ("b", 0), ("c", 7003)] {
        for file in [EVENTS, AUDIT] {
            let mut records = capture.records(file);
            records.iter_mut().for_each(|record| shift(record, millis));
            fleet.write(&format!("{proxy}/{file}"), lines(&records));
        }
    }
    let (one, all) = (capture.report(&["--pool-size", "6"]), fleet.report(&["--pool-size", "6"]));
    assert_eq!(
        all,
        Report::of(&[&fleet.path("c"), &fleet.path("a"), &fleet.path("b"), "--pool-size", "6"])
    );
    for (tag, hold) in one.holds() {
        // Waiting is worked out in steps of the clock, so a shifted log differs by a hair.
        assert_near(all.holds()[&tag], 3.0 * hold, 0.002 * 3.0 * hold);
    }
    assert_eq!((all.number("proxies"), all.0["pools"].as_array().unwrap().len()), (3.0, 3));
    let twins = Report::of(&[&fleet.path("a"), &fleet.path("b"), "--pool-size", "6"]);
    assert_eq!(twins.rows()[0]["peak_connections"], 12);
    assert_near(all.number("duration_seconds"), one.number("duration_seconds") + 7.003, 1e-6);
}

#[test]
fn a_restart_does_not_join_sessions_even_without_an_audit_log() {
    let capture = Capture("restart");
    let events_only = Report::of(&[&format!("{}/queries.log", capture.folder())]);
    for report in [capture.report(&[]), events_only] {
        report.assert_warns("restarted 1 time");
        for (tag, error) in capture.errors(&report) {
            let is_planted = tag.ends_with("_before") || tag == "reused_id";
            assert!(!is_planted || error.abs() < 0.05, "{tag} is off by {error} s");
        }
    }
}
