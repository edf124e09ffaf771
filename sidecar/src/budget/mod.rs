//! Limits on what tags may hold, for `check` to judge a log by and for `run` to export.

mod file;
mod limits;

pub(crate) use self::file::share;
pub(crate) use self::limits::{Budget, Check, Measure};
