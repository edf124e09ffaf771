//! Connections that were in use a moment ago.
//!
//! sqlx pings each connection that comes back to its pool: one more round trip for every statement
//! or transaction. So one that came back in good order waits here for a few milliseconds first.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sqlx::pool::PoolConnection;
use sqlx::{Error, MySql};
use tokio::runtime::Handle;

/// This often all go back to sqlx, which then applies its limits on their age.
const LINGER: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(super) struct Spares(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    connections: Vec<PoolConnection<MySql>>,
    /// Since when a `Collector` has been waiting.
    since: Option<Instant>,
    /// Those who wait for sqlx's pool. While there are any, no connection is kept from it.
    waiting: usize,
}

struct Waiting<'s>(&'s Spares);

/// It closes what is left if its runtime ends.
struct Collector(Option<Arc<Spares>>);

impl Spares {
    /// In `doubt`, sqlx checks the connection.
    pub(super) async fn acquire(
        &self,
        pool: &sqlx::Pool<MySql>,
        doubt: bool,
    ) -> Result<PoolConnection<MySql>, Error> {
        let (_waiting, doubtful) = {
            let mut state = self.state();
            // A runtime that no one drives collects nothing.
            let are_fresh = state.since.is_some_and(|since| since.elapsed() < 10 * LINGER);
            if are_fresh
                && !doubt
                && !pool.is_closed()
                && let Some(connection) = state.connections.pop()
            {
                return Ok(connection);
            }
            state.waiting += 1;
            (Waiting(self), std::mem::take(&mut state.connections))
        };
        drop(doubtful);
        // sqlx's future is large and deeply nested, and every caller's would contain it.
        Box::pin(pool.acquire()).await
    }

    /// The connection must have no transaction, and no result that is still to be read.
    pub(super) fn keep(self: &Arc<Self>, connection: PoolConnection<MySql>, runtime: &Handle) {
        let mut state = self.state();
        if state.waiting > 0 {
            return;
        }
        state.connections.push(connection);
        if state.since.is_none() {
            state.since = Some(Instant::now());
            drop(state);
            runtime.spawn(Collector(Some(Arc::clone(self))).run());
        }
    }

    fn take_all(&self) -> Vec<PoolConnection<MySql>> {
        let mut state = self.state();
        state.since = None;
        std::mem::take(&mut state.connections)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.state().waiting -= 1;
    }
}

impl Collector {
    async fn run(mut self) {
        tokio::time::sleep(LINGER).await;
        drop(self.0.take().map(|spares| spares.take_all()));
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        for connection in self.0.iter().flat_map(|spares| spares.take_all()) {
            drop(connection.detach());
        }
    }
}
