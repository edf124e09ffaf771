//! The command line, and one module for each command.

mod scope;
mod units;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use clap::{Parser, Subcommand};

use crate::error::Error;
use crate::render::text::printable;

/// Bad usage or unusable input. clap exits with it too.
const UNUSABLE: u8 = 2;

/// Finds which business process holds ProxySQL's MySQL connections, from its query logs
#[derive(Parser)]
#[command(name = "holdtime", bin_name = "holdtime", version, max_term_width = 100)]
#[command(after_help = "Examples:
  holdtime demo
  holdtime report /var/lib/proxysql --pool-size 200
  holdtime explain checkout_completion /var/lib/proxysql --since 10m
  holdtime run --log /var/lib/proxysql --pool-size 200

Exits with 0 when done, 1 if a budget or a check failed, and 2 on bad usage or unusable input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

/// Runs the `holdtime` command with the process's arguments, and gives its exit status.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let logs_json = false;
    let result: Result<(), Error> = match command {};
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(Error::Write(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(Error::CheckFailed) => ExitCode::FAILURE,
        Err(error) if logs_json => {
            tracing::error!("{error}");
            ExitCode::from(UNUSABLE)
        }
        Err(error) => {
            let style = AnsiColor::Red.on_default().bold();
            let lines: Vec<String> = error.to_string().lines().map(printable).collect();
            let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {}", lines.join("\n"));
            ExitCode::from(UNUSABLE)
        }
    }
}
