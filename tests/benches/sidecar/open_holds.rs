//! The memory of `report` and `run` when a quarter of a million transactions are open, each with a
//! tag of its own.

use std::path::Path;

use crate::cost;
use crate::rig::sidecar::Sidecar;
use crate::rig::traffic::{Traffic, wall_clock};
use crate::sale::SECOND;
use crate::target::{Target, at_most};

const HOLDS: u64 = 250_000;
/// Between two statements.
const PAUSE: i64 = 100;
const MOST_MIB: f64 = 256.0;

pub fn measure(folder: &Path) -> Vec<Target> {
    let (logs, state) = (folder.join("holds"), folder.join("holds-state"));
    let (statements, held) = write(&logs);
    let (logs, state) = (logs.to_string_lossy(), state.to_string_lossy());

    let command = [env!("CARGO_BIN_EXE_holdtime-under-test"), "report", "--format", "json", &logs];
    let (report, printed) = cost::of(&command.map(String::from));
    let printed: serde_json::Value = serde_json::from_str(&printed).unwrap();
    let tags = printed["tags"].as_array().unwrap().iter();
    let found: f64 = tags.map(|row| row["hold_seconds"].as_f64().unwrap()).sum();
    assert!((found / held - 1.0).abs() < 0.001, "{found} s for {held} s");

    let mut sidecar = Sidecar::start(&["--log", &logs, "--from-start", "--state-dir", &state]);
    sidecar.until_events(statements);
    sidecar.until(|scrape| scrape.sum("open_holds", "") == HOLDS as f64);
    // Long enough for a checkpoint.
    std::thread::sleep(std::time::Duration::from_secs(12));
    assert!(sidecar.get("/api/top").1.contains(&format!(r#""open_holds":{HOLDS}"#)));
    let run = sidecar.memory("VmHWM");

    let (seconds, report) = (report.seconds, report.peak_mib);
    println!("\n{HOLDS} open holds: report {seconds:.2} s and {report:.0} MiB, run {run:.0} MiB");
    vec![
        at_most("250,000 open holds: report's peak MiB", report, MOST_MIB),
        at_most("250,000 open holds: run's peak MiB", run, MOST_MIB),
    ]
}

/// Gives the number of statements, and the seconds that the holds add up to at the last of them.
fn write(folder: &Path) -> (u64, f64) {
    let length = 2 * HOLDS as i64 * PAUSE;
    let mut traffic = Traffic::new(1, wall_clock() - length, HOLDS as usize);
    for session in 1..=HOLDS {
        for text in ["BEGIN", "UPDATE carts SET total = total + 1 WHERE id = 7"] {
            traffic.now += PAUSE;
            traffic.statement(session, &format!("/* conn_tag:request_{session} */ {text}"));
        }
    }
    std::fs::create_dir(folder).unwrap();
    std::fs::write(folder.join("queries.log.00000001"), traffic.events).unwrap();
    std::fs::write(folder.join("audit.log.00000001"), traffic.audit).unwrap();
    (traffic.statements, HOLDS as f64 * length as f64 / 2.0 / SECOND as f64)
}
