//! The calls that users make.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::admission::Admission;
use super::backend::{Backend, InFlight, Router};
use super::database::Database;
use super::fence::{self, Fence};
use super::flows::{audit, settle};
use super::model::cart::{Order, check_line_count};
use super::model::ids::{Item, Key};
use super::model::request::Restock;
use super::model::reservation::{Answer, Outcome, Record};
use super::model::transition::{Action, Transition};
use super::store::Store;
use super::tables::schema;
use super::{
    Audit, Availability, Claim, Claimed, Error, ItemId, Line, Options, Refusal, Reservation,
    ShopId, StockChange, StockChanged, tags, workers,
};
use crate::tagging::{Isolation, Transaction};

/// Stock and reservations in one MySQL database. Clones share connections, queues and workers.
///
/// Every write takes a `key` of the caller's choosing. Sent again, a write that took effect is not
/// repeated, and succeeds; with other content it fails with [`Error::KeyReused`]. Each shop and
/// each kind of write has keys of its own. A call whose future is dropped may still take effect.
#[derive(Clone)]
pub struct Inventory(Arc<Inner>);

struct Inner {
    admission: Admission,
    database: Arc<Database>,
    /// In a cut-over, it picks the store that decides.
    router: Option<Box<dyn Router>>,
    checked: OnceCell<()>,
}

impl Inventory {
    /// Connects to a database that [`migrate`](super::migrate) has prepared, and starts the
    /// background workers. They stop when the last clone is dropped.
    pub async fn connect(url: &str, options: Options) -> Result<Self, Error> {
        let store = Store::connect(url, options).await?;
        check(&store).await?;
        Ok(Self::new(Database::new(store), None, Some(())))
    }

    /// Sends each request through `router`.
    pub(crate) fn routed(database: Arc<Database>, router: Box<dyn Router>) -> Self {
        Self::new(database, Some(router), None)
    }

    /// For one pod of several, which must not keep the others from starting.
    #[cfg(feature = "service")]
    pub(crate) fn connect_lazy(url: &str, options: Options) -> Result<Self, Error> {
        Ok(Self::new(Database::new(Store::connect_lazy(url, options)?), None, None))
    }

    fn new(database: Arc<Database>, router: Option<Box<dyn Router>>, checked: Option<()>) -> Self {
        let (admission, checked) =
            (Admission::new(&database.store.options), OnceCell::new_with(checked));
        Self(Arc::new(Inner { admission, database, router, checked }))
    }

    /// Sets or adjusts the stock of one item at one location.
    pub async fn change_stock(
        &self,
        shop: ShopId,
        key: &str,
        change: StockChange,
    ) -> Result<StockChanged, Error> {
        let restock = Restock::new(shop, key, change);
        Ok(self.write("change_stock", restock, |to, it| to.restock(it)).await?.changed)
    }

    /// Holds all of a cart for `ttl`, or none of it. `key` becomes the reservation's name.
    ///
    /// Lines for one item are summed. A retry gives the reservation as it is now, so check its
    /// [`state`](Reservation::state) if the first attempt may be long past.
    pub async fn reserve(
        &self,
        shop: ShopId,
        key: &str,
        lines: &[Line],
        ttl: Duration,
    ) -> Result<Reservation, Error> {
        let order = Order::new(shop, key, lines, ttl);
        self.write("reserve", order, |to, it| to.reserve(it)).await.map(Record::view)
    }

    /// Takes a reservation's units out of stock for good, and gives back any that are not claimed.
    pub async fn claim(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
        claim: Claim,
    ) -> Result<Reservation, Error> {
        let claim = Action::claim(claim).and_then(|it| Transition::new(shop, reservation, key, it));
        self.write("claim", claim, |to, it| to.settle(it)).await.map(Record::view)
    }

    /// [`claim`](Self::claim) in the caller's transaction, so that it commits with their order.
    ///
    /// The transaction must be on the engine's database, and must be READ COMMITTED by
    /// [`PoolOptions::isolation`](crate::tagging::PoolOptions::isolation) or
    /// [`Pool::begin_with`](crate::tagging::Pool::begin_with). Commit soon: the reservation stays
    /// locked until then, and after a late claim so does the stock. Nothing is retried here: on
    /// [`Error::Unavailable`], start the transaction again. Claim first, and write the order only if
    /// the claim was not [`replayed`](Claimed::replayed).
    ///
    /// In a cut-over it is refused until MySQL stands alone: no transaction spans two stores.
    pub async fn claim_in(
        &self,
        tx: &mut Transaction<'_>,
        shop: ShopId,
        reservation: &str,
        key: &str,
        claim: Claim,
    ) -> Result<Claimed, Error> {
        let work = async {
            let claim = Transition::new(shop, reservation, key, Action::claim(claim)?)?;
            if tx.isolation() != Some(Isolation::ReadCommitted) {
                let advice = "a claim needs a transaction that was begun as READ COMMITTED";
                return Err(Error::Invalid(advice.to_owned()));
            }
            let _in_flight = self.mysql_only("a claim in your own transaction").await?;
            // It commits after this call, so only the fence can make a cut-over wait for it.
            Fence::default().pass(tx).await?;
            let Answer { value, replayed } = settle::within(self.store(), tx, &claim).await?;
            Ok(Answer { value: Claimed { reservation: value.view(), replayed }, replayed })
        };
        self.0.admission.measure("claim", tags::CLAIM.scope(work.boxed())).await
    }

    /// Gives a reservation's units back.
    pub async fn release(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
    ) -> Result<Reservation, Error> {
        let release = Transition::new(shop, reservation, key, Action::Release);
        self.write("release", release, |to, it| to.settle(it)).await.map(Record::view)
    }

