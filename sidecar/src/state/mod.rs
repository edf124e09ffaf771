//! What `holdtime run` keeps in `--state-dir`.
//!
//! A [`Checkpoint`] is written every few seconds, by a thread of its own: a disk that the logs keep
//! busy can take seconds to sync. Only then is the history added to, and are old logs deleted.
//! What has been [`Served`] is written before every answer to a scrape.
//!
//! | file | content |
//! |---|---|
//! | `checkpoint` | Written beside the old one, synced, and renamed over it |
//! | `served` | The highest value of each counter. It is not synced, so a power cut can lower one |
//! | `history/` | The Parquet files of the history |
//! | `reserve` | With retention: room that is given up for a checkpoint when the disk is full |
//! | `*.unusable` | A file that was damaged, or is from a later release |

mod checkpoint;
mod folder;
mod format;
mod format_1;

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use holdtime_core::time::{Micros, Window};
use holdtime_log::Expired;

pub(crate) use self::checkpoint::Checkpoint;
use self::checkpoint::{JournalFile, ServedFile};
use self::folder::Folder;
use self::format::{Unusable, decode};
use crate::error::Error;
use crate::history::{self, Reader, Slice, Store};
use crate::metrics::{Served, declared, label};
use crate::time;

const CHECKPOINT: &str = "checkpoint";
const KEPT_LOOKED_UP_EVERY: Duration = Duration::from_secs(60);
const SERVED: &str = "served";
/// The journal is merged after so many slices: those of about two minutes, most in two parts.
const MERGED_AFTER: usize = 24;
/// With this much history in memory, a checkpoint is due.
const JOURNAL_DUE_BYTES: usize = 2 << 20;
/// While nothing can be written, the oldest beyond this is dropped.
const JOURNAL_KEPT_BYTES: usize = 8 << 20;

pub(crate) struct State {
    disk: Arc<(Folder, Store)>,
    origin: Micros,
    keeps_reserve: bool,
    /// The files for the history's journal that are not known to be on disk.
    journal: Vec<JournalFile>,
    latest_number: u64,
    /// The slices that have been added since the journal was last merged.
    unmerged: usize,
    /// The time that the history has, and when that was looked up.
    kept: Option<(Option<Window>, Instant)>,
    writing: Option<Writing>,
    saved_at: Option<Instant>,
    is_failing: bool,
    /// The file `served` as it is on disk.
    served: Vec<u8>,
    /// Failures to load, save and delete, since the process began.
    errors: [u64; 3],
    deleted_bytes: u64,
}

struct Writing {
    taken_at: Instant,
    /// The number of the last journal file in it.
    through: u64,
    /// Gives the bytes that retention freed and the files that it could not delete.
    thread: JoinHandle<((u64, u64), io::Result<()>)>,
}

impl State {
    pub fn open(path: &Path, keeps_reserve: bool) -> Result<Self, Error> {
        let folder = Folder::open(path)?;
        let store =
            Store::open(path).map_err(|source| Error::StateDir { path: path.into(), source })?;
        Ok(Self {
            disk: Arc::new((folder, store)),
            origin: time::now(),
            keeps_reserve,
            journal: Vec::new(),
            latest_number: 0,
            unmerged: 0,
            kept: None,
            writing: None,
            saved_at: None,
            is_failing: false,
            served: Vec::new(),
            errors: [0; 3],
            deleted_bytes: 0,
        })
    }

    pub fn load(&mut self) -> Option<(Checkpoint, Served)> {
        let decoder = decode::<Checkpoint, format_1::Checkpoint>;
        let mut checkpoint = self.load_file(CHECKPOINT, decoder, "starting afresh")?;
        (self.origin, self.journal) = (checkpoint.origin, std::mem::take(&mut checkpoint.journal));
        self.latest_number = self.journal.last().map_or(0, |file| file.number);
        let decoder = decode::<ServedFile, format_1::Served>;
        let file = self.load_file(SERVED, decoder, "a counter may fall a little");
        let served = file.filter(|file| file.origin == self.origin).map(|file| file.served);
        Some((checkpoint, served.unwrap_or_default()))
    }

    fn load_file<T>(
        &mut self,
        name: &str,
        decode: fn(&[u8]) -> Result<T, Unusable>,
        cost: &str,
    ) -> Option<T> {
        self.disk.0.load(name, decode).unwrap_or_else(|cause| {
            tracing::warn!("the file \"{name}\" in --state-dir {cause}; {cost}");
            self.errors[0] += 1;
            None
        })
    }

    /// These go into the history with the next checkpoint.
    pub fn add_to_history(&mut self, settled: &[Slice]) {
        let file = self.journal_file(settled);
        self.journal.extend(file);
        self.unmerged += settled.len();
        while self.journal.len() > 1 && self.journal_bytes() > JOURNAL_KEPT_BYTES {
            self.journal.remove(0);
        }
    }

