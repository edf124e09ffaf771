//! Joins the stages from statement text to totals, for any number of proxies.

mod interpreter;
mod model;
mod period;
mod sample;
#[cfg(test)]
mod tests;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) use interpreter::{Filters, GroupBy, Origin};
pub(crate) use model::Model;
pub(crate) use period::{Period, Reach};
pub(crate) use sample::{PoolUse, Process, Sample, Statements, Task};

use self::interpreter::Interpreter;
use crate::decode::Record;
use crate::hold::{Books, OpenHold, Proxy, Step};
use crate::settings::Settings;
use crate::study::{Plan, Study};
use crate::time::{LATEST_TIMESTAMP, LONG_AGO, Micros, Moment, NEVER, SECOND, Window};
use crate::totals::{Account, GroupId, MAX_GROUPS, Weight};
use crate::wait::SWEEP;

/// So many of a log's records are interpreted at a time. The code of all stages does not fit the
/// processor's caches at once, so each is given a run of work.
pub(crate) const READ_AHEAD: usize = 64;
/// With each sweep, a quiet proxy is brought up to the time of the others, and at most this far past
/// its last statement: its next one may show that its clock was stepped.
const SWEEP_REACH: Micros = 30 * SECOND;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub settings: Settings,
    pub tag_keys: Vec<String>,
    /// How many tags keep their names.
    pub max_tags: usize,
    /// Of hold lengths. They take some kilobytes for each tag.
    pub percentiles: bool,
    /// With none, there are only totals.
    pub study: Option<Plan>,
    pub by: GroupBy,
    pub filters: Filters,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
    /// What "ago" counts from.
    pub now: Micros,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            settings: Settings::default(),
            tag_keys: vec![DEFAULT_TAG_KEY.into()],
            max_tags: MAX_GROUPS,
            percentiles: true,
            study: None,
            by: GroupBy::Tag,
            filters: Filters::default(),
            since: None,
            until: None,
            now: 0,
        }
    }
}

pub(crate) const DEFAULT_TAG_KEY: &str = "conn_tag";

/// One that comes from a checkpoint must be given its options with [`Self::configure`].
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Analysis {
    #[serde(skip)]
    pub options: Options,
    pub books: Books,
    /// Each with the name of its folder.
    pub proxies: Vec<(String, Proxy)>,
    #[serde(skip)]
    interpreter: Interpreter,
    started: bool,
    next_sweep: Micros,
}

impl Analysis {
    pub fn new(options: Options) -> Self {
        let mut analysis = Self { next_sweep: LONG_AGO, ..Self::default() };
        analysis.configure(options);
        analysis
    }

    /// Goes by these options from now on.
    pub fn configure(&mut self, options: Options) {
        let Books { settings, totals, ledger } = &mut self.books;
        settings.clone_from(&options.settings);
        (totals.groups.cap, totals.has_percentiles) = (options.max_tags, options.percentiles);
        for pool in totals.pools.iter_mut().filter(|pool| !pool.server.is_empty()) {
            pool.size = pool.hostgroup.and_then(|id| settings.pool_sizes.get(id, &pool.server));
        }
        if !totals.study.is_on() {
            totals.study = Study::new(options.study.as_ref(), &mut totals.groups);
        }
        ledger.resize(totals);
        self.proxies.iter_mut().for_each(|(_, proxy)| proxy.settings_changed(settings));
        self.interpreter = Interpreter::new(settings, &totals.pools);
        self.options = options;
    }

    pub fn add_proxy(&mut self, name: String) -> usize {
        let index = self.proxies.len();
        self.proxies.push((name, Proxy::new(index)));
        index
    }

    pub fn proxy(&mut self, index: usize) -> &mut Proxy {
        &mut self.proxies[index].1
    }

    /// Its folder, if there are several.
    pub fn proxy_name(&self, index: usize) -> Option<String> {
        (self.proxies.len() > 1).then(|| self.proxies[index].0.clone())
    }

    /// Reads a record's text. The step can then wait for its turn, which the record cannot.
    pub fn interpret(&mut self, record: &Record<'_>, origin: Origin) -> Option<Step> {
        let skew = self.proxies[origin.proxy].1.skew();
        self.interpreter.step(record, origin, skew, &self.options, &mut self.books.totals)
    }

