//! Sending each request to the store that decides.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::differences::Kind;
use super::gate::State;
use super::shared::Shared;
use super::watcher::Watcher;
use super::{follower, sampler};
use crate::cutover::both_stores::BothStores;
use crate::cutover::control::Control;
use crate::cutover::legacy::Legacy;
use crate::cutover::legacy_store::LegacyStore;
use crate::cutover::mode::{Mode, Side};
use crate::cutover::switch::Switch;
use crate::cutover::write::Write;
use crate::inventory::backend::{self, Backend, InFlight};
use crate::inventory::database::Database;
use crate::inventory::model::cart::Order;
use crate::inventory::model::ids::{Item, RowId};
use crate::inventory::model::request::{Restock, Restocked};
use crate::inventory::model::reservation::{Outcome, Record};
use crate::inventory::model::transition::Transition;
use crate::inventory::store::Store;
use crate::inventory::{Availability, Error, Inventory, Options, Refusal};

const TIME_TO_CATCH_UP: Duration = Duration::from_secs(5);
const TIME_FOR_NEWS: Duration = Duration::from_secs(1);

struct Router {
    shared: Arc<Shared>,
    watcher: Arc<Watcher>,
    tasks: Mutex<JoinSet<()>>,
}

/// Counts a write whose answer never came: the authority may have it, and the follower will not.
struct Unanswered<'s>(&'s Shared, Side);

impl Drop for Unanswered<'_> {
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
        let control = Control::new(url, options, Arc::clone(&store))?;
        let legacy = Legacy::new(store, options.retention);
        let shared = Shared::new(BothStores { legacy, mysql: Arc::clone(database) });
        let (watcher, mut tasks) = (Watcher::new(&shared, control), JoinSet::new());
        for side in Side::BOTH {
            tasks.spawn(Arc::clone(&watcher).watch(side));
        }
        tasks.spawn(sampler::run(Arc::clone(&shared)));
        Ok(Self { shared, watcher, tasks: Mutex::new(tasks) })
    }

    /// If the kill switch comes while MySQL has not answered, the write starts again on Redis.
    async fn write<W: Write>(&self, write: Arc<W>) -> Outcome<W::Done> {
        let Shared { gate, stores, .. } = &*self.shared;
        loop {
            let (switch, pass) = gate.enter().await?;
            let (side, stores) = (switch.mode.authority(), stores.deciding_under(switch));
            let unanswered = Unanswered(&self.shared, side);
            let outcome = tokio::select! {
                biased;
                outcome = stores.write(side, &write) => outcome,
                () = gate.authority_leaves(side) => continue,
                () = gate.kill_begins() => continue,
            };
            if let Err(Error::NotReady(reasons)) = outcome {
                std::mem::forget(unanswered);
                drop(pass);
                self.wait_for_news(switch, reasons).await?;
                continue;
            }
            // A process that froze in the middle of a write may have been left behind.
            let mode = gate.sure_switch().await?.mode;
            if mode.authority() != side {
                continue;
            }
            if !matches!(outcome, Err(Error::Unavailable(_))) {
                std::mem::forget(unanswered);
            }
            // By the mode now: a reconcile may begin as soon as this process reports the new one.
            match &outcome {
                _ if mode.follower().is_none() => {}
                Ok(done) => {
                    follower::send(&self.shared, side.other(), write.copies(&done.value), pass);
                }
                Err(Error::Refused(Refusal::SoldOut(lines))) => {
                    self.shared.sample(lines.iter().map(|line| (write.shop(), line.item)));
                }
                Err(_) => {}
            }
            return outcome;
        }
    }

    async fn read<T, F>(&self, read: impl Fn(Side, BothStores) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let Shared { gate, stores, .. } = &*self.shared;
        loop {
            let switch = gate.sure_switch().await?;
            let side = switch.mode.authority();
            tokio::select! {
                biased;
                found = read(side, stores.deciding_under(switch)) => match found {
                    Err(Error::NotReady(reasons)) => self.wait_for_news(switch, reasons).await?,
                    found => return found,
                },
                () = gate.authority_leaves(side) => {}
            }
        }
    }

    /// The legacy store would not decide under this switch. A newer one is often on its way.
    async fn wait_for_news(&self, switch: Switch, reasons: Vec<String>) -> Result<(), Error> {
        let patience = TIME_FOR_NEWS.min(self.shared.options().timeout / 4);
        let news = timeout(patience, self.shared.gate.newer_than(switch)).await;
        news.map_err(|_| Error::unavailable(reasons.join("; ")))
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
        let read = move |side, stores: BothStores| async move {
            match side {
                Side::Legacy => Ok(stores.records(side, &[id]).await?.remove(&id)),
                Side::MySql => stores.mysql.lookup(id).await,
            }
        };
        self.read(read).boxed()
    }

    fn availability<'a>(&'a self, items: &'a [Item]) -> BoxFuture<'a, Result<Availability, Error>> {
        let read = move |side, stores: BothStores| async move {
            match side {
                Side::Legacy => {
                    Ok(Availability::of(items, &stores.counts(side, items).await?, false))
                }
                Side::MySql => stores.mysql.availability(items).await,
            }
        };
        self.read(read).boxed()
    }
}

impl backend::Router for Router {
    fn mysql_only(&self, what: &'static str) -> BoxFuture<'_, Result<InFlight, Error>> {
        Box::pin(async move {
            let (switch, pass) = self.shared.gate.enter().await?;
            match switch.mode {
                Mode::MySql => Ok(Box::new(pass) as InFlight),
                mode => Err(Error::Invalid(format!(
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
