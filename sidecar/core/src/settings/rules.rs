//! The query rules with `multiplex=2`, which keep a variable or a SET from pinning.

use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;

use super::text;

/// With any of these, a rule depends on more than a statement's digest.
const OTHER_CONDITIONS: [&str; 9] = [
    "username",
    "schemaname",
    "flagIN",
    "client_addr",
    "proxy_addr",
    "proxy_port",
    "digest",
    "match_pattern",
    "negate_match_pattern",
];
/// Each is tried on every new shape that could pin.
const MAX_RULES: usize = 100;

#[derive(Clone, Debug, Default)]
pub struct Excuses {
    patterns: Vec<Regex>,
    /// Rules that the model does not follow.
    pub unfollowed: usize,
}

impl Excuses {
    pub(super) fn new<'a>(rules: impl Iterator<Item = &'a Value>) -> Self {
        let mut excuses = Self::default();
        for rule in rules {
            match (excuses.patterns.len() < MAX_RULES).then(|| pattern(rule)).flatten() {
                Some(pattern) => excuses.patterns.push(pattern),
                None => excuses.unfollowed += 1,
            }
        }
        excuses
    }

    pub fn cover(&self, digest: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.is_match(digest))
    }
}

impl PartialEq for Excuses {
    fn eq(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| it.patterns.iter().map(Regex::as_str));
        ours.eq(theirs) && self.unfollowed == other.unfollowed
    }
}

fn pattern(rule: &Value) -> Option<Regex> {
    let field = |name: &str| rule.get(name).filter(|value| !value.is_null()).map(text);
    if OTHER_CONDITIONS.into_iter().filter_map(field).any(|it| !matches!(&*it, "" | "0")) {
        return None;
    }
    let is_caseless = field("re_modifiers").is_none_or(|it| it.to_uppercase().contains("CASELESS"));
    let pattern = field("match_digest").unwrap_or_default();
    RegexBuilder::new(&pattern).case_insensitive(is_caseless).build().ok()
}
