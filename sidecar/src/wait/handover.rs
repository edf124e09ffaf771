//! The books of one pool: who has a connection, who waits, and since when each free one is free.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::choice::{Choice, Match, choose};
use super::queue::Queue;
use super::size::{SLOW, Size};
use super::timings::Timings;
use super::{HoldId, Nature, Request};
use crate::time::{LONG_AGO, Micros, SECOND};

/// Reads tell of a full pool only while there has been no BEGIN for this long: they also turn slow
/// when the database does.
const BETTER_WITNESS: Micros = SECOND;

/// How a request found the pool.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Arrival {
    /// It took the connection that was released at this time.
    Served(Micros),
    /// This many holds were requested before it and had not ended; `u32::MAX` if unknown.
    Behind(u32),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Handover {
    pub size: Size,
    /// When each connection that no hold is known to have was released, ascending. In a full pool
    /// these are running first statements that are not logged yet.
    free: VecDeque<Micros>,
    held: u32,
    /// Announced, with a start that lies ahead.
    #[serde(with = "listed")]
    upcoming: Queue<Request>,
    arrived: HashMap<HoldId, Arrival>,
    /// Arrived and not served, by their ends.
    waiting: VecDeque<Request>,
    /// Not yet charged.
    matched: VecDeque<Match>,
    now: Micros,
    /// When more holds were last requested than it has connections.
    last_short: Micros,
    last_instant: Micros,
    /// The end of its first logged statement. Who had which connection before that is unknown.
    known_since: Option<Micros>,
}

impl Handover {
    pub fn new(size: Option<u32>) -> Self {
        Self {
            size: Size::new(size),
            free: VecDeque::new(),
            held: 0,
            upcoming: Queue::default(),
            arrived: HashMap::default(),
            waiting: VecDeque::new(),
            matched: VecDeque::new(),
            now: LONG_AGO,
            last_short: LONG_AGO,
            last_instant: LONG_AGO,
            known_since: None,
        }
    }

    pub fn was_short_since(&self, since: Micros) -> bool {
        self.last_short >= since
    }

    pub fn announce(&mut self, request: Request, timings: &mut Timings) {
        let timing = timings.get_mut(request);
        timing.announce(request);
        let may_be_quick = match request.nature {
            Nature::Instant => true,
            Nature::Unblocked => timing.announced < 3 || timing.is_often_prompt(),
            Nature::Blockable => false,
        };
        self.size.open(request, may_be_quick);
        self.known_since.get_or_insert(request.end);
        self.upcoming.push(request.start, request);
    }

    /// The request's statement ends, so it has a connection.
    pub fn open(&mut self, mut request: Request, timings: &Timings) {
        self.advance(request.end, timings);
        let arrival = self.arrived.remove(&request.hold);
        if let Ok(index) = self.place_in_line(request) {
            self.waiting.remove(index);
        }
        let was_full = |ahead| self.size.get().is_some_and(|size| ahead >= size);
        let at_once = match arrival {
            Some(Arrival::Served(released)) => Some(released),
            Some(Arrival::Behind(ahead))
                if was_full(ahead) && self.was_short_since(request.start) =>
            {
                None
            }
            _ => self.take_free(request.start),
        };
        let released = at_once.unwrap_or_else(|| {
            request.start =
                request.start.max(self.known_since.unwrap_or(LONG_AGO).min(request.end));
            self.take_contended(request, timings)
        });
        self.matched.push_back(Match { request, released, contended: at_once.is_none() });
    }

    pub fn close(&mut self, at: Micros, timings: &Timings) {
        self.advance(at, timings);
        self.held = self.held.saturating_sub(1);
        self.add_free(at);
    }

    /// When the hold got its connection. After this its match is final.
    pub fn settle(&mut self, hold: HoldId, timings: &mut Timings) -> Option<Micros> {
        let index = self.matched.iter().position(|matched| matched.request.hold == hold)?;
        let Match { request, released, .. } = self.matched.remove(index)?;
        let (running, waited) = (request.running_time(released), released > request.start);
        let timing = timings.get_mut(request);
        timing.learn(running, waited);
        // The time from a release to the next use is as long as a quick statement itself.
        let usual = timing.usual().filter(|_| waited && timing.is_quick(request.nature));
        Some(request.end - usual.map_or(running, |usual| usual.min(running)))
    }

    /// Takes in the requests that have started by `now`.
    fn advance(&mut self, now: Micros, timings: &Timings) {
        while let Some((_, request)) = self.upcoming.pop(now) {
            self.arrive(request, timings);
        }
        self.now = now;
        if let Some(size) = self.size.get() {
            if self.demand() > size {
                self.last_short = now;
            }
            let surplus = self.in_use().saturating_sub(size) as usize;
            if surplus > 0 {
                self.free.drain(..surplus.min(self.free.len()));
            }
        }
    }

