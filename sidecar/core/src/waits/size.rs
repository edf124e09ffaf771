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

/// The votes at each demand. They are positive for "full".
#[derive(Clone, Debug, Default)]
pub(super) struct Votes {
    by_demand: Vec<f32>,
    cast: u32,
}

impl Votes {
    /// A request that timed out found the pool full, beyond doubt.
    pub const TIMEOUT: f32 = 2.0 * CONVINCING;

    pub fn add(&mut self, demand: u32, weight: f32) {
        let demand = (demand as usize).min(HIGHEST_DEMAND);
        if self.by_demand.len() <= demand {
            self.by_demand.resize(demand + 1, 0.0);
        }
        self.by_demand[demand] += weight;
        self.cast += 1;
        if self.cast.is_multiple_of(MEMORY) {
            self.by_demand.iter_mut().for_each(|sum| *sum /= 2.0);
        }
    }

    /// The lowest demand, from `least` up, that the votes best put the first waiter at. `None` if
    /// they do not show a full pool.
    pub fn full_at(&self, least: u32) -> Option<u32> {
        let (mut sum, mut best) = (0.0, (CONVINCING, None));
        for (demand, votes) in self.by_demand.iter().enumerate().skip(least as usize).rev() {
            sum += votes;
            if sum >= best.0 {
                best = (sum, Some(demand as u32));
            }
        }
        best.1
    }
}

/// The vote of each request. `releases` are in order, and have the clients that gave up too.
pub(super) fn votes(requests: &[Request], releases: &[Micros]) -> Vec<f32> {
    let is_delayed_read = |it: &&Request| it.nature == Nature::Read && it.duration() >= DELAYED;
    // For each kind of read that was delayed: how many ran, and how many of those promptly.
    let mut kinds: HashMap<u64, (u32, u32)> =
        requests.iter().filter(is_delayed_read).map(|it| (it.kind, (0, 0))).collect();
    if !kinds.is_empty() {
        for request in requests.iter().filter(|it| it.nature == Nature::Read) {
            kinds.entry(request.kind).and_modify(|(all, prompt)| {
                (*all, *prompt) = (*all + 1, *prompt + u32::from(request.duration() < PROMPT));
            });
        }
    }
    let (mut last_handed_over, mut released) = (Micros::MIN / 2, 0);
    let vote = |request: &Request| {
        let duration = request.duration();
        match request.nature {
            Nature::Lockable | Nature::Attached => return 0.0,
            _ if duration < PROMPT => {
                // A newcomer can be given a connection that has just been released, however many wait.
                released = releases[..released].partition_point(|at| *at < request.end)
                    + releases[released..].iter().take_while(|at| **at < request.end).count();
                let idle = released
                    .checked_sub(1)
                    .map_or(Micros::MAX / 2, |last| request.start - releases[last]);
                return if idle > PROMPT { -knob("ROOM", 1.0) } else { -knob("LUCKY", 0.3) };
            }
            _ if duration < DELAYED => return 0.0,
            // A read that is never prompt may well be slow by itself.
            Nature::Read
                if kinds
                    .get(&request.kind)
                    .is_some_and(|&(all, prompt)| all > 2 && prompt == 0) =>
            {
                return 0.0;
            }
            Nature::Instant | Nature::Read => {}
        }
        let (first, end) = (
            releases.partition_point(|at| *at < request.start),
            releases.partition_point(|at| *at < request.end),
        );
        let Some(gap) = releases[first..end].last().map(|at| request.end - at) else { return 0.0 };
        // Both are chances in a millisecond: of ending so soon after a release by accident, and by
        // having waited for it.
        let by_accident = (end - first) as f32 * MILLISECOND as f32 / duration as f32;
        let by_waiting = still_idle(gap.max(HANDOVER));
        let coincidence = (0.2 + 0.8 * by_waiting / by_accident).ln();
        // Those that end together count once: they may all have been behind one lock, or one stall.
        let is_apart =
            request.end - std::mem::replace(&mut last_handed_over, request.end) > DELAYED;
        match request.nature {
            Nature::Instant => {
                (duration as f32 / DELAYED as f32).ln().min(CONVINCING) * knob("INST", 1.0)
                    + knob("INST0", 0.0)
            }
            _ if is_apart => coincidence,
            _ => 0.0,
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
