//! Slices as the rows of a table. `docs/formats.md` describes the columns.
//!
//! A slice is one row with no tag, which has all that is not a tag's sum as JSON, and then a row
//! for each tag in each pool. The proxy's name is left out: whoever reads a file names it.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use holdtime_core::bucket::{
    Account, Bucket, Chain, ChainKey, FINEST_STEP, Lengths, Link, Nested, PoolFacts, Queue, Slot,
    Timeline, Totals,
};
use holdtime_core::dialect::Side;
use holdtime_core::evidence::Evidence;
use holdtime_core::hold::{LockKind, PeakOf, PoolSize};
use holdtime_core::pool::{Hostgroup, Pool};
use holdtime_core::profile::Profile;
use holdtime_core::tag::Tag;
use holdtime_core::time::{Intervals, Micros, Window};
use parquet::data_type::ByteArray;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::slice::Slice;
use super::table::{Columns, Row};

const VERSION: u32 = 1;

#[rustfmt::skip]
const COLUMNS: Columns<23, 7> = Columns {
    numbers: [
        "since", "until", "hostgroup",
        "executing_us", "idle_in_transaction_us", "pinned_us", "unconfirmed_us",
        "waiting_us", "blocked_us", "blocking_us",
        "reads", "writes", "other_statements", "lock_timeouts", "deadlocks", "pool_timeouts",
        "commits", "rollbacks", "abandoned", "unknown_ends",
        "holds_us", "longest_hold_us", "peak_connections",
    ],
    texts: ["tag", "side", "server", "pins", "lengths", "timeline", "details"],
};

/// What a file says of itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Footer {
    pub version: u32,
    /// It has the journal's files up to the one of this number.
    pub through: u64,
    /// Its place in [`super::RESOLUTIONS`].
    pub resolution: usize,
    /// In a sidecar's answer: all that the sidecar has.
    pub available: Option<Window>,
}

/// A side and the hostgroup's id.
type StoredHostgroup = (Side, Option<u32>);

#[derive(Serialize, Deserialize)]
struct Details {
    step: Micros,
    covered: Vec<Window>,
    pools: Vec<StoredPool>,
    /// When each hostgroup was full, and when requests gave up on it.
    queues: Vec<(StoredHostgroup, Intervals, BTreeMap<Micros, u64>)>,
    chains: Vec<StoredChain>,
    nested: Vec<((Tag, Tag), Nested)>,
    evidence: Evidence,
    profile: Profile,
}

