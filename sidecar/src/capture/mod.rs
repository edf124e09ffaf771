//! `holdtime capture`: records a proxy's statements and snapshots into a folder, and leaves the
//! proxy as it found it.
//!
//! It refuses to turn the buffer on if its LOAD would apply someone's waiting edits, if another
//! reader drains the buffer, or if a log file that is on for query rules would get every statement.
//! If someone edits a variable meanwhile, the old values are left waiting for their LOAD, and the
//! exit status is 2. A capture goes on through a restart of the proxy.

mod folder;

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::folder::{Counts, Writer};
use crate::admin::{Change, Client, Consent, Obstacle, Restored, Target};
use crate::backend::Account;
use crate::error::Error;
use crate::live::{self, BufferUse, Reading, Sources, TextReader};
use crate::query::{Connect, Failure};
use crate::render::text::{count, counted, printable};
use holdtime_core::time::{Micros, NEVER};

/// A 30 s capture then has 150 snapshots, and a tag's share of ten connections a standard error of
/// at most 1.3 points.
const SNAPSHOT_INTERVAL: Duration = Duration::from_millis(200);
/// For the statements up to the end to arrive.
const LAST_DRAIN: Duration = Duration::from_secs(3);
const RESTORE_ATTEMPTS: u32 = 3;

pub(crate) struct Plan {
    pub target: Target,
    pub account: Option<Account>,
    pub reader: TextReader,
    pub length: Duration,
    pub folder: PathBuf,
    pub consent: Consent,
    pub is_snapshots_only: bool,
}

/// The inner error is a proxy that could not be put back. The folder is then whole all the same.
pub(crate) fn record(plan: Plan) -> Result<Result<(), Error>, Error> {
    folder::check(&plan.folder)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(Error::Runtime)?.block_on(plan.carry_out())
}

fn say(text: &str) {
    let _ = writeln!(anstream::stderr(), "{}", printable(text));
}

fn listed(change: &Change) -> String {
    change.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
}

impl Plan {
    async fn carry_out(self) -> Result<Result<(), Error>, Error> {
        let unreadable = |failure: Failure| Error::Usage(self.target.explain(&failure));
        let unwritable = |source| Error::Create { path: self.folder.clone(), source };
        let mut client = self.target.connect().await.map_err(unreadable)?;
        let buffer = match self.prepare(&mut client).await.map_err(unreadable)? {
            Ok(buffer) => buffer,
            Err(obstacle) => return Err(refusal(&obstacle)),
        };
        let mut writer = Writer::create(&self.folder, self.reader.clone()).map_err(unwritable)?;
        let stopped = stop_signal().map_err(Error::Runtime)?;

        let progress = progress_bar(self.length);
        let written = self.follow(buffer, &mut writer, stopped, &progress).await;
        progress.finish_and_clear();
        let written = written.and(writer.write_to(NEVER));
        let restored =
            if matches!(buffer, BufferUse::Switched(_)) { self.restore().await } else { Ok(()) };
        if let Err(source) = written {
            restored.err().inspect(|error| say(&error.to_string()));
            return Err(unwritable(source));
        }
        say(&format!("Recorded {} in {}.", summary(writer.counts), self.folder.display()));
        Ok(restored)
    }

    /// Undoes what a killed capture has left, and says what this one will set.
    async fn prepare(&self, client: &mut Client) -> Result<Result<BufferUse, Obstacle>, Failure> {
        if let Ok(buffer) = client.buffer().await?
            && buffer.before_capture().is_some()
            && client.may_drain(&buffer).await?.is_ok()
        {
            match client.restore().await? {
                Restored::Waiting(edits) if !self.is_snapshots_only => {
                    return Ok(Err(Obstacle::WaitingEdits(edits)));
                }
                Restored::Done(change) => {
                    say(&format!("An earlier capture was killed. Put back: {}.", listed(&change)));
                }
                _ => {}
            }
        }
        if self.is_snapshots_only {
            return Ok(Ok(BufferUse::Never));
        }
        let change = match client.buffer().await? {
            Ok(buffer) => client.plan(&buffer, self.consent).await?,
            Err(obstacle) => {
                say(&format!("Recording snapshots alone, which give sampled shares: {obstacle}."));
                return Ok(Ok(BufferUse::Never));
            }
        };
        Ok(change.map(|change| {
            say(&match change.is_empty() {
                true => format!("The buffer of {} is on already. Nothing is changed.", self.target),
                false => format!(
                    "Setting on {}, until the capture ends: {}.",
                    self.target,
                    listed(&change)
                ),
            });
            BufferUse::Switched(self.consent)
        }))
    }

