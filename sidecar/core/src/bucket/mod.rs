//! Sums of the stream of holds over a period.
//!
//! Buckets merge: over time into any window, and over proxies into a fleet. Two of the same period
//! merge too, which is how a long statement is added to a period that has been stored.

mod add;
mod cap;
mod chains;
mod coverage;
mod full;
mod lengths;
mod part;
mod timeline;
mod totals;

use std::collections::BTreeMap;

use foldhash::HashMap;

pub use self::cap::MAX_TAGS;
pub use self::chains::{Chain, ChainKey, Link};
pub use self::coverage::Coverage;
pub use self::full::{FullPeriod, Shares};
pub use self::lengths::Lengths;
pub use self::timeline::{Slot, Timeline};
pub use self::totals::{Nested, Totals};
use crate::evidence::Evidence;
use crate::hold::{PeakOf, PoolSize};
use crate::pool::{Hostgroup, Pool};
use crate::tag::Tag;
use crate::time::{Intervals, MILLISECOND, Micros, Window};

/// The finest step of a timeline, and what full periods are rounded to.
pub const FINEST_STEP: Micros = 100 * MILLISECOND;
/// A bucket's step doubles when a timeline would have more slots than this,
const MAX_SLOTS: i64 = 2048;
/// or when all of them together have more than this.
const MAX_TOTAL_SLOTS: usize = 250_000;
/// Beyond so many kinds of lock chain, the lighter half is forgotten. The totals stay whole.
const MAX_CHAINS: usize = 2_000;

/// Everything that is added up about one period.
#[derive(Clone, Debug)]
pub struct Bucket {
    /// Only time inside this counts.
    pub period: Window,
    /// The part of it that was observed.
    pub covered: Coverage,
    /// What each tag did in each pool.
    pub accounts: HashMap<(Tag, Pool), Account>,
    /// The length of one slot of the timelines: [`FINEST_STEP`] times a power of two.
    pub step: Micros,
    /// Each tag's parts of the holds that ended.
    pub lengths: HashMap<Tag, Lengths>,
    /// By a statement's own tag, and its transaction's.
    pub nested: HashMap<(Tag, Tag), Nested>,
    /// The most connections that were held at once.
    pub peaks: HashMap<PeakOf, u32>,
    /// Every pool that was used.
    pub pools: BTreeMap<Pool, PoolFacts>,
    /// Every hostgroup that requests waited for.
    pub queues: BTreeMap<Hostgroup, Queue>,
    /// Who blocked whom.
    pub chains: HashMap<ChainKey, Chain>,
    /// What was noticed about the sources.
    pub evidence: Evidence,
    /// What the timelines reach over.
    extent: Option<Window>,
    /// The entries that were left when the tags were last thinned out.
    thinned_to: usize,
}

/// One tag in one pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    /// Its sums.
    pub totals: Totals,
    /// When that was.
    pub timeline: Timeline,
}

/// What is known of a pool itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PoolFacts {
    /// Its latest size.
    pub size: Option<PoolSize>,
    /// A write to a table succeeded on it, so it is no replica.
    pub has_written: bool,
}

/// The waiting for one hostgroup.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    /// When someone was waiting, to [`FINEST_STEP`].
    pub full: Intervals,
    /// The requests that gave up, by the step of that length in which they did.
    pub timeouts: BTreeMap<Micros, u64>,
}

impl Account {
    fn merge(&mut self, other: &Self, shorter: i64) {
        self.totals += &other.totals;
        self.timeline.merge(&other.timeline, shorter);
    }
}

impl Bucket {
    /// An empty one.
    pub fn new(period: Window) -> Self {
        Self {
            period,
            covered: Coverage::default(),
            accounts: HashMap::default(),
            step: FINEST_STEP,
            lengths: HashMap::default(),
            nested: HashMap::default(),
            peaks: HashMap::default(),
            pools: BTreeMap::new(),
            queues: BTreeMap::new(),
            chains: HashMap::default(),
            evidence: Evidence::default(),
            extent: None,
            thinned_to: 0,
        }
    }

    /// An empty one whose timelines have a single slot, for when only the sums matter.
    pub fn without_timelines(period: Window) -> Self {
        Self { step: FINEST_STEP << 40, ..Self::new(period) }
    }

    /// Adds another bucket, of any period and any proxy. Give them in order of time, so that each
    /// pool is left with its latest size.
    pub fn merge(&mut self, other: &Self) {
        self.merge_without_lengths(other);
        for (tag, lengths) in &other.lengths {
            self.lengths.entry(tag.clone()).or_default().merge(lengths);
        }
    }

