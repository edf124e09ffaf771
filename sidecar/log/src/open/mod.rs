//! Finds finished logs, to be read once to their ends.
//!
//! `discover` expands paths to folders of log files, and `proxies` sorts each folder's files into
//! proxies and logs, with the help of each file's `outline`. A [`Series`] reads one log.

mod discover;
mod outline;
mod proxies;
mod series;
#[cfg(test)]
mod tests;

pub use discover::{Logs, is_log, open, open_streams};
pub use proxies::ProxyLogs;
pub use series::Series;
