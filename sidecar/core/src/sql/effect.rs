//! What the database does with each statement of a text: one table for MySQL, one for PostgreSQL.

use smallvec::SmallVec;
use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect};

use super::access::Access;
use super::ends::Ends;
use super::words::{contains, cut, head, is_any, split, starts_with, tokens, words};
use crate::dialect::Side;

/// A text with more keeps the first half of this many, and the last.
pub(super) const MAX_EFFECTS: usize = 10_000;

/// What one statement of a text does to the transaction and the session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// BEGIN, or its like.
    Begin,
    /// COMMIT or ROLLBACK. `chain` opens the next transaction at once.
    End {
        /// It is not a ROLLBACK.
        commit: bool,
        /// `AND CHAIN`.
        chain: bool,
    },
    /// DDL, mostly.
    ImplicitCommit,
    /// Uses a table, which opens a transaction if autocommit is off.
    UseTable,
    /// A stored procedure, which can open a transaction unseen.
    Call,
    /// `UNLOCK TABLES` or `UNLOCK TABLE`. Only the first lifts the proxy's pin.
    UnlockTables,
    /// `SET autocommit`.
    Autocommit(bool),
    /// `SET sql_log_bin`.
    LogBin(bool),
}

/// Those of a text, in order. Most have one.
pub type Effects = SmallVec<[Effect; 4]>;

/// What all the statements of a text do together.
pub(super) struct Outcome {
    pub effects: Effects,
    /// The strongest of any.
    pub access: Access,
    pub last_access: Access,
    pub has_ddl: bool,
    /// It begins with a statement that sets a variable.
    pub is_set: bool,
    pub statements: usize,
}

