//! Settings in each of their forms, and the query rules.

use serde_json::json;

use super::*;
use crate::time::{MILLISECOND, SECOND};

fn mysql(text: &str) -> Result<Settings, String> {
    ProxySettings::parse(text).map(|both| Rc::unwrap_or_clone(both.side(Side::MySql)))
}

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
    let settings = mysql(CNF).unwrap();
    assert_eq!(settings.auto_increment_delay_multiplex, 2);
    assert_eq!(settings.wait_timeout, 60 * SECOND);
    assert_eq!(settings.keep_multiplexing_variables, ["version", "sql_mode"]);
    assert!(settings.multiplexes(0) && !settings.multiplexes(1));
    assert!(settings.rules.has(Multiplex::Disable));
    assert_eq!(settings.pool_sizes.get(0, "db1:3306"), Some(40));
    assert_eq!(settings.pool_sizes.get(1, "/run/mysql.sock"), Some(1000));
    assert_eq!(settings.pool_sizes.get(0, "db2:3306"), None);
}

#[test]
fn the_command_line_overrides_a_file() {
    let mut sizes = mysql(CNF).unwrap().pool_sizes;
    sizes.override_with(&["0=7".parse().unwrap()]);
    assert_eq!((sizes.get(0, "db1:3306"), sizes.get(1, "/run/mysql.sock")), (Some(7), Some(1000)));
    sizes.override_with(&["1=3".parse().unwrap(), "5".parse().unwrap()]);
    assert_eq!((sizes.get(0, "db1:3306"), sizes.get(1, "/run/mysql.sock")), (Some(5), Some(3)));
}

#[test]
fn json_values_may_be_text_or_typed() {
    let text = "{\"mysql-query_digests\": false, \"mysql-max_connections\": \"9\",
        \"mysql-connection_delay_multiplex_ms\": \"300\", \"max_connections\": {\"1\": 6.0}}";
    let settings = mysql(text).unwrap();
    assert!(!settings.query_digests);
    assert_eq!(settings.connection_delay_multiplex, 300 * MILLISECOND);
    assert_eq!((settings.pool_sizes.get(0, ""), settings.pool_sizes.get(1, "")), (None, Some(6)));
}

#[test]
fn the_admin_interfaces_table_is_read_in_both_forms() {
    let expected = Settings { is_given: true, multiplexing: false, ..Settings::default() };
    let tabs =
        "variable_name\tvariable_value\r\nmysql-init_connect\t\r\nmysql-multiplexing\tfalse\r\n";
    let bars =
        "+--+--+\n| variable_name | variable_value |\n| mysql-multiplexing  | false  |\n+--+--+\n";
    assert_eq!([tabs, bars].map(mysql), [Ok(expected.clone()), Ok(expected)]);
}

