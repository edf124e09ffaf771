//! The command line, and one module for each command.

mod audit;
mod console;
mod cutover;
mod database;
mod each;
mod manual;
mod pods;
mod sale;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::console::{UNUSABLE, complain};
use self::database::Databases;
use self::each::{Finding, Format};

/// Reserves inventory on MySQL 8
#[derive(Parser)]
#[command(name = "holdtime-engine", bin_name = "holdtime-engine", version, max_term_width = 100)]
#[command(after_help = "Examples:
  holdtime-engine migrate --database-url mysql://app@db/shop
  holdtime-engine serve --database-url mysql://app@db/shop

Exits with 0 when done, 1 if a check failed, and 2 on bad usage or a store that cannot be used.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create the tables, or bring them up to date
    #[command(
        after_help = "Example:\n  holdtime-engine migrate --database-url mysql://app@db/shop"
    )]
    Migrate(Databases),
    /// Serve the JSON API and metrics, and run the replenisher and the sweeper
    #[command(after_help = "Examples:
  holdtime-engine serve --database-url mysql://app@db/shop
  holdtime-engine serve --pods pods.toml --listen 0.0.0.0:9734 --token-file token")]
    Serve(serve::Args),
    /// Check the invariant and the ledger, and exit 1 on a breach
    #[command(after_help = "Example:\n  holdtime-engine audit --pods pods.toml --format json")]
    Audit(audit::Args),
    /// Move from Redis to MySQL, one mode at a time, and back
    #[command(subcommand)]
    #[command(after_help = "Examples:
  holdtime-engine cutover status --pods pods.toml
  holdtime-engine cutover mode shadow --pods pods.toml --pod eu-1")]
    Cutover(cutover::Command),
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
        complain(&message);
        ExitCode::from(UNUSABLE)
    })
}

async fn run(command: Command) -> Result<ExitCode, String> {
    match command {
        Command::Migrate(databases) => return migrate(databases).await,
        Command::Cutover(command) => return cutover::run(command).await,
        Command::Serve(args) => serve::run(args).await?,
        Command::Audit(args) => return audit::run(args).await,
        Command::Sale(args) => return sale::run(args).await,
        Command::Manual(command) => manual::run(command, Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn migrate(databases: Databases) -> Result<ExitCode, String> {
    each::run(&databases.load(None)?, databases.is_a_file(), Format::Text, |pod| async {
        crate::inventory::migrate(&pod.database_url).await?;
        Ok(Finding { text: "The schema is up to date.".into(), json: ().into(), passed: true })
    })
    .await
}
