//! The portions in which the stream of holds comes.

use std::rc::Rc;

use super::{Block, Peak, PoolSize, Segment, Timeout};
use crate::evidence::Evidence;
use crate::pool::{Hostgroup, Pool};
use crate::time::Window;

/// Sums bound their tags and timelines between batches, so none is given more segments at once.
pub(crate) const MOST_SEGMENTS: usize = 1_024;

/// What has been settled since the last batch.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Those of one hold are in order.
    pub segments: Vec<Segment>,
    /// Requests that gave up waiting for a connection.
    pub timeouts: Vec<Timeout>,
    /// Time in `segments` that was spent behind another session's lock.
    pub blocks: Vec<Block>,
    /// Periods in which a hostgroup had no connection for a request that waited.
    pub full: Vec<(Hostgroup, Window)>,
    /// The size of each pool that has been used, if it is known.
    pub sizes: Vec<(Pool, PoolSize)>,
    /// The most connections that were held at once.
    pub peaks: Vec<Peak>,
    /// The time that the proxy of this name was observed for. Time that is given twice counts twice.
    pub covered: Vec<(Rc<str>, Window)>,
    /// What was noticed about the sources.
    pub evidence: Evidence,
}

impl Batch {
    /// Every period that it has something in.
    pub fn periods(&self) -> impl Iterator<Item = Window> {
        let of_segment =
            |it: &Segment| Window::new((it.time().since - it.waiting).min(it.counted_at), it.until);
        (self.segments.iter().map(of_segment))
            .chain(self.timeouts.iter().map(|timeout| timeout.time))
            .chain(self.blocks.iter().map(|block| block.time))
            .chain(self.full.iter().map(|(_, wait)| *wait))
            .chain(self.peaks.iter().map(|peak| Window::new(peak.at, peak.at)))
            .chain(self.covered.iter().map(|(_, covered)| *covered))
    }

    /// Whether it has nothing at all.
    pub fn is_empty(&self) -> bool {
        let periods =
            self.segments.len() + self.timeouts.len() + self.blocks.len() + self.full.len();
        periods + self.peaks.len() + self.covered.len() == 0 && self.evidence == Evidence::default()
    }

    /// The same as several batches, each small enough to be added up at once.
    pub fn split(mut self) -> Vec<Self> {
        let mut parts = Vec::new();
        while self.segments.len() > MOST_SEGMENTS {
            let segments = self.segments.split_off(self.segments.len() - MOST_SEGMENTS);
            let peaks = self.peaks.split_off(self.peaks.len().saturating_sub(MOST_SEGMENTS));
            if self.segments.len() < self.segments.capacity() / 4 * 3 {
                self.segments.shrink_to_fit();
            }
            parts.push(Self { segments, peaks, ..Self::default() });
        }
        parts.push(self);
        parts.reverse();
        parts
    }

    /// Adds a later one.
    pub fn append(&mut self, mut other: Self) {
        if self.segments.is_empty() {
            std::mem::swap(&mut self.segments, &mut other.segments);
        }
        self.segments.append(&mut other.segments);
        self.timeouts.append(&mut other.timeouts);
        self.blocks.append(&mut other.blocks);
        self.full.append(&mut other.full);
        self.sizes.append(&mut other.sizes);
        self.peaks.append(&mut other.peaks);
        self.covered.append(&mut other.covered);
        self.evidence.merge(&other.evidence);
    }
}
