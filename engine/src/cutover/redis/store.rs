//! The [`LegacyStore`] calls as Redis commands.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::{fmt, io};

use jiff::Timestamp;
use redis::{Cmd, FromRedisValue, InfoDict, Script, ScriptInvocation};
use serde_json::{Value, json};

use super::connection::Connection;
use super::layout::{CounterKey, RedisLayout};
use crate::cutover::legacy_store::{
    Answered, Change, Counter, CounterChange, Hold, LegacyStore, Page, Risk, SEAL, Snapshot,
};
use crate::inventory::model::ids::Item;
use crate::inventory::{Error, ItemId, LocationId, ShopId};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("script.lua")));
const KEYS_PER_PAGE: usize = 500;
const MAX_NAME_BYTES: usize = 64;

/// A [`LegacyStore`] on one Redis primary, 6.2 or later. Its keys begin with `holdtime:NAME:`.
pub struct RedisStore {
    connection: Connection,
    prefix: String,
    layout: Option<Box<dyn RedisLayout>>,
}

impl RedisStore {
    /// It connects at the first call. `name` keeps pods apart on one server, and is part of every
    /// key: 1 to 64 ASCII letters, digits, `-` and `_`.
    pub fn new(url: &str, name: &str) -> Result<Self, Error> {
        Self::check_name(name)?;
        let connection = Connection::new(url)
            .map_err(|error| Error::Invalid(format!("bad Redis URL: {error}")))?;
        Ok(Self { connection, prefix: format!("holdtime:{name}:"), layout: None })
    }

    /// Sells from the counters that your application already has. Every process and operator of
    /// the pod needs the same layout.
    #[must_use]
    pub fn with_layout(self, layout: impl RedisLayout) -> Self {
        Self { layout: Some(Box::new(layout)), ..self }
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

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> io::Result<T> {
        self.connection.call(async |mut redis| command.query_async(&mut redis).await).await
    }

    /// Calls the script until it has worked off the overdue holds, and answers.
    async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> io::Result<T> {
        loop {
            let call =
                self.connection.call(async |mut redis| script.invoke_async(&mut redis).await);
            if let Some(reply) = call.await? {
                return Ok(reply);
            }
        }
    }

    fn script(&self, records: &[&str], items: &[Item]) -> ScriptInvocation<'static> {
        let prefix = &self.prefix;
        let mut keys = Vec::from_iter(records.iter().map(|name| format!("{prefix}record:{name}")));
        for &(shop, item) in items {
            keys.extend([format!("{prefix}item:{shop}:{item}"), self.holds_key(shop, item)]);
        }
        // The script finds further keys by their positions, which count from 1.
        let mut layout = Vec::new();
        for (at, &(shop, item)) in items.iter().enumerate() {
            for (location, key) in self.layout.iter().flat_map(|it| it.counters(shop, item)) {
                let (counter, location) = (records.len() + 2 * at + 1, location.to_string());
                let mut it =
                    json!({"counter": counter, "location": location, "key": keys.len() + 1});
                keys.push(match key {
                    CounterKey::String(key) => key,
                    CounterKey::Hash { key, field } => {
                        it["field"] = field.into();
                        key
                    }
                });
                layout.push(it);
            }
        }
        let mut call = json!({"records": records.len(), "items": items.len(), "layout": layout});
        if let Some(at) = records.iter().position(|name| *name == SEAL) {
            keys.push(format!("{prefix}run"));
            (call["seal"], call["last_run"]) = (json!(at + 1), json!(keys.len()));
        }
        let mut script = SCRIPT.prepare_invoke();
        script.key(keys).arg(call.to_string());
        script
    }

    fn holds_key(&self, shop: ShopId, item: ItemId) -> String {
        format!("{}holds:{shop}:{item}", self.prefix)
    }
}

