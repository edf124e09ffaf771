//! The legacy store on Redis. One script does all that must be atomic.

mod connection;
mod layout;
mod store;

pub use layout::{CounterKey, RedisLayout};
pub use store::RedisStore;
