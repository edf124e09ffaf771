//! Why a path gives no log. Damage inside a log is never an error.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// An error lists at most this many of the files that were passed over.
const FILES_NAMED: usize = 5;

/// Why the logs cannot be opened or followed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder cannot be read.
    #[error("cannot read {}: {source}", path.display())]
    Read {
        /// As it was given.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },

    /// A file that was named is no log.
    #[error("{file} {content}")]
    Foreign {
        /// As it was given.
        file: Arc<str>,
        /// What it is.
        content: Foreign,
    },

    /// The paths have no log, only these files.
    #[error("found no ProxySQL events log.{}", list(.0))]
    NoLogs(Vec<Skipped>),

    /// A pipe was given to be followed.
    #[error("cannot follow {}: give a file, a log's base name or a folder", .0.display())]
    NotFollowable(PathBuf),

    /// The folders to be followed have a log of this name twice.
    #[error(
        "{0} is in two of the log folders. A sidecar follows one proxy: run one for each, and let \
         Prometheus add them up"
    )]
    TwoProxies(String),
}

/// What a file is, if it is no log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Foreign {
    /// Perhaps a log, in a form that must be undone first.
    #[error("is {form}, which holdtime does not read. {remedy}")]
    Packed {
        /// Such as "a tar archive".
        form: &'static str,
        /// How to undo it.
        remedy: &'static str,
    },
    /// A file that is easily taken for the events log.
    #[error("looks like {0}, not a ProxySQL events log.")]
    Known(&'static str),
    /// Anything else, which includes a log that is damaged throughout.
    #[error("has no record of a ProxySQL events log or audit log.")]
    Unknown,
}

/// A file that is not read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file} {reason}")]
pub struct Skipped {
    /// Its path.
    pub file: Arc<str>,
    /// Why not.
    pub reason: Skip,
}

/// Why a file is not read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Skip {
    /// It begins with the same record as this file, which is read.
    #[error("was left out as a copy of {0}.")]
    CopyOf(Arc<str>),
    /// It has no bytes but NULs and blanks.
    #[error("is empty.")]
    Empty,
    /// It is no log.
    #[error(transparent)]
    Foreign(Foreign),
    /// It cannot be opened, and is not named like a log.
    #[error("cannot be read: {0}.")]
    Unreadable(io::ErrorKind),
}

impl Error {
    /// Whether the likely cause is that the proxy's logs have not been turned on.
    pub fn wants_logs_on(&self) -> bool {
        match self {
            Self::Foreign { content, .. } => !matches!(content, Foreign::Packed { .. }),
            other => matches!(other, Self::NoLogs(_)),
        }
    }

    pub(crate) fn reading(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read { path: path.into(), source }
    }
}

fn list(files: &[Skipped]) -> String {
    files.iter().take(FILES_NAMED).map(|file| format!("\n  {file}")).collect()
}
