//! The state of the files that are followed.

use std::path::PathBuf;

use crate::record::Log;

/// What a `Watcher` can see of a proxy's logs.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Each log that has ever had a record.
    pub logs: Vec<LogState>,
    /// A folder that was there at the start is no longer.
    pub is_folder_gone: bool,
    /// Written and not yet read.
    pub unread_bytes: u64,
    /// Folders that cannot be listed, and files named like logs that cannot be opened.
    pub unreadable: Vec<PathBuf>,
}

/// One log in a [`Survey`].
#[derive(Clone, Copy, Debug)]
pub struct LogState {
    /// Which log.
    pub log: Log,
    /// It has no file. If the proxy still writes it, then where that cannot be seen.
    pub is_gone: bool,
    /// When it was last written to, by this machine's clock. `None` unless the log is known to have
    /// been silent since.
    pub written_at: Option<i64>,
}

impl Survey {
    /// Whether that log is there.
    pub fn has(&self, log: Log) -> bool {
        self.present().any(|state| state.log == log)
    }

    /// Of either side.
    pub fn has_events_log(&self) -> bool {
        self.present().any(|state| !state.log.is_audit)
    }

    /// Of either side.
    pub fn has_audit_log(&self) -> bool {
        self.present().any(|state| state.log.is_audit)
    }

    /// When an events log was last written to.
    pub fn written_at(&self) -> Option<i64> {
        self.present()
            .filter(|state| !state.log.is_audit)
            .filter_map(|state| state.written_at)
            .max()
    }

    fn present(&self) -> impl Iterator<Item = &LogState> {
        self.logs.iter().filter(|state| !state.is_gone)
    }
}
