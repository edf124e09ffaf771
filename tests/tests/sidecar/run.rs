//! `holdtime run` on logs that grow and rotate.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch, lines};
use crate::command::{Report, assert_refused, holdtime};
use crate::formats::{HOSTILE_TAGS, renamed};

/// Only a bound on a test that fails.
const PATIENCE: Duration = Duration::from_secs(60);

struct Sidecar {
    child: Child,
    address: String,
    /// The previous scrape.
    last: Scrape,
}

/// Values by series, as written: `name{label="value"}`.
#[derive(Clone, Debug, Default)]
struct Scrape(BTreeMap<String, f64>);

impl Sidecar {
    fn start(args: &[&str]) -> Self {
        let mut command = holdtime(&[&["run", "--listen", "127.0.0.1:0"], args].concat());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let address = log.find_map(|line| {
            Some(line.split_once("http://")?.1.strip_suffix("/metrics")?.to_owned())
        });
        std::thread::spawn(move || log.for_each(drop));
        Self { child, address: address.unwrap(), last: Scrape::default() }
    }

    /// Also checks that no counter has fallen or vanished since the previous one.
    fn scrape(&mut self) -> Scrape {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(" 200 ") && head.contains("text/plain; version=0.0.4"), "{head}");

        let mut scrape = Scrape::default();
        for line in body.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            assert_eq!(
                scrape.0.insert(series.into(), value.parse().unwrap()),
                None,
                "{series} twice"
            );
        }
        for (series, before) in self.last.0.iter().filter(|(series, _)| series.contains("_total")) {
            assert!(scrape.0[series] >= *before, "{series} fell");
        }
        self.last = scrape.clone();
        scrape
    }

    #[track_caller]
    fn until(&mut self, condition: impl Fn(&Scrape) -> bool) -> Scrape {
        let started = Instant::now();
        while !condition(&self.scrape()) {
            assert!(started.elapsed() < PATIENCE, "{:#?}", self.last);
            std::thread::sleep(Duration::from_millis(50));
        }
        self.last.clone()
    }

    /// Waits until it has settled all that the report has, and compares every figure.
    #[track_caller]
    fn assert_agrees_with(&mut self, report: &Report) {
        let holds: f64 = report.rows().iter().map(|row| row["holds"].as_f64().unwrap()).sum();
        let scrape = self.until(|scrape| scrape.sum("hold_duration_seconds_count", "") == holds);
        assert_eq!(scrape.sum("events_total", ""), report.number("events"));
        for row in report.rows() {
            let of_tag = |name: &str, labels: &str| {
                let tag = format!("{{tag={}", row["tag"]);
                let series = scrape
                    .0
                    .iter()
                    .filter(|(series, _)| series.starts_with(&format!("holdtime_{name}{tag}")));
                series
                    .filter(|(series, _)| series.contains(labels))
                    .map(|(_, value)| value)
                    .sum::<f64>()
            };
            for (field, value) in [
                (
                    "hold_seconds",
                    of_tag("hold_seconds_total", "") - of_tag("hold_excess_seconds", ""),
                ),
                ("executing_seconds", of_tag("state_seconds_total", "state=\"executing")),
                ("idle_in_transaction_seconds", of_tag("state_seconds_total", "state=\"idle")),
                ("pinned_seconds", of_tag("pinned_seconds_total", "")),
                ("waiting_seconds", of_tag("waiting_seconds_total", "")),
                ("holds", of_tag("hold_duration_seconds_bucket", "+Inf")),
                ("commits", of_tag("transactions_total", "outcome=\"commit")),
                ("reads", of_tag("statements_total", "kind=\"read")),
                ("pool_timeouts", of_tag("pool_timeouts_total", "")),
                ("lock_errors", of_tag("lock_errors_total", "")),
            ] {
                let reported = row[field].as_f64().unwrap_or(0.0);
                assert!(
                    (value - reported).abs() < 1e-6,
                    "{field} of {}: {value}, reported {reported}",
                    row["tag"]
                );
            }
        }
        assert!(scrape.sum("hold_excess_seconds", "") <= 0.001 * report.number("hold_seconds"));
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Scrape {
    /// Of the series of `holdtime_{name}` that have `labels`.
    fn sum(&self, name: &str, labels: &str) -> f64 {
        let is_wanted = |series: &str| {
            series.split('{').next() == Some(&format!("holdtime_{name}")) && series.contains(labels)
        };
        self.0.iter().filter(|(series, _)| is_wanted(series)).map(|(_, value)| value).sum()
    }
}

fn append(path: &str, bytes: impl AsRef<[u8]>) {
    OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(bytes.as_ref())
        .unwrap();
}

/// Records of the transaction of `pool_hog_a`: BEGIN, UPDATE, and a COMMIT 1.5 s later.
fn transaction() -> Vec<Value> {
    let records = Capture("failures").records(EVENTS).into_iter();
    records.filter(|record| record["query"].as_str().unwrap().contains("pool_hog_a")).collect()
}

#[test]
fn it_agrees_with_the_report_on_a_backlog() {
    for capture in
        ["exhausted", "exhausted-two-hostgroups", "failures", "restart", "behaviours-3.0"]
            .map(Capture)
    {
        let mut sidecar = Sidecar::start(&[
            "--log",
            &capture.folder(),
            "--from-start",
            "--settings",
            &capture.settings(),
        ]);
        sidecar.assert_agrees_with(&capture.report_with_settings());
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
    append(&scratch.path(AUDIT), capture.bytes(AUDIT));
    sidecar.until(|scrape| scrape.sum("audit_log_present", "") == 1.0);
    for name in (1..=3).map(|number| format!("queries.log.0000000{number}")) {
        // Nearly every chunk ends in the middle of a record.
        for chunk in capture.bytes(&name).chunks(100_003) {
            append(&scratch.path(&name), chunk);
            sidecar.scrape();
        }
    }
    sidecar.assert_agrees_with(&capture.report(&[]));
    assert_eq!(sidecar.scrape().sum("skipped_records_total", ""), 0.0);
}

#[test]
fn it_reads_a_growing_binary_log_with_parameters_to_its_last_record() {
    for capture in ["sysbench", "behaviours-3.0-binary"].map(Capture) {
        let scratch = Scratch::with_logs(capture.bytes(EVENTS), capture.bytes(AUDIT));
        Sidecar::start(&["--log", scratch.root(), "--from-start"])
            .assert_agrees_with(&capture.report(&[]));
    }
}

#[test]
fn an_open_hold_accrues_while_the_log_is_silent() {
    let (scratch, records) = (Scratch::new(), transaction());
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    append(&scratch.path(EVENTS), lines(&records[..2]));
    let open = sidecar.until(|scrape| {
        scrape.sum("hold_seconds_total", "tag=\"pool_hog_a\",hostgroup=\"0\"") > 2.0
    });
    assert_eq!(
        (open.sum("open_holds", ""), open.sum("state_seconds_total", "\"idle") < 0.01),
        (1.0, true)
    );
    assert!(open.sum("oldest_open_hold_seconds", "") > 2.0);

    // It turns out to have ended after 1.5 s. The counter stays, and says by how much it is ahead.
    append(&scratch.path(EVENTS), lines(&records[2..]));
    let ended = sidecar.until(|scrape| scrape.sum("hold_duration_seconds_count", "") == 1.0);
    let held = ended.sum("hold_seconds_total", "") - ended.sum("hold_excess_seconds", "");
    assert!((held - scratch.report(&[]).number("hold_seconds")).abs() < 1e-6, "{held}");
    assert_eq!(ended.sum("open_holds", ""), 0.0);
}

#[test]
fn it_starts_at_the_end_and_reads_no_copy_of_what_it_has_read() {
    let (scratch, text) = (Scratch::new(), lines(&transaction()));
    let log = scratch.write(EVENTS, [&text, &text[..50]].concat());
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    let mut expect_events = |count: f64| {
        let scrape = sidecar.until(|scrape| scrape.sum("events_total", "") >= count);
        assert_eq!(
            (scrape.sum("events_total", ""), scrape.sum("skipped_records_total", "")),
            (count, 0.0)
        );
    };
    append(&log, &text[50..]);
    expect_events(2.0);

    // logrotate's copytruncate, and then its rename.
    fs::copy(&log, format!("{log}.1")).unwrap();
    fs::write(&log, &text).unwrap();
    expect_events(5.0);
    fs::rename(&log, format!("{log}.2")).unwrap();
    append(&log, &text);
    expect_events(8.0);
    append(&scratch.path("queries.log.00000002"), &text);
    expect_events(11.0);
    // A log under a new name is no copy, though its name begins like the old one's.
    append(&scratch.path("queries.log.json.00000001"), &text);
    expect_events(14.0);
}

#[test]
fn hostile_tags_stay_distinct_labels() {
    let scratch = renamed(&HOSTILE_TAGS);
    let mut sidecar = Sidecar::start(&["--log", scratch.root(), "--from-start"]);
    let scrape = sidecar.until(|scrape| scrape.sum("events_total", "") == 32.0);
    for tag in HOSTILE_TAGS {
        let label = tag.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        assert!(scrape.sum("hold_seconds_total", &format!("{{tag=\"{label}\",")) > 0.4, "{tag}");
    }
}

#[test]
fn the_reference_documents_every_metric() {
    let capture = Capture("flash-sale");
    let scratch = Scratch::with_logs([b"garbage\n", &capture.bytes(EVENTS)[..]].concat(), "");
    let mut sidecar = Sidecar::start(&["--log", scratch.root(), "--from-start"]);
    let scrape = sidecar.until(|scrape| scrape.sum("events_total", "") == 19_677.0);
    let name = |series: &String| {
        let name = series.split('{').next().unwrap();
        ["_bucket", "_sum", "_count"]
            .iter()
            .find_map(|end| name.strip_suffix(end))
            .unwrap_or(name)
            .to_owned()
    };
    let served: std::collections::BTreeSet<_> = scrape.0.keys().map(name).collect();
    let rows = include_str!("../../../docs/metrics.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `holdtime_"));
    assert_eq!(
        served,
        rows.map(|row| format!("holdtime_{}", row.split('`').next().unwrap())).collect()
    );
}

#[test]
fn sigterm_stops_it_cleanly() {
    let scratch = Scratch::new();
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    let kill =
        Command::new("sh").arg("-c").arg(format!("kill {}", sidecar.child.id())).status().unwrap();
    assert!(kill.success() && sidecar.child.wait().unwrap().success());
}

#[test]
fn what_cannot_be_followed_is_refused() {
    let (scratch, taken) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(
        &["run", "--log", scratch.root(), "--listen", &address],
        &["cannot listen on", &address],
    );
    assert_refused(&["run", "--log", "-"], &["cannot follow"]);
    assert_refused(&["run", "--log", &scratch.path("absent/queries.log")], &["No such file"]);
    let [first, second] = ["failures", "sysbench"].map(|name| Capture(name).folder());
    assert_refused(&["run", "--log", &first, "--log", &second], &["follows one proxy"]);
}
