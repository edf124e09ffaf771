//! Expands paths to folders of log files.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::proxies::{self, ProxyLogs};
use crate::error::{Error, Foreign, Skip, Skipped};
use crate::file::{Content, LogFile};
use crate::listing::{self, Listing, true_path};

/// The logs that some paths stand for.
pub struct Logs {
    /// At least one.
    pub proxies: Vec<ProxyLogs>,
    /// Size on disk of all files, unless some are streams.
    pub total_bytes: Option<u64>,
    /// Files that may have records and are not read: copies, and numbered files that are packed.
    pub skipped: Vec<Skipped>,
}

struct Folder {
    name: String,
    /// `None` for a stream.
    path: Option<PathBuf>,
    files: Vec<LogFile>,
}

#[derive(Default)]
struct Search {
    /// By their true paths. A stream is a folder of its own.
    folders: BTreeMap<PathBuf, Folder>,
    seen: HashSet<PathBuf>,
    skipped: Vec<Skipped>,
}

/// Finds the logs that `paths` stand for. A path is a file, a log's base name, a folder, a folder of
/// folders, a pipe, or `-` for standard input. A folder's other files are passed over.
pub fn open(paths: &[PathBuf]) -> Result<Logs, Error> {
    let mut search = Search::default();
    for path in paths {
        search.add_path(path)?;
    }
    search.into_logs()
}

/// The same for one proxy's files that are in memory or already open, each with its name.
pub fn open_streams<'a>(
    files: impl IntoIterator<Item = (&'a str, impl io::Read + Send + 'static)>,
) -> Result<Logs, Error> {
    let mut search = Search::default();
    for (name, bytes) in files {
        let file = LogFile::from_reader(name, bytes).map_err(Error::reading(name))?;
        search.add_named(Path::new(""), file)?;
    }
    search.into_logs()
}

/// Whether the file has a record of any of ProxySQL's logs.
pub fn is_log(path: &Path) -> bool {
    LogFile::open(path).is_ok_and(|file| file.first_record().is_some())
}

impl Search {
    fn add_path(&mut self, path: &Path) -> Result<(), Error> {
        match listing::list(path)? {
            Listing::File if self.is_new(path) => {
                self.add_named(listing::folder(path), LogFile::at(path)?)
            }
            Listing::Stream if self.is_new(path) => {
                let stream = match path.to_str() {
                    Some("-") => LogFile::from_reader("standard input", io::stdin()),
                    _ => File::open(path)
                        .and_then(|pipe| LogFile::from_reader(&path.to_string_lossy(), pipe)),
                };
                self.add_named(path, stream.map_err(Error::reading(path))?)
            }
            Listing::File | Listing::Stream => Ok(()),
            Listing::Files(files) => {
                // A folder of folders is a fleet.
                if !self.add_found(&files)? {
                    for subfolder in listing::subfolders(path) {
                        if let Ok(Listing::Files(files)) = listing::list(&subfolder) {
                            self.add_found(&files)?;
                        }
                    }
                }
                Ok(())
            }
        }
    }

    fn is_new(&mut self, path: &Path) -> bool {
        self.seen.insert(true_path(path))
    }

    /// Adds a file that the user named.
    fn add_named(&mut self, folder: &Path, file: LogFile) -> Result<(), Error> {
        file.expect_log()?;
        self.add(folder, file);
        Ok(())
    }

    /// Adds the logs among `paths`, and says whether there were any.
    fn add_found(&mut self, paths: &[PathBuf]) -> Result<bool, Error> {
        let mut any = false;
        for path in paths {
            if !self.is_new(path) {
                any = true;
                continue;
            }
            match LogFile::open(path) {
                Ok(file) => {
                    any |= file.first_record().is_some();
                    self.add(listing::folder(path), file);
                }
                // A data directory has private keys too. Only a file named like a log must open.
                Err(error) if listing::numbered(&listing::name(path)).is_some() => {
                    return Err(Error::reading(path)(error));
                }
                Err(error) => self.skipped.push(Skipped {
                    file: path.to_string_lossy().into(),
                    reason: Skip::Unreadable(error.kind()),
                }),
            }
        }
        Ok(any)
    }

    fn add(&mut self, folder: &Path, file: LogFile) {
        let path = file.size.map(|_| folder.to_owned());
        let name =
            path.as_ref().map_or_else(|| file.name.to_string(), |path| path.display().to_string());
        let new = || Folder { name, path, files: Vec::new() };
        self.folders.entry(true_path(folder)).or_insert_with(new).files.push(file);
    }

    fn into_logs(mut self) -> Result<Logs, Error> {
        let mut folders: Vec<Folder> = std::mem::take(&mut self.folders).into_values().collect();
        for folder in &mut folders {
            self.keep_logs(folder);
        }
        folders.retain(|folder| !folder.files.is_empty());
        if folders.is_empty() {
            return Err(Error::NoLogs(self.skipped));
        }
        pair_lone_audit_log(&mut folders);

        let total_bytes =
            folders.iter().flat_map(|folder| &folder.files).map(|file| file.size).sum();
        let sort = |Folder { name, path, files }| proxies::sort(&name, path, files);
        let proxies = folders.into_iter().flat_map(sort).collect();
        self.skipped.retain(|Skipped { file, reason }| match reason {
            Skip::Foreign(Foreign::Packed { .. }) => file.contains(".0000"),
            reason => matches!(reason, Skip::CopyOf(_)),
        });
        Ok(Logs { proxies, total_bytes, skipped: self.skipped })
    }

    /// Keeps each log file once, and the files of a log that have nothing but damage.
    fn keep_logs(&mut self, folder: &mut Folder) {
        let mut files = std::mem::take(&mut folder.files);
        let readable = files.iter().filter(|file| file.first_record().is_some());
        let logs: HashSet<String> = readable.map(|file| file.place().0).collect();
        // Of two copies, the plain and longer one is the later.
        files.sort_by_key(|file| (file.is_compressed, std::cmp::Reverse(file.size)));
        let mut originals = BTreeMap::new();
        for file in files {
            let reason = match file.content {
                Content::Log(first) => {
                    let original = originals.entry(first.fingerprint).or_insert(file.name.clone());
                    (*original != file.name).then(|| Skip::CopyOf(original.clone()))
                }
                _ if logs.contains(&file.place().0) => None,
                Content::Empty => Some(Skip::Empty),
                Content::Foreign(foreign) => Some(Skip::Foreign(foreign)),
            };
            match reason {
                Some(reason) => self.skipped.push(Skipped { file: file.name, reason }),
                None => folder.files.push(file),
            }
        }
    }
}

fn is_audit(file: &LogFile) -> bool {
    file.first_record().is_some_and(|first| first.log.is_audit)
}

/// One proxy may write its two logs to two folders, or one of them may come through a pipe.
fn pair_lone_audit_log(folders: &mut Vec<Folder>) {
    let only_audit = |folder: &Folder| {
        folder.files.iter().filter_map(LogFile::first_record).all(|first| first.log.is_audit)
    };
    if let [first, second] = &mut folders[..] {
        if only_audit(first) {
            std::mem::swap(first, second);
        }
        if only_audit(second) && !first.files.iter().any(is_audit) {
            first.files.append(&mut second.files);
            folders.pop();
        }
    }
}
