//! Reads a digest in place. One can be as long as a record, so only its [`head`] is ever copied.

use super::class::is_word;
use super::scanner::quoted;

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
    while let Some(found) = memchr::memchr2(mark, b'`', &sql[at..]) {
        at += found;
        if sql[at] == mark {
            return (sql[..at].trim_ascii(), Some(&sql[at + 1..]));
        }
        at += quoted(&sql[at..], false);
    }
    (sql.trim_ascii(), None)
}

pub(super) fn is_any(token: &[u8], keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| token.eq_ignore_ascii_case(keyword.as_bytes()))
}

/// In any case.
pub(super) fn contains(sql: &[u8], text: &str) -> bool {
    let first = text.as_bytes()[0];
    memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), sql)
        .any(|at| sql.get(at..at + text.len()).is_some_and(|found| is_any(found, &[text])))
}

pub(super) fn spans(sql: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        at += sql[at..].iter().position(|&byte| byte != b' ')?;
        let rest = &sql[at..];
        let length = match rest[0] {
            b'`' => quoted(rest, false),
            _ => rest.iter().take_while(|&&byte| is_word(byte)).count().max(1),
        };
        at += length;
        Some(at - length..at)
    })
}
