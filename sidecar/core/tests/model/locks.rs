//! Who blocked whom, from a log alone.

use holdtime_core::hold::LockKind;

use crate::log::{Log, Report, at, millis};

fn blocking(report: &Report, tag: &str) -> [i64; 2] {
    [report.of(tag).blocked, report.of(tag).blocking].map(millis)
}

/// A transaction that uses `counters` with this statement, and sleeps until second 10.
fn sleeper(statement: &str) -> Log {
    let mut log = Log::default();
    log.run(0, 1, "[import] BEGIN");
    log.run(10, 1, statement);
    log.run(10_000, 1, "COMMIT");
    log
}

fn report(mut log: Log) -> Report {
    log.sort();
    log.with_settings("max_connections=100").report()
}

#[test]
fn a_convoy_is_credited_to_its_root_for_as_long_as_that_had_the_lock() {
    let mut log = sleeper("UPDATE counters SET n = 1");
    for turn in 0..5 {
        let (session, served) = (2 + turn as u64, 10_002 + turn * 200);
        log.run(1000 + turn, session, "[cart] BEGIN");
        log.run(1010 + turn, session, "UPDATE counters SET n = n + 1").end = at(served);
        log.run(served + 198, session, "COMMIT");
    }
    let report = report(log);
    assert_eq!(blocking(&report, "import"), [0, 44_945]);
    assert_eq!(blocking(&report, "cart"), [46_945, 2_000]);
}

#[test]
fn reads_behind_ddl_are_credited_to_the_transaction_that_the_ddl_waits_for() {
    let mut log = sleeper("SELECT COUNT(*) FROM counters");
    log.run(1000, 2, "[migration] ALTER TABLE counters ADD b INT").end = at(10_030);
    for n in 0..4 {
        log.run(2000 + n * 500, 3 + n as u64, "[browse] SELECT n FROM counters").end =
            at(10_002 + n);
    }
    let report = report(log);
    assert_eq!(
        [blocking(&report, "migration"), blocking(&report, "browse")],
        [[9_001, 0], [29_004, 0]]
    );
    let (key, chain) =
        report.0.chains.iter().find(|(key, _)| key.victim.name() == "browse").unwrap();
    assert_eq!((key.root.name(), key.lock), ("import", LockKind::Metadata));
    assert_eq!(chain.through.as_ref().unwrap().tag.name(), "migration");
}

#[test]
fn a_statement_is_not_blocked_by_what_cannot_have_blocked_it() {
    for (text, end) in [
        ("UPDATE carts SET n = 1", 10_002),
        ("UPDATE counters SET n = 2", 9_000),
        ("UPDATE counters SET n = 2", 12_000),
        ("SELECT n FROM counters", 10_002),
    ] {
        let mut log = sleeper("UPDATE counters SET n = 1");
        log.run(1000, 2, text).end = at(end);
        assert_eq!(blocking(&report(log), "import"), [0, 0], "{text} until {end}");
    }
}

#[test]
fn a_lock_wait_timeout_is_credited_to_the_transaction_that_is_still_open() {
    let mut log = Log::default();
    log.run(0, 1, "[import] BEGIN");
    log.run(10, 1, "UPDATE counters SET n = 1");
    let victim = log.run(1000, 2, "[cart] UPDATE counters SET n = 2");
    (victim.end, victim.errno) = (at(51_000), Some(1205));
    (1..100).for_each(|second| log.local(second * 1000, 3, "SET NAMES utf8"));
    log.run(100_000, 1, "COMMIT");
    assert_eq!(blocking(&report(log), "import"), [0, 50_000]);
}

#[test]
fn locked_tables_block_reads_until_they_are_unlocked() {
    let mut log = Log::default();
    log.run(0, 1, "[backup] LOCK TABLES counters WRITE");
    log.run(1000, 2, "[browse] SELECT n FROM counters").end = at(5002);
    log.run(5000, 1, "UNLOCK TABLES");
    assert_eq!(blocking(&report(log), "backup"), [0, 4_001]);
}
