//! The engine on a real MySQL, which `rig` finds or starts.

#![allow(clippy::unwrap_used)]

mod api;
mod audit;
mod cancelling;
mod claiming;
mod commands;
mod docs;
mod faults;
mod housekeeping;
mod neighbours;
mod races;
mod reserving;
mod rig;
mod sale;
mod serving;
mod statements;
mod stock;
mod stored;
mod tagging;
mod workload;
