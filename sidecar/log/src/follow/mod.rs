//! Follows the logs of one proxy while they are written, rotated, truncated and deleted.
//!
//! The `Catalog` says which files there are. For each log, `Parts` puts them in order, and a `Tail`
//! reads them through a `Reader` that notices a truncation.
//! A checkpoint keeps the tails' [`Places`]. The time is always an argument.

mod catalog;
mod name;
mod newcomers;
mod parts;
mod places;
mod reader;
mod retention;
mod survey;
mod tail;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub use catalog::scope;
pub use places::{FilePlace, LogPlace, PartId, Places};
pub use retention::{Expired, Retention};
pub use survey::{LogState, Survey};

use self::catalog::{Catalog, Entry};
use self::newcomers::new_logs;
use self::parts::{Part, Parts};
use self::tail::Tail;
use crate::error::Error;
use crate::file::LogFile;
use crate::item::{Item, Progress};
use crate::listing::{self, Listing, true_path};
use crate::record::Log;
use crate::time::{Micros, SECOND};

/// A file's time comes from a coarser clock than ours.
const FILE_TIME_LAG: Micros = 2 * SECOND;

/// Where following begins.
pub enum Start {
    /// Where a checkpoint says.
    At(Places),
    /// With the oldest file of each log.
    Beginning,
    /// So many bytes before the end of each log.
    Last(u64),
}

/// Follows every log of one proxy, and gives each record once.
pub struct Watcher {
    catalog: Catalog,
    tails: Vec<Tail>,
    began_at_end: Option<Micros>,
    read_to: Option<Micros>,
}

impl Watcher {
    /// A path is a file, a log's base name or a folder. The logs need not exist yet.
    pub fn new(paths: &[PathBuf], start: Start, now: i64) -> Result<Self, Error> {
        paths.iter().try_for_each(|path| check(path))?;
        let catalog = Catalog::new(paths.into());
        let mut watcher = Self { catalog, tails: Vec::new(), began_at_end: None, read_to: Some(0) };
        watcher.catalog.refresh(now);
        watcher.check_one_proxy()?;
        match start {
            Start::At(Places { logs, began_at_end }) => {
                watcher.tails = logs.into_iter().map(Tail::resume).collect();
                watcher.began_at_end = began_at_end;
                watcher.distribute(true);
            }
            Start::Last(bytes) => {
                watcher.distribute(false);
                watcher.tails.iter_mut().for_each(|tail| tail.skip_to_last(bytes));
                watcher.began_at_end = Some(now - FILE_TIME_LAG);
            }
            Start::Beginning => {
                watcher.distribute(false);
                // A file that is named stands for its copies only from now on.
                for tail in &mut watcher.tails {
                    let is_named =
                        paths.iter().any(|path| path.ends_with(&tail.base) && path.is_file());
                    tail.parts.pass_over(|part| is_named && part.entry.name.is_rotated);
                }
            }
        }
        Ok(watcher)
    }

    /// The places just after what has been handed out. They are taken to go into a checkpoint.
    pub fn places(&mut self) -> Places {
        let logs = self.tails.iter_mut().map(Tail::save).collect();
        Places { logs, began_at_end: self.began_at_end }
    }

    /// Whether going on from the latest checkpoint would need records that are gone.
    pub fn has_lost_saved_place(&self) -> bool {
        self.tails.iter().any(Tail::has_lost_saved_place)
    }

    /// Looks for files that have come or gone. It is cheap while nothing has changed.
    pub fn refresh(&mut self, now: i64) {
        for path in self.tails.iter().filter_map(Tail::doubted) {
            self.catalog.doubt(path);
        }
        if self.catalog.refresh(now) {
            self.distribute(false);
        }
    }

