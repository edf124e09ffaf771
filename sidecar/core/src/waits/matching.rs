//! Which released connection each request got.
//!
//! A connection implies a running time, from its release to the end of the statement that got it.
//! The matching is found in three steps:
//!
//! 1. Each request takes the last connection that was released before it must have had one. Quick
//!    statements choose first, since theirs was released just before they ended.
//! 2. No connection stays idle while a statement waits that is slow enough to have been using it.
//! 3. Pairs of waiters exchange connections, as often as the implied running times make that likely.
//!    That is a Metropolis sampler. Always taking the likelier would be unfair to the slow kinds.

use foldhash::HashMap;

use super::running::{HANDOVER, RunningTimes, still_idle};
use super::size::{PROMPT, knob};
use crate::replay::{Nature, Request};
use crate::time::{CLOCK_NOISE, Micros};

const NONE: u32 = u32::MAX;
/// An idle connection is offered to so many of the waiters.
const OFFERS: usize = 64;

/// The requests of one pool within the lookahead, and the releases that they can have had.
pub(super) struct Matching<'a> {
    requests: &'a [Request],
    /// Whether each found the pool full.
    is_waiter: &'a [bool],
    /// In order.
    releases: &'a [Micros],
    /// The index of each request's release. One that has none got a connection that no hold had used.
    release_of: Vec<u32>,
    taker_of: Vec<u32>,
    /// Each request's index into `times`.
    kinds: Vec<u32>,
    times: Vec<RunningTimes>,
    /// For each kind: whether it is quick by nature, and the `spread` of its density.
    natures: Vec<(bool, f32)>,
}

impl<'a> Matching<'a> {
    /// `by_start` has the requests' indexes in order of their starts. The first `hidden` releases are
    /// of connections that something unseen has, and `queue` says how many waited at each request's start.
    pub fn find(
        requests: &'a [Request],
        is_waiter: &'a [bool],
        by_start: &[u32],
        releases: &'a [Micros],
        hidden: usize,
        queue: &[u32],
    ) -> Self {
        let (release_of, taker_of) = (vec![NONE; requests.len()], vec![NONE; releases.len()]);
        let mut matching = Self {
            requests,
            is_waiter,
            releases,
            release_of,
            taker_of,
            kinds: Vec::new(),
            times: Vec::new(),
            natures: Vec::new(),
        };
        if !is_waiter.contains(&true) {
            matching.take_latest(by_start.iter().copied());
            return matching;
        }
        let mut kinds = HashMap::default();
        for request in requests {
            let next = kinds.len() as u32;
            matching.kinds.push(*kinds.entry(request.kind).or_insert(next));
        }
        matching.times.resize(kinds.len(), RunningTimes::default());

        let served = by_start.iter().copied().filter(|&index| !is_waiter[index as usize]);
        let mut waiters: Vec<u32> =
            (0..requests.len() as u32).filter(|&index| is_waiter[index as usize]).collect();
        // Every kind waits about as long, so the one whose shortest durations are shortest runs quickest.
        let mut durations = vec![Vec::new(); kinds.len()];
        waiters.iter().for_each(|&it| {
            durations[matching.kinds[it as usize] as usize].push(requests[it as usize].duration())
        });
        let low_decile = |all: &mut Vec<Micros>| {
            let tenth = all.len() / 10;
            (!all.is_empty()).then(|| *all.select_nth_unstable(tenth).1)
        };
        let shortest: Vec<_> = durations.iter_mut().map(low_decile).collect();
        matching.natures.resize(kinds.len(), (false, 1.0));
        for (request, &kind) in requests.iter().zip(&matching.kinds) {
            let kind = kind as usize;
            matching.natures[kind] = match request.nature {
                Nature::Instant => (true, 1.0),
                Nature::Read => {
                    (shortest[kind].is_some_and(|it| (it as f32) < knob("QREAD", 1500.0)), 1.0)
                }
                // It also ends just after a release if it waited for that hold's lock.
                _ => (false, 1.0 + knob("LOCKP", 1.0) * durations[kind].len() as f32),
            };
        }
        waiters.sort_by_key(|&it| {
            let kind = matching.kinds[it as usize] as usize;
            (
                !matching.natures[kind].0,
                requests[it as usize].nature == Nature::Lockable,
                shortest[kind],
            )
        });
        matching.take_latest(served.chain(waiters.iter().copied()));
        matching.count_times();
        matching.use_idle(by_start, hidden, queue);
        waiters.sort_unstable();
        let mut random = fastrand::Rng::with_seed(requests.len() as u64);
        for _ in 0..knob("SWEEPS", 6.0) as u32 {
            waiters
                .iter()
                .for_each(|&index| matching.try_exchanges(index as usize, queue, &mut random));
        }
        matching
    }

    /// The index of the release whose connection this request got.
    pub fn release(&self, request: usize) -> Option<usize> {
        Some(self.release_of[request]).filter(|it| *it != NONE).map(|it| it as usize)
    }

    /// Whether its kind is quick by nature.
    pub fn is_quick(&self, request: usize) -> bool {
        self.kinds.get(request).is_some_and(|kind| self.natures[*kind as usize].0)
    }

    /// About the median running time of its kind.
    pub fn typical(&self, request: usize) -> Option<Micros> {
        self.times.get(*self.kinds.get(request)? as usize)?.typical()
    }

    /// When this request got its connection.
    pub fn attached(&self, request: usize) -> Micros {
        self.requests[request].end - self.running(request, self.release_of[request])
    }

    fn running(&self, request: usize, release: u32) -> Micros {
        let Request { end, attached, .. } = self.requests[request];
        let released = self.releases.get(release as usize).filter(|_| self.is_waiter[request]);
        end - released.map_or(attached.since, |at| (*at).clamp(attached.since, attached.until))
    }

