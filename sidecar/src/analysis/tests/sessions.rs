//! Who is charged, and where holds end.

use super::*;

const HOUR: i64 = 3_600_000;

#[test]
fn a_transaction_goes_whole_to_its_first_tag_and_a_pin_to_its_cause() {
    let mut log = Log::default();
    log.run(0, 1, "BEGIN");
    log.run(100, 1, "[pay] SELECT a FROM t FOR UPDATE");
    log.run(200, 1, "[inventory_claim] INSERT t VALUES (1)").insert_id = Some(true);
    log.run(300, 1, "COMMIT");
    log.run(400, 1, "[page] SELECT a FROM t");
    log.close(501, 1);
    let report = log.report();
    assert_eq!(states(&report, "pay"), [4, 297, 0]);
    assert_eq!(states(&report, "inventory_claim"), [0, 0, 199]);
    assert_eq!(states(&report, "page"), [1, 0, 0]);
    assert_eq!(states(&report, "untagged"), [0, 0, 0]);
    assert_eq!(report.reservations.unwrap().nested_in["pay"], 1);
}

#[test]
fn only_a_refill_that_committed_is_a_refill() {
    let mut log = Log::default();
    for session in 1..=4 {
        log.run(0, session, "[inventory_refill] BEGIN");
    }
    log.run(10, 1, "[inventory_refill] COMMIT");
    log.run(20, 2, "[inventory_refill] ROLLBACK");
    log.close(30, 3);
    let block = log.report().reservations.unwrap();
    assert_eq!((block.transactions, block.rollbacks, block.refills), (4, 1, 1));
}

#[test]
fn an_untagged_insert_pins_for_its_transaction() {
    let mut log = Log::default();
    log.run(0, 1, "BEGIN");
    log.run(1, 1, "INSERT t VALUES (1)").insert_id = Some(true);
    log.run(2, 1, "[order] COMMIT");
    log.close(103, 1);
    assert_eq!(states(&log.report(), "order"), [3, 0, 100]);
}

#[test]
fn a_permanent_pin_outranks_a_later_and_an_earlier_passing_one() {
    let mut log = Log::default();
    log.run(0, 1, "[insert] INSERT t VALUES (1)").insert_id = Some(true);
    log.run(11, 1, "[lock] SELECT GET_LOCK('a', 0)");
    log.run(22, 1, "[variable] SELECT @a");
    log.close(60_023, 1);
    let report = log.report();
    assert_eq!(["insert", "lock", "variable"].map(|tag| states(&report, tag)[2]), [10, 60_010, 0]);
    assert!(report.summary.ends_with("pinned by GET_LOCK."), "{}", report.summary);
}

#[test]
fn a_statement_that_ran_across_a_pins_timeout_is_not_charged_twice() {
    let mut log = Log::default();
    log.run(0, 1, "[insert] INSERT t VALUES (1)").insert_id = Some(true);
    (1..30).for_each(|second| log.local(second * 1000, 2, "SET NAMES utf8"));
    log.run(1001, 1, "[slow] SELECT a FROM t").end += 29_999 * MILLISECOND;
    log.close(31_001, 1);
    let report = log.report();
    assert_eq!(
        (states(&report, "insert"), states(&report, "slow")),
        ([1, 0, 1000], [30_000, 0, 0])
    );
}

#[test]
fn a_hostgroup_that_does_not_multiplex_holds_until_the_disconnect() {
    let mut log = Log::default();
    log.run(0, 1, "[writer] SELECT 1");
    log.run(10, 1, "[reader] SELECT 1").hostgroup = Some(1);
    log.close(111, 1);
    let options = with_settings("mysql_hostgroup_attributes=({hostgroup_id=1, multiplex=0})");
    let report = log.report_with(options);
    assert_eq!((states(&report, "writer"), states(&report, "reader")), ([1, 0, 0], [1, 0, 100]));
}

#[test]
fn a_commit_that_the_proxy_answers_ends_a_transaction_at_its_last_statement() {
    let mut log = Log::default();
    log.run(0, 1, "[reset] BEGIN");
    log.run(10, 1, "[reset] UPDATE t SET a = 1");
    log.local(5000, 1, "ROLLBACK");
    let report = log.report();
    assert_eq!(states(&report, "reset"), [2, 9, 0]);
    assert_warns(&report, "1 hold with an unknown end");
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
    assert_eq!(["save", "page", "single"].map(|tag| states(&report, tag)[1]), [3 * 198, 0, 0]);
    assert_eq!(report.tags[0].commits, 3);
}

