//! Bytes to records, with no I/O of its own.
//!
//! A [`Decoder`] is given the bytes of one file in chunks of any size, and yields borrowed records
//! and the damage between them. The format is decided record by record, because ProxySQL can switch
//! between JSON and binary in the middle of a file. JSON exactly as the proxy writes it takes a
//! shorter way, through `native`.

mod attempt;
mod binary;
mod json;
mod native;
mod stream;
#[cfg(test)]
mod tests;

pub use stream::{Bookmark, Damage, Decoded, Decoder};
