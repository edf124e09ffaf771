//! Reads finished logs, of any number of proxies, into the stream of holds.

mod capture;
mod live;
mod proxy;
mod record;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::time::Duration;

use holdtime_core::dialect::Side;
use holdtime_core::hold::Batch;
use holdtime_core::parse;
use holdtime_core::settings::{PoolSize, ProxySettings};
use holdtime_core::sql::DEFAULT_TAG_KEY;
use holdtime_core::time::{Micros, Window};
use holdtime_log::{Item, Logs, Progress, ProxyLogs, Record, Series};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use self::capture::{Readings, is_capture};
pub(crate) use self::proxy::Proxy;
pub(crate) use self::record::side;
use crate::error::Error;
use crate::settings;
use crate::time::{self, Moment};

/// Shorter input shows no progress bar.
const PROGRESS_AFTER: Duration = Duration::from_millis(500);
/// So many batches at the start of a log are searched for a `conn_tag`.
const BATCHES_SEARCHED: usize = 40;

/// How the sources are read.
#[derive(Clone, Default)]
pub(crate) struct Options {
    /// With none, a proxy has those that are saved beside its logs, or else the defaults.
    pub settings: Option<ProxySettings>,
    pub pool_sizes: Vec<PoolSize>,
    pub parse: parse::Options,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

/// One of a proxy's sources, which is read to its end a little at a time.
pub(crate) trait Source {
    /// The time of its first record, and then the time that it has been read up to.
    fn read_to(&self) -> Micros;

    fn bytes_read(&self) -> u64;

    /// Hands some more to the proxy, and says whether any is left.
    fn read(&mut self, proxy: &mut Proxy) -> bool;
}

impl Source for Series {
    fn read_to(&self) -> Micros {
        Series::read_to(self)
    }

    fn bytes_read(&self) -> u64 {
        Series::bytes_read(self)
    }

    fn read(&mut self, proxy: &mut Proxy) -> bool {
        let log = self.log();
        Series::read(self, |item| proxy.take(log, item)) != Progress::End
    }
}

pub(crate) struct Input {
    /// What `--since` and `--until` come to.
    pub window: Window,
    /// What was left out while finding the sources, and why.
    pub skipped: Vec<String>,
    /// Each with its sources that have more.
    proxies: Vec<(Proxy, Vec<Box<dyn Source>>)>,
    total_bytes: Option<u64>,
    /// The hostgroups that `--pool-size` names, and no hold has been in so far.
    unused: BTreeSet<u32>,
}

impl Options {
    /// The settings of the proxy whose logs are in this folder. What is wrong with those that are
    /// saved there goes to `warnings`.
    pub fn settings_for(
        &self,
        folder: Option<&std::path::Path>,
        warnings: &mut Vec<String>,
    ) -> ProxySettings {
        let beside = || {
            let (path, read) = folder.and_then(|it| settings::beside(it, is_capture(it)))?;
            read.map_err(|cause| {
                warnings.push(format!("The settings in {} are not used: {cause}.", path.display()))
            })
            .ok()
        };
        self.settings.clone().or_else(beside).unwrap_or_default().with_pool_sizes(&self.pool_sizes)
    }
}

impl Input {
    pub fn open(paths: &[PathBuf], options: &Options) -> Result<Self, Error> {
        if paths.iter().any(|path| path.as_os_str() == "-") && io::stdin().is_terminal() {
            return Err(Error::Usage("standard input is a terminal; pipe a log into it".into()));
        }
        // A capture may have snapshots alone.
        let has_no_log = |path: &PathBuf| {
            is_capture(path)
                && holdtime_log::open(std::slice::from_ref(path))
                    .is_err_and(|it| it.wants_logs_on())
        };
        let (sampled, paths): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(has_no_log);
        let paths = &paths[..];
        let mut logs = match paths {
            [] => Logs { proxies: Vec::new(), total_bytes: Some(0), skipped: Vec::new() },
            _ => holdtime_log::open(paths)?,
        };
        let without_logs = |folder: PathBuf| ProxyLogs {
            name: folder.display().to_string(),
            folder: Some(folder),
            series: Vec::new(),
        };
        logs.proxies.extend(sampled.into_iter().map(without_logs));
        // Otherwise the statements before the first `conn_tag` would get their framework's tags.
        let can_look_ahead = options.parse.tag_keys.is_none() && logs.total_bytes.is_some();
        let mut input = Self::of_logs(logs, options)?;
        if can_look_ahead && holdtime_log::open(paths).is_ok_and(has_conn_tag) {
            for (proxy, _) in &mut input.proxies {
                [Side::MySql, Side::Postgres]
                    .into_iter()
                    .for_each(|side| proxy.parser(side).stop_natural_keys());
            }
        }
        Ok(input)
    }

    /// One proxy's files that are in memory or already open, each with its name.
    pub fn of_streams<'a>(
        files: impl IntoIterator<Item = (&'a str, impl Read + Send + 'static)>,
        options: &Options,
    ) -> Result<Self, Error> {
        Self::of_logs(holdtime_log::open_streams(files)?, options)
    }

