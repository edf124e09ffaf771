//! What keeps a backend connection attached, as one table for each side of ProxySQL.
//!
//! Nothing else in the core asks which side it is on: it looks the answer up in a [`Dialect`].

mod cause;
mod mysql;
mod postgres;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::cause::PinCause;

/// A side of ProxySQL. Each has its own logs, sessions, hostgroups and variables.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum Side {
    /// The `mysql-` side.
    #[default]
    #[serde(rename = "mysql")]
    MySql,
    /// The `pgsql-` side.
    #[serde(rename = "postgresql")]
    Postgres,
}

impl Side {
    /// Its name in outputs.
    pub fn name(self) -> &'static str {
        match self {
            Self::MySql => "mysql",
            Self::Postgres => "postgresql",
        }
    }

    /// Its rules.
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::MySql => &mysql::DIALECT,
            Self::Postgres => &postgres::DIALECT,
        }
    }
}

/// The rules of one side.
#[derive(Debug)]
pub struct Dialect {
    /// The database's name.
    pub name: &'static str,
    /// What the proxy's variables and tables for this side begin with.
    pub prefix: &'static str,
    /// The port of a server that is given none.
    pub default_port: u32,
    /// The proxy's tests on a statement's digest.
    pub text_rules: &'static [TextRule],
    /// Those that the releases of 2026 have added.
    pub text_rules_of_2026: &'static [TextRule],
    /// Whether the proxy reads a SET that is run as a prepared statement.
    pub parses_prepared_sets: bool,
    /// Whether a statement that fails is still put through those tests.
    pub failed_statements_pin: bool,
    /// Whether `@` or `@@` in a statement pins.
    pub variables_pin: bool,
    /// Whether a generated insert id pins.
    pub insert_ids_pin: bool,
    /// Whether a warning pins until the next statement.
    pub warnings_pin: bool,
    /// Errors after which the proxy cannot tell whether a transaction is open, and so keeps the
    /// connection until the next good statement.
    pub pinning_errors: &'static [Range<u32>],
    /// Whether a PREPARE without parameters pins until the next statement.
    pub bare_prepare_pins: bool,
    /// Whether a session can turn autocommit off, so that a transaction needs no BEGIN.
    pub has_autocommit_setting: bool,
    /// Whether BEGIN inside a transaction commits it. Otherwise that BEGIN does nothing.
    pub begin_commits: bool,
    /// Whether a deadlock rolls the transaction back. Otherwise it stays open, and failed.
    pub deadlock_ends_transaction: bool,
    /// Whether the proxy answers a bare COMMIT itself when no transaction is open.
    pub answers_needless_commit: bool,
}

/// One test of the proxy's on a statement's digest, in upper case.
#[derive(Debug, PartialEq)]
pub struct TextRule {
    /// What it looks for.
    pub test: TextTest,
    /// What a match does.
    pub action: PinAction,
}

/// Where a [`TextRule`] looks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextTest {
    /// At the start. A leading comment defeats it with `query_digests_keep_comment`.
    StartsWith(&'static str),
    /// Anywhere.
    Contains(&'static str),
}

/// What a [`TextRule`] does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PinAction {
    /// Pins the connection.
    Pin(PinCause),
    /// Lifts the pins of one cause.
    Lift(PinCause),
    /// Resets the session, which gives back all its connections.
    Reset,
}

const fn starts_with(text: &'static str, action: PinAction) -> TextRule {
    TextRule { test: TextTest::StartsWith(text), action }
}

const fn contains(text: &'static str, action: PinAction) -> TextRule {
    TextRule { test: TextTest::Contains(text), action }
}
