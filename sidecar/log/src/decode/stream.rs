//! Finds the records in a stream of bytes, and finds them again after damage.

use std::io::{self, Read};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, MAX_RECORD_BYTES};
use super::binary::{self, SideClues};
use super::{json, native};
use crate::item::{DamageKind, Item, Progress};
use crate::record::{Record, Side};
use crate::time::LastTimes;

const CHUNK_BYTES: usize = 128 << 10;
/// Items that one call hands out at most.
const BATCH: usize = 256;
const BOM: &[u8] = b"\xEF\xBB\xBF";
/// A shipper's text before a record on its line is at most this long.
const LONGEST_PREFIX: usize = 256;
/// A binary record that lacks only its last bytes takes them from the length of the next one.
/// Up to this many are not NUL, so the theft goes unseen until the next record fails to parse.
const STOLEN_BYTES: usize = 3;
/// Each try can read a whole line, so a line of braces must not get one for each.
const JSON_TRIES_PER_LINE: u8 = 16;

/// A stretch of bytes that could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// What its first bytes were.
    pub kind: DamageKind,
    /// Where it begins.
    pub offset: u64,
    /// In bytes.
    pub length: u64,
}

/// One step of a [`Decoder`].
#[derive(Debug, PartialEq)]
pub enum Decoded<'a> {
    /// A record, and the offset at which it begins.
    Record(Record<'a>, u64),
    /// The stretch before the next record.
    Damage(Damage),
    /// Call [`Decoder::fill`], or [`Decoder::end`] if there is no more.
    Starved,
    /// Every byte has been accounted for.
    End,
}

/// Finds the records in the bytes of one file.
///
/// The result does not depend on how the bytes were cut into chunks. Only a pause of the writer
/// counts: a binary record that is whole by then is taken to be intact.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    filled: usize,
    ended: bool,
    /// The last fill brought nothing.
    paused: bool,
    cursor: Cursor,
    /// The latest record's text, if that had escapes.
    unescaped: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    /// Offset in the stream of the buffer's first byte.
    base: u64,
    /// Index in the buffer of the first byte not yet consumed.
    at: usize,
    damage: Option<Damage>,
    failed_json_tries: u8,
    after_binary_record: bool,
    /// A JSON record has been read, and the end of its line has not.
    in_json_line: bool,
    /// Offset up to which the length of a torn binary record reaches.
    torn_until: u64,
    /// Where reading began. Unless that is 0, it may be the middle of a record.
    began_at: u64,
    has_given_record: bool,
    clues: SideClues,
}

/// A decoder's place in its file, from which another can go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    cursor: Cursor,
    /// The last bytes consumed, which may yet turn out to be the next record's.
    behind: Vec<u8>,
}

impl Bookmark {
    /// The place at `offset`, which may be in the middle of a record.
    pub fn at(offset: u64) -> Self {
        let cursor = Cursor { base: offset, began_at: offset, ..Cursor::default() };
        Self { cursor, behind: Vec::new() }
    }
}

impl Decoder {
    /// A decoder that must be given the bytes from [`Self::received`] on.
    pub fn resume(Bookmark { cursor, behind }: Bookmark) -> Self {
        Self { filled: behind.len(), buffer: behind, cursor, ..Self::default() }
    }

    /// Its place: just after what it has given.
    pub fn bookmark(&self) -> Bookmark {
        let Cursor { base, at, .. } = self.cursor;
        let from = at.saturating_sub(STOLEN_BYTES);
        Bookmark {
            cursor: Cursor { base: base + from as u64, at: at - from, ..self.cursor.clone() },
            behind: self.buffer[from..at].into(),
        }
    }

    /// A decoder whose first byte is at `offset` in a log of that side. The side is used only for
    /// binary records that do not show their own.
    pub(crate) fn at(offset: u64, side: Side) -> Self {
        let mut bookmark = Bookmark::at(offset);
        bookmark.cursor.clues.expected = side;
        Self::resume(bookmark)
    }

    /// Whether the last record was binary, and none so far has shown its side.
    pub(crate) fn is_side_in_doubt(&self) -> bool {
        self.cursor.after_binary_record && !self.cursor.clues.is_shown
    }

    /// Offset of the next byte to be given to it.
    pub fn received(&self) -> u64 {
        self.cursor.base + self.filled as u64
    }

    /// The stretch of damage that is being crossed, so far.
    pub(crate) fn open_damage(&self) -> Option<Damage> {
        self.cursor.damage
    }

