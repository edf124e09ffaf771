//! A reconcile's first half: reservations and request keys. Copies of them are safe at any time.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::super::legacy::Taking;
use super::super::switch::Side;
use super::reconcile::Run;
use crate::inventory::model::allocate::Units;
use crate::inventory::model::copy::Duplicate;
use crate::inventory::model::ids::{Item, Place, RowId};
use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::Record;
use crate::inventory::tables::sql::MAX_LIST;
use crate::inventory::{Error, State};

/// How many suspects share one wait for the processes to catch up.
const LOT: usize = 5000;
const AT_ONCE: usize = 128;

/// A reservation that a store lacks, with the older version that it has.
type Lacking = (Record, Option<Record>);

impl Run<'_> {
    pub(super) async fn compare_records(&mut self) -> Result<(), Error> {
        // Near its end, one store may have pruned what the other still has. A claim that went back
        // to the authority then would be deducted twice, hence the wider margin.
        let retention = self.stores.legacy.retention;
        self.report.reservations = self.send(self.authority, retention - retention / 10).await?;
        self.send(self.follower, retention / 2).await.map(drop)
    }

    /// Gives the other store what only `from` has, and gives how many reservations it compared.
    async fn send(&mut self, from: Side, max_age: Duration) -> Result<u64, Error> {
        let (stores, to) = (self.stores.clone(), from.other());
        let (mut records, mut keys, mut compared) = (Vec::new(), Requests::new(), 0);
        let mut pages = stores.contents(from, max_age);
        while let Some(mut page) = pages.try_next().await? {
            self.items.extend(page.items);
            let is_young = |it: &Record| {
                it.now.duration_since(it.expires_at).as_secs_f64() < max_age.as_secs_f64()
            };
            let young: Vec<Record> = page.records.into_values().filter(is_young).collect();
            compared += young.len() as u64;
            records.extend(self.lacking(to, young).await?.into_iter().map(|(record, _)| record));
            if from == self.authority && !page.requests.is_empty() {
                let unknown = stores.unknown_requests(to, &page.requests, false).await?;
                keys.extend(unknown.iter().filter_map(|id| page.requests.remove_entry(id)));
            }
            if records.len() + keys.len() >= LOT {
                self.confirm(to, std::mem::take(&mut records), std::mem::take(&mut keys)).await?;
            }
        }
        self.confirm(to, records, keys).await?;
        Ok(compared)
    }

    async fn lacking(&self, side: Side, records: Vec<Record>) -> Result<Vec<Lacking>, Error> {
        let ids: Vec<RowId> = records.iter().map(|record| record.key.id).collect();
        let mut theirs = self.stores.records(side, &ids).await?;
        let pairs = records.into_iter().map(|record| {
            let present = theirs.remove(&record.key.id);
            (record, present)
        });
        Ok(pairs.filter(|(record, present)| record.is_ahead_of(present.as_ref())).collect())
    }

    /// What was only on its way is no difference.
    async fn confirm(
        &mut self,
        to: Side,
        records: Vec<Record>,
        keys: Requests,
    ) -> Result<(), Error> {
        if records.is_empty() && keys.is_empty() {
            return Ok(());
        }
        self.operator.caught_up(self.switch).await?;
        self.check_mode().await?;
        let lacking = self.lacking(to, records).await?;
        if to == self.follower {
            self.forward(lacking).await?;
        } else {
            for (record, _) in lacking {
                self.back(record).await?;
            }
        }
        for keys in Vec::from_iter(keys).chunks(MAX_LIST) {
            let keys: Requests = keys.iter().cloned().collect();
            for id in self.stores.unknown_requests(to, &keys, self.repair).await? {
                self.report.found("key", format_args!("{to} does not know request {}", id.hex()));
            }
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
                result = stores.take_copy(to, copy, Taking::Always).await.map(drop);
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
        let available = Units::available_in(&self.stores.counts(self.follower, &items).await?);
        for (&place, &units) in &needed.0 {
            if units > available.at(place) {
                // All of them, since buyers' copies are taking from what is there.
                self.adjust(place, units as i64).await?;
            }
        }
        Ok(())
    }

    /// The follower decided this while it was the authority, and the copy never arrived.
    async fn back(&mut self, record: Record) -> Result<(), Error> {
        let (stores, name, to) = (&self.stores, record.name(), self.authority);
        // A store that has lost its data is given its stock afresh, less what was sold.
        let taking = if self.has_history { Taking::IfItFits } else { Taking::AsHistory };
        let mut result = Ok(());
        if self.repair {
            result = stores.take_copy(to, Duplicate::of(record.clone()), taking).await.map(drop);
        }
        match result {
            Ok(()) => self.report.found("lost", format_args!("{name} did not reach {to}")),
            Err(Error::Refused(_)) if record.state == State::Held && self.has_history => {
                let revoked = Record { state: State::Revoked, ..record };
                for side in [to, self.follower] {
                    stores.take_copy(side, Duplicate::of(revoked.clone()), taking).await?;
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
