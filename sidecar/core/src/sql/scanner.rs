//! Splits SQL text into its comments and a digest, by MySQL's lexical rules.

use std::ops::Range;

use super::class::{is_word, run_end};
use super::ends::Ends;
use super::words::is_any;

/// Session variables whose value the hold model needs, so the digest keeps it.
const KEPT_VALUES: [&[u8]; 2] = [b"autocommit", b"sql_log_bin"];
const CONSTANTS: [&str; 4] = ["NULL", "TRUE", "FALSE", "DEFAULT"];
/// A text with more keeps the first half of this many, and the last.
const MAX_COMMENTS: usize = 2048;
/// What a longer digest took is given back with the next statement.
const KEPT_DIGEST_BYTES: usize = 64 << 10;

/// Reused for every statement, so that scanning does not allocate.
#[derive(Default)]
pub struct Scanner {
    digest: Vec<u8>,
    pub(super) comments: Ends<Range<usize>, { MAX_COMMENTS / 2 }>,
    pub(super) leading_comment: bool,
    has_parameters: bool,
    has_value: bool,
}

/// Signs that the quotes of a text are not as they seem, so that a string's inside may pass for SQL.
/// An apostrophe may be unescaped, and with NO_BACKSLASH_ESCAPES `'a\'` is a whole string.
#[derive(Default)]
struct Doubts {
    /// How long the digest was after the first string.
    after_first_string: Option<usize>,
    has_escaped_quote: bool,
    /// The digest ends after its first string.
    is_confirmed: bool,
}

impl Scanner {
    /// Forgets the statement before.
    #[inline]
    pub(super) fn reset(&mut self) {
        self.digest.clear();
        self.digest.shrink_to(KEPT_DIGEST_BYTES);
        self.comments.clear();
        self.leading_comment = false;
        (self.has_parameters, self.has_value) = (false, false);
    }

