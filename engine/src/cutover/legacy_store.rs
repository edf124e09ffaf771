//! What the engine needs of a legacy store.

use std::io;
use std::pin::Pin;

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::inventory::{Error, ItemId, LocationId, ShopId};

/// The name of the one record that a [`LegacyStore`] may change by itself: it deletes it whenever
/// it may have lost writes, as in a restart or a failover, before it answers another call.
///
/// The store then sells nothing until a reconcile has restored it from MySQL. Without this, the
/// engine notices a loss only at its next poll, and only if that loss includes its last report.
pub const SEAL: &str = "cutover:seal";

/// What each call of a [`LegacyStore`] gives: write `Box::pin(async move { … })`.
pub type Answered<'a, T> = Pin<Box<dyn Future<Output = io::Result<T>> + Send + 'a>>;

/// The store that a cut-over starts from: a counter for each item and location, with holds that
/// expire, and named records. For counters in Redis, a `RedisLayout` is all that is needed.
///
/// The rules of reserving are the engine's, so that both stores give the same answers. A store only
/// keeps what it is given, and never looks into a record. During a cut-over nothing but the engine
/// may change it. After an error a write may or may not have taken effect.
pub trait LegacyStore: Send + Sync + 'static {
    /// Reads records, and every counter of the items, at one moment.
    fn read<'a>(
        &'a self,
        records: &'a [String],
        items: &'a [(ShopId, ItemId)],
    ) -> Answered<'a, Snapshot>;

    /// Makes all of a change at one moment, or gives `false` and makes none of it.
    ///
    /// It is refused if a record is not as expected, or if
    /// [a counter does not allow it](CounterChange::fits) and it may not overdraw.
    fn write<'a>(&'a self, change: &'a Change) -> Answered<'a, bool>;

    /// The names of the holds on one counter that have not expired.
    fn holds(&self, shop: ShopId, item: ItemId, location: LocationId) -> Answered<'_, Vec<String>>;

    /// Lists a part of the store. From `None` until [`Page::next`] is `None`, everything that is
    /// there throughout is listed at least once.
    fn scan(&self, cursor: Option<String>) -> Answered<'_, Page>;

    /// The settings by which the store could lose data. They are checked before each step.
    fn risks(&self) -> Answered<'_, Vec<Risk>> {
        Box::pin(async { Ok(Vec::new()) })
    }
}

/// A way to lose data, with a sentence that says which setting to change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Risk {
    /// It may drop single keys while it runs. No step to a mode that uses the store is taken.
    Eviction(String),
    /// A crash may lose acknowledged writes. The store is not left to decide without MySQL.
    Durability(String),
}

/// What [`LegacyStore::read`] found.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// By the store's clock, which decides every expiry.
    pub now: Timestamp,
    /// One for each name, in order.
    pub records: Vec<Option<String>>,
    /// Those that exist.
    pub counters: Vec<Counter>,
}

/// The stock of one item at one location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// The shop.
    pub shop: ShopId,
    /// The item.
    pub item: ItemId,
    /// The location.
    pub location: LocationId,
    /// Units that have not been claimed.
    pub on_hand: i64,
    /// The sum of the holds that have not expired.
    pub held: i64,
}

/// One atomic write.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Change {
    /// No name comes twice.
    pub records: Vec<RecordChange>,
    /// No counter comes twice.
    pub counters: Vec<CounterChange>,
    /// The other store has decided, so no counter may refuse.
    pub overdraw: bool,
}

/// A compare and swap.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordChange {
    /// Up to 255 bytes of ASCII.
    pub name: String,
    /// What it must be now. `None` is a record that does not exist.
    pub expected: Option<String>,
    /// What it becomes.
    pub value: Option<String>,
    /// When the store may forget it, if ever.
    pub keep_until: Option<Timestamp>,
}

/// What happens to one counter. One that does not exist starts at zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CounterChange {
    /// The shop.
    pub shop: ShopId,
    /// The item.
    pub item: ItemId,
    /// The location.
    pub location: LocationId,
    /// It is added to the units on hand.
    pub delta: i64,
    /// Holds to end first. Some may have expired already.
    pub release: Vec<Hold>,
    /// Holds to begin.
    pub hold: Vec<Hold>,
}

/// Units of one counter that are set aside.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hold {
    /// No other hold on the counter has it.
    pub name: String,
    /// How many units.
    pub quantity: i64,
    /// From then on, it does not count.
    pub expires_at: Timestamp,
}

impl CounterChange {
    /// Whether a counter may go from `before` to `after`, each as on hand and held: it may not if
    /// the units on hand or the free ones fall, and end below zero.
    pub fn fits(before: (i64, i64), after: (i64, i64)) -> bool {
        let (free_before, free_after) = (before.0 - before.1, after.0 - after.1);
        after.0 >= before.0.min(0) && free_after >= free_before.min(0)
    }
}

/// What [`LegacyStore::scan`] found.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Names of records.
    pub records: Vec<String>,
    /// Items that have a counter.
    pub items: Vec<(ShopId, ItemId)>,
    /// The cursor of the next page, if there is one.
    pub next: Option<String>,
}

pub(super) fn failed(error: io::Error) -> Error {
    Error::Unavailable(error.into())
}

pub(super) fn decode<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|error| damaged(name, error))
}

pub(super) fn damaged(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::Schema(format!("the stored entry `{name}` is damaged: {cause}"))
}
