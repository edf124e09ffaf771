//! The report. Its fields are the JSON format, which only ever grows.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{caveats, summary};
use crate::advice::{self, Advice, Finding, FullPool, Hint};
use crate::analysis::{Analysis, GroupBy, Period, Reach};
use crate::time::{Micros, seconds, timestamp};
use crate::totals::{
    GroupId, GroupTotals, Lengths, Location, Outcome, PinCause, PoolId, Tally, Totals,
};

/// The engine's tags all begin so.
const RESERVATION_PREFIX: &str = "inventory_";
const REFILL_TAG: &str = "inventory_refill";

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub format_version: u32,
    pub summary: String,
    pub by: GroupBy,
    pub start: String,
    pub end: String,
    pub duration_seconds: f64,
    pub proxies: usize,
    pub events: u64,
    pub events_read: u64,
    pub skipped_records: u64,
    pub hold_seconds: f64,
    pub mean_connections: f64,
    pub waiting_seconds: f64,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    pub tags: Vec<Row>,
    pub pools: Vec<PoolRow>,
    pub reservations: Option<Reservations>,
    pub faults: Vec<FaultRow>,
    pub findings: Vec<Finding>,
    pub hints: Vec<Hint>,
    pub full_pools: Vec<FullPool>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Row {
    pub tag: String,
    pub hold_seconds: f64,
    pub share: f64,
    pub mean_connections: f64,
    pub peak_connections: u32,
    pub executing_seconds: f64,
    pub idle_in_transaction_seconds: f64,
    pub pinned_seconds: f64,
    pub pinned_seconds_by_cause: BTreeMap<&'static str, f64>,
    pub unconfirmed_seconds: f64,
    pub waiting_seconds: f64,
    pub holds: u64,
    pub hold_p50_seconds: f64,
    pub hold_p99_seconds: f64,
    pub hold_max_seconds: f64,
    pub transactions: u64,
    pub commits: u64,
    pub rollbacks: u64,
    pub abandoned_transactions: u64,
    pub reads: u64,
    pub writes: u64,
    pub pool_timeouts: u64,
    /// `None` when the log has no error numbers.
    pub lock_errors: Option<u64>,
    /// In the hostgroups that were seen writing.
    pub writer_reads: u64,
    pub writer_transactions: u64,
    /// In a sidecar, not every tag has.
    #[serde(skip)]
    pub has_percentiles: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct PoolRow {
    /// The folder, when there are several.
    pub proxy: Option<String>,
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

#[derive(Debug, Serialize)]
pub(crate) struct Reservations {
    pub hold_seconds: f64,
    pub share: f64,
    pub mean_connections: f64,
    /// The connections of the pools that they used, if known.
    pub pool_size: Option<u32>,
    pub transactions: u64,
    pub rollbacks: u64,
    pub refills: u64,
    pub nested_statements: u64,
    pub nested_seconds: f64,
    /// The tags of the transactions that they were nested in, with the statements in each.
    pub nested_in: BTreeMap<String, u64>,
    pub waiting_seconds: f64,
    pub pool_timeouts: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct FaultRow {
    pub kind: &'static str,
    pub count: u64,
    pub first: Vec<Place>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Place {
    pub file: String,
    pub offset: u64,
}

/// What every share and mean is a part of.
#[derive(Clone, Copy)]
struct Whole {
    hold: Micros,
    duration: Micros,
    pool_timeouts: u64,
}

impl Report {
    /// Of an analysis that is finished. `warnings` are those that came up while finding the logs.
    pub fn new(analysis: &Analysis, warnings: Vec<String>) -> Self {
        let period = analysis.period(Reach::Whole);
        let cases = advice::cases(analysis, &period);
        let advice = Advice::new(&cases, analysis, &period, &analysis.usage(&period));
        Self::of(analysis, &period, advice, warnings)
    }

    /// Of a sidecar's last minutes, it has no caveats of its own, and peaks are those of all time.
    pub fn of(
        analysis: &Analysis,
        period: &Period,
        advice: Advice,
        mut warnings: Vec<String>,
    ) -> Self {
        let totals = &analysis.books.totals;
        let seen = &totals.observations;
        let mut all = Tally::default();
        let (by_group, writers) = (period.by_group(), advice::writers(analysis));
        let mut on_writer: BTreeMap<GroupId, Tally> = BTreeMap::new();
        let mut by_pool: BTreeMap<PoolId, Tally> = BTreeMap::new();
        for (account, tally) in &period.accounts {
            all += tally;
            if writers.contains(&account.pool) {
                *on_writer.entry(account.group).or_default() += tally;
            }
            *by_pool.entry(account.pool).or_default() += tally;
        }
        let Period { start, end, duration, .. } = *period;
        let whole = Whole { hold: all.hold(), duration, pool_timeouts: all.pool_timeouts };

        let (details, nothing) =
            (totals.by_group().collect::<BTreeMap<_, _>>(), GroupTotals::default());
        let has_errno = seen.without_errno < seen.events;
        let row = |(group, tally): (&GroupId, &Tally)| {
            let details = details.get(group).copied().unwrap_or(&nothing);
            let (lengths, has_percentiles) = match period.chapter.lengths.get(group) {
                _ if period.reach == Reach::Whole => (&details.lengths, true),
                Some((lengths, has_percentiles)) => (lengths, *has_percentiles),
                None => (&nothing.lengths, false),
            };
            let on_writer = on_writer.get(group).cloned().unwrap_or_default();
            Row {
                peak_connections: details.held.peak(),
                writer_reads: on_writer.work.reads,
                writer_transactions: on_writer.transactions.iter().sum(),
                has_percentiles,
                ..Row::new(totals.groups.name(*group), tally, lengths, whole, has_errno)
            }
        };
        let mut tags: Vec<Row> = by_group.iter().map(row).collect();
        tags.sort_by(|a, b| {
            b.hold_seconds.total_cmp(&a.hold_seconds).then_with(|| a.tag.cmp(&b.tag))
        });
        let mut pools: Vec<PoolRow> = by_pool
            .iter()
            .filter_map(|(&pool, tally)| PoolRow::new(pool, tally, whole, analysis))
            .collect();
        pools.sort_by(|a, b| {
            (&a.proxy, a.hostgroup, &a.server).cmp(&(&b.proxy, b.hostgroup, &b.server))
        });

        let most: u32 = pools.iter().map(|pool| pool.peak_connections).sum();
        tags.iter_mut().for_each(|row| row.peak_connections = row.peak_connections.min(most));

        let by = analysis.options.by;
        let mut report = Self {
            format_version: 1,
            summary: String::new(),
            by,
            start: timestamp(start).to_string(),
            end: timestamp(end).to_string(),
            duration_seconds: seconds(duration),
            proxies: analysis.proxies.iter().filter(|(_, proxy)| proxy.has_statements()).count(),
            events: period.events,
            events_read: seen.events,
            skipped_records: seen.skipped_records(),
            hold_seconds: seconds(all.hold()),
            mean_connections: ratio(all.hold(), duration),
            waiting_seconds: seconds(all.waiting),
            warnings: Vec::new(),
            notes: Vec::new(),
            tags,
            pools,
            reservations: Reservations::new(&by_group, period, whole, analysis)
                .filter(|_| by == GroupBy::Tag),
            faults: faults(totals),
            findings: advice.findings,
            hints: advice.hints,
            full_pools: advice.full_pools,
        };
        report.summary = summary::sentence(&report);
        if period.reach == Reach::Whole {
            warnings.extend(caveats::warnings(&report, analysis));
        }
        report.notes = caveats::notes(&report, analysis, period);
        report.warnings = warnings;
        report
    }
}

/// The connections of a hostgroup's servers, on one proxy or on all, and whether that is inferred.
pub(crate) fn hostgroup_size(
    analysis: &Analysis,
    proxy: Option<usize>,
    hostgroup: u32,
) -> Option<(u32, bool)> {
    let pools = analysis.books.totals.pools.iter().enumerate().filter(|(_, pool)| {
        let is_in = pool.hostgroup == Some(hostgroup) && proxy.is_none_or(|it| it == pool.proxy);
        is_in && !pool.server.is_empty()
    });
    let mut sizes = pools.map(|(index, pool)| {
        let size = analysis.books.ledger.estimate(PoolId(index)).size.or(pool.size)?;
        Some((size, Some(size) != pool.size))
    });
    let add = |(sum, any): (u32, bool), part: Option<(u32, bool)>| {
        part.map(|(size, is_inferred)| (sum.saturating_add(size), any || is_inferred))
    };
    sizes.try_fold((0, false), add).filter(|(size, _)| *size > 0)
}

pub(crate) fn ratio(part: Micros, whole: Micros) -> f64 {
    if whole > 0 { (part as f64 / whole as f64 * 1e6).round() / 1e6 } else { 0.0 }
}

fn faults(totals: &Totals) -> Vec<FaultRow> {
    let place =
        |location: &Location| Place { file: location.file.to_string(), offset: location.offset };
    let faults = totals.observations.faults.iter();
    faults
        .map(|(fault, found)| FaultRow {
            kind: fault.describe().0,
            count: found.count,
            first: found.first.iter().map(place).collect(),
        })
        .collect()
}

impl Row {
    fn new(tag: &str, tally: &Tally, lengths: &Lengths, whole: Whole, has_errno: bool) -> Self {
        let causes = PinCause::ALL.iter().zip(tally.pinned).filter(|(_, time)| *time > 0);
        let transactions = |outcome: Outcome| tally.transactions[outcome as usize];
        Self {
            tag: tag.into(),
            hold_seconds: seconds(tally.hold()),
            share: ratio(tally.hold(), whole.hold),
            mean_connections: ratio(tally.hold(), whole.duration),
            peak_connections: 0,
            executing_seconds: seconds(tally.work.executing),
            idle_in_transaction_seconds: seconds(tally.work.idle_in_transaction),
            pinned_seconds: seconds(tally.pinned_total()),
            pinned_seconds_by_cause: causes
                .map(|((_, name, _), time)| (*name, seconds(time)))
                .collect(),
            unconfirmed_seconds: seconds(tally.unconfirmed),
            waiting_seconds: seconds(tally.waiting),
            holds: lengths.count,
            hold_p50_seconds: seconds(lengths.percentile(50)),
            hold_p99_seconds: seconds(lengths.percentile(99)),
            hold_max_seconds: seconds(lengths.max),
            transactions: tally.transactions.iter().sum(),
            commits: transactions(Outcome::Commit),
            rollbacks: transactions(Outcome::Rollback),
            abandoned_transactions: transactions(Outcome::Abandoned),
            reads: tally.work.reads,
            writes: tally.work.writes,
            pool_timeouts: tally.pool_timeouts,
            lock_errors: has_errno.then_some(tally.work.lock_wait_timeouts + tally.work.deadlocks),
            writer_reads: 0,
            writer_transactions: 0,
            has_percentiles: true,
        }
    }
}

impl PoolRow {
    fn new(id: PoolId, tally: &Tally, whole: Whole, analysis: &Analysis) -> Option<Self> {
        let pool = &analysis.books.totals.pools[id.0];
        let estimate = analysis.books.ledger.estimate(id);

        Some(Self {
            proxy: analysis.proxy_name(pool.proxy),
            hostgroup: pool.hostgroup.filter(|_| pool.held.peak() > 0 || tally.hold() > 0)?,
            server: pool.server.clone(),
            size: estimate.size,
            size_inferred: estimate.size != pool.size,
            ran_full: tally.waiting > 0 || (whole.pool_timeouts > 0 && estimate.proven_full),
            hold_seconds: seconds(tally.hold()),
            mean_connections: ratio(tally.hold(), whole.duration),
            // Estimates can overlap by a hair, and by more before a size is inferred.
            peak_connections: pool.held.peak().min(estimate.size.unwrap_or(u32::MAX)),
            waiting_seconds: seconds(tally.waiting),
        })
    }
}

impl Reservations {
    fn new(
        by_group: &BTreeMap<GroupId, Tally>,
        period: &Period,
        whole: Whole,
        analysis: &Analysis,
    ) -> Option<Self> {
        let totals = &analysis.books.totals;
        let is_engine = |group| totals.groups.name(group).starts_with(RESERVATION_PREFIX);
        let (mut sum, mut refills) = (Tally::default(), 0);
        for (&group, tally) in by_group.iter().filter(|(group, _)| is_engine(**group)) {
            sum += tally;
            if totals.groups.name(group) == REFILL_TAG {
                refills += tally.transactions[Outcome::Commit as usize];
            }
        }
        let (mut nested_in, mut nested_time) = (BTreeMap::new(), 0);
        for (&(group, owner), nested) in &period.nested {
            if is_engine(group) && !is_engine(owner) && nested.statements > 0 {
                *nested_in.entry(totals.groups.name(owner).to_owned()).or_default() +=
                    nested.statements;
                nested_time += nested.time;
            }
        }
        let used = period
            .accounts
            .iter()
            .filter(|(account, tally)| is_engine(account.group) && tally.hold() > 0);
        let pools: BTreeSet<PoolId> = used.map(|(account, _)| account.pool).collect();
        let size: Option<u32> =
            pools.into_iter().map(|pool| analysis.books.ledger.estimate(pool).size).sum();
        (sum != Tally::default() || !nested_in.is_empty()).then(|| Self {
            hold_seconds: seconds(sum.hold()),
            share: ratio(sum.hold(), whole.hold),
            mean_connections: ratio(sum.hold(), whole.duration),
            pool_size: size.filter(|&size| size > 0),
            transactions: sum.transactions.iter().sum(),
            rollbacks: sum.transactions[Outcome::Rollback as usize],
            refills,
            nested_statements: nested_in.values().sum(),
            nested_seconds: seconds(nested_time),
            nested_in,
            waiting_seconds: seconds(sum.waiting),
            pool_timeouts: sum.pool_timeouts,
        })
    }
}
