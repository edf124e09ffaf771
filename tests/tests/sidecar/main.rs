//! The `holdtime` binary, run as a user would, on the captures of a real ProxySQL.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod accuracy;
mod bad_input;
mod capture;
mod command;
mod formats;
mod inputs;
mod options;
mod run;
