//! Takes the beginnings and ends of holds in any nearly right order, and charges what depends on
//! the right one: first statements, waiting, hold lengths and peaks.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::durations::{Durations, Timing};
use super::handover::Handover;
use super::lookout::Lookout;
use super::queue::Queue;
use super::{HORIZON, LOOKAHEAD, Nature, Request};
use crate::decode::Command;
use crate::hold::Call;
use crate::sql::{Access, Effect};
use crate::time::{Micros, NEVER};
use crate::totals::{Account, GroupId, PoolId, Totals};

/// What was learnt about statements starts afresh beyond this many kinds.
const MAX_TIMINGS: usize = 20_000;
/// Beyond this many entries, either pass goes on without waiting for its time.
const MAX_QUEUED: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HoldId(u64);

#[derive(Clone, Copy, Debug)]
enum Entry {
    /// At the end of the hold's first statement.
    Open {
        hold: HoldId,
        pool: PoolId,
        request: Request,
    },
    /// At the end of a part of the hold that is all charged to one group.
    Stretch {
        hold: HoldId,
        group: GroupId,
        from: Micros,
    },
    Close {
        hold: HoldId,
        pool: PoolId,
    },
    /// A request gave up waiting for a pool of the hostgroup that `pool` stands for.
    Timeout {
        pool: PoolId,
    },
}

struct Hold {
    pool: PoolId,
    attached: Micros,
    /// Until it is known whose it is.
    request: Option<Request>,
    parts: SmallVec<[(GroupId, Micros); 2]>,
}

struct Pool {
    lookout: Lookout,
    handover: Handover,
}

/// What the ledger has made of one pool.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PoolEstimate {
    /// The most holds that certainly overlapped, if it ran full.
    pub inferred_size: Option<u32>,
    /// Whether requests have had to wait for it.
    pub ran_full: bool,
}

#[derive(Default)]
pub(crate) struct Ledger {
    opened: u64,
    before_lookout: Queue<Entry>,
    before_handover: Queue<Entry>,
    pools: Vec<Pool>,
    timings: HashMap<u64, Timing>,
    holds: HashMap<HoldId, Hold>,
}

impl Ledger {
    pub fn open(&mut self, call: &Call) -> HoldId {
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
        let request = Request { start: call.start, end: call.end, timing_key, nature };
        self.opened += 1;
        let hold = HoldId(self.opened);
        self.before_lookout.push(call.end, Entry::Open { hold, pool: call.pool, request });
        hold
    }

    pub fn stretch(&mut self, hold: HoldId, group: GroupId, from: Micros, to: Micros) {
        self.before_lookout.push(to, Entry::Stretch { hold, group, from });
    }

    pub fn close(&mut self, hold: HoldId, pool: PoolId, at: Micros) {
        self.before_lookout.push(at, Entry::Close { hold, pool });
    }

    /// A call that never got a connection: all of it is waiting.
    pub fn time_out(&mut self, call: &Call, totals: &mut Totals) {
        let window = totals.window(call.pool);
        let tally = totals.tally(call.group.unwrap_or(GroupId::UNTAGGED), call.pool);
        tally.waiting += window.overlap(call.start, call.end);
        tally.pool_timeouts += u64::from(window.contains(call.end));
        self.before_lookout.push(call.end, Entry::Timeout { pool: call.pool });
    }

    pub fn estimate(&self, pool: PoolId) -> PoolEstimate {
        self.pools.get(pool.0).map_or_else(PoolEstimate::default, |pool| PoolEstimate {
            inferred_size: Some(pool.lookout.peak)
                .filter(|&peak| peak > 0 && pool.handover.waited > 0),
            ran_full: pool.handover.waited > 0,
        })
    }

    /// Settles all that can be, once the log has been read up to `now`.
    pub fn advance(&mut self, now: Micros, totals: &mut Totals) {
        let settled = now - HORIZON;
        let due = |queue: &Queue<Entry>, at| if queue.len() > MAX_QUEUED { NEVER } else { at };
        loop {
            // The handover always sees the lookout exactly as far ahead, however time is cut up.
            let next = self.before_lookout.pop(due(&self.before_lookout, settled));
            let lookout_at = next.map_or(settled, |(at, _)| at - 1);
            while let Some((at, entry)) =
                self.before_handover.pop(due(&self.before_handover, lookout_at - LOOKAHEAD))
            {
                self.hand_over(at, entry, totals);
            }
            let Some((at, entry)) = next else { return };
            self.look_out(at, entry, totals);
            self.before_handover.push(at, entry);
        }
    }

