//! Budgets: `holdtime check`, and the same limits in `holdtime run`.

use crate::capture::{AUDIT, Capture, EVENTS, Scratch};
use crate::command::{assert_near, assert_refused, holdtime, items, number};
use crate::rig::sidecar::{Sidecar, documented_metrics};
use crate::scripted::{READ, Script, WRITE};

const SALE: Capture = Capture("flash-sale");

const BUDGET: &str = r#"
untagged-share = "5%"

[tags.checkout_completion]
p99-hold = "50ms"
mean-connections = 1
idle-share = "60%"

[tags."inventory_*"]
p99-hold = "50ms"
"#;

/// The exit status, and the reasons.
fn check(budget: &str, folder: &str) -> (i32, Vec<String>) {
    let scratch = Scratch::new();
    let output = holdtime(&["check", "--budget", &scratch.write("b.toml", budget), folder])
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let reasons = text.lines().filter_map(|line| line.strip_prefix("failed: "));
    (output.status.code().unwrap(), reasons.map(Into::into).collect())
}

#[test]
fn the_sale_breaches_its_budget_and_the_fix_keeps_it() {
    let (status, reasons) = check(BUDGET, &SALE.folder());
    assert_eq!((status, reasons.len()), (1, 3));
    assert_eq!(reasons[0], "checkout_completion: p99 hold is 213ms, and the budget is 50ms.");
    assert!(reasons[1].contains("2.12 connections") && reasons[2].contains("97%"), "{reasons:?}");
    assert_eq!(check(BUDGET, &Capture("flash-sale-fixed").folder()), (0, vec![]));

    let (_, reasons) = check("tags.checkout_completion.idle-share = '96.6%'", &SALE.folder());
    assert!(reasons[0].contains("for 96.65") && reasons[0].contains("hold time"), "{reasons:?}");
    let (status, reasons) = check("untagged_share = 0.05", &Capture("sysbench").folder());
    assert_eq!(
        (status, &*reasons[0]),
        (1, "100% of all hold time is untagged, and the budget is 5%.")
    );
}

#[test]
fn the_documented_budget_is_the_one_that_is_tested() {
    assert!(include_str!("../../../docs/budgets.md").contains(&format!("```toml{BUDGET}```")));
}

#[test]
fn the_most_specific_limit_counts_and_a_pin_is_idle() {
    let budget = "[tags.'*']\nidle-share = 0.5\n[tags.'p*']\nidle-share = 0.99\n[tags.checkout_completion]\nidle-share = 1";
    let (status, reasons) = check(budget, &SALE.folder());
    assert_eq!((status, reasons.len()), (1, 1), "{reasons:?}");
    assert!(reasons[0].starts_with("order_audit: idle in a transaction or pinned for >99%"));
}

#[test]
fn a_tag_that_never_ran_fails_unless_it_is_optional() {
    let budget = "[tags.chekout]\np99-hold = '1s'\n";
    let (status, reasons) = check(budget, &SALE.folder());
    assert!(status == 1 && reasons[0].starts_with("chekout: has no hold in the log"));
    assert_eq!(check(&format!("untagged-share = 1\n{budget}optional = true"), &SALE.folder()).0, 0);
}

#[test]
fn a_budget_that_could_never_fail_is_refused_and_so_is_a_log_that_cannot_tell() {
    let (scratch, folder) = (Scratch::new(), SALE.folder());
    for (budget, cause) in [
        ("", "no limits"),
        ("[tags.a]", "[tags.\"a\"]: it has no limits"),
        ("[tags.a]\np99 = '1s'", "found \"p99\""),
        ("[a]\np99-hold = '1s'", "[tags.checkout]"),
        ("[tags.a.b]\np99-hold = '1s'", "needs quotes"),
        ("[tags.a]\np99-hold = 50", "with its unit"),
        ("[tags.a]\nidle-share = 60", "expected a share"),
        ("[tags.a]\nmean-connections = nan", "number of connections"),
        ("[tags.a]\nidle-share = 0.1\nidle_share = 0.9", "twice"),
        ("[tags.a]\nuntagged-share = 0.1", "before any table"),
        ("\n[tags.a", "line 2"),
        ("[tags.a]\np99-hold\u{a0}= '1s'", "Line 2 has a no-break space"),
        ("[tags.a]\n\np99-hold = '50\u{a0}ms'", "Line 3 has a no-break space"),
    ] {
        assert_refused(
            &["check", "--budget", &scratch.write("b.toml", budget), &folder],
            &["b.toml", cause],
        );
    }
    let budget = scratch.write("b.toml", BUDGET);
    assert_refused(
        &["check", "--budget", &budget, &folder, "--since", "+1h"],
        &["nothing to check"],
    );
    assert_refused(&["check", "--budget", &budget, &folder, "--by", "user"], &["untagged-share"]);
    let whole = std::fs::read(format!("{folder}/{EVENTS}.zst")).unwrap();
    let cut = scratch.write("cut/queries.log.zst", &whole[..whole.len() / 2]);
    let lax = scratch.write("lax.toml", "untagged-share = 1");
    assert_refused(&["check", "--budget", &lax, &cut], &["cannot be read or decompressed further"]);
    let absent = scratch.write("absent.toml", "[tags.a]\nidle-share = 0\noptional = true");
    assert_refused(&["check", "--budget", &absent, &folder], &["no tag of the budget"]);
    let sampled =
        Scratch::with_logs(SALE.text(EVENTS).lines().step_by(7).collect::<Vec<_>>().join("\n"), "");
    assert_refused(&["check", "--budget", &budget, sampled.root()], &["sampled"]);
}

