//! The files under `--log`, and what each has in it.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::name::Name;
use crate::error::Foreign;
use crate::file::{Content, FirstRecord, LogFile, log_of};
use crate::listing;
use crate::record::Log;
use crate::time::{LATEST_TIMESTAMP, MILLISECOND, Micros, SECOND};

/// A folder is listed this often even if it seems unchanged.
const RELIST: Micros = 10 * SECOND;
/// Two changes within this can leave one modification time. Some file systems keep whole seconds.
const TIME_GRAIN: Micros = 50 * MILLISECOND;
/// A file of this size that is no log will not become one.
const DECIDED_BYTES: u64 = 64 << 10;
/// A folder that changes while it is listed is listed again, so many times.
const TRIES: usize = 4;

/// Changes with the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: Micros,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub path: PathBuf,
    pub name: Name,
    pub stamp: Stamp,
    pub is_compressed: bool,
    /// `None` if it cannot be read.
    pub content: Option<Content>,
    pub was_unreadable: bool,
}

type Failure = (PathBuf, io::Error);

pub(super) struct Catalog {
    pub paths: Vec<PathBuf>,
    /// The folders of the paths, as they were at the start.
    folders: Vec<PathBuf>,
    pub entries: BTreeMap<PathBuf, Entry>,
    /// The folders as they were when they were listed, and when that was.
    listed: Option<(Vec<Option<Stamp>>, Micros)>,
    /// The folder on which the latest listing failed, and why.
    pub failure: Option<Failure>,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let seconds = metadata.mtime().clamp(0, LATEST_TIMESTAMP / SECOND);
        let modified = seconds * SECOND + metadata.mtime_nsec() / 1000;
        Self { inode: metadata.ino(), size: metadata.len(), modified }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::of)
    }
}

impl Entry {
    pub fn first(&self) -> Option<FirstRecord> {
        match self.content? {
            Content::Log(first) => Some(first),
            _ => None,
        }
    }

    /// Whether the proxy may have made it under this name.
    pub fn is_original(&self) -> bool {
        !self.name.is_rotated && !self.is_compressed
    }

    /// Whether it is no log, and more bytes will not make it one. Half a record looks foreign too.
    fn is_foreign_for_good(&self) -> bool {
        self.stamp.size >= DECIDED_BYTES
            && match self.content {
                Some(Content::Foreign(Foreign::Unknown)) => self.name.number == 0,
                Some(Content::Foreign(_)) => true,
                _ => false,
            }
    }
}

