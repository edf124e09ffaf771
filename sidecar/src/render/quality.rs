//! The one place that words the verdict on the evidence.
//!
//! A warning says that this input makes figures wrong or incomplete, and what to do about it.
//! A note states a limit of the method or of the log's format.

use bytesize::ByteSize;
use holdtime_core::evidence::{Evidence, Fault, Occurrences};
use holdtime_core::parse::GroupBy;
use holdtime_core::quality::{Reason, Sampling, Verdict};
use holdtime_core::time::Micros;
use serde::Serialize;

use super::text::{count, counted, length, listed, percent};
use crate::summary::Summary;
use crate::time::timestamp;

/// Keys whose value differs on every request or on none.
const USELESS_KEYS: [&str; 7] =
    ["traceparent", "tracestate", "db_driver", "framework", "ddpv", "dde", "hostgroup"];
const LONGEST_USUAL_RECORD: u64 = 64 << 10;
const KEYS_NAMED: usize = 12;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct QualityView {
    pub verdict: Verdict,
    /// The gravest come first.
    pub reasons: Vec<ReasonView>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ReasonView {
    pub kind: &'static str,
    pub is_warning: bool,
    pub may_hide_a_breach: bool,
    pub text: String,
}

impl QualityView {
    pub fn of(summary: &Summary) -> Self {
        let quality = summary.quality();
        let is_apt = |reason: &&Reason| {
            summary.by == GroupBy::Tag || !matches!(reason, Reason::MostlyUntagged(_))
        };
        let judged = quality.reasons.iter().filter(is_apt).map(|reason| {
            let (kind, text) = words(reason, summary);
            let (is_warning, may_hide_a_breach) = (reason.is_warning(), reason.may_hide_a_breach());
            ReasonView { kind, is_warning, may_hide_a_breach, text }
        });
        let other = |kind, is_warning, text: &str| ReasonView {
            kind,
            is_warning,
            may_hide_a_breach: false,
            text: text.into(),
        };
        let sources = summary.warnings.iter().map(|text| other("source", true, text));
        let forgotten = summary.profile.has_forgotten().then(|| {
            let text = "There are more distinct statements than are kept. The lightest were \
                        forgotten, so the figures for single statements and gaps may be too low.";
            other("statements_forgotten", false, text)
        });
        Self { verdict: quality.verdict, reasons: judged.chain(sources).chain(forgotten).collect() }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.texts(|reason| reason.is_warning)
    }

    pub fn notes(&self) -> Vec<String> {
        self.texts(|reason| !reason.is_warning)
    }

    pub fn texts(&self, is_wanted: impl Fn(&ReasonView) -> bool) -> Vec<String> {
        self.reasons.iter().filter(|it| is_wanted(it)).map(|it| it.text.clone()).collect()
    }

    /// Ends the line that says what a result covers.
    pub fn verdict_words(&self) -> &'static str {
        match self.verdict {
            Verdict::Sound => "Evidence: sound",
            Verdict::Estimated => "Evidence: partly estimated",
            Verdict::Unusable => "Evidence: UNUSABLE",
        }
    }
}

