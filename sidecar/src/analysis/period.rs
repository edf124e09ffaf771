//! The part of an analysis that an output is about: all of it, or a sidecar's last minutes.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Analysis;
use crate::hold::OpenHold;
use crate::study::{After, CHAPTER, Chapter, Fact, LONG_GAP, Spent, Sums, Usage};
use crate::time::{LONG_AGO, Micros, NEVER, Window};
use crate::totals::{Account, GroupId, Nested, Outcome, Tally};
use crate::wait::DELAY;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// Of an analysis that is finished.
    Whole,
    /// The chapters that began within the length of so many.
    Chapters(usize),
}

pub(crate) struct Period {
    pub reach: Reach,
    /// In the log's own time.
    pub start: Micros,
    pub end: Micros,
    /// The same on the steady clock, which the usage goes by.
    pub span: Window,
    pub duration: Micros,
    /// The log has been silent for minutes with nothing held, and the period ends where it does.
    pub is_past: bool,
    pub events: u64,
    /// None of them is empty.
    pub accounts: BTreeMap<Account, Tally>,
    pub nested: HashMap<(GroupId, GroupId), Nested>,
    pub chapter: Chapter,
}

impl Period {
    pub fn by_group(&self) -> BTreeMap<GroupId, Tally> {
        let mut by_group = BTreeMap::<GroupId, Tally>::new();
        for (account, tally) in &self.accounts {
            *by_group.entry(account.group).or_default() += tally;
        }
        by_group
    }

    pub fn hold(&self) -> Micros {
        self.accounts.values().map(Tally::hold).sum()
    }
}

impl Analysis {
    pub fn period(&self, reach: Reach) -> Period {
        let totals = &self.books.totals;
        let Reach::Chapters(count) = reach else {
            let (Window { since: start, until: end }, span, duration) = self.covered(totals.window);
            let accounts = totals.accounts().filter(|(_, tally)| **tally != Tally::default());
            return Period {
                reach,
                start,
                end,
                span,
                duration,
                is_past: false,
                events: totals.observations.selected_events,
                accounts: accounts.map(|(account, tally)| (account, tally.clone())).collect(),
                nested: totals.nested.clone(),
                chapter: totals.study.chapters_since(LONG_AGO, &totals.groups),
            };
        };
        let (latest, now, skew) = self.clock().unwrap_or_default();
        let last_held = latest.max(self.books.ledger.charged_to);
        let is_past = now - last_held > CHAPTER && !self.holds_anything();
        let sums = self.sums(if is_past { last_held } else { now });
        let since = sums.at - count as Micros * CHAPTER;
        let mut chapter = totals.study.chapters_since(since, &totals.groups);
        let before = chapter.start.clone();
        let before = before.as_deref().unwrap_or(&sums);

        // What a tag had that has since gone over the cap is in another account now.
        let mut earlier = BTreeMap::<Account, Tally>::new();
        for (account, tally) in &before.accounts {
            *earlier.entry(self.shown(*account)).or_default() += tally;
        }
        let mut accounts = sums.accounts.clone();
        accounts.retain(|account, tally| {
            earlier.get(account).into_iter().for_each(|was| *tally = tally.since(was));
            *tally != Tally::default()
        });
        let nested = sums.nested.iter().map(|(pair, nested)| {
            let was = before.nested.get(pair).copied().unwrap_or_default();
            let statements = nested.statements.saturating_sub(was.statements);
            (*pair, Nested { statements, time: (nested.time - was.time).max(0) })
        });
        for (hold, age) in self.open_holds() {
            // It will be no shorter, and a stuck one must not wait for its end to be counted.
            if let Some((age, watched)) = age.zip(totals.study.watched()) {
                chapter.add_length(hold.account.group, age, watched, &totals.groups);
            }
            let (fact, spent) = unfiled(&hold, before.at);
            chapter.facts.add((totals.groups.shown(hold.account.group), fact), &spent);
        }
        Period {
            reach,
            start: before.at - skew,
            end: sums.at - skew,
            span: Window { since: before.at, until: sums.at },
            duration: (sums.at - before.at).max(0),
            is_past,
            events: sums.events.saturating_sub(before.events),
            accounts,
            nested: nested.collect(),
            chapter,
        }
    }

    /// With the time up to which it is whole.
    pub fn usage(&self, period: &Period) -> (Usage, Micros) {
        let totals = &self.books.totals;
        let mut usage = totals.study.usage.clone();
        if period.reach == Reach::Whole || period.is_past {
            usage.flush(NEVER, &totals.pools);
            return (usage, period.span.until);
        }
        let until = Usage::round(period.span.until - DELAY);
        for (account, from, to) in self.uncharged_stretches() {
            usage.held(account, from, to.min(until), &totals.pools);
        }
        usage.flush(until, &totals.pools);
        (usage, until)
    }

