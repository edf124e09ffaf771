//! One side of the proxy's configuration, from its admin interface or from a file.

use holdtime_core::dialect::Side;
use holdtime_core::settings::{flag, text};
use serde_json::Value;

pub(super) const NEEDS_SETUP: &str =
    "Give --admin with the admin account, or a proxysql.cnf that has it as --settings.";

/// A `proxysql.cnf` that lacks one of these leaves it so.
const DEFAULTS: [(&str, &str); 7] = [
    ("eventslog_filename", ""),
    ("eventslog_default_log", "0"),
    ("eventslog_format", "1"),
    ("eventslog_buffer_history_size", "0"),
    ("eventslog_table_memory_size", "10000"),
    ("auditlog_filename", ""),
    ("max_transaction_idle_time", "14400000"),
];

pub(super) struct Setup<'a> {
    pub side: Side,
    /// As `settings::document` gives them.
    pub entries: &'a Value,
    /// There is a log, so it has been turned on somewhere, if not in this file.
    pub has_log: bool,
}

pub(super) struct Row<'a>(&'a Value);

impl Setup<'_> {
    /// What this side's variables and tables begin with.
    pub fn prefix(&self) -> &'static str {
        self.side.dialect().prefix
    }

    pub fn is_known(&self) -> bool {
        !self.entries.is_null()
    }

    fn is_cnf(&self) -> bool {
        ["mysql_variables", "pgsql_variables"].iter().any(|name| self.entries.get(name).is_some())
    }

    /// By its whole name.
    pub fn entry(&self, name: &str) -> Option<String> {
        self.entries.get(name).map(text)
    }

    /// By its name without the prefix.
    pub fn variable(&self, name: &str) -> Option<String> {
        if !self.is_cnf() {
            return self.entry(&format!("{}-{name}", self.prefix()));
        }
        let default = || DEFAULTS.iter().find(|(known, _)| *known == name).map(|d| d.1.into());
        let is_overruled = self.has_log && name.contains("log_");
        let given = self.entries[format!("{}_variables", self.prefix())].get(name);
        given.map(text).or_else(|| default().filter(|_| !is_overruled))
    }

    pub fn is_on(&self, name: &str) -> Option<bool> {
        flag(&self.variable(name)?.into()).ok()
    }

    /// The active rows, by its name without the prefix. `None` if the table is not known.
    pub fn table(&self, name: &str, active_by_default: bool) -> Option<Vec<Row<'_>>> {
        let rows = self.entries.get(format!("{}_{name}", self.prefix()));
        let rows = rows.and_then(Value::as_array).map(Vec::as_slice);
        let rows = rows.or(self.is_cnf().then_some(&[]))?.iter().map(Row);
        Some(rows.filter(|row| row.is_on("active").unwrap_or(active_by_default)).collect())
    }
}

impl Row<'_> {
    /// As it is, with any spaces at its ends.
    pub fn text(&self, column: &str) -> Option<String> {
        let value = self.0.get(column).filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), String::from))
    }

    pub fn is_on(&self, column: &str) -> Option<bool> {
        flag(self.0.get(column)?).ok()
    }
}
