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

/// Each hold makes and frees a few small blocks. With glibc's allocator that took a sixth of the
/// time of `run`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command line.
pub fn main() -> std::process::ExitCode {
    // In milliseconds. By default freed memory is kept for a second, which adds up to half to the peak.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    command::main()
}
