//! The place in each log.

use std::collections::BTreeMap;

use holdtime_log::{Bookmark, FilePlace, Log, LogPlace, PartId, Side};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Places {
    merge: Merge,
    began_at_end: Option<i64>,
}

#[derive(Deserialize)]
struct Merge {
    sources: Vec<Source>,
    /// The next record of each source, which was read and not counted.
    ready: Vec<Option<Record>>,
}

#[derive(Deserialize)]
struct Source {
    base: String,
    is_audit: bool,
    parts: Parts,
    place: Option<Place>,
    written_at: Option<i64>,
}

#[derive(Deserialize)]
struct Parts {
    done: BTreeMap<PartId, Option<u64>>,
}

#[derive(Deserialize)]
struct Place {
    id: PartId,
    records: Records,
    is_whole: bool,
    known_size: u64,
    seen_to_end: bool,
    is_orphaned: bool,
    is_finished: bool,
}

#[derive(Deserialize)]
struct Records {
    name: String,
    decoder: Decoder,
    /// Also read and not counted.
    #[serde(default)]
    ahead: Vec<Record>,
}

#[derive(Deserialize)]
struct Decoder {
    cursor: Cursor,
}

#[derive(Deserialize)]
struct Cursor {
    base: u64,
    at: u64,
}

#[derive(Deserialize)]
enum Record {
    Call { location: Location },
    Notice { location: Location },
}

#[derive(Deserialize)]
struct Location {
    offset: u64,
}

impl From<Places> for holdtime_log::Places {
    fn from(Places { merge, began_at_end }: Places) -> Self {
        let logs = merge.sources.into_iter().zip(merge.ready).map(|(source, ready)| LogPlace {
            base: source.base,
            log: Log { side: Side::MySql, is_audit: source.is_audit },
            done: source.parts.done.into_iter().collect(),
            file: source.place.map(|place| place.convert(ready)),
            written_at: source.written_at,
            read_to: None,
        });
        Self { logs: logs.collect(), began_at_end }
    }
}

impl Place {
    /// Goes back to the first record that was not counted.
    fn convert(self, ready: Option<Record>) -> FilePlace {
        let Records { name, decoder: Decoder { cursor }, ahead } = self.records;
        let uncounted = ready.into_iter().chain(ahead).next();
        let offset = uncounted
            .map(|(Record::Call { location } | Record::Notice { location })| location.offset);
        FilePlace {
            part: self.id,
            name,
            bookmark: Bookmark::at(offset.unwrap_or(cursor.base + cursor.at)),
            is_whole: self.is_whole,
            known_size: self.known_size,
            seen_to_end: self.seen_to_end,
            is_orphaned: self.is_orphaned,
            is_finished: self.is_finished && offset.is_none(),
        }
    }
}
