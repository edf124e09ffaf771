//! Reading stock, reservations and the ledger a page at a time, with no lock.

use crate::inventory::model::error::Error;
use crate::inventory::model::ids::{Item, LocationId, Place, ShopId};
use crate::inventory::model::listing::{LedgerEntry, Listing, Paging, cursor_of};
use crate::inventory::model::reservation::{Record, Reservation, State};
use crate::inventory::model::stock::Level;
use crate::inventory::tables::lists::{self, Window};
use crate::inventory::tables::sql::MAX_LIST;
use crate::inventory::tables::{counts, reservations};
use crate::tagging::Transaction;

/// A page of reservations ends after this many were looked at, however few of them it lists.
const MAX_SCANNED: usize = 10 * MAX_LIST;

pub(crate) async fn stock(
    tx: &mut Transaction<'_>,
    shop: ShopId,
    paging: &Paging,
) -> Result<Listing<Level>, Error> {
    let limit = paging.limit()?;
    let mut places = lists::places(tx, shop, paging.after_place(shop)?, limit + 1).await?;
    let next = (places.len() > limit).then(|| cursor_of(places[limit - 1]));
    places.truncate(limit);
    let counts = counts::at(tx, &places).await?;
    Ok(Listing {
        entries: counts.iter().map(|(at, it)| it.level(at.item, at.location)).collect(),
        next,
    })
}

pub(crate) async fn ledger(
    tx: &mut Transaction<'_>,
    item: Item,
    location: Option<LocationId>,
    paging: &Paging,
) -> Result<Listing<LedgerEntry>, Error> {
    let (limit, before) = (paging.limit()?, paging.after_position()?);
    let mut places = lists::places_of(tx, item).await?;
    places.retain(|place| location.is_none_or(|location| location == place.location));
    let rows = lists::ledger(tx, &places, Window { before, limit: limit + 1 }).await?;
    let next = (rows.len() > limit).then(|| rows[limit - 1].0.cursor());
    Ok(Listing { entries: rows.into_iter().take(limit).map(|(_, entry)| entry).collect(), next })
}

pub(crate) async fn reservations(
    tx: &mut Transaction<'_>,
    item: Item,
    state: State,
    paging: &Paging,
) -> Result<Listing<Reservation>, Error> {
    let (limit, mut before) = (paging.limit()?, paging.after_position()?);
    let places = lists::places_of(tx, item).await?;
    let is_listed =
        |it: &Record| it.state_now() == state && it.places().any(|at| Place::item(at) == item);
    let (mut entries, mut scanned) = (Vec::new(), 0);
    while scanned < MAX_SCANNED {
        let window = Window { before, limit: if scanned == 0 { limit + 1 } else { MAX_LIST } };
        let positions = lists::reservations(tx, &places, state, window).await?;
        if positions.is_empty() {
            return Ok(Listing { entries, next: None });
        }
        let ids = Vec::from_iter(positions.iter().map(|position| position.id));
        let mut records = reservations::read(&mut *tx, &ids).await?;
        for &position in &positions {
            // A ledger entry from before the reservation is that of a pruned one with its key.
            let record = records.remove(&position.id).filter(|it| it.created_at <= position.at);
            if let Some(record) = record.filter(is_listed) {
                if entries.len() == limit {
                    return Ok(Listing { entries, next: before.map(|it| it.cursor()) });
                }
                entries.push(record.view());
            }
            before = Some(position);
        }
        if positions.len() < window.limit {
            return Ok(Listing { entries, next: None });
        }
        scanned += positions.len();
    }
    Ok(Listing { entries, next: before.map(|it| it.cursor()) })
}
