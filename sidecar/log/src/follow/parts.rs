//! The parts of one log: which there are, which are done, and which is next.
//!
//! A *part* is what the proxy wrote to one file between two rotations. It is known by the file's
//! number and its first record, never by name or inode: so it is found again when it has been
//! renamed, copied and truncated, or compressed, and it is read once however many copies it has.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

use super::catalog::Entry;
use super::places::PartId;
use crate::file::{Content, FirstRecord};
use crate::time::Micros;

/// So many parts that have gone are remembered, in case they come back.
const REMEMBERED: usize = 1000;
const OLDER: &str = "it is older than what has been read";

/// With the best file that has it.
pub(super) struct Part {
    pub id: PartId,
    pub first: FirstRecord,
    pub entry: Entry,
}

#[derive(Default)]
pub(super) struct Parts {
    /// Finished or passed over. With its length, if all of it was read.
    pub done: BTreeMap<PartId, Option<u64>>,
    /// The latest that was begun.
    latest: Option<PartId>,
    listed: Listed,
}

/// What the latest listing has shown.
#[derive(Default)]
struct Listed {
    /// The latest part, unless it is gone.
    current: Option<Part>,
    /// The next is last.
    waiting: Vec<Part>,
    all: BTreeSet<PartId>,
    /// Of the files that have records, or nothing yet.
    numbers: BTreeSet<u64>,
    /// Of those that the proxy may write to.
    highest_number: Option<u64>,
}

impl PartId {
    fn of(entry: &Entry, first: FirstRecord) -> Self {
        Self { number: entry.name.number, first_time: first.time, fingerprint: first.fingerprint }
    }
}

impl Parts {
    pub fn resume(done: Vec<(PartId, Option<u64>)>, latest: Option<PartId>) -> Self {
        Self { done: done.into_iter().collect(), latest, listed: Listed::default() }
    }

    /// A release that knows more kinds of record can find an earlier first record in the file that
    /// was being read. Gives that part's new id, if its file has at least `size` bytes.
    pub fn identify_anew(&mut self, entries: &[(&Entry, bool)], size: u64) -> Option<PartId> {
        let latest = self.latest.filter(|latest| !self.done.contains_key(latest))?;
        let ids = entries
            .iter()
            .filter_map(|(entry, _)| Some((entry, PartId::of(entry, entry.first()?))));
        if ids.clone().any(|(_, id)| id == latest) {
            return None;
        }
        let (_, id) = ids.into_iter().find(|(entry, id)| {
            entry.is_original()
                && entry.stamp.size >= size
                && id.number == latest.number
                && id.first_time <= latest.first_time
                && !self.done.contains_key(id)
        })?;
        self.latest = Some(id);
        self.latest
    }

    /// Takes in the files with the log's base name, each with whether it has records of this log.
    /// Gives those that have grown since they were finished, with their length then and now.
    pub fn update(&mut self, entries: &[(&Entry, bool)]) -> Vec<(PathBuf, Range<u64>)> {
        let own = entries.iter().filter(|(_, is_own)| *is_own).map(|(entry, _)| *entry);
        let entries = entries.iter().map(|(entry, _)| *entry);
        let mut parts = BTreeMap::<PartId, Part>::new();
        // A copy may be in the making, so the original is best, and then the longest plain one.
        let merit = |entry: &Entry| (entry.is_original(), !entry.is_compressed, entry.stamp.size);
        for (entry, first) in own.filter_map(|entry| Some((entry, entry.first()?))) {
            let id = PartId::of(entry, first);
            if parts.get(&id).is_none_or(|other| merit(entry) > merit(&other.entry)) {
                parts.insert(id, Part { id, first, entry: entry.clone() });
            }
        }
        let mut surplus = self.done.len().saturating_sub(parts.len() + REMEMBERED);
        self.done.retain(|id, _| {
            let forget = surplus > 0 && !parts.contains_key(id);
            surplus -= usize::from(forget);
            !forget
        });
        let mut grown = Vec::new();
        for Part { id, entry, .. } in parts.values().filter(|part| !part.entry.is_compressed) {
            let length = self
                .done
                .get_mut(id)
                .and_then(|length| length.take_if(|read| *read < entry.stamp.size));
            grown.extend(length.map(|length| (entry.path.clone(), length..entry.stamp.size)));
        }
        let original_parts = parts.values().filter(|part| part.entry.is_original());
        let first_times = original_parts.map(|part| (part.id.number, part.id.first_time)).collect();
        let originals = entries.clone().filter(|entry| entry.is_original());
        let logs =
            entries.filter(|entry| matches!(entry.content, Some(Content::Log(_) | Content::Empty)));
        self.listed = Listed {
            all: parts.keys().copied().collect(),
            current: self.latest.and_then(|id| parts.remove(&id)),
            waiting: parts.into_values().filter(|part| !self.done.contains_key(&part.id)).collect(),
            numbers: logs.map(|entry| entry.name.number).collect(),
            highest_number: originals.map(|entry| entry.name.number).max(),
        };
        self.order_waiting(&first_times);
        grown
    }

