//! Applying `migrations/`, and checking that they were applied.

use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{AssertSqlSafe, Connection, Executor};

use super::sql;
use crate::inventory::{Error, tags};
use crate::tagging::{Pool, PoolOptions, error_number};

/// Not sqlx's default name: the application may keep its own migrations in the same database.
const TABLE: &str = "reservation_migrations";
pub(super) const NO_SUCH_TABLE: u16 = 1146;
const NO_DATABASE_SELECTED: u16 = 1046;
const NEEDED: i64 = 7;

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!("./migrations");
    migrator.dangerous_set_table_name(TABLE);
    // A newer release may have gone first, in a rolling upgrade.
    migrator.set_ignore_missing(true);
    migrator
}

/// Creates the engine's tables in the database at `url`, or brings them up to date.
///
/// It is safe to run again, and from several processes at once. Its statements carry no tag and
/// it takes `GET_LOCK`, so it uses a connection of its own and closes it.
#[expect(clippy::disallowed_types, reason = "sqlx's migrator needs a raw connection")]
pub async fn migrate(url: &str) -> Result<(), Error> {
    // A bad URL, a silent server and a missing database get the same errors as everywhere else.
    let pool = PoolOptions::new(tags::CONNECT).connect(url).await?;
    version(&pool).await?;
    pool.close().await;
    let mut connection = sqlx::MySqlConnection::connect(url).await?;
    let result = migrator().run_direct(None, &mut connection, false).await;
    if let Err(MigrateError::ExecuteMigration(_, version)) = &result {
        // Each file is one atomic statement, so nothing of it was applied and it can run again.
        let forget = format!("DELETE FROM {TABLE} WHERE version = {version} AND NOT success");
        let _ = connection.execute(AssertSqlSafe(forget)).await;
    }
    let _ = connection.close().await;
    result.map_err(|error| match error {
        MigrateError::Execute(error) => error.into(),
        MigrateError::Dirty(version) => Error::Schema(format!(
            "migration {version} was interrupted: if its table exists, set `success` in its row \
             of `{TABLE}`, and otherwise delete that row"
        )),
        error => Error::Schema(error.to_string()),
    })
}

pub(crate) async fn check(pool: &Pool) -> Result<(), Error> {
    let found = version(pool).await?;
    if found < NEEDED {
        return Err(Error::Schema(format!(
            "the database has schema version {found} and {NEEDED} is needed: \
             run `holdtime-engine migrate`"
        )));
    }
    Ok(())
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
