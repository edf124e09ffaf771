//! Connections held and requests waiting over time, for each hostgroup, by tag.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use holdtime_core::bucket::Bucket;
use holdtime_core::dialect::Side;
use holdtime_core::time::{Intervals, Micros, Window, seconds};
use serde::Serialize;

use super::full::full_times;

const MAX_HOSTGROUPS: usize = 12;
/// Columns are joined until all the series together have no more than so many.
const MAX_POINTS: usize = 60_000;

/// One hostgroup of all proxies.
type Key = (Side, Option<u32>);

#[derive(Default, Serialize)]
pub(super) struct Chart {
    /// Of the first column, in Unix seconds.
    start: f64,
    step_seconds: f64,
    columns: usize,
    /// Those that were full come first, and then the busiest.
    hostgroups: Vec<Hostgroup>,
}

#[derive(Serialize)]
struct Hostgroup {
    side: Side,
    /// `None` for timeouts whose hostgroup the log does not name.
    hostgroup: Option<u32>,
    /// Of all its servers on all proxies.
    limit: Option<u32>,
    limit_inferred: bool,
    /// The share of each column in which it was full, on any proxy.
    full: Vec<f64>,
    series: Vec<Series>,
}

/// Means over each column. A list of nothing but zeros is empty.
#[derive(Serialize)]
struct Series {
    /// `None` for all the other tags.
    tag: Option<String>,
    held: Vec<f64>,
    waiting: Vec<f64>,
}

/// Equal periods that begin at multiples of their width, so they stay put as a live range moves.
struct Columns {
    first: i64,
    width: Micros,
    /// How much of each was observed.
    observed: Vec<Micros>,
}

impl Chart {
    /// The `named` tags have a series of their own, in that order.
    pub fn of(bucket: &Bucket, named: &[String], most_columns: usize) -> Self {
        let Some(extent) = bucket.covered.extent() else { return Self::default() };
        let mut full = BTreeMap::<Key, Intervals>::new();
        for (hostgroup, times) in full_times(bucket) {
            full.entry((hostgroup.side, hostgroup.id)).or_default().extend(times.iter());
        }
        let mut hostgroups = BTreeMap::<Key, (Micros, BTreeMap<usize, Vec<_>>)>::new();
        for ((tag, pool), account) in &bucket.accounts {
            let place = named.iter().position(|it| it == tag.name()).unwrap_or(named.len());
            let (held, series) =
                hostgroups.entry((pool.hostgroup.side, pool.hostgroup.id)).or_default();
            *held += account.totals.hold();
            series.entry(place).or_default().push(&account.timeline);
        }
        let mut hostgroups: Vec<_> = hostgroups.into_iter().collect();
        hostgroups.sort_by_key(|(key, (held, _))| Reverse((full.contains_key(key), *held)));
        hostgroups.truncate(MAX_HOSTGROUPS);

        let series: usize = hostgroups.iter().map(|(_, (_, series))| series.len()).sum();
        let columns = Columns::over(bucket, extent, most_columns.min(MAX_POINTS / series.max(1)));
        let hostgroups = hostgroups.into_iter().map(|(key, (_, series))| {
            let series = series.into_iter().map(|(place, timelines)| {
                let mut sums = vec![[0.0; 2]; columns.observed.len()];
                for (number, slot) in timelines.iter().flat_map(|timeline| timeline.iter()) {
                    let column = usize::try_from(columns.index_of(number * bucket.step)).ok();
                    if let Some([held, waiting]) = column.and_then(|it| sums.get_mut(it)) {
                        *held += f64::from(slot.held);
                        *waiting += f64::from(slot.waiting);
                    }
                }
                let [held, waiting] = [0, 1].map(|which| columns.means(|it| sums[it][which]));
                Series { tag: named.get(place).cloned(), held, waiting }
            });
            let times = full.remove(&key).unwrap_or_default();
            let (limit, limit_inferred) = limit(bucket, key);
            Hostgroup {
                side: key.0,
                hostgroup: key.1,
                limit,
                limit_inferred,
                full: columns.means(|it| time_within(&times, columns.period(it)) as f64),
                series: series.collect(),
            }
        });
        Self {
            hostgroups: hostgroups.collect(),
            start: seconds(columns.first * columns.width),
            step_seconds: seconds(columns.width),
            columns: columns.observed.len(),
        }
    }
}

impl Columns {
    fn over(bucket: &Bucket, extent: Window, most: usize) -> Self {
        let last = |width| (extent.until - 1).max(extent.since).div_euclid(width);
        let count = |width| (last(width) - extent.since.div_euclid(width) + 1) as usize;
        let mut width = bucket.step;
        while count(width) > most.max(2) {
            width *= 2;
        }
        let mut columns = Self { first: extent.since.div_euclid(width), width, observed: vec![] };
        let moments = bucket.covered.moments();
        columns.observed =
            (0..count(width)).map(|it| time_within(&moments, columns.period(it))).collect();
        columns
    }

    fn index_of(&self, at: Micros) -> i64 {
        at.div_euclid(self.width) - self.first
    }

    fn period(&self, column: usize) -> Window {
        let since = (self.first + column as i64) * self.width;
        Window::new(since, since + self.width)
    }

    fn means(&self, time_in: impl Fn(usize) -> f64) -> Vec<f64> {
        let mean = |(column, &observed): (usize, &Micros)| match observed {
            0 => 0.0,
            _ => (time_in(column) / observed as f64 * 1e3).round() / 1e3,
        };
        let means: Vec<f64> = self.observed.iter().enumerate().map(mean).collect();
        if means.iter().all(|mean| *mean == 0.0) { Vec::new() } else { means }
    }
}

fn time_within(times: &Intervals, period: Window) -> Micros {
    times.within(period).map(Window::length).sum()
}

/// The connections of a hostgroup on all proxies, and whether any of that is inferred.
fn limit(bucket: &Bucket, key: Key) -> (Option<u32>, bool) {
    let pools = bucket.pools.iter().filter(|(it, _)| (it.hostgroup.side, it.hostgroup.id) == key);
    let sizes: Option<Vec<_>> = pools.map(|(_, facts)| facts.size).collect();
    let sizes = sizes.unwrap_or_default();
    let sum = sizes.iter().fold(0, |sum: u32, size| sum.saturating_add(size.connections));
    (Some(sum).filter(|sum| *sum > 0), sizes.iter().any(|size| size.is_inferred))
}
