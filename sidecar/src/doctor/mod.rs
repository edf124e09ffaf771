//! `holdtime doctor`: checks a set-up, and says how to mend it. It changes nothing.
//!
//! `evidence` does all the reading. The checks are functions of that alone, and each gives
//! [`Finding`]s: `sources` on the admin interface, the buffer and the backends, `logging` on what
//! the proxy writes, `rules` on what query rules do to tags, `clients` on users and limits, `files`
//! on permissions, `disk` on space, and `traffic` on the figures.

mod clients;
mod disk;
mod evidence;
mod files;
mod logging;
mod print;
mod rules;
mod setup;
mod sources;
mod traffic;

use holdtime_core::dialect::Side;
use serde::Serialize;

pub(crate) use evidence::Subject;
pub(crate) use print::print;

use self::evidence::Evidence;
use self::setup::Setup;
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Ok,
    /// It could not be checked with what was given.
    Unknown,
    /// The figures are right, and something could be better.
    Advice,
    /// Some figures may be wrong.
    Warning,
    /// The figures are wrong or missing, tags disturb the proxy, or its logs will fill the disk.
    Failed,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    check: &'static str,
    pub status: Status,
    message: String,
    /// Statements for the admin interface, unless they say otherwise.
    fix: Vec<String>,
}

impl Finding {
    fn new(check: &'static str, status: Status, message: impl Into<String>) -> Self {
        Self { check, status, message: message.into(), fix: Vec::new() }
    }

    /// `module` is the proxy's word for what the statements change: VARIABLES, QUERY RULES or USERS.
    fn mended_by(
        mut self,
        side: Side,
        module: &str,
        statements: impl IntoIterator<Item = String>,
    ) -> Self {
        let side = side.dialect().prefix.to_uppercase();
        self.fix.extend(statements);
        self.fix.push(format!("LOAD {side} {module} TO RUNTIME;"));
        self.fix.push(format!("SAVE {side} {module} TO DISK;"));
        self
    }

    /// Each value is in SQL.
    fn mended_by_setting(self, side: Side, variables: &[(&str, &str)]) -> Self {
        let set = |(name, value): &(&str, &str)| {
            format!("SET {}-{name} = {value};", side.dialect().prefix)
        };
        self.mended_by(side, "VARIABLES", variables.iter().map(set))
    }
}

pub(crate) fn examine(subject: Subject) -> Result<Vec<Finding>, Error> {
    let evidence = &Evidence::gather(subject)?;
    let (mut findings, sides) = (sources::check(evidence), sides(evidence));
    for setup in &sides {
        let checks = [logging::check, rules::check, clients::check];
        for mut finding in checks.iter().flat_map(|check| check(evidence, setup)) {
            if sides.len() > 1 {
                finding.message.insert_str(0, &format!("({}) ", setup.side.dialect().name));
            }
            findings.push(finding);
        }
    }
    findings.extend(files::check(evidence).into_iter().chain(disk::check(evidence, &sides)));
    findings.extend(traffic::check(evidence));
    Ok(findings)
}

/// Those that have a server or a log. With none, MySQL's.
fn sides(evidence: &Evidence) -> Vec<Setup<'_>> {
    let logs = || evidence.logs().into_iter().flat_map(|logs| &logs.survey.logs);
    let has_log =
        |side| logs().any(|it| !it.log.is_audit && crate::input::side(it.log.side) == side);
    let setup = |side| Setup { side, entries: &evidence.setup, has_log: has_log(side) };
    let is_used = |setup: &Setup<'_>| {
        setup.has_log || setup.table("servers", true).is_some_and(|it| !it.is_empty())
    };
    let used: Vec<_> =
        [Side::MySql, Side::Postgres].map(setup).into_iter().filter(is_used).collect();
    if used.is_empty() { vec![setup(Side::MySql)] } else { used }
}

/// As a string literal of the admin interface, which is SQLite. A character that a terminal would
/// not show is spelt out, so that the statement is the same when it is copied from one.
fn literal(text: &str) -> String {
    let part = |c: char| match c {
        '\'' => "''".into(),
        _ if crate::render::text::printable(&c.to_string()).len() != c.len_utf8() => {
            format!("' || char({}) || '", u32::from(c))
        }
        _ => c.to_string(),
    };
    format!("'{}'", text.chars().map(part).collect::<String>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_stays_text_in_a_statement() {
        assert_eq!(super::literal("o'k\\\x1b[2Jé"), "'o''k\\' || char(27) || '[2Jé'");
    }
}
