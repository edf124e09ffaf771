//! Reads a file for as long as it has the content that it was opened for.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::catalog::{Entry, Stamp};
use crate::file::{LogFile, Stream, unpack};

/// Enough of a first record to have its time and its client in it.
const HEAD_BYTES: usize = 1024;

pub(super) struct Reader {
    pub path: PathBuf,
    file: File,
    bytes: Bytes,
}

enum Bytes {
    /// It can grow, and can be truncated and outgrow its old size between two reads. No size shows
    /// that, but its first record is gone for good, so that is checked after every read.
    Plain {
        offset: u64,
        head_offset: u64,
        head: Vec<u8>,
    },
    Compressed(Stream),
}

/// A file at its end.
pub(super) struct Status {
    pub stamp: Stamp,
    pub is_deleted: bool,
}

/// The error for a file that has other content now.
fn replaced() -> io::Error {
    io::Error::new(io::ErrorKind::StaleNetworkFileHandle, "it has been truncated or replaced")
}

/// Whether the content is no longer where it was, and may be found under another name.
pub(super) fn has_moved(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StaleNetworkFileHandle | io::ErrorKind::NotFound)
}

impl Reader {
    /// `offset` counts the bytes after decompression.
    pub fn open(entry: &Entry, offset: u64) -> io::Result<Self> {
        let first = entry.first().ok_or_else(replaced)?;
        let mut file = File::open(&entry.path)?;
        let mut head = vec![0; HEAD_BYTES];
        let length = file.read_at(&mut head, first.offset)?;
        head.truncate(length);
        let now = LogFile::from_reader("", file.try_clone()?)?.first_record();
        if now.is_none_or(|now| (now.fingerprint, now.offset) != (first.fingerprint, first.offset))
        {
            return Err(replaced());
        }
        let bytes = if entry.is_compressed {
            io::Seek::rewind(&mut file)?;
            let mut plain = unpack(file.try_clone()?)?.0;
            // An error here comes again with the next read, which reports it.
            let _ = io::copy(&mut plain.by_ref().take(offset), &mut io::sink());
            Bytes::Compressed(plain)
        } else {
            Bytes::Plain { offset, head_offset: first.offset, head }
        };
        Ok(Self { path: entry.path.clone(), file, bytes })
    }

    pub fn can_grow(&self) -> bool {
        matches!(self.bytes, Bytes::Plain { .. })
    }

    pub fn status(&self) -> io::Result<Status> {
        let metadata = self.file.metadata()?;
        Ok(Status { stamp: Stamp::of(&metadata), is_deleted: metadata.nlink() == 0 })
    }

    /// For a plain file, goes on from `to`.
    pub fn seek(&mut self, to: u64) {
        if let Bytes::Plain { offset, .. } = &mut self.bytes {
            *offset = to;
        }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (offset, head_offset, head) = match &mut self.bytes {
            Bytes::Compressed(plain) => return plain.read(buffer),
            Bytes::Plain { offset, head_offset, head } => (offset, *head_offset, head),
        };
        let count = self.file.read_at(buffer, *offset)?;
        let mut now = [0; HEAD_BYTES];
        let length = self.file.read_at(&mut now[..head.len()], head_offset)?;
        if now[..length] != head[..] {
            return Err(replaced());
        }
        *offset += count as u64;
        Ok(count)
    }
}
