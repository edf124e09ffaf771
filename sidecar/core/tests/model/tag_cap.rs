//! A real holder among junk tags, such as request ids.

use holdtime_core::bucket::Bucket;
use holdtime_core::quality::Reason;
use holdtime_core::time::{MILLISECOND, Window};

use crate::log::{Log, Report};

const JUNK: i64 = 20_000;

/// One junk statement in each millisecond, each of which takes `length` milliseconds.
fn junk(length: i64) -> Log {
    let mut log = Log::default();
    for at in 0..JUNK {
        let id = 100 + (at % (length + 1)) as u64;
        log.run(at, id, &format!("[request_{at}] SELECT a FROM t")).end +=
            (length - 1) * MILLISECOND;
    }
    log.with_settings("max_connections=1000")
}

fn capped(mut log: Log) -> Report {
    log.sort();
    let (mut whole, mut capped) = (Bucket::new(Window::ALL), Bucket::new(Window::ALL));
    for batch in log.batches(|_, _| None) {
        whole.add(&batch);
        capped.add(&batch);
        capped.bound_tags(50, |_| false);
        assert!(capped.accounts.len() < 2_100);
    }
    capped.keep_heaviest(50, |_| false);
    let holds = |bucket: &Bucket| bucket.lengths.values().map(|lengths| lengths.count).sum::<u64>();
    assert_eq!(
        (capped.by_tag().len(), capped.hold(), holds(&capped)),
        (51, whole.hold(), holds(&whole))
    );
    let report = Report(capped);
    report.assert_reason(|it| matches!(it, Reason::OverCap(_)));
    report
}

#[test]
fn one_long_transaction_that_comes_late_keeps_its_name() {
    let mut log = junk(1);
    log.run(5_000, 1, "[checkout] BEGIN");
    log.run(15_000, 1, "COMMIT");
    assert_eq!(capped(log).states("checkout")[1], 9_999);
}

#[test]
fn so_do_many_statements_that_are_each_shorter_than_the_junk() {
    let mut log = junk(40);
    for at in (5_000..JUNK).step_by(10) {
        log.run(at, 1, "[search] SELECT b FROM t");
    }
    // What it had before it outweighed the junk may have been folded.
    assert!((1_400..=1_500).contains(&capped(log).states("search")[0]));
}
