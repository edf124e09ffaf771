//! How likely a running time is for a kind of statement.
//!
//! It is judged by the other runs of that kind within the same few seconds. Nothing is remembered
//! from calmer times, so a statement that has just become slow is not held to its old speed.

use foldhash::HashMap;

use crate::replay::{Nature, Request};
use crate::time::{MILLISECOND, Micros, SECOND, Window};

/// A worker tries its waiting requests again this often: the default of `connect_retries_delay`.
pub(super) const HANDOVER: Micros = MILLISECOND;
/// A quick statement takes less than this, with the round trip to its server.
pub(super) const PROMPT: Micros = 3 * MILLISECOND;
/// Running times are counted in bins that widen from about this many microseconds on.
const NARROWEST_BIN: f32 = 200.0;
const BINS_IN_A_DOUBLING: f32 = 2.0;
/// That reaches beyond an hour.
const BINS: usize = 50;

/// The density, for each [`HANDOVER`], of the time from a release to the end of the quick statement
/// that waited for it. A worker that is busy tries again far later, so the tail is long.
pub(super) fn handed_over_after(time: Micros) -> f32 {
    (1.0 + time as f32 / HANDOVER as f32).powi(-2)
}

/// How likely a released connection is to lie idle for this long while several requests wait.
pub(super) fn still_idle(time: Micros) -> f32 {
    (1.0 + time as f32 / HANDOVER as f32).powi(-3)
}

/// What the lookahead shows of one kind of statement.
#[derive(Clone, Default)]
pub(super) struct Kind {
    /// It is a BEGIN, or a read that often ends at once though it found the pool full.
    pub is_quick: bool,
    /// Of its waiters' durations. Every kind waits about as long, so this orders kinds by speed.
    pub low_decile: Micros,

    /// It can hardly run for less: its shortest duration if many were served at once, or else half
    /// of what it takes longer than the quickest kind.
    pub least: Micros,
    /// It is a read, and enough of it were served at once to show how long it takes.
    is_steady: bool,
    /// By the present matching.
    pub times: RunningTimes,
}

impl Kind {
    /// `kind_of` has each request's index into the result, which has so many kinds.
    pub fn of_all(
        requests: &[Request],
        is_waiter: &[bool],
        kind_of: &[u32],
        count: usize,
    ) -> Vec<Self> {
        let mut all = vec![(Nature::Instant, Vec::new(), Micros::MAX); count];
        for ((request, is_waiter), kind) in requests.iter().zip(is_waiter).zip(kind_of) {
            let (nature, durations, shortest) = &mut all[*kind as usize];
            (*nature, *shortest) = (request.nature, request.duration().min(*shortest));
            durations.extend(is_waiter.then_some(request.duration()));
        }
        let waiters = || all.iter().flat_map(|(_, durations, _)| durations);
        // Slow kinds are lucky as often, though it does not show.
        let luck = waiters().filter(|duration| **duration < PROMPT).count() as f32
            / waiters().count() as f32;
        let low_deciles: Vec<_> =
            all.iter_mut().map(|(_, durations, _)| low_decile(durations)).collect();
        // Only kinds with some waiters to go by say how much of a duration is waiting.
        let common = || {
            all.iter().zip(&low_deciles).filter(|(kind, _)| kind.1.len() >= 10).map(|(_, low)| *low)
        };
        let (quickest, slowest) = (common().min().unwrap_or(0), common().max().unwrap_or(0));
        let kind = |((nature, durations, shortest), &low_decile): (
            &(Nature, Vec<Micros>, Micros),
            &Micros,
        )| {
            let is_quick =
                *nature == Nature::Instant || (*nature == Nature::Read && low_decile < PROMPT);
            let is_often_lucky = luck * durations.len() as f32 >= 3.0;
            let slower_by = low_decile - quickest;
            let least = match is_often_lucky {
                true => *shortest,
                false
                    if durations.len() >= 10
                        && quickest >= PROMPT
                        && slower_by * 2 >= slowest - quickest =>
                {
                    slower_by / 2
                }
                false => 0,
            };
            Self {
                is_quick,
                low_decile,

                least: if least >= PROMPT && !is_quick { least } else { 0 },
                is_steady: is_often_lucky && *nature == Nature::Read,
                times: RunningTimes::default(),
            }
        };
        all.iter().zip(&low_deciles).map(kind).collect()
    }

