//! What the `cutover` commands do. An operator serves no buyer, and is not on the roster.

mod levels;
mod pause;
mod reconcile;
mod records;
mod status;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

pub use self::reconcile::Reconciled;
pub use self::status::Status;
use super::LegacyStore;
use super::board::Boards;
use super::legacy::Legacy;
use super::roster::{MARK, Mark, Processes};
use super::stores::Stores;
use super::switch::{Mode, Side, Switch};
use crate::inventory::database::Database;
use crate::inventory::store::Store;
use crate::inventory::{Error, Options};

/// With the time that a process takes to see it and to end it, well within a second.
const KILL_PAUSE: Duration = Duration::from_millis(400);
const LOCK: &str = "cutover:lock";
const LOCK_TERM: Duration = Duration::from_secs(15);

/// Settings for an [`Operator`]. Change the fields of `OperatorOptions::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorOptions {
    /// How long the stores must have agreed before a pod is ready to go on from shadow or mirror.
    /// 5 minutes by default.
    pub soak: Duration,
    /// The longest that writes may wait in one pause, up to a minute. With zero, a reconcile leaves
    /// the items that keep changing unchecked. 2 s by default.
    pub max_pause: Duration,
    /// The engine's [`Options::retention`]. That of a running process counts if it is shorter.
    pub retention: Duration,
}

impl Default for OperatorOptions {
    fn default() -> Self {
        let (soak, max_pause) = (Duration::from_secs(300), Duration::from_secs(2));
        Self { soak, max_pause, retention: Options::default().retention }
    }
}

/// Steers one pod's cut-over.
pub struct Operator {
    stores: Stores,
    boards: Boards,
    options: OperatorOptions,
}

#[derive(Serialize, Deserialize)]
struct Lock {
    holder: u64,
    at: Timestamp,
}

fn not_ready(reason: impl Into<String>) -> Error {
    Error::NotReady(vec![reason.into()])
}

impl Operator {
    /// Neither store needs to answer yet. Call it inside a tokio runtime.
    pub fn new(
        url: &str,
        options: OperatorOptions,
        legacy: impl LegacyStore,
    ) -> Result<Self, Error> {
        if options.max_pause > Duration::from_secs(60) {
            return Err(Error::Invalid("a pause may last a minute at most".to_owned()));
        }
        let retention = options.retention;
        let engine =
            Options { replenisher: false, sweeper: false, retention, ..Options::default() };
        let store: Arc<dyn LegacyStore> = Arc::new(legacy);
        let boards = Boards::new(url, &engine, Arc::clone(&store))?;
        let mysql = Database::new(Store::connect_lazy(url, engine)?);
        mysql.store.fence.learn(u64::MAX);
        Ok(Self { stores: Stores { legacy: Legacy { store, retention }, mysql }, boards, options })
    }

    /// Moves the pod to a neighbouring mode, or fails with [`Error::NotReady`].
    ///
    /// If that moves the authority, it reconciles first, and then pauses writes until the follower
    /// has them all. `force` skips the checks and the reconcile, and so may oversell.
    pub async fn set_mode(&self, mode: Mode, force: bool) -> Result<(), Error> {
        if force && mode == Mode::MySql && self.boards.legacy.switch().await.is_err() {
            return self.abandon_legacy().await;
        }
        self.alone(async {
            let switch = self.settled().await?;
            if switch.mode == mode {
                return Ok(());
            }
            check_step(switch.mode, mode)?;
            let look = self.look().await?;
            let reasons = look.reasons_against(mode, self.options.soak);
            if !force && !reasons.is_empty() {
                return Err(Error::NotReady(reasons));
            }
            let next = match (mode.authority() == switch.mode.authority(), force) {
                (true, _) => self.publish(switch, switch.moved_to(mode)).await?,
                (false, true) => self.seize(switch, mode, self.options.max_pause).await?.0,
                (false, false) => self.hand_over(mode).await?,
            };
            self.wait_until_seen(next, look.processes).await;
            Ok(())
        })
        .await
    }

