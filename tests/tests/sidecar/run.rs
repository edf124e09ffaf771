//! `holdtime run` on logs that grow and rotate.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines, shift, written_at};
use crate::command::{Report, assert_near, assert_refused, json, printed};
use crate::formats::{HOSTILE_TAGS, renamed};
use crate::rig::sidecar::{PATIENCE, Scrape, Sidecar};
use crate::rig::traffic::{Traffic, wall_clock};

/// Waits until it has settled all that the report has, and every figure is the same.
#[track_caller]
pub fn assert_agrees(sidecar: &mut Sidecar, report: &Report) {
    let started = Instant::now();
    while let Some(difference) = first_difference(&sidecar.scrape(), report) {
        assert!(started.elapsed() < PATIENCE, "{difference}\n{}", sidecar.log());
        std::thread::sleep(Duration::from_millis(200));
    }
}

fn first_difference(scrape: &Scrape, report: &Report) -> Option<String> {
    let events = scrape.sum("events_total", "");
    if events != report.number("events") {
        return Some(format!("{events} events, reported {}", report.number("events")));
    }
    report.rows().iter().find_map(|row| {
        let tag = format!("{{tag={}", row["tag"]);
        let of_tag = |name: &str, labels: &str| {
            let start = format!("holdtime_{name}{tag}");
            let series =
                scrape.0.iter().filter(|(it, _)| it.starts_with(&start) && it.contains(labels));
            series.map(|(_, value)| value).sum::<f64>()
        };
        let figures = [
            ("holds", of_tag("hold_duration_seconds_bucket", "+Inf")),
            ("hold_seconds", of_tag("hold_seconds_total", "") - of_tag("hold_excess_seconds", "")),
            ("executing_seconds", of_tag("state_seconds_total", "state=\"executing")),
            ("idle_in_transaction_seconds", of_tag("state_seconds_total", "state=\"idle")),
            ("pinned_seconds", of_tag("pinned_seconds_total", "")),
            ("waiting_seconds", of_tag("waiting_seconds_total", "")),
            ("blocked_seconds", of_tag("blocked_seconds_total", "")),
            ("blocking_seconds", of_tag("blocking_seconds_total", "")),
            ("commits", of_tag("transactions_total", "outcome=\"commit")),
            ("reads", of_tag("statements_total", "kind=\"read")),
            ("pool_timeouts", of_tag("pool_timeouts_total", "")),
            ("lock_errors", of_tag("lock_errors_total", "")),
        ];
        let differs = |(field, value): &(&str, f64)| {
            (value - row[*field].as_f64().unwrap_or(0.0)).abs() >= 1e-6
        };
        let (field, value) = figures.into_iter().find(differs)?;
        Some(format!("{field} of {}: {value}, reported {}", row["tag"], row[field]))
    })
}

/// The capture's logs as the proxy left them.
pub fn unpacked(capture: Capture) -> Scratch {
    let logs = Scratch::new();
    for file in fs::read_dir(capture.folder()).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        if let Some(name) = name.strip_suffix(".zst").filter(|it| it.contains(".log.")) {
            logs.append(name, capture.bytes(name));
        }
    }
    logs
}

/// Records of the transaction of `pool_hog_a`: BEGIN, UPDATE, and a COMMIT 1.5 s later.
pub fn transaction() -> Vec<Value> {
    let records = Capture("failures").records(EVENTS).into_iter();
    records.filter(|record| record["query"].as_str().unwrap().contains("pool_hog_a")).collect()
}

#[test]
fn it_agrees_with_the_report_on_a_backlog() {
    let names = [
        "exhausted",
        "exhausted-two-hostgroups",
        "failures",
        "row-lock",
        "metadata-lock",
        "postgres-sale",
        "restart",
        "behaviours-3.0",
        "flush-and-format-change",
    ];
    // All at once, since each waits some seconds for its last holds to settle.
    let sidecars = names.map(Capture).map(|capture| {
        let (logs, settings) = (unpacked(capture), capture.settings());
        let sidecar =
            Sidecar::start(&["--log", logs.root(), "--from-start", "--settings", &settings]);
        (sidecar, logs, settings)
    });
    for (mut sidecar, logs, settings) in sidecars {
        assert_agrees(&mut sidecar, &logs.report(&["--settings", &settings]));
    }
}

