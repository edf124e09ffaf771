//! The proxy's settings that decide when a connection stays attached.

mod cnf;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde_json::Value;

use self::rules::Excuses;
use crate::time::{MILLISECOND, Micros, SECOND};

/// ProxySQL's variables, under their own names and with their own defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// They come from a file, and are not merely assumed.
    pub given: bool,
    pub multiplexing: bool,
    /// Hostgroups whose `multiplex` attribute is off.
    pub unmultiplexed_hostgroups: BTreeSet<u32>,
    pub enforce_autocommit_on_reads: bool,
    pub autocommit_false_is_transaction: bool,
    pub auto_increment_delay_multiplex: u32,
    pub auto_increment_delay_multiplex_timeout: Micros,
    pub connection_delay_multiplex: Micros,
    pub keep_multiplexing_variables: Vec<String>,
    pub query_digests: bool,
    pub query_digests_keep_comment: bool,
    pub set_query_lock_on_hostgroup: bool,
    pub max_transaction_time: Micros,
    pub max_transaction_idle_time: Micros,
    pub wait_timeout: Micros,
    pub eventslog_rate_limit: u32,
    /// `mysql-eventslog_default_log` was given, and is off.
    pub logs_by_rule_only: bool,
    /// Some query rule has `multiplex=0`, which no log shows.
    pub rules_disable_multiplexing: bool,
    pub excuses: Excuses,
    pub pool_sizes: PoolSizes,
}

/// `max_connections`, as far as it is known. The most specific entry counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolSizes {
    all: Option<u32>,
    by_hostgroup: BTreeMap<u32, u32>,
    by_server: BTreeMap<(u32, String), u32>,
}

/// A value of `--pool-size`: `[HOSTGROUP=]N`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PoolSize {
    hostgroup: Option<u32>,
    size: u32,
}

impl Default for Settings {
    fn default() -> Self {
        const HOUR: Micros = 3600 * SECOND;
        Self {
            given: false,
            multiplexing: true,
            unmultiplexed_hostgroups: BTreeSet::new(),
            enforce_autocommit_on_reads: false,
            autocommit_false_is_transaction: false,
            auto_increment_delay_multiplex: 5,
            auto_increment_delay_multiplex_timeout: 10 * SECOND,
            connection_delay_multiplex: 0,
            keep_multiplexing_variables: names("tx_isolation,transaction_isolation,version"),
            query_digests: true,
            query_digests_keep_comment: false,
            set_query_lock_on_hostgroup: true,
            max_transaction_time: 4 * HOUR,
            max_transaction_idle_time: 4 * HOUR,
            wait_timeout: 8 * HOUR,
            eventslog_rate_limit: 1,
            logs_by_rule_only: false,
            rules_disable_multiplexing: false,
            excuses: Excuses::default(),
            pool_sizes: PoolSizes::default(),
        }
    }
}

impl Settings {
    /// Reads a JSON object of variables, a `proxysql.cnf`, or the admin interface's table of them.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut settings = Self { given: true, ..Self::default() };
        if !settings.set_all(&document(text)?)? {
            return Err("it has none of the ProxySQL settings that affect holds; expected a \
                        proxysql.cnf, or JSON such as {\"mysql-multiplexing\": \"true\"}"
                .into());
        }
        Ok(settings)
    }

    /// Says whether any entry was one of ProxySQL's.
    fn set_all(&mut self, entries: &Value) -> Result<bool, String> {
        let mut any = false;
        for (name, value) in entries.as_object().into_iter().flatten() {
            any |= self.set(name, value).map_err(|cause| format!("{name}: {cause}"))?;
        }
        Ok(any)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<bool, String> {
        let millis = || number(value).map(|millis: u32| Micros::from(millis) * MILLISECOND);
        let rows = value.as_array().into_iter().flatten();
        match name.strip_prefix("mysql-").unwrap_or(name) {
            "multiplexing" => self.multiplexing = flag(value)?,
            "enforce_autocommit_on_reads" => self.enforce_autocommit_on_reads = flag(value)?,
            "autocommit_false_is_transaction" => {
                self.autocommit_false_is_transaction = flag(value)?
            }
            "auto_increment_delay_multiplex" => {
                self.auto_increment_delay_multiplex = number(value)?
            }
            "auto_increment_delay_multiplex_timeout_ms" => {
                self.auto_increment_delay_multiplex_timeout = millis()?;
            }
            "connection_delay_multiplex_ms" => self.connection_delay_multiplex = millis()?,
            "keep_multiplexing_variables" => self.keep_multiplexing_variables = names(&text(value)),
            "query_digests" => self.query_digests = flag(value)?,
            "query_digests_keep_comment" => self.query_digests_keep_comment = flag(value)?,
            "set_query_lock_on_hostgroup" => self.set_query_lock_on_hostgroup = flag(value)?,
            "max_transaction_time" => self.max_transaction_time = millis()?,
            "max_transaction_idle_time" => self.max_transaction_idle_time = millis()?,
            "wait_timeout" => self.wait_timeout = millis()?,
            "eventslog_rate_limit" => self.eventslog_rate_limit = number(value)?,
            "eventslog_default_log" => self.logs_by_rule_only = !flag(value)?,
            // With the prefix, or among `mysql_variables`, it limits clients and not a pool.
            "max_connections" if name == "max_connections" => self.pool_sizes.read(value)?,
            "mysql_variables" => {
                for (name, value) in value.as_object().into_iter().flatten() {
                    let name = format!("mysql-{name}");
                    self.set(&name, value).map_err(|cause| format!("{name}: {cause}"))?;
                }
            }
            "mysql_servers" => {
                rows.into_iter().try_for_each(|row| self.pool_sizes.read_server(row))?
            }
            "mysql_hostgroup_attributes" => {
                for row in rows {
                    if !row.get("multiplex").map_or(Ok(true), flag)? {
                        self.unmultiplexed_hostgroups.insert(hostgroup(row)?);
                    }
                }
            }
            "mysql_query_rules" => {
                let is = |row: &Value, key, wanted| row.get(key).is_some_and(|v| text(v) == wanted);
                let active = rows.filter(|row| is(row, "active", "1"));
                self.rules_disable_multiplexing =
                    active.clone().any(|row| is(row, "multiplex", "0"));
                self.excuses = Excuses::new(active.filter(|row| is(row, "multiplex", "2")));
            }
            _ => return Ok(name.starts_with("mysql-")),
        }
        Ok(true)
    }

    pub fn multiplexes(&self, hostgroup: u32) -> bool {
        self.multiplexing && !self.unmultiplexed_hostgroups.contains(&hostgroup)
    }
}

