//! Whether the proxy logs all that the hold model needs.

use holdtime_core::dialect::Side;
use holdtime_core::evidence::Fault;
use holdtime_core::quality::{Quality, Reason, Sampling};

use super::Status::{Advice, Failed, Ok, Unknown, Warning};
use super::evidence::Evidence;
use super::setup::{NEEDS_SETUP, Setup};
use super::{Finding, sources};
use crate::render::text::{count, counted};
use crate::time::timestamp;

/// With so many statements in a watch, a log that stands still is no accident.
const SOME_QUESTIONS: u64 = 5;
const MANY_QUESTIONS: u64 = 200;
const NEVER_DELETED: &str = "ProxySQL never deletes a log, and aborts when its disk is full.";

/// With no log given, and none written, the statements come from the memory buffer or not at all.
pub(super) fn check(evidence: &Evidence, setup: &Setup<'_>) -> Vec<Finding> {
    let is_written = setup.variable("eventslog_filename").is_some_and(|name| !name.is_empty());
    let has_other_sides_log =
        !setup.has_log && evidence.logs().is_some_and(|it| it.survey.has_events_log());
    if !is_written && (evidence.logs.is_none() || has_other_sides_log) {
        return [sources::buffer(setup)].into_iter().chain(rate_limit(setup)).collect();
    }
    let always = [events_log, default_log, sampling, audit_log].map(|check| check(evidence, setup));
    always.into_iter().chain(format(setup)).collect()
}

fn events_log(evidence: &Evidence, setup: &Setup<'_>) -> Finding {
    let finding = |status, message: &str| Finding::new("events_log", status, message);
    let turn_on = [("eventslog_filename", "'queries.log'"), ("eventslog_default_log", "1")];
    let name = setup.variable("eventslog_filename");
    let logs = evidence.logs().map(|logs| (setup.has_log, logs));
    let stands_still = evidence.watch().filter(|w| w.questions >= SOME_QUESTIONS && w.events == 0);
    match (name.as_deref(), logs) {
        (Some(""), _) => finding(Failed, &format!("The events log is off. {NEVER_DELETED}")).mended_by_setting(setup.side, &turn_on),
        (None, Some((false, _))) => finding(
            Failed,
            &format!("There is no events log with statements under --log. It is off by default. {NEVER_DELETED}"),
        )
        .mended_by_setting(setup.side, &turn_on),
        (Some(name), Some((false, _))) => {
            let is_idle = evidence.watch().is_some_and(|watch| watch.questions == 0);
            let message = format!(
                "The proxy writes {name}, and there is no such log with statements under --log. {}",
                if is_idle { "It may have had none yet." } else { WHERE }
            );
            if is_idle { finding(Warning, &message) } else { flushed(finding(Failed, &message)) }
        }
        (_, Some(_))
            if setup.is_on("eventslog_default_log") != Some(false)
                && let Some(watch) = stands_still =>
        {
            let message = format!(
                "The proxy served {} while the log under --log stood still. Either --log is another \
                 folder, or the file that the proxy writes to has been deleted.",
                counted(watch.questions, "statement")
            );
            flushed(finding(Failed, &message))
        }
        // A gap in the numbers is what retention leaves.
        (_, Some((true, logs)))
            if let Some((_, found)) = logs.bucket.evidence.faults.range(..Fault::Missing).next()
                && let Some((file, offset)) = found.first.first() =>
        {
            let message = format!("The logs have damage, as at {file} offset {offset}. `holdtime report` lists it.");
            finding(Warning, &message)
        }
        (_, Some((true, logs))) => {
            let events = counted(logs.bucket.evidence.counts.events, "statement");
            let end = timestamp(logs.written.map_or(0, |written| written.until));
            finding(Ok, &format!("Read its last {events}, up to {end:.3}."))
        }
        (Some(name), None) => finding(Ok, &format!("The proxy writes {name}.")),
        (None, None) => finding(Unknown, NEEDS_SETUP),
    }
}

const WHERE: &str = "A name without a folder is in the proxy's data directory. If --log is right, the \
                     file has been deleted, and the proxy must start a new one.";

fn flushed(finding: Finding) -> Finding {
    Finding { fix: vec!["PROXYSQL FLUSH LOGS;".into()], ..finding }
}

fn default_log(_: &Evidence, setup: &Setup<'_>) -> Finding {
    let finding = |status, message| Finding::new("default_log", status, message);
    match setup.is_on("eventslog_default_log") {
        Some(true) => finding(Ok, "Every statement is logged unless a rule says otherwise."),
        Some(false) => finding(Failed, "Only statements that a query rule names are logged.")
            .mended_by_setting(setup.side, &[("eventslog_default_log", "1")]),
        None => finding(Unknown, NEEDS_SETUP),
    }
}

