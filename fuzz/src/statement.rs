//! What holds for the scanner, tags and shapes on any text.

use std::rc::Rc;

use holdtime_core::dialect::Side;
use holdtime_core::sql::{
    Access, Effect, LONGEST_SHOWN_BYTES, Scanner, Shape, Shapes, TagKeys, listed_keys, tidy,
    trace_id,
};

use crate::dice::Dice;

const COMMIT: Effect = Effect::End { commit: true, chain: false };

pub fn check(text: &[u8]) {
    check_side(Side::MySql, text);
    check_side(Side::Postgres, text);
}

fn check_side(side: Side, text: &[u8]) {
    let mut scanner = Scanner::new(side);
    scanner.scan(text);
    let (digest, has_parameters) = (scanner.digest().to_vec(), scanner.has_parameters());
    assert!(!digest.starts_with(b" ") && !digest.ends_with(b" ") && !digest.ends_with(b";"));
    assert!(digest.len() <= 2 * text.len());
    assert!(!has_parameters || text.contains(&b'?') || text.contains(&b'$'));
    check_comments(&scanner, text);
    check_skim(side, text);

    let tagged = [b"/* conn_tag:first */", text].concat();
    scanner.scan(&tagged);
    assert_eq!(scanner.digest(), digest, "a leading comment changed the digest");
    assert!(scanner.leading_comment() && scanner.has_parameters() == has_parameters);
    assert_eq!(conn_tag(&scanner, &tagged).as_deref(), Some(&b"first"[..]));

    // Whatever the text, it can be quoted.
    let escaped = text.iter().flat_map(|&byte| match byte {
        b'\'' | b'\\' => [Some(byte), Some(byte)],
        _ => [Some(byte), None],
    });
    let opening: &[u8] = if side == Side::Postgres { b"DO E'" } else { b"DO '" };
    let quoted = [opening, &escaped.flatten().collect::<Vec<_>>(), b"' -- conn_tag:last"].concat();
    scanner.scan(&quoted);
    assert_eq!(scanner.digest(), b"DO ?", "a string reached the digest");
    assert_eq!(conn_tag(&scanner, &quoted).as_deref(), Some(&b"last"[..]));

    check_shape(side, &digest);
    let mut dice = Dice::new(text);
    if dice.below(8) == 0 {
        shape(side, &dice.nest(&digest));
    }
    if let Some(long) = dice.stretch(text) {
        scanner.scan(&long);
        check_comments(&scanner, &long);
        shape(side, scanner.digest());
    }
}

/// Whatever it has seen before, the cache gives what a scan does.
fn check_skim(side: Side, text: &[u8]) {
    let (mut quick, mut full, mut shapes) =
        (Scanner::new(side), Scanner::new(side), Shapes::new(side, Rc::default()));
    let with_digits =
        |digit| text.iter().map(move |&byte| if byte.is_ascii_digit() { digit } else { byte });
    for text in
        [&with_digits(b'0').collect::<Vec<_>>(), &with_digits(b'1').collect::<Vec<_>>(), text, text]
    {
        // A shape is kept from its second use on.
        let shape = shapes.of_text(text, &mut quick);
        shapes.of_text(text, &mut quick);
        full.scan(text);
        assert_eq!(shape.id, shapes.get(full.digest(), full.has_parameters()).id);
        assert!(quick.comments(text).eq(full.comments(text)));
        assert_eq!(quick.leading_comment(), full.leading_comment());
    }
}

fn check_comments(scanner: &Scanner, text: &[u8]) {
    let mut free = 0;
    for comment in scanner.comments(text) {
        let start = comment.as_ptr().addr() - text.as_ptr().addr();
        let before = &text[free..start];
        free = start + comment.len();
        match before {
            [.., b'/', b'*'] => assert!(free == text.len() || text[free..].starts_with(b"*/")),
            [.., b'#'] | [.., b'-', b'-'] => assert!(matches!(text.get(free), None | Some(b'\n'))),
            _ => panic!("a comment without an opener"),
        }
    }
    assert!(trace_id(scanner.comments(text)).is_none_or(|id| id.len() <= 64));
    let keys = || scanner.comments(text).flat_map(listed_keys);
    if let Some(key) = keys().last() {
        let value = TagKeys::new(&[key]).find(scanner.comments(text)).map(|(value, _)| value);
        assert!(value.is_some_and(|value| !value.is_empty()), "a listed key has no value");
    }
}

fn check_shape(side: Side, digest: &[u8]) {
    let alone = shape(side, digest);
    assert!(alone.text.len() <= 3 * LONGEST_SHOWN_BYTES + 16);
    assert!(alone.tables().len() <= 4);
    assert!(str::from_utf8(&tidy(digest)).is_ok(), "bytes that are no text are shown");
    assert!(!alone.ends_in_write || alone.access == Access::Write);
    assert!(!alone.is_plain_select || alone.access.is_read());
    assert!(!alone.only_sets_autocommit || !alone.is_multi_statement);
    if matches!(alone.access, Access::Read | Access::LockingRead) {
        assert!(alone.effects.contains(&Effect::UseTable));
    }

    // In lower case, between two more statements, it does the same.
    let wrapped = shape(side, &[b"BEGIN;", &digest.to_ascii_lowercase()[..], b";COMMIT"].concat());
    assert!(wrapped.is_multi_statement && wrapped.effects[0] == Effect::Begin);
    // An open quote, or a stored program, takes in what follows.
    let creates = digest.windows(6).any(|word| word.eq_ignore_ascii_case(b"CREATE"));
    if !creates && !digest.contains(&b'`') && !digest.contains(&b'"') {
        assert_eq!(wrapped.effects[..], [&[Effect::Begin], &alone.effects[..], &[COMMIT]].concat());
        assert_eq!((wrapped.access, wrapped.has_at_sign), (alone.access, alone.has_at_sign));
    }
}

fn conn_tag(scanner: &Scanner, text: &[u8]) -> Option<Vec<u8>> {
    TagKeys::new(&["conn_tag"]).find(scanner.comments(text)).map(|(value, _)| value.into())
}

fn shape(side: Side, digest: &[u8]) -> Rc<Shape> {
    Shapes::new(side, Rc::default()).get(digest, false)
}
