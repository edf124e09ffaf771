//! A connection that is taken from the pool, and the transaction levels that are open on it.

use async_stream::try_stream;
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sqlx::mysql::{MySqlRow, MySqlStatement, MySqlTypeInfo};
use sqlx::{Acquire, AssertSqlSafe, Error, Execute, Executor, MySql, MySqlConnection, SqlStr};

use super::isolation::Isolation;
use super::lease::{Lease, Results, first_row};
use super::statement::Statement;
use super::tag::{Moment, Tag};

/// What `sqlx::MySqlConnection` is to a plain pool: [`Pool::acquire`](super::Pool::acquire) gives
/// one, and a [`Transaction`](super::Transaction) dereferences to one.
///
/// Pass `&mut *connection` wherever sqlx takes an executor. Statements carry the tag that it was
/// acquired with, unless another [`Tag::scope`] is entered after that.
#[derive(Debug)]
pub struct Connection {
    lease: Lease,
    acquired: Moment,
    /// Of the open transaction, if the pool or `begin_with` set it.
    pub(super) isolation: Option<Isolation>,
    open_levels: u32,
    /// A level whose guard was dropped: it is rolled back before the next statement.
    abandoned: Option<Level>,
    /// Statements of the innermost level that wait to share a round trip with a later one.
    queued: Vec<String>,
}

/// A transaction, at depth 0, or a savepoint in it.
#[derive(Clone, Debug)]
pub(super) struct Level {
    depth: u32,
    tag: Tag,
}

impl Connection {
    pub(super) fn new(lease: Lease) -> Self {
        let (acquired, queued) = (Moment::now(), Vec::new());
        Self { lease, acquired, isolation: None, open_levels: 0, abandoned: None, queued }
    }

    /// Begins a transaction, or sets a savepoint in the one that is open.
    pub(super) async fn open_level(&mut self, wanted: Option<Isolation>) -> Result<Level, Error> {
        let level = Level { tag: self.ready().await?, depth: self.open_levels };
        if level.depth > 0 {
            self.savepoint("SAVEPOINT", &level).await?;
        } else {
            let usual = self.lease.usual_isolation();
            self.isolation = wanted.or(usual);
            // Should this fail half-way, it is undone like a dropped guard.
            (self.lease.in_transaction, self.abandoned) = (true, Some(level.clone()));
            if let Some(isolation) = wanted.filter(|_| wanted != usual) {
                // In one string with BEGIN, this would pin the connection behind ProxySQL.
                let sql = format!("SET TRANSACTION ISOLATION LEVEL {}", isolation.as_sql());
                self.lease.command(&level.tag, AssertSqlSafe(sql)).await?;
            }
            self.lease.command(&level.tag, "BEGIN").await?;
            self.abandoned = None;
        }
        self.open_levels += 1;
        Ok(level)
    }

    /// Begins a transaction on a connection that is fresh from the pool, with BEGIN left queued.
    #[cfg(feature = "inventory")]
    pub(super) fn queue_begin(&mut self) -> Level {
        self.queued.push("BEGIN".to_owned());
        self.isolation = self.lease.usual_isolation();
        (self.lease.in_transaction, self.open_levels) = (true, 1);
        Level { depth: 0, tag: self.lease.tag.clone() }
    }

    pub(super) async fn commit_level(&mut self, level: &Level) -> Result<(), Error> {
        self.ready().await?;
        match level.depth {
            0 => self.lease.commit(&level.tag).await?,
            _ => self.savepoint("RELEASE SAVEPOINT", level).await?,
        }
        self.open_levels = level.depth;
        Ok(())
    }

    pub(super) fn abandon_level(&mut self, level: Level) {
        self.open_levels = level.depth;
        self.abandoned = Some(level);
        self.queued.clear();
    }

