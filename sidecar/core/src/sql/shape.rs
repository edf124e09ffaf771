//! What all statements with one digest do to a connection.
//!
//! Two readers look at a statement. The database runs every part of it, which gives the [`Effect`]s.
//! ProxySQL only tests the digest for some prefixes and substrings, which are the [`TextRule`]s:
//! it misses `LOCK TABLES` in second place, and pins on an `@` in a column name.

use std::cell::OnceCell;
use std::rc::Rc;

use super::access::Access;
use super::effect::{Effect, Effects, Outcome};
use super::shown::{LONGEST_SHOWN_BYTES, excerpt, with_lists, with_one_row};
use super::tables::tables;
use super::tidy::tidy;
use super::words::{contains, head, is_any, split, starts_with, tokens, words};
use crate::dialect::{PinAction, Side, TextRule, TextTest};
use crate::hash;
use crate::settings::{Candidates, Settings};

/// What the statements with one digest have in common.
#[derive(Debug)]
pub struct Shape {
    /// Hash of the digest.
    pub id: u64,
    /// What its statements do, in order. A run of [`Effect::UseTable`] counts as one.
    pub effects: Effects,
    /// The strongest of its statements'.
    pub access: Access,
    /// The proxy looks for an insert id only in the last result of a multi-statement.
    pub ends_in_write: bool,
    /// The dialect's rules that match it.
    pub text_rules: Vec<&'static TextRule>,
    /// Outside strings and comments.
    pub has_at_sign: bool,
    /// A SELECT of nothing but `keep_multiplexing_variables`, whose `@@` is excused.
    pub selects_kept_variables: bool,
    /// Begins with SELECT and takes no locks: the proxy runs it with autocommit on.
    pub is_plain_select: bool,
    /// Begins with SET, or with PostgreSQL's RESET.
    pub is_set: bool,
    /// `SET autocommit=…` and nothing else: the one SET that reaches a backend and pins nothing.
    pub only_sets_autocommit: bool,
    /// `SET @a = 1, @b = 'x'`, which `user_variable_tracking` can follow.
    pub sets_only_user_variables_to_literals: bool,
    /// It changes the schema, and so waits for every transaction that has used the table.
    pub is_ddl: bool,
    /// An `INSERT IGNORE` of given rows, which draws a warning for each that it leaves out.
    pub is_insert_ignore: bool,
    /// Several statements in one text.
    pub is_multi_statement: bool,
    /// It has a `?`, or a `$1`.
    pub has_parameters: bool,
    /// The query rules that its digest does not rule out.
    pub query_rules: Candidates,
    /// The digest as it is shown: with no value in it, and about [`LONGEST_SHOWN_BYTES`] at most.
    pub text: Rc<str>,
    /// A hash of that text before it was shortened.
    pub text_id: u64,
    /// Its digest has come before, so it may be worth a place in a cache.
    pub is_repeated: bool,
    tables: OnceCell<Vec<Rc<str>>>,
}

impl Shape {
    /// Whether its text alone can keep a connection attached.
    pub fn may_pin(&self) -> bool {
        self.text_rules.iter().any(|rule| matches!(rule.action, PinAction::Pin(_)))
            || (self.is_set && !self.only_sets_autocommit)
    }

    /// Whether a replica would refuse it, if it is a write.
    pub fn writes_to_a_table(&self) -> bool {
        self.effects.contains(&Effect::UseTable) && !self.effects.contains(&Effect::Call)
    }

    /// Whether it is atomic by itself, as a batch and a procedure are not.
    pub fn is_one_statement(&self) -> bool {
        !self.is_multi_statement && !self.effects.contains(&Effect::Call)
    }

    /// The first few tables that it names, in lower case and without their schema. The target of a
    /// write or of DDL is first. They are found when they are first asked for.
    pub fn tables(&self) -> &[Rc<str>] {
        self.tables.get_or_init(|| tables(self.text.as_bytes()))
    }