impl PoolSizes {
    pub fn get(&self, hostgroup: u32, server: &str) -> Option<u32> {
        let of_server = self.by_server.get(&(hostgroup, server.into()));
        of_server.or(self.by_hostgroup.get(&hostgroup)).copied().or(self.all)
    }

    /// The hostgroups that have a size of their own.
    pub fn hostgroups(&self) -> impl Iterator<Item = u32> {
        self.by_hostgroup.keys().copied()
    }

    /// Sizes from the command line replace all that a file said about the same pools.
    pub fn override_with(&mut self, sizes: &[PoolSize]) {
        if let Some(general) = sizes.iter().rfind(|size| size.hostgroup.is_none()) {
            *self = Self { all: Some(general.size), ..Self::default() };
        }
        for (hostgroup, size) in sizes.iter().filter_map(|size| Some((size.hostgroup?, size.size)))
        {
            self.by_server.retain(|(other, _), _| *other != hostgroup);
            self.by_hostgroup.insert(hostgroup, size);
        }
    }

    /// One size for every pool, or an object of them by hostgroup.
    fn read(&mut self, value: &Value) -> Result<(), String> {
        let Some(sizes) = value.as_object() else {
            self.all = Some(number(value)?);
            return Ok(());
        };
        for (hostgroup, size) in sizes {
            self.by_hostgroup.insert(number(&hostgroup.as_str().into())?, number(size)?);
        }
        Ok(())
    }

    fn read_server(&mut self, row: &Value) -> Result<(), String> {
        let host = row.get("address").or(row.get("hostname")).map(text).unwrap_or_default();
        let port = row.get("port").map_or(Ok(3306), number)?;
        let size = row.get("max_connections").map_or(Ok(1000), number)?;
        self.by_server.insert((hostgroup(row)?, server_name(host, port)), size);
        Ok(())
    }
}

impl FromStr for PoolSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a size of 1 or more, such as 100, or HOSTGROUP=SIZE";
        let (hostgroup, size) = match text.split_once('=') {
            Some((hostgroup, size)) => (Some(hostgroup.parse().map_err(|_| EXPECTED)?), size),
            None => (None, text),
        };
        let size = size.parse().ok().filter(|&size| size > 0).ok_or(EXPECTED)?;
        Ok(Self { hostgroup, size })
    }
}

/// As the log gives it. A Unix socket, whose port is 0, is its path alone.
pub fn server_name(host: String, port: u32) -> String {
    if port == 0 { host } else { format!("{host}:{port}") }
}

/// The entries of a settings file in any of its forms.
pub fn document(text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    match text.trim_start().starts_with(['{', '[']) {
        true => serde_json::from_str(text).map_err(|error| format!("bad JSON: {error}")),
        false => cnf::parse(text).or_else(|error| variables_table(text).ok_or(error)),
    }
}

