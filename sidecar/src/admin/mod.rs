//! ProxySQL's admin interface.
//!
//! A [`Client`] takes [`Snapshot`]s of the pools and the process list, which the `stats` account
//! may read. The proxy's [`Setup`] and its memory buffer need the admin account. Only `switch`
//! changes anything, and only `holdtime capture` calls it.

mod buffer;
mod client;
mod processlist;
mod setup;
mod snapshot;
mod switch;

pub(crate) use buffer::{Batch, Buffered, Drain};
pub(crate) use client::{Client, Target, Tls};
pub(crate) use setup::{Setup, read_setup};
pub(crate) use snapshot::{Activity, Link, Session, Snapshot};
pub(crate) use switch::{Change, Consent, Obstacle, Restored};
