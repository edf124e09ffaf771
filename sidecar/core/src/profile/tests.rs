//! The profile against the totals, on random logs that go through the whole pipeline.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::*;
use crate::bucket::Bucket;
use crate::dialect::Side;
use crate::event::Event;
use crate::hold::{Activity, Batch, HoldId, Segment, Span};
use crate::parse::{Options, Parser, Record};
use crate::pipeline::Pipeline;
use crate::pool::{Hostgroup, Pool};
use crate::settings::Settings;
use crate::time::{MILLISECOND, SECOND};

const T0: Micros = 1_798_168_128 * SECOND;
const TEXTS: [&str; 7] =
    ["BEGIN", "COMMIT", "ROLLBACK", "SELECT a FROM t", "INSERT t VALUES (1)", "SELECT @a", "DO 1"];

/// The stream of some sessions' random statements, and a window on it.
fn stream(seed: u64) -> (Batch, Window) {
    let mut random = fastrand::Rng::with_seed(seed);
    let since = T0 + random.i64(0..8 * SECOND);
    let part = Window::new(since, since + random.i64(1..20 * SECOND));
    let (window, settings) =
        (if random.bool() { part } else { Window::ALL }, Rc::new(Settings::default()));
    let options = Options { details: true, literals: true, ..Options::default() };
    let mut parser = Parser::new("proxy".into(), Side::MySql, Rc::clone(&settings), options);
    let mut statements = Vec::new();
    for thread_id in 1..random.u64(2..8) {
        let mut start = T0;
        for _ in 0..random.usize(1..30) {
            let tag = ["", "/* conn_tag:a */", "/* conn_tag:b */"][random.usize(..3)];
            let text = format!("{tag}{}", TEXTS[random.usize(..TEXTS.len())]);
            let (end, insert_id) =
                (start + (MILLISECOND << random.u8(..12)), Some(text.contains("INSERT")));
            let record = Record {
                thread_id,
                hostgroup: Some(0),
                server: b"db:3306",
                start,
                end,
                text: text.as_bytes(),
                insert_id,
                errno: Some(0),
                ..Record::default()
            };
            statements.push(parser.statement(&record, None, false));
            start = end + (MILLISECOND << random.u8(..13));
        }
    }
    statements.sort_by_key(|statement| statement.end);
    let mut pipeline = Pipeline::new("proxy".into(), Side::MySql, settings, window);
    statements.into_iter().for_each(|it| pipeline.push(Event::Statement(it), None));
    let batch = pipeline.finish().last().unwrap();
    (batch, window)
}

fn profile(batch: &Batch, window: Window) -> Profile {
    let mut profiler = Profiler::new(window, Detail::AllTags, None);
    profiler.add(batch);
    profiler.finish()
}

#[test]
fn facts_transactions_and_worst_holds_agree_with_the_totals() {
    for seed in 0..200 {
        let (batch, window) = stream(seed);
        let (profile, mut bucket) = (profile(&batch, window), Bucket::new(window));
        bucket.add(&batch);
        for (tag, totals) in bucket.by_tag() {
            let mut states = [0; 3];
            for (_, fact, _, spent) in profile.facts().filter(|(it, ..)| **it == tag) {
                match fact {
                    Fact::Statement { .. } => states[0] += spent.time,
                    Fact::Gap { .. } => states[1] += spent.time,
                    Fact::Pinned => states[2] += spent.time,
                    _ => {}
                }
            }
            let expected = [totals.executing, totals.idle_in_transaction, totals.pinned_total()];
            assert_eq!(states, expected, "seed {seed}");
            let ended = profile.transactions(&tag).into_iter().flat_map(|shape| shape.outcomes);
            assert_eq!(ended.sum::<u64>(), totals.transactions.iter().sum::<u64>(), "seed {seed}");
            let worst = profile.worst_holds(&tag).first().map_or(0, |(length, _)| *length);
            assert_eq!(worst, bucket.lengths.get(&tag).map_or(0, |it| it.max), "seed {seed}");
        }
    }
}

#[test]
fn stored_periods_merge_into_the_whole() {
    let times = |profile: &Profile| -> HashMap<_, _> {
        let facts = profile
            .facts()
            .map(|(tag, fact, pins, it)| ((tag.clone(), fact.clone(), pins.clone()), *it));
        facts.collect()
    };
    for seed in 0..50 {
        let (batch, window) = stream(seed);
        let mut profiler = Profiler::new(window, Detail::AllTags, Some(SECOND));
        profiler.add(&batch);
        let stored = serde_json::to_string(&profiler.take()).unwrap();
        let mut merged = Profile::default();
        let periods: BTreeMap<Micros, Profile> = serde_json::from_str(&stored).unwrap();
        periods.values().for_each(|period| merged.merge(period));
        assert_eq!(times(&merged), times(&profile(&batch, window)), "seed {seed}");
    }
}

#[test]
fn a_long_hold_stays_among_the_worst_through_a_flood_of_other_tags() {
    let pool = Pool::new(Hostgroup { proxy: "proxy".into(), side: Side::MySql, id: Some(0) }, "db");
    let hold = |(number, (tag, length)): (u64, (Tag, Micros))| {
        let span = Span::new(Window::new(T0, T0 + length), tag.clone(), Activity::Pinned);
        let segment = Segment::of_span(HoldId(number), &pool, Some(number), span);
        Segment { lengths: [(tag, length)].into(), ..segment }
    };
    let culprit = Tag::new("culprit");
    let flood = (0..50_000).map(|n| (Tag::new(&format!("page {}", n % 500)), 20 * MILLISECOND + n));
    let holds = (0..).zip([(culprit.clone(), SECOND)].into_iter().chain(flood));
    let batch = Batch { segments: holds.map(hold).collect(), ..Batch::default() };
    for detail in [Detail::Live, Detail::AllTags] {
        let mut profiler = Profiler::new(Window::ALL, detail, None);
        profiler.add(&batch);
        assert_eq!(profiler.finish().worst_holds(&culprit).first().map(|it| it.0), Some(SECOND));
    }
}

#[test]
fn literals_can_be_removed() {
    let mut profile = profile(&stream(1).0, Window::ALL);
    let has_literals =
        |profile: &Profile| serde_json::to_string(profile).unwrap().contains("conn_tag");
    assert!(has_literals(&profile));
    profile.remove_literals();
    assert!(!has_literals(&profile));
}
