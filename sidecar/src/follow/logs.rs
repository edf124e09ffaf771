//! Reads a proxy's logs as they grow, and decides how time passes while they are silent.
//!
//! Time is the log's own: that of its latest statement, plus the silence since. A silence may be a
//! total hang, so it counts in full unless something shows that the proxy or its log is gone.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use holdtime_core::hold::Batch;
use holdtime_core::time::{LONG_AGO, Micros, SECOND};
use holdtime_log::{Item, Progress, Record, Start, Survey, Watcher};

use super::process::Process;
use crate::error::Error;
use crate::input::{Proxy, side};
use crate::time;

const REFRESH_EVERY: Duration = Duration::from_millis(200);
const WARN_EVERY: Duration = Duration::from_secs(10);
const LOOK_FOR_PROCESS_EVERY: Duration = Duration::from_secs(5);
/// One call reads for about this long, caught up or not.
const TURN: Duration = Duration::from_millis(5);
/// A statement that is no more than this before the latest was buffered, and does not set the clock.
const DISORDER: Micros = 10 * SECOND;
/// A log that had been silent for longer when it was first read is an old one, and not a hang.
const STALE: Micros = 600 * SECOND;
/// A file can be missing for a moment while it is rotated, and a worker's buffer can still come.
const GRACE: Micros = 3 * SECOND;

/// What the admin interface says of the proxy.
#[derive(Clone, Copy)]
pub(crate) enum Life {
    /// There is none, it has never answered, or it hangs.
    Unknown,
    /// It last answered at this time of the proxy's.
    Alive(Micros),
    /// It did then, and has refused connections since the second time, which is ours.
    Refusing(Micros, Micros),
}

pub(crate) struct Logs {
    pub watcher: Watcher,
    pub survey: Survey,
    /// Where the files are.
    pub folders: Vec<PathBuf>,
    /// The end of the latest statement.
    pub latest: Option<Micros>,
    /// The time that it has come to. It stands still while the proxy may be gone.
    pub now: Option<Micros>,
    pub is_caught_up: bool,
    /// Why no time is counted.
    pub gone: Option<&'static str>,
    started_at: Micros,
    is_resumed: bool,
    refreshed: Instant,
    warned: Option<Instant>,
    process: Option<Process>,
    looked_for_process: Option<Instant>,
    /// Since when, by our clock, the proxy has seemed to be gone.
    doubted_since: Option<Micros>,
}

impl Logs {
    /// With a checkpoint, `latest` is the end of its latest statement.
    pub fn open(paths: &[PathBuf], start: Start, latest: Option<Micros>) -> Result<Self, Error> {
        let watcher = Watcher::new(paths, start, time::now())?;
        let folder = |path: &PathBuf| match path.is_dir() {
            true => path.canonicalize().ok(),
            false => holdtime_log::folder(path).canonicalize().ok(),
        };
        Ok(Self {
            survey: watcher.survey(),
            watcher,
            folders: paths.iter().filter_map(folder).collect(),
            latest,
            now: latest,
            is_caught_up: false,
            gone: None,
            started_at: time::now(),
            is_resumed: latest.is_some(),
            refreshed: Instant::now(),
            warned: None,
            process: None,
            looked_for_process: None,
            doubted_since: None,
        })
    }

    /// Reads what has been written, or some of it, and gives what that settles.
    pub fn read(&mut self, proxy: &mut Proxy, life: Life, mut take: impl FnMut(&Batch, Micros)) {
        if self.refreshed.elapsed() >= REFRESH_EVERY {
            self.watcher.refresh(time::now());
            self.refreshed = Instant::now();
        }
        let audited = self.survey.logs.iter().filter(|it| it.log.is_audit && !it.is_gone);
        audited.for_each(|it| proxy.expect_audit(side(it.log.side)));
        let (began, mut written) = (Instant::now(), None::<Arc<str>>);
        loop {
            let progress = self.watcher.read(time::now(), |log, item| {
                if let Item::Record { record: Record::Statement(statement), file, .. } = &item {
                    let end = statement.end;
                    let is_late = |latest: &Micros| (0..DISORDER).contains(&(latest - end));
                    self.latest = self.latest.filter(is_late).or(Some(end));
                    written.get_or_insert_with(|| Arc::clone(file));
                }
                warn_of_damage(&item, &mut self.warned);
                proxy.take(log, item);
            });
            self.is_caught_up = progress == Progress::Starved;
            let Some(read_to) = self.watcher.read_to() else { break };
            self.now = self.latest;
            let now = self.now.unwrap_or(read_to);
            proxy.settle(read_to).iter().for_each(|batch| take(batch, now));
            if began.elapsed() >= TURN {
                break;
            }
        }
        self.survey = self.watcher.survey();
        if let Some(file) = written {
            if self.gone.take().is_some() {
                (self.process, self.looked_for_process) = (None, None);
            }
            self.doubted_since = None;
            self.look_for_process(Path::new(&*file));
        }
        if self.is_caught_up {
            self.now = self.pass_time(proxy, life);
            let batches = proxy.advance(self.now.unwrap_or(LONG_AGO));
            batches.iter().for_each(|batch| take(batch, self.now.unwrap_or_else(time::now)));
        }
    }

