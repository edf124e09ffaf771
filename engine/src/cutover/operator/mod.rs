//! What the `cutover` commands do. An operator serves no buyer, and is not on the roster.

mod kill;
mod levels;
mod lock;
mod pause;
mod reconcile;
mod records;
mod status;
mod step;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

pub use self::reconcile::Reconciled;
pub use self::status::Status;
use super::both_stores::BothStores;
use super::control::Control;
use super::legacy::Legacy;
use super::legacy_store::LegacyStore;
use super::mode::Side;
use super::roster::Processes;
use crate::inventory::database::Database;
use crate::inventory::store::Store;
use crate::inventory::{Error, Options};

/// Settings for an [`Operator`]. Change the fields of `OperatorOptions::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorOptions {
    /// How long the stores must have agreed before a pod is ready to go on from shadow or mirror.
    /// 5 minutes by default.
    pub soak: Duration,
    /// The longest that writes may wait in one pause, up to a minute. With zero, a reconcile leaves
    /// the items that keep changing unchecked. 2 s by default.
    pub max_pause: Duration,
    /// The engine's [`Options::retention`]. That of a running process counts if it is shorter.
    pub retention: Duration,
}

impl Default for OperatorOptions {
    fn default() -> Self {
        let (soak, max_pause) = (Duration::from_secs(300), Duration::from_secs(2));
        Self { soak, max_pause, retention: Options::default().retention }
    }
}

/// Steers one pod's cut-over.
pub struct Operator {
    stores: BothStores,
    control: Control,
    options: OperatorOptions,
}

fn not_ready(reason: impl Into<String>) -> Error {
    Error::NotReady(vec![reason.into()])
}

impl Operator {
    /// Neither store needs to answer yet. Call it inside a tokio runtime.
    pub fn new(
        url: &str,
        options: OperatorOptions,
        legacy: impl LegacyStore,
    ) -> Result<Self, Error> {
        if options.max_pause > Duration::from_secs(60) {
            return Err(Error::Invalid("a pause may last a minute at most".to_owned()));
        }
        let retention = options.retention;
        let engine =
            Options { replenisher: false, sweeper: false, retention, ..Options::default() };
        let store: Arc<dyn LegacyStore> = Arc::new(legacy);
        let control = Control::new(url, &engine, Arc::clone(&store))?;
        let mysql = Database::new(Store::connect_lazy(url, engine)?);
        // It checks the mode itself before each lot of repairs.
        mysql.store.fence.learn(u64::MAX);
        let stores = BothStores { legacy: Legacy::new(store, retention), mysql };
        Ok(Self { stores, control, options })
    }

    /// Closes the connections.
    pub async fn close(&self) {
        let close = async { tokio::join!(self.control.close(), self.stores.mysql.close()) };
        let _ = timeout(Duration::from_millis(200), close).await;
    }

    async fn processes(&self, sides: &[Side]) -> Result<Processes, Error> {
        let mut processes = Processes::default();
        for &side in sides {
            processes.read(self.control.of(side)).await?;
        }
        Ok(processes)
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operator").field(&self.options).finish()
    }
}
