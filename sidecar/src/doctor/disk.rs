//! Whether the logs will fill their disk. ProxySQL aborts when it cannot write them.

use bytesize::ByteSize;
use holdtime_core::time::{Micros, SECOND, seconds};
use holdtime_log::{Retention, scope};

use super::Status::{Failed, Ok, Warning};
use super::evidence::Evidence;
use super::setup::Setup;
use super::{Finding, Status};
use crate::render::text::duration;
use crate::time;

const DAY_SECONDS: f64 = 24.0 * 3600.0;
/// A shorter log says nothing about its rate.
const TELLING: Micros = SECOND;
/// A log whose last statement is older is not being written.
const STALE: Micros = 600 * SECOND;
/// ProxySQL's default for `eventslog_filesize` and `auditlog_filesize`.
const USUAL_FILE_BYTES: u64 = 100 << 20;
/// Retention deletes a file after the checkpoint that has it as read.
const DELETION_LAG_SECONDS: f64 = 60.0;
const ABORTS: &str = "ProxySQL aborts when it cannot write a log.";

/// All that decides whether a disk fills.
struct Disk {
    free: u64,
    /// What the logs take now.
    logs: u64,
    /// Bytes a second, if the logs show it.
    rate: Option<f64>,
    is_being_written: bool,
    /// The most that the files which the proxy is writing can take. Retention never deletes those.
    open_files: u64,
    retention: Retention,
}

pub(super) fn check(evidence: &Evidence, sides: &[Setup<'_>]) -> Option<Finding> {
    let Some(logs) = evidence.logs().filter(|logs| !logs.survey.logs.is_empty()) else {
        let names = sides.iter().flat_map(|side| {
            ["eventslog_filename", "auditlog_filename"].map(|it| side.variable(it))
        });
        let name =
            names.flatten().find(|name| !name.is_empty()).filter(|_| evidence.logs.is_none())?;
        let message = format!(
            "The proxy writes {name}, and never deletes it. {ABORTS} Give --log to see how long the disk lasts."
        );
        return Some(Finding::new("disk", Status::Advice, message));
    };
    let space = rustix::fs::statvfs(scope(evidence.subject.logs.first()?)).ok()?;
    let file_bytes = |log: &holdtime_log::LogState| {
        let setup = sides.iter().find(|setup| setup.side == crate::input::side(log.log.side));
        let name = if log.log.is_audit { "auditlog_filesize" } else { "eventslog_filesize" };
        setup.and_then(|setup| setup.variable(name)?.parse().ok()).unwrap_or(USUAL_FILE_BYTES)
    };
    let written = logs.written.filter(|written| written.length() >= TELLING);
    let disk = Disk {
        free: space.f_bavail.saturating_mul(space.f_frsize),
        logs: logs.total_bytes,
        rate: written.map(|written| logs.bytes_read as f64 / seconds(written.length())),
        is_being_written: logs
            .written
            .is_none_or(|written| (time::now() - written.until).abs() < STALE),
        open_files: logs.survey.logs.iter().map(file_bytes).sum(),
        retention: evidence.subject.retention,
    };
    let (status, message) = disk.judge();
    Some(Finding::new("disk", status, message))
}

impl Disk {
    fn judge(&self) -> (Status, String) {
        let (free, rate) = (ByteSize(self.free), self.rate.unwrap_or(0.0));
        let lasts = self.free as f64 / rate;
        let growth = match self.rate {
            Some(_) => format!(
                "At their latest rate, about {} a day, the logs fill the free {free} in {}.",
                ByteSize((rate * DAY_SECONDS) as u64),
                duration(lasts)
            ),
            None => format!("The logs' disk has {free} free."),
        };
        let by_age = self.retention.age.map(|age| (rate * seconds(age)) as u64);
        let Some(kept) = self.retention.bytes.into_iter().chain(by_age).min() else {
            let is_soon =
                (self.is_being_written && lasts < DAY_SECONDS) || self.free < self.open_files;
            let remedy = "Nothing deletes them: give `holdtime run` a --retain-size, or use the memory buffer and no file.";
            return (if is_soon { Failed } else { Warning }, format!("{growth} {ABORTS} {remedy}"));
        };
        let peak = kept.max(self.open_files).saturating_add((rate * DELETION_LAG_SECONDS) as u64);
        if peak > self.free.saturating_add(self.logs) {
            let cause = match kept < self.open_files {
                true => "it never deletes the files that the proxy is writing",
                false => "it keeps more than fits",
            };
            let message = format!(
                "{growth} Retention will not stop that: {cause}, and the logs can reach {}. {ABORTS}",
                ByteSize(peak)
            );
            return (Failed, message);
        }
        let held = format!("{growth} Retention holds them to about {}", ByteSize(peak));
        match lasts < DAY_SECONDS {
            true => (
                Warning,
                format!(
                    "{held}, but only while the sidecar runs. {ABORTS} The memory buffer needs no file."
                ),
            ),
            false => (Ok, format!("{held}.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_what_will_happen_to_the_disk() {
        const MB: u64 = 1 << 20;
        let hour = Some(3600 * SECOND);
        for (free, rate, (bytes, age), expected, words) in [
            (10 * MB, Some(1e6), (Some(MB), None), Failed, "files that the proxy is writing"),
            (10 * MB, None, (Some(MB), None), Failed, "files that the proxy is writing"),
            (5_000 * MB, Some(1e3), (Some(20_000 * MB), None), Failed, "more than fits"),
            (1_000 * MB, Some(1e6), (None, hour), Failed, "more than fits"),
            (
                5_000 * MB,
                Some(1e6),
                (Some(1_000 * MB), hour),
                Warning,
                "only while the sidecar runs",
            ),
            (500_000 * MB, Some(1e6), (Some(1_000 * MB), None), Ok, "Retention holds them"),
            (5_000 * MB, Some(1e6), (None, None), Failed, "Nothing deletes them"),
            (500_000 * MB, Some(1e6), (None, None), Warning, "Nothing deletes them"),
        ] {
            let retention = Retention { age, bytes };
            let disk = Disk {
                free,
                logs: MB,
                rate,
                is_being_written: true,
                open_files: 200 * MB,
                retention,
            };
            let (status, message) = disk.judge();
            assert!(status == expected && message.contains(words), "{status:?}: {message}");
        }
    }
}
