//! `reservation_deltas`: changes to a stock row's totals, by transactions that do not lock it.

use std::collections::BTreeMap;

use sqlx::Error;

use super::sql::{self, MAX_LIST, PLACE};
use super::values;
use crate::inventory::model::ids::{Place, RowId};
use crate::tagging::Transaction;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Delta {
    /// Units that left a hold or a sale, and are neither pooled nor held now.
    pub(crate) returned: i64,
    pub(crate) committed: i64,
}

/// Adds a row for each delta that changes anything. A whole claim has none.
pub(crate) async fn append(
    tx: &mut Transaction<'_>,
    deltas: &BTreeMap<Place, Delta>,
) -> Result<(), Error> {
    let id = RowId(fastrand::u128(..));
    let rows = deltas.iter().filter(|(_, delta)| **delta != Delta::default());
    let rows = rows.map(|(&place, Delta { returned, committed })| {
        format!("{}, {}, {returned}, {committed}", values::place(place), values::id(id))
    });
    sql::insert(tx, &format!("reservation_deltas ({PLACE}, id, returned, committed)"), rows).await
}

/// Deletes some rows of places whose stock rows this transaction has locked, and gives them.
pub(crate) async fn take(
    tx: &mut Transaction<'_>,
    places: &[Place],
) -> Result<Vec<(Place, Delta)>, Error> {
    let select = format!(
        "SELECT {PLACE}, id, returned, committed FROM reservation_deltas WHERE {} LIMIT {MAX_LIST}",
        sql::is_any(places),
    );
    let (mut keys, mut deltas) = (Vec::new(), Vec::new());
    for row in sql::rows(tx, select).await? {
        let place = sql::place(&row)?;
        keys.push((values::place(place).to_string(), values::id(sql::id(&row, 3)?)));
        let (returned, committed) = (sql::number(&row, 4)?, sql::number(&row, 5)?);
        deltas.push((place, Delta { returned, committed }));
    }
    if !keys.is_empty() {
        let delete = format!(
            "DELETE /*+ INDEX(reservation_deltas PRIMARY) */ FROM reservation_deltas WHERE {}",
            sql::is_any_key(PLACE, "id", &keys),
        );
        tx.queue(delete).await?;
    }
    Ok(deltas)
}