/// Its kind in JSON, and its sentences.
fn words(reason: &Reason, summary: &Summary) -> (&'static str, String) {
    let plain = |kind, text: &str| (kind, text.to_owned());
    match reason {
        Reason::NothingSelected(events) => ("nothing_selected", nothing_selected(*events, summary)),
        Reason::Incomplete(sign) => ("incomplete", incomplete(sign)),
        Reason::Damaged(fault, found, _) => (fault.name(), damage(*fault, found)),
        Reason::LostStatements(lost, all) => (
            "lost_statements",
            format!(
                "The proxy's memory buffer dropped {} of {}. Raise eventslog_buffer_history_size, \
                 or use a log file.",
                count(*lost),
                counted(*all, "statement")
            ),
        ),
        Reason::SampledFromSnapshots(snapshots) => (
            "sampled",
            format!(
                "No statements were read: hold time is sampled from {} of the process list, which \
                 miss short holds.",
                counted(*snapshots, "snapshot")
            ),
        ),
        Reason::MostlyUntagged(share) => ("mostly_untagged", mostly_untagged(*share, summary)),
        Reason::Unseen(time) => (
            "unseen",
            format!(
                "{} is in the row \"unseen\": the pool was full, so something held it that the log \
                 does not show, such as a transaction that began before the log. \
                 `holdtime top --admin` shows such holders.",
                length(*time)
            ),
        ),
        Reason::NoAuditLog(proxies) => {
            let is_fleet = summary.bucket.covered.0.len() > 1;
            let whose = if is_fleet { format!(" for {}", listed(proxies)) } else { String::new() };
            let text = format!(
                "No audit log{whose} covers this period, so disconnects are invisible: the end of \
                 an abandoned transaction or a pin is a guess. Pass the audit log too, or turn it \
                 on with auditlog_filename."
            );
            ("no_audit_log", text)
        }
        Reason::HoldsCutOff(holds) => (
            "holds_cut_off",
            format!(
                "{} fell silent, with no audit log to show a disconnect, and may have lasted far \
                 longer than was counted.",
                counted(*holds, "hold")
            ),
        ),
        Reason::JoinedLate(late, all) => (
            "joined_late",
            format!(
                "{} of {} may have begun before the log does. A transaction or pin from before \
                 then is undercounted, or missing.",
                count(*late),
                counted(*all, "session")
            ),
        ),
        Reason::UnreadSources(_) => plain(
            "unread_sources",
            "Some of the sidecars or of their history could not be read, so their time is missing.",
        ),
        Reason::StoppedEarly => plain(
            "stopped_early",
            "The events log stops in full flow while the audit log goes on. The report ends with \
             the last statement.",
        ),
        Reason::MixedProxies => plain(
            "mixed_proxies",
            "Sessions with one id overlap, so one folder or stream has the logs of several \
             proxies. Sessions are kept apart, but pools are not: give each proxy a folder of its own.",
        ),
        Reason::OtherProxysSnapshots => plain(
            "other_proxy",
            "The admin interface is not that of the proxy whose log is read, so its process list \
             was not used.",
        ),
        Reason::Restarts(times) => (
            "restarts",
            format!(
                "The proxy restarted {}. Holds that were open end with the last record before that.",
                counted(*times, "time")
            ),
        ),
        Reason::UnknownEnds { open_at_end, vanished, unconfirmed } => {
            ("unknown_ends", unknown_ends(*open_at_end, *vanished, *unconfirmed, summary))
        }
        Reason::OverPoolSize => plain(
            "over_pool_size",
            "More holds overlap than the pool has connections. Either the size that was given is \
             wrong, or holds are overcounted: some ended unseen, or the proxy's settings differ.",
        ),
        Reason::NoServer(hostgroup, timeouts) => (
            "no_server",
            format!(
                "{} timed out on {} that served nothing at all. Most likely it has no online \
                 server: see runtime_{}_servers. No holder is to blame.",
                counted(*timeouts, "request"),
                hostgroup.id.map_or("a hostgroup".into(), |id| format!("hostgroup {id}, one")),
                hostgroup.side.dialect().prefix,
            ),
        ),
        Reason::NoInsertIds => plain(
            "no_insert_ids",
            "Logs before ProxySQL 2.5.2 have no insert ids, so auto-increment pins are missing.",
        ),
        Reason::NoDigests => plain(
            "no_digests",
            "The log has no digests, as with mysql-query_digests=false, which turns most pins off. \
             Pins are overcounted unless --admin or --settings says so.",
        ),
        Reason::UnfollowedRules => plain(
            "unfollowed_rules",
            "Some query rules that set multiplex or a delay have conditions that no log shows. \
             They are not followed, so pins may be too high or too low.",
        ),
        Reason::OverCap(time) => (
            "over_cap",
            format!(
                "There are more distinct names than are kept. The lightest went to \"(over cap)\", \
                 with {} in all, which may include the earliest time of some that were kept.",
                length(*time)
            ),
        ),
        Reason::EvictedSessions(sessions) => (
            "evicted_sessions",
            format!(
                "Too many sessions were open at once; the holds of {} were ended early.",
                counted(*sessions, "silent session")
            ),
        ),
        Reason::WaitingEstimated => plain(
            "waiting_estimated",
            "A pool ran full. The log gives one duration for waiting and running, so waiting, and \
             the executing time of each hold's first statement, are estimates.",
        ),
        Reason::PoolSizeInferred => plain(
            "pool_size_inferred",
            "A pool's size was inferred from the log; --admin or --pool-size gives a better estimate.",
        ),
        Reason::PoolSizeUnknown => plain(
            "pool_size_unknown",
            "With no pool size, waiting is found only where the log proves it. If a pool was full, \
             give --admin or --pool-size.",
        ),
        Reason::LocksInferred => plain(
            "locks_inferred",
            "Who blocked whom is inferred from the tables that statements name, and from when they \
             ended. `holdtime capture --backend-user` measures it.",
        ),
        Reason::InferredTransactions(transactions) => (
            "inferred_transactions",
            format!(
                "{} had no start in the log, and counted from the first statement that could have \
                 opened one.",
                counted(*transactions, "transaction")
            ),
        ),
        Reason::NaturalKeys(keys) => (
            "natural_keys",
            format!(
                "No statement has a conn_tag, so tags are taken from the comments' {}. --tag-key \
                 chooses others.",
                listed(keys)
            ),
        ),
        Reason::AssumedSettings => plain(
            "assumed_settings",
            "ProxySQL's settings are taken to be its defaults, with multiplexing on and no query \
             rules; if they differ, give --admin or --settings.",
        ),
        Reason::NoErrorNumbers => plain(
            "no_error_numbers",
            "This log format has no error numbers, so pinned time lacks the pins that errors cause.",
        ),
        Reason::NoSnapshots => plain(
            "no_snapshots",
            "A log cannot show most pins by warnings, nor that a reset of the connection ended a hold.",
        ),
    }
}