    /// How many releases are early enough for it. A statement's own is at its very end.
    fn reach(&self, request: usize) -> usize {
        let Request { start, end, attached, .. } = self.requests[request];
        let latest = if self.is_waiter[request] {
            attached.until.min(end - 1).max(start)
        } else {
            attached.since
        };
        self.releases.partition_point(|at| *at <= latest)
    }

    /// In whatever order they choose, this finds a connection for every request that can have one.
    fn take_latest(&mut self, order: impl Iterator<Item = u32>) {
        self.taker_of.fill(NONE);
        // Entry n leads towards the last free release among the first n, plus one.
        let mut free: Vec<u32> = (0..=self.releases.len() as u32).collect();
        for request in order {
            let mut place = self.reach(request as usize);
            while free[place] as usize != place {
                free[place] = free[free[place] as usize];
                place = free[place] as usize;
            }
            self.release_of[request as usize] = (place as u32).wrapping_sub(1);
            if place > 0 {
                (self.taker_of[place - 1], free[place]) = (request, place as u32 - 1);
            }
        }
    }

    fn count_times(&mut self) {
        self.times.fill(RunningTimes::default());
        for request in 0..self.requests.len() {
            let running = self.running(request, self.release_of[request]);
            self.times[self.kinds[request] as usize].add(running);
        }
    }

    fn give(&mut self, request: usize, release: u32) {
        let (before, after) =
            (self.running(request, self.release_of[request]), self.running(request, release));
        let times = &mut self.times[self.kinds[request] as usize];
        times.remove(before);
        times.add(after);
        self.release_of[request] = release;
        self.taker_of
            .get_mut(release as usize)
            .into_iter()
            .for_each(|taker| *taker = request as u32);
    }

    fn use_idle(&mut self, by_start: &[u32], hidden: usize, queue: &[u32]) {
        let may_be_slow = |index: &usize| self.is_waiter[*index] && !self.is_quick(*index);
        let arrivals: Vec<_> =
            by_start.iter().map(|&index| index as usize).filter(may_be_slow).collect();
        let mut arrivals = arrivals.into_iter().peekable();
        // Those that had come by the release in hand, and have a later one.
        let mut waiting = Vec::<usize>::new();
        for (release, &at) in self.releases.iter().enumerate().skip(hidden) {
            let requests = self.requests;
            waiting.extend(std::iter::from_fn(|| {
                arrivals.next_if(|&it| requests[it].start <= at + PROMPT)
            }));
            let taker = self.taker_of[release];
            if requests.get(taker as usize).is_some_and(|it| {
                it.start <= at + CLOCK_NOISE / 4 || !self.is_waiter[taker as usize]
            }) {
                continue;
            }
            waiting.retain(|&it| {
                self.release_of[it] != NONE && self.release_of[it] as usize > release
            });
            let offers =
                waiting.iter().step_by(waiting.len().div_ceil(OFFERS).max(1)).filter_map(|&it| {
                    let theirs = self.release_of[it];
                    let can_swap = taker == NONE || (theirs as usize) < self.reach(taker as usize);
                    let gain = || self.fit(it, release as u32, queue) / self.fit(it, theirs, queue);
                    (can_swap && requests[it].attached.since <= at + PROMPT).then(|| (gain(), it))
                });
            if let Some((_, best)) = offers.max_by(|a, b| a.0.total_cmp(&b.0)) {
                let theirs = self.release_of[best];
                self.give(best, release as u32);
                self.taker_of[theirs as usize] = NONE;
                if taker != NONE {
                    self.give(taker as usize, theirs);
                }
            }
        }
    }

    /// How well a release fits a request that is not counted in its kind's times.
    fn fit(&self, request: usize, release: u32, queue: &[u32]) -> f32 {
        let kind = self.kinds[request] as usize;
        let density =
            self.times[kind].density(self.running(request, release), self.natures[kind].1);
        match self.requests[request].attached.since - self.releases[release as usize] {
            ..=0 => density,
            // A newcomer gets a connection that is still free for sure, and a waiter as one of many.
            idle => density * (1.0 + knob("ADV", 0.3) * queue[request] as f32) * still_idle(idle),
        }
    }

    /// Tries the releases just before its end, one just before its start, and one from anywhere between.
    fn try_exchanges(&mut self, request: usize, queue: &[u32], random: &mut fastrand::Rng) {
        let reach = self.reach(request);
        let first = self.releases[..reach]
            .partition_point(|at| *at < self.requests[request].start - HANDOVER)
            .saturating_sub(1);
        if reach <= first + 1 || self.release_of[request] == NONE {
            return;
        }
        for theirs in [
            reach - 1 - random.usize(..(reach - first).min(4)),
            random.usize(first..reach),
            first + random.usize(..2),
        ] {
            let (other, ours) = (self.taker_of[theirs] as usize, self.release_of[request]);
            if other == request
                || !self.is_waiter.get(other).is_some_and(|it| *it)
                || ours as usize >= self.reach(other)
            {
                continue;
            }
            let pair = [(request, ours), (other, theirs as u32)];
            let running =
                pair.map(|(it, release)| (self.kinds[it] as usize, self.running(it, release)));
            running.iter().for_each(|&(kind, time)| self.times[kind].remove(time));
            let before = self.fit(request, ours, queue) * self.fit(other, theirs as u32, queue);
            let after = self.fit(request, theirs as u32, queue) * self.fit(other, ours, queue);
            running.iter().for_each(|&(kind, time)| self.times[kind].add(time));
            if after > before * random.f32().powf(knob("TEMP", 1.0)) {
                self.give(request, theirs as u32);
                self.give(other, ours);
            }
        }
    }
}
