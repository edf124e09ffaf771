//! Splits SQL text into its comments and a digest, by the lexical rules of its side.

use std::ops::Range;

use super::class::{is_word, run_end};
use super::ends::Ends;
use super::syntax::{Syntax, closed, dollar_quote, number, quoted};
use super::words::is_any;
use crate::dialect::Side;

/// Session variables whose value the hold model needs, so the digest keeps it.
const KEPT_VALUES: [&[u8]; 2] = [b"autocommit", b"sql_log_bin"];
const CONSTANTS: [&str; 4] = ["NULL", "TRUE", "FALSE", "DEFAULT"];
/// A text with more keeps the first half of this many, and the last.
const MAX_COMMENTS: usize = 2048;
/// What a longer digest took is given back with the next statement.
const KEPT_DIGEST_BYTES: usize = 64 << 10;

/// Reused for every statement, so that scanning does not allocate.
pub struct Scanner {
    pub(super) syntax: &'static Syntax,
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
    /// For the statements of one side.
    pub fn new(side: Side) -> Self {
        let (digest, comments, leading_comment, has_parameters, has_value) = Default::default();
        Self {
            syntax: Syntax::of(side),
            digest,
            comments,
            leading_comment,
            has_parameters,
            has_value,
        }
    }

    /// Forgets the statement before.
    #[inline]
    pub(super) fn reset(&mut self) {
        self.digest.clear();
        self.digest.shrink_to(KEPT_DIGEST_BYTES);
        self.comments.clear();
        self.leading_comment = false;
        (self.has_parameters, self.has_value) = (false, false);
    }

