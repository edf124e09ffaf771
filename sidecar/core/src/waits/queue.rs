//! What is known of the waiting for one hostgroup, apart from the requests that were served.

use crate::time::{CLOCK_NOISE, Intervals, Micros, NEVER, Window};

#[derive(Clone, Default)]
pub(super) struct Queue {
    /// When timeouts or snapshots prove that it was full.
    pub proven_full: Intervals,
    /// The timeouts that are not settled.
    pub timeouts: Vec<Window>,
    /// The shortest wait that ended in a timeout.
    timeout: Option<Micros>,
}

impl Queue {
    pub fn add_timeout(&mut self, wait: Window) {
        self.proven_full.insert(wait);
        self.timeouts.push(wait);
        self.timeout = Some(self.timeout.unwrap_or(NEVER).min(wait.length()));
    }

    /// A request would have timed out, had it waited longer than this. The timer can be a little late.
    pub fn longest_wait(&self) -> Option<Micros> {
        self.timeout.map(|timeout| timeout + timeout / 10)
    }

    /// Whether it had been full for a while at this time, by any worker's clock.
    pub fn was_full_before(&self, at: Micros) -> bool {
        self.proven_full.containing(at).is_some_and(|full| at - full.since > CLOCK_NOISE)
    }
}
