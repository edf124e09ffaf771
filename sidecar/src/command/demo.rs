//! `holdtime demo`.

use super::report::{ViewArgs, print};
use crate::analysis::{Analysis, Options};
use crate::error::Error;
use crate::settings::Settings;
use crate::source;

/// Twenty seconds of a flash sale on ProxySQL 3.0 with a pool of six, as the proxy wrote them.
const LOGS: [(&str, &[u8]); 2] = [
    ("queries.log.00000001", include_bytes!("../../demo/queries.log.00000001.zst")),
    ("audit.log.00000001", include_bytes!("../../demo/audit.log.00000001.zst")),
];
const SETTINGS: &str = include_str!("../../demo/settings.json");

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    view: ViewArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let settings = Settings::parse(SETTINGS)
        .map_err(|cause| Error::Settings { path: "demo".into(), cause })?;
    let mut analysis = Analysis::new(Options { settings, by: args.view.by, ..Options::default() });
    let logs = source::open_embedded(&LOGS, &mut analysis)?;
    print(logs, analysis, &args.view)
}
