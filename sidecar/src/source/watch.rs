//! Looks for new files of the logs that are being followed.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::compression::Compression;
use super::file::LogFile;
use super::listing::{self, Listing};
use super::merge::Logs;
use super::series::Series;
use super::sniff::{Content, Foreign};
use crate::analysis::Analysis;
use crate::error::Error;
use crate::time::LONG_AGO;

/// So many files that have gone are remembered, in case they come back.
const REMEMBERED: usize = 1000;

/// A file keeps this when it is renamed, and a new file under an old name has another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Identity {
    inode: u64,
    created: Option<SystemTime>,
    /// Where there is no creation time, a new file can get the inode of one just deleted.
    number: Option<u64>,
}

struct Followed {
    series: usize,
    is_audit: bool,
}

/// Follows the logs of one proxy.
pub(crate) struct Watcher {
    logs: Logs,
    paths: Vec<PathBuf>,
    proxy: usize,
    /// By the log's base name.
    followed: HashMap<String, Followed>,
    /// Files that are followed, or never will be.
    decided: HashSet<Identity>,
    /// Files that had no record yet, with their size then.
    undecided: HashMap<Identity, u64>,
}

impl Watcher {
    pub fn new(
        paths: Vec<PathBuf>,
        from_start: bool,
        analysis: &mut Analysis,
    ) -> Result<Self, Error> {
        for path in &paths {
            check(path)?;
        }
        let mut watcher = Self {
            logs: Logs::default(),
            paths,
            proxy: analysis.add_proxy(String::new()),
            followed: HashMap::new(),
            decided: HashSet::new(),
            undecided: HashMap::new(),
        };
        watcher.look(true, analysis);
        watcher.check_one_proxy()?;
        if !from_start {
            for series in &mut watcher.logs.series {
                series.skip_to_end().map_err(Error::Runtime)?;
            }
        }
        for (is_audit, cost) in
            [(false, "waiting for one"), (true, "disconnects are invisible until there is one")]
        {
            if !watcher.followed.values().any(|log| log.is_audit == is_audit) {
                let log = if is_audit { "audit" } else { "events" };
                tracing::warn!("no {log} log with records under --log; {cost}");
            }
        }
        Ok(watcher)
    }

    /// Adds the files that have appeared since the last look.
    pub fn refresh(&mut self, analysis: &mut Analysis) {
        self.look(false, analysis);
    }

    /// Reads up to `limit` records, and says whether that was all.
    pub fn read(&mut self, limit: usize, analysis: &mut Analysis) -> bool {
        let caught_up = self.logs.read_some(analysis, limit);
        if caught_up {
            analysis.idle(self.proxy, self.silence());
        }
        caught_up
    }

    /// By the events log's age and not by its timestamps, which may be from another clock.
    fn silence(&self) -> Duration {
        let events = self.followed.values().filter(|log| !log.is_audit);
        let written = events.filter_map(|log| self.logs.series[log.series].last_written()).max();
        written.and_then(|at| at.elapsed().ok()).unwrap_or_default()
    }

    fn look(&mut self, first: bool, analysis: &mut Analysis) {
        let mut present = HashSet::new();
        let mut found = Vec::new();
        for path in self.paths.iter().flat_map(|path| members(path)) {
            let Ok(metadata) = path.metadata() else { continue };
            let created = metadata.created().ok();
            let number = listing::numbered(&listing::name(&path)).map(|(_, number)| number);
            let identity = Identity { inode: metadata.ino(), created, number };
            let changed = self.undecided.get(&identity) != Some(&metadata.len());
            if present.insert(identity) && changed && !self.decided.contains(&identity) {
                self.undecided.insert(identity, metadata.len());
                match LogFile::at(&path) {
                    Ok(file) => found.push((file, identity)),
                    Err(error) => tracing::warn!("{error}"),
                }
            }
        }
        // A listing that fails for a moment must not make every file new again.
        if !present.is_empty() {
            let remember = self.decided.len() < present.len() + REMEMBERED;
            self.decided
                .retain(|file| present.contains(file) || (remember && file.created.is_some()));
            self.undecided.retain(|identity, _| present.contains(identity));
        }

        found.sort_by_cached_key(|(file, _)| (file.place(), file.compression != Compression::None));
        let mut fingerprints = HashSet::new();
        for (file, identity) in found {
            match file.content {
                Content::Empty => continue,
                // It may be the first half of a record.
                Content::Foreign(Foreign::Unknown(_))
                    if identity.number.is_some() || file.size < Some(1 << 16) =>
                {
                    continue;
                }
                Content::Foreign(_) => {}
                Content::Log(record) => {
                    if fingerprints.insert(record.fingerprint)
                        && (first || !self.is_rotated_copy(&file))
                    {
                        self.follow(file, record.is_audit, analysis);
                    }
                }
            }
            self.undecided.remove(&identity);
            self.decided.insert(identity);
        }
    }

