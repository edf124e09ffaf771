//! How likely a running time is for a kind of statement.
//!
//! It is judged by the other runs of that kind within some seconds before and after. Nothing is
//! remembered from calmer times, so a statement that has just become slow is not held to its old speed.

use crate::replay::{Nature, Request};
use crate::time::{MILLISECOND, Micros};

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

/// One request, as evidence of its kind's speed.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub kind: u64,
    nature: Nature,
    end: Micros,
    duration: Micros,
    is_waiter: bool,
    /// Whether it ended just after a release, and whether its middle was so by chance.
    follows_release: [bool; 2],
}

impl Run {
    /// `releases` are in order.
    pub fn of(request: &Request, is_waiter: bool, releases: &[Micros]) -> Self {
        let follows = |at: Micros| {
            let before = &releases[..releases.partition_point(|it| *it < at)];
            before.last().is_some_and(|last| at - last < PROMPT)
        };
        let Request { kind, nature, start, end, .. } = *request;
        let is_told_apart = is_waiter && nature == Nature::Read;
        let follows_release = [end, start.midpoint(end)].map(|at| is_told_apart && follows(at));
        Self { kind, nature, end, duration: end - start, is_waiter, follows_release }
    }
}

/// The latest requests that were settled while some waited, each with its running time.
#[derive(Clone, Default)]
pub(super) struct EarlierRuns(pub Vec<(Run, Micros)>);

impl EarlierRuns {
    pub fn forget_before(&mut self, at: Micros) {
        const MOST: usize = 4_096;
        let old = self.0.partition_point(|(run, _)| run.end < at);
        self.0.drain(..old.max(self.0.len().saturating_sub(MOST)));
    }
}

/// What the runs show of one kind of statement.
#[derive(Clone, Default)]
pub(super) struct Kind {
    /// It is a BEGIN, or a read that often ends at once though it found the pool full, or that mostly
    /// ends just after a release.
    pub is_quick: bool,
    /// Only the releases show that it is quick. Reads that were all behind one lock look the same.
    pub is_in_doubt: bool,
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

/// The runs of one kind.
#[derive(Clone)]
struct Tally {
    nature: Nature,
    shortest: Micros,
    /// The waiters' durations.
    durations: Vec<Micros>,
    /// How many more of those ended just after a release than chance explains.
    after_release: isize,
}

/// Fewer waiters than this say little of their kind.
const ENOUGH: usize = 10;

impl Kind {
    /// Each run comes with its index into the result, which has so many kinds.
    pub fn of_all<'a>(runs: impl Iterator<Item = (&'a Run, &'a u32)>, count: usize) -> Vec<Self> {
        let (nature, shortest) = (Nature::Instant, Micros::MAX);
        let mut all =
            vec![Tally { nature, shortest, durations: Vec::new(), after_release: 0 }; count];
        for (run, kind) in runs {
            let (tally, [at_end, by_chance]) = (&mut all[*kind as usize], run.follows_release);
            (tally.nature, tally.shortest) = (run.nature, run.duration.min(tally.shortest));
            tally.durations.extend(run.is_waiter.then_some(run.duration));
            tally.after_release += isize::from(at_end) - isize::from(by_chance);
        }
        let waiters = || all.iter().flat_map(|tally| &tally.durations);
        // Slow kinds are lucky as often, though it does not show.
        let luck = waiters().filter(|duration| **duration < PROMPT).count() as f32
            / waiters().count() as f32;
        let low_deciles: Vec<_> = all.iter_mut().map(|it| low_decile(&mut it.durations)).collect();
        // Only kinds with some waiters to go by say how much of a duration is waiting.
        let common = || {
            let kinds = all.iter().zip(&low_deciles);
            kinds.filter(|(tally, _)| tally.durations.len() >= ENOUGH).map(|(_, low)| *low)
        };
        let (quickest, slowest) = (common().min().unwrap_or(0), common().max().unwrap_or(0));
        let kind = |(tally, &low_decile): (&Tally, &Micros)| {
            let (is_read, waiters) = (tally.nature == Nature::Read, tally.durations.len());
            let follows_releases = waiters >= ENOUGH && 2 * tally.after_release > waiters as isize;
            let is_surely_quick =
                tally.nature == Nature::Instant || (is_read && low_decile < PROMPT);
            let is_quick = is_surely_quick || follows_releases;
            let is_often_lucky = luck * waiters as f32 >= 3.0;
            let slower_by = low_decile - quickest;
            let is_slower =
                waiters >= ENOUGH && quickest >= PROMPT && slower_by * 2 >= slowest - quickest;
            let least = match is_often_lucky {
                true => tally.shortest,
                false if is_slower => slower_by / 2,
                false => 0,
            };
            Self {
                is_quick,
                is_in_doubt: is_quick && !is_surely_quick,
                low_decile,
                least: if least >= PROMPT && !is_quick { least } else { 0 },
                is_steady: is_often_lucky && is_read,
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