#[derive(Serialize, Deserialize)]
struct StoredPool {
    hostgroup: StoredHostgroup,
    server: String,
    size: Option<u32>,
    is_size_inferred: bool,
    has_written: bool,
    peak: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct StoredChain {
    hostgroup: StoredHostgroup,
    /// The root's and the victims'.
    tags: (Tag, Tag),
    lock: LockKind,
    table: Option<Rc<str>>,
    blocked: Micros,
    measured: Micros,
    victims: u64,
    period: Window,
    locked: Window,
    root: Link,
    victim: Link,
    through: Option<Link>,
}

pub(crate) fn encode(slices: &[Slice], footer: Footer) -> io::Result<Vec<u8>> {
    let mut rows = Vec::new();
    for Slice { bucket, profile } in slices {
        let Window { since, until } = bucket.period;
        let mut numbers = [0; 23];
        numbers[..3].copy_from_slice(&[since, until, -1]);
        let mut texts = [""; 7].map(ByteArray::from);
        texts[6] = serde_json::to_vec(&Details::of(bucket, profile))?.into();
        rows.push((numbers, texts));

        let (mut accounts, mut previous) = (Vec::from_iter(&bucket.accounts), None);
        accounts.sort_unstable_by_key(|(key, _)| *key);
        for ((tag, pool), account) in accounts {
            let is_first = previous.replace(tag) != Some(tag);
            rows.push(row(bucket, (tag, pool), account, is_first)?);
        }
    }
    let footer = serde_json::to_string(&Footer { version: VERSION, ..footer })?;
    COLUMNS.encode(&rows, footer).map_err(io::Error::other)
}

/// Gives the slices that overlap `window`, with `proxy` as the name of their proxy.
pub(crate) fn decode(
    bytes: Vec<u8>,
    proxy: &Rc<str>,
    window: Window,
) -> io::Result<(Vec<Slice>, Footer)> {
    let (rows, footer) = COLUMNS.decode(bytes).map_err(io::Error::other)?;
    let footer: Footer = serde_json::from_str(&footer)?;
    if footer.version != VERSION {
        let version = footer.version;
        return Err(io::Error::other(format!(
            "it has format {version}, and this release reads {VERSION}"
        )));
    }
    let (mut slices, mut tags) = (Vec::<Slice>::new(), foldhash::HashMap::default());
    let mut pools = foldhash::HashMap::default();
    for (numbers, texts) in
        rows.iter().filter(|row| window.overlap(Window::new(row.0[0], row.0[1])) > 0)
    {
        let [tag, side, server, .., details] = texts.each_ref().map(ByteArray::data);
        if !details.is_empty() {
            let details: Details = serde_json::from_slice(details)?;
            slices.push(details.into_slice(Window::new(numbers[0], numbers[1]), proxy));
        } else if let Some(Slice { bucket, .. }) = slices.last_mut() {
            let tag = tags.entry(tag).or_insert_with(|| Tag::new(&String::from_utf8_lossy(tag)));
            let pool = pools.entry((side, numbers[2], server)).or_insert_with(|| {
                let is_postgres = side == Side::Postgres.dialect().prefix.as_bytes();
                let side = if is_postgres { Side::Postgres } else { Side::MySql };
                let hostgroup = hostgroup((side, numbers[2].try_into().ok()), proxy);
                Pool::new(hostgroup, &String::from_utf8_lossy(server))
            });
            add_row(bucket, (tag, pool), numbers, texts)?;
        }
    }
    Ok((slices, footer))
}

/// A tag's first row also has its hold lengths and its peak, which are of all pools.
fn row(
    bucket: &Bucket,
    (tag, pool): (&Tag, &Pool),
    account: &Account,
    is_first: bool,
) -> io::Result<Row<23, 7>> {
    let (sums, Hostgroup { proxy, side, id }) = (&account.totals, &pool.hostgroup);
    let lengths = bucket.lengths.get(tag).filter(|_| is_first);
    let peak = bucket.peaks.get(&PeakOf::Tag(tag.clone(), proxy.clone())).filter(|_| is_first);
    let [commits, rollbacks, abandoned, unknown] = sums.transactions.map(|it| it as i64);
    #[rustfmt::skip]
    let numbers = [
        bucket.period.since, bucket.period.until, id.map_or(-1, i64::from),
        sums.executing, sums.idle_in_transaction, sums.pinned_total(), sums.unconfirmed,
        sums.waiting, sums.blocked, sums.blocking,
        sums.reads as i64, sums.writes as i64, sums.other_statements as i64,
        sums.lock_timeouts as i64, sums.deadlocks as i64, sums.pool_timeouts as i64,
        commits, rollbacks, abandoned, unknown,
        lengths.map_or(0, |it| it.sum), lengths.map_or(0, |it| it.max), peak.map_or(0, |it| (*it).into()),
    ];
    let timeline = account.timeline.iter().next().map(|(first, _)| {
        let series = |of: fn(&Slot) -> f32| {
            Vec::from_iter(account.timeline.iter().map(|it| rounded(of(it.1))))
        };
        let (held, waiting) = (series(|it| it.held), series(|it| it.waiting));
        (first, [held, waiting, series(|it| it.statements), series(|it| it.statement_time)])
    });
    let texts = [
        tag.name().into(),
        side.dialect().prefix.into(),
        (*pool.server).into(),
        json(Some(&sums.pinned).filter(|it| !it.is_empty()))?,
        json(lengths.map(|it| it.bins.iter().copied().unzip::<_, _, Vec<_>, Vec<_>>()))?,
        json(timeline)?,
        "".into(),
    ];
    Ok((numbers, texts))
}

fn add_row(
    bucket: &mut Bucket,
    (tag, pool): (&Tag, &Pool),
    numbers: &[i64; 23],
    texts: &[ByteArray; 7],
) -> io::Result<()> {
    #[rustfmt::skip]
    let [
        _, _, _, executing, idle_in_transaction, _, unconfirmed, waiting, blocked, blocking,
        counts @ .., sum, max, peak,
    ] = *numbers;
    let [
        reads,
        writes,
        other_statements,
        lock_timeouts,
        deadlocks,
        pool_timeouts,
        transactions @ ..,
    ] = counts.map(|count| count as u64);
    let [_, _, _, pins, lengths, timeline, _] = texts;
    #[rustfmt::skip]
    let totals = Totals {
        executing, idle_in_transaction, pinned: parsed(pins)?, unconfirmed, waiting, blocked, blocking,
        reads, writes, other_statements, lock_timeouts, deadlocks, pool_timeouts, transactions,
    };
    let (first, [held, waiting, statements, times]): (i64, [Vec<f32>; 4]) = parsed(timeline)?;
    let slots = held.into_iter().zip(waiting).zip(statements.into_iter().zip(times));
    let slots = slots.map(|((held, waiting), (statements, statement_time))| Slot {
        held,
        waiting,
        statements,
        statement_time,
    });
    bucket.accounts.insert(
        (tag.clone(), pool.clone()),
        Account { totals, timeline: Timeline::new(first, slots) },
    );

    let (bins, holds): (Vec<u16>, Vec<u64>) = parsed(lengths)?;
    if !bins.is_empty() {
        let (count, bins) = (holds.iter().sum(), bins.into_iter().zip(holds).collect());
        bucket.lengths.insert(tag.clone(), Lengths { count, sum, max, bins });
    }
    if peak > 0 {
        bucket.peaks.insert(PeakOf::Tag(tag.clone(), pool.hostgroup.proxy.clone()), peak as u32);
    }
    Ok(())
}

impl Details {
    fn of(bucket: &Bucket, profile: &Profile) -> Self {
        let stored = |it: &Hostgroup| (it.side, it.id);
        let pools = bucket.pools.iter().map(|(pool, facts)| StoredPool {
            hostgroup: stored(&pool.hostgroup),
            server: pool.server.to_string(),
            size: facts.size.map(|size| size.connections),
            is_size_inferred: facts.size.is_some_and(|size| size.is_inferred),
            has_written: facts.has_written,
            peak: bucket.peaks.get(&PeakOf::Pool(pool.clone())).copied(),
        });
        let chains = bucket.chains.iter().map(|(key, chain)| {
            let (ChainKey { hostgroup, root, victim, lock, table }, chain) =
                (key.clone(), chain.clone());
            let (hostgroup, tags) = (stored(&hostgroup), (root, victim));
            let Chain { blocked, measured, victims, period, locked, root, victim, through } = chain;
            StoredChain {
                hostgroup,
                tags,
                lock,
                table,
                blocked,
                measured,
                victims,
                period,
                locked,
                root,
                victim,
                through,
            }
        });
        let queues = bucket.queues.iter();
        let mut profile = profile.clone();
        profile.remove_literals();
        Self {
            step: bucket.step,
            covered: bucket.covered.0.values().flatten().copied().collect(),
            pools: pools.collect(),
            queues: queues
                .map(|(of, it)| (stored(of), it.full.clone(), it.timeouts.clone()))
                .collect(),
            chains: chains.collect(),
            nested: bucket.nested.clone().into_iter().collect(),
            evidence: bucket.evidence.clone(),
            profile,
        }
    }

