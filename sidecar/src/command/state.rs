//! The options of checkpoints and retention, which `run` acts on and `doctor` checks.

use std::path::PathBuf;
use std::time::Duration;

use super::units::{length, size};
use holdtime_core::time::Micros;
use holdtime_log::Retention;

#[derive(clap::Args)]
#[command(next_help_heading = "State")]
pub(super) struct StateArgs {
    /// A folder for checkpoints, so that a restart loses nothing
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,

    /// Delete log files that are read and checkpointed, once they are this old: 6h, 3d, 0s
    #[arg(long, value_name = "TIME", requires = "state_dir", value_parser = length)]
    retain_age: Option<Duration>,

    /// Delete them, oldest first, while the logs are larger than this: 500MB, 20GiB
    #[arg(long, value_name = "SIZE", requires = "state_dir", value_parser = size)]
    retain_size: Option<u64>,
}

impl StateArgs {
    pub fn retention(&self) -> Retention {
        let age = self.retain_age.map(|age| age.as_micros() as Micros);
        Retention { age, bytes: self.retain_size }
    }
}
