//! The binary events log (`eventslog_format=1`), in every layout since ProxySQL 1.2.1.
//!
//! A record is a u64 length, a type byte, and MySQL length-encoded integers and strings. Releases
//! and sides differ in what stands between the end time and the text, and nothing in a record names
//! either. Each record's layout is the one that makes its fields fit its length.
//!
//! | type | MySQL side, to 2025 | MySQL side, from 2026 | PostgreSQL side |
//! |---|---|---|---|
//! | 0 | query | query | simple query |
//! | 14, 15 | | | execute, describe |
//! | 16 | execute | | prepare |
//! | 17 | prepare | | |
//! | 18 | metadata, which has no end time | execute | |
//! | 19, 20 | | prepare, metadata | |

use std::borrow::Cow;
use std::ops::Range;

use nom::bytes::streaming::take;
use nom::combinator::fail;
use nom::number::streaming::le_u8;
use nom::{IResult, Needed, Parser};
use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, MAX_RECORD_BYTES};
use crate::item::DamageKind;
use crate::record::{Command, Record, Side, Statement};
use crate::time::{LATEST_TIMESTAMP, Micros};

const LENGTH_BYTES: usize = 8;
/// The type byte, and one byte for each field of the oldest layout.
const SHORTEST_BODY: u32 = 11;
/// User, schema, client and server are short; a longer one is not a record.
const LONGEST_NAME: u64 = 1024;
/// In a suspect place, a longer text is not searched for records.
const LONGEST_SUSPECT_TEXT: usize = 4096;
const NO_HOSTGROUP: u64 = u64::MAX;

/// How the declared length relates to the fields.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    Exact,
    /// It counts a statement id that is not written.
    OneTooMany,
    /// A block of parameters follows the text.
    WithParameters,
}

#[derive(Clone, Copy)]
struct Layout {
    /// Integers before the text, of which the last is the digest.
    integers: usize,
    length: Length,
    writer: Writer,
}

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    /// From 2.5.2 on, with an insert id between the rows affected and the rows sent.
    MySql,
    /// Up to 2.5.1.
    OldMySql,
    /// A prepared statement, with its name before the integers.
    Postgres,
    /// PostgreSQL's simple query has the very layout of MySQL's query in 2.4.5 to 2.5.1.
    Either,
}

const fn layout(integers: usize, length: Length, writer: Writer) -> Layout {
    Layout { integers, length, writer }
}

const QUERY_LAYOUTS: &[Layout] = &[
    layout(4, Length::OneTooMany, Writer::MySql),
    layout(3, Length::OneTooMany, Writer::Either),
    layout(3, Length::Exact, Writer::OldMySql), // 2.0.6 to 2.4.4
    layout(1, Length::Exact, Writer::OldMySql), // 1.2.1 to 2.0.5
];

const NAMED: Layout = layout(3, Length::Exact, Writer::Postgres);

const PREPARED_LAYOUTS: &[Layout] = &[
    layout(5, Length::Exact, Writer::MySql),
    layout(5, Length::WithParameters, Writer::MySql), // 3.0.1 on
    layout(4, Length::Exact, Writer::OldMySql),       // 2.4.5 to 2.5.1
    layout(3, Length::Exact, Writer::OldMySql),       // 2.0.6 to 2.4.4
    layout(1, Length::Exact, Writer::OldMySql),       // up to 2.0.5
];

/// The fields that every layout begins with.
struct Head<'a> {
    kind: u8,
    thread_id: u64,
    user: &'a [u8],
    schema: &'a [u8],
    client: &'a [u8],
    hostgroup: u64,
    server: &'a [u8],
    start: u64,
    end: u64,
}

/// The rest of a record under a layout that fits. Positions count from the type byte.
struct Tail<'a> {
    writer: Writer,
    name: &'a [u8],
    insert_id: Option<bool>,
    rows_affected: Option<u64>,
    digest: u64,
    text: Range<usize>,
    end: usize,
}

