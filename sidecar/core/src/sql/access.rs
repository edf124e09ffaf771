//! Whether a statement reads or writes, and whether it touches a table.

use serde::{Deserialize, Serialize};
use sqlparser::ast::{Query, SetExpr, Statement};
use sqlparser::dialect::Dialect;
use sqlparser::parser::Parser;

use super::words::{HEAD_BYTES, head, is_any, tokens};

/// Ordered by strength: a statement's access is the strongest of its parts'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    /// Transaction control, SET and the like.
    None,
    /// Reads no table, so never opens a transaction: `SELECT 1`, SHOW.
    TablelessRead,
    /// Reads a table, and locks no row.
    Read,
    /// `FOR UPDATE` and the like.
    LockingRead,
    /// Changes rows or a table, or may.
    Write,
}

impl Access {
    /// With or without locks.
    pub fn is_read(self) -> bool {
        !matches!(self, Self::None | Self::Write)
    }

    /// Classifies the digest of a statement that begins like a query. That need not
    /// make it a read: `WITH … UPDATE` writes, and one branch of a UNION may lock.
    pub(super) fn of_query(digest: &[u8], dialect: &dyn Dialect) -> Self {
        if let Some(access) = of_plain_select(digest) {
            return access;
        }
        // A syntax tree is many times the size of its text, and is dropped recursively.
        let parsed = (digest.len() <= HEAD_BYTES).then(|| {
            Parser::parse_sql(dialect, &head(digest).replace("...", "?").replace('?', "0")).ok()
        });
        match parsed.flatten().as_deref() {
            // The tree is not walked into expressions, so a subquery there counts by its words.
            Some([Statement::Query(query)]) => of_tree(query).max(by_words(nested(digest))),
            _ => by_words(tokens(digest)),
        }
    }
}

/// Most queries are a SELECT whose words leave no doubt, and to parse one costs as much as twenty
/// events. The doubt is a FROM in brackets alone, as in `EXTRACT(YEAR FROM …)`.
fn of_plain_select(digest: &[u8]) -> Option<Access> {
    let mut words = tokens(digest);
    let mut before = words.next().filter(|verb| is_any(verb, &["SELECT"]))?;
    let (mut depth, mut has_table, mut has_inner_from) = (0, false, false);
    for word in words {
        if locks(before, word) {
            return Some(Access::LockingRead);
        }
        if is_any(before, &["FROM", "TABLE"]) && !is_any(word, &["DUAL"]) {
            *if depth == 0 { &mut has_table } else { &mut has_inner_from } = true;
        }
        depth += i32::from(word == b"(") - i32::from(word == b")");
        before = word;
    }
    match has_table {
        true => Some(Access::Read),
        false => (!has_inner_from).then_some(Access::TablelessRead),
    }
}

/// `FOR UPDATE`, `FOR NO KEY UPDATE`, `FOR SHARE`, `FOR KEY SHARE` and `LOCK IN SHARE MODE`.
#[inline]
fn locks(before: &[u8], word: &[u8]) -> bool {
    (is_any(before, &["FOR", "KEY"]) && is_any(word, &["UPDATE", "SHARE"]))
        || (is_any(before, &["SHARE"]) && is_any(word, &["MODE"]))
}

fn of_tree(query: &Query) -> Access {
    let common_tables = query.with.iter().flat_map(|with| &with.cte_tables);
    let access =
        common_tables.map(|table| of_tree(&table.query)).fold(of_body(&query.body), Ord::max);
    if query.locks.is_empty() { access } else { access.max(Access::LockingRead) }
}

fn of_body(body: &SetExpr) -> Access {
    match body {
        SetExpr::Select(select) => {
            let is_dual = |table: &sqlparser::ast::TableWithJoins| table.to_string() == "DUAL";
            if select.from.iter().all(is_dual) { Access::TablelessRead } else { Access::Read }
        }
        SetExpr::Query(query) => of_tree(query),
        SetExpr::SetOperation { left, right, .. } => of_body(left).max(of_body(right)),
        SetExpr::Values(_) => Access::TablelessRead,
        SetExpr::Table(_) => Access::Read,
        SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
            Access::Write
        }
    }
}

/// The words from the second SELECT on.
fn nested(digest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut selects = 0;
    tokens(digest).skip_while(move |word| {
        selects += usize::from(is_any(word, &["SELECT"]));
        selects < 2
    })
}

/// For SQL that the parser does not know, such as `LOCK IN SHARE MODE`.
fn by_words<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Access {
    let mut previous = words.next().unwrap_or_default();
    let of_word = |word: &'a [u8]| {
        let before = std::mem::replace(&mut previous, word);
        if locks(before, word) {
            Access::LockingRead
        } else if is_any(word, &["UPDATE", "DELETE"])
            || (is_any(before, &["INSERT", "MERGE"]) && is_any(word, &["INTO"]))
        {
            Access::Write
        } else if is_any(before, &["FROM", "TABLE"]) && !is_any(word, &["DUAL"]) {
            Access::Read
        } else {
            Access::TablelessRead
        }
    };
    words.map(of_word).fold(Access::TablelessRead, Ord::max)
}
