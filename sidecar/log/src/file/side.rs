//! Settles which side wrote a file whose records do not show it.
//!
//! That is a binary log with nothing but simple queries to a server on an unusual port.

use super::sniff::FirstRecord;
use crate::record::{Log, Side};

/// The log that a file belongs to. `folder` has every log file beside it, with its base name.
pub(crate) fn log_of<'a>(
    base: &str,
    first: FirstRecord,
    folder: impl Iterator<Item = (&'a str, FirstRecord)> + Clone,
) -> Log {
    // An audit log with no client of either side has admin sessions, which are the MySQL side's.
    if first.is_side_shown || first.log.is_audit {
        return first.log;
    }
    let shown =
        folder.filter(|(_, other)| other.is_side_shown).map(|(base, other)| (base, other.log));
    if let Some((_, log)) = shown.clone().find(|(own, log)| *own == base && !log.is_audit) {
        return log;
    }
    // The side that has its audit log here, and no events log.
    let has = |side, is_audit| shown.clone().any(|(_, log)| log == Log { side, is_audit });
    let lacks = |side| has(side, true) && !has(side, false);
    match (lacks(Side::MySql), lacks(Side::Postgres)) {
        (true, false) => Log { side: Side::MySql, is_audit: false },
        (false, true) => Log { side: Side::Postgres, is_audit: false },
        _ => first.log,
    }
}
