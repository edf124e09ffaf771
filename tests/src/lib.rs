//! What the tests and benchmarks share. It also compiles the manual's Rust examples.

#![allow(missing_docs, clippy::new_without_default, reason = "only tests use it")]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

pub mod engine_rig;
pub mod sidecar_rig;

use std::path::PathBuf;

/// Such as `target/debug`. Tests and benchmarks run from `deps` in it.
fn built() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
}

fn program(name: &str) -> PathBuf {
    built().join(format!("{name}-under-test"))
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tagging.md")]
struct Tagging;

#[cfg(doctest)]
#[doc = include_str!("../../docs/reservations.md")]
struct Reservations;

#[cfg(doctest)]
#[doc = include_str!("../../docs/cutover.md")]
struct Cutover;

#[cfg(doctest)]
#[doc = include_str!("../stored/rust-examples-1.md")]
struct Released;
