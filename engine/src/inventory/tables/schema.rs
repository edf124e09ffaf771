//! Applying `migrations/`, and checking that they were applied.
//!
//! The table of applied migrations is in sqlx's format. sqlx's migrator is not used, since its lock
//! and its reads are SELECTs, which a read/write split sends to a replica.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sqlx::migrate::{Migration, Migrator};
use sqlx::{Executor, Row};

use super::{server, sql, values};
use crate::inventory::model::error::Error;
use crate::inventory::tags;
use crate::tagging::{Connection, Damage, Pool, PoolOptions, error_number};

/// Each file is one statement, which MySQL applies whole or not at all.
static FILES: Migrator = sqlx::migrate!("./migrations");

/// Not sqlx's default name: the application may keep its own migrations in the same database.
const TABLE: &str = "reservation_migrations";
pub(super) const NO_SUCH_TABLE: u16 = 1146;
const NO_DATABASE_SELECTED: u16 = 1046;
const LOCK_WAIT_TIMEOUT: u16 = 1205;
/// The table, the column or the row exists.
const ALREADY_APPLIED: [u16; 3] = [1050, 1060, 1062];
/// How long an ALTER keeps trying while other transactions have its table.
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_secs(2);

/// Creates the engine's tables in the database at `url`, or brings them up to date.
///
/// It is safe to run again, from several processes at once, and while the previous release serves.
/// It takes `GET_LOCK`, so it uses a connection of its own and closes it.
pub async fn migrate(url: &str) -> Result<(), Error> {
    // Every request for a table queues behind an ALTER that waits for it.
    let options = PoolOptions::new(tags::MIGRATE).on_connect("SET lock_wait_timeout = 1");
    let pool = options.max_connections(1).connect(url).await?;
    let result = async {
        server::check(&pool).await?;
        version(&pool).await?;
        apply_missing(&mut *pool.acquire().await?).await
    };
    let result = Box::pin(result).await;
    pool.close().await;
    result
}

async fn apply_missing(connection: &mut Connection) -> Result<(), Error> {
    // The name is the one that sqlx makes, so that an earlier release's `migrate` waits too.
    connection.execute("DO GET_LOCK(LOWER(HEX(1026731422 * CRC32(DATABASE()))), -1)").await?;
    let create = format!(
        "CREATE TABLE IF NOT EXISTS {TABLE} (version BIGINT PRIMARY KEY, description TEXT NOT NULL, \
         installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, success BOOLEAN NOT NULL, \
         checksum BLOB NOT NULL, execution_time BIGINT NOT NULL)"
    );
    sql::write(&mut *connection, create).await?;
    let mut tx = connection.begin().await?;
    let mut known = BTreeMap::<i64, (bool, Vec<u8>)>::new();
    for row in sql::rows(&mut tx, format!("SELECT version, success, checksum FROM {TABLE}")).await?
    {
        known.insert(
            sql::number(&row, 0)?,
            (sql::number::<u8>(&row, 1)? == 1, row.try_get_unchecked(2)?),
        );
    }
    tx.commit().await?;

    // A later release may have gone first, so versions that we do not have are passed over.
    for file in FILES.iter() {
        match known.get(&file.version) {
            Some((_, checksum)) if *checksum != *file.checksum => {
                let message = format!("migration {} was applied with other contents", file.version);
                return Err(Error::Schema(message));
            }
            Some((true, _)) => {}
            interrupted => apply(connection, file, interrupted.is_some()).await?,
        }
    }
    Ok(())
}

/// The file's row is written first, so that the next run knows of an attempt that was cut off.
async fn apply(connection: &mut Connection, file: &Migration, resumed: bool) -> Result<(), Error> {
    let (version, start) = (file.version, Instant::now());
    if !resumed {
        let checksum = sql::join(file.checksum.iter().map(|byte| format!("{byte:02x}")), "");
        let insert = format!(
            "INSERT INTO {TABLE} (version, description, success, checksum, execution_time) \
             VALUES ({version}, {}, FALSE, x'{checksum}', -1)",
            values::text(&file.description),
        );
        sql::write(&mut *connection, insert).await?;
    }
    while let Err(error) = connection.execute(file.sql.clone()).await {
        match error_number(&error) {
            Some(number) if resumed && ALREADY_APPLIED.contains(&number) => break,
            Some(LOCK_WAIT_TIMEOUT) if start.elapsed() < PATIENCE => {
                tokio::time::sleep(PAUSE).await
            }
            _ if Damage::of(&error) == Damage::Connection => return Err(error.into()),
            _ => {
                if !resumed {
                    let forget = format!("DELETE FROM {TABLE} WHERE version = {version}");
                    sql::write(&mut *connection, forget).await?;
                }
                return Err(Error::Schema(format!("migration {version} failed: {error}")));
            }
        }
    }
    let nanos = start.elapsed().as_nanos();
    let done = format!(
        "UPDATE {TABLE} SET success = TRUE, execution_time = {nanos} WHERE version = {version}"
    );
    sql::write(connection, done).await?;
    Ok(())
}

pub(crate) async fn check(pool: &Pool) -> Result<(), Error> {
    let (found, needed) = (version(pool).await?, FILES.iter().map(|file| file.version).max());
    match needed {
        Some(needed) if found < needed => Err(Error::Schema(format!(
            "the database has schema version {found} and {needed} is needed: \
             run `holdtime-engine migrate`"
        ))),
        _ => Ok(()),
    }
}

/// The last migration that was applied, or 0.
async fn version(pool: &Pool) -> Result<i64, Error> {
    match sql::read(pool, format!("SELECT MAX(version) FROM {TABLE} WHERE success")).await {
        Ok(rows) => Ok(rows.first().map_or(Ok(0), |row| sql::number(row, 0))?),
        Err(error) => match error_number(&error) {
            Some(NO_SUCH_TABLE) => Ok(0),
            Some(NO_DATABASE_SELECTED) => Err(Error::Invalid(
                "the URL names no database, as in mysql://user@host/shop".into(),
            )),
            _ => Err(error.into()),
        },
    }
}
