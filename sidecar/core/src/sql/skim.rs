//! Recognises a statement that has been scanned before, but for its literals and comments.
//!
//! Where [`Scanner::scan`] looks at every word, this looks only for where a literal or a comment
//! begins, sixteen bytes at a time, and hashes what lies between.

use std::hash::Hasher;

use wide::u8x16;

use super::class::{is_word, run_end};
use super::scanner::Scanner;
use super::syntax::{closed, dollar_quote, number};

/// What stands in the hash for what is left out.
enum Hole {
    Number,
    String,
    Comment,
}

impl Scanner {
    /// Finds the comments, as a scan does, and makes no digest. Texts with one hash have one digest,
    /// unless that [has a value](Self::has_value). Rare forms are left to a scan.
    #[inline]
    pub(super) fn skim(&mut self, text: &[u8], mut hasher: impl Hasher) -> Option<u64> {
        self.reset();
        let (syntax, mut hashed, mut at) = (self.syntax, 0, 0);
        while let Some(start) = find(text, at, openers) {
            let rest = &text[start..];
            let (hole, length) = match *rest {
                [quote, ..] if quote == syntax.name_quote => (None, closed(rest, false)?),
                [b'\'' | b'"', ..] => {
                    let may_escape = matches!(text[..start], [.., b'e' | b'E']);
                    if may_escape && !syntax.backslash_escapes {
                        return None;
                    }
                    (Some(Hole::String), closed(rest, syntax.backslash_escapes)?)
                }
                [b'$', ..] if dollar_quote(rest).is_some() => return None,
                [b'#', ..] | [b'-', b'-', ..] | [b'/', b'*', b'!', ..] => return None,
                [b'/', b'*', ..] => {
                    let end = comment_end(text, start + 2, syntax.nests_comments)?;
                    self.leading_comment |= hashed == 0 && text[..start].iter().all(|&b| b <= b' ');
                    self.comments.push(start + 2..end);
                    (Some(Hole::Comment), end + 2 - start)
                }
                [b'/' | b'-' | b'$' | b'`', ..] => (None, 1),
                _ if start > hashed && is_word(text[start - 1]) => {
                    (None, run_end(rest, 0, is_word))
                }
                _ => match number(rest) {
                    digits if run_end(rest, 0, is_word) <= digits => (Some(Hole::Number), digits),
                    _ => (None, 1),
                },
            };
            at = start + length;
            if let Some(hole) = hole {
                hasher.write(&text[hashed..start]);
                hasher.write_usize((start - hashed) << 2 | hole as usize);
                hashed = at;
            }
        }
        hasher.write(&text[hashed..]);
        hasher.write_usize(text.len() - hashed);
        Some(hasher.finish())
    }
}

#[inline(always)]
fn openers(bytes: u8x16) -> u8x16 {
    let is = |byte| bytes.simd_eq(u8x16::splat(byte));
    let from_zero = bytes - u8x16::splat(b'0');
    let is_digit = from_zero.min(u8x16::splat(9)).simd_eq(from_zero);
    is_digit | is(b'\'') | is(b'"') | is(b'`') | is(b'#') | is(b'-') | is(b'/') | is(b'$')
}

#[inline(always)]
fn comment_end(text: &[u8], mut at: usize, nests: bool) -> Option<usize> {
    loop {
        let star = find(text, at, |bytes| bytes.simd_eq(u8x16::splat(b'*')))?;
        at = star + 1;
        if nests && text[star - 1] == b'/' {
            return None;
        }
        if *text.get(at)? == b'/' {
            return Some(star);
        }
    }
}

/// The first byte from `at` on that `marks` marks, which must not be a NUL.
#[inline(always)]
fn find(text: &[u8], mut at: usize, marks: impl Fn(u8x16) -> u8x16) -> Option<usize> {
    let bits = |chunk: [u8; 16]| marks(u8x16::from_array(chunk)).to_bitmask();
    while let Some(&chunk) = text[at..].first_chunk() {
        match bits(chunk) {
            0 => at += chunk.len(),
            bits => return Some(at + bits.trailing_zeros() as usize),
        }
    }
    let bits = match text.last_chunk() {
        Some(&last) => bits(last) >> (at + last.len() - text.len()),
        None => {
            let mut padded = [0; 16];
            padded[..text.len()].copy_from_slice(text);
            bits(padded) >> at
        }
    };
    (bits != 0).then(|| at + bits.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use std::hash::DefaultHasher;

    use proptest::prelude::*;
    use proptest::sample::select;

    use super::super::Shapes;
    use super::*;
    use crate::dialect::Side;

    /// Each kind of piece, with the forms that it can take.
    const PIECES: &[&[&str]] = &[
        &["0", "1", "42", "1.5", "1e-3", "0xFF", "0x", "7.", "123456789012345678"],
        &["''", "'a'", "'0'", "\"b\"", "'it''s'", "'\\''", "'/* 1 */ # `'", "'C:\\'"],
        &["/**/", "/* a:1 */", "/* it's ** */", "/*/ */", "/*!50701 ", "/*", "/* /* */"],
        &["`a`", "`1`", "`2`", "`'`", "`a``b`", "`", "\"1\"", "$1", "$2", "$$", "$a$", "$", "E"],
        &["t1", "t2", "2fa", "3fa", "e5", "é", "NULL", "a_rather_long_name"],
        &["SET autocommit=", "SET x = ", "SELECT ", " IN (", "VALUES (", "),("],
        &[" ", "\n", "\0", ",", ", ", "-", "-- ", "#", "?", ".", "*/", "/", ";", ")"],
    ];

    /// Texts with the same kinds of pieces, whose literals and comments differ, and some else.
    fn look_alikes() -> impl Strategy<Value = [String; 4]> {
        let piece = (0..PIECES.len()).prop_flat_map(|kind| {
            let forms = prop::array::uniform4(select(PIECES[kind]));
            (forms, prop::bool::weighted(if kind < 3 { 0.9 } else { 0.1 }))
        });
        prop::collection::vec(piece, 0..9).prop_map(|pieces| {
            [0, 1, 2, 3].map(|at| {
                pieces.iter().map(|(forms, vary)| forms[at * usize::from(*vary)]).collect()
            })
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(8192))]

        #[test]
        fn what_is_recognised_is_what_a_scan_finds(texts in look_alikes(), side in select(&[Side::MySql, Side::Postgres][..])) {
            let (mut quick, mut full) = (Scanner::new(side), Scanner::new(side));
            let mut shapes = Shapes::new(side, Default::default());
            for text in texts.iter().cycle().take(3 * texts.len()).map(String::as_bytes) {
                let shape = shapes.of_text(text, &mut quick);
                full.scan(text);
                prop_assert_eq!(shape.id, shapes.get(full.digest(), full.has_parameters()).id);
                prop_assert!(quick.comments(text).eq(full.comments(text)));
                prop_assert_eq!(quick.leading_comment(), full.leading_comment());
            }
        }
    }

    #[test]
    fn only_literals_and_comments_are_left_out() {
        let hash = |text: &str| {
            Scanner::new(Side::MySql).skim(text.as_bytes(), DefaultHasher::new()).unwrap()
        };
        let first = hash("/* a */ SELECT `b` FROM t1 WHERE c = 'x' AND d > -1");
        assert_eq!(first, hash("/* trace */ SELECT `b` FROM t1 WHERE c = 'it''s' AND d > -2.5"));
        assert_ne!(first, hash("/* a */ SELECT `b` FROM t2 WHERE c = 'x' AND d > -1"));
    }
}
