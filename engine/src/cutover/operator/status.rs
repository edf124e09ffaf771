//! Where a pod stands, and what speaks against its next step. It reads the boards, not the stock.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::super::roster::{MARK, Mark, Processes, Report};
use super::super::switch::{Mode, Side, Switch};
use super::Operator;
use crate::inventory::Error;

const MAX_LAG: Duration = Duration::from_secs(1);

/// What [`Operator::status`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The present mode.
    pub mode: Mode,
    /// The mode after it, if there is one.
    pub next: Option<Mode>,
    /// Why the pod is not ready for that. With none, it is.
    pub reasons: Vec<String>,
    /// Engine processes that are running.
    pub processes: u64,
    /// Writes that wait for the follower.
    pub backlog: u64,
    /// When a reconcile last found something, or the authority last moved. The next two fields
    /// count from then, in the processes that have not shut down since.
    pub reconciled_at: Option<Timestamp>,
    /// Writes that were copied and compared.
    pub copies: u64,
    /// By kind.
    pub differences: BTreeMap<String, u64>,
}

/// All that the boards say.
pub(super) struct Look {
    pub(super) switch: Switch,
    /// If not, `switch` is the one that the pod would start with.
    pub(super) is_founded: bool,
    down: Vec<(Side, Error)>,
    pub(super) processes: Processes,
    /// With its age.
    mark: Option<(Mark, Duration)>,
}

impl Operator {
    /// It needs only one of the stores, and changes nothing.
    pub async fn status(&self) -> Result<Status, Error> {
        let look = self.look().await?;
        let (mode, mark) = (look.switch.mode, look.mark.as_ref().map(|(mark, _)| mark));
        let tally = mark.cloned().unwrap_or_default().since(look.processes.all());
        let reasons = match mode.next() {
            Some(next) => look.reasons_against(next, self.options.soak),
            None => look.reasons_against(mode, Duration::ZERO),
        };
        Ok(Status {
            mode,
            next: mode.next(),
            reasons,
            processes: look.processes.alive().count() as u64,
            backlog: look.processes.alive().map(|report| report.backlog).sum(),
            reconciled_at: mark.map(|mark| mark.at),
            copies: tally.copies,
            differences: tally.differences,
        })
    }

    pub(super) async fn look(&self) -> Result<Look, Error> {
        let (legacy, mysql) = tokio::join!(self.boards.legacy.switch(), self.boards.mysql.switch());
        let (mut newest, mut down, mut processes) = (None, Vec::new(), Processes::default());
        for (side, found) in Side::BOTH.into_iter().zip([legacy, mysql]) {
            match found {
                Ok(switch) => {
                    newest = switch.filter(|switch| switch.is_newer_than(newest)).or(newest);
                    down.extend(
                        processes.read(self.boards.of(side)).await.err().map(|it| (side, it)),
                    );
                }
                Err(error) => down.push((side, error)),
            }
        }
        let switch = match newest {
            Some(switch) => switch,
            None if down.is_empty() => self.boards.first_switch().await?,
            None => return Err(down.swap_remove(0).1),
        };
        let mut mark = None;
        if switch.mode.follower().is_some() && !down.iter().any(|(side, _)| *side == Side::Legacy) {
            let entry = self.boards.legacy.get(MARK).await?;
            mark = entry.value::<Mark>()?.filter(|mark| mark.era == switch.era).map(|mark| {
                let age = entry.age_of(mark.at);
                (mark, age)
            });
        }
        Ok(Look { switch, is_founded: newest.is_some(), down, processes, mark })
    }
}

impl Look {
    pub(super) fn reasons_against(&self, target: Mode, soak: Duration) -> Vec<String> {
        let mode = self.switch.mode;
        let is_forward = target > mode;
        let matters = |side| target.uses(side) || is_forward;
        let down = self.down.iter().filter(|(side, _)| matters(*side));
        let mut reasons: Vec<String> =
            down.map(|(side, error)| format!("{side} fails: {error}")).collect();
        if !is_forward || mode.follower().is_none() {
            return reasons;
        }

        let slow =
            self.processes.alive().filter(|report| report.backlog > 0 && report.behind() > MAX_LAG);
        reasons.extend(slow.map(lagging));
        match &self.mark {
            None if !reasons.is_empty() => {}
            None => reasons.push("the follower has not been reconciled".to_owned()),
            Some((mark, age)) => {
                reasons.extend(doubts(mark, &self.processes));
                if reasons.is_empty() && *age < soak {
                    let (age, soak) = (age.as_secs(), soak.as_secs());
                    reasons.push(format!(
                        "the stores have agreed for {age} s, and the soak is {soak} s"
                    ));
                }
            }
        }
        reasons
    }
}

/// Why the follower may no longer be what the last reconcile made it.
pub(super) fn doubts(mark: &Mark, processes: &Processes) -> Vec<String> {
    let (tally, mut doubts) = (mark.since(processes.all()), Vec::new());
    if mark.left_over > 0 {
        doubts.push(format!("the last reconcile left problems: {}", mark.left_over));
    }
    if !tally.differences.is_empty() {
        let kinds = tally.differences.iter().map(|(kind, count)| format!("{count} {kind}"));
        let kinds = kinds.collect::<Vec<_>>().join(", ");
        doubts.push(format!("differences since the last reconcile: {kinds}"));
    }
    if tally.outages > 0 {
        doubts.push(
            "a store has failed since the last reconcile, and may have lost writes".to_owned(),
        );
    }
    let dead = processes.dead().map(|report| &report.process);
    doubts.extend(dead.map(|name| format!("process {name} stopped, and may not have copied all")));
    doubts
}

pub(super) fn lagging(report: &Report) -> String {
    let (name, seconds) = (&report.process, report.behind().as_secs_f64());
    format!("process {name} is {seconds:.1} s behind, with {} writes to copy", report.backlog)
}