#[test]
fn that_table_is_read_as_other_clients_export_it() {
    for text in [
        "\"mysql-keep_multiplexing_variables\",\"a,b\"",
        "mysql-keep_multiplexing_variables;a,b",
        "1\tmysql-keep_multiplexing_variables\ta,b\tnote",
        "a,b\tmysql-keep_multiplexing_variables",
    ] {
        assert_eq!(mysql(text).unwrap().keep_multiplexing_variables, ["a", "b"], "{text}");
    }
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
        let error = mysql(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn any_line_ends_and_blanks_give_the_same_settings() {
    let table = "mysql-multiplexing\tfalse\nmysql-wait_timeout\t5\n";
    for text in [CNF, table] {
        for line_end in ["\r", "\r\n"] {
            assert_eq!(mysql(&text.replace('\n', line_end)), Ok(mysql(text).unwrap()));
        }
    }
    assert_eq!(mysql(&CNF.replace(" = ", "\u{a0}=\u{a0}")), Ok(mysql(CNF).unwrap()));
}

#[test]
fn each_side_has_its_own_variables_and_servers() {
    let both = ProxySettings::parse(
        r#"pgsql_variables = { multiplexing=false; eventslog_flush_timeout=200; auditlog_flush_timeout=900 }
           pgsql_servers = ({ address="db", hostgroup=0, max_connections=7 })"#,
    );
    let both = both.unwrap();
    let postgres = both.side(Side::Postgres);
    assert!(postgres.is_given && !postgres.multiplexing);
    assert_eq!(postgres.pool_sizes.get(0, "db:5432"), Some(7));
    assert_eq!(postgres.flush_timeout, Some(900 * MILLISECOND));
    assert_eq!(*both.side(Side::MySql), Settings::default());
}

#[test]
fn only_the_proxy_itself_can_show_that_it_buffers_nothing() {
    let entries = json!({"mysql-multiplexing": "true"});
    assert_eq!(mysql(&entries.to_string()).unwrap().flush_timeout, None);
    assert_eq!(
        ProxySettings::from_proxy(&entries).unwrap().side(Side::MySql).flush_timeout,
        Some(0)
    );
}

#[test]
fn every_listed_variable_is_read() {
    for name in VARIABLES.into_iter().filter(|name| *name != "eventslog_filename") {
        let with = |value| mysql(&json!({format!("mysql-{name}"): value}).to_string()).unwrap();
        assert_ne!(with(0), with(1), "{name}");
    }
}

#[test]
fn logging_is_partial_only_when_the_settings_are_those_of_the_log() {
    let all = json!([{"rule_id": 1, "match_digest": ".", "log": 1}]);
    for (entries, is_partial) in [
        (json!({"mysql-eventslog_rate_limit": 5}), true),
        (json!({"mysql-eventslog_default_log": 0}), true),
        (json!({"mysql-eventslog_default_log": 0, "mysql-eventslog_filename": ""}), false),
        (json!({"mysql-eventslog_default_log": 0, "mysql_query_rules": all}), false),
        (json!({"mysql_query_rules": [{"match_digest": "^SELECT", "log": "0"}]}), true),
        (json!({"mysql_query_rules": [{"active": "0", "log": "0"}]}), false),
    ] {
        assert_eq!(mysql(&entries.to_string()).unwrap().logs_partially(), is_partial, "{entries}");
    }
}

#[test]
fn rules_are_followed_in_order_with_their_flags_and_apply() {
    let rules = r#"mysql_query_rules = (
        { rule_id=9, match_pattern="^SELECT @@max_allowed_packet", multiplex=2 },
        { rule_id=1, username="admin", apply=1 },
        { rule_id=2, match_digest="^update ", delay=300, multiplex=0 },
        { rule_id=3, client_addr="10.1.%", flagOUT=5 },
        { rule_id=4, flagIN=5, match_pattern="nightly", negate_match_pattern=1, multiplex=1 },
        { rule_id=5, active=0, multiplex=0 },
        { rule_id=6, proxy_port=6034, delay=1 },
        { rule_id=7, match_digest="(?=x)", apply=1 },
        { rule_id=10, proxy_port=6034, apply=1 }
    )"#;
    let rules = mysql(rules).unwrap().rules;
    assert_eq!(rules.unfollowed, 2);
    let delay = Some(300 * MILLISECOND);
    for (user, host, text, multiplex, delay) in [
        ("app", "10.2.0.1", "SELECT @@max_allowed_packet", Some(Multiplex::IgnoreVariables), None),
        ("app", "10.2.0.1", "/* t */ SELECT @@max_allowed_packet", None, None),
        ("admin", "10.2.0.1", "UPDATE t", None, None),
        ("app", "10.2.0.1", "UPDATE t", Some(Multiplex::Disable), delay),
        ("app", "10.2.0.1", "UPDATES", None, None),
        ("app", "10.1.0.1", "UPDATE t", Some(Multiplex::Enable), delay),
        ("app", "10.1.0.1", "UPDATE nightly", Some(Multiplex::Disable), delay),
    ] {
        let digest = text.trim_start_matches("/* t */ ").as_bytes();
        let [user, host, bytes] = [user, host, text].map(str::as_bytes);
        let request = Request { user, schema: b"shop", host, text: bytes };
        let ruling = rules.apply(&rules.candidates(digest, text.contains('@')), || request);
        assert_eq!(ruling, Ruling { multiplex, delay }, "{text}");
    }
}
