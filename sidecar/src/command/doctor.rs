//! `holdtime doctor`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use holdtime_core::settings;

use super::admin::{AdminArgs, BackendArgs};
use super::file::read_text;
use super::scope::ModelArgs;
use super::state::StateArgs;
use super::units::length;
use crate::doctor::{self, Status, Subject};
use crate::error::Error;

#[derive(clap::Args)]
#[command(after_help = format!("{}

Examples:
  holdtime doctor --admin 127.0.0.1:6032 --admin-password-file password.txt --backend-user holdtime
  holdtime doctor --log /var/lib/proxysql --settings /etc/proxysql.cnf
  holdtime doctor --log /var/lib/proxysql --admin 127.0.0.1:6032 --admin-password-file password.txt
  holdtime doctor --config /etc/holdtime/holdtime.toml", super::layers::HELP))]
pub(super) struct Args {
    /// The folder of one proxy's logs, or a log's file or base name. Repeat it for the audit log
    #[arg(long, value_name = "PATH")]
    log: Vec<PathBuf>,

    /// How long to compare the log with the admin interface. 0s skips that check
    #[arg(long, value_name = "TIME", default_value = "8s", value_parser = watch)]
    watch: Duration,

    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// A TOML file of options, such as that of `holdtime run`
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    state: StateArgs,

    #[command(flatten)]
    admin: AdminArgs,

    #[command(flatten)]
    backend: BackendArgs,

    #[command(flatten)]
    model: ModelArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    // clap would not count those that come from the environment or a file.
    let admin = args.admin.target()?;
    if args.log.is_empty() && admin.is_none() && args.model.settings.is_none() {
        return Err(Error::Usage("doctor needs --admin, --log or --settings".into()));
    }
    let options = args.model.options(false, false)?;
    let settings = args.model.settings.as_deref().and_then(|path| read_text(path).ok());
    let subject = Subject {
        logs: args.log,
        options,
        settings: settings.and_then(|text| settings::document(&text).ok()),
        admin,
        account: args.backend.account()?,
        watch: args.watch,
        retention: args.state.retention()?,
        state_dir: args.state.state_dir,
    };
    let watches = subject.admin.is_some() && !subject.logs.is_empty() && !args.watch.is_zero();
    if watches && std::io::stderr().is_terminal() {
        let _ = writeln!(std::io::stderr(), "watching the proxy for {:?}…", args.watch);
    }
    let findings = doctor::examine(subject)?;
    let printed = doctor::print(&findings, args.format == Format::Json, &mut anstream::stdout());
    match findings.iter().any(|finding| finding.status == Status::Failed) {
        true => Err(Error::CheckFailed),
        false => printed.map_err(Error::Write),
    }
}

/// The drift is a mean over at most a minute.
fn watch(text: &str) -> Result<Duration, &'static str> {
    Some(length(text)?).filter(|watch| watch.as_secs() <= 60).ok_or("expected at most 60s")
}
