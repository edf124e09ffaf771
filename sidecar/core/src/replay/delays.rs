//! When a statement that a query rule delayed really asked for its connection.
//!
//! A worker can sleep past the end of a delay, until something else wakes it. The log has that
//! overrun and the statement's own time in one duration, and only snapshots tell them apart. Most
//! overruns fall between two snapshots, so those that were seen stand for the others of their kind.

use foldhash::HashMap;

use crate::event::Statement;
use crate::time::{LONG_AGO, Micros, NEVER};

/// What is known starts afresh beyond so many kinds of statement.
const MOST_KINDS: usize = 1_000;

#[derive(Clone, Default)]
pub(super) struct Delays {
    /// Snapshots are being taken. Without them an overrun counts as held.
    pub are_watched: bool,
    kinds: HashMap<u64, Kind>,
}

/// When snapshots last had a session waiting for the pool and with no connection, and when they
/// first had its statement running.
#[derive(Clone, Copy)]
pub(super) struct Sightings {
    pub waiting_at: Micros,
    pub unattached_at: Micros,
    pub running_at: Option<Micros>,
}

/// One statement of one tag, with times from the end of its delay.
#[derive(Clone)]
struct Kind {
    /// Its shortest duration, in which it surely ran.
    fastest: Micros,
    /// Of its time beyond that: what snapshots have shown to be with a connection, and without.
    ran: Micros,
    overran: Micros,
}

impl Delays {
    /// Moves its start to where the proxy most likely took it up again.
    pub fn skip_overrun(&mut self, statement: &mut Statement, seen: Option<Sightings>) {
        let Statement { start, end, .. } = *statement;
        // The wait for a full pool is told from the rest by the pool's releases.
        if !self.are_watched || seen.is_some_and(|it| it.waiting_at >= start) {
            return;
        }
        let key = statement.kind();
        if self.kinds.len() >= MOST_KINDS && !self.kinds.contains_key(&key) {
            self.kinds.clear();
        }
        let kind = self.kinds.entry(key).or_insert(Kind { fastest: NEVER, ran: 0, overran: 0 });
        let seen_running = seen.and_then(|it| it.running_at).unwrap_or(LONG_AGO);
        let earliest = seen.map_or(start, |it| it.unattached_at.clamp(start, end));
        let latest = if (earliest..end).contains(&seen_running) { seen_running } else { end };

        kind.fastest = kind.fastest.min(end - earliest);
        kind.ran += (end - latest - kind.fastest).max(0);
        kind.overran += earliest - start;
        let share = kind.ran as f64 / (kind.ran + kind.overran).max(1) as f64;
        let ran = kind.fastest + (share * (end - start - kind.fastest) as f64) as Micros;
        statement.start = (end - ran).clamp(earliest, latest);
    }
}
