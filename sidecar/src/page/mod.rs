//! The web page: its text, which is in `sidecar/page`, and the data that its script draws.
//!
//! The data is no interface. It changes with the script, which comes from the same binary. The
//! script works out no figure or finding: the live page asks for each range, and a saved page
//! carries a finished report for each of a few hundred.

mod chart;
mod figures;
mod full;
mod html;
mod live;
mod packer;
mod query;
mod ranges;
mod saved;
mod slices;

use holdtime_core::time::{Micros, SECOND};

pub(crate) use self::live::{Live, data};
pub(crate) use self::query::Query;
pub(crate) use self::saved::{saved, saved_from};
pub(crate) use self::slices::Slices;

/// The start of the year 9999.
const LAST_TIME: Micros = 253_370_764_800 * SECOND;

/// The page with no data, which asks the server that it came from.
pub(crate) fn shell() -> String {
    html::html("null")
}
