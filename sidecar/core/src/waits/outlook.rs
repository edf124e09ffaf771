//! Which of a pool's unsettled requests found it full.

use super::demand::{CertainPeak, Demand, certain_peak};
use super::free::FreeConnections;
use super::queue::Queue;
use super::size::{self, CONVINCING, Vote, Votes};
use crate::hold::PoolSize;
use crate::replay::{Nature, Request};
use crate::time::{CLOCK_NOISE, Micros, order_by};

/// What the outlook is worked out from. The lists are in order of time, the requests by their ends.
pub(super) struct Books<'a> {
    pub requests: &'a [Request],
    pub releases: &'a [Micros],
    /// When clients left without saying so.
    pub gave_up: &'a [Micros],
    /// The connections that settled requests have.
    pub held: usize,
    pub free: &'a FreeConnections,
    pub learnt: &'a Learnt,
    pub queue: &'a Queue,
    pub known_since: Micros,
}

/// What the settled requests have shown of the pool's size.
#[derive(Clone, Default)]
pub(super) struct Learnt {
    /// The most holds that certainly overlapped.
    pub peak: CertainPeak,
    pub votes: Votes,
    /// It is inferred, for want of a given one.
    pub size: Option<u32>,
    /// The demand at which it was last full, if that was well below its size.
    pub early: Option<u32>,
}

#[derive(Default)]
pub(super) struct Outlook {
    /// Requests wait although the logged holds do not fill the pool, as far as is known yet.
    pub is_unexplained: bool,
    pub size: Option<PoolSize>,
    /// The demand from which on it is full now.
    pub full_at: Option<u32>,
    /// The same, if that is well below its size: something unseen has the rest.
    pub early: Option<u32>,
    /// The most holds that certainly overlap.
    pub peak: CertainPeak,
    /// The free connections and the unsettled releases together, in order.
    pub releases: Vec<Micros>,
    /// The requests' indexes in order of their starts.
    pub by_start: Vec<u32>,
    /// The demand that each request found, its vote, and whether it had to wait.
    pub demand: Vec<u32>,
    pub votes: Vec<Vote>,
    pub is_waiter: Vec<bool>,
    /// The end of each timeout, and the demand that it found.
    pub timeouts: Vec<(Micros, u32)>,
}

/// A timer's lateness is known only on average, so counts of connections can be a little off.
pub(super) fn is_clearly_more(count: u32, than: u32) -> bool {
    count.saturating_sub(than) > 1 + than / 10
}

impl Outlook {
    pub fn of(books: &Books<'_>, given_size: Option<u32>) -> Self {
        let mut outlook = Self::count(books);
        outlook.find_limits(books, given_size);
        let is_early = outlook.early.is_some();
        // Timeouts are logged before the statements that have the pool all the while.
        let is_size_unconfirmed = !outlook.timeouts.is_empty()
            && outlook
                .size
                .is_some_and(|it| it.is_inferred && Some(it.connections) != books.learnt.size);
        outlook.is_unexplained = is_early || is_size_unconfirmed || books.free.is_half_idle;
        let has_run_full = is_early
            || outlook.full_at.is_some_and(|at| outlook.demand.iter().any(|found| *found >= at));
        outlook.is_waiter = (0..books.requests.len())
            .map(|index| outlook.waits(index, has_run_full, books))
            .collect();
        outlook
    }

    pub fn has_waiters(&self) -> bool {
        self.is_waiter.contains(&true)
    }

    /// No one waits, and the delays are too slight to show that anyone may.
    pub fn is_calm(&self) -> bool {
        let hints: f32 = self.votes.iter().map(|vote| vote.weight_for_full()).sum();
        hints < CONVINCING / 2.0
            && self.timeouts.is_empty()
            && !self.is_unexplained
            && !self.has_waiters()
    }

