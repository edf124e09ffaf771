//! Changing the switch, and pausing writes until the follower has them all.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Operator, not_ready, status};
use crate::cutover::mode::{Mode, Side};
use crate::cutover::roster::{Process, Processes, Report};
use crate::cutover::switch::{Purpose, SWITCH, Switch};
use crate::inventory::Error;

const POLL_PERIOD: Duration = Duration::from_millis(5);
/// The processes carry the switch to MySQL too, so a slow one is not waited for.
const TIME_FOR_MYSQL: Duration = Duration::from_millis(150);
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(60);

impl Operator {
    pub(super) async fn publish(&self, present: Switch, next: Switch) -> Result<Switch, Error> {
        if !self.control.legacy.advance(present, next).await? {
            return Err(not_ready("the mode was changed meanwhile, or a pause ran out"));
        }
        let _ = timeout(TIME_FOR_MYSQL, self.control.mysql.raise(next)).await;
        Ok(next)
    }

    /// The present switch, in the legacy store, and with any pause over.
    pub(super) async fn settled(&self) -> Result<Switch, Error> {
        loop {
            let survey = self.survey().await?;
            if survey.answers(Side::MySql) {
                self.control.bind().await?;
            }
            let switch = if survey.is_initialized {
                survey.switch
            } else {
                self.control.initialize().await?
            };
            self.control.legacy.raise(switch).await?;
            // In mode redis there is no store to restore it from.
            let starts_afresh = switch.mode == Mode::Redis && survey.answers(Side::MySql);
            let next = match switch.pause {
                Some(pause) => {
                    sleep(pause.limit()).await;
                    switch.moved_to(pause.then)
                }
                None if starts_afresh && survey.is_initialized && !survey.is_intact => {
                    switch.moved_to(switch.mode).sealed(self.control.seal().await?)
                }
                None => return Ok(switch),
            };
            self.control.legacy.advance(switch, next).await?;
        }
    }

    /// Runs `work` while no write is under way, and goes on in `mode`. If that cannot be done in
    /// time, the mode stays as it was.
    pub(super) async fn in_a_pause<T>(
        &self,
        switch: Switch,
        mode: Mode,
        purpose: Purpose,
        work: impl AsyncFnOnce(Processes) -> Result<T, Error>,
    ) -> Result<(T, Switch), Error> {
        let (limit, mut waiting) = (self.options.max_pause, Vec::new());
        let end = Instant::now() + limit;
        let paused = self.publish(switch, switch.paused(limit, switch.mode, purpose)).await?;
        let drained = async { work(self.drained(paused, &Side::BOTH, &mut waiting).await?).await };
        let result = timeout_at(end, drained).await.unwrap_or_else(|_| {
            waiting.insert(0, format!("a pause of {limit:?} was too short"));
            Err(Error::NotReady(waiting))
        });
        let mode = if result.is_ok() { mode } else { switch.mode };
        // That this succeeds shows that no process had ended the pause.
        let next = self.publish(paused, paused.moved_to(mode)).await;
        Ok((result?, next?))
    }

    /// Moves the authority after `limit` at most, and names the processes that had not finished.
    pub(super) async fn seize(
        &self,
        switch: Switch,
        mode: Mode,
        limit: Duration,
    ) -> Result<(Switch, Vec<String>), Error> {
        let (end, mut waiting) = (Instant::now() + limit, Vec::new());
        let mut paused = switch.paused(limit, mode, Purpose::HandOver);
        if mode.authority() == Side::Legacy {
            paused = paused.sealed(self.control.seal().await?);
        }
        self.publish(switch, paused).await?;
        let _ = timeout_at(end, self.drained(paused, &[Side::Legacy], &mut waiting)).await;
        let next = paused.moved_to(mode);
        match self.publish(paused, next).await {
            // A process may have ended the pause first, with the same result.
            Err(Error::NotReady(_)) if self.control.legacy.switch().await? == Some(next) => {}
            other => _ = other?,
        }
        Ok((next, waiting))
    }

    /// Keeps in `waiting` those that are not done yet.
    pub(super) async fn drained(
        &self,
        paused: Switch,
        sides: &[Side],
        waiting: &mut Vec<String>,
    ) -> Result<Processes, Error> {
        loop {
            let processes = self.processes(sides).await?;
            let busy =
                processes.alive().filter(|it| it.epoch < paused.epoch || it.behind_ms.is_some());
            *waiting = busy
                .map(|it| format!("process {} had not finished its writes", it.process))
                .collect();
            if waiting.is_empty() {
                return Ok(processes);
            }
            sleep(POLL_PERIOD).await;
        }
    }

    /// Waits, with no pause, until the follower has been sent every write that has begun by now.
    pub(super) async fn caught_up(&self, switch: Switch) -> Result<(), Error> {
        let (legacy, mysql) = (self.control.legacy.get(SWITCH), self.control.mysql.get(SWITCH));
        let clocks = [legacy.await?.read_at, mysql.await?.read_at];
        let shows_it = |(side, report): (Side, &Report)| {
            let lead = Duration::try_from(report.at.duration_since(clocks[side as usize]));
            report.epoch >= switch.epoch && lead.is_ok_and(|lead| lead >= report.behind())
        };
        let start = Instant::now();
        loop {
            // A legacy store that has lost its data no longer lists the processes.
            let processes = self.processes(&Side::BOTH).await?;
            let slow = processes.running().find(|process| !process.reports().any(shows_it));
            let Some(slow) = slow.and_then(Process::latest) else { return Ok(()) };
            if start.elapsed() > TIME_TO_CATCH_UP {
                return Err(not_ready(status::lagging(slow)));
            }
            sleep(4 * POLL_PERIOD).await;
        }
    }
}