/// What the records so far show of the side that writes a log. Most records show their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SideClues {
    /// The side of records that do not show theirs.
    pub expected: Side,
    /// Whether a record has shown its side.
    pub is_shown: bool,
}

/// Why no record begins at some position.
enum Unframed {
    Incomplete,
    Mismatch,
    Unusable(DamageKind),
}

/// `paused` says that the writer has nothing more for now, so a whole record must not be kept
/// waiting for the bytes after it. `suspect` says that false records may overlap here, so to
/// search the whole text of each would take quadratic time.
#[inline(always)]
pub(super) fn parse<'a>(
    bytes: &'a [u8],
    clues: &mut SideClues,
    ended: bool,
    paused: bool,
    suspect: bool,
) -> Attempt<'a> {
    let (head, tail) = match frame(bytes, clues.expected, ended) {
        Ok(parts) => parts,
        Err(Unframed::Incomplete) => return Attempt::Incomplete,
        Err(Unframed::Mismatch) => return Attempt::Mismatch,
        Err(Unframed::Unusable(kind)) => return Attempt::Unusable(kind, 1),
    };
    let length = LENGTH_BYTES + tail.end;
    let Some(body) = bytes.get(LENGTH_BYTES..length) else {
        return Attempt::Incomplete;
    };
    let (text, text_at) = (&body[tail.text.clone()], LENGTH_BYTES + tail.text.start);
    // A length's high bytes are NUL, and SQL seldom has any.
    if let Some(nul) = memchr::memchr(0, &bytes[text_at..length]) {
        match swallows_record(bytes, text_at..length, nul, ended || paused, suspect) {
            None => return Attempt::Incomplete,
            Some(true) => return Attempt::Overreaching(length),
            Some(false) => {}
        }
    }
    let command = match (head.kind, tail.writer) {
        _ if head.is_metadata() => return Attempt::Metadata(length),
        (0, _) => Command::Query,
        (15, _) => Command::Describe,
        (16, Writer::Postgres) | (17 | 19, _) => Command::Prepare,
        _ => Command::Execute,
    };
    let statement = Statement {
        side: clues.side(tail.writer, head.server),
        command,
        thread_id: head.thread_id,
        user: Cow::Borrowed(head.user),
        schema: Cow::Borrowed(head.schema),
        client: Cow::Borrowed(head.client),
        hostgroup: u32::try_from(head.hostgroup).ok(),
        server: Cow::Borrowed(head.server),
        start: head.start as Micros,
        end: head.end as Micros,
        text: Cow::Borrowed(text),
        name: Cow::Borrowed(tail.name),
        insert_id: tail.insert_id,
        rows_affected: tail.rows_affected,
        undigested: tail.digest == 0,
        ..Statement::default()
    };
    Attempt::Record(Record::Statement(statement), length)
}

impl SideClues {
    #[inline(always)]
    fn side(&mut self, writer: Writer, server: &[u8]) -> Side {
        let side = match writer {
            Writer::MySql | Writer::OldMySql => Side::MySql,
            Writer::Postgres => Side::Postgres,
            // Also 25432 and the like, as people choose for a second server.
            Writer::Either if server.ends_with(b"5432") => Side::Postgres,
            Writer::Either if server.ends_with(b"3306") => Side::MySql,
            Writer::Either => return self.expected,
        };
        *self = Self { expected: side, is_shown: true };
        side
    }
}

impl Head<'_> {
    #[inline(always)]
    fn is_metadata(&self) -> bool {
        self.kind == 20 || (self.kind == 18 && self.end == 0)
    }
}

/// The length of the record that begins here, if one does. `None` until the bytes can tell.
fn record_length(bytes: &[u8], ended: bool) -> Option<Option<usize>> {
    match frame(bytes, Side::MySql, ended) {
        Ok((_, tail)) => Some(Some(LENGTH_BYTES + tail.end)),
        Err(Unframed::Incomplete) if !ended => None,
        Err(_) => Some(None),
    }
}

