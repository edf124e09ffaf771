//! A JSON statement exactly as the proxy writes it: known keys, in their order, with no spaces.
//!
//! This is only a shorter way. What it reads, [`json`](super::json) reads the same, and that gets
//! whatever it declines.

use std::borrow::Cow;

use wide::i8x16;

use super::json::{UNDIGESTED, command, moment, sqlstate};
use crate::record::{Command, Side, Statement};

/// A longer record is declined, which bounds the buffer for its text.
const LONGEST_BYTES: usize = 64 << 10;
/// No number of so many digits overflows.
const MOST_DIGITS: usize = 18;

/// The value after a key, if that is there. A closure would not be inlined.
macro_rules! optional {
    ($after_key:expr, $read:ident) => {
        match $after_key {
            Some(rest) => Some(rest.$read()?),
            None => None,
        }
    };
}

/// The statement that `bytes` begins with, and its length. A text with escapes goes into `buffer`.
#[inline(always)]
pub(super) fn parse<'a>(
    bytes: &'a [u8],
    buffer: &'a mut Vec<u8>,
) -> Option<(Statement<'a>, usize)> {
    let bytes = &bytes[..bytes.len().min(LONGEST_BYTES)];
    let mut rest = Rest(bytes);
    let client = rest.after(br#"{"client":""#)?.string()?;
    optional!(rest.after(br#","client_stmt_id":"#), integer);
    let name = optional!(rest.after(br#","client_stmt_name":""#), string);
    let digest = rest.after(br#","digest":""#)?.string_of::<18>()?;
    rest.after(br#"","duration_us":"#)?.integer()?;
    rest.after(br#","endtime":""#)?.string_of::<26>()?;
    let end = rest.after(br#"","endtime_timestamp_us":"#)?.timestamp()?;
    let errno = optional!(rest.after(br#","errno":"#), integer);
    let error = optional!(rest.after(br#","error":""#), string);
    let (side, command) = match rest.after(br#","event":"COM_QUERY""#) {
        Some(_) => (Side::MySql, Command::Query),
        None => command(rest.after(br#","event":""#)?.string()?)?,
    };
    let hostgroup = match rest.after(br#","hostgroup_id":"#)?.after(b"-1") {
        Some(_) => None,
        None => u32::try_from(rest.integer()?).ok(),
    };
    optional!(rest.after(br#","last_gtid":""#), string);
    let insert_id = optional!(rest.after(br#","last_insert_id":"#), integer);
    let text = rest.after(br#","query":""#)?.text(buffer)?;
    let rows_affected = optional!(rest.after(br#","rows_affected":"#), integer);
    optional!(rest.after(br#","rows_sent":"#), integer);
    let schema = rest.after(br#","schemaname":""#)?.string()?;
    let server = optional!(rest.after(br#","server":""#), string);
    let code = optional!(rest.after(br#","sqlstate":""#), string);
    rest.after(br#","starttime":""#)?.string_of::<26>()?;
    let start = rest.after(br#"","starttime_timestamp_us":"#)?.timestamp()?;
    let thread_id = rest.after(br#","thread_id":"#)?.integer()?;
    let user = rest.after(br#","username":""#)?.string()?;
    rest.after(b"}")?;

    let statement = Statement {
        side,
        command,
        thread_id,
        user: Cow::Borrowed(user),
        schema: Cow::Borrowed(schema),
        client: Cow::Borrowed(client),
        hostgroup,
        server: Cow::Borrowed(server.unwrap_or_default()),
        start: moment(start as i64)?,
        end: moment(end as i64)?,
        text: Cow::Borrowed(text),
        insert_id: Some(insert_id.is_some_and(|id| id != 0) && rows_affected != Some(0)),
        errno: errno.and_then(|errno| u32::try_from(errno).ok()),
        error: Cow::Borrowed(error.unwrap_or_default()),
        undigested: digest == UNDIGESTED,
        name: Cow::Borrowed(name.unwrap_or_default()),
        rows_affected,
        sqlstate: code.and_then(sqlstate),
    };
    Some((statement, bytes.len() - rest.0.len()))
}

/// What is yet to be read. Each method declines the record with `None`.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn after<const N: usize>(&mut self, expected: &[u8; N]) -> Option<&mut Self> {
        self.0 = self.0.split_first_chunk().filter(|(head, _)| *head == expected)?.1;
        Some(self)
    }

    #[inline(always)]
    fn integer(&mut self) -> Option<u64> {
        if let [digit @ b'0'..=b'9', b',', ..] = *self.0 {
            self.take(1);
            return Some(u64::from(digit - b'0'));
        }
        let (mut value, mut length) = (0u64, 0);
        while let Some(digit @ b'0'..=b'9') = self.0.get(length) {
            value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            length += 1;
        }
        let is_valid = (1..=MOST_DIGITS).contains(&length) && self.0[0] != b'0';
        self.0 = &self.0[length..];
        is_valid.then_some(value)
    }

    /// Sixteen digits, as from 2001 on.
    #[inline(always)]
    fn timestamp(&mut self) -> Option<u64> {
        let (high, rest) = self.0.split_first_chunk().filter(|(high, _)| high[0] != b'0')?;
        let (low, rest) = rest.split_first_chunk()?;
        self.0 = rest;
        Some(eight_digits(*high)? * 100_000_000 + eight_digits(*low)?)
    }

    /// The rest of a string of printable ASCII with no escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<&'a [u8]> {
        let plain = self.plain()?;
        self.after(b"\"").map(|_| plain)
    }

    /// The inside of such a string, whose length is known: from 16 to 32.
    #[inline(always)]
    fn string_of<const N: usize>(&mut self) -> Option<&'a [u8]> {
        let inside: &[u8; N];
        (inside, self.0) = self.0.split_first_chunk()?;
        (special(inside.first_chunk()?) | special(inside.last_chunk()?) == 0).then_some(inside)
    }

    /// The rest of any string but one with a `\u`, which the proxy writes only for rare bytes.
    #[inline(always)]
    fn text(&mut self, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let plain = self.plain()?;
        if self.after(b"\"").is_some() {
            return Some(plain);
        }
        buffer.clear();
        buffer.extend_from_slice(plain);
        self.0 = unescape(Self(self.0), buffer)?;
        Some(buffer)
    }

    /// Up to the first [`special`] byte. So the last record of the bytes is most often declined.
    #[inline(always)]
    fn plain(&mut self) -> Option<&'a [u8]> {
        let mut ahead = self.0;
        loop {
            let (chunk, after) = ahead.split_first_chunk()?;
            match special(chunk) {
                0 => ahead = after,
                bits => {
                    let passed = self.0.len() - ahead.len();
                    return Some(self.take(passed + bits.trailing_zeros() as usize));
                }
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }
}

/// A bit for each quote, backslash, control character and byte that is not ASCII.
#[inline(always)]
fn special(chunk: &[u8; 16]) -> u32 {
    let (bytes, each) =
        (i8x16::from_array(chunk.map(u8::cast_signed)), |byte| i8x16::splat(byte as i8));
    (bytes.simd_eq(each(b'"')) | bytes.simd_eq(each(b'\\')) | bytes.simd_lt(each(b' ')))
        .to_bitmask()
}

/// Adds the rest of a string to `text`, and gives what follows it.
fn unescape<'a>(mut rest: Rest<'a>, text: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, after) = match rest.0 {
            [b'"', after @ ..] => return Some(after),
            [b'\\', byte @ (b'"' | b'\\' | b'/'), after @ ..]
            | [byte @ 0x80..=0xFF, after @ ..] => (*byte, after),
            [b'\\', b'n', after @ ..] => (b'\n', after),
            [b'\\', b'r', after @ ..] => (b'\r', after),
            [b'\\', b't', after @ ..] => (b'\t', after),
            _ => return None,
        };
        text.push(byte);
        rest.0 = after;
        text.extend_from_slice(rest.plain()?);
    }
}

/// All at once: neighbours are joined into pairs, fours, and the whole.
#[inline(always)]
fn eight_digits(text: [u8; 8]) -> Option<u64> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let digits = u64::from_le_bytes(text) ^ (u64::from(b'0') * ONES);
    if (digits | digits.wrapping_add((0x80 - 10) * ONES)) & (0x80 * ONES) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    Some((fours & 0xFFFF) * 10_000 + (fours >> 32))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use serde_json::json;

    use super::super::attempt::Attempt;
    use super::super::json;
    use super::*;
    use crate::record::Record;

    const NEXT: &[u8] = b"\n{\"client\":\"10.0.0.1";
    const OPTIONAL: [&str; 10] = [
        "client_stmt_name",
        "sqlstate",
        "client_stmt_id",
        "errno",
        "error",
        "last_gtid",
        "last_insert_id",
        "rows_affected",
        "rows_sent",
        "server",
    ];

    prop_compose! {
        /// As the proxy writes one.
        fn lines()(
            names in prop::array::uniform6("[ !#-\\[\\]-~]{0,20}"),
            numbers in prop::array::uniform6(prop_oneof![0..3u64, 0..9000u64, 0..1u64 << 59]),
            times in prop::array::uniform2(1_000_000_000_000_000..7_000_000_000_000_000u64),
            event in select(&["COM_QUERY", "COM_STMT_PREPARE", "PGSQL_STMT_DESCRIBE"][..]),
            digest in select(&["0x0000000000000000", "0x9E73B87986E5746F"][..]),
            hostgroup in select(&[-1, 0, 10, 1i64 << 32][..]),
            query in "([ -~]{0,20}[\"\\\\\n\r\té€🙂]?){0,5}",
            left_out in prop::array::uniform10(any::<bool>()),
        ) -> Vec<u8> {
            let mut line = json!({
                "client": names[0], "client_stmt_id": 7, "client_stmt_name": names[1],
                "sqlstate": "40P01", "digest": digest, "duration_us": numbers[0],
                "endtime": "2026-12-25 03:08:58.294447", "endtime_timestamp_us": times[0],
                "errno": numbers[1], "error": names[1], "event": event, "hostgroup_id": hostgroup,
                "last_gtid": names[2], "last_insert_id": numbers[2], "query": query,
                "rows_affected": numbers[3], "rows_sent": numbers[4], "schemaname": names[3],
                "server": names[4], "starttime": "2026-12-25 03:08:58.294235",
                "starttime_timestamp_us": times[1], "thread_id": numbers[5], "username": names[5],
            });
            for (key, _) in OPTIONAL.iter().zip(left_out).filter(|(_, is_left_out)| *is_left_out) {
                line.as_object_mut().unwrap().remove(*key);
            }
            line.to_string().into()
        }
    }

    /// Says whether it is read at all.
    fn is_read_as_json_is(line: &[u8]) -> bool {
        let mut buffer = b"left over".to_vec();
        let Some((statement, length)) = parse(line, &mut buffer) else { return false };
        let shown = line.escape_ascii();
        let Attempt::Record(record, its_length) = json::parse(line) else { panic!("{shown}") };
        assert_eq!((Record::Statement(statement), length), (record, its_length), "{shown}");
        true
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn the_proxys_lines_are_read_as_the_full_parser_reads_them(line in lines(), cut: Index) {
            prop_assert!(is_read_as_json_is(&[&line, NEXT].concat()));
            prop_assert!(!is_read_as_json_is(&line[..cut.index(line.len())]));
        }

        #[test]
        fn a_line_with_a_fault_anywhere_is_read_the_same_or_declined(
            line in lines(),
            removed in 0..3usize,
            added in prop::collection::vec(
                prop_oneof![any::<u8>(), select(&b"\"\\/0019-.eu :,{}\0\x1F\x7F\x80\xC3"[..])], 0..3
            ),
        ) {
            let faulty = |at: usize| [&line[..at], &added, &line[at + removed..], NEXT].concat();
            let read = (0..=line.len() - removed).filter(|&at| is_read_as_json_is(&faulty(at))).count();
            prop_assert_eq!(read > line.len() / 2, removed == 0 && added.is_empty());
        }
    }
}
