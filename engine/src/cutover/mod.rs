//! Moving from a legacy store to MySQL under load, one [`Mode`] at a time, and back.
//!
//! Engine processes use [`Inventory::with_legacy`](crate::inventory::Inventory::with_legacy). An
//! [`Operator`] tells whether the pod is ready, changes the mode, repairs the follower, and has the
//! kill switch. The legacy store is a `RedisStore` (cargo feature `redis`), which can work on the
//! counters that you already have, or your own [`LegacyStore`].

// `process` is what each engine process does, and `operator` what the commands do. Both reach the
// stock through `both_stores`, and meet only in the `registry` that each store keeps: the `switch`
// has the mode, the `roster` what each process reports, and `control` says whose they are.
mod both_stores;
mod control;
mod legacy;
mod legacy_store;
mod mode;
mod operator;
mod process;
#[cfg(feature = "redis")]
mod redis;
mod registry;
mod roster;
mod switch;
mod write;

pub use legacy_store::{
    Answered, Change, Counter, CounterChange, Hold, LegacyStore, Page, RecordChange, Risk, SEAL,
    Snapshot,
};
pub use mode::Mode;
pub use operator::{Operator, OperatorOptions, Reconciled, Status};

#[cfg(feature = "redis")]
pub use self::redis::{CounterKey, RedisLayout, RedisStore};
