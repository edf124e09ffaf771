//! The folder `history` of `--state-dir`, whose files are only ever replaced whole.
//!
//! Each checkpoint adds a numbered file to the *journal*. Every so often those are merged into the
//! files of two [`Tier`]s, and deleted. Each file of a tier says how much of the journal it has, so
//! neither a crash in between nor a reader at that moment counts anything twice.
//!
//! One more file has what was not settled at the latest checkpoint, and is replaced by each.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use holdtime_core::time::{HOUR, Micros, SECOND, Window};

use super::format::{self, Footer};
use super::slice::{RESOLUTIONS, Slice, coarsen};
use crate::time::{self, timestamp};

const FOLDER: &str = "history";
const JOURNAL: &str = "journal";
const UNSETTLED: &str = "unsettled.parquet";
/// A longer window is answered from the coarse tier, but for its ends.
const MOST_FINE_HOURS: usize = 2;

/// In a file a row takes more bytes than this, and in memory far more. So a table that cannot fit is
/// not even made.
const SHORTEST_ROW: usize = 12;

struct Tier {
    folder: &'static str,
    /// Each file has one period of this length.
    length: Micros,
    kept_for: Micros,
    /// A file gives up resolution until it is no larger.
    most_bytes: usize,
    /// The least width of a slice, and the least step of a timeline.
    width: Micros,
    step: Micros,
}

/// It reaches over the same hour of yesterday.
const FINE: Tier = Tier {
    folder: "fine",
    length: HOUR / 6,
    kept_for: 26 * HOUR,
    most_bytes: 280_000,
    width: 0,
    step: 0,
};
const COARSE: Tier = Tier {
    folder: "hourly",
    length: HOUR,
    kept_for: 30 * 24 * HOUR,
    most_bytes: 200_000,
    width: HOUR,
    step: 6 * SECOND,
};

pub(crate) struct Store {
    path: PathBuf,
}

/// Reads a store, which a sidecar may be writing.
pub(crate) struct Reader {
    path: PathBuf,
    proxy: Rc<str>,
    /// Read first: a file that goes meanwhile is in the tiers by then.
    journal: Vec<(u64, Slice)>,
    /// A sentence for each file that could not be read.
    pub warnings: Vec<String>,
}

impl Store {
    pub fn exists(state_dir: &Path) -> bool {
        state_dir.join(FOLDER).join(JOURNAL).is_dir()
    }

    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let path = state_dir.join(FOLDER);
        for folder in [JOURNAL, FINE.folder, COARSE.folder] {
            DirBuilder::new().recursive(true).mode(0o700).create(path.join(folder))?;
        }
        Ok(Self { path })
    }

    /// Adding a file again does no harm. Each new one must have a higher number than all before.
    pub fn add(&self, number: u64, bytes: &[u8]) -> io::Result<()> {
        replace(&self.path.join(JOURNAL).join(format!("{number}.parquet")), bytes)
    }

    /// Its footer must have the number of the journal's latest file.
    pub fn replace_unsettled(&self, bytes: &[u8]) -> io::Result<()> {
        File::open(self.path.join(JOURNAL))?.sync_all()?;
        replace(&self.path.join(JOURNAL).join(UNSETTLED), bytes)
    }

    /// Merges the journal into the tiers, and deletes what is too old.
    pub fn compact(&self) -> io::Result<()> {
        let files = journal(&self.path);
        let Some(&(through, _)) = files.last() else { return Ok(()) };
        let mut reader = Reader::of(self.path.clone(), "".into());
        reader.read_journal(&files);
        for tier in [&FINE, &COARSE] {
            let starts = reader.journal.iter().map(|(_, it)| tier.start(it.bucket.period.since));
            for start in starts.collect::<BTreeSet<_>>() {
                let (slices, footer) = reader.period(tier, start, Window::ALL);
                let bytes = tier.encode(slices, Footer { through, ..footer })?;
                replace(&tier.path(&self.path, start), &bytes)?;
            }
            File::open(self.path.join(tier.folder))?.sync_all()?;
            // A log may be read long after it was written.
            let starts = tier.starts(&self.path);
            let latest = starts.last().map_or(0, |start| time::now().min(*start));
            for start in starts.range(..latest - tier.kept_for) {
                fs::remove_file(tier.path(&self.path, *start))?;
            }
        }
        reader.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        files.iter().try_for_each(|(_, path)| fs::remove_file(path))
    }
}

