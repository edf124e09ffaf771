//! Takes out of a digest whatever is not known to be SQL.
//!
//! The scanner removes literals. But people paste values with curly quotes, or with none, and some
//! statements take an account's name bare. So only plain names, keywords and operators are kept.

use std::borrow::Cow;

use wide::u8x16;

use super::class::{is_word, run_end};
use super::syntax::closed;
use super::words::{cut, is_any, starts_with};

/// Nothing is shown after these openings. Drivers number their savepoints and prepared statements,
/// and the others name accounts.
const OPENINGS: [&str; 24] = [
    "SAVEPOINT ",
    "RELEASE SAVEPOINT ",
    "ROLLBACK TO SAVEPOINT ",
    "ROLLBACK TO ",
    "GRANT ",
    "REVOKE ",
    "CREATE USER ",
    "ALTER USER ",
    "DROP USER ",
    "RENAME USER ",
    "CREATE ROLE ",
    "ALTER ROLE ",
    "DROP ROLE ",
    "DROP OWNED ",
    "REASSIGN OWNED ",
    "ALTER DEFAULT PRIVILEGES ",
    "SET PASSWORD ",
    "SET ROLE ",
    "SET LOCAL ROLE ",
    "SET SESSION ROLE ",
    "SET DEFAULT ROLE ",
    "SET SESSION AUTHORIZATION ",
    "SHOW GRANTS FOR ",
    "SHOW CREATE USER ",
];
/// In any statement, an account follows these.
const BEFORE_ACCOUNT: [&str; 4] =
    [" OWNER TO ", " SCHEMA AUTHORIZATION ", " DEFINER=", " DEFINER = "];
/// So many hexadecimal digits in a row are an id, a date or a key, and no part of a name.
const LONG_NUMBER: usize = 8;

/// The digest with a `?` for each value that was not properly quoted. Where the end of such a value
/// cannot be told, the text ends with it.
pub fn tidy(digest: &[u8]) -> Cow<'_, [u8]> {
    if is_surely_tidy(digest) { digest.into() } else { tidied(digest).into() }
}

fn tidied(digest: &[u8]) -> Vec<u8> {
    let (mut text, mut at, mut statement) = (Vec::new(), 0, 0);
    while let Some(&byte) = digest.get(at) {
        let rest = &digest[at..];
        if at == statement
            && let Some(opening) = OPENINGS.iter().find(|it| starts_with(rest, it))
        {
            text.extend([&rest[..opening.len()], b"?"].concat());
            at += cut(rest, b';').1.map_or(rest.len(), |after| rest.len() - after.len() - 1);
            continue;
        }
        let (length, shown) = match byte {
            b'`' | b'"' => quoted_name(&text, rest),
            _ if is_word(byte) || byte == b'?' => run(rest),
            _ => (1, Some(rest[..1].into())),
        };
        let is_account = BEFORE_ACCOUNT.iter().any(|words| ends_with(&text, words));
        match shown {
            Some(shown) if !is_account => text.extend_from_slice(&shown),
            Some(_) => text.push(b'?'),
            None => return [text, b"?".into()].concat(),
        }
        at += length;
        if byte == b';' || (byte == b' ' && at == statement + 1) {
            statement = at;
        }
    }
    text
}

/// A quick test that most digests pass. It may refuse one that is tidy.
fn is_surely_tidy(digest: &[u8]) -> bool {
    let verbs = ["SELECT ", "INSERT ", "UPDATE ", "DELETE "];
    if !verbs.iter().any(|verb| starts_with(digest, verb)) {
        return false;
    }
    // This runs over every new digest, so it looks at sixteen bytes at a time.
    let (mut hex_run, mut is_in_name, mut before) = (0u32, false, [0; 4]);
    for part in digest.chunks(16) {
        let mut chunk = [b' '; 16];
        chunk[..part.len()].copy_from_slice(part);
        let bytes = u8x16::from_array(chunk);
        let range = |first: u8, last: u8| {
            let offset = bytes - u8x16::splat(first);
            offset.min(u8x16::splat(last - first)).simd_eq(offset).to_bitmask()
        };
        let is = |byte: u8| range(byte, byte);
        let (digits, quotes) = (range(b'0', b'9'), is(b'`') | is(b'"'));
        let words = digits | range(b'a', b'z') | range(b'A', b'Z') | is(b'_') | is(b'$');
        // All that ordinary SQL is made of, less the marks that addresses have and `;`.
        let plain = range(b' ', b'9') | range(b'<', b'?') | range(b'A', b'~');
        let now = [words, is(b'?'), is(b' '), quotes];
        let [after_word, after_value, after_space, after_quote] =
            [0, 1, 2, 3].map(|n| now[n] << 1 | before[n] >> 15);
        // Each bit is the parity of the quotes up to it.
        let in_name =
            [1, 2, 4, 8].iter().fold(quotes ^ u32::from(is_in_name), |bits, by| bits ^ bits << by);
        hex_run = hex_run >> 16 | (digits | range(b'a', b'f') | range(b'A', b'F')) << 16;
        let long_numbers = (1..LONG_NUMBER).fold(hex_run, |run, by| run & hex_run >> by);
        let doubtful = !plain
            | words & after_value
            | digits & !after_word
            | is(b'-') & !after_space
            | quotes & after_quote
            | in_name & !words & !quotes;
        if doubtful & 0xFFFF != 0 || long_numbers != 0 {
            return false;
        }
        (is_in_name, before) = (in_name >> 15 & 1 == 1, now);
    }
    !is_in_name
}

