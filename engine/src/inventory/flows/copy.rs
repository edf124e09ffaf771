//! Taking in reservations that another store decided. The invariant holds here as anywhere.

use std::sync::Arc;

use super::locked_stock::LockedStock;
use super::writes::Writes;
use crate::inventory::model::allocate::Units;
use crate::inventory::model::copy::Duplicate;
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::Record;
use crate::inventory::store::Store;
use crate::inventory::tables::sql::{self, Locked};
use crate::inventory::tables::{requests, reservations};
use crate::inventory::{Error, Refusal, tags};
use crate::tagging::Transaction;

pub(crate) enum Taken {
    /// The reservation as MySQL now has it.
    Done(Result<Record, Refusal>),
    /// No hold has its units, so stock must be locked first. This is one of the places.
    NeedsStock(Place),
}

pub(crate) async fn without_stock(
    store: Arc<Store>,
    copies: Vec<Arc<Duplicate>>,
) -> Result<Vec<Taken>, Error> {
    let tx = store.begin(tags::COPY).await?;
    apply(&store, tx, &copies, None).await
}

pub(crate) async fn with_stock(
    store: Arc<Store>,
    copies: Vec<Arc<Duplicate>>,
) -> Result<Vec<Taken>, Error> {
    let wanted = Units::used_by(copies.iter().map(|it| (it.record.shop, it.record.units_used())));
    let first = *wanted.0.keys().next().ok_or(Refusal::NotFound)?;
    let work = async {
        let mut tx = store.begin(tags::COPY).await?;
        let secured = LockedStock::lock(&mut tx, &wanted).await?;
        apply(&store, tx, &copies, Some(secured)).await
    };
    store.lock_queue.at(first, work).await
}

async fn apply(
    store: &Store,
    mut tx: Transaction<'_>,
    copies: &[Arc<Duplicate>],
    mut secured: Option<LockedStock>,
) -> Result<Vec<Taken>, Error> {
    let ids: Vec<_> = copies.iter().map(|copy| copy.record.key.id).collect();
    let mut records = reservations::lock(&mut tx, &ids, Locked::Wait).await?;
    let keys: Vec<_> = copies.iter().flat_map(|copy| &copy.cause).map(|(key, _)| key.id).collect();
    let used = requests::read(&mut tx, &keys).await?;
    let now = match records.values().next() {
        Some(record) => record.now,
        None => sql::clock(&mut tx).await?,
    };

    let mut writes = Writes::default();
    let take = |copy: &Arc<Duplicate>| {
        let (present, next) = (records.remove(&copy.record.key.id), copy.record.seen_at(now));
        let kept = match present {
            Some(present) if !next.is_ahead_of(Some(&present)) => present,
            present => {
                let lines = next.units_beyond(present.as_ref());
                if let Some(place) = lines.iter().find_map(|line| line.places(next.shop).next()) {
                    match secured.as_mut().map(|secured| secured.take(next.shop, &lines)) {
                        None => return Taken::NeedsStock(place),
                        Some(Err(refusal)) => return Taken::Done(Err(refusal)),
                        Some(Ok(_)) => {}
                    }
                }
                let cart = present.as_ref().map_or(&next.cart, |present| &present.cart).clone();
                let key = copy.cause.as_ref().map_or(&next.key, |(key, _)| key);
                writes.add(present, next.clone(), &key.text);
                Record { cart, ..next }
            }
        };
        let cause = copy.cause.iter().filter(|(key, _)| !used.contains_key(&key.id));
        writes.requests.extend(cause.map(|(key, request)| (key.id, request.clone())));
        Taken::Done(Ok(kept))
    };
    let taken: Vec<Taken> = copies.iter().map(take).collect();
    writes.send(&mut tx).await?;
    if let Some(secured) = &mut secured {
        secured.write(&mut tx).await?;
    }
    tx.commit().await?;

    if let Some(secured) = secured {
        secured.note_committed(store);
    }
    for taken in &taken {
        if let Taken::Done(Ok(record)) = taken {
            store.note_freed(record);
        }
    }
    Ok(taken)
}

/// Gives those of the keys that were not known. With `learn`, they are afterwards.
pub(crate) async fn requests(
    store: &Store,
    all: &Requests,
    learn: bool,
) -> Result<Vec<RowId>, Error> {
    let mut tx = store.begin(tags::RECONCILE).await?;
    let known = requests::read(&mut tx, &all.keys().copied().collect::<Vec<_>>()).await?;
    let mut unknown = all.clone();
    unknown.retain(|id, _| !known.contains_key(id));
    if learn {
        requests::insert(&mut tx, &unknown).await?;
    }
    tx.commit().await?;
    Ok(unknown.into_keys().collect())
}
