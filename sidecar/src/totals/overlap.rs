//! The most intervals that overlap at any moment.

use serde::{Deserialize, Serialize};

use crate::time::{LONG_AGO, Micros};

/// Lays intervals on as few lanes as will hold them, keeping only where each lane ends.
///
/// Exact for intervals given in the order of their ends, however long ago they began: a counter
/// would have to know of each beginning in time, and the log tells of a statement when it is over.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Overlap {
    /// Ascending.
    lane_ends: Vec<Micros>,
}

impl Overlap {
    pub fn add(&mut self, from: Micros, to: Micros) {
        let in_order = to >= *self.lane_ends.last().unwrap_or(&LONG_AGO);
        match self.lane_ends.partition_point(|&end| end <= from) {
            // A late interval may fit a gap that is no longer known, so it opens no lane.
            0 if !in_order => return,
            0 => {}
            free => drop(self.lane_ends.remove(free - 1)),
        }
        match in_order {
            true => self.lane_ends.push(to),
            false => self.lane_ends.insert(self.lane_ends.partition_point(|&end| end <= to), to),
        }
    }

    pub fn peak(&self) -> u32 {
        self.lane_ends.len() as u32
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_peak_equals_a_count_at_every_moment(
            mut spans in prop::collection::vec((0..60i64, 1..30i64), 0..40)
        ) {
            spans.sort_by_key(|(from, length)| from + length);
            let mut overlap = Overlap::default();
            spans.iter().for_each(|&(from, length)| overlap.add(from, from + length));
            let open_at = |at| spans.iter().filter(|(from, n)| (*from..from + n).contains(&at)).count();
            prop_assert_eq!(Some(overlap.peak() as usize), (0..90).map(open_at).max());
        }
    }
}
