//! Infers how many connections a pool has to give.
//!
//! Holds past their first statement certainly have one, so their peak is a lower bound. Whether
//! the pool ever ran out shows in statements that are quick by nature, such as BEGIN: they turn
//! slow exactly when as many holds as the pool has connections were requested before them.

use super::{Nature, Request};
use crate::time::{LONG_AGO, MILLISECOND, Micros};

/// Workers' clocks differ, so a shorter overlap of two holds may be none.
const CLOCK_NOISE: Micros = MILLISECOND;
/// A quick statement that took this long has probably been held up.
const DELAYED: Micros = 3 * MILLISECOND;
/// This long, and it surely has.
const SLOW: Micros = 10 * MILLISECOND;
/// This long, and not even by opening a new connection.
const VERY_SLOW: Micros = 100 * MILLISECOND;
/// One worker's newcomers can be served at once again and again while the other's starve, so
/// a few very slow witnesses outweigh many prompt ones.
const VERY_SLOW_WEIGHT: f32 = 20.0;
/// A waiter gets a connection within this of its release.
const HANDOVER: Micros = 2 * MILLISECOND;
/// So many more slow than quick statements at some demand and above show a full pool.
const CONVINCING: f32 = 8.0;
/// A level counts as full if one witness in four was delayed: a newcomer often gets lucky.
const PROMPT_PENALTY: f32 = 0.35;
/// At least this share of newcomers gets a connection at once, however many wait.
const LUCKY: f32 = 0.03;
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
    /// Very slow ones count several times.
    slow: f32,
}

#[derive(Debug)]
pub(super) struct Size {
    given: Option<u32>,
    certain: u32,
    certain_peak: u32,
    /// While `certain` is above its peak: since when, and its least value meanwhile.
    above_peak: Option<(Micros, u32)>,
    last_change: Micros,
    last_open: Micros,
    last_release_at_peak: Micros,
    releases_at_peak: u32,
    /// Some request has timed out, or has plainly waited for a release.
    proven_full: bool,
    levels: Vec<Level>,
    samples: u32,
    slow_begins: f32,
    stale: bool,
    next_inference: Micros,
    inferred: Option<u32>,
    /// The witnesses and the certain holds agree on the size.
    at_ceiling: bool,
}

impl Size {
    pub fn new(given: Option<u32>) -> Self {
        Self {
            given,
            certain: 0,
            certain_peak: 0,
            above_peak: None,
            last_change: LONG_AGO,
            last_open: LONG_AGO,
            last_release_at_peak: LONG_AGO,
            releases_at_peak: 0,
            proven_full: false,
            levels: Vec::new(),
            samples: 0,
            slow_begins: 0.0,
            stale: false,
            next_inference: LONG_AGO,
            inferred: None,
            at_ceiling: false,
        }
    }

    /// The size to go by. `None` if it is not given, and the pool has not been seen full.
    pub fn get(&self) -> Option<u32> {
        let inferred = self.inferred.map(|inferred| inferred.max(self.certain_peak));
        match (self.given, inferred) {
            (None, _) => inferred,
            // More holds overlap than it should have: it was resized, or the size is wrong.
            (Some(given), _) if clearly_more(self.certain_peak, given) => {
                inferred.or(Some(self.certain_peak))
            }
            // It runs out sooner than it should: something that the log does not show has the rest.
            (Some(given), Some(inferred)) if self.at_ceiling && clearly_more(given, inferred) => {
                Some(inferred)
            }
            (given, _) => given,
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
        // The pool stood at its peak and served no one, until a release let this one run.
        let stood_still = self.last_open <= start && release - start >= VERY_SLOW;
        if maybe_quick && stood_still && end - release <= HANDOVER {
            self.prove_full();
        }
        self.last_open = end;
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
    pub fn witness(&mut self, demand: u32, request: Request) {
        let duration = request.duration();
        self.slow_begins += f32::from(duration >= SLOW && request.nature == Nature::Instant);
        let demand = (demand as usize).min(HIGHEST_DEMAND);
        if self.levels.len() <= demand {
            self.levels.resize(demand + 1, Level::default());
        }
        let level = &mut self.levels[demand];
        level.all += 1.0;
        level.delayed += f32::from(duration >= DELAYED);
        level.slow +=
            if duration >= VERY_SLOW { VERY_SLOW_WEIGHT } else { f32::from(duration >= SLOW) };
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
            excess += level.slow - (level.all - level.delayed);
            most_excess = most_excess.max(excess);
            fit += level.delayed - PROMPT_PENALTY * (level.all - level.delayed);
            if fit > best.0 {
                best = (fit, demand as u32);
            }
        }
        // Waits at the very first full level are short, so the witnesses tend to say one more.
        let ceiling = self.releases_at_peak >= OFTEN && !clearly_more(best.1, least);
        self.at_ceiling = ceiling && most_excess >= CONVINCING * VERY_SLOW_WEIGHT;
        let size = if ceiling { least } else { best.1 };
        // Reads all turn slow when the database does, too. But then none gets lucky.
        let crowded = self.levels.iter().skip(size as usize + 2);
        let (all, delayed) =
            crowded.fold((0.0, 0.0), |sum, level| (sum.0 + level.all, sum.1 + level.delayed));
        let is_pool = self.slow_begins >= 4.0 || (delayed >= 4.0 && all - delayed > LUCKY * all);
        self.inferred =
            ((most_excess >= CONVINCING && is_pool) || self.proven_full).then_some(size);
    }

    fn prove_full(&mut self) {
        (self.proven_full, self.stale) = (true, true);
    }

    fn count(&mut self, at: Micros, certain: u32) {
        if let Some((_, least)) = self.above_peak.take_if(|(since, _)| at - *since >= CLOCK_NOISE) {
            let steady = at - self.last_change >= CLOCK_NOISE;
            (self.certain_peak, self.releases_at_peak) =
                (if steady { self.certain } else { least }, 0);
        }
        self.last_change = at;
        self.certain = certain;
        let (since, least) = self.above_peak.unwrap_or((at, certain));
        self.above_peak = (certain > self.certain_peak).then_some((since, least.min(certain)));
    }
}

/// A timer's lateness is known only on average, so counts of connections can be a little off.
fn clearly_more(count: u32, than: u32) -> bool {
    count.saturating_sub(than) > 1 + than / 10
}