/// The length of what `rest` begins with, and how it is shown. `None` ends the text.
type Piece<'a> = (usize, Option<Cow<'a, [u8]>>);

const HIDDEN: Option<Cow<'_, [u8]>> = Some(Cow::Borrowed(b"?"));

/// A value is often put in the quotes for names by mistake. One with other marks than a name has is
/// shown only where no value can stand.
fn quoted_name<'a>(before: &[u8], rest: &'a [u8]) -> Piece<'a> {
    let Some(length) = closed(rest, false) else { return (rest.len(), None) };
    let (inside, after) = (&rest[1..length - 1], rest.get(length));
    if after == Some(&b'@') {
        return (length + run(&rest[length..]).0, HIDDEN);
    }
    let is_no_value = after == Some(&b'.')
        || [".", " FROM ", " JOIN ", "UPDATE ", " INTO ", " TABLE ", " AS "]
            .iter()
            .any(|it| ends_with(before, it));
    let is_name = inside.split(|byte| is_no_value && b" -".contains(byte)).all(is_plain_name);
    (
        length,
        if is_name && !before.ends_with(b"@") {
            Some(without_numbers(&rest[..length]))
        } else {
            HIDDEN
        },
    )
}

/// Words and placeholders that are joined without a space, as the parts of a UUID or an address are.
fn run(rest: &[u8]) -> Piece<'_> {
    let length = run_end(rest, 0, |byte| is_word(byte) || b"?.-+@:/".contains(&byte));
    let run = &rest[..length];
    // The scanner leaves these only as the value of a switch, such as `autocommit`.
    if matches!(run, b"0" | b"1") {
        return (length, Some(run.into()));
    }
    let words = || run.split(|&byte| !is_word(byte));
    let has_pair = |test: fn(u8, u8) -> bool| run.windows(2).any(|pair| test(pair[0], pair[1]));
    // A word right after a string is most often the inside of one, as in 'O'Brien'.
    if has_pair(|first, second| first == b'?' && is_word(second)) || !words().all(is_plain_name) {
        return (length, None);
    }
    let is_address = has_pair(|first, second| second == b'@' && (is_word(first) || first == b'?'))
        && !has_pair(|first, second| first == b'@' && second == b'@')
        && rest.get(length) != Some(&b'>');
    let is_value = is_address
        || has_pair(|first, second| first == b':' && second == b'/')
        || run.iter().filter(|&&byte| byte == b'-').count() > 1
        || words()
            .any(|word| word.first().is_some_and(u8::is_ascii_digit) && !word.contains(&b'_'));
    (length, if is_value { HIDDEN } else { Some(without_numbers(run)) })
}

/// Letters and digits of any script. A curly quote is neither.
fn is_plain_name(word: &[u8]) -> bool {
    let is_plain = |text: &str| text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'));
    str::from_utf8(word).is_ok_and(is_plain)
}

/// With a `?` for each long number in it.
fn without_numbers(name: &[u8]) -> Cow<'_, [u8]> {
    let parts = || name.chunk_by(|one, next| one.is_ascii_hexdigit() == next.is_ascii_hexdigit());
    let is_number = |part: &[u8]| part.len() >= LONG_NUMBER && part.iter().any(u8::is_ascii_digit);
    match parts().any(is_number) {
        true => {
            parts().flat_map(|part| if is_number(part) { b"?" } else { part }).copied().collect()
        }
        false => name.into(),
    }
}