    fn count(
        &Books { requests, releases, gave_up, held, free, queue, known_since, .. }: &Books<'_>,
    ) -> Self {
        let by_start = order_by(requests.iter().map(|request| request.start));
        let all_releases = merged(&free.since, releases);
        let counter = Demand { known: held + free.since.len(), releases: &all_releases };
        let timeouts = queue
            .timeouts
            .iter()
            .map(|it| (it.until, counter.at(it.since + CLOCK_NOISE, requests, &by_start)));
        let mut certain: Vec<_> = requests.iter().map(|request| request.attached.until).collect();
        certain.sort();
        let mut votes = size::votes(requests, &merged(releases, gave_up));
        // Of a request from before the log, or from before what is settled, the demand is not well known.
        let earliest = known_since.max(free.presumed_until);
        requests
            .iter()
            .zip(&mut votes)
            .filter(|(it, _)| it.start < earliest)
            .for_each(|(_, vote)| *vote = Vote::default());
        Self {
            peak: certain_peak(held, &certain, releases),
            demand: counter.found_by(requests, &by_start),
            timeouts: timeouts.collect(),
            releases: all_releases,
            by_start,
            votes,
            ..Self::default()
        }
    }

    /// Sets the size and the demand at which it is full now.
    fn find_limits(&mut self, &Books { learnt, .. }: &Books<'_>, given_size: Option<u32>) {
        let tally = |mut sum: Votes, below: u32| {
            let timeouts = self.timeouts.iter().map(|(_, found)| (found, &Vote::TIMEOUT));
            let cast = self
                .demand
                .iter()
                .zip(&self.votes)
                .chain(timeouts)
                .filter(|(found, _)| **found < below);
            cast.for_each(|(found, vote)| sum.add(*found, *vote));
            sum
        };
        let may_be_full =
            !self.timeouts.is_empty() || self.votes.iter().any(|vote| vote.is_for_full());
        let least = learnt.peak.and(self.peak);
        let inferred = || {
            let now = (may_be_full || learnt.size.is_some())
                .then(|| tally(learnt.votes.clone(), u32::MAX).full_at(least, CONVINCING));
            now.flatten().or(learnt.size.map(|size| size.max(least.holds)))
        };
        let size = given_size.or_else(inferred);
        // This charges much time to no one that is known, so it takes far more evidence.
        let early = size.filter(|_| may_be_full).and_then(|size| {
            tally(Votes::default(), size)
                .full_at(self.peak, 4.0 * CONVINCING)
                .filter(|early| is_clearly_more(size, *early))
        });
        // Once a queue is long, no request finds the demand at which it began. It goes on until one does.
        let has_not_ended = |at: &u32| {
            !is_clearly_more(self.peak.holds, *at) && self.demand.iter().all(|found| found >= at)
        };
        let early = early.or(learnt.early.filter(|_| may_be_full).filter(has_not_ended));
        self.size =
            size.map(|connections| PoolSize { connections, is_inferred: given_size.is_none() });
        self.full_at = early
            .or(size)
            .map(|at| if is_clearly_more(self.peak.holds, at) { self.peak.holds } else { at });
        self.early = early;
    }

    fn waits(&self, index: usize, has_run_full: bool, books: &Books<'_>) -> bool {
        let (request, found) = (&books.requests[index], self.demand[index]);
        let is_full = match self.full_at {
            None => false,
            Some(_)
                if request.start < books.free.presumed_until
                    && request.nature != Nature::Instant =>
            {
                books.free.had_waiters(request.start)
            }
            // Others that were ahead of it may have ended before the log begins.
            Some(_)
                if request.start < books.known_since - CLOCK_NOISE
                    && request.nature != Nature::Lockable =>
            {
                found > 0 && has_run_full
            }
            // The count can be a little off, and far off as the log begins. Then its own timing decides.
            Some(at) => {
                let is_among_first =
                    has_run_full && request.start - books.known_since < request.duration();
                found >= at
                    || ((found + 1 == at || is_among_first) && self.votes[index].is_for_full())
            }
        };
        let seems_to_have_room =
            self.size.is_none_or(|size| is_clearly_more(size.connections, found));
        let was_seen_waiting = request.attached.since > request.start;
        request.attached.length() > 0
            && (is_full
                || was_seen_waiting
                || (seems_to_have_room && books.queue.was_full_before(request.start)))
    }
}

fn merged(first: &[Micros], second: &[Micros]) -> Vec<Micros> {
    let mut all = [first, second].concat();
    all.sort();
    all
}
