//! The binary events log (`mysql-eventslog_format=1`), in every layout since ProxySQL 1.2.1.
//!
//! A record is a u64 length, a type byte, and MySQL length-encoded integers and strings. Releases
//! differ in how many integers stand between the end time and the text, and nothing in a record
//! names its release. Each record's layout is the one that makes its fields fit its length.

use std::borrow::Cow;

use nom::bytes::streaming::take;
use nom::combinator::{cond, fail, verify};
use nom::number::streaming::le_u8;
use nom::{IResult, Needed, Parser};

use super::{Attempt, Command, DamageKind, MAX_RECORD_BYTES, Record, Statement};
use crate::time::{LATEST_TIMESTAMP, Micros};

const LENGTH_BYTES: usize = 8;
/// The type byte, and one byte for each field of the oldest layout.
const SHORTEST_BODY: usize = 11;
/// User, schema, client and server are short; a longer one is not a record.
const LONGEST_NAME: u64 = 1024;
/// In a suspect place, a longer text is not searched for records.
const LONGEST_SUSPECT_TEXT: usize = 4096;
const NO_HOSTGROUP: u64 = u64::MAX;

const QUERY: u8 = 0;
const EXECUTE: u8 = 16;
const PREPARE: u8 = 17;
const METADATA: u8 = 18;
/// EXECUTE and DESCRIBE in the PostgreSQL events log.
const POSTGRES_TYPES: [u8; 2] = [14, 15];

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
    /// Integers between the end time and the text. The last is the digest.
    integers: usize,
    length: Length,
    /// Whether the three before the digest are rows affected, insert id and rows sent.
    insert_id: bool,
}

const fn layout(integers: usize, length: Length, insert_id: bool) -> Layout {
    Layout { integers, length, insert_id }
}

const QUERY_LAYOUTS: &[Layout] = &[
    layout(4, Length::OneTooMany, true),  // 2.5.2 on
    layout(3, Length::OneTooMany, false), // 2.4.5 to 2.5.1
    layout(3, Length::Exact, false),      // 2.0.6 to 2.4.4
    layout(1, Length::Exact, false),      // 1.2.1 to 2.0.5
];

