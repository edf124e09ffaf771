//! The books of one pool: since when each connection has been free, and who has asked for one.

use super::Queue;
use super::demand::{Demand, certain_peak};
use super::matching::Matching;
use super::size::{self, PROMPT, Vote, Votes, knob};
use crate::hold::{HoldId, PoolSize};
use crate::replay::{Nature, PoolChange, Request};
use crate::time::{CLOCK_NOISE, Intervals, LONG_AGO, MILLISECOND, Micros, SECOND, Window};

/// A connection that is idle for this long while requests wait is held by something unseen. For
/// less, it may be on its way to a worker that is busy.
const SHORTEST_UNSEEN: Micros = SECOND;
/// A shorter wait is no more than a worker's retry, and does not make a pool count as full.
const SHORTEST_WAIT: Micros = 2 * MILLISECOND;

#[derive(Clone, Default)]
pub(super) struct PoolBooks {
    /// When each connection that no settled hold has was released, in order. It may be running a
    /// statement that is not logged yet.
    free: Vec<Micros>,
    /// The connections that settled requests have, and have not released.
    held: usize,
    /// From when the connections that no hold has used are accounted for.
    unused_since: Micros,
    /// Not settled yet.
    requests: Vec<Request>,
    releases: Vec<Micros>,
    gave_up: Vec<Micros>,
    /// When settled requests waited, and when settled holds of some length were attached.
    waited: Intervals,
    in_use: Intervals,
    /// When they waited although the logged holds did not fill the pool.
    unexplained: Intervals,
    /// The most holds that certainly overlapped, and the settled requests' votes on its size.
    peak: u32,
    votes: Votes,
    inferred_size: Option<u32>,
    /// The connections that were free by this time have been presumed to be in use until then.
    presumed_until: Micros,
    /// At the last settling, half of the pool seemed idle while requests waited.
    is_half_idle: bool,
}

/// What the unsettled requests say of the pool.
#[derive(Default)]
pub(super) struct Outlook {
    /// Some of them found it full.
    pub has_waiters: bool,
    /// They did at a demand well below its size.
    pub is_unexplained: bool,
    size: Option<PoolSize>,
    /// The demand from which on it is full now.
    full_at: Option<u32>,
    peak: u32,
    /// `free` and `releases` together, in order.
    releases: Vec<Micros>,
    by_start: Vec<u32>,
    /// The demand that each request found, its vote, and whether it had to wait.
    demand: Vec<u32>,
    votes: Vec<Vote>,
    is_waiter: Vec<bool>,
    /// The end of each timeout, and the demand that it found.
    timeouts: Vec<(Micros, u32)>,
}

/// What has been settled.
#[derive(Default)]
pub(super) struct Settled {
    /// When each request that waited got its connection.
    pub attached: Vec<(HoldId, Micros)>,
    pub full: Intervals,
    /// Each is one connection's.
    pub unseen: Vec<Window>,
    pub size: Option<PoolSize>,
    pub is_over_size: bool,
}

/// A timer's lateness is known only on average, so counts of connections can be a little off.
fn is_clearly_more(count: u32, than: u32) -> bool {
    count.saturating_sub(than) > 1 + than / 10
}

impl PoolBooks {
    #[inline]
    pub fn add(&mut self, change: &PoolChange) {
        match *change {
            PoolChange::Request(request) => self.requests.push(request),
            PoolChange::Release(hold) => {
                self.releases.push(hold.until);
                if hold.length() >= SHORTEST_UNSEEN / 10 {
                    self.in_use.insert(hold);
                }
            }
            PoolChange::GaveUp(silence) => self.gave_up.push(silence.until),
        }
    }

    pub fn shift(&mut self, by: Micros) {
        self.free.iter_mut().for_each(|at| *at += by);
        (self.unexplained, self.presumed_until) = (Intervals::default(), LONG_AGO);
        (self.waited, self.in_use, self.unused_since) =
            (Intervals::default(), Intervals::default(), LONG_AGO);
    }

