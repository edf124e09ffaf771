//! Reads a digest in place. One can be as long as a record, so only its [`head`] is ever copied.

use super::class::{is_word, run_end};
use super::syntax::quoted;

pub(super) const HEAD_BYTES: usize = 4096;

/// The start of some SQL, in upper case. It is longer than [`HEAD_BYTES`] if any was left out.
pub(super) fn head(sql: &[u8]) -> String {
    let mut head = String::from_utf8_lossy(&sql[..sql.len().min(HEAD_BYTES + 1)]).into_owned();
    head.make_ascii_uppercase();
    head
}

/// Words, quoted names, and single marks.
pub(super) fn tokens(sql: &[u8]) -> impl Iterator<Item = &[u8]> {
    spans(sql).map(|span| &sql[span])
}

/// The tokens of a [`head`].
pub(super) fn words(head: &str) -> Vec<&str> {
    spans(head.as_bytes()).map(|span| &head[span]).collect()
}

/// The text before the first `mark` outside quotes, and the text after it if there is one.
pub(super) fn cut(sql: &[u8], mark: u8) -> (&[u8], Option<&[u8]>) {
    let mut at = 0;
    while let Some(found) = memchr::memchr3(mark, b'`', b'"', &sql[at..]) {
        at += found;
        if sql[at] == mark {
            return (sql[..at].trim_ascii(), Some(&sql[at + 1..]));
        }
        at += quoted(&sql[at..], false);
    }
    (sql.trim_ascii(), None)
}

/// Inlined, so that the keywords' lengths are constants.
#[inline(always)]
pub(super) fn is_any(token: &[u8], keywords: &[&str]) -> bool {
    for keyword in keywords {
        if token.len() == keyword.len() && token.eq_ignore_ascii_case(keyword.as_bytes()) {
            return true;
        }
    }
    false
}

/// In any case.
#[inline]
pub(super) fn starts_with(sql: &[u8], text: &str) -> bool {
    sql.get(..text.len()).is_some_and(|start| is_any(start, &[text]))
}

/// In any case.
pub(super) fn contains(sql: &[u8], text: &str) -> bool {
    // The search is for a byte that is rare in SQL, if the text has one.
    let anchor = text.bytes().position(|byte| b"QGHK".contains(&byte)).unwrap_or(0);
    let (byte, from_anchor) = (text.as_bytes()[anchor], sql.get(anchor..).unwrap_or_default());
    memchr::memchr2_iter(byte.to_ascii_lowercase(), byte.to_ascii_uppercase(), from_anchor)
        .any(|at| starts_with(&sql[at..], text))
}

pub(super) fn spans(sql: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        at += sql[at..].iter().position(|&byte| byte != b' ')?;
        let rest = &sql[at..];
        let length = match rest[0] {
            b'`' | b'"' => quoted(rest, false),
            _ => run_end(rest, 0, is_word).max(1),
        };
        at += length;
        Some(at - length..at)
    })
}

/// The parts between the `mark`s outside quotes.
pub(super) fn split(sql: &[u8], mark: u8) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(cut(sql, mark)), move |(_, rest)| Some(cut((*rest)?, mark)))
        .map(|(part, _)| part)
}
