//! One pod's two registries: binding the legacy store to its database, and the first switch.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::Url;

use super::legacy_store::{LegacyStore, SEAL};
use super::mode::{Mode, Side};
use super::registry::{Entry, Registry, TIMEOUT, in_time};
use super::switch::{SWITCH, Seal, Switch};
use crate::inventory::store::Store;
use crate::inventory::tables::stock;
use crate::inventory::{Error, Options, tags};
use crate::tagging::Pool;

/// In MySQL: a random name for the database, which a failover and a restored backup keep.
const IDENTITY: &str = "cutover:identity";
/// In the legacy store: its [`Owner`].
pub(super) const OWNER: &str = "cutover:owner";
const MAX_ADDRESSES: usize = 64;

/// The database that a legacy store belongs to.
#[derive(Serialize, Deserialize)]
struct Owner {
    identity: String,
    /// It tells a copy that was restored under another name from the original.
    database: String,
    /// Where the database has been found. A process that starts while MySQL is down goes by these.
    addresses: VecDeque<String>,
}

pub(super) struct Control {
    pub(super) legacy: Registry,
    pub(super) mysql: Registry,
    pool: Pool,
    database: String,
    address: String,
    identity: OnceCell<String>,
}

impl Control {
    /// MySQL's registry has a connection of its own, so that it never waits behind buyers.
    pub(super) fn new(
        url: &str,
        options: &Options,
        legacy: Arc<dyn LegacyStore>,
    ) -> Result<Self, Error> {
        let pool = Store::pool_options(options)?.max_connections(1).acquire_timeout(TIMEOUT / 2);
        let pool = pool.connect_lazy(url)?.tagged(tags::CUTOVER);
        let url =
            Url::parse(url).map_err(|it| Error::Invalid(format!("bad database URL: {it}")))?;
        Ok(Self {
            legacy: Registry::Legacy(legacy),
            mysql: Registry::MySql(pool.clone()),
            pool,
            database: url.path().trim_start_matches('/').to_owned(),
            address: format!("{}:{}", url.host_str().unwrap_or(""), url.port().unwrap_or(3306)),
            identity: OnceCell::new(),
        })
    }

    pub(super) fn of(&self, side: Side) -> &Registry {
        match side {
            Side::Legacy => &self.legacy,
            Side::MySql => &self.mysql,
        }
    }

    /// Only the first call that succeeds needs MySQL.
    pub(super) async fn identity(&self) -> Result<&String, Error> {
        let new = || format!("{:032x}", fastrand::u128(..));
        self.identity.get_or_try_init(|| self.mysql.get_or_insert(IDENTITY, new())).await
    }

    pub(super) fn knows_identity(&self) -> bool {
        self.identity.initialized()
    }

    /// Whether the [`OWNER`] entry names this database at this address, as far as is known.
    pub(super) fn owns(&self, entry: &Entry) -> Result<bool, Error> {
        Ok(entry.value()?.is_some_and(|owner: Owner| {
            self.is_owner(&owner, self.identity.get()) && owner.addresses.contains(&self.address)
        }))
    }

    fn is_owner(&self, owner: &Owner, identity: Option<&String>) -> bool {
        owner.database == self.database && identity.is_none_or(|it| *it == owner.identity)
    }

    /// Makes the legacy store this database's, or fails if it is another's.
    pub(super) async fn bind(&self) -> Result<(), Error> {
        let identity = self.identity().await?;
        loop {
            let [entry, switch] = self.legacy.get_each([OWNER, SWITCH]).await?;
            let mut owner = match entry.value::<Owner>()? {
                Some(owner) if !self.is_owner(&owner, Some(identity)) => {
                    return Err(foreign(Some(&owner)));
                }
                Some(owner) if owner.addresses.contains(&self.address) => return Ok(()),
                Some(owner) => owner,
                // Format 1 names no owner, but its database has a switch too.
                None if switch.exists() && self.mysql.switch().await?.is_none() => {
                    return Err(foreign(None));
                }
                None => {
                    let (identity, database) = (identity.clone(), self.database.clone());
                    Owner { identity, database, addresses: VecDeque::new() }
                }
            };
            owner.addresses.push_front(self.address.clone());
            owner.addresses.truncate(MAX_ADDRESSES);
            if self.legacy.replace(&entry, &owner).await? {
                return Ok(());
            }
        }
    }

    /// Fails if the legacy store is another database's, and changes nothing. If MySQL does not
    /// answer within `patience`, the database's name decides.
    pub(super) async fn check_owner(&self, patience: Duration) -> Result<(), Error> {
        let [owner, switch] = self.legacy.get_each([OWNER, SWITCH]).await?;
        let ours = timeout(patience, self.mysql.get_each([IDENTITY, SWITCH])).await;
        match (owner.value::<Owner>()?, ours.ok().and_then(Result::ok)) {
            (Some(owner), ours) => {
                let identity = ours.map(|[identity, _]| identity.value()).transpose()?;
                let identity = identity.map(Option::unwrap_or_default);
                let is_ours = self.is_owner(&owner, identity.as_ref());
                if is_ours { Ok(()) } else { Err(foreign(Some(&owner))) }
            }
            (None, Some([_, ours])) if switch.exists() && !ours.exists() => Err(foreign(None)),
            (None, _) => Ok(()),
        }
    }

    /// The legacy store's seal. If it has none, it gets a new one.
    pub(super) async fn seal(&self) -> Result<Seal, Error> {
        self.legacy.get_or_insert(SEAL, Seal::random()).await
    }

    /// The switch of a pod that has none yet. A database that has stock is in use already, and
    /// must not lose the authority to an empty legacy store.
    pub(super) async fn first_switch(&self) -> Result<Switch, Error> {
        let stock = in_time(async { Ok(stock::page(&self.pool, None, 1).await?) }).await?;
        Ok(Switch::first(if stock.is_empty() { Mode::Redis } else { Mode::MySql }))
    }

    /// Stores the first switch, unless a store has one.
    pub(super) async fn initialize(&self) -> Result<Switch, Error> {
        if let Some(switch) = self.mysql.switch().await? {
            return Ok(switch);
        }
        self.bind().await?;
        let first = self.first_switch().await?.sealed(self.seal().await?);
        let switch = self.legacy.get_or_insert(SWITCH, first).await?;
        self.mysql.raise(switch).await?;
        Ok(switch)
    }

    pub(super) async fn close(&self) {
        self.pool.close().await;
    }
}

fn foreign(owner: Option<&Owner>) -> Error {
    let name = owner.map_or_else(String::new, |owner| format!(", named {:?}", owner.database));
    Error::Invalid(format!(
        "this pod's keys in Redis belong to another database{name}: give each database its own \
         Redis, Redis database number or pod name"
    ))
}
