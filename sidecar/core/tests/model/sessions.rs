//! Who is charged, and where holds end.

use holdtime_core::dialect::PinCause;
use holdtime_core::quality::Reason;
use holdtime_core::tag::Tag;
use holdtime_core::time::{MILLISECOND, SECOND};

use crate::log::{Log, T0};

const HOUR: i64 = 3_600_000;

#[test]
fn a_transaction_goes_whole_to_its_first_tag_and_a_pin_to_its_cause() {
    let mut log = Log::default();
    log.run(0, 1, "BEGIN");
    log.run(100, 1, "[pay] SELECT a FROM t FOR UPDATE");
    log.run(200, 1, "[inventory_claim] INSERT t VALUES (1)").has_insert_id = true;
    log.run(300, 1, "COMMIT");
    log.run(400, 1, "[page] SELECT a FROM t");
    log.close(501, 1);
    let report = log.report();
    assert_eq!(report.states("pay"), [4, 297, 0]);
    assert_eq!(report.states("inventory_claim"), [0, 0, 199]);
    assert_eq!(report.states("page"), [1, 0, 0]);
    assert_eq!(report.states("untagged"), [0, 0, 0]);
    assert_eq!(report.0.nested[&(Tag::new("inventory_claim"), Tag::new("pay"))].statements, 1);
}

#[test]
fn transactions_are_counted_by_their_ends() {
    let mut log = Log::default();
    for session in 1..=4 {
        log.run(0, session, "[inventory_refill] BEGIN");
    }
    log.run(10, 1, "[inventory_refill] COMMIT");
    log.run(20, 2, "[inventory_refill] ROLLBACK");
    log.close(30, 3);
    assert_eq!(log.report().of("inventory_refill").transactions, [1; 4]);
}

#[test]
fn an_untagged_insert_pins_for_its_transaction() {
    let mut log = Log::default();
    log.run(0, 1, "BEGIN");
    log.run(1, 1, "INSERT t VALUES (1)").has_insert_id = true;
    log.run(2, 1, "[order] COMMIT");
    log.close(103, 1);
    assert_eq!(log.report().states("order"), [3, 0, 100]);
}

#[test]
fn a_permanent_pin_outranks_a_later_and_an_earlier_passing_one() {
    let mut log = Log::default();
    log.run(0, 1, "[insert] INSERT t VALUES (1)").has_insert_id = true;
    log.run(11, 1, "[lock] SELECT GET_LOCK('a', 0)");
    log.run(22, 1, "[variable] SELECT @a");
    log.close(60_023, 1);
    let report = log.report();
    assert_eq!(["insert", "lock", "variable"].map(|tag| report.states(tag)[2]), [10, 60_010, 0]);
    assert_eq!(report.of("lock").pinned[0].0, PinCause::GetLock);
}

#[test]
fn a_statement_that_ran_across_a_pins_timeout_is_not_charged_twice() {
    let mut log = Log::default();
    log.run(0, 1, "[insert] INSERT t VALUES (1)").has_insert_id = true;
    (1..30).for_each(|second| log.local(second * 1000, 2, "SET NAMES utf8"));
    log.run(1001, 1, "[slow] SELECT a FROM t").end += 29_999 * MILLISECOND;
    log.close(31_001, 1);
    let report = log.report();
    assert_eq!((report.states("insert"), report.states("slow")), ([1, 0, 1000], [30_000, 0, 0]));
}

#[test]
fn a_hostgroup_that_does_not_multiplex_holds_until_the_disconnect() {
    let mut log = Log::default();
    log.run(0, 1, "[writer] SELECT 1");
    log.run(10, 1, "[reader] SELECT 1").hostgroup = Some(1);
    log.close(111, 1);
    let report =
        log.with_settings("mysql_hostgroup_attributes=({hostgroup_id=1, multiplex=0})").report();
    assert_eq!((report.states("writer"), report.states("reader")), ([1, 0, 0], [1, 0, 100]));
}

#[test]
fn a_commit_that_the_proxy_answers_ends_a_transaction_at_its_last_statement() {
    let mut log = Log::default();
    log.run(0, 1, "[reset] BEGIN");
    log.run(10, 1, "[reset] UPDATE t SET a = 1");
    log.local(5000, 1, "ROLLBACK");
    let report = log.report();
    assert_eq!(report.states("reset"), [2, 9, 0]);
    report.assert_reason(|it| matches!(it, Reason::UnknownEnds { vanished: 1, .. }));
}