#[test]
fn it_agrees_with_the_report_on_logs_that_appear_grow_and_rotate() {
    let (capture, scratch) = (Capture("flash-sale-binary"), Scratch::new());
    let mut sidecar = Sidecar::start(&[
        "--log",
        &scratch.path("queries.log"),
        "--log",
        &scratch.path("audit.log"),
    ]);
    assert_eq!(sidecar.scrape().sum("audit_log_present", ""), 0.0);
    scratch.append(AUDIT, capture.bytes(AUDIT));
    sidecar.until(|scrape| scrape.sum("audit_log_present", "") == 1.0);
    for name in (1..=3).map(|number| format!("queries.log.0000000{number}")) {
        // Nearly every chunk ends in the middle of a record.
        for chunk in capture.bytes(&name).chunks(100_003) {
            scratch.append(&name, chunk);
            sidecar.scrape();
        }
    }
    assert_agrees(&mut sidecar, &capture.report(&[]));
    assert_eq!(sidecar.scrape().sum("skipped_records_total", ""), 0.0);
}

#[test]
fn it_reads_a_growing_binary_log_with_parameters_to_its_last_record() {
    for capture in ["sysbench", "behaviours-3.0-binary"].map(Capture) {
        let scratch = Scratch::with_logs(capture.bytes(EVENTS), capture.bytes(AUDIT));
        assert_agrees(
            &mut Sidecar::start(&["--log", scratch.root(), "--from-start"]),
            &capture.report(&[]),
        );
    }
}

#[test]
fn an_open_hold_accrues_while_the_log_is_silent() {
    let (scratch, records) = (Scratch::new(), transaction());
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    scratch.append(EVENTS, lines(&records[..2]));
    let open = sidecar.until(|scrape| {
        scrape.sum("hold_seconds_total", "tag=\"pool_hog_a\",hostgroup=\"0\"") > 2.0
    });
    assert_eq!(
        (open.sum("open_holds", ""), open.sum("state_seconds_total", "\"idle") < 0.01),
        (1.0, true)
    );
    assert!(open.sum("oldest_open_hold_seconds", "") > 2.0);

    // It turns out to have ended after 1.5 s. The counter stays, and says by how much it is ahead.
    scratch.append(EVENTS, lines(&records[2..]));
    let ended = sidecar.until(|scrape| scrape.sum("hold_duration_seconds_count", "") == 1.0);
    let held = ended.sum("hold_seconds_total", "") - ended.sum("hold_excess_seconds", "");
    assert!((held - scratch.report(&[]).number("hold_seconds")).abs() < 1e-6, "{held}");
    assert_eq!(ended.sum("open_holds", ""), 0.0);
}

#[test]
fn it_starts_at_the_end_and_reads_no_copy_of_what_it_has_read() {
    let (scratch, mut records) = (Scratch::new(), transaction());
    let mut next = || {
        records.iter_mut().for_each(|record| shift(record, 2000));
        lines(&records)
    };
    let (old, text) = (next(), next());
    let log = scratch.write(EVENTS, [&old, &text[..50]].concat());
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    scratch.append(EVENTS, &text[50..]);
    sidecar.until_events(2);

    // logrotate's copytruncate, and then its rename.
    fs::copy(&log, format!("{log}.1")).unwrap();
    fs::write(&log, next()).unwrap();
    sidecar.until_events(5);
    fs::rename(&log, format!("{log}.2")).unwrap();
    scratch.append(EVENTS, next());
    sidecar.until_events(8);
    scratch.append("queries.log.00000002", next());
    sidecar.until_events(11);
    // A log under a new name is no copy, though its name begins like the old one's.
    scratch.append("queries.log.json.00000001", next());
    assert_eq!(sidecar.until_events(14).sum("skipped_records_total", ""), 0.0);
}

