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

use super::running::{EarlierRuns, HANDOVER, Kind, PROMPT, Run, RunningTimes, still_idle};
use crate::replay::{Nature, Request};
use crate::time::{CLOCK_NOISE, Micros};

const NONE: u32 = u32::MAX;
/// An idle connection is offered to so many of the waiters.
const OFFERS: usize = 64;
/// Each waiter tries exchanges so many times. The sums change little after that.
const SWEEPS: usize = 10;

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
    /// One for each request, unless none waited.
    runs: Vec<Run>,
    /// Each request's index into `kinds`.
    kind_of: Vec<u32>,
    kinds: Vec<Kind>,
}

impl<'a> Matching<'a> {
    /// `by_start` has the requests' indexes in order of their starts, and `queue` says how many others
    /// waited then. The pool has `unused` connections that no hold has had yet, and the first `hidden`
    /// releases are of connections that something unseen has.
    pub fn find(
        requests: &'a [Request],
        is_waiter: &'a [bool],
        by_start: &[u32],
        releases: &'a [Micros],
        (unused, hidden): (usize, usize),
        queue: &[u32],
        earlier: &EarlierRuns,
    ) -> Self {
        let (release_of, taker_of) = (vec![NONE; requests.len()], vec![NONE; releases.len()]);
        let mut matching = Self {
            requests,
            is_waiter,
            releases,
            release_of,
            taker_of,
            runs: Vec::new(),
            kind_of: Vec::new(),
            kinds: Vec::new(),
        };
        if !is_waiter.contains(&true) {
            matching.take_latest(by_start.iter().copied(), unused);
            return matching;
        }
        matching.sort_into_kinds(earlier);

        let served = by_start.iter().copied().filter(|&index| !is_waiter[index as usize]);
        let mut waiters: Vec<u32> =
            (0..requests.len() as u32).filter(|&index| is_waiter[index as usize]).collect();
        waiters.sort_by_key(|&it| {
            let kind = &matching.kinds[matching.kind_of[it as usize] as usize];
            (!kind.is_quick, requests[it as usize].nature == Nature::Lockable, kind.low_decile)
        });
        matching.take_latest(served.chain(waiters.iter().copied()), unused);
        matching.count_times();
        matching.use_idle(by_start, hidden, queue);
        waiters.sort_unstable();
        let mut random = fastrand::Rng::with_seed(requests.len() as u64);
        for _ in 0..SWEEPS {
            waiters
                .iter()
                .for_each(|&index| matching.try_exchanges(index as usize, queue, &mut random));
        }
        matching
    }

    fn sort_into_kinds(&mut self, EarlierRuns(earlier): &EarlierRuns) {
        let run = |(request, is_waiter): (_, &bool)| Run::of(request, *is_waiter, self.releases);
        self.runs = self.requests.iter().zip(self.is_waiter).map(run).collect();
        let all = || self.runs.iter().chain(earlier.iter().map(|(run, _)| run));
        let mut indexes = HashMap::default();
        for run in all() {
            let next = indexes.len() as u32;
            self.kind_of.push(*indexes.entry(run.kind).or_insert(next));
        }
        self.kinds = Kind::of_all(all().zip(&self.kind_of), indexes.len());
        for ((_, running), kind) in earlier.iter().zip(self.kind_of.split_off(self.runs.len())) {
            self.kinds[kind as usize].times.add(*running);
        }
    }

    /// This request as evidence for later ones. `None` unless some request waited.
    pub fn run(&self, request: usize) -> Option<Run> {
        self.runs.get(request).copied()
    }

    /// The index of the release whose connection this request got.
    pub fn release(&self, request: usize) -> Option<usize> {
        Some(self.release_of[request]).filter(|it| *it != NONE).map(|it| it as usize)
    }

    /// Whether any request got this release's connection.
    pub fn is_taken(&self, release: usize) -> bool {
        self.taker_of[release] != NONE
    }

    /// What is known of its kind. Nothing is, unless some request waited.
    pub fn kind(&self, request: usize) -> Option<&Kind> {
        self.kinds.get(*self.kind_of.get(request)? as usize)
    }

    fn times(&mut self, request: usize) -> &mut RunningTimes {
        &mut self.kinds[self.kind_of[request] as usize].times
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
        let latest = self.latest_release(request);
        self.releases.partition_point(|at| *at <= latest)
    }

    fn latest_release(&self, request: usize) -> Micros {
        let Request { start, end, attached, .. } = self.requests[request];
        if self.is_waiter[request] {
            attached.until.min(end - 1).max(start)
        } else {
            attached.since
        }
    }

    /// The same as [`Self::reach`], and quicker if that is at or just after `near`.
    fn reach_from(&self, near: usize, request: usize) -> usize {
        const NEAR: usize = 8;
        let (latest, (before, after)) =
            (self.latest_release(request), self.releases.split_at(near));
        match after.iter().take(NEAR).position(|at| *at > latest) {
            Some(more) if before.last().is_none_or(|at| *at <= latest) => near + more,
            _ => self.reach(request),
        }
    }