    /// The same without the lengths of holds, which take most of the time.
    pub fn merge_without_lengths(&mut self, other: &Self) {
        self.period = self.period.hull(other.period);
        for (proxy, periods) in &other.covered.0 {
            periods.iter().for_each(|period| self.covered.add(proxy, *period));
        }
        self.coarsen_to(other.step);
        let slots = other.accounts.values().flat_map(|account| {
            let mut numbers = account.timeline.iter().map(|(number, _)| number);
            numbers.next().map(|first| (first, first + account.timeline.len() as i64))
        });
        let extent = slots.map(|(first, end)| Window::new(first * other.step, end * other.step));
        extent.reduce(Window::hull).into_iter().for_each(|extent| self.make_room(extent));
        for (key, account) in &other.accounts {
            self.accounts.entry(key.clone()).or_default().merge(account, self.step / other.step);
        }
        for (pair, nested) in &other.nested {
            *self.nested.entry(pair.clone()).or_default() += *nested;
        }
        other.peaks.iter().for_each(|(of, peak)| self.add_peak(of, *peak));
        for (pool, facts) in &other.pools {
            let known = self.pools.entry(pool.clone()).or_default();
            known.size = facts.size.or(known.size);
            known.has_written |= facts.has_written;
        }
        for (hostgroup, more) in &other.queues {
            let queue = self.queues.entry(hostgroup.clone()).or_default();
            queue.full.extend(more.full.iter());
            more.timeouts.iter().for_each(|(at, n)| *queue.timeouts.entry(*at).or_default() += n);
        }
        other.chains.iter().for_each(|(key, chain)| self.add_chain(key.clone(), chain));
        self.evidence.merge(&other.evidence);
    }

    /// The sums of each tag, over all pools.
    pub fn by_tag(&self) -> BTreeMap<Tag, Totals> {
        let mut sums = BTreeMap::<Tag, Totals>::new();
        for ((tag, _), account) in &self.accounts {
            *sums.entry(tag.clone()).or_default() += &account.totals;
        }
        sums
    }

    /// All hold time.
    pub fn hold(&self) -> Micros {
        self.accounts.values().map(|account| account.totals.hold()).sum()
    }

    /// The most connections that each tag held at once. Over several proxies it is the sum of
    /// their peaks, which may have been at different times.
    pub fn tag_peaks(&self) -> HashMap<Tag, u32> {
        let mut by_proxy = HashMap::default();
        for ((tag, pool), account) in &self.accounts {
            let of = PeakOf::Tag(tag.clone(), pool.hostgroup.proxy.clone());
            let least = self.highest_mean([account]).max(self.peaks.get(&of).copied().unwrap_or(0));
            let peak: &mut u32 = by_proxy.entry((tag, &pool.hostgroup.proxy)).or_default();
            *peak = least.max(*peak);
        }
        let mut peaks = HashMap::<Tag, u32>::default();
        by_proxy
            .into_iter()
            .for_each(|((tag, _), peak)| *peaks.entry(tag.clone()).or_default() += peak);
        peaks
    }

    /// The most connections of a pool that were held at once.
    pub fn pool_peak(&self, pool: &Pool) -> u32 {
        let accounts = self.accounts.iter().filter(|((_, it), _)| it == pool).map(|(_, it)| it);
        let counted = self.peaks.get(&PeakOf::Pool(pool.clone())).copied();
        self.highest_mean(accounts).max(counted.unwrap_or(0))
    }

    /// Peaks are counted within seconds, and so miss a long span's earlier time. The timelines have it.
    fn highest_mean<'a>(&self, accounts: impl IntoIterator<Item = &'a Account>) -> u32 {
        let mut sum = Timeline::default();
        accounts.into_iter().for_each(|account| sum.merge(&account.timeline, 1));
        let held = sum.iter().map(|(_, slot)| slot.held).fold(0.0, f32::max);
        // The slots' rounding, and the clocks' noise, must not make one more of a whole number.
        (held / self.step as f32 - 0.05).ceil() as u32
    }

    /// Makes the timelines' step at least this long.
    pub fn coarsen_to(&mut self, least: Micros) {
        let before = self.step;
        while self.step < least {
            self.step *= 2;
        }
        if self.step > before {
            for account in self.accounts.values_mut() {
                let fine = std::mem::take(&mut account.timeline);
                account.timeline.merge(&fine, self.step / before);
            }
        }
    }

    /// Coarsens the timelines, if they could not reach over `period` otherwise.
    fn make_room(&mut self, period: Window) {
        let extent = self.extent.map_or(period, |extent| extent.hull(period));
        self.extent = Some(extent);
        self.coarsen_to(extent.length() / MAX_SLOTS);
        let is_large = |bucket: &Self| {
            let slots = bucket.accounts.values().map(|account| account.timeline.len());
            bucket.accounts.len() * MAX_SLOTS as usize > MAX_TOTAL_SLOTS
                && slots.sum::<usize>() > MAX_TOTAL_SLOTS
        };
        while self.step < extent.length() && is_large(self) {
            self.coarsen_to(2 * self.step);
        }
    }

    fn add_peak(&mut self, of: &PeakOf, connections: u32) {
        match self.peaks.get_mut(of) {
            Some(peak) => *peak = connections.max(*peak),
            None => _ = self.peaks.insert(of.clone(), connections),
        }
    }

    fn add_chain(&mut self, key: ChainKey, chain: &Chain) {
        self.chains.entry(key).and_modify(|sum| sum.merge(chain)).or_insert_with(|| chain.clone());
        if self.chains.len() > MAX_CHAINS {
            let mut weights: Vec<_> = self.chains.values().map(|chain| chain.blocked).collect();
            let median = *weights.select_nth_unstable(MAX_CHAINS / 2).1;
            self.chains.retain(|_, chain| chain.blocked > median);
        }
    }
}
