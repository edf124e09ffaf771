//! The engine processes of a pod, and what each reports. Every process has a seat on both boards,
//! so one that is cut off from either store still counts as alive.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::board::{Board, Entry};
use crate::inventory::Error;

const ROSTER: &str = "cutover:roster";
/// What [`Mark`] is stored as. It is in the legacy store alone, and so is lost with its data.
pub(super) const MARK: &str = "cutover:reconciled";
/// A process that has not confirmed the mode for this long starts no request.
pub(super) const LEASE: Duration = Duration::from_secs(3);
/// A process that is silent for this long has lost its lease, and is taken for dead.
const SILENCE: Duration = Duration::from_secs(5);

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
    /// Orders one process's reports on the two boards.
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

/// The last reconcile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) era: u64,
    pub(super) at: Timestamp,
    /// What it could not repair or check.
    pub(super) left_over: u64,
    /// By process, as it began.
    pub(super) tallies: BTreeMap<String, Tally>,
}

impl Mark {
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

struct Process {
    report: Report,
    silent_for: Duration,
    seats: Vec<(Board, String, Entry)>,
}

impl Processes {
    /// Adds what one board says.
    pub(super) async fn read(&mut self, board: &Board) -> Result<(), Error> {
        let seats: Vec<String> = board.get(ROSTER).await?.value()?.unwrap_or_default();
        if seats.is_empty() {
            return Ok(());
        }
        for (entry, seat) in board.get_all(&seats).await?.into_iter().zip(seats) {
            let Some(report) = entry.value::<Report>()? else { continue };
            let silent_for = entry.age_of(report.at);
            let process = self.0.entry(report.process.clone()).or_insert_with(|| Process {
                report: report.clone(),
                silent_for,
                seats: Vec::new(),
            });
            process.silent_for = process.silent_for.min(silent_for);
            process.seats.push((board.clone(), seat, entry));
            if report.sequence > process.report.sequence {
                process.report = report;
            }
        }
        Ok(())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Report> {
        self.0.values().map(|process| &process.report)
    }

    pub(super) fn tallies(&self) -> BTreeMap<String, Tally> {
        self.all().map(|report| (report.process.clone(), report.tally.clone())).collect()
    }

    pub(super) fn alive(&self) -> impl Iterator<Item = &Report> {
        self.0.values().filter(|it| it.silent_for < SILENCE).map(|it| &it.report)
    }

    pub(super) fn dead(&self) -> impl Iterator<Item = &Report> {
        self.0.values().filter(|it| it.silent_for >= SILENCE).map(|it| &it.report)
    }

    pub(super) async fn forget_the_dead(&mut self) -> Result<(), Error> {
        for (_, process) in self.0.extract_if(.., |_, it| it.silent_for >= SILENCE) {
            for (board, seat, entry) in process.seats {
                vacate(&board, &seat, &entry).await?;
            }
        }
        Ok(())
    }
}

/// A seat is never used twice, so that giving one up cannot race with taking it.
pub(super) fn new_seat() -> String {
    format!("cutover:seat:{:016x}", fastrand::u64(..))
}

/// Call it once the seat has a report.
pub(super) async fn enrol(board: &Board, seat: &str) -> Result<(), Error> {
    let add = |seats: Option<BTreeSet<String>>| {
        let mut seats = seats.unwrap_or_default();
        seats.insert(seat.to_owned()).then_some(seats)
    };
    board.update(ROSTER, add).await
}

/// Does nothing if the seat has a newer report than `entry`.
pub(super) async fn vacate(board: &Board, seat: &str, entry: &Entry) -> Result<(), Error> {
    if !board.remove(entry).await? {
        return Ok(());
    }
    let remove = |seats: Option<BTreeSet<String>>| {
        let mut seats = seats?;
        seats.remove(seat).then_some(seats)
    };
    board.update(ROSTER, remove).await
}
