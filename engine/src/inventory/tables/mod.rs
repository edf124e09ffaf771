//! All SQL, one file for each table.
//!
//! Statements go by the text protocol: one prepared for each size of batch would overflow
//! ProxySQL's cache. [`values`] writes all that is in them, and a caller's text only as hex digits.
//!
//! Nothing here may pin a connection behind ProxySQL: no generated id, `@`, `GET_LOCK` or warning.
//! Every write names the primary key, or MySQL would scan a small table and wait for others' rows.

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
