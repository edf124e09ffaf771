//! Decides when each request got its connection.
//!
//! When a first statement ends, it has been running on one of the connections that no certain
//! hold accounts for. Each of those was released at a known time, and in a full pool was taken at
//! once. So every one of them implies a running time, and one is drawn by how likely that is for
//! this kind of statement. No connection is handed out twice, so the holds of a pool never add up
//! to more than the pool; and none is left over while requests wait, so a statement that has
//! become slow is found out.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::Request;
use super::durations::{Durations, Timing};
use super::lookout::Lookout;
use crate::time::{LONG_AGO, Micros};

pub(super) fn p(name: &str, default: f32) -> f32 {
    thread_local! { static C: std::cell::RefCell<std::collections::HashMap<String, f32>> = Default::default(); }
    C.with(|c| {
        *c.borrow_mut().entry(name.into()).or_insert_with(|| {
            std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
        })
    })
}

#[derive(Debug)]
pub(super) struct Handover {
    size: Option<u32>,
    /// When each connection outside the certain holds was released, ascending. Those of the pool
    /// that have never been used are not listed.
    free: VecDeque<Micros>,
    held: u32,
    /// Starts of the requests that the lookout has seen and that lie ahead.
    upcoming: BinaryHeap<Reverse<Micros>>,
    /// Holds requested and not ended.
    demand: u32,
    last_short: Micros,
    /// Running times of all its first statements.
    all: Durations,
    /// The first moment of which the log tells.
    known_since: Option<Micros>,
    draw: f32,
    pub waited: u64,
}

impl Handover {
    pub fn new(size: Option<u32>) -> Self {
        Self {
            size,
            free: VecDeque::new(),
            held: 0,
            upcoming: BinaryHeap::new(),
            demand: 0,
            last_short: LONG_AGO,
            all: Durations::default(),
            known_since: None,
            draw: 0.0,
            waited: 0,
        }
    }

    pub fn was_short_since(&self, since: Micros) -> bool {
        self.last_short >= since
    }

    pub fn announce(&mut self, request: Request) {
        self.upcoming.push(Reverse(request.start));
    }

    pub fn close(&mut self, at: Micros, lookout: &Lookout) {
        self.count_demand(at, lookout);
        self.demand = self.demand.saturating_sub(1);
        self.held = self.held.saturating_sub(1);
        if self.size.is_none_or(|size| self.held + (self.free.len() as u32) < size) {
            self.free.insert(self.free.partition_point(|&since| since <= at), at);
        }
    }

    /// When the request was attached.
    pub fn open(&mut self, request: Request, timing: &mut Timing, lookout: &Lookout) -> Micros {
        self.count_demand(request.end, lookout);
        self.known_since.get_or_insert(request.end);
        let unused = self.size.is_none_or(|size| self.held + (self.free.len() as u32) < size);
        let none_free = !unused && self.free.front().is_none_or(|&since| since > request.start);
        let attached = if none_free || self.was_short_since(request.start) {
            self.choose(request, timing, unused)
        } else {
            timing.durations.add(request.duration());
            request.start
        };
        self.all.add(request.end - attached);
        self.waited += u64::from(attached - request.start > 1000);
        if let Some(taken) = self.free.partition_point(|&since| since <= attached).checked_sub(1) {
            self.free.remove(taken);
        }
        self.held += 1;
        attached
    }

    fn count_demand(&mut self, now: Micros, lookout: &Lookout) {
        while self.upcoming.peek().is_some_and(|Reverse(start)| *start <= now) {
            self.upcoming.pop();
            self.demand += 1;
        }
        let short = match self.size {
            Some(size) if self.demand > size => true,
            Some(_) if p("KNOWNEV", 1.0) == 0.0 => false,
            _ => self.demand > lookout.peak && lookout.suspects_full(now),
        };
        if short {
            self.last_short = now;
        }
    }

    fn choose(&mut self, request: Request, timing: &mut Timing, unused: bool) -> Micros {
        let Request { start, end, .. } = request;
        let start = start.max(self.known_since.unwrap_or(start).min(end));
        let usual = &mut timing.durations;
        while usual.samples() < p("SEED", 2.0) && timing.shortest < request.duration() / 2 {
            usual.add(timing.shortest);
        }
        self.draw = (self.draw + 0.618_034).fract();
        let waiters = self.demand.saturating_sub(self.held + self.free.len() as u32).max(1) as f32;
        let fit = |attached: Micros| {
            usual.density(end - attached) / self.all.survival(end - attached).powf(p("SP", 1.0))
        };

        let first_later = self.free.partition_point(|&since| since <= start);
        let mut options: Vec<(Micros, f32, bool)> = Vec::new();
        if first_later > 0 || unused {
            options.push((start, fit(start) * waiters.powf(p("WP", 1.0)) * p("W0", 0.3), true));
        }
        for &since in self.free.range(first_later..).filter(|&&since| since <= end) {
            options.push((since, fit(since), true));
        }
        // The connection may have lain idle a while, with its waiter on another worker.
        let earliest = if first_later > 0 || unused {
            start
        } else {
            self.free.front().map_or(start, |&since| since.min(end))
        };
        let typical = usual.quantile_below((self.draw * 7.0).fract(), end - earliest);
        if let Some(typical) = typical.or((options.is_empty()).then_some(0)) {
            let attached = end - typical;
            let before = self.free.partition_point(|&since| since <= attached);
            let idle =
                attached - before.checked_sub(1).map_or(start, |at| self.free[at]).max(start);
            let possible = 1.0 - usual.survival(end - earliest) + 0.01;
            let weight = p("GAP", 0.02) * possible
                / (idle as f32 + 300.0)
                / self.all.survival(typical + idle).powf(p("GS", 0.0));
            options.push((attached, weight, false));
        }
        let mut left = self.draw * options.iter().map(|option| option.1).sum::<f32>();
        let chosen = options.iter().find(|option| {
            left -= option.1;
            left < 0.0
        });
        let &(attached, _, observed) = chosen.or(options.last()).unwrap_or(&(start, 0.0, false));
        if observed {
            usual.add(end - attached);
        }
        attached
    }
}
