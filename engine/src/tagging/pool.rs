//! The pool, as an executor of single statements.

use std::sync::Arc;

use async_stream::try_stream;
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sqlx::mysql::{MySqlRow, MySqlStatement, MySqlTypeInfo};
use sqlx::{Describe, Error, Execute, Executor, MySql, SqlStr};

use super::lease::{Lease, Results, first_row};
use super::spares::Spares;
use super::statement::Statement;
use super::text::opens_transaction;
use super::{Isolation, Placement, Tag, Transaction};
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

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) connections: sqlx::Pool<MySql>,
    pub(super) spares: Arc<Spares>,
    pub(super) tag: Tag,
    pub(super) placement: Placement,
    pub(super) isolation: Option<Isolation>,
    /// When a connection was last found dead. After a restart, so are all the others.
    pub(super) last_loss: Arc<LastTime>,
}

impl Pool {
    pub(super) fn new(shared: Shared) -> Self {
        Self { shared: Arc::new(shared), tag: None }
    }

    /// The same pool, with `tag` on its statements and transactions in any scope.
    #[must_use]
    pub fn tagged(&self, tag: Tag) -> Self {
        Self { shared: Arc::clone(&self.shared), tag: Some(tag) }
    }

    /// Begins a transaction at the pool's isolation.
    pub async fn begin(&self) -> Result<Transaction<'static>, Error> {
        Transaction::begin_on(self.lease().await?, self.shared.isolation, None).await
    }

    /// Begins a transaction at `isolation`, which lasts for that transaction alone.
    pub async fn begin_with(&self, isolation: Isolation) -> Result<Transaction<'static>, Error> {
        Transaction::begin_on(self.lease().await?, self.shared.isolation, Some(isolation)).await
    }

    /// Waits for the connections in use, and closes them all.
    pub async fn close(&self) {
        self.shared.connections.close().await;
    }

    /// The tag is chosen here, at the first poll, because only then is the caller's scope entered.
    async fn lease(&self) -> Result<Lease, Error> {
        let tag = self.tag.clone().or_else(Tag::current).unwrap_or_else(|| self.shared.tag.clone());
        Lease::acquire(Arc::clone(&self.shared), tag).await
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
            if opens_transaction(statement.sql.as_str()) {
                let advice = "this statement would leave a transaction open: use Pool::begin";
                Err(Error::InvalidArgument(advice.to_owned()))?;
            }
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
        Box::pin(async move {
            let mut lease = pool.lease().await?;
            lease.prepare(&lease.tag.clone(), sql).await
        })
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<Describe<MySql>, Error>>
    where
        'p: 'e,
    {
        let pool = self.clone();
        Box::pin(async move {
            let mut lease = pool.lease().await?;
            lease.describe(&lease.tag.clone(), sql).await
        })
    }
}
