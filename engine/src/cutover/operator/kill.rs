//! The kill switch. Redis decides again only if it is known to have every acknowledged write.

use std::time::Duration;

use tokio::time::timeout;

use super::lock::LOCK_TERM;
use super::{Operator, not_ready, status};
use crate::cutover::legacy_store::SEAL;
use crate::cutover::mode::{Mode, Side};
use crate::cutover::roster::{BASELINE, Baseline};
use crate::cutover::switch::{Purpose, SUSPENDED, SWITCH, Seal, Switch};
use crate::inventory::Error;

/// With the time that a process takes to see it and to end it, well within a second.
const FORCED_PAUSE: Duration = Duration::from_millis(400);
/// For MySQL to say whose the legacy store is. It may well be down.
const TIME_FOR_MYSQL: Duration = Duration::from_millis(250);

impl Operator {
    /// The kill switch: from mirror to shadow, within a second and without MySQL if every process
    /// confirms that Redis has all that it acknowledged.
    ///
    /// Otherwise MySQL is fenced off, and writes are refused until Redis has been restored from it.
    /// If MySQL does not answer either, the switch fails with [`Error::NotReady`]. `force` lets
    /// Redis decide as it is, which may oversell, and gives the reasons why it may lack writes.
    pub async fn kill(&self, force: bool) -> Result<Vec<String>, Error> {
        self.control.check_owner(TIME_FOR_MYSQL).await?;
        loop {
            let [switch, seal] = self.control.legacy.get_each([SWITCH, SEAL]).await?;
            let switch: Switch =
                switch.value()?.ok_or_else(|| not_ready("Redis has no mode for this pod"))?;
            let doubts = match switch.mode.authority() {
                Side::MySql => self.leave_mysql(switch, force).await?,
                // This stops a hand-over that is under way.
                Side::Legacy if switch.pause.is_some() => {
                    self.control.legacy.advance(switch, switch.moved_to(switch.mode)).await?;
                    None
                }
                Side::Legacy if switch.trusts(seal.value()?) => Some(Vec::new()),
                Side::Legacy => self.resume(switch, force).await?,
            };
            // With none, the switch has moved and is read again.
            if let Some(doubts) = doubts {
                return Ok(doubts);
            }
        }
    }

    async fn leave_mysql(&self, switch: Switch, force: bool) -> Result<Option<Vec<String>>, Error> {
        let baseline = self.control.legacy.get(BASELINE).await?.value::<Baseline>()?;
        let baseline = baseline.filter(|it| it.era == switch.era && switch.mode == Mode::Mirror);
        let stale = match switch.mode {
            Mode::MySql => "in mode mysql, Redis is not kept current",
            _ => "Redis has not been reconciled since it began to follow, or lost its data",
        };
        let mut doubts = match &baseline {
            Some(baseline) => self.gaps(switch, baseline).await?,
            None if force => vec![stale.to_owned()],
            None => return Err(not_ready(stale)),
        };
        let Some(baseline) = baseline.filter(|_| !force) else {
            let seized = unless_overtaken(self.seize(switch, Mode::Shadow, FORCED_PAUSE).await)?;
            return Ok(seized.map(|(_, unfinished)| [doubts, unfinished].concat()));
        };

        let mut switch = switch;
        if doubts.is_empty() {
            let limit = self.options.max_pause.max(FORCED_PAUSE);
            let paused = switch.paused(limit, Mode::Mirror, Purpose::Kill);
            if unless_overtaken(self.publish(switch, paused).await)?.is_none() {
                return Ok(None);
            }
            doubts.push("Redis did not say in time whether the processes had finished".to_owned());
            let drained = timeout(limit, self.drained(paused, &[Side::Legacy], &mut doubts)).await;
            drained.map_or(Ok(()), |result| result.map(drop))?;
            doubts.extend(self.gaps(paused, &baseline).await?);
            switch = paused.moved_to(if doubts.is_empty() { Mode::Shadow } else { Mode::Mirror });
            let is_published = unless_overtaken(self.publish(paused, switch).await)?.is_some();
            if doubts.is_empty() {
                return Ok(is_published.then_some(doubts));
            }
        }

        // Only MySQL has it all. It must answer before selling stops for its sake.
        let suspended = switch.moved_to(Mode::Shadow).sealed(Seal::BROKEN);
        if let Err(error) = self.control.mysql.raise(switch).await {
            doubts.push(format!("MySQL cannot supply what Redis may lack: {error}"));
            doubts.push(
                "the mode is still mirror; --force lets Redis decide, and may oversell".into(),
            );
            return Err(Error::NotReady(doubts));
        }
        unless_overtaken(self.publish(switch, suspended).await).map(|_| None)
    }

    /// Why Redis may lack a write that was acknowledged.
    async fn gaps(&self, switch: Switch, baseline: &Baseline) -> Result<Vec<String>, Error> {
        let mut gaps = status::gaps(baseline, &self.processes(&[Side::Legacy]).await?);
        if !switch.trusts(self.control.legacy.get(SEAL).await?.value()?) {
            gaps.push(status::RESTARTED.to_owned());
        }
        Ok(gaps)
    }

    /// Ends a suspension of the legacy store.
    async fn resume(&self, switch: Switch, force: bool) -> Result<Option<Vec<String>>, Error> {
        if force {
            let next = switch.moved_to(switch.mode).sealed(self.control.seal().await?);
            let published = unless_overtaken(self.publish(switch, next).await)?;
            return Ok(published.map(|_| vec!["Redis was not restored from MySQL".to_owned()]));
        }
        let restore = async {
            match self.settled().await?.mode {
                Mode::Shadow => Ok(self.reconcile_alone(true).await?.0.problems),
                _ => Ok::<_, Error>(Vec::new()),
            }
        };
        let problems = match self.alone(2 * LOCK_TERM, restore).await {
            Ok(problems) => problems,
            Err(error) => vec![error.to_string()],
        };
        let [now, seal] = self.control.legacy.get_each([SWITCH, SEAL]).await?;
        let seal = seal.value()?;
        if now.value()?.is_none_or(|now: Switch| now.is_suspended(seal)) {
            return Err(Error::NotReady([vec![SUSPENDED.to_owned()], problems].concat()));
        }
        Ok(None)
    }
}

/// `None` if another change of the switch came first. The kill switch then goes again, and wins.
fn unless_overtaken<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotReady(_)) => Ok(None),
        result => result.map(Some),
    }
}
