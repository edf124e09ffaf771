//! The legacy store on Redis. One script does all that must be atomic.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fmt, io};

use jiff::Timestamp;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, IntoConnectionInfo, RedisResult, Script, ScriptInvocation,
};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::store::{Answered, Change, Counter, CounterChange, Hold, LegacyStore, Page, Snapshot};
use crate::inventory::model::ids::Item;
use crate::inventory::{Error, ItemId, LocationId, ShopId};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("redis.lua")));
const TIMEOUT: Duration = Duration::from_secs(3);
const KEYS_PER_PAGE: usize = 500;
const MAX_NAME_BYTES: usize = 64;

/// A [`LegacyStore`] on one Redis primary, 6.2 or later. Its keys begin with `holdtime:NAME:`.
pub struct RedisStore {
    client: Client,
    prefix: String,
    /// With its number, so that a late failure does not close its successor.
    connection: Mutex<(u64, Option<MultiplexedConnection>)>,
}

impl RedisStore {
    /// It connects at the first call. `name` keeps pods apart on one server, and is part of every
    /// key: 1 to 64 ASCII letters, digits, `-` and `_`.
    pub fn new(url: &str, name: &str) -> Result<Self, Error> {
        Self::check_name(name)?;
        let client = url
            .into_connection_info()
            .map(|server| server.set_tcp_settings(TcpSettings::default().set_nodelay(true)))
            .and_then(Client::open)
            .map_err(|error| Error::Invalid(format!("bad Redis URL: {error}")))?;
        Ok(Self { client, prefix: format!("holdtime:{name}:"), connection: Mutex::default() })
    }

    pub(crate) fn check_name(name: &str) -> Result<(), Error> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "a pod's name must have 1 to {MAX_NAME_BYTES} ASCII letters, digits, - and _"
        )))
    }

    /// Any failure closes the connection: after a failover, a new one finds the new primary.
    async fn call<T, F>(&self, work: impl FnOnce(MultiplexedConnection) -> F) -> io::Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let mut used = None;
        let attempt = async {
            let (number, connection) = self.connect().await?;
            used = Some(number);
            work(connection).await
        };
        let cause = match tokio::time::timeout(TIMEOUT, attempt).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {TIMEOUT:?}"),
        };
        if let Ok(mut connection) = self.connection.try_lock()
            && Some(connection.0) == used
        {
            connection.1 = None;
        }
        Err(io::Error::other(format!("Redis at {}: {cause}", self.address())))
    }

    async fn connect(&self) -> RedisResult<(u64, MultiplexedConnection)> {
        let mut slot = self.connection.lock().await;
        if let (number, Some(connection)) = &*slot {
            return Ok((*number, connection.clone()));
        }
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connection = self.client.get_multiplexed_async_connection_with_config(&patient).await?;
        *slot = (slot.0 + 1, Some(connection.clone()));
        Ok((slot.0, connection))
    }

    fn address(&self) -> impl fmt::Display {
        self.client.get_connection_info().addr()
    }

    fn script<'n>(
        &self,
        records: impl ExactSizeIterator<Item = &'n String>,
        items: impl Iterator<Item = Item>,
    ) -> ScriptInvocation<'static> {
        let (prefix, mut script) = (&self.prefix, SCRIPT.prepare_invoke());
        script.arg(records.len());
        for name in records {
            script.key(format!("{prefix}record:{name}"));
        }
        for (shop, item) in items {
            script.key(format!("{prefix}item:{shop}:{item}")).key(self.holds_key(shop, item));
        }
        script
    }

    fn holds_key(&self, shop: ShopId, item: ItemId) -> String {
        format!("{}holds:{shop}:{item}", self.prefix)
    }
}

