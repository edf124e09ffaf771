//! The process list as evidence, beside statements and alone.

use holdtime_core::event::SessionActivity;
use holdtime_core::quality::Reason;
use holdtime_core::time::SECOND;

use crate::log::{Listed, Log, Report, at, millis};

fn idle(session: u64, is_attached: bool) -> Listed {
    let (activity, hostgroup) = (SessionActivity::Idle, Some(0));
    Listed {
        session,
        client: "c:1",
        activity,
        hostgroup,
        is_attached,
        age: 0,
        text: "",
        in_transaction: None,
        blocked_by: None,
    }
}

fn running(session: u64, text: &'static str, seconds: i64) -> Listed {
    Listed {
        activity: SessionActivity::Running,
        text,
        age: seconds * SECOND,
        ..idle(session, true)
    }
}

/// Session 9 keeps time going for so many seconds, and a snapshot is taken at each of them.
fn watched(mut log: Log, seconds: i64, listed: impl Fn(i64) -> Vec<Listed>) -> Report {
    for second in 0..=seconds {
        log.local(second * 1000 + 250, 9, "SET NAMES utf8");
        log.snapshot(second * 1000, &[listed(second), vec![idle(9, false)]].concat());
    }
    log.sort();
    log.report()
}

fn during(
    seconds: std::ops::Range<i64>,
    row: Listed,
    otherwise: Option<Listed>,
) -> impl Fn(i64) -> Vec<Listed> {
    move |second| {
        if seconds.contains(&second) {
            vec![row.clone()]
        } else {
            otherwise.iter().cloned().collect()
        }
    }
}

#[test]
fn a_hold_whose_session_is_gone_ends_between_two_snapshots() {
    let mut log = Log::default();
    log.run(100, 1, "[a] BEGIN");
    let report = watched(log, 30, during(1..6, idle(1, true), None));
    assert_eq!((report.states("a"), report.of("a").transactions[2]), ([1, 5_399, 0], 1));
}

#[test]
fn without_an_audit_log_a_listed_holder_is_charged_beyond_a_minute() {
    let mut log = Log::default();
    log.run(100, 1, "[a] BEGIN");
    assert_eq!(watched(log, 200, during(1..201, idle(1, true), None)).states("a"), [1, 200_149, 0]);
}

#[test]
fn a_reset_ends_a_hold_and_a_statement_elsewhere_or_from_the_cache_does_not() {
    let mut log = Log::default();
    log.run(100, 1, "[reset] BEGIN");
    log.run(100, 2, "[elsewhere] SELECT GET_LOCK('a', 1)");
    log.run(110, 2, "SELECT 1").hostgroup = Some(1);
    log.run(100, 3, "[cached] SELECT GET_LOCK('a', 1)");
    log.local(120, 3, "SELECT price FROM products");
    let reset = |session| Listed { hostgroup: None, ..idle(session, false) };
    let report = watched(log, 10, |second| {
        vec![
            if second < 6 { idle(1, true) } else { reset(1) },
            Listed { hostgroup: Some(1), ..idle(2, false) },
            reset(3),
        ]
    });
    assert_eq!(
        ["reset", "elsewhere", "cached"].map(|tag| report.states(tag)),
        [[1, 5_399, 0], [1, 0, 10_149], [1, 0, 10_149]]
    );
}

#[test]
fn a_pin_that_only_the_proxy_shows_is_charged_from_the_statement_that_caused_it() {
    let mut log = Log::default();
    log.run(900, 1, "[warned] SELECT 1/0");
    log.run(4100, 1, "[later] SELECT 1");
    let report = watched(log, 10, during(1..5, idle(1, true), Some(idle(1, false))));
    assert_eq!((report.states("warned"), report.states("later")), ([1, 0, 3_199], [1, 0, 0]));
}

#[test]
fn a_holder_from_before_the_start_has_the_backends_tag_or_is_unseen() {
    let mut log = Log::default();
    log.run(5500, 1, "COMMIT");
    let old =
        Listed { text: "[import] UPDATE t SET a = 1", in_transaction: Some(true), ..idle(1, true) };
    let report = watched(log, 10, |second| {
        vec![if second < 6 { old.clone() } else { idle(1, false) }, idle(2, true)]
    });
    assert_eq!((report.states("import"), report.states("unseen")), ([1, 5_520, 0], [0, 0, 10_270]));
}

#[test]
fn a_transaction_from_before_the_start_goes_to_the_first_tag_that_it_then_sends() {
    let held = |texts: &[&str], in_transaction| {
        let mut log = Log::default();
        (5500..).step_by(10).zip(texts).for_each(|(start, text)| _ = log.run(start, 1, text));
        let old = Listed { in_transaction, ..idle(1, true) };
        let report = watched(log, 10, during(0..6, old, Some(idle(1, false))));
        (report.states("pay"), report.states("unseen"))
    };
    for known in [None, Some(true)] {
        assert_eq!(held(&["[pay] COMMIT"], known), ([1, 5_520, 0], [0; 3]));
        assert_eq!(held(&["[pay] INSERT t VALUES (1)", "COMMIT"], known).0[1..], [5_529, 0]);
        assert_eq!(held(&["SELECT a FROM t", "[pay] COMMIT"], known).0[1..], [5_529, 0]);
        assert_eq!(held(&["COMMIT"], known).1[1..], [5_520, 0]);
    }
    // These prove no transaction, so the time before them may have been any tag's pin.
    let pinned = [0, 0, 5_520];
    assert_eq!(held(&["[pay] INSERT t VALUES (1)"], None), ([1, 0, 0], pinned));
    assert_eq!(held(&["[pay] BEGIN", "[pay] COMMIT"], None), ([2, 9, 0], pinned));
}