/// Reads everything but the text, so that a false length is found without waiting for its bytes.
#[inline(always)]
fn frame(bytes: &[u8], expected: Side, ended: bool) -> Result<(Head<'_>, Tail<'_>), Unframed> {
    // Text has no NUL bytes, so this alone tells a record of 123 bytes, which begins with `{`,
    // from JSON.
    let Some((length, rest)) = bytes.split_first_chunk::<LENGTH_BYTES>() else {
        let may_be_length = bytes.iter().skip(4).all(|&byte| byte == 0);
        return Err(if may_be_length { Unframed::Incomplete } else { Unframed::Mismatch });
    };
    let declared = match u32::try_from(u64::from_le_bytes(*length)) {
        Ok(declared @ SHORTEST_BODY..) => declared as usize,
        _ => return Err(Unframed::Mismatch),
    };
    let body = &rest[..declared.min(rest.len())];
    let short = body.len() < declared;
    let (fields, head) = match head(body) {
        Ok(parsed) => parsed,
        Err(nom::Err::Incomplete(_)) if short => return Err(Unframed::Incomplete),
        Err(_) => return Err(Unframed::Mismatch),
    };
    let at = body.len() - fields.len();
    let layouts = match head.kind {
        _ if head.is_metadata() => QUERY_LAYOUTS,
        _ if head.end == 0 => return Err(Unframed::Mismatch),
        0 => QUERY_LAYOUTS,
        14 | 15 => &[NAMED],
        16 => match tail(fields, at, declared, NAMED) {
            Ok((_, tail)) if is_postgres_prepare(&tail, expected) => &[NAMED],
            Err(nom::Err::Incomplete(_)) if short => return Err(Unframed::Incomplete),
            _ => PREPARED_LAYOUTS,
        },
        17..=19 => PREPARED_LAYOUTS,
        _ => return Err(Unframed::Unusable(DamageKind::UnknownEvent)),
    };

    let mut fitting = None;
    for &layout in layouts {
        match tail(fields, at, declared, layout) {
            Ok((_, tail)) if is_digest(tail.digest) => {
                fitting = Some(tail);
                break;
            }
            Ok((_, tail)) if fitting.is_none() && layout.length != Length::WithParameters => {
                fitting = Some(tail);
            }
            // One byte short can be the whole record, if its length says one too many.
            Err(nom::Err::Incomplete(_)) if body.len() + 1 < declared => {
                return Err(Unframed::Incomplete);
            }
            _ => {}
        }
    }
    match fitting {
        Some(_) if declared > MAX_RECORD_BYTES => Err(Unframed::Unusable(DamageKind::TooLong)),
        Some(tail) => Ok((head, tail)),
        None if body.len() + 1 == declared && !ended => Err(Unframed::Incomplete),
        None => Err(Unframed::Mismatch),
    }
}

/// Under a wrong layout the lengths fit now and then by chance, but the digest is then a row count
/// or a length, where a real one is a 64-bit hash or zero.
#[inline(always)]
fn is_digest(digest: u64) -> bool {
    digest == 0 || digest > u64::from(u32::MAX)
}

/// Tells PostgreSQL's type 16 from MySQL's, which has a statement id where the name's length would
/// be. No id is 0, but a name of one letter reads the same as id 1 and a number of rows.
#[inline(always)]
fn is_postgres_prepare(tail: &Tail<'_>, expected: Side) -> bool {
    let is_text = tail.name.iter().all(|byte| !byte.is_ascii_control());
    is_text && is_digest(tail.digest) && (tail.name.len() != 1 || expected == Side::Postgres)
}

