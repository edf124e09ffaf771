//! `reservation_ledger`: every change in stock on hand.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use sqlx::{Error, Row};

use super::sql::{self, MAX_LIST, PLACE, Reader};
use super::values;
use crate::inventory::model::copy::REPAIR;
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::listing::Reason;
use crate::tagging::{Pool, Transaction};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) place: Place,
    pub(crate) at: Timestamp,
    pub(crate) source: RowId,
    /// The change in the units that are on hand and not committed.
    pub(crate) delta: i64,
    pub(crate) committed: i64,
}

/// An entry to append.
#[derive(Clone, Debug)]
pub(crate) struct NewEntry {
    pub(crate) entry: Entry,
    pub(crate) reason: Reason,
    /// Of the request.
    pub(crate) key: String,
}

fn name(reason: Reason) -> &'static str {
    match reason {
        Reason::Set => "set",
        Reason::Adjust => "adjust",
        Reason::Claim => "claim",
        Reason::Ship => "ship",
        Reason::Cancel => "cancel",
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

/// Sets and adjustments have the stock row's lock, and change its balance themselves. The other
/// entries are left to be folded.
pub(crate) async fn append(tx: &mut Transaction<'_>, entries: &[NewEntry]) -> Result<(), Error> {
    let into = format!(
        "reservation_ledger ({PLACE}, recorded_at, source_id, reason, request_key, delta, \
         committed, folded)"
    );
    for chunk in entries.chunks(MAX_LIST) {
        let rows = chunk.iter().map(|NewEntry { entry, reason, key }| {
            let Entry { place, at, source, delta, committed } = *entry;
            let (place, at, source) = (values::place(place), values::time(at), values::id(source));
            let folded = u8::from(matches!(reason, Reason::Set | Reason::Adjust));
            let (reason, key) = (name(*reason), values::text(key));
            format!("{place}, {at}, {source}, '{reason}', {key}, {delta}, {committed}, {folded}")
        });
        sql::insert(tx, &into, rows).await?;
    }
    Ok(())
}

/// Those of the places where a sale took units off the shelf after the last set or adjustment.
/// A cut-over's repair is neither.
pub(crate) async fn sold_since_counted(
    tx: &mut Transaction<'_>,
    places: &[Place],
) -> Result<BTreeSet<Place>, Error> {
    let mut sold = BTreeSet::new();
    for places in places.chunks(MAX_LIST) {
        let select = format!(
            "SELECT {PLACE} FROM reservation_stock AS s WHERE {} AND (\
             SELECT l.reason IN ('claim', 'ship') FROM reservation_ledger AS l \
             FORCE INDEX (PRIMARY) WHERE {} AND l.reason <> 'cancel' AND l.committed <= 0 \
             AND NOT (l.reason = 'adjust' AND l.request_key LIKE '{REPAIR}{}') \
             ORDER BY l.shop_id DESC, l.inventory_item_id DESC, l.inventory_group_id DESC, \
             l.recorded_at DESC LIMIT 1)",
            sql::is_any(places),
            sql::same_place("l"),
            "_".repeat(32),
        );
        for row in sql::rows(tx, select).await? {
            sold.insert(sql::place(&row)?);
        }
    }
    Ok(sold)
}

/// When each place's stock was last set or adjusted, if that was less than `age` ago.
pub(crate) async fn last_changes(
    pool: &Pool,
    places: &[Place],
    age: Duration,
) -> Result<BTreeMap<Place, String>, Error> {
    let select = format!(
        "SELECT {PLACE}, MAX(recorded_at) FROM reservation_ledger FORCE INDEX (PRIMARY) \
         WHERE {} AND recorded_at > {} AND reason IN ('set', 'adjust') GROUP BY {PLACE}",
        sql::is_any(places),
        sql::ago(age),
    );
    let read = |row| Ok((sql::place(row)?, row.try_get_unchecked(3)?));
    sql::read(pool, select).await?.iter().map(read).collect()
}

/// Some places with entries or deltas to fold.
pub(crate) async fn unfolded_places(pool: &Pool, limit: usize) -> Result<Vec<Place>, Error> {
    let select = format!(
        "(SELECT DISTINCT {PLACE} FROM {} LIMIT {limit}) \
         UNION (SELECT DISTINCT {PLACE} FROM reservation_deltas LIMIT {limit})",
        Due::ToFold.source(),
    );
    sql::read(pool, select).await?.iter().map(sql::place).collect()
}

/// Some of the entries that are due at these places, with no lock.
pub(crate) async fn due(
    from: impl Reader,
    due: Due,
    places: &[Place],
) -> Result<Vec<Entry>, Error> {
    // A fold does not need it, and reads only the index.
    let committed = if matches!(due, Due::ToFold) { "0" } else { "committed" };
    let select = format!(
        "SELECT {PLACE}, {}, source_id, delta, {committed} FROM {} AND {} LIMIT {MAX_LIST}",
        sql::micros("recorded_at"),
        due.source(),
        sql::is_any(places),
    );
    let read = |row| {
        let (at, source, delta) = (sql::time(row, 3)?, sql::id(row, 4)?, sql::number(row, 5)?);
        Ok(Entry { place: sql::place(row)?, at, source, delta, committed: sql::number(row, 6)? })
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
    if entries.is_empty() {
        return Ok(());
    }
    let key = |it: &Entry| {
        let start = format!("{}, TIMESTAMP{}", values::place(it.place), values::time(it.at));
        (start, values::id(it.source))
    };
    let keys = Vec::from_iter(entries.iter().map(key));
    let these = sql::is_any_key(&format!("{PLACE}, recorded_at"), "source_id", &keys);
    let hint = "/*+ INDEX(reservation_ledger PRIMARY) */";
    let Due::ToPrune { age } = due else {
        let update = format!("UPDATE {hint} reservation_ledger SET folded = TRUE WHERE {these}");
        return tx.queue(update).await;
    };
    tx.queue(format!("DELETE {hint} FROM reservation_ledger WHERE {these}")).await?;
    let mut places: Vec<Place> = entries.iter().map(|entry| entry.place).collect();
    places.dedup();
    let mark = format!(
        "UPDATE /*+ INDEX(reservation_stock PRIMARY) */ reservation_stock \
         SET pruned_until = GREATEST(COALESCE(pruned_until, {ago}), {ago}) WHERE {}",
        sql::is_any(&places),
        ago = sql::ago(age),
    );
    tx.queue(mark).await
}
