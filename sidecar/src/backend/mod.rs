//! Asks the proxy's backends what the proxy cannot say: an idle holder's statements, the age of
//! its transaction, and who blocks whom.
//!
//! Nothing here writes. Each query has a row limit, and a time limit that the server enforces.
//!
//! Backends are asked at the addresses that the proxy has for them, and a remote proxy's loopback is
//! taken to be its own host. The session is read-only, and the server ends any query after 2 s.
//! MySQL does not say which prepared statement ran, so one gets a tag only if all the candidates
//! have the same. Of more than about 300 connections that wait for one row, only some are shown.

mod metadata_locks;
mod mysql;
mod postgres;
mod prepared;

use std::collections::BTreeSet;

use holdtime_core::dialect::Side;
use serde::{Deserialize, Serialize};

use crate::query::{Connect, Failure};
use holdtime_core::time::Micros;

/// Of one backend, in one probe.
const MOST_CONNECTIONS: usize = 5_000;

/// It has the password, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Account {
    pub user: String,
    pub password: String,
}

#[derive(Clone)]
pub(crate) struct Target {
    pub side: Side,
    /// The path of a socket, if the port is 0.
    pub host: String,
    pub port: u16,
    /// PostgreSQL needs one to log in to. Any will do.
    pub database: Option<String>,
    pub account: Account,
}

pub(crate) enum Client {
    MySql(mysql::Client),
    Postgres(postgres::Client),
}

/// The connections to ask about, by the proxy's port or by the backend's own id.
#[derive(Default)]
pub(crate) struct Wanted {
    pub ports: BTreeSet<u16>,
    pub ids: BTreeSet<u64>,
}

#[derive(Default)]
pub(crate) struct Probe {
    /// Those wanted, and all that block them.
    pub connections: Vec<Connection>,
    /// When the ages were read, on our clock.
    pub at: Micros,
    /// What could not be read, each with its remedy.
    pub limits: Vec<Limit>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Limit {
    pub what: String,
    pub grant: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Connection {
    /// MySQL's connection id, or PostgreSQL's pid.
    pub id: u64,
    pub user: Option<String>,
    /// Its client, as the backend sees it.
    pub host: Option<String>,
    pub port: Option<u16>,
    pub is_running: bool,
    /// For how long it has been running a statement, or idle.
    pub unchanged_for: Micros,
    /// `None` if the account may not see it.
    pub transaction: Option<Transaction>,
    /// Its latest statements, the oldest first. Some may be of the sessions that had it before.
    pub statements: Vec<Statement>,
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Transaction {
    None,
    Open { age: Micros },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Statement {
    /// One, unless it was prepared and the backend cannot say which of several it was.
    pub texts: Vec<String>,
    /// Since it began.
    pub age: Micros,
    pub place: Place,
    pub has_failed: bool,
    pub has_changed_rows: bool,
}

/// Where a statement is in a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Place {
    #[default]
    Outside,
    First,
    Inside,
    Last,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub lock: Lock,
    /// Ids on the same backend.
    pub blockers: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lock {
    Row,
    /// MySQL's metadata lock, or PostgreSQL's lock on a relation.
    Metadata,
    /// `GET_LOCK`, or `pg_advisory_lock`.
    Advisory,
}

impl Connect for Target {
    type Client = Client;

    async fn connect(&self) -> Result<Client, Failure> {
        Ok(match self.side {
            Side::MySql => Client::MySql(mysql::Client::connect(self).await?),
            Side::Postgres => Client::Postgres(postgres::Client::connect(self).await?),
        })
    }
}

impl Client {
    pub async fn probe(&mut self, wanted: &Wanted) -> Result<Probe, Failure> {
        match self {
            Self::MySql(client) => client.probe(wanted).await,
            Self::Postgres(client) => client.probe(wanted).await,
        }
    }
}

impl Wanted {
    fn has(&self, connection: &Connection) -> bool {
        self.ids.contains(&connection.id)
            || connection.port.is_some_and(|port| self.ports.contains(&port))
    }
}

/// Keeps the connections that are wanted, and all that they wait for, however indirectly.
fn with_blockers(all: Vec<Connection>, wanted: &Wanted) -> Vec<Connection> {
    let (mut kept, mut rest): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| wanted.has(it));
    let mut followed = 0;
    while followed < kept.len() {
        let waits = kept[followed..].iter().filter_map(|connection| connection.wait.as_ref());
        let blockers: BTreeSet<u64> = waits.flat_map(|wait| &wait.blockers).copied().collect();
        followed = kept.len();
        kept.extend(rest.extract_if(.., |connection| blockers.contains(&connection.id)));
    }
    kept
}

impl Lock {
    pub fn name(self) -> &'static str {
        match self {
            Self::Row => "row",
            Self::Metadata => "metadata",
            Self::Advisory => "advisory",
        }
    }
}
