//! The periods in which a pool was full, with who held it and who waited.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Bucket, Queue};
use crate::pool::Hostgroup;
use crate::tag::Tag;
use crate::time::{Micros, SECOND, Window};

/// A full period goes on over a pause of up to this long.
const LONGEST_PAUSE: Micros = SECOND;

/// A period in which requests waited for one hostgroup's connections.
#[derive(Clone, Debug)]
pub struct FullPeriod {
    /// What they waited for.
    pub hostgroup: Hostgroup,
    /// From when the first began to wait until the last was served or gave up.
    pub period: Window,
    /// How much of it someone was waiting.
    pub full: Micros,
    /// The requests that gave up.
    pub pool_timeouts: u64,
}

/// Who held a hostgroup's connections during some period, and who waited. The heaviest come first.
#[derive(Clone, Debug, Default)]
pub struct Shares {
    /// Hold time by tag.
    pub holders: Vec<(Tag, Micros)>,
    /// Waiting time by tag.
    pub waiters: Vec<(Tag, Micros)>,
}

impl Bucket {
    /// Every full period, in order of hostgroup and time.
    pub fn full_periods(&self) -> Vec<FullPeriod> {
        let mut periods = self.periods_of_waiting();
        periods.retain(|period| !self.is_unserved(period));
        periods
    }

    /// The hostgroups that requests timed out on while nothing at all was held, with how many timed
    /// out. Most likely they had no server.
    pub fn hostgroups_without_server(&self) -> Vec<(Hostgroup, u64)> {
        let mut timeouts = BTreeMap::new();
        for period in self.periods_of_waiting().into_iter().filter(|it| self.is_unserved(it)) {
            *timeouts.entry(period.hostgroup).or_default() += period.pool_timeouts;
        }
        timeouts.into_iter().collect()
    }

    fn periods_of_waiting(&self) -> Vec<FullPeriod> {
        let of_queue = |(hostgroup, queue): (&Hostgroup, &Queue)| {
            let full_period = |period: Window| FullPeriod {
                hostgroup: hostgroup.clone(),
                period,
                full: queue.full.within(period).map(Window::length).sum(),
                pool_timeouts: queue
                    .timeouts
                    .range(period.since..=period.until)
                    .map(|(_, count)| count)
                    .sum(),
            };
            queue.full.joined(LONGEST_PAUSE).iter().map(full_period).collect::<Vec<_>>()
        };
        self.queues.iter().flat_map(of_queue).collect()
    }

    /// Even a pool of one is held all through a full period. One that is not for a tenth of it had
    /// nothing to give. Filters can hide the holders, so this is judged only where none left any out.
    fn is_unserved(&self, full: &FullPeriod) -> bool {
        let counts = &self.evidence.counts;
        let is_used = self.pools.keys().any(|pool| pool.hostgroup == full.hostgroup);
        let held = || {
            self.shares(&full.hostgroup, full.period)
                .holders
                .iter()
                .map(|(_, time)| time)
                .sum::<Micros>()
        };
        full.pool_timeouts > 0
            && (!is_used || (counts.filtered_out == 0 && held() * 10 < full.full))
    }

    /// Who held this hostgroup and who waited for it, to the nearest [`step`](Self::step).
    pub fn shares(&self, hostgroup: &Hostgroup, period: Window) -> Shares {
        let mut sums = HashMap::<&Tag, (f32, f32)>::default();
        for ((tag, _), account) in
            self.accounts.iter().filter(|((_, pool), _)| pool.hostgroup == *hostgroup)
        {
            let (slot, sum) =
                (account.timeline.sum(period, self.step), sums.entry(tag).or_default());
            *sum = (sum.0 + slot.held, sum.1 + slot.waiting);
        }
        let ranked = |time: fn(&(f32, f32)) -> f32| {
            let all = sums.iter().map(|(tag, sum)| ((*tag).clone(), time(sum) as Micros));
            let mut all: Vec<_> = all.filter(|(_, time)| *time > 0).collect();
            all.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
            all
        };
        Shares { holders: ranked(|sum| sum.0), waiters: ranked(|sum| sum.1) }
    }

    /// The connections of all of a hostgroup's servers, if the size of each is known.
    pub fn hostgroup_size(&self, hostgroup: &Hostgroup) -> Option<u32> {
        let pools = self.pools.iter().filter(|(pool, _)| pool.hostgroup == *hostgroup);
        pools.map(|(_, it)| Some(it.size?.connections)).sum::<Option<u32>>().filter(|sum| *sum > 0)
    }
}
