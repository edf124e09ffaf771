//! The part of a fix that is made on the proxy's admin interface.

use std::collections::BTreeSet;

use holdtime_core::dialect::Side;
use holdtime_core::findings::{Lift, Means};

/// Changes to the proxy, which are printed together so that each kind is loaded and saved once.
#[derive(Default)]
pub(super) struct AdminFix {
    lines: Vec<String>,
    changed: BTreeSet<(Side, &'static str)>,
}

impl AdminFix {
    pub fn set(&mut self, side: Side, variable: &str, value: &str) {
        let quote = if value.parse::<u64>().is_ok() { "" } else { "'" };
        self.lines
            .push(format!("SET {}-{variable} = {quote}{value}{quote};", side.dialect().prefix));
        self.changed.insert((side, "VARIABLES"));
    }

    pub fn lift(&mut self, Lift { side, cause, means }: &Lift) {
        match (means, cause.setting()) {
            (Means::Setting, Some((variable, value))) => self.set(*side, variable, value),
            // It gets the lowest id, because a rule with apply=1 before it would hide it.
            (Means::Rule(pattern), _) => {
                let table = format!("{}_query_rules", side.dialect().prefix);
                self.lines.extend([
                    format!("INSERT INTO {table} (active, match_digest, multiplex, rule_id)"),
                    format!("VALUES (1, '{pattern}', 2,"),
                    format!("(SELECT IFNULL(MIN(rule_id), 1000) - 1 FROM {table}));"),
                ]);
                self.changed.insert((*side, "QUERY RULES"));
            }
            _ => {}
        }
    }

    pub fn into_lines(mut self) -> Vec<String> {
        for (verb, target) in [("LOAD", "RUNTIME"), ("SAVE", "DISK")] {
            self.lines.extend(self.changed.iter().map(|(side, what)| {
                format!("{verb} {} {what} TO {target};", side.dialect().prefix.to_uppercase())
            }));
        }
        self.lines
    }
}