    pub(super) fn new(
        id: u64,
        digest: &[u8],
        has_parameters: bool,
        side: Side,
        settings: &Settings,
    ) -> Self {
        let Outcome { effects, access, last_access, has_ddl, is_set, statements } =
            Outcome::of(digest, side);
        let matches = |rule: &&TextRule| match rule.test {
            TextTest::StartsWith(text) => starts_with(digest, text),
            TextTest::Contains(text) => contains(digest, text),
        };
        let has_at_sign = digest.contains(&b'@');
        let is_lone_set = is_set && statements == 1;
        let tidied = tidy(digest);
        let one_row = with_one_row(&tidied);
        let text = with_lists(&one_row);
        Self {
            id,
            text_id: hash::stable(0, &text),
            text: excerpt(&text, LONGEST_SHOWN_BYTES).into(),
            access,
            ends_in_write: last_access == Access::Write,
            text_rules: settings.text_rules(side).filter(matches).collect(),
            has_at_sign,
            selects_kept_variables: has_at_sign
                && selects_only(digest, &settings.keep_multiplexing_variables),
            is_plain_select: starts_with(digest, "SELECT ") && access <= Access::Read,
            is_set,
            only_sets_autocommit: is_lone_set
                && !digest.contains(&b',')
                && matches!(effects[..], [Effect::Autocommit(_)]),
            sets_only_user_variables_to_literals: is_lone_set
                && split(&digest[b"SET".len()..], b',').all(assigns_literal),
            is_ddl: has_ddl,
            is_insert_ignore: statements == 1 && is_insert_ignore(digest),
            is_multi_statement: statements > 1,
            has_parameters,
            query_rules: settings.rules.candidates(digest, is_set || has_at_sign),
            effects,
            is_repeated: false,
            tables: OnceCell::new(),
        }
    }
}

fn assigns_literal(assignment: &[u8]) -> bool {
    matches!(words(&head(assignment))[..], ["@", _, "=", "?"] | ["@", _, ":", "=", "?"])
}

/// With SELECT there may be no row to insert, and with ON DUPLICATE KEY none to change.
fn is_insert_ignore(digest: &[u8]) -> bool {
    starts_with(digest, "INSERT ")
        && tokens(digest).take(3).any(|word| is_any(word, &["IGNORE"]))
        && !tokens(digest).any(|word| is_any(word, &["SELECT", "DUPLICATE"]))
}

