//! Folders as people have them.

use std::fs;
use std::ops::Range;

use tempfile::TempDir;

use super::*;
use crate::error::{Error, Skip};
use crate::item::{Item, Loss, Progress};
use crate::record::{Command, Log, Record, Side};
use crate::samples::{Format, Sample, T0, audit, sample};
use crate::time::SECOND;

const EVENTS: Log = Log { side: Side::MySql, is_audit: false };
const AUDIT: Log = Log { is_audit: true, ..EVENTS };
const POSTGRES_EVENTS: Log = Log { side: Side::Postgres, is_audit: false };
const POSTGRES_AUDIT: Log = Log { is_audit: true, ..POSTGRES_EVENTS };

/// One statement a second from session 1.
fn events(format: Format, client: &str, seconds: Range<i64>) -> Vec<u8> {
    let at = |second| Sample {
        client: client.into(),
        server: "db:7000",
        start: T0 + second * SECOND,
        ..sample(format, 1, b"SELECT 1")
    };
    seconds.flat_map(|second| at(second).bytes()).collect()
}

fn folder(files: &[(&str, Vec<u8>)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

#[derive(Debug, Default, PartialEq)]
struct Read {
    records: usize,
    first_in_file: usize,
    clients: Vec<String>,
    damaged_bytes: u64,
    losses: Vec<Loss>,
}

fn read(series: &mut Series) -> Read {
    let (mut read, side) = (Read::default(), series.side());
    let mut visit = |item: Item<'_>| match item {
        Item::Record { record, first_in_file, .. } => {
            assert!(record.side() == side || matches!(record, Record::Audit(_)));
            read.records += 1;
            read.first_in_file += usize::from(first_in_file);
            read.clients.push(String::from_utf8_lossy(record.session().1).into());
            read.clients.dedup();
        }
        Item::Damage { bytes, .. } => read.damaged_bytes += bytes,
        Item::Missing { cause, .. } => read.losses.push(cause),
    };
    while series.read(&mut visit) == Progress::More {}
    read
}

/// Each proxy's logs, with what is in them.
fn read_all(files: &[(&str, Vec<u8>)]) -> Vec<Vec<(Log, Read)>> {
    let folder = folder(files);
    let logs = open(&[folder.path().into()]).unwrap();
    let of_proxy = |mut proxy: ProxyLogs| {
        proxy.series.iter_mut().map(|series| (series.log(), read(series))).collect()
    };
    logs.proxies.into_iter().map(of_proxy).collect()
}

fn counts(files: &[(&str, Vec<u8>)]) -> Vec<Vec<(Log, usize)>> {
    let of_proxy =
        |logs: Vec<(Log, Read)>| logs.iter().map(|(log, read)| (*log, read.records)).collect();
    read_all(files).into_iter().map(of_proxy).collect()
}

#[test]
fn a_folder_with_both_sides_gives_both_and_passes_over_other_files() {
    for format in [Format::Postgres, Format::PostgresJson] {
        let found = counts(&[
            ("a.00000001", events(Format::V3_0_1, "a:1", 0..900)),
            ("b.00000001", audit("MySQL_Client_Connect_OK", 1, "a:1", T0)),
            ("c.00000001", events(format, "b:1", 0..700)),
            (
                "d.00000001",
                [audit("DuckDB_Close", 9, "", T0), audit("PGSQL_Client_Quit", 1, "b:1", T0)]
                    .concat(),
            ),
            ("snapshots.jsonl", b"{\"snapshot\":{\"sessions\":[{\"id\":1}]}}\n".into()),
            ("proxysql.db", b"SQLite format 3\0".into()),
            ("settings.json", b"{}".into()),
        ]);
        assert_eq!(
            found,
            [[(EVENTS, 900), (AUDIT, 1), (POSTGRES_EVENTS, 700), (POSTGRES_AUDIT, 2)]]
        );
    }
}

#[test]
fn an_audit_log_of_admin_sessions_is_not_taken_for_that_of_the_postgres_side() {
    let found = counts(&[
        ("a.00000001", audit("Admin_Connect_OK", 1, "a:1", T0)),
        ("q.00000001", events(Format::PostgresJson, "b:1", 0..3)),
    ]);
    assert_eq!(found, [[(AUDIT, 1), (POSTGRES_EVENTS, 3)]]);
}

#[test]
fn simple_queries_to_an_unusual_port_take_their_side_from_later_records_or_their_sql() {
    let plain = events(Format::Postgres, "a:1", 0..50);
    let last = |command, text: &[u8]| {
        Sample { command, server: "db:7000", ..sample(Format::Postgres, 1, text) }.bytes()
    };
    for (last, log) in [
        (last(Command::Describe, b"SELECT 1"), POSTGRES_EVENTS),
        (last(Command::Query, b"SELECT pg_sleep(1)"), POSTGRES_EVENTS),
        (last(Command::Query, b"SELECT `a`"), EVENTS),
    ] {
        assert_eq!(counts(&[("q.00000001", [&plain[..], &last].concat())]), [[(log, 51)]]);
    }
}

#[test]
fn files_of_one_name_that_overlap_in_time_are_two_proxies_each_with_its_audit_log() {
    let connects = |client, seconds: [i64; 2]| {
        seconds.map(|at| audit("MySQL_Client_Connect_OK", 1, client, T0 + at * SECOND)).concat()
    };
    let proxies = read_all(&[
        ("q.00000001", events(Format::Json, "a:1", 0..4)),
        ("q.00000002.zst", zstd::encode_all(&events(Format::Json, "b:1", 1..900)[..], 1).unwrap()),
        ("q.00000003", events(Format::Json, "a:1", 4..30)),
        ("audit.00000001", connects("b:1", [0, 3])),
        ("audit.00000002", connects("a:1", [1, 4])),
    ]);
    let summary = |logs: &Vec<(Log, Read)>| -> Vec<_> {
        logs.iter()
            .map(|(_, read)| (read.records, read.clients.concat(), read.losses.len()))
            .collect()
    };
    let expected = [("a:1", 30), ("b:1", 899)]
        .map(|(client, records)| [(records, client.to_owned(), 0), (2, client.into(), 0)]);
    assert_eq!(proxies.iter().map(summary).collect::<Vec<_>>(), expected);
}

#[test]
fn a_long_overlap_is_two_proxies_though_their_sessions_look_alike() {
    let files = [("q.00000001", 0..60), ("q.00000002", 1..61)];
    let found = counts(&files.map(|(name, seconds)| (name, events(Format::V2026, "a:1", seconds))));
    assert_eq!(found, [[(EVENTS, 60)], [(EVENTS, 60)]]);
}

#[test]
fn a_restart_late_records_and_a_stray_timestamp_are_one_proxy() {
    let file = |client, seconds| events(Format::Json, client, seconds);
    for (first, second) in [
        (file("a:1", 0..20), file("b:1", 20..40)),
        (file("a:1", 0..20), file("a:1", 16..36)),
        ([file("a:1", 0..19), file("a:1", 900..901)].concat(), file("b:1", 20..40)),
    ] {
        let proxies = read_all(&[("q.00000001", first), ("q.00000002", second)]);
        let [(_, read)] = &proxies.into_iter().flatten().collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!((read.records, read.first_in_file), (40, 2));
    }
}

#[test]
fn what_is_lost_is_told_with_its_size() {
    let packed = zstd::encode_all(&events(Format::Json, "a:1", 30..9000)[..], 1).unwrap();
    let mut proxies = read_all(&[
        ("q.00000001", [events(Format::Json, "a:1", 0..10), vec![0; 5000]].concat()),
        ("q.00000002", vec![b'x'; 700]),
        ("q.00000004.zst", packed[..packed.len() - 9].into()),
    ]);
    let (_, read) = proxies.remove(0).remove(0);
    assert_eq!(read.losses, [Loss::Gone, Loss::CutShort]);
    // The last record that can be decompressed is torn.
    assert!((5700..6100).contains(&read.damaged_bytes), "{}", read.damaged_bytes);
}

#[test]
fn a_copy_is_left_out_and_named() {
    let bytes = events(Format::Json, "a:1", 0..10);
    let folder =
        folder(&[("q.00000001", bytes.clone()), ("r.json", bytes), ("notes", b"x".into())]);
    let logs = open(&[folder.path().into()]).unwrap();
    assert_eq!(logs.proxies[0].series.len(), 1);
    assert!(matches!(&logs.skipped[..], [only] if matches!(only.reason, Skip::CopyOf(_))));
}

#[test]
fn a_named_file_that_is_no_log_is_refused_with_its_cause() {
    for (bytes, cause, wants_logs_on) in [
        (&b"2026-01-01 10:00:00 [INFO] ProxySQL version"[..], "ProxySQL's error log", true),
        (b"\xFD7zXZ\0", "Decompress it first", false),
        (b"\xFF\xFE{\0", "UTF-16", false),
        (b"a,b\n1,2\n", "has no record", true),
        (b"", "is empty", true),
    ] {
        let folder = folder(&[("file", bytes.into())]);
        let error: Error = open(&[folder.path().join("file")]).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(error.wants_logs_on(), wants_logs_on);
    }
}
