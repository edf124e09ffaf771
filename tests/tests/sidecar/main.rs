//! The `holdtime` binary, run as a user would, on the captures of a real ProxySQL.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod accuracy;
mod bad_input;
mod bounds;
mod chains;
mod check;
mod diff;
mod doctor;
mod explain;
mod export;
mod findings;
mod formats;
mod history;
mod incidents;
mod inputs;
mod layers;
mod model;
mod options;
mod profile;
mod run;
mod sale;
mod savings;
mod scripted;
mod serving;
mod state;
mod terminal;
mod top;

use holdtime_tests::sidecar_rig::{self as rig, capture, command};
