//! Adds logs up in a bounded number of equal periods, which a saved page's ranges are merged from.

use std::collections::BTreeMap;
use std::mem::take;

use holdtime_core::bucket::Bucket;
use holdtime_core::hold::Batch;
use holdtime_core::profile::{Detail, Profile, Profiler};
use holdtime_core::time::{Micros, Window};

use super::ranges::{cells, round_widths};
use crate::summary::Summary;

/// The slices are widened when there would be more.
const MAX_SLICES: i64 = 360;
/// What a slice keeps: tags, and of its profile facts, transaction shapes and tags with worst holds.
const TAGS: usize = 300;
const PROFILE: (usize, usize, usize) = (500, 100, 20);
/// A slice's timelines have about so many slots.
const SLOTS: i64 = 8;
/// The slices are cut down to that after so many segments.
const THINNED_EVERY: usize = 100_000;

/// The stream of holds by period.
pub(crate) struct Slices {
    window: Window,
    width: Micros,
    extent: Option<Window>,
    profiler: Profiler,
    /// By the start of their periods.
    slices: BTreeMap<Micros, (Bucket, Profile)>,
    unthinned: usize,
}

impl Slices {
    /// Only time inside `window` counts.
    pub fn new(window: Window) -> Self {
        let width = round_widths().next().unwrap_or(1);
        let profiler = Profiler::new(window, Detail::AllTags, Some(width));
        Self { window, width, extent: None, profiler, slices: BTreeMap::new(), unthinned: 0 }
    }

    pub fn add(&mut self, batch: &Batch) {
        let touched = batch.periods().filter_map(|it| self.window.clip(it)).reduce(Window::hull);
        if let Some(touched) = touched {
            self.make_room(touched);
            for cell in cells(Window::new(touched.since, touched.until + 1), self.width) {
                self.slice(cell.since).0.add(batch);
            }
        }
        self.profiler.add(batch);
        self.unthinned += batch.segments.len();
        if self.unthinned > THINNED_EVERY {
            self.thin_out();
        }
    }

    /// Takes in what the profiler still has. Call it before [`Self::summary`].
    pub(super) fn finish(&mut self) -> Micros {
        self.profiler.end_open_holds();
        self.thin_out();
        self.width
    }

    /// The slices that begin inside `range`, with what is known only of the `whole`.
    pub(super) fn summary(&self, range: Window, whole: &Summary) -> Summary {
        let (mut bucket, mut profile) = (Bucket::new(range), Profile::default());
        for (_, slice) in self.slices.range(range.since..range.until) {
            bucket.merge(&slice.0);
            profile.merge(&slice.1);
        }
        for (pool, facts) in &mut bucket.pools {
            let known = whole.bucket.pools.get(pool).copied().unwrap_or_default();
            (facts.size, facts.has_written) = (facts.size.or(known.size), known.has_written);
        }
        Summary::new(bucket, profile)
    }

    fn slice(&mut self, at: Micros) -> &mut (Bucket, Profile) {
        let since = at.div_euclid(self.width) * self.width;
        let period = self.window.clip(Window::new(since, since + self.width));
        let period = period.unwrap_or(Window::new(since, since));
        self.slices.entry(since).or_insert_with(|| (Bucket::new(period), Profile::default()))
    }

    fn make_room(&mut self, touched: Window) {
        let extent = self.extent.map_or(touched, |extent| extent.hull(touched));
        self.extent = Some(extent);
        if extent.length() / self.width < MAX_SLICES {
            return;
        }
        self.thin_out();
        let width = round_widths().find(|width| extent.length() / width < MAX_SLICES);
        self.width = width.unwrap_or(self.width);
        self.profiler.set_width(self.width);
        for (since, (bucket, profile)) in take(&mut self.slices) {
            let wider = self.slice(since);
            wider.0.merge(&bucket);
            wider.1.merge(&profile);
        }
    }

    fn thin_out(&mut self) {
        for (since, profile) in self.profiler.take() {
            self.slice(since).1.merge(&profile);
        }
        for (bucket, profile) in self.slices.values_mut() {
            bucket.keep_heaviest(TAGS, |_| false);
            bucket.coarsen_to(self.width / SLOTS);
            profile.thin_out(PROFILE.0, PROFILE.1, PROFILE.2);
        }
        self.unthinned = 0;
    }
}
