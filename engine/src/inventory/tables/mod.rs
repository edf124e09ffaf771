//! All SQL, one file for each table.
//!
//! Text from callers is always bound, as one JSON array that `JSON_TABLE` unpacks, so a batch of
//! any size is the same prepared statement. Everything else is an integer, a hash or a time, which
//! [`sql`] writes into the text protocol: a statement per cart shape would overflow ProxySQL's
//! cache.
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
