//! What holds of any log. The logs are random, from fixed seeds.

use std::collections::BTreeMap;

use holdtime_core::bucket::{Bucket, Totals};
use holdtime_core::tag::Tag;
use holdtime_core::time::{MILLISECOND, Micros, SECOND, Window};

use crate::log::{Log, at};

const SEEDS: u64 = 40;
const STATEMENTS: [&str; 16] = [
    "BEGIN",
    "BEGIN",
    "COMMIT",
    "COMMIT",
    "ROLLBACK",
    "COMMIT AND CHAIN",
    "SELECT a FROM t",
    "SELECT a FROM t",
    "SELECT a FROM t FOR UPDATE",
    "UPDATE t SET a = 1",
    "INSERT t VALUES (1)",
    "SELECT @a",
    "LOCK TABLES t WRITE",
    "UNLOCK TABLES",
    "ALTER TABLE t ADD b INT",
    "BEGIN; UPDATE t SET a = 1; COMMIT",
];

/// Sessions that connect, send anything at any pace, and mostly disconnect.
fn random_log(seed: u64) -> Log {
    let (mut random, mut log) = (fastrand::Rng::with_seed(seed), Log::default());
    log.local(0, 999, "SET NAMES utf8");
    for session in 1..=random.u64(1..20) {
        let mut now = random.i64(1..20_000);
        log.connect(now, session);
        for _ in 0..random.u32(..40) {
            let [pause, length] = [(); 2].map(|()| {
                if random.u8(..10) == 0 { random.i64(0..12_000) } else { random.i64(1..50) }
            });
            let (tag, text) = (
                ["", "", "[a] ", "[b] ", "[c] "][random.usize(..5)],
                STATEMENTS[random.usize(..STATEMENTS.len())],
            );
            let statement = log.run(now + pause, session, &format!("{tag}{text}"));
            now += pause + length.max(1);
            (statement.end, statement.has_insert_id) = (at(now), text.starts_with("INSERT"));
            statement.hostgroup = Some(u32::from(random.u8(..8) == 0));
            statement.errno =
                Some(if random.u8(..20) == 0 { [1062, 1213, 1205][random.usize(..3)] } else { 0 });
        }
        if random.u8(..5) > 0 {
            log.close(now + random.i64(1..3000), session);
        }
    }
    log.sort();
    log.with_settings(if seed.is_multiple_of(2) {
        "max_connections=1000"
    } else {
        "max_connections=4"
    })
}

/// Clients that queue for a small pool until the log ends, with its size known or not. Some
/// statements are slow, so the log has silences.
fn crowded_log(seed: u64) -> Log {
    let (mut random, mut log) = (fastrand::Rng::with_seed(seed), Log::default());
    let (size, clients) = (random.usize(2..6), random.u64(8..20));
    let (mut free, mut ready) = (vec![0; size], Vec::from_iter((1..=clients).map(|it| (1, it))));
    (1..=clients).for_each(|session| log.connect(0, session));
    for _ in 0..random.u32(50..400) {
        free.sort();
        ready.sort();
        let (asked, session) = ready[0];
        let (text, longest) = [
            ("[page] SELECT a FROM t", 2),
            ("[search] SELECT b FROM u", 80),
            ("[pay] BEGIN", 2),
            ("[report] UPDATE t SET a = 1", if random.u8(..10) == 0 { 9_000 } else { 400 }),
        ][random.usize(..4)];
        let mut end = free[0].max(asked) + random.i64(1..longest);
        log.run(asked, session, text).end = at(end);
        if text.ends_with("BEGIN") {
            end += random.i64(2..300);
            log.run(end - 1, session, "COMMIT");
        }
        (free[0], ready[0].0) = (end, end + random.i64(1..50));
    }
    ready.into_iter().for_each(|(time, session)| log.close(time, session));
    log.sort();
    if random.bool() { log.with_settings(&format!("max_connections={size}")) } else { log }
}

fn holds(bucket: &Bucket) -> BTreeMap<Tag, (u64, Micros)> {
    bucket
        .lengths
        .iter()
        .map(|(tag, lengths)| (tag.clone(), (lengths.count, lengths.sum)))
        .collect()
}

#[test]
fn the_lengths_of_holds_add_up_to_the_totals_and_blocked_time_is_executing_time() {
    for seed in 0..SEEDS {
        let bucket = random_log(seed).report().0;
        let (by_tag, holds) = (bucket.by_tag(), holds(&bucket));
        for (tag, totals) in &by_tag {
            assert_eq!(holds.get(tag).map_or(0, |it| it.1), totals.hold(), "seed {seed}: {tag:?}");
            assert!(totals.blocked <= totals.executing, "seed {seed}: {tag:?}");
        }
        assert_eq!(
            by_tag.values().map(|it| it.blocked - it.blocking).sum::<Micros>(),
            0,
            "seed {seed}"
        );
    }
}

