//! `reservation_cutover`: named texts, each changed by compare and swap. Also what else a
//! cut-over alone asks of MySQL.

use std::time::Duration;

use jiff::Timestamp;
use sqlx::Row;

use super::schema::NO_SUCH_TABLE;
use super::sql::{self, Scalar};
use super::values;
use crate::inventory::Error;
use crate::inventory::model::ids::{Place, RowId};
use crate::tagging::{Pool, error_number};

/// The database's time, and the text of each name.
pub(crate) async fn get(
    pool: &Pool,
    names: &[String],
) -> Result<(Timestamp, Vec<Option<String>>), Error> {
    let select = format!(
        "SELECT {}, name, value FROM (SELECT 1) AS clock LEFT JOIN reservation_cutover \
         ON value <> '' AND name IN ({})",
        sql::now(),
        sql::list(names.iter().map(|name| values::text(name))),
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

/// The text of one name, which then cannot change until the transaction ends.
pub(crate) fn share(name: &str) -> Scalar<Option<String>> {
    let name = values::text(name);
    Scalar {
        sql: format!("(SELECT value FROM reservation_cutover WHERE name = {name} FOR SHARE)"),
        decode: |row, column| {
            let text: Option<String> = row.try_get_unchecked(column)?;
            Ok(text.filter(|text| !text.is_empty()))
        },
    }
}

/// Gives whether the name had the `expected` text, and so now has `value`.
pub(crate) async fn swap(
    pool: &Pool,
    name: &str,
    expected: Option<&str>,
    value: Option<&str>,
) -> Result<bool, Error> {
    let name = values::text(name);
    if expected.is_none() {
        // A duplicate key would pin the connection behind ProxySQL.
        let insert = format!(
            "INSERT INTO reservation_cutover (name, value) VALUES ({name}, '') \
             ON DUPLICATE KEY UPDATE name = name"
        );
        sql::write(pool, insert).await?;
    }
    let change = match value.map(values::text) {
        Some(value) => format!("UPDATE reservation_cutover SET value = {value}"),
        None => "DELETE FROM reservation_cutover".to_owned(),
    };
    let expected = values::text(expected.unwrap_or_default());
    Ok(sql::write(pool, format!("{change} WHERE name = {name} AND value = {expected}")).await? > 0)
}

/// The key of a request that changed this place's stock less than `age` ago. A request that MySQL
/// was only told of has no ledger entry, and so none.
pub(crate) async fn key_of_change(
    pool: &Pool,
    place: Place,
    request: RowId,
    age: Duration,
) -> Result<Option<String>, Error> {
    let request = values::id(request);
    // One transaction wrote both rows, which narrows a busy item's entries to a few.
    let select = format!(
        "SELECT request_key FROM reservation_ledger, \
         (SELECT created_at FROM reservation_requests WHERE id = {request}) AS request \
         WHERE {} AND source_id = {request} AND recorded_at > {} \
         AND recorded_at BETWEEN created_at - INTERVAL 1 HOUR AND created_at + INTERVAL 1 MINUTE",
        sql::is(place),
        sql::ago(age),
    );
    let row = sql::read(pool, select).await?.pop();
    Ok(row.map(|row| row.try_get_unchecked(0)).transpose()?)
}

/// All units that are paid for and not shipped. It reads every stock row.
pub(crate) async fn committed(pool: &Pool) -> Result<i64, Error> {
    let sum = |table| format!("(SELECT COALESCE(SUM(committed), 0) FROM {table})");
    let select = format!("SELECT {} + {}", sum("reservation_stock"), sum("reservation_deltas"));
    Ok(sql::read(pool, select).await?.first().map_or(Ok(0), |row| sql::number(row, 0))?)
}