#[test]
fn a_client_whose_autocommit_was_turned_off_before_the_log_is_found_out() {
    let mut log = Log::default();
    for at in [0, 1000, 2000] {
        log.run(at, 1, "[page] SELECT a FROM t");
        log.run(at + 100, 1, "[save] UPDATE t SET a = 1");
        log.run(at + 200, 1, "[save] UPDATE t SET a = 2");
        log.run(at + 300, 1, "COMMIT");
        // This one has autocommit on, as the proxy's own answer to its COMMIT shows.
        log.run(at + 400, 2, "[single] UPDATE t SET a = 1");
        log.local(at + 500, 2, "COMMIT");
    }
    let report = log.report();
    assert_eq!(["save", "page", "single"].map(|tag| report.states(tag)[1]), [3 * 198, 0, 0]);
    assert_eq!(report.of("save").transactions[0], 3);
}

#[test]
fn a_hold_whose_end_is_unknown_is_bounded_and_flagged() {
    let mut log = Log::default();
    log.run(0, 1, "[transaction] BEGIN");
    log.run(0, 2, "[pin] SELECT @a");
    (1..=20).for_each(|hour| log.local(hour * HOUR, 10 + hour as u64, "SET NAMES utf8"));
    let report = log.report();
    assert_eq!((report.states("transaction")[1], report.states("pin")[2]), (60_000, 60_000));
    report.assert_reason(|it| matches!(it, Reason::NoAuditLog(_)));
    report.assert_reason(|it| matches!(it, Reason::UnknownEnds { vanished: 2, .. }));
    assert_eq!(report.of("pin").unconfirmed, 60 * SECOND);
    report.assert_reason(|it| *it == Reason::HoldsCutOff(2) && it.may_hide_a_breach());

    // With an audit log that has no close, they last until the proxy's own limits.
    (1..=20).for_each(|hour| log.connect(hour * HOUR - 1, 10 + hour as u64));
    log.sort();
    let report = log.report();
    assert_eq!(
        (report.states("transaction")[1], report.states("pin")[2]),
        (4 * HOUR - 1, 8 * HOUR)
    );
    report.assert_reason(|it| matches!(it, Reason::UnknownEnds { vanished: 2, .. }));
}

#[test]
fn silence_is_charged_in_full_once_the_session_speaks_again() {
    let mut log = Log::default();
    log.run(0, 1, "[patient] BEGIN");
    (1..600).for_each(|second| log.local(second * 1000, 2, "SET NAMES utf8"));
    log.run(600_001, 1, "COMMIT");
    assert_eq!(log.report().states("patient"), [2, 600_000, 0]);
}

#[test]
fn a_close_may_be_written_before_its_sessions_last_statement() {
    let mut log = Log::default();
    log.connect(0, 1);
    log.run(0, 1, "[late] BEGIN");
    log.close(300, 1);
    log.run(900, 2, "[other] SELECT 1");
    log.run(100, 1, "[late] COMMIT");
    let report = log.report();
    assert_eq!(report.states("late"), [2, 99, 0]);
    assert!(report.faults().is_empty());
}

#[test]
fn a_restart_ends_every_earlier_session() {
    for audited in [true, false] {
        let mut log = Log::default();
        log.run(0, 1, "[before] BEGIN").client = "a:1";
        log.run(0, 900, "[before] BEGIN").client = "a:2";
        log.run(100, 2, "[last] SELECT 1").client = "a:3";
        log.run(3000, 3, "[after] BEGIN").client = "b:1";
        if audited {
            log.connect(3010, 1);
        }
        log.run(3010, 1, "[reused] SELECT 1").client = if audited { "c:1" } else { "b:2" };
        log.run(3500, 3, "COMMIT").client = "b:1";
        let report = log.report();
        assert_eq!(report.states("before"), [2, 200, 0]);
        assert_eq!((report.states("reused"), report.states("after")), ([1, 0, 0], [2, 499, 0]));
        report.assert_reason(|it| *it == Reason::Restarts(1));
    }
}

#[test]
fn two_proxies_in_one_stream_keep_their_sessions_apart() {
    let mut log = Log::default();
    log.run(0, 1, "[first] BEGIN").client = "a:1";
    log.run(5, 1, "[second] SELECT 1").client = "b:1";
    log.run(100, 1, "COMMIT").client = "a:1";
    let report = log.report();
    assert_eq!((report.states("first"), report.states("second")), ([2, 99, 0], [1, 0, 0]));
    report.assert_reason(|it| *it == Reason::MixedProxies);
}

#[test]
fn a_statement_that_fails_has_still_done_what_came_before() {
    let mut log = Log::default();
    log.run(0, 1, "[multi] BEGIN; UPDATE t SET a = 1; UPDATE nope SET a = 1; COMMIT").errno =
        Some(1146);
    log.run(10, 1, "SELECT a FROM t");
    log.run(100, 1, "ROLLBACK");
    log.run(200, 1, "[ddl] BEGIN");
    log.run(210, 1, "ALTER TABLE nope ADD b INT").errno = Some(1146);
    log.run(220, 1, "SELECT a FROM t");
    log.close(900, 1);
    let report = log.report();
    assert_eq!((report.states("multi"), report.states("ddl")), ([3, 98, 0], [2, 9, 9]));
}