    /// Takes more bytes from `reader`, and says how many.
    pub fn fill(&mut self, reader: &mut dyn Read) -> io::Result<usize> {
        let consumed = self.cursor.at.saturating_sub(STOLEN_BYTES);
        self.buffer.copy_within(consumed..self.filled, 0);
        self.filled -= consumed;
        self.cursor.at -= consumed;
        self.cursor.base += consumed as u64;

        // An unfinished record is parsed from its start after every fill. Growing by a share of what
        // is buffered keeps that linear, and the buffer shrinks again afterwards.
        let before = self.filled;
        let long_record = before > CHUNK_BYTES;
        let size =
            (before + before / 4).min(MAX_RECORD_BYTES).max(before.max(CHUNK_BYTES) + CHUNK_BYTES);
        self.buffer.reserve_exact(size.saturating_sub(self.buffer.len()));
        self.buffer.resize(size, 0);
        self.buffer.shrink_to_fit();
        while self.filled < self.buffer.len() {
            match reader.read(&mut self.buffer[self.filled..]) {
                Ok(0) => break,
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            }
            if !long_record {
                break;
            }
        }
        self.paused = self.filled == before;
        Ok(self.filled - before)
    }

    /// Says that no more bytes will come, so an unfinished record is torn.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// Hands out a batch of the bytes that it has, which are those of `file`.
    #[inline]
    pub(crate) fn read(
        &mut self,
        file: &Arc<str>,
        times: &mut LastTimes,
        visit: &mut impl FnMut(Item<'_>),
    ) -> Progress {
        let began_at = self.cursor.began_at;
        let (mut first_in_file, mut progress) =
            (began_at == 0 && !self.cursor.has_given_record, Progress::More);
        for _ in 0..BATCH {
            match self.step() {
                Decoded::Record(record, offset) => {
                    times.push(record.time());
                    let first_in_file = std::mem::take(&mut first_in_file);
                    visit(Item::Record { record, file, offset, first_in_file });
                }
                Decoded::Damage(damage) if damage.offset == began_at && began_at > 0 => {}
                Decoded::Damage(Damage { kind, offset, length }) => {
                    visit(Item::Damage { kind, file, offset, bytes: length });
                }
                Decoded::Starved => progress = Progress::Starved,
                Decoded::End => progress = Progress::End,
            }
            if progress != Progress::More {
                break;
            }
        }
        self.cursor.has_given_record = !first_in_file;
        progress
    }

    /// The next record, or the damage before it.
    #[inline(always)]
    pub fn step(&mut self) -> Decoded<'_> {
        let (bytes, cursor) = (&self.buffer[..self.filled], &mut self.cursor);
        // Nearly always a record follows another of its format.
        if cursor.after_binary_record
            && cursor.damage.is_none()
            && let (offset, rest) = (cursor.offset(), &bytes[cursor.at..])
            && let suspect = offset < cursor.torn_until
            && let Attempt::Record(record, length) =
                binary::parse(rest, &mut cursor.clues, self.ended, self.paused, suspect)
        {
            cursor.at += length;
            return Decoded::Record(record, offset);
        }
        if let [b'\n', line @ ..] = &bytes[cursor.at..]
            && cursor.in_json_line
            && cursor.damage.is_none()
            && !cursor.after_binary_record
            && let Some((statement, length)) = native::parse(line, &mut self.unescaped)
        {
            let offset = cursor.offset() + 1;
            (cursor.at, cursor.failed_json_tries) = (cursor.at + 1 + length, 0);
            return Decoded::Record(Record::Statement(statement), offset);
        }
        cursor.search(bytes, self.ended, self.paused)
    }
}