    /// Works out who of the unsettled requests found the pool full.
    pub fn look(&mut self, given: Option<u32>, queue: &Queue, known_since: Micros) -> Outlook {
        self.requests.sort_by_key(|request| request.end);
        self.releases.sort();
        self.gave_up.sort();
        if let Some(timeout) = queue.timeout {
            // It would have timed out, had it waited longer. The timer can be a little late.
            let latest = |it: &Request| (it.start + timeout + timeout / 10).max(it.attached.since);
            self.requests
                .iter_mut()
                .for_each(|it| it.attached.until = it.attached.until.min(latest(it)));
        }
        let requests = &self.requests;
        let mut by_start: Vec<u32> = (0..requests.len() as u32).collect();
        by_start.sort_by_key(|&index| requests[index as usize].start);
        let releases = merged(&self.free, &self.releases);
        let counter = Demand { known: self.held + self.free.len(), releases: &releases };
        let demand = counter.found_by(requests, &by_start);
        let timeouts = queue
            .timeouts
            .iter()
            .map(|it| (it.until, counter.at(it.since + CLOCK_NOISE, requests, &by_start)));
        let timeouts: Vec<_> = timeouts.collect();
        let mut certain: Vec<_> = requests.iter().map(|request| request.attached.until).collect();
        certain.sort();
        let peak = certain_peak(self.held, &certain, &self.releases).max(1);

        let mut votes = size::votes(requests, &merged(&self.releases, &self.gave_up));
        // Of a request from before the log, or before what is settled, the demand is not well known.
        let earliest = known_since.max(self.presumed_until);
        requests
            .iter()
            .zip(&mut votes)
            .filter(|(it, _)| it.start < earliest)
            .for_each(|(_, vote)| *vote = Vote::default());
        let tally = |mut sum: Votes, below: u32| {
            let timeouts = timeouts.iter().map(|(_, found)| (found, &Vote::TIMEOUT));
            let cast =
                demand.iter().zip(&votes).chain(timeouts).filter(|(found, _)| **found < below);
            cast.for_each(|(found, vote)| sum.add(*found, *vote));
            sum
        };
        let may_be_full = !timeouts.is_empty() || votes.iter().any(|vote| vote.is_for_full());
        let least = self.peak.max(peak);
        let inferred = (given.is_none() && may_be_full)
            .then(|| tally(self.votes.clone(), u32::MAX).full_at(least))
            .flatten();
        let inferred = inferred.or(self.inferred_size.map(|size| size.max(least)));
        let size = given.map(|it| (it, false)).or(inferred.map(|it| (it, true)));
        let size = size.map(|(connections, is_inferred)| PoolSize { connections, is_inferred });
        let connections = size.map(|size| size.connections);
        // Requests wait although the pool seems to have room, so something that is not logged has the rest.
        let early = connections.filter(|_| may_be_full).and_then(|size| {
            tally(Votes::default(), size)
                .full_at(peak)
                .filter(|early| is_clearly_more(size, *early))
        });
        let full_at =
            early.or(connections).map(|at| if is_clearly_more(peak, at) { peak } else { at });

        let is_proven = |at: Micros| {
            queue.proven_full.containing(at).is_some_and(|it| at - it.since > CLOCK_NOISE)
        };
        let waits = |(request, found): (&Request, &u32)| {
            let has_room = connections.is_none_or(|size| is_clearly_more(size, *found));
            let is_full = match full_at {
                Some(_) if request.start < self.presumed_until => {
                    self.waited.containing(request.start).is_some()
                }
                // Others from before the log may have ended unseen.
                Some(_) if request.start < known_since && request.nature != Nature::Lockable => {
                    *found > 0 && may_be_full
                }
                at => at.is_some_and(|at| *found >= at),
            };
            request.attached.length() > 0 && (is_full || (has_room && is_proven(request.start)))
        };
        let is_waiter: Vec<_> = requests.iter().zip(&demand).map(waits).collect();
        let (has_waiters, is_unexplained) =
            (is_waiter.contains(&true), early.is_some() || self.is_half_idle);
        if knob("DEBUG", 0.0) > 0.0 {
            eprintln!(
                "n={} peak={peak}/{least} size={connections:?} early={early:?} waiters={} held={} free={} votes={:?}",
                requests.len(),
                is_waiter.iter().filter(|it| **it).count(),
                self.held,
                self.free.len(),
                tally(Votes::default(), u32::MAX)
            );
        }
        Outlook {
            has_waiters,
            is_unexplained,
            size,
            full_at,
            peak,
            releases,
            by_start,
            demand,
            votes,
            is_waiter,
            timeouts,
        }
    }

