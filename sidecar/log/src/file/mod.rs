//! One file, or stream, whose content has been looked at.

mod compression;
mod side;
mod sniff;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use compression::{Stream, unpack};
pub(crate) use side::log_of;
pub(crate) use sniff::{Content, FirstRecord};

use crate::error::{Error, Foreign};
use crate::listing::{name, numbered};

pub(crate) struct LogFile {
    /// As the user would know it.
    pub name: Arc<str>,
    pub content: Content,
    pub is_compressed: bool,
    /// Unknown for a stream.
    pub size: Option<u64>,
    pub bytes: Bytes,
}

pub(crate) enum Bytes {
    /// Opened again when its turn comes: a log can have thousands of files.
    Path(PathBuf),
    /// Already decompressed.
    Stream(Stream),
}

impl LogFile {
    pub fn at(path: &Path) -> Result<Self, Error> {
        Self::open(path).map_err(Error::reading(path))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let log = Self::from_reader(&path.to_string_lossy(), file)?;
        Ok(Self { size: Some(size), bytes: Bytes::Path(path.into()), ..log })
    }

    pub fn from_reader(name: &str, reader: impl Read + Send + 'static) -> io::Result<Self> {
        let (plain, is_compressed) = unpack(reader)?;
        let (content, again): (_, Stream) = match sniff::sniff(plain) {
            Err(_) if is_compressed => (Content::Foreign(Foreign::Unknown), Box::new(io::empty())),
            result => result?,
        };
        let (name, bytes) = (name.into(), Bytes::Stream(again));
        Ok(Self { name, content, is_compressed, size: None, bytes })
    }

    /// Refuses a file that the user has named, unless it may be a log. One that is numbered like a
    /// log may be damaged throughout.
    pub fn expect_log(&self) -> Result<(), Error> {
        match self.content {
            Content::Foreign(Foreign::Unknown) if self.place().1 > 0 => Ok(()),
            Content::Foreign(content) => Err(Error::Foreign { file: self.name.clone(), content }),
            Content::Log(_) | Content::Empty => Ok(()),
        }
    }

    pub fn first_record(&self) -> Option<FirstRecord> {
        match self.content {
            Content::Log(first) => Some(first),
            _ => None,
        }
    }

    /// The name of the log that it is part of, and its place there. A file without a number is a
    /// log of its own.
    pub fn place(&self) -> (String, u64) {
        let name = name(Path::new(&*self.name));
        numbered(&name)
            .map_or_else(|| (name.to_string(), 0), |(base, number)| (base.into(), number))
    }
}
