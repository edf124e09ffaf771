//! The legacy store on Redis. One script does all that must be atomic.
//!
//! | key, after `holdtime:POD:` | type | content |
//! |---|---|---|
//! | `item:SHOP:ITEM` | hash | The counter: `on_hand:LOCATION` and `held:LOCATION` |
//! | `holds:SHOP:ITEM` | sorted set | `LOCATION:QUANTITY:NAME`, scored by its expiry in microseconds |
//! | `record:reservation:ID`, `record:request:ID` | string | JSON, until the retention is over |
//! | `record:stock:…`, `record:count:…` | string | The last change in stock, and the units on hand after it |
//! | `record:cutover:…`, `run` | string | The mode, each process's report, the database (`owner`), and the server's `run_id` |
//!
//! `POD` is the pod's name, or `default` without a file of pods. The owner is known by its name and
//! by a random id in `reservation_cutover`. A process that starts while MySQL is down goes by the
//! host and port in its URL instead.

mod connection;
mod layout;
mod store;

pub use layout::{CounterKey, RedisLayout};
pub use store::RedisStore;
