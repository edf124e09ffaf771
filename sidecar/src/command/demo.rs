//! `holdtime demo`.

use holdtime_core::parse;
use holdtime_core::settings::ProxySettings;

use super::report::ViewArgs;
use crate::error::Error;
use crate::input::{Input, Options};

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
pub(super) struct Args {
    #[command(flatten)]
    view: ViewArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let settings = ProxySettings::parse(SETTINGS)
        .map_err(|cause| Error::Settings { path: "demo".into(), cause })?;
    let wanted = args.view.wanted();
    let (by, details, literals) = (wanted.by, wanted.has_single_holds(), wanted.literals);
    let parse = parse::Options { by, details, literals, ..parse::Options::default() };
    let options = Options { settings: Some(settings), parse, ..Options::default() };
    args.view.show(Input::of_streams(LOGS, &options)?, &options)
}
