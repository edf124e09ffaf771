//! What all statements with one digest do to a connection.
//!
//! Two readers look at a statement. MySQL runs every part of it, which gives the [`Effect`]s.
//! ProxySQL only tests the digest for some prefixes and substrings, which gives the [`TextPin`]s:
//! it misses `LOCK TABLES` in second place, and pins on an `@` in a column name.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use serde::{Deserialize, Serialize};

use super::ends::Ends;
use super::shown::{LONGEST_SHOWN_BYTES, excerpt, tidy, with_lists, with_one_row};
use super::words::{contains, cut, head, is_any, tokens, words};
use super::{Access, Scanner};
use crate::hash;

/// The cache starts afresh beyond this many shapes.
const MAX_SHAPES: usize = 10_000;
/// Or beyond this many effects in all of them.
const MAX_CACHED_EFFECTS: usize = 500_000;
/// Or beyond this much text.
const MAX_CACHED_TEXT_BYTES: usize = 4 << 20;
/// So many forms of their texts are known again. A list has one for each length.
const MAX_SKIMMED: usize = 25_000;
/// A text with more keeps the first half of this many, and the last.
const MAX_EFFECTS: usize = 10_000;

type Effects = Ends<Effect, { MAX_EFFECTS / 2 }>;

/// What one statement of a text does to the transaction and the session.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Begin,
    /// COMMIT or ROLLBACK. `chain` opens the next transaction at once.
    End {
        commit: bool,
        chain: bool,
    },
    /// DDL, mostly.
    ImplicitCommit,
    /// Uses a table, which opens a transaction if autocommit is off.
    UseTable,
    /// A stored procedure, which can open a transaction unseen.
    Call,
    UnlockTables,
    Autocommit(bool),
    LogBin(bool),
}

/// Text for which ProxySQL stops multiplexing a connection.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TextPin {
    LockTables,
    TemporaryTable,
    TextPrepare,
    GetLock,
    FoundRows,
}