impl LegacyStore for RedisStore {
    fn read<'a>(&'a self, records: &'a [String], items: &'a [Item]) -> Answered<'a, Snapshot> {
        let script = self.script(&Vec::from_iter(records.iter().map(String::as_str)), items);
        Box::pin(async move {
            let (now, records, hashes): (i64, _, Vec<BTreeMap<String, i64>>) =
                match self.run(&script).await {
                    // An idle connection's end shows only when it is next used.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {
                        self.run(&script).await?
                    }
                    reply => reply?,
                };
            let counters = items.iter().zip(&hashes).flat_map(|(&item, hash)| counters(item, hash));
            let now = Timestamp::from_microsecond(now).map_err(io::Error::other)?;
            Ok(Snapshot { now, records, counters: counters.collect() })
        })
    }

    fn write<'a>(&'a self, change: &'a Change) -> Answered<'a, bool> {
        let items = change.counters.iter().map(|counter| (counter.shop, counter.item));
        let names = change.records.iter().map(|record| record.name.as_str());
        let mut script = self.script(&Vec::from_iter(names), &Vec::from_iter(items));
        let records = change.records.iter().map(|record| {
            let keep_until = record.keep_until.map(|time| time.as_millisecond().to_string());
            json!({"expected": record.expected, "value": record.value, "keep_until": keep_until})
        });
        let records: Vec<Value> = records.collect();
        let counters: Vec<Value> = change.counters.iter().map(counter_change).collect();
        let change = json!({"records": records, "counters": counters, "overdraw": change.overdraw});
        script.arg(change.to_string());
        Box::pin(async move { self.run(&script).await })
    }

    fn holds(&self, shop: ShopId, item: ItemId, location: LocationId) -> Answered<'_, Vec<String>> {
        Box::pin(async move {
            // This drops those that have expired.
            self.read(&[], &[(shop, item)]).await?;
            let mut range = redis::cmd("ZRANGE");
            range.arg(self.holds_key(shop, item)).arg(0).arg(-1);
            let holds: Vec<String> = self.query(&range).await?;
            let here = format!("{location}:");
            let name =
                |hold: &String| Some(hold.strip_prefix(&here)?.split_once(':')?.1.to_owned());
            Ok(holds.iter().filter_map(name).collect())
        })
    }

    fn scan(&self, cursor: Option<String>) -> Answered<'_, Page> {
        let start = if self.layout.is_some() { "" } else { &self.prefix };
        let mut scan = redis::cmd("SCAN");
        scan.arg(cursor.as_deref().unwrap_or("0")).arg("MATCH").arg(format!("{start}*"));
        scan.arg("COUNT").arg(KEYS_PER_PAGE);
        let item = |key: &str| {
            let (shop, item) = key.strip_prefix("item:")?.split_once(':')?;
            Some((ShopId(shop.parse().ok()?), ItemId(item.parse().ok()?)))
        };
        Box::pin(async move {
            let (next, keys): (String, Vec<Vec<u8>>) = self.query(&scan).await?;
            let mut page = Page { next: Some(next).filter(|next| next != "0"), ..Page::default() };
            for key in keys.iter().filter_map(|key| str::from_utf8(key).ok()) {
                if let Some(key) = key.strip_prefix(&self.prefix) {
                    page.records.extend(key.strip_prefix("record:").map(String::from));
                    page.items.extend(item(key));
                } else {
                    page.items.extend(self.layout.iter().flat_map(|layout| layout.items(key)));
                }
            }
            Ok(page)
        })
    }

    fn risks(&self) -> Answered<'_, Vec<Risk>> {
        Box::pin(async move {
            let (info, mut risks): (InfoDict, _) = (self.query(&redis::cmd("INFO")).await?, vec![]);
            if let Some(policy) = info.get::<String>("maxmemory_policy")
                && policy != "noeviction"
            {
                risks.push(Risk::Eviction(format!(
                    "Redis may evict stock under `maxmemory-policy {policy}`: set `noeviction`"
                )));
            }
            // Managed services often refuse CONFIG.
            let fsync = self.query(redis::cmd("CONFIG").arg("GET").arg("appendfsync")).await;
            let fsync: BTreeMap<String, String> = fsync.unwrap_or_default();
            let cause =
                match (info.get("aof_enabled"), fsync.get("appendfsync").map(String::as_str)) {
                    (Some(1_u8), Some("always")) => return Ok(risks),
                    (Some(1), Some(other)) => format!("it has `appendfsync {other}`"),
                    (Some(1), None) => "it does not tell its `appendfsync`".to_owned(),
                    _ => "it has `appendonly no`".to_owned(),
                };
            risks.push(Risk::Durability(format!(
                "a crash of Redis may lose sales, since {cause}: set `appendonly yes` and \
                 `appendfsync always`"
            )));
            Ok(risks)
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

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RedisStore({}, {})", self.connection, self.prefix)
    }
}
