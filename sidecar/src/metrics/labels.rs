//! The values of labels.

use holdtime_core::dialect::Side;
use metrics::Label;

use super::counters::HostgroupId;

/// The text with its control characters written out. The format has an escape only for a newline.
pub(super) fn visible(text: &str) -> String {
    let mut visible = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && character != '\n' {
            true => visible.extend(character.escape_unicode()),
            false => visible.push(character),
        }
    }
    visible
}

/// The exporter takes a backslash to be an escape already, which would make `a\b` and `a\\b` one
/// series.
pub(crate) fn label(name: &'static str, text: &str) -> Label {
    Label::new(name, visible(text).replace('\\', "\\\\"))
}

/// The two sides number their hostgroups apart, so PostgreSQL's are like `pgsql:0`.
pub(super) fn hostgroup(HostgroupId(side, id): HostgroupId) -> Option<Label> {
    let prefix = if side == Side::default() { "" } else { "pgsql:" };
    id.map(|id| Label::new("hostgroup", format!("{prefix}{id}")))
}
