//! The demand from which on a pool is full, as the log shows it.
//!
//! Some statements are quick by nature. One of those that was served at once shows that there was
//! room at the demand that it found. One that took long, and ended just after a release, shows that
//! there was none. Each is a vote, whose weight is the logarithm of the odds that it gives.

use foldhash::HashMap;

use super::running::{HANDOVER, still_idle};
use crate::replay::{Nature, Request};
use crate::time::{MILLISECOND, Micros};

/// A quick statement takes less than this, with the round trip to its server.
pub(super) const PROMPT: Micros = 3 * MILLISECOND;
/// One that takes this long has been held up, though perhaps only by a busy processor.
const DELAYED: Micros = 10 * MILLISECOND;
/// The votes must give odds of a hundred to one for a full pool.
const CONVINCING: f32 = 4.6;
/// Higher demands are counted with this one.
const HIGHEST_DEMAND: usize = 20_000;
/// Old votes fade by half whenever there have been this many, so that a new size is learnt.
const MEMORY: u32 = 50_000;

/// What one request says of the demand that it found. It is positive for "full".
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Vote {
    weight: f32,
    /// It was served at once, just after a release. A newcomer can be, however many wait. So many of
    /// these speak against a full pool, and they do not tell where it begins to be full.
    is_lucky: bool,
}

/// The votes at each demand.
#[derive(Clone, Debug, Default)]
pub(super) struct Votes {
    /// Those that were not lucky, and those that were.
    by_demand: Vec<[f32; 2]>,
    cast: u32,
}

impl Vote {
    /// A request that timed out found the pool full, beyond doubt.
    pub const TIMEOUT: Self = Self::of(2.0 * CONVINCING);

    const fn of(weight: f32) -> Self {
        Self { weight, is_lucky: false }
    }

    pub fn is_for_full(self) -> bool {
        self.weight > 0.0
    }
}

impl Votes {
    pub fn add(&mut self, demand: u32, vote: Vote) {
        if vote.weight == 0.0 {
            return;
        }
        let demand = (demand as usize).min(HIGHEST_DEMAND);
        if self.by_demand.len() <= demand {
            self.by_demand.resize(demand + 1, [0.0; 2]);
        }
        self.by_demand[demand][usize::from(vote.is_lucky)] += vote.weight;
        self.cast += 1;
        if self.cast.is_multiple_of(MEMORY) {
            self.by_demand.iter_mut().flatten().for_each(|sum| *sum /= 2.0);
        }
    }

    /// The lowest demand, from `least` up, that the votes best put the first waiter at. `None` if
    /// they do not show a full pool.
    pub fn full_at(&self, least: u32) -> Option<u32> {
        let (mut sure, mut all, mut is_convincing, mut best) = (0.0, 0.0, false, (0.0, least));
        for (demand, [votes, lucky]) in self.by_demand.iter().enumerate().skip(least as usize).rev()
        {
            (sure, all) = (sure + votes + knob("LOC", 0.0) * lucky, all + votes + lucky);
            is_convincing |= all >= CONVINCING;
            // A few votes for room may be of connections that were on their way to a busy worker.
            if sure >= best.0 - knob("SLACK", 0.0) {
                best = (sure.max(best.0), demand as u32);
            }
        }
        is_convincing.then_some(best.1)
    }
}

/// The vote of each request. Both lists are in order, and `releases` has the clients that gave up too.
pub(super) fn votes(requests: &[Request], releases: &[Micros]) -> Vec<Vote> {
    let is_delayed_read = |it: &&Request| it.nature == Nature::Read && it.duration() >= DELAYED;
    // For each kind of read that was delayed: how many ran, and when the prompt ones ended.
    let mut kinds: HashMap<u64, (u32, Vec<Micros>)> =
        requests.iter().filter(is_delayed_read).map(|it| (it.kind, (0, Vec::new()))).collect();
    if !kinds.is_empty() {
        for request in requests.iter().filter(|it| it.nature == Nature::Read) {
            kinds.entry(request.kind).and_modify(|(all, prompt)| {
                *all += 1;
                prompt.extend((request.duration() < PROMPT).then_some(request.end));
            });
        }
    }
    let (mut last_delayed, mut released) = (Micros::MIN / 2, 0);
    let vote = |request: &Request| {
        released += releases[released..].iter().take_while(|at| **at < request.end).count();
        let (duration, last_release) =
            (request.duration(), released.checked_sub(1).map(|last| releases[last]));
        if matches!(request.nature, Nature::Lockable | Nature::Attached) {
            return Vote::default();
        } else if duration < PROMPT {
            let is_lucky = last_release
                .is_some_and(|at| ((request.start - at) as f32) <= knob("IDLE", 3000.0));
            return Vote {
                weight: if is_lucky { -knob("LUCKY", 0.3) } else { -knob("ROOM", 1.0) },
                is_lucky,
            };
        }
        let Some(gap) = last_release
            .filter(|at| *at >= request.start && duration >= DELAYED)
            .map(|at| request.end - at)
        else {
            return Vote::default();
        };
        let lateness = (duration as f32 / DELAYED as f32).ln().min(CONVINCING) * knob("INST", 1.0)
            + knob("INST0", 0.0);
        let Some((all, prompt)) =
            kinds.get(&request.kind).filter(|_| request.nature == Nature::Read)
        else {
            return Vote::of(lateness);
        };
        // Those that end together count once: they may all have been behind one lock, or one stall.
        let is_apart = request.end - std::mem::replace(&mut last_delayed, request.end) > DELAYED;
        let next_prompt = prompt.get(prompt.partition_point(|at| *at <= request.start + PROMPT));
        if next_prompt.is_some_and(|at| *at < request.end - DELAYED) && gap <= PROMPT {
            // The same statement came later and was served at once, so the database was not slow.
            Vote::of(lateness * knob("OVER", 0.5))
        } else if is_apart && (*all <= 2 || !prompt.is_empty()) {
            // Both are chances in a millisecond: of ending so soon after a release by accident, and
            // by having waited for it. One in five that waited still ends later than that.
            let during = released - releases[..released].partition_point(|at| *at < request.start);
            let by_accident = during as f32 * MILLISECOND as f32 / duration as f32;
            Vote::of((0.2 + 0.8 * still_idle(gap.max(HANDOVER)) / by_accident).ln())
        } else {
            Vote::default()
        }
    };
    requests.iter().map(vote).collect()
}

pub(super) fn knob(name: &'static str, default: f32) -> f32 {
    thread_local!(static K: std::cell::RefCell<HashMap<&'static str, f32>> = Default::default());
    K.with(|k| {
        *k.borrow_mut().entry(name).or_insert_with(|| {
            std::env::var(name).map_or(default, |v| v.parse().unwrap_or(default))
        })
    })
}
