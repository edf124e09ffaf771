//! The routes, signals and messages of `holdtime run`.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::Value;

use crate::capture::{Capture, EVENTS, Scratch};
use crate::command::{assert_refused, holdtime, printed};
use crate::rig::sidecar::{Sidecar, documented_metrics};
use crate::rig::traffic::{Traffic, wall_clock};

#[test]
fn the_reference_documents_every_metric() {
    let capture = Capture("flash-sale");
    let scratch = Scratch::with_logs([b"garbage\n", &capture.bytes(EVENTS)[..]].concat(), "");
    let mut sidecar = Sidecar::start(&[
        "--log",
        scratch.root(),
        "--from-start",
        "--state-dir",
        &scratch.path("state"),
    ]);
    let documented = ["## Holds", "## The sidecar"].map(documented_metrics);
    let documented = documented.into_iter().flatten().collect();
    let scrape = sidecar.until(|scrape| scrape.names() == documented);
    assert!(scrape.sum("log_disk_free_bytes", "") > 0.0);
}

#[test]
fn it_is_ready_and_alive_while_it_waits_for_logs_and_for_the_admin_interface() {
    // It takes connections, and never answers.
    let (scratch, silent) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let admin = silent.local_addr().unwrap().to_string();
    let mut command = Sidecar::command(&["--log", scratch.root(), "--admin", &admin]);
    let mut sidecar = Sidecar::spawn(command.env("HOLDTIME_ADMIN_PASSWORD", "hunter2"));
    for (path, status) in
        [("/readyz", " 200 "), ("/healthz", " 200 "), ("/", " 200 "), ("/x", " 404 ")]
    {
        assert!(sidecar.get(path).0.contains(status), "{path}");
    }
    scratch.append(EVENTS, Capture("failures").bytes(EVENTS));
    let scrape = sidecar.until_events(32);
    assert_eq!(scrape.0["holdtime_admin_up"], 0.0);
    sidecar.until_it_says("no answer within 5 s");
    assert!(sidecar.terminate().success() && !sidecar.log().contains("hunter2"));
}

#[test]
fn neither_idle_connections_nor_sighup_keep_a_probe_out() {
    let scratch = Scratch::new();
    let mut sidecar = Sidecar::start(&["--log", scratch.root()]);
    let mut idle: Vec<_> =
        (0..100).map(|_| TcpStream::connect(&sidecar.address).unwrap()).collect();
    idle[99].write_all(b"GET /metr").unwrap();
    sidecar.signal("HUP");
    assert!(sidecar.get("/readyz").0.contains(" 200 "));
    assert!(sidecar.terminate().success());
}

#[test]
fn scrapers_share_a_rendering_and_those_that_stall_cost_little() {
    let (scratch, mut traffic) = (Scratch::new(), Traffic::new(1, wall_clock(), 0));
    for n in 0..1000 {
        traffic.statement(1, &format!("/* conn_tag:{}{n} */ SELECT 1", "long_".repeat(20)));
    }
    scratch.append(EVENTS, &traffic.events);
    let mut sidecar = Sidecar::start(&["--log", scratch.root(), "--from-start"]);
    sidecar.until(|scrape| scrape.sum("hold_duration_seconds_count", "") == 1000.0);
    let (bytes, before) = (sidecar.get("/metrics").1.len(), sidecar.memory("VmRSS"));
    assert!(bytes > 5 << 20, "the sockets' buffers would take all of {bytes} bytes");

    std::thread::scope(|scope| {
        let scrapes = Vec::from_iter((0..30).map(|_| scope.spawn(|| sidecar.get("/metrics").0)));
        assert!(scrapes.into_iter().all(|it| it.join().unwrap().contains(" 200 ")));
    });
    let stall = |_| {
        let mut stream = TcpStream::connect(&sidecar.address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.peek(&mut [0]).unwrap();
        // Long enough for the next to get a rendering of its own.
        std::thread::sleep(Duration::from_millis(520));
        stream
    };
    let _stalled: Vec<_> = (0..16).map(stall).collect();
    let growth = sidecar.memory("VmRSS") - before;
    assert!(growth < ((8 * bytes) >> 20) as f64, "{growth} MiB for renderings of {bytes} bytes");
    sidecar.scrape();
}

#[test]
fn messages_are_json_on_request_up_to_the_last() {
    let scratch =
        Scratch::with_logs([b"\x1b[2J\n", &Capture("failures").bytes(EVENTS)[..]].concat(), "");
    let mut sidecar =
        Sidecar::start(&["--log", scratch.root(), "--from-start", "--log-format", "json"]);
    sidecar.until_events(32);
    assert!(sidecar.terminate().success());
    sidecar.until_it_says("stopping");
    let fatal = holdtime(&["run", "--listen", "127.0.0.1:0", "--log", "-", "--log-format", "json"])
        .output()
        .unwrap();
    let log = sidecar.log() + &String::from_utf8(fatal.stderr).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["message"].is_string()));
    assert!(lines.iter().any(|line| line["level"] == "WARN" && line["offset"] == 0));
    assert_eq!((&lines.last().unwrap()["level"], fatal.status.code()), (&"ERROR".into(), Some(2)));
}

#[test]
fn it_listens_on_loopback_unless_told_otherwise() {
    assert!(printed(&["run", "--help"]).contains("[default: 127.0.0.1:9733]"));
    let (scratch, taken) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(
        &["run", "--log", scratch.root(), "--listen", &address],
        &["cannot listen on", &address],
    );
}
