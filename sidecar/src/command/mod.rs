//! The command line, and one module for each command.

mod demo;
mod model;
mod report;
mod run;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use clap::{Parser, Subcommand};

use crate::error::Error;
use crate::output::printable;

/// Bad usage or unusable input. clap exits with it too.
const UNUSABLE: u8 = 2;

/// Finds which business process holds ProxySQL's MySQL connections, from its query logs
#[derive(Parser)]
#[command(name = "holdtime", bin_name = "holdtime", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Rank tags by the time that they held backend connections
    Report(report::Args),
    /// Follow the logs and serve Prometheus metrics
    Run(run::Args),
    /// Print the report for a bundled capture of a real ProxySQL running out of connections
    Demo(demo::Args),
}

/// Runs the `holdtime` command with the process's arguments, and gives its exit status.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Report(args) => report::run(args),
        Command::Run(args) => run::run(args),
        Command::Demo(args) => demo::run(args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(Error::Write(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            let style = AnsiColor::Red.on_default().bold();
            let lines: Vec<String> = error.to_string().lines().map(printable).collect();
            let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {}", lines.join("\n"));
            ExitCode::from(UNUSABLE)
        }
    }
}
