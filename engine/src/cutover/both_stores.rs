//! Both stores behind one interface, so that all else is the same in either direction.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::legacy::{Legacy, Overdraw};
use super::mode::Side;
use super::switch::Switch;
use super::write::Write;
use crate::inventory::database::Database;
use crate::inventory::flows::{Walk, copy};
use crate::inventory::model::copy::{Contents, Duplicate};
use crate::inventory::model::ids::{Item, Place, RowId};
use crate::inventory::model::request::{Request, Requests};
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::stock::Counts;
use crate::inventory::retry::retry;
use crate::inventory::tables::reservations::{self, Records};
use crate::inventory::tables::sql::MAX_LIST;
use crate::inventory::tables::{counts, cutover, ledger, requests};
use crate::inventory::{Error, tags};

#[derive(Clone)]
pub(super) struct BothStores {
    pub(super) legacy: Legacy,
    pub(super) mysql: Arc<Database>,
}

impl BothStores {
    /// For a buyer's request: the legacy store answers only if it may decide.
    pub(super) fn deciding_under(&self, switch: Switch) -> Self {
        Self { legacy: self.legacy.deciding_under(switch), mysql: Arc::clone(&self.mysql) }
    }

    pub(super) async fn write<W: Write>(&self, side: Side, write: &Arc<W>) -> Outcome<W::Done> {
        match side {
            Side::Legacy => retry(|| write.on_legacy(&self.legacy)).await,
            Side::MySql => Arc::clone(write).on_mysql(&self.mysql).await,
        }
    }

    /// Gives the reservation as the store has it afterwards. MySQL refuses one that it has no units
    /// for, whatever `overdraw` says.
    pub(super) async fn take_copy(
        &self,
        side: Side,
        copy: Duplicate,
        overdraw: Overdraw,
    ) -> Result<Record, Error> {
        match side {
            Side::Legacy => self.legacy.take_copy(&copy, overdraw).await,
            Side::MySql => self.mysql.take_copy(&Arc::new(copy)).await,
        }
    }

    /// Gives those of the keys that the store did not know. With `learn`, it does afterwards.
    pub(super) async fn unknown_requests(
        &self,
        side: Side,
        requests: &Requests,
        learn: bool,
    ) -> Result<Vec<RowId>, Error> {
        match side {
            Side::Legacy => self.legacy.unknown_requests(requests, learn).await,
            Side::MySql => retry(|| copy::requests(&self.mysql.store, requests, learn)).await,
        }
    }

    /// The key of a change in stock, if the store made that change less than `age` ago. A store
    /// that was only told the key has none.
    pub(super) async fn key_of_change(
        &self,
        side: Side,
        (id, request): (RowId, &Request),
        age: Duration,
    ) -> Result<Option<String>, Error> {
        let Some(place) = request.place() else { return Ok(None) };
        let pool = self.mysql.store.pool(tags::RECONCILE);
        match side {
            Side::Legacy => retry(|| self.legacy.key_of_change(id, age)).await,
            Side::MySql => retry(|| cutover::key_of_change(&pool, place, id, age)).await,
        }
    }

    pub(super) async fn records(&self, side: Side, ids: &[RowId]) -> Result<Records, Error> {
        let mut records = Records::new();
        for ids in ids.chunks(MAX_LIST) {
            records.extend(match side {
                Side::Legacy => retry(|| self.legacy.records(ids)).await?,
                Side::MySql => self.mysql.records(tags::RECONCILE, ids).await?,
            });
        }
        Ok(records)
    }

    /// Each item is read at one moment, and never from a replica.
    pub(super) async fn counts(&self, side: Side, items: &[Item]) -> Result<Counts, Error> {
        let (pool, mut all) = (self.mysql.store.pool(tags::RECONCILE), Counts::new());
        for items in items.chunks(MAX_LIST) {
            all.extend(match side {
                Side::Legacy => retry(|| self.legacy.counts(items)).await?,
                Side::MySql => {
                    retry(|| async { Ok(counts::of_items(&pool, items, &[]).await?) }).await?
                }
            });
        }
        // The legacy store cannot keep committed units off sale, so to it they are gone.
        for count in all.values_mut() {
            (count.on_hand, count.committed) = (count.unsold(), 0);
        }
        Ok(all)
    }

    /// A name for the last change in each place's stock. One older than `age` may be left out.
    pub(super) async fn last_changes(
        &self,
        side: Side,
        places: &[Place],
        age: Duration,
    ) -> Result<BTreeMap<Place, String>, Error> {
        let (pool, mut all) = (self.mysql.store.pool(tags::RECONCILE), BTreeMap::new());
        for places in places.chunks(MAX_LIST) {
            all.extend(match side {
                Side::Legacy => retry(|| self.legacy.last_changes(places)).await?,
                Side::MySql => {
                    retry(|| async { Ok(ledger::last_changes(&pool, places, age).await?) }).await?
                }
            });
        }
        Ok(all)
    }

    /// All that is in the store from start to end, and some of what comes and goes meanwhile.
    /// Keys that are older than `max_age` may be left out.
    pub(super) fn contents(
        &self,
        side: Side,
        max_age: Duration,
    ) -> BoxStream<'_, Result<Contents, Error>> {
        if side == Side::Legacy {
            return self.legacy.contents();
        }
        let pool = self.mysql.store.pool(tags::RECONCILE);
        let after = |last: Option<&RowId>| last?.0.checked_add(1).map(RowId);
        let pages = try_stream! {
            let mut next = Some(RowId(0));
            while let Some(from) = next {
                let records = reservations::page(&pool, from).await?;
                next = after(records.keys().next_back());
                yield Contents { records, ..Contents::default() };
            }
            let mut next = Some(RowId(0));
            while let Some(from) = next {
                let requests = requests::page(&pool, from, max_age).await?;
                next = after(requests.keys().next_back());
                yield Contents { requests, ..Contents::default() };
            }
            let mut walk = Walk::default();
            while let Some(places) = walk.next(&pool).await? {
                let items = places.into_iter().map(Place::item).collect();
                yield Contents { items, ..Contents::default() };
            }
        };
        pages.boxed()
    }
}
