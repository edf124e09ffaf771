//! What a sidecar keeps of the past, and how the other commands read it, of one sidecar or many.
//!
//! | module | has |
//! |---|---|
//! | `slice` | the sums and the profile of a short period, at a resolution |
//! | `format`, `table` | slices as a Parquet file, which is also what a sidecar answers with |
//! | `store` | the files of a state folder |
//! | `chains` | the lock chains that cross proxies |
//!
//! | age | slices | connections of the 30 heaviest tags | at most |
//! |---|---|---|---|
//! | up to 26 hours | 10 s | to 0.1 s | 280 kB for ten minutes |
//! | up to 30 days | an hour | to 6.4 s | 200 kB an hour |
//!
//! A file that would be too large gets longer slices and steps. Each tag's sums stay exact, and the
//! lighter tags' percentiles are rounded, by up to 37%. Where a window cuts a slice, a tag's hold
//! time is cut by its connections over time, and its states and counts in the same proportion.

mod chains;
mod format;
mod slice;
mod store;
mod table;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use holdtime_core::bucket::MAX_TAGS;
use holdtime_core::time::Window;

use self::format::Footer;
pub(crate) use self::slice::{RESOLUTIONS, Slice, coarsen};
pub(crate) use self::store::{Reader, Store};
use crate::error::Error;
use crate::remote::{self, HISTORY_ROUTE, Sidecar};
use crate::summary::Summary;
use crate::time::{self, Moment};
use crate::token::Token;

/// A month of a thousand tags takes a sidecar some seconds.
const PATIENCE: Duration = Duration::from_secs(30);
/// So many tags of an answer have their timelines.
const TIMELINES_SENT: usize = 100;

/// State folders and sidecars.
pub(crate) struct Sources {
    folders: Vec<Reader>,
    sidecars: Vec<Sidecar>,
}

/// Whether it is a state folder or a sidecar's address, and so no log.
pub(crate) fn is_source(path: &Path) -> bool {
    Store::exists(path) || remote::url(path).is_some()
}

/// A file for the journal, which has those up to the number `through`.
pub(crate) fn encode(slices: &[Slice], through: u64) -> io::Result<Vec<u8>> {
    format::encode(slices, Footer { through, ..Footer::default() })
}

/// A sidecar's answer.
pub(crate) fn answer(mut sum: Slice, available: Option<Window>) -> io::Result<Vec<u8>> {
    sum.bucket.keep_detail(TIMELINES_SENT, 1);
    format::encode(&[sum], Footer { available, ..Footer::default() })
}

impl Sources {
    /// One that is given twice counts once.
    pub fn open(paths: &[PathBuf], token: Option<&Token>) -> Result<Self, Error> {
        let (mut urls, mut folders, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for path in paths {
            if let Some(url) = remote::url(path) {
                urls.push(url);
            } else if !Store::exists(path) {
                let path = path.display();
                return Err(Error::Usage(format!(
                    "{path} is no state folder. Logs cannot be read together with history"
                )));
            } else if seen.insert(path.canonicalize().map_err(Error::reading(path))?) {
                folders.push(Reader::new(path, path.to_string_lossy().into(), true));
            }
        }
        Ok(Self { folders, sidecars: remote::sidecars(&urls, token, PATIENCE)? })
    }

    /// `+8s` counts from the first moment that any of them has.
    pub fn window(
        &mut self,
        since: Option<Moment>,
        until: Option<Moment>,
    ) -> Result<Window, Error> {
        let is_relative =
            [since, until].iter().any(|it| matches!(it, Some(Moment::AfterLogStart(_))));
        let available = if is_relative { self.summary(Window::new(0, 0))?.available } else { None };
        time::window(since, until, available.map_or(time::now(), |it| it.since))
            .map_err(Error::Usage)
    }

    /// A sidecar that does not answer has a warning. It fails only if no source answers.
    pub fn summary(&mut self, window: Window) -> Result<Summary, Error> {
        let (mut sum, mut warnings, mut available) = (Slice::new(window), Vec::new(), Vec::new());
        let mut add = |slice: Slice| {
            sum.add_part(&slice);
            sum.bucket.bound_tags(MAX_TAGS, |_| false);
        };
        for folder in &mut self.folders {
            folder.read(window, &mut add);
            available.extend(folder.available());
            warnings.extend(folder.warnings.iter().cloned());
        }
        let route = format!("{HISTORY_ROUTE}?since={}&until={}", window.since, window.until);
        let answers = remote::ask_all(&self.sidecars, |sidecar| sidecar.get(&route));
        let mut failures = Vec::new();
        for (sidecar, answer) in self.sidecars.iter().zip(answers) {
            let decode = |bytes| format::decode(bytes, &sidecar.name().into(), window);
            match answer.and_then(|bytes| decode(bytes).map_err(|_| sidecar.is_no_sidecar())) {
                Ok((slices, footer)) => {
                    slices.into_iter().for_each(&mut add);
                    available.extend(footer.available);
                }
                Err(error) => failures.push(error),
            }
        }
        if self.folders.is_empty() && failures.len() == self.sidecars.len() {
            return Err(Error::Usage(remote::explain(failures).join("\n")));
        }
        sum.bucket.evidence.counts.unread_sources += (failures.len() + warnings.len()) as u64;
        warnings.extend(
            remote::explain(failures).iter().map(|it| format!("A proxy is left out: {it}.")),
        );
        chains::join(&mut sum);
        sum.bucket.keep_heaviest(MAX_TAGS, |_| false);
        let available = available.into_iter().reduce(Window::hull);
        Ok(Summary { warnings, available, ..Summary::new(sum.bucket, sum.profile) })
    }
}
