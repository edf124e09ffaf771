//! The connection to a Redis primary.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, io};

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::io::tcp::TcpSettings;
use redis::{Client, IntoConnectionInfo, RedisResult};

const TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Connection {
    client: Client,
    manager: Mutex<Option<ConnectionManager>>,
}

impl Connection {
    /// It connects at the first call.
    pub(super) fn new(url: &str) -> RedisResult<Self> {
        let tcp = TcpSettings::default().set_nodelay(true);
        let client = Client::open(url.into_connection_info()?.set_tcp_settings(tcp))?;
        Ok(Self { client, manager: Mutex::default() })
    }

    pub(super) async fn call<T, F>(
        &self,
        work: impl FnOnce(ConnectionManager) -> F,
    ) -> io::Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let result = async { work(self.manager()?).await }.await;
        result.map_err(|error| {
            // The manager reconnects when the connection breaks. A failover may instead leave it
            // silent, or open to what is now a replica.
            if error.is_timeout() || error.to_string().to_uppercase().contains("READONLY") {
                *self.slot() = None;
            }
            let is_dropped = error.is_connection_dropped();
            let kind =
                if is_dropped { io::ErrorKind::ConnectionReset } else { io::ErrorKind::Other };
            io::Error::new(kind, format!("Redis at {self}: {error}"))
        })
    }

    fn manager(&self) -> RedisResult<ConnectionManager> {
        let mut slot = self.slot();
        if let Some(manager) = &*slot {
            return Ok(manager.clone());
        }
        // Callers retry, and need to hear soon that Redis is down.
        let config = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let manager = ConnectionManager::new_lazy_with_config(self.client.clone(), config)?;
        Ok(slot.insert(manager).clone())
    }

    fn slot(&self) -> MutexGuard<'_, Option<ConnectionManager>> {
        self.manager.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The address alone: the URL may hold a password.
impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.client.get_connection_info().addr().fmt(f)
    }
}
