//! Reads the files of format 1, which release 0.1 wrote, and converts them.
//!
//! The types here have only the stored fields that carry over: the counters, the place in each log,
//! and the sessions with their open holds.

mod counters;
mod places;
mod served;
mod sessions;

use holdtime_core::dialect::Side;
use holdtime_core::time::Micros;
use serde::Deserialize;

use super::checkpoint::{self, ServedFile};

#[derive(Deserialize)]
pub(super) struct Stored<T> {
    origin: Micros,
    value: T,
}

pub(super) type Checkpoint = Stored<Whole>;
pub(super) type Served = Stored<served::Marks>;

#[derive(Deserialize)]
pub(super) struct Whole {
    analysis: Analysis,
    places: places::Places,
    admin_settings: Option<String>,
}

#[derive(Deserialize)]
struct Analysis {
    books: counters::Books,
    proxies: Vec<(String, sessions::Proxy)>,
}

impl From<Checkpoint> for checkpoint::Checkpoint {
    fn from(Stored { origin, value }: Checkpoint) -> Self {
        let Whole { analysis: Analysis { books, proxies }, places, admin_settings } = value;
        let (mut counters, mut holds) = books.settle();
        let convert =
            |proxy: sessions::Proxy| proxy.convert(&books.totals, &mut holds, &mut counters);
        let replays = proxies.into_iter().map(|(_, proxy)| proxy).map(convert);
        let sides = replays.map(|replay| (Side::MySql, replay)).collect();
        Self {
            origin,
            counters,
            sides,
            places: Some(places.into()),
            admin_settings,
            journal: Vec::new(),
        }
    }
}

impl From<Served> for ServedFile {
    fn from(Stored { origin, value }: Served) -> Self {
        Self { origin, served: value.into() }
    }
}