    fn of_logs(logs: Logs, options: &Options) -> Result<Self, Error> {
        let all = || logs.proxies.iter().flat_map(|proxy| &proxy.series);
        let start = all()
            .filter(|series| !series.is_audit())
            .chain(all().filter(|_| logs.total_bytes.is_none()));
        let pool_sizes = options.settings.is_none().then(|| options.pool_sizes.clone());
        let open = |logs: &ProxyLogs| {
            let folder = logs.folder.as_deref().filter(|folder| is_capture(folder));
            let readings =
                folder.map(|folder| Readings::open(folder, pool_sizes.clone())).transpose()?;
            Ok(readings.filter(|readings| !readings.is_empty()))
        };
        let readings = logs.proxies.iter().map(open).collect::<Result<Vec<_>, Error>>()?;
        let captured = readings.iter().flatten().map(Source::read_to);
        let Some(start) = start.map(Series::first_time).chain(captured).min() else {
            return Err(Error::no_statements());
        };
        let window = time::window(options.since, options.until, start).map_err(Error::Usage)?;
        let mut skipped: Vec<_> = logs.skipped.iter().map(ToString::to_string).collect();
        let mut proxies = Vec::new();
        for (logs, readings) in logs.proxies.into_iter().zip(readings) {
            let settings = options.settings_for(logs.folder.as_deref(), &mut skipped);
            let mut proxy = Proxy::new(&logs.name, &settings, &options.parse, window);
            logs.series
                .iter()
                .filter(|it| it.is_audit())
                .for_each(|it| proxy.expect_audit(side(it.side())));
            let series = logs.series.into_iter().map(|it| Box::new(it) as Box<dyn Source>);
            proxies.push((proxy, series.chain(readings.map(|it| Box::new(it) as _)).collect()));
        }
        let unused = options.pool_sizes.iter().filter_map(|size| size.hostgroup).collect();
        Ok(Self { window, skipped, proxies, total_bytes: logs.total_bytes, unused })
    }

    /// Reads everything, always from the source that is furthest behind.
    pub fn read(&mut self, mut take: impl FnMut(&Batch) -> io::Result<()>) -> Result<(), Error> {
        let progress = progress_bar(self.total_bytes);
        let (mut has_any, mut finished_bytes) = (false, 0);
        let behind =
            |sources: &[Box<dyn Source>]| sources.iter().map(|it| it.read_to()).zip(0..).min();
        while let Some(((_, index), (proxy, sources))) = self
            .proxies
            .iter_mut()
            .filter_map(|it| Some((behind(&it.1)?, it)))
            .min_by_key(|(first, _)| *first)
        {
            if !sources[index].read(proxy) {
                finished_bytes += sources.remove(index).bytes_read();
            }
            let batches: Box<dyn Iterator<Item = Batch>> = match behind(sources) {
                Some((read_to, _)) => Box::new(proxy.settle(read_to).into_iter()),
                None => Box::new(proxy.finish()),
            };
            for batch in batches {
                has_any |= batch.evidence.counts.events
                    + batch.evidence.counts.snapshots
                    + batch.evidence.counts.samples
                    > 0;
                self.unused
                    .retain(|id| batch.segments.iter().all(|it| it.pool.hostgroup.id != Some(*id)));
                take(&batch).map_err(Error::Write)?;
            }
            if !progress.is_hidden() && progress.elapsed() > PROGRESS_AFTER {
                let sources = self.proxies.iter().flat_map(|(_, sources)| sources);
                progress
                    .set_position(finished_bytes + sources.map(|it| it.bytes_read()).sum::<u64>());
            }
        }
        progress.finish_and_clear();
        self.skipped.extend(self.unused.iter().map(|id| {
            format!("A pool size is given for hostgroup {id}, which is not in the log.")
        }));
        if has_any { Ok(()) } else { Err(Error::no_statements()) }
    }
}

fn has_conn_tag(logs: Logs) -> bool {
    let key = memchr::memmem::Finder::new(DEFAULT_TAG_KEY);
    let mut series =
        logs.proxies.into_iter().flat_map(|proxy| proxy.series).filter(|it| !it.is_audit());
    series.any(|mut series| {
        let mut is_found = false;
        for _ in 0..BATCHES_SEARCHED {
            let progress = series.read(|item| {
                is_found |= matches!(item, Item::Record { record: Record::Statement(it), .. } if key.find(&it.text).is_some());
            });
            if is_found || progress == Progress::End {
                break;
            }
        }
        is_found
    })
}

/// On standard error, if that is a terminal.
fn progress_bar(total_bytes: Option<u64>) -> ProgressBar {
    let template = match total_bytes {
        Some(_) => "reading {bar:40} {bytes} of {total_bytes}, {eta} left",
        None => "reading: {bytes}, {bytes_per_sec}",
    };
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    ProgressBar::with_draw_target(total_bytes, ProgressDrawTarget::stderr()).with_style(style)
}
