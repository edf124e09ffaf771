//! `holdtime demo`.

use super::report::{ViewArgs, print};
use super::run::{LogFormat, start_logging};
use super::serving::ServingArgs;
use crate::analysis::{Analysis, Options};
use crate::error::Error;
use crate::settings::Settings;
use crate::study::{Purpose, Watched};
use crate::{daemon, source};

/// Twenty seconds of a flash sale on ProxySQL 3.0 with a pool of six, as the proxy wrote them.
const LOGS: [(&str, &[u8]); 2] = [
    ("queries.log.00000001", include_bytes!("../../demo/queries.log.00000001.zst")),
    ("audit.log.00000001", include_bytes!("../../demo/audit.log.00000001.zst")),
];
const SETTINGS: &str = include_str!("../../demo/settings.json");

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdtime demo
  holdtime demo --format html > demo.html
  holdtime demo --serve")]
#[command(mut_arg("listen", |arg| arg.requires("serve")))]
#[command(mut_arg("token_file", |arg| arg.requires("serve")))]
pub(super) struct Args {
    #[command(flatten)]
    view: ViewArgs,

    /// Play the capture over and over into the web page, the metrics and `holdtime top`
    #[arg(long, conflicts_with_all = ["format", "top"])]
    serve: bool,

    #[command(flatten)]
    serving: ServingArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let settings = Settings::parse(SETTINGS)
        .map_err(|cause| Error::Settings { path: "demo".into(), cause })?;
    let live = || args.view.literals.plan(Purpose::Live(Watched::default()));
    let study = if args.serve { live() } else { args.view.plan() };
    let mut analysis =
        Analysis::new(Options { settings, study, by: args.view.by, ..Options::default() });
    let logs = source::open_streams(LOGS, &mut analysis)?;
    if !args.serve {
        return print(logs, analysis, &args.view);
    }
    start_logging(LogFormat::Text);
    let steps = logs.into_steps(&mut analysis);
    daemon::replay(args.serving.door()?, analysis, steps)
}
