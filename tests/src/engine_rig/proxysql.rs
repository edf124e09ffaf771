//! A throwaway ProxySQL in front of one test's database.

use std::path::Path;
use std::process::Command;

use url::Url;

use super::Database;
use super::throwaway::{Throwaway, free_port};

pub struct ProxySql {
    /// The database's URL, by way of the proxy.
    pub url: String,
    server: Throwaway,
}

#[derive(Default)]
pub struct Settings {
    /// For `mysql_variables`.
    pub variables: &'static str,
    /// For the user's entry in `mysql_users`.
    pub user: &'static str,
    /// A server that gets every SELECT, in parentheses or not.
    pub reader_port: Option<u16>,
}

impl ProxySql {
    /// `None` if there is no `proxysql` on PATH.
    pub fn before(database: &Database) -> Option<Self> {
        Self::with(database, &Settings::default())
    }

    pub fn is_installed() -> bool {
        let is_installed = Command::new("proxysql").arg("--version").output().is_ok();
        if !is_installed {
            eprintln!("NOT RUN, for want of `proxysql` on PATH");
        }
        is_installed
    }

    pub fn with(database: &Database, settings: &Settings) -> Option<Self> {
        Self::is_installed().then_some(())?;
        let Settings { variables, user: user_settings, reader_port } = settings;
        let (reader, rules) = reader_port.map_or_else(Default::default, |port| {
            let reader = format!(r#", {{ address="127.0.0.1" port={port} hostgroup=1 }}"#);
            (reader, r#"{ rule_id=1 active=1 match_digest="^[( ]*SELECT" destination_hostgroup=1 apply=1 }"#)
        });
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
                server_version="8.4.0" shun_recovery_time_sec=1 {variables} }}
            mysql_servers = ({{ address="{host}" port={backend} hostgroup=0 }}{reader})
            mysql_query_rules = ({rules})
            mysql_users = ({{ username="{user}" password="{password}" {user_settings} }})"#
        );
        std::fs::write(server.dir.join("proxysql.cnf"), config).unwrap();
        // In the foreground it logs only to its standard error.
        let run = r#"exec proxysql --foreground --no-version-check --config "$0/proxysql.cnf" \
            >>"$0/server.log" 2>&1"#;
        server.start(Path::new("sh"), &["-c".into(), run.into(), dir], "ProxySQL", "Parse error");
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(port)).unwrap();
        url.set_query(Some("ssl-mode=disabled"));
        Some(Self { url: url.into(), server })
    }

    /// Where its logs are.
    pub fn folder(&self) -> &Path {
        &self.server.dir
    }
}
