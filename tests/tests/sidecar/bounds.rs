//! What `holdtime run` keeps stays bounded. `benches/soak.rs` has the full length.

use crate::capture::{AUDIT, EVENTS, Scratch};
use crate::rig::sidecar::Sidecar;
use crate::rig::traffic::{Traffic, wall_clock};

const HOUR: i64 = 3_600_000_000;

#[test]
fn memory_stays_flat_and_small_as_sessions_come_and_go() {
    // With no audit log, thousands of sessions that are long gone still seem to hold.
    for (is_audited, most_mib) in [(true, 64.0), (false, 128.0)] {
        let scratch = Scratch::new();
        let state = scratch.path("state");
        let mut sidecar = Sidecar::start(&[
            "--log",
            scratch.root(),
            "--state-dir",
            &state,
            "--checkpoint-interval",
            "1s",
        ]);
        let mut traffic = Traffic::new(1, wall_clock() - HOUR, 10_000);
        (traffic.binary, traffic.session_length) = (true, 2);
        let peaks = [300_000; 3].map(|events| {
            (0..events).for_each(|_| traffic.step(200));
            // A proxy writes its two logs in step.
            sidecar.signal("STOP");
            scratch.append(EVENTS, std::mem::take(&mut traffic.events));
            if is_audited {
                scratch.append(AUDIT, std::mem::take(&mut traffic.audit));
            }
            sidecar.signal("CONT");
            let sessions = sidecar.until_events(traffic.statements).sum("sessions", "");
            assert!((10_000.0..=20_000.0).contains(&sessions), "{sessions}");
            // The program's own code depends on how it was built.
            sidecar.memory("VmHWM") - sidecar.memory("RssFile")
        });
        println!("{peaks:.0?} MiB, audited: {is_audited}");
        assert!(peaks[2] < most_mib && peaks[2] < 1.3 * peaks[1]);
    }
}

/// There are more than a batch has, than a report names, and than a profile follows.
#[test]
fn no_time_is_lost_of_many_open_holds_with_a_tag_each() {
    const HOLDS: u64 = 25_000;
    let (scratch, mut traffic) = (Scratch::new(), Traffic::new(1, wall_clock() - HOUR, 0));
    for session in 1..=HOLDS {
        traffic.now += 200;
        traffic.statement(session, &format!("/* conn_tag:request_{session} */ BEGIN"));
    }
    // The audit log, without which fewer sessions are kept.
    scratch.write(AUDIT, Traffic::new(1, traffic.now - 5_000_000, HOLDS as usize).audit);
    scratch.write(EVENTS, traffic.events);
    let report = scratch.report(&[]);
    let holds: u64 = report.rows().iter().map(|row| row["holds"].as_u64().unwrap()).sum();
    let micros = HOLDS * (HOLDS - 1) / 2 * 200 + HOLDS * 5;
    assert_eq!((holds, report.number("hold_seconds")), (HOLDS, micros as f64 / 1e6));
    assert_eq!((report.rows().len(), report.top()), (10_001, "(over cap)"));
}

#[test]
fn junk_tags_share_one_series_and_a_late_holder_gets_its_own() {
    let scratch = Scratch::new();
    let mut sidecar = Sidecar::start(&["--log", scratch.root(), "--max-tags", "100"]);
    let mut traffic = Traffic::new(1, wall_clock() - HOUR, 0);
    for n in 0..30_000 {
        traffic.now += 1000;
        traffic.statement(1, &format!("/* conn_tag:request_{n} */ SELECT 1"));
        match n {
            10_000 => traffic.statement(2, "/* conn_tag:checkout */ BEGIN"),
            20_000 => traffic.statement(2, "COMMIT"),
            _ => {}
        }
        if n % 5000 == 4999 {
            scratch.append(EVENTS, std::mem::take(&mut traffic.events));
            sidecar.until_events(traffic.statements);
        }
    }
    let scrape = sidecar.until(|scrape| scrape.sum("hold_duration_seconds_count", "") >= 30_001.0);
    let tags = scrape.0.keys().filter(|series| series.starts_with("holdtime_hold_seconds_total"));
    assert_eq!(tags.count(), 101);
    // Its BEGIN, of 5 µs, may have been thinned out with the junk.
    assert!((scrape.held("checkout") - 10.0).abs() < 1e-5, "{}", scrape.held("checkout"));
    assert!((scrape.held("(over cap)") - 29_901.0 * 5e-6).abs() < 1e-5);
    assert!(scrape.sum("tags_over_cap_total", "") >= 29_900.0);
}
