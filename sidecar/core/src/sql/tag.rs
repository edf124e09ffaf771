//! Reads `key:value` and `key='value'` pairs out of comments.

use std::borrow::Cow;

pub use super::class::is_key;
use super::class::{ends_value, run_end};
use super::scanner::quoted;
use super::words::is_any;

/// Decoding copies a value, and reports show far less of one than this.
const LONGEST_VALUE: usize = 8 << 10;

/// The value of the first of `keys` that any of the comments has.
pub fn find<'a>(
    comments: impl Iterator<Item = &'a [u8]>,
    keys: &[String],
) -> Option<Cow<'a, [u8]>> {
    // Only the keys before that of the best so far can do better.
    let (mut best, mut better) = (None, keys);
    for comment in comments {
        for pair in pairs(comment) {
            match better.iter().position(|key| key.as_bytes() == pair.key) {
                Some(0) => return Some(pair.decoded()),
                Some(rank) => (best, better) = (Some(pair), &keys[..rank]),
                None => {}
            }
        }
    }
    best.map(|pair| pair.decoded())
}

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

/// The keys in one comment.
pub fn keys(comment: &[u8]) -> impl Iterator<Item = &[u8]> {
    pairs(comment).map(|pair| pair.key)
}

struct Pair<'a> {
    key: &'a [u8],
    /// Never empty, and without its quotes.
    value: &'a [u8],
    quoted: bool,
}

impl<'a> Pair<'a> {
    /// sqlcommenter URL-encodes a value, then escapes its quotes. Some of its ports write a space
    /// as `+`, and double each `%` for a driver that formats the text.
    fn decoded(&self) -> Cow<'a, [u8]> {
        if !self.quoted || memchr::memchr3(b'%', b'+', b'\\', self.value).is_none() {
            return Cow::Borrowed(self.value);
        }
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
        Cow::Owned(percent_encoding::percent_decode(&plain).collect())
    }
}

fn pairs(comment: &[u8]) -> impl Iterator<Item = Pair<'_>> {
    let mut rest = comment;
    std::iter::from_fn(move || {
        loop {
            rest = &rest[rest.iter().position(|&byte| is_key(byte))?..];
            let key;
            (key, rest) = rest.split_at(run_end(rest, 0, is_key));
            let [b':' | b'=', after @ ..] = rest.trim_ascii_start() else { continue };
            let spaced = after.first().is_some_and(u8::is_ascii_whitespace);
            let after = after.trim_ascii_start();
            let is_quoted = matches!(after.first(), Some(b'\'' | b'"'));
            let value = if is_quoted {
                let (text, tail) = after.split_at(quoted(after, true));
                rest = tail;
                text[1..].strip_suffix(&text[..1]).unwrap_or(&text[1..])
            } else {
                let (text, tail) = after.split_at(run_end(after, 0, |byte| !ends_value(byte)));
                // In `note: conn_tag:x` the word after the space may be a pair of its own.
                rest = if spaced { after } else { tail };
                if spaced && text.contains(&b'=') {
                    continue;
                }
                text.strip_suffix(b"*").filter(|_| tail.is_empty()).unwrap_or(text)
            };
            if !value.is_empty() {
                let value = &value[..value.len().min(LONGEST_VALUE)];
                return Some(Pair { key, value, quoted: is_quoted });
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::Scanner;

    fn tag(text: &str, keys: &[&str]) -> Option<String> {
        let keys: Vec<String> = keys.iter().map(|&key| key.into()).collect();
        let mut scanner = Scanner::default();
        scanner.scan(text.as_bytes());
        let found = super::find(scanner.comments(text.as_bytes()), &keys);
        found.map(|value| String::from_utf8_lossy(&value).into_owned())
    }

    #[test]
    fn the_default_key_is_found_in_any_comment() {
        for text in [
            "/* conn_tag: pay */ BEGIN",
            "/**conn_tag:pay**/ BEGIN",
            "BEGIN /*conn_tag:pay*/",
            "/* conn_tag='pay' */ BEGIN",
            "/* conn_tag = \"pay\" */ BEGIN",
            "/* conn_tag: pay */ BEGIN",
            "/* hostgroup=1;conn_tag=pay; */ BEGIN",
            "/* note: conn_tag:pay */ BEGIN",
            "/* other */ SELECT /*+ NO_ICP(t) */ 1 -- conn_tag:pay",
            "SELECT '/* conn_tag:wrong */' # conn_tag:pay\n",
            "/* conn_tag:pay */ SELECT 1 /* conn_tag:second */",
        ] {
            assert_eq!(tag(text, &["conn_tag"]).as_deref(), Some("pay"), "{text}");
        }
    }

    #[test]
    fn look_alikes_are_not_tags() {
        for text in [
            "SELECT '/* conn_tag:x */'",
            "SELECT 'a\\' /* conn_tag:x */'",
            "SELECT `/* conn_tag:x */`",
            "SELECT conn_tag='x'",
            "/* my_conn_tag:x */ SELECT 1",
            "/* route='conn_tag:x' */ SELECT 1",
            "/* conn_tag: */ SELECT 1",
            "/* conn_tag: route=x */ SELECT 1",
            "/* conn_tag='' */ SELECT 1",
        ] {
            assert_eq!(tag(text, &["conn_tag"]), None, "{text}");
        }
    }

    #[test]
    fn framework_comments_are_decoded() {
        for (text, key, value) in [
            ("SELECT 1 /*controller='pay',route='cart%2Fpay'*/", "route", "cart/pay"),
            ("SELECT 1 /*route='cart%%2Fpay'*/", "route", "cart/pay"),
            ("SELECT 1 /*route='GET+%2Fa%2Bb'*/", "route", "GET /a+b"),
            ("SELECT 1 /*a='x\\',route=y',route='o\\'k'*/", "route", "o'k"),
            ("/*application:Shop,job:Billing::Charge*/ SELECT 1", "job", "Billing::Charge"),
            ("/*dddbs='orders',ddps='checkout'*/ /* x */ SELECT 1", "ddps", "checkout"),
        ] {
            assert_eq!(tag(text, &[key]).as_deref(), Some(value), "{text}");
        }
    }

    #[test]
    fn an_endless_value_is_cut() {
        let text = format!("/*a='{}',b='c'*/", "+".repeat(3 * super::LONGEST_VALUE));
        assert_eq!(tag(&text, &["a"]), Some(" ".repeat(super::LONGEST_VALUE)));
        assert_eq!(tag(&text, &["b"]).as_deref(), Some("c"));
    }

    #[test]
    fn keys_are_tried_in_the_order_given() {
        let text = "/*controller='cart'*/ SELECT 1 /*job:Charge*/";
        assert_eq!(tag(text, &["absent", "job", "controller"]).as_deref(), Some("Charge"));
        assert_eq!(tag(text, &["controller", "job"]).as_deref(), Some("cart"));
    }
}
