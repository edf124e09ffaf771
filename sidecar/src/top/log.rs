//! `top` on a log that is being written.

use std::path::PathBuf;

use holdtime_core::time::{Micros, SECOND, Window};
use holdtime_log::Start;

use super::Feed;
use super::holds::{Present, of_open_holds};
use crate::error::Error;
use crate::follow::{Life, Logs, Recent};
use crate::history::Slice;
use crate::input::{Options, Proxy};
use crate::render::top::Top;
use crate::summary::Summary;
use crate::time;

/// Of each log, unless all of it is asked for.
const LAST_BYTES: u64 = 64 << 20;
/// A log whose last statement is older than this is shown as it ends, and not followed.
const STALE: Micros = 600 * SECOND;
/// The evidence is judged over this long.
const JUDGED: Micros = 300 * SECOND;
/// A look ends after so many turns of reading, caught up or not.
const MOST_TURNS: usize = 100;
const MAX_TAGS: usize = 2000;

pub(crate) struct LiveLog {
    logs: Logs,
    proxy: Proxy,
    recent: Recent,
    warnings: Vec<String>,
}

impl LiveLog {
    /// `None` unless the paths are one proxy's logs, with recent statements.
    pub fn open(paths: &[PathBuf], from_start: bool, options: &Options) -> Option<Self> {
        let start = if from_start { Start::Beginning } else { Start::Last(LAST_BYTES) };
        let (logs, mut warnings) = (Logs::open(paths, start, None).ok()?, Vec::new());
        if !from_start && logs.watcher.passed_over_bytes() > 0 {
            let cut = "Only the end of the log was read, so an older hold may be missing; see --from-start.";
            warnings.push(cut.into());
        }
        let settings = options.settings_for(logs.folders.first().map(AsRef::as_ref), &mut warnings);
        let proxy = Proxy::new("the proxy", &settings, &options.parse, Window::ALL);
        let mut log =
            Self { logs, proxy, recent: Recent::new(Vec::new(), MAX_TAGS, Vec::new()), warnings };
        while !log.read() {}
        log.logs.latest.is_some_and(|latest| time::now() - latest < STALE).then_some(log)
    }

    /// Says whether it has caught up.
    fn read(&mut self) -> bool {
        self.logs.read(&mut self.proxy, Life::Unknown, |batch, now| self.recent.add(batch, now));
        if self.recent.is_crowded() {
            self.recent.close();
        }
        self.logs.is_caught_up
    }
}

impl Feed for LiveLog {
    fn describe(&self) -> String {
        "following the log".into()
    }

    fn look(&mut self) -> Result<Top, Error> {
        let _is_caught_up = (0..MOST_TURNS).any(|_| self.read());
        let now = self.logs.now.unwrap_or_else(time::now);
        let (holds, unsettled) = self.proxy.present(now);
        let Slice { bucket, profile } =
            self.recent.sum(Window::new(now - JUDGED, now + JUDGED), &unsettled);
        let summary = &Summary { warnings: self.warnings.clone(), ..Summary::new(bucket, profile) };
        let gone = self.logs.gone.or(self.logs.doubt(Life::Unknown)).map(String::from);
        Ok(of_open_holds(Present { now, holds: &holds, summary, lag: self.logs.lag(), gone }))
    }
}
