//! Tagging in an application that already has a pool, and code that is written for sqlx's traits.

use holdtime_engine::tagging::{Pool, Tag};
use sqlx::mysql::{MySqlConnectOptions, MySqlPoolOptions};
use sqlx::{Acquire, Executor, MySql, MySqlPool};

use crate::rig::{Database, GeneralLog, app};
use crate::tagging::with_table;

const PAY: Tag = Tag::from_static("pay");

async fn session(from: impl Executor<'_, Database = MySql>) -> (String, String, String, String) {
    let select = "SELECT 'a' || 'b', @@sql_mode, @@time_zone, @@collation_connection";
    sqlx::query_as(select).fetch_one(from).await.unwrap()
}

/// As a library that knows nothing of tags would have it.
async fn insert(into: impl Acquire<'_, Database = MySql>, id: i32, commit: bool) {
    let mut connection = into.acquire().await.unwrap();
    let mut tx = connection.begin().await.unwrap();
    sqlx::query("INSERT INTO t (id) VALUES (?)").bind(id).execute(&mut *tx).await.unwrap();
    if commit {
        tx.commit().await.unwrap();
    }
}

#[tokio::test]
async fn a_session_is_what_sqlx_would_have_made_it() {
    let db = Database::empty().await;
    let plain = MySqlPool::connect(&db.url).await.unwrap();
    assert_eq!(session(&app().connect(&db.url).await.unwrap()).await, session(&plain).await);

    let options: MySqlConnectOptions = db.url.parse().unwrap();
    let options = options.timezone("+02:00".to_owned()).collation("utf8mb4_bin");
    let plain = MySqlPool::connect_with(options.clone()).await.unwrap();
    let expected = session(&plain).await;
    assert_eq!((&*expected.0, &*expected.2), ("ab", "+02:00"));
    assert_eq!(session(&app().connect_with(options).await.unwrap()).await, expected);
    assert_eq!(session(&Pool::wrap(plain, PAY)).await, expected);
}

#[tokio::test]
async fn a_wrapped_pool_shares_its_connections_and_sends_nothing_of_its_own() {
    let db = Database::empty().await;
    let plain = MySqlPoolOptions::new().max_connections(1).connect(&db.url).await.unwrap();
    let pool = Pool::wrap(plain.clone(), Tag::from_static("app"));
    let log = GeneralLog::start(&db).await;
    pool.execute("DO 1").await.unwrap();
    plain.execute("DO 2").await.unwrap();
    let mut connection = PAY.scope(pool.acquire()).await.unwrap();
    sqlx::raw_sql("DO 3").execute(&mut *connection).await.unwrap();
    drop(connection.begin().await.unwrap());
    let mut tx = connection.begin().await.unwrap();
    sqlx::raw_sql("DO 4").execute(&mut *tx).await.unwrap();
    drop(tx);
    drop(connection);
    PAY.scope(Acquire::begin(&pool)).await.unwrap().commit().await.unwrap();

    let pay = ["DO 3", "BEGIN", "ROLLBACK", "BEGIN", "DO 4", "ROLLBACK", "BEGIN"];
    let mut expected = vec!["/* conn_tag:app */ DO 1".to_owned(), "DO 2".to_owned()];
    expected.extend(pay.map(|sql| format!("/* conn_tag:pay */ {sql}")));
    expected.push("COMMIT".to_owned());
    assert_eq!(log.statements().await, expected);
}

#[tokio::test]
async fn code_that_takes_an_acquire_nests_in_a_tagged_transaction() {
    let db = Database::empty().await;
    let pool = with_table(&db, 1).await;
    let id = async || {
        sqlx::query_scalar::<_, u64>("SELECT CONNECTION_ID()").fetch_one(&pool).await.unwrap()
    };
    let first_id = id().await;
    insert(&pool, 1, true).await;
    insert(&mut *pool.acquire().await.unwrap(), 2, false).await;
    for (base, commit) in [(10, false), (20, true), (30, false)] {
        let mut tx = pool.begin().await.unwrap();
        insert(&mut tx, base + 1, true).await;
        insert(&mut *tx, base + 2, false).await;
        let mut savepoint = Acquire::begin(&mut tx).await.unwrap();
        insert(&mut savepoint, base + 3, true).await;
        savepoint.commit().await.unwrap();
        if commit {
            tx.commit().await.unwrap();
        }
    }
    // The connection is sound, and sqlx knows that it is in no transaction.
    insert(&pool, 40, true).await;
    assert_eq!(db.column("SELECT id FROM t").await, ["1", "21", "23", "40"]);
    assert_eq!(id().await, first_id);
}
