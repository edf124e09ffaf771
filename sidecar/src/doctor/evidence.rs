//! Reads the proxy's set-up and the end of its logs, and watches both for a while.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use holdtime_core::bucket::Bucket;
use holdtime_core::hold::{Batch, State};
use holdtime_core::pool::Pool;
use holdtime_core::settings::ProxySettings;
use holdtime_core::time::{Micros, Window};
use holdtime_log::{Progress, Retention, Start, Survey, Watcher};

use crate::admin::{Client, Target};
use crate::backend::Account;
use crate::error::Error;
use crate::input::{self, Options, Proxy};
use crate::live::{Observer, Reading, TextReader};
use crate::query::{Connect, Failure};
use crate::time;

/// So much of the end of each log is read.
const RECENT_BYTES: u64 = 64 << 20;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// For the records of the last sample's time to be written.
const LATE_RECORDS: Duration = Duration::from_secs(3);
/// A log that is written faster than it is read never ends.
const LONGEST_READ: Duration = Duration::from_secs(20);

/// What is to be examined.
pub(crate) struct Subject {
    pub logs: Vec<PathBuf>,
    pub options: Options,
    /// The entries of `--settings`.
    pub settings: Option<serde_json::Value>,
    pub admin: Option<Target>,
    pub account: Option<Account>,
    pub watch: Duration,
    pub state_dir: Option<PathBuf>,
    pub retention: Retention,
}

pub(super) struct Evidence {
    pub subject: Subject,
    /// Whether the account may read the set-up.
    pub admin: Option<Result<bool, Failure>>,
    /// From the admin interface, or else from `--settings`. Null with neither.
    pub setup: serde_json::Value,
    /// What the backends would not show, and the statements that would let them.
    pub backends: Option<(BTreeSet<String>, BTreeSet<String>)>,
    pub logs: Option<Result<Logs, Error>>,
}

pub(super) struct Logs {
    pub survey: Survey,
    /// Of their end, as it was at first, and of all their files.
    pub bytes_read: u64,
    pub total_bytes: u64,
    /// From the first record of that end to the last.
    pub written: Option<Window>,
    pub bucket: Bucket,
    pub watch: Option<Watch>,
}

/// The log and the admin interface over one stretch of time.
#[derive(Default)]
pub(super) struct Watch {
    /// Statements, by the proxy's count and in the log.
    pub questions: u64,
    pub events: u64,
    pub other_proxy: bool,
    /// The proxy's mean count of connections in use, and our drift from it.
    pub pools: BTreeMap<Pool, (f64, f64)>,
    /// The holders that only the process list shows, by their tag and cause.
    pub unexplained: BTreeMap<(String, &'static str), u32>,
}

/// The end of the logs, as it is being read.
struct Tail {
    watcher: Watcher,
    proxy: Proxy,
    bucket: Bucket,
    written: Option<Window>,
}

impl Evidence {
    pub fn gather(subject: Subject) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(runtime.map_err(Error::Runtime)?.block_on(Self::read(subject)))
    }

    pub fn logs(&self) -> Option<&Logs> {
        self.logs.as_ref()?.as_ref().ok()
    }

    pub fn watch(&self) -> Option<&Watch> {
        self.logs()?.watch.as_ref()
    }

    async fn read(subject: Subject) -> Self {
        let (mut client, mut admin, mut live_setup, mut backends) = (None, None, None, None);
        if let Some(target) = &subject.admin {
            let log_in = async {
                live_setup = client.insert(target.connect().await?).whole_setup().await?;
                Ok(live_setup.is_some())
            };
            admin = Some(log_in.await);
            client = client.filter(|_| matches!(admin, Some(Ok(_))));
            if client.is_some() && subject.account.is_some() {
                let reader = TextReader::new(None, false);
                let observer = Observer::new(vec![target.clone()], subject.account.clone(), reader);
                let look = observer.asking_every_backend().look().await;
                backends = Some((look.warnings, look.grants));
            }
        }
        let live_settings = live_setup.as_ref().and_then(|it| ProxySettings::from_proxy(it).ok());
        let options = Options {
            settings: live_settings.or(subject.options.settings.clone()),
            ..subject.options.clone()
        };
        let setup = live_setup.or(subject.settings.clone()).unwrap_or_default();
        let mut logs = None;
        if !subject.logs.is_empty() {
            let client = client.as_mut().filter(|_| !subject.watch.is_zero());
            logs = Some(Logs::read(&subject, &options, client, &mut admin).await);
        }
        Self { subject, admin, setup, backends, logs }
    }
}