    /// Hands out a batch of the log that is furthest behind, or what is left of each.
    /// It never answers [`Progress::End`].
    pub fn read(&mut self, now: i64, mut visit: impl FnMut(Log, Item<'_>)) -> Progress {
        if self.tails.iter().any(|tail| tail.doubted().is_some()) {
            self.refresh(now);
        }
        // A folder that cannot be listed is no reason to spin.
        let can_list = self.catalog.failure.is_none();
        let reached = |tail: &Tail| tail.times.reached().unwrap_or(0);
        self.tails.sort_by_key(reached);
        let first_with_more = self.tails.iter_mut().position(|tail| {
            let log = tail.log;
            // No other log may run ahead while this one's file is looked for.
            tail.read(now, &mut |item| visit(log, item)) == Progress::More
                || (can_list && tail.doubted().is_some())
        });
        self.read_to =
            first_with_more.and_then(|first| self.tails[first..].iter().map(reached).min());
        if first_with_more.is_some() { Progress::More } else { Progress::Starved }
    }

    /// The earliest time that a log with more to give has reached. `None` if every log was at its
    /// end in the last read.
    pub fn read_to(&self) -> Option<i64> {
        self.read_to
    }

    /// The state of the logs' files.
    pub fn survey(&self) -> Survey {
        let state = |tail: &Tail| LogState {
            log: tail.log,
            is_gone: tail.is_blind(),
            written_at: tail.written_at.filter(|_| tail.is_watched()),
        };
        let unreadable = self.catalog.entries.values().filter(|entry| entry.content.is_none());
        let unreadable = unreadable.filter(|entry| entry.name.number > 0).map(|entry| &entry.path);
        let unlisted = self.catalog.failure.iter().map(|(folder, _)| folder);
        Survey {
            logs: self.tails.iter().map(state).collect(),
            is_folder_gone: self.catalog.is_folder_gone(),
            unread_bytes: self.tails.iter().map(Tail::unread_bytes).sum(),
            unreadable: unreadable.chain(unlisted).cloned().collect(),
        }
    }

    /// The files that `retention` has no more use for, as things stand.
    pub fn expired(&self, retention: Retention, now: i64) -> Expired {
        retention.choose(self.own_files(Parts::is_done_with).collect(), now)
    }

    /// Of the files that have not been read whole and never will be, so that retention leaves them.
    pub fn passed_over_bytes(&self) -> u64 {
        let passed_over = self.own_files(Parts::is_passed_over).filter(|(_, is_so)| *is_so);
        passed_over.map(|(entry, _)| entry.stamp.size).sum()
    }

    /// The files that the proxy has made for these logs, each with its log's answer to `ask`.
    fn own_files(&self, ask: fn(&Parts, &Entry) -> bool) -> impl Iterator<Item = (&Entry, bool)> {
        let numbered =
            self.catalog.entries.values().filter(|e| e.name.number > 0 && e.is_original());
        numbered.filter_map(move |entry| {
            let tails = self.tails.iter().filter(|tail| tail.base == entry.name.base);
            Some((entry, tails.map(|tail| ask(&tail.parts, entry)).max()?))
        })
    }

    /// Gives each tail its files, and starts one for each new log.
    fn distribute(&mut self, is_restart: bool) {
        let (known, began_at_end) = (self.tails.len(), self.began_at_end);
        for (base, log) in new_logs(&self.catalog, &self.tails) {
            self.tails.push(Tail::new(base.into(), log));
        }
        // A file stays with the tail that has begun it, whichever side it turns out to be.
        let mut owners = HashMap::new();
        for (entry, first, log) in self.catalog.logs() {
            let same_base = self.tails.iter().filter(|tail| tail.base == entry.name.base);
            let mut has_begun = same_base.filter(|tail| tail.parts.has_seen(first.fingerprint));
            owners.insert(&entry.path, has_begun.next().map_or(log, |tail| tail.log));
        }
        for tail in &mut self.tails {
            let entries =
                self.catalog.entries.values().filter(|entry| entry.name.base == tail.base);
            let entries = entries.map(|entry| (entry, owners.get(&entry.path) == Some(&tail.log)));
            tail.update(&entries.collect::<Vec<_>>());
        }
        // With --log or the permissions put right, months of log must not count as news.
        for tail in &mut self.tails[known..] {
            tail.parts.pass_over(|Part { entry, .. }| {
                (is_restart || entry.was_unreadable) && Some(entry.stamp.modified) < began_at_end
            });
        }
    }

    /// Two folders with one log name in both are two proxies.
    fn check_one_proxy(&self) -> Result<(), Error> {
        let mut folders = HashMap::new();
        for entry in self.catalog.entries.values().filter(|entry| entry.first().is_some()) {
            let (base, folder) = (&entry.name.base, listing::folder(&entry.path));
            let other = *folders.entry(base).or_insert(folder);
            if other != folder && true_path(other) != true_path(folder) {
                return Err(Error::TwoProxies(base.clone()));
            }
        }
        Ok(())
    }
}

/// Refuses a path that can never lead to a log. One that has no files yet may get them.
fn check(path: &Path) -> Result<(), Error> {
    match listing::list(path) {
        Ok(Listing::Stream) => Err(Error::NotFollowable(path.into())),
        Ok(Listing::File) => LogFile::at(path)?.expect_log(),
        Ok(Listing::Files(_)) => Ok(()),
        Err(_) if !path.exists() && listing::folder(path).is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}