    /// All that has been added to the history.
    pub fn history(&mut self, proxy: Rc<str>) -> Reader {
        self.wait();
        let mut reader = Reader::new(&self.disk.0.path, proxy, false);
        self.journal.iter().for_each(|file| reader.add(file.number, file.parquet.clone()));
        reader
    }

    /// The time that the history has, as of a minute ago or less.
    pub fn kept(&mut self) -> Option<Window> {
        let is_fresh = |(kept, at): &(Option<_>, Instant)| {
            kept.is_some() && at.elapsed() < KEPT_LOOKED_UP_EVERY
        };
        if self.kept.as_ref().is_none_or(|it| !is_fresh(it)) && !self.is_writing() {
            self.kept = Some((self.history("".into()).available(), Instant::now()));
        }
        self.kept?.0
    }

    /// Begins to write a checkpoint, once any earlier one is written. `expired` goes if that works.
    ///
    /// `carried` is what the checkpoint's counters have and the history lacks, and becomes history
    /// only after a restart. Until then `unsettled` stands for it, and for the open holds.
    pub fn save(
        &mut self,
        checkpoint: Checkpoint,
        [carried, unsettled]: [&[Slice]; 2],
        expired: Expired,
    ) {
        self.wait();
        let (settled, through) = (self.journal.clone(), self.latest_number);
        let journal = settled.iter().cloned().chain(self.journal_file(carried)).collect();
        let checkpoint = format::encode(&Checkpoint { origin: self.origin, journal, ..checkpoint });
        let unsettled = history::encode(unsettled, through);
        let (disk, keeps_reserve) = (Arc::clone(&self.disk), self.keeps_reserve);
        let is_merge_due = self.unmerged >= MERGED_AFTER;
        self.unmerged *= usize::from(!is_merge_due);
        let write = move || {
            let (folder, store) = &*disk;
            if let Err(error) = checkpoint.and_then(|it| folder.replace_durably(CHECKPOINT, &it)) {
                return ((0, 0), Err(error));
            }
            let deleted = expired.delete();
            if keeps_reserve {
                folder.keep_reserve();
            }
            let added = settled.iter().try_for_each(|file| store.add(file.number, &file.parquet));
            (
                deleted,
                added
                    .and_then(|()| store.replace_unsettled(&unsettled?))
                    .and_then(|()| if is_merge_due { store.compact() } else { Ok(()) }),
            )
        };
        match std::thread::Builder::new().spawn(write) {
            Ok(thread) => {
                self.writing = Some(Writing { taken_at: Instant::now(), through, thread })
            }
            Err(error) => self.note_failure(&error),
        }
    }

    pub fn has_much_history_to_save(&self) -> bool {
        !self.is_failing && self.journal_bytes() > JOURNAL_DUE_BYTES
    }

    pub fn is_writing(&mut self) -> bool {
        if self.writing.as_ref().is_some_and(|writing| writing.thread.is_finished()) {
            self.wait();
        }
        self.writing.is_some()
    }

    pub fn wait(&mut self) {
        let Some(Writing { taken_at, through, thread }) = self.writing.take() else { return };
        let ((freed, failures), written) =
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.deleted_bytes += freed;
        self.errors[2] += failures;
        if let Err(error) = written {
            return self.note_failure(&error);
        }
        if std::mem::take(&mut self.is_failing) {
            tracing::info!("the state is being saved again");
        }
        self.saved_at = Some(taken_at);
        self.journal.retain(|file| file.number > through);
    }

    pub fn save_served(&mut self, served: &Served) {
        let saved = format::encode(&ServedFile { origin: self.origin, served }).and_then(|bytes| {
            if bytes != self.served {
                self.disk.0.replace(SERVED, &bytes)?;
            }
            Ok(bytes)
        });
        match saved {
            Ok(bytes) => self.served = bytes,
            Err(error) => self.note_failure(&error),
        }
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing
    }

    pub fn set_metrics(&self) {
        self.saved_at.inspect(|at| declared::CHECKPOINT_AGE.set(at.elapsed().as_secs_f64()));
        declared::DELETED.count(Vec::new(), self.deleted_bytes);
        for (operation, count) in ["load", "save", "delete"].into_iter().zip(self.errors) {
            declared::STATE_ERRORS.count(vec![label("operation", operation)], count);
        }
    }

    /// The clock keeps the numbers rising when there is no checkpoint to go on from.
    fn journal_file(&mut self, slices: &[Slice]) -> Option<JournalFile> {
        self.latest_number = (self.latest_number + 1).max(time::now() as u64);
        let encoded = (!slices.is_empty()).then(|| history::encode(slices, self.latest_number))?;
        let parquet = encoded.inspect_err(|error| self.note_failure(error)).ok()?;
        Some(JournalFile { number: self.latest_number, parquet })
    }

    fn journal_bytes(&self) -> usize {
        self.journal.iter().map(|file| file.parquet.len()).sum()
    }

    fn note_failure(&mut self, error: &io::Error) {
        self.errors[1] += 1;
        if !std::mem::replace(&mut self.is_failing, true) {
            tracing::error!(%error, "cannot save the state; carrying on");
        }
    }
}
