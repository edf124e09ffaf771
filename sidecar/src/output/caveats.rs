//! What the reader must know before trusting the figures.
//!
//! A warning says that this input makes figures wrong or incomplete, and what to do about it.
//! A note states a limit of the method or of the log's format.

use super::report::Report;
use super::sampling::sign_of_sampling;
use super::text::{count, counted, duration, length, percent};
use crate::analysis::{Analysis, GroupBy, Period, Reach};
use crate::hold::UNAUDITED_SILENCE;
use crate::time::{Micros, SECOND, Window, seconds, timestamp};
use crate::totals::{GroupId, Observations, PoolId, UNTAGGED};

/// Keys whose value differs on every request or on none.
const USELESS_KEYS: [&str; 7] =
    ["traceparent", "tracestate", "db_driver", "framework", "ddpv", "dde", "hostgroup"];
const KEYS_NAMED: usize = 12;

pub(super) fn warnings(report: &Report, analysis: &Analysis) -> Vec<String> {
    let checks = [
        nothing_selected,
        mostly_untagged,
        incomplete_log,
        no_audit_log,
        joined_late,
        stops_early,
        mixed_proxies,
        restarts,
        unknown_ends,
        other_pool_size,
        unused_pool_size,
        no_insert_ids,
        no_digests,
        rules_pin,
        rules_excuse,
        over_caps,
    ];
    let mut warnings: Vec<String> =
        checks.iter().filter_map(|check| check(report, analysis)).collect();
    for (fault, found) in &seen(analysis).faults {
        let places = found.first.iter().map(|at| format!("{} offset {}", at.file, at.offset));
        let more = if found.count > found.first.len() as u64 { ", …" } else { "" };
        let places = places.collect::<Vec<_>>().join(", ");
        warnings.push(format!(
            "{} ({}): {places}{more}",
            fault.describe().1,
            counted(found.count, "time")
        ));
    }
    warnings
}

pub(super) fn notes(report: &Report, analysis: &Analysis, period: &Period) -> Vec<String> {
    let seen = seen(analysis);
    let mut notes = Vec::new();
    if report.pools.iter().any(|pool| pool.ran_full) {
        notes.push(
            "A pool ran full. The log gives one duration for waiting and running, so waiting, and \
             the executing time of each hold's first statement, are estimates."
                .into(),
        );
    }
    let none_given = analysis.books.totals.pools.iter().all(|pool| pool.size.is_none());
    if none_given && report.pools.iter().any(|pool| pool.size_inferred) {
        notes.push("A pool's size was inferred from the log; --pool-size or --settings gives a better estimate.".into());
    } else if report.pools.iter().any(|pool| pool.size.is_none()) {
        notes.push(
            "With no pool size, waiting is found only where quick statements show it. If a pool \
             was full, give --pool-size or --settings."
                .into(),
        );
    }
    if seen.inferred_transactions > 0 {
        notes.push(format!(
            "{} had no start in the log, and counted from the first statement that could have \
             opened one. Their statements count as separate holds, and only the longest gap of each \
             is itemised.",
            counted(seen.inferred_transactions, "transaction"),
        ));
    }
    if period.chapter.facts.has_forgotten() || period.chapter.outlines.has_forgotten() {
        notes.push(
            "There are more distinct statements than are kept. The lightest were forgotten, so the \
             figures for single statements and gaps may be too low."
                .into(),
        );
    }
    if period.chapter.has_shed {
        notes.push(
            "More holds were open than are followed statement by statement, so findings may be too \
             low, and timelines missing."
                .into(),
        );
    }
    let forgotten = analysis.books.totals.study.usage.crunches.forgotten;
    if forgotten > 0 && period.reach == Reach::Whole {
        notes.push(format!(
            "At least {} of a full pool, those with the least waiting, are not listed.",
            counted(forgotten, "period")
        ));
    }
    if !analysis.books.settings.given {
        notes.push(
            "ProxySQL's settings are taken to be its defaults; if they differ, give --settings."
                .into(),
        );
    }
    if seen.without_errno > 0 && seen.with_insert_id + seen.without_insert_id == 0 {
        notes.push("The log has no insert id. If it is from before ProxySQL 2.5.2, auto-increment pins are missing.".into());
    }
    let errors =
        if seen.without_errno > 0 { "errors (this format has no error numbers), " } else { "" };
    notes.push(format!(
        "The log cannot show pins by {errors}warnings or multiplex=0 query rules. Waiting for a \
         row lock counts as executing."
    ));
    notes
}

