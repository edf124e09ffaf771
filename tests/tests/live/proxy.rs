//! A throwaway ProxySQL in front of the tests' MySQL, and clients of it.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, MySqlConnection, Row};
use tempfile::TempDir;
use url::Url;

use crate::mysqld;
use crate::rig::sidecar::{PATIENCE, Sidecar};

pub const PASSWORD: &str = "Admin-secret-9";
pub const POOL_SIZE: u32 = 8;
pub const LOGGING: &str =
    r#"eventslog_filename="queries.log" eventslog_format=2 eventslog_default_log=1"#;
pub const AUDITING: &str = r#"auditlog_filename="audit.log""#;

pub struct Proxy {
    folder: TempDir,
    child: Option<Child>,
    port: u16,
    pub admin_port: u16,
    user: String,
}

fn free_port() -> u16 {
    let free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).find(free).unwrap()
}

pub async fn run(connection: &mut MySqlConnection, sql: &str) {
    connection.execute(AssertSqlSafe(sql)).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
}

impl Proxy {
    /// `variables` go into `mysql_variables`, and `tables` beside it.
    pub async fn start(variables: &[&str], tables: &str) -> Self {
        let url = Url::parse(&mysqld::shared_url()).unwrap();
        let user = format!("holdtime_live_{:x}", fastrand::u32(..));
        let mut root = MySqlConnection::connect(url.as_str()).await.unwrap();
        let create = format!(
            "CREATE DATABASE {user}; CREATE USER {user} IDENTIFIED BY 'Secret-1'; GRANT ALL ON {user}.* TO {user}; \
             CREATE TABLE {user}.carts (id INT PRIMARY KEY, total INT); \
             CREATE TABLE {user}.orders (id INT AUTO_INCREMENT PRIMARY KEY, total INT)"
        );
        run(&mut root, &create).await;

        let (folder, port, admin_port) = (TempDir::new().unwrap(), free_port(), free_port());
        let server = format!(
            r#"address="{}" port={} max_connections={POOL_SIZE}"#,
            url.host_str().unwrap(),
            url.port().unwrap_or(3306)
        );
        let cnf = format!(
            r#"datadir="{}"
            admin_variables = {{ admin_credentials="admin:{PASSWORD}" stats_credentials="stats:{PASSWORD}"
                mysql_ifaces="127.0.0.1:{admin_port}" pgsql_ifaces="127.0.0.1:{}" }}
            pgsql_variables = {{ interfaces="127.0.0.1:{}" monitor_enabled=false }}
            mysql_variables = {{ interfaces="127.0.0.1:{port}" threads=2 monitor_enabled=false {} }}
            mysql_servers = ({{ {server} hostgroup=0 }}, {{ {server} hostgroup=1 }})
            mysql_users = ({{ username="{user}" password="Secret-1" }})
            {tables}"#,
            folder.path().display(),
            free_port(),
            free_port(),
            variables.join(" "),
        );
        fs::write(folder.path().join("proxysql.cnf"), cnf).unwrap();
        let mut proxy = Self { folder, child: None, port, admin_port, user };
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

    /// With no SET at login, which would show in the figures.
    fn options(&self) -> MySqlConnectOptions {
        let options = MySqlConnectOptions::new()
            .host("127.0.0.1")
            .port(self.port)
            .ssl_mode(MySqlSslMode::Disabled);
        let options = options
            .set_names(false)
            .timezone(None)
            .pipes_as_concat(false)
            .no_engine_substitution(false);
        options.username(&self.user).password("Secret-1").database(&self.user)
    }

    pub fn url(&self) -> String {
        format!("mysql://{0}:Secret-1@127.0.0.1:{1}/{0}?ssl-mode=disabled", self.user, self.port)
    }

    fn admin_options(&self) -> MySqlConnectOptions {
        self.options().port(self.admin_port).username("admin").password(PASSWORD).database("main")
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
        let admin = format!("127.0.0.1:{}", self.admin_port);
        [
            "--log",
            &self.path(""),
            "--admin",
            &admin,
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