impl TextPin {
    /// Whether the proxy looks for it only at the start of the digest.
    pub fn is_prefix(self) -> bool {
        !matches!(self, Self::GetLock | Self::FoundRows)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shape {
    /// Hash of the digest.
    pub id: u64,
    /// A run of [`Effect::UseTable`] counts as one.
    pub effects: Vec<Effect>,
    pub access: Access,
    /// The proxy looks for an insert id only in the last result of a multi-statement.
    pub ends_in_write: bool,
    pub pins: Vec<TextPin>,
    pub has_at_sign: bool,
    /// A SELECT of nothing but `keep_multiplexing_variables`, whose `@@` is excused.
    pub selects_kept_variables: bool,
    /// Begins with SELECT and takes no locks: the proxy runs it with autocommit on.
    pub is_plain_select: bool,
    pub is_set: bool,
    /// `SET autocommit=…` and nothing else: the one SET that reaches a backend and pins nothing.
    pub only_sets_autocommit: bool,
    pub is_multi_statement: bool,
    pub has_parameters: bool,
    /// A query rule keeps its variables, or its SET, from pinning.
    #[serde(default)]
    pub is_excused: bool,
    /// The digest as it is shown, and a hash of all of that. A checkpoint has no SQL.
    #[serde(skip)]
    pub text: Box<str>,
    #[serde(skip)]
    pub text_id: u64,
}

/// The bounded cache of shapes.
pub struct Shapes {
    kept_variables: Vec<String>,
    /// Says of a digest whether it is excused.
    pub excuses: Box<dyn Fn(&str) -> bool>,
    by_id: HashMap<u64, Rc<Shape>>,
    /// By the hash that a skim gives, with these keys.
    skimmed: HashMap<u64, Rc<Shape>>,
    keys: RandomState,
    cached_effects: usize,
    cached_text_bytes: usize,
}

impl Shapes {
    pub fn new(kept_variables: &[String]) -> Self {
        let kept_variables = kept_variables.iter().map(|name| name.to_ascii_uppercase()).collect();
        Self {
            kept_variables,
            excuses: Box::new(|_| false),
            by_id: HashMap::default(),
            skimmed: HashMap::default(),
            keys: RandomState::default(),
            cached_effects: 0,
            cached_text_bytes: 0,
        }
    }

    /// It leaves the scanner with the text's comments, and perhaps not with its digest.
    pub fn of_text(&mut self, text: &[u8], scanner: &mut Scanner) -> Rc<Shape> {
        let hash = scanner.skim(text, self.keys.build_hasher());
        if let Some(shape) = hash.and_then(|hash| self.skimmed.get(&hash)) {
            return Rc::clone(shape);
        }
        scanner.scan(text);
        let shape = self.get(scanner.digest(), scanner.has_parameters());
        if let Some(hash) = hash.filter(|_| !scanner.has_value()) {
            if self.skimmed.len() >= MAX_SKIMMED {
                self.skimmed.clear();
            }
            self.skimmed.insert(hash, Rc::clone(&shape));
        }
        shape
    }

    pub fn get(&mut self, digest: &[u8], has_parameters: bool) -> Rc<Shape> {
        let id = hash::stable(has_parameters.into(), digest);
        if let Some(shape) = self.by_id.get(&id) {
            return Rc::clone(shape);
        }
        if self.by_id.len() >= MAX_SHAPES
            || self.cached_effects >= MAX_CACHED_EFFECTS
            || self.cached_text_bytes >= MAX_CACHED_TEXT_BYTES
        {
            self.by_id.clear();
            self.skimmed.clear();
            (self.cached_effects, self.cached_text_bytes) = (0, 0);
        }
        let mut shape = Shape::new(id, digest, has_parameters, &self.kept_variables);
        shape.is_excused = (shape.has_at_sign || shape.is_set) && (self.excuses)(&shape.text);
        let shape = Rc::new(shape);
        self.cached_effects += shape.effects.len();
        self.cached_text_bytes += shape.text.len();
        self.by_id.insert(id, Rc::clone(&shape));
        shape
    }
}

impl Shape {
    /// Whether its text alone can keep a connection attached.
    pub fn may_pin(&self) -> bool {
        !self.pins.is_empty() || (self.is_set && !self.only_sets_autocommit)
    }

    /// Whether a replica would refuse it, if it is a write.
    pub fn writes_to_a_table(&self) -> bool {
        self.effects.contains(&Effect::UseTable) && !self.effects.contains(&Effect::Call)
    }

    /// Whether it is atomic by itself, as a batch and a procedure are not.
    pub fn is_one_statement(&self) -> bool {
        !self.is_multi_statement && !self.effects.contains(&Effect::Call)
    }

    fn new(id: u64, digest: &[u8], has_parameters: bool, kept_variables: &[String]) -> Self {
        let mut effects = Effects::default();
        let (mut access, mut last_access, mut count) = (Access::None, Access::None, 0);
        for statement in statements(digest) {
            last_access = classify(statement, &mut effects);
            access = access.max(last_access);
            count += 1;
        }
        let mut effects: Vec<Effect> = effects.iter().copied().collect();
        effects.shrink_to_fit();
        let head = head(digest);
        let pins = [
            ("LOCK TABLE", TextPin::LockTables),
            ("FLUSH TABLES WITH READ LOCK", TextPin::LockTables),
            ("CREATE TEMPORARY TABLE ", TextPin::TemporaryTable),
            ("PREPARE ", TextPin::TextPrepare),
            ("GET_LOCK(", TextPin::GetLock),
            ("SQL_CALC_FOUND_ROWS", TextPin::FoundRows),
        ];
        let found = |(text, pin): &(&str, TextPin)| match pin.is_prefix() {
            true => head.starts_with(text),
            false => contains(digest, text),
        };
        let is_set = head.starts_with("SET ");
        let is_multi_statement = count > 1;
        let tidied = tidy(digest);
        let one_row = with_one_row(&tidied);
        let text = with_lists(&one_row);
        Self {
            id,
            text_id: hash::stable(0, &text),
            text: excerpt(&text, LONGEST_SHOWN_BYTES).into(),
            access,
            ends_in_write: last_access == Access::Write,
            pins: pins.into_iter().filter(found).map(|(_, pin)| pin).collect(),
            has_at_sign: digest.contains(&b'@'),
            selects_kept_variables: selects_only(digest, kept_variables),
            is_plain_select: head.starts_with("SELECT ") && access <= Access::Read,
            is_set,
            only_sets_autocommit: is_set
                && !is_multi_statement
                && !digest.contains(&b',')
                && matches!(effects[..], [Effect::Autocommit(_)]),
            is_multi_statement,
            has_parameters,
            is_excused: false,
            effects,
        }
    }
}

/// Splits a multi-statement. The body of a stored program has semicolons of its own, and ends it.
fn statements(digest: &[u8]) -> impl Iterator<Item = &[u8]> {
    const PROGRAMS: [&str; 4] = ["PROCEDURE", "FUNCTION", "TRIGGER", "EVENT"];
    let mut rest = Some(digest);
    std::iter::from_fn(move || {
        let all = rest.take()?;
        let (part, after) = cut(all, b';');
        let mut opening = tokens(part).take_while(|token| *token != b"(");
        if opening.next().is_some_and(|word| is_any(word, &["CREATE"]))
            && opening.any(|word| is_any(word, &PROGRAMS))
        {
            return Some(all.trim_ascii());
        }
        rest = after;
        Some(part)
    })
}

fn classify(statement: &[u8], effects: &mut Effects) -> Access {
    let head = head(statement);
    let chain = head.contains("AND CHAIN");
    let (found, access): (&[Effect], Access) = match words(&head)[..] {
        ["BEGIN"] | ["BEGIN", "WORK"] | ["START", "TRANSACTION", ..] => {
            (&[Effect::Begin], Access::None)
        }
        ["XA", "START" | "BEGIN", ..] => (&[Effect::Begin], Access::None),
        ["SAVEPOINT", ..] => (&[Effect::UseTable], Access::None),
        ["ROLLBACK", "TO", ..] | ["ROLLBACK", "WORK", "TO", ..] => (&[], Access::None),
        // XA PREPARE detaches the transaction from its connection, since MySQL 8.0.29.
        ["COMMIT", ..] | ["XA", "COMMIT" | "PREPARE", ..] => {
            (&[Effect::End { commit: true, chain }], Access::None)
        }
        ["ROLLBACK", ..] | ["XA", "ROLLBACK", ..] => {
            (&[Effect::End { commit: false, chain }], Access::None)
        }
        ["SET", ..] => {
            assignments(&statement[b"SET".len()..]).for_each(|effect| effects.push(effect));
            (&[], Access::None)
        }
        ["LOCK", "TABLE" | "TABLES", ..] => {
            (&[Effect::ImplicitCommit, Effect::UseTable], Access::None)
        }
        ["UNLOCK", "TABLE" | "TABLES"] => (&[Effect::UnlockTables], Access::None),
        ["CREATE" | "DROP", "TEMPORARY", ..] => (&[], Access::Write),
        ["CREATE" | "ALTER" | "DROP" | "RENAME" | "TRUNCATE" | "GRANT" | "REVOKE", ..] => {
            (&[Effect::ImplicitCommit], Access::Write)
        }
        ["ANALYZE" | "CHECK" | "OPTIMIZE" | "REPAIR" | "FLUSH" | "INSTALL" | "UNINSTALL", ..] => {
            (&[Effect::ImplicitCommit], Access::None)
        }
        ["INSERT" | "UPDATE" | "DELETE" | "REPLACE" | "LOAD", ..] => {
            (&[Effect::UseTable], Access::Write)
        }
        // What these run is not in the text. Counting them as writes errs towards the primary.
        ["CALL" | "EXECUTE", ..] => (&[Effect::Call, Effect::UseTable], Access::Write),
        ["SHOW", .., "TABLES" | "DATABASES"] | ["SHOW", .., "FROM", _] => {
            (&[Effect::UseTable], Access::Read)
        }
        ["SHOW" | "EXPLAIN" | "DESCRIBE" | "DESC", ..] => (&[], Access::TablelessRead),
        ["SELECT" | "WITH" | "(" | "TABLE" | "VALUES", ..] => {
            match Access::of_query(statement, &head) {
                Access::TablelessRead => (&[], Access::TablelessRead),
                access => (&[Effect::UseTable], access),
            }
        }
        _ => (&[], Access::None),
    };
    for &effect in found {
        // Only the first of a run can open a transaction, and a driver's batch is a long run.
        if effect != Effect::UseTable || effects.last() != Some(&effect) {
            effects.push(effect);
        }
    }
    access
}

/// The session variables of interest among the assignments of a SET.
fn assignments(list: &[u8]) -> impl Iterator<Item = Effect> {
    let parts = std::iter::successors(Some(cut(list, b',')), |(_, rest)| Some(cut((*rest)?, b',')));
    parts.filter_map(|(assignment, _)| {
        let head = head(assignment);
        let words = words(&head);
        let assignment = match &words[..] {
            ["@", "@", "SESSION" | "LOCAL", ".", rest @ ..]
            | ["@", "@", rest @ ..]
            | ["SESSION" | "LOCAL", rest @ ..] => rest,
            rest => rest,
        };
        let (name, value) = assignment.split_first()?;
        let value = value.iter().find(|word| !matches!(**word, ":" | "=" | "'" | "\""))?;
        let on = match *value {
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

/// The proxy compares only the start of each name, so `version` also excuses `version_comment`.
fn selects_only(digest: &[u8], variables: &[String]) -> bool {
    digest.split_at_checked(b"SELECT ".len()).is_some_and(|(verb, list)| {
        is_any(verb, &["SELECT "])
            && list.split(|&byte| byte == b',').all(|item| {
                let item = head(item);
                let name = item.trim_start().trim_start_matches("@@");
                let name = name.trim_start_matches("SESSION.").trim_start_matches("LOCAL.");
                variables.iter().any(|variable| name.starts_with(variable))
            })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Effect::*;
    use super::*;

    fn shape(text: impl AsRef<[u8]>) -> Rc<Shape> {
        let mut scanner = Scanner::default();
        scanner.scan(text.as_ref());
        Shapes::new(&["version".into()]).get(scanner.digest(), scanner.has_parameters())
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
            assert_eq!(shape(text).effects, *effects, "{text}");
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
        assert_eq!(shape("/* t */ lock  tables t read").pins, [TextPin::LockTables]);
        assert_eq!(shape("SELECT 1; LOCK TABLES t READ").pins, []);
        assert_eq!(shape("SELECT 1; SELECT get_lock('a', 1)").pins, [TextPin::GetLock]);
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
        assert_eq!(long("select ", "get_lock('a', 1)").pins, [TextPin::GetLock]);
        assert!(long("select ", "@a").has_at_sign);
        assert_eq!(long("set @a = ", "autocommit = 0").effects, [Autocommit(false)]);
        assert_eq!(long("insert t values ", "(1); begin").effects, [UseTable, Begin]);
    }

    #[test]
    fn a_batch_of_any_length_loses_no_effect() {
        let batch = "UPDATE t SET a = 1;".repeat(2 * MAX_EFFECTS);
        let commit = End { commit: true, chain: false };
        let effects = &shape(format!("{batch} BEGIN; {batch} COMMIT")).effects;
        assert_eq!(*effects, [UseTable, Begin, UseTable, commit]);
    }

    #[test]
    fn too_many_effects_are_cut_in_the_middle() {
        let middle = "BEGIN; ROLLBACK;".repeat(2 * MAX_EFFECTS);
        let effects = &shape(format!("SET autocommit=0; {middle} COMMIT")).effects;
        assert_eq!((effects.len(), effects.capacity()), (MAX_EFFECTS, MAX_EFFECTS));
        assert_eq!(effects[0], Autocommit(false));
        assert_eq!(effects.last(), Some(&End { commit: true, chain: false }));
    }

    #[test]
    fn the_cache_is_bounded_in_effects() {
        let (mut shapes, begins) = (Shapes::new(&[]), "BEGIN;".repeat(MAX_EFFECTS));
        for number in 0..MAX_CACHED_EFFECTS / MAX_EFFECTS + 2 {
            shapes.get(format!("{begins} DO a{number}").as_bytes(), false);
        }
        assert_eq!(shapes.by_id.len(), 2);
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
