//! The command line, and one module for each command.

mod audit;
mod database;
mod manual;
mod sale;
mod serve;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::database::Database;

/// Bad usage, or a database that cannot be used. clap exits with it too.
const UNUSABLE: u8 = 2;

/// Reserves inventory on MySQL 8
#[derive(Parser)]
#[command(name = "holdtime-engine", bin_name = "holdtime-engine", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create the tables, or bring them up to date
    Migrate(Database),
    /// Serve the JSON API and metrics, and run the replenisher and the sweeper
    Serve(serve::Args),
    /// Check the invariant and the ledger, and exit 1 on a breach
    Audit(audit::Args),
    /// Run a flash sale against a database, and sum it up
    Sale(sale::Args),
    #[command(flatten)]
    Manual(manual::Command),
}

/// Runs the `holdtime-engine` command with the process's arguments, and gives its exit status.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let result = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime.block_on(run(command)),
        Err(error) => Err(format!("cannot start: {error}")),
    };
    result.unwrap_or_else(|message| {
        let _ = writeln!(io::stderr(), "error: {}", message.replace(char::is_control, " "));
        ExitCode::from(UNUSABLE)
    })
}

async fn run(command: Command) -> Result<ExitCode, String> {
    match command {
        Command::Migrate(database) => {
            database.migrate().await?;
            print("The schema is up to date.\n")?;
        }
        Command::Serve(args) => serve::run(args).await?,
        Command::Audit(args) => return audit::run(args).await,
        Command::Sale(args) => return sale::run(args).await,
        Command::Manual(command) => manual::run(command, Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(text: &str) -> Result<(), String> {
    match io::stdout().write_all(text.as_bytes()) {
        // A closed pipe means that the reader has seen enough, as `head` does.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write: {error}"))
        }
        _ => Ok(()),
    }
}
