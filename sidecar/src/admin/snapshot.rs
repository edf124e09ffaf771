//! Who is attached to a backend connection at one moment. A capture stores these as they are.

use holdtime_core::dialect::{PinCause, Side};
use serde::{Deserialize, Serialize};

use crate::backend::Wait;
use holdtime_core::time::Micros;

/// One side of one proxy. Its times are on the proxy's clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub side: Side,
    /// The process list was made between these two.
    pub from: Micros,
    pub to: Micros,
    /// The pools were counted just after it.
    pub counted_at: Micros,
    /// No statements of this side are being read, so hold time is sampled from snapshots.
    pub is_only_source: bool,
    pub pools: Vec<Pool>,
    /// Every client, once for each backend connection of it that the proxy shows.
    pub sessions: Vec<Session>,
    /// Backend connections that block a session and are not this proxy's. Their `id` is the backend's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outsiders: Vec<Session>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pool {
    pub hostgroup: u32,
    pub server: String,
    pub is_online: bool,
    pub used: u32,
    pub free: u32,
    /// The `stats` account may not read it.
    pub size: Option<u32>,
    #[serde(skip)]
    pub link: Link,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Session {
    pub id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostgroup: Option<u32>,
    /// `None` if it holds nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    #[serde(skip_serializing_if = "Activity::is_idle")]
    pub activity: Activity,
    /// Since the client last sent or received anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchanged_for: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<PinCause>,
    /// MySQL's side of the proxy does not say, so there it needs the backend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_transaction: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction_age: Option<Micros>,
    /// The one that is running, or else the last one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    /// The statement that has the hold's tag, if the backend remembers one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opening: Option<String>,
    /// The address at which we have asked its backend, and its connection's id there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<u64>,
    /// The address and port that the backend sees the connection come from.
    #[serde(skip)]
    pub origin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    #[serde(skip)]
    pub link: Option<Link>,
}

/// How to find a session's connection on its backend.
#[derive(Clone, Debug, Default)]
pub(crate) struct Link {
    pub host: String,
    /// 0 for a socket.
    pub port: u16,
    /// The proxy's end of the connection.
    pub local_host: Option<String>,
    pub local_port: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activity {
    #[default]
    Idle,
    Running,
    /// For a connection of the pool.
    Waiting,
    /// Logging in, or preparing a connection for its statement.
    Other,
}

impl Activity {
    fn is_idle(&self) -> bool {
        *self == Self::Idle
    }
}
