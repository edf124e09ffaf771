//! `reservation_sessions`: which backend connections are in one of the engine's transactions.
//!
//! A row is locked for as long as its connection's transaction is open. A user may see and end its
//! own connections, so none of this needs a privilege.

use std::collections::BTreeMap;

use sqlx::{Error, Row};

use super::sql::{self, MAX_LIST, number};
use crate::tagging::Transaction;

/// Locks this connection's row. Once the row exists, this writes nothing.
pub(crate) async fn enter(tx: &mut Transaction<'_>, max_idle_seconds: u64) -> Result<(), Error> {
    let upsert = format!(
        "INSERT INTO reservation_sessions VALUES (CONNECTION_ID(), {max_idle_seconds}) \
         ON DUPLICATE KEY UPDATE max_idle_seconds = {max_idle_seconds}"
    );
    tx.queue(upsert).await
}

/// Each connection's limit in seconds. Only READ UNCOMMITTED shows one in its first transaction.
pub(crate) async fn limits(tx: &mut Transaction<'_>) -> Result<BTreeMap<u64, u64>, Error> {
    let select = "SELECT connection_id, max_idle_seconds FROM reservation_sessions".to_owned();
    sql::rows(tx, select).await?.iter().map(|row| Ok((number(row, 0)?, number(row, 1)?))).collect()
}

/// The seconds for which each connection that this user can see has been idle.
pub(crate) async fn idle_times(tx: &mut Transaction<'_>) -> Result<BTreeMap<u64, u64>, Error> {
    let read = |row: &sqlx::mysql::MySqlRow| {
        let is_idle = row.try_get_unchecked::<&str, _>(4)? == "Sleep";
        Ok((
            number(row, 0)?,
            if is_idle { number::<i64>(row, 5)?.max(0).unsigned_abs() } else { 0 },
        ))
    };
    sql::rows(tx, "SHOW PROCESSLIST".to_owned()).await?.iter().map(read).collect()
}

/// Those of the connections that are in no transaction. Another check does not hide them, since
/// its locks are shared.
pub(crate) async fn outside_transactions(
    tx: &mut Transaction<'_>,
    connections: &[u64],
) -> Result<Vec<u64>, Error> {
    lock(tx, connections, "FOR SHARE").await
}

/// Deletes the rows of some connections that are gone.
pub(crate) async fn forget(tx: &mut Transaction<'_>, connections: &[u64]) -> Result<(), Error> {
    let free = lock(tx, &connections[..connections.len().min(MAX_LIST)], "FOR UPDATE").await?;
    if !free.is_empty() {
        let delete = format!(
            "DELETE /*+ INDEX(reservation_sessions PRIMARY) */ FROM reservation_sessions \
             WHERE connection_id IN ({})",
            sql::list(free),
        );
        tx.queue(delete).await?;
    }
    Ok(())
}

/// ProxySQL takes a bare number for one of its own sessions, and passes an expression on.
pub(crate) async fn kill(tx: &mut Transaction<'_>, connection: u64) -> Result<(), Error> {
    sql::write(tx, format!("KILL CONNECTION ({connection})")).await.map(drop)
}

async fn lock(tx: &mut Transaction<'_>, connections: &[u64], how: &str) -> Result<Vec<u64>, Error> {
    if connections.is_empty() {
        return Ok(Vec::new());
    }
    let select = format!(
        "SELECT connection_id FROM reservation_sessions FORCE INDEX (PRIMARY) \
         WHERE connection_id IN ({}) {how} SKIP LOCKED",
        sql::list(connections),
    );
    sql::rows(tx, select).await?.iter().map(|row| number(row, 0)).collect()
}
