//! Damage is counted and located, and what is no log is refused with a reason.

use serde_json::{Value, json};

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines, shift, written_at};
use crate::command::{Report, assert_near, assert_refused, items};

const BEHAVIOURS: Capture = Capture("behaviours-3.0");
const FLASH_SALE: Capture = Capture("flash-sale");
const HOW_TO: &str = "SET mysql-eventslog_default_log = 1;";

#[track_caller]
fn assert_only_fault(report: &Report, kind: &str, file: &str, offset: usize) {
    let [fault] = items(&report.0["faults"]) else { panic!("{}", report.0["faults"]) };
    assert_eq!(
        json!([fault["kind"], fault["count"], fault["first"]]),
        json!([kind, 1, [{"file": file, "offset": offset}]])
    );
    report.assert_warns(&format!("{file} offset {offset}"));
}

#[test]
fn damage_is_located_and_loses_no_good_record() {
    let json = BEHAVIOURS.bytes(EVENTS);
    let middle = json[..40_000].iter().rposition(|&byte| byte == b'\n').unwrap() + 1;
    // The version record and the first statement of this file take 59 and 92 bytes.
    for (capture, middle) in [(BEHAVIOURS, middle), (Capture("behaviours-3.0-binary"), 151)] {
        let (clean, bytes) = (capture.report(&[]), capture.bytes(EVENTS));
        let damages: [(&str, Vec<u8>); 5] = [
            ("torn_record", bytes[middle..middle + 100].into()),
            ("nul_run", vec![0; 5 << 20]),
            ("garbage", b"logrotate: error\n\xFF\xFE\x00{]\n".into()),
            ("garbage", b"{\"level\": \"info\"}\n".into()),
            (
                "unknown_event",
                b"{\"event\":\"COM_FUTURE\",\"thread_id\":1,\"starttime_timestamp_us\":1}\n".into(),
            ),
        ];
        for (kind, damage) in damages {
            for at in [0, middle, bytes.len()] {
                let scratch = Scratch::with_logs(
                    [&bytes[..at], &damage, &bytes[at..]].concat(),
                    capture.bytes(AUDIT),
                );
                let report = scratch.report(&[]);
                assert_eq!(
                    (report.rows(), &report.0["events"]),
                    (clean.rows(), &clean.0["events"]),
                    "{kind} at {at}"
                );
                assert_eq!(report.0["skipped_records"], 1);
                assert_only_fault(&report, kind, &scratch.path(EVENTS), at);
            }
        }
    }
}

#[test]
fn a_record_with_invalid_utf8_or_a_negative_duration_is_kept() {
    let (clean, text) = (BEHAVIOURS.report(&[]), BEHAVIOURS.text(EVENTS));
    let inside = text.find("a@example.com").unwrap();

    let mut bytes = text.into_bytes();
    bytes[inside] = 0xC3;
    let scratch = Scratch::with_logs(bytes, BEHAVIOURS.bytes(AUDIT));
    let report = scratch.report(&[]);
    assert_eq!((report.rows(), report.number("skipped_records")), (clean.rows(), 0.0));
    assert_eq!(report.0["faults"], json!([]));

    let mut records = BEHAVIOURS.records(EVENTS);
    records[5]["endtime_timestamp_us"] =
        (records[5]["starttime_timestamp_us"].as_i64().unwrap() - 9).into();
    records[5]["duration_us"] = (u64::MAX - 8).into();
    let scratch = Scratch::with_logs(lines(&records), BEHAVIOURS.bytes(AUDIT));
    let report = scratch.report(&[]);
    assert_eq!(report.holds(), clean.holds());
    assert_only_fault(&report, "bad_duration", &scratch.path(EVENTS), lines(&records[..5]).len());
}

#[test]
fn a_clock_step_in_both_logs_changes_no_hold() {
    let (events, audit) = (FLASH_SALE.records(EVENTS), FLASH_SALE.records(AUDIT));
    for millis in [-3_600_000, -7000, 3_600_000] {
        let stepped = |records: &[Value]| {
            let mut records = records.to_vec();
            let later = records
                .iter_mut()
                .filter(|record| written_at(record) >= written_at(&events[10_000]));
            later.for_each(|record| shift(record, millis));
            lines(&records)
        };
        let scratch = Scratch::with_logs(stepped(&events), stepped(&audit));
        let report = scratch.report(&[]);
        assert!(FLASH_SALE.misattributed(&report) < 1.0, "{millis}");
        assert_near(report.number("duration_seconds"), 20.1, 0.2);
        assert_only_fault(
            &report,
            "clock_step",
            &scratch.path(EVENTS),
            lines(&events[..10_000]).len(),
        );
        assert_eq!(report.0["warnings"].as_array().unwrap().len(), 1, "{}", report.0["warnings"]);
    }
}

#[test]
fn a_stray_timestamp_in_either_log_loses_no_disconnect() {
    let clean = BEHAVIOURS.report(&[]);
    for (file, index, millis) in
        [(AUDIT, 10, 86_400_000), (AUDIT, 10, -86_400_000), (EVENTS, 0, 86_400_000)]
    {
        let scratch = Scratch::with_logs(BEHAVIOURS.bytes(EVENTS), BEHAVIOURS.bytes(AUDIT));
        let mut records = BEHAVIOURS.records(file);
        shift(&mut records[index], millis);
        let path = scratch.write(file, lines(&records));
        let report = scratch.report(&[]);
        assert_eq!(report.holds(), clean.holds(), "{file} by {millis}");
        assert_only_fault(&report, "stray_timestamp", &path, lines(&records[..index]).len());
        assert_eq!(report.0["warnings"].as_array().unwrap().len(), 1, "{}", report.0["warnings"]);
    }
}