    pub fn scan(&mut self, text: &[u8]) {
        self.reset();
        let mut in_executable_comment = false;
        let mut doubts = Doubts::default();
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            let rest = &text[at..];
            at += match byte {
                b' ' => self.space(1),
                _ if is_word(byte) => self.word(rest),
                b'\'' | b'"' => self.string(rest, &mut doubts),
                b'`' => self.copy(&rest[..quoted(rest, false)]),
                // MySQL runs what stands in `/*!50701 … */`.
                b'/' if rest.starts_with(b"/*!") => {
                    in_executable_comment = true;
                    self.space(3 + rest[3..].iter().take_while(|b| b.is_ascii_digit()).count())
                }
                b'*' if in_executable_comment && rest.starts_with(b"*/") => {
                    in_executable_comment = false;
                    self.space(2)
                }
                b'/' if rest.starts_with(b"/*") => self.comment(at, rest, 2, b"*/"),
                b'#' => self.line_comment(at, rest, 1, &mut doubts),
                b'-' if rest.starts_with(b"--") && rest.get(2).is_none_or(|&b| b <= b' ') => {
                    self.line_comment(at, rest, 2, &mut doubts)
                }
                b'?' => {
                    self.has_parameters = true;
                    self.literal(b"?")
                }
                0..b' ' => self.space(1),
                _ => self.mark(byte),
            };
        }
        if let Some(length) = doubts.after_first_string.filter(|_| doubts.is_confirmed) {
            self.digest.truncate(length);
        }
        while matches!(self.digest.last(), Some(b' ' | b';')) {
            self.digest.pop();
        }
    }

    /// The text without comments, with single spaces, `?` for each literal, and `...` for the
    /// rest of a list of them.
    pub fn digest(&self) -> &[u8] {
        &self.digest
    }

    /// The inside of each comment of `text`, which must be the text last scanned or skimmed.
    pub fn comments<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.comments.iter().map(|range| &text[range.clone()])
    }

    pub fn leading_comment(&self) -> bool {
        self.leading_comment
    }

    /// Whether the text itself has a `?`.
    pub fn has_parameters(&self) -> bool {
        self.has_parameters
    }

    /// Whether the digest depends on what a literal is.
    pub(super) fn has_value(&self) -> bool {
        self.has_value
    }

    fn comment(&mut self, at: usize, rest: &[u8], opener: usize, closer: &[u8]) -> usize {
        let inside = &rest[opener..];
        let length = memchr::memchr_iter(closer[0], inside)
            .find(|&index| inside[index..].starts_with(closer))
            .unwrap_or(inside.len());
        self.comments.push(at + opener..at + opener + length);
        self.leading_comment |= self.digest.is_empty();
        self.space(opener + length + closer.len())
    }

    fn word(&mut self, rest: &[u8]) -> usize {
        let length = run_end(rest, 0, is_word);
        match number(rest) {
            // `2fa_codes` is a name.
            digits if digits >= length => {
                if let Some(before) = self.digest.strip_suffix(b"-").filter(|it| expects_value(it))
                {
                    self.digest.truncate(before.len());
                }
                self.literal(&rest[..digits])
            }
            // One row has a number where the next has NULL. `DEFAULT(a)` is a function.
            _ if expects_value(&self.digest)
                && is_any(&rest[..length], &CONSTANTS)
                && rest.get(length) != Some(&b'(') =>
            {
                self.literal(&rest[..length])
            }
            _ => self.copy(&rest[..length]),
        }
    }

    fn string(&mut self, rest: &[u8], doubts: &mut Doubts) -> usize {
        let length = closed(rest, true);
        let text = &rest[..length.unwrap_or(rest.len())];
        self.literal(text);
        doubts.after_first_string.get_or_insert(self.digest.len());
        doubts.has_escaped_quote |= closed(text, false) != length;
        doubts.is_confirmed |= length.is_none();
        text.len()
    }

    /// One that begins inside a misread string hides the quote that would be left open.
    fn line_comment(
        &mut self,
        at: usize,
        rest: &[u8],
        opener: usize,
        doubts: &mut Doubts,
    ) -> usize {
        let length = self.comment(at, rest, opener, b"\n");
        let has_quote = || memchr::memchr2(b'\'', b'"', &rest[..length.min(rest.len())]).is_some();
        doubts.is_confirmed |= doubts.has_escaped_quote && has_quote();
        length
    }

    fn literal(&mut self, text: &[u8]) -> usize {
        let is_kept = self.assigns_kept_variable();
        self.has_value |= is_kept;
        if is_kept && text.len() <= 7 {
            return self.copy(text);
        }
        let before = self.digest.trim_ascii_end();
        match before.strip_suffix(b",").map(<[u8]>::trim_ascii_end) {
            Some(list) if list.ends_with(b"...") => self.digest.truncate(list.len()),
            Some(list) if list.ends_with(b"?") => {
                self.digest.truncate(list.len());
                self.digest.extend_from_slice(b", ...");
            }
            _ => self.digest.push(b'?'),
        }
        text.len()
    }

    fn assigns_kept_variable(&self) -> bool {
        let Some(before) = self.digest.trim_ascii_end().strip_suffix(b"=") else {
            return false;
        };
        let name = before.strip_suffix(b":").unwrap_or(before).trim_ascii_end();
        let name = name.strip_suffix(b"`").unwrap_or(name);
        KEPT_VALUES.iter().any(|kept| {
            name.len() > kept.len() && name[name.len() - kept.len()..].eq_ignore_ascii_case(kept)
        })
    }

    fn copy(&mut self, text: &[u8]) -> usize {
        self.digest.extend_from_slice(text);
        text.len()
    }

    fn mark(&mut self, byte: u8) -> usize {
        self.digest.push(byte);
        if byte == b')' {
            self.fold_rows();
        }
        1
    }

    /// Drops a row of literals that follows another, so that a bulk INSERT has one shape.
    fn fold_rows(&mut self) {
        const ROWS: [&[u8]; 2] = [b"(?, ...)", b"(?)"];
        for row in ROWS {
            let earlier = self.digest.strip_suffix(row).map(<[u8]>::trim_ascii_end);
            if let Some(earlier) = earlier.and_then(|text| text.strip_suffix(b","))
                && earlier.ends_with(row)
            {
                self.digest.truncate(earlier.len());
            }
        }
    }

    fn space(&mut self, length: usize) -> usize {
        if self.digest.last().is_some_and(|&last| last != b' ') {
            self.digest.push(b' ');
        }
        length
    }
}

fn expects_value(digest: &[u8]) -> bool {
    matches!(digest.trim_ascii_end().last(), Some(b',' | b'(' | b'=' | b'<' | b'>'))
}

/// Length of the quoted text that `text` begins with, or all of it if the quote is not closed.
pub(super) fn quoted(text: &[u8], backslash_escapes: bool) -> usize {
    closed(text, backslash_escapes).unwrap_or(text.len())
}

pub(super) fn closed(text: &[u8], backslash_escapes: bool) -> Option<usize> {
    let quote = text[0];
    let escape = if backslash_escapes { b'\\' } else { quote };
    let mut at = 1;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(quote, escape, rest)) {
        at += found;
        if text[at] == quote && text.get(at + 1) != Some(&quote) {
            return Some(at + 1);
        }
        at += 2;
    }
    None
}

