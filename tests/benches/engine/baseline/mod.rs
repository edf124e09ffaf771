//! Other ways to reserve, as fast as we can make them.
//!
//! Those in MySQL write the engine's own rows, and have advantages over it: a connection each with
//! no pool, prepared statements of any shape, no tags, no deadlines and the client's clock. They
//! find a repeated key by its duplicate-key error, where the engine looks first.

mod books;
mod counter;
mod in_redis;
mod lanes;
mod published;

use std::sync::Arc;

use futures_util::FutureExt;
pub use in_redis::InRedis;
use lanes::Lanes;

use crate::design::Cart;

/// Where a reserve's units come from.
pub enum Source {
    Pool,
    Counter,
}

#[derive(Clone)]
pub struct InMySql {
    pub reserves: Lanes<Cart>,
    pub claims: Lanes<String>,
}

impl InMySql {
    /// Reserves have this many connections, and so do claims.
    pub async fn start(url: &str, source: Source, connections: usize, batch: usize) -> Self {
        let reserves = match source {
            Source::Pool => {
                let pools = published::Pools::start(url).await;
                Lanes::start(url, connections, batch, move |mysql, carts| {
                    published::reserve(Arc::clone(&pools), mysql, carts).boxed()
                })
                .await
            }
            Source::Counter => {
                Lanes::start(url, connections, batch, |it, carts| {
                    counter::reserve(it, carts).boxed()
                })
                .await
            }
        };
        let claims =
            Lanes::start(url, connections, batch, |it, keys| books::claim(it, keys).boxed());
        Self { reserves, claims: claims.await }
    }
}