/// Each worker keeps its records for one to three seconds, or up to 4,096 bytes. Any worker may get
/// any record, which is more disorder than a proxy can make.
fn buffered(records: &[Value], workers: usize, random: &mut fastrand::Rng) -> String {
    let (mut buffers, mut flushes) = (vec![(0, String::new()); workers], Vec::new());
    for record in records {
        let (due, buffer) = &mut buffers[random.usize(..workers)];
        let now = written_at(record);
        if now >= *due || buffer.len() >= 4096 {
            flushes.push((now.min(*due), std::mem::take(buffer)));
            *due = now + random.i64(1_000_000..3_000_000);
        }
        *buffer += &lines([record]);
    }
    flushes.extend(buffers);
    flushes.sort_by_key(|(at, _)| *at);
    flushes.into_iter().map(|(_, text)| text).collect()
}

#[test]
fn records_that_any_number_of_workers_have_buffered_give_the_figures_of_the_log_in_order() {
    let mut random = fastrand::Rng::with_seed(6033);
    for (capture, workers) in [("flash-sale", [1, 16]), ("exhausted", [random.usize(2..16), 16])] {
        let (capture, scratch) = (Capture(capture), unpacked(Capture(capture)));
        let (records, settings) =
            ([EVENTS, AUDIT].map(|it| capture.records(it)), capture.settings());
        let in_order = scratch.report(&["--settings", &settings]);
        for workers in workers {
            let [events, audit] = records.each_ref().map(|it| buffered(it, workers, &mut random));
            assert!(workers == 1 || events != lines(&records[0]), "nothing is out of order");
            scratch.write(EVENTS, events);
            scratch.write(AUDIT, audit);
            let mut sidecar =
                Sidecar::start(&["--log", scratch.root(), "--from-start", "--settings", &settings]);
            assert_agrees(&mut sidecar, &scratch.report(&["--settings", &settings]));
            let errors = in_order
                .holds()
                .into_iter()
                .map(|(tag, time)| (sidecar.last.held(&tag) - time).abs());
            let error = errors.sum::<f64>() / in_order.number("hold_seconds");
            assert!(error < 0.001, "{} through {workers} workers: {error}", capture.0);
        }
    }
}

#[test]
fn a_total_hang_counts_in_full() {
    let mut traffic = Traffic::new(1, wall_clock() - 331_000_000, 3);
    let (scratch, sessions) = (Scratch::new(), 1..=3);
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    sessions.clone().for_each(|it| traffic.statement(it, "/* conn_tag:hung */ BEGIN"));
    scratch.append(AUDIT, &traffic.audit);
    scratch.append(EVENTS, std::mem::take(&mut traffic.events));
    sidecar.until(|scrape| scrape.held("hung") > 1.0);
    traffic.now += 330_000_000;
    sessions.for_each(|it| traffic.statement(it, "COMMIT"));
    scratch.append(EVENTS, &traffic.events);
    let scrape = sidecar.until(|scrape| scrape.sum("hold_duration_seconds_count", "") == 3.0);
    assert_near(scrape.held("hung"), 990.0, 0.001);
}

#[test]
fn nothing_accrues_and_no_kill_is_offered_once_the_logs_folder_is_gone() {
    let (scratch, mut traffic) = (Scratch::new(), Traffic::new(1, wall_clock(), 1));
    traffic.statement(1, "/* conn_tag:checkout */ BEGIN");
    scratch.write(&format!("logs/{AUDIT}"), &traffic.audit);
    scratch.write(&format!("logs/{EVENTS}"), &traffic.events);
    let mut sidecar = Sidecar::start(&["--log", &scratch.path("logs"), "--from-start"]);
    sidecar.until(|scrape| scrape.held("checkout") > 0.1);
    assert!(printed(&["top", &sidecar.address]).contains("KILL CONNECTION 1;"));

    fs::remove_dir_all(scratch.path("logs")).unwrap();
    let gone = sidecar.until(|scrape| scrape.sum("proxy_gone", "") == 1.0);
    let noticed = wall_clock();
    // An answer is shared for up to half a second.
    std::thread::sleep(Duration::from_millis(600));
    let text = printed(&["top", &sidecar.address]);
    assert!(!text.contains("KILL CONNECTION") && text.contains("seems to be gone"), "{text}");
    assert!(sidecar.get("/api/page").1.contains("seems to be gone"));
    let ended = sidecar.until(|scrape| scrape.sum("hold_duration_seconds_count", "") == 1.0);
    assert!(ended.held("checkout") <= (noticed - traffic.now) as f64 / 1e6);
    assert_eq!((ended.sum("open_holds", ""), gone.sum("events_log_present", "")), (0.0, 0.0));
}