/// The proxy compares only the start of each name, so `version` also excuses `version_comment`.
fn selects_only(digest: &[u8], variables: &[String]) -> bool {
    digest.split_at_checked(b"SELECT ".len()).is_some_and(|(verb, list)| {
        is_any(verb, &["SELECT "])
            && list.split(|&byte| byte == b',').all(|item| {
                let item = head(item);
                let name = item.trim_start().trim_start_matches("@@");
                let name = name.trim_start_matches("SESSION.").trim_start_matches("LOCAL.");
                variables.iter().any(|variable| starts_with(name.as_bytes(), variable))
            })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::effect::MAX_EFFECTS;
    use super::super::{Scanner, Shapes};
    use super::Effect::*;
    use super::*;
    use crate::dialect::PinAction::{Lift, Pin};
    use crate::dialect::PinCause;

    const COMMIT: Effect = End { commit: true, chain: false };
    const ROLLBACK: Effect = End { commit: false, chain: false };

    fn shape_on(side: Side, text: impl AsRef<[u8]>) -> Rc<Shape> {
        Shapes::new(side, Rc::default()).of_text(text.as_ref(), &mut Scanner::new(side))
    }

    fn shape(text: impl AsRef<[u8]>) -> Rc<Shape> {
        shape_on(Side::MySql, text)
    }

    fn actions(shape: Rc<Shape>) -> Vec<PinAction> {
        shape.text_rules.iter().map(|rule| rule.action).collect()
    }

    #[test]
    fn listen_pins_only_in_a_release_that_has_a_flush_timeout() {
        let side = Side::Postgres;
        let of_2026 = Rc::new(Settings { flush_timeout: Some(1), ..Settings::default() });
        let listen = Shapes::new(side, of_2026).of_text(b"LISTEN jobs", &mut Scanner::new(side));
        assert_eq!(actions(listen), [Pin(PinCause::Listen)]);
        assert_eq!(actions(shape_on(side, "LISTEN jobs")), []);
    }

    #[test]
    fn effects_follow_postgres() {
        let cases: &[(&str, &[Effect], Access)] = &[
            ("BEGIN ISOLATION LEVEL SERIALIZABLE", &[Begin], Access::None),
            ("end", &[COMMIT], Access::None),
            ("ABORT", &[ROLLBACK], Access::None),
            ("ROLLBACK TRANSACTION TO SAVEPOINT s", &[], Access::None),
            ("PREPARE TRANSACTION 'x'", &[COMMIT], Access::None),
            ("COMMIT PREPARED 'x'", &[], Access::None),
            ("BEGIN; ALTER TABLE t ADD a int", &[Begin, UseTable], Access::Write),
            ("SET autocommit = 0", &[], Access::None),
            ("DO $$ BEGIN COMMIT; END $$", &[], Access::Write),
            ("CREATE FUNCTION f() BEGIN ATOMIC SELECT 1; END", &[UseTable], Access::Write),
            ("CREATE FUNCTION f() AS $$ a; $$; COMMIT", &[UseTable, COMMIT], Access::Write),
            ("SELECT \"a;BEGIN\" FROM t FOR NO KEY UPDATE", &[UseTable], Access::LockingRead),
            (
                "WITH n AS (INSERT INTO t VALUES ($1) RETURNING id) SELECT id FROM n",
                &[UseTable],
                Access::Write,
            ),
            ("COPY t (a) FROM STDIN", &[UseTable], Access::Write),
            ("COPY (SELECT a FROM t) TO STDOUT", &[UseTable], Access::Read),
        ];
        for (text, effects, access) in cases {
            let shape = shape_on(Side::Postgres, text);
            assert_eq!((&shape.effects[..], shape.access), (*effects, *access), "{text}");
        }
        assert!(
            shape_on(Side::Postgres, "RESET lock_timeout").is_set && !shape("RESET REPLICA").is_set
        );
        let lock = shape_on(Side::Postgres, "/* t */ select pg_advisory_lock($1)");
        assert!(lock.has_parameters && actions(lock) == [Pin(PinCause::AdvisoryLock)]);
        assert_eq!(actions(shape_on(Side::Postgres, "SELECT pg_advisory_unlock(1)")), []);
    }

    #[test]
    fn unlock_table_unlocks_in_mysql_and_not_in_the_proxy() {
        assert_eq!(shape("UNLOCK TABLE").effects[..], [UnlockTables]);
        assert_eq!(actions(shape("UNLOCK TABLE")), []);
        assert_eq!(actions(shape("unlock tables")), [Lift(PinCause::LockTables)]);
    }

    #[test]
    fn literal_user_variables_and_ignored_rows_are_told_from_their_like() {
        let is_literal = |text| shape(text).sets_only_user_variables_to_literals;
        assert!(is_literal("SET @a = 1, @b := 'x,y', @c = -2"));
        assert!(
            !["SET @a = NOW()", "SET @a = 1, b = 2", "SET @@a = 1", "SET @a = 1; DO 1"]
                .into_iter()
                .any(is_literal)
        );
        let is_ignore = |text| shape(text).is_insert_ignore;
        assert!(is_ignore("insert ignore into t values (1)"));
        assert!(
            !["INSERT INTO t VALUES (1)", "INSERT IGNORE t SELECT a FROM u"]
                .into_iter()
                .any(is_ignore)
        );
    }

    #[test]
    fn effects_follow_mysql() {
        let cases: &[(&str, &[Effect])] = &[
            ("start  transaction read only", &[Begin]),
            (
                "BEGIN; UPDATE t SET a = ';'; COMMIT;",
                &[Begin, UseTable, End { commit: true, chain: false }],
            ),
            ("COMMIT AND NO CHAIN", &[End { commit: true, chain: false }]),
            ("ROLLBACK WORK AND CHAIN", &[End { commit: false, chain: true }]),
            ("rollback work to s", &[]),
            ("TRUNCATE t", &[ImplicitCommit]),
            ("DROP TEMPORARY TABLE t", &[]),
            ("CREATE PROCEDURE p() BEGIN START TRANSACTION; BEGIN; END", &[ImplicitCommit]),
            ("CREATE TABLE t (event INT); BEGIN", &[ImplicitCommit, Begin]),
            ("SET NAMES utf8, @@SESSION.autocommit := 'OFF'", &[Autocommit(false)]),
            ("SET autocommit=1, sql_log_bin=0", &[Autocommit(true), LogBin(false)]),
            ("SET GLOBAL autocommit=0, @autocommit=0", &[]),
            ("SELECT `a;BEGIN`", &[]),
        ];
        for (text, effects) in cases {
            assert_eq!(shape(text).effects[..], **effects, "{text}");
        }
    }

    #[test]
    fn access_looks_past_the_first_word() {
        for (text, access) in [
            ("SELECT 1, 2 FROM dual", Access::TablelessRead),
            ("SELECT EXTRACT(YEAR FROM NOW())", Access::TablelessRead),
            ("SELECT EXISTS (SELECT 1 FROM t)", Access::Read),
            ("WITH c AS (SELECT a FROM t) SELECT * FROM c WHERE a IN (1,2)", Access::Read),
            ("WITH c AS (SELECT a FROM t) UPDATE u SET b = 1", Access::Write),
            ("(SELECT a FROM t FOR UPDATE SKIP LOCKED) UNION ALL (SELECT 1)", Access::LockingRead),
            ("SELECT a FROM t LOCK IN SHARE MODE", Access::LockingRead),
            ("SELECT a FROM t WHERE b = 'FOR UPDATE'", Access::Read),
            ("SELECT a FROM t no parser knows this", Access::Read),
        ] {
            assert_eq!(shape(text).access, access, "{text}");
        }
    }

    #[test]
    fn pins_follow_the_proxy() {
        assert_eq!(actions(shape("/* t */ lock  tables t read")), [Pin(PinCause::LockTables)]);
        assert_eq!(actions(shape("SELECT 1; LOCK TABLES t READ")), []);
        assert_eq!(actions(shape("SELECT 1; SELECT get_lock('a', 1)")), [Pin(PinCause::GetLock)]);
        assert!(shape("SELECT @@session.version, @@version_comment AS c").selects_kept_variables);
        assert!(!shape("SELECT @@version, @@max_connections").selects_kept_variables);
        assert!(!shape("SELECT 'a@b' /* @ */").has_at_sign);
        assert!(shape("SELECT ?").has_parameters && !shape("SELECT '?'").has_parameters);
    }

    #[test]
    fn a_long_statement_is_read_to_its_end() {
        let long = |start: &str, end: &str| shape([start, &"f(é), ".repeat(5000), end].concat());
        assert_eq!(long("select ", "b from t for update").access, Access::LockingRead);
        assert_eq!(long("select ", "b from t").access, Access::Read);
        assert_eq!(long("select ", "b from dual").access, Access::TablelessRead);
        assert_eq!(actions(long("select ", "get_lock('a', 1)")), [Pin(PinCause::GetLock)]);
        assert!(long("select ", "@a").has_at_sign);
        assert_eq!(long("set @a = ", "autocommit = 0").effects[..], [Autocommit(false)]);
        assert_eq!(long("insert t values ", "(1); begin").effects[..], [UseTable, Begin]);
    }

    #[test]
    fn a_batch_of_any_length_loses_no_effect() {
        let batch = "UPDATE t SET a = 1;".repeat(2 * MAX_EFFECTS);
        let commit = End { commit: true, chain: false };
        let effects = &shape(format!("{batch} BEGIN; {batch} COMMIT")).effects;
        assert_eq!(effects[..], [UseTable, Begin, UseTable, commit]);
    }

    #[test]
    fn too_many_effects_are_cut_in_the_middle() {
        let middle = "BEGIN; ROLLBACK;".repeat(2 * MAX_EFFECTS);
        let effects = &shape(format!("SET autocommit=0; {middle} COMMIT")).effects;
        assert!(effects.len() == MAX_EFFECTS && effects.capacity() < 2 * MAX_EFFECTS);
        assert_eq!(effects[0], Autocommit(false));
        assert_eq!(effects.last(), Some(&End { commit: true, chain: false }));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_bytes_after_a_begin_leave_it_a_begin(bytes in any::<Vec<u8>>()) {
            let text = [b"BEGIN; SELECT ", &bytes[..]].concat();
            prop_assert_eq!(shape(text).effects[0], Begin);
        }
    }
}
