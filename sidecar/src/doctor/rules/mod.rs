//! What the query rules do to tags, and tags to the query rules.

mod pattern;

use holdtime_core::sql::DEFAULT_TAG_KEY;

use self::pattern::Pattern;
use super::Status::{Failed, Ok, Unknown, Warning};
use super::evidence::Evidence;
use super::setup::{NEEDS_SETUP, Row, Setup};
use super::{Finding, literal};
use crate::render::text::counted;

const CHECK: &str = "query_rules";

/// Where the log has its tags. With none seen, they may come at either end.
#[derive(Clone, Copy)]
struct Tags {
    are_seen: bool,
    leading: bool,
    trailing: bool,
}

pub(super) fn check(evidence: &Evidence, setup: &Setup<'_>) -> Vec<Finding> {
    let seen = evidence.logs().map(|logs| &logs.bucket.evidence.counts);
    let (leading, trailing) = seen.map_or((0, 0), |seen| (seen.leading_tags, seen.other_tags));
    let are_seen = leading + trailing > 0;
    let tags =
        Tags { are_seen, leading: leading > 0 || !are_seen, trailing: trailing > 0 || !are_seen };

    let rules = setup.table("query_rules", false);
    let keys = evidence.subject.options.parse.tag_keys.iter().flatten();
    let key = keys.flat_map(|key| key.split('#')).next().unwrap_or(DEFAULT_TAG_KEY);
    let mut findings: Vec<_> =
        rules.iter().flatten().flat_map(|rule| of_rule(setup, rule, key, tags)).collect();
    if setup.is_on("query_digests_keep_comment") == Some(true) && tags.leading {
        let message = "Digests keep their comments, so a leading tag hides a statement's first word \
                       from match_digest rules, and from the proxy's own tests for LOCK TABLES, \
                       temporary tables and SET.";
        let finding = Finding::new(CHECK, if are_seen { Failed } else { Warning }, message);
        findings.push(
            finding.mended_by_setting(setup.side, &[("query_digests_keep_comment", "'false'")]),
        );
    }
    if findings.is_empty() {
        findings.push(match rules {
            Some(rules) => {
                let rules = counted(rules.len() as u64, "active rule");
                Finding::new(CHECK, Ok, format!("{rules}; none strips tags or is put off by them."))
            }
            None => Finding::new(CHECK, Unknown, NEEDS_SETUP),
        });
    }
    findings
}

fn of_rule(setup: &Setup<'_>, rule: &Row<'_>, key: &str, tags: Tags) -> Vec<Finding> {
    let Some(id) = rule.text("rule_id").and_then(|id| id.parse::<i64>().ok()) else {
        return Vec::new();
    };
    let finding = |status, message: &str, change: &str| {
        let update =
            format!("UPDATE {}_query_rules SET {change} WHERE rule_id = {id};", setup.prefix());
        Finding::new(CHECK, status, format!("Rule {id} {message}")).mended_by(
            setup.side,
            "QUERY RULES",
            [update],
        )
    };
    let mut findings = Vec::new();
    if rule.is_on("log") == Some(false) {
        findings.push(finding(Failed, "keeps statements out of the log.", "log = NULL"));
    }
    if rule.is_on("multiplex") == Some(false) {
        let message = "turns multiplexing off, so a session that matches it keeps its connection. \
                       If the rule is not needed:";
        findings.push(finding(Warning, message, "multiplex = NULL"));
    }
    let Some(text) = rule.text("match_pattern") else { return findings };
    let modifiers = rule.text("re_modifiers").unwrap_or("CASELESS".into());
    let pattern = Pattern { text, replacement: rule.text("replace_pattern"), modifiers };

    let (at_start, at_end) = pattern.anchors();
    if pattern.strips(key) {
        let message =
            format!("rewrites {} and strips tags with it, before they are logged.", pattern.text);
        findings.push(finding(Failed, &message, "replace_pattern = NULL"));
    } else if (at_start && tags.leading) || (at_end && tags.trailing) {
        let status = if tags.are_seen { Failed } else { Warning };
        let place = if at_start && tags.leading { "begins" } else { "ends" };
        let message =
            format!("looks for {}, and misses a statement that {place} with a tag.", pattern.text);
        findings.push(match pattern.past_comments() {
            Some(Pattern { text, replacement, .. }) => {
                let replace =
                    replacement.map(|text| format!(", replace_pattern = {}", literal(&text)));
                let change =
                    format!("match_pattern = {}{}", literal(&text), replace.unwrap_or_default());
                finding(status, &message, &change)
            }
            None => Finding::new(
                CHECK,
                status,
                format!("Rule {id} {message} Let it allow for comments there."),
            ),
        });
    }
    findings
}
