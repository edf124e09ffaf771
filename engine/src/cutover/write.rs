//! The three kinds of write: how each store runs one, and what the follower is then sent.

use std::fmt;
use std::sync::Arc;

use super::legacy::Legacy;
use crate::inventory::ShopId;
use crate::inventory::backend::Backend;
use crate::inventory::database::Database;
use crate::inventory::model::cart::Order;
use crate::inventory::model::copy::Duplicate;
use crate::inventory::model::ids::{Item, Place};
use crate::inventory::model::request::{Restock, Restocked};
use crate::inventory::model::reservation::{Outcome, Record, State};
use crate::inventory::model::transition::Transition;

pub(super) enum Copied {
    Reservation(Box<Duplicate>),
    Restock(Arc<Restock>),
}

impl Copied {
    pub(super) fn changes_stock(&self) -> bool {
        match self {
            Self::Reservation(copy) => copy.record.state == State::Claimed,
            Self::Restock(_) => true,
        }
    }

    pub(super) fn items(&self) -> Vec<Item> {
        match self {
            Self::Reservation(copy) => copy.record.places().map(Place::item).collect(),
            Self::Restock(restock) => vec![restock.place().item()],
        }
    }
}

impl fmt::Display for Copied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reservation(copy) => f.write_str(&copy.record.name()),
            Self::Restock(it) => write!(f, "{}, change {:?}", it.place().name(), it.key.text),
        }
    }
}

pub(super) trait Write: Send + Sync + 'static {
    type Done: Send + 'static;

    fn shop(&self) -> ShopId;

    fn on_mysql(
        self: Arc<Self>,
        database: &Database,
    ) -> impl Future<Output = Outcome<Self::Done>> + Send;

    fn on_legacy(&self, legacy: &Legacy) -> impl Future<Output = Outcome<Self::Done>> + Send;

    /// In the order in which the follower should take them.
    fn copies(&self, done: &Self::Done) -> Vec<Copied>;
}

impl Write for Order {
    type Done = Record;

    fn shop(&self) -> ShopId {
        self.shop
    }

    async fn on_mysql(self: Arc<Self>, database: &Database) -> Outcome {
        Backend::reserve(database, self).await
    }

    async fn on_legacy(&self, legacy: &Legacy) -> Outcome {
        legacy.reserve(self).await
    }

    fn copies(&self, done: &Record) -> Vec<Copied> {
        vec![Copied::Reservation(Duplicate::of(done.clone()).into())]
    }
}

impl Write for Transition {
    type Done = Record;

    fn shop(&self) -> ShopId {
        self.shop
    }

    async fn on_mysql(self: Arc<Self>, database: &Database) -> Outcome {
        Backend::settle(database, self).await
    }

    async fn on_legacy(&self, legacy: &Legacy) -> Outcome {
        legacy.settle(self).await
    }

    fn copies(&self, done: &Record) -> Vec<Copied> {
        let cause = Some((self.key.clone(), self.request()));
        vec![Copied::Reservation(Duplicate { record: done.clone(), cause }.into())]
    }
}

impl Write for Restock {
    type Done = Restocked;

    fn shop(&self) -> ShopId {
        self.shop
    }

    async fn on_mysql(self: Arc<Self>, database: &Database) -> Outcome<Restocked> {
        database.restock(self).await
    }

    async fn on_legacy(&self, legacy: &Legacy) -> Outcome<Restocked> {
        legacy.restock(self).await
    }

    fn copies(&self, done: &Restocked) -> Vec<Copied> {
        let revoked =
            done.ended.iter().map(|it| Copied::Reservation(Duplicate::of(it.clone()).into()));
        revoked.chain(self.copy(done).map(Arc::new).map(Copied::Restock)).collect()
    }
}