/// Length of the number that `text` begins with.
pub(super) fn number(text: &[u8]) -> usize {
    let run = |from: usize, class: fn(&u8) -> bool| {
        from + text[from..].iter().take_while(|byte| class(byte)).count()
    };
    if let [b'0', b'x' | b'b', ..] = text {
        return run(2, u8::is_ascii_hexdigit);
    }
    let mut end = run(0, u8::is_ascii_digit);
    if end == 0 {
        return 0;
    }
    if text.get(end) == Some(&b'.') {
        end = run(end + 1, u8::is_ascii_digit);
    }
    match text[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => run(end + 1, u8::is_ascii_digit),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => run(end + 2, u8::is_ascii_digit),
        _ => end,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::Shapes;
    use super::*;

    fn scan(text: &str) -> (String, Vec<String>) {
        let mut scanner = Scanner::default();
        scanner.scan(text.as_bytes());
        let lossy = |bytes| String::from_utf8_lossy(bytes).into_owned();
        (lossy(scanner.digest()), scanner.comments(text.as_bytes()).map(lossy).collect())
    }

    #[test]
    fn digests_have_no_literals_or_comments() {
        for (text, digest) in [
            ("/* a */ SELECT\n\t1 ;  ", "SELECT ?"),
            ("SELECT 'it''s', x FROM t2 WHERE a = \"b\\\"c\"", "SELECT ?, x FROM t2 WHERE a = ?"),
            ("SELECT SLEEP(0.0134e0), 2fa, 0xFF + 1e-3", "SELECT SLEEP(?), 2fa, ? + ?"),
            ("SELECT `a/*b*/1` -- c\n FROM t # d", "SELECT `a/*b*/1` FROM t"),
            ("SELECT a--1", "SELECT a--?"),
            ("DELETE FROM t WHERE id IN (1,2 , 3)", "DELETE FROM t WHERE id IN (?, ...)"),
            ("INSERT t VALUES (1,'a'),(2,'b'), (3,'c')", "INSERT t VALUES (?, ...)"),
            ("/*!40101 SET @a = 1 */", "SET @a = ?"),
            ("SET @@session.autocommit = 0, x = 0", "SET @@session.autocommit = 0, x = ?"),
            ("SELECT 'never closed /* x */", "SELECT ?"),
            ("SET a = 'it\\'s', b = 'c'", "SET a = ?, b = ?"),
            ("SET dir = 'C:\\', password = ' hunter2 #x'", "SET dir = ?"),
            ("SET name = 'O'Brien', mail = 'ann@example.com'", "SET name = ?"),
            ("INSERT t VALUES (NULL, -1, 'a'), (2, true, DEFAULT)", "INSERT t VALUES (?, ...)"),
            (
                "SET a = NULL, b = b -1, c = DEFAULT(c) WHERE d IS NULL",
                "SET a = ?, b = b -?, c = DEFAULT(c) WHERE d IS NULL",
            ),
            ("SET autocommit = FALSE", "SET autocommit = FALSE"),
            ("SET dir = 'C:\\', mail = 'ann@example.com' WHERE id = 1", "SET dir = ?"),
        ] {
            assert_eq!(scan(text).0, digest, "{text}");
        }
    }

    #[test]
    fn comments_of_all_three_kinds_are_found_outside_quotes() {
        let text = "/*a*/ SELECT '/*no*/', `#no`, \"-- no\" -- b\n#c\n/* d * / **/ /* open";
        assert_eq!(scan(text).1, ["a", " b", "c", " d * / *", " open"]);
    }

    #[test]
    fn a_flood_of_comments_keeps_both_ends() {
        let comments = scan(&format!("/*a*/ SELECT {} 1 /*z*/", "#\n".repeat(9 * MAX_COMMENTS))).1;
        assert_eq!(comments.len(), MAX_COMMENTS);
        assert_eq!([&comments[0], &comments[MAX_COMMENTS - 1]], ["a", "z"]);
    }

    #[test]
    fn a_long_digest_is_not_kept() {
        let mut scanner = Scanner::default();
        scanner.scan(&b"a ".repeat(4 * KEPT_DIGEST_BYTES));
        scanner.scan(b"COMMIT");
        assert!(scanner.digest.capacity() <= KEPT_DIGEST_BYTES);
    }

    #[test]
    fn a_long_digest_is_not_kept_though_only_known_statements_follow() {
        let (mut scanner, mut shapes) = (Scanner::default(), Shapes::new(&[]));
        let long = "a ".repeat(4 * KEPT_DIGEST_BYTES);
        for text in ["COMMIT", long.as_str(), "COMMIT"] {
            shapes.of_text(text.as_bytes(), &mut scanner);
        }
        assert!(scanner.digest.capacity() <= KEPT_DIGEST_BYTES);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn nothing_in_a_string_literal_reaches_the_digest(inside in "[a-z@;'\"`\\\\/*#\\- \n]{0,24}") {
            let escaped = inside.replace('\\', "\\\\").replace('\'', "''");
            let (digest, comments) = scan(&format!("UPDATE t SET a = '{escaped}' /*end*/"));
            prop_assert_eq!(digest, "UPDATE t SET a = ?");
            prop_assert_eq!(comments, ["end"]);
        }

        #[test]
        fn spacing_and_comments_do_not_change_a_digest(text in "[a-c0-9@;,(). =]{0,40}") {
            prop_assert_eq!(scan(&format!("/* t */\n{}  # u", text.replace(' ', "\t "))).0, scan(&text).0);
        }
    }
}
