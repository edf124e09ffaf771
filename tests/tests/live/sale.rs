//! The engine behind the proxy, and `scripts/flash-sale`.

use std::process::Command;
use std::time::Duration;

use holdtime_engine::inventory::*;
use holdtime_engine::tagging::{Isolation, PoolOptions, Tag};
use serde_json::Value;
use tempfile::TempDir;

use crate::proxy::Proxy;
use crate::rig::sidecar::{PATIENCE, holdtime};

/// The proxy marks a connection that has had a savepoint, and its log would not show that pin.
pub async fn a_claim_in_the_callers_transaction_leaves_no_pin() {
    let proxy = Proxy::start(&[], "").await;
    let attached = async || {
        let flags = "SELECT status_flags FROM stats_mysql_processlist WHERE srv_host IS NOT NULL";
        proxy.admin(&[flags]).await
    };
    let (url, mut options) = (proxy.url(), Options::default());
    (options.replenisher, options.sweeper, options.timeout) = (false, false, PATIENCE);
    migrate(&url).await.unwrap();
    let inventory = Inventory::connect(&url, options).await.unwrap();
    let (shop, item, location) = (ShopId(1), ItemId(1), LocationId(1));
    inventory.change_stock(shop, "set", StockChange::set(item, location, 5)).await.unwrap();
    let cart = [Line::new(item, 1, [location])];
    inventory.reserve(shop, "cart", &cart, Duration::from_secs(3600)).await.unwrap();

    let pool = PoolOptions::new(Tag::from_static("app")).max_connections(1);
    let pool = pool.connect(&url).await.unwrap();
    for (reservation, commits) in [("cart", false), ("absent", true), ("cart", true)] {
        let mut tx = pool.begin_with(Isolation::ReadCommitted).await.unwrap();
        let claimed = inventory.claim_in(&mut tx, shop, reservation, "pay", Claim::all()).await;
        assert_eq!(claimed.is_ok(), reservation == "cart", "{claimed:?}");
        assert_eq!(attached().await, [0x800.to_string()]);
        if commits { tx.commit().await } else { tx.rollback().await }.unwrap();
        assert_eq!(attached().await, [""; 0], "{reservation}, {commits}");
    }
    assert_eq!(inventory.lookup(shop, "cart").await.unwrap().state, State::Claimed);
}

pub async fn the_script_tells_the_story() {
    let folder = TempDir::new().unwrap();
    let out = format!("{}/the logs", folder.path().display());
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/flash-sale"))
        .args(["--rate", "20", "--duration", "4s", "--pool-size", "3", "--out", &out])
        .env("HOLDTIME_BIN", env!("CARGO_BIN_EXE_holdtime-under-test"))
        .env("HOLDTIME_ENGINE_BIN", env!("CARGO_BIN_EXE_holdtime-engine-under-test"))
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    for (part, times) in [
        ("The stock matches", 2),
        ("The audit found no breach", 2),
        ("mysqld used ", 2),
        ("checkout_completion is the top holder", 1),
        ("$ holdtime diff wasteful clean", 1),
    ] {
        assert_eq!(text.matches(part).count(), times, "{part} in {text}");
    }

    let compared = text.split("WASTEFUL").nth(1).unwrap();
    let figures = |name: &str| {
        let line = compared.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.split_whitespace().collect::<Vec<_>>()
    };
    for (column, version) in ["wasteful", "clean"].into_iter().enumerate() {
        let summary = std::fs::read_to_string(format!("{out}/{version}.txt")).unwrap();
        for (name, before, after) in [
            ("bought per second", ": ", " a second"),
            ("mysqld, of one core", "used ", " of one core"),
            ("machine idle", "were ", " idle"),
        ] {
            let phrase = format!("{before}{}{after}", figures(name)[column]);
            assert!(summary.contains(&phrase), "{phrase} in {summary}");
        }

        let logs = format!("{out}/{version}");
        let report = holdtime(&["report", "--format", "json", &logs]).output().unwrap();
        let report: Value = serde_json::from_slice(&report.stdout).unwrap();
        assert!(report["reservations"]["transactions"].as_u64() > Some(0), "{report}");
        for row in report["tags"].as_array().unwrap() {
            assert!(row["tag"] != "untagged" && row["pinned_seconds"] == 0.0, "{row}");
        }
    }
}