    /// Time that has been held and is not in the usage yet.
    pub fn uncharged_stretches(&self) -> impl Iterator<Item = (Account, Micros, Micros)> {
        let open = self.open_holds().map(|(OpenHold { account, stretch, .. }, _)| {
            (Account { group: stretch.0, ..account }, stretch.1, stretch.2)
        });
        open.chain(self.books.ledger.pending_stretches())
    }

    /// The first and last moment of the logs inside `window`, in their own time and on the steady
    /// clock, and how much time they cover: a clock can have been stepped, and logs of several
    /// proxies can overlap or have gaps between them.
    pub fn covered(&self, window: Window) -> (Window, Window, Micros) {
        let periods = self.proxies.iter().enumerate().flat_map(|(index, (_, proxy))| {
            let pools = self.books.totals.pools.iter().filter(|pool| pool.proxy == index);
            proxy.periods(pools.map(|pool| pool.first_held).min().unwrap_or(NEVER))
        });
        let clip = |(from, to, skew)| Some((window.shifted(skew).clip(from, to)?, skew));
        let mut periods: Vec<_> = periods.filter_map(clip).collect();
        periods.sort_unstable();
        let start = periods.first().map_or(window.since, |((from, _), skew)| from - skew);
        let first = periods.first().map_or(start, |((from, _), _)| *from);
        let (mut end, mut covered_to, mut duration) = (start, LONG_AGO, 0);
        for ((from, to), skew) in periods {
            if to > covered_to {
                duration += to - from.max(covered_to);
                (covered_to, end) = (to, to - skew);
            }
        }
        (
            Window { since: start, until: end },
            Window { since: first, until: covered_to.max(first) },
            duration,
        )
    }

    /// A moment on the steady clock, in the time of this proxy's log.
    pub fn logged(&self, proxy: usize, at: Micros) -> Micros {
        let Some((_, proxy)) = self.proxies.get(proxy) else { return at };
        at - proxy
            .periods(NEVER)
            .find(|(_, to, _)| at < *to)
            .map_or(proxy.skew(), |(.., skew)| skew)
    }

    /// Of the proxy that is furthest: its latest statement, its present, and the skew of both.
    pub fn clock(&self) -> Option<(Micros, Micros, Micros)> {
        let clocks = self.proxies.iter().map(|(_, it)| Some((it.latest()?, it.now()?, it.skew())));
        clocks.flatten().max_by_key(|(_, now, _)| *now)
    }

    pub(super) fn begin_first_chapter(&mut self, proxy: usize, logged: Micros) {
        if self.books.totals.study.awaits_first_chapter() {
            // One that comes from a checkpoint has its sums as of then.
            let proxy = &self.proxies[proxy].1;
            let start = self.sums(proxy.now().unwrap_or(logged + proxy.skew()));
            self.books.totals.study.turn_chapter(start);
        }
    }

    /// What a silent log last showed stays in view.
    pub(super) fn turn_chapter(&mut self, now: Micros) {
        let study = &self.books.totals.study;
        if study.is_chapter_due(now)
            && let Some((latest, ..)) = self.clock()
            && (latest >= now || study.awaits_first_chapter() || self.holds_anything())
        {
            // A tag that gets its name later brings along all that it has held, so that must be little.
            self.promote_tags();
            let start = self.sums(now);
            self.books.totals.study.turn_chapter(start);
        }
    }

    fn holds_anything(&self) -> bool {
        self.open_holds().any(|(_, age)| age.is_some())
    }

    fn shown(&self, account: Account) -> Account {
        Account { group: self.books.totals.groups.shown(account.group), ..account }
    }

    fn sums(&self, at: Micros) -> Sums {
        let totals = &self.books.totals;
        let mut accounts = BTreeMap::<Account, Tally>::new();
        for (account, tally) in totals.accounts() {
            *accounts.entry(self.shown(account)).or_default() += tally;
        }
        self.provisional(|account, time| {
            accounts.entry(self.shown(account)).or_default().work.executing += time;
        });
        for (hold, _) in self.open_holds() {
            let tally = accounts.entry(self.shown(hold.account)).or_default();
            let idle = hold.provisional - hold.executing;
            tally.work.executing -= idle;
            match hold.pin {
                Some((cause, _)) => tally.pinned[cause as usize] += idle,
                None => tally.work.idle_in_transaction += idle,
            }
        }
        Sums {
            at,
            events: totals.observations.selected_events,
            accounts,
            nested: totals.nested.clone(),
        }
    }
}

/// The idleness of an open hold from `since` on, as it would be filed if the log ended now.
fn unfiled(hold: &OpenHold<'_>, since: Micros) -> (Fact, Spent) {
    let before = hold.story.and_then(|story| story.last.clone());
    let fact = match hold.pin {
        Some((cause, _)) => Fact::Pin { cause, by: hold.culprit() },
        None => Fact::Gap { before, after: After::End(Outcome::Unknown) },
    };
    (fact, Spent::once((hold.stretch.2 - hold.idle_since.max(since)).max(0), LONG_GAP))
}
