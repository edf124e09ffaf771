//! Where a pod stands, and what speaks against its next step. It does not read the stock.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryFutureExt;
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;

use super::Operator;
use crate::cutover::legacy_store::{Risk, SEAL, failed};
use crate::cutover::mode::{Mode, Side};
use crate::cutover::registry::{TIMEOUT, in_time};
use crate::cutover::roster::{BASELINE, Baseline, Processes, Report, Tally, UNANSWERED};
use crate::cutover::switch::{SUSPENDED, SWITCH, Switch};
use crate::inventory::Error;

const MAX_LAG: Duration = Duration::from_secs(1);
/// A hold ends in each store by that store's clock, and the follower must end it about as soon.
const MAX_SKEW: Duration = Duration::from_secs(1);
pub(super) const RESTARTED: &str =
    "Redis has restarted since the last reconcile, and may have lost writes";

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
    /// Settings of the legacy store that risk data, but do not bar the next step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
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

/// All that the registries say, and the legacy store's settings.
pub(super) struct Survey {
    pub(super) switch: Switch,
    /// If not, `switch` is the one that the pod would start with.
    pub(super) is_initialized: bool,
    /// The legacy store is not known to have lost writes.
    pub(super) is_intact: bool,
    down: Vec<(Side, Error)>,
    pub(super) processes: Processes,
    /// With its age.
    baseline: Option<(Baseline, Duration)>,
    risks: Vec<Risk>,
    /// The stores' clocks are at least this far apart.
    skew: Duration,
}

impl Operator {
    /// It needs only one of the stores, and changes nothing.
    pub async fn status(&self) -> Result<Status, Error> {
        if let Err(foreign @ Error::Invalid(_)) = self.control.check_owner(TIMEOUT).await {
            return Err(foreign);
        }
        let survey = self.survey().await?;
        let (mode, baseline) = (survey.switch.mode, survey.baseline.as_ref().map(|it| &it.0));
        let tally = baseline.cloned().unwrap_or_default().since(survey.processes.all());
        let reasons = match mode.next() {
            Some(next) => survey.reasons_against(next, self.options.soak),
            None => survey.reasons_against(mode, Duration::ZERO),
        };
        let warnings = survey.risks.iter().filter_map(|risk| match risk {
            Risk::Durability(warning) if mode != Mode::MySql => Some(warning.clone()),
            _ => None,
        });
        Ok(Status {
            mode,
            next: mode.next(),
            reasons,
            warnings: warnings.collect(),
            processes: survey.processes.alive().count() as u64,
            backlog: survey.processes.alive().map(|report| report.backlog).sum(),
            reconciled_at: baseline.map(|baseline| baseline.at),
            copies: tally.copies,
            differences: tally.differences,
        })
    }

    pub(super) async fn survey(&self) -> Result<Survey, Error> {
        let (legacy, mysql) = (&self.control.legacy, &self.control.mysql);
        let start = Instant::now();
        let entries = <[_; 2]>::from(tokio::join!(legacy.get(SWITCH), mysql.get(SWITCH)));
        let skew = match &entries {
            [Ok(one), Ok(other)] => one.read_at.duration_since(other.read_at).unsigned_abs(),
            _ => Duration::ZERO,
        };
        let skew = skew.saturating_sub(start.elapsed());

        let (mut newest, mut down, mut processes) = (None, Vec::new(), Processes::default());
        for (side, entry) in Side::BOTH.into_iter().zip(entries) {
            let read = async {
                newest = entry?.value()?.filter(|it: &Switch| it.is_newer_than(newest)).or(newest);
                processes.read(self.control.of(side)).await
            };
            down.extend(read.await.err().map(|error| (side, error)));
        }
        let switch = match newest {
            Some(switch) => switch,
            None if down.is_empty() => self.control.first_switch().await?,
            None => return Err(down.swap_remove(0).1),
        };
        let mut survey = Survey {
            switch,
            is_initialized: newest.is_some(),
            is_intact: true,
            down,
            processes,
            baseline: None,
            risks: Vec::new(),
            skew,
        };
        if survey.answers(Side::Legacy) {
            let [entry, seal] = legacy.get_each([BASELINE, SEAL]).await?;
            let baseline = entry.value::<Baseline>()?;
            let baseline =
                baseline.filter(|it| it.era == switch.era && switch.mode.follower().is_some());
            survey.baseline = baseline.map(|it| (it.clone(), entry.age_of(it.at)));
            survey.is_intact = switch.trusts(seal.value()?);
            survey.risks = in_time(self.stores.legacy.store.risks().map_err(failed)).await?;
        }
        Ok(survey)
    }
}

impl Survey {
    pub(super) fn answers(&self, side: Side) -> bool {
        self.down.iter().all(|(down, _)| *down != side)
    }

    pub(super) fn reasons_against(&self, target: Mode, soak: Duration) -> Vec<String> {
        let mode = self.switch.mode;
        let is_forward = target > mode;
        let matters = |side| target.uses(side) || is_forward;
        let down = self.down.iter().filter(|(side, _)| matters(*side));
        let mut reasons: Vec<String> =
            down.map(|(side, error)| format!("{side} fails: {error}")).collect();
        reasons.extend(self.faulty_settings(target));
        if mode == Mode::Shadow && !self.is_intact {
            reasons.push(SUSPENDED.to_owned());
        }
        if !is_forward || mode.follower().is_none() {
            return reasons;
        }

        let slow =
            self.processes.alive().filter(|report| report.backlog > 0 && report.behind() > MAX_LAG);
        reasons.extend(slow.map(lagging));
        match &self.baseline {
            None if !reasons.is_empty() => {}
            None => reasons.push("the follower has not been reconciled".to_owned()),
            Some((baseline, age)) => {
                if mode == Mode::Mirror && !self.is_intact {
                    reasons.push(RESTARTED.to_owned());
                }
                reasons.extend(doubts(baseline, &self.processes));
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

    fn faulty_settings(&self, target: Mode) -> impl Iterator<Item = String> {
        let risks = self.risks.iter().filter_map(move |risk| match risk {
            Risk::Eviction(reason) => target.uses(Side::Legacy).then(|| reason.clone()),
            // While MySQL has the sales too, a reconcile restores what a crash has lost.
            Risk::Durability(reason) => (target == Mode::Redis).then(|| reason.clone()),
        });
        let skew = (target.follower().is_some() && self.skew > MAX_SKEW).then(|| {
            let seconds = self.skew.as_secs_f64();
            format!("the clocks of Redis and MySQL are {seconds:.1} s apart: synchronize them")
        });
        risks.chain(skew)
    }
}

/// Why the follower may lack a write that was acknowledged since the last reconcile.
pub(super) fn gaps(baseline: &Baseline, processes: &Processes) -> Vec<String> {
    let mut tally = baseline.since(processes.all());
    tally.differences.remove(UNANSWERED);
    tally.outages = 0;
    describe(baseline, &tally, processes)
}

/// Why the follower may differ in any way from what the last reconcile made it.
pub(super) fn doubts(baseline: &Baseline, processes: &Processes) -> Vec<String> {
    describe(baseline, &baseline.since(processes.all()), processes)
}

fn describe(baseline: &Baseline, tally: &Tally, processes: &Processes) -> Vec<String> {
    let mut doubts = Vec::new();
    if baseline.left_over > 0 {
        doubts.push(format!("the last reconcile left problems: {}", baseline.left_over));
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
