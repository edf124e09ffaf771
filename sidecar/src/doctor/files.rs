//! Whether this user may read the logs and keep the state.

use std::path::Path;

use holdtime_log::scope;
use rustix::fs::{Access, access};

use super::Finding;
use super::Status::{Failed, Ok};
use super::evidence::Evidence;
use crate::render::text::counted;

pub(super) fn check(evidence: &Evidence) -> Option<Finding> {
    (evidence.logs.is_some() || evidence.subject.state_dir.is_some()).then(|| permissions(evidence))
}

fn permissions(evidence: &Evidence) -> Finding {
    const GROUP: &str = "Run holdtime as ProxySQL's user, or in a group that may read its logs.";
    let finding = |status, message: &str| Finding::new("permissions", status, message);
    let subject = &evidence.subject;
    if let Some(state_dir) = &subject.state_dir
        && let Some(existing) = state_dir.ancestors().find(|folder| folder.exists())
        && !is_writable(existing)
    {
        return finding(Failed, &format!("Cannot keep the state in {}.", state_dir.display()));
    }
    let logs = match &evidence.logs {
        None => return finding(Ok, "This user may keep the state."),
        Some(Err(error)) => {
            let first_line = error.to_string().lines().next().unwrap_or_default().to_owned();
            return finding(Failed, &format!("--log: {first_line}"));
        }
        Some(Result::Ok(logs)) => logs,
    };
    if let [first, ..] = &logs.survey.unreadable[..] {
        let files = counted(logs.survey.unreadable.len() as u64, "file");
        return finding(
            Failed,
            &format!("Cannot open {files}, such as {}. {GROUP}", first.display()),
        );
    }
    match subject.logs.iter().map(|path| scope(path)).find(|folder| !is_writable(folder)) {
        Some(folder) if subject.retention.is_on() => {
            finding(Failed, &format!("Retention cannot delete files in {}.", folder.display()))
        }
        _ => finding(Ok, "This user may do all that the options ask for."),
    }
}

fn is_writable(folder: &Path) -> bool {
    folder.is_dir() && access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}
