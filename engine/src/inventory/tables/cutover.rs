//! `reservation_cutover`: named texts, each changed by compare and swap.

use jiff::Timestamp;
use sqlx::Row;

use super::schema::NO_SUCH_TABLE;
use super::sql;
use crate::inventory::Error;
use crate::tagging::{Pool, error_number};

/// The database's time, and the text of each name.
pub(crate) async fn get(
    pool: &Pool,
    names: &[String],
) -> Result<(Timestamp, Vec<Option<String>>), Error> {
    let hex = |name: &String| sql::join(name.bytes().map(|byte| format!("{byte:02x}")), "");
    let select = format!(
        "SELECT {}, name, value FROM (SELECT 1) AS clock LEFT JOIN reservation_cutover \
         ON value <> '' AND name IN ({})",
        sql::now(),
        sql::list(names.iter().map(|name| format!("x'{}'", hex(name)))),
    );
    let rows = sql::read(pool, select).await.map_err(|error| match error_number(&error) {
        Some(NO_SUCH_TABLE) => Error::Schema(
            "the database has no table for a cut-over: run `holdtime-engine migrate`".to_owned(),
        ),
        _ => error.into(),
    })?;
    let mut values = vec![None; names.len()];
    for row in &rows {
        let name: Option<&str> = row.try_get_unchecked(1)?;
        if let Some(at) = names.iter().position(|wanted| Some(wanted.as_str()) == name) {
            values[at] = row.try_get_unchecked(2)?;
        }
    }
    Ok((sql::time(rows.first().ok_or(sqlx::Error::RowNotFound)?, 0)?, values))
}

/// Gives whether the name had the `expected` text, and so now has `value`.
pub(crate) async fn swap(
    pool: &Pool,
    name: &str,
    expected: Option<&str>,
    value: Option<&str>,
) -> Result<bool, Error> {
    if expected.is_none() {
        // A duplicate key would pin the connection behind ProxySQL.
        let insert = "INSERT INTO reservation_cutover (name, value) VALUES (?, '') \
                      ON DUPLICATE KEY UPDATE name = name";
        sqlx::query(insert).bind(name.as_bytes()).execute(pool).await?;
    }
    let change = match value {
        Some(value) => {
            sqlx::query("UPDATE reservation_cutover SET value = ? WHERE name = ? AND value = ?")
                .bind(value.as_bytes())
        }
        None => sqlx::query("DELETE FROM reservation_cutover WHERE name = ? AND value = ?"),
    };
    let change = change.bind(name.as_bytes()).bind(expected.unwrap_or_default().as_bytes());
    Ok(change.execute(pool).await?.rows_affected() > 0)
}
