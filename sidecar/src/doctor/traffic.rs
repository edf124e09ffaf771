//! Whether the figures can be trusted: how much has a tag, and how near they are to the proxy's.

use holdtime_core::pool::Pool;
use holdtime_core::tag::UNTAGGED;

use super::Finding;
use super::Status::{Failed, Ok, Unknown, Warning};
use super::evidence::Evidence;
use crate::render::likely_tag_key;
use crate::render::text::percent;

/// Shares of hold time with no tag.
const MOSTLY: f64 = 0.5;
const NOTABLY: f64 = 0.1;
/// Drift is tolerated up to so many connections, or this share of those in use.
const DRIFT_CONNECTIONS: f64 = 0.5;
const DRIFT_SHARE: f64 = 0.1;
const HOLDERS_NAMED: usize = 5;

pub(super) fn check(evidence: &Evidence) -> Vec<Finding> {
    if evidence.logs.is_none() {
        return Vec::new();
    }
    [tags(evidence)].into_iter().chain(drift(evidence)).collect()
}

fn tags(evidence: &Evidence) -> Finding {
    let finding = |status, message: &str| Finding::new("tags", status, message);
    // The watch's snapshots give hold time even with no statement.
    let logs = evidence.logs().filter(|logs| logs.bucket.evidence.counts.events > 0);
    let Some(logs) = logs.filter(|logs| logs.bucket.hold() > 0) else {
        return finding(Unknown, "It needs statements in the log.");
    };
    let untagged = logs.bucket.accounts.iter().filter(|((tag, _), _)| tag.name() == UNTAGGED);
    let share =
        untagged.map(|(_, it)| it.totals.hold()).sum::<i64>() as f64 / logs.bucket.hold() as f64;
    let message = format!("{} of hold time has a tag.", percent(1.0 - share));
    if share <= NOTABLY {
        return finding(Ok, &message);
    }
    let remedy = match likely_tag_key(&logs.bucket.evidence) {
        Some(key) => format!("Other statements have the comment key {key}: try --tag-key {key}."),
        None => "`holdtime report --by digest` shows what the rest is.".into(),
    };
    finding(if share > MOSTLY { Failed } else { Warning }, &format!("{message} {remedy}"))
}

fn drift(evidence: &Evidence) -> Vec<Finding> {
    let finding = |status, message: &str| Finding::new("drift", status, message);
    let Some(watch) = evidence.watch() else {
        return vec![finding(Unknown, "It needs --admin and --log, and a --watch.")];
    };
    if watch.other_proxy || (watch.events == 0 && watch.questions > 0) {
        return vec![finding(Unknown, "It needs a log that has the proxy's statements.")];
    }
    let busy = watch.pools.iter().filter(|(_, (used, drift))| *used > 0.0 || *drift != 0.0);
    let of_pool = |(pool, &(used, drift)): (&Pool, &(f64, f64))| {
        let (server, hostgroup) = (&pool.server, pool.hostgroup.id.unwrap_or(0));
        let message = format!(
            "{server} in hostgroup {hostgroup}: {:.2} connections held by the log, {used:.2} by the \
             proxy's count.",
            (used + drift).max(0.0)
        );
        match drift.abs() > DRIFT_CONNECTIONS.max(DRIFT_SHARE * used) {
            false => finding(Ok, &message),
            true if drift < 0.0 => {
                finding(Warning, &format!("{message} The log does not show every holder."))
            }
            true => finding(
                Warning,
                &format!("{message} Some holds end unseen, or the proxy's settings differ."),
            ),
        }
    };
    let mut findings: Vec<_> = busy.map(of_pool).collect();
    if findings.is_empty() {
        findings.push(finding(Unknown, "No connection was in use during the watch."));
    }
    let mut holders: Vec<_> = watch.unexplained.iter().collect();
    holders.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
    let named = holders.iter().take(HOLDERS_NAMED);
    let named: Vec<_> = named.map(|((tag, cause), n)| format!("{n} of {tag} ({cause})")).collect();
    if !named.is_empty() {
        let message = format!(
            "Idle holders that the end of the log gives no reason for: {}.",
            named.join(", ")
        );
        findings.push(finding(Warning, &message));
    }
    findings
}
