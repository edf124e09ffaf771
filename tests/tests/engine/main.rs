//! The engine on a real MySQL and a real Redis, which `rig` finds or starts.

#![allow(clippy::unwrap_used)]

mod api;
mod audit;
mod cancelling;
mod changing;
mod claiming;
mod commands;
mod counting;
mod crowds;
mod cutover;
mod docs;
mod faults;
mod fulfilment;
mod housekeeping;
mod listing;
mod neighbours;
mod pods;
mod proxied;
mod races;
mod reserving;
mod sale;
mod serving;
mod statements;
mod stock;
mod stored;
mod tagging;
mod workload;
mod wrapping;

use holdtime_tests::engine_rig as rig;
