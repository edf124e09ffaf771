//! A page in one file, with a finished report for each range that the reader can choose.

use std::collections::BTreeSet;
use std::io;

use holdtime_core::time::{Micros, Window, seconds};
use serde::Serialize;

use super::chart::Chart;
use super::figures::{Figures, Room};
use super::html::html;
use super::packer::Packer;
use super::ranges;
use super::slices::Slices;
use crate::summary::Summary;

const WHOLE: Room = Room { tags: 2000, details: 50, incidents: 100 };
const PART: Room = Room { tags: 50, details: 10, incidents: 20 };
/// No more ranges are added once their figures take so many bytes.
const MAX_BYTES: usize = 4 << 20;
/// The one chart has so many columns and named series, since every range is cut out of it.
const COLUMNS: usize = 2048;
const SERIES: usize = 30;

#[derive(Serialize)]
struct StoredRange {
    since: f64,
    until: f64,
    /// An item of the packer's table.
    figures: serde_json::Value,
}

struct Archive<'a> {
    whole: &'a Summary,
    extent: Window,
    packer: Packer,
    ranges: Vec<StoredRange>,
    periods: BTreeSet<Window>,
    charted: Vec<String>,
}

/// The page of logs that were added up both as a `whole` and in `slices`.
pub(crate) fn saved(whole: &Summary, mut slices: Slices) -> io::Result<String> {
    let grain = slices.finish();
    saved_from(whole, grain, |range| Ok(slices.summary(range, whole)))
}

/// `load` gives any range of the `whole` whose ends are multiples of `grain`.
pub(crate) fn saved_from(
    whole: &Summary,
    grain: Micros,
    load: impl Fn(Window) -> io::Result<Summary>,
) -> io::Result<String> {
    let extent = whole.bucket.covered.extent().unwrap_or(Window::new(0, 0));
    let mut archive = Archive {
        whole,
        extent,
        packer: Packer::default(),
        ranges: Vec::new(),
        periods: BTreeSet::new(),
        charted: Vec::new(),
    };
    archive.push(extent, Figures::of(whole, WHOLE, &[]))?;

    let grid = ranges::coarse_grid(extent, grain);
    let cells = grid.iter().map(|cell| load(*cell)).collect::<Result<Vec<_>, _>>()?;
    let (incidents, runs) = (ranges::incidents(&whole.bucket, grain), ranges::runs(grid.len()));
    // Whatever the room, the gravest incidents and a coarse grid come before the rest.
    let (gravest, lesser) = incidents.split_at(incidents.len().min(9));
    let (coarse, finer) = runs.split_at(runs.len().min(grid.len()));
    for (periods, runs) in
        [(gravest, coarse), (lesser, finer), (&ranges::fine_grid(extent, grain), &[])]
    {
        for period in periods {
            archive.add(*period, || load(*period))?;
        }
        for run in runs {
            archive.add(grid[run.start].hull(grid[run.end - 1]), || {
                let mut sum = cells[run.start].clone();
                cells[run.start + 1..run.end].iter().for_each(|cell| sum.merge(cell));
                Ok(sum)
            })?;
        }
    }
    Ok(html(&archive.finish()?))
}

impl Archive<'_> {
    fn add(
        &mut self,
        range: Window,
        summary: impl FnOnce() -> io::Result<Summary>,
    ) -> io::Result<()> {
        let period = self.extent.clip(range).filter(|it| !self.periods.contains(it));
        let Some(period) = period.filter(|_| self.packer.bytes() < MAX_BYTES) else {
            return Ok(());
        };
        let Summary { mut bucket, mut profile, .. } = summary()?;
        if bucket.covered.duration() == 0 {
            return Ok(());
        }
        // As in a report with `--since`, what is amiss anywhere in the sources counts.
        bucket.evidence.clone_from(&self.whole.bucket.evidence);
        profile.add_holds_open_at(&self.whole.profile, range.until);
        let summary = Summary {
            bucket,
            profile,
            by: self.whole.by,
            tag_keys: self.whole.tag_keys.clone(),
            warnings: self.whole.warnings.clone(),
            available: self.whole.available,
        };
        Ok(self.push(period, Figures::of(&summary, PART, &[]))?)
    }

    fn push(&mut self, period: Window, figures: Figures) -> serde_json::Result<()> {
        let new = figures.charted.iter().filter(|tag| !self.charted.contains(tag));
        let new: Vec<_> = new.take(SERIES - self.charted.len()).cloned().collect();
        self.charted.extend(new);
        let item = self.packer.pack(&serde_json::to_value(figures)?);
        self.periods.insert(period);
        self.ranges.push(StoredRange {
            since: seconds(period.since),
            until: seconds(period.until),
            figures: serde_json::from_str(&item)?,
        });
        Ok(())
    }

    fn finish(self) -> serde_json::Result<String> {
        let chart = serde_json::to_string(&Chart::of(&self.whole.bucket, &self.charted, COLUMNS))?;
        let (ranges, values) = (serde_json::to_string(&self.ranges)?, self.packer.finish());
        Ok(format!(r#"{{"chart":{chart},"ranges":{ranges},"values":{values}}}"#))
    }
}
