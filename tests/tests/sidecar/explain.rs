//! `holdtime explain`, and the findings of the report, on the captures.

use serde_json::Value;

use crate::capture::Capture;
use crate::command::{assert_near, assert_refused, items, json, number, printed};

const SALE: Capture = Capture("flash-sale");

fn explain(capture: Capture, tag: &str, more: &[&str]) -> Value {
    let (folder, settings) = (capture.folder(), capture.settings());
    json(&[&["explain", tag, &folder, "--settings", &settings], more].concat())
}

/// Each as "tag kind", with the cause of a pin.
fn findings(report: &Value) -> Vec<String> {
    let words = |finding: &Value| {
        ["tag", "kind", "cause"].map(|key| finding[key].as_str().unwrap_or("")).join(" ")
    };
    items(&report["findings"]).iter().map(|finding| words(finding).trim().into()).collect()
}

#[test]
fn the_payment_gap_is_what_the_log_has_between_the_two_statements() {
    let (mut since, mut gaps) = (std::collections::HashMap::new(), Vec::new());
    for record in SALE.records(crate::capture::EVENTS) {
        let (session, query) = (record["thread_id"].as_u64(), record["query"].as_str().unwrap());
        gaps.extend(
            since.remove(&session).map(|end: f64| number(&record["starttime_timestamp_us"]) - end),
        );
        if query.contains("checkout_completion") && query.contains("FOR UPDATE") {
            since.insert(session, number(&record["endtime_timestamp_us"]));
        }
    }
    let explanation = explain(SALE, "checkout_completion", &[]);
    let gap = &explanation["gaps"][0];
    assert_eq!(gap["count"], gaps.len());
    assert_near(number(&gap["seconds"]), gaps.iter().sum::<f64>() / 1e6, 1e-6);
    assert_eq!(gap["from"], "SELECT total FROM carts WHERE id = ? FOR UPDATE");
    let text = printed(&["explain", "checkout_completion", &SALE.folder()]);
    assert!(
        text.contains("40.7s idle between this SELECT and that UPDATE, 82.4ms each time"),
        "{text}"
    );
}

#[test]
fn shapes_nested_tags_and_the_worst_holds_agree_with_the_report() {
    let explanation = explain(SALE, "checkout_completion", &["--holds", "2"]);
    let (totals, shape) = (&explanation["totals"], &explanation["transactions"][0]);
    assert_eq!(totals, SALE.report_with_settings().row("checkout_completion"));
    assert_eq!(
        (&shape["count"], &shape["hold_seconds"]),
        (&totals["transactions"], &totals["hold_seconds"])
    );
    assert_eq!(shape["steps"][2]["nested_tag"], "inventory_claim");
    assert_eq!(explanation["nested"][0]["statements"], 494);

    let [worst, second] = items(&explanation["worst_holds"]) else { panic!() };
    assert_eq!(worst["hold_seconds"], totals["hold_max_seconds"]);
    assert!(number(&second["hold_seconds"]) < number(&worst["hold_seconds"]));
    let attached = SALE.attached().into_iter().map(|(from, to)| (to - from) as f64 / 1e6);
    assert!(
        attached.into_iter().any(|length| (length - number(&worst["hold_seconds"])).abs() < 0.001)
    );
    assert_eq!((&worst["session"], &worst["client"]), (&19.into(), &"127.0.0.1:34638".into()));
    let states = items(&worst["timeline"]).iter().map(|line| line["state"].as_str().unwrap());
    assert_eq!(states.filter(|state| *state == "executing").count(), 5);

    let folded = &explain(SALE, "promotion_calc", &[])["transactions"][0]["steps"];
    assert_eq!((items(folded).len(), &folded[1]["most_runs"]), (3, &12.into()));
    let nested = explain(SALE, "inventory_claim", &[]);
    assert_eq!(
        (&nested["totals"], &nested["nested_in"][0]["tag"]),
        (&Value::Null, &"checkout_completion".into())
    );
}

#[test]
fn the_worst_hold_of_a_victim_is_its_longest_and_not_its_longest_wait() {
    for (capture, tag) in [("exhausted", "product_page"), ("exhausted-slowdown", "stock_lookup")] {
        let explanation = explain(Capture(capture), tag, &[]);
        assert_eq!(
            explanation["worst_holds"][0]["tag_seconds"],
            explanation["totals"]["hold_max_seconds"]
        );
    }
}

#[test]
fn literals_are_nowhere_unless_they_are_asked_for() {
    let folder = SALE.folder();
    let commands: [&[&str]; 7] = [
        &["explain", "checkout_completion"],
        &["explain", "checkout_completion", "--format", "json"],
        &["explain", "checkout_completion", "--format", "markdown"],
        &["report", "--format", "html"],
        &["export"],
        &["top", "--at", "+10s"],
        &["top", "--at", "+10s", "--format", "json"],
    ];
    let has_literal = |text: String| {
        text.split("WHERE id = ").skip(1).any(|rest| rest.starts_with(char::is_numeric))
    };
    for command in commands {
        let plain = printed(&[command, &[&folder]].concat());
        assert!(!plain.contains("@example") && !has_literal(plain), "{command:?}");
        assert!(has_literal(printed(&[command, &[&folder, "--literals"]].concat())), "{command:?}");
    }
    assert!(
        printed(&["explain", "checkout_completion", &folder, "--literals"]).contains("@example")
    );
}

