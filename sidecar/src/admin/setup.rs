//! Reads how the proxy is set up. No query here selects a password.

use holdtime_core::settings::{TABLES, VARIABLES};
use serde_json::{Map, Value};

use super::client::{Client, Target};
use super::processlist::SIDES;
use super::switch::SYNC_TO_DISK;
use crate::query::{Connect, Failure, Row};

/// What `doctor` reads beside the hold model's variables, without `mysql-` or `pgsql-`.
const DOCTORS_VARIABLES: [&str; 6] = [
    "eventslog_filesize",
    "auditlog_filesize",
    "eventslog_format",
    "eventslog_buffer_history_size",
    "eventslog_table_memory_size",
    "auditlog_filename",
];
const USERS: (&str, &str) =
    ("users", "DISTINCT username, active, transaction_persistent, fast_forward");
/// Free text, which no check needs.
const LEFT_OUT: [&str; 4] = ["comment", "attributes", "error_msg", "OK_msg"];

/// The proxy's variables and tables, in the JSON that `--settings` takes.
pub(crate) type Setup = Value;

/// For a command that asks nothing else. The error is in whole sentences.
pub(crate) fn read_setup(target: &Target) -> Result<Option<Setup>, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let read = async { target.connect().await?.setup().await };
    runtime.map_err(|error| error.to_string())?.block_on(read).map_err(|it| target.explain(&it))
}

impl Client {
    /// What the hold model needs. `None` for the `stats` account.
    pub async fn setup(&mut self) -> Result<Option<Setup>, Failure> {
        let names = VARIABLES.iter().chain(&DOCTORS_VARIABLES);
        let names = names.flat_map(|name| SIDES.map(|side| format!("'{}-{name}'", side.prefix)));
        let select = format!(
            "SELECT variable_name, variable_value FROM runtime_global_variables \
             WHERE variable_name IN ('{SYNC_TO_DISK}', {})",
            names.collect::<Vec<_>>().join(", ")
        );
        let Some(variables) = self.rows_if_any(&select).await? else { return Ok(None) };
        let entry = |row: &Row| Some((row.text("variable_name")?, row.text("variable_value")?));
        let mut setup = Value::from_iter(variables.iter().filter_map(entry));
        self.add_tables(&TABLES, &mut setup).await?;
        Ok(Some(setup))
    }

    /// With the users too.
    pub async fn whole_setup(&mut self) -> Result<Option<Setup>, Failure> {
        let Some(mut setup) = self.setup().await? else { return Ok(None) };
        self.add_tables(&[USERS], &mut setup).await?;
        Ok(Some(setup))
    }

    /// How many statements its clients have sent, on both sides.
    pub async fn questions(&mut self) -> Result<u64, Failure> {
        let mut questions = 0;
        for prefix in SIDES.map(|tables| tables.prefix) {
            let select = format!(
                "SELECT Variable_Value FROM stats_{prefix}_global WHERE Variable_Name = 'Questions'"
            );
            let rows = self.rows_if_any(&select).await?.unwrap_or_default();
            questions += rows.first().and_then(|row| row.number("Variable_Value")).unwrap_or(0);
        }
        Ok(questions)
    }

    async fn add_tables(
        &mut self,
        tables: &[(&str, &str)],
        setup: &mut Setup,
    ) -> Result<(), Failure> {
        let object = |row: &Row| -> Map<_, _> {
            let columns = row.columns().filter(|(name, _)| !LEFT_OUT.contains(name));
            columns.map(|(name, value)| (name.to_owned(), value.into())).collect()
        };
        for prefix in SIDES.map(|tables| tables.prefix) {
            for (name, columns) in tables {
                let select = format!("SELECT {columns} FROM runtime_{prefix}_{name} ORDER BY 1");
                let rows = self.rows_if_any(&select).await?.unwrap_or_default();
                setup[format!("{prefix}_{name}")] = rows.iter().map(object).collect();
            }
        }
        Ok(())
    }
}
