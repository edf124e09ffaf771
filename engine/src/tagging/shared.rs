//! What the clones of a pool, and the connections taken from it, have in common.

use std::sync::Arc;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{Error, MySql, MySqlPool};

use super::isolation::Isolation;
use super::spares::Spares;
use super::tag::Tag;
use super::text::Placement;
use crate::last_time::LastTime;

/// A connection is pinged before use when it idled this long, or another was lost this recently.
pub(super) const PING_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) connections: MySqlPool,
    /// A pool that the application made has none: its hooks and its other users come first.
    pub(super) spares: Option<Arc<Spares>>,
    pub(super) tag: Tag,
    pub(super) placement: Placement,
    pub(super) isolation: Option<Isolation>,
    /// When a connection was last found dead. After a restart, so are all the others.
    pub(super) last_loss: Arc<LastTime>,
}

impl Shared {
    pub(super) async fn acquire(&self) -> Result<PoolConnection<MySql>, Error> {
        match &self.spares {
            Some(spares) => {
                spares.acquire(&self.connections, self.last_loss.within(PING_AFTER)).await
            }
            None => Box::pin(self.connections.acquire()).await,
        }
    }
}
