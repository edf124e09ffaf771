//! The query rules, as far as they bear on holds: `multiplex`, `delay` and `log`.
//!
//! The proxy tries the active rules in order of their ids. Each that matches overrides what earlier
//! ones said, `flagOUT` chooses which later ones are tried, and `apply` ends the search.

use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;

use super::document::text;
use crate::time::{MILLISECOND, Micros};

/// Each is tried on every new shape. Later ones are not followed.
const MAX_RULES: usize = 1000;
/// A pattern is tried on this much of a text. The proxy's digests end after 2,048 bytes.
const LONGEST_TEXT: usize = 8 << 10;
/// Conditions that a log does not show. With `replace_pattern` the log has only the rewritten text.
const UNSEEN_CONDITIONS: [&str; 4] = ["proxy_addr", "proxy_port", "digest", "replace_pattern"];

/// A query rule's `multiplex`. With any of them, a SET that the proxy cannot track does not pin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Multiplex {
    /// 0: pins the connection.
    Disable,
    /// 1: lifts that pin.
    Enable,
    /// 2: the statement's variables, or its SET, do not pin.
    IgnoreVariables,
}

/// One side's active query rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// Those that can change a [`Ruling`], in order.
    rules: Vec<Rule>,
    /// How many more could, and cannot be followed. They are taken to match nothing.
    pub unfollowed: usize,
    /// Some rule has `log=0`.
    pub hides_statements: bool,
    /// The first rule has `log=1` and no condition.
    pub logs_everything: bool,
}

/// The rules that statements with one digest may match. It is empty if none of them has an effect.
#[derive(Clone, Debug, Default)]
pub struct Candidates(Vec<usize>);

/// What the rules ask about a statement besides its digest.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The client's account.
    pub user: &'a [u8],
    /// The default schema.
    pub schema: &'a [u8],
    /// The client's address, without its port.
    pub host: &'a [u8],
    /// With its comments and literals.
    pub text: &'a [u8],
}

/// What the rules say of a statement.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ruling {
    /// `None` if no rule sets it.
    pub multiplex: Option<Multiplex>,
    /// How long it waits before it asks for a connection.
    pub delay: Option<Micros>,
}

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    flag_in: i64,
    user: Option<String>,
    schema: Option<String>,
    /// It may end in `%`.
    host: Option<String>,
    match_digest: Option<Pattern>,
    match_pattern: Option<Pattern>,
    is_negated: bool,
    ruling: Ruling,
    flag_out: Option<i64>,
    is_last: bool,
}

#[derive(Clone, Debug)]
struct Pattern {
    regex: Regex,
    is_caseless: bool,
}

impl Rules {
    pub(super) fn read<'a>(rows: impl Iterator<Item = &'a Value>) -> Self {
        // A rule in a proxysql.cnf is active unless it says otherwise.
        let mut rows: Vec<_> =
            rows.map(Row).filter(|row| row.number("active") != Some(0)).collect();
        rows.sort_by_key(|row| row.number("rule_id"));
        let logs_everything = rows.first().is_some_and(|row| {
            row.number("log") == Some(1) && row.rule().is_some_and(|rule| rule.is_unconditional())
        });
        let hides_statements = rows.iter().any(|row| row.number("log") == Some(0));

        let has_effect = |row: &Row<'_>| row.ruling() != Ruling::default();
        rows.truncate(rows.iter().rposition(has_effect).map_or(0, |last| last + 1));
        rows.retain(|row| has_effect(row) || row.is_last() || row.number("flagOUT").is_some());
        let rules: Vec<_> = rows.iter().take(MAX_RULES).filter_map(Row::rule).collect();
        Self { unfollowed: rows.len() - rules.len(), rules, hides_statements, logs_everything }
    }

    /// Whether any rule has this `multiplex`.
    pub fn has(&self, multiplex: Multiplex) -> bool {
        self.rules.iter().any(|rule| rule.ruling.multiplex == Some(multiplex))
    }

    /// The rules that a digest does not rule out. `multiplex=2` matters only if it `has_variables`.
    pub fn candidates(&self, digest: &[u8], has_variables: bool) -> Candidates {
        let matters = |rule: &Rule| match rule.ruling {
            Ruling { delay: Some(_), .. } => true,
            Ruling { multiplex: Some(Multiplex::IgnoreVariables), .. } => has_variables,
            Ruling { multiplex, .. } => multiplex.is_some(),
        };
        if !self.rules.iter().any(matters) {
            return Candidates::default();
        }
        let passes = |rule: &Rule| rule.passes(rule.match_digest.as_ref(), digest);
        let indexes: Vec<_> =
            (0..self.rules.len()).filter(|&index| passes(&self.rules[index])).collect();
        let has_effect = indexes.iter().any(|&index| matters(&self.rules[index]));
        Candidates(if has_effect { indexes } else { Vec::new() })
    }

    /// What the rules say of a statement. `candidates` are those that they gave for its digest.
    #[inline]
    pub fn apply<'a>(&self, candidates: &Candidates, request: impl Fn() -> Request<'a>) -> Ruling {
        let (mut ruling, mut flag) = (Ruling::default(), 0);
        for rule in candidates.0.iter().filter_map(|&index| self.rules.get(index)) {
            if rule.flag_in != flag || !rule.matches(request()) {
                continue;
            }
            ruling.multiplex = rule.ruling.multiplex.or(ruling.multiplex);
            ruling.delay = rule.ruling.delay.or(ruling.delay);
            flag = rule.flag_out.unwrap_or(flag);
            if rule.is_last {
                break;
            }
        }
        ruling
    }
}

