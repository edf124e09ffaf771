//! Whether the admin interface, the memory buffer and the backends can be read.

use holdtime_core::dialect::Side;

use super::Finding;
use super::Status::{Advice, Failed, Ok, Unknown, Warning};
use super::evidence::Evidence;
use super::setup::{NEEDS_SETUP, Setup};
use crate::render::text::count;

/// Half a second of 100,000 statements a second, in about 25 MB.
const ADVISED_ROOM: &str = "50000";

pub(super) fn check(evidence: &Evidence) -> Vec<Finding> {
    [admin(evidence), settings_file(evidence), backends(evidence)].into_iter().flatten().collect()
}

fn admin(evidence: &Evidence) -> Option<Finding> {
    let finding = |status, message: String| Finding::new("admin", status, message);
    let target = evidence.subject.admin.as_ref()?;
    Some(match evidence.admin.as_ref()? {
        Err(failure) => finding(Failed, target.explain(failure)),
        _ if evidence.watch().is_some_and(|watch| watch.other_proxy) => finding(
            Failed,
            format!(
                "{target} does not list the sessions that are in the log: it is another proxy."
            ),
        ),
        Result::Ok(true) => finding(Ok, format!("{target} answers, and shows its settings.")),
        Result::Ok(false) => finding(
            Advice,
            format!("{target} answers. This account may not read settings, rules or pool sizes."),
        ),
    })
}

fn settings_file(evidence: &Evidence) -> Option<Finding> {
    let message = "The set-up is taken from a file, which the proxy may not be going by, and which \
                   no statement changes. The admin account shows what is in force.";
    let is_live = matches!(evidence.admin, Some(Result::Ok(true)));
    (evidence.subject.settings.is_some() && !is_live)
        .then(|| Finding::new("settings", Advice, message))
}

fn backends(evidence: &Evidence) -> Option<Finding> {
    let finding = |status, message: &str| Finding::new("backend", status, message);
    evidence.admin.as_ref()?.as_ref().ok()?;
    Some(match &evidence.backends {
        None => finding(
            Unknown,
            "Give --backend-user, which shows idle holders' tags and who blocks whom.",
        ),
        Some((problems, _)) if problems.is_empty() => {
            finding(Ok, "Every backend shows its statements and locks.")
        }
        Some((problems, grants)) => {
            let problems = problems.iter().cloned().collect::<Vec<_>>().join(" ");
            let fix = grants.iter().map(|grant| format!("{grant} -- on the backend")).collect();
            Finding { fix, ..finding(Warning, &problems) }
        }
    })
}

/// For a side that writes no events log, and whose logs were not given.
pub(super) fn buffer(setup: &Setup<'_>) -> Finding {
    const SAMPLES: &str =
        "`holdtime run` samples hold time from the process list, and has no statements.";
    let finding = |status, message: &str| Finding::new("buffer", status, message);
    let number = |name| setup.variable(name).and_then(|value| value.parse::<u64>().ok());
    if !setup.is_known() {
        return finding(Unknown, NEEDS_SETUP);
    }
    let Some(ring) = number("eventslog_buffer_history_size").filter(|_| setup.side == Side::MySql)
    else {
        return finding(
            Advice,
            &format!("There is no memory buffer here, and the events log is off. {SAMPLES}"),
        );
    };
    let room = ring.min(number("eventslog_table_memory_size").unwrap_or(0));
    if setup.entry("admin-stats_mysql_eventslog_sync_buffer_to_disk").is_some_and(|it| it != "0") {
        let message = "The proxy moves its buffer to disk, and never deletes it there";
        return finding(
            Warning,
            &format!("{message} (admin-stats_mysql_eventslog_sync_buffer_to_disk). {SAMPLES}"),
        );
    }
    if room > 0 && setup.is_on("eventslog_default_log") == Some(true) {
        return finding(
            Ok,
            &format!("It keeps the last {} statements in memory, and no file grows.", count(room)),
        );
    }
    let turn_on = [
        ("eventslog_buffer_history_size", ADVISED_ROOM),
        ("eventslog_table_memory_size", ADVISED_ROOM),
        ("eventslog_default_log", "1"),
    ];
    finding(
        Warning,
        &format!("The memory buffer is off. `top` and `capture` need nothing more, but {SAMPLES}"),
    )
    .mended_by_setting(setup.side, &turn_on)
}