impl Cursor {
    /// Tries each format at each byte until there is a record.
    #[inline(never)]
    fn search<'a>(&mut self, bytes: &'a [u8], ended: bool, paused: bool) -> Decoded<'a> {
        loop {
            let rest = &bytes[self.at..];
            if rest.is_empty() {
                return match ended {
                    true => self.damage.take().map_or(Decoded::End, Decoded::Damage),
                    false => Decoded::Starved,
                };
            }
            if std::mem::take(&mut self.in_json_line) && matches!(rest[0], b'\r' | b'\n') {
                self.in_json_line = rest[0] == b'\r';
                self.failed_json_tries = 0;
                self.at += 1;
                continue;
            }
            let suspect = self.offset() < self.torn_until;
            let (attempt, is_binary) =
                match binary::parse(rest, &mut self.clues, ended, paused, suspect) {
                    Attempt::Mismatch => (self.text(rest), false),
                    // The end of the last line, and not the first byte of a length.
                    Attempt::Incomplete
                        if ended
                            && is_blank(rest[0])
                            && rest.iter().all(|&byte| is_blank(byte) || byte == 0) =>
                    {
                        (Attempt::Mismatch, false)
                    }
                    attempt => (attempt, true),
                };
            if self.after_binary_record && !attempt.is_whole() {
                if !ended && matches!(attempt, Attempt::Incomplete) {
                    return Decoded::Starved;
                }
                match stolen_start(bytes, self.at, ended) {
                    None => return Decoded::Starved,
                    Some(start) if start < self.at => {
                        (self.at, self.after_binary_record) = (start, false);
                        self.skip(DamageKind::Torn, 0);
                        continue;
                    }
                    Some(_) => self.after_binary_record = false,
                }
            }
            // Counted only here, where the try is sure not to be made again after a fill.
            if !is_binary && rest[0] == b'{' && has_failed(&attempt, ended) {
                self.failed_json_tries = self.failed_json_tries.saturating_add(1);
            }
            match attempt {
                Attempt::Record(_, length) | Attempt::Metadata(length) => {
                    if let Some(damage) = self.damage.take() {
                        return Decoded::Damage(damage);
                    }
                    let offset = self.offset();
                    self.at += length;
                    if is_binary {
                        self.failed_json_tries = 0;
                    }
                    (self.after_binary_record, self.in_json_line) = (is_binary, !is_binary);
                    if let Attempt::Record(record, _) = attempt {
                        return Decoded::Record(record, offset);
                    }
                }
                Attempt::Incomplete if !ended => return Decoded::Starved,
                Attempt::Incomplete if rest[0] == 0 => self.skip(DamageKind::NulRun, 1),
                Attempt::Incomplete => self.skip(DamageKind::Torn, 1),
                // A whole record of an unknown type is a stretch of its own.
                Attempt::Unusable(kind @ DamageKind::UnknownEvent, length) if !is_binary => {
                    if self.damage.is_none() {
                        self.skip(kind, length);
                        self.in_json_line = true;
                    }
                    return self.damage.take().map_or(Decoded::End, Decoded::Damage);
                }
                Attempt::Unusable(kind, length) => self.skip(kind, length),
                Attempt::Overreaching(length) => {
                    self.torn_until = self.torn_until.max(self.offset() + length as u64);
                    self.skip(DamageKind::Torn, 1);
                }
                Attempt::Mismatch => match filler(rest, ended, self.damage.is_none()) {
                    None => return Decoded::Starved,
                    Some(0) => self.skip_unreadable(rest),
                    Some(length) => {
                        if rest[0] == b'\n' {
                            self.failed_json_tries = 0;
                        }
                        self.at += length;
                    }
                },
            }
        }
    }

    fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    fn text<'a>(&self, rest: &'a [u8]) -> Attempt<'a> {
        if rest[0] != b'{' || self.failed_json_tries >= JSON_TRIES_PER_LINE {
            return Attempt::Mismatch;
        }
        json::parse(rest)
    }

    fn skip_unreadable(&mut self, rest: &[u8]) {
        match rest[0] {
            0 => {
                // The last NULs of a run may be the low bytes of a binary record's length.
                let run = rest.iter().take_while(|&&byte| byte == 0).count();
                self.skip(DamageKind::NulRun, run.saturating_sub(STOLEN_BYTES).max(1));
            }
            b'{' if rest.starts_with(b"{\"") => self.skip(DamageKind::Torn, 1),
            _ => self.skip(DamageKind::Garbage, 1),
        }
    }

    fn skip(&mut self, kind: DamageKind, length: usize) {
        let offset = self.offset();
        let damage = self.damage.get_or_insert(Damage { kind, offset, length: 0 });
        damage.length = offset + length as u64 - damage.offset;
        self.at += length;
    }
}

/// Whether the next try will be one byte further on.
fn has_failed(attempt: &Attempt<'_>, ended: bool) -> bool {
    match attempt {
        Attempt::Mismatch | Attempt::Unusable(_, 1) => true,
        Attempt::Incomplete => ended,
        _ => false,
    }
}

/// Where the record at `at` truly begins. `None` until enough bytes have come to tell.
fn stolen_start(bytes: &[u8], at: usize, ended: bool) -> Option<usize> {
    for start in at - STOLEN_BYTES..at {
        match binary::parse(&bytes[start..], &mut SideClues::default(), ended, false, true) {
            attempt if attempt.is_whole() => return Some(start),
            Attempt::Incomplete if !ended => return None,
            _ => {}
        }
    }
    Some(at)
}

/// Space between records, and the punctuation of a JSON array of them.
fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b'[' | b',' | b']')
}

/// How many harmless bytes `rest` begins with. `None` until enough have come to tell.
fn filler(rest: &[u8], ended: bool, after_record: bool) -> Option<usize> {
    if is_blank(rest[0]) {
        return Some(1);
    }
    if rest.starts_with(BOM) {
        return Some(BOM.len());
    }
    if !after_record {
        return Some(0);
    }
    // Syslog and container runtimes put a time and a name before each line.
    let head = &rest[..rest.len().min(LONGEST_PREFIX)];
    let Some(end) = head.iter().position(|&byte| byte == b'{' || !matches!(byte, b'\t' | 32..127))
    else {
        return (ended || head.len() == LONGEST_PREFIX).then_some(0);
    };
    let is_time = |text: &[u8]| matches!(text, [b':', b'0'..=b'5', b'0'..=b'9', b':']);
    let is_prefix = head[end] == b'{'
        && head[..end].last().is_some_and(u8::is_ascii_whitespace)
        && head[..end].windows(4).any(is_time);
    Some(if is_prefix { end } else { 0 })
}
