//! Text queries with a deadline, on a connection that comes back by itself.

use std::str::FromStr;
use std::time::{Duration, Instant};

use sqlx::mysql::MySqlRow;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Column, MySqlConnection, PgConnection, Row as _};
use tokio::task::JoinHandle;

/// For connecting, and for each query.
const TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
/// A closed port costs nothing to try, and a proxy that is back must not be taken to be gone.
const RETRY_WHEN_CLOSED: Duration = Duration::from_millis(500);
const RETRY_WHEN_SLOW: Duration = Duration::from_secs(4);
/// After a refusal. A server may lock an account that keeps trying a wrong password.
const RETRY_WHEN_REFUSED: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("no answer within {} s", TIMEOUT.as_secs())]
    Timeout,
    /// The server's own words. The connection is still good.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Broken(String),
}

pub(crate) enum Row {
    MySql(MySqlRow),
    Postgres(PgRow),
}

/// By the text protocol: the admin interface has no prepared statements.
pub(crate) async fn mysql(
    connection: &mut MySqlConnection,
    sql: &str,
) -> Result<Vec<Row>, Failure> {
    let rows = in_time(sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection)).await?;
    Ok(rows.into_iter().map(Row::MySql).collect())
}

pub(crate) async fn postgres(
    connection: &mut PgConnection,
    sql: &'static str,
) -> Result<Vec<Row>, Failure> {
    let rows = in_time(sqlx::raw_sql(sql).fetch_all(connection)).await?;
    Ok(rows.into_iter().map(Row::Postgres).collect())
}

pub(crate) async fn in_time<T>(
    future: impl Future<Output = sqlx::Result<T>>,
) -> Result<T, Failure> {
    let result = tokio::time::timeout(TIMEOUT, future).await.map_err(|_| Failure::Timeout)?;
    result.map_err(|error| match error {
        sqlx::Error::Database(error) => Failure::Refused(error.message().into()),
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            Failure::Broken("it closed the connection".into())
        }
        sqlx::Error::Io(error) => Failure::Broken(error.to_string()),
        error => Failure::Broken(error.to_string()),
    })
}

impl Row {
    /// `None` for NULL.
    pub fn bytes(&self, column: &str) -> Option<&[u8]> {
        match self {
            Self::MySql(row) => row.try_get_unchecked(column).ok().flatten(),
            Self::Postgres(row) => row.try_get_raw(column).ok()?.as_bytes().ok(),
        }
    }

    pub fn text(&self, column: &str) -> Option<String> {
        self.bytes(column).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn number<T: FromStr>(&self, column: &str) -> Option<T> {
        str::from_utf8(self.bytes(column)?).ok()?.parse().ok()
    }

    /// A column of numbers with commas between them.
    pub fn numbers(&self, column: &str) -> Vec<u64> {
        let list = self.text(column).unwrap_or_default();
        list.split(',').filter_map(|number| number.parse().ok()).collect()
    }

    /// The names and values of those that are not NULL.
    pub fn columns(&self) -> impl Iterator<Item = (&str, String)> {
        let names: Vec<_> = match self {
            Self::MySql(row) => row.columns().iter().map(Column::name).collect(),
            Self::Postgres(row) => row.columns().iter().map(Column::name).collect(),
        };
        names.into_iter().filter_map(|name| Some((name, self.text(name)?)))
    }
}

/// Where and how to connect.
pub(crate) trait Connect: Clone + Send + Sync + 'static {
    type Client: Send;

    fn connect(&self) -> impl Future<Output = Result<Self::Client, Failure>> + Send;
}

/// Only the first attempt is waited for. Later ones run in the background, with back-off, so a
/// server that hangs does not hold up the answers of the others.
pub(crate) struct Reconnecting<T: Connect> {
    pub target: T,
    state: State<T::Client>,
    pause: Duration,
    renewed: Instant,
}

enum State<Client> {
    Untried,
    Up(Client),
    Down(Failure, JoinHandle<Result<Client, Failure>>),
}

impl<T: Connect> Reconnecting<T> {
    pub fn new(target: T) -> Self {
        Self { target, state: State::Untried, pause: Duration::ZERO, renewed: Instant::now() }
    }

    /// Logs in anew for the next query, unless it has done so within this time.
    pub fn renew_after(&mut self, time: Duration) {
        if self.renewed.elapsed() >= time {
            (self.state, self.renewed) = (State::Untried, Instant::now());
        }
    }

    /// Any failure of `ask` drops the connection.
    pub async fn ask<Answer>(
        &mut self,
        ask: impl AsyncFnOnce(&mut T::Client) -> Result<Answer, Failure>,
    ) -> Result<Answer, Failure> {
        // Taken out, so that a cancelled query leaves no half-read connection behind.
        let connected = match std::mem::replace(&mut self.state, State::Untried) {
            State::Untried => self.target.connect().await,
            State::Up(client) => Ok(client),
            State::Down(failure, attempt) if attempt.is_finished() => {
                attempt.await.unwrap_or(Err(failure))
            }
            State::Down(failure, attempt) => {
                self.state = State::Down(failure.clone(), attempt);
                return Err(failure);
            }
        };
        let failure = match connected {
            Ok(mut client) => match ask(&mut client).await {
                Ok(answer) => {
                    (self.state, self.pause) = (State::Up(client), Duration::ZERO);
                    return Ok(answer);
                }
                Err(failure) => failure,
            },
            Err(failure) => failure,
        };
        let slowest = match failure {
            Failure::Broken(_) => RETRY_WHEN_CLOSED,
            Failure::Timeout => RETRY_WHEN_SLOW,
            Failure::Refused(_) => RETRY_WHEN_REFUSED,
        };
        self.pause = (2 * self.pause).clamp(FIRST_RETRY, slowest);
        let (target, pause) = (self.target.clone(), self.pause);
        let attempt = tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            target.connect().await
        });
        self.state = State::Down(failure.clone(), attempt);
        Err(failure)
    }
}