fn nothing_selected(events: u64, summary: &Summary) -> String {
    let extent = summary.available.map(|it| (timestamp(it.since), timestamp(it.until)));
    let extent =
        extent.map(|(since, until)| format!(" The log runs from {since:.0} to {until:.0}."));
    format!(
        "None of the {} matches --since, --until and the filters.{}",
        counted(events, "event"),
        extent.unwrap_or_default()
    )
}

fn incomplete(sign: &Sampling) -> String {
    let sign = match *sign {
        Sampling::BySettings => "the proxy's settings log only some statements".into(),
        Sampling::Unpaired(unpaired, all) => {
            format!(
                "{} of {} BEGINs and COMMITs lack their other half",
                count(unpaired),
                count(all)
            )
        }
        Sampling::LockingReadsAlone => "it has locking reads, and no BEGIN or COMMIT".into(),
        Sampling::SilentSessions(sessions) => {
            format!("{} in the audit log have no statement in it", counted(sessions, "session"))
        }
        Sampling::NoReads => "it has no read".into(),
        Sampling::OnlyReads => "it has nothing but reads".into(),
    };
    format!(
        "The log looks sampled or filtered: {sign}. Holds cannot be rebuilt from part of the \
         statements, so figures may be far too high or too low. Set eventslog_default_log=1 and \
         eventslog_rate_limit=1, and drop query rules with log=0. If all is logged, --admin or \
         --settings shows that."
    )
}