    async fn follow(
        &self,
        buffer: BufferUse,
        writer: &mut Writer,
        stopped: impl Future<Output = ()>,
        progress: &ProgressBar,
    ) -> io::Result<()> {
        let (target, account, reader) =
            (self.target.clone(), self.account.clone(), self.reader.clone());
        let sources = Sources { target, account, reader, interval: SNAPSHOT_INTERVAL, buffer };
        let (sender, mut readings) = mpsc::unbounded_channel();
        let mut following =
            std::pin::pin!(live::follow(sources, |reading| drop(sender.send(reading))));
        let mut stopped = std::pin::pin!(stopped);
        let (started, mut is_draining) = (Instant::now(), false);
        let mut listed: Option<(Micros, Instant)> = None;
        // Once it is over: that moment on the proxy's clock, which the statements have yet to reach.
        let mut ending: Option<(Instant, Option<Micros>)> = None;
        loop {
            let deadline = ending.map_or(started + self.length, |(since, _)| since + LAST_DRAIN);
            let reading = tokio::select! {
                never = &mut following => match never {},
                reading = readings.recv() => reading,
                () = &mut stopped, if ending.is_none() => None,
                () = tokio::time::sleep_until(deadline.into()) => None,
            };
            let Some(reading) = reading else {
                let end = listed.map(|(at, read)| at + read.elapsed().as_micros() as Micros);
                if ending.replace((Instant::now(), end)).is_some() {
                    return Ok(());
                }
                continue;
            };
            let is_last = match (&reading, ending) {
                (Reading::Statements(batch), Some((_, end))) => Some(batch.to) >= end,
                (Reading::CompleteTo(_), Some(_)) => !is_draining,
                (Reading::Down { .. }, Some(_)) => true,
                _ => false,
            };
            match &reading {
                Reading::Snapshot(snapshot) => listed = Some((snapshot.to, Instant::now())),
                Reading::Statements(_) => is_draining = true,
                Reading::Notice(text) => progress.suspend(|| say(&format!("warning: {text}"))),
                _ => {}
            }
            writer.take(reading)?;
            progress.set_position(started.elapsed().as_secs().min(self.length.as_secs()));
            progress.set_message(summary(writer.counts));
            if is_last {
                return Ok(());
            }
        }
    }

    /// On a new connection each time: the old ones may have been cut in the middle of an answer.
    async fn restore(&self) -> Result<(), Error> {
        let attempt = async || {
            let mut client = self.target.connect().await?;
            client.empty_table().await?;
            client.restore().await
        };
        let mut restored = attempt().await;
        for _ in 1..RESTORE_ATTEMPTS {
            if restored.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
                restored = attempt().await;
            }
        }
        const LEFT_ON: &str = "Until then the buffer stays on, with its latest statements in memory and none on disk.";
        match restored {
            Ok(Restored::Nothing) => Ok(()),
            Ok(Restored::Done(change)) => {
                say(&format!("Put back: {}.", listed(&change)));
                Ok(())
            }
            Ok(Restored::Waiting(edits)) => Err(Error::Usage(format!(
                "Someone has edited {} meanwhile, and has not loaded it. The buffer's old values now wait \
                 with that edit for LOAD MYSQL VARIABLES TO RUNTIME. {LEFT_ON}",
                edits.join(", ")
            ))),
            Err(failure) => Err(Error::Usage(format!(
                "{} Its variables could not be put back. A restart of the proxy does that, and so does \
                 the next capture. {LEFT_ON}",
                self.target.explain(&failure)
            ))),
        }
    }
}

fn refusal(obstacle: &Obstacle) -> Error {
    let remedy = match obstacle {
        Obstacle::WaitingEdits(_) => {
            "Load them, or undo them with SAVE MYSQL VARIABLES FROM RUNTIME. "
        }
        Obstacle::Cluster => "--cluster allows that. ",
        Obstacle::WasRead => "--take-buffer allows that. ",
        Obstacle::BeingRead => "If that is a `holdtime run`, ask it instead. ",
        _ => "",
    };
    Error::Usage(format!(
        "nothing was changed or recorded: {obstacle}.\n{remedy}--snapshots-only records without the \
         buffer, and gives sampled shares."
    ))
}

fn summary(Counts { statements, lost, snapshots }: Counts) -> String {
    let lost = if lost > 0 { format!(" ({} more were lost)", count(lost)) } else { String::new() };
    format!("{}{lost} and {}", counted(statements, "statement"), counted(snapshots, "snapshot"))
}

/// From this call on, none of these signals ends the process.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
        SignalKind::quit(),
    ];
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|it| Box::pin(it.recv()))).await;
    })
}

/// On standard error, if that is a terminal.
fn progress_bar(length: Duration) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{bar:24} {pos} of {len} s: {msg}. Ctrl-C ends it early");
    ProgressBar::with_draw_target(Some(length.as_secs()), ProgressDrawTarget::stderr())
        .with_style(style.unwrap_or(ProgressStyle::default_bar()))
}