#[test]
fn a_hold_whose_end_is_unknown_is_bounded_and_flagged() {
    let mut log = Log::default();
    log.run(0, 1, "[transaction] BEGIN");
    log.run(0, 2, "[pin] SELECT @a");
    (1..=20).for_each(|hour| log.local(hour * HOUR, 10 + hour as u64, "SET NAMES utf8"));
    let report = log.report();
    assert_eq!((states(&report, "transaction")[1], states(&report, "pin")[2]), (60_000, 60_000));
    assert_warns(&report, "No audit log");
    assert_warns(&report, "2 holds with an unknown end");
    assert_eq!(report.tags[0].unconfirmed_seconds, 60.0);

    // With an audit log that has no close, they last until the proxy's own limits.
    (1..=20).for_each(|hour| log.connect(hour * HOUR - 1, 10 + hour as u64));
    log.sort();
    let report = log.report();
    assert_eq!(
        (states(&report, "transaction")[1], states(&report, "pin")[2]),
        (4 * HOUR - 1, 8 * HOUR)
    );
    assert_warns(&report, "2 holds with an unknown end");
}

#[test]
fn silence_is_charged_in_full_once_the_session_speaks_again() {
    let mut log = Log::default();
    log.run(0, 1, "[patient] BEGIN");
    (1..600).for_each(|second| log.local(second * 1000, 2, "SET NAMES utf8"));
    log.run(600_001, 1, "COMMIT");
    assert_eq!(states(&log.report(), "patient"), [2, 600_000, 0]);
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
    assert_eq!(states(&report, "late"), [2, 99, 0]);
    assert!(report.faults.is_empty());
}

#[test]
fn a_restart_ends_every_earlier_session() {
    for audited in [true, false] {
        let mut log = Log::default();
        log.run(0, 1, "[before] BEGIN").client = b"a:1".into();
        log.run(0, 900, "[before] BEGIN").client = b"a:2".into();
        log.run(100, 2, "[last] SELECT 1").client = b"a:3".into();
        log.run(3000, 3, "[after] BEGIN").client = b"b:1".into();
        if audited {
            log.connect(3010, 1);
        }
        log.run(3010, 1, "[reused] SELECT 1").client =
            if audited { b"".into() } else { b"b:2".into() };
        log.run(3500, 3, "COMMIT").client = b"b:1".into();
        let report = log.report();
        assert_eq!(states(&report, "before"), [2, 200, 0]);
        assert_eq!((states(&report, "reused"), states(&report, "after")), ([1, 0, 0], [2, 499, 0]));
        assert_warns(&report, "restarted 1 time");
    }
}

#[test]
fn two_proxies_in_one_stream_keep_their_sessions_apart() {
    let mut log = Log::default();
    log.run(0, 1, "[first] BEGIN").client = b"a:1".into();
    log.run(5, 1, "[second] SELECT 1").client = b"b:1".into();
    log.run(100, 1, "COMMIT").client = b"a:1".into();
    let report = log.report();
    assert_eq!((states(&report, "first"), states(&report, "second")), ([2, 99, 0], [1, 0, 0]));
    assert_warns(&report, "several proxies");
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
    assert_eq!((states(&report, "multi"), states(&report, "ddl")), ([3, 98, 0], [2, 9, 9]));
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
        assert_eq!((states(&report, "a"), states(&report, owner)), ([2, 9, 0], [2, 98, 0]));
    }
}

#[test]
fn a_running_statement_is_not_idle() {
    let mut log = Log::default();
    log.run(0, 1, "[long] BEGIN");
    (1..20).for_each(|second| log.local(second * 1000, 2, "SET NAMES utf8"));
    log.run(1, 1, "UPDATE t SET a = 1").end = T0 + 20 * SECOND;
    log.run(20_000, 1, "COMMIT");
    let report = log.report_with(with_settings("mysql_variables={max_transaction_idle_time=5000}"));
    assert_eq!((states(&report, "long"), report.tags[0].transactions), ([20_001, 0, 0], 1));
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
        assert_eq!((states(&report, "open")[1], report.duration_seconds), (60_000, 99.0));
        assert_warns(&report, "No audit log");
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
    let analysis = log.analyse(Options::default(), |analysis, _| {
        assert!(analysis.proxies[0].1.session_count() <= 20_000);
    });
    let report = Report::new(&analysis, Vec::new());
    assert_eq!((states(&report, "living"), report.tags[1].holds), ([2, 99, 0], 1));
    assert_warns(&report, "Too many sessions");
}
