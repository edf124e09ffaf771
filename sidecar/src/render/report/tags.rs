//! The report's rows for tags, and the sum of the engine's.

use std::collections::{BTreeMap, BTreeSet};

use holdtime_core::bucket::{Bucket, Lengths, Totals};
use holdtime_core::findings::writers;
use holdtime_core::hold::Outcome;
use holdtime_core::tag::Tag;
use holdtime_core::time::seconds;
use serde::Serialize;

use crate::render::terms::assumption;
use crate::render::text::{listed, ratio};

/// The engine's tags all begin so.
const RESERVATION_PREFIX: &str = "inventory_";
const REFILL_TAG: &str = "inventory_refill";
/// No log shows a reset, which ends every pin.
const NO_RESET: &str = "that clients do not reset their connections";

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
    pub blocked_seconds: f64,
    pub blocking_seconds: f64,
    /// What much of its time rests on, and no source shows.
    pub rests_on: Option<String>,
    /// The part of that which is about the proxy's settings.
    #[serde(skip)]
    pub assumed_settings: Option<String>,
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

impl Row {
    /// Ranked by hold. No peak is over `most`, that of all pools together.
    pub(super) fn all(bucket: &Bucket, most: u32) -> Vec<Self> {
        let (all_hold, duration) = (bucket.hold(), bucket.covered.duration());
        let (counts, writers) = (&bucket.evidence.counts, writers(bucket));
        let mut on_writer = BTreeMap::<&Tag, Totals>::new();
        let mut assumed = BTreeMap::<&Tag, BTreeSet<String>>::new();
        for ((tag, pool), account) in &bucket.accounts {
            let (totals, side) = (&account.totals, pool.hostgroup.side);
            if writers.contains(&pool.hostgroup) {
                *on_writer.entry(tag).or_default() += totals;
            }
            for (cause, _) in totals.pinned.iter().filter(|(_, time)| time * 10 >= totals.hold()) {
                let setting = assumption(side, *cause);
                let settings = assumed.entry(tag).or_default();
                settings.extend(setting.filter(|_| counts.under_assumed_settings > 0));
            }
        }
        let (peaks, no_lengths) = (bucket.tag_peaks(), Lengths::default());
        let has_errors = counts.without_errno == 0 || counts.without_errno < counts.events;
        let row = |(tag, totals): (Tag, Totals)| {
            let (lengths, on_writer) =
                (bucket.lengths.get(&tag).unwrap_or(&no_lengths), on_writer.get(&tag));
            let ended = |outcome: Outcome| totals.transactions[outcome as usize];
            let causes = totals.pinned.iter().map(|(cause, time)| (cause.name(), seconds(*time)));
            let settings = assumed.get(&tag);
            let reset = (settings.is_some() && counts.snapshots == 0).then_some(NO_RESET);
            let all_assumed = settings.into_iter().flatten().map(String::as_str).chain(reset);
            Self {
                tag: tag.name().into(),
                hold_seconds: seconds(totals.hold()),
                share: ratio(totals.hold(), all_hold),
                mean_connections: ratio(totals.hold(), duration),
                peak_connections: peaks.get(&tag).map_or(0, |peak| most.min(*peak)),
                executing_seconds: seconds(totals.executing),
                idle_in_transaction_seconds: seconds(totals.idle_in_transaction),
                pinned_seconds: seconds(totals.pinned_total()),
                pinned_seconds_by_cause: causes.collect(),
                unconfirmed_seconds: seconds(totals.unconfirmed),
                waiting_seconds: seconds(totals.waiting),
                holds: lengths.count,
                hold_p50_seconds: seconds(lengths.percentile(50)),
                hold_p99_seconds: seconds(lengths.percentile(99)),
                hold_max_seconds: seconds(lengths.max),
                transactions: totals.transactions.iter().sum(),
                commits: ended(Outcome::Commit),
                rollbacks: ended(Outcome::Rollback),
                abandoned_transactions: ended(Outcome::Abandoned),
                reads: totals.reads,
                writes: totals.writes,
                pool_timeouts: totals.pool_timeouts,
                lock_errors: has_errors.then_some(totals.lock_timeouts + totals.deadlocks),
                writer_reads: on_writer.map_or(0, |it| it.reads),
                writer_transactions: on_writer.map_or(0, |it| it.transactions.iter().sum()),
                blocked_seconds: seconds(totals.blocked),
                blocking_seconds: seconds(totals.blocking),
                rests_on: Some(listed(all_assumed)).filter(|it| !it.is_empty()),
                assumed_settings: settings.filter(|it| !it.is_empty()).map(listed),
            }
        };
        let mut rows: Vec<_> = bucket.by_tag().into_iter().map(row).collect();
        rows.sort_by(|a, b| b.hold_seconds.total_cmp(&a.hold_seconds));
        rows
    }
}

impl Reservations {
    pub(super) fn of(bucket: &Bucket) -> Option<Self> {
        let is_engine = |tag: &Tag| tag.name().starts_with(RESERVATION_PREFIX);
        let (mut sum, mut refills, mut pools) = (Totals::default(), 0, BTreeSet::new());
        for ((tag, pool), account) in bucket.accounts.iter().filter(|(it, _)| is_engine(&it.0)) {
            sum += &account.totals;
            pools.extend((account.totals.hold() > 0).then_some(pool));
            if tag.name() == REFILL_TAG {
                refills += account.totals.transactions[Outcome::Commit as usize];
            }
        }
        let (mut nested_in, mut nested_time) = (BTreeMap::new(), 0);
        for ((inner, outer), nested) in &bucket.nested {
            if is_engine(inner) && !is_engine(outer) && nested.statements > 0 {
                *nested_in.entry(outer.name().to_owned()).or_default() += nested.statements;
                nested_time += nested.time;
            }
        }
        let sizes = pools.into_iter().map(|pool| Some(bucket.pools.get(pool)?.size?.connections));
        (sum != Totals::default() || !nested_in.is_empty()).then(|| Self {
            hold_seconds: seconds(sum.hold()),
            share: ratio(sum.hold(), bucket.hold()),
            mean_connections: ratio(sum.hold(), bucket.covered.duration()),
            pool_size: sizes.sum::<Option<u32>>().filter(|size| *size > 0),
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
