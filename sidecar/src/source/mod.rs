//! Paths to records: finds the logs, and reads them as streams in order of time.
//!
//! `listing` expands a path to files, and `sniff` tells from each one's first bytes what it is.
//! For a report, [`open`] makes a `Series` of the numbered files of each log. To follow logs, a
//! [`Watcher`] has a `Tail` for each. `merge` feeds either kind to an analysis, in order of time.

mod compression;
mod discover;
mod file;
mod follow;
mod listing;
mod logs;
mod merge;
mod records;
mod series;
mod sniff;

pub(crate) use discover::{is_log, open, open_streams};
pub(crate) use follow::{Expired, PROXY, Places, Retention, Start, Survey, Watcher, scope};
pub(crate) use listing::folder;
pub(crate) use logs::Logs;
