//! The parts that statements share, running them, and reading their rows.

use std::fmt::{Display, Write};
use std::time::Duration;
use std::vec::IntoIter;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::mysql::MySqlRow;
use sqlx::{AssertSqlSafe, Error, Executor, MySql, Row};

use super::values;
use crate::inventory::model::ids::{ItemId, LocationId, Place, RowId, ShopId};
use crate::tagging::{Pool, Transaction};

/// The columns that begin most primary keys.
pub(super) const PLACE: &str = "shop_id, inventory_item_id, inventory_group_id";
/// A longer list can exhaust the range optimizer's memory, and MySQL then scans the table.
pub(crate) const MAX_LIST: usize = 500;
const MAX_RUNS: usize = 64;

/// Something to run a SELECT on.
pub(crate) trait Reader: Send {
    fn select(&mut self, sql: String) -> BoxFuture<'_, Result<Vec<MySqlRow>, Error>>;
}

/// A read/write split may send a lone SELECT to a replica, whatever its shape. In a transaction it
/// reaches the writer.
impl Reader for &Pool {
    fn select(&mut self, sql: String) -> BoxFuture<'_, Result<Vec<MySqlRow>, Error>> {
        Box::pin(async move {
            let mut tx = self.begin().await?;
            let rows = rows(&mut tx, sql).await?;
            tx.commit().await?;
            Ok(rows)
        })
    }
}

impl Reader for &mut Transaction<'_> {
    fn select(&mut self, sql: String) -> BoxFuture<'_, Result<Vec<MySqlRow>, Error>> {
        Box::pin(rows(self, sql))
    }
}

/// A pool whose reads may be stale, and so need no transaction.
pub(crate) struct Stale<'p>(pub(crate) &'p Pool);

impl Reader for Stale<'_> {
    fn select(&mut self, sql: String) -> BoxFuture<'_, Result<Vec<MySqlRow>, Error>> {
        self.0.fetch_all(AssertSqlSafe(sql))
    }
}

/// SELECTs that will share a round trip, and how to decode their rows.
#[must_use]
pub(crate) struct Select<'d, T> {
    statements: Vec<String>,
    decode: Decode<'d, T>,
}

/// It takes the rows of each of its statements in turn.
type Decode<'d, T> = Box<dyn FnOnce(&mut IntoIter<Vec<MySqlRow>>) -> Result<T, Error> + Send + 'd>;

impl<'d, T: 'd> Select<'d, T> {
    pub(super) fn new(
        sql: String,
        decode: impl FnOnce(Vec<MySqlRow>) -> Result<T, Error> + Send + 'd,
    ) -> Self {
        let decode: Decode<'d, T> =
            Box::new(|results| decode(results.next().ok_or(Error::RowNotFound)?));
        Self { statements: vec![sql], decode }
    }

    /// This, and after it `next`.
    pub(crate) fn then<U: 'd>(self, next: Select<'d, U>) -> Select<'d, (T, U)> {
        let (first, second) = (self.decode, next.decode);
        Select {
            statements: self.statements.into_iter().chain(next.statements).collect(),
            decode: Box::new(|results| Ok((first(results)?, second(results)?))),
        }
    }

    pub(crate) async fn run(self, tx: &mut Transaction<'_>) -> Result<T, Error> {
        let results = tx.read(self.statements).await?;
        (self.decode)(&mut results.into_iter())
    }
}

/// One value that MySQL works out. Several can share a statement, which costs less than one each.
#[must_use]
pub(crate) struct Scalar<T> {
    pub(super) sql: String,
    pub(super) decode: fn(&MySqlRow, usize) -> Result<T, Error>,
}

impl<T: 'static> Scalar<T> {
    pub(crate) fn select(self) -> Select<'static, T> {
        Select::new(format!("SELECT {}", self.sql), move |rows| {
            (self.decode)(rows.first().ok_or(Error::RowNotFound)?, 0)
        })
    }

    /// This, `other` and the database's clock.
    pub(crate) fn select_with<U: 'static>(
        self,
        other: Scalar<U>,
    ) -> Select<'static, (T, U, Timestamp)> {
        Select::new(format!("SELECT {}, {}, {}", self.sql, other.sql, now()), move |rows| {
            let row = rows.first().ok_or(Error::RowNotFound)?;
            Ok(((self.decode)(row, 0)?, (other.decode)(row, 1)?, time(row, 2)?))
        })
    }
}

/// What a locking read does about a row that another transaction has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Locked {
    Wait,
    Skip,
}

impl Locked {
    pub(super) fn clause(self) -> &'static str {
        match self {
            Self::Wait => "FOR UPDATE",
            Self::Skip => "FOR UPDATE SKIP LOCKED",
        }
    }
}

pub(super) fn is(Place { shop, item, location }: Place) -> String {
    format!("shop_id = {shop} AND inventory_item_id = {item} AND inventory_group_id = {location}")
}

pub(super) fn is_any(places: &[Place]) -> String {
    format!("({PLACE}) IN ({})", list(places.iter().map(|&it| format!("({})", values::place(it)))))
}

pub(super) fn id_list(ids: impl IntoIterator<Item = RowId>) -> String {
    list(ids.into_iter().map(values::id))
}

pub(super) fn is_any_id(ids: &[RowId]) -> String {
    format!("id IN ({})", id_list(ids.iter().copied()))
}

