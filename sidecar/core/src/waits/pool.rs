//! The books of one pool: who has asked for a connection, who has one, and which are free.

use super::free::{FreeConnections, SHORTEST_UNSEEN};
use super::matching::Matching;
use super::outlook::{Books, Learnt, Outlook, is_clearly_more};
use super::queue::Queue;
use super::running::{EarlierRuns, HANDOVER, PROMPT};
use super::size::Vote;
use crate::hold::{HoldId, PoolSize};
use crate::replay::{Nature, PoolChange, Request};
use crate::time::{CLOCK_NOISE, Intervals, Micros, SECOND, Window};

/// A request is settled this long after its statement ends, and is evidence for as long again.
pub const LOOKAHEAD: Micros = 4 * SECOND;
/// A shorter wait is no more than a worker's retry, and does not make a pool count as full.
const SHORTEST_WAIT: Micros = 2 * HANDOVER;

#[derive(Clone, Default)]
pub(super) struct PoolBooks {
    /// Not settled yet.
    requests: Vec<Request>,
    releases: Vec<Micros>,
    gave_up: Vec<Micros>,
    /// The connections that settled requests have, and have not released.
    held: usize,
    free: FreeConnections,
    learnt: Learnt,
    earlier: EarlierRuns,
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

/// What becomes of a released connection.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// A request that is being settled got it.
    Taken,
    /// One in the lookahead seems to have.
    Wanted,
    Idle,
}

impl PoolBooks {
    #[inline]
    pub fn add(&mut self, change: &PoolChange) {
        match *change {
            PoolChange::Request(request) => self.requests.push(request),
            PoolChange::Release(hold) => {
                self.releases.push(hold.until);
                self.free.note_in_use(hold);
            }
            PoolChange::GaveUp(at) => self.gave_up.push(at),
        }
    }

    /// The clock was set by this much.
    pub fn shift(&mut self, by: Micros) {
        self.free.shift(by);
    }

    /// Works out which of the unsettled requests found the pool full.
    pub fn look(&mut self, given_size: Option<u32>, queue: &Queue, known_since: Micros) -> Outlook {
        self.requests.sort_by_key(|request| request.end);
        self.releases.sort();
        self.gave_up.sort();
        if let Some(longest) = queue.longest_wait() {
            for Request { start, attached, .. } in &mut self.requests {
                attached.until = (*start + longest).clamp(attached.since, attached.until);
            }
        }
        let Self { requests, releases, gave_up, held, free, learnt, .. } = self;
        Outlook::of(
            &Books { requests, releases, gave_up, held: *held, free, learnt, queue, known_since },
            given_size,
        )
    }

    /// Settles the requests that ended by `frontier`. Nothing is known of the pool before
    /// `known.since`, and no statement that ran before `known.until` is still to come.
    pub fn settle(
        &mut self,
        outlook: &Outlook,
        frontier: Micros,
        queue: &Queue,
        known: Window,
    ) -> Settled {
        let count = self.requests.partition_point(|request| request.end <= frontier);
        let released = self.releases.partition_point(|at| *at <= frontier);
        let mut settled = Settled::default();
        if count + released > 0 {
            let has_given_up = self.narrow(&outlook.is_waiter, known.since);
            let fates = self.settle_requests(count, outlook, queue, known.since, &mut settled);
            let free = outlook.releases.iter().zip(fates).take(self.free.since.len() + released);
            let free = free
                .filter(|(_, fate)| *fate != Fate::Taken)
                .map(|(at, fate)| (*at, fate == Fate::Wanted))
                .collect();
            self.held = (self.held + count).saturating_sub(released);
            let room =
                outlook.size.map(|size| (size.connections as usize).saturating_sub(self.held));
            self.free.update(
                free,
                room,
                outlook.size,
                &settled.full,
                outlook.is_unexplained || has_given_up,
            );
            self.requests.drain(..count);
            self.releases.drain(..released);
        }
        // Timeouts can be settled before the statements that show the size with them.
        let has_timeouts = !outlook.timeouts.is_empty() && !self.requests.is_empty();
        if count > 0 || (has_timeouts && outlook.timeouts.iter().all(|it| it.0 <= frontier)) {
            self.learnt.size = outlook.size.filter(|it| it.is_inferred).map(|it| it.connections);
        }
        if count > 0 {
            self.learnt.peak = self.learnt.peak.and(outlook.peak);
            self.learnt.early = outlook.early;
            settled.size = outlook.size;
            // A count that is seldom reached may come from one worker's stale clock.
            let holds = outlook.peak.holds - u32::from(!outlook.peak.is_a_ceiling());
            settled.is_over_size = outlook
                .size
                .is_some_and(|it| !it.is_inferred && is_clearly_more(holds, it.connections));
        }
        let timeouts = outlook.timeouts.iter().filter(|(end, _)| *end <= frontier);
        timeouts.for_each(|(_, found)| self.learnt.votes.add(*found, Vote::TIMEOUT));
        self.gave_up.retain(|at| *at > frontier - SECOND);
        self.earlier.forget_before(frontier - LOOKAHEAD);
        // A size that is inferred says nothing of connections that no hold has had.
        let unused = self.unused(outlook.size.filter(|size| !size.is_inferred)).unwrap_or(0);
        settled.unseen = self.free.take_unseen(
            unused,
            self.held > 0,
            queue,
            Window::new(known.since, known.until.min(frontier)),
        );
        settled
    }

