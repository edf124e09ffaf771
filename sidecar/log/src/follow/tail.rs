//! Reads one log, from part to part, and reports what it could not read.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::catalog::Entry;
use super::parts::{Part, Parts};
use super::places::{FilePlace, LogPlace, PartId};
use super::reader::{Reader, has_moved};
use crate::decode::Decoder;
use crate::item::{Item, Loss, Progress};
use crate::record::{Log, Side};
use crate::time::{LastTimes, Micros, SECOND};

/// Where the end of a part was not seen, a longer pause before the next is taken as lost records.
const SUSPECT_PAUSE: Micros = 5 * SECOND;
/// The last NUL bytes of a run may be the low bytes of a binary record's length.
const LENGTH_NULS: u64 = 3;
/// An error in reading may pass, and is tried again for this long.
const READ_PATIENCE: Micros = 30 * SECOND;
const UNSAVED_KEPT: usize = 16;

/// The fields are those of a [`LogPlace`].
pub(super) struct Tail {
    pub base: String,
    pub log: Log,
    pub parts: Parts,
    place: Option<Place>,
    pub written_at: Option<Micros>,
    pub times: LastTimes,
    live: Live,
}

/// A [`FilePlace`] in use.
struct Place {
    id: PartId,
    name: Arc<str>,
    decoder: Decoder,
    is_whole: bool,
    known_size: u64,
    seen_to_end: bool,
    is_orphaned: bool,
    is_finished: bool,
}

/// What does not outlast the process.
#[derive(Default)]
struct Live {
    reader: Option<Reader>,
    /// A file that turned out not to be as it was listed. Nothing goes on before a new listing.
    doubted: Option<PathBuf>,
    /// The file went while it was open.
    has_lost_file: bool,
    /// Of the file that the proxy writes to, which keeps it when it is renamed.
    original_inode: Option<u64>,
    has_lost_original: bool,
    has_new_bytes: bool,
    /// It comes from a checkpoint, and has had no listing yet.
    is_resumed: bool,
    failing_since: Option<Micros>,
    /// The parts that have been read from since the latest checkpoint.
    unsaved: BTreeSet<PartId>,
    /// When it was last at its end.
    drained_at: Option<Micros>,
    /// What has been added to finished files, and not yet reported.
    added_late: Vec<(PathBuf, Range<u64>)>,
    now: Micros,
}

impl Tail {
    pub fn new(base: String, log: Log) -> Self {
        let (parts, times, live) = Default::default();
        Self { base, log, parts, place: None, written_at: None, times, live }
    }

    pub fn resume(LogPlace { base, log, done, file, written_at, read_to }: LogPlace) -> Self {
        let parts = Parts::resume(done, file.as_ref().map(|file| file.part));
        let place = file.map(|file| Place {
            id: file.part,
            name: file.name.into(),
            decoder: Decoder::resume(file.bookmark),
            is_whole: file.is_whole,
            known_size: file.known_size,
            seen_to_end: file.seen_to_end,
            is_orphaned: file.is_orphaned,
            is_finished: file.is_finished,
        });
        let (times, live) = (LastTimes::new(read_to), Live { is_resumed: true, ..Live::default() });
        Self { base, log, parts, place, written_at, times, live }
    }

    /// Its place, which it takes to be saved.
    pub fn save(&mut self) -> LogPlace {
        let is_needed = self.place.as_ref().is_some_and(|place| !place.is_finished);
        self.live.unsaved =
            self.parts.current().filter(|_| is_needed).map(|part| part.id).into_iter().collect();
        let file = self.place.as_ref().map(|place| FilePlace {
            part: place.id,
            name: place.name.to_string(),
            bookmark: place.decoder.bookmark(),
            is_whole: place.is_whole,
            known_size: place.known_size,
            seen_to_end: place.seen_to_end,
            is_orphaned: place.is_orphaned,
            is_finished: place.is_finished,
        });
        LogPlace {
            base: self.base.clone(),
            log: self.log,
            done: self.parts.done.iter().map(|(id, length)| (*id, *length)).collect(),
            file,
            written_at: self.written_at,
            read_to: self.times.last(),
        }
    }

