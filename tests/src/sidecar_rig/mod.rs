//! Captures, made-up logs, a real ProxySQL, and short ways to run `holdtime` on them.

pub mod capture;
pub mod command;
pub mod log_file;
pub mod proxy;
pub mod sidecar;
pub mod traffic;
