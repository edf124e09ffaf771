//! Finds the ProxySQL process that writes the logs, where this one is allowed to see it.
//!
//! A log cannot tell a proxy that has died from one whose clients all hang. Its process can.

use std::fs;
use std::path::{Path, PathBuf};

/// Its folder in `/proc`.
pub(super) struct Process(PathBuf);

impl Process {
    /// The one that has a file of the log `base` open in one of these folders.
    pub fn writing(folders: &[PathBuf], base: &str) -> Option<Self> {
        let is_log = |file: PathBuf| {
            let is_named =
                file.file_name().is_some_and(|it| it.to_string_lossy().starts_with(base));
            is_named && folders.iter().any(|folder| file.parent() == Some(folder))
        };
        let processes = fs::read_dir("/proc").ok()?.flatten().map(|entry| Self(entry.path()));
        processes.filter(Self::is_proxysql).find(|process| open_files(&process.0).any(is_log))
    }

    /// One that has exited has no files, even before it is reaped.
    pub fn is_alive(&self) -> bool {
        self.is_proxysql() && open_files(&self.0).next().is_some()
    }

    fn is_proxysql(&self) -> bool {
        fs::read(self.0.join("comm")).is_ok_and(|name| name.starts_with(b"proxysql"))
    }
}

fn open_files(process: &Path) -> impl Iterator<Item = PathBuf> {
    let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
}
