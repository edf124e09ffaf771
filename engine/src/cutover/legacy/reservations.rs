//! Reserving, settling, taking copies and listing.

use async_stream::try_stream;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::draft::Draft;
use super::format::{REQUEST, RESERVATION};
use super::{Legacy, MAX_LOOKS, Overdraw, kept_changing};
use crate::cutover::legacy_store::failed;
use crate::inventory::model::allocate::Units;
use crate::inventory::model::cart::{Line, Order};
use crate::inventory::model::copy::{Contents, Duplicate};
use crate::inventory::model::ids::{Item, Place, RowId};
use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::stock::{Counts, unsigned};
use crate::inventory::model::transition::{Decision, Transition};
use crate::inventory::tables::reservations::Records;
use crate::inventory::{Error, Refusal, ShopId, State};

fn items_of(shop: ShopId, lines: &[Line]) -> Vec<Item> {
    lines.iter().map(|line| (shop, line.item)).collect()
}

impl Legacy {
    pub(crate) async fn reserve(&self, order: &Order) -> Outcome {
        let (id, items) = (order.key.id, items_of(order.shop, order.wanted()));
        for _ in 0..MAX_LOOKS {
            let mut draft = Draft::read(self, vec![RESERVATION.name(id)], &items).await?;
            if let Some(record) = draft.reservation(id)? {
                return record.reserved_again(order);
            }
            let plan = Units::available_in(&draft.counts).plan(order.shop, order.wanted());
            let record = Record::new(order, plan.map_err(Refusal::SoldOut)?, draft.now);
            draft.put_reservation(None, &record);
            if draft.commit(false).await? {
                return record.answer();
            }
        }
        Err(kept_changing())
    }

    pub(crate) async fn settle(&self, change: &Transition) -> Outcome {
        let names = vec![RESERVATION.name(change.reservation), REQUEST.name(change.key.id)];
        // The usual first look needs no counters.
        let mut items = Vec::new();
        for _ in 0..MAX_LOOKS {
            let mut draft = Draft::read(self, names.clone(), &items).await?;
            let record = draft.reservation(change.reservation)?.ok_or(Refusal::NotFound)?;
            if let Some(earlier) = draft.request(change.key.id)? {
                return change.replayed(&record, &earlier);
            }
            let has_counts = !items.is_empty();
            items = items_of(record.shop, &record.cart.lines);
            let next = match change.decide(&record)? {
                Decision::Becomes(next) if !has_counts || !falls_short(&next, &draft.counts) => {
                    next
                }
                _ if !has_counts => continue,
                _ => {
                    let (own, lines) = (own_units(&record, &draft.counts), change.lines(&record)?);
                    let free = Units::available_in(&draft.counts);
                    change.with_units(&record, free.plan_with(&own, record.shop, &lines))?
                }
            };
            draft.put_reservation(Some(&record), &next);
            draft.put_request(change.key.id, &change.request());
            if draft.commit(false).await? {
                return next.answer();
            }
        }
        Err(kept_changing())
    }

    pub(crate) async fn take_copy(
        &self,
        copy: &Duplicate,
        overdraw: Overdraw,
    ) -> Result<Record, Error> {
        let (Duplicate { record, cause }, overdraw) = (copy, overdraw == Overdraw::Allowed);
        let mut names = vec![RESERVATION.name(record.key.id)];
        names.extend(cause.iter().map(|(key, _)| REQUEST.name(key.id)));
        let items = if overdraw { Vec::new() } else { items_of(record.shop, &record.cart.lines) };
        for _ in 0..MAX_LOOKS {
            let mut draft = Draft::read(self, names.clone(), &items).await?;
            let (present, next) = (draft.reservation(record.key.id)?, record.seen_at(draft.now));
            let is_newer = |it: &Record| next.is_ahead_of(Some(it)) || overdraw && next.revises(it);
            let kept = match present {
                Some(present) if !is_newer(&present) => present,
                present => {
                    if !overdraw {
                        let lines = next.units_beyond(present.as_ref());
                        let plan = Units::available_in(&draft.counts).plan(next.shop, &lines);
                        plan.map_err(Refusal::SoldOut)?;
                    }
                    draft.put_reservation(present.as_ref(), &next);
                    next
                }
            };
            if let Some((key, request)) = cause
                && draft.request(key.id)?.is_none()
            {
                draft.put_request(key.id, request);
            }
            if draft.commit(overdraw).await? {
                return Ok(kept);
            }
        }
        Err(kept_changing())
    }

    pub(crate) async fn unknown_requests(
        &self,
        requests: &Requests,
        learn: bool,
    ) -> Result<Vec<RowId>, Error> {
        for _ in 0..MAX_LOOKS {
            let names = requests.keys().map(|&id| REQUEST.name(id)).collect();
            let (mut draft, mut unknown) = (Draft::read(self, names, &[]).await?, Vec::new());
            for (&id, request) in requests {
                if draft.request(id)?.is_none() {
                    draft.put_request(id, request);
                    unknown.push(id);
                }
            }
            if !learn || draft.commit(false).await? {
                return Ok(unknown);
            }
        }
        Err(kept_changing())
    }

    pub(crate) async fn records(&self, ids: &[RowId]) -> Result<Records, Error> {
        let names = ids.iter().map(|&id| RESERVATION.name(id)).collect();
        Ok(self.look_up(names).await?.records)
    }

    pub(crate) async fn counts(&self, items: &[Item]) -> Result<Counts, Error> {
        Ok(Draft::read(self, Vec::new(), items).await?.counts)
    }

    pub(crate) fn contents(&self) -> BoxStream<'_, Result<Contents, Error>> {
        let pages = try_stream! {
            let mut cursor = None;
            loop {
                let page = self.store.scan(cursor).await.map_err(failed)?;
                yield Contents { items: page.items, ..self.look_up(page.records).await? };
                let Some(next) = page.next else { break };
                cursor = Some(next);
            }
        };
        pages.boxed()
    }

    async fn look_up(&self, names: Vec<String>) -> Result<Contents, Error> {
        let (draft, mut found) =
            (Draft::read(self, names.clone(), &[]).await?, Contents::default());
        for name in &names {
            if let Some(id) = RESERVATION.id(name) {
                found.records.extend(draft.reservation(id)?.map(|record| (id, record)));
            } else if let Some(id) = REQUEST.id(name) {
                found.requests.extend(draft.request(id)?.map(|request| (id, request)));
            }
        }
        Ok(found)
    }
}

/// Whether a claim wants more than is on hand, as after a count below what is held.
fn falls_short(claimed: &Record, counts: &Counts) -> bool {
    let mut parts = claimed.allocations.iter();
    parts.any(|part| u64::from(part.claimed) > on_hand(counts, part.place(claimed.shop)))
}

/// The units that a reservation holds, as far as they are on hand.
fn own_units(record: &Record, counts: &Counts) -> Units {
    let held = record.units().filter(|_| record.state == State::Held);
    held.map(|(place, units)| (place, units.min(on_hand(counts, place)))).collect()
}

fn on_hand(counts: &Counts, place: Place) -> u64 {
    counts.get(&place).map_or(0, |count| unsigned(count.on_hand))
}
