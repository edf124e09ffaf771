//! Deletes the files that have been read, since ProxySQL never does.

use std::fs;
use std::path::PathBuf;

use super::catalog::{Entry, Stamp};
use crate::time::Micros;

/// A file that has been read goes when either limit is passed. With none, nothing does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// Microseconds since its last write.
    pub age: Option<i64>,
    /// Of all files of the logs together.
    pub bytes: Option<u64>,
}

/// Files to delete once the checkpoint that has them as read is on disk.
#[derive(Debug, Default)]
pub struct Expired(Vec<(PathBuf, Stamp)>);

impl Retention {
    /// Whether it has a limit.
    pub fn is_on(self) -> bool {
        self.age.is_some() || self.bytes.is_some()
    }

    /// `files` are all those of the logs, each with whether it may be deleted.
    pub(super) fn choose(self, mut files: Vec<(&Entry, bool)>, now: Micros) -> Expired {
        files.sort_by_key(|(entry, _)| (entry.stamp.modified, entry.name.number));
        let mut total: u64 = files.iter().map(|(entry, _)| entry.stamp.size).sum();
        let mut expired = Vec::new();
        for (Entry { path, stamp, .. }, _) in files.into_iter().filter(|(_, is_read)| *is_read) {
            let too_old = self.age.is_some_and(|age| age == 0 || now - stamp.modified >= age);
            if too_old || self.bytes.is_some_and(|limit| total > limit) {
                total -= stamp.size;
                expired.push((path.clone(), *stamp));
            }
        }
        Expired(expired)
    }
}

impl Expired {
    /// Gives the bytes that it freed, and the number of files that it could not delete.
    pub fn delete(self) -> (u64, u64) {
        let (mut freed, mut failures) = (0, 0);
        // One that has changed has something that was not read.
        for (path, stamp) in self.0.iter().filter(|(path, stamp)| Stamp::at(path) == Some(*stamp)) {
            let file = &*path.to_string_lossy();
            match fs::remove_file(path) {
                Ok(()) => {
                    tracing::info!(file, bytes = stamp.size, "deleted");
                    freed += stamp.size;
                }
                Err(error) => {
                    if failures == 0 {
                        tracing::error!(file, %error, "cannot delete");
                    }
                    failures += 1;
                }
            }
        }
        (freed, failures)
    }
}