    /// Settles the requests that ended by `frontier`. Nothing is known of the pool before
    /// `known.since`, and no statement that ran before `known.until` is still to come.
    pub fn settle(
        &mut self,
        outlook: Outlook,
        frontier: Micros,
        queue: &Queue,
        known: Window,
    ) -> Settled {
        let Outlook { size, full_at, releases, .. } = &outlook;
        let count = self.requests.partition_point(|request| request.end <= frontier);
        let mut settled = Settled { size: size.filter(|_| count > 0), ..Settled::default() };
        let mut is_taken = vec![false; releases.len()];
        let (mut idle, mut has_given_up) = (Vec::new(), false);
        if count > 0 {
            has_given_up = self.narrow(&outlook.is_waiter, known.since);
            let hidden = full_at.map_or(0, |at| {
                (self.held + self.free.len()).saturating_sub(at as usize).min(self.free.len())
            });
            let queued: Vec<_> = outlook
                .demand
                .iter()
                .map(|found| found.saturating_sub(full_at.unwrap_or(0)))
                .collect();
            let matching = Matching::find(
                &self.requests,
                &outlook.is_waiter,
                &outlook.by_start,
                releases,
                hidden,
                &queued,
            );
            for (index, request) in self.requests[..count].iter().enumerate() {
                let release = matching.release(index);
                release.into_iter().for_each(|release| is_taken[release] = true);
                let free_since =
                    release.map_or(self.unused_since.max(known.since), |release| releases[release]);
                let attached = match outlook.is_waiter[index] {
                    true => estimate(request, &matching, index, free_since, queue),
                    false => request.attached.since,
                };
                if attached > request.start {
                    settled.attached.push((request.hold, attached));
                }
                if outlook.is_waiter[index] && attached - request.start >= SHORTEST_WAIT {
                    settled.full.insert(Window::new(request.start, attached));
                }
                if request.end - attached >= SHORTEST_UNSEEN / 10 || free_since > request.start {
                    self.in_use.insert(Window::new(
                        if free_since > request.start { request.start } else { attached },
                        request.end,
                    ));
                }
                if attached - free_since >= SHORTEST_UNSEEN
                    && (release.is_some() || size.is_some_and(|it| !it.is_inferred))
                {
                    idle.push(Window::new(free_since, attached));
                }
                self.votes.add(outlook.demand[index], outlook.votes[index]);
            }
            self.peak = self.peak.max(outlook.peak);
            self.inferred_size = size.filter(|size| size.is_inferred).map(|size| size.connections);
            settled.is_over_size =
                size.is_some_and(|it| is_clearly_more(outlook.peak, it.connections));
        }
        outlook
            .timeouts
            .iter()
            .filter(|(end, _)| *end <= frontier)
            .for_each(|(_, found)| self.votes.add(*found, Vote::TIMEOUT));

        let released = self.releases.partition_point(|at| *at <= frontier);
        self.held = (self.held + count).saturating_sub(released);
        self.requests.drain(..count);
        self.releases.drain(..released);
        self.gave_up.retain(|at| *at > frontier - SECOND);
        let free = releases.iter().zip(is_taken).take(self.free.len() + released);
        self.free = free.filter(|(_, is_taken)| !is_taken).map(|(at, _)| *at).collect();
        let surplus = size
            .map_or(0, |it| (self.held + self.free.len()).saturating_sub(it.connections as usize));
        self.free.drain(..surplus.min(self.free.len()));

        self.waited.extend(settled.full.iter());
        if let Some(last) = settled.full.iter().next_back() {
            // Quick statements can be fitted onto fewer connections than they had, so a few that seem
            // idle prove nothing. They are taken to have been in use, as they must in a full pool.
            let stale = self.free.partition_point(|since| *since < last.until - SHORTEST_UNSEEN)
                + idle.len();
            self.is_half_idle =
                size.is_some_and(|it| stale >= 4 && 2 * stale >= it.connections as usize);
            if outlook.is_unexplained || self.is_half_idle || has_given_up {
                self.unexplained.extend(settled.full.iter());
            } else if queue.proven_full.within(last).next().is_none() || stale <= 2 {
                self.presumed_until = frontier.min(last.until).max(self.presumed_until);
                let until = self.presumed_until;
                self.free.iter_mut().for_each(|since| *since = until.max(*since));
            }
        } else if count > 0 {
            self.is_half_idle = false;
        }
        let given =
            size.filter(|size| !size.is_inferred).map_or(0, |size| size.connections as usize);
        idle.extend(self.forget(known.until.min(frontier), given, queue, known.since));
        settled.unseen = self.unseen(&idle, queue, known.since);
        [&mut self.waited, &mut self.unexplained]
            .into_iter()
            .for_each(|it| it.forget_before(known.until.min(frontier)));
        self.in_use.forget_before(self.unused_since);
        settled
    }

