//! The variables and tables of one side.

use std::collections::BTreeSet;

use serde_json::Value;

use super::document::{flag, hostgroup, number, text};
use super::pools::PoolSizes;
use super::rules::Rules;
use crate::dialect::{Side, TextRule};
use crate::time::{HOUR, MILLISECOND, Micros, SECOND};

/// The variables that are read, without `mysql-` or `pgsql-`. None of them is a secret.
pub const VARIABLES: [&str; 21] = [
    "multiplexing",
    "enforce_autocommit_on_reads",
    "autocommit_false_is_transaction",
    "auto_increment_delay_multiplex",
    "auto_increment_delay_multiplex_timeout_ms",
    "connection_delay_multiplex_ms",
    "keep_multiplexing_variables",
    "user_variable_tracking",
    "handle_warnings",
    "query_digests",
    "query_digests_keep_comment",
    "set_query_lock_on_hostgroup",
    "default_query_delay",
    "max_transaction_time",
    "max_transaction_idle_time",
    "wait_timeout",
    "eventslog_filename",
    "eventslog_rate_limit",
    "eventslog_default_log",
    "eventslog_flush_timeout",
    "auditlog_flush_timeout",
];

/// The tables that are read, without `mysql_` or `pgsql_`, each with the columns to select.
pub const TABLES: [(&str, &str); 3] = [
    ("servers", "hostgroup_id, hostname, port, max_connections"),
    ("hostgroup_attributes", "hostgroup_id, multiplex"),
    ("query_rules", "*"),
];

/// One side's variables, under ProxySQL's names and with its defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// They were read, and are not merely assumed.
    pub is_given: bool,
    /// Off, every session keeps its connection.
    pub multiplexing: bool,
    /// Hostgroups whose `multiplex` attribute is off.
    pub unmultiplexed_hostgroups: BTreeSet<u32>,
    /// With autocommit off, a plain SELECT opens a transaction too.
    pub enforce_autocommit_on_reads: bool,
    /// With autocommit off, the connection is kept between transactions.
    pub autocommit_false_is_transaction: bool,
    /// For how many statements an insert id pins.
    pub auto_increment_delay_multiplex: u32,
    /// Or for how much idleness.
    pub auto_increment_delay_multiplex_timeout: Micros,
    /// For how much idleness any statement pins.
    pub connection_delay_multiplex: Micros,
    /// The system variables whose SELECT does not pin.
    pub keep_multiplexing_variables: Vec<String>,
    /// A SET of user variables to literals does not pin.
    pub user_variable_tracking: bool,
    /// A warning pins.
    pub handle_warnings: bool,
    /// Off, the proxy tests no text at all.
    pub query_digests: bool,
    /// On, a leading comment defeats its tests on a statement's start.
    pub query_digests_keep_comment: bool,
    /// A SET that the proxy cannot track pins.
    pub set_query_lock_on_hostgroup: bool,
    /// Every text statement waits this long before it asks for a connection.
    pub default_query_delay: Micros,
    /// The proxy ends a session whose transaction is this old.
    pub max_transaction_time: Micros,
    /// Or whose transaction has been idle this long.
    pub max_transaction_idle_time: Micros,
    /// Or that has been idle this long.
    pub wait_timeout: Micros,
    /// One record in so many is logged.
    pub eventslog_rate_limit: u32,
    /// `eventslog_default_log` is off while a log is named.
    pub logs_by_rule_only: bool,
    /// The longest that a worker means to keep a record of either log. `None` if that is unknown.
    pub flush_timeout: Option<Micros>,
    /// The active query rules.
    pub rules: Rules,
    /// `max_connections` of the servers.
    pub pool_sizes: PoolSizes,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            is_given: false,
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
            user_variable_tracking: false,
            handle_warnings: true,
            default_query_delay: 0,
            flush_timeout: None,
            rules: Rules::default(),
            pool_sizes: PoolSizes::default(),
        }
    }
}

impl Settings {
    /// The proxy's tests on a digest. Only the releases of 2026 have a flush timeout.
    pub(crate) fn text_rules(&self, side: Side) -> impl Iterator<Item = &'static TextRule> {
        let dialect = side.dialect();
        let later = self.flush_timeout.map_or(&[][..], |_| dialect.text_rules_of_2026);
        dialect.text_rules.iter().chain(later)
    }

    /// Whether connections of this hostgroup are shared at all.
    pub fn multiplexes(&self, hostgroup: u32) -> bool {
        self.multiplexing && !self.unmultiplexed_hostgroups.contains(&hostgroup)
    }

    /// Whether some statements are kept out of the log.
    pub fn logs_partially(&self) -> bool {
        self.eventslog_rate_limit > 1
            || self.rules.hides_statements
            || (self.logs_by_rule_only && !self.rules.logs_everything)
    }

    /// Whether a query rule that bears on holds depends on something that no log shows.
    pub fn has_unfollowed_rules(&self) -> bool {
        self.rules.unfollowed > 0
    }

    /// Takes this side's entries, and those that name no side.
    pub(super) fn read(entries: &Value, side: Side) -> Result<Self, String> {
        let (mut settings, prefix) = (Self::default(), side.dialect().prefix);
        let mut variables = Vec::new();
        for (name, value) in entries.as_object().into_iter().flatten() {
            let at_name = |cause| format!("{name}: {cause}");
            match name.strip_prefix(prefix).and_then(|rest| rest.split_at_checked(1)) {
                Some(("-", variable)) => variables.push((variable, value)),
                Some(("_", "variables")) => {
                    let group = value.as_object().into_iter().flatten();
                    variables.extend(group.map(|(name, value)| (name.as_str(), value)));
                }
                Some(("_", table)) => settings.read_table(table, value, side).map_err(at_name)?,
                // With a prefix, or among the variables, it limits clients and not a pool.
                _ if name == "max_connections" => {
                    settings.pool_sizes.read(value).map_err(at_name)?
                }
                _ if VARIABLES.contains(&name.as_str()) => variables.push((name, value)),
                _ => continue,
            }
            settings.is_given = true;
        }
        for &(name, value) in &variables {
            settings.set(name, value).map_err(|cause| format!("{prefix}-{name}: {cause}"))?;
        }
        // The log that is being read was turned on after these were saved.
        if variables.iter().any(|&(name, value)| name == "eventslog_filename" && value == "") {
            settings.logs_by_rule_only = false;
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
        let millis = || number(value).map(|millis: u32| Micros::from(millis) * MILLISECOND);
        match name {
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
            "eventslog_flush_timeout" | "auditlog_flush_timeout" => {
                self.flush_timeout = self.flush_timeout.max(Some(millis()?));
            }
            "user_variable_tracking" => self.user_variable_tracking = flag(value)?,
            "handle_warnings" => self.handle_warnings = flag(value)?,
            "default_query_delay" => self.default_query_delay = millis()?,
            _ => {}
        }
        Ok(())
    }

    fn read_table(&mut self, table: &str, rows: &Value, side: Side) -> Result<(), String> {
        let mut rows = rows.as_array().into_iter().flatten();
        match table {
            "servers" => {
                let port = side.dialect().default_port;
                rows.try_for_each(|row| self.pool_sizes.read_server(row, port))?;
            }
            "hostgroup_attributes" => {
                for row in rows {
                    if !row.get("multiplex").map_or(Ok(true), flag)? {
                        self.unmultiplexed_hostgroups.insert(hostgroup(row)?);
                    }
                }
            }
            "query_rules" => self.rules = Rules::read(rows),
            _ => {}
        }
        Ok(())
    }
}

fn names(list: &str) -> Vec<String> {
    list.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect()
}