    /// Does all that was left for later, and gives the next statement's tag.
    pub(super) async fn ready(&mut self) -> Result<Tag, Error> {
        let tag = self.undo_abandoned().await?;
        if !self.queued.is_empty() {
            self.lease.run_all(&tag, std::mem::take(&mut self.queued)).await?;
        }
        Ok(tag)
    }

    async fn undo_abandoned(&mut self) -> Result<Tag, Error> {
        match self.abandoned.take() {
            Some(Level { depth: 0, tag }) => self.lease.rollback(&tag).await,
            Some(level) => {
                let undone = self.savepoint("ROLLBACK TO SAVEPOINT", &level).await;
                undone.inspect_err(|_| self.lease.abort())?;
            }
            None => {}
        }
        Ok(Tag::current_since(self.acquired).unwrap_or_else(|| self.lease.tag.clone()))
    }

    async fn savepoint(&mut self, verb: &str, level: &Level) -> Result<(), Error> {
        let sql = format!("{verb} holdtime_{}", level.depth);
        self.lease.command(&level.tag, AssertSqlSafe(sql)).await
    }
}

/// Several statements in one round trip. MySQL runs them in order, and stops at the first that fails.
#[cfg(feature = "inventory")]
impl Connection {
    /// Far below `max_allowed_packet`.
    const MAX_QUEUED_BYTES: usize = 256 << 10;

    /// Leaves a transaction's write to be sent with its next read, or else before any other
    /// statement, COMMIT included. If the write fails, that call fails.
    pub(crate) async fn queue(&mut self, write: String) -> Result<(), Error> {
        self.queued.push(write);
        if self.queued.iter().map(String::len).sum::<usize>() > Self::MAX_QUEUED_BYTES {
            self.ready().await?;
        }
        Ok(())
    }

    /// Sends what is queued and then these reads. Gives the rows of each read.
    pub(crate) async fn read(&mut self, reads: Vec<String>) -> Result<Vec<Vec<MySqlRow>>, Error> {
        let tag = self.undo_abandoned().await?;
        let mut statements = std::mem::take(&mut self.queued);
        let queued = statements.len();
        statements.extend(reads);
        Ok(self.lease.run_all(&tag, statements).await?.split_off(queued))
    }
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = MySql;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> Results<'e>
    where
        'c: 'e,
        E: 'q + Execute<'q, MySql>,
    {
        let statement = Statement::from_query(query);
        Box::pin(try_stream! {
            let (statement, tag) = (statement?, self.ready().await?);
            if self.open_levels == 0 {
                statement.check_opens_no_transaction()?;
            }
            let mut results = self.lease.run(&tag, statement);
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
        'c: 'e,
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
        'c: 'e,
    {
        Box::pin(async move {
            let tag = self.ready().await?;
            self.lease.prepare(&tag, sql).await
        })
    }

    // sqlx hides this method from its docs, but no executor compiles without it.
    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<sqlx::Describe<MySql>, Error>>
    where
        'c: 'e,
    {
        Box::pin(async move {
            let tag = self.ready().await?;
            self.lease.describe(&tag, sql).await
        })
    }
}

/// Statements sent this way [carry no tag](super#statements-with-no-tag).
impl<'c> Acquire<'c> for &'c mut Connection {
    type Database = MySql;
    type Connection = &'c mut MySqlConnection;

    fn acquire(self) -> BoxFuture<'c, Result<Self::Connection, Error>> {
        Box::pin(async move {
            let tag = self.ready().await?;
            self.lease.lend(&tag).await
        })
    }

    fn begin(self) -> BoxFuture<'c, Result<sqlx::Transaction<'c, MySql>, Error>> {
        Box::pin(async move {
            let tag = self.ready().await?;
            let begin = self.lease.tagged(&tag, "BEGIN");
            let connection = self.lease.lend(&tag).await?;
            if self.open_levels == 0 {
                return sqlx::Connection::begin_with(connection, begin).await;
            }
            sqlx::Connection::begin(connection).await
        })
    }
}