impl Rule {
    fn matches(&self, request: Request<'_>) -> bool {
        let is =
            |wanted: &Option<String>, name| wanted.as_ref().is_none_or(|it| it.as_bytes() == name);
        let is_from_host = match self.host.as_ref().and_then(|host| host.strip_suffix('%')) {
            Some(start) => request.host.starts_with(start.as_bytes()),
            None => is(&self.host, request.host),
        };
        is_from_host
            && is(&self.user, request.user)
            && is(&self.schema, request.schema)
            && self.passes(self.match_pattern.as_ref(), request.text)
    }

    fn passes(&self, pattern: Option<&Pattern>, text: &[u8]) -> bool {
        pattern.is_none_or(|Pattern { regex, .. }| {
            let text = String::from_utf8_lossy(&text[..text.len().min(LONGEST_TEXT)]);
            regex.is_match(&text) != self.is_negated
        })
    }

    fn is_unconditional(&self) -> bool {
        let takes_all = |pattern: &Option<Pattern>| {
            pattern
                .as_ref()
                .is_none_or(|it| !self.is_negated && matches!(it.regex.as_str(), "." | ".*"))
        };
        self.flag_in == 0
            && [&self.user, &self.schema, &self.host].iter().all(|name| name.is_none())
            && takes_all(&self.match_digest)
            && takes_all(&self.match_pattern)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        (self.regex.as_str(), self.is_caseless) == (other.regex.as_str(), other.is_caseless)
    }
}

/// A row of `mysql_query_rules` or `pgsql_query_rules`.
struct Row<'a>(&'a Value);

impl Row<'_> {
    fn text(&self, column: &str) -> Option<String> {
        let value = self.0.get(column).filter(|value| !value.is_null())?;
        // A blank at either end of a pattern is part of it.
        Some(value.as_str().map_or_else(|| text(value), String::from))
            .filter(|text| !text.is_empty())
    }

    /// The proxy takes a negative number as none.
    fn number(&self, column: &str) -> Option<i64> {
        match self.text(column)?.trim() {
            "true" => Some(1),
            "false" => Some(0),
            digits => digits.parse::<u32>().ok().map(i64::from),
        }
    }

    fn is_last(&self) -> bool {
        self.number("apply") == Some(1)
    }

    fn ruling(&self) -> Ruling {
        let values = [Multiplex::Disable, Multiplex::Enable, Multiplex::IgnoreVariables];
        let multiplex =
            self.number("multiplex").and_then(|value| values.get(value as usize).copied());
        Ruling { multiplex, delay: self.number("delay").map(|millis| millis * MILLISECOND) }
    }

    /// `None` if it cannot be followed. The proxy's regular expressions know more syntax than ours.
    fn rule(&self) -> Option<Rule> {
        if UNSEEN_CONDITIONS.iter().any(|column| self.text(column).is_some()) {
            return None;
        }
        let is_caseless = self.0.get("re_modifiers").is_none()
            || self.text("re_modifiers").is_some_and(|it| it.to_uppercase().contains("CASELESS"));
        let pattern = |column| {
            let build =
                |text: String| RegexBuilder::new(&text).case_insensitive(is_caseless).build();
            let regex = self.text(column).map(build).transpose().ok()?;
            Some(regex.map(|regex| Pattern { regex, is_caseless }))
        };
        Some(Rule {
            flag_in: self.number("flagIN").unwrap_or(0),
            user: self.text("username"),
            schema: self.text("schemaname").or_else(|| self.text("database")),
            host: self.text("client_addr"),
            match_digest: pattern("match_digest")?,
            match_pattern: pattern("match_pattern")?,
            is_negated: self.number("negate_match_pattern") == Some(1),
            ruling: self.ruling(),
            flag_out: self.number("flagOUT"),
            is_last: self.is_last(),
        })
    }
}