fn damage(fault: Fault, found: &Occurrences) -> String {
    let what = match fault {
        Fault::TornRecord if found.bytes / found.count.max(1) > LONGEST_USUAL_RECORD => {
            "Unreadable stretch, skipped"
        }
        Fault::TornRecord => "Torn record, skipped",
        Fault::NulRun => "Run of NUL bytes, skipped",
        Fault::Garbage => "Bytes that are no record, skipped",
        Fault::UnknownEvent => "Unknown event type, skipped",
        Fault::TooLong => "Record over 64 MiB, skipped",
        Fault::CutShort => "File cannot be read or decompressed further",
        Fault::Missing => "Part of the log is missing",
        Fault::BadDuration => "Negative or impossible duration, taken as zero",
        Fault::ClockStep => "Clock step or break in logging, charged to no one",
        Fault::StrayTimestamp => "Timestamp far from its neighbours, moved to them",
        Fault::Silence => "Long silence, charged to the open holds, wrongly if it is a clock step",
    };
    let lost = if fault.loses_records() { " of the log" } else { "" };
    let amounts = [
        Some(counted(found.count, "time")),
        (found.bytes > 0).then(|| ByteSize(found.bytes).to_string()),
        (found.time > 0).then(|| format!("{}{lost}", length(found.time))),
    ];
    let amounts: Vec<_> = amounts.into_iter().flatten().collect();
    let places = found.first.iter().map(|(file, offset)| format!("{file} offset {offset}"));
    let more = (1..found.count).contains(&(found.first.len() as u64)).then(|| "…".into());
    let places: Vec<_> = places.chain(more).collect();
    let colon = if places.is_empty() { "." } else { ": " };
    format!("{what} ({}){colon}{}", amounts.join(", "), places.join(", "))
}

fn unknown_ends(open: u64, vanished: u64, unconfirmed: Micros, summary: &Summary) -> String {
    let share = percent(unconfirmed as f64 / summary.bucket.hold().max(1) as f64);
    let (open_holds, vanished_holds) = (counted(open, "hold"), counted(vanished, "hold"));
    let parts = [
        (open > 0, format!("{open_holds} still open when the log ends, and charged up to there")),
        (
            vanished > 0,
            format!(
                "{vanished_holds} with an unknown end, bounded by the proxy's time limits or by \
                 the last sign of life"
            ),
        ),
        (unconfirmed > 0, format!("{} of hold time ({share}) is unconfirmed", length(unconfirmed))),
    ];
    let parts: Vec<_> = parts.into_iter().filter(|(is_so, _)| *is_so).map(|it| it.1).collect();
    parts.join("; ") + "."
}

/// The commonest comment keys on statements with no tag, and how many have each. Free text in a
/// comment can look like a key, so only names that a programmer would give one are shown.
fn other_keys(evidence: &Evidence) -> Vec<(&str, u64)> {
    let is_name = |key: &str| key.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
    let keys = evidence.other_keys.iter().map(|(key, statements)| (key.as_str(), *statements));
    let mut keys: Vec<_> =
        keys.filter(|(key, statements)| is_name(key) && *statements > 1).collect();
    keys.sort_by_key(|(_, statements)| std::cmp::Reverse(*statements));
    keys.truncate(KEYS_NAMED);
    keys
}

/// The key that `--tag-key` should most likely be given.
pub(crate) fn likely_tag_key(evidence: &Evidence) -> Option<&str> {
    other_keys(evidence).into_iter().map(|(key, _)| key).find(|key| !USELESS_KEYS.contains(key))
}

fn mostly_untagged(share: f64, summary: &Summary) -> String {
    let evidence = &summary.bucket.evidence;
    let wanted = summary.tag_keys.as_ref().map_or("conn_tag".into(), |keys| keys.join(" or "));
    let keys = other_keys(evidence).into_iter().map(|(key, n)| format!("{key} ({})", count(n)));
    let keys = match keys.collect::<Vec<_>>().join(", ") {
        keys if keys.is_empty() => "Those statements have no other comment keys".into(),
        keys => format!("Comment keys on those statements: {keys}"),
    };
    let option = likely_tag_key(evidence)
        .map_or("--by digest, user, client or schema".into(), |key| format!("--tag-key {key}"));
    format!("{} of hold time has no {wanted} tag. {keys}. Try {option}.", percent(share))
}