impl Reader {
    /// A sidecar that has its own view of the holds that are not settled leaves the stored one out.
    pub fn new(state_dir: &Path, proxy: Rc<str>, with_unsettled: bool) -> Self {
        let mut reader = Self::of(state_dir.join(FOLDER), proxy);
        let path = reader.path.join(JOURNAL).join(UNSETTLED);
        let (unsettled, footer) =
            if with_unsettled { reader.file(&path, Window::ALL) } else { Default::default() };
        let files = journal(&reader.path);
        reader.read_journal(&files);
        if files.last().is_none_or(|(latest, _)| *latest <= footer.through) {
            reader.journal.extend(unsettled.into_iter().map(|slice| (footer.through + 1, slice)));
        }
        reader
    }

    /// Adds a file that is on its way to the journal.
    pub fn add(&mut self, number: u64, bytes: Vec<u8>) {
        let (slices, _) = format::decode(bytes, &self.proxy, Window::ALL).unwrap_or_default();
        self.journal.retain(|(known, _)| *known != number);
        self.journal.extend(slices.into_iter().map(|slice| (number, slice)));
    }

    fn of(path: PathBuf, proxy: Rc<str>) -> Self {
        Self { path, proxy, journal: Vec::new(), warnings: Vec::new() }
    }

    fn read_journal(&mut self, files: &[(u64, PathBuf)]) {
        for (number, path) in files {
            let (slices, _) = self.file(path, Window::ALL);
            self.journal.extend(slices.into_iter().map(|slice| (*number, slice)));
        }
    }

    /// From the first moment that it covers to the last.
    pub fn available(&mut self) -> Option<Window> {
        let starts = COARSE.starts(&self.path);
        let ends = BTreeSet::from_iter(starts.first().into_iter().chain(starts.last()));
        let mut file = |start: &Micros| self.file(&COARSE.path(&self.path, *start), Window::ALL).0;
        let slices: Vec<Slice> = ends.into_iter().flat_map(&mut file).collect();
        let slices = slices.iter().chain(self.journal.iter().map(|(_, slice)| slice));
        slices.filter_map(|slice| slice.bucket.covered.extent()).reduce(Window::hull)
    }

    /// Gives slices that together have all of `window`, in order of their hours. It reads a little
    /// further, since a hold is kept with the slice that it ends in.
    pub fn read(&mut self, window: Window, mut visit: impl FnMut(Slice)) {
        let (asked, window) = (window, Window::new(window.since, window.until + FINE.length));
        let starts = |tier: &Tier| {
            let mut starts = tier.starts(&self.path);
            starts.extend(self.journal.iter().map(|(_, it)| tier.start(it.bucket.period.since)));
            starts
        };
        let (fine, mut hours) = (starts(&FINE), starts(&COARSE));
        // The hour of the oldest fine file may have lost its first ones.
        let oldest = FINE.starts(&self.path).first().copied().unwrap_or(Micros::MIN);
        let has_expired = fine.last().is_some_and(|latest| oldest <= latest - FINE.kept_for);
        let inside =
            |start: Micros, tier: &Tier| window.overlap(Window::new(start, start + tier.length));
        hours.retain(|hour| inside(*hour, &COARSE) > 0);
        let is_whole = |hour: &Micros| asked.overlap(Window::new(*hour, hour + HOUR)) == HOUR;
        let is_long = hours.iter().filter(|it| is_whole(it)).count() > MOST_FINE_HOURS;
        for hour in hours {
            if (is_long && is_whole(&hour)) || (has_expired && hour < oldest) {
                self.period(&COARSE, hour, window).0.into_iter().for_each(&mut visit);
                continue;
            }
            for start in fine.range(hour..hour + HOUR).filter(|start| inside(**start, &FINE) > 0) {
                self.period(&FINE, *start, window).0.into_iter().for_each(&mut visit);
            }
        }
    }