    /// The kill switch: from mirror to shadow, in every process within a second, with or without
    /// MySQL. Gives the reasons, if any, why Redis may lack writes.
    ///
    /// Without `force` it is refused if Redis was not being kept current.
    pub async fn kill(&self, force: bool) -> Result<Vec<String>, Error> {
        let (board, mut processes) = (&self.boards.legacy, Processes::default());
        loop {
            let switch = board.switch().await?;
            let switch = switch.ok_or_else(|| not_ready("Redis has no mode for this pod"))?;
            if switch.mode.authority() == Side::Legacy {
                // This stops a hand-over that is under way.
                if switch.pause.is_none()
                    || board.advance(switch, switch.moved_to(switch.mode)).await?
                {
                    return Ok(Vec::new());
                }
                continue;
            }
            let mark = board.get(MARK).await?.value::<Mark>()?;
            let mark = mark.filter(|mark| mark.era == switch.era && switch.mode == Mode::Mirror);
            let stale = match switch.mode {
                Mode::MySql => "in mode mysql, Redis is not kept current",
                _ => "Redis has not been reconciled since it began to follow, or lost its data",
            };
            processes.read(board).await?;
            let mut doubts = match mark {
                Some(mark) => status::doubts(&mark, &processes),
                None if force => vec![stale.to_owned()],
                None => return Err(not_ready(stale)),
            };
            match self.seize(switch, Mode::Shadow, KILL_PAUSE).await {
                Ok((_, unfinished)) => doubts.extend(unfinished),
                // Another change came between. The kill switch goes again, and wins.
                Err(Error::NotReady(_)) => continue,
                Err(error) => return Err(error),
            }
            return Ok(doubts);
        }
    }

    /// Closes the connections.
    pub async fn close(&self) {
        let close = async { tokio::join!(self.boards.close(), self.stores.mysql.close()) };
        let _ = timeout(Duration::from_millis(200), close).await;
    }

    /// The last step, with a legacy store that is gone for good.
    async fn abandon_legacy(&self) -> Result<(), Error> {
        let switch = self.boards.mysql.switch().await?;
        let switch = switch.ok_or_else(|| not_ready("MySQL has no mode for this pod"))?;
        check_step(switch.mode, Mode::MySql)?;
        self.boards.mysql.raise(switch.moved_to(Mode::MySql)).await
    }

    /// Runs `work` while no other operator of the pod does: two would make each repair twice.
    async fn alone<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let (board, holder) = (&self.boards.legacy, fastrand::u64(..));
        let take = async || {
            let entry = board.get(LOCK).await?;
            let is_free = entry
                .value::<Lock>()?
                .is_none_or(|lock| lock.holder == holder || entry.age_of(lock.at) > LOCK_TERM);
            if is_free && board.replace(&entry, &Lock { holder, at: entry.read_at }).await? {
                return Ok(());
            }
            Err(not_ready(format!(
                "another reconcile or change of mode is running, or was in the last {LOCK_TERM:?}"
            )))
        };
        take().await?;
        let keep = async {
            loop {
                sleep(LOCK_TERM / 5).await;
                take().await?;
            }
        };
        let result = tokio::select! {
            result = Box::pin(work) => result,
            lost = keep => lost,
        };
        if let Ok(entry) = board.get(LOCK).await
            && matches!(entry.value(), Ok(Some(Lock { holder: it, .. })) if it == holder)
        {
            let _ = board.remove(&entry).await;
        }
        result
    }

    /// The present switch, on the legacy store's board, and with any pause over.
    async fn settled(&self) -> Result<Switch, Error> {
        loop {
            let switch = match self.look().await? {
                look if look.is_founded => look.switch,
                _ => self.boards.found().await?,
            };
            self.boards.legacy.raise(switch).await?;
            let Some(pause) = switch.pause else { return Ok(switch) };
            sleep(pause.limit()).await;
            self.boards.legacy.advance(switch, switch.moved_to(pause.then)).await?;
        }
    }

    /// So that whatever the operator does next finds the processes in the new mode.
    ///
    /// `processes` are those of both boards: a legacy store that lost its data has forgotten them.
    async fn wait_until_seen(&self, switch: Switch, mut processes: Processes) {
        let end = Instant::now() + Duration::from_secs(2);
        while Instant::now() < end
            && processes.read(&self.boards.legacy).await.is_ok()
            && processes.alive().any(|report| report.epoch < switch.epoch)
        {
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn processes(&self, sides: &[Side]) -> Result<Processes, Error> {
        let mut processes = Processes::default();
        for &side in sides {
            processes.read(self.boards.of(side)).await?;
        }
        Ok(processes)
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

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operator").field(&self.options).finish()
    }
}
