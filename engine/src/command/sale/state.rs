//! What a running sale consists of.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::args::Args;
use super::shop::Shop;
use super::tally::Tally;
use crate::inventory::Inventory;
use crate::tagging::Pool;

/// What all visits share.
pub(super) struct Sale {
    pub(super) args: Args,
    pub(super) shop: Shop,
    /// The neighbours' connections, if there are neighbours.
    pub(super) pool: Option<Pool>,
    /// An engine on `--database-url`, if that has the schema.
    pub(super) auditor: Option<Inventory>,
    pub(super) tally: Mutex<Tally>,
}

impl Sale {
    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
