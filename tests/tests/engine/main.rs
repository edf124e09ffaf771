//! The engine on a real MySQL and a real Redis, which `rig` finds or starts.

#![allow(clippy::unwrap_used)]

mod api;
mod audit;
mod cancelling;
mod claiming;
mod commands;
mod cutover;
mod docs;
mod faults;
mod housekeeping;
mod neighbours;
mod pods;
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
