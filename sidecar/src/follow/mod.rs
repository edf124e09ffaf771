//! Follows one proxy as it runs, for `holdtime run` and for `top` on a live log.
//!
//! [`Logs`] hands the records to the proxy's pipelines, and tells them how time passes.
//! [`Recent`] keeps the last minutes of what comes out.

mod logs;
mod process;
mod recent;

pub(crate) use self::logs::{Life, Logs};
pub(crate) use self::recent::{RECENT, Recent};