#[test]
fn a_gap_in_a_rotated_set_and_a_size_for_no_pool_get_warnings() {
    let file = |number| {
        format!("{}/queries.log.0000000{number}.zst", Capture("flash-sale-binary").folder())
    };
    let report = Report::of(&[&file(1), &file(3), "--pool-size", "7=6"]);
    report.assert_warns(&format!("missing (1 time, 4.70s of the log): {}", file(1)));
    report.assert_warns("hostgroup 7, which is not in the log");
}

#[test]
fn a_compressed_file_that_is_cut_short_gives_what_it_has() {
    let packed = std::fs::read(format!("{}/{EVENTS}.zst", FLASH_SALE.folder())).unwrap();
    let scratch = Scratch::with_logs(&packed[..packed.len() / 2], "");
    scratch.write("queries.log.00000002", &packed[..20]);
    let report = scratch.report(&[]);
    assert_near(report.number("events"), 9800.0, 500.0);
    report.assert_warns("cannot be read or decompressed further (2 times)");
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let slow_log = "mysqld, Version: 8.4.2. started with:\nTime                 Id Command    Argument\n\
        # Time: 2026-12-25T03:51:22.053242Z\n# User@Host: app[app] @  [127.0.0.1]  Id:    20\n\
        # Query_time: 0.008591  Lock_time: 0.000001 Rows_sent: 1  Rows_examined: 1\nSELECT 1;\n";
    let files: [(&[u8], &str); 5] = [
        (slow_log.as_bytes(), "slow query log"),
        (b"2026-12-25 03:44:06 [INFO] Using config file proxysql.cnf\n", "ProxySQL's error log"),
        (b"2026-12-25T03:44:06.1Z 0 [System] [MY-010116] [Server] starting\n", "has no record"),
        (b"{\"level\": \"info\"}\n", "has no record"),
        (&b"no log at all\n".repeat(500_000), "has no record"),
    ];
    for (bytes, looks_like) in files {
        let scratch = Scratch::new();
        let file = scratch.write("some.log", bytes);
        assert_refused(&["report", &file], &["some.log", looks_like, HOW_TO]);
        assert_refused(&["report", scratch.root()], &["some.log", looks_like, HOW_TO]);
        assert_refused(&["run", "--log", &file], &[looks_like, HOW_TO]);
    }
}

#[test]
fn input_without_statements_is_refused() {
    let scratch = Scratch::new();
    assert_refused(&["report", scratch.root()], &["found no", HOW_TO]);
    assert_refused(&["report", &scratch.path("absent")], &["absent", "No such file"]);
    assert_refused(&["report", &scratch.write(EVENTS, "")], &["is empty", HOW_TO]);
    assert_refused(&["report", "-"], &["standard input is empty"]);
    assert_refused(
        &["report", &scratch.write(AUDIT, BEHAVIOURS.bytes(AUDIT))],
        &["audit log, but no events log", HOW_TO],
    );
    assert_refused(
        &["report", &scratch.write("log.xz", b"\xFD7zXZ\0\0")],
        &["xz", "Decompress it"],
    );
}

#[test]
fn a_sampled_or_filtered_log_gets_a_warning() {
    let (records, audit) = (FLASH_SALE.records(EVENTS), FLASH_SALE.text(AUDIT));
    let having = |words: &'static [&str]| {
        lines(records.iter().filter(|record| {
            words.iter().any(|word| record["query"].as_str().unwrap().contains(word))
        }))
    };
    let partial = [
        lines(records.iter().step_by(2)),
        lines(records.iter().step_by(10)),
        lines(records.iter().step_by(30)),
        having(&["SELECT"]),
        having(&["SELECT title", "SELECT SLEEP"]),
        lines(
            records
                .iter()
                .enumerate()
                .filter(|(index, _)| index % 23 > 0)
                .map(|(_, record)| record),
        ),
        having(&["UPDATE carts", "INSERT"]),
    ];
    for events in partial {
        for audit in [&audit, ""] {
            Scratch::with_logs(&events, audit).report(&[]).assert_warns("sampled or filtered");
        }
    }
    let scratch = Scratch::new();
    let settings = scratch.write("settings.json", "{\"mysql-eventslog_rate_limit\": \"10\"}");
    BEHAVIOURS
        .report(&["--settings", &settings])
        .assert_warns("the proxy's settings log only some statements");
}

#[test]
fn a_log_without_its_audit_log_says_what_that_costs() {
    let report = Report::of(&[&format!("{}/queries.log", BEHAVIOURS.folder())]);
    report.assert_warns("No audit log covers this period, so disconnects are invisible");
    report.assert_warns("still open when the log ends");
    assert!(!report.warns("sampled"));
    let vanished = report.row("vanish_in_transaction");
    assert_near(
        vanished["unconfirmed_seconds"].as_f64().unwrap(),
        vanished["hold_seconds"].as_f64().unwrap(),
        0.002,
    );
    assert_eq!(report.row("transaction"), &{
        let mut audited = BEHAVIOURS.report(&[]).row("transaction").clone();
        for relative in ["share", "mean_connections"] {
            audited[relative] = report.row("transaction")[relative].clone();
        }
        audited
    });
}
