//! `holdtime top`.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use super::admin::{BackendArgs, LoginArgs};
use super::scope::{LiteralArgs, ModelArgs};
use super::serving::{DEFAULT_ADDRESS, TokenArgs};
use super::units::interval;
use crate::error::Error;
use crate::history::{self, Sources};
use crate::input::Options;
use crate::live::TextReader;
use crate::remote;
use crate::render::top::{Top, layout};
use crate::render::{self, WIDTH};
use crate::time::Moment;
use crate::top::{self, Feed, LiveLog, Proxies, Sidecars};

const USUAL_ROWS: usize = 10;
const PAST: &str = "running: holds that were in a statement. mean 10s is of the seconds before.";

#[derive(clap::Args)]
#[command(after_help = "\
Keys: space pauses, so that a line can be copied; the arrows scroll the holds; q quits.

Examples:
  holdtime top --admin proxy-1:6032 --admin-user watcher --backend-user holdtime
  holdtime top --admin proxy-1:6032 --admin proxy-2:6032 --admin-user stats --format json
  holdtime top
  holdtime top http://proxy-3:9733 http://proxy-4:9733 --token-file token.txt
  holdtime top /var/lib/proxysql --settings /etc/proxysql.cnf
  holdtime top incident-logs/ --at 2026-11-27T09:30:12Z")]
pub(super) struct Args {
    /// The URLs of sidecars, or one proxy's logs. With --at, also state folders [default:
    /// http://127.0.0.1:9733]
    #[arg(value_name = "URL|PATH")]
    sources: Vec<PathBuf>,

    /// Print once and exit. This is the default when the output is not a terminal
    #[arg(long)]
    once: bool,

    /// How to print. JSON is printed once
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// How many tags and holds to print with --once [default: 10, or all with --admin]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,

    /// How often to refresh the screen
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    interval: Duration,

    #[command(flatten)]
    token: TokenArgs,

    #[command(flatten)]
    literals: LiteralArgs,

    /// ProxySQL's admin interface: HOST:PORT or the path of a socket. Repeat it for several
    /// proxies. If logs are given too, it only supplies their settings
    #[arg(long, value_name = "ADDR", value_delimiter = ',', help_heading = "Admin interface")]
    #[arg(conflicts_with_all = ["settings"])]
    admin: Vec<String>,

    #[command(flatten)]
    login: LoginArgs,

    #[command(flatten)]
    backend: BackendArgs,

    #[command(flatten)]
    log: LogArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With logs")]
struct LogArgs {
    /// Print who held connections at this time, written as for `holdtime report --since`
    #[arg(long, value_name = "TIME")]
    at: Option<Moment>,

    /// Read all of a live log, and not only its last 64 MiB
    #[arg(long)]
    from_start: bool,

    #[command(flatten)]
    model: ModelArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let mut options = args.log.model.options(true, args.literals.literals)?;
    let LogArgs { at, from_start, .. } = args.log;
    if args.sources.is_empty() && !args.admin.is_empty() {
        return args.watch(&mut args.proxies(&options)?);
    } else if args.backend.account()?.is_some() {
        return Err(Error::Usage("--backend-user needs --admin, and no other source".into()));
    }
    let sources =
        if args.sources.is_empty() { &[DEFAULT_ADDRESS.into()] } else { &args.sources[..] };
    if sources.iter().any(|path| history::is_source(path)) {
        return args.ask_sidecars(sources);
    }
    if let Some(address) = args.admin.first() {
        options.settings = Some(args.login.settings(address)?);
    }
    match at.is_none().then(|| LiveLog::open(sources, from_start, &options)).flatten() {
        Some(mut log) => args.watch(&mut log),
        None => args.print(
            &top::of_logs(sources, at, &options)?,
            "in the log; --at shows another time",
            PAST,
        ),
    }
}

impl Args {
    fn ask_sidecars(&self, sources: &[PathBuf]) -> Result<(), Error> {
        if self.log.from_start
            || self.log.model.is_given()
            || self.literals.literals
            || !self.admin.is_empty()
        {
            return Err(Error::Usage(
                "--from-start, --literals, --admin and the model's options are for logs; a sidecar goes by its own".into(),
            ));
        }
        let token = self.token.token()?;
        if let Some(at) = self.log.at {
            let top = top::of_history(&mut Sources::open(sources, token.as_ref())?, at)?;
            return self.print(&top, "in the history", PAST);
        }
        let urls = sources.iter().map(|it| remote::url(it)).collect::<Option<Vec<_>>>();
        let urls = urls.ok_or(Error::Usage(
            "a state folder needs --at, and logs cannot be read with a sidecar".into(),
        ))?;
        self.watch(&mut Sidecars::new(&urls, token.as_ref())?)
    }

    fn proxies(&self, options: &Options) -> Result<Proxies, Error> {
        if self.log.at.is_some() || self.log.from_start || !options.pool_sizes.is_empty() {
            return Err(Error::Usage("--at, --from-start and --pool-size are for logs".into()));
        }
        let mut targets =
            self.admin.iter().map(|it| self.login.target(it)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = std::collections::BTreeSet::new();
        targets.retain(|target| seen.insert(target.to_string()));
        let reader = TextReader::new(options.parse.tag_keys.as_deref(), self.literals.literals);
        Proxies::new(targets, self.backend.account()?, reader)
    }

    fn watch(&self, feed: &mut dyn Feed) -> Result<(), Error> {
        if !self.once && self.format == Format::Table && io::stdout().is_terminal() {
            return top::show(feed, self.interval);
        }
        self.print(&feed.look()?, &feed.describe(), feed.legend())
    }

    fn print(&self, top: &Top, source: &str, legend: &str) -> Result<(), Error> {
        let usual =
            if self.sources.is_empty() && !self.admin.is_empty() { usize::MAX } else { USUAL_ROWS };
        render::print(|out| match self.format {
            Format::Json => writeln!(out, "{}", render::text::json(top)?),
            Format::Table => {
                let document = layout::document(
                    top,
                    (source, legend),
                    self.top.map_or(usual, NonZeroUsize::get),
                    WIDTH,
                );
                render::write_terminal(&document, WIDTH, out)
            }
        })
    }
}
