//! Reads the sources, adds up what they give, and takes checkpoints.

use std::time::{Duration, Instant};

use bytesize::ByteSize;
use holdtime_core::hold::Batch;
use holdtime_core::settings::ProxySettings;
use holdtime_core::time::{LONG_AGO, Micros, NEVER, Window};
use holdtime_log::{Expired, Start};

use super::Config;
use super::admin::Admin;
use super::disk::Disk;
use crate::budget::Budget;
use crate::error::Error;
use crate::follow::{Life, Logs, RECENT, Recent};
use crate::history::Slice;
use crate::input::Proxy;
use crate::live::{self, Reading};
use crate::metrics::Metrics;
use crate::state::{Checkpoint, State};
use crate::time;

/// How often the logs are looked at while they are silent.
const POLL: Duration = Duration::from_millis(200);
/// A backlog waits this long for the admin interface's settings.
const ADMIN_PATIENCE: Duration = Duration::from_secs(3);
/// After a restart the counters are served this late at most, caught up or not.
const LONGEST_WITHHELD: Duration = Duration::from_secs(600);
/// Slices are closed with each checkpoint, and otherwise after this long or when there are many.
const CLOSE_AFTER: Duration = Duration::from_secs(15);

pub(super) struct Follower {
    pub config: Config,
    pub proxy: Proxy,
    pub settings: ProxySettings,
    pub logs: Option<Logs>,
    pub admin: Option<Admin>,
    pub disk: Disk,
    pub sums: Sums,
    pub state: Option<State>,
    pub started: Instant,
    /// Its counters are behind those that it served before its restart.
    pub is_withholding: bool,
    /// It has passed over what the logs had at its start.
    pub began_at_end: bool,
    pub looks_sampled: bool,
    /// What the admin interface last gave as its settings, as JSON.
    admin_settings: Option<String>,
    /// When the latest checkpoint was taken, and how long that took.
    saved: (Instant, Duration),
    closed: Instant,
    /// The history has all before this, though there is no checkpoint that says so.
    history_from: Micros,
}

/// Where every batch goes.
pub(super) struct Sums {
    pub metrics: Metrics,
    pub recent: Recent,
}

impl Sums {
    fn add(&mut self, batch: &Batch, now: Micros) {
        self.metrics.add(batch);
        self.recent.add(batch, now);
    }
}

impl Follower {
    pub fn new(config: Config, admin: Option<&live::Sources>) -> Result<Self, Error> {
        let open = |path| State::open(path, config.retention.is_on());
        let mut state = config.state_dir.as_deref().map(open).transpose()?;
        let loaded = state.as_mut().and_then(State::load);
        let is_resumed = loaded.is_some();
        let (Checkpoint { counters, sides, places, admin_settings, .. }, served) =
            loaded.unwrap_or_default();

        // A checkpoint that was taken with no log is no place in one.
        let start = match (places, config.from_start) {
            (Some(places), _) => Start::At(places),
            (None, true) if !is_resumed => Start::Beginning,
            (None, _) => Start::Last(0),
        };
        let is_at_end = matches!(start, Start::Last(_));
        let latest = sides.iter().filter_map(|(_, replay)| replay.latest).max();
        let logs = (!config.logs.is_empty())
            .then(|| Logs::open(&config.logs, start, latest))
            .transpose()?;
        logs.iter().for_each(|logs| warn_of_logs(logs, &config));

        let admin_settings = admin_settings.filter(|_| admin.is_some());
        let settings = first_settings(&config, logs.as_ref(), admin_settings.as_deref());
        let mut proxy = Proxy::new(&config.name, &settings, &config.options.parse, Window::ALL);
        // With no log, the statements since are lost. The first snapshot shows the holds again.
        if logs.is_some() && !is_at_end {
            sides.iter().for_each(|(side, replay)| proxy.resume(*side, replay));
        }

        let (mut slices, mut stored_to) = (Vec::new(), None);
        if let Some(state) = &mut state {
            let mut history = state.history(config.name.as_str().into());
            stored_to = history.available().map(|it| it.until);
            let last_minutes = stored_to.map(|until| Window::new(until - RECENT, NEVER));
            last_minutes.into_iter().for_each(|it| history.read(it, |slice| slices.push(slice)));
        }
        let wanted = config.budget.as_ref().map(Budget::named_tags).unwrap_or_default();
        let mut follower = Self {
            sums: Sums {
                metrics: Metrics::new(counters, served, config.max_tags, wanted.clone()),
                recent: Recent::new(slices, config.max_tags, wanted),
            },
            began_at_end: is_at_end && logs.as_ref().is_some_and(|it| it.survey.has_events_log()),
            is_withholding: is_resumed && logs.is_some(),
            history_from: stored_to
                .filter(|_| !is_resumed && config.from_start)
                .unwrap_or(LONG_AGO),
            admin: admin.map(Admin::new),
            disk: Disk::default(),
            looks_sampled: false,
            started: Instant::now(),
            saved: (Instant::now(), Duration::ZERO),
            closed: Instant::now(),
            config,
            proxy,
            settings,
            logs,
            state,
            admin_settings,
        };
        // Where it began must be on disk before anything is counted.
        follower.save();
        follower.state.iter_mut().for_each(State::wait);
        Ok(follower)
    }