    /// Makes the digest of `text`, and finds its comments.
    pub fn scan(&mut self, text: &[u8]) {
        self.reset();
        let syntax = self.syntax;
        let mut in_executable_comment = false;
        let mut doubts = Doubts::default();
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            let rest = &text[at..];
            at += match byte {
                b' ' => self.space(1),
                b'$' if let Some(length) = self.dollar_value(rest) => self.literal(&rest[..length]),
                b'e' | b'E' if !syntax.backslash_escapes && rest.get(1) == Some(&b'\'') => {
                    1 + self.string(&rest[1..], true, &mut doubts)
                }
                _ if is_word(byte) => self.word(rest),
                _ if byte == syntax.name_quote => self.copy(&rest[..quoted(rest, false)]),
                b'\'' | b'"' => self.string(rest, syntax.backslash_escapes, &mut doubts),
                // MySQL runs what stands in `/*!50701 … */`.
                b'/' if syntax.has_mysql_comments && rest.starts_with(b"/*!") => {
                    in_executable_comment = true;
                    self.space(3 + rest[3..].iter().take_while(|b| b.is_ascii_digit()).count())
                }
                b'*' if in_executable_comment && rest.starts_with(b"*/") => {
                    in_executable_comment = false;
                    self.space(2)
                }
                b'/' if rest.starts_with(b"/*") => {
                    self.comment(at + 2, syntax.comment_length(&rest[2..])) + 4
                }
                b'#' if syntax.has_mysql_comments => self.line_comment(at, rest, 1, &mut doubts),
                b'-' if rest.starts_with(b"--")
                    && (!syntax.has_mysql_comments || rest.get(2).is_none_or(|&b| b <= b' ')) =>
                {
                    self.line_comment(at, rest, 2, &mut doubts)
                }
                b'?' if !syntax.numbers_parameters => {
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
    /// rest of a list of them. A value that was not quoted is still there: show it only [`tidy`].
    ///
    /// [`tidy`]: super::tidy()
    pub fn digest(&self) -> &[u8] {
        &self.digest
    }

    /// The inside of each comment of `text`, which must be the text last scanned or skimmed.
    pub fn comments<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        self.comments.iter().map(|range| &text[range.clone()])
    }

    /// Whether a comment comes before any SQL.
    pub fn leading_comment(&self) -> bool {
        self.leading_comment
    }

    /// Whether the text itself has a `?`, or a `$1`.
    pub fn has_parameters(&self) -> bool {
        self.has_parameters
    }

    /// Whether the digest depends on what a literal is.
    pub(super) fn has_value(&self) -> bool {
        self.has_value
    }

    /// Notes the inside of a comment, and gives its length back.
    fn comment(&mut self, inside: usize, length: usize) -> usize {
        self.comments.push(inside..inside + length);
        self.leading_comment |= self.digest.is_empty();
        self.space(length)
    }

    /// Length of the parameter or the dollar-quoted string that `rest` begins with.
    fn dollar_value(&mut self, rest: &[u8]) -> Option<usize> {
        if let Some(quote) = dollar_quote(rest) {
            // Every quote begins with `$`, and a comparison ends at the next, so this is linear.
            let mut dollars = memchr::memchr_iter(b'$', rest).skip(2);
            let end = dollars.find(|&at| rest[at..].starts_with(quote));
            return Some(end.map_or(rest.len(), |at| at + quote.len()));
        }
        let length = run_end(rest, 1, |byte| byte.is_ascii_digit());
        let is_parameter = self.syntax.numbers_parameters
            && length > 1
            && !rest.get(length).is_some_and(|&byte| is_word(byte));
        self.has_parameters |= is_parameter;
        is_parameter.then_some(length)
    }

    fn word(&mut self, rest: &[u8]) -> usize {
        let length = run_end(rest, 0, is_word);
        match if rest[0].is_ascii_digit() { number(rest) } else { 0 } {
            // `2fa_codes` is a name.
            digits if digits >= length => {
                if let Some(before) = self.digest.strip_suffix(b"-").filter(|it| expects_value(it))
                {
                    self.digest.truncate(before.len());
                }
                self.literal(&rest[..digits])
            }
            // One row has a number where the next has NULL. `DEFAULT(a)` is a function.
            _ if is_any(&rest[..length], &CONSTANTS)
                && expects_value(&self.digest)
                && rest.get(length) != Some(&b'(') =>
            {
                self.literal(&rest[..length])
            }
            _ => self.copy(&rest[..length]),
        }
    }

    fn string(&mut self, rest: &[u8], escapes: bool, doubts: &mut Doubts) -> usize {
        let length = closed(rest, escapes);
        let text = &rest[..length.unwrap_or(rest.len())];
        self.literal(text);
        doubts.after_first_string.get_or_insert(self.digest.len());
        doubts.has_escaped_quote |= closed(text, !escapes) != length;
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
        let end = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
        let length = opener + self.comment(at + opener, end - opener);
        let has_quote = || memchr::memchr2(b'\'', b'"', &rest[..length]).is_some();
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::Shapes;
    use super::*;

    fn scan(text: &str) -> (String, Vec<String>) {
        scan_as(Side::MySql, text)
    }

    fn scan_as(side: Side, text: &str) -> (String, Vec<String>) {
        let mut scanner = Scanner::new(side);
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
    fn postgres_has_its_own_quotes_parameters_and_comments() {
        for (text, digest, comments) in [
            ("DO $b$ BEGIN /*no*/ 'x' $$ $b$ /*t*/", "DO ?", &["t"][..]),
            (
                "SELECT $$$$, a$$b$ FROM t WHERE c = $$never closed",
                "SELECT ?, a$$b$ FROM t WHERE c = ?",
                &[],
            ),
            (r"SET a = 'C:\', b = E'it\'s', c = e'\\' /*t*/", "SET a = ?, b = ?, c = ?", &["t"]),
            ("/* a /* b */ 'c */ SELECT 1 --d\n#> 2", "SELECT ? #> ?", &[" a /* b */ 'c ", "d"]),
            ("/*/* */*/ SELECT /*! x */ 1", "SELECT ?", &["/* */", "! x "]),
            (
                "SELECT \"a'\"\"/*b*/\" FROM t WHERE c IN ($1, $22)",
                "SELECT \"a'\"\"/*b*/\" FROM t WHERE c IN (?, ...)",
                &[],
            ),
        ] {
            let found = scan_as(Side::Postgres, text);
            assert_eq!(found.0, digest, "{text}");
            assert_eq!(found.1, comments, "{text}");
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
        let mut scanner = Scanner::new(Side::MySql);
        scanner.scan(&b"a ".repeat(4 * KEPT_DIGEST_BYTES));
        scanner.scan(b"COMMIT");
        assert!(scanner.digest.capacity() <= KEPT_DIGEST_BYTES);
    }

    #[test]
    fn a_long_digest_is_not_kept_though_only_known_statements_follow() {
        let (mut scanner, mut shapes) =
            (Scanner::new(Side::MySql), Shapes::new(Side::MySql, Default::default()));
        let long = "a ".repeat(4 * KEPT_DIGEST_BYTES);
        for text in ["COMMIT", "COMMIT", long.as_str(), "COMMIT"] {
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
        fn nothing_in_a_postgres_string_reaches_the_digest(inside in "[a-z@;'\"$\\\\/*\\- \n]{0,24}") {
            let plain = inside.replace('\'', "''");
            for value in [format!("'{plain}'"), format!("E'{}'", plain.replace('\\', "\\\\")), format!("$Q${inside}$Q$")] {
                let (digest, comments) = scan_as(Side::Postgres, &format!("UPDATE t SET a = {value} /*end*/"));
                prop_assert_eq!(digest, "UPDATE t SET a = ?");
                prop_assert_eq!(comments, ["end"]);
            }
        }

        #[test]
        fn spacing_and_comments_do_not_change_a_digest(text in "[a-c0-9@;,(). =]{0,40}") {
            prop_assert_eq!(scan(&format!("/* t */\n{}  # u", text.replace(' ', "\t "))).0, scan(&text).0);
        }
    }
}