/// `SELECT * FROM global_variables` as the `mysql` client prints it, with tabs or with bars.
fn variables_table(text: &str) -> Option<Value> {
    let rows =
        text.lines().filter_map(|line| line.trim_matches(['|', ' ']).split_once(['\t', '|']));
    let variables: Vec<_> = rows
        .map(|(name, value)| (name.trim(), value))
        .filter(|(name, _)| name.starts_with("mysql-"))
        .collect();
    (!variables.is_empty()).then(|| Value::from_iter(variables))
}

/// The admin interface gives every value as text; a file may give numbers and booleans.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into())
}

pub fn flag(value: &Value) -> Result<bool, String> {
    match text(value).to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(format!("expected true or false, found {value}")),
    }
}

fn number(value: &Value) -> Result<u32, String> {
    let text = text(value);
    let whole = text.strip_suffix(".0").unwrap_or(&text);
    whole.parse().map_err(|_| format!("expected a whole number, found {value}"))
}

fn hostgroup(row: &Value) -> Result<u32, String> {
    row.get("hostgroup").or(row.get("hostgroup_id")).map_or(Ok(0), number)
}

fn names(list: &str) -> Vec<String> {
    list.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CNF: &str = r#"
        datadir="/var/lib/proxysql" # a comment
        mysql_variables = {
            max_connections=2048; multiplexing=TRUE
            /* two strings make one */ keep_multiplexing_variables = "version," "sql_mode"
            auto_increment_delay_multiplex : 0x02
            wait_timeout=60000L // milliseconds
        }
        mysql_servers = (
            { address="db1", port=3306, hostgroup=0, max_connections=40 },
            { address="/run/mysql.sock" , port=0 , hostgroup=1 },
        )
        mysql_hostgroup_attributes: ({ hostgroup_id=1; multiplex=0; init_connect="a \"b\"" })
        mysql_query_rules: ({ rule_id=1 active=1 match_digest="^SELECT\s" multiplex=0 })
        scheduler=()
    "#;

    #[test]
    fn a_cnf_gives_variables_and_a_size_per_server() {
        let settings = Settings::parse(CNF).unwrap();
        assert_eq!(settings.auto_increment_delay_multiplex, 2);
        assert_eq!(settings.wait_timeout, 60 * SECOND);
        assert_eq!(settings.keep_multiplexing_variables, ["version", "sql_mode"]);
        assert!(settings.multiplexes(0) && !settings.multiplexes(1));
        assert!(settings.rules_disable_multiplexing);
        assert_eq!(settings.pool_sizes.get(0, "db1:3306"), Some(40));
        assert_eq!(settings.pool_sizes.get(1, "/run/mysql.sock"), Some(1000));
        assert_eq!(settings.pool_sizes.get(0, "db2:3306"), None);
    }

    #[test]
    fn the_command_line_overrides_a_file() {
        let mut sizes = Settings::parse(CNF).unwrap().pool_sizes;
        sizes.override_with(&["0=7".parse().unwrap()]);
        assert_eq!(
            (sizes.get(0, "db1:3306"), sizes.get(1, "/run/mysql.sock")),
            (Some(7), Some(1000))
        );
        sizes.override_with(&["1=3".parse().unwrap(), "5".parse().unwrap()]);
        assert_eq!((sizes.get(0, "db1:3306"), sizes.get(1, "/run/mysql.sock")), (Some(5), Some(3)));
    }

    #[test]
    fn json_values_may_be_text_or_typed() {
        let text = "\u{feff}{\"mysql-query_digests\": false, \"mysql-max_connections\": \"9\",
            \"mysql-connection_delay_multiplex_ms\": \"300\", \"max_connections\": {\"1\": 6.0}}";
        let settings = Settings::parse(text).unwrap();
        assert!(!settings.query_digests);
        assert_eq!(settings.connection_delay_multiplex, 300 * MILLISECOND);
        assert_eq!(
            (settings.pool_sizes.get(0, ""), settings.pool_sizes.get(1, "")),
            (None, Some(6))
        );
    }

    #[test]
    fn the_admin_interfaces_table_is_read_in_both_forms() {
        let expected = Settings { given: true, multiplexing: false, ..Settings::default() };
        let tabs = "variable_name\tvariable_value\r\nmysql-init_connect\t\r\nmysql-multiplexing\tfalse\r\n";
        let bars = "+--+--+\n| variable_name | variable_value |\n| mysql-multiplexing  | false  |\n+--+--+\n";
        assert_eq!([tabs, bars].map(Settings::parse), [Ok(expected.clone()), Ok(expected)]);
    }

    #[test]
    fn errors_name_the_cause() {
        for (text, cause) in [
            ("{\"mysql-multiplexing\": \"maybe\"}", "mysql-multiplexing: expected true or false"),
            ("{\"colour\": 1}", "none of the ProxySQL settings"),
            ("{\"a\": ", "bad JSON"),
            ("a = 1\nmysql_variables = {\n threads = ? }", "line 3"),
            (&format!("a = {}", "(".repeat(100_000)), "line 1"),
        ] {
            let error = Settings::parse(text).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