#[test]
fn its_verdict_is_the_reports_and_a_budgets_tag_that_was_never_seen_is_breached() {
    for capture in ["flash-sale", "exhausted", "reads-not-logged"].map(Capture) {
        let (scratch, report) = (Scratch::new(), capture.report(&[]));
        let budget =
            format!("[tags.misspelt]\np99-hold = '1s'\n[tags.{}]\np99-hold = '1h'", report.top());
        let budget = scratch.write("budget.toml", budget);
        let mut sidecar =
            Sidecar::start(&["--log", &capture.folder(), "--from-start", "--budget", &budget]);
        let verdict = &report.0["quality"]["verdict"];
        sidecar.until_events(report.number("events") as u64);
        let scrape = sidecar.until(|it| {
            it.sum("quality", &verdict.to_string()) == 1.0
                && it.sum("budget_value", report.top()) > 0.0
        });
        assert_eq!(json(&["top", &sidecar.address])["verdict"], *verdict, "{}", capture.0);
        let breached =
            ["tag=\"misspelt\",budget=\"present\"", ""].map(|it| scrape.sum("budget_breached", it));
        assert_eq!(breached, [1.0, 1.0]);
    }
}

#[test]
fn a_close_may_be_written_before_its_sessions_statements() {
    let (scratch, mut records) = (Scratch::new(), transaction());
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    let session = records[0]["thread_id"].clone();
    let mut audit = Capture("failures").records(AUDIT);
    audit.retain(|record| record["thread_id"] == session);
    let by = (wall_clock() - written_at(&records[2])) / 1000;
    records.iter_mut().chain(&mut audit).for_each(|record| shift(record, by));
    scratch.append(AUDIT, lines(&audit));
    sidecar.until(|scrape| scrape.sum("audit_log_present", "") == 1.0);
    scratch.append(EVENTS, lines(&records));
    assert_agrees(&mut sidecar, &scratch.report(&[]));
    sidecar.until(|scrape| scrape.sum("sessions", "") == 0.0);
}

#[test]
fn a_sampled_log_is_pointed_out() {
    let records = Capture("flash-sale").records(EVENTS);
    let scratch = Scratch::with_logs(lines(records.iter().step_by(7)), "");
    let mut sidecar = Sidecar::start(&["--log", scratch.root(), "--from-start"]);
    sidecar.until(|scrape| scrape.sum("log_looks_sampled", "") == 1.0);
    sidecar.until_it_says("looks sampled");
}

#[test]
fn hostile_tags_stay_distinct_labels_with_no_control_character() {
    let scratch = renamed(&HOSTILE_TAGS);
    let mut sidecar = Sidecar::start(&["--log", scratch.root(), "--from-start"]);
    let report = scratch.report(&[]);
    let scrape =
        sidecar.until(|it| it.sum("hold_seconds_total", "") > 0.99 * report.number("hold_seconds"));
    for (tag, seconds) in report.holds() {
        let label = tag.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        assert_near(scrape.held(&label), seconds, 0.05);
    }
    assert!(!sidecar.get("/metrics").1.contains(|it: char| it.is_control() && it != '\n'));
}

#[test]
fn what_cannot_be_followed_is_refused() {
    let scratch = Scratch::new();
    assert_refused(&["run", "--log", "-"], &["cannot follow"]);
    assert_refused(&["run", "--log", &scratch.path("absent/queries.log")], &["No such file"]);
    let [first, second] = ["failures", "sysbench"].map(|name| Capture(name).folder());
    assert_refused(&["run", "--log", &first, "--log", &second], &["follows one proxy"]);
}
