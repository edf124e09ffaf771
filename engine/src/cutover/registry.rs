//! Named JSON entries that each store keeps for the cut-over itself.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::legacy_store::{Change, LegacyStore, RecordChange, decode, failed};
use super::mode::Side;
use super::switch::{SWITCH, Switch};
use crate::inventory::Error;
use crate::inventory::tables::cutover;
use crate::tagging::Pool;

pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) enum Registry {
    Legacy(Arc<dyn LegacyStore>),
    MySql(Pool),
}

/// What a name had when it was read.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) name: String,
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
        self.text.as_deref().map(|text| decode(&self.name, text)).transpose()
    }
}

impl Registry {
    pub(super) fn side(&self) -> Side {
        match self {
            Self::Legacy(_) => Side::Legacy,
            Self::MySql(_) => Side::MySql,
        }
    }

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

    /// Reads them at one moment.
    pub(super) async fn get_each<const N: usize>(
        &self,
        names: [&str; N],
    ) -> Result<[Entry; N], Error> {
        let entries = self.get_all(&names.map(String::from)).await?;
        Ok(std::array::from_fn(|at| entries[at].clone()))
    }

    pub(super) async fn get(&self, name: &str) -> Result<Entry, Error> {
        self.get_each([name]).await.map(|[entry]| entry)
    }

    /// The value that the name has, which is `first` if it had none.
    pub(super) async fn get_or_insert<T>(&self, name: &str, first: T) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
    {
        loop {
            let entry = self.get(name).await?;
            match entry.value()? {
                Some(value) => return Ok(value),
                None if self.replace(&entry, &first).await? => return Ok(first),
                None => {}
            }
        }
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

pub(super) async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let result = tokio::time::timeout(TIMEOUT, work).await;
    result.unwrap_or_else(|_| Err(Error::unavailable(format!("no answer in {TIMEOUT:?}"))))
}
