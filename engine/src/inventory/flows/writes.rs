//! The rows that follow from changes to locked reservations, in one statement for each table.

use crate::inventory::model::request::Requests;
use crate::inventory::model::reservation::Record;
use crate::inventory::tables::ledger::{self, Entry, Reason};
use crate::inventory::tables::reservations::{self, Records};
use crate::inventory::tables::{holds, requests};
use crate::tagging::Transaction;

#[derive(Default)]
pub(super) struct Writes {
    before: Vec<Record>,
    after: Vec<Record>,
    new: Records,
    entries: Vec<(Entry, String)>,
    pub(super) requests: Requests,
}

impl Writes {
    /// `key` is that of the request, for the ledger.
    pub(super) fn add(&mut self, before: Option<Record>, after: Record, key: &str) {
        for part in after.allocations.iter().filter(|part| part.claimed > 0) {
            let (place, delta) = (part.place(after.shop), -i64::from(part.claimed));
            let entry = Entry { place, at: after.now, source: after.key.id, delta };
            self.entries.push((entry, key.to_owned()));
        }
        match before {
            Some(before) => {
                self.before.push(before);
                self.after.push(after);
            }
            None => _ = self.new.insert(after.key.id, after),
        }
    }

    pub(super) async fn send(&self, tx: &mut Transaction<'_>) -> Result<(), sqlx::Error> {
        reservations::insert(tx, &self.new).await?;
        reservations::save(tx, &self.before, &self.after).await?;
        holds::delete(tx, &self.before).await?;
        holds::insert(tx, self.after.iter().chain(self.new.values())).await?;
        ledger::append(tx, Reason::Claim, &self.entries).await?;
        requests::insert(tx, &self.requests).await
    }
}
