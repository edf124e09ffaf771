//! Setting and adjusting a legacy store's stock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::draft::{Draft, later};
use super::format::{self, REQUEST, RESERVATION};
use super::{Legacy, MAX_LOOKS, kept_changing};
use crate::cutover::legacy_store::{Hold, failed};
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::request::{Restock, Restocked};
use crate::inventory::model::reservation::{Answer, Outcome, Record};
use crate::inventory::model::stock::{Amount, choose_victims, unsigned};
use crate::inventory::tables::sql::MAX_LIST;
use crate::inventory::{Error, Refusal, State};

/// Should the process die in the middle of a forced cut, its units are for sale again after this.
const SET_ASIDE_FOR: Duration = Duration::from_secs(10);

impl Legacy {
    pub(crate) async fn restock(&self, restock: &Restock) -> Outcome<Restocked> {
        let (place, id) = (restock.place(), restock.key.id);
        let names = vec![REQUEST.name(id), format::last_change(place)];
        // A forced cut first holds the units that it cuts, or buyers could outrun it for ever.
        let mut aside: Option<Hold> = None;
        for _ in 0..MAX_LOOKS {
            let mut draft = Draft::read(self, names.clone(), &[place.item()]).await?;
            if let Some(earlier) = draft.request(id)? {
                return restock.replayed(earlier);
            }
            aside.take_if(|hold| hold.expires_at <= draft.now);
            let mut count = draft.counts.get(&place).copied().unwrap_or_default();
            count.held -= aside.as_ref().map_or(0, |hold| hold.quantity);
            let delta = match restock.change.amount {
                Amount::Adjust(delta) if restock.is_copy() => delta,
                _ => restock.change.target(count.on_hand)? - count.on_hand,
            };
            count.on_hand += delta;

            let mut ended = Vec::new();
            if delta < 0 && count.held > count.on_hand && !restock.is_copy() {
                if !restock.change.force {
                    return Err(Refusal::BelowHeld { held: unsigned(count.held) }.into());
                }
                if aside.is_none() {
                    let (name, expires_at) = (REQUEST.name(id), later(draft.now, SET_ASIDE_FOR));
                    let hold = aside.insert(Hold { name, quantity: -delta, expires_at });
                    draft.counter(place).hold.push(hold.clone());
                    draft.commit(true).await?;
                    continue;
                }
                let here = |record: &Record| {
                    record
                        .units()
                        .filter(|(at, _)| *at == place)
                        .map(|(_, units)| units)
                        .sum::<u64>()
                };
                let holds = self.newest_first(&mut draft, place).await?;
                let oldest_first = holds.iter().rev().map(|record| (record, here(record)));
                for record in choose_victims(oldest_first, unsigned(count.on_hand)) {
                    count.held -= here(record) as i64;
                    let revoked = Record { state: State::Revoked, ..record.clone() };
                    draft.put_reservation(Some(record), &revoked);
                    ended.push(revoked);
                }
                // Claims took the rest since the look.
                if count.held > count.on_hand {
                    continue;
                }
            }

            // A claim since the look takes from on hand and held alike, and comes after this.
            let value = Restocked::new(place, count, delta, ended);
            draft.counter(place).delta += delta;
            draft.counter(place).release.extend(aside.clone());
            draft.put(format::last_change(place), id.hex(), None);
            draft.put_applied(&restock.key, &restock.request(&value));
            if draft.commit(restock.is_copy()).await? {
                return Ok(Answer { value, replayed: false });
            }
        }
        Err(kept_changing())
    }

    /// The key of a change that this store made less than `age` ago.
    pub(crate) async fn key_of_change(
        &self,
        id: RowId,
        age: Duration,
    ) -> Result<Option<String>, Error> {
        let draft = Draft::read(self, vec![REQUEST.name(id)], &[]).await?;
        Ok(draft.applied(id)?.filter(|it| later(it.at, age) > draft.now).map(|it| it.key))
    }

    /// A name for the last change in each place's stock.
    pub(crate) async fn last_changes(
        &self,
        places: &[Place],
    ) -> Result<BTreeMap<Place, String>, Error> {
        let names: Vec<String> = places.iter().copied().map(format::last_change).collect();
        let found = self.store.read(&names, &[]).await.map_err(failed)?.records;
        Ok(places.iter().zip(found).filter_map(|(&place, id)| Some((place, id?))).collect())
    }

    async fn newest_first(&self, draft: &mut Draft<'_>, at: Place) -> Result<Vec<Record>, Error> {
        let names = self.store.holds(at.shop, at.item, at.location).await.map_err(failed)?;
        let ids: Vec<RowId> = names.iter().filter_map(|name| RESERVATION.id(name)).collect();
        let mut held = Vec::new();
        for ids in ids.chunks(MAX_LIST) {
            draft.read_too(ids.iter().map(|&id| RESERVATION.name(id)).collect()).await?;
            for &id in ids {
                held.extend(draft.reservation(id)?.filter(|record| record.state == State::Held));
            }
        }
        held.sort_by_key(|record| Reverse((record.created_at, record.key.id)));
        Ok(held)
    }
}
