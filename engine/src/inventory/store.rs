//! What every flow works with: the connections, the settings and the hints.

use std::time::Duration;

use futures_util::FutureExt;
use sqlx::AssertSqlSafe;
use tokio::sync::{OnceCell, Semaphore};

use super::cursors::Cursors;
use super::fence::{Fence, Unfenced};
use super::hints::{Hints, Why};
use super::lock_queue::LockQueue;
use super::model::reservation::{Record, State};
use super::replica::Replica;
use super::tables::{server, sessions};
use super::{Error, Options, tags};
use crate::tagging::{Isolation, Pool, PoolOptions, Tag, Transaction};
use crate::telemetry::{self, Mode};

pub(crate) struct Store {
    primary: Pool,
    pub(super) replica: Option<Replica>,
    pub(crate) options: Options,
    pub(crate) fence: Fence,
    pub(super) hints: Hints,
    pub(super) cursors: Cursors,
    /// Waiting for stock rows may take half of the connections, and reading availability a
    /// quarter. The rest are always there for pool reserves and claims.
    pub(super) lock_queue: LockQueue,
    pub(super) readers: Semaphore,
    /// Whether a proxy keeps the server from ending idle sessions. It is set once the server has
    /// been checked.
    is_proxied: OnceCell<bool>,
}

impl Store {
    pub(super) async fn connect(url: &str, options: Options) -> Result<Self, Error> {
        Self::on(Self::pool_options(&options)?.connect(url).await?, options)
    }

    /// It does not matter whether the server answers yet.
    pub(crate) fn connect_lazy(url: &str, options: Options) -> Result<Self, Error> {
        Self::on(Self::pool_options(&options)?.connect_lazy(url)?, options)
    }

    pub(crate) fn pool_options(options: &Options) -> Result<PoolOptions, Error> {
        options.check()?;
        // Both waits end well within the timeout, so that the caller learns the cause.
        let lock_wait_s = (options.timeout.as_secs() / 3).max(1);
        let silence_s = max_idle_seconds(options);
        let pool = PoolOptions::new(tags::CONNECT)
            .placement(options.placement)
            .max_connections(options.max_connections)
            .acquire_timeout(options.timeout / 4)
            // Gap locks on an empty pool would block its refill.
            .isolation(Isolation::ReadCommitted)
            .idle_timeout(Duration::from_secs(silence_s / 3))
            .on_connect(AssertSqlSafe(format!("SET innodb_lock_wait_timeout = {lock_wait_s}")))
            .on_connect(AssertSqlSafe(format!("SET wait_timeout = {silence_s}")))
            // A server's limits on careless queries would cut ours short, some of them silently.
            .on_connect("SET sql_select_limit = 18446744073709551615")
            .on_connect("SET sql_big_selects = 1");
        Ok(pool)
    }

    fn on(primary: Pool, options: Options) -> Result<Self, Error> {
        let pool = Self::pool_options(&options)?;
        let replica = (options.replica_url.as_ref())
            .map(|url| pool.connect_lazy(url))
            .transpose()
            .map_err(|error| Error::Invalid(format!("the replica's URL: {error}")))?;
        Ok(Self {
            primary,
            replica: replica.map(Replica::new),
            fence: Fence::default(),
            is_proxied: OnceCell::new(),
            hints: Hints::default(),
            cursors: Cursors::new(),
            lock_queue: LockQueue::new(options.max_connections.div_ceil(2)),
            readers: Semaphore::new(options.max_connections.div_ceil(4) as usize),
            options,
        })
    }

    pub(crate) fn pool(&self, tag: Tag) -> Pool {
        self.primary.tagged(tag)
    }

    /// Fails unless the server, and any proxy before it, are fit for the engine.
    pub(super) async fn check_server(&self) -> Result<(), Error> {
        self.is_proxied().await.map(drop)
    }

    async fn is_proxied(&self) -> Result<bool, Error> {
        let check = async || {
            let pool = self.pool(tags::CONNECT);
            server::check(&pool).await?;
            Ok(server::wait_timeout(&pool).await? != self.max_idle_seconds())
        };
        self.is_proxied.get_or_try_init(|| check().boxed()).await.copied()
    }

    pub(super) fn is_known_to_be_proxied(&self) -> bool {
        self.is_proxied.get() == Some(&true)
    }

    pub(super) fn max_idle_seconds(&self) -> u64 {
        max_idle_seconds(&self.options)
    }

    /// Begins a transaction that decides a request, behind the fence.
    pub(super) async fn begin(&self, tag: Tag) -> Result<Transaction<'static>, Error> {
        let mut tx = self.begin_upkeep(tag).await?;
        self.fence.pass(&mut tx).await?;
        Ok(tx)
    }

    /// The same with one round trip less, for the transactions that most requests take.
    pub(super) async fn begin_unfenced(&self, tag: Tag) -> Result<Unfenced<'_>, Error> {
        Ok(self.fence.guard(self.begin_upkeep(tag).await?))
    }

    /// Begins a transaction that takes locks and decides nothing, such as a refill.
    pub(super) async fn begin_upkeep(&self, tag: Tag) -> Result<Transaction<'static>, Error> {
        if !self.is_proxied().await? {
            return Ok(self.pool(tag).begin_queued().await?);
        }
        // BEGIN goes alone: a proxy picks the transaction's server by the text that opens it.
        let mut tx = self.pool(tag).begin().await?;
        sessions::enter(&mut tx, self.max_idle_seconds()).await?;
        Ok(tx)
    }

    /// Call it once the transaction that ended these overdue reservations has committed.
    pub(super) fn note_expired(&self, mode: Mode, records: &[Record]) {
        telemetry::expired(mode, records.len());
        self.hints.want_refill(Why::MoreStock, records.iter().flat_map(Record::places));
    }

    /// Tells the replenisher of the units that a reservation gave back, if it has ended.
    pub(super) fn note_freed(&self, record: &Record) {
        if record.state != State::Held {
            let freed = record.allocations.iter().filter(|part| part.sold() < part.quantity);
            self.hints.want_refill(Why::MoreStock, freed.map(|part| part.place(record.shop)));
        }
    }

    pub(super) async fn close(&self) {
        self.primary.close().await;
        if let Some(replica) = &self.replica {
            replica.close().await;
        }
    }
}

/// A transaction that is silent for longer than this is ended, so that a process that froze does not
/// keep its locks.
fn max_idle_seconds(options: &Options) -> u64 {
    (2 * options.timeout.as_secs()).max(3)
}
