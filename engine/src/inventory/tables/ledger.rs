//! `reservation_ledger`: every change in stock on hand.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use sqlx::{Error, Row};

use super::sql::{self, MAX_LIST, PLACE, Reader};
use super::values;
use crate::inventory::model::ids::{Place, RowId};
use crate::tagging::{Pool, Transaction};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) place: Place,
    pub(crate) at: Timestamp,
    pub(crate) source: RowId,
    pub(crate) delta: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Set,
    Adjust,
    Claim,
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::Set => "set",
            Self::Adjust => "adjust",
            Self::Claim => "claim",
        }
    }
}

/// Which entries the sweeper wants.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Due {
    ToFold,
    ToPrune { age: Duration },
}

impl Due {
    fn source(self) -> String {
        match self {
            Self::ToFold => {
                "reservation_ledger FORCE INDEX (by_folded) WHERE folded = FALSE".into()
            }
            Self::ToPrune { age } => format!(
                "reservation_ledger FORCE INDEX (PRIMARY) WHERE folded = TRUE AND recorded_at < {}",
                sql::ago(age),
            ),
        }
    }
}

/// Appends entries with their requests' keys. Only a claim is left to be folded: the other writers
/// have the stock row's lock, and change its balance themselves.
pub(crate) async fn append(
    tx: &mut Transaction<'_>,
    reason: Reason,
    entries: &[(Entry, String)],
) -> Result<(), Error> {
    let into = format!(
        "reservation_ledger ({PLACE}, recorded_at, source_id, reason, request_key, delta, folded)"
    );
    let (name, folded) = (reason.name(), reason != Reason::Claim);
    for chunk in entries.chunks(MAX_LIST) {
        let rows = chunk.iter().map(|(Entry { place, at, source, delta }, key)| {
            let (at, key) = (values::time(*at), values::text(key));
            format!("{place}, {at}, {source}, '{name}', {key}, {delta}, {}", u8::from(folded))
        });
        sql::insert(tx, &into, rows).await?;
    }
    Ok(())
}

/// When each place's stock was last set or adjusted, if that was less than `age` ago.
pub(crate) async fn last_changes(
    pool: &Pool,
    places: &[Place],
    age: Duration,
) -> Result<BTreeMap<Place, String>, Error> {
    let select = format!(
        "SELECT {PLACE}, MAX(recorded_at) FROM reservation_ledger FORCE INDEX (PRIMARY) \
         WHERE {} AND recorded_at > {} AND reason <> 'claim' GROUP BY {PLACE}",
        sql::is_any(places),
        sql::ago(age),
    );
    let read = |row| Ok((sql::place(row)?, row.try_get_unchecked(3)?));
    sql::read(pool, select).await?.iter().map(read).collect()
}

/// Some places with entries to fold.
pub(crate) async fn unfolded_places(pool: &Pool, limit: usize) -> Result<Vec<Place>, Error> {
    let select = format!("SELECT DISTINCT {PLACE} FROM {} LIMIT {limit}", Due::ToFold.source());
    sql::read(pool, select).await?.iter().map(sql::place).collect()
}

/// Some of the entries that are due at these places, with no lock.
pub(crate) async fn due<'c>(
    from: impl Reader<'c>,
    due: Due,
    places: &[Place],
) -> Result<Vec<Entry>, Error> {
    let select = format!(
        "SELECT {PLACE}, {}, source_id, delta FROM {} AND {} LIMIT {MAX_LIST}",
        sql::micros("recorded_at"),
        due.source(),
        sql::is_any(places),
    );
    let read = |row| {
        let (at, source, delta) = (sql::time(row, 3)?, sql::id(row, 4)?, sql::number(row, 5)?);
        Ok(Entry { place: sql::place(row)?, at, source, delta })
    };
    sql::read(from, select).await?.iter().map(read).collect()
}

/// Folds or prunes exactly these entries: "all up to the newest" would take in one that commits
/// late.
pub(crate) async fn retire(
    tx: &mut Transaction<'_>,
    due: Due,
    entries: &[Entry],
) -> Result<(), Error> {
    let key = |it: &Entry| (format!("{}, TIMESTAMP{}", it.place, values::time(it.at)), it.source);
    let keys = Vec::from_iter(entries.iter().map(key));
    let these = sql::is_any_key(&format!("{PLACE}, recorded_at"), "source_id", &keys);
    let hint = "/*+ INDEX(reservation_ledger PRIMARY) */";
    let Due::ToPrune { age } = due else {
        let update = format!("UPDATE {hint} reservation_ledger SET folded = TRUE WHERE {these}");
        return sql::write(tx, update).await.map(drop);
    };
    sql::write(&mut *tx, format!("DELETE {hint} FROM reservation_ledger WHERE {these}")).await?;
    let mut places: Vec<Place> = entries.iter().map(|entry| entry.place).collect();
    places.dedup();
    let mark = format!(
        "UPDATE /*+ INDEX(reservation_stock PRIMARY) */ reservation_stock \
         SET pruned_until = GREATEST(COALESCE(pruned_until, {ago}), {ago}) WHERE {}",
        sql::is_any(&places),
        ago = sql::ago(age),
    );
    sql::write(tx, mark).await.map(drop)
}
