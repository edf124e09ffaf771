//! Moving from a legacy store to MySQL under load, one [`Mode`] at a time, and back.
//!
//! Engine processes use [`Inventory::with_legacy`](crate::inventory::Inventory::with_legacy). An [`Operator`]
//! tells whether the pod is ready, changes the mode, repairs the follower, and has the kill switch.
//! The legacy store is a `RedisStore` (cargo feature `redis`), or your own [`LegacyStore`].

// `stores` puts MySQL and `legacy` behind one face. `process` is what each engine process does, and
// `operator` what the commands do. They meet only on the `board`, which both stores keep: the
// `switch` has the mode, and the `roster` what each process reports.
mod board;
mod legacy;
mod operator;
mod process;
mod roster;
mod stores;
mod switch;
mod write;

#[cfg(feature = "redis")]
pub use legacy::redis::RedisStore;
pub use legacy::store::{
    Answered, Change, Counter, CounterChange, Hold, LegacyStore, Page, RecordChange, Snapshot,
};
pub use operator::{Operator, OperatorOptions, Reconciled, Status};
pub use switch::Mode;
