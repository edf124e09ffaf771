//! A planned change of mode.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Operator, not_ready, status};
use crate::cutover::mode::{Mode, Side};
use crate::cutover::registry::TIMEOUT;
use crate::cutover::roster::{BASELINE, Baseline, Processes};
use crate::cutover::switch::{Purpose, Switch};
use crate::inventory::tables::cutover;
use crate::inventory::{Error, tags};

const TIME_TO_BE_SEEN: Duration = Duration::from_secs(2);

impl Operator {
    /// Moves the pod to a neighbouring mode, or fails with [`Error::NotReady`].
    ///
    /// If that moves the authority, it reconciles first, and then pauses writes until the follower
    /// has them all. `force` skips the checks and the reconcile, and so may oversell.
    pub async fn set_mode(&self, mode: Mode, force: bool) -> Result<(), Error> {
        if force && mode == Mode::MySql && self.control.check_owner(TIMEOUT).await.is_err() {
            return self.abandon_legacy().await;
        }
        self.alone(Duration::ZERO, async {
            let switch = self.settled().await?;
            if switch.mode == mode {
                return Ok(());
            }
            check_step(switch.mode, mode)?;
            let survey = self.survey().await?;
            let mut reasons = survey.reasons_against(mode, self.options.soak);
            let leaves_mysql = mode < switch.mode && switch.mode.authority() == Side::MySql;
            if leaves_mysql && !force && reasons.is_empty() {
                reasons.extend(self.unshipped().await?);
            }
            if !force && !reasons.is_empty() {
                return Err(Error::NotReady(reasons));
            }
            let next = match (mode.authority() == switch.mode.authority(), force) {
                (true, _) => self.publish(switch, switch.moved_to(mode)).await?,
                (false, true) => self.seize(switch, mode, self.options.max_pause).await?.0,
                (false, false) => self.hand_over(mode).await?,
            };
            // It fences off the processes that have no legacy store, or lets them in.
            if !force && (switch.mode == Mode::MySql || mode == Mode::MySql) {
                self.control.mysql.raise(next).await?;
            }
            self.wait_until_seen(next, survey.processes).await;
            Ok(())
        })
        .await
    }

    /// Redis has no count of committed units, and a cut-over can neither ship nor cancel them.
    async fn unshipped(&self) -> Result<Option<String>, Error> {
        let units = cutover::committed(&self.stores.mysql.store.pool(tags::CUTOVER)).await?;
        Ok((units > 0).then(|| {
            format!("{units} units are paid for and not shipped: ship or cancel them in mode mysql")
        }))
    }

    /// Moves the authority between stores that are known to be equal.
    async fn hand_over(&self, mode: Mode) -> Result<Switch, Error> {
        let (report, baseline) = self.reconcile_alone(true).await?;
        if !report.is_clean() {
            return Err(Error::NotReady(report.problems));
        }
        let agree = async |processes: Processes| {
            let doubts = status::doubts(&baseline, &processes);
            if doubts.is_empty() { Ok(processes.tallies()) } else { Err(Error::NotReady(doubts)) }
        };
        let switch = self.settled().await?;
        if switch.epoch != report.epoch {
            return Err(not_ready("the mode was changed meanwhile"));
        }
        let (tallies, next) = self.in_a_pause(switch, mode, Purpose::HandOver, agree).await?;
        // The new mode's soak starts now.
        let entry = self.control.legacy.get(BASELINE).await?;
        let baseline = Baseline { at: entry.read_at, tallies, ..baseline };
        self.control.legacy.replace(&entry, &baseline).await?;
        Ok(next)
    }

    /// The last step, with a legacy store that is gone for good.
    async fn abandon_legacy(&self) -> Result<(), Error> {
        let switch = self.control.mysql.switch().await?;
        let switch = switch.ok_or_else(|| not_ready("MySQL has no mode for this pod"))?;
        check_step(switch.mode, Mode::MySql)?;
        self.control.mysql.raise(switch.moved_to(Mode::MySql)).await
    }

    /// So that whatever the operator does next finds the processes in the new mode.
    ///
    /// `processes` are those of both stores: a legacy store that lost its data has forgotten them.
    pub(super) async fn wait_until_seen(&self, switch: Switch, mut processes: Processes) {
        let end = Instant::now() + TIME_TO_BE_SEEN;
        while Instant::now() < end
            && processes.read(self.control.of(Side::Legacy)).await.is_ok()
            && processes.alive().any(|report| report.epoch < switch.epoch)
        {
            sleep(Duration::from_millis(20)).await;
        }
    }
}

fn check_step(from: Mode, to: Mode) -> Result<(), Error> {
    if from == to || from.next() == Some(to) || to.next() == Some(from) {
        return Ok(());
    }
    Err(not_ready(format!(
        "the mode is {from}, and a pod moves one step at a time: redis, shadow, mirror, mysql"
    )))
}
