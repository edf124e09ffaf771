//! Reads one proxy for as long as it is polled, whether it is up or not: snapshots on one
//! connection, and the memory buffer on another, so that a slow backend cannot make it overflow.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use super::observer::{Look, Observer};
use super::reading::Reading;
use super::text::TextReader;
use crate::admin::{Batch, Client, Consent, Drain, Obstacle, Snapshot, Target};
use crate::backend::Account;
use crate::query::{Connect, Failure, Reconnecting};
use holdtime_core::dialect::Side;
use holdtime_core::time::Micros;

/// Reading the variables makes the proxy rewrite a table of hundreds of rows.
const SETTINGS_READ_EVERY: Duration = Duration::from_secs(5);
const WHILE_DOWN: Duration = Duration::from_millis(100);

pub(crate) struct Sources {
    pub target: Target,
    pub account: Option<Account>,
    pub reader: TextReader,
    /// Between snapshots, on average. It grows when the proxy or a backend answers slowly.
    pub interval: Duration,
    pub buffer: BufferUse,
}

#[derive(Clone, Copy)]
pub(crate) enum BufferUse {
    /// The statements come from log files.
    HasLogs,
    /// Snapshots alone.
    Never,
    /// While the operator has it on, and no one else reads it.
    IfOn,
    /// A capture has it, and turns it on again when the proxy restarts.
    Switched(Consent),
}

/// What the two loops know of each other.
struct Progress<Deliver> {
    deliver: Deliver,
    /// `None` while the buffer is not being drained.
    drained_to: Option<Micros>,
    listed_to: Option<Micros>,
    /// Whether anything has been read since the last `Gone`.
    is_there: bool,
}

pub(crate) async fn follow(sources: Sources, deliver: impl FnMut(Reading)) -> Infallible {
    let progress =
        RefCell::new(Progress { deliver, drained_to: None, listed_to: None, is_there: false });
    if matches!(sources.buffer, BufferUse::HasLogs | BufferUse::Never) {
        return snapshots(&sources, &progress).await;
    }
    let mut drainer = Drainer {
        target: sources.target.clone(),
        usage: sources.buffer,
        drain: None,
        checked: Instant::now(),
        obstacle: None,
    };
    let mut link = Reconnecting::new(sources.target.clone());
    let mut step =
        async || link.ask(async |it| drainer.step(it, &progress).await).await.unwrap_or(WHILE_DOWN);
    // The first snapshot must know whether there will be statements.
    let mut pause = step().await;
    let statements = async {
        loop {
            tokio::time::sleep(pause).await;
            pause = step().await;
        }
    };
    tokio::select! {
        never = statements => never,
        never = snapshots(&sources, &progress) => never,
    }
}

async fn snapshots<D: FnMut(Reading)>(
    sources: &Sources,
    progress: &RefCell<Progress<D>>,
) -> Infallible {
    let Sources { target, account, reader, interval, buffer } = sources;
    let mut observer = Observer::new(vec![target.clone()], account.clone(), reader.clone());
    let (mut setup, mut setup_read, mut notices) = (None, None::<Instant>, BTreeSet::new());
    let mut has_postgres = false;
    loop {
        if setup_read.is_none_or(|at| at.elapsed() >= SETTINGS_READ_EVERY) {
            setup_read = Some(Instant::now());
            let mut read = observer.setup().await;
            // The buffer is drained only while it has every statement, whatever was set a moment ago.
            if let (Some((_, setup)), false) = (&mut read, matches!(buffer, BufferUse::HasLogs)) {
                setup["mysql-eventslog_default_log"] = "1".into();
            }
            if let Some((at, new)) = read.filter(|(_, new)| setup.as_ref() != Some(new)) {
                setup = Some(new.clone());
                (progress.borrow_mut().deliver)(Reading::Settings { at, setup: new });
            }
        }
        let Look { proxies, mut warnings, grants, rest } = observer.look().await;
        warnings.extend(
            grants.iter().map(|grant| format!("To see more, run this on the backend: {grant}")),
        );
        for (_, answer) in proxies {
            let mut progress = progress.borrow_mut();
            match answer {
                Ok(mut snapshots) => {
                    // Or a PostgreSQL side that no client uses would make every figure "sampled".
                    let is_used =
                        |it: &Snapshot| it.side == Side::Postgres && !it.sessions.is_empty();
                    has_postgres |= snapshots.iter().any(is_used);
                    snapshots.retain(|it| has_postgres || it.side == Side::MySql);
                    let has_statements = |side| match buffer {
                        BufferUse::HasLogs => true,
                        _ => side == Side::MySql && progress.drained_to.is_some(),
                    };
                    let marked =
                        |it: Snapshot| Snapshot { is_only_source: !has_statements(it.side), ..it };
                    let snapshots: Vec<_> = snapshots.into_iter().map(marked).collect();
                    progress.listed(snapshots);
                }
                Err(failure) => {
                    setup_read = None;
                    progress.down(
                        &failure,
                        target.explain(&failure),
                        matches!(buffer, BufferUse::HasLogs),
                    );
                    warnings.insert(target.explain(&failure));
                }
            }
            warnings
                .difference(&notices)
                .for_each(|text| (progress.deliver)(Reading::Notice(text.clone())));
        }
        notices = warnings;
        // At uneven intervals, or a job that runs on the second would be seen always or never.
        let pause = interval.mul_f64(0.5 + fastrand::f64()).max(rest);
        tokio::time::sleep(if setup_read.is_some() { pause } else { WHILE_DOWN }).await;
    }
}

