//! Tells a new log from a copy or an excerpt, such as someone leaves in the folder in an incident.

use std::collections::HashSet;

use super::catalog::{Catalog, Entry};
use super::tail::Tail;
use crate::record::Log;
use crate::time::LATENESS;

/// The logs that have no tail yet, with their base names.
pub(super) fn new_logs<'a>(catalog: &'a Catalog, tails: &[Tail]) -> Vec<(&'a str, Log)> {
    let mut files: Vec<_> = catalog.logs().collect();
    files.sort_by_key(|(entry, ..)| (entry.name.number == 0, !entry.is_original()));
    let is_named =
        |entry: &Entry| catalog.paths.iter().any(|path| path.ends_with(&entry.name.base));

    let (mut new, mut fingerprints, mut numbered) = (Vec::new(), HashSet::new(), HashSet::new());
    for (entry, first, log) in files {
        let base = entry.name.base.as_str();
        let is_repeated = !fingerprints.insert(first.fingerprint)
            || tails.iter().any(|tail| tail.parts.has_seen(first.fingerprint));
        if entry.name.number > 0 {
            numbered.insert(log);
        }
        // The proxy numbers every file.
        let is_stray = entry.name.number == 0 && numbered.contains(&log) && !is_named(entry);
        // When the proxy's log is given another name, the new one begins where the old one ends.
        let is_followed_or_old = tails.iter().filter(|tail| tail.log == log).any(|tail| {
            tail.base == base || tail.times.last().is_some_and(|last| first.time < last - LATENESS)
        });
        if !(is_repeated || is_stray || is_followed_or_old || new.contains(&(base, log))) {
            new.push((base, log));
        }
    }
    new
}
