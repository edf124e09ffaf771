//! The options of checkpoints and retention, which `run` acts on and `doctor` checks.

use std::path::PathBuf;
use std::time::Duration;

use super::units::{length, size};
use crate::error::Error;
use holdtime_log::Retention;

#[derive(clap::Args)]
#[command(next_help_heading = "State")]
pub(super) struct StateArgs {
    /// A folder for checkpoints, so that a restart loses nothing, and for 30 days of history
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,

    /// Delete log files that have been read, once they are this old: 6h, 3d, 0s
    #[arg(long, value_name = "TIME", value_parser = length)]
    retain_age: Option<Duration>,

    /// Delete log files that have been read, oldest first, while the logs are larger than this:
    /// 500MB, 20GiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    retain_size: Option<u64>,
}

impl StateArgs {
    pub fn retention(&self) -> Result<Retention, Error> {
        let age = self.retain_age.map(|age| age.as_micros() as i64);
        let retention = Retention { age, bytes: self.retain_size };
        if retention.is_on() && self.state_dir.is_none() {
            return Err(Error::Usage("--retain-age and --retain-size need --state-dir".into()));
        }
        Ok(retention)
    }
}
