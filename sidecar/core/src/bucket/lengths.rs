//! The distribution of hold lengths, in bounded memory.

use serde::{Deserialize, Serialize};

use crate::time::Micros;

/// Each bin is this much wider than the last, so its middle is within 1% of all that it has.
const GROWTH: f64 = 1.02;

/// A histogram with logarithmic bins (DDSketch). Only bins that are used take room, since there is
/// one of these for every tag in every bucket, and most have few holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    /// How many holds.
    pub count: u64,
    /// Their time together.
    pub sum: Micros,
    /// The longest.
    pub max: Micros,
    /// Bin `n` counts the lengths of up to 1.02ⁿ microseconds. They are in order.
    pub bins: Vec<(u16, u64)>,
}

impl Lengths {
    /// Counts one hold.
    pub fn add(&mut self, length: Micros) {
        self.add_to_bin(((length.max(1) as f32).ln() / GROWTH.ln() as f32).ceil() as u16, 1);
        self.count += 1;
        self.sum += length;
        self.max = self.max.max(length);
    }

    /// Counts the holds of another.
    pub fn merge(&mut self, other: &Self) {
        let (mut new, mut ours) = (Vec::new(), self.bins.iter_mut().peekable());
        for &(bin, count) in &other.bins {
            while ours.next_if(|it| it.0 < bin).is_some() {}
            match ours.next_if(|it| it.0 == bin) {
                Some(same) => same.1 += count,
                None => new.push((bin, count)),
            }
        }
        if !new.is_empty() {
            self.bins.reserve_exact(new.len());
            self.bins.append(&mut new);
            self.bins.sort_by_key(|it| it.0);
        }
        self.count += other.count;
        self.sum += other.sum;
        self.max = self.max.max(other.max);
    }

    /// The shortest length that `percent` of all holds do not exceed, within 1%.
    pub fn percentile(&self, percent: u64) -> Micros {
        let rank = (self.count * percent).div_ceil(100);
        let mut below = 0;
        let found = self.bins.iter().find(|(_, count)| {
            below += count;
            below >= rank
        });
        match found {
            Some((0, _)) => 0,
            Some((bin, _)) if rank < self.count => {
                let middle = 2.0 * GROWTH.powi((*bin).into()) / (GROWTH + 1.0);
                (middle.round() as Micros).min(self.max)
            }
            _ => self.max,
        }
    }

    /// That share of its holds.
    pub(super) fn scaled(&self, share: f64) -> Self {
        let (mut part, mut counted) = (Self::default(), 0);
        for &(bin, count) in &self.bins {
            counted += count;
            let due = (counted as f64 * share).round() as u64 - part.count;
            part.bins.extend((due > 0).then_some((bin, due)));
            part.count += due;
        }
        Self { sum: (self.sum as f64 * share) as Micros, max: self.max, ..part }
    }

    /// Moves each hold to the nearest bin whose number is a multiple of `bins`.
    pub(super) fn round_to(&mut self, bins: u16) {
        for (bin, count) in std::mem::take(&mut self.bins) {
            self.add_to_bin((bin + bins / 2) / bins * bins, count);
        }
    }

    fn add_to_bin(&mut self, bin: u16, count: u64) {
        match self.bins.binary_search_by_key(&bin, |it| it.0) {
            Ok(index) => self.bins[index].1 += count,
            Err(index) => self.bins.insert(index, (bin, count)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::SECOND;

    #[test]
    fn percentiles_are_by_nearest_rank_within_one_percent() {
        for count in [1, 2, 3, 10, 1000] {
            let mut lengths = Lengths::default();
            (1..=count).for_each(|n| lengths.add(n as Micros * SECOND));
            for percent in [50, 99] {
                let exact = u64::div_ceil(count * percent, 100) as Micros * SECOND;
                assert!((lengths.percentile(percent) - exact).abs() <= exact / 100, "{count}");
            }
        }
    }
}
