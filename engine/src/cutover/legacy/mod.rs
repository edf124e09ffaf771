//! Reservations on a legacy store, by the rules of `model`: look, decide, and write if the look
//! still holds. Counters change by differences, so buyers of one item seldom have to look again.

mod draft;
mod format;
#[cfg(feature = "redis")]
pub(super) mod redis;
mod restock;
pub(super) mod store;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use self::draft::Draft;
pub(super) use self::format::decode;
use self::format::{REQUEST, RESERVATION};
use self::store::LegacyStore;
use super::stores::Contents;
use crate::inventory::model::allocate::{Shortage, Units};
use crate::inventory::model::cart::{Line, Order};
use crate::inventory::model::copy::Duplicate;
use crate::inventory::model::ids::{Item, RowId};
use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::stock::{Counts, unsigned};
use crate::inventory::model::transition::{Decision, Transition};
use crate::inventory::tables::reservations::Records;
use crate::inventory::{Error, Refusal, ShopId, State};

/// Each lost race is someone else's progress, so only a store that is damaged comes near this.
const MAX_LOOKS: usize = 200;

#[derive(Clone)]
pub(crate) struct Legacy {
    pub(super) store: Arc<dyn LegacyStore>,
    pub(super) retention: Duration,
}

/// What taking a copy of a reservation does to the counters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taking {
    /// They may end below zero: a follower must know of all that was sold.
    Always,
    IfItFits,
    /// The same, but they are without the units of its claim already.
    AsHistory,
}

pub(super) fn failed(error: io::Error) -> Error {
    Error::Unavailable(error.into())
}

fn kept_changing() -> Error {
    Error::unavailable("the legacy store refused each attempt")
}

fn items_of(shop: ShopId, lines: &[Line]) -> Vec<Item> {
    lines.iter().map(|line| (shop, line.item)).collect()
}

impl Legacy {
    pub(super) async fn reserve(&self, order: &Order) -> Outcome {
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

    pub(super) async fn settle(&self, change: &Transition) -> Outcome {
        let names = vec![RESERVATION.name(change.reservation), REQUEST.name(change.key.id)];
        // The usual first look needs no counters.
        let mut items = Vec::new();
        for _ in 0..MAX_LOOKS {
            let mut draft = Draft::read(self, names.clone(), &items).await?;
            let record = draft.reservation(change.reservation)?.ok_or(Refusal::NotFound)?;
            if let Some(earlier) = draft.request(change.key.id)? {
                return record.replayed(earlier.fingerprint == change.fingerprint);
            }
            let has_counts = !items.is_empty();
            items = items_of(record.shop, &record.cart.lines);
            let next = match change.decide(&record)? {
                Decision::Becomes(next) if has_counts => on_hand_for(next, &draft.counts)?,
                Decision::Becomes(next) => next,
                Decision::NeedsStock(_) if !has_counts => continue,
                Decision::NeedsStock(lines) => {
                    let plan = Units::available_in(&draft.counts).plan(record.shop, &lines);
                    record.claimed_late(plan.map_err(Refusal::SoldOut)?)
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

    pub(super) async fn take_copy(
        &self,
        copy: &Duplicate,
        taking: Taking,
    ) -> Result<Record, Error> {
        let (Duplicate { record, cause }, overdraw) = (copy, taking == Taking::Always);
        let mut names = vec![RESERVATION.name(record.key.id)];
        names.extend(cause.iter().map(|(key, _)| REQUEST.name(key.id)));
        let items = if overdraw { Vec::new() } else { items_of(record.shop, &record.cart.lines) };
        for _ in 0..MAX_LOOKS {
            let mut draft = Draft::read(self, names.clone(), &items).await?;
            let (present, next) = (draft.reservation(record.key.id)?, record.seen_at(draft.now));
            let kept = match present {
                Some(present) if !next.is_ahead_of(Some(&present)) => present,
                present => {
                    let is_history = taking == Taking::AsHistory && next.state == State::Claimed;
                    if !overdraw && !is_history {
                        let lines = next.units_beyond(present.as_ref());
                        let plan = Units::available_in(&draft.counts).plan(next.shop, &lines);
                        plan.map_err(Refusal::SoldOut)?;
                    }
                    draft.put_reservation(present.as_ref(), &next);
                    if is_history {
                        draft.leave_on_hand();
                    }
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

    pub(super) async fn unknown_requests(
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

    pub(super) async fn records(&self, ids: &[RowId]) -> Result<Records, Error> {
        let names = ids.iter().map(|&id| RESERVATION.name(id)).collect();
        Ok(self.look_up(names).await?.records)
    }

    pub(super) async fn counts(&self, items: &[Item]) -> Result<Counts, Error> {
        Ok(Draft::read(self, Vec::new(), items).await?.counts)
    }

    pub(super) fn contents(&self) -> BoxStream<'_, Result<Contents, Error>> {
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

/// After the kill switch, late copies can leave more held than is on hand. The last claims then
/// find their units gone.
fn on_hand_for(claimed: Record, counts: &Counts) -> Result<Record, Refusal> {
    let short = claimed.allocations.iter().filter_map(|part| {
        let on_hand = counts.get(&part.place(claimed.shop)).map_or(0, |it| unsigned(it.on_hand));
        let available = u32::try_from(on_hand).ok().filter(|&units| units < part.claimed)?;
        Some(Shortage { item: part.item, requested: part.claimed, available })
    });
    let short: Vec<Shortage> = short.collect();
    if short.is_empty() { Ok(claimed) } else { Err(Refusal::SoldOut(short)) }
}
