//! Where MySQL's SQL and PostgreSQL's differ in how a text splits into tokens.

use super::class::{is_word, run_end};
use crate::dialect::Side;

/// The lexical rules of one database, with its default settings.
pub(super) struct Syntax {
    /// Quotes a name. Where that is not `"`, `"` quotes a string.
    pub name_quote: u8,
    /// A backslash escapes in every string. Otherwise it does only in `E'…'`.
    pub backslash_escapes: bool,
    /// `#` begins a comment, `--` does only before a blank, and `/*! … */` is run.
    pub has_mysql_comments: bool,
    /// `/*` inside a comment needs a `*/` of its own.
    pub nests_comments: bool,
    /// A parameter is `$1`, and not `?`.
    pub numbers_parameters: bool,
}

static MYSQL: Syntax = Syntax {
    name_quote: b'`',
    backslash_escapes: true,
    has_mysql_comments: true,
    nests_comments: false,
    numbers_parameters: false,
};

static POSTGRES: Syntax = Syntax {
    name_quote: b'"',
    backslash_escapes: false,
    has_mysql_comments: false,
    nests_comments: true,
    numbers_parameters: true,
};

impl Syntax {
    pub fn of(side: Side) -> &'static Self {
        match side {
            Side::MySql => &MYSQL,
            Side::Postgres => &POSTGRES,
        }
    }

    /// Length of the inside of a `/*` comment, given the text after the opener.
    pub fn comment_length(&self, inside: &[u8]) -> usize {
        let (mut depth, mut free) = (1usize, 0);
        for star in memchr::memchr_iter(b'*', inside) {
            if self.nests_comments && star > free && inside[star - 1] == b'/' {
                (depth, free) = (depth + 1, star + 1);
            } else if inside.get(star + 1) == Some(&b'/') {
                (depth, free) = (depth - 1, star + 2);
                if depth == 0 {
                    return star;
                }
            }
        }
        inside.len()
    }
}

/// The `$$` or `$name$` that `text` begins with. MySQL has such quotes too, since 8.1.
pub(super) fn dollar_quote(text: &[u8]) -> Option<&[u8]> {
    let [b'$', first, ..] = text else { return None };
    let end = run_end(text, 1, |byte| byte != b'$' && is_word(byte));
    (!first.is_ascii_digit() && text.get(end) == Some(&b'$')).then(|| &text[..=end])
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
