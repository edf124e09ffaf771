//! Finds, follows and decodes ProxySQL's events logs and audit logs, of both its MySQL side and
//! its PostgreSQL side.
//!
//! [`open()`] finds finished logs and gives a [`Series`] for each. A [`Watcher`] follows the logs of
//! one proxy while they are written. Both hand out [`Item`]s in batches: borrowed records in the
//! order of their file, and the stretches that were damaged or lost. Sorting by time is left to the
//! caller. Times are microseconds since the Unix epoch.
//!
//! | module | takes | gives |
//! |---|---|---|
//! | `listing` | a path | the files that it stands for |
//! | `decode` | bytes | records, and the damage between them |
//! | `file` | a file | its plain bytes, and which log it belongs to |
//! | `open` | paths | proxies, each with its logs |
//! | `follow` | paths and a saved place | what is added to the logs |

#![allow(
    clippy::large_enum_variant,
    reason = "nearly every value is a record, which a box would slow"
)]

mod decode;
mod error;
mod file;
mod follow;
mod item;
mod listing;
mod open;
mod record;
#[cfg(test)]
mod samples;
mod time;

pub use decode::{Bookmark, Damage, Decoded, Decoder};
pub use error::{Error, Foreign, Skip, Skipped};
pub use file::{Stream, unpack};
pub use follow::{
    Expired, FilePlace, LogPlace, LogState, PartId, Places, Retention, Start, Survey, Watcher,
    scope,
};
pub use item::{DamageKind, Item, Loss, Progress};
pub use listing::folder;
pub use open::{Logs, ProxyLogs, Series, is_log, open, open_streams};
pub use record::{Audit, AuditEvent, Command, Log, Record, Side, Statement};
pub use time::LATEST_TIMESTAMP;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(6033),
        failure_persistence: None,
        ..Default::default()
    }
}
