//! A bucket together with the profile of the same period, which is the unit of history.

use std::collections::BTreeMap;

use holdtime_core::bucket::{Bucket, Totals};
use holdtime_core::profile::Profile;
use holdtime_core::time::{MILLISECOND, Micros, SECOND, Window};

/// How much of a slice is kept. The totals of each tag are whole at every level.
#[derive(Clone, Copy)]
pub(crate) struct Resolution {
    /// The least length of a slice.
    pub width: Micros,
    /// The least step of its timelines.
    step: Micros,
    /// The heaviest tags, which keep their timelines, their hold lengths and their worst holds.
    detailed: usize,
    /// The other tags' hold lengths are rounded to so many times 2%.
    bins: u16,
}

/// From fine to coarse. Each width divides the next.
pub(crate) const RESOLUTIONS: [Resolution; 7] = [
    Resolution { width: 10 * SECOND, step: 100 * MILLISECOND, detailed: 30, bins: 1 },
    Resolution { width: 10 * SECOND, step: 400 * MILLISECOND, detailed: 20, bins: 4 },
    Resolution { width: 30 * SECOND, step: 800 * MILLISECOND, detailed: 20, bins: 8 },
    Resolution { width: 60 * SECOND, step: 1600 * MILLISECOND, detailed: 15, bins: 16 },
    Resolution { width: 120 * SECOND, step: 3200 * MILLISECOND, detailed: 10, bins: 16 },
    Resolution { width: 600 * SECOND, step: 6400 * MILLISECOND, detailed: 10, bins: 16 },
    Resolution { width: 600 * SECOND, step: 25_600 * MILLISECOND, detailed: 5, bins: 32 },
];

#[derive(Clone)]
pub(crate) struct Slice {
    pub bucket: Bucket,
    pub profile: Profile,
}

impl Resolution {
    pub fn at_least(self, width: Micros, step: Micros) -> Self {
        Self { width: self.width.max(width), step: self.step.max(step), ..self }
    }
}

impl Slice {
    pub fn new(period: Window) -> Self {
        Self { bucket: Bucket::new(period), profile: Profile::default() }
    }

    /// Adds what `other` has of our period, which stays as it is.
    pub fn add_part(&mut self, other: &Self) {
        let (window, period) = (self.bucket.period, other.bucket.period);
        if window.overlap(period) == period.length() {
            self.bucket.merge_with_whole_timelines(&other.bucket);
            self.profile.merge(&other.profile);
        } else if window.overlap(period) > 0 {
            let (part, mut profile) = (other.bucket.part(window), other.profile.clone());
            let (inside, whole) = (part.by_tag(), other.bucket.by_tag());
            profile.scale(|tag| {
                let [inside, whole] =
                    [&inside, &whole].map(|it| it.get(tag).map_or(0, Totals::hold));
                inside as f64 / whole.max(1) as f64
            });
            profile.keep_holds_in(window);
            self.bucket.merge_with_whole_timelines(&part);
            self.profile.merge(&profile);
        } else if period.since >= window.until {
            self.profile.add_holds_open_at(&other.profile, window.until);
        }
        self.bucket.period = window;
    }

    /// Drops the detail that `resolution` has no room for.
    pub fn reduce(&mut self, Resolution { step, detailed, bins, .. }: Resolution) {
        self.bucket.keep_detail(detailed, bins);
        self.bucket.coarsen_to(step);
        self.profile.thin_out(10 * detailed, 3 * detailed, detailed);
    }
}

/// Merges the slices that begin in one period of the resolution's width, and reduces each.
pub(crate) fn coarsen(slices: impl IntoIterator<Item = Slice>, to: Resolution) -> Vec<Slice> {
    let mut merged = BTreeMap::<Micros, Slice>::new();
    for mut slice in slices {
        let number = slice.bucket.period.since.div_euclid(to.width);
        slice.bucket.coarsen_to(to.step);
        if let Some(sum) = merged.get_mut(&number) {
            sum.bucket.merge(&slice.bucket);
            sum.profile.merge(&slice.profile);
        } else {
            merged.insert(number, slice);
        }
    }
    merged.values_mut().for_each(|slice| slice.reduce(to));
    merged.into_values().collect()
}