impl Catalog {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let folders = paths.iter().map(|path| scope(path).into()).collect();
        Self { paths, folders, entries: BTreeMap::new(), listed: None, failure: None }
    }

    pub fn is_folder_gone(&self) -> bool {
        self.folders.iter().any(|folder| matches!(folder.try_exists(), Ok(false)))
    }

    /// The files that have records, each with the first of them and its log.
    pub fn logs(&self) -> impl Iterator<Item = (&Entry, FirstRecord, Log)> {
        let files = self.entries.values().filter_map(|entry| Some((entry, entry.first()?)));
        let folder = files.clone().map(|(entry, first)| (entry.name.base.as_str(), first));
        files.map(move |(entry, first)| {
            (entry, first, log_of(&entry.name.base, first, folder.clone()))
        })
    }

    /// Has the file looked at afresh, by a listing at the next chance.
    pub fn doubt(&mut self, path: &Path) {
        self.entries.remove(path);
        self.listed = None;
    }

    /// Lists the files if anything suggests a change, and says whether it has.
    pub fn refresh(&mut self, now: Micros) -> bool {
        let folders: Vec<_> = self.paths.iter().map(|path| Stamp::at(scope(path))).collect();
        if !self.may_have_changed(&folders, now) {
            return false;
        }
        self.listed = None;
        match self.list() {
            Ok(is_steady) => {
                (self.listed, self.failure) = (is_steady.then_some((folders, now)), None);
                is_steady
            }
            // What was there may well be there still.
            Err((folder, error)) => {
                if self.failure.is_none() {
                    tracing::error!(folder = &*folder.to_string_lossy(), %error, "cannot list");
                }
                self.failure = Some((folder, error));
                false
            }
        }
    }

    fn may_have_changed(&self, folders: &[Option<Stamp>], now: Micros) -> bool {
        let Some((before, listed_at)) = &self.listed else { return true };
        let was_fresh = |folder: &Stamp| {
            let rounding = if folder.modified % SECOND == 0 { SECOND } else { 0 };
            (listed_at - folder.modified).abs() < TIME_GRAIN + rounding
        };
        let mut undecided = self
            .entries
            .values()
            .filter(|entry| entry.first().is_none() && !entry.is_foreign_for_good());
        before != folders
            || !(0..RELIST).contains(&(now - listed_at))
            || before.iter().flatten().any(was_fresh)
            || undecided.any(|entry| Stamp::at(&entry.path) != Some(entry.stamp))
    }

    /// Says whether the folders stood still meanwhile. If not, a file may have been missed between
    /// two of its names.
    fn list(&mut self) -> Result<bool, Failure> {
        let mut members = self.members()?;
        for _ in 0..TRIES {
            let mut before = std::mem::take(&mut self.entries);
            // In order of name, so an original is looked at before the copy that is made of it.
            let entries = members.keys().filter_map(|path| look_at(path, before.remove(path)));
            self.entries = entries.map(|entry| (entry.path.clone(), entry)).collect();
            if std::mem::replace(&mut members, self.members()?) == members {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// With their inodes.
    fn members(&self) -> Result<BTreeMap<PathBuf, u64>, Failure> {
        let mut members = BTreeMap::new();
        for path in &self.paths {
            let folder = scope(path);
            let listing = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let files = listing.map_err(|error| (folder.into(), error))?;
            let (named, exists) = (listing::name(path), path.exists());
            for file in files {
                if folder == path || belongs(&file.file_name().to_string_lossy(), &named, exists) {
                    members.insert(file.path(), file.ino());
                }
            }
        }
        Ok(members)
    }
}

/// The folder that has the files of `path`.
pub fn scope(path: &Path) -> &Path {
    if path.is_dir() { path } else { listing::folder(path) }
}

/// A file stands for its rotated copies too, a numbered one for its successors, and a base name for
/// all that begin with it.
fn belongs(file: &str, named: &str, exists: bool) -> bool {
    let (own, wanted) = (Name::parse(file), Name::parse(named));
    match wanted.number {
        0 if exists => file == named || (own.base == named && own.number == 0),
        0 => {
            own.base == named || file.strip_prefix(named).is_some_and(|rest| rest.starts_with('.'))
        }
        first => own.base == wanted.base && own.number >= first,
    }
}

fn look_at(path: &Path, before: Option<Entry>) -> Option<Entry> {
    let stamp = Stamp::of(&path.metadata().ok().filter(Metadata::is_file)?);
    let was_unreadable = before.as_ref().is_some_and(|entry| entry.content.is_none());
    if let Some(entry) = before.filter(|entry| !was_unreadable && entry.stamp.inode == stamp.inode)
        && (entry.stamp == stamp || (entry.is_foreign_for_good() && stamp.size >= entry.stamp.size))
    {
        return Some(Entry { stamp, ..entry });
    }
    let name = Name::parse(&listing::name(path));
    let (content, is_compressed) = match LogFile::open(path) {
        Ok(file) => (Some(file.content), file.is_compressed),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => {
            // A data directory has private keys too.
            if name.number > 0 && !was_unreadable {
                tracing::error!(file = &*path.to_string_lossy(), %error, "cannot read");
            }
            (None, false)
        }
    };
    Some(Entry { path: path.into(), name, stamp, is_compressed, content, was_unreadable })
}
