//! Cuts a bucket to a part of its period, and drops the detail that costs the most to keep.
//!
//! An account may lack some or all of its timeline. The time that the timeline lacks is taken to be
//! spread evenly over what the bucket covers.

use foldhash::HashMap;

use super::{Account, Bucket, Chain, MAX_TOTAL_SLOTS, Nested, Queue, Slot, Timeline, Totals};
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// A stored timeline is rounded, so one that lacks less than this share of the time lacks nothing.
const ROUNDING: f32 = 0.01;

impl Bucket {
    /// What of it lies inside `window`. The timelines say how much of each account that is, and an
    /// account's states and counts are cut in the same proportion. The evidence stays whole.
    pub fn part(&self, window: Window) -> Self {
        let mut part = Self::new(self.period.clip(window).unwrap_or(Window::new(0, 0)));
        (part.step, part.pools) = (self.step, self.pools.clone());
        part.evidence = self.evidence.clone();
        for (proxy, periods) in &self.covered.0 {
            let inside = periods.iter().filter_map(|period| window.clip(*period));
            inside.for_each(|period| part.covered.add(proxy, period));
        }
        for (hostgroup, queue) in &self.queues {
            let timeouts = queue.timeouts.iter().filter(|(at, _)| window.contains(**at));
            let timeouts = timeouts.map(|(at, count)| (*at, *count)).collect();
            let full = queue.full.within(window).collect();
            part.queues.insert(hostgroup.clone(), Queue { full, timeouts });
        }
        for (key, chain) in &self.chains {
            part.chains.extend(chain.part(window).map(|chain| (key.clone(), chain)));
        }
        let mut held = HashMap::<&Tag, (Micros, Micros)>::default();
        for (key @ (tag, pool), account) in &self.accounts {
            let mut cut = self.account_part(account, window);
            let timeouts = |of: &Self| {
                of.queues.get(&pool.hostgroup).map_or(0, |it| it.timeouts.values().sum::<u64>())
            };
            let timed_out = share(timeouts(&part) as f64, timeouts(self) as f64);
            cut.totals.pool_timeouts = scale_count(account.totals.pool_timeouts, timed_out);
            let [whole, inside] = [self, &part].map(|bucket| bucket.chained(tag));
            cut.totals.blocked = scale(account.totals.blocked, share(inside.0, whole.0));
            cut.totals.blocking = scale(account.totals.blocking, share(inside.1, whole.1));
            let sums = held.entry(tag).or_default();
            *sums = (sums.0 + cut.totals.hold(), sums.1 + account.totals.hold());
            if cut.totals != Totals::default() {
                part.accounts.insert(key.clone(), cut);
            }
        }
        let share_of = |tag| held.get(tag).map_or(0.0, |it| share(it.0 as f64, it.1 as f64));
        for (tag, lengths) in &self.lengths {
            let lengths = Some(lengths.scaled(share_of(tag))).filter(|it| it.count > 0);
            part.lengths.extend(lengths.map(|lengths| (tag.clone(), lengths)));
        }
        for (pair, Nested { statements, time }) in &self.nested {
            let share = share_of(&pair.1);
            let (statements, time) = (scale_count(*statements, share), scale(*time, share));
            part.nested.extend((time > 0).then(|| (pair.clone(), Nested { statements, time })));
        }
        part
    }

    /// Merges `other`, and draws the time that its timelines lack into ours.
    pub fn merge_with_whole_timelines(&mut self, other: &Self) {
        let observed = other.observed();
        if !other.accounts.is_empty() {
            self.make_room(observed);
            let accounts = self.accounts.len().max(other.accounts.len()) as i64;
            let length = self.extent.map_or(0, Window::length);
            self.coarsen_to(length / MAX_TOTAL_SLOTS as i64 * accounts);
        }
        self.merge(other);
        for (key, account) in &other.accounts {
            let lacking = account.untimed();
            if let Some(sum) = self.accounts.get_mut(key).filter(|_| lacking != Slot::default()) {
                sum.timeline.spread_evenly(lacking, observed, self.step);
            }
        }
    }

