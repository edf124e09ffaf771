//! Where an application already counts its stock in Redis.

use crate::inventory::{ItemId, LocationId, ShopId};

/// The counters that your application keeps in Redis: whole numbers of units for sale, which a
/// reserve lowers and a release raises.
///
/// A [`RedisStore`](super::RedisStore) with a layout sells from these very keys and keeps them
/// current, so nothing is loaded first and their readers go on working. Holds and requests' keys
/// are kept beside them, under `holdtime:`.
///
/// ```
/// use holdtime_engine::cutover::{CounterKey, RedisLayout};
/// use holdtime_engine::inventory::{ItemId, LocationId, ShopId};
///
/// /// `stock:42` counts item 42, in one shop with one warehouse.
/// struct StockKeys;
///
/// impl RedisLayout for StockKeys {
///     fn counters(&self, shop: ShopId, item: ItemId) -> Vec<(LocationId, CounterKey)> {
///         let counter = (LocationId(1), CounterKey::String(format!("stock:{item}")));
///         if shop == ShopId(1) { vec![counter] } else { Vec::new() }
///     }
///
///     fn items(&self, key: &str) -> Vec<(ShopId, ItemId)> {
///         let item = key.strip_prefix("stock:").and_then(|id| id.parse().ok());
///         item.map(|id| (ShopId(1), ItemId(id))).into_iter().collect()
///     }
/// }
/// ```
pub trait RedisLayout: Send + Sync + 'static {
    /// An item's counter at each location. No two locations, items or shops may share one. Stock at
    /// a location that is not listed is kept under `holdtime:` alone.
    fn counters(&self, shop: ShopId, item: ItemId) -> Vec<(LocationId, CounterKey)>;

    /// The items that a key has counters of, if any. A reconcile asks this of every key in Redis.
    fn items(&self, key: &str) -> Vec<(ShopId, ItemId)>;
}

/// Where one counter is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CounterKey {
    /// A key that `INCRBY` changes.
    String(String),
    /// A field that `HINCRBY` changes.
    Hash {
        /// The hash's key.
        key: String,
        /// The field.
        field: String,
    },
}
