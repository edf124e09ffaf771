//! The period and the sessions at the two ends of a file, by which proxies are told apart.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::decode::{Decoded, Decoder};
use crate::file::{Bytes, FirstRecord, LogFile, unpack};
use crate::time::{Micros, SECOND};

/// Read at each end of a file: some hundreds of records.
const END_BYTES: u64 = 64 << 10;
/// With this many records, the outermost is left out, since it may have a stray timestamp.
const ENOUGH_TO_TRIM: usize = 8;

#[derive(Default)]
pub(super) struct Outline {
    pub from: Micros,
    pub to: Micros,
    /// Each session's client.
    clients: HashMap<u64, Vec<u8>>,
}

impl Outline {
    /// A stream can be read only once, so its outline is its first instant. To find the end of a
    /// compressed file takes a pass over all of it, which is left out if the file was last written
    /// before `apart_until`: up to then, no other file can overlap it.
    pub fn of(file: &LogFile, first: FirstRecord, apart_until: Micros) -> Self {
        let mut outline = Self { from: first.time, to: first.time, ..Self::default() };
        if let Bytes::Path(path) = &file.bytes
            && let Ok([head, tail]) = read_ends(path, first.offset, first.time..apart_until)
        {
            let (head, tail) = (outline.add(&head), outline.add(&tail));
            let trim = |times: &[Micros]| usize::from(times.len() >= ENOUGH_TO_TRIM);
            outline.from = head.get(trim(&head)).copied().unwrap_or(first.time);
            outline.to = tail.iter().rev().nth(trim(&tail)).copied().unwrap_or(outline.from);
        }
        outline
    }

    /// How long the two periods overlap. Negative if they lie apart.
    pub fn overlap(&self, other: &Self) -> Micros {
        self.to.min(other.to) - self.from.max(other.from)
    }

    /// The session ids that have the same client in both, less those that have another.
    pub fn agreement(&self, other: &Self) -> i64 {
        let compare = |(id, client)| Some(if other.clients.get(id)? == client { 1 } else { -1 });
        self.clients.iter().filter_map(compare).sum()
    }

    /// Notes the sessions in `bytes`, and gives the records' times in order.
    fn add(&mut self, mut bytes: &[u8]) -> Vec<Micros> {
        let (mut decoder, mut times) = (Decoder::default(), Vec::new());
        loop {
            match decoder.step() {
                Decoded::Record(record, _) => {
                    let (id, client) = record.session();
                    self.clients.entry(id).or_insert_with(|| client.into());
                    times.push(record.time());
                }
                Decoded::Damage(_) => {}
                Decoded::Starved => {
                    if !matches!(decoder.fill(&mut bytes), Ok(1..)) {
                        decoder.end();
                    }
                }
                Decoded::End => break,
            }
        }
        times.sort_unstable();
        times
    }
}

/// The bytes from `first_offset` on, and the last bytes.
fn read_ends(path: &Path, first_offset: u64, apart: Range<Micros>) -> io::Result<[Vec<u8>; 2]> {
    let mut file = File::open(path)?;
    let (mut plain, is_compressed) = unpack(file.try_clone()?)?;
    let mut head = Vec::new();
    io::copy(&mut plain.by_ref().take(first_offset), &mut io::sink())?;
    plain.by_ref().take(END_BYTES).read_to_end(&mut head)?;
    let mut tail = head.clone();
    if !is_compressed {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(END_BYTES)))?;
        (plain, tail) = (Box::new(file), Vec::new());
    } else if apart.contains(&file.metadata()?.mtime().saturating_add(1).saturating_mul(SECOND)) {
        return Ok([head, tail]);
    }
    while let Ok(1..) = plain.by_ref().take(16 * END_BYTES).read_to_end(&mut tail) {
        tail.drain(..tail.len().saturating_sub(END_BYTES as usize));
    }
    Ok([head, tail])
}