impl Logs {
    async fn read(
        subject: &Subject,
        options: &Options,
        client: Option<&mut Client>,
        admin: &mut Option<Result<bool, Failure>>,
    ) -> Result<Self, Error> {
        let watcher = Watcher::new(&subject.logs, Start::Last(RECENT_BYTES), time::now())?;
        let folder = holdtime_log::scope(&subject.logs[0]);
        let settings = options.settings_for(Some(folder), &mut Vec::new());
        let mut proxy = Proxy::new("", &settings, &options.parse, Window::ALL);
        let survey = watcher.survey();
        survey
            .logs
            .iter()
            .filter(|it| it.log.is_audit)
            .for_each(|it| proxy.expect_audit(input::side(it.log.side)));
        let (bytes_read, total_bytes) =
            (survey.unread_bytes, survey.unread_bytes + watcher.passed_over_bytes());
        let mut tail = Tail { watcher, proxy, bucket: Bucket::new(Window::ALL), written: None };
        tail.catch_up();
        let (written, mut watch) = (tail.written, None);
        if let Some(client) = client {
            match Watch::keep(subject.watch, client, &mut tail).await {
                Ok(kept) => watch = Some(kept),
                Err(failure) => *admin = Some(Err(failure)),
            }
        }
        let batches: Vec<_> = tail.proxy.finish().collect();
        tail.add(&batches);
        Ok(Self {
            survey: tail.watcher.survey(),
            bytes_read,
            total_bytes,
            written,
            bucket: tail.bucket,
            watch,
        })
    }
}

impl Tail {
    fn catch_up(&mut self) {
        let started = Instant::now();
        self.watcher.refresh(time::now());
        let mut progress = Progress::More;
        while progress == Progress::More && started.elapsed() < LONGEST_READ {
            progress = self.watcher.read(time::now(), |log, item| {
                if let holdtime_log::Item::Record { record, .. } = &item
                    && !log.is_audit
                {
                    let at = Window::new(record.time(), record.time());
                    self.written = Some(self.written.map_or(at, |written| written.hull(at)));
                }
                self.proxy.take(log, item);
            });
            let read_to = self.watcher.read_to().or(self.written.map(|it| it.until));
            let batches = read_to.map(|at| self.proxy.settle(at)).unwrap_or_default();
            self.add(&batches);
        }
    }

    fn add(&mut self, batches: &[Batch]) {
        batches.iter().for_each(|batch| self.bucket.add(batch));
    }
}

impl Watch {
    async fn keep(length: Duration, client: &mut Client, tail: &mut Tail) -> Result<Self, Failure> {
        let (mut watch, started) = (Self::default(), Instant::now());
        let before = (client.questions().await?, tail.bucket.evidence.counts.events);
        // By pool: the count and the drift at each snapshot.
        let mut samples = BTreeMap::<Pool, (Vec<f64>, BTreeMap<Micros, f64>)>::new();
        let mut is_over = false;
        while !is_over || started.elapsed() < length + LATE_RECORDS {
            if !is_over {
                for snapshot in client.snapshots().await? {
                    for it in &snapshot.pools {
                        let pool = tail
                            .proxy
                            .parser(snapshot.side)
                            .pool(Some(it.hostgroup), it.server.as_bytes());
                        samples.entry(pool).or_default().0.push(f64::from(it.used));
                    }
                    tail.proxy.take_reading(&Reading::Snapshot(snapshot), &[]);
                }
                is_over = started.elapsed() >= length;
                if is_over {
                    watch.questions = client.questions().await?.saturating_sub(before.0);
                }
            }
            tokio::time::sleep(SAMPLE_INTERVAL).await;
            tail.catch_up();
            let batches = tail.proxy.advance(client.now());
            tail.add(&batches);
            for summary in tail.proxy.pipelines().filter_map(|it| it.last_snapshot()) {
                watch.other_proxy |= summary.is_other_proxy;
                for (pool, drift) in &summary.drift {
                    samples.entry(pool.clone()).or_default().1.insert(summary.at, *drift as f64);
                }
            }
        }
        watch.events = tail.bucket.evidence.counts.events - before.1;
        let mean = |values: Vec<f64>| values.iter().sum::<f64>() / values.len().max(1) as f64;
        let means = samples
            .into_iter()
            .map(|(pool, (used, drift))| (pool, (mean(used), mean(drift.into_values().collect()))));
        watch.pools = means.collect();
        for hold in tail.proxy.open_holds().into_iter().filter(|hold| hold.is_from_snapshot) {
            if let State::Pinned(cause) = hold.state {
                *watch.unexplained.entry((hold.tag.name().into(), cause.name())).or_default() += 1;
            }
        }
        Ok(watch)
    }
}
