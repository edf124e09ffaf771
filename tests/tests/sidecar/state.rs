//! Checkpoints and retention.

use std::fs;
use std::path::Path;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines};
use crate::command::{assert_refused, number};
use crate::rig::sidecar::{Scrape, Sidecar};
use crate::rig::traffic::{Traffic, wall_clock};
use crate::run::transaction;

fn start(scratch: &Scratch, more: &[&str]) -> Sidecar {
    Sidecar::start(
        &[&["--log", scratch.root(), "--state-dir", &scratch.path("state")], more].concat(),
    )
}

#[test]
fn a_transaction_that_spans_a_restart_is_charged_whole() {
    for is_killed in [false, true] {
        let (scratch, records) = (Scratch::new(), transaction());
        let mut sidecar = start(&scratch, &[]);
        scratch.append(EVENTS, lines(&records[..2]));
        sidecar.until(|scrape| scrape.sum("open_holds", "") == 1.0);
        if !is_killed {
            assert!(sidecar.terminate().success());
            // Only the checkpoint has the transaction now.
            let mut blanked = fs::read(scratch.path(EVENTS)).unwrap();
            let second = lines(&records[..1]).len();
            blanked[second..].fill(b' ');
            scratch.write(EVENTS, blanked);
        }
        sidecar.kill();
        scratch.append(EVENTS, lines(&records[2..]));
        sidecar.restart();
        let scrape = sidecar.until(|scrape| scrape.sum("hold_duration_seconds_count", "") == 1.0);
        let whole = Scratch::with_logs(lines(&records), "").report(&[]).number("hold_seconds");
        assert!((scrape.held("pool_hog_a") - whole).abs() < 1e-6 && whole > 1.5);
        assert_eq!(
            (scrape.sum("events_total", ""), scrape.sum("transactions_total", "commit")),
            (3.0, 1.0)
        );
    }
}

#[test]
fn a_counter_that_was_ahead_does_not_fall_after_a_kill() {
    let (scratch, records) = (Scratch::new(), transaction());
    let mut sidecar = start(&scratch, &["--checkpoint-interval", "1h"]);
    scratch.append(EVENTS, lines(&records[..2]));
    let served = sidecar.until(|scrape| scrape.held("pool_hog_a") > 2.0).held("pool_hog_a");
    sidecar.kill();
    scratch.append(EVENTS, lines(&records[2..]));
    sidecar.restart();
    let scrape = sidecar.until_events(3);
    assert!(scrape.sum("hold_seconds_total", "") >= served && scrape.held("pool_hog_a") < 2.0);
}

#[test]
fn a_backlog_shows_as_lag_and_withholds_the_counters_but_leaves_it_ready() {
    // Whether a scrape comes before the end of a backlog is up to the scheduler.
    for events in (0..6).map(|doublings| 200_000 << doublings) {
        let scratch = Scratch::new();
        let mut sidecar = start(&scratch, &[]);
        sidecar.kill();
        let mut traffic = Traffic::new(1, wall_clock() - 3_600_000_000, 10);
        (traffic.binary, traffic.session_length) = (true, u32::MAX);
        (0..events).for_each(|_| traffic.step(10));
        scratch.write(EVENTS, traffic.events);
        sidecar.restart();
        let (ready, behind) = (sidecar.get("/readyz").0, sidecar.scrape());
        let first = sidecar.until(|scrape| scrape.names().contains("holdtime_events_total"));
        let health = |scrape: &Scrape| {
            ["counters_withheld", "lag_seconds", "unread_bytes"].map(|name| scrape.sum(name, ""))
        };
        assert_eq!((first.sum("events_total", ""), health(&first)), (f64::from(events), [0.0; 3]));
        if !behind.names().contains("holdtime_events_total") {
            let [withheld, lag, unread] = health(&behind);
            assert!(ready.contains(" 200 ") && withheld == 1.0 && lag > 3000.0 && unread > 0.0);
            return;
        }
    }
    panic!("the counters were never withheld");
}

#[test]
fn a_damaged_checkpoint_gives_a_warning_and_a_fresh_start() {
    let scratch = Scratch::with_logs(Capture("failures").bytes(EVENTS), "");
    let mut sidecar = start(&scratch, &["--from-start"]);
    sidecar.until_events(32);
    assert!(sidecar.terminate().success());
    let good = fs::read(scratch.path("state/checkpoint")).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    let newer = [b"holdtime state 99", &good[16..]].concat();
    for (bytes, cause) in [
        (&good[..good.len() - 1], "is damaged"),
        (&flipped, "is damaged"),
        (b"", "is not one of holdtime's"),
        (&newer, "has format 99"),
    ] {
        scratch.write("state/checkpoint", bytes);
        let mut sidecar = start(&scratch, &[]);
        let scrape = sidecar.scrape();
        assert_eq!(
            (scrape.0["holdtime_events_total"], scrape.sum("state_errors_total", "load")),
            (0.0, 1.0)
        );
        sidecar.until_it_says(cause);
        assert_eq!(fs::read(scratch.path("state/checkpoint.unusable")).unwrap(), bytes);
    }
}

