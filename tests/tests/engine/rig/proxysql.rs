//! A throwaway ProxySQL in front of one test's database.

use std::path::Path;
use std::process::Command;

use url::Url;

use super::Database;
use super::throwaway::{Throwaway, free_port};

pub struct ProxySql {
    /// The database's URL, by way of the proxy.
    pub url: String,
    _server: Throwaway,
}

impl ProxySql {
    /// `None` if there is no `proxysql` on PATH.
    pub fn before(database: &Database) -> Option<Self> {
        Command::new("proxysql").arg("--version").output().ok()?;
        let (mut server, mut url) = (Throwaway::new(), Url::parse(&database.url).unwrap());
        let (dir, port) = (server.dir.display().to_string(), server.port);
        let [admin, pgsql_admin, pgsql] = [(); 3].map(|()| free_port());
        let (host, backend) = (url.host_str().unwrap(), url.port().unwrap_or(3306));
        let (user, password) = (url.username(), url.password().unwrap());
        let config = format!(
            r#"datadir="{dir}"
            admin_variables = {{ mysql_ifaces="127.0.0.1:{admin}" pgsql_ifaces="127.0.0.1:{pgsql_admin}" }}
            pgsql_variables = {{ interfaces="127.0.0.1:{pgsql}" threads=1 monitor_enabled=false }}
            mysql_variables = {{ interfaces="127.0.0.1:{port}" threads=2 monitor_enabled=false
                server_version="8.4.0" shun_recovery_time_sec=1 }}
            mysql_servers = ({{ address="{host}" port={backend} hostgroup=0 }})
            mysql_users = ({{ username="{user}" password="{password}" }})"#
        );
        std::fs::write(server.dir.join("proxysql.cnf"), config).unwrap();
        // In the foreground it logs only to its standard error.
        let run = r#"exec proxysql --foreground --no-version-check --config "$0/proxysql.cnf" \
            >>"$0/server.log" 2>&1"#;
        server.start(Path::new("sh"), &["-c".into(), run.into(), dir], "ProxySQL", "Parse error");
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(port)).unwrap();
        url.set_query(Some("ssl-mode=disabled"));
        Some(Self { url: url.into(), _server: server })
    }
}