#[test]
fn a_commit_after_a_session_was_seen_free_does_not_name_its_earlier_hold() {
    let mut log = Log::default();
    log.run(2500, 1, "[pay] SELECT a FROM t");
    log.run(5500, 1, "[pay] COMMIT");
    let report = watched(log, 10, during(0..3, idle(1, true), Some(idle(1, false))));
    assert_eq!(report.states("unseen"), [0, 0, 2_520]);
}

#[test]
fn a_statement_is_counted_once_whether_or_not_it_is_logged() {
    let rows = |second| {
        if (1..8).contains(&second) {
            vec![running(1, "[slow] SELECT SLEEP(7)", second)]
        } else {
            vec![]
        }
    };
    let mut log = Log::default();
    log.run(0, 1, "[slow] SELECT SLEEP(7)").end = at(7200);
    assert_eq!(watched(log, 20, rows).states("slow"), [7_200, 0, 0]);
    assert_eq!(watched(Log::default(), 20, rows).states("slow"), [7_500, 0, 0]);
}

#[test]
fn what_was_listed_as_waiting_is_not_charged_for_that_time() {
    let mut log = Log::default();
    log.run(100, 1, "[page] UPDATE t SET a = 1").end = at(5002);
    let waiting = Listed { activity: SessionActivity::Waiting, ..idle(1, false) };
    let report = watched(log, 10, during(1..6, waiting, Some(idle(1, false))));
    assert_eq!((report.states("page")[0], millis(report.waiting())), (2, 4_900));
}

#[test]
fn another_proxys_list_ends_nothing() {
    let stranger = Listed { client: "10.9.9.9:1", ..idle(2, false) };
    for row in [stranger, idle(700, false)] {
        let mut log = Log::default();
        log.run(0, 1, "[a] BEGIN");
        log.run(0, 2, "SELECT 1");
        log.run(20_000, 1, "COMMIT");
        (1..4).for_each(|n| log.snapshot(n * 5000, std::slice::from_ref(&row)));
        log.sort();
        assert_eq!(log.report().states("a"), [2, 19_999, 0]);
    }
}

#[test]
fn a_measured_chain_replaces_an_inferred_one() {
    let mut log = Log::default();
    log.run(100, 1, "[decoy] BEGIN");
    log.run(110, 1, "UPDATE t SET a = 1");
    log.run(5500, 1, "COMMIT");
    log.run(500, 2, "[cart] UPDATE t SET a = 2").end = at(5502);
    let root =
        Listed { text: "[import] UPDATE t SET a = 3", in_transaction: Some(true), ..idle(3, true) };
    let report = watched(log, 10, |second| match second {
        1..6 => vec![
            idle(1, true),
            Listed { blocked_by: Some(3), ..running(2, "[cart] UPDATE t SET a = 2", second) },
            root.clone(),
        ],
        _ => vec![],
    });
    assert_eq!(["decoy", "import"].map(|tag| millis(report.of(tag).blocking)), [0, 5_002]);
    assert!(report.0.chains.values().all(|chain| chain.measured == chain.blocked));
}

#[test]
fn snapshots_alone_give_each_holder_the_time_between_them() {
    let mut log = Log::default();
    for second in 0..=10 {
        let sleeper = Listed {
            text: "[import] UPDATE t SET a = 1",
            in_transaction: Some(true),
            age: (second + 5) * SECOND,
            ..idle(1, true)
        };
        let read = (second % 2 == 1).then(|| running(2, "[page] SELECT 1", 0));
        log.snapshot(second * 1000, &[vec![sleeper], read.into_iter().collect()].concat());
    }
    let report = log.report();
    assert_eq!([report.states("import"), report.states("page")], [[0, 10_000, 0], [5_000, 0, 0]]);
    assert_eq!([report.holds("import"), report.holds("page")], [1, 5]);
    report.assert_reason(|it| *it == Reason::SampledFromSnapshots(11));
}

#[test]
fn the_overrun_of_a_delay_is_not_held_and_a_slow_delayed_statement_is() {
    let rules = r#"mysql_query_rules = ({ match_pattern="carts", delay=300 })"#;
    let mut log = Log::default().with_settings(rules);
    // Only the one that spans a whole second is in a snapshot.
    for (start, beyond) in [(100, 1), (1_600, 201), (3_100, 151), (4_100, 1), (5_100, 91)] {
        for (session, text) in [(1, "[overran] DELETE FROM carts"), (2, "[slow] TABLE carts")] {
            log.run(start, session, text).end = at(start + 300 + beyond);
        }
    }
    let report = watched(log, 8, |second| match second {
        2 => vec![Listed { is_attached: false, ..running(1, "", 0) }, running(2, "TABLE carts", 0)],
        _ => vec![idle(1, false), idle(2, false)],
    });
    assert_eq!((report.states("overran"), report.states("slow")), ([5, 0, 0], [445, 0, 0]));
}

#[test]
fn pins_that_are_shorter_than_the_time_between_snapshots_add_up_rightly() {
    // Forty clients each keep a pin for 300 ms and leave, at every phase of the second.
    let pinned_at = |session: u64| 1_010 + 1_025 * session as i64;
    let mut log = Log::default();
    for session in 10..50 {
        log.run(pinned_at(session), session, "[a] SELECT GET_LOCK('a', 1)");
    }
    let report = watched(log, 60, |second| {
        let is_there = |it: &u64| (0..300).contains(&(second * 1000 - pinned_at(*it)));
        (10..50).filter(is_there).map(|session| idle(session, true)).collect()
    });
    let [.., pinned] = report.states("a");
    assert!((11_000..13_000).contains(&pinned), "{pinned}");
}
