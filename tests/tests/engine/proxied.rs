//! The engine behind a real ProxySQL. Without `proxysql` on PATH, these tests say so and end.

use std::process::Command;

use holdtime_engine::inventory::*;
use holdtime_engine::tagging::Isolation;
use reqwest::Method;
use serde_json::Value;
use sqlx::Executor;

use crate::rig::*;

const LOGGING: &str = r#"eventslog_filename="queries.log" eventslog_format=2 eventslog_default_log=1
    auditlog_filename="audit.log" "#;

/// The sidecar's rows for all that has gone through the proxy, the longest holder first.
async fn report(proxy: &ProxySql) -> Vec<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_holdtime-under-test"));
    command.arg("report").arg(proxy.folder()).args(["--format", "json"]);
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    report["tags"].as_array().cloned().unwrap_or_default()
}

#[tokio::test]
async fn nothing_is_decided_on_a_reader_that_lags() {
    if !ProxySql::is_installed() {
        return;
    }
    let (writer, reader) = std::thread::scope(|scope| {
        let reader = scope.spawn(Mysqld::new);
        (Mysqld::new(), reader.join().unwrap())
    });
    let (db, on_reader) = (Database::on(&writer.url()).await, Database::on(&reader.url()).await);
    let source =
        format!("SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {}, SOURCE_USER = 'root'", writer.port);
    on_reader.run(&format!("CHANGE REPLICATION SOURCE TO {source}, SOURCE_SSL = 1")).await;
    on_reader.run("SET GLOBAL super_read_only = ON; START REPLICA").await;
    let granted = format!("mysql.db WHERE db = '{}'", db.name);
    eventually("the user arrives", async || on_reader.count(&granted).await == 1).await;
    // From here on it lags: it never gets a table.
    on_reader.run("STOP REPLICA").await;

    let split = Settings { reader_port: Some(reader.port), ..Settings::default() };
    let proxy = ProxySql::with(&db, &split).unwrap();
    for result in futures_util::future::join_all([(); 3].map(|()| migrate(&proxy.url))).await {
        result.unwrap();
    }
    let pool = app().connect(&proxy.url).await.unwrap();
    let stray = pool.execute("(SELECT * FROM reservation_stock)").await.unwrap_err();
    assert!(
        stray.to_string().contains("doesn't exist"),
        "the rule sends reads to the reader: {stray}"
    );
    crate::statements::do_everything(&proxy.url).await;
    let (status, text) = outcome(engine(&proxy.url, &["audit"])).await;
    assert!(status == 0 && text.contains("Stock rows: 2."), "{text}");

    let careless = Settings { user: "transaction_persistent=0", ..split };
    let proxy = ProxySql::with(&db, &careless).unwrap();
    for command in ["migrate", "serve", "audit"] {
        let (status, text) = outcome(engine(&proxy.url, &[command])).await;
        assert!(status == 2 && text.contains("transaction_persistent = 1"), "{text}");
    }
}

#[tokio::test]
async fn a_frozen_process_loses_its_locks_and_an_applications_transaction_does_not() {
    let shop = Shop::open().await;
    let Some(proxy) = ProxySql::before(&shop.db) else { return };
    shop.stock(1, 1, 1).await;
    let serve = async || {
        let options = [
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--timeout",
            "6s",
            "--no-replenisher",
            "--no-sweeper",
        ];
        Service::from(&mut engine(&proxy.url, &options)).await
    };
    let (frozen, survivor) = (serve().await, serve().await);
    // It may well get a backend connection that an engine has used.
    survivor.client.set(2, 1).await;
    let mut application = app().connect(&proxy.url).await.unwrap().begin().await.unwrap();

    let lock = shop.db.session("BEGIN; SELECT * FROM reservation_stock FOR UPDATE").await;
    let others = async {
        shop.db.until_blocked().await;
        frozen.signal("STOP");
        drop(lock);
        shop.hold("cart", 1, 1).await.unwrap();
    };
    tokio::select! {
        reply = frozen.client.reserve("never", 1, 1) => panic!("{reply:?}"),
        () = others => assert_eq!(shop.level(1).await, (1, 0)),
    }
    survivor.until_logged("ending the transaction of an engine process").await;
    application.execute("DO 0").await.unwrap();
    application.commit().await.unwrap();
}

