//! The pool and the transaction guard, as any application uses them.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::TryStreamExt;
use holdtime_engine::tagging::{Isolation, Placement, Pool, Tag};
use sqlx::{Executor, Row, SqlSafeStr, Statement};

use crate::rig::{Database, GeneralLog, Mysqld, app};

const PAY: Tag = Tag::from_static("pay");
const CART: Tag = Tag::from_static("cart");

pub async fn with_table(db: &Database, connections: u32) -> Pool {
    db.run("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(40)) CHARSET utf8mb4").await;
    app().max_connections(connections).connect(&db.url).await.unwrap()
}

#[tokio::test]
async fn every_statement_of_a_connection_carries_a_tag() {
    let db = Database::empty().await;
    let log = GeneralLog::start(&db).await;
    let options = app().max_connections(1).on_connect("SET sql_safe_updates = 1");
    let pool = options.connect_lazy(&db.url).unwrap();

    let mut tx = pool.tagged(PAY).begin_with(Isolation::Serializable).await.unwrap();
    sqlx::query("SELECT ?").bind(1).execute(&mut tx).await.unwrap();
    CART.scope(tx.execute("SELECT 2")).await.unwrap();
    tx.begin().await.unwrap().commit().await.unwrap();
    tx.begin().await.unwrap().rollback().await.unwrap();
    tx.commit().await.unwrap();
    CART.scope(async {
        pool.begin().await.unwrap().rollback().await.unwrap();
        drop(pool.tagged(PAY).begin().await.unwrap());
        pool.execute("SELECT 3").await.unwrap();
        let mut tx = PAY.scope(pool.begin()).await.unwrap();
        tx.execute("SELECT 'begun in an inner scope'").await.unwrap();
        tx.commit().await.unwrap();
    })
    .await;
    pool.execute("SELECT 4").await.unwrap();

    let expected = [
        ("app", "SET NAMES utf8mb4"),
        ("app", "SET time_zone = '+00:00'"),
        ("app", "SET sql_mode = CONCAT(@@sql_mode, ',PIPES_AS_CONCAT,NO_ENGINE_SUBSTITUTION')"),
        ("app", "SET autocommit = 1"),
        ("app", "SET sql_safe_updates = 1"),
        ("pay", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
        ("pay", "BEGIN"),
        ("pay", "SELECT 1"),
        ("cart", "SELECT 2"),
        ("pay", "SAVEPOINT holdtime_1"),
        ("pay", "RELEASE SAVEPOINT holdtime_1"),
        ("pay", "SAVEPOINT holdtime_1"),
        ("pay", "ROLLBACK TO SAVEPOINT holdtime_1"),
        ("pay", "COMMIT"),
        ("cart", "BEGIN"),
        ("cart", "ROLLBACK"),
        ("pay", "BEGIN"),
        ("pay", "ROLLBACK"),
        ("cart", "SELECT 3"),
        ("pay", "BEGIN"),
        ("pay", "SELECT 'begun in an inner scope'"),
        ("pay", "COMMIT"),
        ("app", "SELECT 4"),
    ];
    assert_eq!(
        log.statements().await,
        expected.map(|(tag, sql)| format!("/* conn_tag:{tag} */ {sql}"))
    );
}

#[tokio::test]
async fn a_trailing_tag_works_on_any_ending() {
    let db = Database::empty().await;
    let log = GeneralLog::start(&db).await;
    let pool = app().placement(Placement::Trailing).connect(&db.url).await.unwrap();
    let mut tx = pool.begin().await.unwrap();
    for sql in ["SELECT 7", "SELECT 7;", "SELECT 7 -- seven", "SELECT 7 # seven\n"] {
        assert_eq!(sqlx::query_scalar::<_, i64>(sql).fetch_one(&mut tx).await.unwrap(), 7);
    }
    tx.commit().await.unwrap();
    let statements = log.statements().await;
    assert_eq!(statements.last().unwrap(), "COMMIT /* conn_tag:app */");
    assert!(statements.iter().all(|sql| sql.ends_with("/* conn_tag:app */")), "{statements:#?}");
}

#[tokio::test]
async fn parameters_and_typed_rows_work_as_in_sqlx() {
    #[derive(Debug, PartialEq, sqlx::FromRow)]
    struct Named {
        id: i32,
        name: String,
    }
    let db = Database::empty().await;
    let pool = with_table(&db, 1).await;
    let name = "'; DROP TABLE t; -- é😀";

    let mut insert = sqlx::QueryBuilder::new("INSERT INTO t ");
    insert.push_values([1, 2, 3], |mut row, id| _ = row.push_bind(id).push_bind(name));
    assert_eq!(insert.build().execute(&pool).await.unwrap().rows_affected(), 3);

    let by_id = |id| sqlx::query_as::<_, Named>("SELECT * FROM t WHERE id = ?").bind(id);
    assert_eq!(by_id(2).fetch_one(&pool).await.unwrap(), Named { id: 2, name: name.into() });
    assert_eq!(by_id(9).fetch_optional(&pool).await.unwrap(), None);

    let mut tx = pool.begin().await.unwrap();
    let ids = sqlx::query_scalar::<_, i32>("SELECT id FROM t ORDER BY id").fetch(&mut tx);
    assert_eq!(ids.try_collect::<Vec<_>>().await.unwrap(), [1, 2, 3]);
    let prepared = tx.prepare("SELECT ? + 1".into_sql_str()).await.unwrap();
    assert_eq!(prepared.query().bind(1).fetch_one(&mut tx).await.unwrap().get::<i64, _>(0), 2);

    // An ordinary error leaves the transaction usable.
    let duplicate = tx.execute("INSERT INTO t VALUES (1, '')").await.unwrap_err();
    assert!(duplicate.as_database_error().unwrap().is_unique_violation());
    tx.execute("INSERT INTO t VALUES (4, '')").await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(db.count("t").await, 4);
}

#[tokio::test]
async fn a_dropped_savepoint_undoes_its_own_work_alone() {
    let db = Database::empty().await;
    let mut tx = with_table(&db, 1).await.begin().await.unwrap();
    tx.execute("INSERT INTO t (id) VALUES (1)").await.unwrap();
    let mut outer = tx.begin().await.unwrap();
    outer.execute("INSERT INTO t (id) VALUES (2)").await.unwrap();
    outer.begin().await.unwrap().execute("INSERT INTO t (id) VALUES (3)").await.unwrap();
    outer.commit().await.unwrap();
    tx.begin().await.unwrap().execute("INSERT INTO t (id) VALUES (4)").await.unwrap();
    tx.commit().await.unwrap();
    assert_eq!(db.column("SELECT id FROM t").await, ["1", "2"]);
}

#[tokio::test]
async fn isolation_changes_only_when_asked() {
    let db = Database::empty().await;
    let pool = with_table(&db, 1).await;
    let strict = app().isolation(Isolation::ReadCommitted).connect(&db.url).await.unwrap();
    let transactions = [
        (&pool, Some(Isolation::ReadCommitted), 1),
        (&pool, None, 0),
        (&strict, Some(Isolation::RepeatableRead), 0),
        (&strict, None, 1),
    ];
    for (id, (pool, isolation, new_rows_seen)) in transactions.into_iter().enumerate() {
        let mut tx = match isolation {
            Some(isolation) => pool.begin_with(isolation).await.unwrap(),
            None => pool.begin().await.unwrap(),
        };
        let before = tx.fetch_all("SELECT id FROM t").await.unwrap().len();
        db.run(&format!("INSERT INTO t (id) VALUES ({id})")).await;
        assert_eq!(tx.fetch_all("SELECT id FROM t").await.unwrap().len(), before + new_rows_seen);
    }
}

#[tokio::test]
async fn nothing_commits_after_a_deadlock() {
    let db = Database::empty().await;
    let pool = with_table(&db, 1).await;
    let mut victim = pool.begin().await.unwrap();
    victim.execute("INSERT INTO t (id) VALUES (1)").await.unwrap();
    // MySQL rolls back the transaction that has done less.
    let mut other = db.session("BEGIN; INSERT INTO t (id) VALUES (2), (3), (4), (5)").await;
    let close_the_circle = async {
        db.until_blocked().await;
        other.execute("SELECT * FROM t WHERE id = 1 FOR UPDATE; ROLLBACK").await.unwrap();
    };
    let (deadlock, ()) =
        tokio::join!(victim.execute("SELECT * FROM t WHERE id = 2 FOR UPDATE"), close_the_circle);
    assert!(deadlock.unwrap_err().to_string().contains("Deadlock"));

    let later = victim.execute("INSERT INTO t (id) VALUES (6)").await.unwrap_err();
    assert!(later.to_string().contains("cannot go on"), "{later}");
    assert!(victim.commit().await.is_err());
    assert!(pool.fetch_all("SELECT * FROM t").await.unwrap().is_empty());
}

#[tokio::test]
async fn the_pool_refuses_to_open_a_transaction_by_statement() {
    let db = Database::empty().await;
    let pool = app().connect(&db.url).await.unwrap();
    let error = pool.execute("START TRANSACTION").await.unwrap_err();
    assert!(error.to_string().contains("Pool::begin"), "{error}");
}

#[tokio::test]
async fn connecting_names_the_cause_of_a_failure() {
    let db = Database::empty().await;
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let with =
        |query: &str| format!("{}{}{query}", db.url, if db.url.contains('?') { '&' } else { '?' });
    for (url, cause) in [
        (db.url.replace("Secret", "Wrong"), "Access denied"),
        (db.url.replace("mysql:", "postgres:"), "mysql://"),
        (with("timezone=';DO%201"), "time zone"),
        (with("collation=klingon"), "Unknown collation"),
    ] {
        let error = app().connect(&url).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let url = format!("mysql://app@{}", silent.local_addr().unwrap());
    let error = app().acquire_timeout(Duration::from_millis(50)).connect(&url).await.unwrap_err();
    assert!(error.to_string().contains("no answer"), "{error}");

    let pool = app().connect(&with("timezone=%2B02:00")).await.unwrap();
    let zone: String = sqlx::query_scalar("SELECT @@time_zone").fetch_one(&pool).await.unwrap();
    assert_eq!(zone, "+02:00");
}

#[tokio::test]
async fn the_tag_shows_in_the_tracing_span() {
    #[derive(Clone, Default)]
    struct Sink(Arc<Mutex<Vec<u8>>>);
    impl Write for Sink {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    // The global subscriber, since with a local one tracing's cache depends on the other tests.
    // It keeps the events of this thread alone.
    let (sink, thread) = (Sink::default(), std::thread::current().id());
    let kept = sink.clone();
    let writer =
        move || if std::thread::current().id() == thread { kept.clone() } else { Sink::default() };
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .with_writer(writer)
        .with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE)
        .init();

    let db = Database::empty().await;
    let pool = app().connect(&db.url).await.unwrap();
    CART.scope(async {
        tracing::info!("inside");
        pool.tagged(PAY).execute("SELECT 1").await.unwrap();
    })
    .await;
    let log = String::from_utf8(sink.0.lock().unwrap().clone()).unwrap();
    assert!(log.contains(r#"scope{conn_tag="cart"}: engine::tagging: inside"#), "{log}");
    assert!(log.contains(r#"scope{conn_tag="cart"}:mysql{conn_tag="pay"}"#), "{log}");
}

#[tokio::test]
async fn a_busy_connection_is_not_pinged_after_each_use_and_still_serves_those_who_wait() {
    let db = Database::empty().await;
    let pool = app().max_connections(1).connect(&db.url).await.unwrap();
    let echo = async |n: i64| {
        sqlx::query_scalar::<_, i64>("SELECT ?").bind(n).fetch_one(&pool).await.unwrap()
    };
    for n in 0..100 {
        assert_eq!(echo(n).await, n);
    }
    let pings = format!(
        "SELECT count_star FROM performance_schema.events_statements_summary_by_user_by_event_name \
         WHERE user = '{}' AND event_name = 'statement/com/Ping'",
        db.name
    );
    assert!(db.number(&pings).await < 90);
    assert_eq!(futures_util::future::join_all((0..20).map(echo)).await, Vec::from_iter(0..20));
    pool.close().await;
    assert!(matches!(pool.begin().await, Err(sqlx::Error::PoolClosed)));
}

/// MySQL hangs up at COM_QUIT, now and then before the client has ended its TLS.
#[tokio::test]
async fn a_server_that_hangs_up_first_is_not_taken_to_be_down() {
    let mysqld = Mysqld::new();
    for _ in 0..500 {
        app().connect(&mysqld.socket_url()).await.unwrap().close().await;
    }
}
