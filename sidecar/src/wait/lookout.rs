//! Infers a pool's size, and watches for signs that it is full.

use super::durations::Timing;
use super::{Nature, Request};
use crate::time::{LONG_AGO, MILLISECOND, Micros, SECOND};

/// Workers' clocks differ, so a shorter overlap of two holds may be none.
const CLOCK_NOISE: Micros = MILLISECOND;
/// A quick statement that took this long was held up by something.
const SLOW: Micros = 10 * MILLISECOND;
/// This long, and not even by opening a new connection.
const VERY_SLOW: Micros = 100 * MILLISECOND;
/// A waiter gets a connection within this of its release.
const HANDOVER: Micros = 2 * MILLISECOND;
/// So many slow statements, less a little for each quick one, mean a full pool.
const CONVINCING: f32 = 4.0;
const QUICK_STATEMENT: f32 = 0.05;
/// For how long after the last sign a pool is taken to be short of connections.
const SUSPICION: Micros = 2 * SECOND;

#[derive(Debug)]
pub(super) struct Lookout {
    /// Holds past their first statement, which certainly have a connection.
    certain: u32,
    /// The most of those at once: a lower bound of the size, and the size itself if the pool has
    /// been full of them.
    pub peak: u32,
    /// While `certain` is above the peak: since when, and its least value meanwhile.
    above_peak: Option<(Micros, u32)>,
    last_release: Micros,
    last_release_at_peak: Micros,
    evidence: f32,
    last_evidence: Micros,
    /// When the evidence was last convincing.
    full_at: Micros,
}

impl Default for Lookout {
    fn default() -> Self {
        Self {
            certain: 0,
            peak: 0,
            above_peak: None,
            last_release: LONG_AGO,
            last_release_at_peak: LONG_AGO,
            evidence: 0.0,
            last_evidence: LONG_AGO,
            full_at: LONG_AGO,
        }
    }
}

impl Lookout {
    pub fn suspects_full(&self, since: Micros) -> bool {
        self.full_at >= since - SUSPICION
    }

    pub fn open(&mut self, request: Request, timing: &Timing) {
        self.weigh(request, timing);
        self.count(request.end, self.certain + 1);
    }

    pub fn close(&mut self, at: Micros) {
        let before = self.certain;
        self.count(at, before.saturating_sub(1));
        self.last_release = at;
        if before == self.peak {
            self.last_release_at_peak = at;
        }
    }

    /// Some request gave up waiting, perhaps for this pool.
    pub fn time_out(&mut self, at: Micros, surely_here: bool) {
        if surely_here || self.certain >= self.peak.max(1) {
            self.full_at = at;
        }
    }

    fn count(&mut self, at: Micros, certain: u32) {
        if let Some((_, least)) = self.above_peak.take_if(|(since, _)| at - *since >= CLOCK_NOISE) {
            self.peak = least;
        }
        self.certain = certain;
        let (since, least) = self.above_peak.unwrap_or((at, certain));
        self.above_peak = (certain > self.peak).then_some((since, least.min(certain)));
    }

    /// A statement that should be quick, is slow, and ends just after a release, has waited.
    fn weigh(&mut self, request: Request, timing: &Timing) {
        let duration = request.duration();
        let is_quick = match request.nature {
            Nature::Instant => true,
            Nature::Unblocked => {
                timing.durations.samples() >= 20.0 && timing.durations.survival(SLOW / 2) < 0.1
            }
            Nature::Blockable => return,
        };
        let follows =
            |release: Micros| release > request.start && request.end - release <= HANDOVER;
        let telling = duration >= VERY_SLOW && follows(self.last_release_at_peak);
        if telling && (is_quick || timing.durations.samples() == 0.0) {
            self.evidence += CONVINCING;
        } else if !is_quick {
            return;
        } else if duration < SLOW {
            self.evidence = (self.evidence - QUICK_STATEMENT).max(0.0);
            return;
        } else if follows(self.last_release) && request.end - self.last_evidence >= SLOW {
            // Those that end together count once: that is a stall, or a burst of new connections.
            self.evidence += 1.0;
        } else {
            return;
        }
        self.last_evidence = request.end;
        self.evidence = self.evidence.min(2.0 * CONVINCING);
        if self.evidence >= CONVINCING {
            self.full_at = request.end;
        }
    }
}