#[test]
fn the_buckets_of_any_split_merge_into_the_whole() {
    for seed in 0..SEEDS {
        let batches = random_log(seed).batches(|_, _| None);
        let width = fastrand::Rng::with_seed(seed).i64(1..300) * 100 * MILLISECOND;
        let (mut whole, mut parts) = (Bucket::new(Window::ALL), BTreeMap::new());
        for batch in &batches {
            whole.add(batch);
            let extent = batch.periods().reduce(Window::hull).unwrap_or(Window::new(at(0), at(0)));
            for number in extent.since / width..=extent.until / width {
                let period = Window::new(number * width, (number + 1) * width);
                let part = parts.entry(number).or_insert_with(|| Bucket::new(period));
                if period.contains(extent.until) { part.add(batch) } else { part.add_inside(batch) }
            }
        }
        let mut merged = Bucket::new(Window::new(at(0), at(0)));
        parts.values().for_each(|part| merged.merge(part));
        let figures = |it: &Bucket| {
            (it.by_tag(), holds(it), it.covered.duration(), it.queues.clone(), it.evidence.clone())
        };
        assert_eq!(figures(&merged), figures(&whole), "seed {seed}");
        assert_eq!((&merged.nested, &merged.peaks), (&whole.nested, &whole.peaks), "seed {seed}");
    }
}

#[test]
fn windows_that_tile_the_log_add_up_to_it() {
    for seed in 0..SEEDS {
        let mut log = random_log(seed);
        let (whole, cut) =
            (log.report().0.by_tag(), at(fastrand::Rng::with_seed(seed).i64(0..40_000)));
        let mut sums = BTreeMap::<Tag, Totals>::new();
        for window in [Window::new(Window::ALL.since, cut), Window::new(cut, Window::ALL.until)] {
            log.window = Some(window);
            log.report()
                .0
                .by_tag()
                .iter()
                .for_each(|(tag, totals)| *sums.entry(tag.clone()).or_default() += totals);
        }
        assert_eq!(sums, whole, "seed {seed}");
    }
}

#[test]
fn following_a_log_gives_what_reading_it_does_and_the_view_changes_nothing() {
    for seed in 0..SEEDS {
        let log = random_log(seed);
        let followed = log.report_with(|pipeline, next| {
            let _ = (pipeline.unsettled().count(), pipeline.checkpoint());
            Some(pipeline.advance(next.min(pipeline.now().unwrap_or(next) + 600 * SECOND) - 1))
        });
        assert_eq!(followed.0.by_tag(), log.report().0.by_tag(), "seed {seed}");
    }
}

#[test]
fn a_log_that_ends_in_a_full_pool_gives_the_same_to_a_reader_that_waits_for_more() {
    let mut waited = 0;
    for seed in 0..SEEDS {
        let (log, mut random) = (crowded_log(seed), fastrand::Rng::with_seed(seed));
        let (read, followed) = (log.report(), log.followed(|| random.i64(1..3 * SECOND)));
        assert_eq!(followed.0.by_tag(), read.0.by_tag(), "seed {seed}");
        waited += u64::from(read.waiting() > SECOND);
    }
    assert!(waited > SEEDS * 3 / 4, "{waited}");
}

#[test]
fn going_on_from_a_checkpoint_loses_no_time_and_no_hold() {
    for seed in (0..SEEDS).step_by(2) {
        let (log, mut random) = (random_log(seed), fastrand::Rng::with_seed(seed));
        let resumed = log.report_with(|pipeline, _| {
            (random.u8(..30) == 0).then(|| {
                let (batch, stored) = pipeline.checkpoint();
                *pipeline = log.pipeline();
                pipeline.resume(
                    &serde_json::from_str(&serde_json::to_string(&stored).unwrap()).unwrap(),
                );
                batch
            })
        });
        assert_eq!(holds(&resumed.0), holds(&log.report().0), "seed {seed}");
    }
}

#[test]
fn the_view_has_every_open_hold_of_more_than_fit_in_one_part() {
    const HOLDS: u64 = 18_000;
    let mut log = Log::default();
    (1..=HOLDS).for_each(|session| _ = log.run(0, session, "[a] BEGIN"));
    log.local(9_000, 0, "SET NAMES utf8");
    let mut seen = Bucket::new(Window::ALL);
    log.report_with(|pipeline, next| {
        if next >= at(9_000) {
            seen.add(&pipeline.advance(at(2_000) + pipeline.replay_delay()));
            pipeline.unsettled().for_each(|batch| seen.add(&batch));
        }
        None
    });
    let holds = seen.lengths[&Tag::new("a")].count;
    assert_eq!((holds, seen.hold()), (HOLDS, HOLDS as Micros * 2 * SECOND));
    // From the end of the first statement.
    assert_eq!(seen.covered.duration(), 2 * SECOND - MILLISECOND);
}
