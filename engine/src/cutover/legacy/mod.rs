//! Reservations on a legacy store, by the rules of `model`: look, decide, and write if the look
//! still holds. Counters change by differences, so buyers of one item seldom have to look again.

mod draft;
mod format;
mod reservations;
mod restock;

use std::sync::Arc;
use std::time::Duration;

use super::legacy_store::LegacyStore;
use super::switch::Switch;
use crate::inventory::Error;

/// Each lost race is someone else's progress, so only a store that is damaged comes near this.
const MAX_LOOKS: usize = 200;

#[derive(Clone)]
pub(super) struct Legacy {
    pub(super) store: Arc<dyn LegacyStore>,
    pub(super) retention: Duration,
    /// For a buyer's request, the switch that the process goes by. A copy or a repair has none.
    deciding_under: Option<Switch>,
}

/// Whether a copy of a reservation may take a counter below zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overdraw {
    /// A follower must know of all that was sold.
    Allowed,
    Refused,
}

impl Legacy {
    pub(super) fn new(store: Arc<dyn LegacyStore>, retention: Duration) -> Self {
        Self { store, retention, deciding_under: None }
    }

    pub(super) fn deciding_under(&self, switch: Switch) -> Self {
        Self { deciding_under: Some(switch), ..self.clone() }
    }
}

fn kept_changing() -> Error {
    Error::unavailable("the legacy store refused each attempt")
}
