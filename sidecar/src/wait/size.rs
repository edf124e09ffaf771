//! Infers how many connections a pool has to give.
//!
//! Holds past their first statement certainly have one, so their peak is a lower bound. Whether
//! the pool ever ran out shows in statements that are quick by nature, such as BEGIN: they turn
//! slow exactly when as many holds as the pool has connections were requested before them.

use crate::time::{LONG_AGO, MILLISECOND, Micros};

/// Workers' clocks differ, so a shorter overlap of two holds may be none.
const CLOCK_NOISE: Micros = MILLISECOND;
/// A quick statement that took this long has probably been held up.
const DELAYED: Micros = 3 * MILLISECOND;
/// This long, and it surely has.
const SLOW: Micros = 10 * MILLISECOND;
/// This long, and not even by opening a new connection.
const VERY_SLOW: Micros = 100 * MILLISECOND;
/// A waiter gets a connection within this of its release.
const HANDOVER: Micros = 2 * MILLISECOND;
/// So many more slow than quick statements at some demand and above show a full pool.
const CONVINCING: f32 = 8.0;
/// A level counts as full if one witness in three was delayed: a newcomer often gets lucky.
const PROMPT_PENALTY: f32 = 0.5;
/// A peak that is reached this often is a ceiling.
const OFTEN: u32 = 10;
/// Higher demands are counted with this one.
const HIGHEST_DEMAND: usize = 10_000;
/// Old samples fade by half whenever there are this many, so that a new size is learnt.
const MEMORY: u32 = 50_000;

/// Quick statements that came at one level of demand.
#[derive(Clone, Copy, Debug, Default)]
struct Level {
    all: f32,
    delayed: f32,
    slow: f32,
}

#[derive(Debug)]
pub(super) struct Size {
    given: Option<u32>,
    certain: u32,
    certain_peak: u32,
    /// While `certain` is above its peak: since when, and its least value meanwhile.
    above_peak: Option<(Micros, u32)>,
    last_release_at_peak: Micros,
    releases_at_peak: u32,
    /// Some request has timed out, or has plainly waited for a release.
    proven_full: bool,
    levels: Vec<Level>,
    samples: u32,
    stale: bool,
    next_inference: Micros,
    inferred: Option<u32>,
}

impl Size {
    pub fn new(given: Option<u32>) -> Self {
        Self {
            given,
            certain: 0,
            certain_peak: 0,
            above_peak: None,
            last_release_at_peak: LONG_AGO,
            releases_at_peak: 0,
            proven_full: false,
            levels: Vec::new(),
            samples: 0,
            stale: false,
            next_inference: LONG_AGO,
            inferred: None,
        }
    }

    /// The size to go by. `None` if it is not given, and the pool has not been seen full.
    pub fn get(&self) -> Option<u32> {
        match self.given {
            // A timer's lateness is known only on average, so a little too many prove nothing.
            Some(given) if self.certain_peak <= given + 1 + given / 10 => Some(given),
            // More holds overlap than it should have: it was resized, or the size is wrong.
            Some(_) => Some(self.inferred.unwrap_or(0).max(self.certain_peak)),
            None => self.inferred.map(|inferred| inferred.max(self.certain_peak)),
        }
    }

    pub fn is_proven_full(&self) -> bool {
        self.proven_full
    }

    pub fn at_least(&self) -> u32 {
        self.get().unwrap_or(self.certain_peak)
    }

    /// A first statement ended at `end`.
    pub fn open(&mut self, start: Micros, end: Micros, maybe_quick: bool) {
        let release = self.last_release_at_peak;
        if maybe_quick && release - start >= VERY_SLOW && end - release <= HANDOVER {
            self.prove_full();
        }
        self.count(end, self.certain + 1);
    }

    pub fn close(&mut self, at: Micros) {
        let before = self.certain;
        self.count(at, before.saturating_sub(1));
        if before == self.certain_peak {
            self.last_release_at_peak = at;
            self.releases_at_peak = self.releases_at_peak.saturating_add(1);
        }
    }

    /// Some request gave up waiting, perhaps for this pool.
    pub fn time_out(&mut self, surely_here: bool) {
        if surely_here || self.certain >= self.certain_peak.max(1) {
            self.prove_full();
        }
    }

    /// A statement that is quick by nature came when `demand` holds had been requested.
    pub fn witness(&mut self, demand: u32, duration: Micros) {
        let demand = (demand as usize).min(HIGHEST_DEMAND);
        if self.levels.len() <= demand {
            self.levels.resize(demand + 1, Level::default());
        }
        let level = &mut self.levels[demand];
        level.all += 1.0;
        level.delayed += f32::from(duration >= DELAYED);
        level.slow += f32::from(duration >= SLOW);
        self.stale |= duration >= SLOW || self.inferred.is_some();
        self.samples += 1;
        if self.samples.is_multiple_of(MEMORY) {
            for Level { all, delayed, slow } in &mut self.levels {
                (*all, *delayed, *slow) = (*all / 2.0, *delayed / 2.0, *slow / 2.0);
            }
        }
    }

    /// Looks for the level of demand from which on witnesses are delayed.
    pub fn infer(&mut self, now: Micros) {
        if !self.stale || now < self.next_inference {
            return;
        }
        (self.stale, self.next_inference) = (false, now + SLOW);
        let least = self.certain_peak.max(1);
        let (mut excess, mut most_excess) = (0.0, 0.0f32);
        let (mut fit, mut best) = (0.0, (0.0, least));
        for (demand, level) in self.levels.iter().enumerate().skip(least as usize).rev() {
            excess += level.slow - (level.all - level.slow);
            most_excess = most_excess.max(excess);
            fit += level.delayed - PROMPT_PENALTY * (level.all - level.delayed);
            if fit > best.0 {
                best = (fit, demand as u32);
            }
        }
        // Waits at the very first full level are short, so the witnesses tend to say one more.
        let ceiling = self.releases_at_peak >= OFTEN && best.1 <= least + 1 + least / 10;
        let size = if ceiling { least } else { best.1 };
        self.inferred = (most_excess >= CONVINCING || self.proven_full).then_some(size);
    }

    fn prove_full(&mut self) {
        (self.proven_full, self.stale) = (true, true);
    }

    fn count(&mut self, at: Micros, certain: u32) {
        if let Some((_, least)) = self.above_peak.take_if(|(since, _)| at - *since >= CLOCK_NOISE) {
            (self.certain_peak, self.releases_at_peak) = (least, 0);
        }
        self.certain = certain;
        let (since, least) = self.above_peak.unwrap_or((at, certain));
        self.above_peak = (certain > self.certain_peak).then_some((since, least.min(certain)));
    }
}
