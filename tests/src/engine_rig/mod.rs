//! Servers and databases for the tests, and short ways to say common things.

mod database;
mod general_log;
pub mod mysqld;
mod proxysql;
mod redis;
mod relay;
mod service;
mod shop;
pub mod throwaway;

use std::time::{Duration, Instant};

pub use database::Database;
pub use general_log::GeneralLog;
pub use mysqld::Mysqld;
pub use proxysql::{ProxySql, Settings};
pub use relay::{Cut, Relay};
pub use service::{Client, Reply, Service, engine, outcome};
pub use shop::*;

pub use self::redis::Redis;

/// Waits for something that must happen. The limit only keeps a failure from hanging.
pub async fn eventually(what: &str, mut done: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !done().await {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
