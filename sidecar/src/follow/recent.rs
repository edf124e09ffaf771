//! The last minutes of a proxy, as slices in memory.

use std::collections::{BTreeMap, BTreeSet};

use holdtime_core::bucket::Bucket;
use holdtime_core::hold::Batch;
use holdtime_core::profile::{Detail, Profiler};
use holdtime_core::tag::Tag;
use holdtime_core::time::{HOUR, Micros, SECOND, Window};

use crate::history::{RESOLUTIONS, Slice, coarsen};

/// So much is kept.
pub(crate) const RECENT: Micros = 16 * 60 * SECOND;
const WIDTH: Micros = RESOLUTIONS[0].width;
/// A hold that has been idle for hours is added to the hours in slices of this width and step.
const OLD_WIDTH: Micros = 600 * SECOND;
const OLD_STEP: Micros = 25 * SECOND;
const OLDEST: Micros = 30 * 24 * HOUR;
/// With more accounts than this in all, the slices are widened to a minute.
const MOST_ACCOUNTS: usize = 10_000;
const MOST_OPEN: usize = 6;

pub(crate) struct Recent {
    profiler: Profiler,
    /// What has been added since the last [`Self::close`].
    open: BTreeMap<Window, Slice>,
    closed: Vec<Slice>,
    /// The end of the latest period that was observed.
    latest: Option<Micros>,
    cap: Cap,
}

struct Cap {
    max_tags: usize,
    /// These keep their names whatever the cap.
    wanted: Vec<Tag>,
}

impl Cap {
    fn bound(&self, bucket: &mut Bucket) {
        bucket.bound_tags(self.max_tags, |tag| self.wanted.contains(tag));
    }

    fn add(&self, batches: &[Batch], bucket: &mut Bucket) {
        for batch in batches {
            bucket.add(batch);
            self.bound(bucket);
        }
    }
}

impl Recent {
    /// `closed` is what the history has of the last minutes.
    pub fn new(closed: Vec<Slice>, max_tags: usize, wanted: Vec<Tag>) -> Self {
        let latest =
            closed.iter().filter_map(|it| it.bucket.covered.extent()).map(|it| it.until).max();
        let profiler = Profiler::new(Window::ALL, Detail::Live, Some(WIDTH));
        let cap = Cap { max_tags, wanted };
        let mut recent = Self { profiler, open: BTreeMap::new(), closed, latest, cap };
        recent.close();
        recent
    }

    /// `now` is the time that the sources have come to.
    pub fn add(&mut self, batch: &Batch, now: Micros) {
        self.profiler.add(batch);
        self.latest = batch.covered.iter().map(|(_, it)| it.until).max().or(self.latest);
        add_to_slices(&mut self.open, batch, now, |bucket| self.cap.bound(bucket));
    }

    /// Whether so many slices are open that they should be closed.
    pub fn is_crowded(&self) -> bool {
        self.open.len() > MOST_OPEN
    }

    /// Gives what has been added since it was last called.
    pub fn close(&mut self) -> Vec<Slice> {
        self.take_profiles();
        let mut slices: Vec<_> = std::mem::take(&mut self.open).into_values().collect();
        for slice in &mut slices {
            slice.bucket.keep_heaviest(self.cap.max_tags, |tag| self.cap.wanted.contains(tag));
            slice.reduce(RESOLUTIONS[0]);
        }
        let latest = self.latest.or(slices.last().map(|it| it.bucket.period.since)).unwrap_or(0);
        let kept = Window::new(latest - RECENT, latest + RECENT);
        let is_kept = |it: &Slice| kept.overlap(it.bucket.period) > 0;
        self.closed.retain(is_kept);
        self.closed.extend(slices.iter().filter(|it| is_kept(it)).cloned());
        let accounts: usize = self.closed.iter().map(|it| it.bucket.accounts.len()).sum();
        let width = if accounts > MOST_ACCOUNTS { 60 * SECOND } else { WIDTH };
        self.closed = coarsen(std::mem::take(&mut self.closed), RESOLUTIONS[0].at_least(width, 0));
        self.closed.iter_mut().for_each(|slice| self.cap.bound(&mut slice.bucket));
        slices
    }

    /// The end of the latest statement, or the present while a hold is open.
    pub fn latest(&self, unsettled: &[Batch]) -> Option<Micros> {
        let covered = unsettled.iter().flat_map(|batch| &batch.covered);
        covered.map(|(_, period)| period.until).chain(self.latest).max()
    }

