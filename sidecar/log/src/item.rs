//! What reading a log gives.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::record::Record;

/// The next thing in a log. Offsets count bytes after decompression.
///
/// In time, damage and losses lie between the log's record before them and its record after them.
#[derive(Debug)]
pub enum Item<'a> {
    /// A statement, or an event of the audit log.
    Record {
        /// Borrowed from the reader's buffer.
        record: Record<'a>,
        /// The file's path.
        file: &'a Arc<str>,
        /// Where the record begins.
        offset: u64,
        /// The proxy begins a new file whenever it starts, so only such a record can follow a restart.
        first_in_file: bool,
    },
    /// Bytes that are no record.
    Damage {
        /// What the first of them were.
        kind: DamageKind,
        /// The file's path.
        file: &'a Arc<str>,
        /// Where the stretch begins.
        offset: u64,
        /// Its length.
        bytes: u64,
    },
    /// Bytes that could not be read at all.
    Missing {
        /// Why not.
        cause: Loss,
        /// The file that was read last before them.
        file: &'a Arc<str>,
        /// How far that was read.
        offset: u64,
        /// How many, if that is known.
        bytes: Option<u64>,
    },
}

/// Why bytes are no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DamageKind {
    /// The beginning of a record without its end.
    Torn,
    /// NUL bytes, as logrotate's copytruncate or a crash leaves them.
    NulRun,
    /// Nothing like a record.
    Garbage,
    /// A record of the events log whose type is unknown.
    UnknownEvent,
    /// A record of more than 64 MiB.
    TooLong,
}

/// Why a part of a log was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Loss {
    /// The rest of the file cannot be read or decompressed.
    CutShort,
    /// A file is absent, went before it was read, or grew after the proxy had begun the next.
    Gone,
    /// The file went while the proxy may have been writing to it, and the log then has a pause.
    Unseen,
}

/// What is left after a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Read again.
    More,
    /// Everything that has been written so far has been read.
    Starved,
    /// Nothing more will come.
    End,
}
