//! Runs one test in two ways: through a real ProxySQL, and with what that once answered.
//!
//! The backends are real in both. Without the proxy the clients connect straight to them, and the
//! recorded process list is given those connections in place of the ones that it had.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, MySqlConnection, PgConnection, Row};

use crate::postgres::{self, Postgres};
use crate::proxy::{CLIENT_PASSWORD, Database, PASSWORD, Proxy};
use crate::recording::{self, Port};
use crate::rig::sidecar::{PATIENCE, holdtime};

/// MySQL refreshes what it shows of transactions only when it is left alone for a while.
const BETWEEN_LOOKS: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Real,
    Recorded,
}

pub struct Stage {
    name: &'static str,
    pub proxy: Option<Proxy>,
    pub database: Database,
    pub postgres: Option<Postgres>,
    /// For each client so far, the columns of the process list that name its backend connection.
    links: Vec<Vec<(&'static str, String)>>,
}

impl Stage {
    pub async fn new(mode: Mode, name: &'static str, postgres: Option<Postgres>) -> Self {
        let tables = postgres.as_ref().map_or(String::new(), |it| {
            format!(
                r#"pgsql_servers = ({{ address="127.0.0.1" port={} hostgroup=0 max_connections=8 }})
                pgsql_users = ({{ username="shop" password="{CLIENT_PASSWORD}" }})"#,
                it.port()
            )
        });
        let proxy = match mode {
            Mode::Real => Some(Proxy::start(&["connect_timeout_server_max=600000"], &tables).await),
            Mode::Recorded => None,
        };
        let database = match &proxy {
            Some(proxy) => proxy.database.clone(),
            None => Database::create().await,
        };
        Self { name, proxy, database, postgres, links: Vec::new() }
    }

    /// A session that has sent these statements, of which any may fail.
    pub async fn client(&mut self, statements: &[&str]) -> MySqlConnection {
        let mut client = match &self.proxy {
            Some(proxy) => proxy.client(&[]).await,
            None => {
                let mut client = self.database.options().connect().await.unwrap();
                let port = "SELECT SUBSTRING_INDEX(HOST, ':', -1) FROM information_schema.PROCESSLIST WHERE ID = CONNECTION_ID()";
                let port = client.fetch_one(port).await.unwrap().get_unchecked(0);
                let Database { name, host, port: server_port } = self.database.clone();
                self.links.push(vec![
                    ("l_srv_port", port),
                    ("user", name),
                    ("srv_host", host),
                    ("srv_port", server_port.to_string()),
                ]);
                client
            }
        };
        for statement in statements {
            let _ = client.execute(AssertSqlSafe(*statement)).await;
        }
        client
    }

    pub async fn postgres_client(&mut self, statements: &[&str]) -> PgConnection {
        let port = self.postgres.as_ref().unwrap().port();
        let mut client =
            postgres::connect(self.proxy.as_ref().map_or(port, |it| it.postgres_port), "shop")
                .await;
        if self.proxy.is_none() {
            let pid = client.fetch_one("SELECT pg_backend_pid()::text").await.unwrap().get(0);
            self.links.push(vec![("backend_pid", pid), ("srv_port", port.to_string())]);
        }
        for statement in statements {
            let _ = client.execute(AssertSqlSafe(*statement)).await;
        }
        client
    }

    /// A session that sends a statement which never ends.
    pub async fn stuck(&mut self, statement: &'static str) {
        let mut client = self.client(&[]).await;
        tokio::spawn(async move { client.execute(statement).await });
    }

    /// Only the real proxy needs them.
    pub async fn admin(&self, statements: &[&str]) {
        if let Some(proxy) = &self.proxy {
            proxy.admin(statements).await;
        }
    }

    /// The admin interface, for one command.
    pub fn port(&self, recording: &str) -> Port {
        let Some(proxy) = &self.proxy else { return Port::repeating(self.relinked(recording)) };
        Port::recording(proxy.admin_options())
    }

    pub fn save(&self, port: &Port, recording: &str) {
        self.proxy.iter().for_each(|_| port.save_if_asked(recording));
    }

    fn relinked(&self, recording: &str) -> recording::Exchanges {
        let mut exchanges = recording::load(recording);
        for list in exchanges.iter_mut().filter(|it| it["columns"][0] == "SessionID") {
            let columns = list["columns"].as_array().unwrap().clone();
            let place = |name: &str| columns.iter().position(|column| column == name).unwrap();
            let rows = list["rows"].as_array_mut().unwrap().iter_mut();
            for (row, link) in
                rows.zip(&self.links).filter(|(row, _)| !row[place("srv_host")].is_null())
            {
                link.iter().for_each(|(column, value)| row[place(column)] = value.as_str().into());
            }
        }
        exchanges
    }

    /// What `top` gives as JSON once it is ready, and as text.
    pub async fn top_until(
        &self,
        more: &[&str],
        is_ready: impl Fn(&Value) -> bool,
    ) -> (Value, String) {
        let started = Instant::now();
        loop {
            let port = self.port(self.name);
            let output =
                command("top", &port.address, more).args(["--format", "json"]).output().unwrap();
            let top = serde_json::from_slice(&output.stdout).unwrap_or_default();
            if output.status.success() && is_ready(&top) {
                self.save(&port, self.name);
                assert!(
                    !port
                        .exchanges
                        .lock()
                        .unwrap()
                        .iter()
                        .any(|it| !it["query"].as_str().unwrap().starts_with("SELECT "))
                );
                let text =
                    command("top", &self.port(self.name).address, more).output().unwrap().stdout;
                return (top, String::from_utf8(text).unwrap());
            }
            assert!(
                started.elapsed() < PATIENCE,
                "{top:#} {}",
                String::from_utf8_lossy(&output.stderr)
            );
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    }
}

/// With the passwords of the admin interface and of the backends.
pub fn command(name: &str, admin: &str, more: &[&str]) -> Command {
    let mut command = holdtime(&[&[name, "--admin", admin], more].concat());
    command
        .env("HOLDTIME_ADMIN_PASSWORD", PASSWORD)
        .env("HOLDTIME_BACKEND_PASSWORD", CLIENT_PASSWORD);
    command
}