    /// Whether it may have run this long. One that is seen to run at a steady speed does not take
    /// several times as long as ever, just because a connection seems to have been free.
    pub fn can_take(&self, time: Micros) -> bool {
        !self.is_steady || self.times.0[bin(time / 4)..].iter().any(|count| *count > 0)
    }

    /// How likely this running time is, up to a factor that is the same for all times.
    pub fn density(&self, time: Micros) -> f32 {
        let (bin, count) =
            (bin(time), |bin: usize| self.times.0.get(bin).map_or(0.0, |count| *count as f32));
        // A run counts a little for the bins beside its own, and one more run is spread over all.
        let near = (count(bin.wrapping_sub(1)) + count(bin + 1)) / 10.0;
        (count(bin) + near + 1.0 / BINS as f32) / (NARROWEST_BIN + time as f32)
    }
}

/// The latest quick run of each kind of read, among those that have been settled while requests waited.
///
/// A worker that sleeps can leave its waiters for seconds, though connections are free. The runs that
/// passed such a read meanwhile show that it was not running all that time.
#[derive(Clone, Default)]
pub(super) struct QuickReads(HashMap<u64, Window>);

impl QuickReads {
    /// When a read got its connection, given the estimate from the lookahead alone and whether its
    /// kind is quick there.
    pub fn correct(&mut self, read: &Request, attached: Micros, is_quick: bool) -> Micros {
        if is_quick && read.end - attached < PROMPT {
            self.0.insert(read.kind, Window::new(attached, read.end));
        }
        let has_waited = attached > read.start;
        match self.0.get(&read.kind) {
            Some(run) if !is_quick && has_waited && run.since > read.start + PROMPT => {
                (read.end - run.length()).min(read.attached.until).max(attached)
            }
            _ => attached,
        }
    }

    /// All requests that ended by this time have been settled.
    pub fn forget_before(&mut self, frontier: Micros) {
        /// The default of `connect_timeout_server_max`.
        const LONGEST_WAIT: Micros = 10 * SECOND;
        self.0.retain(|_, run| run.until > frontier - LONGEST_WAIT);
    }
}

/// The running times of one kind of statement.
#[derive(Clone)]
pub(super) struct RunningTimes([u32; BINS]);

impl Default for RunningTimes {
    fn default() -> Self {
        Self([0; BINS])
    }
}

fn low_decile(durations: &mut [Micros]) -> Micros {
    if durations.is_empty() { 0 } else { *durations.select_nth_unstable(durations.len() / 10).1 }
}

fn bin(time: Micros) -> usize {
    (((1.0 + time as f32 / NARROWEST_BIN).log2() * BINS_IN_A_DOUBLING) as usize).min(BINS - 1)
}

impl RunningTimes {
    pub fn add(&mut self, time: Micros) {
        self.0[bin(time)] += 1;
    }

    pub fn remove(&mut self, time: Micros) {
        self.0[bin(time)] -= 1;
    }

    /// About the median. `None` with no runs.
    pub fn typical(&self) -> Option<Micros> {
        let (half, mut below) = (self.0.iter().sum::<u32>().div_ceil(2), 0);
        let median = self.0.iter().position(|count| {
            below += count;
            below >= half.max(1)
        })?;
        Some(
            (NARROWEST_BIN * (((median as f32 + 0.5) / BINS_IN_A_DOUBLING).exp2() - 1.0)) as Micros,
        )
    }
}
