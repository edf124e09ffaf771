//! Takes the beginnings and ends of holds in any nearly right order, and charges what depends on
//! the right one: first statements, waiting, hold lengths and peaks.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::handover::Handover;
use super::hold::Hold;
use super::queue::Queue;
use super::timings::Timings;
use super::{HORIZON, HoldId, Nature, Request};
use crate::decode::Command;
use crate::hold::Call;
use crate::sql::{Access, Effect};
use crate::study::{Opening, Story};
use crate::time::{MILLISECOND, Micros, NEVER, SECOND};
use crate::totals::{Account, GroupId, PoolId, Totals};

/// How far ahead of its match a request is announced. A statement that takes longer is missing
/// from the pool's demand at first.
const LOOKAHEAD: Micros = 5 * SECOND;
/// After this long without an entry there is nothing to look ahead to, and all is settled.
const LULL: Micros = SECOND;
/// For how long a request may still swap its connection with a later one's.
const SECOND_THOUGHTS: Micros = 50 * MILLISECOND;
/// How often it is advanced while statements come.
pub(crate) const SWEEP: Micros = 100 * MILLISECOND;
/// What has ended is charged at most this much later.
pub(crate) const DELAY: Micros = HORIZON + LOOKAHEAD + SECOND_THOUGHTS + SWEEP;
/// Beyond this many entries, a pass goes on without waiting for its time. A queue has room for a
/// power of two, and 8 MiB in this one.
const MAX_QUEUED: usize = 130_000;

#[derive(Debug, Serialize, Deserialize)]
enum Entry {
    /// At the end of the hold's first statement. The clock may be stepped before it is charged.
    Open { pool: PoolId, request: Request, skew: Micros },
    /// At the end of a part of the hold that is all charged to one group.
    Stretch {
        hold: HoldId,
        group: GroupId,
        from: Micros,
        #[serde(skip)]
        opening: Option<Opening>,
    },
    Close {
        hold: HoldId,
        pool: PoolId,
        #[serde(skip)]
        story: Option<Box<Story>>,
    },
    /// A request gave up waiting for a pool of the hostgroup that `pool` stands for.
    Timeout { pool: PoolId },
}

/// What the ledger has made of one pool.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PoolEstimate {
    /// Given, or else inferred.
    pub size: Option<u32>,
    /// Some request timed out on it, or plainly waited for it.
    pub proven_full: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    opened: u64,
    last_announced: Micros,
    to_announce: Queue<Entry>,
    to_match: Queue<Entry>,
    to_charge: Queue<Entry>,
    pools: Vec<Handover>,
    timings: Timings,
    holds: HashMap<HoldId, Hold>,
    /// The time of the latest entry charged.
    pub charged_to: Micros,
    #[serde(skip)]
    census: Census,
}

impl Ledger {
    pub fn open(&mut self, call: &Call, totals: &Totals) -> HoldId {
        let nature = match (call.command, &call.shape.effects[..], call.shape.access) {
            (Command::Prepare, ..) | (_, [Effect::Begin], Access::None) => Nature::Instant,
            (_, _, Access::Read | Access::TablelessRead) if call.shape.pins.is_empty() => {
                Nature::Unblocked
            }
            _ => Nature::Blockable,
        };
        // Whoever sends them, these take the same time, and are learnt the sooner for it.
        let timing_key =
            if nature == Nature::Instant { call.pool.0 as u64 } else { call.timing_key };
        self.opened += 1;
        let hold = HoldId(self.opened);
        let request = Request { start: call.start, end: call.end, hold, timing_key, nature };
        let skew = totals.pools[call.pool.0].skew;
        self.to_announce.push(call.end, Entry::Open { pool: call.pool, request, skew });
        hold
    }

    pub fn stretch(
        &mut self,
        hold: HoldId,
        group: GroupId,
        (from, to): (Micros, Micros),
        opening: Option<Opening>,
    ) {
        self.to_announce.push(to, Entry::Stretch { hold, group, from, opening });
    }

    pub fn close(&mut self, hold: HoldId, pool: PoolId, at: Micros, story: Option<Box<Story>>) {
        self.to_announce.push(at, Entry::Close { hold, pool, story });
    }

