//! Records to events.

use super::*;
use crate::event::{Failure, Multiplex};
use crate::settings::ProxySettings;
use crate::time::{MILLISECOND, SECOND};

fn parser(options: Options) -> Parser {
    Parser::new("proxy".into(), Side::MySql, Rc::default(), options)
}

fn record(text: &str) -> Record<'_> {
    Record {
        user: b"app",
        client: b"::1:4000",
        hostgroup: Some(0),
        server: b"db:3306",
        end: SECOND,
        text: text.as_bytes(),
        insert_id: Some(false),
        errno: Some(0),
        ..Record::default()
    }
}

fn tag(parser: &mut Parser, text: &str) -> Option<String> {
    parser.statement(&record(text), None, false).tag.map(|tag| tag.name().into())
}

#[test]
fn a_frameworks_keys_are_used_and_named_until_there_is_a_conn_tag() {
    let mut parser = parser(Options::default());
    let request = "SELECT 1 /*action='create',controller='orders'*/";
    assert_eq!(tag(&mut parser, request).unwrap(), "orders#create");
    assert_eq!(tag(&mut parser, "/*application:Shop,job:Charge*/ SELECT 1").unwrap(), "Charge");
    assert!(parser.take_evidence().natural_keys.iter().eq(["controller#action", "job"]));
    assert!(!parser.has_seen_conn_tag());

    assert_eq!(tag(&mut parser, &format!("{request} /* conn_tag:pay */")).unwrap(), "pay");
    assert_eq!(tag(&mut parser, request), None);
    let evidence = parser.take_evidence();
    assert!(parser.has_seen_conn_tag() && evidence.natural_keys.is_empty());
    assert!(evidence.other_keys.keys().eq(["action", "controller"]));
}

#[test]
fn a_tag_is_printable_bounded_and_never_one_of_ours() {
    let mut parser = parser(Options::default());
    let mut named =
        |value: &str| tag(&mut parser, &format!("/* conn_tag='{value}' */ DO 1")).unwrap();
    assert_eq!(named("a%1B[2J%00%0D%E2%80%AEb"), r"a\u{1b}[2J\u{0}\r\u{202e}b");
    assert_eq!(named("unseen"), "unseen (tag)");
    assert_eq!(named(&"é".repeat(9000)), format!("{}…", "é".repeat(256)));
}

#[test]
fn time_is_charged_to_what_is_asked_for_unless_it_is_filtered_out() {
    let text = "SELECT 'x' /* conn_tag:pay */";
    for (by, name) in [
        (GroupBy::User, "app"),
        (GroupBy::Client, "::1"),
        (GroupBy::Schema, "(none)"),
        (GroupBy::Digest, "SELECT ?"),
    ] {
        assert_eq!(tag(&mut parser(Options { by, ..Options::default() }), text).unwrap(), name);
    }
    let filters = Filters { users: vec!["other".into()], ..Filters::default() };
    let row = parser(Options { filters, ..Options::default() }).row(&record(""));
    assert!(row.tag.unwrap().is_filtered_out() && row.shape.is_none());
}

#[test]
fn a_rules_delay_is_no_part_of_a_statement() {
    let rules =
        r#"mysql_query_rules = ({ match_pattern="^UPDATE carts", delay=300, multiplex=1 })"#;
    let mut parser = parser(Options::default());
    parser.set_settings(ProxySettings::parse(rules).unwrap().side(Side::MySql));
    for (text, command, start, multiplex) in [
        ("UPDATE carts SET a = 1", Command::Query, 300 * MILLISECOND, Some(Multiplex::Enable)),
        ("UPDATE carts SET a = ?", Command::Execute, 0, Some(Multiplex::Enable)),
        ("UPDATE items SET a = 1", Command::Query, 0, None),
    ] {
        let statement = parser.statement(&Record { command, ..record(text) }, None, false);
        assert_eq!((statement.start, statement.multiplex), (start, multiplex), "{text}");
    }
}

#[test]
fn failures_are_told_on_both_sides_and_without_error_numbers() {
    let error = b"Max connect timeout reached while reaching hostgroup 7 after 300ms";
    let (ran, local) = (record("DO 1"), Record { hostgroup: None, errno: None, ..record("DO 1") });
    for (record, failure, hostgroup) in [
        (ran, None, Some(0)),
        (Record { errno: Some(1213), ..ran }, Some(Failure::Deadlock), Some(0)),
        (
            Record { errno: None, sqlstate: Some(*b"55P03"), ..ran },
            Some(Failure::LockTimeout),
            Some(0),
        ),
        (Record { errno: Some(9001), error, ..local }, Some(Failure::PoolTimeout), Some(7)),
        (Record { sqlstate: Some(*b"08001"), error, ..local }, Some(Failure::PoolTimeout), Some(7)),
        (local, Some(Failure::PoolTimeout), None),
        (Record { end: MILLISECOND, ..local }, None, None),
        (Record { errno: Some(0), ..local }, None, None),
    ] {
        let statement = parser(Options::default()).statement(&record, None, false);
        assert_eq!(
            (statement.failure, statement.pool.hostgroup.id),
            (failure, hostgroup),
            "{record:?}"
        );
        assert_eq!(statement.reached_backend(), record.hostgroup.is_some());
    }
}

#[test]
fn an_insert_ignore_that_affects_no_row_has_a_warning() {
    let has_warning = |rows| {
        let record = Record { rows_affected: Some(rows), ..record("INSERT IGNORE t VALUES (1)") };
        parser(Options::default()).statement(&record, None, false).has_warning
    };
    assert!(has_warning(0) && !has_warning(1));
}

#[test]
fn a_duration_that_cannot_be_is_zero_and_counted() {
    let mut parser = parser(Options::default());
    let statement = parser.statement(&Record { start: 2 * SECOND, ..record("DO 1") }, None, false);
    assert_eq!((statement.start, statement.end), (2 * SECOND, 2 * SECOND));
    assert_eq!(parser.take_evidence().faults[&Fault::BadDuration].count, 1);
}