    /// Drops the timelines of all but the `most` accounts that held and waited longest, and rounds
    /// the other tags' hold lengths to `bins` of their bins.
    pub fn keep_detail(&mut self, most: usize, bins: u16) {
        let mut accounts: Vec<_> = self.accounts.iter_mut().collect();
        if accounts.len() <= most {
            return;
        }
        let weight = |it: &Account| std::cmp::Reverse(it.totals.hold() + it.totals.waiting);
        accounts
            .select_nth_unstable_by_key(most, |((tag, _), account)| (weight(account), tag.id()));
        let (heavy, light) = accounts.split_at_mut(most);
        light.iter_mut().for_each(|(_, account)| account.timeline = Timeline::default());
        for (tag, lengths) in self.lengths.iter_mut().filter(|_| bins > 1) {
            if heavy.iter().all(|((it, _), _)| it != tag) {
                lengths.round_to(bins);
            }
        }
    }

    /// The period that its time lies in.
    fn observed(&self) -> Window {
        self.covered.extent().filter(|it| it.length() > 0).unwrap_or(self.period)
    }

    /// The time that this tag was blocked, and that it blocked others, by the chains.
    fn chained(&self, tag: &Tag) -> (f64, f64) {
        self.chains.iter().fold((0.0, 0.0), |sum, (key, chain)| {
            let time = |of: &Tag| if of == tag { chain.blocked as f64 } else { 0.0 };
            (sum.0 + time(&key.victim), sum.1 + time(&key.root))
        })
    }

    fn account_part(&self, account: &Account, window: Window) -> Account {
        let inside = |of: Window| share(window.overlap(of) as f64, of.length() as f64) as f32;
        let mut timeline = Timeline::default();
        for (number, slot) in account.timeline.iter() {
            let time = Window::new(number * self.step, (number + 1) * self.step);
            let share = inside(self.period.clip(time).unwrap_or(time));
            if share > 0.0 {
                *timeline.slot(number) = *slot * share;
            }
        }
        let (mut whole, mut part) = (account.timeline.total(), timeline.total());
        whole += account.untimed();
        part += account.untimed() * inside(self.observed());
        let share_of = |field: fn(&Slot) -> f32| share(field(&part).into(), field(&whole).into());
        let held = share_of(|it| it.held);
        let counted = if whole.statements > 0.0 { share_of(|it| it.statements) } else { held };
        let (time, count) = (|it| scale(it, held), |it| scale_count(it, counted));
        let sums = &account.totals;
        let pinned = sums.pinned.iter().map(|&(cause, pinned)| (cause, time(pinned)));
        let totals = Totals {
            executing: time(sums.executing),
            idle_in_transaction: time(sums.idle_in_transaction),
            pinned: pinned.filter(|(_, time)| *time > 0).collect(),
            unconfirmed: time(sums.unconfirmed),
            waiting: scale(sums.waiting, share_of(|it| it.waiting)),
            reads: count(sums.reads),
            writes: count(sums.writes),
            other_statements: count(sums.other_statements),
            lock_timeouts: count(sums.lock_timeouts),
            deadlocks: count(sums.deadlocks),
            transactions: sums.transactions.map(count),
            ..Totals::default()
        };
        Account { totals, timeline }
    }
}

impl Account {
    /// The hold time and the waiting that its timeline lacks.
    fn untimed(&self) -> Slot {
        let timed = self.timeline.total();
        let lacking = |total: Micros, timed: f32| {
            Some(total as f32 - timed).filter(|it| *it > ROUNDING * total as f32).unwrap_or(0.0)
        };
        let held = lacking(self.totals.hold(), timed.held);
        Slot { held, waiting: lacking(self.totals.waiting, timed.waiting), ..Slot::default() }
    }
}

impl Chain {
    fn part(&self, window: Window) -> Option<Self> {
        let period = window.clip(self.period)?;
        let share = share(period.length() as f64, self.period.length() as f64);
        let (blocked, measured) = (scale(self.blocked, share), scale(self.measured, share));
        let victims = scale_count(self.victims, share);
        Some(Self { period, blocked, measured, victims, ..self.clone() })
    }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn scale(time: Micros, share: f64) -> Micros {
    (time as f64 * share).round() as Micros
}

fn scale_count(count: u64, share: f64) -> u64 {
    (count as f64 * share).round() as u64
}