/// The kinds of statement that both databases have.
enum Kind {
    Query,
    Write,
    /// Changes the schema. The effects are those of the side.
    Ddl(&'static [Effect]),
    End {
        commit: bool,
    },
    /// MySQL's SET, whose assignments may have effects.
    Assignments,
    Other(&'static [Effect], Access),
}

const NOTHING: Kind = Kind::Other(&[], Access::None);

/// How to read one side's statements.
struct Grammar {
    parser: &'static dyn sqlparser::dialect::Dialect,
    /// What the proxy takes to set a variable.
    set_verbs: &'static [&'static str],
    kind: fn(&[&str]) -> Kind,
    /// Whether a CREATE statement has a body with semicolons of its own.
    has_body: fn(&[u8]) -> bool,
}

const MYSQL: Grammar = Grammar {
    parser: &MySqlDialect {},
    set_verbs: &["SET "],
    kind: mysql,
    has_body: |create| {
        let mut opening = tokens(create).take_while(|token| *token != b"(");
        opening.any(|word| is_any(word, &["PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"]))
    },
};

const POSTGRES: Grammar = Grammar {
    parser: &PostgreSqlDialect {},
    set_verbs: &["SET ", "RESET "],
    kind: postgres,
    has_body: |create| contains(create, "BEGIN ATOMIC"),
};

fn mysql(words: &[&str]) -> Kind {
    use Effect::{Begin, Call, ImplicitCommit, UnlockTables, UseTable};
    match words {
        ["BEGIN"]
        | ["BEGIN", "WORK"]
        | ["START", "TRANSACTION", ..]
        | ["XA", "START" | "BEGIN", ..] => Kind::Other(&[Begin], Access::None),
        ["SAVEPOINT", ..] => Kind::Other(&[UseTable], Access::None),
        ["ROLLBACK", "TO", ..] | ["ROLLBACK", "WORK", "TO", ..] => NOTHING,
        // XA PREPARE detaches the transaction from its connection, since MySQL 8.0.29.
        ["COMMIT", ..] | ["XA", "COMMIT" | "PREPARE", ..] => Kind::End { commit: true },
        ["ROLLBACK", ..] | ["XA", "ROLLBACK", ..] => Kind::End { commit: false },
        ["SET", ..] => Kind::Assignments,
        ["LOCK", "TABLE" | "TABLES", ..] => Kind::Other(&[ImplicitCommit, UseTable], Access::None),
        ["UNLOCK", "TABLE" | "TABLES"] => Kind::Other(&[UnlockTables], Access::None),
        ["CREATE" | "DROP", "TEMPORARY", ..] => Kind::Other(&[], Access::Write),
        ["CREATE" | "ALTER" | "DROP" | "RENAME" | "TRUNCATE", ..] => Kind::Ddl(&[ImplicitCommit]),
        ["GRANT" | "REVOKE", ..] => Kind::Other(&[ImplicitCommit], Access::Write),
        ["ANALYZE" | "CHECK" | "OPTIMIZE" | "REPAIR" | "FLUSH" | "INSTALL" | "UNINSTALL", ..] => {
            Kind::Other(&[ImplicitCommit], Access::None)
        }
        ["REPLACE" | "LOAD", ..] => Kind::Write,
        // What these run is not in the text. Counting them as writes errs towards the primary.
        ["CALL" | "EXECUTE", ..] => Kind::Other(&[Call, UseTable], Access::Write),
        ["SHOW", .., "TABLES" | "DATABASES"] | ["SHOW", .., "FROM", _] => {
            Kind::Other(&[UseTable], Access::Read)
        }
        ["SHOW" | "EXPLAIN" | "DESCRIBE" | "DESC", ..] => Kind::Other(&[], Access::TablelessRead),
        ["WITH" | "(" | "TABLE" | "VALUES", ..] => Kind::Query,
        _ => NOTHING,
    }
}

/// Here only BEGIN opens a transaction, and nothing commits one in passing.
fn postgres(words: &[&str]) -> Kind {
    use Effect::{Begin, UseTable};
    match words {
        ["BEGIN", ..] | ["START", "TRANSACTION", ..] => Kind::Other(&[Begin], Access::None),
        ["ROLLBACK", "TO", ..] | ["ROLLBACK", _, "TO", ..] => NOTHING,
        ["COMMIT" | "ROLLBACK", "PREPARED", ..] => NOTHING,
        ["COMMIT" | "END", ..] | ["PREPARE", "TRANSACTION", "?"] => Kind::End { commit: true },
        ["ROLLBACK" | "ABORT", ..] => Kind::End { commit: false },
        ["LOCK", ..] => Kind::Other(&[UseTable], Access::None),
        ["CREATE", "TEMP" | "TEMPORARY", ..] => Kind::Other(&[], Access::Write),
        ["CREATE" | "ALTER" | "DROP" | "TRUNCATE" | "REINDEX" | "CLUSTER" | "REFRESH", ..]
        | ["VACUUM", "FULL", ..] => Kind::Ddl(&[UseTable]),
        ["MERGE", ..] => Kind::Write,
        ["COPY", rest @ ..] if !rest.contains(&"TO") => Kind::Write,
        ["COPY" | "DECLARE" | "FETCH", ..] => Kind::Other(&[UseTable], Access::Read),
        ["CALL" | "DO" | "EXECUTE" | "GRANT" | "REVOKE" | "NOTIFY", ..] => {
            Kind::Other(&[], Access::Write)
        }
        ["SHOW" | "EXPLAIN", ..] => Kind::Other(&[], Access::TablelessRead),
        ["WITH" | "(" | "TABLE" | "VALUES", ..] => Kind::Query,
        _ => NOTHING,
    }
}

impl Outcome {
    pub fn of(digest: &[u8], side: Side) -> Self {
        let grammar = match side {
            Side::MySql => &MYSQL,
            Side::Postgres => &POSTGRES,
        };
        let mut effects = Ends::<Effect, { MAX_EFFECTS / 2 }>::default();
        let (mut access, mut last_access) = (Access::None, Access::None);
        let (mut has_ddl, mut statements, mut rest) = (false, 0, Some(digest));
        while let Some(all) = rest {
            let statement;
            (statement, rest) = cut(all, b';');
            let verb = tokens(statement).next().unwrap_or_default();
            rest = rest.filter(|_| !(is_any(verb, &["CREATE"]) && (grammar.has_body)(statement)));
            // The commonest verbs are known without a copy of the text.
            let kind = match verb {
                _ if is_any(verb, &["SELECT"]) => Kind::Query,
                _ if is_any(verb, &["INSERT", "UPDATE", "DELETE"]) => Kind::Write,
                _ => (grammar.kind)(&words(&head(statement))),
            };
            has_ddl |= matches!(kind, Kind::Ddl(_));
            last_access = kind.apply(statement, grammar, |effect| {
                // Only the first of a run can open a transaction, and a driver's batch is a long run.
                if effect != Effect::UseTable || effects.last() != Some(&effect) {
                    effects.push(effect);
                }
            });
            (access, statements) = (access.max(last_access), statements + 1);
        }
        let is_set = grammar.set_verbs.iter().any(|verb| starts_with(digest, verb));
        Self {
            effects: effects.iter().copied().collect(),
            access,
            last_access,
            has_ddl,
            is_set,
            statements,
        }
    }
}

impl Kind {
    fn apply(self, statement: &[u8], grammar: &Grammar, mut add: impl FnMut(Effect)) -> Access {
        let (effects, access): (&[Effect], _) = match self {
            Self::Query => match Access::of_query(statement, grammar.parser) {
                Access::TablelessRead => (&[], Access::TablelessRead),
                access => (&[Effect::UseTable], access),
            },
            Self::Write => (&[Effect::UseTable], Access::Write),
            Self::Ddl(effects) => (effects, Access::Write),
            Self::End { commit } => {
                (&[Effect::End { commit, chain: contains(statement, "AND CHAIN") }], Access::None)
            }
            Self::Assignments => {
                assignments(&statement[b"SET".len()..]).for_each(&mut add);
                (&[], Access::None)
            }
            Self::Other(effects, access) => (effects, access),
        };
        effects.iter().copied().for_each(add);
        access
    }
}

/// The session variables of interest among the assignments of a SET.
fn assignments(list: &[u8]) -> impl Iterator<Item = Effect> {
    split(list, b',').filter_map(|assignment| {
        let head = head(assignment);
        let words = words(&head);
        let assignment = match &words[..] {
            ["@", "@", "SESSION" | "LOCAL", ".", rest @ ..]
            | ["@", "@", rest @ ..]
            | ["SESSION" | "LOCAL", rest @ ..] => rest,
            rest => rest,
        };
        let (name, value) = assignment.split_first()?;
        let value = value.iter().find(|word| !matches!(**word, ":" | "=" | "'"))?;
        let on = match value.trim_matches('"') {
            "1" | "ON" | "TRUE" | "DEFAULT" => true,
            "0" | "OFF" | "FALSE" => false,
            _ => return None,
        };
        match name.trim_matches('`') {
            "AUTOCOMMIT" => Some(Effect::Autocommit(on)),
            "SQL_LOG_BIN" => Some(Effect::LogBin(on)),
            _ => None,
        }
    })
}