#[tokio::test]
async fn a_write_that_fails_among_others_in_its_round_trip_undoes_them_all() {
    let shop = Shop::open().await;
    let proxy = ProxySql::before(&shop.db);
    let url = proxy.as_ref().map_or(&shop.db.url, |proxy| &proxy.url);
    let engine = Inventory::connect(url, manual()).await.unwrap();
    shop.stock(1, 1, 10).await;
    shop.replenish().await.unwrap();
    shop.db.run("ALTER TABLE reservation_records ADD CHECK (reservation_key <> 'poison')").await;
    shop.db.run("ALTER TABLE reservation_ledger ADD CHECK (request_key <> 'poison')").await;

    let cart = [line(1, 1, &[1])];
    let failed = engine.reserve(SHOP, "poison", &cart, HOUR).await;
    assert!(matches!(failed, Err(Error::Database(_))), "{failed:?}");
    engine.reserve(SHOP, "cart", &cart, HOUR).await.unwrap();
    let failed = engine.claim(SHOP, "cart", "poison", Claim::all()).await;
    assert!(matches!(failed, Err(Error::Database(_))), "{failed:?}");

    // The application commits in spite of the error.
    let pool = app().isolation(Isolation::ReadCommitted).connect(url).await.unwrap();
    let mut tx = pool.begin().await.unwrap();
    let failed = engine.claim_in(&mut tx, SHOP, "cart", "poison", Claim::all()).await;
    assert!(matches!(failed, Err(Error::Database(_))), "{failed:?}");
    tx.commit().await.unwrap();
    assert_eq!((shop.level(1).await, shop.pooled().await), ((10, 9), 9));

    engine.claim(SHOP, "cart", "payment", Claim::all()).await.unwrap();
    assert_eq!(shop.level(1).await, (9, 9));
    shop.assert_sound().await;
}

#[tokio::test]
async fn no_statement_of_the_engine_pins_its_connection() {
    let db = Database::migrated().await;
    let logging = Settings { variables: LOGGING, ..Settings::default() };
    let Some(proxy) = ProxySql::with(&db, &logging) else { return };
    crate::statements::do_everything(&proxy.url).await;
    let has_all = |rows: &[Value]| rows.iter().any(|row| row["tag"] == "inventory_audit");
    eventually("the log is written", async || has_all(&report(&proxy).await)).await;
    for row in report(&proxy).await {
        assert!(row["pinned_seconds"] == 0.0 && row["tag"] != "untagged", "{row:#}");
    }
}

#[tokio::test]
async fn the_sidecar_ranks_the_routes_of_the_axum_example() {
    let db = Database::empty().await;
    let logging = Settings { variables: LOGGING, ..Settings::default() };
    let proxy = ProxySql::with(&db, &logging);
    let url = proxy.as_ref().map_or(&db.url, |proxy| &proxy.url);
    let mut example = Command::new(env!("CARGO_BIN_EXE_axum-example"));
    let example = Service::from(example.args([url, "127.0.0.1:0"])).await;

    let log = GeneralLog::start(&db).await;
    assert_eq!(example.client.get("/products/7").await.text, "product 7");
    for _ in 0..3 {
        let checkout = example.client.request(Method::POST, "/checkout");
        assert_eq!(Reply::to(checkout).await.unwrap().status, 200);
    }
    let statements = log.statements().await;
    for expected in
        ["GET:/products/:id */ SELECT CONCAT('product ', 7)", "POST:/checkout */ COMMIT"]
    {
        assert!(statements.contains(&format!("/* conn_tag:{expected}")), "{statements:#?}");
    }

    let Some(proxy) = &proxy else { return };
    eventually("both routes are ranked", async || {
        let tags = Vec::from_iter(report(proxy).await.into_iter().map(|row| row["tag"].clone()));
        tags.starts_with(&["POST:/checkout".into(), "GET:/products/:id".into()])
    })
    .await;
}