    /// The time that it has.
    pub fn extent(&self, unsettled: &[Batch]) -> Option<Window> {
        let slices = self.closed.iter().chain(self.open.values());
        let covered = unsettled.iter().flat_map(|batch| &batch.covered).map(|(_, period)| *period);
        slices.filter_map(|it| it.bucket.covered.extent()).chain(covered).reduce(Window::hull)
    }

    /// All that it has of `window`.
    pub fn sum(&mut self, window: Window, unsettled: &[Batch]) -> Slice {
        let mut sum = Slice::new(window);
        self.closed.iter().for_each(|slice| sum.add_part(slice));
        self.add_unclosed(&mut sum, unsettled);
        sum
    }

    /// The same with no profile, no timelines and perhaps no hold lengths, which is far quicker.
    pub fn totals(&self, window: Window, unsettled: &[Batch], with_lengths: bool) -> Bucket {
        let merge = if with_lengths { Bucket::merge } else { Bucket::merge_without_lengths };
        let mut sum = Bucket::without_timelines(window);
        self.cap.add(unsettled, &mut sum);
        for Slice { bucket, .. } in self.closed.iter().chain(self.open.values()) {
            match window.overlap(bucket.period) {
                0 => {}
                inside if inside == bucket.period.length() => merge(&mut sum, bucket),
                _ => merge(&mut sum, &bucket.part(window)),
            }
        }
        sum.period = window;
        sum
    }

    /// Adds what no call of [`Self::close`] has given yet.
    pub fn add_unclosed(&mut self, sum: &mut Slice, unsettled: &[Batch]) {
        self.take_profiles();
        self.open.values().for_each(|slice| sum.add_part(slice));
        let window = sum.bucket.period;
        let mut view = Slice::new(window);
        self.cap.add(unsettled, &mut view.bucket);
        if !view.bucket.accounts.is_empty() {
            view.profile = self.profiler.unfinished(unsettled);
            view.profile.keep_holds_in(window);
        }
        sum.add_part(&view);
    }

    /// These batches as slices, with the holds that are open at `now`. Nothing is added.
    pub fn slices_of(&self, batches: &[Batch], now: Micros) -> Vec<Slice> {
        let mut slices = BTreeMap::new();
        for batch in batches {
            add_to_slices(&mut slices, batch, now, |bucket| self.cap.bound(bucket));
        }
        if let Some(last) = slices.values_mut().rfind(|it| !it.bucket.accounts.is_empty()) {
            last.profile = self.profiler.unfinished(batches);
        }
        slices.values_mut().for_each(|slice| slice.reduce(RESOLUTIONS[0]));
        slices.into_values().collect()
    }

    fn take_profiles(&mut self) {
        for (since, profile) in self.profiler.take() {
            let mut before = self.open.range_mut(..Window::new(since + 1, since));
            if let Some((_, slice)) = before.rfind(|(period, _)| period.contains(since)) {
                slice.profile.merge(&profile);
            }
        }
    }
}

/// The evidence goes to the latest slice. `bound` is given each that has been added to.
fn add_to_slices(
    slices: &mut BTreeMap<Window, Slice>,
    batch: &Batch,
    now: Micros,
    bound: impl Fn(&mut Bucket),
) {
    let now = batch.periods().map(|period| period.until).max().unwrap_or(now);
    let old_until = (now - RECENT).div_euclid(OLD_WIDTH) * OLD_WIDTH;
    let period_of = |at: Micros| {
        let width = if at < old_until { OLD_WIDTH } else { WIDTH };
        Window::new(at.div_euclid(width) * width, (at.div_euclid(width) + 1) * width)
    };
    let (mut periods, mut last) = (BTreeSet::new(), Window::new(0, 0));
    for time in batch.periods() {
        let mut at = time.since.max(time.until - OLDEST);
        while at <= time.until {
            if !last.contains(at) {
                last = period_of(at);
                periods.insert(last);
            }
            at = last.until;
        }
    }
    let latest = period_of(now);
    periods.insert(latest);
    for period in &periods {
        let Slice { bucket, .. } = slices.entry(*period).or_insert_with(|| Slice::new(*period));
        bucket.coarsen_to(if period.length() > WIDTH { OLD_STEP } else { 0 });
        if *period == latest {
            bucket.add(batch)
        } else {
            bucket.add_inside(batch)
        }
        bound(bucket);
    }
}