#[inline(always)]
fn head(input: &[u8]) -> IResult<&[u8], Head<'_>> {
    let (input, kind) = le_u8(input)?;
    let (input, thread_id) = integer(input)?;
    let (input, user) = name(input)?;
    let (input, schema) = name(input)?;
    let (input, client) = name(input)?;
    let (input, hostgroup) = integer(input)?;
    let (input, server) = if hostgroup == NO_HOSTGROUP { (input, &[][..]) } else { name(input)? };
    let (input, start) = integer_below(input, LATEST_TIMESTAMP as u64)?;
    let (input, end) = integer_below(input, LATEST_TIMESTAMP as u64)?;
    Ok((input, Head { kind, thread_id, user, schema, client, hostgroup, server, start, end }))
}

#[inline(always)]
fn tail(fields: &[u8], at: usize, declared: usize, layout: Layout) -> IResult<&[u8], Tail<'_>> {
    let Layout { integers, length, writer } = layout;
    let (mut input, name) =
        if writer == Writer::Postgres { name(fields)? } else { (fields, &[][..]) };
    let mut last_four = [0; 4];
    for _ in 0..integers {
        let (rest, next) = integer(input)?;
        (input, last_four) = (rest, [last_four[1], last_four[2], last_four[3], next]);
    }
    let (input, text_length) = integer_below(input, declared as u64)?;
    let text_start = at + fields.len() - input.len();
    let text = text_start..text_start + text_length as usize;
    let end = match length {
        Length::Exact if text.end == declared => declared,
        Length::OneTooMany if text.end + 1 == declared => text.end,
        Length::WithParameters if text.end < declared => declared,
        _ => return fail().parse(input),
    };
    let (rows_affected, insert_id) = match (writer, last_four) {
        (Writer::MySql, [rows, id, ..]) => (Some(rows), Some(id != 0 && rows != 0)),
        (_, [_, rows, ..]) => ((integers > 1).then_some(rows), None),
    };
    let digest = last_four[3];
    Ok((input, Tail { writer, name, insert_id, rows_affected, digest, text, end }))
}

#[inline(always)]
fn integer(input: &[u8]) -> IResult<&[u8], u64> {
    // nom's own numbers are put together a byte at a time.
    let (value, rest) = match *input {
        [small @ 0..=250, ref rest @ ..] => (u64::from(small), rest),
        [254, a, b, c, d, e, f, g, h, ref rest @ ..] => {
            (u64::from_le_bytes([a, b, c, d, e, f, g, h]), rest)
        }
        [252, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
        [253, a, b, c, ref rest @ ..] => (u32::from_le_bytes([a, b, c, 0]).into(), rest),
        [] | [252..=254, ..] => return Err(nom::Err::Incomplete(Needed::Unknown)),
        _ => return fail().parse(input),
    };
    Ok((rest, value))
}

#[inline(always)]
fn integer_below(input: &[u8], limit: u64) -> IResult<&[u8], u64> {
    match integer(input)? {
        (rest, value) if value < limit => Ok((rest, value)),
        _ => fail().parse(input),
    }
}

#[inline(always)]
fn name(input: &[u8]) -> IResult<&[u8], &[u8]> {
    let (input, length) = integer_below(input, LONGEST_NAME + 1)?;
    take(length as usize).parse(input)
}

/// Whether a record was cut short in its text, so that its length now reaches over the records
/// written after it. A blob can hold what looks like a record too, but more SQL follows that.
#[cold]
fn swallows_record(
    bytes: &[u8],
    Range { start: text, end }: Range<usize>,
    nul: usize,
    ended: bool,
    suspect: bool,
) -> Option<bool> {
    let intact =
        || Some((ended && bytes.len() == end) || record_length(&bytes[end..], ended)?.is_some());
    if suspect && end - text > LONGEST_SUSPECT_TEXT {
        return Some(!intact()?);
    }
    let mut at = (text + nul).saturating_sub(4).max(text);
    let mut in_record = false;
    while at < end {
        let length = record_length(&bytes[at..], ended)?;
        in_record = length.is_some();
        at += length.unwrap_or(1);
    }
    Some(in_record && (at == end || !intact()?))
}
