//! The calls that users make. Those about stock and about reservations have a file each.

mod reservations;
mod stock;

use std::fmt;
use std::sync::Arc;
#[cfg(feature = "service")]
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::admission::{Admission, Class};
use super::backend::{Backend, InFlight, Router};
use super::database::Database;
use super::flows::audit::{self, Audit};
use super::model::error::Error;
use super::model::reservation::{Answer, Outcome};
use super::options::Options;
use super::retry::retry;
use super::store::Store;
use super::tables::schema;
use super::{fence, tags, workers};
use crate::tagging::Transaction;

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

/// How a write is counted, admitted and routed.
struct Call {
    operation: &'static str,
    class: Class,
    /// What to call it, if a cut-over refuses it.
    mysql_only: Option<&'static str>,
}

impl Call {
    fn new(operation: &'static str, class: Class) -> Self {
        Self { operation, class, mysql_only: None }
    }

    fn mysql_only(self, what: &'static str) -> Self {
        Self { mysql_only: Some(what), ..self }
    }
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

    /// Checks the invariant and the ledger of every shop. It may run under load, and has no
    /// deadline.
    pub async fn audit(&self) -> Result<Audit, Error> {
        self.store().check_server().await?;
        audit::run(self.store()).await
    }

    /// Fills every pool that is under half of the cap, whether or not its item has had buyers.
    /// Pools otherwise grow with demand, so this is only for warming them before a sale, or for
    /// those who turn the replenisher off.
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
        store.check_server().await?;
        schema::check(&store.pool(tags::CONNECT)).await?;
        let audit = audit::run(&store).await;
        store.close().await;
        audit
    }

    async fn write<R: Send + Sync + 'static, T: Send + 'static>(
        &self,
        Call { operation, class, mysql_only }: Call,
        request: Result<R, Error>,
        run: for<'b> fn(&'b dyn Backend, Arc<R>) -> BoxFuture<'b, Outcome<T>>,
    ) -> Result<T, Error> {
        let this = self.clone();
        let admitted = async move {
            let work = async {
                let request = Arc::new(request?);
                let Some(what) = mysql_only else {
                    return run(this.backend().await?, request).await;
                };
                let (database, _in_flight) = this.mysql_only(what).await?;
                run(database, request).await
            };
            // Each layer above would hold its own copy of this large future, on the caller's stack.
            this.0.admission.admit(operation, class, work.boxed()).await
        };
        if self.0.router.is_none() {
            return admitted.await;
        }
        // A caller that gives up must not keep the write from the follower.
        let task = tokio::spawn(Box::pin(admitted));
        task.await.unwrap_or_else(|error| Err(Error::unavailable(error.to_string())))
    }

    /// Reads a page of a list from the primary.
    async fn list<T: Send, R: Sync>(
        &self,
        operation: &'static str,
        request: R,
        read: for<'t> fn(&'t mut Transaction<'static>, &'t R) -> BoxFuture<'t, Result<T, Error>>,
    ) -> Result<T, Error> {
        let work = async {
            let (database, _in_flight) = self.mysql_only("a list").await?;
            let _connection = database.store.readers.acquire().await;
            let value = retry(|| async {
                let mut tx = database.store.pool(tags::LIST).begin().await?;
                let page = read(&mut tx, &request).await?;
                tx.commit().await?;
                Ok(page)
            });
            Ok(Answer { value: value.await?, replayed: false })
        };
        self.0.admission.admit(operation, Class::Browse, work.boxed()).await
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
    store.check_server().await?;
    schema::check(&pool).await?;
    fence::check(&pool).await
}

impl fmt::Debug for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inventory").field(&self.store().options).finish()
    }
}
