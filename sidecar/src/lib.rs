//! Finds which business process holds ProxySQL's connections.

mod budget;
mod compare;
mod error;
mod export;
mod page;
mod render;
mod summary;
mod text_file;
mod time;

/// Runs the command line.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(2)
}
