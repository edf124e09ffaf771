//! Who holds connections at one moment. The fields of [`Top`] are the JSON format of `top`, and
//! of the route that it reads.

pub(crate) mod layout;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use holdtime_core::dialect::Side;
use holdtime_core::quality::Verdict;

/// Of tags, and of a sidecar's holds.
pub(crate) const MOST_LISTED: usize = 100;
const KILL_ON: &str = "the admin port of this ProxySQL. In MySQL the same number is someone else";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Top {
    pub format_version: u32,
    /// The source's own time. `None` until a log has had a statement.
    pub at: Option<String>,
    pub warnings: Vec<String>,
    /// What the backend account lacks.
    #[serde(default)]
    pub grants: Vec<String>,
    /// The proxies or sidecars that did not answer. Each has a warning too.
    #[serde(default)]
    pub unanswered: Vec<String>,
    /// Why the proxy is thought to be gone. Nothing is held then.
    pub gone: Option<String>,
    /// On the evidence of the last minutes. The admin interface alone needs none.
    pub verdict: Option<Verdict>,
    pub connections: u64,
    /// A log shows them only in hindsight.
    pub waiting_requests: Option<u64>,
    pub hostgroups: Vec<Hostgroup>,
    pub tags: Vec<Holder>,
    /// The roots of the lock chains, the one that blocks the most first.
    #[serde(default)]
    pub blockers: Vec<Blocker>,
    pub open_holds: u64,
    /// The oldest first.
    pub holds: Vec<Hold>,
    /// The longest first. Only the admin interface names them.
    #[serde(default)]
    pub waiters: Vec<Waiter>,
    /// Where each hold's `kill` is to be run.
    pub kill_on: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hostgroup {
    pub hostgroup: u32,
    pub connections: u64,
    pub size: Option<u32>,
    pub proxy: Option<String>,
    #[serde(default)]
    pub side: Side,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub tag: String,
    pub connections: u64,
    pub in_transaction: u64,
    pub pinned: u64,
    /// From a log, only first statements, which only the admin interface or hindsight can show.
    pub running: u64,
    /// Of those running, the ones behind a lock.
    #[serde(default)]
    pub blocked: u64,
    pub oldest_seconds: f64,
    /// With single statements, which are logged only when they are over.
    pub recent_mean_connections: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub tag: String,
    #[serde(default)]
    pub state: State,
    pub age_seconds: f64,
    /// Since its last statement that has ended.
    pub idle_seconds: f64,
    /// Of its last statement, if that is known to be running.
    pub running_seconds: Option<f64>,
    pub pin_cause: Option<String>,
    /// What it waits for: `row`, `metadata` or `advisory`.
    pub lock: Option<String>,
    pub proxy: Option<String>,
    #[serde(default)]
    pub side: Side,
    pub hostgroup: Option<u32>,
    pub server: String,
    pub session: u64,
    /// It is a blocker that is connected to `server` by no proxy that we know. `session` and
    /// `kill` are then that server's.
    #[serde(default)]
    pub is_direct: bool,
    /// Known where the backend was asked.
    #[serde(default)]
    pub backend_connection: Option<BackendConnection>,
    /// These are unknown for a hold that has been silent since a checkpoint.
    pub client: Option<String>,
    pub user: Option<String>,
    pub trace_id: Option<String>,
    pub last_statement: Option<String>,
    pub kill: String,
}

/// A connection as its backend knows it, and so the same to every sidecar.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct BackendConnection {
    pub id: u64,
    /// The address and port that it comes from.
    pub client: String,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Executing,
    IdleInTransaction,
    Pinned,
    /// No source says whether it is in a transaction.
    #[default]
    Idle,
}

/// A connection in a lock chain.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Blocker {
    #[serde(flatten)]
    pub hold: Hold,
    /// All that are behind it, however indirectly.
    pub blocked_connections: u64,
    /// Those that wait for its lock.
    pub blocks: Vec<Blocker>,
}

