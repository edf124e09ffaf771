//! The demand from which on a pool is full, as the log shows it.
//!
//! Some statements are quick by nature. One of those that was served at once shows that there was
//! room at the demand that it found. One that took long, and ended just after a release, shows that
//! there was none. Each is a vote, whose weight is the logarithm of the odds that it gives.

use std::ops::Range;

use foldhash::HashMap;

use super::demand::CertainPeak;
use super::running::{HANDOVER, PROMPT, handed_over_after};
use crate::replay::{Nature, Request};
use crate::time::{Intervals, MILLISECOND, Micros, Window, counts_until};

/// One that takes this long has been held up, though perhaps only by a busy processor.
const DELAYED: Micros = 10 * MILLISECOND;
/// If nothing is released for half of this long, the database may have frozen.
const STALL: Micros = 20 * DELAYED;
/// The votes must give odds of a hundred to one for a full pool.
pub(super) const CONVINCING: f32 = 4.6;
/// No single stall is convincing: a lock on a table, or a database that froze, looks the same.
const ONE_EVENT: f32 = 0.75 * CONVINCING;
/// The weight of being served at once just after a release, against 1 with no release near. In a
/// full pool up to three newcomers in four have that luck.
const LUCKY: f32 = 0.3;
/// With no more waiters than this, a wait is too short to tell from running.
const SHORT_QUEUE: usize = 4;
/// Higher demands are counted with this one.
const HIGHEST_DEMAND: usize = 20_000;
/// Old votes fade by half whenever there have been this many, so that a new size is learnt.
const MEMORY: u32 = 50_000;

/// What one request says of the demand that it found. It is positive for "full".
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Vote {
    weight: f32,
    luck: Luck,
}

/// A newcomer can be served at once just after a release, however many wait. So many such votes
/// speak against a full pool, and they do not tell where it begins to be full.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Luck {
    #[default]
    None,
    Lucky,
    /// It also passed a BEGIN that was held up. A client that sends one statement after another does
    /// so every time, with the connection that it has just released.
    Overtaking,
}

/// The votes at each demand.
#[derive(Clone, Debug, Default)]
pub(super) struct Votes {
    /// In the order of [`Luck`].
    by_demand: Vec<[f32; 3]>,
    cast: u32,
}

impl Vote {
    /// A request that timed out found the pool full, beyond doubt.
    pub const TIMEOUT: Self = Self::of(2.0 * CONVINCING);

    const fn of(weight: f32) -> Self {
        Self { weight, luck: Luck::None }
    }

    pub fn weight_for_full(self) -> f32 {
        self.weight.max(0.0)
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
            self.by_demand.resize(demand + 1, [0.0; 3]);
        }
        self.by_demand[demand][vote.luck as usize] += vote.weight;
        self.cast += 1;
        if self.cast.is_multiple_of(MEMORY) {
            self.by_demand.iter_mut().flatten().for_each(|sum| *sum /= 2.0);
        }
    }

    /// The lowest demand, from the peak up, that the votes best put the first waiter at. `None` if
    /// their sum is less than is `needed`.
    pub fn full_at(&self, peak: CertainPeak, needed: f32) -> Option<u32> {
        let net =
            |demand: usize| self.by_demand.get(demand).map_or(0.0, |votes| votes.iter().sum());
        let (least, levels) = (peak.holds as usize, self.by_demand.len());
        // A few votes for room may be of connections that were on their way to a busy worker.
        let lowest_within =
            |slack| best_split(least..levels, slack, |demand| self.by_demand[demand][0]).1;
        let is_at_peak = peak.is_a_ceiling() && lowest_within(2.0 * CONVINCING) == least;
        let by_sure = if is_at_peak { least } else { lowest_within(CONVINCING / 3.0) };
        let (odds, by_all) = best_split(least..levels, 0.0, net);
        // Behind a short queue everyone is served soon, and seems lucky. Behind a long one few are.
        // A full pool has its runs of luck too, so the luck must be far more than the delays.
        let long_queue = self.by_demand.iter().take(by_all).skip(by_sure + SHORT_QUEUE);
        let against: f32 =
            long_queue.map(|[votes, lucky, overtaking]| votes + (lucky + overtaking) / 10.0).sum();
        let best = if against <= -CONVINCING { by_all } else { by_sure };
        // Holds can seem to overlap that did not, since a timer's lateness is known only on average.
        let lowest = (1..best)
            .rev()
            .take(2)
            .take_while(|demand| net(*demand) >= CONVINCING)
            .last()
            .unwrap_or(best);
        // Delays below that have another cause, such as opening connections, which may be theirs above it too.
        let in_doubt: f32 =
            self.by_demand.iter().take(lowest).map(|[votes, ..]| votes.max(0.0)).sum();
        let needed = needed + in_doubt.min(10.0 * CONVINCING);
        // Those that overtake prove nothing if more were held up than can have been opening connections.
        let without_overtaking = || {
            let net = |demand: usize| self.by_demand[demand][..2].iter().sum();
            best_split(least..levels, 0.0, net).0 - lowest as f32 * CONVINCING
        };
        (odds >= needed || without_overtaking() >= needed).then_some(lowest as u32)
    }
}

