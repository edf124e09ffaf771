//! Reservations and requests as a legacy store's records. The names and the JSON are stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cutover::legacy_store::{damaged, decode};
use crate::inventory::model::cart::Cart;
use crate::inventory::model::ids::{Place, RowId};
use crate::inventory::model::key::Key;
use crate::inventory::model::request::{Request, Restocked};
use crate::inventory::model::reservation::Record;
use crate::inventory::{Allocation, Error, ShopId, State};

/// A kind of record that is named by a key's id.
#[derive(Clone, Copy)]
pub(super) struct Kind(&'static str);

pub(super) const RESERVATION: Kind = Kind("reservation:");
pub(super) const REQUEST: Kind = Kind("request:");

impl Kind {
    pub(super) fn name(self, id: RowId) -> String {
        format!("{}{}", self.0, id.hex())
    }

    pub(super) fn id(self, name: &str) -> Option<RowId> {
        RowId::from_hex(name.strip_prefix(self.0)?)
    }
}

/// The record that every change in a place's stock swaps, so that two cannot cross.
pub(super) fn last_change(Place { shop, item, location }: Place) -> String {
    format!("stock:{shop}:{item}:{location}")
}

/// The record of the units on hand after a place's last change in stock. Only a sale moves them
/// from there. It is empty if that is not known.
pub(super) fn last_count(Place { shop, item, location }: Place) -> String {
    format!("count:{shop}:{item}:{location}")
}

#[derive(Serialize, Deserialize)]
struct StoredReservation {
    shop: ShopId,
    key: String,
    state: State,
    cart: Cart,
    allocations: Vec<Allocation>,
    created_at: Timestamp,
    expires_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct StoredRequest {
    shop: ShopId,
    fingerprint: String,
    result: Option<Restocked>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    applied: Option<Applied>,
}

/// Says that this store made a change in stock, and did not only learn its key.
#[derive(Serialize, Deserialize)]
pub(super) struct Applied {
    pub(super) key: String,
    pub(super) at: Timestamp,
}

pub(super) fn of_reservation(record: &Record) -> String {
    let Record { shop, key, state, cart, allocations, created_at, expires_at, .. } = record.clone();
    let key = key.text;
    let stored = StoredReservation { shop, key, state, cart, allocations, created_at, expires_at };
    serde_json::json!(stored).to_string()
}

pub(super) fn reservation(id: RowId, text: &str, now: Timestamp) -> Result<Record, Error> {
    let StoredReservation { shop, key, state, cart, allocations, created_at, expires_at } =
        decode(&RESERVATION.name(id), text)?;
    let key = Key { id, text: key };
    Ok(Record { shop, key, state, cart, allocations, created_at, expires_at, now })
}

pub(super) fn of_request(request: &Request, applied: Option<Applied>) -> String {
    let Request { shop, fingerprint, result } = request.clone();
    serde_json::json!(StoredRequest { shop, fingerprint: fingerprint.hex(), result, applied })
        .to_string()
}

pub(super) fn request(id: RowId, text: &str) -> Result<Request, Error> {
    let name = REQUEST.name(id);
    let StoredRequest { shop, fingerprint, result, .. } = decode(&name, text)?;
    let fingerprint =
        RowId::from_hex(&fingerprint).ok_or_else(|| damaged(&name, "a bad fingerprint"))?;
    Ok(Request { shop, fingerprint, result })
}

pub(super) fn applied(id: RowId, text: &str) -> Result<Option<Applied>, Error> {
    decode(&REQUEST.name(id), text).map(|request: StoredRequest| request.applied)
}
