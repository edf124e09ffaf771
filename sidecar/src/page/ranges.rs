//! Which ranges a saved page has figures for.

use std::cmp::Reverse;
use std::iter::successors;

use holdtime_core::bucket::Bucket;
use holdtime_core::time::{HOUR, MILLISECOND, Micros, SECOND, Window};

use super::full::full_times;

/// The grid has at most so many cells, and every run of them is a range.
const GRID_CELLS: usize = 21;
/// Each cell of a finer grid is a range too.
const FINE_CELLS: usize = 75;
/// So many of the longest full periods are, and of the heaviest lock chains.
const INCIDENTS: usize = 20;

/// Lengths of time that people round to, each a multiple of the one before.
pub(super) fn round_widths() -> impl Iterator<Item = Micros> {
    let short = [100, 500].map(|it| it * MILLISECOND);
    let middle = [1, 5, 10, 30, 60, 300, 600, 1800].map(|it| it * SECOND);
    let hours = [1, 3, 6, 12].map(|it| it * HOUR);
    let days = successors(Some(24 * HOUR), |width| width.checked_mul(2));
    short.into_iter().chain(middle).chain(hours).chain(days)
}

/// The periods of one width that begin at multiples of it, and together have all of `extent`.
pub(super) fn cells(extent: Window, width: Micros) -> impl Iterator<Item = Window> {
    let numbers = extent.since.div_euclid(width)..=(extent.until - 1).div_euclid(width);
    numbers.map(move |number| Window::new(number * width, (number + 1) * width))
}

/// The finest grid of at most so many cells that are whole multiples of `grain`.
fn grid(extent: Window, grain: Micros, most: usize) -> Vec<Window> {
    let mut widths = round_widths().flat_map(|it| [1, 2, 3].map(|times| it.saturating_mul(times)));
    let mut widths: Vec<_> = widths.by_ref().take_while(|it| *it < Micros::MAX / 4).collect();
    widths.sort_unstable();
    let fits = |width: &Micros| width % grain == 0 && cells(extent, *width).nth(most).is_none();
    widths.into_iter().find(fits).map_or_else(Vec::new, |width| cells(extent, width).collect())
}

pub(super) fn coarse_grid(extent: Window, grain: Micros) -> Vec<Window> {
    grid(extent, grain, GRID_CELLS)
}

pub(super) fn fine_grid(extent: Window, grain: Micros) -> Vec<Window> {
    grid(extent, grain, FINE_CELLS)
}

/// Every run of so many cells. Those between far-spaced edges come first, so that the runs which
/// fit into a page are spread evenly.
pub(super) fn runs(cells: usize) -> Vec<std::ops::Range<usize>> {
    let mut runs: Vec<_> =
        (0..cells).flat_map(|first| (first + 1..=cells).map(move |end| first..end)).collect();
    let roundness = |edge: usize| if edge == cells { u32::MAX } else { edge.trailing_zeros() };
    runs.sort_by_key(|run| (Reverse(roundness(run.start).min(roundness(run.end))), run.len()));
    runs
}

/// The periods that a reader will click on, the gravest first, rounded out to `grain`.
pub(super) fn incidents(bucket: &Bucket, grain: Micros) -> Vec<Window> {
    let heaviest = |mut periods: Vec<(Micros, Window)>| {
        periods.sort_by_key(|(weight, period)| (Reverse(*weight), *period));
        periods.into_iter().take(INCIDENTS).enumerate()
    };
    let waits = bucket.full_periods().into_iter().map(|it| (it.full, it.period)).collect();
    let chains =
        bucket.chains.values().map(|chain| (chain.blocked, chain.locked.hull(chain.period)));
    let full = full_times(bucket);
    let full = full.values().flat_map(|times| times.iter()).map(|it| (it.length(), it)).collect();
    let mut ranked: Vec<_> =
        [waits, chains.collect(), full].into_iter().flat_map(heaviest).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().filter_map(|(_, (_, it))| cells(it, grain).reduce(Window::hull)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_has_round_cells_that_are_made_of_whole_slices() {
        let since = 1_798_168_221 * SECOND + 300 * MILLISECOND;
        for (length, grain, width) in
            [(20 * SECOND, 100 * MILLISECOND, SECOND), (HOUR, 30 * SECOND, 180 * SECOND)]
        {
            let extent = Window::new(since, since + length);
            let grid = coarse_grid(extent, grain);
            assert_eq!((grid.len(), grid[0].length()), (21, width));
            assert!(grid[0].contains(extent.since) && grid[20].contains(extent.until));
        }
    }

    #[test]
    fn the_first_runs_are_spread_over_the_whole() {
        assert_eq!(runs(8)[..6], [0..8, 0..4, 4..8, 0..2, 2..4, 4..6]);
        assert_eq!(runs(21).len(), 21 * 22 / 2);
    }
}
