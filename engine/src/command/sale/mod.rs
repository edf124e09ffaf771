//! `holdtime-engine sale`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) async fn run(_: Args) -> Result<ExitCode, String> {
    Err("not written yet".to_owned())
}
