//! The forms in which settings are written, read into one JSON value.

use serde_json::Value;

use super::cnf;

/// The entries of a settings file in any of its forms.
pub fn document(text: &str) -> Result<Value, String> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    match text.trim_start().starts_with(['{', '[']) {
        true => serde_json::from_str(text).map_err(|error| format!("bad JSON: {error}")),
        false => cnf::parse(text).or_else(|error| variables_table(text).ok_or(error)),
    }
}

/// `SELECT * FROM global_variables` as the `mysql` client prints it, or as another exports it.
fn variables_table(text: &str) -> Option<Value> {
    let variables: Vec<_> = text.lines().filter_map(variable).collect();
    (!variables.is_empty()).then(|| Value::from_iter(variables))
}

/// The name in one row of that table, and the value beside it.
fn variable(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_matches(['|', ' ']);
    // A value can have commas of its own.
    let cells: Vec<_> = match line.contains(['\t', '|']) {
        true => line.split(['\t', '|']).collect(),
        false => line.splitn(2, [',', ';']).collect(),
    };
    let cells: Vec<_> = cells.into_iter().map(|cell| cell.trim().trim_matches('"')).collect();
    let at =
        cells.iter().position(|cell| cell.starts_with("mysql-") || cell.starts_with("pgsql-"))?;
    Some((cells[at], cells.get(at + 1).or(cells[..at].last())?))
}

/// The admin interface gives every value as text; a file may give numbers and booleans.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

/// A value that is true or false, in any of its spellings.
pub fn flag(value: &Value) -> Result<bool, String> {
    match text(value).to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(format!("expected true or false, found {value}")),
    }
}

pub(super) fn number(value: &Value) -> Result<u32, String> {
    let text = text(value);
    let whole = text.strip_suffix(".0").unwrap_or(&text);
    whole.parse().map_err(|_| format!("expected a whole number, found {value}"))
}

pub(super) fn hostgroup(row: &Value) -> Result<u32, String> {
    row.get("hostgroup").or(row.get("hostgroup_id")).map_or(Ok(0), number)
}
