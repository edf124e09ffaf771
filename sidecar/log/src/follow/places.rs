//! How far each log has been read: what a checkpoint keeps.

use serde::{Deserialize, Serialize};

use crate::decode::Bookmark;
use crate::record::Log;

/// The places in all the logs of one proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Places {
    /// One for each log that has been seen.
    pub logs: Vec<LogPlace>,
    /// When reading began at the logs' ends, if it did. A log that could not be seen then is begun
    /// there too.
    pub began_at_end: Option<i64>,
}

/// The place in one log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogPlace {
    /// The name of its files, without their numbers.
    pub base: String,
    /// Which log it is.
    pub log: Log,
    /// The parts that are finished or passed over, each with its length if all of it was read.
    pub done: Vec<(PartId, Option<u64>)>,
    /// `None` until a part has been begun.
    pub file: Option<FilePlace>,
    /// When the last bytes that have been read were written, by this machine's clock.
    pub written_at: Option<i64>,
    /// The time of the last record that has been read.
    pub read_to: Option<i64>,
}

/// The place in the part that is being read, or was read last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilePlace {
    /// Which part that is.
    pub part: PartId,
    /// The file that had it last.
    pub name: String,
    /// Just after the last item that was handed out.
    pub bookmark: Bookmark,
    /// It has been read from its beginning, with no error.
    pub is_whole: bool,
    /// The most bytes that it has been seen to have.
    pub known_size: u64,
    /// Its end has been reached in a file that the proxy writes to no more.
    pub seen_to_end: bool,
    /// The very file that the proxy wrote it to has been deleted, and there was no later one.
    pub is_orphaned: bool,
    /// Nothing more will be read of it.
    pub is_finished: bool,
}

/// Identifies what the proxy wrote to one file between two rotations, under any name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartId {
    /// The proxy's number for the file, or 0.
    pub number: u64,
    /// The time of its first record.
    pub first_time: i64,
    /// A hash of that record.
    pub fingerprint: u64,
}
