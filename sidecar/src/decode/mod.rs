//! Bytes to records, with no I/O of its own.
//!
//! A [`Decoder`] is given the bytes of one file in chunks of any size, and yields borrowed
//! [`Record`]s and the damage between them. The format is decided record by record, because
//! ProxySQL can switch between JSON and binary in the middle of a file. JSON exactly as the proxy
//! writes it takes a shorter way, through `native`.

mod binary;
mod json;
mod native;
mod record;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use record::{Audit, AuditEvent, Command, Record, Statement};
pub(crate) use stream::{Bookmark, DamageKind, Decoded, Decoder};

/// The longest record that is read: ProxySQL's default `max_allowed_packet`.
pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;

/// What one format makes of the bytes at some position.
enum Attempt<'a> {
    /// A record, and its length.
    Record(Record<'a>, usize),
    /// This many bytes belong to the format, but are of no use.
    Unusable(DamageKind, usize),
    /// A binary record cut short, whose length of this many bytes reaches over later records.
    Overreaching(usize),
    /// It may be a record, once more bytes have come.
    Incomplete,
    /// Not this format.
    Mismatch,
}
