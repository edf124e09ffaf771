//! Counts the most connections that each tag and each pool had at once.

use foldhash::HashMap;

use crate::bucket::FINEST_STEP;
use crate::hold::{Peak, PeakOf, Segment};
use crate::pool::Pool;
use crate::replay::SEGMENT_AGE;
use crate::tag::Tag;
use crate::time::{LONG_AGO, Micros, NEVER, order_by};

/// Segments come in order to within about their age. One that is later counts from then on.
const LAG: Micros = 2 * SEGMENT_AGE;
/// The lag is shorter while more than this many beginnings and ends wait.
const MOST_EDGES: usize = 32_768;

#[derive(Clone)]
pub(crate) struct Peaks {
    /// When a stretch of one tag began or ended, twice over: the lowest bit is set for a beginning.
    /// With it, the indexes of its tag's and its pool's counts.
    edges: Vec<(Micros, u32, u32)>,
    counts: Vec<Count>,
    tags: HashMap<Tag, u32>,
    pools: HashMap<Pool, u32>,
    counted_to: Micros,
}

#[derive(Clone)]
struct Count {
    of: PeakOf,
    now: u32,
    /// The end of the step of the latest peak that has been given out, and that peak.
    last: (Micros, u32),
}

impl Default for Peaks {
    fn default() -> Self {
        Self {
            edges: Vec::new(),
            counts: Vec::new(),
            tags: HashMap::default(),
            pools: HashMap::default(),
            counted_to: LONG_AGO,
        }
    }
}

impl Peaks {
    /// Takes the next segments, and gives the peaks that can now be told.
    pub fn find(&mut self, segments: &[Segment], is_last: bool) -> Vec<Peak> {
        let mut latest = LONG_AGO;
        for segment in segments {
            latest = latest.max(segment.until);
            let pool = index(&mut self.pools, &mut self.counts, &segment.pool, || {
                PeakOf::Pool(segment.pool.clone())
            });
            for spans in segment.spans.chunk_by(|a, b| a.tag == b.tag) {
                let (tag, since, until) = (
                    &spans[0].tag,
                    spans[0].time.since.max(self.counted_to),
                    spans[spans.len() - 1].time.until,
                );
                if since < until && !tag.is_filtered_out() {
                    let of = || PeakOf::Tag(tag.clone(), segment.pool.hostgroup.proxy.clone());
                    let tag = index(&mut self.tags, &mut self.counts, tag, of);
                    self.edges.extend([(2 * since + 1, tag, pool), (2 * until, tag, pool)]);
                }
            }
        }
        // Each count sorts the edges within the lag once more.
        if !is_last && self.edges.len() < MOST_EDGES && latest < self.counted_to + 2 * LAG {
            return Vec::new();
        }
        let order = order_by(self.edges.iter().map(|edge| edge.0));
        self.edges = order.into_iter().map(|index| self.edges[index as usize]).collect();
        let crowded = self
            .edges
            .len()
            .checked_sub(MOST_EDGES / 2)
            .map_or(LONG_AGO, |index| self.edges[index].0 / 2);
        let until = if is_last { NEVER } else { (latest - LAG).max(crowded).max(self.counted_to) };
        self.counted_to = if is_last { LONG_AGO } else { until };

        let mut peaks = Vec::new();
        for (edge, tag, pool) in
            self.edges.drain(..self.edges.partition_point(|edge| edge.0 < 2 * until))
        {
            for index in [tag, pool] {
                let count = &mut self.counts[index as usize];
                if edge & 1 == 0 {
                    count.now -= 1;
                    continue;
                }
                count.now += 1;
                let at = edge >> 1;
                if at >= count.last.0 || count.now > count.last.1 {
                    count.last = ((at.div_euclid(FINEST_STEP) + 1) * FINEST_STEP, count.now);
                    peaks.push(Peak { at, of: count.of.clone(), connections: count.now });
                }
            }
        }
        if self.counts.len() > 2 * self.edges.len() + 2_048 || is_last {
            self.forget_idle_tags();
        }
        peaks
    }

    fn forget_idle_tags(&mut self) {
        let old = std::mem::take(self);
        self.counted_to = old.counted_to;
        for (edge, tag, pool) in old.edges {
            let [tag, pool] = [tag, pool].map(|before| {
                let count = &old.counts[before as usize];
                let index = match &count.of {
                    PeakOf::Tag(tag, _) => {
                        index(&mut self.tags, &mut self.counts, tag, || count.of.clone())
                    }
                    PeakOf::Pool(pool) => {
                        index(&mut self.pools, &mut self.counts, pool, || count.of.clone())
                    }
                };
                self.counts[index as usize].now = count.now;
                index
            });
            self.edges.push((edge, tag, pool));
        }
    }
}

#[inline]
fn index<K: Clone + Eq + std::hash::Hash>(
    known: &mut HashMap<K, u32>,
    counts: &mut Vec<Count>,
    key: &K,
    of: impl FnOnce() -> PeakOf,
) -> u32 {
    known.get(key).copied().unwrap_or_else(|| {
        counts.push(Count { of: of(), now: 0, last: (LONG_AGO, 0) });
        *known.entry(key.clone()).or_insert(counts.len() as u32 - 1)
    })
}
