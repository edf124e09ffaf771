//! Seeded writes, rotations, truncations and kills of the real process, against what was written.

use std::time::Duration;

use crate::capture::Scratch;
use crate::command::Report;
use crate::rig::log_file::LogFile;
use crate::rig::sidecar::Sidecar;
use crate::rig::traffic::{Traffic, wall_clock};

const ROUNDS: usize = 500;

/// The seed fixes what is done and in which order, and not where in its work a kill finds it.
fn survives(seed: u64) {
    let scratch = Scratch::new();
    let mut sidecar = Sidecar::start(&[
        "--log",
        scratch.root(),
        "--state-dir",
        &scratch.path("state"),
        "--checkpoint-interval",
        "100ms",
        "--retain-age",
        "0s",
        "--pool-size",
        "1000",
    ]);
    let (mut traffic, mut random) =
        (Traffic::new(seed, wall_clock(), 20), fastrand::Rng::with_seed(seed));
    let [mut events, mut audit] =
        ["queries.log", "audit.log"].map(|name| LogFile::create(scratch.path(name)));
    let mut is_down = false;
    for _ in 0..ROUNDS {
        traffic.now = traffic.now.max(wall_clock());
        (0..random.u32(..60)).for_each(|_| traffic.step(20));
        // The last record stays half-written over what follows, unless that needs the file whole.
        let (action, cut) = (random.u8(..40), random.usize(..100));
        if action >= 8 && cut > 0 {
            let written = traffic.events.len();
            traffic.now += 20;
            traffic
                .statement(0, "/* conn_tag:half */ SELECT 1 FROM a_table_with_a_name_that_is_long");
            events.write(&mut traffic.events, written + cut);
        } else {
            events.write(&mut traffic.events, usize::MAX);
        }
        audit.write(&mut traffic.audit, usize::MAX);
        match action {
            0..=2 => events.rotate(),
            3 => audit.rotate(),
            4 | 5 => events.copy_and_truncate(action == 4),
            6 => audit.copy_and_truncate(random.bool()),
            7..=9 => traffic.binary ^= true,
            10 | 11 if !is_down => {
                sidecar.kill();
                is_down = true;
            }
            12 if !is_down => {
                assert!(sidecar.terminate().success());
                is_down = true;
            }
            10..=19 if is_down => {
                sidecar.restart();
                is_down = false;
            }
            20..=27 if !is_down => drop(sidecar.scrape()),
            _ => std::thread::sleep(Duration::from_millis(random.u64(..40))),
        }
    }
    traffic.end();
    events.write(&mut traffic.events, usize::MAX);
    audit.write(&mut traffic.audit, usize::MAX);
    sidecar.restart();

    let holds: u64 = traffic.truth.values().map(|truth| truth.holds).sum();
    sidecar.until_events(traffic.statements);
    let scrape = sidecar
        .until(|scrape| scrape.sum("hold_duration_seconds_count", "tag=\"tag") >= holds as f64);
    assert_eq!(scrape.sum("skipped_records_total", ""), 0.0, "{}", sidecar.log());
    for (tag, truth) in &traffic.truth {
        let micros = |state: &str| {
            let labels = format!("tag=\"tag{tag}\",hostgroup=\"0\",state=\"{state}");
            (scrape.sum("state_seconds_total", &labels) * 1e6).round() as i64
        };
        let holds = scrape.sum("hold_duration_seconds_count", &format!("\"tag{tag}\"")) as u64;
        let held = (scrape.held(&format!("tag{tag}")) * 1e6).round() as i64;
        assert_eq!(
            (micros("executing"), micros("idle"), holds, held),
            (
                truth.executing,
                truth.idle_in_transaction,
                truth.holds,
                truth.executing + truth.idle_in_transaction
            ),
            "tag{tag}"
        );
    }
    let (by_url, log) = (Report::of(&[&sidecar.address]), sidecar.log());
    assert!(sidecar.terminate().success());
    for history in [by_url, Report::of(&[&scratch.path("state")])] {
        for (tag, truth) in &traffic.truth {
            let held = (history.holds()[&format!("tag{tag}")] * 1e6).round() as i64;
            assert_eq!(held, truth.executing + truth.idle_in_transaction, "history of tag{tag}");
        }
    }
    assert!(
        log.matches("from the checkpoint").count() > 10
            && log.contains("deleted file=")
            && !log.contains("ERROR"),
        "{log}"
    );
}

#[test]
fn nothing_is_lost_or_counted_twice() {
    let seeds = std::env::var("HOLDTIME_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    (0..seeds).for_each(survives);
}
