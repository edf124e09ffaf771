//! Ending the transactions of a process that froze or was cut off, so that its locks go.
//!
//! MySQL does that itself, by `wait_timeout`. ProxySQL does not pass that setting on, and by default
//! leaves such a transaction open for four hours. So behind it, the other processes do it.

use crate::inventory::model::error::Error;
use crate::inventory::store::Store;
use crate::inventory::tables::sessions;
use crate::inventory::tags;
use crate::tagging::{Isolation, error_number};

const NO_SUCH_CONNECTION: u16 = 1094;

pub(crate) async fn end_frozen_transactions(store: &Store) -> Result<(), Error> {
    let pool = store.pool(tags::WATCHDOG);
    let mut tx = pool.begin_with(Isolation::ReadUncommitted).await?;
    sessions::enter(&mut tx, store.max_idle_seconds()).await?;
    let limits = sessions::limits(&mut tx).await?;
    let idle = sessions::idle_times(&mut tx).await?;

    let (mut silent, gone): (Vec<u64>, Vec<u64>) =
        limits.keys().partition(|id| idle.contains_key(id));
    silent.retain(|id| idle[id] > limits[id]);
    let unused = sessions::outside_transactions(&mut tx, &silent).await?;
    silent.retain(|id| !unused.contains(id));
    if !silent.is_empty() {
        // One that was unused may have been given to a new transaction since the first look.
        let idle = sessions::idle_times(&mut tx).await?;
        silent.retain(|id| idle.get(id) > limits.get(id));
    }
    for connection in silent {
        tracing::warn!(connection, "ending the transaction of an engine process that is silent");
        match sessions::kill(&mut tx, connection).await {
            Err(error) if error_number(&error) != Some(NO_SUCH_CONNECTION) => Err(error)?,
            _ => {}
        }
    }
    sessions::forget(&mut tx, &gone).await?;
    Ok(tx.commit().await?)
}
