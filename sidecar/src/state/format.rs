//! The bytes of a stored value: a line of text with the format's version, then MessagePack with
//! field names, in a zstd frame with a checksum.
//!
//! The fields and variants of every type in it are part of the format. A new field needs
//! `#[serde(default)]`; anything else needs a new version, and a migration from this one.

use std::io::{self, BufReader, BufWriter, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: &str = "holdtime state ";
const VERSION: u32 = 2;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("is not one of holdtime's")]
    Foreign,
    #[error("has format {0}, and this release reads up to format {VERSION}")]
    Version(u32),
    #[error("is damaged: {0}")]
    Damaged(String),
}

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = zstd::Encoder::new(format!("{MAGIC}{VERSION}\n").into_bytes(), 1)?;
    frame.include_checksum(true)?;
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &mut frame);
    rmp_serde::encode::write_named(&mut writer, value).map_err(io::Error::other)?;
    writer.flush()?;
    drop(writer);
    frame.finish()
}

/// A value of format 1 is read as a `Format1`, and converted.
pub(crate) fn decode<T, Format1>(bytes: &[u8]) -> Result<T, Unusable>
where
    T: DeserializeOwned,
    Format1: DeserializeOwned + Into<T>,
{
    let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(Unusable::Foreign)?;
    let (line, frame) = rest.split_at(memchr::memchr(b'\n', rest).ok_or(Unusable::Foreign)?);
    match str::from_utf8(line).ok().and_then(|digits| digits.parse().ok()) {
        Some(1) => unpack::<Format1>(&frame[1..]).map(Into::into),
        Some(VERSION) => unpack(&frame[1..]),
        other => Err(other.map_or(Unusable::Foreign, Unusable::Version)),
    }
}

fn unpack<T: DeserializeOwned>(frame: &[u8]) -> Result<T, Unusable> {
    let damaged = |error: io::Error| Unusable::Damaged(error.to_string());
    let open = || zstd::Decoder::with_buffer(frame).map_err(damaged);
    // The checksum is at the end, and nothing before it is to be believed.
    io::copy(&mut open()?, &mut io::sink()).map_err(damaged)?;
    rmp_serde::from_read(BufReader::with_capacity(BUFFER_BYTES, open()?))
        .map_err(|error| Unusable::Damaged(error.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_and_no_flipped_bit_gives_another_value() {
        let value: Vec<String> = (0..50).map(|n| format!("tag {}", n * 7919)).collect();
        let (bytes, decode) = (encode(&value).unwrap(), decode::<Vec<String>, Vec<String>>);
        assert_eq!(decode(&bytes).unwrap(), value);
        for at in 0..bytes.len() {
            assert!(decode(&bytes[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut flipped = bytes.clone();
                flipped[at] ^= 1 << bit;
                assert!(decode(&flipped).ok().is_none_or(|read| read == value));
            }
        }
    }
}
