//! How likely a running time is for a kind of statement.
//!
//! It is judged by the other runs of that kind within the same few seconds. Nothing is remembered
//! from calmer times, so a statement that has just become slow is not held to its old speed.

use crate::time::{MILLISECOND, Micros};

/// A worker tries its waiting requests again this often: the default of `connect_retries_delay`.
pub(super) const HANDOVER: Micros = MILLISECOND;
/// Running times are counted in bins that widen from about this many microseconds on.
const NARROWEST_BIN: f32 = 200.0;
const BINS_IN_A_DOUBLING: f32 = 2.0;
/// That reaches beyond an hour.
const BINS: usize = 50;

/// How likely a released connection is to lie idle for this long while requests wait. A worker
/// tries again after [`HANDOVER`], or far later if it is busy, so the tail is long.
pub(super) fn still_idle(idle: Micros) -> f32 {
    (1.0 + idle as f32 / HANDOVER as f32).powi(-2)
}

/// The running times of one kind of statement.
#[derive(Clone)]
pub(super) struct RunningTimes([u32; BINS]);

impl Default for RunningTimes {
    fn default() -> Self {
        Self([0; BINS])
    }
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

    /// The density at this time, up to a factor that is the same for all times. `spread` is how many
    /// more runs it is taken to have, which are equally likely in any bin.
    pub fn density(&self, time: Micros, spread: f32) -> f32 {
        let (bin, count) =
            (bin(time), |bin: usize| self.0.get(bin).map_or(0.0, |count| *count as f32));
        let near = super::size::knob("SMOOTH", 0.1) * (count(bin.wrapping_sub(1)) + count(bin + 1));
        (count(bin) + near + spread / BINS as f32) / (NARROWEST_BIN + time as f32)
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
