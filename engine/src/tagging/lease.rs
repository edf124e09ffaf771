//! One use of a pooled connection: it tags what is sent, and decides whether the connection may
//! go back.

use std::sync::Arc;
use std::time::Instant;

use async_stream::try_stream;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use sqlx::mysql::{MySqlQueryResult, MySqlRow, MySqlStatement};
use sqlx::pool::PoolConnection;
use sqlx::{
    AssertSqlSafe, Connection, Describe, Either, Error, Executor, MySql, MySqlConnection,
    SqlSafeStr, SqlStr,
};
use tracing::{Instrument, Span};

use super::failure::Damage;
use super::isolation::Isolation;
use super::metrics;
use super::shared::Shared;
use super::statement::Statement;
use super::tag::Tag;

pub(super) type Results<'e> = BoxStream<'e, Result<Either<MySqlQueryResult, MySqlRow>, Error>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    Ready,
    /// Set before each await on the socket, so that it stays if the future is dropped there: sqlx
    /// may then be in the middle of a packet.
    Interrupted,
    /// The transaction is lost, and only ROLLBACK may follow.
    Aborted,
    Disconnected,
}

#[derive(Debug)]
pub(super) struct Lease {
    /// `None` only while dropping.
    connection: Option<PoolConnection<MySql>>,
    shared: Arc<Shared>,
    /// Who is charged for the connection's time.
    pub(super) tag: Tag,
    since: Instant,
    health: Health,
    /// The last statement failed, or its caller has not read all of its results.
    unfinished: bool,
    pub(super) in_transaction: bool,
    /// The caller has had sqlx's own connection, so its state is for sqlx to check.
    was_lent: bool,
}

impl Lease {
    pub(super) async fn acquire(shared: Arc<Shared>, tag: Tag) -> Result<Self, Error> {
        let asked = Instant::now();
        let connection = shared.acquire().await;
        let since = Instant::now();
        metrics::pool_wait(tag.clone(), since - asked);
        let connection = Some(connection?);
        let (health, unfinished, in_transaction, was_lent) = (Health::Ready, false, false, false);
        Ok(Self { connection, shared, tag, since, health, unfinished, in_transaction, was_lent })
    }

    pub(super) fn usual_isolation(&self) -> Option<Isolation> {
        self.shared.isolation
    }

    pub(super) fn tagged(&self, tag: &Tag, sql: impl SqlSafeStr) -> SqlStr {
        Statement::text(sql).tagged(tag, self.shared.placement).sql
    }

