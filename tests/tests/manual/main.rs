//! The manual, the help, the man pages and the completions, against the two commands.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod commands;
mod generated;
mod help;
mod links;
mod metrics;
mod pages;
mod reference;

use holdtime_tests::sidecar_rig as rig;
