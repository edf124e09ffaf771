//! What can stop a command. Damage inside a log never does: it is counted and reported.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// What to type into ProxySQL's admin interface to get both logs.
pub(crate) const TURN_LOGS_ON: &str = "\
`holdtime top --admin HOST:6032` and `holdtime capture` need no log. To turn ProxySQL's logs on, run
this on its admin interface; the files then appear in its data directory:

    SET mysql-eventslog_filename = 'queries.log';
    SET mysql-eventslog_default_log = 1;
    SET mysql-auditlog_filename = 'audit.log';
    LOAD MYSQL VARIABLES TO RUNTIME;

ProxySQL never deletes these files, and it aborts when their disk is full. Turn them off again with
mysql-eventslog_filename = '' and mysql-auditlog_filename = ''.";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },

    #[error(transparent)]
    Log(holdtime_log::Error),

    #[error("{0}\n\n{TURN_LOGS_ON}")]
    NoStatements(String),

    #[error("settings file {}: {cause}", path.display())]
    Settings { path: PathBuf, cause: String },

    #[error("config file {}: {cause}", path.display())]
    Config { path: PathBuf, cause: String },

    #[error("budget file {}: {cause}", path.display())]
    Budget { path: PathBuf, cause: String },

    #[error("saved report {}: {cause}", path.display())]
    Saved { path: PathBuf, cause: String },

    #[error("cannot write {}: {source}", path.display())]
    Create { path: PathBuf, source: io::Error },

    #[error("cannot ask the sidecar at {url}: {cause}")]
    Sidecar { url: String, cause: String },

    #[error("cannot keep the state in {}: {source}", path.display())]
    StateDir { path: PathBuf, source: io::Error },

    #[error("the last checkpoint could not be written; the next start goes on from an earlier one")]
    Unsaved,

    /// The output has said which.
    #[error("a check failed")]
    CheckFailed,

    #[error("{0}")]
    Usage(String),

    #[error("cannot listen on {address}: {source}")]
    Listen { address: SocketAddr, source: io::Error },

    #[error("cannot write the output: {0}")]
    Write(#[source] io::Error),

    #[error("cannot keep running: {0}")]
    Runtime(#[source] io::Error),
}

impl From<holdtime_log::Error> for Error {
    fn from(error: holdtime_log::Error) -> Self {
        if error.wants_logs_on() { Self::NoStatements(error.to_string()) } else { Self::Log(error) }
    }
}

impl Error {
    pub fn no_statements() -> Self {
        Self::NoStatements(
            "found an audit log, but no events log with statements to go with it.".into(),
        )
    }

    pub fn reading(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read { path: path.into(), source }
    }
}
