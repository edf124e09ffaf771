//! MySQL with durable commits, and a ProxySQL in front of it.

use std::fmt;
use std::process::Command;

use holdtime_engine::inventory::migrate;
use url::Url;

use crate::rig::throwaway::Throwaway;
use crate::rig::{Database, Mysqld};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Direct,
    Proxy,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Direct { "direct" } else { "through ProxySQL" })
    }
}

pub struct Servers(Mysqld);

/// A new database, and the way to it.
pub struct Shop {
    pub db: Database,
    pub url: String,
    _proxy: Option<Throwaway>,
}

pub fn has_proxysql() -> bool {
    Command::new("proxysql").arg("--version").output().is_ok()
}

impl Servers {
    pub async fn start() -> Self {
        let mysqld = Mysqld::with(&[
            "--innodb-buffer-pool-size=4G",
            "--innodb-redo-log-capacity=2G",
            "--innodb-flush-log-at-trx-commit=1",
            "--sync-binlog=1",
            "--binlog-expire-logs-seconds=60",
            // A writer thread costs more than it saves on a few cores.
            "--innodb-log-writer-threads=OFF",
        ]);
        let servers = Self(mysqld);
        let shop = servers.open(Route::Direct).await;
        let version = shop.db.column("SELECT VERSION()").await.remove(0);
        println!("MySQL {version}, on {} cores", std::thread::available_parallelism().unwrap());
        shop.close().await;
        servers
    }

    pub async fn open(&self, route: Route) -> Shop {
        let db = Database::on(&self.0.url()).await;
        migrate(&db.url).await.unwrap();
        let mut url = Url::parse(&db.url).unwrap();
        url.set_query(Some("ssl-mode=disabled"));
        let proxy = (route == Route::Proxy).then(|| proxy(&url));
        if let Some(proxy) = &proxy {
            url.set_port(Some(proxy.port)).unwrap();
        }
        Shop { db, url: url.into(), _proxy: proxy }
    }
}

impl Shop {
    /// This also drops what InnoDB has not purged or flushed, which the next design would pay for.
    pub async fn close(self) {
        self.db.run(&format!("DROP DATABASE {}", self.db.name)).await;
    }
}

/// Its logs are off: they cost most to the designs with the most statements.
fn proxy(mysql: &Url) -> Throwaway {
    let mut server = Throwaway::new();
    let (dir, port) = (server.dir.display().to_string(), server.port);
    let (user, password) = (mysql.username(), mysql.password().unwrap());
    let settings = format!(
        r#"datadir="{dir}"
        admin_variables = {{ mysql_ifaces="{dir}/admin" pgsql_ifaces="{dir}/pgsql-admin" }}
        pgsql_variables = {{ interfaces="{dir}/pgsql" monitor_enabled=false }}
        mysql_variables = {{ interfaces="127.0.0.1:{port}" threads=2 monitor_enabled=false
            free_connections_pct=100 max_stmts_per_connection=1000 }}
        mysql_servers = ({{ address="127.0.0.1" port={} hostgroup=0 max_connections=500 }})
        mysql_users = ({{ username="{user}" password="{password}" }})"#,
        mysql.port().unwrap(),
    );
    std::fs::write(server.dir.join("proxysql.cnf"), settings).unwrap();
    let run = r#"exec proxysql -f --no-version-check -c "$0/proxysql.cnf" 2>"$0/server.log""#;
    server.start("sh".as_ref(), &["-c".to_owned(), run.to_owned(), dir], "ProxySQL", "Assertion");
    server
}
