//! Sorts the files of one folder into proxies and logs.
//!
//! A folder is one proxy, unless files of one log were written at the same time. A proxy writes one
//! file at a time, so those come from several proxies whose logs were copied together.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::PathBuf;

use super::outline::Outline;
use super::series::Series;
use crate::file::{FirstRecord, LogFile, log_of};
use crate::record::{Log, Side};
use crate::time::{LATENESS, Micros};

/// The logs of one proxy.
pub struct ProxyLogs {
    /// Its folder or stream as the user gave it, or its first file if it shares the folder.
    pub name: String,
    /// `None` for a stream.
    pub folder: Option<PathBuf>,
    /// Its events logs and audit logs, of both sides.
    pub series: Vec<Series>,
}

struct Member {
    file: LogFile,
    base: String,
    first: FirstRecord,
}

/// Files of one log that one proxy can have written.
struct Chain {
    members: Vec<Member>,
    /// Of its first file, and of the file that ends last if that is another.
    outlines: Vec<Outline>,
    /// The base name of that file.
    last_base: String,
}

/// Every file with no record shares its base name with one that has some.
pub(super) fn sort(name: &str, folder: Option<PathBuf>, files: Vec<LogFile>) -> Vec<ProxyLogs> {
    let numbers: HashSet<_> = files.iter().map(LogFile::place).collect();
    let (mut members, mut unreadable) = (Vec::new(), Vec::new());
    for file in files {
        match file.first_record() {
            Some(first) => members.push(Member { base: file.place().0, first, file }),
            None => unreadable.push(file),
        }
    }
    let mut proxies = by_proxy(by_log(members));
    for file in unreadable {
        let base = file.place().0;
        if let Some((_, files)) = proxies.iter_mut().flatten().find(|((_, own), _)| *own == base) {
            files.push(file);
        }
    }
    let is_shared = proxies.len() > 1;
    let into_logs = |logs: Files| {
        let first_file = logs.values().flatten().next().filter(|_| is_shared);
        let name = first_file.map_or(name, |file| &file.name).to_owned();
        // Where two proxies' numbers are mixed, a gap in them says nothing.
        let is_absent =
            |base: &str, number| !is_shared && !numbers.contains(&(base.into(), number));
        let series = logs.into_iter().map(|((log, base), files)| {
            Series::new(log, mark_gaps(files, |number| is_absent(&base, number)))
        });
        ProxyLogs { name, folder: folder.clone(), series: series.collect() }
    };
    proxies.into_iter().map(into_logs).collect()
}

/// One proxy's files, by log and base name.
type Files = BTreeMap<(Log, String), Vec<LogFile>>;

fn by_log(members: Vec<Member>) -> BTreeMap<Log, Vec<Member>> {
    let all = members.iter().map(|member| (member.base.as_str(), member.first));
    let logs: Vec<_> = all.clone().map(|(base, first)| log_of(base, first, all.clone())).collect();
    let mut by_log = BTreeMap::<_, Vec<_>>::new();
    for (log, member) in logs.into_iter().zip(members) {
        by_log.entry(log).or_default().push(member);
    }
    by_log
}

/// Gives each audit log to the events log that has the same sessions.
fn by_proxy(mut logs: BTreeMap<Log, Vec<Member>>) -> Vec<Files> {
    let mut proxies = Vec::<Files>::new();
    let mut add = |index: usize, log: Log, chain: Chain| {
        proxies.resize_with(proxies.len().max(index + 1), Files::new);
        for Member { file, base, .. } in chain.members {
            proxies[index].entry((log, base)).or_default().push(file);
        }
    };
    for side in [Side::MySql, Side::Postgres] {
        let [events_log, audit_log] = [false, true].map(|is_audit| Log { side, is_audit });
        let [events, audits] =
            [events_log, audit_log].map(|log| chains(logs.remove(&log).unwrap_or_default()));
        let mut free: Vec<usize> = (0..events.len().max(audits.len())).rev().collect();
        for audit in audits {
            let agreement = |index: &usize| events.get(*index).map(|own| own.agreement(&audit));
            let index = free.iter().copied().max_by_key(agreement).unwrap_or(0);
            free.retain(|&other| other != index);
            add(index, audit_log, audit);
        }
        events.into_iter().enumerate().for_each(|(index, chain)| add(index, events_log, chain));
    }
    proxies
}

fn chains(mut members: Vec<Member>) -> Vec<Chain> {
    members.sort_by_key(|member| member.first.time);
    let (mut chains, mut members) = (Vec::<Chain>::new(), members.into_iter().peekable());
    while let Some(member) = members.next() {
        let apart_until = match members.peek() {
            _ if chains.iter().any(|chain| chain.last().to > member.first.time) => 0,
            Some(next) => next.first.time + LATENESS,
            None => Micros::MAX,
        };
        let outline = Outline::of(&member.file, member.first, apart_until);
        let open = chains.iter_mut().filter(|chain| chain.admits(&member, &outline));
        match open.max_by_key(|chain| (chain.last().agreement(&outline), chain.last().to)) {
            Some(chain) => chain.push(member, outline),
            None => {
                let last_base = member.base.clone();
                chains.push(Chain { members: vec![member], outlines: vec![outline], last_base });
            }
        }
    }
    chains
}

impl Chain {
    fn last(&self) -> &Outline {
        &self.outlines[self.outlines.len() - 1]
    }

    /// One proxy's files overlap only by late records, and then agree on their sessions. A file of
    /// another name may be a part that was split off.
    fn admits(&self, member: &Member, outline: &Outline) -> bool {
        let overlap = self.last().overlap(outline);
        overlap <= 0
            || (self.last().agreement(outline) >= 0
                && (overlap <= LATENESS || member.base != self.last_base))
    }

    fn push(&mut self, member: Member, outline: Outline) {
        if outline.to >= self.last().to {
            self.outlines.truncate(1);
            self.outlines.push(outline);
            self.last_base.clone_from(&member.base);
        }
        self.members.push(member);
    }

    fn agreement(&self, other: &Self) -> i64 {
        let pairs =
            self.outlines.iter().flat_map(|own| other.outlines.iter().map(move |o| (own, o)));
        pairs.map(|(own, other)| own.agreement(other)).sum()
    }
}

/// Puts the files in order, each with whether a number before the next has no file.
fn mark_gaps(
    mut files: Vec<LogFile>,
    is_absent: impl Fn(u64) -> bool,
) -> VecDeque<(LogFile, bool)> {
    files.sort_by_cached_key(|file| (file.place().1, file.first_record().map(|first| first.time)));
    let numbers: Vec<u64> = files.iter().map(|file| file.place().1).collect();
    let gaps = numbers.windows(2).map(|pair| pair[0] > 0 && (pair[0] + 1..pair[1]).any(&is_absent));
    files.into_iter().zip(gaps.chain([false])).collect()
}
