//! How the report and `explain` tell of lock chains, unseen time and assumptions.

use serde_json::Value;

use crate::capture::{AUDIT, Capture, EVENTS, Scratch};
use crate::command::{assert_near, items, json, number, printed};

const PILE_UPS: [(&str, &str, &str, &str); 2] = [
    ("row-lock", "admin_price_import", "add_to_cart", "row"),
    ("metadata-lock", "analyst_report", "browse", "metadata"),
];

#[test]
fn a_pile_up_opens_the_report_and_is_its_first_finding() {
    for (name, root, victim, lock) in PILE_UPS {
        for report in [Capture(name).report(&[]), Capture(name).report_with_settings()] {
            let summary = report.0["summary"].as_str().unwrap();
            assert!(summary.starts_with(&format!("{root} held a lock for ")), "{summary}");
            assert!(
                summary.ends_with(&format!(
                    "{victim} filled the pool behind it (inferred from the log)."
                )),
                "{summary}"
            );
            let (finding, chain) = (&report.0["findings"][0], &report.0["lock_chains"][0]);
            assert_eq!(
                [&finding["kind"], &finding["tag"], &chain["lock"]],
                ["lock_chain", root, lock]
            );
            assert_eq!(
                (&finding["chain"], chain["through"].is_object()),
                (chain, lock == "metadata")
            );
            assert_eq!(chain["kill"], format!("KILL CONNECTION {};", chain["root"]["session"]));
            let blocked = number(&report.row(victim)["blocked_seconds"]);
            assert_near(number(&report.row(root)["blocking_seconds"]), blocked, 0.2 * blocked);
            assert_eq!(
                [&report.0["findings"][1]["tag"], &report.0["findings"][1]["kind"]],
                [root, "outside_work"]
            );
            let is_against_victim =
                |it: &&Value| it["tag"] == victim && it["kind"] == "slow_statement";
            assert_eq!(items(&report.0["findings"]).iter().find(is_against_victim), None);
        }
    }
}

#[test]
fn explain_has_the_chain_and_its_kill_for_both_sides() {
    for (name, root, victim, _) in PILE_UPS {
        let folder = Capture(name).folder();
        for tag in [root, victim] {
            let explanation = json(&["explain", tag, &folder]);
            assert_eq!(explanation["lock_chains"][0]["root"]["tag"], root);
            assert_eq!(explanation["findings"][0]["kind"], "lock_chain");
            let text = printed(&["explain", tag, &folder]);
            assert!(text.starts_with(&format!("{root} held a lock")), "{text}");
            assert!(text.contains("KILL CONNECTION") && !text.contains("add an index"), "{text}");
        }
    }
}

#[test]
fn a_pool_that_is_full_without_locks_has_no_chain_in_its_findings() {
    for name in ["large-pool", "exhausted"] {
        let report = Capture(name).report_with_settings().0;
        assert_eq!(report["findings"][0]["kind"], "outside_work", "{name}");
    }
}

#[test]
fn unseen_time_is_told_as_that_and_has_no_finding() {
    let report = Capture("log-on-late").report_with_settings();
    assert_eq!(report.top(), "unseen");
    assert!(
        report.0["summary"].as_str().unwrap().starts_with("Something that the log does not show")
    );
    let blamed: Vec<_> = items(&report.0["findings"]).iter().map(|it| &it["tag"]).collect();
    assert!(blamed.iter().all(|tag| *tag != "unseen" && *tag != "browse"), "{blamed:?}");
}

#[test]
fn a_hostgroup_with_no_server_is_not_a_full_pool() {
    let report = Capture("empty-hostgroup").report(&[]).0;
    assert!(report["summary"].as_str().unwrap().contains("seems to have no server"), "{report:#}");
    assert!(items(&report["full_pools"]).is_empty());
}

#[test]
fn what_a_figure_assumes_or_cannot_see_stands_under_the_ranking() {
    let under_ranking = |args: &[&str]| {
        let text = printed(&[&["report"], args].concat());
        let ranking = text.split("Connections held").nth(1).unwrap().split("\n\n").next().unwrap();
        ranking.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let sale = Capture("flash-sale");
    let assumed = "* Assumes that mysql-auto_increment_delay_multiplex has its default";
    assert!(under_ranking(&[&sale.folder()]).contains(assumed));
    assert!(!under_ranking(&[&sale.folder(), "--settings", &sale.settings()]).contains("default"));
    for (name, note) in [
        ("multiplexing-off-no-settings", "with multiplexing on"),
        ("error-pin-binary", "lacks the pins that errors cause"),
        ("reset-connection", "do not reset their connections"),
        ("tag-controller-and-action", "comments' controller#action"),
    ] {
        // Without the settings that lie beside some of them.
        let audit = if name.starts_with("tag-") { Vec::new() } else { Capture(name).bytes(AUDIT) };
        let logs = Scratch::with_logs(Capture(name).bytes(EVENTS), audit);
        let text = under_ranking(&[logs.root()]);
        assert!(text.contains(note), "{name}: {text}");
    }
}
