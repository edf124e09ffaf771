//! The present value of every series.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::declared::*;
use super::{AdminView, Health};
use crate::analysis::Analysis;
use crate::budget::Check;
use crate::time::Micros;
use crate::totals::{Account, BUCKET_BOUNDS, Outcome, PinCause, Tally, Totals};

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Series {
    pub tag: Option<Rc<str>>,
    pub hostgroup: Option<u32>,
    /// The value of the metric's own label.
    pub kind: Cow<'static, str>,
}

/// Of one tag's hold lengths.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Histogram {
    /// Cumulative.
    pub buckets: [u64; BUCKET_BOUNDS.len()],
    pub count: u64,
    pub sum: Micros,
}

#[derive(Default)]
pub(super) struct Values {
    pub by_metric: BTreeMap<Metric, BTreeMap<Series, i64>>,
    pub lengths: BTreeMap<Rc<str>, Histogram>,
}

impl Series {
    fn of(Account { group, pool }: Account, kind: &'static str, totals: &Totals) -> Self {
        let tag = Some(Rc::clone(totals.groups.label(group)));
        Self { tag, hostgroup: totals.pools[pool.0].hostgroup, kind: kind.into() }
    }

    fn of_kind(kind: &'static str) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    fn of_pool(hostgroup: Option<u32>, server: &str) -> Self {
        Self { tag: None, hostgroup, kind: server.to_owned().into() }
    }
}

impl Values {
    /// All that is worked out from the log.
    pub fn of_log(analysis: &Analysis) -> Self {
        let totals = &analysis.books.totals;
        let seen = &totals.observations;
        let series = |account, kind| Series::of(account, kind, totals);
        let mut values = Self::default();

        // There can be a hundred thousand holds, so each account's are added up first.
        let mut unsettled = HashMap::<Account, Micros>::default();
        analysis.provisional(|account, time| *unsettled.entry(account).or_default() += time);
        let mut open = HashMap::<Account, (i64, Micros)>::default();
        for (hold, age) in analysis.open_holds().filter_map(|(hold, age)| Some((hold, age?))) {
            let (count, oldest) = open.entry(hold.account).or_default();
            (*count, *oldest) = (*count + 1, age.max(*oldest));
        }

        for (account, tally) in totals.accounts() {
            of_tally(tally, |metric, kind, value| values.add(metric, series(account, kind), value));
        }
        unsettled
            .into_iter()
            .for_each(|(account, time)| values.add(HOLD, series(account, ""), time));
        for (account, (count, oldest)) in open {
            values.add(OPEN, series(account, ""), count);
            values.raise(OLDEST, series(account, ""), oldest);
        }
        for (&(group, _), nested) in &totals.nested {
            let tag = Some(Rc::clone(totals.groups.label(group)));
            values.add(NESTED, Series { tag, ..Series::default() }, nested.statements as i64);
        }
        for (group, details) in totals.by_group() {
            let histogram =
                values.lengths.entry(Rc::clone(totals.groups.label(group))).or_default();
            let mut below = 0;
            for (bucket, count) in histogram.buckets.iter_mut().zip(details.lengths.buckets) {
                below += count;
                *bucket += below;
            }
            histogram.count += details.lengths.count;
            histogram.sum += details.lengths.sum;
        }
        for (fault, found) in &seen.faults {
            values.add(FAULTS, Series::of_kind(fault.describe().0), found.count as i64);
        }
        let sessions = analysis.proxies.iter().map(|(_, proxy)| proxy.session_count() as u64);
        values.set_each([
            (EVENTS, seen.events),
            (SKIPPED, seen.skipped_records()),
            (OVER_CAP, totals.groups.over_cap),
            (EVICTED, seen.evicted_sessions),
            (RESTARTS, seen.restarts),
            (SESSIONS, sessions.sum()),
        ]);
        values
    }

    /// The sidecar's own state, and what the admin interface shows.
    pub fn add_health(&mut self, health: &Health<'_>, analysis: &Analysis) {
        let is_audited = analysis.proxies.iter().all(|(_, proxy)| proxy.is_audited());
        let survey = &health.survey;
        self.set_each([
            (LAG, health.lag.max(0) as u64),
            (SILENCE, health.silence.max(0) as u64),
            (AUDITED, (is_audited && survey.has_audit_log).into()),
            (EVENTS_LOG, survey.has_events_log.into()),
            (UNREAD, survey.unread_bytes),
            (UNREADABLE, survey.unreadable.len() as u64),
            (SAMPLED, health.looks_sampled.into()),
            (WITHHELD, health.is_withholding.into()),
        ]);
        if let Some(saving) = &health.saving {
            self.set_each([(DELETED, saving.deleted_bytes)]);
            self.set_each(
                saving.checkpoint_age.map(|age| (CHECKPOINT_AGE, age.as_micros() as u64)),
            );
            for (operation, count) in [
                ("load", saving.load_errors),
                ("save", saving.save_errors),
                ("delete", saving.delete_errors),
            ] {
                self.add(STATE_ERRORS, Series::of_kind(operation), count as i64);
            }
        }
        if let Some(view) = health.admin {
            self.set_each([(ADMIN_UP, view.is_some().into())]);
            view.into_iter().for_each(|view| self.add_admin(view, health, analysis));
        } else {
            self.add_given_sizes(analysis);
        }
    }