    /// Hands out a batch, or what there is for now.
    pub fn read(&mut self, now: Micros, visit: &mut impl FnMut(Item<'_>)) -> Progress {
        self.live.now = now;
        // As when an old proxy and a new one write side by side.
        for (path, Range { start: offset, end }) in self.live.added_late.drain(..) {
            let file = &path.to_string_lossy().into();
            visit(Item::Missing { cause: Loss::Gone, file, offset, bytes: Some(end - offset) });
        }
        let has_more = match self.place.as_mut().filter(|place| !place.is_finished) {
            None => self.begin_next(visit).is_some(),
            Some(place) => match place.decoder.read(&place.name, &mut self.times, visit) {
                Progress::More => true,
                Progress::Starved => self.fill(visit).is_some(),
                Progress::End => {
                    let length = place.decoder.received();
                    self.parts.finish(place.id, place.is_whole.then_some(length));
                    (place.is_finished, self.live.reader) = (true, None);
                    true
                }
            },
        };
        if has_more { Progress::More } else { Progress::Starved }
    }

    /// Takes in a listing of the files with its base name, each with whether it has this log.
    pub fn update(&mut self, entries: &[(&Entry, bool)]) {
        if let Some(place) =
            self.place.as_mut().filter(|_| std::mem::take(&mut self.live.is_resumed))
        {
            place.id = self.parts.identify_anew(entries, place.known_size).unwrap_or(place.id);
        }
        self.live.added_late.extend(self.parts.update(entries));
        self.live.doubted = None;
        let has_lost_file = std::mem::take(&mut self.live.has_lost_file);
        let Some(place) = &mut self.place else { return };
        if std::mem::take(&mut self.live.has_lost_original) && !self.parts.has_moved_on() {
            tracing::error!(
                file = &*place.name,
                "deleted, and the proxy may still be writing to it; PROXYSQL FLUSH LOGS starts a new one"
            );
            place.is_orphaned = true;
        }
        match self.parts.current() {
            Some(part) => {
                place.known_size = place.known_size.max(plain_size(part));
                place.is_orphaned &= !part.entry.is_original();
                // A young file may not have shown its side when it was first seen.
                if part.first.is_side_shown {
                    self.log = part.first.log;
                }
            }
            None if has_lost_file => {
                place.seen_to_end = place.known_size <= place.decoder.received();
            }
            None => {}
        }
    }

    /// Passes over all but the last `bytes` of what has been written so far.
    pub fn skip_to_last(&mut self, bytes: u64) {
        let (offset, side) = (self.parts.keep_last(bytes), self.log.side);
        self.place =
            self.parts.advance().map(|(part, _)| Place::in_part(part, offset, side, offset == 0));
    }

    pub fn has_lost_saved_place(&self) -> bool {
        self.live.unsaved.iter().any(|id| !self.parts.is_listed(id))
    }

    pub fn doubted(&self) -> Option<&PathBuf> {
        self.live.doubted.as_ref()
    }

    /// Whether the proxy, if it writes at all, writes where this cannot see it.
    pub fn is_blind(&self) -> bool {
        match self.place.as_ref().is_some_and(|place| place.is_orphaned) {
            true => !self.parts.has_moved_on(),
            false => self.live.reader.is_none() && !self.parts.has_files(),
        }
    }

    /// Whether a log that gives no more records is known to be silent.
    pub fn is_watched(&self) -> bool {
        !self.is_blind() && self.live.doubted.is_none() && self.live.failing_since.is_none()
    }

    pub fn unread_bytes(&self) -> u64 {
        let reader = self.live.reader.as_ref().filter(|reader| reader.can_grow());
        let size = reader.and_then(|reader| reader.status().ok()).map(|status| status.stamp.size);
        let unfinished = self.place.as_ref().filter(|place| !place.is_finished);
        let here = unfinished.map_or(0, |place| {
            size.unwrap_or(place.known_size).saturating_sub(place.decoder.received())
        });
        here + self.parts.waiting_bytes()
    }

    /// `None` if there is no next part for now.
    fn begin_next(&mut self, visit: &mut impl FnMut(Item<'_>)) -> Option<()> {
        let (next, skips_files) = self.parts.advance()?;
        let Some(before) = self.place.take() else {
            self.place = Some(Place::in_part(next, 0, self.log.side, true));
            return Some(());
        };
        // After a truncation the proxy writes on at its old offset, behind a hole of that size.
        let hole = if next.id.number == before.id.number { next.first.leading_nuls } else { 0 };
        let offset = before.decoder.received();
        let unread = match before.seen_to_end {
            _ if hole > offset + LENGTH_NULS => hole - offset,
            true => 0,
            false => before.known_size.saturating_sub(offset),
        };
        let may_be_lost = before.is_orphaned || (!before.seen_to_end && hole == 0);
        // An audit log has long pauses of its own.
        let last = self.times.last().filter(|_| !self.log.is_audit);
        let has_pause = last.is_some_and(|last| next.first.time - last > SUSPECT_PAUSE);
        let file = &before.name;
        if skips_files || unread > 0 {
            let bytes = (!skips_files).then_some(unread);
            visit(Item::Missing { cause: Loss::Gone, file, offset, bytes });
        } else if may_be_lost && has_pause {
            visit(Item::Missing { cause: Loss::Unseen, file, offset, bytes: None });
        }
        let offset = hole.saturating_sub(LENGTH_NULS);
        self.place = Some(Place::in_part(next, offset, self.log.side, true));
        Some(())
    }

    /// Opens the file that has the place's part. If that is gone, the part ends once another follows.
    fn open(&mut self) -> Option<()> {
        let place = self.place.as_mut().filter(|_| self.live.doubted.is_none())?;
        let Some(Part { entry, .. }) = self.parts.current() else {
            return self.parts.has_next().then(|| {
                place.is_whole = false;
                place.decoder.end();
            });
        };
        place.name = entry.path.to_string_lossy().into();
        self.live.reader = Reader::open(entry, place.decoder.received()).ok();
        if entry.is_original() {
            self.live.original_inode = Some(entry.stamp.inode);
        }
        // The next listing reports an error that lasts.
        self.live.doubted = self.live.reader.is_none().then(|| entry.path.clone());
        Some(())
    }

    /// Gives the decoder more bytes, or its end. `None` if there is neither for now.
    fn fill(&mut self, visit: &mut impl FnMut(Item<'_>)) -> Option<()> {
        let (live, place) = (&mut self.live, self.place.as_mut()?);
        let Some(reader) = &mut live.reader else { return self.open() };
        let at_end = match place.decoder.fill(reader) {
            Ok(0) => reader.status(),
            Ok(_) => {
                live.note_bytes(place.id);
                return Some(());
            }
            Err(error) => Err(error),
        };
        let status = match at_end {
            Ok(status) => status,
            Err(error) if has_moved(&error) => {
                tracing::info!(file = &*place.name, "truncated");
                live.original_inode = None;
                return live.let_go();
            }
            Err(_)
                if reader.can_grow()
                    && live.now - *live.failing_since.get_or_insert(live.now) < READ_PATIENCE =>
            {
                return None;
            }
            Err(error) => {
                live.failing_since = None;
                tracing::error!(file = &*place.name, %error, "cannot read");
                let (file, offset) = (&place.name, place.decoder.received());
                let bytes = place.known_size.checked_sub(offset).filter(|&bytes| bytes > 0);
                visit(Item::Missing { cause: Loss::CutShort, file, offset, bytes });
                place.decoder.end();
                (place.is_whole, place.seen_to_end) = (false, true);
                return Some(());
            }
        };
        live.failing_since = None;
        if std::mem::take(&mut live.has_new_bytes) || self.written_at.is_none() {
            // The file's time may be from another machine's clock.
            let earliest = live.drained_at.unwrap_or(Micros::MIN);
            self.written_at = Some(status.stamp.modified.max(earliest).min(live.now));
        }
        live.has_lost_original =
            status.is_deleted && live.original_inode == Some(status.stamp.inode);
        // Another file may have the part now, and more of it.
        if status.is_deleted
            || self.parts.current().is_some_and(|part| part.entry.path != reader.path)
        {
            return live.let_go();
        }
        // The proxy closes a file before it starts the next, and that was listed before this read.
        if !reader.can_grow() || self.parts.has_next() {
            place.seen_to_end = true;
            place.decoder.end();
            return Some(());
        }
        live.drained_at = Some(live.now);
        // A copy lacks what was written between the copying and the truncation.
        let is_original = self.parts.current().is_some_and(|part| part.entry.is_original());
        if is_original && status.stamp.size < place.decoder.received() {
            tracing::warn!(file = &*place.name, "its end was cut off; reading on from there");
            place.decoder = Decoder::at(status.stamp.size, self.log.side);
            place.known_size = status.stamp.size;
            reader.seek(status.stamp.size);
        }
        None
    }
}

impl Place {
    fn in_part(part: &Part, offset: u64, side: Side, is_whole: bool) -> Self {
        let name = part.entry.path.to_string_lossy();
        tracing::info!(file = &*name, offset, "reading");
        Self {
            id: part.id,
            name: name.into(),
            decoder: Decoder::at(offset, side),
            is_whole,
            known_size: plain_size(part),
            seen_to_end: false,
            is_orphaned: false,
            is_finished: false,
        }
    }
}

fn plain_size(part: &Part) -> u64 {
    if part.entry.is_compressed { 0 } else { part.entry.stamp.size }
}

impl Live {
    fn note_bytes(&mut self, part: PartId) {
        (self.has_new_bytes, self.failing_since) = (true, None);
        // With no checkpoints this would grow for ever. Old files are the first to go.
        if self.unsaved.len() < UNSAVED_KEPT {
            self.unsaved.insert(part);
        }
    }

    /// Closes the file, which no longer has the part, or no longer has a name.
    fn let_go(&mut self) -> Option<()> {
        self.doubted = self.reader.take().map(|reader| reader.path);
        self.has_lost_file = true;
        None
    }
}