    /// A call that never got a connection: all of it is waiting.
    pub fn time_out(&mut self, call: &Call, totals: &mut Totals) {
        let window = totals.window(call.pool);
        let account = Account { group: call.group.unwrap_or(GroupId::UNTAGGED), pool: call.pool };
        let tally = totals.tally(account.group, account.pool);
        tally.waiting += window.overlap(call.start, call.end);
        tally.pool_timeouts += u64::from(window.contains(call.end));
        self.to_announce.push(call.end, Entry::Timeout { pool: call.pool });

        let Totals { study, pools, .. } = totals;
        if let Some(probe) = &mut study.probe {
            probe.timeouts += u64::from(probe.is_during(call.start, call.end));
        }
        let pool = &pools[call.pool.0];
        if let Some((from, to)) = window.clip(call.start, call.end).filter(|_| study.is_on()) {
            study.usage.was_full(pool, from, to, pools);
            study.usage.waited(account, from, to, pools);
            if window.contains(call.end) {
                study.usage.timed_out(account, to, pools);
            }
        }
    }

    pub fn estimate(&self, pool: PoolId) -> PoolEstimate {
        self.pools.get(pool.0).map_or_else(PoolEstimate::default, |pool| PoolEstimate {
            size: pool.size.get(),
            proven_full: pool.size.is_proven_full(),
        })
    }

    /// Takes over the pools' sizes, which have been given anew.
    pub fn resize(&mut self, totals: &Totals) {
        for (handover, pool) in self.pools.iter_mut().zip(&totals.pools) {
            handover.size.give(pool.size);
        }
    }

    /// The proxy had this many connections of each pool in use at `at`.
    pub fn compare(&mut self, at: Micros, used: &[(PoolId, u32)]) {
        if at > self.charged_to {
            self.census.add(at, used, self.holds.values().map(|hold| hold.pool));
        }
    }

    /// By how many holds it has lately been above the proxy's count. `running` are first statements
    /// that the log does not have yet, each with its start.
    pub fn drift(
        &self,
        now: Micros,
        running: impl Iterator<Item = (PoolId, Micros)>,
    ) -> BTreeMap<PoolId, f64> {
        let uncharged = self.uncharged().filter_map(|(at, entry)| match *entry {
            Entry::Open { pool, request, .. } => Some((pool, request.start, 1)),
            Entry::Close { pool, .. } => Some((pool, at, -1)),
            Entry::Stretch { .. } | Entry::Timeout { .. } => None,
        });
        self.census.drift(now, uncharged.chain(running.map(|(pool, start)| (pool, start, 1))))
    }

    /// Whether it must be advanced before its time.
    pub fn is_overfull(&self) -> bool {
        self.to_announce.len() > MAX_QUEUED
    }

    /// Settles all that can be, once the log has been read up to `now`. Each pass always finds the
    /// one before exactly as far ahead, however time is cut up.
    pub fn advance(&mut self, now: Micros, totals: &mut Totals) {
        let until = now - HORIZON;
        while let Some((at, entry)) = self.to_announce.pop(due(&self.to_announce, until)) {
            self.look_ahead_to(at - 1, totals);
            // Stretches depend on what is added up by, and the estimate must not.
            if !matches!(entry, Entry::Stretch { .. }) {
                self.last_announced = self.last_announced.max(at);
            }
            self.announce(at, &entry, totals);
            self.to_match.push(at, entry);
        }
        self.look_ahead_to(until, totals);
    }

    /// A cautious guess at what the unsettled first statements will be charged.
    pub fn provisional(&self, mut charge: impl FnMut(Account, Micros)) {
        // A first statement is charged with its hold's first stretch.
        let mut unowned = HashMap::default();
        for (_, entry) in self.uncharged() {
            match *entry {
                Entry::Open { pool, request, .. } => {
                    if let Some(usual) = self.timings.get(request).usual()
                        && let Some(handover) = self.pools.get(pool.0)
                        && !handover.was_short_since(request.start - 2 * LOOKAHEAD)
                    {
                        unowned.insert(request.hold, (pool, usual.min(request.duration())));
                    }
                }
                Entry::Stretch { hold, group, .. } => {
                    if let Some((pool, time)) = unowned.remove(&hold) {
                        charge(Account { group, pool }, time);
                    }
                }
                Entry::Close { .. } | Entry::Timeout { .. } => {}
            }
        }
    }

