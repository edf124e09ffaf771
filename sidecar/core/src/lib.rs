//! holdtime's model of when ProxySQL holds a backend connection, for whom, and why.
//!
//! There is no I/O here, no clock and no text layout. Each stage takes values and returns values,
//! and knows nothing of the stages after it:
//!
//! | module | takes | gives |
//! |---|---|---|
//! | [`parse`], [`sql`] | a record of a log, or a row of the process list | an [`event::Event`] |
//! | `order` | events as they were written | the same in order of time |
//! | `replay`, [`dialect`] | those events | segments of holds, with each first statement whole |
//! | `waits` | those segments | the same, with waiting for the pool taken out, and `unseen` time |
//! | `locks` | those segments | who blocked whom |
//! | [`bucket`] | the stream of [`hold`]s | sums that merge |
//! | [`profile`] | the stream of holds | the statements, gaps, pins and holds behind those sums |
//! | [`findings`] | a bucket and its profile | what to fix, and what that would free |
//! | [`quality`] | a bucket | one verdict on its evidence |
//!
//! [`pipeline`] joins the stages from `order` to `locks`, for one side of one proxy.

pub mod bucket;
pub mod dialect;
pub mod event;
pub mod evidence;
pub mod findings;
mod hash;
pub mod hold;
mod lengths;
mod locks;
mod order;
pub mod parse;
mod peaks;
pub mod pipeline;
pub mod pool;
pub mod profile;
pub mod quality;
mod replay;
pub mod saved;
pub mod settings;
pub mod sql;
pub mod tag;
pub mod time;
mod waits;

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(6033),
        failure_persistence: None,
        ..Default::default()
    }
}
