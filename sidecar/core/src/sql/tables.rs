//! The tables that a statement names, by which a lock's holder is matched with its waiters.

use std::rc::Rc;

use super::class::is_word;
use super::words::{is_any, tokens};

const MAX_TABLES: usize = 4;
/// A table follows these.
const INTRODUCERS: [&str; 5] = ["FROM", "JOIN", "INTO", "TABLE", "TABLES"];
/// And these, as a statement's first word.
const VERBS: [&str; 6] = ["INSERT", "REPLACE", "UPDATE", "TRUNCATE", "LOCK", "COPY"];
/// These can stand before its name.
const MODIFIERS: [&str; 9] = [
    "IGNORE",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "DELAYED",
    "ONLY",
    "IF",
    "NOT",
    "EXISTS",
    "LATERAL",
];
/// These end a list of tables, or stand where one could.
const OTHER_WORDS: [&str; 16] = [
    "WHERE",
    "SET",
    "ON",
    "GROUP",
    "ORDER",
    "LIMIT",
    "HAVING",
    "VALUES",
    "SELECT",
    "FOR",
    "ADD",
    "DROP",
    "WITH",
    "DUAL",
    "STDIN",
    "RETURNING",
];

pub(super) fn tables(sql: &[u8]) -> Vec<Rc<str>> {
    let (mut tables, mut words) = (Vec::new(), tokens(sql).peekable());
    let (mut is_due, mut is_in_list, mut is_index) = (false, false, false);
    // Each open bracket, and the whole, with whether a FROM there is a query's.
    let (mut levels, mut before) = (vec![true], &b";"[..]);
    while let Some(mut word) = words.next().filter(|_| tables.len() < MAX_TABLES) {
        let is_verb = matches!(before, b";" | b"(" | b")") && words.peek() != Some(&&b"("[..]);
        is_index |=
            is_any(word, &["INDEX"]) && is_any(before, &["CREATE", "UNIQUE", "DROP", "FULLTEXT"]);
        match word {
            b"(" => levels.push(
                words
                    .peek()
                    .is_some_and(|next| is_any(next, &["SELECT", "WITH", "DELETE", "INSERT"])),
            ),
            b")" if levels.len() > 1 => _ = levels.pop(),
            _ => {}
        }
        if (is_any(word, &INTRODUCERS)
            && levels.last() == Some(&true)
            && !is_any(before, &["DISTINCT"]))
            || (is_verb && is_any(word, &VERBS))
            || (is_any(word, &["ON"]) && std::mem::take(&mut is_index))
            || (word == b"," && is_in_list)
        {
            is_due = true;
        } else if is_any(word, &OTHER_WORDS) || !(is_word(word[0]) || word.len() > 1) {
            (is_due, is_in_list) = (false, false);
        } else if is_due && !is_any(word, &MODIFIERS) {
            while words.next_if_eq(&&b"."[..]).is_some() {
                word = words.next().unwrap_or(word);
            }
            let name = String::from_utf8_lossy(word).trim_matches(['`', '"']).to_lowercase().into();
            if !tables.contains(&name) {
                tables.push(name);
            }
            (is_due, is_in_list) = (false, true);
        }
        before = word;
    }
    tables
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_target_comes_first_and_nothing_else_is_a_table() {
        for (sql, expected) in [
            (
                "SELECT a, b FROM shop.`Carts` c, items JOIN p ON p.a = c.a, x WHERE d IN (?, ...)",
                "carts items p",
            ),
            (
                "SELECT EXTRACT(YEAR FROM made), a IS DISTINCT FROM b FROM (SELECT a FROM t) s FOR UPDATE OF s",
                "t",
            ),
            (
                "INSERT IGNORE t (a, b) SELECT a, b FROM u ON DUPLICATE KEY UPDATE a = ?, b = ?",
                "t u",
            ),
            ("UPDATE ONLY \"public\".\"Orders\" SET a = REPLACE(a, ?), b = ? FROM u", "orders u"),
            ("DELETE FROM t ORDER BY a, b", "t"),
            ("ALTER TABLE IF EXISTS t ADD a int, ADD b int", "t"),
            ("CREATE UNIQUE INDEX i ON t (a, b)", "t"),
            ("BEGIN; LOCK TABLES a WRITE, b READ; TRUNCATE c", "a b c"),
            ("SELECT ? FROM DUAL", ""),
            ("SELECT * FROM a, b, c, d, e", "a b c d"),
        ] {
            assert_eq!(super::tables(sql.as_bytes()).join(" "), expected, "{sql}");
        }
    }
}
