//! Setting and adjusting a legacy store's stock.

use std::collections::BTreeMap;
use std::time::Duration;

use super::draft::{Draft, later};
use super::format::{self, REQUEST, RESERVATION};
use super::{Legacy, MAX_LOOKS, kept_changing};
use crate::cutover::legacy_store::{Hold, failed};
use crate::inventory::model::allocate::Units;
use crate::inventory::model::copy::is_repair;
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::request::{Restock, Restocked};
use crate::inventory::model::reservation::{Answer, Outcome, Record};
use crate::inventory::model::stock::{Amount, Count, choose_victims, unsigned};
use crate::inventory::tables::sql::MAX_LIST;
use crate::inventory::{Error, Refusal, State};

/// Should the process die in the middle of a deep cut, its units are for sale again after this.
const SET_ASIDE_FOR: Duration = Duration::from_secs(10);

impl Legacy {
    pub(crate) async fn restock(&self, restock: &Restock) -> Outcome<Restocked> {
        let mut aside = None;
        let outcome = self.restock_with(restock, &mut aside).await;
        if let Some(hold) = aside.filter(|_| !matches!(outcome, Ok(Answer { replayed: false, .. })))
        {
            let mut draft = Draft::read(self, Vec::new(), &[]).await?;
            draft.counter(restock.place()).release.push(hold);
            draft.commit(true).await?;
        }
        outcome
    }

    /// A cut below what is held first holds the units that it cuts, in `aside`. Buyers then cannot
    /// outrun it, and the store lets it pass, as it frees as many units as it takes.
    async fn restock_with(
        &self,
        restock: &Restock,
        aside: &mut Option<Hold>,
    ) -> Outcome<Restocked> {
        let (place, id) = (restock.place(), restock.key.id);
        let names = vec![REQUEST.name(id), format::last_change(place), format::last_count(place)];
        for _ in 0..MAX_LOOKS {
            let mut draft = Draft::read(self, names.clone(), &[place.item()]).await?;
            if let Some(earlier) = draft.request(id)? {
                return restock.replayed(earlier);
            }
            aside.take_if(|hold| hold.expires_at <= draft.now);
            let found = draft.counts.get(&place).copied();
            let mut count = found.unwrap_or_default();
            count.held -= aside.as_ref().map_or(0, |hold| hold.quantity);
            let delta = match restock.change.amount {
                Amount::Adjust(delta) if restock.is_copy() => delta,
                _ => restock.change.target(count.on_hand)? - count.on_hand,
            };
            let on_hand = unsigned(count.on_hand);
            if restock.change.is_blind()
                && found.is_some()
                && last_count(&mut draft, place).await? != Some(on_hand)
            {
                return Err(Refusal::StaleCount { on_hand }.into());
            }
            count.on_hand += delta;

            let mut ended = Vec::new();
            if count.held > count.on_hand && !restock.is_copy() {
                if aside.as_ref().map_or(0, |hold| hold.quantity) < -delta {
                    let (name, expires_at) = (REQUEST.name(id), later(draft.now, SET_ASIDE_FOR));
                    let hold = Hold { name, quantity: -delta, expires_at };
                    draft.counter(place).release.extend(aside.clone());
                    draft.counter(place).hold.push(hold.clone());
                    if draft.commit(true).await? {
                        *aside = Some(hold);
                    }
                    continue;
                }
                if restock.change.force {
                    ended = self.revoke(&mut draft, place, &mut count).await?;
                    // Claims took the rest since the look.
                    if count.held > count.on_hand {
                        continue;
                    }
                }
            }

            // A claim since the look takes from on hand and held alike, and comes after this.
            let value = Restocked::new(place, count, delta, ended);
            draft.counter(place).delta += delta;
            draft.counter(place).release.extend(aside.clone());
            note_change(&mut draft, restock, &value);
            if draft.commit(restock.is_copy()).await? {
                return Ok(Answer { value, replayed: false });
            }
        }
        Err(kept_changing())
    }

    /// Revokes the holds that `count` has no room for, and gives them newest first.
    async fn revoke(
        &self,
        draft: &mut Draft<'_>,
        at: Place,
        count: &mut Count,
    ) -> Result<Vec<Record>, Error> {
        let holds = self.oldest_first(draft, at).await?;
        let here = |record: &Record| record.units().collect::<Units>().at(at);
        let victims =
            choose_victims(holds.iter().map(|it| (it, here(it))), unsigned(count.on_hand));
        let revoke = |record: &Record| {
            count.held -= here(record) as i64;
            let revoked = Record { state: State::Revoked, ..record.clone() };
            draft.put_reservation(Some(record), &revoked);
            revoked
        };
        Ok(victims.into_iter().map(revoke).collect())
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

    async fn oldest_first(&self, draft: &mut Draft<'_>, at: Place) -> Result<Vec<Record>, Error> {
        let names = self.store.holds(at.shop, at.item, at.location).await.map_err(failed)?;
        let ids: Vec<RowId> = names.iter().filter_map(|name| RESERVATION.id(name)).collect();
        let mut held = Vec::new();
        for ids in ids.chunks(MAX_LIST) {
            draft.read_too(ids.iter().map(|&id| RESERVATION.name(id)).collect()).await?;
            for &id in ids {
                held.extend(draft.reservation(id)?.filter(|record| record.state == State::Held));
            }
        }
        held.sort_by_key(|record| (record.created_at, record.key.id));
        Ok(held)
    }
}

fn note_change(draft: &mut Draft<'_>, restock: &Restock, done: &Restocked) {
    let (place, request) = (restock.place(), restock.request(done));
    draft.put(format::last_change(place), restock.key.id.hex(), None);
    draft.put_applied(&restock.key, &request);
    let name = format::last_count(place);
    // A repair is no count. A copy has the figure of the store that decided.
    match request.result.filter(|_| !is_repair(&restock.key.text)) {
        Some(result) => draft.put(name, result.changed.level.on_hand.to_string(), None),
        None if draft.text(&name).is_none() => draft.put(name, String::new(), None),
        None => {}
    }
}

/// Format 1 has no record of it, but the last change's request tells while that is kept.
async fn last_count(draft: &mut Draft<'_>, place: Place) -> Result<Option<u64>, Error> {
    if let Some(count) = draft.text(&format::last_count(place)) {
        return Ok(count.parse().ok());
    }
    let Some(id) = draft.text(&format::last_change(place)).and_then(RowId::from_hex) else {
        return Ok(None);
    };
    draft.read_too(vec![REQUEST.name(id)]).await?;
    Ok(draft.request(id)?.and_then(|request| request.result).map(|it| it.changed.level.on_hand))
}
