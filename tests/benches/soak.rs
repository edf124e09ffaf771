//! The memory of `holdtime run` over a long stream: `cargo bench --bench soak`.
//!
//! `SOAK_EVENTS`, `SOAK_LIVE` (sessions at once), `SOAK_RATE` (events in a second of log time) and
//! `SOAK_TAGS` change the stream, and `SOAK_AUDIT=0` leaves the audit log out.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "it is a benchmark")]

use std::time::{Duration, Instant};

use holdtime_tests::sidecar_rig as rig;
use rig::log_file::LogFile;
use rig::sidecar::Sidecar;
use rig::traffic::{Traffic, wall_clock};

const FILE_BYTES: u64 = 100 << 20;
const CHUNK: u64 = 10_000;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(1);
const MOST_AHEAD: u64 = 3_000_000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("SOAK_{name}")).map_or(default, |text| text.parse().unwrap())
}

fn main() {
    let (total, rate) = (setting("EVENTS", 100_000_000), setting("RATE", 20_000) as i64);
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", folder.path().display());
    let mut sidecar = Sidecar::start(&[
        "--log",
        &path(""),
        "--state-dir",
        &path("state"),
        "--retain-age",
        "0s",
        "--pool-size",
        "100000",
    ]);
    let start = wall_clock() - total as i64 * 1_000_000 / rate;
    let mut traffic = Traffic::new(1, start, setting("LIVE", 10_000) as usize);
    (traffic.binary, traffic.session_length, traffic.tags) =
        (true, 100, setting("TAGS", 100) as usize);
    let mut logs = ["queries.log", "audit.log"].map(|name| LogFile::create(path(name)));
    let is_audited = setting("AUDIT", 1) == 1;

    println!("{:>12} {:>10} {:>9} {:>9}", "events read", "logins", "RSS MiB", "peak MiB");
    let (mut read, mut shown, mut scraped) = (0, 0, Instant::now());
    while read < total {
        if traffic.statements < total.min(read + MOST_AHEAD) {
            (0..CHUNK.min(total - traffic.statements)).for_each(|_| traffic.step(1_000_000 / rate));
            traffic.truth.clear();
            if !is_audited {
                traffic.audit.clear();
            }
            for (log, bytes) in logs.iter_mut().zip([&mut traffic.events, &mut traffic.audit]) {
                log.write(bytes, usize::MAX);
                if log.offset >= FILE_BYTES {
                    log.rotate();
                }
            }
        } else {
            std::thread::sleep(SCRAPE_INTERVAL.saturating_sub(scraped.elapsed()));
        }
        if scraped.elapsed() >= SCRAPE_INTERVAL {
            (read, scraped) = (sidecar.scrape().sum("events_total", "") as u64, Instant::now());
        }
        if read * 10 / total > shown {
            shown = read * 10 / total;
            let [now, peak] = ["VmRSS", "VmHWM"].map(|field| sidecar.memory(field));
            println!("{read:>12} {:>10} {now:>9.1} {peak:>9.1}", traffic.logins);
        }
    }
    assert_eq!(sidecar.until_events(total).sum("skipped_records_total", ""), 0.0);
    assert!(sidecar.terminate().success());
    let size = std::fs::metadata(path("state/checkpoint")).unwrap().len();
    println!("checkpoint: {} KiB", size >> 10);
}
