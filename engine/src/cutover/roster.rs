//! The engine processes of a pod, and what each reports. Every process reports to both stores, so
//! one that is cut off from either still counts as alive.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::mode::Side;
use super::registry::{Entry, Registry};
use crate::inventory::Error;

/// The names of the entries that hold reports.
const ROSTER: &str = "cutover:roster";
/// Where the legacy store keeps the [`Baseline`].
pub(super) const BASELINE: &str = "cutover:reconciled";
/// A process that has not confirmed the mode for this long starts and answers no request.
pub(super) const LEASE: Duration = Duration::from_secs(3);
/// A process that is silent for this long has lost its lease, and is taken for dead.
const SILENCE: Duration = Duration::from_secs(5);
/// The kind of difference for a write that the authority did not answer.
pub(super) const UNANSWERED: &str = "unknown";

/// What a process has counted since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) copies: u64,
    pub(super) differences: BTreeMap<String, u64>,
    /// Times that a store failed or forgot the process. It may have come back with less.
    pub(super) outages: u64,
}

impl Tally {
    pub(super) fn is_clean(&self) -> bool {
        self.differences.is_empty() && self.outages == 0
    }

    /// Adds what a process counted between `before` and `now`.
    fn add(&mut self, now: &Self, before: &Self) {
        self.copies += now.copies.saturating_sub(before.copies);
        self.outages += now.outages.saturating_sub(before.outages);
        for (kind, count) in &now.differences {
            let more = count.saturating_sub(before.differences.get(kind).copied().unwrap_or(0));
            if more > 0 {
                *self.differences.entry(kind.clone()).or_default() += more;
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) process: String,
    /// Orders one process's reports in the two stores.
    pub(super) sequence: u64,
    /// By the clock of the store that has the report.
    pub(super) at: Timestamp,
    pub(super) epoch: u64,
    /// The age of the oldest write that is not yet in both stores, if there is one.
    pub(super) behind_ms: Option<u64>,
    pub(super) backlog: u64,
    pub(super) retention_s: u64,
    pub(super) tally: Tally,
}

impl Report {
    pub(super) fn behind(&self) -> Duration {
        Duration::from_millis(self.behind_ms.unwrap_or(0))
    }
}

/// The last reconcile, from which differences are counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Baseline {
    pub(super) era: u64,
    pub(super) at: Timestamp,
    /// What it could not repair or check.
    pub(super) left_over: u64,
    /// By process, as it began.
    pub(super) tallies: BTreeMap<String, Tally>,
}

impl Baseline {
    pub(super) fn since<'r>(&self, reports: impl IntoIterator<Item = &'r Report>) -> Tally {
        let (mut sum, nothing) = (Tally::default(), Tally::default());
        for report in reports {
            sum.add(&report.tally, self.tallies.get(&report.process).unwrap_or(&nothing));
        }
        sum
    }
}

#[derive(Default)]
pub(super) struct Processes(BTreeMap<String, Process>);

/// A process's reports in each store, of which there is at least one.
#[derive(Default)]
pub(super) struct Process(Vec<Stored>);

struct Stored {
    registry: Registry,
    entry: Entry,
    report: Report,
}

impl Process {
    pub(super) fn latest(&self) -> Option<&Report> {
        self.0.iter().map(|it| &it.report).max_by_key(|report| report.sequence)
    }

    pub(super) fn reports(&self) -> impl Iterator<Item = (Side, &Report)> {
        self.0.iter().map(|it| (it.registry.side(), &it.report))
    }

    fn is_alive(&self) -> bool {
        self.0.iter().any(|it| it.entry.age_of(it.report.at) < SILENCE)
    }
}

impl Processes {
    /// Adds what one store says.
    pub(super) async fn read(&mut self, registry: &Registry) -> Result<(), Error> {
        let names: Vec<String> = registry.get(ROSTER).await?.value()?.unwrap_or_default();
        if names.is_empty() {
            return Ok(());
        }
        for entry in registry.get_all(&names).await? {
            let Some(report) = entry.value::<Report>()? else { continue };
            let process = self.0.entry(report.process.clone()).or_default();
            process.0.push(Stored { registry: registry.clone(), entry, report });
        }
        Ok(())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Report> {
        self.0.values().filter_map(Process::latest)
    }

    pub(super) fn tallies(&self) -> BTreeMap<String, Tally> {
        self.all().map(|report| (report.process.clone(), report.tally.clone())).collect()
    }

    pub(super) fn running(&self) -> impl Iterator<Item = &Process> {
        self.0.values().filter(|it| it.is_alive())
    }

    pub(super) fn alive(&self) -> impl Iterator<Item = &Report> {
        self.running().filter_map(Process::latest)
    }

    pub(super) fn dead(&self) -> impl Iterator<Item = &Report> {
        self.0.values().filter(|it| !it.is_alive()).filter_map(Process::latest)
    }

    pub(super) async fn forget_the_dead(&mut self) -> Result<(), Error> {
        for (_, Process(mut stored)) in self.0.extract_if(.., |_, it| !it.is_alive()) {
            // MySQL first: a process that wakes and reaches only MySQL must learn that the kill
            // switch no longer waits for it.
            stored.sort_by_key(|it| it.registry.side() == Side::Legacy);
            for Stored { registry, entry, .. } in stored {
                if !deregister(&registry, &entry).await? {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// A name is never used twice, so that giving one up cannot race with taking it.
pub(super) fn new_entry_name() -> String {
    format!("cutover:seat:{:016x}", fastrand::u64(..))
}

/// Call it once the entry has a report.
pub(super) async fn register(registry: &Registry, name: &str) -> Result<(), Error> {
    let add = |names: Option<BTreeSet<String>>| {
        let mut names = names.unwrap_or_default();
        names.insert(name.to_owned()).then_some(names)
    };
    registry.update(ROSTER, add).await
}

/// Gives `false`, and does nothing, if there is a newer report than `entry`.
pub(super) async fn deregister(registry: &Registry, entry: &Entry) -> Result<bool, Error> {
    if !registry.remove(entry).await? {
        return Ok(false);
    }
    let remove = |names: Option<BTreeSet<String>>| {
        let mut names = names?;
        names.remove(&entry.name).then_some(names)
    };
    registry.update(ROSTER, remove).await.map(|()| true)
}
