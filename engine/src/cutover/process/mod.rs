//! An engine process's part in a cut-over.
//!
//! A request passes the `gate`, goes to the authority, and is answered. Only then does the
//! `follower` get it. The `watcher` keeps the gate up to date, and `spot` looks for silent drift.

mod differences;
mod follower;
mod gate;
mod spot;
mod watcher;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::differences::{Differences, Kind};
use self::follower::Follower;
use self::gate::{Gate, State};
use self::spot::Spots;
use self::watcher::Watcher;
use super::LegacyStore;
use super::board::Boards;
use super::legacy::Legacy;
use super::stores::Stores;
use super::switch::{Mode, Side};
use super::write::Write;
use crate::inventory::backend::{self, Backend, InFlight};
use crate::inventory::database::Database;
use crate::inventory::model::cart::Order;
use crate::inventory::model::ids::{Item, RowId};
use crate::inventory::model::request::{Restock, Restocked};
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::transition::Transition;
use crate::inventory::store::Store;
use crate::inventory::{Availability, Error, Inventory, Options, Refusal};
use crate::telemetry::Pod;

const TIME_TO_CATCH_UP: Duration = Duration::from_secs(5);

struct Router {
    shared: Arc<Shared>,
    watcher: Arc<Watcher>,
    tasks: Mutex<JoinSet<()>>,
}

struct Shared {
    pod: Pod,
    stores: Stores,
    gate: Gate,
    follower: Follower,
    differences: Differences,
    spots: Spots,
}

/// Counts a write whose answer never came: the authority may have it, and the follower will not.
struct Doubt<'s>(&'s Shared, Side);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        let Self(shared, side) = self;
        if shared.gate.with(State::mode).is_some_and(|mode| mode.uses(side.other())) {
            shared.differences.note(Kind::Unknown, format_args!("{side} did not answer a write"));
        }
    }
}

impl Inventory {
    /// Like [`connect`](Self::connect), for a database that is taking over from a legacy store.
    /// Each call goes to the store that the [cut-over](crate::cutover)'s mode names.
    ///
    /// Neither store needs to answer yet. Call it inside a tokio runtime, and call
    /// [`close`](Self::close) before the process ends.
    pub fn with_legacy(
        url: &str,
        options: Options,
        legacy: impl LegacyStore,
    ) -> Result<Self, Error> {
        let database = Database::new(Store::connect_lazy(url, options)?);
        let router = Router::start(url, &database, Arc::new(legacy))?;
        Ok(Self::routed(database, Box::new(router)))
    }
}

impl Router {
    fn start(
        url: &str,
        database: &Arc<Database>,
        store: Arc<dyn LegacyStore>,
    ) -> Result<Self, Error> {
        let options = &database.store.options;
        let boards = Boards::new(url, options, Arc::clone(&store))?;
        let pod = Pod::new(options.pod.as_deref());
        let legacy = Legacy { store, retention: options.retention };
        let shared = Arc::new(Shared {
            stores: Stores { legacy, mysql: Arc::clone(database) },
            gate: Gate::new(),
            follower: Follower::new(&pod, options.max_backlog),
            differences: Differences::new(&pod),
            spots: Spots::default(),
            pod,
        });
        let (watcher, mut tasks) = (Watcher::new(&shared, boards), JoinSet::new());
        for side in Side::BOTH {
            tasks.spawn(Arc::clone(&watcher).watch(side));
        }
        tasks.spawn(spot::run(Arc::clone(&shared)));
        Ok(Self { shared, watcher, tasks: Mutex::new(tasks) })
    }

    async fn mode(&self) -> Mode {
        self.shared.gate.mode().await
    }

    /// If the kill switch comes while MySQL has not answered, the write starts again on Redis.
    async fn write<W: Write>(&self, write: Arc<W>) -> Outcome<W::Done> {
        let Shared { gate, stores, spots, .. } = &*self.shared;
        loop {
            let (mode, pass) = gate.enter().await;
            let side = mode.authority();
            let doubt = Doubt(&self.shared, side);
            let outcome = tokio::select! {
                biased;
                outcome = stores.write(side, &write) => outcome,
                () = gate.authority_leaves(side) => continue,
            };
            if !matches!(outcome, Err(Error::Unavailable(_))) {
                std::mem::forget(doubt);
            }
            // By the mode now: a reconcile may begin as soon as this process reports the new one.
            if gate.with(State::mode).is_some_and(|mode| mode.uses(side.other())) {
                match &outcome {
                    Ok(done) => {
                        follower::send(&self.shared, side.other(), write.copies(&done.value), pass);
                    }
                    Err(Error::Refused(Refusal::SoldOut(lines))) => {
                        spots.suggest(lines.iter().map(|line| (write.shop(), line.item)));
                    }
                    Err(_) => {}
                }
            }
            return outcome;
        }
    }

    async fn read<F: Future>(&self, read: impl Fn(Side) -> F) -> F::Output {
        loop {
            let side = self.mode().await.authority();
            tokio::select! {
                biased;
                found = read(side) => return found,
                () = self.shared.gate.authority_leaves(side) => {}
            }
        }
    }

    async fn leave(&self) {
        let caught_up = async {
            while self.shared.gate.with(State::oldest_unfinished).is_some() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let caught_up = timeout(TIME_TO_CATCH_UP, caught_up).await.is_ok();
        let mut tasks =
            std::mem::take(&mut *self.tasks.lock().unwrap_or_else(PoisonError::into_inner));
        tasks.shutdown().await;
        self.watcher.leave(caught_up).await;
        self.shared.gate.close();
    }
}

impl Backend for Router {
    fn reserve(&self, order: Arc<Order>) -> BoxFuture<'_, Outcome> {
        self.write(order).boxed()
    }

    fn settle(&self, change: Arc<Transition>) -> BoxFuture<'_, Outcome> {
        self.write(change).boxed()
    }

    fn restock(&self, restock: Arc<Restock>) -> BoxFuture<'_, Outcome<Restocked>> {
        self.write(restock).boxed()
    }

    fn lookup(&self, id: RowId) -> BoxFuture<'_, Result<Option<Record>, Error>> {
        let stores = &self.shared.stores;
        let read = move |side| async move {
            match side {
                Side::Legacy => Ok(stores.records(side, &[id]).await?.remove(&id)),
                Side::MySql => stores.mysql.lookup(id).await,
            }
        };
        self.read(read).boxed()
    }

    fn availability<'a>(&'a self, items: &'a [Item]) -> BoxFuture<'a, Result<Availability, Error>> {
        let stores = &self.shared.stores;
        let read = move |side| async move {
            match side {
                Side::Legacy => Ok(Availability::of(&stores.counts(side, items).await?, false)),
                Side::MySql => stores.mysql.availability(items).await,
            }
        };
        self.read(read).boxed()
    }
}

impl backend::Router for Router {
    fn mysql_only(&self, what: &'static str) -> BoxFuture<'_, Result<InFlight, Error>> {
        Box::pin(async move {
            match self.shared.gate.enter().await {
                (Mode::MySql, pass) => Ok(Box::new(pass) as InFlight),
                (mode, _) => Err(Error::Invalid(format!(
                    "{what} is refused in mode {mode} of a cut-over: it needs mode mysql"
                ))),
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.leave().boxed()
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.shared.gate.close();
    }
}