    pub fn add_budgets(&mut self, checks: &[Check]) {
        for check in checks {
            let series = Series {
                tag: Some(check.tag.as_str().into()),
                ..Series::of_kind(check.budget.name())
            };
            for (metric, value) in [(BUDGET_LIMIT, check.limit), (BUDGET_VALUE, check.value)] {
                self.add(metric, series.clone(), (value * metric.scale() as f64).round() as i64);
            }
            self.add(BUDGET_BREACHED, series, check.breached.into());
        }
    }

    /// It is kept apart from the other values of the admin interface, since it is a counter.
    pub fn add_holds_ended(&mut self, analysis: &Analysis) {
        self.set_each([(ENDED, analysis.books.totals.observations.holds_ended_by_roll_call)]);
    }

    /// Of the pools that the log has shown.
    fn add_given_sizes(&mut self, analysis: &Analysis) {
        for pool in analysis.books.totals.pools.iter().filter(|pool| !pool.server.is_empty()) {
            let given = |hostgroup| analysis.books.settings.pool_sizes.get(hostgroup, &pool.server);
            if let Some(size) = pool.hostgroup.and_then(given) {
                self.raise(POOL_SIZE, Series::of_pool(pool.hostgroup, &pool.server), size.into());
            }
        }
    }

    fn add_admin(&mut self, view: &AdminView, health: &Health<'_>, analysis: &Analysis) {
        let totals = &analysis.books.totals;
        for pool in &view.pools {
            let series = Series::of_pool(Some(pool.hostgroup), &pool.server);
            if let Some(size) = analysis.books.settings.pool_sizes.get(pool.hostgroup, &pool.server)
            {
                self.add(POOL_SIZE, series.clone(), size.into());
            }
            self.add(POOL_USED, series.clone(), pool.used.into());
            self.add(POOL_FREE, series, pool.free.into());
            self.add(WAITERS, Series::of_pool(Some(pool.hostgroup), ""), 0);
        }
        for (&hostgroup, &count) in &view.statements.waiting {
            self.add(WAITERS, Series::of_pool(Some(hostgroup), ""), count.into());
        }
        for &(account, age) in &view.statements.running {
            self.add(RUNNING, Series::of(account, "", totals), 1);
            self.raise(OLDEST_RUNNING, Series::of(account, "", totals), age);
        }
        for (index, (_, proxy)) in analysis.proxies.iter().enumerate() {
            let Some(verdict) = proxy.verdict() else { continue };
            self.set_each([(OTHER_PROXY, verdict.other_proxy.into())]);
            if verdict.other_proxy {
                continue;
            }
            for (&(account, cause), &count) in &verdict.unexplained {
                self.add(UNEXPLAINED, Series::of(account, cause, totals), count.into());
            }
            for (pool, drift) in analysis.drift(index, health.read_to) {
                let pool = &totals.pools[pool.0];
                let value = (drift * DRIFT.scale() as f64).round() as i64;
                self.add(DRIFT, Series::of_pool(pool.hostgroup, &pool.server), value);
            }
        }
    }

    fn value(&mut self, metric: Metric, series: Series) -> &mut i64 {
        self.by_metric.entry(metric).or_default().entry(series).or_default()
    }

    fn add(&mut self, metric: Metric, series: Series, part: i64) {
        *self.value(metric, series) += part;
    }

    fn raise(&mut self, metric: Metric, series: Series, least: i64) {
        let value = self.value(metric, series);
        *value = least.max(*value);
    }

    fn set_each(&mut self, values: impl IntoIterator<Item = (Metric, u64)>) {
        for (metric, value) in values {
            *self.value(metric, Series::default()) = value as i64;
        }
    }
}

/// A series that appears only at its first count is missed by `rate`, so most start at zero.
fn of_tally(tally: &Tally, mut add: impl FnMut(Metric, &'static str, i64)) {
    let work = &tally.work;
    add(HOLD, "", tally.hold());
    add(STATE, "executing", work.executing);
    add(STATE, "idle_in_transaction", work.idle_in_transaction);
    add(STATE, "pinned", tally.pinned_total());
    add(UNCONFIRMED, "", tally.unconfirmed);
    add(WAITING, "", tally.waiting);
    for ((_, cause, _), time) in
        PinCause::ALL.into_iter().zip(tally.pinned).filter(|(_, time)| *time > 0)
    {
        add(PINNED, cause, time);
    }
    for ((_, outcome), count) in Outcome::ALL.into_iter().zip(tally.transactions) {
        add(TRANSACTIONS, outcome, count as i64);
    }
    add(STATEMENTS, "read", work.reads as i64);
    add(STATEMENTS, "write", work.writes as i64);
    add(STATEMENTS, "other", work.other_statements as i64);
    add(TIMEOUTS, "", tally.pool_timeouts as i64);
    add(LOCK_ERRORS, "1205", work.lock_wait_timeouts as i64);
    add(LOCK_ERRORS, "1213", work.deadlocks as i64);
    add(OPEN, "", 0);
    add(OLDEST, "", 0);
}
