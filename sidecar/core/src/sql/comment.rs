//! Reads `key:value`, `key='value'` and `"key": "value"` pairs out of comments.

use std::borrow::Cow;

use super::class::{ends_value, is_key, run_end};
use super::syntax::quoted;
use super::words::is_any;

/// Decoding copies a value, and reports show far less of one than this.
pub(super) const LONGEST_VALUE: usize = 8 << 10;

/// The id in a W3C `traceparent`, or else in a pair that is named for one.
pub fn trace_id<'a>(comments: impl Iterator<Item = &'a [u8]>) -> Option<&'a str> {
    const KEYS: [&str; 5] = ["trace_id", "traceid", "trace-id", "trace.id", "dd.trace_id"];
    const LONGEST_ID: usize = 64;
    let id = |pair: Pair<'a>| match pair.key {
        b"traceparent" => pair.value.split(|&byte| byte == b'-').nth(1),
        key => is_any(key, &KEYS).then_some(pair.value),
    };
    let is_id = |id: &&[u8]| (1..=LONGEST_ID).contains(&id.len()) && id.iter().all(|&b| is_key(b));
    str::from_utf8(comments.flat_map(pairs).filter_map(id).find(is_id)?).ok()
}

/// The keys in one comment that are safe to show. In prose, a word before a colon may be someone's
/// name or part of an address, so only plain words in a list of pairs count.
pub fn listed_keys(comment: &[u8]) -> impl Iterator<Item = &str> {
    let is_plain = |key: &&[u8]| key.iter().all(|&b| b.is_ascii_alphabetic() || b"_-".contains(&b));
    let keys = pairs(comment).take_while(|pair| pair.follows_directly).map(|pair| pair.key);
    keys.filter(is_plain).filter_map(|key| str::from_utf8(key).ok())
}

#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub key: &'a [u8],
    /// Never empty, and without its quotes.
    value: &'a [u8],
    encoding: Encoding,
    /// Nothing but punctuation lies between it and the pair before, or the comment's start.
    follows_directly: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    None,
    Url,
    Json,
}

impl<'a> Pair<'a> {
    #[inline]
    pub fn decoded(&self) -> Cow<'a, [u8]> {
        match self.encoding {
            Encoding::Url if memchr::memchr3(b'%', b'+', b'\\', self.value).is_some() => {
                self.url_decoded().into()
            }
            Encoding::Json if self.value.contains(&b'\\') => {
                let text = serde_json::from_slice::<String>(&[b"\"", self.value, b"\""].concat());
                text.map_or(self.value.into(), |text| text.into_bytes().into())
            }
            _ => self.value.into(),
        }
    }

    /// sqlcommenter URL-encodes a value, then escapes its quotes. Some of its ports write a space
    /// as `+`, and double each `%` for a driver that formats the text.
    fn url_decoded(&self) -> Vec<u8> {
        let mut plain = Vec::with_capacity(self.value.len());
        let mut rest = self.value;
        while let Some((&first, after)) = rest.split_first() {
            let (byte, after) = match (first, after) {
                (b'\\', [byte @ (b'\'' | b'"' | b'\\'), after @ ..])
                | (b'%', [byte @ b'%', after @ ..]) => (*byte, after),
                (b'+', _) => (b' ', after),
                _ => (first, after),
            };
            plain.push(byte);
            rest = after;
        }
        percent_encoding::percent_decode(&plain).collect()
    }
}

#[inline]
pub(super) fn pairs(comment: &[u8]) -> impl Iterator<Item = Pair<'_>> {
    let mut rest = comment;
    std::iter::from_fn(move || {
        let mut follows_directly = true;
        loop {
            let gap;
            (gap, rest) = rest.split_at(rest.iter().position(|&byte| is_key(byte))?);
            let key;
            (key, rest) = rest.split_at(run_end(rest, 0, is_key));
            let is_json = gap.ends_with(b"\"") && rest.starts_with(b"\"");
            let follows_directly = std::mem::take(&mut follows_directly);
            let after = match rest[usize::from(is_json)..].trim_ascii_start() {
                // `Cart::load` is a name, and `https://` an address.
                [b':', b':', ..] | [b':', b'/', b'/', ..] => continue,
                [b':' | b'=', after @ ..] => after,
                _ => continue,
            };
            let spaced = after.first().is_some_and(u8::is_ascii_whitespace);
            let after = after.trim_ascii_start();
            let (value, encoding) = match after {
                [b'\'' | b'"', ..] => {
                    let text;
                    (text, rest) = after.split_at(quoted(after, true));
                    let value = text[1..].strip_suffix(&text[..1]).unwrap_or(&text[1..]);
                    (value, if is_json { Encoding::Json } else { Encoding::Url })
                }
                _ if is_json => {
                    let number;
                    (number, rest) = after.split_at(run_end(after, 0, is_key));
                    (if number == b"null" { &[][..] } else { number }, Encoding::None)
                }
                _ => {
                    let is_tight = !spaced && !comment[0].is_ascii_whitespace();
                    let (text, tail) =
                        after.split_at(bare_value(after, is_tight || gap.contains(&b',')));
                    // In `note: conn_tag:x` the word after the space may be a pair of its own.
                    rest = if spaced && text.contains(&b':') { after } else { tail };
                    if spaced && text.contains(&b'=') {
                        rest = after;
                        continue;
                    }
                    (
                        text.strip_suffix(b"*").filter(|_| tail.is_empty()).unwrap_or(text),
                        Encoding::None,
                    )
                }
            };
            if !value.is_empty() {
                let value = &value[..value.len().min(LONGEST_VALUE)];
                return Some(Pair { key, value, encoding, follows_directly });
            }
        }
    })
}

/// Length of the value without quotes that `text` begins with. It ends at a blank, but marginalia
/// writes `application:Back office,controller:orders`: in such a list it goes on over plain words.
#[inline]
fn bare_value(text: &[u8], is_in_list: bool) -> usize {
    let first_word = run_end(text, 0, |byte| !ends_value(byte));
    if !matches!(text[first_word..], [b' ', _, ..]) {
        return first_word;
    }
    let end = run_end(text, first_word, |byte| {
        byte == b' ' || !(ends_value(byte) || b":=*".contains(&byte))
    });
    let is_whole = match &text[end..] {
        [] => is_in_list && !text.ends_with(b" "),
        [b',', next @ ..] => matches!(next.get(run_end(next, 0, is_key)), Some(b':' | b'=')),
        _ => false,
    };
    if is_whole { text[..end].trim_ascii_end().len() } else { first_word }
}
