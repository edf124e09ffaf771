//! Sets the metrics that say how things stand at the moment of a scrape.

use std::collections::BTreeMap;

use holdtime_core::hold::State;
use holdtime_core::pool::{Hostgroup, Pool};
use holdtime_core::quality::Verdict;
use holdtime_core::tag::Tag;
use holdtime_core::time::{Micros, seconds};
use metrics::Label;

use super::admin::Admin;
use super::follower::Follower;
use crate::budget::Check;
use crate::follow::Logs;
use crate::metrics::declared::*;
use crate::metrics::{Metrics, hostgroup_label, label, pool_labels};
use crate::render::QualityView;
use crate::summary::Summary;

pub(super) fn set(follower: &Follower, recent: &Summary, quality: &QualityView, checks: &[Check]) {
    WITHHELD.set(follower.is_withholding);
    GONE.set(follower.gone().is_some());
    SAMPLED.set(follower.looks_sampled);
    LAG.set(seconds(follower.logs.as_ref().map_or(0, Logs::lag)));
    for (verdict, name) in [
        (Verdict::Sound, "sound"),
        (Verdict::Estimated, "estimated"),
        (Verdict::Unusable, "unusable"),
    ] {
        QUALITY.set_with(vec![label("verdict", name)], quality.verdict == verdict);
    }
    quality
        .reasons
        .iter()
        .for_each(|it| QUALITY_REASON.set_with(vec![label("reason", it.kind)], 1));
    if !follower.is_withholding {
        set_holds(follower);
        set_budgets(checks);
    }
    if let Some(logs) = &follower.logs {
        let is_on = |log: holdtime_log::Log| {
            !follower.admin.as_ref().is_some_and(|it| it.is_log_off(crate::input::side(log.side)))
        };
        let mut events_logs = logs.survey.logs.iter().filter(|it| !it.log.is_audit && !it.is_gone);
        EVENTS_LOG.set(events_logs.any(|it| is_on(it.log)));
        AUDIT_LOG.set(logs.survey.has_audit_log());
        SILENCE.set(seconds(logs.silence()));
        UNREAD.set(logs.survey.unread_bytes as f64);
        UNREADABLE.set(logs.survey.unreadable.len() as f64);
        follower.disk.set_metrics();
    }
    follower.state.iter().for_each(|state| state.set_metrics());
    match &follower.admin {
        Some(admin) => set_admin(admin, follower),
        None => recent.bucket.pools.keys().for_each(|pool| set_size(pool, None, follower)),
    }
}

fn set_holds(follower: &Follower) {
    let (metrics, holds) = (&follower.sums.metrics, follower.proxy.open_holds());
    let now = follower.now();
    let ages = holds.iter().map(|hold| (&hold.tag, &hold.pool, now - hold.since));
    for (labels, (count, oldest)) in by_series(metrics, ages) {
        OPEN_HOLDS.set_with(labels.clone(), count);
        OLDEST_HOLD.set_with(labels, seconds(oldest));
    }
    let mut unexplained = BTreeMap::<Vec<Label>, u32>::new();
    for hold in holds.iter().filter(|hold| hold.is_from_snapshot) {
        let cause = match hold.state {
            State::Executing => continue,
            State::IdleInTransaction => "transaction",
            State::Pinned(cause) => cause.name(),
        };
        let labels = [metrics.labels(&hold.tag, &hold.pool.hostgroup), vec![label("cause", cause)]];
        *unexplained.entry(labels.concat()).or_default() += 1;
    }
    unexplained.into_iter().for_each(|(labels, count)| UNEXPLAINED.set_with(labels, count));
    SESSIONS.set(follower.proxy.pipelines().map(|it| it.session_count()).sum::<usize>() as f64);
}

fn set_budgets(checks: &[Check]) {
    for check in checks {
        let labels = vec![label("tag", &check.tag), label("budget", check.budget.name())];
        BUDGET_LIMIT.set_with(labels.clone(), check.limit);
        BUDGET_VALUE.set_with(labels.clone(), check.value);
        BUDGET_BREACHED.set_with(labels, check.breached);
    }
}

fn set_admin(admin: &Admin, follower: &Follower) {
    ADMIN_UP.set(admin.is_up());
    let (metrics, proxy) = (&follower.sums.metrics, &follower.proxy);
    if !follower.is_withholding {
        metrics.set_admin_counters();
    }
    if !admin.is_up() {
        return;
    }
    for snapshot in admin.snapshots.values() {
        for it in &snapshot.pools {
            let hostgroup =
                Hostgroup { proxy: "".into(), side: snapshot.side, id: Some(it.hostgroup) };
            WAITERS.set_with(Vec::from_iter(hostgroup_label(&hostgroup)), 0);
            let pool = Pool::new(hostgroup, &it.server);
            set_size(&pool, it.size, follower);
            POOL_USED.set_with(pool_labels(&pool), it.used);
            POOL_FREE.set_with(pool_labels(&pool), it.free);
        }
    }
    admin.mean_drift().for_each(|(pool, drift)| DRIFT.set_with(pool_labels(pool), drift));
    OTHER_PROXY.set(admin.is_other_proxy);
    for snapshot in proxy.pipelines().filter_map(|it| it.last_snapshot()) {
        for (hostgroup, count) in &snapshot.waiting {
            WAITERS.set_with(Vec::from_iter(hostgroup_label(hostgroup)), *count);
        }
        let running = snapshot.running.iter().map(|(tag, pool, age)| (tag, pool, *age));
        for (labels, (count, oldest)) in by_series(metrics, running) {
            RUNNING.set_with(labels.clone(), count);
            OLDEST_RUNNING.set_with(labels, seconds(oldest));
        }
        let blocked =
            by_series(metrics, snapshot.blocked.iter().map(|(root, pool)| (root, pool, 0)));
        blocked.into_iter().for_each(|(labels, (count, _))| BLOCKING.set_with(labels, count));
    }
}

/// A size that was given goes before that of a snapshot. One that is inferred is not served.
fn set_size(pool: &Pool, listed: Option<u32>, follower: &Follower) {
    let settings = follower.settings.side(pool.hostgroup.side);
    let given = pool.hostgroup.id.and_then(|id| settings.pool_sizes.get(id, &pool.server));
    given.or(listed).into_iter().for_each(|size| POOL_SIZE.set_with(pool_labels(pool), size));
}

/// How many of these ages each tag has in each hostgroup, and the highest.
fn by_series<'a>(
    metrics: &Metrics,
    ages: impl Iterator<Item = (&'a Tag, &'a Pool, Micros)>,
) -> BTreeMap<Vec<Label>, (u32, Micros)> {
    // There can be a hundred thousand, so labels are made only for the sums.
    let mut by_account = foldhash::HashMap::<_, (u32, Micros)>::default();
    for (tag, pool, age) in ages {
        let sum = by_account.entry((tag, pool)).or_default();
        *sum = (sum.0 + 1, sum.1.max(age));
    }
    let mut series = BTreeMap::<_, (u32, Micros)>::new();
    for ((tag, pool), (count, oldest)) in by_account {
        let sum = series.entry(metrics.labels(tag, &pool.hostgroup)).or_default();
        *sum = (sum.0 + count, sum.1.max(oldest));
    }
    series
}
