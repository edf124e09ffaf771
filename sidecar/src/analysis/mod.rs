//! Joins the stages from statement text to totals, for any number of proxies.

mod interpreter;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(crate) use interpreter::{Filters, GroupBy, Origin};

use self::interpreter::Interpreter;
use crate::decode::Record;
use crate::hold::{Books, OpenHold, Proxy, Step};
use crate::settings::Settings;
use crate::time::{LATEST_TIMESTAMP, LONG_AGO, MILLISECOND, Micros, Moment, NEVER, SECOND, Window};
use crate::totals::{Account, Totals};
use crate::wait::Ledger;

/// How often a quiet proxy is brought up to the time of the others.
const SWEEP: Micros = 100 * MILLISECOND;
/// And at most how far past its last statement: its next one may show that its clock was stepped.
const SWEEP_REACH: Micros = 30 * SECOND;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub settings: Settings,
    pub tag_keys: Vec<String>,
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
            by: GroupBy::Tag,
            filters: Filters::default(),
            since: None,
            until: None,
            now: 0,
        }
    }
}

pub(crate) const DEFAULT_TAG_KEY: &str = "conn_tag";

pub(crate) struct Analysis {
    pub options: Options,
    pub books: Books,
    /// Each with the name of its folder.
    pub proxies: Vec<(String, Proxy)>,
    interpreter: Interpreter,
    started: bool,
    next_sweep: Micros,
}

impl Analysis {
    pub fn new(options: Options) -> Self {
        let settings = options.settings.clone();
        Self {
            interpreter: Interpreter::new(&settings),
            books: Books { settings, totals: Totals::default(), ledger: Ledger::default() },
            options,
            proxies: Vec::new(),
            started: false,
            next_sweep: LONG_AGO,
        }
    }

    pub fn add_proxy(&mut self, name: String) -> usize {
        let index = self.proxies.len();
        self.proxies.push((name, Proxy::new(index)));
        index
    }

    pub fn proxy(&mut self, index: usize) -> &mut Proxy {
        &mut self.proxies[index].1
    }

    /// Reads a record's text. The step can then wait for its turn, which the record cannot.
    pub fn interpret(&mut self, record: &Record<'_>, origin: Origin) -> Option<Step> {
        let skew = self.proxies[origin.proxy].1.skew();
        self.interpreter.step(record, origin, skew, &self.options, &mut self.books.totals)
    }

    /// Takes the steps of all proxies, in order of time.
    pub fn step(&mut self, proxy: usize, step: Step) {
        if let Step::Call(call) = &step
            && !std::mem::replace(&mut self.started, true)
        {
            let resolve = |moment: Moment| moment.resolve(call.start, self.options.now);
            self.books.totals.window = Window {
                since: self.options.since.map_or(LONG_AGO, resolve),
                until: self.options.until.map_or(NEVER, resolve),
            };
        }
        self.proxies[proxy].1.step(step, &mut self.books);
        let Some(now) = self.proxies[proxy].1.latest() else { return };
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP;
            for (index, (_, other)) in self.proxies.iter_mut().enumerate() {
                if let Some(latest) = other.latest().filter(|_| index != proxy) {
                    other.resolve_doubt(None, &mut self.books);
                    other.advance(now.min(latest + SWEEP_REACH), &mut self.books);
                }
            }
        }
        self.books.ledger.advance(now, &mut self.books.totals);
    }

    /// Lets time pass for a proxy whose log has been read to its end, and has been silent since.
    pub fn idle(&mut self, proxy: usize, silence: Duration) {
        let proxy = &mut self.proxies[proxy].1;
        proxy.resolve_doubt(None, &mut self.books);
        let Some(latest) = proxy.latest() else { return };
        let now = latest + silence.as_micros().min(LATEST_TIMESTAMP as u128) as Micros;
        proxy.advance(now, &mut self.books);
        self.books.ledger.advance(now, &mut self.books.totals);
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
    }

    /// The holds that are not settled, each with its age if it is thought to be open still.
    pub fn open_holds(&self) -> impl Iterator<Item = (OpenHold, Option<Micros>)> {
        self.proxies.iter().flat_map(|(_, proxy)| proxy.open_holds(&self.books.settings))
    }

    /// Time that is not in the totals yet, and is expected to be.
    pub fn provisional(&self, mut charge: impl FnMut(Account, Micros)) {
        self.open_holds().for_each(|(hold, _)| charge(hold.account, hold.provisional));
        self.books.ledger.provisional(charge);
    }
}
