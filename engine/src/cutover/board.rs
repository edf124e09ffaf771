//! Named JSON entries that each store keeps for the cut-over itself.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::legacy::failed;
use super::switch::{Mode, Side, Switch};
use super::{Change, LegacyStore, RecordChange};
use crate::inventory::store::Store;
use crate::inventory::tables::{cutover, stock};
use crate::inventory::{Error, Options, tags};
use crate::tagging::Pool;

pub(super) const SWITCH: &str = crate::inventory::fence::ROW;
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) enum Board {
    Legacy(Arc<dyn LegacyStore>),
    MySql(Pool),
}

/// What a name had when it was read.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    name: String,
    text: Option<String>,
    /// By that store's clock.
    pub(super) read_at: Timestamp,
}

impl Entry {
    pub(super) fn exists(&self) -> bool {
        self.text.is_some()
    }

    /// How long before the read that time was.
    pub(super) fn age_of(&self, time: Timestamp) -> Duration {
        self.read_at.duration_since(time).try_into().unwrap_or_default()
    }

    pub(super) fn value<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        self.text.as_deref().map(|text| super::legacy::decode(&self.name, text)).transpose()
    }
}

impl Board {
    pub(super) async fn get_all(&self, names: &[String]) -> Result<Vec<Entry>, Error> {
        let (read_at, texts) = in_time(async {
            match self {
                Self::Legacy(store) => {
                    let snapshot = store.read(names, &[]).await.map_err(failed)?;
                    Ok((snapshot.now, snapshot.records))
                }
                Self::MySql(pool) => cutover::get(pool, names).await,
            }
        })
        .await?;
        let mut texts = texts.into_iter();
        let entry =
            |name: &String| Entry { name: name.clone(), text: texts.next().flatten(), read_at };
        Ok(names.iter().map(entry).collect())
    }

    pub(super) async fn get(&self, name: &str) -> Result<Entry, Error> {
        Ok(self.get_all(&[name.to_owned()]).await?.swap_remove(0))
    }

    /// Gives `false` if the entry has changed since it was read.
    pub(super) async fn replace(&self, old: &Entry, new: &impl Serialize) -> Result<bool, Error> {
        self.swap(old, Some(serde_json::json!(new).to_string())).await
    }

    pub(super) async fn remove(&self, old: &Entry) -> Result<bool, Error> {
        self.swap(old, None).await
    }

    async fn swap(&self, old: &Entry, value: Option<String>) -> Result<bool, Error> {
        in_time(async {
            match self {
                Self::Legacy(store) => {
                    let (name, expected) = (old.name.clone(), old.text.clone());
                    let records = vec![RecordChange { name, expected, value, keep_until: None }];
                    store.write(&Change { records, ..Change::default() }).await.map_err(failed)
                }
                Self::MySql(pool) => {
                    cutover::swap(pool, &old.name, old.text.as_deref(), value.as_deref()).await
                }
            }
        })
        .await
    }

    /// Changes an entry, however many others do. `None` from `change` leaves it as it is.
    pub(super) async fn update<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        mut change: impl FnMut(Option<T>) -> Option<T>,
    ) -> Result<(), Error> {
        loop {
            let entry = self.get(name).await?;
            let Some(new) = change(entry.value()?) else { return Ok(()) };
            if self.replace(&entry, &new).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn switch(&self) -> Result<Option<Switch>, Error> {
        self.get(SWITCH).await?.value()
    }

    /// Stores the switch, unless a newer one is there.
    pub(super) async fn raise(&self, switch: Switch) -> Result<(), Error> {
        self.update(SWITCH, |stored| switch.is_newer_than(stored).then_some(switch)).await
    }

    /// Gives `false` if someone else has moved on from `present`.
    pub(super) async fn advance(&self, present: Switch, next: Switch) -> Result<bool, Error> {
        let entry = self.get(SWITCH).await?;
        let overtaken = entry.value()?.is_some_and(|it: Switch| it.is_newer_than(Some(present)));
        Ok(!overtaken && self.replace(&entry, &next).await?)
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let result = tokio::time::timeout(TIMEOUT, work).await;
    result.unwrap_or_else(|_| Err(Error::unavailable(format!("no answer in {TIMEOUT:?}"))))
}

#[derive(Clone)]
pub(super) struct Boards {
    pub(super) legacy: Board,
    pub(super) mysql: Board,
    pool: Pool,
}

impl Boards {
    /// MySQL's has a connection of its own, so that it never waits behind buyers.
    pub(super) fn new(
        url: &str,
        options: &Options,
        legacy: Arc<dyn LegacyStore>,
    ) -> Result<Self, Error> {
        let pool = Store::pool_options(options)?.max_connections(1).acquire_timeout(TIMEOUT / 2);
        let pool = pool.connect_lazy(url)?.tagged(tags::CUTOVER);
        Ok(Self { legacy: Board::Legacy(legacy), mysql: Board::MySql(pool.clone()), pool })
    }

    pub(super) fn of(&self, side: Side) -> &Board {
        match side {
            Side::Legacy => &self.legacy,
            Side::MySql => &self.mysql,
        }
    }

    /// The switch of a pod that has none yet. A database that has stock is in use already, and
    /// must not lose the authority to an empty legacy store.
    pub(super) async fn first_switch(&self) -> Result<Switch, Error> {
        let stock = in_time(async { Ok(stock::page(&self.pool, None, 1).await?) }).await?;
        Ok(Switch::first(if stock.is_empty() { Mode::Redis } else { Mode::MySql }))
    }

    /// Stores the first switch, unless a store has one.
    pub(super) async fn found(&self) -> Result<Switch, Error> {
        if let Some(switch) = self.mysql.switch().await? {
            return Ok(switch);
        }
        let mut switch = self.first_switch().await?;
        let first = |stored: Option<Switch>| {
            switch = stored.unwrap_or(switch);
            stored.is_none().then_some(switch)
        };
        self.legacy.update(SWITCH, first).await?;
        self.mysql.raise(switch).await?;
        Ok(switch)
    }

    pub(super) async fn close(&self) {
        self.pool.close().await;
    }
}
