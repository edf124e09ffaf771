//! Whether the server, and the way to it, are fit for the engine.

use sqlx::Row;

use super::sql;
use crate::inventory::model::error::Error;
use crate::tagging::{Pool, Transaction};

/// The first with `VALUES ROW` and with an alias for an inserted row.
const OLDEST: [u32; 3] = [8, 0, 19];

/// Refuses a server that is not MySQL 8 or later, and a proxy that splits a transaction.
pub(crate) async fn check(pool: &Pool) -> Result<(), Error> {
    let mut tx = pool.begin().await?;
    // ProxySQL answers `SELECT VERSION()` itself, but not with a second column.
    let version = text(&mut tx, "SELECT VERSION(), 0".to_owned()).await?;
    if let Some(name) = unsupported(&version) {
        return Err(Error::Schema(format!(
            "the server is {name} ({version}), and the engine needs MySQL 8.0.19 or later"
        )));
    }
    // The high bits have the server's id and the time at which it started.
    let session = "CONCAT(UUID_SHORT() >> 32, ':', CONNECTION_ID())";
    let writer = text(&mut tx, format!("VALUES ROW({session})")).await?;
    for select in [format!("SELECT {session}"), format!("(SELECT {session})")] {
        if text(&mut tx, select).await? != writer {
            return Err(Error::Schema(
                "the proxy sends a transaction's reads to another server, where they may be \
                 stale: set `transaction_persistent = 1` for this user in `mysql_users`"
                    .to_owned(),
            ));
        }
    }
    Ok(tx.commit().await?)
}

/// The seconds after which the server ends an idle session. ProxySQL keeps a SET of it back.
pub(crate) async fn wait_timeout(pool: &Pool) -> Result<u64, Error> {
    let rows = sql::read(pool, "SHOW SESSION VARIABLES LIKE 'wait_timeout'".to_owned()).await?;
    Ok(sql::number(rows.first().ok_or(sqlx::Error::RowNotFound)?, 1)?)
}

async fn text(tx: &mut Transaction<'_>, select: String) -> Result<String, Error> {
    let row = sql::rows(tx, select).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
    Ok(row.try_get_unchecked(0)?)
}

fn unsupported(version: &str) -> Option<&'static str> {
    let numbers = version.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
    let other = ["MariaDB", "TiDB"].into_iter().find(|name| version.contains(name));
    other.or(numbers.lt(OLDEST).then_some("an old MySQL"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_servers_that_will_not_do() {
        for version in ["8.0.19", "8.0.36-28", "8.4.2-log", "9.6.0"] {
            assert_eq!(unsupported(version), None, "{version}");
        }
        assert_eq!(unsupported("10.11.6-MariaDB-0+deb12u1"), Some("MariaDB"));
        assert_eq!(unsupported("8.0.11-TiDB-v7.5.0"), Some("TiDB"));
        for version in ["5.7.44-log", "8.0.18"] {
            assert_eq!(unsupported(version), Some("an old MySQL"));
        }
    }
}