/// The highest sum of the votes from some demand up, and the lowest demand whose sum is within `slack` of that.
fn best_split(demands: Range<usize>, slack: f32, votes: impl Fn(usize) -> f32) -> (f32, usize) {
    let (mut sum, mut best) = (0.0, (0.0f32, demands.start));
    for demand in demands.rev() {
        sum += votes(demand);
        if sum >= best.0 - slack {
            best = (sum.max(best.0), demand);
        }
    }
    best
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
    let instant = requests.iter().filter(|it| it.nature == Nature::Instant);
    let held_up: Intervals = (instant.map(|it| Window::new(it.start + DELAYED, it.end)))
        .filter(|period| period.length() > 0)
        .collect();
    let mut last_delayed = Micros::MIN / 2;
    let vote = |(request, released): (&Request, u32)| {
        let released = released as usize;
        let (duration, last_release) =
            (request.duration(), released.checked_sub(1).map(|last| releases[last]));
        if matches!(request.nature, Nature::Lockable | Nature::Attached) {
            return Vote::default();
        } else if duration < PROMPT {
            let is_lucky = last_release.is_some_and(|at| request.start - at <= 2 * PROMPT);
            return match is_lucky {
                true if held_up.containing(request.start).is_some() => {
                    Vote { weight: -LUCKY, luck: Luck::Overtaking }
                }
                true => Vote { weight: -LUCKY, luck: Luck::Lucky },
                false => Vote::of(-1.0),
            };
        }
        let Some(gap) = last_release
            .filter(|at| *at >= request.start && duration >= DELAYED)
            .map(|at| request.end - at)
        else {
            return Vote::default();
        };
        let lateness = (duration as f32 / DELAYED as f32).ln().min(CONVINCING);
        let first_release = releases[..released].partition_point(|at| *at < request.start);
        // Those that end together may all have been behind one lock, or one stall of the database.
        let is_apart = request.end - std::mem::replace(&mut last_delayed, request.end) > DELAYED;
        let Some((all, prompt)) =
            kinds.get(&request.kind).filter(|_| request.nature == Nature::Read)
        else {
            let is_no_stall =
                duration < STALL || releases[first_release] < request.start + duration / 2;
            return Vote::of(if is_no_stall {
                lateness
            } else {
                lateness.min(ONE_EVENT) * f32::from(is_apart)
            });
        };
        let next_prompt = prompt.get(prompt.partition_point(|at| *at <= request.start + PROMPT));
        if next_prompt.is_some_and(|at| *at < request.end - DELAYED) && gap <= PROMPT {
            // The same statement came later and was served at once, so the database was not slow.
            Vote::of(lateness / 2.0)
        } else if is_apart && (*all <= 2 || !prompt.is_empty()) {
            // Both are chances in a millisecond: of ending so soon after a release by accident, and
            // by having waited for it. One in five that waited still ends later than that.
            let by_accident =
                (released - first_release) as f32 * MILLISECOND as f32 / duration as f32;
            Vote::of(
                (0.2 + 0.8 * handed_over_after(gap.max(HANDOVER)) / by_accident)
                    .ln()
                    .min(ONE_EVENT),
            )
        } else {
            Vote::default()
        }
    };
    let before_ends: Vec<_> = requests.iter().map(|request| request.end - 1).collect();
    requests.iter().zip(counts_until(&before_ends, releases)).map(vote).collect()
}