impl LegacyStore for RedisStore {
    fn read<'a>(&'a self, records: &'a [String], items: &'a [Item]) -> Answered<'a, Snapshot> {
        let script = self.script(records.iter(), items.iter().copied());
        Box::pin(async move {
            let (now, records, hashes): (i64, _, Vec<BTreeMap<String, i64>>) =
                self.call(async |mut redis| script.invoke_async(&mut redis).await).await?;
            let counters = items.iter().zip(&hashes).flat_map(|(&item, hash)| counters(item, hash));
            let now = Timestamp::from_microsecond(now).map_err(io::Error::other)?;
            Ok(Snapshot { now, records, counters: counters.collect() })
        })
    }

    fn write<'a>(&'a self, change: &'a Change) -> Answered<'a, bool> {
        let items = change.counters.iter().map(|counter| (counter.shop, counter.item));
        let mut script = self.script(change.records.iter().map(|record| &record.name), items);
        let records = change.records.iter().map(|record| {
            let keep_until = record.keep_until.map(|time| time.as_millisecond().to_string());
            json!({"expected": record.expected, "value": record.value, "keep_until": keep_until})
        });
        let records: Vec<Value> = records.collect();
        let counters: Vec<Value> = change.counters.iter().map(counter_change).collect();
        let change = json!({"records": records, "counters": counters, "overdraw": change.overdraw});
        script.arg(change.to_string());
        Box::pin(
            async move { self.call(async |mut redis| script.invoke_async(&mut redis).await).await },
        )
    }

    fn holds(&self, shop: ShopId, item: ItemId, location: LocationId) -> Answered<'_, Vec<String>> {
        Box::pin(async move {
            // This drops those that have expired.
            self.read(&[], &[(shop, item)]).await?;
            let mut range = redis::cmd("ZRANGE");
            range.arg(self.holds_key(shop, item)).arg(0).arg(-1);
            let holds: Vec<String> =
                self.call(async |mut redis| range.query_async(&mut redis).await).await?;
            let here = format!("{location}:");
            let name =
                |hold: &String| Some(hold.strip_prefix(&here)?.split_once(':')?.1.to_owned());
            Ok(holds.iter().filter_map(name).collect())
        })
    }

    fn scan(&self, cursor: Option<String>) -> Answered<'_, Page> {
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor.as_deref().unwrap_or("0")).arg("MATCH").arg(format!("{}*", self.prefix));
        scan.arg("COUNT").arg(KEYS_PER_PAGE);
        Box::pin(async move {
            let (next, keys): (String, Vec<String>) =
                self.call(async |mut redis| scan.query_async(&mut redis).await).await?;
            let keys = || keys.iter().filter_map(|key| key.strip_prefix(&self.prefix));
            let item = |key: &str| {
                let (shop, item) = key.strip_prefix("item:")?.split_once(':')?;
                Some((ShopId(shop.parse().ok()?), ItemId(item.parse().ok()?)))
            };
            Ok(Page {
                records: keys()
                    .filter_map(|key| key.strip_prefix("record:"))
                    .map(Into::into)
                    .collect(),
                items: keys().filter_map(item).collect(),
                next: Some(next).filter(|next| next != "0"),
            })
        })
    }
}

fn counters((shop, item): Item, hash: &BTreeMap<String, i64>) -> impl Iterator<Item = Counter> {
    hash.iter().filter_map(move |(field, &on_hand)| {
        let location = LocationId(field.strip_prefix("on_hand:")?.parse().ok()?);
        let held = hash.get(&format!("held:{location}")).copied().unwrap_or(0);
        Some(Counter { shop, item, location, on_hand, held })
    })
}

fn counter_change(CounterChange { location, delta, release, hold, .. }: &CounterChange) -> Value {
    let member = |hold: &Hold| format!("{location}:{}:{}", hold.quantity, hold.name);
    let scored = |hold| [member(hold), hold.expires_at.as_microsecond().to_string()];
    json!({
        "location": location.to_string(),
        "delta": delta.to_string(),
        "release": release.iter().map(member).collect::<Vec<_>>(),
        "hold": hold.iter().map(scored).collect::<Vec<_>>(),
    })
}

/// The URL may hold a password.
impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisStore({}, {})", self.address(), self.prefix)
    }
}
