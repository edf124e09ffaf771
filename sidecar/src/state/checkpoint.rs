//! What the files `checkpoint` and `served` have. Times are microseconds.

use holdtime_core::dialect::Side;
use holdtime_core::saved;
use holdtime_core::time::Micros;
use holdtime_log::Places;
use serde::{Deserialize, Serialize};

use crate::metrics::{Counters, Served};

/// The counters together with the place in each log that they have reached, so that going on from
/// here counts nothing twice and misses nothing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checkpoint {
    /// When the counters began at zero.
    pub origin: Micros,
    pub counters: Counters,
    /// The sessions and their open holds.
    pub sides: Vec<(Side, saved::Replay)>,
    /// `None` with no `--log`.
    pub places: Option<Places>,
    /// What the admin interface last gave as its settings, in the JSON of `--settings`.
    pub admin_settings: Option<String>,
    /// The files that the history's journal must have, to be as far as the counters.
    pub journal: Vec<JournalFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JournalFile {
    pub number: u64,
    pub parquet: Vec<u8>,
}

/// Borrowed for writing, and owned when read.
#[derive(Serialize, Deserialize)]
pub(super) struct ServedFile<S = Served> {
    /// It belongs only to checkpoints with the same.
    pub origin: Micros,
    pub served: S,
}
