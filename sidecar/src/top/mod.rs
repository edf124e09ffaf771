//! `holdtime top`: where its figures come from, and the screen that shows them.

mod chains;
mod history;
mod holds;
mod log;
mod past;
mod proxies;
mod screen;
mod sidecar;
mod snapshots;
mod widgets;

use std::time::Duration;

pub(crate) use self::history::of_history;
pub(crate) use self::holds::{Present, add_snapshots, of_open_holds};
pub(crate) use self::log::LiveLog;
pub(crate) use self::past::of_logs;
pub(crate) use self::proxies::Proxies;
pub(crate) use self::screen::show;
pub(crate) use self::sidecar::Sidecars;
use crate::error::Error;
use crate::render::top::Top;

/// A source of what `top` shows.
pub(crate) trait Feed {
    /// A few words on what is being watched.
    fn describe(&self) -> String;

    /// What the printed form ends with.
    fn legend(&self) -> &'static str {
        "A statement is logged when it ends. So an idle hold may be running one, and a hold's first \
         statement counts (as running) only in a sidecar with --admin. mean 10s has those too."
    }

    fn look(&mut self) -> Result<Top, Error>;

    /// The next look should not be sooner.
    fn rest(&self) -> Duration {
        Duration::ZERO
    }

    fn sleep(&self, time: Duration) {
        std::thread::sleep(time);
    }
}