    /// A cautious guess at what the unsettled first statements will be charged.
    pub fn provisional(&self, mut charge: impl FnMut(Account, Micros)) {
        let entries = || self.before_handover.iter().chain(self.before_lookout.iter());
        let mut first_stretches: HashMap<HoldId, (Micros, GroupId)> = HashMap::default();
        for entry in entries() {
            if let Entry::Stretch { hold, group, from } = *entry {
                let first = first_stretches.entry(hold).or_insert((from, group));
                *first = (*first).min((from, group));
            }
        }
        for entry in entries() {
            if let Entry::Open { hold, pool, request } = *entry
                && let Some(&(_, group)) = first_stretches.get(&hold)
                && let Some(usual) =
                    self.timings.get(&request.timing_key).and_then(|t| t.durations.mean())
                && self.pools.get(pool.0).is_some_and(|p| {
                    !p.handover.was_short_since(request.start - 2 * (HORIZON + LOOKAHEAD))
                })
            {
                charge(Account { group, pool }, usual.min(request.duration()));
            }
        }
    }

    fn look_out(&mut self, at: Micros, entry: Entry, totals: &Totals) {
        self.pools.extend(
            totals.pools[self.pools.len()..].iter().map(|pool| Pool {
                lookout: Lookout::default(),
                handover: Handover::new(pool.size),
            }),
        );
        match entry {
            Entry::Open { pool, request, .. } => {
                let timing = timing(&mut self.timings, request);
                timing.shortest = timing.shortest.min(request.duration());
                self.pools[pool.0].lookout.open(request, timing);
                self.pools[pool.0].handover.announce(request);
            }
            Entry::Close { pool, .. } => self.pools[pool.0].lookout.close(at),
            Entry::Timeout { pool } => {
                let wanted = &totals.pools[pool.0];
                for (state, pool) in self.pools.iter_mut().zip(&totals.pools) {
                    let possible = wanted.hostgroup.is_none() || wanted.hostgroup == pool.hostgroup;
                    if pool.proxy == wanted.proxy && possible {
                        state.lookout.time_out(at, wanted.hostgroup.is_some());
                    }
                }
            }
            Entry::Stretch { .. } => {}
        }
    }

    fn hand_over(&mut self, at: Micros, entry: Entry, totals: &mut Totals) {
        match entry {
            Entry::Open { hold, pool, request } => {
                let Pool { lookout, handover } = &mut self.pools[pool.0];
                let attached = handover.open(request, timing(&mut self.timings, request), lookout);
                let parts = SmallVec::new();
                self.holds.insert(hold, Hold { pool, attached, request: Some(request), parts });
            }
            Entry::Stretch { hold, group, from } => {
                if let Some(hold) = self.holds.get_mut(&hold) {
                    hold.charge(group, from, at, totals);
                }
            }
            Entry::Close { hold, pool } => {
                let Pool { lookout, handover } = &mut self.pools[pool.0];
                handover.close(at, lookout);
                if let Some(hold) = self.holds.remove(&hold) {
                    hold.close(at, totals);
                }
            }
            Entry::Timeout { .. } => {}
        }
    }
}

fn timing(timings: &mut HashMap<u64, Timing>, request: Request) -> &mut Timing {
    if timings.len() >= MAX_TIMINGS && !timings.contains_key(&request.timing_key) {
        timings.clear();
    }
    let new = || Timing { durations: Durations::default(), shortest: request.duration() };
    timings.entry(request.timing_key).or_insert_with(new)
}

impl Hold {
    fn charge(&mut self, group: GroupId, from: Micros, to: Micros, totals: &mut Totals) {
        let window = totals.window(self.pool);
        if let Some(request) = self.request.take() {
            let tally = totals.tally(group, self.pool);
            tally.waiting += window.overlap(request.start, self.attached);
            tally.work.executing += window.overlap(self.attached, request.end);
        }
        let Some((from, to)) = window.clip(from.max(self.attached), to) else { return };
        totals.group_mut(group).held.add(from, to);
        match self.parts.iter_mut().find(|(owner, _)| *owner == group) {
            Some((_, length)) => *length += to - from,
            None => self.parts.push((group, to - from)),
        }
    }

    fn close(self, at: Micros, totals: &mut Totals) {
        if self.parts.iter().any(|(group, _)| *group != GroupId::FILTERED_OUT)
            && let Some((from, to)) = totals.window(self.pool).clip(self.attached, at)
        {
            totals.pools[self.pool.0].held.add(from, to);
        }
        for (group, length) in self.parts {
            totals.group_mut(group).lengths.add(length);
        }
    }
}