    /// How far the latest statement that has been read is behind, while more is unread.
    pub fn lag(&self) -> Micros {
        self.latest.filter(|_| !self.is_caught_up).map_or(0, |latest| (time::now() - latest).max(0))
    }

    /// The time since the events log was written to, once all of it is read.
    pub fn silence(&self) -> Micros {
        let written_at = self.survey.written_at().filter(|_| self.is_caught_up);
        written_at.map_or(0, |at| (time::now() - at).max(0))
    }

    /// The log's time now.
    fn pass_time(&mut self, proxy: &mut Proxy, life: Life) -> Option<Micros> {
        let alive_at =
            if let Life::Alive(at) | Life::Refusing(at, _) = life { Some(at) } else { None };
        // A log that goes on while connections are refused shows that the proxy is there.
        let alive_at =
            alive_at.filter(|_| matches!(life, Life::Alive(_)) || self.doubt(life).is_some());
        let proven = self.latest.max(alive_at);
        let delay = proxy.pipelines().map(|it| it.replay_delay()).min().unwrap_or(0);
        let Some(cause) = self.doubt(life) else {
            (self.gone, self.doubted_since) = (None, None);
            let is_old = !self.is_resumed && self.silence() > time::now() - self.started_at + STALE;
            let silence = if is_old { time::now() - self.started_at } else { self.silence() };
            // The replay is behind by the delay, so it counts nothing that the next poll could disprove.
            let limit = proven.filter(|_| alive_at.is_some()).map_or(Micros::MAX, |at| at + delay);
            return self.latest.map(|latest| (latest + silence).min(limit)).max(proven);
        };
        let since = *self.doubted_since.get_or_insert_with(time::now);
        if self.gone.is_none() && time::now() - since >= GRACE {
            tracing::warn!("the proxy or its log is gone, so no time is counted: {cause}");
            let replayed = proxy.pipelines().filter_map(|it| it.now()).max();
            let end = if alive_at.is_some() { proven.max(replayed) } else { self.now };
            end.into_iter().for_each(|at| proxy.gone(at + 1));
            self.gone = Some(cause);
            // The replay must come as far as that end.
            return self.now.map(|now| now + delay + GRACE);
        }
        self.now.max(alive_at.filter(|_| self.gone.is_some()))
    }

    /// Why the proxy or its log seems to be gone.
    pub fn doubt(&self, life: Life) -> Option<&'static str> {
        let had_log = self.survey.logs.iter().any(|it| !it.log.is_audit);
        if self.survey.is_folder_gone {
            Some("the folder of its logs is gone")
        } else if had_log && !self.survey.has_events_log() {
            Some("its events log has been deleted")
        } else if let Life::Refusing(_, since) = life
            && self.is_caught_up
            && self.survey.written_at().is_some_and(|at| at <= since)
        {
            Some("its admin interface refuses connections, and its log is silent")
        } else {
            self.process.as_ref().filter(|it| !it.is_alive()).map(|_| "its process has ended")
        }
    }

    fn look_for_process(&mut self, file: &Path) {
        if self.looked_for_process.is_some_and(|at| at.elapsed() < LOOK_FOR_PROCESS_EVERY) {
            return;
        }
        self.looked_for_process = Some(Instant::now());
        let base = file.file_stem().unwrap_or_default().to_string_lossy();
        // One that has died is kept until another is found: its last records are read after its end.
        if !self.process.as_ref().is_some_and(Process::is_alive) {
            self.process = Process::writing(&self.folders, &base).or(self.process.take());
        }
    }
}

/// The metrics count all of it.
#[inline]
fn warn_of_damage(item: &Item<'_>, warned: &mut Option<Instant>) {
    if let Item::Damage { file, offset, .. } | Item::Missing { file, offset, .. } = item
        && warned.is_none_or(|at| at.elapsed() >= WARN_EVERY)
    {
        tracing::warn!(file = &***file, offset, "part of the log is damaged or missing");
        *warned = Some(Instant::now());
    }
}
