//! Tells what a file is from its first bytes.

use std::io::{self, Cursor, Read};

use memchr::memmem;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::compression::Stream;
use crate::decode::{Decoded, Decoder};
use crate::error::Foreign;
use crate::record::{AuditEvent, Log, Record, Side};
use crate::time::Micros;

/// A file with this much unreadable at its start, NUL bytes aside, is no log.
const PATIENCE_BYTES: u64 = 4 << 20;
/// Other files are told by this much of their start.
const SAMPLE_BYTES: usize = 16 << 10;
/// So many records are searched for one that shows its side.
const SIDE_RECORDS: usize = 1000;
/// Text that is common in one side's SQL and rare in the other's.
const MYSQL_MARKS: [&str; 4] = ["`", "@@", "SET NAMES", "SET autocommit"];
const POSTGRES_MARKS: [&str; 7] =
    ["FROM \"", "'::", "pg_", "pgbench_", " RETURNING ", "SET LOCAL ", "search_path"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    Log(FirstRecord),
    /// No record yet, and nothing else either.
    Empty,
    Foreign(Foreign),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FirstRecord {
    pub log: Log,
    /// If not, the side is a guess from the SQL.
    pub is_side_shown: bool,
    pub time: Micros,
    /// Equal for two copies of one file. It is in checkpoints, and must never change.
    pub fingerprint: u64,
    pub offset: u64,
    /// How many NUL bytes the file begins with.
    pub leading_nuls: u64,
}

/// Remembers what is read through it. copytruncate can leave gigabytes of NUL bytes at the start
/// of a file, so those are only counted.
struct Recorder {
    reader: Stream,
    leading_nuls: u64,
    head: Vec<u8>,
}

impl Read for Recorder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A folder can have thousands of files, and most show what they are at once.
        let wanted = (self.leading_nuls as usize + self.head.len()).max(SAMPLE_BYTES);
        let wanted = wanted.min(buffer.len());
        let count = self.reader.read(&mut buffer[..wanted])?;
        let mut bytes = &buffer[..count];
        if self.head.is_empty() {
            let nuls = bytes.iter().take_while(|&&byte| byte == 0).count();
            self.leading_nuls += nuls as u64;
            bytes = &bytes[nuls..];
        }
        self.head.extend_from_slice(bytes);
        Ok(count)
    }
}

/// What `reader` holds, and a reader of all of it again.
pub(super) fn sniff(reader: Stream) -> io::Result<(Content, Stream)> {
    let mut recorder = Recorder { reader, leading_nuls: 0, head: Vec::new() };
    let (first, has_damage) = search(&mut recorder)?;
    let Recorder { reader, leading_nuls, head } = recorder;
    let sample = &head[..head.len().min(SAMPLE_BYTES)];
    let content = match (by_signature(sample), first) {
        (Some(foreign), _) => Content::Foreign(foreign),
        (None, Some(first)) => Content::Log(FirstRecord { leading_nuls, ..first }),
        (None, None) if has_damage && !head.is_empty() => Content::Foreign(by_text(sample)),
        (None, None) => Content::Empty,
    };
    let again = io::repeat(0).take(leading_nuls).chain(Cursor::new(head)).chain(reader);
    Ok((content, Box::new(again)))
}

/// The first record with the log's side, and whether there was any damage.
fn search(recorder: &mut Recorder) -> io::Result<(Option<FirstRecord>, bool)> {
    let (mut decoder, mut first, mut has_damage) = (Decoder::default(), None, false);
    let (mut records, mut postgres_lead) = (0, 0);
    while records < SIDE_RECORDS {
        match decoder.step() {
            Decoded::Record(record, offset) => {
                let first = first.get_or_insert_with(|| first_record(&record, offset));
                let side = record.side();
                // An audit event of a later release is MySQL's for want of a known prefix.
                let is_unknown = side == Side::MySql
                    && matches!(&record, Record::Audit(audit) if audit.event == AuditEvent::Other);
                if let Record::Statement(statement) = &record {
                    postgres_lead += i32::from(has_any(&statement.text, &POSTGRES_MARKS))
                        - i32::from(has_any(&statement.text, &MYSQL_MARKS));
                }
                first.is_side_shown = !is_unknown && !decoder.is_side_in_doubt();
                if first.is_side_shown {
                    first.log.side = side;
                    break;
                }
                first.log.side = if postgres_lead > 0 { Side::Postgres } else { Side::MySql };
                records += 1;
            }
            Decoded::Damage(_) => has_damage = true,
            Decoded::Starved => {
                let unreadable = decoder.open_damage().map_or(0, |open| open.offset + open.length);
                if unreadable > recorder.leading_nuls + PATIENCE_BYTES {
                    return Ok((first, true));
                }
                match decoder.fill(recorder) {
                    Ok(0) => decoder.end(),
                    Ok(_) => {}
                    // It comes again when the log is read, and is reported with its place then.
                    Err(_) if first.is_some() => break,
                    Err(error) => return Err(error),
                }
            }
            Decoded::End => break,
        }
    }
    Ok((first, has_damage))
}

fn first_record(record: &Record<'_>, offset: u64) -> FirstRecord {
    let text: &[u8] = match record {
        Record::Statement(statement) => &statement.text,
        Record::Audit(audit) => match audit.event {
            AuditEvent::Connect => &[0],
            AuditEvent::Close | AuditEvent::Quit => &[1],
            AuditEvent::Other => &[2],
        },
    };
    let (time, (thread_id, client)) = (record.time(), record.session());
    let fingerprint = [&time.to_le_bytes(), client, text]
        .into_iter()
        .fold(thread_id, |seed, bytes| xxh3_64_with_seed(bytes, seed));
    let log = Log { side: record.side(), is_audit: matches!(record, Record::Audit(_)) };
    FirstRecord { log, is_side_shown: false, time, fingerprint, offset, leading_nuls: 0 }
}

/// Files that are not read even if records show through, as they do in an archive or an export.
fn by_signature(sample: &[u8]) -> Option<Foreign> {
    let (form, remedy) = match sample {
        _ if sample.get(257..262) == Some(b"ustar") => ("a tar archive", "Unpack it first."),
        [b'P', b'K', 3, 4, ..] => ("a zip archive", "Unpack it first."),
        [0xFD, b'7', b'z', b'X', ..]
        | [b'B', b'Z', b'h', 1..=0xFF, ..]
        | [4, 0x22, 0x4D, 0x18, ..] => (
            "compressed with xz, bzip2 or lz4",
            "Decompress it first, or pipe it in: gzip and zstd are read as they are.",
        ),
        [0xFF, 0xFE, 1..=0xFF, ..] | [0xFE, 0xFF, 0, 1..=0xFF, ..] => {
            ("UTF-16 text", "Convert it with `iconv -f UTF-16 -t UTF-8`.")
        }
        [b'P', b'A', b'R', b'1', ..] => return Some(Foreign::Known("a Parquet file")),
        _ => return None,
    };
    Some(Foreign::Packed { form, remedy })
}

/// The two other logs that people have at hand when they look for this one.
fn by_text(sample: &[u8]) -> Foreign {
    if has_any(sample, &[" [INFO] ", " [WARNING] ", " [ERROR] "]) {
        Foreign::Known("ProxySQL's error log (proxysql.log)")
    } else if has_any(sample, &["# Query_time:", "Id Command"]) {
        Foreign::Known("a MySQL general or slow query log")
    } else {
        Foreign::Unknown
    }
}

fn has_any(text: &[u8], marks: &[&str]) -> bool {
    marks.iter().any(|mark| memmem::find(text, mark.as_bytes()).is_some())
}
