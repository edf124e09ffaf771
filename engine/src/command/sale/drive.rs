//! The open loop: each visit starts at its time, however many are still waiting for answers.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::progress;
use super::schedule::{Errand, Schedule};
use super::state::Sale;
use super::tally::Step;
use crate::command::console::say;

/// Short enough for the summary to come before a container is killed.
const GRACE_AFTER_SIGNAL: Duration = Duration::from_secs(3);

pub(super) struct Signals([Signal; 2]);

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub(super) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

pub(super) struct Span {
    /// While visitors arrived.
    pub(super) open: Duration,
    /// Until the last of them had left.
    pub(super) elapsed: Duration,
    pub(super) interrupted: bool,
}

pub(super) async fn run(sale: &Arc<Sale>, signals: &mut Signals) -> Span {
    let (start, mut visits) = (Instant::now(), JoinSet::new());
    let progress = tokio::spawn(progress::report(Arc::clone(sale), start));
    let mut interrupted = tokio::select! {
        biased;
        () = signals.next() => true,
        () = admit(sale, start, &mut visits) => false,
    };
    let open = start.elapsed().min(sale.args.duration);

    // Each step of a visit has a timeout, so this ends.
    if !interrupted {
        interrupted = tokio::select! {
            () = signals.next() => true,
            () = drain(&mut visits) => false,
        };
    }
    if interrupted {
        say("Stopping: waiting a moment for the visits in flight.");
        tokio::select! {
            () = signals.next() => {}
            () = sleep(GRACE_AFTER_SIGNAL) => {}
            () = drain(&mut visits) => {}
        }
    }
    visits.shutdown().await;
    progress.abort();
    Span { open, elapsed: start.elapsed(), interrupted }
}

async fn admit(sale: &Arc<Sale>, start: Instant, visits: &mut JoinSet<()>) {
    for arrival in Schedule::new(&sale.args) {
        if sale.pool.is_none() && !matches!(arrival.errand, Errand::Buy(_)) {
            continue;
        }
        let (due, step) = (start + arrival.at, Step::first_of(arrival.errand));
        if due > Instant::now() {
            sleep_until(due).await;
        } else {
            // Behind the schedule, a signal must still get through.
            tokio::task::coop::consume_budget().await;
        }
        while visits.try_join_next().is_some() {}
        let mut tally = sale.tally();
        tally.offer(step);
        if visits.len() >= sale.args.max_in_flight as usize {
            tally.shed(step);
            continue;
        }
        drop(tally);
        let sale = Arc::clone(sale);
        visits.spawn(async move {
            sale.tally().lag.record(due.elapsed());
            sale.visit(arrival, due).await;
        });
    }
    sleep_until(start + sale.args.duration).await;
}

async fn drain(visits: &mut JoinSet<()>) {
    while visits.join_next().await.is_some() {}
}