    /// A waiter got its connection no earlier than the log begins, nor than a client gave up just
    /// before it ended: that client's statement is in no log, and neither is its release. Says
    /// whether there was such a client.
    fn narrow(&mut self, is_waiter: &[bool], known_since: Micros) -> bool {
        let mut has_given_up = false;
        for (request, _) in
            self.requests.iter_mut().zip(is_waiter).filter(|(_, is_waiter)| **is_waiter)
        {
            let last = |times: &[Micros]| {
                times[..times.partition_point(|at| *at < request.end)].last().copied()
            };
            let gave_up = last(&self.gave_up)
                .filter(|at| request.end - at <= 2 * PROMPT && Some(*at) > last(&self.releases));
            let gave_up = gave_up.filter(|at| {
                request.nature != Nature::Lockable && at - request.start >= SHORTEST_UNSEEN
            });
            request.attached.since = gave_up
                .unwrap_or(known_since)
                .clamp(request.attached.since, request.attached.until);
            has_given_up |= gave_up.is_some();
        }
        has_given_up
    }

    /// Gives up on hearing of the full periods that ended by `at`. Returns the time until then that
    /// each connection has been idle for.
    fn forget(
        &mut self,
        at: Micros,
        size: usize,
        queue: &Queue,
        known_since: Micros,
    ) -> Vec<Window> {
        let ends =
            self.unexplained.iter().chain(queue.proven_full.iter()).map(|period| period.until);
        let Some(until) =
            ends.filter(|until| *until <= at).max().filter(|until| *until > self.unused_since)
        else {
            if self.unexplained.is_empty() && queue.proven_full.is_empty() {
                self.unused_since =
                    self.unused_since.max(at.min(self.free.last().copied().unwrap_or(LONG_AGO)));
            }
            return Vec::new();
        };
        let unused = size.saturating_sub(self.held + self.free.len());
        let mut idle = vec![Window::new(self.unused_since.max(known_since), until); unused];
        for since in self.free.iter_mut().take_while(|since| **since < until) {
            idle.push(Window::new(std::mem::replace(since, until), until));
        }
        self.unused_since = until;
        idle
    }

    /// The parts of these idle periods in which requests waited. If nothing at all was held then, the
    /// server was more likely down.
    fn unseen(&self, idle: &[Window], queue: &Queue, known_since: Micros) -> Vec<Window> {
        if idle.is_empty() || (self.unexplained.is_empty() && queue.proven_full.is_empty()) {
            return Vec::new();
        }
        let is_in_use = |period: &Window| {
            self.held > 0
                || self.in_use.within(*period).map(Window::length).sum::<Micros>()
                    > period.length() / 2
        };
        let full: Intervals = self.unexplained.iter().chain(queue.proven_full.iter()).collect();
        let full: Intervals = full.iter().filter(is_in_use).collect();
        let parts = idle
            .iter()
            .flat_map(|idle| full.within(Window::new(idle.since.max(known_since), idle.until)));
        parts.filter(|part| part.length() >= SHORTEST_UNSEEN).collect()
    }
}

/// When a waiter got its connection, given that this had been free since some time.
fn estimate(
    request: &Request,
    matching: &Matching<'_>,
    index: usize,
    free_since: Micros,
    queue: &Queue,
) -> Micros {
    let matched = matching.attached(index);
    // A connection does not lie idle in a full pool. Something unseen had it, until an unknown time.
    let was_unseen = request.start - free_since >= SHORTEST_UNSEEN / 10
        && queue.proven_full.containing(request.start).is_some();
    // The time from a release to the next use is as long as a quick statement itself.
    let is_quick = matching.is_quick(index)
        && (free_since > request.start || request.duration() as f32 > knob("CAP", 10000.0));
    match matching.typical(index).filter(|_| was_unseen || is_quick) {
        Some(typical) => (request.end - (typical as f32 * knob("TYP", 1.0)) as Micros)
            .clamp(matched, request.attached.until.max(matched)),
        None => matched,
    }
}

fn merged(first: &[Micros], second: &[Micros]) -> Vec<Micros> {
    let mut all = [first, second].concat();
    all.sort();
    all
}