    /// Reads what there is for some milliseconds.
    pub fn read(&mut self) {
        let awaits_admin = self.awaits_admin();
        let Self { proxy, sums, .. } = self;
        if let Some(logs) = self.logs.as_mut().filter(|_| !awaits_admin) {
            let life = self.admin.as_ref().map_or(Life::Unknown, Admin::life);
            logs.read(proxy, life, |batch, now| sums.add(batch, now));
            self.is_withholding &= !logs.is_caught_up && self.started.elapsed() < LONGEST_WITHHELD;
            self.disk.measure(&logs.folders);
        }
        if let Some(demo) = &mut self.config.demo {
            demo.play(proxy, |batch, now| sums.add(batch, now));
        }
        if let Some(admin) = &mut self.admin {
            admin.note_drift(proxy);
        }
    }

    /// Takes a checkpoint or closes slices, if that is due. No request should wait for this.
    pub fn keep_up(&mut self) {
        if self.is_checkpoint_due() {
            self.save();
        } else if self.closed.elapsed() >= CLOSE_AFTER || self.sums.recent.is_crowded() {
            self.close_slices();
        }
    }

    /// How long it may wait for a message.
    pub fn rest(&self) -> Duration {
        let is_behind = self.logs.as_ref().is_some_and(|logs| !logs.is_caught_up);
        if is_behind && !self.awaits_admin() { Duration::ZERO } else { POLL }
    }

    pub fn take_reading(&mut self, mut reading: Reading) {
        self.admin.iter_mut().for_each(|admin| admin.note(&reading));
        let is_gone = self.logs.as_ref().is_some_and(|logs| logs.gone.is_some());
        if is_gone && matches!(reading, Reading::Snapshot(_)) {
            // The log may be back with the proxy, and a sample would end the holds that it has.
            self.read();
        }
        let Some(admin) = &self.admin else { return };
        match (&mut reading, &self.logs) {
            (Reading::Settings { at, setup }, logs) => {
                let Ok(settings) = ProxySettings::from_proxy(setup) else { return };
                tracing::info!("taking the proxy's settings from the admin interface");
                self.settings = settings.with_pool_sizes(&self.config.options.pool_sizes);
                self.admin_settings = Some(setup.to_string());
                // A backlog is read with the present settings.
                let at = logs.as_ref().map_or(*at, |logs| logs.latest.unwrap_or(LONG_AGO));
                self.proxy.set_settings(at, &self.settings);
            }
            (Reading::CompleteTo(at), None) => {
                self.proxy.advance(*at).iter().for_each(|batch| self.sums.add(batch, *at));
            }
            // Snapshots would pile up while a long backlog is read.
            (Reading::Snapshot(_), Some(logs)) if logs.lag() > RECENT => {}
            (Reading::Snapshot(snapshot), Some(logs)) => {
                // An interface that has always said that a log which is here is off may be another proxy's.
                let is_believed = admin.has_logged || !logs.survey.has_events_log();
                snapshot.is_only_source =
                    logs.gone.is_some() || (is_believed && admin.is_log_off(snapshot.side));
                self.proxy.take_reading(&reading, &[]);
            }
            (Reading::CompleteTo(_), Some(_)) => {}
            _ => self.proxy.take_reading(&reading, &[]),
        }
    }

    /// The time that the sources have come to.
    pub fn now(&self) -> Micros {
        let now = self
            .logs
            .as_ref()
            .map_or(self.admin.as_ref().and_then(|it| it.complete_to), |it| it.now);
        now.unwrap_or_else(time::now)
    }

    /// Why nothing is known to be held.
    pub fn gone(&self) -> Option<String> {
        let cause = match (&self.logs, &self.admin) {
            (_, Some(admin)) if admin.is_up() && !admin.is_other_proxy => None,
            (Some(logs), admin) => {
                logs.gone.or_else(|| logs.doubt(admin.as_ref().map_or(Life::Unknown, Admin::life)))
            }
            (None, admin) => admin.as_ref()?.failure.as_deref(),
        };
        cause.map(String::from)
    }

