//! Reads the snapshots that `holdtime capture` has stored beside its statements.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use holdtime_core::settings::PoolSize;
use holdtime_core::time::{LONG_AGO, Micros};
use holdtime_log::{DamageKind, Item, Log, Side, Stream, unpack};

use super::{Proxy, Source};
use crate::error::Error;
use crate::live::{READINGS_FILE, READINGS_HEADER, Reading};

/// A snapshot of 100,000 clients has a tenth of this.
const LONGEST_LINE: u64 = 256 << 20;

pub(super) struct Readings {
    lines: BufReader<Stream>,
    name: Arc<str>,
    offset: u64,
    /// `None` where a line was damaged, and at the end.
    next: Option<Reading>,
    /// Where the line of `next` begins. It is `offset` at the end.
    line_start: u64,
    read_to: Micros,
    /// `None` if the user gave settings, which then go before the stored ones.
    pool_sizes: Option<Vec<PoolSize>>,
}

pub(super) fn is_capture(path: &Path) -> bool {
    readings_file(path).is_file()
}

/// It may have been compressed with the rest of its folder.
fn readings_file(folder: &Path) -> PathBuf {
    let [plain, gzip, zstd] =
        ["", ".gz", ".zst"].map(|end| folder.join(READINGS_FILE.to_owned() + end));
    [gzip, zstd].into_iter().find(|path| !plain.is_file() && path.is_file()).unwrap_or(plain)
}

impl Readings {
    pub fn open(folder: &Path, pool_sizes: Option<Vec<PoolSize>>) -> Result<Self, Error> {
        let path = readings_file(folder);
        let (stream, _) = File::open(&path).and_then(unpack).map_err(Error::reading(&path))?;
        let lines = BufReader::new(stream);
        let name = path.to_string_lossy().into();
        let mut readings = Self {
            lines,
            name,
            offset: 0,
            next: None,
            line_start: 0,
            read_to: LONG_AGO,
            pool_sizes,
        };
        if readings.line().trim_ascii() != READINGS_HEADER.as_bytes() {
            let path = path.display();
            return Err(Error::Usage(format!(
                "{path} is not from `holdtime capture`, or is from a later release"
            )));
        }
        readings.look_ahead();
        Ok(readings)
    }

    /// Whether it has nothing to say when it was taken.
    pub fn is_empty(&self) -> bool {
        self.read_to == LONG_AGO
    }

    /// Empty at the end. What cannot be read ends the file, and shows as a damaged line.
    fn line(&mut self) -> Vec<u8> {
        let mut line = Vec::new();
        let _ = (&mut self.lines).take(LONGEST_LINE).read_until(b'\n', &mut line);
        (self.line_start, self.offset) = (self.offset, self.offset + line.len() as u64);
        line
    }

    fn look_ahead(&mut self) {
        let mut line = self.line();
        while !line.is_empty() && line.trim_ascii().is_empty() {
            line = self.line();
        }
        self.next = serde_json::from_slice(&line).ok();
        self.read_to =
            self.read_to.max(self.next.as_ref().and_then(Reading::time).unwrap_or(LONG_AGO));
    }
}

impl Source for Readings {
    fn read_to(&self) -> Micros {
        self.read_to
    }

    fn bytes_read(&self) -> u64 {
        self.offset
    }

    fn read(&mut self, proxy: &mut Proxy) -> bool {
        match (&self.next, &self.pool_sizes) {
            (Some(Reading::Settings { .. }), None) => {}
            (Some(reading), sizes) => {
                proxy.take_reading(reading, sizes.as_deref().unwrap_or_default())
            }
            (None, _) => {
                let (offset, bytes) = (self.line_start, self.offset - self.line_start);
                // As damage to an audit log, since no statement is lost by it.
                let damage =
                    Item::Damage { kind: DamageKind::Torn, file: &self.name, offset, bytes };
                proxy.take(Log { side: Side::MySql, is_audit: true }, damage);
            }
        }
        self.look_ahead();
        self.line_start < self.offset
    }
}
