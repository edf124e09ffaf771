//! The things that hold time is itemised by.

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use foldhash::fast::FixedState;

use super::heaviest::Heavy;
use crate::decode::Command;
use crate::hold::Call;
use crate::sql::{Access, Shape};
use crate::time::{MILLISECOND, Micros};
use crate::totals::{GroupId, Outcome, PinCause, PoolId};

/// Longer than a round trip within a region, and than handling a result.
pub(crate) const LONG_GAP: Micros = 5 * MILLISECOND;
pub(crate) const SLOW_STATEMENT: Micros = 10 * MILLISECOND;
/// A statement that runs this often in a row is in a loop.
pub(super) const LONG_LOOP: u64 = 5;

/// Shared, and one word wide: thousands of holds can be open.
pub(crate) type Text = Rc<Box<str>>;

/// A statement without its literals.
#[derive(Clone, Debug)]
pub(crate) struct Sql {
    pub shape: Rc<Shape>,
    pub is_prepare: bool,
    /// Its own tag if that is not its transaction's, or else untagged. An `Option` would make each
    /// of these half as large again.
    nested: GroupId,
}

impl Sql {
    pub fn of(call: &Call) -> Self {
        Self::new(Rc::clone(&call.shape), call.command == Command::Prepare)
    }

    pub fn new(shape: Rc<Shape>, is_prepare: bool) -> Self {
        Self { shape, is_prepare, nested: GroupId::UNTAGGED }
    }

    /// In a transaction of `owner`, or as its own owner.
    pub(super) fn charged_to(call: &Call, owner: Option<GroupId>) -> Self {
        let nested = call.group.filter(|&own| Some(own) != owner);
        Self { nested: nested.unwrap_or(GroupId::UNTAGGED), ..Self::of(call) }
    }

    pub fn nested(&self) -> Option<GroupId> {
        Some(self.nested).filter(|&group| group != GroupId::UNTAGGED)
    }

    pub fn access(&self) -> Access {
        if self.is_prepare { Access::None } else { self.shape.access }
    }

    pub fn text(&self) -> String {
        self.text_or(None)
    }

    /// `verbatim` is the statement as it was sent, if that is kept.
    pub fn text_or(&self, verbatim: Option<&Text>) -> String {
        match verbatim.map_or(&*self.shape.text, |text| text) {
            "" => "(no text)".into(),
            text if self.is_prepare => format!("(prepare) {text}"),
            text => text.into(),
        }
    }

    /// Its first word, such as SELECT.
    pub fn verb(&self) -> String {
        let word =
            self.shape.text.split(|c: char| !c.is_ascii_alphabetic()).find(|w| !w.is_empty());
        match word.map(str::to_ascii_uppercase).as_deref() {
            _ if self.is_prepare => "PREPARE".into(),
            Some("START") => "BEGIN".into(),
            Some(word) if (2..=10).contains(&word.len()) && word != "WITH" => word.into(),
            _ => "statement".into(),
        }
    }

    /// A hash of all that tells it from another.
    fn key(&self) -> u64 {
        self.shape.text_id ^ (u64::from(self.nested.number()) << 1 | u64::from(self.is_prepare))
    }
}

impl PartialEq for Sql {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Sql {}

impl Hash for Sql {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// What ended a gap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum After {
    Statement(Sql),
    End(Outcome),
}

/// The first four add up to a tag's hold time. The rest are about whole transactions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    Statement {
        sql: Sql,
        in_transaction: bool,
        pool: PoolId,
    },
    /// Idle in a transaction. The statement before is unknown if it is older than a checkpoint.
    Gap {
        before: Option<Sql>,
        after: After,
    },
    Pin {
        cause: PinCause,
        by: Option<Sql>,
    },
    /// What a long transaction had no room to itemise while it had no tag.
    Unlisted {
        is_idle: bool,
    },
    /// The time of all runs but one.
    Loop {
        sql: Sql,
    },
    /// Several plain reads, and nothing else. The time is all but theirs.
    ReadOnly {
        first: Sql,
        pool: PoolId,
    },
    /// One statement, or none. The time is all but its own.
    Wrapped {
        sql: Option<Sql>,
    },
    /// A transaction that went on to further statements after this one, or undid it.
    Continued {
        first: Sql,
    },
}

/// As one word, since most statements file two facts.
impl Hash for Fact {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let any = |sql: &Option<Sql>| sql.as_ref().map_or(0, Sql::key);
        let (kind, first, second) = match self {
            Self::Statement { sql, in_transaction, pool } => {
                (u64::from(*in_transaction), sql.key(), pool.0 as u64)
            }
            Self::Gap { before, after: After::Statement(sql) } => (2, any(before), sql.key()),
            Self::Gap { before, after: After::End(outcome) } => (3, any(before), *outcome as u64),
            Self::Pin { cause, by } => (4, any(by), *cause as u64),
            Self::Unlisted { is_idle } => (5, 0, u64::from(*is_idle)),
            Self::Loop { sql } => (6, sql.key(), 0),
            Self::ReadOnly { first, pool } => (7, first.key(), pool.0 as u64),
            Self::Wrapped { sql } => (8, any(sql), 0),
            Self::Continued { first } => (9, first.key(), 0),
        };
        state.write_u64(first ^ second.rotate_left(40) ^ kind << 60);
    }
}

impl Fact {
    /// Puts facts of one weight in the same order every time.
    pub fn fingerprint(&self) -> u64 {
        FixedState::default().hash_one(self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Spent {
    pub count: u64,
    pub time: Micros,
    pub max: Micros,
    /// The long gaps, or the slow statements, among them.
    pub long_count: u64,
    pub long_time: Micros,
    /// In them, if they are transactions.
    pub statements: u64,
    /// Of gaps, what their sessions spent on statements in other hostgroups.
    pub elsewhere: Micros,
}

impl Spent {
    /// One thing, which is long from `long` on.
    pub fn once(time: Micros, long: Micros) -> Self {
        let long_count = u64::from(time >= long);
        let long_time = if time >= long { time } else { 0 };
        Self { count: 1, time, max: time, long_count, long_time, ..Self::default() }
    }

    pub fn transaction(time: Micros, statements: u64) -> Self {
        Self { count: 1, time, max: time, statements, ..Self::default() }
    }

    pub fn mean(&self) -> Micros {
        self.time / self.count.max(1) as Micros
    }
}

impl Heavy for Spent {
    fn weight(&self) -> Micros {
        self.time
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.time += other.time;
        self.max = self.max.max(other.max);
        self.long_count += other.long_count;
        self.long_time += other.long_time;
        self.statements += other.statements;
        self.elsewhere += other.elsewhere;
    }
}

impl std::ops::AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.merge(&other);
    }
}
