//! The pins that were on a connection together, as a profile keeps them.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::sql::{Sql, SqlCache};
use crate::dialect::{PinCause, Side};
use crate::hold::Pins;
use crate::tag::Tag;

/// The cache starts afresh beyond so many sets.
const MAX_CACHED: usize = 10_000;

/// One pin, and the statement that caused it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinBy {
    /// The kind of pin.
    pub cause: PinCause,
    /// The side of the proxy that it is on.
    pub side: Side,
    /// That statement's tag.
    pub tag: Option<Tag>,
    /// That statement, if it is known.
    pub by: Option<Sql>,
}

/// Pins, the blamed one first. It is cheap to clone, hash and compare.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PinSet(Option<Rc<(u64, Vec<PinBy>)>>);

impl PinSet {
    /// All of them.
    pub fn all(&self) -> &[PinBy] {
        self.0.as_ref().map_or(&[], |set| &set.1)
    }

    pub(super) fn id(&self) -> u64 {
        self.0.as_ref().map_or(0, |set| set.0)
    }

    /// The pins of both.
    pub(super) fn with(&self, other: &Self) -> Self {
        let more = || other.all().iter().filter(|pin| !self.all().contains(pin));
        match self.all() {
            [] => other.clone(),
            _ if self == other || more().next().is_none() => self.clone(),
            own => {
                let all = own.iter().chain(more()).cloned().collect();
                Self(Some(Rc::new((mix(self.id(), other.id()), all))))
            }
        }
    }
}

/// Makes each [`PinSet`] once.
#[derive(Clone, Default)]
pub(super) struct PinCache(HashMap<u64, PinSet>);

impl PinCache {
    /// Unless they `are_blamed`, pins that a setting lifts lose their tag and statement. Nothing
    /// asks for those, and each statement would otherwise be kept once for every INSERT before it.
    #[inline]
    pub fn get(&mut self, pins: &Pins, side: Side, are_blamed: bool, sql: &mut SqlCache) -> PinSet {
        if pins.all().is_empty() { PinSet::default() } else { self.of(pins, side, are_blamed, sql) }
    }

    fn of(&mut self, pins: &Pins, side: Side, are_blamed: bool, sql: &mut SqlCache) -> PinSet {
        let kept = pins.all().iter().map(|pin| match are_blamed || pin.cause.setting().is_none() {
            true => (pin.cause, pin.tag.as_ref(), pin.by.as_deref()),
            false => (pin.cause, None, None),
        });
        let id = kept.clone().fold(side as u64 + 1, |id, (cause, tag, by)| {
            let parts = [cause as u64, tag.map_or(0, Tag::id), by.map_or(0, |it| it.text_id)];
            parts.into_iter().fold(id, mix)
        });
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        let set = self.0.entry(id).or_insert_with(|| {
            let all = kept.map(|(cause, tag, by)| PinBy {
                cause,
                side,
                tag: tag.cloned(),
                by: by.map(|it| sql.of_shape(it, side)),
            });
            PinSet(Some(Rc::new((id, all.collect()))))
        });
        set.clone()
    }
}

/// Ids are stored, so this is the same in every release.
pub(super) fn mix(id: u64, more: u64) -> u64 {
    crate::hash::stable(id, &more.to_le_bytes())
}

impl PartialEq for PinSet {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for PinSet {}

impl Hash for PinSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id());
    }
}