#[test]
fn no_budget_is_kept_on_evidence_that_could_hide_a_breach() {
    let scratch = Scratch::new();
    let lax = scratch.write("lax.toml", "untagged-share = 1");
    let refuses = |folder: &str, parts: &[&str]| {
        assert_refused(
            &["check", "--budget", &lax, folder],
            &[&["could hide a breach"], parts].concat(),
        );
    };
    for filler in [0, b'#'] {
        let mut events = SALE.bytes(EVENTS);
        let quarter = events.len() / 4;
        events[quarter..3 * quarter].fill(filler);
        let damaged = Scratch::with_logs(events, SALE.bytes(AUDIT));
        refuses(damaged.root(), &["Unreadable stretch", "MiB", "s of the log"]);
        let lost = &damaged.report(&[]).0;
        assert_eq!(lost["quality"]["verdict"], "unusable");
        let sum = |field: &str| items(&lost["faults"]).iter().map(|it| number(&it[field])).sum();
        assert_near(sum("bytes"), 2.0 * quarter as f64, 2_000.0);
        assert_near(sum("seconds"), 6.7, 0.1);
    }
    refuses(&Capture("reads-not-logged").folder(), &["sampled or filtered"]);
    refuses(&Capture("log-on-late").folder(), &["unseen"]);

    let mut abandoned = Script::default();
    abandoned.series(0, 1, 0, &["[a] BEGIN", WRITE]);
    (0..200).for_each(|second| _ = abandoned.run(second * 1000, 2, READ));
    let logs = abandoned.logs();
    refuses(&logs.path(EVENTS), &["1 hold fell silent"]);
    assert_eq!(check("untagged-share = 1", logs.root()).0, 0);
}

#[test]
fn a_log_that_is_still_being_written_can_be_checked() {
    let events = SALE.bytes(EVENTS);
    let logs = Scratch::with_logs([&events[..], &events[..100]].concat(), SALE.bytes(AUDIT));
    assert_eq!(check("untagged-share = 1", logs.root()), (0, vec![]));
}

#[test]
fn the_sidecar_exports_the_same_limits() {
    let scratch = Scratch::with_logs(SALE.bytes(EVENTS), SALE.bytes(AUDIT));
    let budget =
        scratch.write("budget.toml", format!("{BUDGET}[tags.quiet]\nmean-connections = 2"));
    let mut sidecar =
        Sidecar::start(&["--log", scratch.root(), "--from-start", "--budget", &budget]);
    let scrape =
        sidecar.until(|it| it.sum("hold_duration_seconds_count", "checkout_completion") == 494.0);
    assert!(scrape.names().is_superset(&documented_metrics("## Budgets")));
    let of = |name: &str, tag: &str, budget: &str| {
        scrape.0[&format!("holdtime_budget_{name}{{tag=\"{tag}\",budget=\"{budget}\"}}")]
    };
    let p99 = SALE.report(&[]).row("checkout_completion")["hold_p99_seconds"].as_f64().unwrap();
    assert_eq!(
        ["limit", "value", "breached"].map(|it| of(it, "checkout_completion", "p99_hold")),
        [0.05, p99, 1.0]
    );
    assert_near(of("value", "checkout_completion", "idle_share"), 0.9665, 0.001);
    for (tag, budget, breached) in [
        ("inventory_reserve", "p99_hold", 0.0),
        ("quiet", "present", 1.0),
        ("untagged", "untagged_share", 0.0),
    ] {
        assert_eq!(of("breached", tag, budget), breached);
    }
}