/// A request that waits for a connection of the pool. The proxy does not show its text.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Waiter {
    pub proxy: Option<String>,
    pub side: Side,
    pub hostgroup: Option<u32>,
    pub session: u64,
    pub client: Option<String>,
    pub user: Option<String>,
    pub waiting_seconds: f64,
}

impl Top {
    /// With nothing held.
    pub fn blank() -> Self {
        Self { format_version: 1, kill_on: KILL_ON.into(), ..Self::default() }
    }

    /// Adds the holders of another sidecar, whose proxy is then called `name`, but not its warnings.
    pub fn add(&mut self, name: &str, mut other: Self) {
        let mut holds: Vec<_> = other.holds.iter_mut().collect();
        let mut blockers: Vec<_> = other.blockers.iter_mut().collect();
        while let Some(Blocker { hold, blocks, .. }) = blockers.pop() {
            holds.push(hold);
            blockers.extend(blocks);
        }
        let proxies = (holds.into_iter().filter(|it| !it.is_direct).map(|it| &mut it.proxy))
            .chain(other.hostgroups.iter_mut().map(|it| &mut it.proxy))
            .chain(other.waiters.iter_mut().map(|it| &mut it.proxy));
        proxies.for_each(|proxy| *proxy = Some(name.into()));

        self.at = self.at.take().max(other.at);
        self.verdict = self.verdict.max(other.verdict);
        self.connections += other.connections;
        self.open_holds += other.open_holds;
        self.waiting_requests =
            self.waiting_requests.into_iter().chain(other.waiting_requests).reduce(|a, b| a + b);
        self.grants.extend(other.grants);
        self.grants.sort();
        self.grants.dedup();
        self.hostgroups.extend(other.hostgroups);
        self.tags.extend(other.tags);
        self.blockers.extend(other.blockers);
        self.holds.extend(other.holds);
        self.waiters.extend(other.waiters);
    }

    /// Adds up the rows that have one tag, and puts every list in its order.
    pub fn rank(&mut self) {
        let mut tags = BTreeMap::<String, Holder>::new();
        for row in self.tags.drain(..) {
            let sum = tags.entry(row.tag.clone()).or_default();
            *sum = Holder {
                connections: sum.connections + row.connections,
                in_transaction: sum.in_transaction + row.in_transaction,
                pinned: sum.pinned + row.pinned,
                running: sum.running + row.running,
                blocked: sum.blocked + row.blocked,
                oldest_seconds: sum.oldest_seconds.max(row.oldest_seconds),
                recent_mean_connections: sum.recent_mean_connections + row.recent_mean_connections,
                tag: row.tag,
            };
        }
        self.tags = tags.into_values().collect();
        self.tags.sort_by(|a, b| {
            let by_recent = b.recent_mean_connections.total_cmp(&a.recent_mean_connections);
            b.connections.cmp(&a.connections).then(by_recent)
        });
        self.tags.truncate(MOST_LISTED);
        self.blockers.sort_by_key(|root| std::cmp::Reverse(root.blocked_connections));
        self.holds.sort_by(|a, b| b.age_seconds.total_cmp(&a.age_seconds));
        self.waiters.sort_by(|a, b| b.waiting_seconds.total_cmp(&a.waiting_seconds));
    }

    /// Its sessions may have ended, and their ids may be others' by now.
    pub fn mark_old(&mut self, cause: &str) {
        self.warnings = vec![format!("These figures are old, so no KILL is offered: {cause}")];
        (self.holds, self.blockers) = (Vec::new(), Vec::new());
    }
}

impl Hold {
    /// The statement that ends a session of the proxy's, or else a connection of the backend's own.
    pub fn kill(side: Side, id: u64, is_direct: bool) -> String {
        match (side, is_direct) {
            (_, false) => super::kill(side, id),
            (Side::MySql, true) => format!("KILL {id};"),
            (Side::Postgres, true) => format!("SELECT pg_terminate_backend({id});"),
        }
    }
}

impl Blocker {
    /// All that are behind it.
    pub fn victims(&self) -> Vec<&Hold> {
        let below = self.blocks.iter().flat_map(|it| [&it.hold].into_iter().chain(it.victims()));
        below.collect()
    }
}
