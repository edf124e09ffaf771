//! Reaching the engine and the database.

use std::sync::Mutex;
use std::time::Duration;

use super::args::{Args, Version};
use super::remote::Remote;
use super::shop::{Engine, Shop};
use super::state::Sale;
use super::tables;
use super::tally::Tally;
use crate::command::pods::Pod;
use crate::inventory::{Error, Inventory, Options, ShopId};
use crate::tagging::{Isolation, Pool, PoolOptions, Tag};

const SETUP: Tag = Tag::from_static("sale_setup");
/// The longest that the engine allows. Its sweeper serves every shop, and must not prune keys that
/// the database's own engine keeps for longer than the default.
const RETENTION: Duration = Duration::from_secs(3653 * 24 * 3600);
const NO_DATABASE: &str = "set --database-url or HOLDTIME_ENGINE_DATABASE_URL: only a sale with \
                           --engine-url and --neighbours none needs no database";

impl Sale {
    pub(super) async fn connect(args: Args) -> Result<Self, String> {
        let remote = args.engine_url.as_ref().map(|url| Remote::new(url, args.timeout));
        let url = args.database_url.as_deref().filter(|url| !url.is_empty());
        let mut options = Options::default();
        (options.timeout, options.retention) = (args.timeout, RETENTION);
        (options.replenisher, options.sweeper) = (args.workers, args.workers);
        let (engine, auditor) = match (remote.transpose()?, url) {
            (None, None) => return Err(NO_DATABASE.to_owned()),
            (None, Some(url)) => {
                let inventory = Inventory::connect(url, options).await;
                let inventory = inventory.map_err(|error| explain(url, error))?;
                (Engine::Local(inventory.clone()), Some(inventory))
            }
            (Some(remote), None) => (Engine::Remote(remote.into()), None),
            (Some(remote), Some(url)) => {
                let auditor = match Inventory::connect(url, options).await {
                    Ok(inventory) => Some(inventory),
                    // The neighbours may have a database to themselves.
                    Err(Error::Schema(_)) => None,
                    Err(error) => return Err(explain(url, error)),
                };
                (Engine::Remote(remote.into()), auditor)
            }
        };
        let pool = match (args.neighbours, url) {
            (Version::None, _) => None,
            (_, None) => return Err(NO_DATABASE.to_owned()),
            (_, Some(url)) => {
                Some(neighbours(url, &args).await.map_err(|error| explain(url, error.into()))?)
            }
        };
        let shop = Shop::new(engine, ShopId(args.shop), args.hold);
        Ok(Self { tally: Mutex::new(Tally::new(args.items)?), args, shop, pool, auditor })
    }

    pub(super) async fn close(&self) {
        if let Some(pool) = &self.pool {
            pool.close().await;
        }
        if let Some(inventory) = &self.auditor {
            inventory.close().await;
        }
    }
}

async fn neighbours(url: &str, args: &Args) -> Result<Pool, sqlx::Error> {
    // As in the engine, a wait for a connection ends first, so that the error names it.
    let options = PoolOptions::new(SETUP)
        .max_connections(args.connections)
        .acquire_timeout(args.timeout / 2)
        .isolation(Isolation::ReadCommitted);
    // A pool of its own: behind ProxySQL, the warning of IF NOT EXISTS pins a connection.
    let setup = options.clone().connect(url).await?;
    let silent = |_| std::io::Error::new(std::io::ErrorKind::TimedOut, "no answer in time");
    tokio::time::timeout(args.timeout, tables::create(&setup)).await.map_err(silent)??;
    setup.close().await;
    options.connect_lazy(url)
}

fn explain(url: &str, error: Error) -> String {
    Pod::only(url.to_owned(), None).explain(error)
}
