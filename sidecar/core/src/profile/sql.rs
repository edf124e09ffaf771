//! A statement as a profile keeps it: its text without literals, and what findings ask of it.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::dialect::Side;
use crate::hold::Execution;
use crate::sql::{Access, Effect, Shape};
use crate::tag::Tag;

/// The cache starts afresh beyond so many statements, each of about a kilobyte at most.
const MAX_CACHED: usize = 10_000;

/// One statement of the application's code. It is cheap to clone, hash and compare.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sql(Rc<SqlFields>);

/// What is known of an [`Sql`].
#[derive(Debug, Serialize, Deserialize)]
pub struct SqlFields {
    /// A hash of all that tells it from another.
    pub id: u64,
    /// It is empty if no source had it.
    pub text: Rc<str>,
    /// Its own tag, if that is not its transaction's.
    pub nested: Option<Tag>,
    /// Whose dialect it is in.
    pub side: Side,
    /// What it does to tables.
    pub access: Access,
    /// What kind of statement it is.
    pub role: Role,
    /// It is one statement, and so atomic by itself, as a batch and a procedure are not.
    pub is_atomic: bool,
    /// It reads or changes the session's state, so it cannot go to just any server.
    pub uses_session: bool,
}

/// The kinds of statement that findings tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It was only prepared.
    Prepare,
    /// BEGIN.
    Begin,
    /// COMMIT or ROLLBACK.
    End,
    /// A SET for the whole session, or a read of system variables, as drivers send on connecting.
    Setup,
    /// Any other.
    Other,
}

/// Makes each [`Sql`] once, from its second use on.
#[derive(Clone, Default)]
pub(super) struct SqlCache(HashMap<u64, Sql>);

impl SqlCache {
    #[inline]
    pub fn of_execution(&mut self, run: &Execution, side: Side) -> Sql {
        self.get(run.shape.as_deref(), run.nested.as_ref(), run.is_prepare, side)
    }

    /// One whose text no source has.
    pub fn unknown(&mut self, side: Side) -> Sql {
        self.get(None, None, false, side)
    }

    pub fn of_shape(&mut self, shape: &Shape, side: Side) -> Sql {
        self.get(Some(shape), None, false, side)
    }

    #[inline]
    fn get(
        &mut self,
        shape: Option<&Shape>,
        nested: Option<&Tag>,
        is_prepare: bool,
        side: Side,
    ) -> Sql {
        let nested = nested.filter(|tag| !tag.is_filtered_out());
        let flags = u64::from(is_prepare) | (side as u64) << 1;
        let id =
            shape.map_or(0, |it| it.text_id) ^ nested.map_or(0, Tag::id).rotate_left(7) ^ flags;
        self.0.get(&id).cloned().unwrap_or_else(|| self.make(id, shape, nested, is_prepare, side))
    }

    #[inline(never)]
    fn make(
        &mut self,
        id: u64,
        shape: Option<&Shape>,
        nested: Option<&Tag>,
        is_prepare: bool,
        side: Side,
    ) -> Sql {
        let sql = Sql(Rc::new(SqlFields {
            id,
            text: shape.map(|shape| Rc::clone(&shape.text)).unwrap_or_default(),
            nested: nested.cloned(),
            side,
            access: shape.filter(|_| !is_prepare).map_or(Access::None, |shape| shape.access),
            role: if is_prepare { Role::Prepare } else { shape.map_or(Role::Other, role) },
            is_atomic: shape.is_some_and(Shape::is_one_statement),
            uses_session: shape.is_some_and(|shape| shape.may_pin() || shape.has_at_sign),
        }));
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        if shape.is_none_or(|shape| shape.is_repeated) {
            self.0.insert(id, sql.clone());
        }
        sql
    }
}

fn role(shape: &Shape) -> Role {
    let is_local = shape.text.get(..10).is_some_and(|it| it.eq_ignore_ascii_case("SET LOCAL "));
    match shape.effects[..] {
        [Effect::Begin] => Role::Begin,
        [Effect::End { .. }] => Role::End,
        _ if shape.is_set && !is_local => Role::Setup,
        _ if shape.access == Access::TablelessRead && shape.text.contains("@@") => Role::Setup,
        _ => Role::Other,
    }
}

impl Deref for Sql {
    type Target = SqlFields;

    fn deref(&self) -> &SqlFields {
        &self.0
    }
}

impl PartialEq for Sql {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Sql {}

impl Hash for Sql {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id);
    }
}