    /// One file of a tier, with what the journal has for it.
    fn period(&mut self, tier: &Tier, start: Micros, window: Window) -> (Vec<Slice>, Footer) {
        let (mut slices, footer) = self.file(&tier.path(&self.path, start), window);
        let newer = self.journal.iter().filter(|(number, _)| *number > footer.through);
        let is_inside =
            |period: Window| tier.start(period.since) == start && window.overlap(period) > 0;
        slices.extend(newer.map(|(_, it)| it).filter(|it| is_inside(it.bucket.period)).cloned());
        (slices, footer)
    }

    fn file(&mut self, path: &Path, window: Window) -> (Vec<Slice>, Footer) {
        let read = fs::read(path).and_then(|bytes| format::decode(bytes, &self.proxy, window));
        read.unwrap_or_else(|error| {
            let warning = format!("{} is left out of the history: {error}.", path.display());
            if error.kind() != ErrorKind::NotFound && !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
            Default::default()
        })
    }
}

impl Tier {
    const NAME: &str = "%Y-%m-%dT%H%MZ.parquet";

    fn start(&self, at: Micros) -> Micros {
        at.div_euclid(self.length) * self.length
    }

    fn path(&self, store: &Path, start: Micros) -> PathBuf {
        store.join(self.folder).join(timestamp(start).strftime(Self::NAME).to_string())
    }

    /// Of its files.
    fn starts(&self, store: &Path) -> BTreeSet<Micros> {
        let start = |name: &str| {
            let time = jiff::civil::DateTime::strptime(Self::NAME, name).ok()?;
            Some(jiff::tz::TimeZone::UTC.to_timestamp(time).ok()?.as_microsecond())
        };
        names(&store.join(self.folder)).filter_map(|name| start(&name)).collect()
    }

    /// At the finest resolution that fits, and none finer than the footer's.
    fn encode(&self, mut slices: Vec<Slice>, mut footer: Footer) -> io::Result<Vec<u8>> {
        loop {
            let to = RESOLUTIONS[footer.resolution.min(RESOLUTIONS.len() - 1)];
            slices = coarsen(slices, to.at_least(self.width, self.step));
            let rows: usize = slices.iter().map(|it| it.bucket.accounts.len()).sum();
            if rows * SHORTEST_ROW > self.most_bytes && footer.resolution + 1 < RESOLUTIONS.len() {
                footer.resolution += 1;
                continue;
            }
            let bytes = format::encode(&slices, footer.clone())?;
            let tags = slices.iter().map(|it| it.bucket.by_tag().len()).max().unwrap_or(0);
            if bytes.len() <= self.most_bytes {
                return Ok(bytes);
            } else if footer.resolution + 1 < RESOLUTIONS.len() {
                footer.resolution += 1;
            } else if tags > 10 {
                slices.iter_mut().for_each(|it| it.bucket.keep_heaviest(tags * 2 / 3, |_| false));
            } else {
                return Ok(bytes);
            }
        }
    }
}

/// Its files in order, each with its number.
fn journal(store: &Path) -> Vec<(u64, PathBuf)> {
    let folder = store.join(JOURNAL);
    let numbered =
        |name: String| Some((name.strip_suffix(".parquet")?.parse().ok()?, folder.join(name)));
    let mut files: Vec<_> = names(&folder).filter_map(numbered).collect();
    files.sort();
    files
}

fn names(folder: &Path) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// What a crash leaves of it is written over by the next file of that folder.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let new = path.with_file_name("new");
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&new)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(new, path)
}
