//! Pausing writes until the follower has them all: for a moment, the stores must be equal.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::super::roster::{MARK, Mark, Processes};
use super::super::switch::{Mode, Side, Switch};
use super::{Operator, not_ready, status};
use crate::inventory::Error;

const POLL_PERIOD: Duration = Duration::from_millis(5);
/// The processes carry the switch to MySQL too, so a slow one is not waited for.
const TIME_FOR_MYSQL: Duration = Duration::from_millis(150);
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(60);

impl Operator {
    pub(super) async fn publish(&self, present: Switch, next: Switch) -> Result<Switch, Error> {
        if !self.boards.legacy.advance(present, next).await? {
            return Err(not_ready("the mode was changed meanwhile, or a pause ran out"));
        }
        let _ = timeout(TIME_FOR_MYSQL, self.boards.mysql.raise(next)).await;
        Ok(next)
    }

    /// Moves the authority between stores that are known to be equal.
    pub(super) async fn hand_over(&self, mode: Mode) -> Result<Switch, Error> {
        let (report, mark) = self.reconcile_alone(true).await?;
        if !report.is_clean() {
            return Err(Error::NotReady(report.problems));
        }
        let agree = async |processes: Processes| {
            let doubts = status::doubts(&mark, &processes);
            if doubts.is_empty() { Ok(processes.tallies()) } else { Err(Error::NotReady(doubts)) }
        };
        let switch = self.settled().await?;
        if switch.epoch != report.epoch {
            return Err(not_ready("the mode was changed meanwhile"));
        }
        let (tallies, next) = self.in_a_pause(switch, mode, agree).await?;
        // The new mode's soak starts now.
        let entry = self.boards.legacy.get(MARK).await?;
        self.boards.legacy.replace(&entry, &Mark { at: entry.read_at, tallies, ..mark }).await?;
        Ok(next)
    }

    /// Runs `work` while no write is under way, and goes on in `mode`. If that cannot be done in
    /// time, the mode stays as it was.
    pub(super) async fn in_a_pause<T>(
        &self,
        switch: Switch,
        mode: Mode,
        work: impl AsyncFnOnce(Processes) -> Result<T, Error>,
    ) -> Result<(T, Switch), Error> {
        let (limit, mut waiting) = (self.options.max_pause, Vec::new());
        let end = Instant::now() + limit;
        let paused = self.publish(switch, switch.paused(limit, switch.mode)).await?;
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
        let paused = self.publish(switch, switch.paused(limit, mode)).await?;
        let _ = timeout_at(end, self.drained(paused, &[Side::Legacy], &mut waiting)).await;
        let next = paused.moved_to(mode);
        match self.publish(paused, next).await {
            // A process may have ended the pause first, with the same result.
            Err(Error::NotReady(_)) if self.boards.legacy.switch().await? == Some(next) => {}
            other => _ = other?,
        }
        Ok((next, waiting))
    }

    /// Keeps in `waiting` those that are not done yet.
    async fn drained(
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
        let (now, start) = (self.boards.legacy.get(MARK).await?.read_at, Instant::now());
        loop {
            let processes = self.processes(&[Side::Legacy]).await?;
            let Some(slow) = processes.alive().find(|report| {
                let lead = Duration::try_from(report.at.duration_since(now));
                report.epoch < switch.epoch || !lead.is_ok_and(|lead| lead >= report.behind())
            }) else {
                return Ok(());
            };
            if start.elapsed() > TIME_TO_CATCH_UP {
                return Err(not_ready(status::lagging(slow)));
            }
            sleep(4 * POLL_PERIOD).await;
        }
    }
}
