//! Reads a budget from TOML. A misspelt limit would never fail, so any unknown key is an error.

use std::cmp::Reverse;
use std::path::Path;

use jiff::SignedDuration;
use toml::{Table, Value};

use super::limits::{Budget, Measure, Rule};
use crate::error::Error;
use crate::text_file;

const MAX_RULES: usize = 1_000;

impl Budget {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = text_file::read(path).map_err(Error::reading(path))?;
        let line_at = |at: usize| 1 + text[..at].matches('\n').count();
        let table = text.parse::<Table>().map_err(|error| {
            format!("line {}: {}", line_at(error.span().map_or(0, |it| it.start)), error.message())
        });
        table.and_then(Self::new).map_err(|mut cause| {
            // Text that is pasted from a web page or a chat often has one, and it cannot be seen.
            if let Some(at) = text.find(['\u{a0}', '\u{202f}']) {
                cause =
                    format!("{cause}. Line {} has a no-break space: type a plain one", line_at(at));
            }
            Error::Budget { path: path.into(), cause }
        })
    }

    fn new(table: Table) -> Result<Self, String> {
        let mut budget = Self::default();
        for (key, value) in entries(table)? {
            match (key.as_str(), value) {
                ("untagged-share", value) => {
                    let limit = limit(Measure::UntaggedShare, &value);
                    budget.untagged_share = Some(limit.map_err(|cause| format!("{key}: {cause}"))?);
                }
                ("tags", Value::Table(tags)) if tags.len() > MAX_RULES => {
                    return Err(
                        "it has over 1,000 tags; a name that ends in * stands for many".into()
                    );
                }
                ("tags", Value::Table(tags)) => {
                    for (pattern, limits) in tags {
                        let in_rule = |cause| format!("[tags.\"{pattern}\"]: {cause}");
                        budget.rules.push(Rule::new(&pattern, limits).map_err(in_rule)?);
                    }
                }
                _ => {
                    return Err(format!(
                        "expected untagged-share or tables such as [tags.checkout], found \"{key}\""
                    ));
                }
            }
        }
        if budget.rules.is_empty() && budget.untagged_share.is_none() {
            return Err(
                "it has no limits; add a table such as [tags.checkout] with p99-hold = \"50ms\""
                    .into(),
            );
        }
        budget.rules.sort_by_key(|rule| (rule.pattern.ends_with('*'), Reverse(rule.pattern.len())));
        Ok(budget)
    }
}

impl Rule {
    fn new(pattern: &str, value: Value) -> Result<Self, String> {
        let Value::Table(table) = value else { return Err("expected a table of limits".into()) };
        let mut rule = Self { pattern: pattern.into(), limits: Vec::new(), is_optional: false };
        for (key, value) in entries(table)? {
            let measure =
                Measure::OF_A_TAG.into_iter().find(|it| it.name() == key.replace('-', "_"));
            match (measure, key.as_str(), value) {
                (Some(measure), _, value) => {
                    let limit =
                        limit(measure, &value).map_err(|cause| format!("{key}: {cause}"))?;
                    rule.limits.push((measure, limit));
                }
                (_, "optional", Value::Boolean(is_optional)) => rule.is_optional = is_optional,
                (_, "optional", _) => return Err("optional: expected true or false".into()),
                (_, "untagged-share", _) => {
                    return Err(
                        "untagged-share is of all hold time, so it goes before any table".into()
                    );
                }
                (.., Value::Table(_)) => return Err("a tag with a dot in it needs quotes".into()),
                _ => {
                    return Err(format!(
                        "expected p99-hold, mean-connections, idle-share or optional, found \"{key}\""
                    ));
                }
            }
        }
        if rule.limits.is_empty() { Err("it has no limits".into()) } else { Ok(rule) }
    }
}

/// With `-` for `_` in the keys.
fn entries(table: Table) -> Result<Table, String> {
    let mut entries = Table::new();
    for (key, value) in table {
        if entries.insert(key.replace('_', "-"), value).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    Ok(entries)
}

fn limit(measure: Measure, value: &Value) -> Result<f64, &'static str> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        _ => String::new(),
    };
    match measure {
        Measure::P99Hold => {
            let length = text.parse::<SignedDuration>().ok().filter(|it| !it.is_negative());
            let seconds = length.map(|length| length.as_micros() as f64 / 1e6);
            seconds.ok_or("expected a length of time with its unit, such as \"50ms\"")
        }
        Measure::MeanConnections => {
            let number = text.parse().ok().filter(|number| (0.0..1e9).contains(number));
            number.ok_or("expected a number of connections, such as 1.5")
        }
        _ => share(&text)
            .filter(|share| *share <= 1.0)
            .ok_or("expected a share, such as \"20%\" or 0.2"),
    }
}

/// "20%", or "0.2".
pub(crate) fn share(text: &str) -> Option<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let number = number.trim().parse::<f64>().ok().filter(|it| (0.0..1e6).contains(it))?;
    Some(number.abs() / whole)
}
