//! `holdtime run`, behind a JSON log that is being written.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::capture::{Capture, assert_right};
use crate::cost::median;
use crate::rig::sidecar::Sidecar;
use crate::rig::traffic::wall_clock;
use crate::sale::{Format, Plan, SECOND, Sale, Text};
use crate::target::{Target, at_most};

const EVENTS_PER_SECOND: i64 = 100_000;
/// Until as many copies end as begin. It is written first, as the past.
const RAMP: i64 = 22 * SECOND;
const WRITE_INTERVAL: Duration = Duration::from_millis(10);
/// Of each load, and of the rest: three checkpoints.
const SECONDS: u64 = 30;
/// Five times as often as is usual, for enough samples of the lag.
const SCRAPE_SECONDS: u64 = 3;
const RESTING_SCRAPE_INTERVAL: Duration = Duration::from_secs(15);

struct Load {
    percent_of_core: f64,
    longest_lag: f64,
    longest_scrape_ms: f64,
}

pub fn measure(capture: &Capture, folder: &Path) -> Vec<Target> {
    println!(
        "\n{:<20} {:>9} {:>9} {:>11} {:>13} {:>9} {:>8} {:>9}",
        "run",
        "events/s",
        "% of core",
        "worst lag s",
        "scrape ms",
        "slowest",
        "peak MiB",
        "sessions"
    );
    let (plain, resting) = follow(capture, Text::AsCaptured, &folder.join("run"));
    let (tagged, _) = follow(capture, Text::ManyTags, &folder.join("run-tags"));
    vec![
        at_most("run, 100,000 events/s: % of a core", plain.percent_of_core, 12.0),
        at_most("run, 100,000 events/s: worst lag, s", plain.longest_lag, 1.0),
        at_most("run, at rest: % of a core", resting, 0.5),
        at_most("run, 1,000 tags: slowest scrape, ms", tagged.longest_scrape_ms, 50.0),
    ]
}

/// With the share of a core that it takes afterwards, while the sessions stay and send nothing.
fn follow(capture: &Capture, text: Text, folder: &Path) -> (Load, Option<f64>) {
    let stagger = capture.events.len() as i64 * SECOND / EVENTS_PER_SECOND;
    let rests = text == Text::AsCaptured;
    // With some to spare for catching up.
    let copies = ((RAMP + (SECONDS as i64 + 20) * SECOND) / stagger) as u64;
    let plan = Plan { copies, stagger, format: Format::Json, text };
    let mut sale = Sale::new(capture, plan, wall_clock() - RAMP, folder);
    let (logs, state) = (folder.to_string_lossy(), folder.join("state"));
    let mut sidecar =
        Sidecar::start(&["--log", &logs, "--from-start", "--state-dir", &state.to_string_lossy()]);

    let name = if rests { "8 tags" } else { "1,000 tags" };
    let load = under_load(name, &mut sale, &mut sidecar);
    if rests {
        sidecar.until_events(sale.events);
        return (load, Some(at_rest(&mut sidecar)));
    }
    // The rest of every copy, so that the truth is known.
    let mut now = wall_clock();
    while sale.write_until(now) {
        now += SECOND;
    }
    sidecar.until_events(sale.events);
    let last = sidecar.until(|scrape| scrape.sum("open_holds", "") == 0.0);
    let tags = last.0.keys().filter_map(|series| {
        series.strip_prefix("holdtime_hold_seconds_total{tag=\"")?.split('"').next()
    });
    assert_right(capture.error(copies, tags.map(|tag| (tag, last.held(tag)))));
    (load, None)
}

fn under_load(name: &str, sale: &mut Sale<'_>, sidecar: &mut Sidecar) -> Load {
    sale.write_until(wall_clock());
    sidecar.until_events(sale.events);
    let is_over = AtomicBool::new(false);
    let (writes, (scrapes, percent_of_core)) = scope(|scope| {
        let writer = scope.spawn(|| {
            let mut writes = Vec::new();
            while !is_over.load(Relaxed) {
                sale.write_until(wall_clock());
                writes.push((Instant::now(), sale.events as f64));
                sleep(WRITE_INTERVAL);
            }
            writes
        });
        // Both make up for the time that the ramp took.
        sleep(Duration::from_secs(6));
        let measured = percent_of_core(sidecar, |sidecar| {
            let scrape = |_| {
                sleep(Duration::from_secs(SCRAPE_SECONDS));
                let asked = Instant::now();
                let (_, body) = sidecar.get("/metrics");
                let answered = Instant::now();
                let events = body.lines().find_map(|it| it.strip_prefix("holdtime_events_total "));
                (asked, answered, events.unwrap().parse::<f64>().unwrap())
            };
            (0..SECONDS / SCRAPE_SECONDS).map(scrape).collect::<Vec<_>>()
        });
        is_over.store(true, Relaxed);
        (writer.join().unwrap(), measured)
    });

    // For how long the first event that an answer lacks had been in the log.
    let lag = |&(_, answered, read): &(Instant, Instant, f64)| {
        let unread = writes.iter().find(|(_, written)| *written > read);
        unread.map_or(0.0, |(at, _)| answered.saturating_duration_since(*at).as_secs_f64())
    };
    let longest_lag = scrapes.iter().map(lag).fold(0.0, f64::max);
    let lengths =
        || scrapes.iter().map(|(asked, answered, _)| (*answered - *asked).as_secs_f64() * 1e3);
    let (usual, longest_scrape_ms) = (median(lengths()), lengths().fold(0.0, f64::max));
    let (first, last) = (scrapes[0], scrapes[scrapes.len() - 1]);
    let rate = (last.2 - first.2) / (last.1 - first.1).as_secs_f64();
    let (sessions, peak) = (sidecar.scrape().sum("sessions", ""), sidecar.memory("VmHWM"));
    assert_eq!(sidecar.last.sum("skipped_records_total", ""), 0.0);
    println!(
        "{name:<20} {rate:>9.0} {percent_of_core:>9.2} {longest_lag:>11.2} {usual:>13.1} \
         {longest_scrape_ms:>9.1} {peak:>8.1} {sessions:>9}"
    );
    Load { percent_of_core, longest_lag, longest_scrape_ms }
}

fn at_rest(sidecar: &mut Sidecar) -> f64 {
    // What is under way is settled by then.
    sleep(Duration::from_secs(3));
    let ((), percent) = percent_of_core(sidecar, |sidecar| {
        for _ in 0..SECONDS / RESTING_SCRAPE_INTERVAL.as_secs() {
            sleep(RESTING_SCRAPE_INTERVAL);
            sidecar.scrape();
        }
    });
    let sessions = sidecar.last.sum("sessions", "");
    println!("{:<20} {:>9} {percent:>9.2} {sessions:>54}", "then at rest", 0);
    percent
}

fn percent_of_core<T>(sidecar: &mut Sidecar, during: impl FnOnce(&mut Sidecar) -> T) -> (T, f64) {
    let (started, before) = (Instant::now(), sidecar.cpu_seconds());
    let result = during(sidecar);
    (result, 100.0 * (sidecar.cpu_seconds() - before) / started.elapsed().as_secs_f64())
}
