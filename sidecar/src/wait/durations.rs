//! How long statements of one kind have lately taken, once they had a connection.

use crate::time::Micros;

const BUCKETS: usize = 64;
const BUCKETS_PER_DOUBLING: f32 = 3.0;
/// Added to every duration: the proxy's cached clock cannot tell shorter ones apart.
const RESOLUTION: f32 = 100.0;
/// The weight, in samples, of the belief that any duration at all is possible.
const OPEN_MIND: f32 = 1.0;
/// Old samples fade by half whenever there are this many, so that a slowdown is learnt.
const MEMORY: f32 = 512.0;

/// A histogram on a logarithmic scale, from 0.1 ms to some minutes.
#[derive(Clone, Debug)]
pub(super) struct Durations {
    counts: [f32; BUCKETS],
    total: f32,
    sum: f32,
}

impl Default for Durations {
    fn default() -> Self {
        Self { counts: [0.0; BUCKETS], total: 0.0, sum: 0.0 }
    }
}

fn bucket(duration: Micros) -> usize {
    let doublings = (1.0 + duration as f32 / RESOLUTION).log2();
    ((doublings * BUCKETS_PER_DOUBLING) as usize).min(BUCKETS - 1)
}

impl Durations {
    pub fn add(&mut self, duration: Micros) {
        if self.total >= MEMORY {
            self.counts.iter_mut().for_each(|count| *count /= 2.0);
            (self.total, self.sum) = (self.total / 2.0, self.sum / 2.0);
        }
        self.counts[bucket(duration)] += 1.0;
        self.total += 1.0;
        self.sum += duration as f32;
    }

    pub fn samples(&self) -> f32 {
        self.total
    }

    pub fn mean(&self) -> Option<Micros> {
        (self.total > 0.0).then(|| (self.sum / self.total) as Micros)
    }

    /// Probability per microsecond of taking `duration`.
    pub fn density(&self, duration: Micros) -> f32 {
        let at = bucket(duration);
        let count = |at: usize| self.counts.get(at).copied().unwrap_or_default();
        let smoothed = (count(at.saturating_sub(1)) + 2.0 * count(at) + count(at + 1)) / 4.0;
        let width = (duration as f32 + RESOLUTION) * std::f32::consts::LN_2 / BUCKETS_PER_DOUBLING;
        (smoothed + OPEN_MIND / BUCKETS as f32) / (self.total + OPEN_MIND) / width
    }

    /// Probability of taking `duration` or longer.
    pub fn survival(&self, duration: Micros) -> f32 {
        let longer = &self.counts[bucket(duration)..];
        let open_mind = OPEN_MIND * longer.len() as f32 / BUCKETS as f32;
        (longer.iter().sum::<f32>() + open_mind) / (self.total + OPEN_MIND)
    }

    /// The duration that `share` of the samples not above `limit` stay under.
    pub fn quantile_below(&self, share: f32, limit: Micros) -> Option<Micros> {
        let counts = &self.counts[..=bucket(limit)];
        let mut left = counts.iter().sum::<f32>() * share;
        let at = counts.iter().position(|&count| {
            left -= count;
            left < 0.0
        })?;
        let middle = ((at as f32 + 0.5) / BUCKETS_PER_DOUBLING).exp2() - 1.0;
        Some(((middle * RESOLUTION) as Micros).min(limit))
    }
}

/// What is known of the statements with one timing key.
#[derive(Clone, Debug)]
pub(super) struct Timing {
    pub durations: Durations,
    /// The shortest that the lookout has seen, waiting included.
    pub shortest: Micros,
}
