//! The model on made-up logs, for what the captures of a real proxy do not cover.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod clocks;
mod locks;
mod log;
mod properties;
mod sessions;
mod snapshots;
mod tag_cap;
mod waiting;
