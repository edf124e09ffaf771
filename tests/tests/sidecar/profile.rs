//! What `explain` makes of single transactions and holds.

use serde_json::Value;

use crate::command::{items, number};
use crate::scripted::Script;

#[test]
fn runs_and_cycles_fold_and_nothing_else_does() {
    for (transactions, expected) in [
        (&["aaab", "ab"][..], "a4 b2"),
        (&["aba"], "a1 b1 a1"),
        (&["xababababy", "xaby"], "x2 a5 b5 y2"),
        (&["abcabcacabc"], "a4 b3 c4"),
        (&["ababcdcd"], "a2 b2 c2 d2"),
    ] {
        let (mut script, mut at) = (Script::default(), 0);
        for tables in transactions {
            let reads = tables.chars().map(|table| format!("SELECT 1 FROM {table}"));
            let texts: Vec<_> =
                ["[a] BEGIN".into()].into_iter().chain(reads).chain(["COMMIT".into()]).collect();
            at = script.series(at, 1, 0, &texts);
        }
        let explanation = script.explain("a");
        let [shape] = items(&explanation["transactions"]) else { panic!("{transactions:?}") };
        let steps = items(&shape["steps"]).iter().filter_map(|step| {
            let table = step["statement"].as_str()?.strip_prefix("SELECT ? FROM ")?;
            Some(format!("{table}{}", step["runs"]))
        });
        assert_eq!(steps.collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn one_statement_of_the_code_is_one_statement_whatever_its_values_and_savepoints() {
    let mut script = Script::default();
    for (n, values) in ["1, 'a'", "NULL, -2", "TRUE, DEFAULT"].into_iter().enumerate() {
        let texts = [
            "[a] BEGIN".into(),
            format!("SAVEPOINT `s1_x{n}`"),
            format!("INSERT t VALUES ({values})"),
            format!("DELETE FROM u WHERE id IN ({})", &"1,2,3"[..1 + 2 * n]),
            format!("release savepoint s1_x{n}"),
            "COMMIT".into(),
        ];
        script.series(n as i64 * 200, 1, 20, &texts);
    }
    let explanation = script.explain("a");
    let [shape] = items(&explanation["transactions"]) else { panic!("{explanation:#}") };
    assert_eq!(
        (&shape["count"], &shape["steps"][1]["statement"]),
        (&3.into(), &"SAVEPOINT ?".into())
    );
}

#[test]
fn long_statements_that_differ_only_in_their_middle_stay_apart() {
    let (mut script, filler) = (Script::default(), "a = b AND ".repeat(200));
    let texts = ["x", "y"].map(|name| format!("DELETE FROM t WHERE {filler}{name} AND {filler}c"));
    script.series(0, 1, 0, &["[a] BEGIN", &texts[0], &texts[1], "COMMIT"]);
    assert_eq!(items(&script.explain("a")["transactions"][0]["steps"]).len(), 4);
}

#[test]
fn a_long_transaction_keeps_its_gap_whole_and_the_statements_beside_it() {
    let mut script = Script::default();
    let texts: Vec<_> = (0..500).map(|n| format!("[a] DELETE FROM t{n}")).collect();
    script.run(0, 1, "BEGIN");
    let paused = script.series(1, 1, 2, &texts[..200]);
    let end = script.series(paused + 30_000, 1, 2, &texts[200..]);
    script.run(end, 1, "COMMIT");
    (0..30).for_each(|second| _ = script.run(second * 1000, 2, "[other] SELECT 1"));

    let explanation = script.explain("a");
    let (gap, hold) = (&explanation["gaps"][0], &explanation["worst_holds"][0]);
    let ends = ["DELETE FROM t199", "DELETE FROM t200"];
    assert_eq!([&gap["from"], &gap["to"]], ends);
    assert_eq!([&gap["count"], &gap["seconds"], &gap["max_seconds"]], [1.0, 30.0, 30.0]);
    let timeline = items(&hold["timeline"]);
    let place = timeline.iter().position(|line| line["seconds"] == 30.0).unwrap();
    assert_eq!([place - 1, place + 1].map(|at| &timeline[at]["statement"]), ends);
    let statements = |line: &Value| {
        line["folded_statements"].as_u64().unwrap_or(line["statement"].is_string().into())
    };
    assert_eq!(
        (timeline.iter().map(statements).sum::<u64>(), &hold["statements"]),
        (502, &502.into())
    );
    assert!(timeline.len() <= 32 && number(&hold["hold_seconds"]) == (end + 1) as f64 / 1e3);
    let shape = &explanation["transactions"][0];
    assert_eq!(items(&shape["steps"]).len() as f64 + number(&shape["further_statements"]), 502.0);
}

#[test]
fn a_transaction_whose_tag_comes_late_is_all_that_tags() {
    let mut script = Script::default();
    let texts: Vec<_> = (0..100).map(|n| format!("DELETE FROM t{n}")).collect();
    script.run(0, 1, "BEGIN");
    let end = script.series(500, 1, 1, &texts);
    script.series(end, 1, 0, &["[a] DELETE FROM u", "COMMIT"]);
    let explanation = script.explain("a");
    assert_eq!(explanation["worst_holds"][0]["tag_seconds"], explanation["totals"]["hold_seconds"]);
    assert_eq!(explanation["gaps"][0]["seconds"], 0.499);
}

#[test]
fn a_hold_has_the_first_trace_id_in_it() {
    let id = "4bf92f3577b34da6a3ce929d0e0e4736";
    for (comment, expected) in [
        (&*format!("traceparent='00-{id}-00f067aa0ba902b7-01'"), Some(id)),
        ("job:x,trace_id:1-abc", Some("1-abc")),
        ("traceparent='\u{1b}',trace='x'", None),
    ] {
        let mut script = Script::default();
        script.series(0, 1, 0, &["[a] BEGIN", &format!("DELETE FROM t /*{comment}*/"), "COMMIT"]);
        assert_eq!(script.explain("a")["worst_holds"][0]["trace_id"].as_str(), expected);
    }
}

#[test]
fn a_hold_that_is_still_open_is_among_the_worst() {
    let mut script = Script::default();
    script.series(0, 1, 0, &["[a] BEGIN", "DELETE FROM t"]);
    script.run(5_000, 2, "[b] SELECT 1");
    let hold = &script.explain("a")["worst_holds"][0];
    assert_eq!((&hold["is_open"], number(&hold["hold_seconds"])), (&true.into(), 5.001));
}

#[test]
fn a_flood_of_distinct_statements_is_bounded_and_said() {
    let mut script = Script::default();
    (0..31_000).for_each(|n| _ = script.run(n * 2, 1, &format!("[a] DELETE FROM t{n}")));
    script.series(80_000, 1, 500, &["[a] BEGIN", "COMMIT"]);
    let explanation = script.explain("a");
    assert!(explanation["notes"].to_string().contains("more distinct statements"));
    assert_eq!(explanation["gaps"][0]["seconds"], 0.5);
}