    /// Holds a reservation until at least `ttl` from now.
    pub async fn extend(
        &self,
        shop: ShopId,
        reservation: &str,
        key: &str,
        ttl: Duration,
    ) -> Result<Reservation, Error> {
        let longer = Action::extend(ttl).and_then(|it| Transition::new(shop, reservation, key, it));
        self.write("extend", longer, |to, it| to.settle(it)).await.map(Record::view)
    }

    /// Reads a reservation from the primary, or fails with [`Refusal::NotFound`].
    pub async fn lookup(&self, shop: ShopId, reservation: &str) -> Result<Reservation, Error> {
        let work = async {
            let id = Key::of_reservation(shop, reservation)?.id;
            let record = self.backend().await?.lookup(id).await?;
            Ok(Answer { value: record.ok_or(Refusal::NotFound)?.view(), replayed: false })
        };
        self.0.admission.admit("lookup", work).await
    }

    /// Reads the stock of up to 100 items, from the replica if there is one and it answers.
    pub async fn availability(
        &self,
        shop: ShopId,
        items: &[ItemId],
    ) -> Result<Availability, Error> {
        let work = async {
            check_line_count(items.len())?;
            let _place = self.0.admission.place_for_a_read()?;
            let items: Vec<Item> = items.iter().map(|&item| (shop, item)).collect();
            let value = self.backend().await?.availability(&items).await?;
            Ok(Answer { value, replayed: false })
        };
        self.0.admission.admit("availability", work).await
    }

    /// Checks the invariant and the ledger of every shop. It may run under load, and has no
    /// deadline.
    pub async fn audit(&self) -> Result<Audit, Error> {
        audit::run(self.store()).await
    }

    /// Refills every pool that is under half full, for those who turn the replenisher off and
    /// schedule its work themselves.
    pub async fn replenish(&self) -> Result<(), Error> {
        workers::replenish(self.store()).await
    }

    /// Ends overdue holds, folds the ledger and prunes old rows, for those who turn the sweeper
    /// off and schedule its work themselves.
    pub async fn sweep(&self) -> Result<(), Error> {
        workers::sweep(self.store()).await
    }

    /// Stops the workers, lets open transactions finish, and closes the connections. In a cut-over
    /// it first gives the follower a few seconds to catch up.
    pub async fn close(&self) {
        if let Some(router) = &self.0.router {
            router.close().await;
        }
        self.0.database.close().await;
    }

    /// The same, with a limit on the wait for open transactions.
    #[cfg(feature = "service")]
    pub(crate) async fn close_within(self, limit: Duration) {
        if let Some(router) = &self.0.router {
            router.close().await;
        }
        let _ = tokio::time::timeout(limit, self.0.database.close()).await;
    }

    /// Whether the store that decides answers, and MySQL has the schema if it is that store.
    #[cfg(feature = "service")]
    pub(crate) async fn check(&self) -> Result<(), Error> {
        let answer = tokio::time::timeout(self.store().options.timeout / 2, async {
            match &self.0.router {
                Some(router) => router.lookup(super::model::ids::RowId(0)).await.map(drop),
                None => check(self.store()).await,
            }
        });
        answer.await.unwrap_or_else(|_| Err(Error::timed_out()))
    }

    /// An audit with no workers. Unlike `connect`, it may run in the middle of a cut-over.
    #[cfg(feature = "service")]
    pub(crate) async fn audit_at(url: &str) -> Result<Audit, Error> {
        let store = Store::connect(url, Options::default()).await?;
        schema::check(&store.pool(tags::CONNECT)).await?;
        let audit = audit::run(&store).await;
        store.close().await;
        audit
    }

    async fn write<R: Send + Sync + 'static, T: Send + 'static>(
        &self,
        operation: &'static str,
        request: Result<R, Error>,
        run: for<'b> fn(&'b dyn Backend, Arc<R>) -> BoxFuture<'b, Outcome<T>>,
    ) -> Result<T, Error> {
        let this = self.clone();
        let admitted = async move {
            let work = async {
                let request = Arc::new(request?);
                run(this.backend().await?, request).await
            };
            // Each layer above would hold its own copy of this large future, on the caller's stack.
            this.0.admission.admit(operation, work.boxed()).await
        };
        if self.0.router.is_none() {
            return admitted.await;
        }
        // A caller that gives up must not keep the write from the follower.
        let task = tokio::spawn(Box::pin(admitted));
        task.await.unwrap_or_else(|error| Err(Error::unavailable(error.to_string())))
    }

    async fn backend(&self) -> Result<&dyn Backend, Error> {
        match &self.0.router {
            Some(router) => Ok(&**router),
            None => Ok(self.database().await?),
        }
    }

    /// For a request that only MySQL can serve, which is refused in a cut-over. `what` names it.
    async fn mysql_only(&self, what: &'static str) -> Result<(&Database, InFlight), Error> {
        match &self.0.router {
            Some(router) => Ok((&self.0.database, router.mysql_only(what).await?)),
            None => Ok((self.database().await?, Box::new(()))),
        }
    }

    async fn database(&self) -> Result<&Database, Error> {
        self.0.checked.get_or_try_init(|| check(self.store())).await?;
        Ok(&self.0.database)
    }

    fn store(&self) -> &Store {
        &self.0.database.store
    }
}

/// Whether the database can be used on its own.
async fn check(store: &Store) -> Result<(), Error> {
    let pool = store.pool(tags::CONNECT);
    schema::check(&pool).await?;
    fence::check(&pool).await
}

impl fmt::Debug for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inventory").field(&self.store().options).finish()
    }
}
