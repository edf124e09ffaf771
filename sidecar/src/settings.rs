//! Reads the proxy's settings from a file: one that `--settings` names, or one beside the logs.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use holdtime_core::dialect::Side;
use holdtime_core::settings::{ProxySettings, TABLES, VARIABLES};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde_json::{Map, Value};

use crate::text_file;

const SQLITE_HEADER: [u8; 16] = *b"SQLite format 3\0";

/// A `proxysql.db`, a `proxysql.cnf`, JSON, or the admin interface's table of variables.
pub(crate) fn read(path: &Path) -> Result<ProxySettings, String> {
    if is_database(path) {
        let entries = read_database(path).map_err(|error| error.to_string())?;
        return ProxySettings::from_proxy(&entries);
    }
    ProxySettings::parse(&text_file::read(path).map_err(|error| error.to_string())?)
}

/// The file in a folder of logs that has their proxy's settings, and what it says. The proxy itself
/// reads its `proxysql.cnf` only while it has no `proxysql.db`.
pub(crate) fn beside(
    folder: &Path,
    is_capture: bool,
) -> Option<(PathBuf, Result<ProxySettings, String>)> {
    let of_capture = is_capture.then_some("settings.json");
    let names = of_capture.into_iter().chain(["proxysql.db", "proxysql.cnf"]);
    let path = names.map(|name| folder.join(name)).find(|path| path.is_file())?;
    let settings = read(&path);
    Some((path, settings))
}

/// A pipe is not looked into, since it can be read only once.
fn is_database(path: &Path) -> bool {
    let mut header = [0; SQLITE_HEADER.len()];
    path.is_file()
        && File::open(path).is_ok_and(|file| file.read_exact_at(&mut header, 0).is_ok())
        && header == SQLITE_HEADER
}

/// Selects only the variables and tables that bear on holds, none of which has a password.
fn read_database(path: &Path) -> rusqlite::Result<Value> {
    // `immutable` takes no lock, so the proxy's own SAVE never has to wait for us.
    let name = percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{name}?immutable=1"), flags)?;
    let mut variable =
        database.prepare("SELECT variable_value FROM global_variables WHERE variable_name = ?")?;
    let mut entries = Map::new();
    for prefix in [Side::MySql, Side::Postgres].map(|side| side.dialect().prefix) {
        for name in VARIABLES.map(|name| format!("{prefix}-{name}")) {
            let value = variable.query_row([&name], |row| row.get_ref(0).map(json)).optional()?;
            entries.extend(value.map(|value| (name, value)));
        }
        for (table, columns) in TABLES {
            let table = format!("{prefix}_{table}");
            // Older releases lack some.
            if database.table_exists(None, table.as_str())? {
                let rows = rows(&database, &format!("SELECT {columns} FROM {table}"))?;
                entries.insert(table, rows);
            }
        }
    }
    Ok(entries.into())
}

fn rows(database: &Connection, select: &str) -> rusqlite::Result<Value> {
    let mut statement = database.prepare(select)?;
    let names: Vec<String> = statement.column_names().map(String::from).collect();
    let object = |row: &rusqlite::Row<'_>| -> rusqlite::Result<Value> {
        names.iter().enumerate().map(|(at, name)| Ok((name, json(row.get_ref(at)?)))).collect()
    };
    statement.query_map([], object)?.collect()
}

fn json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Integer(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use holdtime_core::settings::Multiplex;

    use super::*;

    /// The parts of a `proxysql.db` that matter here. To select the password is an error.
    const DATABASE: &str = "
        CREATE TABLE saved (variable_name, variable_value);
        INSERT INTO saved VALUES ('mysql-multiplexing', 'false'), ('pgsql-wait_timeout', '5'),
            ('mysql-eventslog_default_log', '0'), ('mysql-eventslog_filename', ''),
            ('mysql-monitor_password', NULL);
        CREATE VIEW global_variables AS SELECT variable_name,
            coalesce(variable_value, json('not to be read')) AS variable_value FROM saved;
        CREATE TABLE mysql_servers (hostgroup_id, hostname, port, max_connections, comment);
        INSERT INTO mysql_servers VALUES (1, 'db', 3306, 30, '');
        CREATE TABLE mysql_query_rules (rule_id, active, match_pattern, multiplex, delay);
        INSERT INTO mysql_query_rules VALUES (1, 1, '^SELECT @@', 2, NULL), (2, 0, NULL, 0, NULL);";

    #[test]
    fn a_database_beside_the_logs_is_read_unchanged_and_before_a_cnf() {
        let folder = tempfile::Builder::new().prefix("a ?#%").tempdir().unwrap();
        let (database, cnf) =
            (folder.path().join("proxysql.db"), folder.path().join("proxysql.cnf"));
        fs::write(folder.path().join("settings.json"), "{\"max_connections\": 3}").unwrap();
        assert!(beside(folder.path(), false).is_none());
        fs::write(&cnf, "mysql_variables = { wait_timeout = 7 }").unwrap();
        assert_eq!(beside(folder.path(), false).unwrap().0, cnf);

        let proxy = Connection::open(&database).unwrap();
        proxy.execute_batch(&format!("{DATABASE} BEGIN EXCLUSIVE")).unwrap();
        let before = fs::read(&database).unwrap();
        let (path, settings) = beside(folder.path(), false).unwrap();
        assert_eq!((path, fs::read(&database).unwrap()), (database, before));
        let [mysql, postgres] =
            [Side::MySql, Side::Postgres].map(|side| settings.as_ref().unwrap().side(side));
        assert!(!mysql.multiplexing && !mysql.logs_partially() && postgres.wait_timeout == 5000);
        assert_eq!(mysql.pool_sizes.get(1, "db:3306"), Some(30));
        assert!(
            mysql.rules.has(Multiplex::IgnoreVariables) && !mysql.rules.has(Multiplex::Disable)
        );
    }

    #[test]
    fn a_file_is_read_as_editors_save_it_and_a_wrong_one_is_refused_with_its_cause() {
        let folder = tempfile::tempdir().unwrap();
        let read_bytes = |bytes: &[u8]| {
            fs::write(folder.path().join("file"), bytes).unwrap();
            read(&folder.path().join("file"))
        };
        let text = "\u{feff}mysql-multiplexing\tfalse\r";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            assert!(!read_bytes(bytes).unwrap().side(Side::MySql).multiplexing);
        }
        assert!(read_bytes(&SQLITE_HEADER.repeat(9)).unwrap_err().contains("not a database"));
    }
}
