//! All SQL, one file for each table.
//!
//! Statements go by the text protocol: one prepared for each size of batch would overflow
//! ProxySQL's cache. [`values`] writes all that is in them, and a caller's text only as hex digits.
//!
//! Nothing here may pin a connection behind ProxySQL: no generated id, `@`, `GET_LOCK` or warning.
//! Every write names the primary key, or MySQL would scan a small table and wait for others' rows.

pub(super) mod checks;
pub(super) mod counts;
pub(super) mod cutover;
pub(super) mod holds;
pub(super) mod ledger;
pub(super) mod requests;
pub(super) mod reservations;
pub(super) mod schema;
pub(super) mod sql;
pub(super) mod stock;
pub(super) mod units;
mod values;
