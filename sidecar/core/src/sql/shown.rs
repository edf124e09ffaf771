//! A statement as it is shown.

use std::borrow::Cow;

use super::words::{head, is_any, spans};

/// Of a statement that is kept for showing.
pub const LONGEST_SHOWN_BYTES: usize = 1000;
/// Of a column list that has to give way.
const COLUMNS_KEPT_BYTES: usize = 48;

/// An INSERT with its first row only. The scanner folds only rows that have nothing but literals.
pub(super) fn with_one_row(digest: &[u8]) -> Cow<'_, [u8]> {
    let (mut depth, mut has_values) = (0usize, false);
    let (mut first_end, mut last_end) = (None, 0);
    for span in spans(digest) {
        match (&digest[span.clone()], depth) {
            (token, 0) if span.start == 0 && !is_any(token, &["INSERT", "REPLACE"]) => break,
            (b"(", _) => depth += 1,
            (b")", 1) if has_values => {
                (depth, last_end) = (0, span.end);
                first_end.get_or_insert(span.end);
            }
            (b")", 1..) => depth -= 1,
            (b",", _) | (_, 1..) => {}
            _ if has_values => break,
            (token, _) => has_values = is_any(token, &["VALUES", "VALUE"]),
        }
    }
    match first_end.filter(|&end| end < last_end) {
        Some(end) => [&digest[..end], &digest[last_end..]].concat().into(),
        None => digest.into(),
    }
}

/// A list of one value, as a list.
pub(super) fn with_lists(digest: &[u8]) -> Cow<'_, [u8]> {
    // A digest can be as long as a record.
    if digest.len() > 64 * LONGEST_SHOWN_BYTES {
        return digest.into();
    }
    let (mut text, mut copied) = (Vec::new(), 0);
    for at in memchr::memchr_iter(b'(', digest).filter(|&at| digest[at..].starts_with(b"(?)")) {
        let before = digest[..at].trim_ascii_end();
        if before.len() > 3 && is_any(&before[before.len() - 3..], &[" IN"]) {
            text.extend([&digest[copied..at], b"(?, ...)"].concat());
            copied = at + b"(?)".len();
        }
    }
    if copied == 0 {
        return digest.into();
    }
    text.extend(&digest[copied..]);
    text.into()
}

/// About `most` bytes of it. A SELECT first loses its columns, and then any text its middle.
pub fn excerpt(sql: &[u8], most: usize) -> Cow<'_, str> {
    let lossy =
        |text| String::from_utf8_lossy(text).trim_matches(char::REPLACEMENT_CHARACTER).to_owned();
    if sql.len() <= most {
        return str::from_utf8(sql).map_or_else(|_| String::from_utf8_lossy(sql), Cow::from);
    }
    let from =
        [b" FROM ", b" from "].into_iter().filter_map(|it| memchr::memmem::find(sql, it)).min();
    let from = from.filter(|&at| at > COLUMNS_KEPT_BYTES && most > 2 * COLUMNS_KEPT_BYTES);
    let shortened = match from.filter(|_| head(&sql[..COLUMNS_KEPT_BYTES]).starts_with("SELECT ")) {
        Some(at) => {
            let rest = excerpt(&sql[at..], most - COLUMNS_KEPT_BYTES);
            format!("{}…{rest}", lossy(&sql[..COLUMNS_KEPT_BYTES]))
        }
        None => format!("{}…{}", lossy(&sql[..most / 2]), lossy(&sql[sql.len() - most / 2..])),
    };
    shortened.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_select_keeps_its_table_and_its_end() {
        let sql = format!(
            "SELECT {} FROM orders WHERE {} LIMIT ?",
            "é, ".repeat(99),
            "b AND ".repeat(99)
        );
        let shown = excerpt(sql.as_bytes(), 200);
        assert!(shown.len() <= 206 && !shown.contains(char::REPLACEMENT_CHARACTER));
        assert!(shown.contains("… FROM orders WHERE b") && shown.ends_with("LIMIT ?"), "{shown}");
    }

    #[test]
    fn an_insert_is_one_shape_however_many_rows_it_has() {
        for (sql, shown) in [
            (
                "INSERT t (a) VALUES (?, NOW()), (?, `)`),(?) ON DUPLICATE KEY UPDATE a = VALUES(a), b = (?)",
                "INSERT t (a) VALUES (?, NOW()) ON DUPLICATE KEY UPDATE a = VALUES(a), b = (?)",
            ),
            ("INSERT t (a) SELECT (a), (b) FROM u", "INSERT t (a) SELECT (a), (b) FROM u"),
            ("SELECT value (a), (b)", "SELECT value (a), (b)"),
        ] {
            assert_eq!(&*with_one_row(sql.as_bytes()), shown.as_bytes());
        }
    }

    #[test]
    fn a_list_is_one_shape() {
        assert_eq!(&*with_lists(b"MIN(?) a in(?) b IN (?)"), b"MIN(?) a in(?, ...) b IN (?, ...)");
    }
}