fn rate_limit(setup: &Setup<'_>) -> Option<Finding> {
    let rate = setup.variable("eventslog_rate_limit").filter(|rate| rate != "1")?;
    let message = format!("One statement in {rate} is logged. Holds cannot be rebuilt from that.");
    Some(
        Finding::new("sampling", Failed, message)
            .mended_by_setting(setup.side, &[("eventslog_rate_limit", "1")]),
    )
}

/// What makes the log look incomplete, and whether no real traffic could look so.
fn sign_of_sampling(evidence: &Evidence) -> Option<(String, bool)> {
    let reasons = Quality::of(&evidence.logs()?.bucket).reasons;
    reasons.iter().find_map(|reason| match reason {
        Reason::Incomplete(Sampling::Unpaired(some, all)) => Some((
            format!("{} of {} BEGINs and COMMITs lack their other half", count(*some), count(*all)),
            true,
        )),
        Reason::Incomplete(Sampling::LockingReadsAlone) => {
            Some(("it has locking reads, and no transaction".into(), true))
        }
        Reason::Incomplete(Sampling::SilentSessions(sessions)) => {
            Some((format!("{} have no statement in it", counted(*sessions, "session")), false))
        }
        Reason::Incomplete(Sampling::NoReads) => Some(("it has no read".into(), false)),
        Reason::Incomplete(Sampling::OnlyReads) => Some(("it has nothing but reads".into(), false)),
        _ => None,
    })
}

fn sampling(evidence: &Evidence, setup: &Setup<'_>) -> Finding {
    let finding = |status, message: &str| Finding::new("sampling", status, message);
    if let Some(finding) = rate_limit(setup) {
        return finding;
    }
    let logs_all = setup.is_on("eventslog_default_log");
    if logs_all == Some(false) {
        return finding(Unknown, "It cannot be told from logging by rule.");
    }
    let short = evidence.watch().filter(|watch| {
        watch.questions >= MANY_QUESTIONS && (1..watch.questions / 2).contains(&watch.events)
    });
    let short = short.map(|watch| {
        format!(
            "it has {} of the {} served",
            count(watch.events),
            counted(watch.questions, "statement")
        )
    });
    let is_certain = short.is_some();
    let sign = sign_of_sampling(evidence);
    match short.or_else(|| Some(sign.clone().filter(|(_, is_telling)| *is_telling)?.0)) {
        Some(sign) if logs_all.is_some() => finding(
            if is_certain { Failed } else { Warning },
            &format!("The log looks filtered, though no variable says so now: {sign}."),
        ),
        Some(sign) => finding(
            Failed,
            &format!(
                "The log looks sampled or filtered: {sign}. Look for query rules with log=0, and in \
                 releases from 2026 on, set mysql-eventslog_rate_limit to 1."
            ),
        )
        .mended_by_setting(setup.side, &[("eventslog_default_log", "1")]),
        None if logs_all.is_none() && let Some((sign, _)) = sign => {
            finding(Warning, &format!("Unless that is the proxy's traffic, the log is filtered: {sign}."))
        }
        None if logs_all.is_some() || setup.has_log => {
            finding(Ok, "Nothing suggests that statements are left out.")
        }
        None => finding(Unknown, NEEDS_SETUP),
    }
}

fn audit_log(evidence: &Evidence, setup: &Setup<'_>) -> Finding {
    const COST: &str =
        "Disconnects are invisible, and so is the end of an abandoned transaction or a pin.";
    let finding = |status, message: &str| Finding::new("audit_log", status, message);
    let name = setup.variable("auditlog_filename");
    let turn_on = [("auditlog_filename", "'audit.log'")];
    let is_it = |it: &holdtime_log::LogState| {
        it.log.is_audit && crate::input::side(it.log.side) == setup.side
    };
    match (name.as_deref(), evidence.logs().map(|logs| logs.survey.logs.iter().any(is_it))) {
        (Some(""), _) => finding(Failed, &format!("The audit log is off. {COST}"))
            .mended_by_setting(setup.side, &turn_on),
        (None, Some(false)) => {
            finding(Failed, &format!("There is no audit log under --log. {COST}"))
                .mended_by_setting(setup.side, &turn_on)
        }
        (Some(name), Some(false)) => flushed(finding(
            Failed,
            &format!("The proxy writes {name}, and it is not under --log. {COST} {WHERE}"),
        )),
        (_, Some(true)) => finding(Ok, "It is there."),
        (Some(name), None) => finding(Ok, &format!("The proxy writes {name}.")),
        (None, None) => finding(Unknown, NEEDS_SETUP),
    }
}

fn format(setup: &Setup<'_>) -> Option<Finding> {
    (setup.variable("eventslog_format")? == "1" && setup.side == Side::MySql).then(|| {
        let message = "The binary format has no error numbers, so pins by errors, deadlocks and \
                       lock timeouts are missing. JSON has them from ProxySQL 2.7.2, and is about \
                       three times the size.";
        Finding::new("format", Advice, message)
            .mended_by_setting(setup.side, &[("eventslog_format", "2")])
    })
}
