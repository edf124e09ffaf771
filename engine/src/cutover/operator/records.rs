//! A reconcile's first half: reservations and request keys. Copies of them are safe at any time.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::reconcile::Run;
use crate::cutover::legacy::Overdraw;
use crate::cutover::mode::Side;
use crate::inventory::model::allocate::Units;
use crate::inventory::model::copy::{Contents, Duplicate, is_repair};
use crate::inventory::model::ids::{Item, Place, RowId};
use crate::inventory::model::key::Key;
use crate::inventory::model::request::{Requests, Restock};
use crate::inventory::model::reservation::Record;
use crate::inventory::tables::sql::MAX_LIST;
use crate::inventory::{Error, State};

/// How many suspects share one wait for the processes to catch up.
const LOT: usize = 5000;
const AT_ONCE: usize = 128;

/// A reservation that a store lacks, with the older version that it has.
type Lacking = (Record, Option<Record>);

/// What one store has and the other lacked at first sight.
#[derive(Default)]
struct Suspects {
    records: Vec<Record>,
    keys: Requests,
}

impl Run<'_> {
    pub(super) async fn compare_records(&mut self) -> Result<(), Error> {
        // Near its end, one store may have pruned what the other still has. A claim that went back
        // to the authority then would be deducted twice, hence the wider margin.
        let retention = self.stores.legacy.retention;
        self.send_to_follower(retention - retention / 10).await?;
        self.send_to_authority(retention / 2).await
    }

    async fn send_to_follower(&mut self, max_age: Duration) -> Result<(), Error> {
        let (stores, mut suspects) = (self.stores.clone(), Suspects::default());
        let mut pages = stores.contents(self.authority, max_age);
        self.report.reservations = 0;
        loop {
            let page = pages.try_next().await?;
            let is_last = page.is_none();
            let page = page.unwrap_or_default();
            self.report.reservations +=
                self.sift(page, self.follower, max_age, &mut suspects).await?;
            if is_last || suspects.records.len() + suspects.keys.len() >= LOT {
                let (lacking, keys) =
                    self.confirm(self.follower, std::mem::take(&mut suspects)).await?;
                self.forward(lacking).await?;
                self.teach(self.follower, keys).await?;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// The follower decided these while it was the authority, and their copies never arrived.
    async fn send_to_authority(&mut self, max_age: Duration) -> Result<(), Error> {
        let (stores, to, mut suspects) = (self.stores.clone(), self.authority, Suspects::default());
        let mut pages = stores.contents(self.follower, max_age);
        while let Some(page) = pages.try_next().await? {
            self.sift(page, to, max_age, &mut suspects).await?;
        }
        let (mut lacking, mut keys) = self.confirm(to, suspects).await?;

        let mut changes = Vec::new();
        for (&id, request) in &keys {
            let key = stores.key_of_change(self.follower, (id, request), max_age).await?;
            // A repair only made the follower's figure the authority's.
            let key = key.filter(|key| !is_repair(key));
            changes.extend(key.and_then(|key| Restock::copy_of(Key { id, text: key }, request)));
        }
        // What adds or frees units goes before what takes them.
        let (deliveries, cuts): (Vec<_>, Vec<_>) = changes.into_iter().partition(|it| it.1 >= 0);
        lacking.sort_by_key(|(record, _)| {
            (!record.units_used().is_empty(), record.state == State::Held)
        });
        let (lost_any, problems) = (!lacking.is_empty(), self.report.problem_count);
        for change in deliveries {
            self.change_back(change).await?;
        }
        for (record, _) in lacking {
            self.reservation_back(record).await?;
        }
        for change in cuts {
            self.change_back(change).await?;
        }
        // The keys of the claims and releases. With none lost, they are ones that the authority pruned.
        keys.retain(|_, request| request.place().is_none());
        if lost_any && self.report.problem_count == problems {
            self.teach(to, keys).await?;
        }
        Ok(())
    }

    /// Adds what `to` lacks of a page to the suspects, and gives how many reservations it compared.
    async fn sift(
        &mut self,
        mut page: Contents,
        to: Side,
        max_age: Duration,
        suspects: &mut Suspects,
    ) -> Result<u64, Error> {
        self.items.extend(page.items);
        let is_young = |it: &Record| {
            it.now.duration_since(it.expires_at).as_secs_f64() < max_age.as_secs_f64()
        };
        let young: Vec<Record> = page.records.into_values().filter(is_young).collect();
        let compared = young.len() as u64;
        suspects.records.extend(self.lacking(to, young).await?.into_iter().map(|it| it.0));
        let unknown = self.unknown(to, &page.requests, false).await?;
        suspects.keys.extend(unknown.iter().filter_map(|id| page.requests.remove_entry(id)));
        Ok(compared)
    }

    async fn lacking(&self, side: Side, records: Vec<Record>) -> Result<Vec<Lacking>, Error> {
        let ids: Vec<RowId> = records.iter().map(|record| record.key.id).collect();
        let mut theirs = self.stores.records(side, &ids).await?;
        let pairs = records.into_iter().map(|record| {
            let present = theirs.remove(&record.key.id);
            (record, present)
        });
        let takes_revisions = side == Side::Legacy && side == self.follower;
        let is_lacking = |(record, present): &Lacking| {
            record.is_ahead_of(present.as_ref())
                || takes_revisions && present.as_ref().is_some_and(|it| record.revises(it))
        };
        Ok(pairs.filter(is_lacking).collect())
    }

    /// Gives those of the keys that the store did not know. With `learn`, it does afterwards.
    async fn unknown(&self, side: Side, keys: &Requests, learn: bool) -> Result<Vec<RowId>, Error> {
        let mut unknown = Vec::new();
        for keys in Vec::from_iter(keys).chunks(MAX_LIST) {
            let keys = keys.iter().map(|&(&id, request)| (id, request.clone())).collect();
            unknown.extend(self.stores.unknown_requests(side, &keys, learn).await?);
        }
        Ok(unknown)
    }

    /// Drops the suspects whose copy was still in flight.
    async fn confirm(
        &self,
        to: Side,
        suspects: Suspects,
    ) -> Result<(Vec<Lacking>, Requests), Error> {
        let Suspects { records, mut keys } = suspects;
        if !records.is_empty() || !keys.is_empty() {
            self.operator.caught_up(self.switch).await?;
            self.check_mode().await?;
        }
        let unknown = self.unknown(to, &keys, false).await?;
        let keys = unknown.iter().filter_map(|id| keys.remove_entry(id)).collect();
        Ok((self.lacking(to, records).await?, keys))
    }

    /// Gives a store keys, so that it answers their retries as the other would.
    async fn teach(&mut self, to: Side, keys: Requests) -> Result<(), Error> {
        for id in self.unknown(to, &keys, self.repair).await? {
            self.report.found("key", format_args!("{to} does not know request {}", id.hex()));
        }
        Ok(())
    }

    async fn forward(&mut self, lacking: Vec<Lacking>) -> Result<(), Error> {
        let (stores, to) = (self.stores.clone(), self.follower);
        if self.repair && to == Side::MySql {
            self.lend(&lacking).await?;
        }
        let (stores, repair) = (&stores, self.repair);
        let copies = lacking.into_iter().map(|(record, present)| async move {
            let mut result = Ok(());
            if repair {
                let copy = Duplicate::of(record.clone());
                result = stores.take_copy(to, copy, Overdraw::Allowed).await.map(drop);
            }
            (record.name(), present, result)
        });
        let mut copies = stream::iter(copies.collect::<Vec<_>>()).buffer_unordered(AT_ONCE);
        while let Some((name, present, result)) = copies.next().await {
            match (result, present) {
                (Ok(()), None) => {
                    self.report.found("missing", format_args!("{name} is not in {to}"))
                }
                (Ok(()), Some(_)) => {
                    self.report.found("state", format_args!("{name} is older in {to}"))
                }
                (Err(Error::Refused(why)), _) => {
                    self.report.left(format_args!("{name}, on {to}: {why}"))
                }
                (Err(error), _) => return Err(error),
            }
        }
        Ok(())
    }

    /// MySQL takes no claim without units to claim, and a new follower has none. Comparing the
    /// levels takes back whatever was too much.
    async fn lend(&mut self, lacking: &[Lacking]) -> Result<(), Error> {
        let lines =
            lacking.iter().map(|(it, present)| (it.shop, it.units_beyond(present.as_ref())));
        let needed = Units::used_by(lines);
        let items: Vec<Item> = needed.places().into_iter().map(Place::item).collect();
        let counts = self.stores.counts(self.follower, &items).await?;
        for (&place, &units) in &needed.0 {
            let level =
                counts.get(&place).copied().unwrap_or_default().level(place.item, place.location);
            if units > level.available {
                // All of them, since buyers' copies are taking from what is there.
                self.adjust(place, (units + level.shortfall) as i64).await?;
            }
        }
        Ok(())
    }

    /// The change and its key go in one write, so it takes effect once.
    async fn change_back(&mut self, (change, delta): (Restock, i64)) -> Result<(), Error> {
        let name = format!("{}, change {:?} by {delta}", change.place().name(), change.key.text);
        let (to, mut result) = (self.authority, Ok(()));
        if self.repair {
            result = self.stores.write(to, &Arc::new(change)).await.map(drop);
        }
        match result {
            Ok(()) => self.report.found("lost", format_args!("{name} did not reach {to}")),
            Err(Error::Refused(why)) => self.report.left(format_args!(
                "oversold: {name} did not reach {to}, which has sold its units ({why}): add them"
            )),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn reservation_back(&mut self, record: Record) -> Result<(), Error> {
        let (stores, name, to) = (&self.stores, record.name(), self.authority);
        let mut result = Ok(());
        if self.repair {
            result = stores
                .take_copy(to, Duplicate::of(record.clone()), Overdraw::Refused)
                .await
                .map(drop);
        }
        match result {
            Ok(()) => self.report.found("lost", format_args!("{name} did not reach {to}")),
            Err(Error::Refused(_)) if record.state == State::Held => {
                let revoked = Record { state: State::Revoked, ..record };
                for side in [to, self.follower] {
                    stores
                        .take_copy(side, Duplicate::of(revoked.clone()), Overdraw::Refused)
                        .await?;
                }
                self.report.found(
                    "revoked",
                    format_args!("{name} did not reach {to}, which has sold its units"),
                );
            }
            Err(Error::Refused(why)) => self.report.left(format_args!(
                "oversold: {name} did not reach {to}, which has no units for it ({why}): add them"
            )),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
