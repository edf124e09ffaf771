//! Reads the files of one log one after another.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use crate::decode::Decoder;
use crate::file::{Bytes, LogFile, Stream, unpack};
use crate::item::{Item, Loss, Progress};
use crate::record::{Log, Side};
use crate::time::{LastTimes, Micros};

/// One log of one proxy. A stream, or files that were joined, can have records of other logs too.
pub struct Series {
    log: Log,
    first_time: Micros,
    times: LastTimes,
    /// Each with whether the files after it, before the next, are absent.
    waiting: VecDeque<(LogFile, bool)>,
    current: Option<Reading>,
    /// Bytes on disk of the files that are done.
    finished_bytes: u64,
}

struct Reading {
    name: Arc<str>,
    decoder: Decoder,
    reader: Stream,
    /// Shares its position with the reader. `None` for a stream.
    file: Option<File>,
    /// The size on disk of a file that is not compressed.
    plain_size: Option<u64>,
    error: Option<io::Error>,
    is_before_gap: bool,
}

impl Series {
    pub(super) fn new(log: Log, files: VecDeque<(LogFile, bool)>) -> Self {
        let first = files.iter().find_map(|(file, _)| file.first_record());
        let (first_time, times) = (first.map_or(0, |first| first.time), LastTimes::default());
        Self { log, first_time, times, waiting: files, current: None, finished_bytes: 0 }
    }

    /// The log that its first record belongs to.
    pub fn log(&self) -> Log {
        self.log
    }

    /// The side of that log.
    pub fn side(&self) -> Side {
        self.log.side
    }

    /// Whether that log is an audit log.
    pub fn is_audit(&self) -> bool {
        self.log.is_audit
    }

    /// The time of its first record.
    pub fn first_time(&self) -> i64 {
        self.first_time
    }

    /// The time that it has reached. Reading the series that is furthest behind keeps logs in step.
    pub fn read_to(&self) -> i64 {
        self.times.reached().unwrap_or(self.first_time)
    }

    /// Bytes on disk, or bytes of a stream.
    pub fn bytes_read(&self) -> u64 {
        let position = |reading: &Reading| match reading.file.as_ref() {
            Some(mut file) => file.stream_position().unwrap_or(0),
            None => reading.decoder.received(),
        };
        self.finished_bytes + self.current.as_ref().map_or(0, position)
    }

    /// Hands out up to a few hundred items. It never answers [`Progress::Starved`].
    pub fn read(&mut self, mut visit: impl FnMut(Item<'_>)) -> Progress {
        let reading = match &mut self.current {
            Some(reading) => reading,
            None => match self.waiting.pop_front() {
                Some((file, gap)) => self.current.insert(Reading::new(file, self.log.side, gap)),
                None => return Progress::End,
            },
        };
        match reading.decoder.read(&reading.name, &mut self.times, &mut visit) {
            Progress::More => {}
            Progress::Starved => reading.fill(),
            Progress::End => {
                reading.report_losses(&mut visit);
                (self.finished_bytes, self.current) = (self.bytes_read(), None);
            }
        }
        Progress::More
    }
}

impl Reading {
    fn new(file: LogFile, side: Side, is_before_gap: bool) -> Self {
        let LogFile { name, bytes, size, is_compressed, .. } = file;
        let (reader, file, error): (Stream, _, _) = match open(bytes) {
            Ok((reader, file)) => (reader, file, None),
            Err(error) => (Box::new(io::empty()), None, Some(error)),
        };
        let (decoder, plain_size) = (Decoder::at(0, side), size.filter(|_| !is_compressed));
        Self { name, decoder, reader, file, plain_size, error, is_before_gap }
    }

    fn fill(&mut self) {
        match self.decoder.fill(&mut self.reader) {
            Ok(1..) => return,
            Ok(0) => {}
            Err(error) => self.error = Some(error),
        }
        self.decoder.end();
    }

    fn report_losses(&self, visit: &mut impl FnMut(Item<'_>)) {
        let (file, offset) = (&self.name, self.decoder.received());
        if let Some(error) = &self.error {
            tracing::error!(file = &**file, %error, "cannot read");
            let bytes = self.plain_size.map(|size| size.saturating_sub(offset));
            visit(Item::Missing { cause: Loss::CutShort, file, offset, bytes });
        }
        if self.is_before_gap {
            visit(Item::Missing { cause: Loss::Gone, file, offset, bytes: None });
        }
    }
}

fn open(bytes: Bytes) -> io::Result<(Stream, Option<File>)> {
    match bytes {
        Bytes::Stream(reader) => Ok((reader, None)),
        Bytes::Path(path) => {
            let file = File::open(path)?;
            Ok((unpack(file.try_clone()?)?.0, Some(file)))
        }
    }
}
