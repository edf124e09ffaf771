//! `holdtime run`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::admin::{AdminArgs, BackendArgs};
use super::scope::{LiteralArgs, ModelArgs};
use super::serving::ServingArgs;
use super::state::StateArgs;
use super::units::interval;
use crate::budget::Budget;
use crate::error::Error;
use crate::live::{BufferUse, Sources, TextReader};
use crate::run::{self, Config, DEFAULT_MAX_TAGS};

/// Between snapshots. With no log they may be all that there is.
const WITH_LOGS: Duration = Duration::from_secs(5);
const WITHOUT_LOGS: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = format!("{}

Examples:
  holdtime run --admin 127.0.0.1:6032 --admin-password-file /run/secrets/proxysql \\
      --state-dir /var/lib/holdtime
  holdtime run --log /var/lib/proxysql --state-dir /var/lib/holdtime --retain-size 20GB", super::layers::HELP))]
pub(super) struct Args {
    /// The folder of one proxy's logs, or a log's file or base name. Repeat it for the audit log.
    /// Without it, statements come from the proxy's memory buffer, or hold time is sampled
    #[arg(long, value_name = "PATH")]
    log: Vec<PathBuf>,

    #[command(flatten)]
    serving: ServingArgs,

    /// A TOML file of limits, as for `holdtime check`, to export as metrics
    #[arg(long, value_name = "FILE")]
    budget: Option<PathBuf>,

    #[command(flatten)]
    literals: LiteralArgs,

    /// If there is no checkpoint, read the logs from their start and not from their end
    #[arg(long)]
    from_start: bool,

    /// How many tags have series of their own; lighter ones share "(over cap)"
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_TAGS, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_tags: u32,

    /// How to write the sidecar's own messages to standard error
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,

    /// A TOML file of options
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    state: StateArgs,

    /// How often to write a checkpoint
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = interval)]
    checkpoint_interval: Duration,

    #[command(flatten)]
    admin: AdminArgs,

    /// How often to read the proxy's process list [default: 5s with --log, and otherwise 1s]
    #[arg(long, value_name = "TIME", value_parser = interval)]
    admin_interval: Option<Duration>,

    #[command(flatten)]
    backend: BackendArgs,

    #[command(flatten)]
    model: ModelArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    /// One object on each line
    Json,
}

pub(super) fn start_logging(format: LogFormat) {
    // A closed standard error is no reason to stop.
    let messages = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => messages.init(),
        LogFormat::Json => messages.json().flatten_event(true).init(),
    }
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    start_logging(args.log_format);
    let (target, account) = (args.admin.target()?, args.backend.account()?);
    let name = match (args.log.first(), &target) {
        (_, None) if account.is_some() => {
            return Err(Error::Usage("--backend-user needs --admin".into()));
        }
        (Some(path), _) => path.display().to_string(),
        (None, Some(target)) => target.to_string(),
        (None, None) => return Err(Error::Usage("give --admin, --log or both".into())),
    };
    let options = args.model.options(true, args.literals.literals)?;
    let (buffer, interval) = match args.log.is_empty() {
        true => (BufferUse::IfOn, WITHOUT_LOGS),
        false => (BufferUse::HasLogs, WITH_LOGS),
    };
    let reader = TextReader::new(options.parse.tag_keys.as_deref(), args.literals.literals);
    let interval = args.admin_interval.unwrap_or(interval);
    let config = Config {
        name,
        logs: args.log,
        from_start: args.from_start,
        admin: target.map(|target| Sources { target, account, reader, interval, buffer }),
        demo: None,
        options,
        max_tags: args.max_tags as usize,
        budget: args.budget.as_deref().map(Budget::read).transpose()?,
        retention: args.state.retention()?,
        state_dir: args.state.state_dir,
        checkpoint_interval: args.checkpoint_interval,
    };
    run::run(args.serving.access()?, config)
}
