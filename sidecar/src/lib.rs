//! Finds which business process holds ProxySQL's MySQL connections, from its query logs.
//!
//! This crate is the `holdtime` command. Its interface is the command line, its JSON formats and
//! the metrics; the only item here is [`main`].
//!
//! # Map
//!
//! Data flows one way, and `report` and `run` share all of it:
//!
//! | module | takes | gives |
//! |---|---|---|
//! | `source` | paths | each log's bytes, merged by time |
//! | `decode` | bytes | borrowed records, and the damage between them |
//! | `sql` | statement text | its tag, and what it does to a connection |
//! | `hold` | statements and disconnects | holds, by one state machine per session and hostgroup |
//! | `wait` | the first statement of each hold | how much of it was waiting for the pool |
//! | `totals` | charges | sums per tag and pool |
//! | `study` | the same charges, with their statements | gaps, transaction shapes, worst holds, use over time |
//! | `advice` | totals and the study | findings, hints, who held a full pool |
//! | `output` | all three | each command's result in each format, the web page, the metrics |
//!
//! `analysis` joins the stages from `sql` to `study`. From `decode` to `advice` there is no I/O
//! and no clock: time is an argument.
//!
//! Around that flow:
//!
//! | module | does |
//! |---|---|
//! | `command` | reads the options of each command |
//! | `settings` | reads ProxySQL's settings, which the hold model goes by |
//! | `daemon` | is `run`: the loop that follows the logs, and the HTTP server |
//! | `state` | keeps its checkpoints |
//! | `admin` | reads ProxySQL's admin interface |
//! | `doctor` | checks a set-up |
//! | `compare`, `budget`, `export` | are `diff`, `check` and `export` |
//! | `watch` | is `top`: its sources and its screen |

mod admin;
mod advice;
mod analysis;
mod budget;
mod command;
mod compare;
mod daemon;
mod decode;
mod doctor;
mod error;
mod export;
mod hash;
mod hold;
mod output;
mod settings;
mod source;
mod sql;
mod state;
mod study;
mod time;
mod totals;
mod wait;
mod watch;

pub use command::main;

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