    /// logrotate makes `queries.log.00000001.1` and `….gz` out of what has been read.
    fn is_rotated_copy(&self, file: &LogFile) -> bool {
        let (name, number) = file.place();
        let extends = |base: &String| {
            name.strip_prefix(base).is_some_and(|rest| rest.starts_with(['.', '-']))
        };
        let is_copy = file.compression != Compression::None
            || (number == 0 && self.followed.keys().any(extends));
        if is_copy {
            tracing::info!(file = &*file.name, "not read: it looks like a rotated copy");
        }
        is_copy
    }

    fn follow(&mut self, file: LogFile, is_audit: bool, analysis: &mut Analysis) {
        if is_audit {
            analysis.proxy(self.proxy).expect_audit();
        }
        let start = file.first_record().map_or(LONG_AGO, |first| first.time);
        let log = self.followed.entry(file.place().0).or_insert_with(|| Followed {
            series: self.logs.add(Series::new(self.proxy, true), start),
            is_audit,
        });
        self.logs.series[log.series].push(file);
    }

    /// Two folders with one log name in both are two proxies.
    fn check_one_proxy(&self) -> Result<(), Error> {
        let mut folders = HashMap::new();
        for file in self.paths.iter().flat_map(|path| members(path)) {
            let name = listing::name(&file);
            let base = listing::numbered(&name).map_or(&*name, |(base, _)| base).to_owned();
            let folder = super::discover::true_path(listing::folder(&file));
            if self.followed.contains_key(&base)
                && *folders.entry(base.clone()).or_insert(folder.clone()) != folder
            {
                return Err(Error::Usage(format!(
                    "{base} is in two of the --log folders. `holdtime run` follows one proxy: run \
                     one for each, and let Prometheus add them up"
                )));
            }
        }
        Ok(())
    }
}

/// Refuses a path that can never lead to a log. One that has no files yet may get them.
fn check(path: &Path) -> Result<(), Error> {
    match listing::list(path) {
        Ok(Listing::Stream) => Err(Error::Usage(format!(
            "cannot follow {}: --log takes a file, a log's base name or a folder",
            path.display()
        ))),
        Ok(Listing::File) => match LogFile::at(path)?.content {
            Content::Foreign(Foreign::Unknown(_))
                if listing::numbered(&listing::name(path)).is_some() =>
            {
                Ok(())
            }
            Content::Foreign(foreign) => Err(foreign.into_error(&path.to_string_lossy())),
            Content::Log(_) | Content::Empty => Ok(()),
        },
        Ok(Listing::Files(_)) => Ok(()),
        Err(_) if !path.exists() && listing::folder(path).is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// The files that `path` stands for now. A numbered file stands for its successors too.
fn members(path: &Path) -> Vec<PathBuf> {
    let name = listing::name(path);
    let number = |file: &Path| listing::numbered(&listing::name(file)).map(|(_, number)| number);
    let (root, first) = match listing::numbered(&name) {
        Some((base, first)) => (path.with_file_name(base), Some(first)),
        None => (path.into(), None),
    };
    match listing::list(&root) {
        Ok(Listing::Files(files)) => {
            files.into_iter().filter(|file| number(file) >= first).collect()
        }
        Ok(Listing::File) => vec![path.into()],
        Ok(Listing::Stream) | Err(_) => Vec::new(),
    }
}