    /// Takes the steps of all proxies, in order of time.
    pub fn step(&mut self, proxy: usize, step: &mut Step) {
        if let Step::Call(call) = step
            && !std::mem::replace(&mut self.started, true)
        {
            let resolve = |moment: Moment| moment.resolve(call.start, self.options.now);
            self.books.totals.window = Window {
                since: self.options.since.map_or(LONG_AGO, resolve),
                until: self.options.until.map_or(NEVER, resolve),
            };
        }
        if let Step::Call(call) = step {
            self.begin_first_chapter(proxy, call.start);
        }
        self.proxies[proxy].1.step(step, &mut self.books);
        self.bound_tags();
        let Some(now) = self.proxies[proxy].1.latest() else { return };
        let is_sweep = now >= self.next_sweep;
        if is_sweep {
            self.next_sweep = now + SWEEP;
            for (index, (_, other)) in self.proxies.iter_mut().enumerate() {
                if let Some(latest) = other.latest().filter(|_| index != proxy) {
                    other.resolve_doubt(None, &mut self.books);
                    other.advance(now.min(latest + SWEEP_REACH), &mut self.books);
                }
            }
        }
        if is_sweep || self.books.ledger.is_overfull() {
            self.books.ledger.advance(now, &mut self.books.totals);
        }
        self.turn_chapter(now);
    }

    /// Lets time pass for a proxy whose log has been read to its end, and has been silent since.
    pub fn idle(&mut self, proxy: usize, silence: Micros) {
        let proxy = &mut self.proxies[proxy].1;
        proxy.resolve_doubt(None, &mut self.books);
        let Some(latest) = proxy.latest() else { return };
        let now = latest + silence.clamp(0, LATEST_TIMESTAMP);
        proxy.wait(now, &mut self.books);
        self.books.ledger.advance(now, &mut self.books.totals);
        self.turn_chapter(now);
    }

    /// Lets time pass for every proxy until `logged`, a time of the logs.
    pub fn pass_to(&mut self, logged: Micros) {
        for index in 0..self.proxies.len() {
            let proxy = &mut self.proxies[index].1;
            proxy.resolve_doubt(None, &mut self.books);
            let silence = proxy.latest().map_or(0, |latest| logged + proxy.skew() - latest);
            self.idle(index, silence);
        }
    }

    /// Records of this proxy's events log are lost, from its latest statement on.
    pub fn lose_track(&mut self, proxy: usize) {
        self.proxies[proxy].1.lose_track(&mut self.books);
    }

    /// Gives names to the tags that have become heavy since the cap was reached.
    pub fn promote_tags(&mut self) {
        if self.books.totals.groups.is_over_cap() {
            let weights = self.weights();
            self.books.totals.groups.promote(&weights);
        }
    }

    fn bound_tags(&mut self) {
        if self.books.totals.groups.needs_review() {
            let weights = self.weights();
            self.books.totals.groups.thin_out(&weights);
            self.books.totals.fold_retired();
        }
    }

    fn weights(&self) -> HashMap<GroupId, Weight> {
        let mut weights = HashMap::<GroupId, Weight>::default();
        for (account, tally) in self.books.totals.accounts() {
            weights.entry(account.group).or_default().hold += tally.hold();
        }
        for (account, time) in self.unsettled() {
            let weight = weights.entry(account.group).or_default();
            *weight = Weight { hold: weight.hold + time, is_holding: true };
        }
        weights
    }

    /// The timestamp of the latest statement.
    pub fn latest_logged(&self) -> Option<Micros> {
        self.proxies.iter().filter_map(|(_, proxy)| Some(proxy.latest()? - proxy.skew())).max()
    }

    pub fn finish_proxy(&mut self, proxy: usize) {
        self.proxies[proxy].1.finish(&mut self.books);
    }

    /// Settles everything, once every proxy is finished.
    pub fn finish(&mut self) {
        self.books.ledger.advance(NEVER, &mut self.books.totals);
        if self.books.totals.groups.is_over_cap() {
            let weights = self.weights();
            self.books.totals.groups.close(&weights);
            self.books.totals.fold_retired();
        }
    }

    /// The holds that are not settled, each with its age if it is thought to be open still.
    pub fn open_holds(&self) -> impl Iterator<Item = (OpenHold<'_>, Option<Micros>)> {
        self.proxies.iter().flat_map(|(_, proxy)| proxy.open_holds(&self.books.settings))
    }

    /// Time that is not in the totals yet, and is expected to be.
    pub fn provisional(&self, mut charge: impl FnMut(Account, Micros)) {
        self.unsettled().for_each(|(account, time)| charge(account, time));
        self.books.ledger.provisional(charge);
    }

    /// What the sessions hold, and have not been charged for.
    fn unsettled(&self) -> impl Iterator<Item = (Account, Micros)> {
        let running = self.proxies.iter().flat_map(|(_, proxy)| proxy.running());
        let running = running.map(|(first, time)| (first.account, time));
        self.open_holds().map(|(hold, _)| (hold.account, hold.provisional)).chain(running)
    }
}
