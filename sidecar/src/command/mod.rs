//! The command line, and one module for each command.

mod admin;
mod capture;
mod check;
mod demo;
mod diff;
mod doctor;
mod explain;
mod export;
mod file;
mod layers;
mod manual;
mod report;
mod run;
mod scope;
mod serving;
mod source;
mod state;
mod top;
mod units;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::run::LogFormat;
use crate::error::Error;
use crate::render::text::printable;

/// Bad usage or unusable input. clap exits with it too.
const UNUSABLE: u8 = 2;

/// Finds which business process holds ProxySQL's backend connections
#[derive(Parser)]
#[command(name = "holdtime", bin_name = "holdtime", version, max_term_width = 100)]
#[command(after_help = "Examples:
  holdtime demo
  holdtime top --admin proxy-1:6032 --admin-user stats
  holdtime capture --admin 127.0.0.1:6032 --for 30s --output incident
  holdtime explain checkout_completion incident
  holdtime report /var/lib/proxysql --since 10m

Exits with 0 when done, 1 if a budget or a check failed, and 2 on bad usage or unusable input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch who holds connections now: ask the proxy itself, a running sidecar or a log
    Top(top::Args),
    /// Record an incident from the proxy's memory, with no log file, and print its report
    Capture(capture::Args),
    /// Follow a proxy, keep its history, and serve Prometheus metrics and a web page
    Run(run::Args),
    /// Check a proxy's set-up, and print the statements that fix it
    Doctor(doctor::Args),
    /// Rank tags by the time that they held backend connections, and say what to fix
    Report(report::Args),
    /// Show where one tag's hold time goes: its gaps, its transactions and its worst holds
    Explain(explain::Args),
    /// Compare two logs or saved reports, per hold and in total
    Diff(diff::Args),
    /// Fail if a tag holds more than its budget allows
    Check(check::Args),
    /// Write one row per hold, as Parquet or JSON Lines
    Export(export::Args),
    /// Print the report, or serve the web page, for a bundled capture of a real ProxySQL running out of connections
    Demo(demo::Args),
    #[command(flatten)]
    Manual(manual::Command),
}

/// Runs the `holdtime` command with the process's arguments, and gives its exit status.
pub(crate) fn main() -> ExitCode {
    let command = layers::with_defaults(Cli::command()).map(|cli| {
        Cli::from_arg_matches(&cli.get_matches()).unwrap_or_else(|error| error.exit()).command
    });
    let logs_json =
        matches!(&command, Ok(Command::Run(args)) if args.log_format == LogFormat::Json);
    let result = command.and_then(|command| match command {
        Command::Run(args) => run::run(args),
        Command::Top(args) => top::run(args),
        Command::Capture(args) => capture::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Report(args) => report::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Check(args) => check::run(args),
        Command::Export(args) => export::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Manual(command) => manual::run(command, Cli::command()),
    });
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
