//! The engine's settings.

use std::fmt;
use std::time::Duration;

use super::Error;
use crate::tagging::Placement;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Settings for [`Inventory::connect`](super::Inventory::connect). Change the fields of
/// `Options::default()`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The most connections to the primary, and to the replica. 16 by default.
    pub max_connections: u32,
    /// A replica for [`availability`](super::Inventory::availability). None by default.
    pub replica_url: Option<String>,
    /// Which end of a statement carries the tag. Leading by default.
    pub placement: Placement,
    /// The most unit rows per item and location. 1,000 by default.
    pub pool_cap: u32,
    /// The longest that a request takes, with its retries. 10 s by default.
    pub timeout: Duration,
    /// Requests beyond this many at once are refused as overloaded. Claims, releases and
    /// extensions have as many places again. 1,024 by default.
    pub max_pending: u32,
    /// Whether this process refills pools in the background. On by default.
    pub replenisher: bool,
    /// Whether this process expires, folds and prunes in the background. On by default.
    pub sweeper: bool,
    /// How long used keys are kept, and reservations after their deadline. A retry that comes later
    /// may count as a new request. 7 days by default.
    pub retention: Duration,
    /// How long ledger entries are kept, and no less than `retention`. For ever by default.
    pub ledger_retention: Option<Duration>,
    /// The `db_pod` label of the metrics of requests and of a cut-over, for a process that uses
    /// several databases. None by default.
    pub pod: Option<String>,
    /// In a cut-over, the most writes that wait for the follower. Further ones are not copied.
    /// 100,000 by default.
    pub max_backlog: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_connections: 16,
            replica_url: None,
            placement: Placement::Leading,
            pool_cap: 1000,
            timeout: Duration::from_secs(10),
            max_pending: 1024,
            replenisher: true,
            sweeper: true,
            retention: 7 * DAY,
            ledger_retention: None,
            pod: None,
            max_backlog: 100_000,
        }
    }
}

impl Options {
    pub(super) fn check(&self) -> Result<(), Error> {
        let (second, decade) = (Duration::from_secs(1), 3653 * DAY);
        let ledger_retention = self.ledger_retention.unwrap_or(decade);
        let check =
            |holds: bool, rule: &str| holds.then_some(()).ok_or(Error::Invalid(rule.into()));
        check(
            (1..=10_000).contains(&self.max_connections),
            "the most connections must be from 1 to 10,000",
        )?;
        check((1..=10_000).contains(&self.pool_cap), "the pool cap must be from 1 to 10,000")?;
        check(
            (1..=1_000_000).contains(&self.max_pending),
            "the most pending requests must be from 1 to 1,000,000",
        )?;
        check(
            (1..=10_000_000).contains(&self.max_backlog),
            "the longest backlog must be from 1 to 10,000,000",
        )?;
        check(
            (second / 10..=3600 * second).contains(&self.timeout),
            "the timeout must be from 100 ms to 1 hour",
        )?;
        check(
            (second..=decade).contains(&self.retention),
            "the retention must be from 1 s to 10 years",
        )?;
        check(
            (self.retention..=decade).contains(&ledger_retention),
            "the ledger retention must be from the retention to 10 years",
        )
    }
}

/// The replica's URL may hold a password.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("max_connections", &self.max_connections)
            .field("pool_cap", &self.pool_cap)
            .field("timeout", &self.timeout)
            .field("max_pending", &self.max_pending)
            .finish_non_exhaustive()
    }
}
