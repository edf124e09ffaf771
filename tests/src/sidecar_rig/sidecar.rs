//! A running `holdtime run`, and what it serves.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Only a bound on a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The unit of `/proc/*/stat`.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn holdtime(args: &[&str]) -> Command {
    let mut command = without_options(crate::program("holdtime"));
    command.args(args);
    command
}

/// With no input, and none of the variables that would change what `holdtime` does.
pub fn without_options(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").stdin(Stdio::null());
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("HOLDTIME_")) {
        command.env_remove(name);
    }
    command
}

pub struct Sidecar {
    command: Command,
    child: Child,
    pub address: String,
    log: Arc<Mutex<String>>,
    /// The latest scrape that had counters, also from before a restart.
    pub last: Scrape,
}

/// Values by series, as written: `name{label="value"}`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scrape(pub BTreeMap<String, f64>);

impl Sidecar {
    pub fn command(args: &[&str]) -> Command {
        holdtime(&[&["run", "--listen", "127.0.0.1:0"], args].concat())
    }

    pub fn start(args: &[&str]) -> Self {
        Self::spawn(&mut Self::command(args))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let (mut command, log) = (std::mem::replace(command, Command::new("")), Arc::default());
        let (child, address) = launch(&mut command, &log);
        Self { command, child, address, log, last: Scrape::default() }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.child.wait().unwrap()
    }

    /// After SIGKILL, if it still runs.
    pub fn restart(&mut self) {
        self.kill();
        (self.child, self.address) = launch(&mut self.command, &self.log);
    }

    /// All that it has written to standard error.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn until_it_says(&self, text: &str) {
        let started = Instant::now();
        while !self.log().contains(text) {
            assert!(started.elapsed() < PATIENCE, "no {text:?} in {}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// A line of its `/proc` status, such as VmRSS or VmHWM, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// User and system time so far, of all its threads.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let ticks = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
    }

    /// The head and the body of its answer.
    pub fn get(&self, path: &str) -> (String, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.into(), body.into())
    }

    /// Also checks that no counter has fallen since the previous one, and that none has vanished but
    /// for the cap on tags.
    pub fn scrape(&mut self) -> Scrape {
        let (head, body) = self.get("/metrics");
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
        if scrape.sum("counters_withheld", "") == 1.0 {
            return scrape;
        }
        let is_kept = |series: &str| {
            let name = series.split('{').next().unwrap();
            (name.ends_with("_total") || name.contains("_duration_"))
                && !["holdtime_state_errors_total", "holdtime_deleted_bytes_total"].contains(&name)
        };
        for (series, before) in self.last.0.iter().filter(|(series, _)| is_kept(series)) {
            match scrape.0.get(series) {
                Some(now) => assert!(now >= before, "{series} fell from {before} to {now}"),
                None => {
                    assert!(scrape.0["holdtime_tags_over_cap_total"] > 0.0, "{series} vanished")
                }
            }
        }
        self.last = scrape.clone();
        scrape
    }

    #[track_caller]
    pub fn until(&mut self, condition: impl Fn(&Scrape) -> bool) -> Scrape {
        let started = Instant::now();
        loop {
            let scrape = self.scrape();
            if condition(&scrape) {
                return scrape;
            }
            let shown =
                scrape.0.iter().filter(|(name, value)| **value != 0.0 && !name.contains("_bucket"));
            assert!(
                started.elapsed() < PATIENCE,
                "{:#?}\n{}",
                shown.take(200).collect::<BTreeMap<_, _>>(),
                self.log()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn until_events(&mut self, count: u64) -> Scrape {
        let scrape = self.until(|scrape| scrape.sum("events_total", "") >= count as f64);
        assert_eq!(scrape.sum("events_total", ""), count as f64, "{}", self.log());
        scrape
    }
}

/// Gives its address once it serves.
fn launch(command: &mut Command, log: &Arc<Mutex<String>>) -> (Child, String) {
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let (stderr, kept) = (BufReader::new(child.stderr.take().unwrap()), Arc::clone(log));
    let mut lines = stderr.lines().map(Result::unwrap).inspect(move |line| {
        kept.lock().unwrap().extend([line, "\n"]);
    });
    let address =
        lines.find_map(|line| Some(line.split_once("http://")?.1.split_once("/metrics")?.0.into()));
    std::thread::spawn(move || lines.for_each(drop));
    (child, address.unwrap_or_else(|| panic!("it did not start: {}", log.lock().unwrap())))
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Scrape {
    /// Of the series of `holdtime_{name}` that have `labels`.
    pub fn sum(&self, name: &str, labels: &str) -> f64 {
        let name = format!("holdtime_{name}");
        let series =
            self.0.range(name.clone()..).take_while(|(series, _)| series.starts_with(&name));
        let is_wanted =
            |series: &str| series.split('{').next() == Some(&name) && series.contains(labels);
        series.filter(|(series, _)| is_wanted(series)).map(|(_, value)| value).sum::<f64>() + 0.0
    }

    /// The present estimate of a tag's hold time.
    pub fn held(&self, tag: &str) -> f64 {
        let tag = format!("tag=\"{tag}\"");
        self.sum("hold_seconds_total", &tag) - self.sum("hold_excess_seconds", &tag)
    }

    /// A histogram has one.
    pub fn names(&self) -> std::collections::BTreeSet<String> {
        let name = |series: &String| {
            let name = series.split('{').next().unwrap();
            let ends = ["_bucket", "_sum", "_count"];
            ends.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name).to_owned()
        };
        self.0.keys().map(name).collect()
    }
}

/// The metrics in one section of the reference.
pub fn documented_metrics(heading: &str) -> std::collections::BTreeSet<String> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/metrics.md");
    let reference = std::fs::read_to_string(path).unwrap();
    let section = reference.split_once(heading).unwrap().1;
    let rows = section
        .split("\n#")
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("| `holdtime_"));
    rows.map(|row| format!("holdtime_{}", row.split('`').next().unwrap())).collect()
}