#[test]
fn an_unknown_tag_is_refused_with_the_likely_ones() {
    assert_refused(
        &["explain", "Promotion", &SALE.folder()],
        &["There are: promotion_calc, checkout_completion"],
    );
    assert_refused(
        &["explain", "order_audit", &SALE.folder(), "--since", "+1h"],
        &["The log runs from"],
    );
}

#[test]
fn the_flash_sale_has_its_four_faults_and_nothing_against_the_product_page() {
    for capture in [SALE, Capture("flash-sale-binary")] {
        let report = capture.report(&[]).0;
        let mut found = findings(&report);
        assert_eq!(
            found[..2],
            ["checkout_completion outside_work", "order_audit pin auto_increment"]
        );
        found.sort();
        assert_eq!(
            found,
            [
                "cart_update single_statement_transaction",
                "checkout_completion outside_work",
                "order_audit pin auto_increment",
                "product_search slow_statement",
                "promotion_calc loop",
                "promotion_calc read_only_transaction",
            ]
        );
        let freed = number(&report["findings"][1]["connections_freed"]);
        let truth = number(&capture.expected()["tags"]["order_audit"]["pinned_seconds"]);
        assert_near(freed, truth / number(&report["duration_seconds"]), 0.02);
        let hints: Vec<_> = items(&report["hints"]).iter().map(|hint| &hint["kind"]).collect();
        assert_eq!(
            (hints, items(&report["full_pools"]).len()),
            (vec![&"reads_on_writer".into()], 0)
        );
    }
    let fixed = findings(&Capture("flash-sale-fixed").report(&[]).0);
    assert!(!fixed.iter().any(|finding| finding.starts_with("checkout_completion")), "{fixed:?}");
}

#[test]
fn no_finding_blames_the_victim_of_a_full_pool() {
    for name in
        ["exhausted", "exhausted-two-hostgroups", "exhausted-slowdown", "exhausted-autocommit-only"]
    {
        for report in [Capture(name).report(&[]), Capture(name).report_with_settings()] {
            let found = findings(&report.0);
            assert!(found[0].starts_with(report.top()), "{name}: {found:?}");
            assert!(
                !found.iter().any(|finding| finding.starts_with("product_page")),
                "{name}: {found:?}"
            );
        }
    }
}

#[test]
fn every_cause_of_a_pin_has_a_fix_and_a_setting_has_its_risk() {
    let captures = [
        "behaviours-3.0",
        "settings-defaults",
        "settings-no-multiplexing",
        "settings-connection-delay",
        "settings-autocommit-false-is-transaction",
    ];
    let mut lifted = std::collections::BTreeMap::new();
    for report in captures.map(|name| Capture(name).report_with_settings().0) {
        for pin in items(&report["findings"]).iter().filter(|finding| finding["kind"] == "pin") {
            let is_lifted = !items(&pin["admin_statements"]).is_empty();
            assert_eq!(pin["risk"].is_string(), is_lifted);
            let last = items(&pin["admin_statements"]).last();
            assert!(last.is_none_or(|line| line.as_str().unwrap().starts_with("SAVE ")), "{pin}");
            assert!(!items(&pin["statements"]).is_empty(), "{pin}");
            let is_lifted = !pin["fix"].as_str().unwrap().contains("No setting or rule");
            assert!(!is_lifted || last.is_some(), "{pin}");
            *lifted.entry(pin["cause"].as_str().unwrap().to_owned()).or_default() |= is_lifted;
        }
    }
    assert_eq!(lifted.len(), 14, "{lifted:?}");
    lifted.retain(|_, is_lifted: &mut bool| *is_lifted);
    let causes = [
        "auto_increment",
        "autocommit_off",
        "multiplex_delay",
        "multiplexing_off",
        "untracked_set",
        "variable",
    ];
    assert_eq!(lifted.into_keys().collect::<Vec<_>>(), causes);
}

#[test]
fn the_periods_of_a_full_pool_have_all_waiting_and_the_true_hold() {
    let capture = Capture("exhausted-bursts");
    let report = capture.report_with_settings();
    let periods = items(&report.0["full_pools"]);
    let waiting: f64 = periods.iter().map(|period| number(&period["waiting_seconds"])).sum();
    assert_near(waiting, report.number("waiting_seconds"), 0.001);
    let long: Vec<_> =
        periods.iter().filter(|period| number(&period["waiting_seconds"]) > 10.0).collect();
    assert!(long.len() >= 2);
    for period in long {
        let window = [
            "--since",
            period["start"].as_str().unwrap(),
            "--until",
            period["end"].as_str().unwrap(),
        ];
        let inside = capture.report(&[&["--settings", &capture.settings()], &window[..]].concat());
        assert_eq!(period["holders"][0]["tag"], "checkout_completion");
        let holder = inside.row("checkout_completion");
        assert_near(
            number(&period["holders"][0]["seconds"]),
            number(&holder["hold_seconds"]),
            1e-4,
        );
        let waiter = &period["waiters"][0];
        let waiting = &inside.row(waiter["tag"].as_str().unwrap())["waiting_seconds"];
        assert_near(number(&waiter["seconds"]), number(waiting), 1e-4);
    }
}