    /// Puts the next part last, and passes over any that is none of the proxy's, or comes too late.
    fn order_waiting(&mut self, originals: &BTreeMap<u64, Micros>) {
        let (latest, highest_number) = (self.latest, self.listed.highest_number);
        let is_numbered =
            highest_number > Some(0) || latest.is_some_and(|latest| latest.number > 0);
        self.pass_over(|Part { id, entry, .. }| {
            let is_earlier = latest.is_some_and(|latest| id.first_time < latest.first_time);
            let cause = if entry.is_original() {
                // The clock can be stepped back, and the proxy writes to the highest in any case.
                let is_lower = latest.is_some_and(|latest| id.number <= latest.number);
                (is_earlier && is_lower && Some(id.number) != highest_number).then_some(OLDER)
            } else if originals.get(&id.number).is_some_and(|&first| first <= id.first_time)
                || (is_numbered && id.number == 0)
            {
                // What is rotated out of a file is older than what the file has now.
                Some("it looks like an excerpt")
            } else {
                is_earlier.then_some(OLDER)
            };
            cause
                .inspect(|cause| {
                    tracing::warn!(file = &*entry.path.to_string_lossy(), "not read: {cause}")
                })
                .is_some()
        });
        // Numbers start again when the proxy finds none but rotated files.
        let by_time = self.listed.waiting.iter().any(|part| !part.entry.is_original());
        self.listed
            .waiting
            .sort_by_key(|part| Reverse((by_time.then_some(part.id.first_time), part.id)));
    }

    /// Asks of each waiting part, the last to be read first.
    pub fn pass_over(&mut self, mut unwanted: impl FnMut(&Part) -> bool) {
        let parts = self.listed.waiting.extract_if(.., |part| unwanted(part));
        self.done.extend(parts.map(|part| (part.id, None)));
    }

    /// Passes over all but the parts with the last `bytes`. Gives where those begin in the next part.
    pub fn keep_last(&mut self, bytes: u64) -> u64 {
        // Beside plain ones, compressed ones are of the past, whatever their numbers.
        let is_archive =
            bytes > 0 && self.listed.waiting.iter().all(|part| part.entry.is_compressed);
        self.pass_over(|part| part.entry.is_compressed && !is_archive);
        let mut kept = None;
        self.pass_over(|part| {
            let is_enough = kept >= Some(bytes);
            kept = Some(kept.unwrap_or(0) + if is_enough { 0 } else { part.entry.stamp.size });
            is_enough
        });
        kept.filter(|_| !is_archive).map_or(0, |kept| kept.saturating_sub(bytes))
    }

    pub fn current(&self) -> Option<&Part> {
        self.listed.current.as_ref()
    }

    pub fn has_next(&self) -> bool {
        !self.listed.waiting.is_empty()
    }

    /// Makes the next part the current one. Also says whether any number before it has no file.
    pub fn advance(&mut self) -> Option<(&Part, bool)> {
        let next = self.listed.waiting.pop()?;
        let between = self.latest.map_or(0..0, |latest| latest.number + 1..next.id.number);
        let skips_files = between.into_iter().any(|number| !self.listed.numbers.contains(&number));
        self.latest = Some(next.id);
        Some((self.listed.current.insert(next), skips_files))
    }

    /// `length` if all of it was read.
    pub fn finish(&mut self, id: PartId, length: Option<u64>) {
        self.done.insert(id, length);
    }

    pub fn is_listed(&self, id: &PartId) -> bool {
        self.listed.all.contains(id)
    }

    /// Whether there is anything to read, or a file that the proxy could be writing to.
    pub fn has_files(&self) -> bool {
        let least = self.latest.map_or(0, |latest| latest.number);
        self.current().is_some() || self.has_next() || self.listed.highest_number >= Some(least)
    }

    /// Whether the proxy has left the file that it wrote the latest part to, or that has been put back.
    pub fn has_moved_on(&self) -> bool {
        self.has_next()
            || self.listed.highest_number > self.latest.map(|latest| latest.number)
            || self.current().is_some_and(|part| part.entry.is_original())
    }

    pub fn has_seen(&self, fingerprint: u64) -> bool {
        self.done.keys().chain(&self.latest).any(|id| id.fingerprint == fingerprint)
    }

    /// Whether all of this file has been read, and the proxy has gone on to a later one.
    pub fn is_done_with(&self, entry: &Entry) -> bool {
        let number = Some(entry.name.number);
        number < self.listed.highest_number
            && match entry.content {
                Some(Content::Log(first)) => {
                    self.done.get(&PartId::of(entry, first)) == Some(&Some(entry.stamp.size))
                }
                Some(Content::Empty) => number < self.latest.map(|latest| latest.number),
                _ => false,
            }
    }

    pub fn is_passed_over(&self, entry: &Entry) -> bool {
        entry.first().is_some_and(|first| self.done.get(&PartId::of(entry, first)) == Some(&None))
    }

    /// On disk, so less than will be read if some are compressed.
    pub fn waiting_bytes(&self) -> u64 {
        self.listed.waiting.iter().map(|part| part.entry.stamp.size).sum()
    }
}