/// Those that hold now, of a log that is being followed `lag` behind.
pub(crate) fn live_warnings(analysis: &Analysis, lag: Micros, looks_sampled: bool) -> Vec<String> {
    let is_unaudited =
        analysis.proxies.iter().any(|(_, it)| it.has_statements() && !it.is_audited());
    let warnings = [
        (lag > 5 * SECOND).then(|| format!("Reading the log is {} behind.", length(lag))),
        looks_sampled.then(|| {
            "The log looks sampled or filtered, so the figures may be far off. See `holdtime doctor`.".into()
        }),
        is_unaudited.then(|| {
            "There is no audit log, so disconnects are invisible: some of these holds may be over.".into()
        }),
    ];
    warnings.into_iter().flatten().collect()
}

fn seen(analysis: &Analysis) -> &Observations {
    &analysis.books.totals.observations
}

fn nothing_selected(report: &Report, analysis: &Analysis) -> Option<String> {
    (report.events == 0).then(|| {
        let (Window { since: start, until: end }, ..) = analysis.covered(Window::ALL);
        format!(
            "None of the {} matches --since, --until and the filters. The log runs from {:.0} to {:.0}.",
            counted(report.events_read, "event"),
            timestamp(start),
            timestamp(end),
        )
    })
}

/// The commonest comment keys on statements with no tag, and how many have each.
fn other_keys(analysis: &Analysis) -> Vec<(String, u64)> {
    let keys = seen(analysis).other_keys.iter();
    let mut keys: Vec<_> = keys.map(|(key, n)| (String::from_utf8_lossy(key).into(), *n)).collect();
    keys.sort_by(|a: &(String, u64), b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    keys.truncate(KEYS_NAMED);
    keys
}

pub(crate) fn likely_tag_key(analysis: &Analysis) -> Option<String> {
    other_keys(analysis).into_iter().map(|(key, _)| key).find(|key| !USELESS_KEYS.contains(&&**key))
}

fn mostly_untagged(report: &Report, analysis: &Analysis) -> Option<String> {
    let row = report.tags.iter().find(|row| row.tag == UNTAGGED);
    let share = row.filter(|row| row.share > 0.5 && report.by == GroupBy::Tag)?.share;
    let keys = other_keys(analysis);
    let lack = format!(
        "{} of hold time has no {} tag.",
        percent(share),
        analysis.options.tag_keys.join(" or ")
    );
    let named = keys.iter().map(|(key, statements)| format!("{key} ({})", count(*statements)));
    let named = named.collect::<Vec<_>>().join(", ");
    let by = "--by digest, user, client or schema";
    Some(match likely_tag_key(analysis) {
        Some(key) => {
            format!("{lack} Comment keys on those statements: {named}. Try --tag-key {key}.")
        }
        None if keys.is_empty() => {
            format!("{lack} Those statements have no other comment keys. Try {by}.")
        }
        None => format!("{lack} Comment keys on those statements: {named}. Try {by}."),
    })
}

fn incomplete_log(_: &Report, analysis: &Analysis) -> Option<String> {
    let sign = sign_of_sampling(analysis)?;
    Some(format!(
        "The log looks sampled or filtered: {sign}. Holds cannot be rebuilt from part of the \
         statements, so figures may be far too high or too low. Set mysql-eventslog_default_log=1 \
         and mysql-eventslog_rate_limit=1, and drop query rules with log=0."
    ))
}

fn no_audit_log(report: &Report, analysis: &Analysis) -> Option<String> {
    let lacking =
        analysis.proxies.iter().filter(|(_, proxy)| !proxy.is_audited() && proxy.has_statements());
    let names: Vec<&str> = lacking.map(|(name, _)| name.as_str()).collect();
    let whose =
        if report.proxies > 1 { format!(" for {}", names.join(", ")) } else { String::new() };
    (!names.is_empty()).then(|| {
        format!(
            "No audit log{whose} covers this period, so disconnects are invisible: an abandoned transaction or a pin is \
             charged for up to {:.0} s after its session's last statement. Pass the audit log too, \
             or turn it on with mysql-auditlog_filename.",
            seconds(UNAUDITED_SILENCE),
        )
    })
}

fn joined_late(_: &Report, analysis: &Analysis) -> Option<String> {
    let seen = seen(analysis);
    (seen.sessions_joined_late > 0).then(|| {
        format!(
            "{} of {} may have begun before the log does. Earlier holds are invisible: a \
             transaction or pin from before then is undercounted, or missing.",
            count(seen.sessions_joined_late),
            counted(seen.sessions, "session"),
        )
    })
}

fn stops_early(_: &Report, analysis: &Analysis) -> Option<String> {
    seen(analysis).events_stop_early.then(|| {
        "The events log stops in full flow while the audit log goes on. The report ends with the last statement.".into()
    })
}

fn mixed_proxies(_: &Report, analysis: &Analysis) -> Option<String> {
    seen(analysis).mixed_proxies.then(|| {
        "Sessions with one id overlap, so one folder or stream has the logs of several proxies. \
         Sessions are kept apart, but pools are not: give each proxy a folder of its own."
            .into()
    })
}

fn restarts(_: &Report, analysis: &Analysis) -> Option<String> {
    let restarts = seen(analysis).restarts;
    (restarts > 0).then(|| {
        format!(
            "The proxy restarted {}. Holds that were open end with the last record before that.",
            counted(restarts, "time")
        )
    })
}

fn unknown_ends(report: &Report, analysis: &Analysis) -> Option<String> {
    let seen = seen(analysis);
    let unconfirmed: f64 = report.tags.iter().map(|row| row.unconfirmed_seconds).sum();
    let mut parts = Vec::new();
    if seen.holds_open_at_end > 0 {
        parts.push(format!(
            "{} still open when the log ends, and charged up to there",
            counted(seen.holds_open_at_end, "hold")
        ));
    }
    if seen.holds_with_unknown_end > 0 {
        parts.push(format!(
            "{} with an unknown end, bounded by the proxy's time limits or by the last sign of life",
            counted(seen.holds_with_unknown_end, "hold"),
        ));
    }
    if unconfirmed > 0.0 {
        parts.push(format!(
            "{} of hold time ({}) is unconfirmed",
            duration(unconfirmed),
            percent(unconfirmed / report.hold_seconds)
        ));
    }
    (!parts.is_empty()).then(|| format!("{}.", parts.join("; ")))
}

fn other_pool_size(_: &Report, analysis: &Analysis) -> Option<String> {
    analysis.books.totals.pools.iter().enumerate().find_map(|(index, pool)| {
        let given = pool.size?;
        let found =
            analysis.books.ledger.estimate(PoolId(index)).size.filter(|&size| size != given)?;
        let cause = match found > given {
            true => "holds are overcounted: some ended unseen, or the proxy's settings differ (see --settings)",
            false => "the rest is held by something that the log does not show",
        };
        Some(format!(
            "{} in hostgroup {} behaves as a pool of {found}, not {given}. Either the size given \
             is wrong, or {cause}.",
            pool.server, pool.hostgroup?,
        ))
    })
}

fn unused_pool_size(_: &Report, analysis: &Analysis) -> Option<String> {
    let pools = &analysis.books.totals.pools;
    let is_used = |id| pools.iter().any(|pool| pool.hostgroup == Some(id));
    let unused = analysis.books.settings.pool_sizes.hostgroups().find(|&id| !is_used(id))?;
    pools
        .iter()
        .any(|pool| pool.size.is_none() && pool.held.peak() > 0)
        .then(|| format!("A pool size is given for hostgroup {unused}, which is not in the log."))
}

fn no_insert_ids(_: &Report, analysis: &Analysis) -> Option<String> {
    (seen(analysis).without_insert_id > 0).then(|| {
        "Logs before ProxySQL 2.5.2 have no insert ids, so auto-increment pins are missing.".into()
    })
}

fn no_digests(_: &Report, analysis: &Analysis) -> Option<String> {
    let seen = seen(analysis);
    (analysis.books.settings.query_digests && seen.without_digest > seen.events / 2).then(|| {
        "The log has no digests, as with mysql-query_digests=false, which turns most pins off. \
         Pins are overcounted unless --settings says so."
            .into()
    })
}

fn rules_pin(_: &Report, analysis: &Analysis) -> Option<String> {
    analysis.books.settings.rules_disable_multiplexing.then(|| {
        "The settings have query rules with multiplex=0. The log does not show their pins, so those are missing.".into()
    })
}

fn rules_excuse(_: &Report, analysis: &Analysis) -> Option<String> {
    let rules = analysis.books.settings.excuses.unfollowed as u64;
    (rules > 0).then(|| {
        format!(
            "The settings have {} with multiplex=2 and more conditions than a plain match_digest. \
             Those are not followed, so pins by variables and SETs may be overcounted.",
            counted(rules, "query rule")
        )
    })
}

fn over_caps(_: &Report, analysis: &Analysis) -> Option<String> {
    let groups = &analysis.books.totals.groups;
    let names = (groups.over_cap > 0).then(|| {
        format!(
            "There are over {} distinct names. The heaviest are kept, and the rest went to \"{}\", \
             which may also have the earliest time of some that were kept.",
            count(groups.cap as u64),
            groups.name(GroupId::OVERFLOW),
        )
    });
    let evicted = seen(analysis).evicted_sessions;
    let sessions = (evicted > 0).then(|| {
        format!(
            "Too many sessions were open at once; the holds of {} were ended early.",
            counted(evicted, "silent session")
        )
    });
    names.into_iter().chain(sessions).reduce(|first, second| format!("{first} {second}"))
}