impl<Deliver: FnMut(Reading)> Progress<Deliver> {
    fn listed(&mut self, snapshots: Vec<Snapshot>) {
        for snapshot in snapshots {
            (self.listed_to, self.is_there) = (Some(snapshot.to), true);
            (self.deliver)(Reading::Snapshot(snapshot));
        }
        self.complete();
    }

    fn drained(&mut self, batch: Batch) {
        let Batch { from, to, lost, .. } = batch;
        if lost > 0 {
            (self.deliver)(Reading::Lost { from, to, statements: lost });
        }
        (self.deliver)(Reading::Statements(batch));
        self.drained_to = Some(to);
        self.complete();
    }

    fn complete(&mut self) {
        if let Some(listed_to) = self.listed_to {
            (self.deliver)(Reading::CompleteTo(
                self.drained_to.map_or(listed_to, |to| to.min(listed_to)),
            ));
        }
    }

    /// A proxy that hangs may come back with every statement still in its buffer, or its log.
    fn down(&mut self, failure: &Failure, cause: String, has_logs: bool) {
        let is_refused = matches!(failure, Failure::Broken(_));
        (self.deliver)(Reading::Down { cause, is_refused });
        let may_catch_up = has_logs || (self.drained_to.is_some() && !is_refused);
        if !may_catch_up {
            self.gone(self.listed_to.max(self.drained_to));
        }
    }

    fn gone(&mut self, at: Option<Micros>) {
        if let Some(at) = at.filter(|_| std::mem::take(&mut self.is_there)) {
            (self.deliver)(Reading::Gone { at: at + 1 });
            (self.deliver)(Reading::CompleteTo(at + 1));
        }
    }
}

struct Drainer {
    target: Target,
    usage: BufferUse,
    drain: Option<Drain>,
    /// When the buffer was last seen to be on.
    checked: Instant,
    obstacle: Option<Obstacle>,
}

impl Drainer {
    /// Gives the pause before the next.
    async fn step<D: FnMut(Reading)>(
        &mut self,
        client: &mut Client,
        progress: &RefCell<Progress<D>>,
    ) -> Result<Duration, Failure> {
        if let Some(old) = self.drain.take_if(|drain| drain.has_restarted(client)) {
            let mut progress = progress.borrow_mut();
            (progress.deliver)(Reading::Notice("The proxy has restarted.".into()));
            if progress.listed_to <= Some(client.started_after()) {
                let at = progress.listed_to.max(Some(old.drained_to));
                progress.gone(at);
            }
        }
        if self.drain.is_some() && self.checked.elapsed() >= SETTINGS_READ_EVERY {
            self.checked = Instant::now();
            if !client.buffer().await?.is_ok_and(|buffer| buffer.is_on()) {
                self.drain = None;
            }
        }
        let drain = match &mut self.drain {
            Some(drain) => drain,
            None => match self.start(client).await? {
                Ok(drain) => {
                    self.obstacle = None;
                    self.drain.insert(drain)
                }
                Err(obstacle) => {
                    let mut progress = progress.borrow_mut();
                    progress.drained_to = None;
                    if self.obstacle.as_ref() != Some(&obstacle) {
                        let notice = format!("Hold time is sampled from snapshots: {obstacle}.");
                        (progress.deliver)(Reading::Notice(notice));
                    }
                    self.obstacle = Some(obstacle);
                    return Ok(SETTINGS_READ_EVERY);
                }
            },
        };
        let batch = drain.next(client).await?;
        let pause = drain.pause(&batch);
        progress.borrow_mut().drained(batch);
        Ok(pause)
    }

    async fn start(&self, client: &mut Client) -> Result<Result<Drain, Obstacle>, Failure> {
        let room = match self.usage {
            BufferUse::Switched(consent) => client.switch_on(consent).await?,
            _ => client.claim_buffer().await?,
        };
        Ok(match room {
            Ok(room) => {
                // A dump goes by the size that the table had when its connection was made.
                *client = self.target.connect().await?;
                Ok(Drain::start(client, room).await?)
            }
            Err(obstacle) => Err(obstacle),
        })
    }
}