    fn unused(&self, size: Option<PoolSize>) -> Option<usize> {
        size.map(|size| {
            (size.connections as usize).saturating_sub(self.held + self.free.since.len())
        })
    }

    /// Matches all requests with releases, and settles the first `count`. Gives each release's fate.
    fn settle_requests(
        &mut self,
        count: usize,
        outlook: &Outlook,
        queue: &Queue,
        known_since: Micros,
        settled: &mut Settled,
    ) -> Vec<Fate> {
        let (free, full_at) = (self.free.since.len(), outlook.full_at.unwrap_or(u32::MAX));
        let (unused, hidden) = (
            self.unused(outlook.size).unwrap_or(usize::MAX),
            (self.held + free).saturating_sub(full_at as usize).min(free),
        );
        let queued: Vec<_> =
            outlook.demand.iter().map(|found| found.saturating_sub(full_at)).collect();
        let matching = Matching::find(
            &self.requests,
            &outlook.is_waiter,
            &outlook.by_start,
            &outlook.releases,
            (unused, hidden),
            &queued,
            &self.earlier,
        );
        let fate = |release| if matching.is_taken(release) { Fate::Wanted } else { Fate::Idle };
        let mut fates: Vec<_> = (0..outlook.releases.len()).map(fate).collect();
        let is_size_given = outlook.size.is_some_and(|size| !size.is_inferred);

        for (index, request) in self.requests[..count].iter().enumerate() {
            let release = matching.release(index);
            release.into_iter().for_each(|release| fates[release] = Fate::Taken);
            let free_since = release.map_or(self.free.unused_since.max(known_since), |release| {
                outlook.releases[release]
            });
            let is_waiter = outlook.is_waiter[index];
            let mut attached = request.attached.since;
            if is_waiter {
                attached = estimate(request, &matching, index, free_since, queue, &self.gave_up);
            }
            self.earlier.0.extend(matching.run(index).map(|run| (run, request.end - attached)));
            if attached > request.start {
                settled.attached.push((request.hold, attached));
            }
            if is_waiter && attached - request.start >= SHORTEST_WAIT {
                settled.full.insert(Window::new(request.start, attached));
            }
            let was_handed_over =
                attached - free_since < SHORTEST_UNSEEN || request.attached.since > request.start;
            self.free.note_in_use(Window::new(
                if was_handed_over { request.start } else { attached },
                request.end,
            ));
            if release.is_some() || (is_size_given && unused > 0) {
                self.free.note_idle(Window::new(free_since, attached));
            }
            self.learnt.votes.add(outlook.demand[index], outlook.votes[index]);
        }
        fates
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
            let gave_up = last(&self.gave_up).filter(|at| {
                let is_just_before =
                    request.end - at <= 2 * PROMPT && Some(*at) > last(&self.releases);
                is_just_before
                    && request.nature != Nature::Lockable
                    && at - request.start >= SHORTEST_UNSEEN
            });
            request.attached.since = gave_up
                .unwrap_or(known_since)
                .clamp(request.attached.since, request.attached.until);
            has_given_up |= gave_up.is_some();
        }
        has_given_up
    }
}

/// When a waiter got its connection, given that this had been free since some time.
fn estimate(
    request: &Request,
    matching: &Matching<'_>,
    index: usize,
    free_since: Micros,
    queue: &Queue,
    gave_up: &[Micros],
) -> Micros {
    let (matched, Some(kind)) = (matching.attached(index), matching.kind(index)) else {
        return request.start;
    };
    // It has waited for one retry at most, which cannot be told from its running time.
    if request.duration() < SHORTEST_WAIT {
        return request.attached.since;
    }
    // A connection does not lie idle in a full pool. Something unseen had it, until an unknown time.
    let was_unseen =
        request.start - free_since >= SHORTEST_UNSEEN / 10 && queue.was_full_before(request.start);
    // The time from a release to the next use is as long as a quick statement itself.
    let has_waited_and_is_quick = kind.is_quick
        && (free_since > request.start || request.duration() > PROMPT)
        && !(kind.is_in_doubt && request.end - matched >= SHORTEST_UNSEEN);
    // A read that is usually quick was behind the statement of a client that gave up meanwhile.
    let next_to_give_up =
        gave_up.get(gave_up.partition_point(|at| *at < request.start + SHORTEST_UNSEEN));
    let is_behind = |typical: Micros| {
        typical < PROMPT
            && request.nature == Nature::Read
            && next_to_give_up.is_some_and(|at| *at < request.end)
    };
    match kind.times.typical().filter(|it| was_unseen || has_waited_and_is_quick || is_behind(*it))
    {
        Some(mut typical) => {
            // The only BEGINs to go by may all have waited for a worker that slept.
            if request.nature == Nature::Instant {
                typical = typical.min(CLOCK_NOISE);
            }
            (request.end - typical).clamp(matched, request.attached.until.max(matched))
        }
        None => matched,
    }
}