#[test]
fn retention_is_off_unless_asked_for_and_deletes_nothing_without_a_checkpoint() {
    let (capture, scratch) = (Capture("flash-sale-binary"), Scratch::new());
    let files = ["queries.log.00000001", "queries.log.00000002", "queries.log.00000003", AUDIT];
    files.iter().for_each(|name| scratch.append(name, capture.bytes(name)));
    scratch.write("proxysql.log.00000001", "[INFO] no log of ours");
    let left = || files.map(|name| Path::new(&scratch.path(name)).exists());
    let events = capture.report(&[]).number("events") as u64;
    let mut sidecar = start(&scratch, &["--from-start"]);
    sidecar.until_events(events);
    assert!(sidecar.terminate().success() && left() == [true; 4]);

    // No one can write a file where a folder is.
    fs::create_dir(scratch.path("state/checkpoint.new")).unwrap();
    let mut sidecar = start(&scratch, &["--retain-size", "1KB", "--checkpoint-interval", "100ms"]);
    sidecar.until(|scrape| scrape.sum("state_errors_total", "save") >= 3.0);
    assert_eq!(left(), [true; 4]);
    fs::remove_dir(scratch.path("state/checkpoint.new")).unwrap();
    let scrape = sidecar.until(|scrape| scrape.sum("deleted_bytes_total", "") > 0.0);
    assert_eq!(left(), [false, false, true, true]);
    let freed = capture.bytes(files[0]).len() + capture.bytes(files[1]).len();
    assert_eq!(
        (scrape.sum("deleted_bytes_total", ""), scrape.sum("events_total", "")),
        (freed as f64, events as f64)
    );
    assert!(Path::new(&scratch.path("proxysql.log.00000001")).exists());
}

#[test]
fn a_folder_that_cannot_keep_the_state_is_refused() {
    let scratch = Scratch::new();
    let (_first, file) = (start(&scratch, &[]), scratch.write("file", ""));
    let run = ["run", "--listen", "127.0.0.1:0", "--log", scratch.root()];
    let refused = |more: &[&str], cause| assert_refused(&[&run, more].concat(), &[cause]);
    refused(&["--state-dir", &scratch.path("state")], "another holdtime is using it");
    refused(&["--state-dir", &file], "cannot keep the state in");
    refused(&["--retain-age", "1h"], "--state-dir");
    refused(&["--state-dir", &file, "--retain-size", "20"], "with its unit");
}

/// The files are those of a sidecar that was stopped in the middle of the capture, with holds open and
/// requests waiting. They are never made anew: every release must go on from them.
#[test]
fn the_state_of_every_format_is_gone_on_from() {
    let capture = Capture("exhausted");
    let report = capture.report_with_settings();
    for format in ["state-1", "state-2"] {
        // What the checkpoint has counted cannot be read again.
        let mut events = capture.bytes(EVENTS);
        events[10_000..4_000_000].fill(b' ');
        let scratch = Scratch::with_logs(events, capture.bytes(AUDIT));
        let stored = format!("{}/stored/{format}", env!("CARGO_MANIFEST_DIR"));
        for name in ["checkpoint", "served"] {
            scratch.write(&format!("state/{name}"), fs::read(format!("{stored}/{name}")).unwrap());
        }
        let mut sidecar = start(&scratch, &["--settings", &capture.settings()]);
        sidecar.until_events(report.number("events") as u64);
        let holds: f64 = report.rows().iter().map(|row| number(&row["holds"])).sum();
        let scrape = sidecar.until(|it| it.sum("hold_duration_seconds_count", "") == holds);
        let mut error = 0.0;
        for row in report.rows() {
            let tag = format!("tag={},hostgroup=\"0\"", row["tag"]);
            let commits = scrape.sum("transactions_total", &format!("{tag},outcome=\"commit"));
            let reads = scrape.sum("statements_total", &format!("{tag},kind=\"read"));
            assert_eq!([commits, reads], ["commits", "reads"].map(|it| number(&row[it])), "{tag}");
            error +=
                (scrape.held(row["tag"].as_str().unwrap()) - number(&row["hold_seconds"])).abs();
        }
        // Each release estimates waiting in its own way.
        assert!(error < 0.02 * report.number("hold_seconds"), "{format}: off by {error} s");
        assert_eq!(
            ["state_errors_total", "skipped_records_total"].map(|it| scrape.sum(it, "")),
            [0.0; 2]
        );
    }
}
