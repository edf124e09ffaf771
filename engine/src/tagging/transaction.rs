//! The transaction guard. sqlx's own cannot tag COMMIT or ROLLBACK.

use std::ops::{Deref, DerefMut};

use futures_util::future::BoxFuture;
use sqlx::mysql::{MySqlRow, MySqlStatement, MySqlTypeInfo};
use sqlx::{Acquire, Error, Execute, Executor, MySql, MySqlConnection, SqlStr};

use super::connection::{Connection, Level};
use super::isolation::Isolation;
use super::lease::Results;

/// A transaction, or a savepoint in one. It rolls back when dropped.
///
/// Pass `&mut tx` or `&mut *tx` wherever sqlx takes an executor. Statements carry the tag that
/// BEGIN had, unless another [`Tag::scope`](super::Tag::scope) is entered after it.
///
/// After a deadlock, a lock wait time-out, a lost connection or a cancelled statement, later
/// statements and [`commit`](Self::commit) fail: MySQL may have rolled back already, and would
/// commit each of them on its own.
#[derive(Debug)]
#[must_use = "a transaction rolls back when dropped"]
pub struct Transaction<'t> {
    connection: Source<'t>,
    /// `None` once it has ended.
    level: Option<Level>,
}

#[derive(Debug)]
enum Source<'t> {
    Owned(Box<Connection>),
    Borrowed(&'t mut Connection),
}

impl Connection {
    /// Begins a transaction, or sets a savepoint in the one that is open. Committing a savepoint's
    /// guard releases it, and rolling back returns to it.
    pub async fn begin(&mut self) -> Result<Transaction<'_>, Error> {
        let level = Some(self.open_level(None).await?);
        Ok(Transaction { connection: Source::Borrowed(self), level })
    }
}

impl Transaction<'_> {
    pub(super) async fn begin_on(
        mut connection: Box<Connection>,
        isolation: Option<Isolation>,
    ) -> Result<Transaction<'static>, Error> {
        let level = Some(connection.open_level(isolation).await?);
        Ok(Transaction { connection: Source::Owned(connection), level })
    }

    #[cfg(feature = "inventory")]
    pub(super) fn queue_on(mut connection: Box<Connection>) -> Transaction<'static> {
        let level = Some(connection.queue_begin());
        Transaction { connection: Source::Owned(connection), level }
    }

    /// Sets a savepoint. Committing its guard releases it, and rolling back returns to it.
    pub async fn begin(&mut self) -> Result<Transaction<'_>, Error> {
        Connection::begin(self).await
    }

    /// Commits. If the connection is lost on the way, the commit may still have happened.
    pub async fn commit(mut self) -> Result<(), Error> {
        if let Some(level) = self.level.clone() {
            self.commit_level(&level).await?;
            self.level = None;
        }
        Ok(())
    }

    /// Rolls back now, where dropping the guard leaves that for later.
    pub async fn rollback(mut self) -> Result<(), Error> {
        self.abandon();
        self.ready().await.map(drop)
    }

    /// The isolation, if the pool or `begin_with` set it.
    #[cfg(feature = "inventory")]
    pub(crate) fn isolation(&self) -> Option<Isolation> {
        self.isolation
    }

    fn abandon(&mut self) {
        if let Some(level) = self.level.take() {
            self.abandon_level(level);
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.abandon();
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        match &self.connection {
            Source::Owned(connection) => connection,
            Source::Borrowed(connection) => connection,
        }
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        match &mut self.connection {
            Source::Owned(connection) => connection,
            Source::Borrowed(connection) => connection,
        }
    }
}

impl<'c> Executor<'c> for &'c mut Transaction<'_> {
    type Database = MySql;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> Results<'e>
    where
        'c: 'e,
        E: 'q + Execute<'q, MySql>,
    {
        self.deref_mut().fetch_many(query)
    }

    fn fetch_optional<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxFuture<'e, Result<Option<MySqlRow>, Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, MySql>,
    {
        self.deref_mut().fetch_optional(query)
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        types: &'e [MySqlTypeInfo],
    ) -> BoxFuture<'e, Result<MySqlStatement, Error>>
    where
        'c: 'e,
    {
        self.deref_mut().prepare_with(sql, types)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, Result<sqlx::Describe<MySql>, Error>>
    where
        'c: 'e,
    {
        self.deref_mut().describe(sql)
    }
}

/// Statements sent this way [carry no tag](super#statements-with-no-tag).
impl<'c> Acquire<'c> for &'c mut Transaction<'_> {
    type Database = MySql;
    type Connection = &'c mut MySqlConnection;

    fn acquire(self) -> BoxFuture<'c, Result<Self::Connection, Error>> {
        Acquire::acquire(self.deref_mut())
    }

    fn begin(self) -> BoxFuture<'c, Result<sqlx::Transaction<'c, MySql>, Error>> {
        Acquire::begin(self.deref_mut())
    }
}
