//! `holdtime capture`.

use std::path::PathBuf;
use std::time::Duration;

use holdtime_core::parse;
use holdtime_core::sql::check_tag_key;

use super::admin::{BackendArgs, LoginArgs};
use super::report::ViewArgs;
use super::units::interval;
use crate::admin::Consent;
use crate::capture::{self, Plan};
use crate::error::Error;
use crate::input::{Input, Options};
use crate::live::TextReader;

#[derive(clap::Args)]
#[command(after_help = "\
This turns the proxy's memory buffer on by changing three of its variables. They are \
put back at the end, and nothing is saved to the proxy's disk.

Examples:
  holdtime capture --admin 127.0.0.1:6032 --for 30s --output incident
  holdtime capture --admin proxy-1:6032 --backend-user holdtime --for 2m --output incident
  holdtime explain checkout_completion incident")]
pub(super) struct Args {
    /// How long to record. Ctrl-C ends it early
    #[arg(long = "for", value_name = "TIME", default_value = "30s", value_parser = interval)]
    length: Duration,

    /// A new or empty folder. Every command that reads logs takes it
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,

    /// Change nothing on the proxy, and record no statements. Shares of hold time are then sampled
    #[arg(long)]
    snapshots_only: bool,

    /// Turn the buffer on even though ProxySQL Cluster will copy the change to other proxies
    #[arg(long)]
    cluster: bool,

    /// Drain a buffer that is already on, even if another reader has used it
    #[arg(long)]
    take_buffer: bool,

    /// The comment key that holds the tag, as for `holdtime report`. The folder keeps it
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = check_tag_key)]
    tag_key: Vec<String>,

    #[command(flatten)]
    view: ViewArgs,

    /// ProxySQL's admin interface: HOST:PORT (6032 if there is no port), or the path of a socket
    #[arg(long, value_name = "ADDR", help_heading = "Admin interface")]
    admin: String,

    #[command(flatten)]
    login: LoginArgs,

    #[command(flatten)]
    backend: BackendArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let (wanted, tag_keys) =
        (args.view.wanted(), Some(args.tag_key).filter(|keys| !keys.is_empty()));
    let restored = capture::record(Plan {
        target: args.login.target(&args.admin)?,
        account: args.backend.account()?,
        reader: TextReader::new(tag_keys.as_deref(), wanted.literals),
        length: args.length,
        folder: args.output.clone(),
        consent: Consent { cluster: args.cluster, take_buffer: args.take_buffer },
        is_snapshots_only: args.snapshots_only,
    })?;
    let (by, details, literals) = (wanted.by, wanted.has_single_holds(), wanted.literals);
    let parse = parse::Options { tag_keys, by, details, literals, ..parse::Options::default() };
    let options = Options { parse, ..Options::default() };
    let shown =
        Input::open(&[args.output], &options).and_then(|input| args.view.show(input, &options));
    restored.and(shown)
}