    fn into_slice(mut self, period: Window, proxy: &Rc<str>) -> Slice {
        let mut bucket = Bucket::new(period);
        bucket.coarsen_to(self.step.min(FINEST_STEP << 32));
        self.covered.into_iter().for_each(|period| bucket.covered.add(proxy, period));
        for it in self.pools {
            let pool = Pool::new(hostgroup(it.hostgroup, proxy), &it.server);
            let size = it
                .size
                .map(|connections| PoolSize { connections, is_inferred: it.is_size_inferred });
            bucket.peaks.extend(it.peak.map(|peak| (PeakOf::Pool(pool.clone()), peak)));
            bucket.pools.insert(pool, PoolFacts { size, has_written: it.has_written });
        }
        for (of, full, timeouts) in self.queues {
            bucket.queues.insert(hostgroup(of, proxy), Queue { full, timeouts });
        }
        for it in self.chains {
            let (hostgroup, (root, victim)) = (hostgroup(it.hostgroup, proxy), it.tags);
            let key = ChainKey { hostgroup, root, victim, lock: it.lock, table: it.table };
            let StoredChain {
                blocked,
                measured,
                victims,
                period,
                locked,
                root,
                victim,
                through,
                ..
            } = it;
            bucket.chains.insert(
                key,
                Chain { blocked, measured, victims, period, locked, root, victim, through },
            );
        }
        bucket.nested.extend(self.nested);
        if !std::mem::take(&mut self.evidence.unaudited_proxies).is_empty() {
            self.evidence.unaudited_proxies.insert(proxy.to_string());
        }
        bucket.evidence = self.evidence;
        self.profile.name_proxy(proxy);
        Slice { bucket, profile: self.profile }
    }
}

fn hostgroup((side, id): StoredHostgroup, proxy: &Rc<str>) -> Hostgroup {
    Hostgroup { proxy: Rc::clone(proxy), side, id }
}

/// To three digits, which compress to half as much.
fn rounded(value: f32) -> u64 {
    let value = value.round() as u64;
    let unit = 10_u64.pow(value.checked_ilog10().unwrap_or(0).saturating_sub(2));
    (value + unit / 2) / unit * unit
}

/// An empty text stands for nothing.
fn json(value: Option<impl Serialize>) -> io::Result<ByteArray> {
    Ok(value.map(|it| serde_json::to_vec(&it)).transpose()?.unwrap_or_default().into())
}

fn parsed<T: DeserializeOwned + Default>(text: &ByteArray) -> io::Result<T> {
    Ok(if text.is_empty() { T::default() } else { serde_json::from_slice(text.data())? })
}
