//! The pool, as an executor of single statements.

use std::sync::Arc;

use async_stream::try_stream;
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sqlx::mysql::{MySqlRow, MySqlStatement, MySqlTypeInfo};
use sqlx::pool::PoolConnection;
use sqlx::{Acquire, Error, Execute, Executor, MySql, MySqlPool, SqlStr};

use super::connection::Connection;
use super::isolation::Isolation;
use super::lease::{Lease, Results, first_row};
use super::shared::Shared;
use super::statement::Statement;
use super::tag::Tag;
use super::text::Placement;
use super::transaction::Transaction;
use crate::last_time::LastTime;

/// A pool of MySQL connections whose statements all carry a tag. Clones share the connections.
///
/// Pass `&pool` wherever sqlx takes an executor. A statement that would open a transaction is
/// refused there, since its connection goes straight back to the pool: use [`begin`](Self::begin).
#[derive(Clone, Debug)]
pub struct Pool {
    shared: Arc<Shared>,
    tag: Option<Tag>,
}

impl Pool {
    pub(super) fn new(shared: Shared) -> Self {
        Self { shared: Arc::new(shared), tag: None }
    }

    /// Wraps the application's own pool. Its settings, hooks and sessions stay as they are, and
    /// other code may go on using it directly. `tag` goes on statements that have no other.
    pub fn wrap(pool: MySqlPool, tag: Tag) -> Self {
        Self::wrap_with(pool, tag, Placement::default())
    }

    /// The same, with the tag at the given end of each statement.
    pub fn wrap_with(pool: MySqlPool, tag: Tag, placement: Placement) -> Self {
        let (connections, last_loss) = (pool, Arc::new(LastTime::never()));
        Self::new(Shared { connections, spares: None, tag, placement, isolation: None, last_loss })
    }

    /// The same pool, with `tag` on its statements and transactions in any scope.
    #[must_use]
    pub fn tagged(&self, tag: Tag) -> Self {
        Self { shared: Arc::clone(&self.shared), tag: Some(tag) }
    }

    /// Takes a connection until it is dropped.
    pub async fn acquire(&self) -> Result<Box<Connection>, Error> {
        Ok(Box::new(Connection::new(self.lease().await?)))
    }

    /// Begins a transaction at the pool's isolation.
    pub async fn begin(&self) -> Result<Transaction<'static>, Error> {
        Transaction::begin_on(self.acquire().await?, None).await
    }

    /// Begins a transaction at `isolation`, which lasts for that transaction alone.
    pub async fn begin_with(&self, isolation: Isolation) -> Result<Transaction<'static>, Error> {
        Transaction::begin_on(self.acquire().await?, Some(isolation)).await
    }

    /// Begins a transaction whose BEGIN shares the round trip of its first read.
    #[cfg(feature = "inventory")]
    pub(crate) async fn begin_queued(&self) -> Result<Transaction<'static>, Error> {
        Ok(Transaction::queue_on(self.acquire().await?))
    }

    /// Waits for the connections in use, and closes them all.
    pub async fn close(&self) {
        self.shared.connections.close().await;
    }

    async fn lease(&self) -> Result<Lease, Error> {
        Lease::acquire(Arc::clone(&self.shared), self.current_tag()).await
    }

    /// Call it from a future's first poll: only then is the caller's scope entered.
    fn current_tag(&self) -> Tag {
        self.tag.clone().or_else(Tag::current).unwrap_or_else(|| self.shared.tag.clone())
    }
}

/// Statements sent this way [carry no tag](super#statements-with-no-tag).
impl<'a> Acquire<'a> for &'_ Pool {
    type Database = MySql;
    type Connection = PoolConnection<MySql>;

    fn acquire(self) -> BoxFuture<'a, Result<Self::Connection, Error>> {
        let pool = self.clone();
        Box::pin(async move { pool.shared.acquire().await })
    }

    fn begin(self) -> BoxFuture<'a, Result<sqlx::Transaction<'a, MySql>, Error>> {
        let pool = self.clone();
        Box::pin(async move {
            let begin = Statement::text("BEGIN").tagged(&pool.current_tag(), pool.shared.placement);
            pool.shared.connections.begin_with(begin.sql).await
        })
    }
}

impl<'p> Executor<'p> for &'_ Pool {
    type Database = MySql;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> Results<'e>
    where
        'p: 'e,
        E: 'q + Execute<'q, MySql>,
    {
        let (pool, statement) = (self.clone(), Statement::from_query(query));
        Box::pin(try_stream! {
            let statement = statement?;
            statement.check_opens_no_transaction()?;
            let mut lease = pool.lease().await?;
            let tag = lease.tag.clone();
            let mut results = lease.run(&tag, statement);
            while let Some(step) = results.try_next().await? {
                yield step;
            }
        })
    }

    fn fetch_optional<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxFuture<'e, Result<Option<MySqlRow>, Error>>
    where
        'p: 'e,
        E: 'q + Execute<'q, MySql>,
    {
        Box::pin(first_row(self.fetch_many(query)))
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        _: &'e [MySqlTypeInfo],
    ) -> BoxFuture<'e, Result<MySqlStatement, Error>>
    where
        'p: 'e,
    {
        let pool = self.clone();
        Box::pin(async move { pool.acquire().await?.prepare(sql).await })
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<sqlx::Describe<MySql>, Error>>
    where
        'p: 'e,
    {
        let pool = self.clone();
        Box::pin(async move { pool.acquire().await?.describe(sql).await })
    }
}
