//! `reservation_units`: the pool, with one row for each unit.
//!
//! A read of one pool is a plain SELECT, with no union, subquery or aggregate. Only then does MySQL
//! take FORCE INDEX without an estimate. With one, it scans the whole index whenever that pool is all
//! of the table, and so passes over every deleted row that awaits purge.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;

use sqlx::Error;

use super::sql::{self, Locked, MAX_LIST, PLACE, Select, number};
use super::values;
use crate::inventory::model::ids::Place;
use crate::tagging::Transaction;

/// Unit ids at each place, in rising order.
pub(crate) type Ids = BTreeMap<Place, Vec<i64>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Wanted {
    pub(crate) place: Place,
    /// Only for a read that skips locked rows. It makes the scan a range, and a range locks the
    /// row after its end, which is another pool's.
    pub(crate) from_id: Option<i64>,
    pub(crate) units: u64,
}

/// Locks the units of whole carts in one statement. At least one pool must be wanted.
pub(crate) fn lock(wanted: &[Wanted], locked: Locked) -> Select<'_, Ids> {
    Select::new(select(wanted, locked), |rows| {
        let mut ids = Ids::new();
        for row in rows {
            let pool = wanted.get(number::<usize>(&row, 0)?).ok_or(Error::RowNotFound)?;
            ids.entry(pool.place).or_default().push(number(&row, 1)?);
        }
        ids.values_mut().for_each(|ids| ids.sort_unstable());
        Ok(ids)
    })
}

/// Each branch has its own locking clause: one at the end would lock only the last.
fn select(wanted: &[Wanted], locked: Locked) -> String {
    let clause = locked.clause();
    let (mut pools, mut shared) = (Vec::new(), BTreeMap::<u64, Vec<String>>::new());
    for (index, Wanted { place, from_id, units }) in wanted.iter().enumerate() {
        // Waiting must go in the order of the places.
        if from_id.is_none() && locked == Locked::Skip {
            shared
                .entry(*units)
                .or_default()
                .push(format!("ROW({index}, {})", values::place(*place)));
            continue;
        }
        let cursor = from_id.map(|id| format!(" AND id >= {id}")).unwrap_or_default();
        pools.push(format!(
            "(SELECT {index}, id FROM reservation_units FORCE INDEX (PRIMARY) \
             WHERE {}{cursor} ORDER BY {PLACE}, id LIMIT {units} {clause})",
            sql::is(*place),
        ));
    }
    // With no ORDER BY, since a sort would lock the whole pool.
    pools.extend(shared.into_iter().map(|(units, places)| {
        format!(
            "(SELECT s.n, pool.id FROM (VALUES {}) AS s (n, {PLACE}), LATERAL (\
             SELECT id FROM reservation_units AS u FORCE INDEX (PRIMARY) \
             WHERE {} LIMIT {units} {clause}) AS pool)",
            sql::list(places),
            sql::same_place("u"),
        )
    }));
    sql::join(pools, " UNION ALL ")
}

/// Deletes units that this transaction has locked.
pub(crate) async fn delete(tx: &mut Transaction<'_>, ids: &Ids) -> Result<(), Error> {
    let keys = ids
        .iter()
        .flat_map(|(place, ids)| iter::repeat(values::place(*place).to_string()).zip(ids));
    for chunk in Vec::from_iter(keys).chunks(MAX_LIST) {
        let delete = format!(
            "DELETE /*+ INDEX(reservation_units PRIMARY) */ FROM reservation_units WHERE {}",
            sql::is_any_key(PLACE, "id", chunk),
        );
        tx.queue(delete).await?;
    }
    Ok(())
}

pub(crate) async fn insert(
    tx: &mut Transaction<'_>,
    place: Place,
    ids: Range<i64>,
) -> Result<(), Error> {
    let (into, place) =
        (format!("reservation_units ({PLACE}, id)"), values::place(place).to_string());
    sql::insert(tx, &into, ids.map(|id| format!("{place}, {id}"))).await
}

/// How many units the pool has, and its lowest id if it has any.
pub(crate) async fn extent(
    tx: &mut Transaction<'_>,
    place: Place,
    first_id: i64,
) -> Result<(i64, Option<i64>), Error> {
    let select = format!(
        "SELECT id FROM reservation_units FORCE INDEX (PRIMARY) WHERE {} AND id >= {first_id}",
        sql::is(place),
    );
    let rows = sql::rows(tx, select).await?;
    let ids: Vec<i64> = rows.iter().map(|row| number(row, 0)).collect::<Result<_, _>>()?;
    Ok((ids.len() as i64, ids.into_iter().min()))
}
