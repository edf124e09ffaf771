//! Finds which business process holds ProxySQL's connections.
//!
//! The model is in `holdtime-core`, and log files are read by `holdtime-log`. This crate joins
//! them to the world:
//!
//! | modules | do |
//! |---|---|
//! | `input`, `follow` | read finished logs, and follow growing ones, into the stream of holds |
//! | `admin`, `backend`, `live` | ask the proxy's admin interface and its backends |
//! | `state`, `history` | keep what `run` must not forget |
//! | `summary`, `compare`, `budget` | add holds up, compare two sums, and judge one |
//! | `render`, `export`, `metrics`, `page`, `top` | show them |
//! | `server`, `remote` | answer over HTTP, and ask other sidecars |
//! | `capture`, `doctor`, `run` | the commands that are more than a few calls of the above |
//! | `command` | the command line |

mod admin;
mod backend;
mod budget;
mod capture;
mod command;
mod compare;
mod doctor;
mod error;
mod export;
mod follow;
mod history;
mod input;
mod live;
mod metrics;
mod page;
mod query;
mod remote;
mod render;
mod run;
mod server;
mod settings;
mod state;
mod summary;
mod text_file;
mod time;
mod token;
mod top;

pub use command::main;

/// Each hold makes and frees a few small blocks. With glibc's allocator that took a sixth of the
/// time of `run`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
