//! One test's own database and user.

use holdtime_engine::inventory::migrate;
use sqlx::mysql::{MySqlPoolOptions, MySqlRow};
use sqlx::{AssertSqlSafe, Connection, Executor, MySqlConnection, MySqlPool, Row};
use url::Url;

use super::{eventually, mysqld};

pub struct Database {
    /// Of the database and of its user.
    pub name: String,
    /// For that user.
    pub url: String,
    admin_url: String,
    admin: MySqlPool,
}

impl Database {
    pub async fn empty() -> Self {
        Self::on(&mysqld::shared_url()).await
    }

    pub async fn migrated() -> Self {
        let database = Self::empty().await;
        migrate(&database.url).await.unwrap();
        database
    }

    pub async fn on(server_url: &str) -> Self {
        let name = format!("holdtime_test_{:012x}", fastrand::u64(..1 << 48));
        let password = format!("Secret-{:x}", fastrand::u64(..));
        let mut root = MySqlConnection::connect(server_url).await.unwrap();
        let create = format!(
            "CREATE DATABASE {name}; CREATE USER {name} IDENTIFIED BY '{password}'; \
             GRANT ALL ON {name}.* TO {name}"
        );
        root.execute(AssertSqlSafe(create)).await.unwrap();
        root.close().await.unwrap();

        let mut url = Url::parse(server_url).unwrap();
        url.set_path(&name);
        let admin_url = url.to_string();
        let admin = MySqlPoolOptions::new().max_connections(4).connect_lazy(&admin_url).unwrap();
        url.set_username(&name).and(url.set_password(Some(&password))).unwrap();
        Self { name, url: url.into(), admin_url, admin }
    }

    /// Runs SQL as the administrator.
    pub async fn run(&self, sql: &str) {
        self.admin.execute(AssertSqlSafe(sql)).await.unwrap();
    }

    /// Every value as text, with NULL as nothing.
    pub async fn rows(&self, sql: &str) -> Vec<Vec<String>> {
        let text = |row: &MySqlRow, column| {
            let bytes: Option<&[u8]> = row.get_unchecked(column);
            String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
        };
        let rows = self.admin.fetch_all(AssertSqlSafe(sql)).await.unwrap();
        rows.iter().map(|row| (0..row.len()).map(|column| text(row, column)).collect()).collect()
    }

    pub async fn column(&self, sql: &str) -> Vec<String> {
        self.rows(sql).await.into_iter().map(|mut row| row.remove(0)).collect()
    }

    pub async fn number(&self, sql: &str) -> i64 {
        self.column(sql).await[0].parse().unwrap()
    }

    pub async fn count(&self, rows: &str) -> i64 {
        self.number(&format!("SELECT COUNT(*) FROM {rows}")).await
    }

    /// An administrator's session that has run `sql`, such as one that takes locks.
    pub async fn session(&self, sql: &str) -> MySqlConnection {
        let mut session = MySqlConnection::connect(&self.admin_url).await.unwrap();
        session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await.unwrap();
        session.execute(AssertSqlSafe(sql)).await.unwrap();
        session
    }

    /// Waits until some transaction waits for a row lock in this database.
    pub async fn until_blocked(&self) {
        let waiting = "performance_schema.data_locks \
            WHERE object_schema = DATABASE() AND lock_status = 'WAITING'";
        eventually("a transaction waits", async || self.count(waiting).await > 0).await;
    }

    /// Waits until one of the user's statements waits for a table.
    pub async fn until_table_blocked(&self) {
        let waiting = format!("{} AND state LIKE 'Waiting for table%'", self.sessions());
        eventually("a statement waits", async || self.count(&waiting).await > 0).await;
    }

    pub fn sessions(&self) -> String {
        format!("performance_schema.processlist WHERE user = '{}'", self.name)
    }

    /// Kills each of the user's connections that `chosen` picks, and gives their number.
    pub async fn kill(&self, mut chosen: impl FnMut() -> bool) -> usize {
        let mut killed = 0;
        for id in self.column(&format!("SELECT id FROM {}", self.sessions())).await {
            // It may have closed by now.
            if chosen() && self.admin.execute(AssertSqlSafe(format!("KILL {id}"))).await.is_ok() {
                killed += 1;
            }
        }
        killed
    }

    /// The audit leaves these out, since an earlier release does not keep them.
    pub async fn assert_running_totals(&self) {
        let sum = |column: &str, table: &str, filter: &str| {
            format!(
                "(SELECT COALESCE(SUM({column}), 0) FROM {table} AS t WHERE {filter} AND \
                 (t.shop_id, t.inventory_item_id, t.inventory_group_id) = \
                 (s.shop_id, s.inventory_item_id, s.inventory_group_id))"
            )
        };
        let wrong = format!(
            "SELECT * FROM reservation_stock AS s WHERE headroom + returned + {} <> balance + {} - {} - {}",
            sum("t.returned", "reservation_deltas", "TRUE"),
            sum("delta", "reservation_ledger", "NOT folded"),
            sum("1", "reservation_units", "TRUE"),
            sum("quantity", "reserved_quantities", "TRUE"),
        );
        assert_eq!(self.rows(&wrong).await, [[""; 0]; 0]);
    }

    /// How many rows have been read from the database's tables.
    pub async fn rows_read(&self) -> i64 {
        self.number(
            "SELECT SUM(count_fetch) FROM performance_schema.table_io_waits_summary_by_table \
             WHERE object_schema = DATABASE()",
        )
        .await
    }

    /// How often the user's statements failed with this error.
    pub async fn errors(&self, number: u16) -> i64 {
        self.number(&format!(
            "SELECT COALESCE(SUM(sum_error_raised), 0) \
             FROM performance_schema.events_errors_summary_by_user_by_error \
             WHERE user = '{}' AND error_number = {number}",
            self.name
        ))
        .await
    }
}

impl Drop for Database {
    /// A throwaway server needs no tidying, but a given one does.
    fn drop(&mut self) {
        if mysqld::given_url().is_none() {
            return;
        }
        let tidy = async {
            let mut root = MySqlConnection::connect(&self.admin_url).await?;
            let others = "SELECT id FROM performance_schema.processlist \
                WHERE db = DATABASE() AND id <> CONNECTION_ID()";
            for id in sqlx::query_scalar::<_, u64>(others).fetch_all(&mut root).await? {
                let _ = root.execute(AssertSqlSafe(format!("KILL {id}"))).await;
            }
            let name = &self.name;
            root.execute(AssertSqlSafe(format!("DROP USER {name}; DROP DATABASE {name}"))).await
        };
        std::thread::scope(|scope| {
            scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(tidy).is_ok());
        });
    }
}
