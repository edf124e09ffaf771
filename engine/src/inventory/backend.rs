//! Where requests are decided: the database, or a router that stands before it.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::model::cart::Order;
use super::model::ids::{Item, RowId};
use super::model::request::{Restock, Restocked};
use super::model::reservation::{Outcome, Record};
use super::model::transition::Transition;
use super::{Availability, Error};

/// The requests that a store other than MySQL can decide too.
pub(crate) trait Backend: Send + Sync {
    fn reserve(&self, order: Arc<Order>) -> BoxFuture<'_, Outcome>;

    fn settle(&self, change: Arc<Transition>) -> BoxFuture<'_, Outcome>;

    fn restock(&self, restock: Arc<Restock>) -> BoxFuture<'_, Outcome<Restocked>>;

    fn lookup(&self, id: RowId) -> BoxFuture<'_, Result<Option<Record>, Error>>;

    fn availability<'a>(&'a self, items: &'a [Item]) -> BoxFuture<'a, Result<Availability, Error>>;
}

/// Keep it until the request has ended: a router waits for it before it compares its stores.
pub(crate) type InFlight = Box<dyn Send + Sync>;

/// A backend that sends each request to whichever of several stores decides.
pub(crate) trait Router: Backend {
    /// Admits a request that only MySQL can serve, or refuses it while another store is in use.
    fn mysql_only(&self, what: &'static str) -> BoxFuture<'_, Result<InFlight, Error>>;

    /// Finishes the work that answered requests have left.
    fn close(&self) -> BoxFuture<'_, ()>;
}
