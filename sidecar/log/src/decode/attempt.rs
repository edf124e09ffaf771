//! What each format's parser answers.

use crate::item::DamageKind;
use crate::record::Record;

/// The longest record that is read: ProxySQL's default `max_allowed_packet`.
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;

/// What one format makes of the bytes at some position.
pub(super) enum Attempt<'a> {
    /// A record, and its length.
    Record(Record<'a>, usize),
    /// The version record of a binary log, which says nothing about holds, and its length.
    Metadata(usize),
    /// This many bytes belong to the format, but are of no use.
    Unusable(DamageKind, usize),
    /// A binary record cut short, whose length of this many bytes reaches over later records.
    Overreaching(usize),
    /// It may be a record, once more bytes have come.
    Incomplete,
    /// Not this format.
    Mismatch,
}

impl Attempt<'_> {
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Record(..) | Self::Metadata(_))
    }
}
