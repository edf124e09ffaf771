//! `holdtime report`, and its peers.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::capture::{Capture, assert_right};
use crate::cost::{self, Cost, median};
use crate::peers;
use crate::sale::{Format, Plan, SECOND, Text};
use crate::target::{Target, at_most};

/// Every command runs once in each, so that all meet the same noise.
const ROUNDS: usize = 3;
/// Two million events, with one copy after another.
const PLAIN: Plan =
    Plan { copies: 102, stagger: 22 * SECOND, format: Format::Json, text: Text::AsCaptured };
/// Of 48 sessions each.
const COPIES_AT_ONCE: u64 = 209;

/// From what was printed, the share of the hold time that is misattributed, if it tells of any.
type Check<'a> = Box<dyn Fn(&str) -> Option<f64> + 'a>;

struct Row<'a> {
    name: String,
    log: PathBuf,
    command: Vec<String>,
    events: u64,
    check: Check<'a>,
    costs: Vec<Cost>,
    error: Option<f64>,
}

impl<'a> Row<'a> {
    /// `command` makes one that reads the events log in `folder`.
    fn new(
        name: String,
        command: fn(&Path) -> Vec<String>,
        folder: &Path,
        events: u64,
        check: Check<'a>,
    ) -> Self {
        let log = folder.join("queries.log.00000001");
        Self { name, command: command(&log), log, events, check, costs: Vec::new(), error: None }
    }

    fn holdtime(name: &str, plan: Plan, capture: &'a Capture, folder: &Path) -> Self {
        let folder = folder.join(name.replace([' ', ','], ""));
        let events = plan.write(capture, &folder);
        let check = move |printed: &str| {
            let report: serde_json::Value = serde_json::from_str(printed).unwrap();
            assert_eq!([&report["events"], &report["skipped_records"]], [events, 0]);
            let tags = report["tags"].as_array().unwrap().iter();
            let held = tags
                .map(|row| (row["tag"].as_str().unwrap(), row["hold_seconds"].as_f64().unwrap()));
            Some(capture.error(plan.copies, held)).inspect(|&error| assert_right(error))
        };
        let command = |log: &Path| {
            let folder = log.parent().unwrap().to_string_lossy();
            [env!("CARGO_BIN_EXE_holdtime-under-test"), "report", "--format", "json", &folder]
                .map(String::from)
                .into()
        };
        Self::new(format!("holdtime: {name}"), command, &folder, events, Box::new(check))
    }

    fn run(&mut self) {
        // Into the page cache, which may have let it go since the last round.
        std::io::copy(&mut File::open(&self.log).unwrap(), &mut std::io::sink()).unwrap();
        let (cost, printed) = cost::of(&self.command);
        self.costs.push(cost);
        self.error = (self.check)(&printed);
    }

    fn seconds(&self) -> f64 {
        median(self.costs.iter().map(|cost| cost.seconds))
    }

    fn nanoseconds_each(&self) -> f64 {
        self.seconds() * 1e9 / self.events as f64
    }

    fn peak_mib(&self) -> f64 {
        self.costs.iter().map(|cost| cost.peak_mib).fold(0.0, f64::max)
    }

    fn print(&self) {
        let Self { name, events, .. } = self;
        let (seconds, each, peak) = (self.seconds(), self.nanoseconds_each(), self.peak_mib());
        let all = || self.costs.iter().map(|cost| cost.seconds);
        let (least, most) = (all().fold(seconds, f64::min), all().fold(seconds, f64::max));
        let error = self.error.map_or("-".into(), |error| format!("{:.1}%", 100.0 * error));
        println!(
            "{name:<34} {events:>9} {seconds:>6.2} {least:>6.2} {most:>6.2} {each:>9.0} {peak:>8.1} {error:>6}"
        );
    }
}

