//! The connections that no settled hold has, and the time in which something unseen had them.

use super::queue::Queue;
use crate::hold::PoolSize;
use crate::time::{CLOCK_NOISE, Intervals, LONG_AGO, Micros, SECOND, Window};

/// A connection that is idle for this long while requests wait is held by something unseen. For
/// less, it may be on its way to a worker that is busy.
pub(super) const SHORTEST_UNSEEN: Micros = SECOND;

/// So many are kept of a pool whose size is not known.
const MOST_FREE: usize = 20_000;

#[derive(Clone, Default)]
pub(super) struct FreeConnections {
    /// When each was released, in order. It may be running a statement that is not logged yet.
    pub since: Vec<Micros>,
    /// From when the connections that no hold has ever had are accounted for.
    pub unused_since: Micros,
    /// Some that were free before this time have been presumed to be in use until then.
    pub presumed_until: Micros,
    /// At the last settling, half of the pool seemed idle while requests waited.
    pub is_half_idle: bool,
    /// When settled requests waited,
    waited: Intervals,
    /// when they did although the logged holds did not fill the pool,
    unexplained: Intervals,
    /// and when the pool was plainly serving.
    in_use: Intervals,
    /// The long idle periods that have ended, and are not judged yet.
    idle: Vec<Window>,
}

impl FreeConnections {
    /// The clock was set by this much.
    pub fn shift(&mut self, by: Micros) {
        *self = Self { since: self.since.iter().map(|at| at + by).collect(), ..Self::default() };
    }

    /// Whether settled requests were waiting at this time, or began to just then.
    pub fn had_waiters(&self, at: Micros) -> bool {
        self.waited.within(Window::new(at - CLOCK_NOISE, at + 2 * CLOCK_NOISE)).next().is_some()
    }

    /// A connection was held for this period, or was waited for and then handed over.
    #[inline]
    pub fn note_in_use(&mut self, period: Window) {
        if period.length() >= SHORTEST_UNSEEN / 10 {
            self.in_use.insert(period);
        }
    }

    /// No logged hold had a connection for this period.
    #[inline]
    pub fn note_idle(&mut self, period: Window) {
        if period.length() >= SHORTEST_UNSEEN {
            self.idle.push(period);
        }
    }

    /// Replaces the free connections. Each comes with whether a request in the lookahead has it, and
    /// there is `room` for so many. `waits` are those of the requests that have just been settled.
    pub fn update(
        &mut self,
        mut free: Vec<(Micros, bool)>,
        room: Option<usize>,
        size: Option<PoolSize>,
        waits: &Intervals,
        is_unexplained: bool,
    ) {
        // There are too many if the pool has shrunk, or if a release was logged after its next use.
        let mut surplus = free.len().saturating_sub(room.unwrap_or(MOST_FREE));
        free.retain(|(_, is_wanted)| {
            *is_wanted || surplus.checked_sub(1).inspect(|left| surplus = *left).is_none()
        });
        free.truncate(free.len() - surplus);

        self.waited.extend(waits.iter());
        let until = waits.iter().next_back().map_or(LONG_AGO, |last| last.until);
        let is_stale =
            |(since, is_wanted): &(Micros, bool)| !is_wanted && *since < until - SHORTEST_UNSEEN;
        let stale = free.iter().filter(|it| is_stale(it)).count();
        self.is_half_idle =
            size.is_some_and(|size| stale >= 4 && 2 * stale >= size.connections as usize);
        if is_unexplained || self.is_half_idle {
            self.unexplained.extend(waits.iter());
        } else if stale > 0 {
            // Quick statements can be fitted onto fewer connections than they had, so a few that seem
            // idle prove nothing. They are taken to have been in use, as they must in a full pool.
            self.presumed_until = until;
            free.iter_mut().filter(|it| is_stale(it)).for_each(|(since, _)| *since = until);
            free.sort();
        }
        self.since = free.into_iter().map(|(since, _)| since).collect();
    }

    /// The periods in which something unseen had a connection, one for each connection. The pool has
    /// `unused` that no hold has had. Nothing is known of it before `known.since`, and no statement
    /// that ran before `known.until` is still to come.
    pub fn take_unseen(
        &mut self,
        unused: usize,
        is_any_held: bool,
        queue: &Queue,
        known: Window,
    ) -> Vec<Window> {
        let full: Intervals = self.unexplained.iter().chain(queue.proven_full.iter()).collect();
        let mut idle = std::mem::take(&mut self.idle);
        let ended = full.iter().map(|period| period.until).rfind(|until| *until <= known.until);
        if let Some(until) = ended.filter(|until| *until > self.unused_since) {
            idle.extend(std::iter::repeat_n(Window::new(self.unused_since, until), unused));
            for since in self.since.iter_mut().take_while(|since| **since < until) {
                idle.push(Window::new(std::mem::replace(since, until), until));
            }
            self.unused_since = until;
        }
        // If nothing at all was held, the server was more likely down.
        let is_serving = |period: &Window| {
            is_any_held
                || self.in_use.within(*period).map(Window::length).sum::<Micros>()
                    > period.length() / 2
        };
        let full: Intervals = full.joined(SHORTEST_UNSEEN).iter().filter(is_serving).collect();
        let parts = idle
            .iter()
            .flat_map(|idle| full.within(Window::new(idle.since.max(known.since), idle.until)));
        let unseen = parts.filter(|part| part.length() >= SHORTEST_UNSEEN).collect();

        let first_full =
            self.unexplained.iter().chain(queue.proven_full.iter()).map(|it| it.since).min();
        self.in_use.forget_before(first_full.map_or(known.until, |first| first.min(known.until)));
        self.waited.forget_before(known.until);
        self.unexplained.forget_before(known.until);
        unseen
    }
}