/// Matches whole primary keys. Each is the values of `columns`, and then that of `last`.
pub(super) fn is_any_key(columns: &str, last: &str, keys: &[(String, impl Display)]) -> String {
    let runs = || keys.chunk_by(|a, b| a.0 == b.0);
    // Runs are cheaper to parse, but MySQL tests each row against them one by one.
    if runs().count() > MAX_RUNS.min(keys.len().div_ceil(2)) {
        let keys = keys.iter().map(|(start, last)| format!("({start}, {last})"));
        return format!("({columns}, {last}) IN ({})", list(keys));
    }
    let runs = runs().map(|run| {
        format!("({columns}) = ({}) AND {last} IN ({})", run[0].0, list(run.iter().map(|it| &it.1)))
    });
    join(runs, " OR ")
}

/// Matches a row of `alias` to the row of `s`, the stock table.
pub(super) fn same_place(alias: &str) -> String {
    join(PLACE.split(", ").map(|column| format!("{alias}.{column} = s.{column}")), " AND ")
}

/// Spelled out, since MySQL makes no range of `(a, b, c) > (…)`.
pub(super) fn is_after(place: Option<Place>) -> String {
    let Some(Place { shop, item, location }) = place else { return "TRUE".to_owned() };
    format!(
        "(shop_id > {shop} OR shop_id = {shop} AND (inventory_item_id > {item} \
         OR inventory_item_id = {item} AND inventory_group_id > {location}))"
    )
}

pub(super) fn list(values: impl IntoIterator<Item = impl Display>) -> String {
    join(values, ", ")
}

pub(super) fn join(values: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut text = String::new();
    for (index, value) in values.into_iter().enumerate() {
        let _ = write!(text, "{}{value}", if index == 0 { "" } else { separator });
    }
    text
}

pub(super) fn ago(period: Duration) -> String {
    format!("UTC_TIMESTAMP(6) - INTERVAL {} MICROSECOND", period.as_micros())
}

/// Selects a DATETIME for [`time`], whatever the session's time zone.
pub(super) fn micros(expression: &str) -> String {
    format!("TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', {expression})")
}

pub(super) fn now() -> String {
    micros("UTC_TIMESTAMP(6)")
}

pub(super) async fn read(mut from: impl Reader, select: String) -> Result<Vec<MySqlRow>, Error> {
    from.select(select).await
}

pub(super) async fn rows(tx: &mut Transaction<'_>, sql: String) -> Result<Vec<MySqlRow>, Error> {
    Select::new(sql, Ok).run(tx).await
}

/// Gives the number of rows affected.
pub(super) async fn write<'c>(
    to: impl Executor<'c, Database = MySql>,
    sql: String,
) -> Result<u64, Error> {
    Ok(to.execute(AssertSqlSafe(sql)).await?.rows_affected())
}

/// Queues an INSERT of the rows, if there are any. `into` is a table with its columns.
pub(super) async fn insert(
    tx: &mut Transaction<'_>,
    into: &str,
    rows: impl IntoIterator<Item = impl Display>,
) -> Result<(), Error> {
    let rows = join(rows, "), (");
    if !rows.is_empty() {
        tx.queue(format!("INSERT INTO {into} VALUES ({rows})")).await?;
    }
    Ok(())
}

/// Any integer. Sums come as DECIMAL, which the text protocol sends as digits like the rest.
pub(super) fn number<T: std::str::FromStr>(row: &MySqlRow, column: usize) -> Result<T, Error> {
    let digits = row.try_get_unchecked::<Option<&str>, _>(column)?.unwrap_or("0");
    digits.parse().map_err(|_| Error::Decode(format!("{digits:?} is out of range").into()))
}

pub(super) fn nullable(row: &MySqlRow, column: usize) -> Result<Option<i64>, Error> {
    let is_null = row.try_get_unchecked::<Option<&str>, _>(column)?.is_none();
    (!is_null).then(|| number(row, column)).transpose()
}

/// From the first three columns.
pub(super) fn place(row: &MySqlRow) -> Result<Place, Error> {
    let (shop, item, location) = (number(row, 0)?, number(row, 1)?, number(row, 2)?);
    Ok(Place { shop: ShopId(shop), item: ItemId(item), location: LocationId(location) })
}

pub(super) fn id(row: &MySqlRow, column: usize) -> Result<RowId, Error> {
    row.try_get_unchecked(column).map(RowId::from_bytes)
}

pub(super) fn ids(rows: &[MySqlRow]) -> Result<Vec<RowId>, Error> {
    rows.iter().map(|row| id(row, 0)).collect()
}

pub(super) fn time(row: &MySqlRow, column: usize) -> Result<Timestamp, Error> {
    Timestamp::from_microsecond(number(row, column)?).map_err(|error| Error::Decode(error.into()))
}

pub(super) fn json<T: DeserializeOwned>(row: &MySqlRow, column: usize) -> Result<T, Error> {
    let text = row.try_get_unchecked::<Option<&str>, _>(column)?.unwrap_or("null");
    serde_json::from_str(text).map_err(|error| Error::Decode(error.into()))
}

/// Deletes some `old` rows. It finds them first with no lock, so as to lock those alone.
pub(super) async fn prune(pool: &Pool, table: &str, index: &str, old: &str) -> Result<u64, Error> {
    let select =
        format!("SELECT id FROM {table} FORCE INDEX ({index}) WHERE {old} LIMIT {MAX_LIST}");
    let ids = id_list(ids(&read(pool, select).await?)?);
    if ids.is_empty() {
        return Ok(0);
    }
    let hint = format!("/*+ INDEX({table} PRIMARY) */");
    write(pool, format!("DELETE {hint} FROM {table} WHERE id IN ({ids}) AND {old}")).await
}

/// The database's clock.
pub(crate) async fn clock(tx: &mut Transaction<'_>) -> Result<Timestamp, Error> {
    let row = rows(tx, format!("SELECT {}", now())).await?.pop();
    time(&row.ok_or(Error::RowNotFound)?, 0)
}