    /// All that memory and the history have of `window`, and all the time that they have.
    pub fn sum(&mut self, window: Window, unsettled: &[Batch]) -> (Slice, Option<Window>) {
        let recent = &mut self.sums.recent;
        let in_memory = recent.extent(unsettled);
        let Some(state) = &mut self.state else {
            return (recent.sum(window, unsettled), in_memory);
        };
        let kept = state.kept().into_iter().chain(in_memory).reduce(Window::hull);
        let memory_from = recent.latest(&[]).map_or(LONG_AGO, |latest| latest - RECENT);
        if window.length() <= 0 || window.since >= memory_from {
            return (recent.sum(window, unsettled), kept);
        }
        let (mut sum, mut history) =
            (Slice::new(window), state.history(self.config.name.as_str().into()));
        history.read(window, |slice| sum.add_part(&slice));
        sum.bucket.evidence.counts.unread_sources += history.warnings.len() as u64;
        history.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        recent.add_unclosed(&mut sum, unsettled);
        (sum, kept)
    }

    pub fn stop(mut self) -> Result<(), Error> {
        self.save();
        self.state.iter_mut().for_each(State::wait);
        if self.state.is_some_and(|state| state.is_failing()) {
            Err(Error::Unsaved)
        } else {
            Ok(())
        }
    }

    fn awaits_admin(&self) -> bool {
        self.admin.as_ref().is_some_and(|admin| !admin.has_spoken)
            && self.started.elapsed() < ADMIN_PATIENCE
    }

    /// Also as soon as a file has gone, since the last checkpoint may have needed it.
    fn is_checkpoint_due(&mut self) -> bool {
        let (at, took) = self.saved;
        let is_due = at.elapsed() >= self.config.checkpoint_interval
            || self.logs.as_ref().is_some_and(|logs| logs.watcher.has_lost_saved_place());
        // Checkpoints must leave time for reading.
        let is_due = is_due && at.elapsed() >= 4 * took;
        self.state
            .as_mut()
            .is_some_and(|it| (is_due && !it.is_writing()) || it.has_much_history_to_save())
    }

    fn close_slices(&mut self) {
        self.sums.metrics.update();
        let mut slices = self.sums.recent.close();
        slices.retain(|slice| slice.bucket.period.since >= self.history_from);
        self.state.iter_mut().for_each(|state| state.add_to_history(&slices));
        self.closed = Instant::now();
    }

    /// These batches as the history would have them.
    fn history_of(&self, batches: &[Batch]) -> Vec<Slice> {
        let mut slices = self.sums.recent.slices_of(batches, self.now());
        slices.retain(|slice| slice.bucket.period.since >= self.history_from);
        slices
    }

    fn save(&mut self) {
        if self.state.is_none() {
            return;
        }
        let began = Instant::now();
        self.close_slices();
        let (now, retention) = (self.now(), self.config.retention);
        let unsettled = self.history_of(&self.proxy.present(now).1);
        let (mut carried, mut sides) = (Vec::new(), Vec::new());
        for (side, batch, replay) in self.proxy.checkpoint() {
            carried.extend(batch.split());
            sides.push((side, replay));
        }
        let watcher = self.logs.as_mut().map(|logs| &mut logs.watcher);
        let expired = watcher.as_ref().filter(|_| retention.is_on());
        let expired = expired.map_or(Expired::default(), |it| it.expired(retention, time::now()));
        let checkpoint = Checkpoint {
            counters: self.sums.metrics.counters_with(&carried),
            sides,
            places: watcher.map(|watcher| watcher.places()),
            admin_settings: self.admin_settings.clone(),
            ..Checkpoint::default()
        };
        let carried = self.history_of(&carried);
        if let Some(state) = &mut self.state {
            state.save(checkpoint, [&carried, &unsettled], expired);
        }
        self.saved = (Instant::now(), began.elapsed());
    }
}

/// Those that the admin interface last gave, or else those of the options or beside the logs.
fn first_settings(config: &Config, logs: Option<&Logs>, of_admin: Option<&str>) -> ProxySettings {
    let of_admin =
        of_admin.and_then(|json| ProxySettings::from_proxy(&serde_json::from_str(json).ok()?).ok());
    let (folder, mut warnings) = (logs.and_then(|logs| logs.folders.first()), Vec::new());
    let settings = of_admin
        .unwrap_or_else(|| config.options.settings_for(folder.map(AsRef::as_ref), &mut warnings));
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    settings.with_pool_sizes(&config.options.pool_sizes)
}

fn warn_of_logs(logs: &Logs, config: &Config) {
    if logs.latest.is_some() {
        tracing::info!("going on from the checkpoint");
    }
    if !logs.survey.has_events_log() {
        tracing::warn!("no events log with records under --log; waiting for one");
    }
    if !logs.survey.has_audit_log() {
        tracing::warn!(
            "no audit log with records under --log; only --admin can show disconnects until there is one"
        );
    }
    let kept = ByteSize(logs.watcher.passed_over_bytes());
    if config.retention.is_on() && kept.as_u64() > 0 {
        tracing::warn!("retention will leave {kept} of older files, since they have not been read");
    }
}
