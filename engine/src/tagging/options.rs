//! How a pool connects.

use std::sync::Arc;
use std::time::Duration;

use sqlx::mysql::{MySqlConnectOptions, MySqlPoolOptions};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Error, Executor, MySqlConnection, SqlSafeStr, SqlStr,
};

use super::isolation::Isolation;
use super::pool::Pool;
use super::server::Server;
use super::shared::{PING_AFTER, Shared};
use super::statement::Statement;
use super::tag::Tag;
use super::text::Placement;
use crate::last_time::LastTime;

/// Makes a [`Pool`] with connections of its own. For a pool that exists, see [`Pool::wrap`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolOptions {
    tag: Tag,
    placement: Placement,
    isolation: Option<Isolation>,
    max_connections: u32,
    acquire_timeout: Duration,
    idle_timeout: Duration,
    on_connect: Vec<SqlStr>,
}

impl PoolOptions {
    /// `tag` goes on connect-time statements, and on any other that has no tag.
    pub fn new(tag: Tag) -> Self {
        Self {
            tag,
            placement: Placement::default(),
            isolation: None,
            max_connections: 10,
            acquire_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(600),
            on_connect: Vec::new(),
        }
    }

    /// Which end of a statement carries the tag. Leading by default.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    /// The isolation of every connection. By default it is the server's.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
    }

    /// The most connections that are open at once. 10 by default.
    pub fn max_connections(self, max_connections: u32) -> Self {
        Self { max_connections, ..self }
    }

    /// How long a statement or a transaction waits for a connection. 30 s by default.
    pub fn acquire_timeout(self, acquire_timeout: Duration) -> Self {
        Self { acquire_timeout, ..self }
    }

    /// How long a connection may go unused before the pool closes it. 10 minutes by default.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Adds a statement, such as a SET, that each new connection runs.
    pub fn on_connect(mut self, sql: impl SqlSafeStr) -> Self {
        self.on_connect.push(sql.into_sql_str());
        self
    }

    /// Makes the pool from a sqlx `mysql://` URL, and checks that the server can be used.
    ///
    /// Each connection gets the character set, time zone and `sql_mode` that sqlx would give it,
    /// in tagged statements that do not pin it behind ProxySQL.
    pub async fn connect(self, url: &str) -> Result<Pool, Error> {
        self.connect_to(Server::from_url(url)?).await
    }

    /// The same from the application's own connect options. sqlx sets each session up as they
    /// say, in one statement that carries no tag.
    pub async fn connect_with(self, options: MySqlConnectOptions) -> Result<Pool, Error> {
        self.connect_to(Server { options, settings: Vec::new() }).await
    }

    async fn connect_to(self, server: Server) -> Result<Pool, Error> {
        let (server, setup) = self.with_setup(server)?;
        // sqlx's pool would retry, and report a time-out in place of the cause.
        let check = async {
            let mut connection = server.connect().await?;
            set_up(&mut connection, &setup).await?;
            // The server may hang up before TLS is ended.
            let _ = connection.close().await;
            Ok::<_, Error>(())
        };
        let silent = |_| std::io::Error::new(std::io::ErrorKind::TimedOut, "no answer in time");
        tokio::time::timeout(self.acquire_timeout, check).await.map_err(silent)??;
        Ok(self.build(server, setup))
    }

    /// Makes the pool without connecting. Call it inside a tokio runtime.
    pub fn connect_lazy(self, url: &str) -> Result<Pool, Error> {
        let (server, setup) = self.with_setup(Server::from_url(url)?)?;
        Ok(self.build(server, setup))
    }

    /// Gives the server, and the tagged statements that set a connection up.
    fn with_setup(&self, server: Server) -> Result<(MySqlConnectOptions, Arc<[SqlStr]>), Error> {
        if self.max_connections == 0 {
            return Err(Error::Configuration("a pool needs at least one connection".into()));
        }
        let Server { options: server, settings } = server;
        let isolation = self
            .isolation
            .map(|level| format!("SET SESSION TRANSACTION ISOLATION LEVEL {}", level.as_sql()));
        let setup = settings
            .into_iter()
            .chain(isolation)
            .map(|sql| AssertSqlSafe(sql).into_sql_str())
            .chain(self.on_connect.iter().cloned())
            .map(|sql| Statement::text(sql).tagged(&self.tag, self.placement).sql);
        Ok((server, setup.collect()))
    }

    fn build(self, server: MySqlConnectOptions, setup: Arc<[SqlStr]>) -> Pool {
        let last_loss = Arc::new(LastTime::never());
        let loss = Arc::clone(&last_loss);
        let connections = MySqlPoolOptions::new()
            .max_connections(self.max_connections)
            .acquire_timeout(self.acquire_timeout)
            .idle_timeout(self.idle_timeout)
            .after_connect(move |connection, _| {
                let setup = Arc::clone(&setup);
                Box::pin(async move { set_up(connection, &setup).await })
            })
            .test_before_acquire(false)
            .before_acquire(move |connection, about| {
                let doubtful = about.idle_for > PING_AFTER || loss.within(PING_AFTER);
                Box::pin(async move { Ok(!doubtful || connection.ping().await.is_ok()) })
            })
            .connect_lazy_with(server);
        let Self { tag, placement, isolation, .. } = self;
        let spares = Some(Arc::default());
        Pool::new(Shared { connections, spares, tag, placement, isolation, last_loss })
    }
}

async fn set_up(connection: &mut MySqlConnection, setup: &[SqlStr]) -> Result<(), Error> {
    for sql in setup {
        connection.execute(sql.clone()).await?;
    }
    Ok(())
}