fn ends_with(sql: &[u8], text: &str) -> bool {
    sql.len().checked_sub(text.len()).is_some_and(|from| is_any(&sql[from..], &[text]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::Scanner;
    use super::*;
    use crate::dialect::Side;

    fn shown(side: Side, text: impl AsRef<[u8]>) -> String {
        let mut scanner = Scanner::new(side);
        scanner.scan(text.as_ref());
        String::from_utf8(tidy(scanner.digest()).into()).unwrap()
    }

    #[test]
    fn values_without_proper_quotes_are_not_shown() {
        for (text, expected) in [
            (
                "SELECT a FROM t WHERE b = $$ann$$ AND c = $x$ 'bob' $x$",
                "SELECT a FROM t WHERE b = ? AND c = ?",
            ),
            ("SELECT a FROM t WHERE b = ‘Ann Lee’ AND c = 1", "SELECT a FROM t WHERE b = ?"),
            ("UPDATE t SET a=“ann”", "UPDATE t SET a=?"),
            ("SET a = 'O'Brien', b = 'D'Arcy'", "SET a = ?"),
            ("CREATE USER ann IDENTIFIED BY 'x'", "CREATE USER ?"),
            ("BEGIN; grant all on t to ann; COMMIT", "BEGIN; grant ?; COMMIT"),
            ("CREATE DEFINER=ann@example.com VIEW v", "CREATE DEFINER=? VIEW v"),
            ("ALTER TABLE t OWNER TO ann", "ALTER TABLE t OWNER TO ?"),
            (
                "DELETE FROM t WHERE a = ann.lee+x@example.com OR b",
                "DELETE FROM t WHERE a = ? OR b",
            ),
            ("SELECT f(https://example.com/ann)", "SELECT f(?)"),
            ("SELECT a FROM tmp_9c0b4ef8bb6d WHERE b = 9c0b", "SELECT a FROM tmp_? WHERE b = ?"),
            ("SAVEPOINT s1402_x7", "SAVEPOINT ?"),
        ] {
            for side in [Side::MySql, Side::Postgres] {
                assert_eq!(shown(side, text), expected);
            }
        }
        assert_eq!(shown(Side::MySql, b"SELECT \x91ann lee\x92"), "SELECT ?");
        assert_eq!(shown(Side::MySql, "KILL `ann`@`example.com`"), "KILL ??");
        let mistaken = r#"SELECT a FROM "Order Details" WHERE b IN ("ann@example.com", "Ann Lee")"#;
        assert_eq!(
            shown(Side::Postgres, mistaken),
            r#"SELECT a FROM "Order Details" WHERE b IN (?, ?)"#
        );
    }

    #[test]
    fn ordinary_sql_is_shown_whole() {
        for text in [
            "SELECT `my-db`.`t1`.*, a-b, c+@d, @@session.sql_mode FROM 订单 JOIN 2fa_codes ON e->>? = f/?",
            "SET @@SESSION.sql_mode = CONCAT(@@sql_mode, ?), @a = ?",
            "SELECT a::text FROM t WHERE b@>? AND c @@ d",
        ] {
            assert_eq!(shown(Side::MySql, text), text);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_part_of_a_bare_uuid_is_shown(id in "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}") {
            prop_assert_eq!(shown(Side::MySql, format!("SELECT a FROM t WHERE id = {id}")), "SELECT a FROM t WHERE id = ?");
        }

        #[test]
        fn the_quick_test_passes_nothing_that_would_be_changed(tail in "[abz1_ ?.,`@:/$\\-]{0,12}") {
            let (quick, full) = (format!("SELECT {tail}"), format!("VALUES {tail}"));
            prop_assert_eq!(&tidy(quick.as_bytes())[6..], &tidy(full.as_bytes())[6..]);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(4096))]

        #[test]
        fn the_quick_test_passes_nothing_that_would_be_hidden(
            sql in "(a|b_c|FROM|t|,| | | |\\?|=|`a`|\"b\"|\\(|\\)){0,24}(|`a b`|`|-|1|@|:|é|abcdef12|\\?x|a-b-c)[a-z ]{0,20}"
        ) {
            let digest = format!("SELECT {sql}").into_bytes();
            let (quick, full) = (tidy(&digest), tidied(&digest));
            proptest::prop_assert_eq!(quick.escape_ascii().to_string(), full.escape_ascii().to_string());
        }
    }
}
