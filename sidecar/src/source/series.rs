//! Reads the files of one log one after another, and follows the last if asked to.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::rc::Rc;
use std::time::SystemTime;

use super::compression::{Compression, unpack};
use super::file::{Bytes, LogFile};
use crate::analysis::{Analysis, Origin};
use crate::decode::{Decoded, Decoder};
use crate::hold::Step;
use crate::totals::{Fault, Location};

pub(super) struct Series {
    pub proxy: usize,
    /// Whether more may be written.
    follows: bool,
    waiting: VecDeque<LogFile>,
    current: Option<Reading>,
    /// Bytes on disk of the files that are done.
    finished_bytes: u64,
    /// When the last of those was written.
    finished_written: Option<SystemTime>,
}

struct Reading {
    name: Rc<str>,
    reader: Box<dyn Read>,
    /// Shares its position with the reader. `None` for a stream.
    file: Option<File>,
    can_grow: bool,
    decoder: Decoder,
    /// Where reading began. Unless that is 0, it may be the middle of a record.
    began_at: u64,
    first_in_file: bool,
}

impl Series {
    pub fn new(proxy: usize, follows: bool) -> Self {
        Self {
            proxy,
            follows,
            waiting: VecDeque::new(),
            current: None,
            finished_bytes: 0,
            finished_written: None,
        }
    }

    pub fn push(&mut self, file: LogFile) {
        self.waiting.push_back(file);
    }

    /// Passes over all that has been written so far.
    pub fn skip_to_end(&mut self) -> io::Result<()> {
        let last = std::mem::take(&mut self.waiting).pop_back();
        if let Some(last) = last.filter(|file| file.compression == Compression::None) {
            let offset = last.size.unwrap_or(0);
            self.current = Some(Reading::open(last, offset)?);
        }
        Ok(())
    }

    pub fn bytes_read(&self) -> u64 {
        let position = |reading: &Reading| match reading.file.as_ref() {
            Some(mut file) => file.stream_position().unwrap_or(0),
            None => reading.decoder.received(),
        };
        self.finished_bytes + self.current.as_ref().map_or(0, position)
    }

    pub fn last_written(&self) -> Option<SystemTime> {
        let file = self.current.as_ref().and_then(|reading| reading.file.as_ref());
        file.and_then(|file| file.metadata().ok()?.modified().ok()).or(self.finished_written)
    }

    /// The next step, or `None` at the end of what has been written.
    pub fn next(&mut self, analysis: &mut Analysis) -> Option<Step> {
        loop {
            let Some(reading) = &mut self.current else {
                let file = self.waiting.pop_front()?;
                let location = Location { file: Rc::clone(&file.name), offset: 0 };
                let opened = Reading::open(file, 0);
                self.current = opened.map_err(|error| cut_short(&error, &location, analysis)).ok();
                continue;
            };
            let locate = |offset| Location { file: Rc::clone(&reading.name), offset };
            match reading.decoder.next() {
                Decoded::Record { offset, record } => {
                    let (proxy, first_in_file) = (self.proxy, reading.first_in_file);
                    let origin = Origin { proxy, location: locate(offset), first_in_file };
                    if let Some(step) = analysis.interpret(&record, origin) {
                        reading.first_in_file = false;
                        return Some(step);
                    }
                }
                Decoded::Damage(damage)
                    if damage.offset == reading.began_at && damage.offset > 0 => {}
                Decoded::Damage(damage) => {
                    let seen = &mut analysis.books.totals.observations;
                    seen.fault(Fault::Skipped(damage.kind), &locate(damage.offset));
                }
                Decoded::Starved => match reading.decoder.fill(&mut reading.reader) {
                    // The proxy closes a file before it starts the next.
                    Ok(0) if self.follows && reading.can_grow && self.waiting.is_empty() => {
                        if !reading.rewind_if_truncated() {
                            return None;
                        }
                    }
                    Ok(0) => reading.decoder.end(),
                    Ok(_) => {}
                    Err(error) => {
                        cut_short(&error, &locate(reading.decoder.received()), analysis);
                        reading.decoder.end();
                    }
                },
                Decoded::End => {
                    (self.finished_bytes, self.finished_written) =
                        (self.bytes_read(), self.last_written());
                    self.current = None;
                }
            }
        }
    }
}

fn cut_short(error: &io::Error, location: &Location, analysis: &mut Analysis) {
    tracing::error!(file = &*location.file, %error, "cannot read");
    analysis.books.totals.observations.fault(Fault::CutShort, location);
}

impl Reading {
    fn open(log: LogFile, offset: u64) -> io::Result<Self> {
        let can_grow = log.compression == Compression::None && log.size.is_some();
        let (reader, file): (Box<dyn Read>, _) = match log.bytes {
            Bytes::Stream(reader) => (reader, None),
            Bytes::Path(path) => {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(offset))?;
                let shared = file.try_clone()?;
                (if can_grow { Box::new(shared) } else { unpack(shared)?.0 }, Some(file))
            }
        };
        tracing::info!(file = &*log.name, offset, "reading");
        let (name, decoder) = (log.name, Decoder::at(offset));
        Ok(Self {
            name,
            reader,
            file,
            can_grow,
            decoder,
            began_at: offset,
            first_in_file: offset == 0,
        })
    }

    fn rewind_if_truncated(&mut self) -> bool {
        let Some(file) = &mut self.file else { return false };
        let truncated = file.metadata().is_ok_and(|now| now.len() < self.decoder.received());
        if !truncated || file.rewind().is_err() {
            return false;
        }
        tracing::info!(file = &*self.name, "truncated; reading from its start");
        (self.decoder, self.began_at) = (Decoder::default(), 0);
        true
    }
}