    fn arrive(&mut self, request: Request, timings: &Timings) {
        // A statement that ran longer than the lookahead is announced after its start.
        let before_log = self.known_since.is_some_and(|since| request.start < since);
        let late = before_log || request.start < self.now;
        let is_witness = match request.nature {
            Nature::Instant => {
                self.last_instant = request.start;
                true
            }
            Nature::Unblocked => {
                request.start - self.last_instant > BETTER_WITNESS
                    && timings.get(request).is_often_prompt()
            }
            Nature::Blockable => false,
        };
        if is_witness {
            let demand = if late { self.demand().max(self.size.at_least()) } else { self.demand() };
            self.size.witness(demand, request);
        }

        // A BEGIN that took long may have lost a free connection to a later request. So may a
        // quick read, to a hold from before the log; later on, it may just have become slow.
        let is_early = self.known_since.is_some_and(|since| request.start - since < SECOND);
        let is_quick = request.nature == Nature::Instant
            || (is_early && timings.get(request).is_often_prompt());
        let overtaken = is_quick && request.duration() >= SLOW;
        let unknown = overtaken || before_log || (late && self.was_short_since(request.start));
        let ahead = if unknown { u32::MAX } else { self.demand() };
        let served =
            if ahead < self.size.at_least() { self.take_free(request.start) } else { None };
        if let (None, Err(index)) = (served, self.place_in_line(request)) {
            self.waiting.insert(index, request);
        }
        self.arrived.insert(request.hold, served.map_or(Arrival::Behind(ahead), Arrival::Served));
    }

    fn place_in_line(&self, request: Request) -> Result<usize, usize> {
        self.waiting
            .binary_search_by_key(&(request.end, request.hold), |other| (other.end, other.hold))
    }

    /// Holds requested and not ended.
    fn demand(&self) -> u32 {
        self.held + self.waiting.len() as u32
    }

    /// Connections that the log has shown.
    fn in_use(&self) -> u32 {
        self.held + self.free.len() as u32
    }

    fn add_free(&mut self, since: Micros) {
        self.free.insert(self.free_by(since), since);
    }

    /// How many were released by `at`, which is most often all.
    fn free_by(&self, at: Micros) -> usize {
        match self.free.back().is_some_and(|&latest| latest > at) {
            true => self.free.partition_point(|&released| released <= at),
            false => self.free.len(),
        }
    }

    fn has_unused(&self) -> bool {
        self.size.get().is_none_or(|size| self.in_use() < size)
    }

    /// Takes a connection that was free at `at`: the one released last, since an older one may be
    /// running a statement that is not logged yet.
    fn take_free(&mut self, at: Micros) -> Option<Micros> {
        let latest = self.free_by(at).checked_sub(1);
        let released = latest.and_then(|index| self.free.remove(index));
        let released = released.or(self.has_unused().then_some(LONG_AGO))?;
        self.held += 1;
        Some(released)
    }

    fn take_contended(&mut self, request: Request, timings: &Timings) -> Micros {
        // In a full pool, a connection not seen so far has been busy since the log began.
        let busy_since = self.known_since.map_or(LONG_AGO, |since| (since + 1).min(request.end));
        let unseen = self
            .size
            .get()
            .map_or(1, |size| size.min(self.demand() + 1).saturating_sub(self.in_use()));
        for _ in 0..unseen {
            self.add_free(busy_since);
        }
        self.held += 1;
        let choice = choose(request, &self.free, &self.waiting, &self.matched, timings);
        let Some(Choice { free, exchange }) = choice else {
            // Every connection is spoken for, so some hold has ended without the log showing it.
            let usual = timings.get(request).usual().unwrap_or(0);
            return request.end - usual;
        };
        let released = self.free.remove(free).unwrap_or(request.end);
        exchange.map_or(released, |index| {
            std::mem::replace(&mut self.matched[index].released, released)
        })
    }
}

/// A checkpoint has the upcoming requests as a list, in any order.
mod listed {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Queue, Request};

    pub fn serialize<S: Serializer>(queue: &Queue<Request>, to: S) -> Result<S::Ok, S::Error> {
        queue.iter().map(|(_, request)| request).collect::<Vec<_>>().serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Queue<Request>, D::Error> {
        let (mut requests, mut queue) = (Vec::<Request>::deserialize(from)?, Queue::default());
        requests.sort_unstable();
        requests.into_iter().for_each(|request| queue.push(request.start, request));
        Ok(queue)
    }
}