#[test]
fn a_transaction_that_follows_another_in_one_call_has_its_own_tag() {
    for (text, next, owner) in
        [("[a] COMMIT; BEGIN", "[b] SELECT 1", "b"), ("[c] COMMIT AND CHAIN", "SELECT 1", "c")]
    {
        let mut log = Log::default();
        log.run(0, 1, "[a] BEGIN");
        log.run(10, 1, text);
        log.run(20, 1, next);
        log.run(110, 1, "COMMIT");
        let report = log.report();
        assert_eq!((report.states("a"), report.states(owner)), ([2, 9, 0], [2, 98, 0]));
    }
}

#[test]
fn a_running_statement_is_not_idle() {
    let mut log = Log::default();
    log.run(0, 1, "[long] BEGIN");
    (1..20).for_each(|second| log.local(second * 1000, 2, "SET NAMES utf8"));
    log.run(1, 1, "UPDATE t SET a = 1").end = T0 + 20 * SECOND;
    log.run(20_000, 1, "COMMIT");
    let report = log.with_settings("mysql_variables={max_transaction_idle_time=5000}").report();
    assert_eq!((report.states("long"), report.of("long").transactions[0]), ([20_001, 0, 0], 1));
}

#[test]
fn an_audit_log_of_some_other_time_counts_as_none() {
    for at in [-24 * HOUR, 24 * HOUR] {
        let mut log = Log::default();
        log.connect(at, 7);
        log.close(at + 5, 7);
        log.run(0, 50, "[open] BEGIN");
        (1..100).for_each(|second| log.local(second * 1000, 51, "SET NAMES utf8"));
        log.sort();
        let report = log.report();
        assert_eq!((report.states("open")[1], report.0.covered.duration()), (60_000, 99 * SECOND));
        report.assert_reason(|it| matches!(it, Reason::NoAuditLog(_)));
    }
}

#[test]
fn without_an_audit_log_dead_holders_do_not_crowd_out_the_living() {
    let mut log = Log::default();
    log.local(0, 1, "SET autocommit = 0");
    for id in 2..60_000 {
        let at = id as i64 * 10;
        log.run(at, id, "[gone] SELECT GET_LOCK('a', 1)");
        if id % 1000 == 0 {
            log.local(at + 5, 1, "SET NAMES utf8");
        }
    }
    log.run(600_000, 1, "[living] UPDATE t SET a = 1");
    log.run(600_100, 1, "[living] ROLLBACK");
    let report = log.report_with(|pipeline, _| {
        assert!(pipeline.session_count() <= 20_000);
        None
    });
    assert_eq!((report.states("living"), report.holds("living")), ([2, 99, 0], 1));
    report.assert_reason(|it| matches!(it, Reason::EvictedSessions(_)));
}

#[test]
fn a_bare_commit_as_a_first_record_proves_a_transaction_from_before_the_log() {
    let mut log = Log::default();
    log.run(0, 1, "[page] SELECT 1");
    log.run(5000, 2, "COMMIT");
    // The proxy passes a commented one on in any case, and answers a needless bare one itself.
    log.run(5000, 3, "[other] COMMIT");
    log.local(5000, 4, "COMMIT");
    let report = log.report();
    assert_eq!((report.states("unseen"), report.states("other")), ([1, 4999, 0], [1, 0, 0]));
}

#[test]
fn a_literal_user_variable_pins_unless_the_proxy_tracks_it() {
    for (tracking, pinned) in [(0, 100), (1, 0)] {
        let mut log = Log::default();
        log.run(0, 1, "[set] SET @a = 1");
        log.close(101, 1);
        let log =
            log.with_settings(&format!("mysql_variables={{user_variable_tracking={tracking}}}"));
        assert_eq!(log.report().states("set")[2], pinned);
    }
}

#[test]
fn a_rule_that_disables_multiplexing_pins_until_one_enables_it() {
    let mut log = Log::default();
    log.run(0, 1, "[sticky] SELECT a FROM sticky");
    log.run(100, 1, "[page] SELECT a FROM t");
    log.run(200, 1, "[page] SELECT a FROM free");
    log.close(900, 1);
    let rules = r#"mysql_query_rules=({rule_id=1, active=1, match_digest="sticky", multiplex=0},
        {rule_id=2, active=1, match_digest="free", multiplex=1})"#;
    assert_eq!(
        log.with_settings(rules).report().of("sticky").pinned[..],
        [(PinCause::NoMultiplex, 198 * MILLISECOND)]
    );
}