const PREPARED_LAYOUTS: &[Layout] = &[
    layout(5, Length::Exact, true),          // 2.5.2 on
    layout(5, Length::WithParameters, true), // 3.0.1 on
    layout(4, Length::Exact, false),         // 2.4.5 to 2.5.1
    layout(3, Length::Exact, false),         // 2.0.6 to 2.4.4
    layout(1, Length::Exact, false),         // up to 2.0.5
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
struct Tail {
    layout: Layout,
    insert_id: bool,
    digest: u64,
    text: std::ops::Range<usize>,
    end: usize,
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
pub(super) fn parse(bytes: &[u8], ended: bool, paused: bool, suspect: bool) -> Attempt<'_> {
    let (head, tail) = match frame(bytes, ended) {
        Ok(parts) => parts,
        Err(Unframed::Incomplete) => return Attempt::Incomplete,
        Err(Unframed::Mismatch) => return Attempt::Mismatch,
        Err(Unframed::Unusable(kind)) => return Attempt::Unusable(kind, 1),
    };
    let length = LENGTH_BYTES + tail.end;
    let Some(body) = bytes.get(LENGTH_BYTES..length) else {
        return Attempt::Incomplete;
    };
    match swallows_record(bytes, LENGTH_BYTES + tail.text.start, length, ended || paused, suspect) {
        None => return Attempt::Incomplete,
        Some(true) => return Attempt::Overreaching(length),
        Some(false) => {}
    }
    // A simple query in the PostgreSQL log has the very layout of 2.4.5; only its server tells.
    if tail.layout.integers == 3 && head.server.ends_with(b":5432") {
        return Attempt::Unusable(DamageKind::Postgres, length);
    }
    let command = match head.kind {
        METADATA => return Attempt::Record(Record::Metadata, length),
        EXECUTE => Command::Execute,
        PREPARE => Command::Prepare,
        _ => Command::Query,
    };
    let statement = Statement {
        command,
        thread_id: head.thread_id,
        user: Cow::Borrowed(head.user),
        schema: Cow::Borrowed(head.schema),
        client: Cow::Borrowed(head.client),
        hostgroup: u32::try_from(head.hostgroup).ok(),
        server: Cow::Borrowed(head.server),
        start: head.start as Micros,
        end: head.end as Micros,
        text: Cow::Borrowed(&body[tail.text]),
        insert_id: tail.layout.insert_id.then_some(tail.insert_id),
        undigested: tail.digest == 0,
        ..Statement::default()
    };
    Attempt::Record(Record::Statement(statement), length)
}

/// The length of the record that begins here, if one does. `None` until the bytes can tell.
fn record_length(bytes: &[u8], ended: bool) -> Option<Option<usize>> {
    match frame(bytes, ended) {
        Ok((_, tail)) => Some(Some(LENGTH_BYTES + tail.end)),
        Err(Unframed::Incomplete) if !ended => None,
        Err(_) => Some(None),
    }
}

/// Reads everything but the text, so that a false length is found without waiting for its bytes.
fn frame(bytes: &[u8], ended: bool) -> Result<(Head<'_>, Tail), Unframed> {
    // Text has no NUL bytes, so this alone tells a record of 123 bytes, which begins with `{`,
    // from JSON.
    if bytes.iter().take(LENGTH_BYTES).skip(4).any(|&byte| byte != 0) {
        return Err(Unframed::Mismatch);
    }
    let Some((length, rest)) = bytes.split_first_chunk::<LENGTH_BYTES>() else {
        return Err(Unframed::Incomplete);
    };
    let declared = u64::from_le_bytes(*length) as usize;
    if declared < SHORTEST_BODY {
        return Err(Unframed::Mismatch);
    }
    let body = &rest[..declared.min(rest.len())];
    let short = body.len() < declared;
    let (fields, head) = match head(body) {
        Ok(parsed) => parsed,
        Err(nom::Err::Incomplete(_)) if short => return Err(Unframed::Incomplete),
        Err(_) => return Err(Unframed::Mismatch),
    };
    if head.kind != METADATA && head.end == 0 {
        return Err(Unframed::Mismatch);
    }
    let layouts = match head.kind {
        QUERY | METADATA => QUERY_LAYOUTS,
        EXECUTE | PREPARE => PREPARED_LAYOUTS,
        kind if POSTGRES_TYPES.contains(&kind) => {
            return Err(Unframed::Unusable(DamageKind::Postgres));
        }
        _ => return Err(Unframed::Unusable(DamageKind::UnknownEvent)),
    };

    // Under a wrong layout the lengths fit now and then by chance, but the digest is then a
    // row count or a length, where a real one is a 64-bit hash or zero.
    let mut fitting = None;
    for &layout in layouts {
        match tail(fields, body.len() - fields.len(), declared, layout) {
            Ok((_, tail)) if tail.digest == 0 || tail.digest > u64::from(u32::MAX) => {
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

fn head(input: &[u8]) -> IResult<&[u8], Head<'_>> {
    let time = || verify(integer, |&time| time < LATEST_TIMESTAMP as u64);
    let (input, (kind, thread_id, user, schema, client, hostgroup)) =
        (le_u8, integer, name, name, name, integer).parse(input)?;
    let (input, (server, start, end)) =
        (cond(hostgroup != NO_HOSTGROUP, name), time(), time()).parse(input)?;
    let server = server.unwrap_or_default();
    Ok((input, Head { kind, thread_id, user, schema, client, hostgroup, server, start, end }))
}

fn tail(fields: &[u8], at: usize, declared: usize, layout: Layout) -> IResult<&[u8], Tail> {
    let mut input = fields;
    let mut last_four = [0; 4];
    for _ in 0..layout.integers {
        let (rest, next) = integer(input)?;
        (input, last_four) = (rest, [last_four[1], last_four[2], last_four[3], next]);
    }
    let [rows_affected, insert_id, _rows_sent, digest] = last_four;
    let (input, text_length) = verify(integer, |&length| length < declared as u64).parse(input)?;
    let text_start = at + fields.len() - input.len();
    let text = text_start..text_start + text_length as usize;
    let end = match layout.length {
        Length::Exact if text.end == declared => declared,
        Length::OneTooMany if text.end + 1 == declared => text.end,
        Length::WithParameters if text.end < declared => declared,
        _ => return fail().parse(input),
    };
    let insert_id = insert_id != 0 && rows_affected != 0;
    Ok((input, Tail { layout, insert_id, digest, text, end }))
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
fn name(input: &[u8]) -> IResult<&[u8], &[u8]> {
    let (input, length) = verify(integer, |&length| length <= LONGEST_NAME).parse(input)?;
    take(length as usize).parse(input)
}

/// Whether a record was cut short in its text, so that its length now reaches over the records
/// written after it. A blob can hold what looks like a record too, but more SQL follows that.
fn swallows_record(
    bytes: &[u8],
    text: usize,
    end: usize,
    ended: bool,
    suspect: bool,
) -> Option<bool> {
    // A length's high bytes are NUL, and SQL seldom has any.
    let Some(nul) = memchr::memchr(0, &bytes[text..end]) else {
        return Some(false);
    };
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
