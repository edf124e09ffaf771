//! `holdtime demo`.

use holdtime_core::parse;
use holdtime_core::settings::ProxySettings;

use super::report::ViewArgs;
use super::run::{LogFormat, start_logging};
use super::serving::ServingArgs;
use crate::error::Error;
use crate::input::{Input, Options};
use crate::run::{self, Config, DEFAULT_MAX_TAGS, Demo};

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
    let settings = ProxySettings::parse(SETTINGS)
        .map_err(|cause| Error::Settings { path: "demo".into(), cause })?;
    let wanted = args.view.wanted();
    let (by, details, literals) =
        (wanted.by, args.serve || wanted.has_single_holds(), wanted.literals);
    let parse = parse::Options { by, details, literals, ..parse::Options::default() };
    let options = Options { settings: Some(settings), parse, ..Options::default() };
    if args.serve {
        start_logging(LogFormat::Text);
        let (demo, max_tags) = (Some(Demo::new(LOGS)?), DEFAULT_MAX_TAGS as usize);
        let config = Config { name: "demo".into(), demo, options, max_tags, ..Config::default() };
        return run::run(args.serving.access()?, config);
    }
    args.view.show(Input::of_streams(LOGS, &options)?, &options)
}