    /// In whatever order they choose, this finds a connection for every request that can have one.
    fn take_latest(&mut self, order: impl Iterator<Item = u32>, mut unused: usize) {
        // Entry n leads towards the last free release among the first n, plus one.
        let mut free: Vec<u32> = (0..=self.releases.len() as u32).collect();
        let mut reach = 0;
        for request in order {
            let mut last_free = |mut place: usize| {
                while free[place] as usize != place {
                    free[place] = free[free[place] as usize];
                    place = free[place] as usize;
                }
                place
            };
            let Request { start, end, .. } = self.requests[request as usize];
            reach = self.reach_from(reach, request as usize);
            let mut place = last_free(reach);
            // It has hardly run for less than any of its kind took, unless there is no other way.
            if let Some(kind) = self.kind(request as usize).filter(|kind| kind.least > 0) {
                let earlier = last_free(
                    self.releases[..reach]
                        .partition_point(|at| *at <= (end - kind.least).max(start)),
                );
                if earlier > 0 && self.releases[earlier - 1] >= start - CLOCK_NOISE {
                    place = earlier;
                }
            }
            if place == 0 && unused == 0 {
                // The clocks are not exact, so the release that it waited for can seem a little late.
                let later = self.releases[reach..]
                    .iter()
                    .zip(&self.taker_of[reach..])
                    .take(OFFERS)
                    .position(|(_, taker)| *taker == NONE);
                place = later.map_or(0, |later| reach + later + 1);
            }
            unused = unused.saturating_sub(usize::from(place == 0));
            self.release_of[request as usize] = (place as u32).wrapping_sub(1);
            if place > 0 {
                (self.taker_of[place - 1], free[place]) = (request, place as u32 - 1);
            }
        }
    }

    fn count_times(&mut self) {
        for request in 0..self.requests.len() {
            let running = self.running(request, self.release_of[request]);
            self.times(request).add(running);
        }
    }

    fn give(&mut self, request: usize, release: u32) {
        let (before, after) =
            (self.running(request, self.release_of[request]), self.running(request, release));
        let times = self.times(request);
        times.remove(before);
        times.add(after);
        self.release_of[request] = release;
        self.taker_of
            .get_mut(release as usize)
            .into_iter()
            .for_each(|taker| *taker = request as u32);
    }

    fn use_idle(&mut self, by_start: &[u32], hidden: usize, queue: &[u32]) {
        let may_be_slow = |index: &usize| {
            self.is_waiter[*index] && self.kind(*index).is_some_and(|it| !it.is_quick)
        };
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
            if requests
                .get(taker as usize)
                .is_some_and(|it| it.start <= at + PROMPT || !self.is_waiter[taker as usize])
            {
                continue;
            }
            waiting.retain(|&it| {
                self.release_of[it] != NONE && self.release_of[it] as usize > release
            });
            let offers =
                waiting.iter().step_by(waiting.len().div_ceil(OFFERS).max(1)).filter_map(|&it| {
                    let kind = &self.kinds[self.kind_of[it] as usize];
                    let is_plausible = requests[it].attached.since <= at + PROMPT
                        && kind.can_take(self.running(it, release as u32));
                    is_plausible.then(|| {
                        (
                            self.fit(it, release as u32, queue)
                                / self.fit(it, self.release_of[it], queue),
                            it,
                        )
                    })
                });
            let mut offers: Vec<_> = offers.collect();
            offers.sort_by(|a, b| b.0.total_cmp(&a.0));
            offers.into_iter().any(|(_, it)| self.move_to(it, release));
        }
    }

    /// Gives a waiter an earlier release, if whoever has that can be given another.
    fn move_to(&mut self, waiter: usize, release: usize) -> bool {
        let (taker, vacated) = (self.taker_of[release] as usize, self.release_of[waiter]);
        if taker == NONE as usize {
            self.taker_of[vacated as usize] = NONE;
        } else if (vacated as usize) < self.reach(taker) {
            self.give(taker, vacated);
        } else {
            // The taker ended before that one was released. A third, which ran on, can have it.
            let can_wait = |&third: &usize| {
                third != waiter
                    && self.is_waiter.get(third) == Some(&true)
                    && (vacated as usize) < self.reach(third)
            };
            let thirds = (release + 1..self.reach(taker))
                .rev()
                .take(OFFERS)
                .map(|it| self.taker_of[it] as usize);
            let Some(third) = thirds.into_iter().find(can_wait) else { return false };
            self.give(taker, self.release_of[third]);
            self.give(third, vacated);
        }
        self.give(waiter, release as u32);
        true
    }

    /// How well a release fits a request that is not counted in its kind's times.
    fn fit(&self, request: usize, release: u32, queue: &[u32]) -> f32 {
        let density =
            self.kinds[self.kind_of[request] as usize].density(self.running(request, release));
        match self.requests[request].attached.since - self.releases[release as usize] {
            ..=0 => density,
            // A newcomer gets a connection that is still free for sure, and a waiter as one of many.
            idle => density * (1 + queue[request]) as f32 * still_idle(idle),
        }
    }

    /// Whether the change would leave a connection idle for longer, and for longer than a worker can be
    /// late. One that seems idle already may be running a statement that is not logged yet, and to
    /// move its release further back would take it from one that is.
    fn lengthens_idle(&self, request: usize, from: usize, to: usize) -> bool {
        to < from && self.requests[request].attached.since - self.releases[to] > CLOCK_NOISE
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
                || self.lengthens_idle(other, theirs, ours as usize)
                || self.lengthens_idle(request, ours as usize, theirs)
            {
                continue;
            }
            let pair = [(request, ours), (other, theirs as u32)];
            let running = pair.map(|(it, release)| (it, self.running(it, release)));
            running.iter().for_each(|&(it, time)| self.times(it).remove(time));
            let before = self.fit(request, ours, queue) * self.fit(other, theirs as u32, queue);
            let after = self.fit(request, theirs as u32, queue) * self.fit(other, ours, queue);
            running.iter().for_each(|&(it, time)| self.times(it).add(time));
            if after > before * random.f32() {
                self.give(request, theirs as u32);
                self.give(other, ours);
            }
        }
    }
}
