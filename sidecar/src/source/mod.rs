//! Paths to records: finds the logs, and reads them as streams in order of time.
//!
//! `listing` expands a path to files, and `sniff` tells from each one's first bytes what it is.
//! The numbered files of one log make a `Series`. [`Logs`] merges the series of all proxies into
//! an analysis. [`open`] fills it once, for a report; a [`Watcher`] keeps adding to it.

mod compression;
mod discover;
mod file;
mod listing;
mod merge;
mod series;
mod sniff;
mod watch;

pub(crate) use discover::{open, open_embedded};
pub(crate) use merge::Logs;
pub(crate) use watch::Watcher;
