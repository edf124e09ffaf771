//! Tags every sqlx statement with its business process, and reserves inventory on MySQL 8.
//!
//! | module | cargo feature | what it is |
//! |---|---|---|
//! | [`tagging`] | none | a pool and a transaction whose statements all carry `/* conn_tag:… */` |
//! | `inventory` | `inventory` | stock and reservations, built on it |
//! | `cutover` | `inventory`; `redis` for that store | moving from a legacy store under load |
//! | the `holdtime-engine` command | `service` (default) | `migrate`, `serve`, `audit`, `cutover` and `sale` |
//!
//! For tagging alone, turn the default features off. The `tls` feature adds rustls.
//!
//! Metrics go to the [`metrics`] recorder that the application installs, and spans to its
//! [`tracing`] subscriber.

#[cfg(feature = "service")]
mod command;
#[cfg(feature = "inventory")]
pub mod cutover;
#[cfg(feature = "inventory")]
pub mod inventory;
mod last_time;
#[cfg(feature = "service")]
mod service;
pub mod tagging;
#[cfg(feature = "inventory")]
mod telemetry;

#[cfg(feature = "service")]
#[doc(hidden)]
pub use command::main;
/// The version of sqlx that the pool is an executor for.
pub use sqlx;

/// Property tests try the same cases on every run.
#[cfg(all(test, feature = "inventory"))]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(3306);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
