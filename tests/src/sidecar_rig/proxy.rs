//! A throwaway ProxySQL in front of the tests' MySQL, and clients of it.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, MySqlConnection, Row};
use tempfile::TempDir;
use url::Url;

use super::sidecar::{PATIENCE, Sidecar};
use crate::engine_rig::mysqld;

pub const PASSWORD: &str = "Admin-secret-9";
pub const CLIENT_PASSWORD: &str = "Secret-1";
pub const POOL_SIZE: u32 = 8;
pub const LOGGING: &str =
    r#"eventslog_filename="queries.log" eventslog_format=2 eventslog_default_log=1"#;
pub const AUDITING: &str = r#"auditlog_filename="audit.log""#;

pub struct Proxy {
    folder: TempDir,
    child: Option<Child>,
    port: u16,
    pub admin_port: u16,
    pub postgres_port: u16,
    pub database: Database,
}

/// A database on the tests' MySQL, with a user of the same name.
#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub host: String,
    pub port: u16,
}

fn free_port() -> u16 {
    let free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).find(free).unwrap()
}

pub async fn run(connection: &mut MySqlConnection, sql: &str) {
    connection.execute(AssertSqlSafe(sql)).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
}

/// Returns once it is true.
pub async fn eventually(mut is_true: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !is_true().await {
        assert!(started.elapsed() < PATIENCE, "it never became true");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

impl Database {
    pub async fn create() -> Self {
        let url = Url::parse(&mysqld::shared_url()).unwrap();
        let name = format!("holdtime_live_{:x}", fastrand::u32(..));
        let database = Self {
            name: name.clone(),
            host: url.host_str().unwrap().into(),
            port: url.port().unwrap_or(3306),
        };
        let create = format!(
            "SET GLOBAL innodb_lock_wait_timeout = 600; CREATE DATABASE {name}; \
             CREATE USER {name} IDENTIFIED BY '{CLIENT_PASSWORD}'; GRANT ALL ON {name}.* TO {name}; \
             CREATE TABLE {name}.carts (id INT PRIMARY KEY, total INT); \
             CREATE TABLE {name}.orders (id INT AUTO_INCREMENT PRIMARY KEY, total INT)"
        );
        database.as_root(&create).await;
        database
    }

    /// Gives how many rows the statements have.
    pub async fn as_root(&self, statements: &str) -> usize {
        let mut root = MySqlConnection::connect(&mysqld::shared_url()).await.unwrap();
        root.fetch_all(AssertSqlSafe(statements)).await.unwrap().len()
    }

    /// A new account, with the privileges that the manual gives for `--backend-user`.
    pub async fn watcher(&self) -> String {
        let name = format!("{}_w", self.name);
        let create = format!(
            "CREATE USER {name} IDENTIFIED BY '{CLIENT_PASSWORD}'; GRANT PROCESS ON *.* TO {name}; \
             GRANT SELECT ON performance_schema.* TO {name}"
        );
        self.as_root(&create).await;
        name
    }

    pub async fn until_a_metadata_lock_is_awaited(&self) {
        let select = format!(
            "SELECT 1 FROM performance_schema.metadata_locks WHERE LOCK_STATUS = 'PENDING' AND OBJECT_SCHEMA = '{}'",
            self.name
        );
        eventually(async || self.as_root(&select).await > 0).await;
    }

    /// With no SET at login, which would show in the figures.
    pub fn options(&self) -> MySqlConnectOptions {
        let options = MySqlConnectOptions::new().host(&self.host).port(self.port);
        let options = options
            .set_names(false)
            .timezone(None)
            .pipes_as_concat(false)
            .no_engine_substitution(false);
        options.username(&self.name).password(CLIENT_PASSWORD).database(&self.name)
    }
}

impl Proxy {
    /// `variables` go into `mysql_variables`, and `tables` beside it.
    pub async fn start(variables: &[&str], tables: &str) -> Self {
        Self::before(Database::create().await, variables, tables).await
    }

    /// Another proxy in front of the same database.
    pub async fn beside(&self) -> Self {
        Self::before(self.database.clone(), &[], "").await
    }

    async fn before(database: Database, variables: &[&str], tables: &str) -> Self {
        let (folder, [port, admin_port, postgres_port]) =
            (TempDir::new().unwrap(), [(); 3].map(|()| free_port()));
        let Database { name: user, host, port: server_port } = &database;
        let server = format!(r#"address="{host}" port={server_port} max_connections={POOL_SIZE}"#);
        let cnf = format!(
            r#"datadir="{}"
            admin_variables = {{ admin_credentials="admin:{PASSWORD}" stats_credentials="stats:{PASSWORD}"
                mysql_ifaces="127.0.0.1:{admin_port}" pgsql_ifaces="127.0.0.1:{}" }}
            pgsql_variables = {{ interfaces="127.0.0.1:{postgres_port}" threads=1 monitor_enabled=false }}
            mysql_variables = {{ interfaces="127.0.0.1:{port}" threads=2 monitor_enabled=false {} }}
            mysql_servers = ({{ {server} hostgroup=0 }}, {{ {server} hostgroup=1 }})
            mysql_users = ({{ username="{user}" password="{CLIENT_PASSWORD}" }})
            {tables}"#,
            folder.path().display(),
            free_port(),
            variables.join(" "),
        );
        fs::write(folder.path().join("proxysql.cnf"), cnf).unwrap();
        let mut proxy = Self { folder, child: None, port, admin_port, postgres_port, database };
        proxy.restart().await;
        proxy
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder.path().display())
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and(child.wait()).unwrap();
        }
    }

    pub async fn restart(&mut self) {
        self.kill();
        let log = File::create(self.path("stderr")).unwrap();
        let mut command = Command::new("proxysql");
        command.args([
            "--foreground",
            "--no-version-check",
            "--config",
            &self.path("proxysql.cnf"),
        ]);
        self.child = Some(command.stdout(Stdio::null()).stderr(log).spawn().unwrap());
        let started = Instant::now();
        while self.options().connect().await.is_err()
            || self.admin_options().connect().await.is_err()
        {
            assert!(
                started.elapsed() < PATIENCE,
                "{}",
                fs::read_to_string(self.path("stderr")).unwrap()
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    fn options(&self) -> MySqlConnectOptions {
        self.database.options().host("127.0.0.1").port(self.port).ssl_mode(MySqlSslMode::Disabled)
    }

    pub fn url(&self) -> String {
        format!(
            "mysql://{0}:{CLIENT_PASSWORD}@127.0.0.1:{1}/{0}?ssl-mode=disabled",
            self.database.name, self.port
        )
    }

    /// Of its admin interface.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.admin_port)
    }

    pub fn admin_options(&self) -> MySqlConnectOptions {
        self.options().port(self.admin_port).username("admin").password(PASSWORD).database("main")
    }

    /// Returns once the admin interface gives this one value.
    pub async fn until(&self, select: &str, value: &str) {
        eventually(async || self.admin(&[select]).await == [value]).await;
    }

    /// A session that has sent these statements.
    pub async fn client(&self, statements: &[&str]) -> MySqlConnection {
        let mut connection = self.options().connect().await.unwrap();
        for statement in statements {
            run(&mut connection, statement).await;
        }
        connection
    }

    /// Gives the first column of the last statement's rows.
    pub async fn admin(&self, statements: &[&str]) -> Vec<String> {
        let (mut connection, mut rows) =
            (self.admin_options().connect().await.unwrap(), Vec::new());
        for statement in statements {
            rows = connection
                .fetch_all(AssertSqlSafe(*statement))
                .await
                .unwrap_or_else(|e| panic!("{statement}: {e}"));
        }
        rows.iter().map(|row| row.get_unchecked(0)).collect()
    }

    /// The options that point a command at its logs and its admin interface.
    pub fn options_for(&self, account: &str) -> Vec<String> {
        fs::write(self.path("password"), format!("{PASSWORD}\n")).unwrap();
        [
            "--log",
            &self.path(""),
            "--admin",
            &self.address(),
            "--admin-user",
            account,
            "--admin-password-file",
            &self.path("password"),
        ]
        .map(String::from)
        .into()
    }

    pub fn sidecar(&self, account: &str, more: &[&str]) -> Sidecar {
        let mut command = Sidecar::command(&[&["--admin-interval", "200ms"], more].concat());
        Sidecar::spawn(command.args(self.options_for(account)))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.kill();
    }
}