    pub(super) fn run(&mut self, tag: &Tag, statement: Statement) -> Results<'_> {
        self.send(tag, statement.tagged(tag, self.shared.placement))
    }

    /// Runs the statements in one round trip, each with the tag. Gives the rows of each.
    pub(super) async fn run_all(
        &mut self,
        tag: &Tag,
        statements: Vec<String>,
    ) -> Result<Vec<Vec<MySqlRow>>, Error> {
        let tagged =
            Vec::from_iter(statements.iter().map(|it| self.shared.placement.apply(tag, it)));
        let mut results = self.send(tag, Statement::text(AssertSqlSafe(tagged.join("; "))));
        let (mut finished, mut rows) = (Vec::new(), Vec::new());
        while let Some(step) = results.try_next().await? {
            match step {
                Either::Left(_) => finished.push(std::mem::take(&mut rows)),
                Either::Right(row) => rows.push(row),
            }
        }
        if finished.len() != statements.len() {
            return Err(Error::Protocol("the results do not match the statements".to_owned()));
        }
        Ok(finished)
    }

    fn send(&mut self, tag: &Tag, statement: Statement) -> Results<'_> {
        let mut results = Box::pin(try_stream! {
            self.start()?;
            let Self { connection, health, unfinished, shared, .. } = self;
            let mut results = open(connection)?.fetch_many(statement);
            // sqlx yields a summary before it notes that the result has ended, and would hang on
            // the next statement if the caller stopped there. So summaries wait for the next step.
            let mut summaries = Vec::new();
            loop {
                *health = Health::Interrupted;
                let step = results.try_next().await;
                *health = health_after(shared, &step);
                *unfinished = !matches!(step, Ok(None));
                let row = match step? {
                    Some(Either::Left(summary)) => {
                        summaries.push(summary);
                        continue;
                    }
                    row => row,
                };
                for summary in summaries.drain(..) {
                    yield Either::Left(summary);
                }
                match row {
                    Some(row) => yield row,
                    None => break,
                }
            }
        });
        let span = span(tag);
        stream::poll_fn(move |context| span.in_scope(|| results.poll_next_unpin(context))).boxed()
    }

    /// Runs a statement that has no parameters and no rows.
    pub(super) async fn command(&mut self, tag: &Tag, sql: impl SqlSafeStr) -> Result<(), Error> {
        first_row(self.run(tag, Statement::text(sql))).await.map(drop)
    }

    pub(super) async fn prepare(
        &mut self,
        tag: &Tag,
        sql: SqlStr,
    ) -> Result<MySqlStatement, Error> {
        let tagged = self.tagged(tag, sql);
        self.start()?;
        let result = open(&mut self.connection)?.prepare(tagged).instrument(span(tag)).await;
        self.health = health_after(&self.shared, &result);
        result
    }

    pub(super) async fn describe(
        &mut self,
        tag: &Tag,
        sql: SqlStr,
    ) -> Result<Describe<MySql>, Error> {
        let tagged = self.tagged(tag, sql);
        self.start()?;
        let result = open(&mut self.connection)?.describe(tagged).instrument(span(tag)).await;
        self.health = health_after(&self.shared, &result);
        result
    }

    /// Gives sqlx's own connection.
    pub(super) async fn lend(&mut self, tag: &Tag) -> Result<&mut MySqlConnection, Error> {
        let nothing = self.tagged(tag, "DO 0");
        self.start()?;
        self.was_lent = true;
        let connection = open(&mut self.connection)?;
        // sqlx must know of the transaction, or the borrower's `begin` would commit it.
        if self.in_transaction && !connection.is_in_transaction() {
            std::mem::forget(connection.begin_with(nothing).await?);
        }
        self.health = Health::Ready;
        Ok(connection)
    }

    pub(super) async fn commit(&mut self, tag: &Tag) -> Result<(), Error> {
        self.command(tag, "COMMIT").await?;
        self.note_transaction_ended().await;
        Ok(())
    }

    /// Ends the transaction. Closing the connection does that too, so a lost one is no failure.
    pub(super) async fn rollback(&mut self, tag: &Tag) {
        if self.health == Health::Aborted {
            self.health = Health::Ready;
        }
        if self.command(tag, "ROLLBACK").await.is_err() {
            self.health = Health::Disconnected;
        }
        self.note_transaction_ended().await;
    }

    async fn note_transaction_ended(&mut self) {
        self.in_transaction = false;
        let Some(connection) = self.connection.as_deref_mut() else { return };
        if connection.is_in_transaction() {
            // sqlx learnt of it in `lend`. It refuses this call, and leaves the transaction as it
            // does so. Should a later sqlx not, the connection is closed.
            let _ = connection.begin_with("DO 0").await;
            if connection.is_in_transaction() {
                self.health = Health::Disconnected;
            }
        }
    }

    /// Refuses all later statements but ROLLBACK.
    pub(super) fn abort(&mut self) {
        if self.health == Health::Ready {
            self.health = Health::Aborted;
        }
    }

    fn start(&mut self) -> Result<(), Error> {
        let cause = match self.health {
            Health::Aborted if self.in_transaction => "an earlier statement's failure undid it",
            Health::Ready | Health::Aborted => {
                self.health = Health::Interrupted;
                return Ok(());
            }
            Health::Interrupted => "an earlier statement was cancelled",
            Health::Disconnected => "its connection was lost",
        };
        Err(Error::Protocol(format!("the transaction cannot go on: {cause}")))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        let usable = matches!(self.health, Health::Ready | Health::Aborted);
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if usable && self.in_transaction => {
                // If the runtime drops this task unfinished, its lease closes the connection.
                let mut heir = Self {
                    connection: Some(connection),
                    shared: Arc::clone(&self.shared),
                    tag: self.tag.clone(),
                    health: Health::Interrupted,
                    ..*self
                };
                runtime.spawn(async move {
                    heir.health = Health::Ready;
                    heir.rollback(&heir.tag.clone()).await;
                });
                return;
            }
            Ok(runtime) if self.health == Health::Ready && !self.unfinished && !self.was_lent => {
                match &self.shared.spares {
                    Some(spares) => spares.keep(connection, &runtime),
                    None => drop(connection),
                }
            }
            Ok(_) if usable => drop(connection),
            _ => drop(connection.detach()),
        }
        metrics::connection_used(self.tag.clone(), self.since.elapsed());
    }
}

/// Reads all results, so that a late error is not left for the next statement.
pub(super) async fn first_row(results: Results<'_>) -> Result<Option<MySqlRow>, Error> {
    results.try_fold(None, |first, step| async { Ok(first.or(step.right())) }).await
}

fn open(connection: &mut Option<PoolConnection<MySql>>) -> Result<&mut MySqlConnection, Error> {
    connection.as_deref_mut().ok_or(Error::PoolClosed)
}

fn health_after<T>(shared: &Shared, result: &Result<T, Error>) -> Health {
    match result.as_ref().map_err(Damage::of) {
        Ok(_) | Err(Damage::Statement) => Health::Ready,
        Err(Damage::Transaction) => Health::Aborted,
        Err(Damage::Connection) => {
            shared.last_loss.note();
            Health::Disconnected
        }
    }
}

fn span(tag: &Tag) -> Span {
    tracing::info_span!("mysql", conn_tag = tag.as_str())
}
