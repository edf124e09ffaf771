//! What the sidecar's tests, the tests on a live proxy and its benchmarks share.

#![allow(dead_code, reason = "each uses a part of it")]

pub mod log_file;
pub mod sidecar;
pub mod traffic;