pub fn measure(capture: &Capture, folder: &Path) -> Vec<Target> {
    let drivers =
        [("Rails", Capture::load("rails")), ("HikariCP", Capture::load("hikari").by_total())];
    let binary = Plan { format: Format::Binary, ..PLAIN };
    let mut ours = [
        ("JSON", PLAIN),
        ("binary", binary),
        ("binary, tenfold", Plan { copies: 10 * PLAIN.copies, ..binary }),
        ("10,000 live sessions", Plan { copies: COPIES_AT_ONCE, stagger: SECOND / 100, ..PLAIN }),
        ("1,000 tags", Plan { text: Text::ManyTags, ..PLAIN }),
        ("own literals and trace", Plan { text: Text::Unique, ..PLAIN }),
        ("distinct statements", Plan { text: Text::Distinct, ..PLAIN }),
    ]
    .map(|(name, plan)| Row::holdtime(name, plan, capture, folder));
    let mut drivers = drivers.each_ref().map(|(name, capture)| {
        let copies = ours[0].events / capture.events.len() as u64;
        Row::holdtime(name, Plan { copies, stagger: 30 * SECOND, ..PLAIN }, capture, folder)
    });

    let (plain, events) = (folder.join("JSON"), ours[0].events);
    let mut duckdb = peers::find("duckdb").map(|version| {
        let check = |printed: &str| {
            let rows = printed.lines().filter_map(|line| line.split_once(','));
            Some(capture.error(PLAIN.copies, rows.map(|(tag, held)| (tag, held.parse().unwrap()))))
        };
        Row::new(format!("DuckDB {version}"), peers::duckdb, &plain, events, Box::new(check))
    });
    let mut digest = peers::find("pt-query-digest").map(|version| {
        let plan = Plan { copies: 2, format: Format::SlowLog, ..PLAIN };
        let events = plan.write(capture, &folder.join("slow"));
        let check = move |printed: &str| {
            let total = format!("Overall: {:.2}k total", events as f64 / 1000.0);
            assert!(printed.contains(&total), "{printed}");
            None
        };
        Row::new(version, peers::pt_query_digest, &folder.join("slow"), events, Box::new(check))
    });
    let mut wc = Row::new("wc -l".into(), peers::wc, &plain, events, Box::new(|_| None));
    // Or the kernel would be writing the logs out meanwhile.
    rustix::fs::syncfs(File::open(folder).unwrap()).unwrap();

    let mut rows: Vec<_> = ours
        .iter_mut()
        .chain(&mut drivers)
        .chain(&mut duckdb)
        .chain(&mut digest)
        .chain([&mut wc])
        .collect();
    (0..ROUNDS).for_each(|_| rows.iter_mut().for_each(|row| row.run()));
    println!(
        "\n{:<34} {:>9} {:>6} {:>6} {:>6} {:>9} {:>8} {:>6}",
        "report", "events", "CPU s", "least", "most", "ns/event", "peak MiB", "error"
    );
    rows.iter().for_each(|row| row.print());

    let [json, binary, tenfold, sessions, tags, unique, distinct] = &ours;
    let ratio = |row: &Row, base: &Row| row.nanoseconds_each() / base.nanoseconds_each();
    vec![
        at_most("JSON: CPU time, to DuckDB's", duckdb.map(|peer| ratio(json, &peer)), 0.2),
        at_most("JSON: peak MiB", json.peak_mib(), 64.0),
        at_most("binary: CPU time, to JSON's", ratio(binary, json), 0.7),
        // With a tenth for noise.
        at_most("tenfold: CPU time per event, to onefold", ratio(tenfold, binary), 1.1),
        at_most("tenfold: peak memory, to onefold", tenfold.peak_mib() / binary.peak_mib(), 1.1),
        at_most("10,000 live sessions: CPU time per event, to JSON's", ratio(sessions, json), 2.0),
        at_most("1,000 tags: CPU time per event, to JSON's", ratio(tags, json), 2.0),
        at_most("own literals and trace: CPU time per event, to JSON's", ratio(unique, json), 2.0),
        at_most("distinct statements: CPU time per event, to JSON's", ratio(distinct, json), 2.0),
    ]
}
