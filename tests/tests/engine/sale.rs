//! `holdtime-engine sale`.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Child, Command};
use std::time::Duration;

use holdtime_engine::inventory::*;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::rig::*;

/// Patience for a busy machine. A test's own options replace these.
const USUAL: &str = "--timeout 2min --hold 1h --payment 2ms --duration 1s --format json";
const CLAIMED: &str =
    "SELECT COALESCE(-SUM(delta), 0) FROM reservation_ledger WHERE reason = 'claim'";
const ORDERED: &str = "SELECT COALESCE(SUM(units), 0) FROM holdtime_sale_orders WHERE paid";

/// A running sale. Dropping it sends SIGKILL.
struct Sale {
    process: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn command(url: &str, options: &str) -> Command {
    let (usual, own): (Vec<_>, Vec<_>) =
        (USUAL.split(' ').collect(), options.split_whitespace().collect());
    let mut command = engine(url, &["sale"]);
    command.args(usual.chunks(2).filter(|pair| !own.contains(&pair[0])).flatten()).args(own);
    command
}

impl Sale {
    fn start(url: &str, options: &str) -> Self {
        Self::of(&mut command(url, options))
    }

    fn of(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { process: command.spawn().unwrap(), stdout, stderr }
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    async fn until_said(&self, text: &str) {
        eventually(text, async || {
            assert!(!self.log().contains("error: "), "{}", self.log());
            self.log().contains(text)
        })
        .await;
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    fn interrupt(&mut self) -> &mut Self {
        self.signal(Signal::INT);
        self
    }

    /// Its standard output, once it has exited with `status`.
    async fn ends_with(&mut self, status: i32) -> String {
        eventually("the sale ends", async || self.process.try_wait().unwrap().is_some()).await;
        let text = fs::read_to_string(&self.stdout).unwrap();
        assert_eq!(self.process.wait().unwrap().code(), Some(status), "{text}{}", self.log());
        text
    }

    /// Checks that each buyer is counted once.
    async fn summary(&mut self) -> Value {
        let summary: Value = serde_json::from_str(&self.ends_with(0).await).unwrap();
        let ends = "bought declined walked_away sold_out expired failed shed unfinished";
        let ended: i64 = ends.split(' ').map(|end| buyers(&summary, end)).sum();
        assert_eq!(ended, buyers(&summary, "offered"), "{summary:#}");
        summary
    }

    async fn is_refused(&mut self, cause: &str) {
        assert_eq!(self.ends_with(2).await, "");
        let log = self.log();
        assert!(log.contains(cause) && !log.contains("Secret"), "{cause} in {log}");
    }
}

impl Drop for Sale {
    fn drop(&mut self) {
        let _ = self.process.kill().and(self.process.wait());
    }
}

fn buyers(summary: &Value, outcome: &str) -> i64 {
    summary["buyers"][outcome].as_i64().unwrap()
}

fn units(summary: &Value, field: &str) -> i64 {
    summary["items"].as_array().unwrap().iter().map(|item| item[field].as_i64().unwrap()).sum()
}

async fn reservations(db: &Database, state: &str) -> i64 {
    db.count(&format!("reservation_records WHERE state LIKE '{state}'")).await
}

#[tokio::test]
async fn it_sells_out_and_its_figures_are_the_databases() {
    let db = Database::migrated().await;
    let options = "--neighbours none --rate 200 --stock 90 --shop 7 --workers";
    let summary = Sale::start(&db.url, options).summary().await;
    for (outcome, state) in
        [("bought", "claimed"), ("declined", "released"), ("walked_away", "revoked")]
    {
        assert!(buyers(&summary, outcome) > 0, "{summary:#}");
        assert_eq!(buyers(&summary, outcome), reservations(&db, state).await, "{outcome}");
    }
    assert!(buyers(&summary, "sold_out") > 0 && buyers(&summary, "failed") == 0, "{summary:#}");
    let claimed = db.number(CLAIMED).await;
    assert_eq!([units(&summary, "bought"), units(&summary, "left")], [claimed, 90 - claimed]);
    assert_eq!(summary["audit"]["reservations"], reservations(&db, "%").await);
    assert_eq!(db.column("SELECT DISTINCT shop_id FROM reservation_stock").await, ["7"]);
    // It took back what was left, and made no table.
    assert_eq!(db.count("reservation_units").await, 0);
    assert_eq!(db.column("SHOW TABLES LIKE 'holdtime%'").await, [""; 0]);
}

#[tokio::test]
async fn the_clean_neighbours_do_the_same_work_with_fewer_statements_and_all_are_tagged() {
    let db = Database::migrated().await;
    let mut runs = Vec::new();
    for options in ["--neighbours wasteful", "--neighbours clean", "--neighbours clean --seed 2"] {
        let log = GeneralLog::start(&db).await;
        let summary = Sale::start(&db.url, options).summary().await;
        let statements = log.statements().await;
        assert_eq!(statements.iter().find(|sql| !sql.starts_with("/* conn_tag:")), None);
        let cost = ["cart_update", "promotion_calc"]
            .map(|tag| statements.iter().filter(|sql| sql.contains(tag)).count());
        assert!(statements.iter().any(|sql| sql.contains("checkout_completion */ BEGIN")));

        let of_run = format!("WHERE run = {} ORDER BY 1", summary["run"]);
        let orders =
            format!("SELECT buyer, units, total_cents, paid FROM holdtime_sale_orders {of_run}");
        let carts = format!("SELECT shopper, total_cents FROM holdtime_sale_carts {of_run}");
        let (orders, carts) = (db.rows(&orders).await, db.rows(&carts).await);
        assert_eq!(orders.len() as i64, buyers(&summary, "bought"));
        assert!(orders.len() > 10 && carts.len() > 10 && summary["quoted_cents"] != 0);
        runs.push((json!([orders, carts, summary["quoted_cents"]]), cost));
    }
    let [(wasteful, before), (clean, after), (reseeded, _)] = &runs[..] else { panic!() };
    assert_eq!(wasteful, clean);
    assert_ne!(clean, reseeded);
    assert!(
        (0..2).all(|tag| 0 < after[tag] && 2 * after[tag] < before[tag]),
        "{before:?} {after:?}"
    );
    assert_eq!(db.number(ORDERED).await, db.number(CLAIMED).await);
}

#[tokio::test]
async fn it_changes_no_row_of_a_shop_that_it_shares() {
    // Work for a sweeper and a replenisher: an overdue hold, a claim to fold, and a low pool.
    let shop = Shop::with(|options| options.pool_cap = 10).await;
    shop.stock(1, 1, 5000).await;
    shop.hold("kept", 1, 2).await.unwrap();
    shop.hold("paid", 1, 3).await.unwrap();
    shop.claim(SHOP, "paid", "paid", Claim::all()).await.unwrap();
    shop.lapse("overdue", &[line(1, 1, &[1])]).await;
    let rows = async || {
        let mut rows = BTreeSet::new();
        for table in shop.db.column("SHOW TABLES LIKE 'reserv%'").await {
            rows.extend(shop.db.rows(&format!("SELECT '{table}', t.* FROM {table} t")).await);
        }
        rows
    };
    let before = rows().await;
    let summary = Sale::start(&shop.db.url, "--shop 1 --stock 30 --items 100").summary().await;
    assert!(buyers(&summary, "bought") > 0);
    assert_eq!(before.difference(&rows().await).next(), None);

    let pooled = "reservation_units WHERE inventory_item_id = 1";
    assert!(shop.db.count(pooled).await <= 10);
    let mut sale = Sale::start(&shop.db.url, "--workers --duration 1h");
    eventually("the workers refill it", async || shop.db.count(pooled).await > 10).await;
    sale.until_said("is open").await;
    sale.interrupt().summary().await;
    assert_eq!(shop.level(1).await, (4997, 4995));
}

#[tokio::test]
async fn it_buys_from_a_service() {
    let (db, other) = (Database::migrated().await, Database::migrated().await);
    let service = Service::start(&db, &["--timeout", "2min"]).await;
    let through = |url: &str, options: &str| {
        let mut command = command(url, &format!("--engine-url {}/ {options}", service.client.base));
        Sale::of(command.env("HOLDTIME_ENGINE_TOKEN", &db.name))
    };
    let mut bought = 0;
    for (url, options) in [
        ("", "--neighbours none --stock 20"),
        (&db.url, "--neighbours clean"),
        (&other.url, "--neighbours wasteful"),
    ] {
        let summary = through(url, options).summary().await;
        assert!(buyers(&summary, "bought") > 0 && buyers(&summary, "failed") == 0, "{summary:#}");
        assert_eq!(buyers(&summary, "sold_out") > 0, url.is_empty());
        // An audit of another database would say nothing.
        assert_eq!(summary["audit"].is_object(), url == db.url);
        assert_eq!(summary["warnings"].to_string().contains("no audit"), url != db.url);
        bought += buyers(&summary, "bought");
    }
    let claims = r#"requests_total{operation="claim",outcome="ok"}"#;
    assert_eq!(service.client.metric(claims).await, bought as f64);

    let options = format!("--neighbours none --engine-url {}", service.client.base);
    Sale::start("", &options).is_refused("check HOLDTIME_ENGINE_TOKEN").await;
    let base = service.client.base.clone();
    drop(service);
    Sale::start("", &options).is_refused(&format!("{base}: Connection refused")).await;
}

#[tokio::test]
async fn a_payment_that_outlasts_its_hold_still_buys() {
    let db = Database::migrated().await;
    for version in ["wasteful", "clean"] {
        let options = format!("--neighbours {version} --hold 1ms --payment 40ms --rate 20");
        let summary = Sale::start(&db.url, &options).summary().await;
        assert!(buyers(&summary, "bought") > 0, "{summary:#}");
        assert_eq!([buyers(&summary, "expired"), buyers(&summary, "failed")], [0, 0]);
    }
    assert_eq!(db.number(ORDERED).await, db.number(CLAIMED).await);
}

#[tokio::test]
async fn orders_and_claims_agree_when_commits_go_unanswered() {
    let db = Database::migrated().await;
    let relay = Relay::to(&db.url).await;
    let mut sale = Sale::start(&relay.url, "--neighbours clean --rate 20 --duration 1h");
    sale.until_said("is open").await;
    for cut in [Cut::Answer, Cut::Request].repeat(15) {
        relay.cut_next_commit(cut);
        eventually("a commit is cut", async || relay.has_cut()).await;
    }
    eventually("some buy", async || reservations(&db, "claimed").await > 20).await;
    let summary = sale.interrupt().summary().await;
    let (claimed, bought) = (db.number(CLAIMED).await, units(&summary, "bought"));
    assert_eq!(db.number(ORDERED).await, claimed);
    assert!((bought..=bought + units(&summary, "in_doubt")).contains(&claimed), "{summary:#}");
}

#[tokio::test]
async fn buyers_who_were_due_in_a_stall_still_come_and_their_wait_counts() {
    let db = Database::migrated().await;
    let mut sale = Sale::start(&db.url, "--neighbours none --duration 1h");
    sale.until_said("is open").await;
    eventually("some reserve", async || reservations(&db, "%").await > 0).await;
    sale.signal(Signal::STOP);
    tokio::time::sleep(Duration::from_secs(2)).await;
    let before = reservations(&db, "%").await;
    sale.signal(Signal::CONT);
    eventually("they catch up", async || reservations(&db, "%").await > before + 100).await;
    let summary = sale.interrupt().summary().await;
    assert!(summary["steps"][0]["latency_seconds"]["max"].as_f64() > Some(1.0), "{summary:#}");
    assert!(summary["warnings"].to_string().contains("could not keep up"), "{summary:#}");
}

#[tokio::test]
async fn arrivals_beyond_the_limit_are_shed_and_an_interrupted_sale_is_summed_up() {
    let db = Database::migrated().await;
    let options =
        "--neighbours none --duration 1h --payment 60s --max-in-flight 5 --progress 100ms";
    let mut sale = Sale::start(&db.url, options);
    sale.until_said(" 5 in flight, ").await;
    let summary = sale.interrupt().summary().await;
    assert!(buyers(&summary, "shed") > 0 && buyers(&summary, "unfinished") > 0, "{summary:#}");
    assert_eq!(summary["interrupted"], true);
    assert!(summary["warnings"].to_string().contains("shed at --max-in-flight 5"));
}

#[tokio::test]
async fn wrong_books_fail_the_sale_and_are_left_as_they_are() {
    let shop = Shop::open().await;
    let options = "--neighbours none --shop 1 --items 1 --format text";
    let mut sale = Sale::start(&shop.db.url, &format!("{options} --duration 1h"));
    sale.until_said("is open").await;
    let item = shop.db.number("SELECT inventory_item_id FROM reservation_stock").await as u64;
    let theft = StockChange::adjust(ItemId(item), LocationId(1), -100_000);
    shop.change_stock(SHOP, "theft", theft).await.unwrap();
    let text = sale.interrupt().ends_with(1).await;
    assert!(text.contains(&format!("item {item} DOES NOT MATCH")), "{text}");
    assert!(text.contains("no breach") && shop.level(item).await.0 > 0, "{text}");

    shop.db.run("UPDATE reservation_stock SET balance = balance + 1").await;
    let text = Sale::start(&shop.db.url, options).ends_with(1).await;
    assert!(text.contains("The stock matches") && text.contains(": ledger: "), "{text}");
}

#[tokio::test]
async fn a_sale_that_cannot_be_checked_is_summed_up_and_fails() {
    let db = Database::migrated().await;
    let service = Service::start(&db, &["--timeout", "2min"]).await;
    let options = format!("--neighbours none --duration 1h --engine-url {}", service.client.base);
    let mut sale = Sale::of(command("", &options).env("HOLDTIME_ENGINE_TOKEN", &db.name));
    sale.until_said("is open").await;
    drop(service);
    sale.until_said(" failed").await;
    let summary: Value = serde_json::from_str(&sale.interrupt().ends_with(2).await).unwrap();
    assert!(buyers(&summary, "failed") > 0 && summary["items"].is_null(), "{summary:#}");
    assert!(sale.log().contains("the books could not be checked"), "{}", sale.log());
}

#[tokio::test]
async fn bad_input_is_named() {
    let db = Database::empty().await;
    let wrong_password = db.url.replace("Secret-", "Secret-0");
    for (url, options, cause) in [
        ("", "", "set --database-url"),
        ("", "--engine-url http://127.0.0.1:9", "set --database-url"),
        ("postgres://a:Secret@", "", "bad database URL"),
        (&db.url, "", "run `holdtime-engine migrate`"),
        (&wrong_password, "", "Access denied"),
        ("", "--rate 0", "from 0.01 to 100000"),
        ("", "--rate NaN", "from 0.01 to 100000"),
        ("", "--duration 10", "unit"),
        ("", "--hold 8d", "from 1ms to 7d"),
        ("", "--stock 0", "--stock"),
        ("", "--neighbours noisy", "wasteful, clean, none"),
        ("", "--engine-url localhost", "plain HTTP"),
        ("", "--engine-url http://a:Secret@127.0.0.1:9", "put the token in"),
        ("", "--engine-url http://127.0.0.1:9 --workers", "cannot be used with"),
    ] {
        Sale::start(url, options).is_refused(cause).await;
    }
    assert_eq!(db.column("SHOW TABLES").await, [""; 0]);
}

#[tokio::test]
async fn the_script_says_what_it_lacks() {
    let path = TempDir::new().unwrap();
    let link = r#"ln -s "$(command -v bash)" "$(command -v dirname)" "$(command -v ls)" ."#;
    assert!(Command::new("sh").args(["-c", link]).current_dir(&path).status().unwrap().success());
    for (arguments, cause) in [
        (&[][..], "proxysql is not on PATH. Install a package"),
        (&["--rate", "fast"], "--rate must be a whole number"),
        (&["--duration"], "--duration needs a value"),
        (&["--pool=3"], "there is no option --pool"),
        (&["--out", "."], "not an empty folder"),
    ] {
        let mut script =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/flash-sale"));
        let script = script.args(arguments).env("PATH", path.path()).current_dir(&path);
        Sale::of(script).is_refused(cause).await;
    }
}