    /// The stretches that have ended and are not charged yet, of holds whose beginning is settled.
    pub fn pending_stretches(&self) -> impl Iterator<Item = (Account, Micros, Micros)> {
        self.uncharged().filter_map(|(to, entry)| {
            let Entry::Stretch { hold, group, from, .. } = entry else { return None };
            let hold = self.holds.get(hold)?;
            Some((Account { group: *group, pool: hold.pool }, hold.attached.max(*from), to))
        })
    }

    fn uncharged(&self) -> impl Iterator<Item = (Micros, &Entry)> {
        [&self.to_charge, &self.to_match, &self.to_announce].into_iter().flat_map(Queue::iter)
    }

    fn announce(&mut self, at: Micros, entry: &Entry, totals: &Totals) {
        while let Some(pool) = totals.pools.get(self.pools.len()) {
            self.pools.push(Handover::new(pool.size));
        }
        match *entry {
            Entry::Open { pool, request, .. } => {
                self.pools[pool.0].announce(request, &mut self.timings)
            }
            Entry::Close { pool, .. } => self.pools[pool.0].size.close(at),
            Entry::Timeout { pool } => {
                let wanted = &totals.pools[pool.0];
                for (handover, pool) in self.pools.iter_mut().zip(&totals.pools) {
                    let possible = wanted.hostgroup.is_none() || wanted.hostgroup == pool.hostgroup;
                    if pool.proxy == wanted.proxy && possible {
                        handover.size.time_out(wanted.hostgroup.is_some());
                    }
                }
            }
            Entry::Stretch { .. } => {}
        }
    }

    /// Matches what can be, once all is announced up to `announced`.
    #[inline(always)]
    fn look_ahead_to(&mut self, announced: Micros, totals: &mut Totals) {
        let lull = announced - self.last_announced >= LULL;
        let until = if lull { announced } else { announced - LOOKAHEAD };
        if self.to_match.may_be_due(due(&self.to_match, until)) {
            self.match_until(until, totals);
        }
        self.charge_until(until - SECOND_THOUGHTS, totals);
    }

    fn match_until(&mut self, until: Micros, totals: &mut Totals) {
        while let Some((at, entry)) = self.to_match.pop(due(&self.to_match, until)) {
            self.charge_until(at - 1 - SECOND_THOUGHTS, totals);
            match entry {
                Entry::Open { pool, request, .. } => {
                    self.pools[pool.0].open(request, &self.timings)
                }
                Entry::Close { pool, .. } => self.pools[pool.0].close(at, &self.timings),
                Entry::Stretch { .. } | Entry::Timeout { .. } => {}
            }
            self.to_charge.push(at, entry);
        }
    }

    #[inline(always)]
    fn charge_until(&mut self, until: Micros, totals: &mut Totals) {
        if self.to_charge.may_be_due(due(&self.to_charge, until)) {
            self.charge(until, totals);
        }
    }

    fn charge(&mut self, until: Micros, totals: &mut Totals) {
        while let Some((at, entry)) = self.to_charge.pop(due(&self.to_charge, until)) {
            self.charged_to = at;
            match entry {
                Entry::Open { pool, request, skew } => {
                    let attached = self.pools[pool.0]
                        .settle(request.hold, &mut self.timings)
                        .unwrap_or(request.start);
                    let hold = Hold::open((pool, skew), request, attached, totals);
                    self.holds.insert(request.hold, hold);
                    self.census.change(pool, attached, 1);
                }
                Entry::Stretch { hold, group, from, opening } => {
                    if let Some(hold) = self.holds.get_mut(&hold) {
                        hold.charge(group, (from, at), opening, totals);
                    }
                }
                Entry::Close { hold, story, .. } => {
                    if let Some(hold) = self.holds.remove(&hold) {
                        self.census.change(hold.pool, at, -1);
                        hold.close(at, story, totals);
                    }
                }
                Entry::Timeout { .. } => {}
            }
        }
    }
}

fn due(queue: &Queue<Entry>, until: Micros) -> Micros {
    if queue.len() > MAX_QUEUED { NEVER } else { until }
}
