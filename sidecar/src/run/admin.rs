//! What the admin interface has last shown.

use std::collections::{BTreeMap, VecDeque};

use holdtime_core::dialect::Side;
use holdtime_core::pool::Pool;
use holdtime_core::time::{Micros, SECOND};

use crate::admin::{Setup, Snapshot};
use crate::follow::Life;
use crate::input::Proxy;
use crate::live::{Reading, Sources, TextReader};
use crate::time;

/// Drift is a mean over this long.
const DRIFT_WINDOW: Micros = 60 * SECOND;

pub(super) struct Admin {
    pub reader: TextReader,
    /// It has answered, or failed to.
    pub has_spoken: bool,
    /// The latest of each side, while it is up.
    pub snapshots: BTreeMap<Side, Snapshot>,
    /// Why it is down.
    pub failure: Option<String>,
    /// Nothing earlier will be read.
    pub complete_to: Option<Micros>,
    answered_at: Option<Micros>,
    /// Since when, by our clock, it has refused connections.
    refusing_since: Option<Micros>,
    /// Its settings have ever had an events log.
    pub has_logged: bool,
    pub is_other_proxy: bool,
    setup: Option<Setup>,
    /// Of each side's snapshots of the last minute, by their times.
    drifts: VecDeque<(Micros, Vec<(Pool, i64)>)>,
}

impl Admin {
    pub fn new(sources: &Sources) -> Self {
        Self {
            reader: sources.reader.clone(),
            has_spoken: false,
            snapshots: BTreeMap::new(),
            failure: None,
            complete_to: None,
            answered_at: None,
            refusing_since: None,
            has_logged: false,
            is_other_proxy: false,
            setup: None,
            drifts: VecDeque::new(),
        }
    }

    pub fn note(&mut self, reading: &Reading) {
        match reading {
            Reading::Settings { setup, .. } => {
                self.setup = Some(setup.clone());
                self.has_logged |=
                    ![Side::MySql, Side::Postgres].into_iter().all(|side| self.is_log_off(side));
            }
            Reading::Snapshot(snapshot) => {
                if !self.is_up() {
                    tracing::info!("reading the admin interface");
                }
                (self.has_spoken, self.failure, self.refusing_since) = (true, None, None);
                self.answered_at = Some(snapshot.to);
                self.snapshots.insert(snapshot.side, snapshot.clone());
            }
            Reading::Down { cause, is_refused } => {
                self.has_spoken = true;
                self.refusing_since =
                    is_refused.then(|| self.refusing_since.unwrap_or_else(time::now));
                self.failure = Some(cause.clone());
                self.snapshots.clear();
            }
            Reading::CompleteTo(at) => self.complete_to = Some(*at),
            Reading::Notice(text) => tracing::warn!("{text}"),
            Reading::Statements(_) | Reading::Lost { .. } | Reading::Gone { .. } => {}
        }
    }

    pub fn is_up(&self) -> bool {
        !self.snapshots.is_empty()
    }

    pub fn life(&self) -> Life {
        match (self.answered_at, self.refusing_since) {
            (Some(at), _) if self.is_up() => Life::Alive(at),
            (Some(at), Some(since)) => Life::Refusing(at, since),
            _ => Life::Unknown,
        }
    }

    /// Whether the proxy is known to write no events log for this side.
    pub fn is_log_off(&self, side: Side) -> bool {
        let variable = format!("{}-eventslog_filename", side.dialect().prefix);
        self.setup.as_ref().is_some_and(|setup| setup[&variable].as_str().is_none_or(str::is_empty))
    }

    /// Takes the drift of each snapshot that the pipelines have come to.
    pub fn note_drift(&mut self, proxy: &Proxy) {
        let is_other =
            proxy.pipelines().filter_map(|it| it.last_snapshot()).any(|it| it.is_other_proxy);
        if !std::mem::replace(&mut self.is_other_proxy, is_other) && is_other {
            tracing::warn!(
                "the admin interface does not list the log's sessions, so it is another proxy's"
            );
        }
        for snapshot in proxy.pipelines().filter_map(|it| it.last_snapshot()) {
            if !snapshot.is_other_proxy && self.drifts.iter().all(|(at, _)| *at != snapshot.at) {
                self.drifts.push_back((snapshot.at, snapshot.drift.clone()));
                self.drifts.retain(|(at, _)| (snapshot.at - at).abs() < DRIFT_WINDOW);
            }
        }
    }

    pub fn mean_drift(&self) -> impl Iterator<Item = (&Pool, f64)> {
        let mut sums = BTreeMap::<&Pool, (i64, u32)>::new();
        for (pool, drift) in self.drifts.iter().flat_map(|(_, drifts)| drifts) {
            let sum = sums.entry(pool).or_default();
            *sum = (sum.0 + drift, sum.1 + 1);
        }
        sums.into_iter().map(|(pool, (sum, count))| (pool, sum as f64 / f64::from(count)))
    }
}
