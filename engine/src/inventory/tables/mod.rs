//! All SQL, one file for each table.
//!
//! Statements go by the text protocol: one prepared for each size of batch would overflow
//! ProxySQL's cache. [`values`] writes all that is in them, and a caller's text only as hex digits.
//!
//! A transaction's writes are queued, and share a round trip with its next read or go just before its
//! COMMIT. So a write's error may come from a later call. COMMIT always goes alone: a transaction
//! whose caller gave up while it waited for a lock must not commit afterwards.
//!
//! Nothing here may pin a connection behind ProxySQL: no generated id, `@`, `GET_LOCK` or warning.
//! Every write names the primary key, or MySQL would scan a small table and wait for others' rows.
//!
//! | table | one row for each |
//! |---|---|
//! | `reservation_stock` | item and location: its balance and running totals |
//! | `reservation_units` | unit in the pool |
//! | `reservation_records` | reservation |
//! | `reserved_quantities` | item and location of a held reservation |
//! | `reservation_ledger` | set, adjustment, claim, shipment or cancellation at an item and location |
//! | `reservation_deltas` | change to a running total that is not folded into its stock row yet |
//! | `reservation_requests` | key of a write other than a reserve |
//! | `reservation_refusals` | reserve that was sold out in the last 2 minutes |
//! | `reservation_sessions` | backend connection behind ProxySQL |
//! | `reservation_cutover` | entry of a cut-over |
//! | `reservation_migrations` | applied file of `migrations/` |
//!
//! `inventory_group_id` is the location, and all times are UTC.

pub(super) mod checks;
pub(crate) mod counts;
pub(crate) mod cutover;
pub(super) mod deltas;
pub(super) mod holds;
pub(crate) mod ledger;
pub(super) mod lists;
pub(super) mod refusals;
pub(crate) mod requests;
pub(crate) mod reservations;
pub(super) mod schema;
pub(super) mod server;
pub(super) mod sessions;
pub(crate) mod sql;
pub(crate) mod stock;
pub(super) mod units;
mod values;
