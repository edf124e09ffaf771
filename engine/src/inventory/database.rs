//! MySQL as a store of reservations: which queue and which flow each request takes.

use std::sync::{Arc, Mutex, PoisonError};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;

use super::backend::Backend;
use super::coalesce::{Answering, Coalescer, Ticket};
use super::flows::copy::{self, Taken};
use super::flows::reserve_fast::{self, Fast};
use super::flows::reserve_slow::{self, Short};
use super::flows::settle::{self, Step};
use super::flows::{availability, restock};
use super::model::cart::Order;
use super::model::copy::Duplicate;
use super::model::ids::{Item, Place, RowId};
use super::model::request::{Restock, Restocked};
use super::model::reservation::{Outcome, Record, State};
use super::model::transition::{Action, Transition};
use super::retry::retry;
use super::store::Store;
use super::tables::reservations::{self, Records};
use super::{Availability, Error, Refusal, tags, workers};
use crate::tagging::Tag;
use crate::telemetry;

/// While one transaction waits for its commit, the other works. More would only shrink batches.
const LANES: usize = 2;
/// A claim's size is not known before its row is read.
const CLAIM_WEIGHT: usize = 1;

pub(crate) struct Database {
    pub(crate) store: Arc<Store>,
    fast: Arc<Coalescer<(), Order, Fast>>,
    /// These wait for locks, so only orders that were short at the same place go together.
    slow: Arc<Coalescer<Place, Short, Outcome>>,
    claims: Arc<Coalescer<(), Transition, Step>>,
    copies: Arc<Coalescer<(), Duplicate, Taken>>,
    slow_copies: Arc<Coalescer<Place, Duplicate, Taken>>,
    reads: Arc<Coalescer<(), Vec<Item>, Availability>>,
    workers: Mutex<JoinSet<()>>,
}

impl Database {
    /// Starts the workers that the store's options ask for.
    pub(crate) fn new(store: Store) -> Arc<Self> {
        let store = Arc::new(store);
        let shared = (&store, &Answering::default());
        telemetry::declare();
        Arc::new(Self {
            fast: coalescer("reserve", LANES, shared, reserve_fast::run),
            slow: coalescer("reserve_slow", 1, shared, reserve_slow::run),
            claims: coalescer("claim", LANES, shared, settle::claim_together),
            copies: coalescer("copy", LANES, shared, copy::without_stock),
            slow_copies: coalescer("copy_slow", 1, shared, copy::with_stock),
            reads: coalescer(
                "availability",
                store.readers.available_permits(),
                shared,
                availability::read,
            ),
            workers: Mutex::new(workers::start(&store)),
            store,
        })
    }

    async fn reserve(&self, order: Arc<Order>) -> Outcome {
        let units: usize = order.wanted().iter().map(|line| line.quantity as usize).sum();
        let (row, weight) = (order.key.id, order.places().count() + units / 32);
        match self.fast.submit(Ticket { queue: (), row, weight }, Arc::clone(&order)).await? {
            Fast::Done(outcome) => outcome,
            Fast::ShortAt(place) => {
                let ticket = Ticket { queue: place, row, weight };
                self.slow.submit(ticket, Arc::new(Short { order, place })).await?
            }
        }
    }

    async fn settle(&self, change: Arc<Transition>) -> Outcome {
        let first = match &change.action {
            Action::Claim { .. } => {
                let ticket = Ticket { queue: (), row: change.reservation, weight: CLAIM_WEIGHT };
                self.claims.submit(ticket, Arc::clone(&change)).await?
            }
            Action::Change { lines } => Step::NeedsStock(lines.clone()),
            _ => Step::NoRow,
        };
        settle::finish(&self.store, &change, first).await
    }

    /// Gives the reservation as MySQL has it afterwards. A hold is made as a buyer's would be, so
    /// that shadow mode puts the real load on the real path.
    pub(crate) async fn take_copy(&self, copy: &Arc<Duplicate>) -> Result<Record, Error> {
        let record = &copy.record;
        if record.state_now() == State::Held && copy.cause.is_none() {
            match self.reserve(Arc::new(record.as_order())).await {
                Ok(held) if !record.is_ahead_of(Some(&held.value)) => return Ok(held.value),
                Ok(_) | Err(Error::KeyReused) => {}
                Err(error) => return Err(error),
            }
        }
        let (row, weight) = (record.key.id, record.allocations.len());
        let ticket = Ticket { queue: (), row, weight };
        let mut taken = self.copies.submit(ticket, Arc::clone(copy)).await?;
        if let Taken::NeedsStock(queue) = taken {
            let ticket = Ticket { queue, row, weight };
            taken = self.slow_copies.submit(ticket, Arc::clone(copy)).await?;
        }
        match taken {
            Taken::Done(result) => Ok(result?),
            Taken::NeedsStock(_) => Err(Refusal::NotFound.into()),
        }
    }

    /// From the primary.
    pub(crate) async fn records(&self, tag: Tag, ids: &[RowId]) -> Result<Records, Error> {
        let pool = self.store.pool(tag);
        retry(|| async { Ok(reservations::read(&pool, ids).await?) }).await
    }

    pub(crate) async fn close(&self) {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner).abort_all();
        self.store.close().await;
    }
}

impl Backend for Database {
    fn reserve(&self, order: Arc<Order>) -> BoxFuture<'_, Outcome> {
        self.reserve(order).boxed()
    }

    fn settle(&self, change: Arc<Transition>) -> BoxFuture<'_, Outcome> {
        self.settle(change).boxed()
    }

    fn restock(&self, restock: Arc<Restock>) -> BoxFuture<'_, Outcome<Restocked>> {
        async move { restock::run(&self.store, &restock).await }.boxed()
    }

    fn lookup(&self, id: RowId) -> BoxFuture<'_, Result<Option<Record>, Error>> {
        async move { Ok(self.records(tags::LOOKUP, &[id]).await?.remove(&id)) }.boxed()
    }

    fn availability<'a>(&'a self, items: &'a [Item]) -> BoxFuture<'a, Result<Availability, Error>> {
        // Reads need not take turns, so each is on a row of its own.
        let ticket = Ticket { queue: (), row: RowId(fastrand::u128(..)), weight: items.len() };
        self.reads.submit(ticket, Arc::new(items.to_vec())).boxed()
    }
}

fn coalescer<Q, J, O, F>(
    name: &'static str,
    lanes: usize,
    (store, answering): (&Arc<Store>, &Answering),
    run: fn(Arc<Store>, Vec<Arc<J>>) -> F,
) -> Arc<Coalescer<Q, J, O>>
where
    Q: Clone + Eq + std::hash::Hash + Send + Sync + 'static,
    J: Send + Sync + 'static,
    O: Send + 'static,
    F: Future<Output = Result<Vec<O>, Error>> + Send + 'static,
{
    let (store, timeout) = (Arc::clone(store), store.options.timeout);
    let run = move |jobs| run(Arc::clone(&store), jobs);
    Coalescer::new(name, lanes, timeout, answering.clone(), run)
}
