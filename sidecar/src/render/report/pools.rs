//! The report's rows for pools, and for the periods in which one was full.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdtime_core::bucket::{Bucket, FullPeriod, Totals};
use holdtime_core::dialect::Side;
use holdtime_core::pool::{Hostgroup, Pool};
use holdtime_core::tag::Tag;
use holdtime_core::time::{Micros, seconds};
use serde::Serialize;

use crate::render::text::ratio;
use crate::time::timestamp;

const PERIODS_KEPT: usize = 100;
const PARTIES_KEPT: usize = 10;

#[derive(Debug, Serialize)]
pub(crate) struct PoolRow {
    pub proxy: Option<String>,
    pub side: Side,
    pub hostgroup: u32,
    pub server: String,
    pub size: Option<u32>,
    pub size_inferred: bool,
    pub ran_full: bool,
    pub hold_seconds: f64,
    pub mean_connections: f64,
    pub peak_connections: u32,
    pub waiting_seconds: f64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct FullPool {
    pub proxy: Option<String>,
    pub side: Side,
    pub hostgroup: u32,
    /// Of all its servers together.
    pub size: Option<u32>,
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    /// How much of that someone was waiting.
    pub full_seconds: f64,
    pub waiting_seconds: f64,
    pub pool_timeouts: u64,
    pub holders: Vec<Party>,
    pub waiters: Vec<Party>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Party {
    pub tag: String,
    pub seconds: f64,
    pub share: f64,
    /// Connections held, or requests waiting.
    pub mean: f64,
}

/// A proxy is named only when there are several.
fn proxy_name(hostgroup: &Hostgroup, bucket: &Bucket) -> Option<String> {
    (bucket.covered.0.len() > 1).then(|| hostgroup.proxy.to_string())
}

impl PoolRow {
    pub(super) fn all(bucket: &Bucket) -> Vec<Self> {
        let mut by_pool = BTreeMap::<&Pool, Totals>::new();
        for ((_, pool), account) in bucket.accounts.iter().filter(|(it, _)| it.1.has_server()) {
            *by_pool.entry(pool).or_default() += &account.totals;
        }
        let row = |(pool, totals): (&Pool, Totals)| {
            let size = bucket.pools.get(pool).and_then(|facts| facts.size);
            let queue = bucket.queues.get(&pool.hostgroup);
            Some(Self {
                proxy: proxy_name(&pool.hostgroup, bucket),
                side: pool.hostgroup.side,
                hostgroup: pool.hostgroup.id?,
                server: pool.server.to_string(),
                size: size.map(|size| size.connections),
                size_inferred: size.is_some_and(|size| size.is_inferred),
                ran_full: totals.waiting > 0 || queue.is_some_and(|it| !it.full.is_empty()),
                hold_seconds: seconds(totals.hold()),
                mean_connections: ratio(totals.hold(), bucket.covered.duration()),
                // Estimates can overlap by a hair.
                peak_connections: bucket
                    .pool_peak(pool)
                    .min(size.map_or(u32::MAX, |it| it.connections)),
                waiting_seconds: seconds(totals.waiting),
            })
        };
        by_pool.into_iter().filter_map(row).collect()
    }
}

impl FullPool {
    /// Those in which requests waited longest, in order of time.
    pub(super) fn worst(mut periods: Vec<FullPeriod>, bucket: &Bucket) -> Vec<Self> {
        periods.sort_by_key(|period| Reverse(period.full));
        periods.truncate(PERIODS_KEPT);
        periods.sort_by_key(|period| period.period);
        periods.iter().filter_map(|period| Self::of(period, bucket)).collect()
    }

    fn of(full: &FullPeriod, bucket: &Bucket) -> Option<Self> {
        let FullPeriod { hostgroup, period, .. } = full;
        let shares = bucket.shares(hostgroup, *period);
        let sum = |parties: &[(Tag, Micros)]| parties.iter().map(|(_, time)| time).sum();
        let listed = |parties: &[(Tag, Micros)]| {
            let all = sum(parties);
            let listed = parties.iter().take(PARTIES_KEPT).map(|(tag, time)| Party {
                tag: tag.name().into(),
                seconds: seconds(*time),
                share: ratio(*time, all),
                mean: ratio(*time, period.length()),
            });
            listed.collect()
        };
        Some(Self {
            proxy: proxy_name(hostgroup, bucket),
            side: hostgroup.side,
            hostgroup: hostgroup.id?,
            size: bucket.hostgroup_size(hostgroup),
            start: timestamp(period.since).to_string(),
            end: timestamp(period.until).to_string(),
            duration_seconds: seconds(period.length()),
            full_seconds: seconds(full.full),
            waiting_seconds: seconds(sum(&shares.waiters)),
            pool_timeouts: full.pool_timeouts,
            holders: listed(&shares.holders),
            waiters: listed(&shares.waiters),
        })
    }
}
