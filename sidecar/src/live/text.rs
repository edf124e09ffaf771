//! Reads the statements that the live sources show.

use std::collections::BTreeSet;

use holdtime_core::dialect::Side;
use holdtime_core::parse::DEFAULT_KEYS;
use holdtime_core::sql::{LONGEST_SHOWN_BYTES, Scanner, TagKeys, excerpt, tidy, trace_id};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

/// Other comment keys that name code. A capture keeps them for a later `--tag-key`.
const KEYS_OF_CODE: [&str; 3] = ["application", "ddps", "dddbs"];
const ENCODED: &AsciiSet = &CONTROLS.add(b'%').add(b'+').add(b'\\').add(b'\'').add(b'*');

#[derive(Clone)]
pub(crate) struct TextReader {
    keys: TagKeys,
    /// The single keys that a stored text keeps.
    stored_keys: Vec<(String, TagKeys)>,
    pub keeps_literals: bool,
}

fn scanned(side: Side, text: &[u8]) -> Scanner {
    let mut scanner = Scanner::new(side);
    scanner.scan(text);
    scanner
}

impl TextReader {
    /// With no keys: `conn_tag`, or else the frameworks' own.
    pub fn new(tag_keys: Option<&[String]>, keeps_literals: bool) -> Self {
        let given = tag_keys.into_iter().flatten().map(String::as_str);
        let all = given.chain(DEFAULT_KEYS).chain(KEYS_OF_CODE);
        let single: BTreeSet<_> = all.flat_map(|key| key.split('#')).collect();
        Self {
            keys: tag_keys.map_or(TagKeys::new(&DEFAULT_KEYS), TagKeys::new),
            stored_keys: single.into_iter().map(|key| (key.into(), TagKeys::new(&[key]))).collect(),
            keeps_literals,
        }
    }

    pub fn tag(&self, side: Side, text: &str) -> Option<String> {
        let scanner = scanned(side, text.as_bytes());
        let (tag, _) = self.keys.find(scanner.comments(text.as_bytes()))?;
        Some(excerpt(&tag, LONGEST_SHOWN_BYTES).into())
    }

    pub fn trace_id(&self, side: Side, text: &str) -> Option<String> {
        trace_id(scanned(side, text.as_bytes()).comments(text.as_bytes())).map(String::from)
    }

    pub fn shown(&self, side: Side, text: &str) -> String {
        match self.keeps_literals {
            true => excerpt(text.as_bytes(), LONGEST_SHOWN_BYTES).into(),
            false => {
                excerpt(&tidy(scanned(side, text.as_bytes()).digest()), LONGEST_SHOWN_BYTES).into()
            }
        }
    }

    /// A text that has the same tag and does the same to a connection. Unless literals are kept it
    /// has no value of the original's, and of its comments only the keys that name code.
    pub fn stored(&self, side: Side, text: &[u8]) -> String {
        if self.keeps_literals {
            return String::from_utf8_lossy(text).into_owned();
        }
        let scanner = scanned(side, text);
        let mut sql = String::from_utf8_lossy(&tidy(scanner.digest())).into_owned();
        // A PREPARE pins only if it has no parameters.
        if !scanner.has_parameters() {
            sql = sql.replace('?', "0");
        }
        if scanner.comments(text).next().is_none() {
            // The proxy answers a COMMIT itself only if it has not a byte more.
            let is_end = ["commit", "rollback"].iter().any(|end| sql.eq_ignore_ascii_case(end));
            return if is_end && sql.len() < text.len() { sql + ";" } else { sql };
        }
        let pair = |(name, key): &(String, TagKeys)| {
            let (value, _) = key.find(scanner.comments(text))?;
            Some(format!("{name}='{}'", percent_encode(&value, ENCODED)))
        };
        let trace = trace_id(scanner.comments(text)).map(|id| format!("trace_id='{id}'"));
        let pairs =
            self.stored_keys.iter().filter_map(pair).chain(trace).collect::<Vec<_>>().join(",");
        match scanner.leading_comment() {
            true => format!("/*{pairs}*/ {sql}"),
            false => format!("{sql} /*{pairs}*/"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_text_has_the_tag_and_the_effect_and_no_value() {
        let reader = TextReader::new(None, false);
        for (text, stored) in [
            (
                "/* conn_tag:pay, mail:ann@example.com */ UPDATE t SET a = 'ann' WHERE b = 7 -- ann",
                "/*conn_tag='pay'*/ UPDATE t SET a = 0 WHERE b = 0",
            ),
            (
                "SELECT a FROM t WHERE b = ? AND c = 'ann' /*action='a%2A%2F%27',controller='c'*/",
                "SELECT a FROM t WHERE b = ? AND c = ? /*action='a%2A/%27',controller='c'*/",
            ),
            ("SET autocommit=1", "SET autocommit=1"),
            ("COMMIT", "COMMIT"),
            ("COMMIT ", "COMMIT;"),
            ("COMMIT /* for ann */", "COMMIT /**/"),
        ] {
            assert_eq!(reader.stored(Side::MySql, text.as_bytes()), stored);
            assert_eq!(reader.tag(Side::MySql, stored), reader.tag(Side::MySql, text));
        }
        assert_eq!(reader.stored(Side::Postgres, b"SELECT $a$ann$a$, E'\\'ann'"), "SELECT 0, ...");
    }
}
