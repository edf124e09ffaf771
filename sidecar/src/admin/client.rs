//! Logging in to the admin interface.

use std::collections::BTreeMap;
use std::fmt;

use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::{ConnectOptions, MySqlConnection};

use crate::query::{self, Connect, Failure, Row};
use crate::time;
use holdtime_core::dialect::Side;
use holdtime_core::time::{LONG_AGO, MILLISECOND, Micros, SECOND, Window};

const DEFAULT_PORT: u16 = 6032;
/// Clocks drift by microseconds in this time, and may be stepped.
const CLOCK_CHECKED_EVERY: Micros = 30 * SECOND;
/// To the millisecond.
const CLOCK: &str =
    "SELECT CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER) AS now";
const UPTIME: &str =
    "SELECT Variable_Value FROM stats_mysql_global WHERE Variable_Name = 'ProxySQL_Uptime'";

/// Where to log in, and as whom. It has the password, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Target {
    address: String,
    options: MySqlConnectOptions,
}

pub(crate) enum Tls {
    /// If the proxy offers it, with any certificate: the proxy makes its own.
    Preferred,
    Required,
    /// With a certificate that this authority has signed. It is in PEM.
    Verified(String),
    Off,
}

pub(crate) struct Client {
    connection: MySqlConnection,
    /// The proxy's clock less ours, and when that was measured.
    clock: (Micros, Micros),
    /// The proxy started in this period, by our clock.
    pub(super) started: Window,
    pub(super) known: Known,
}

/// What one connection to the interface need not ask again at every snapshot.
#[derive(Default)]
pub(super) struct Known {
    /// By side, hostgroup and server.
    pub sizes: BTreeMap<(Side, u32, String), u32>,
    /// Those that have a server, and the MySQL side always.
    pub sides: Vec<Side>,
    pub read_at: Option<Micros>,
}

impl Target {
    /// The error never repeats `address`: someone may have put a password in it.
    pub fn new(address: &str, user: &str, password: &str, tls: &Tls) -> Result<Self, &'static str> {
        const EXPECTED: &str = "--admin takes HOST:PORT or the path of a socket, and no URL: the \
                                password comes from HOLDTIME_ADMIN_PASSWORD or --admin-password-file";
        // The interface is SQLite behind MySQL's protocol, and knows none of the usual SETs.
        let options = MySqlConnectOptions::new()
            .username(user)
            .password(password)
            .set_names(false)
            .timezone(None)
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .disable_statement_logging();
        if address.starts_with(['/', '.']) {
            let options = options.ssl_mode(MySqlSslMode::Disabled).socket(address);
            return Ok(Self { address: address.into(), options });
        }
        let options = match tls {
            Tls::Preferred => options.ssl_mode(MySqlSslMode::Preferred),
            Tls::Required => options.ssl_mode(MySqlSslMode::Required),
            Tls::Verified(ca) => {
                options.ssl_mode(MySqlSslMode::VerifyCa).ssl_ca_from_pem(ca.clone().into())
            }
            Tls::Off => options.ssl_mode(MySqlSslMode::Disabled),
        };
        let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| EXPECTED)?),
            None => (address, DEFAULT_PORT),
        };
        let is_name =
            host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let bare = host.trim_start_matches('[').trim_end_matches(']');
        let is_ipv6 = host.starts_with('[') && bare.parse::<std::net::Ipv6Addr>().is_ok();
        if host.is_empty() || !(is_name || is_ipv6) {
            return Err(EXPECTED);
        }
        Ok(Self { address: format!("{host}:{port}"), options: options.host(bare).port(port) })
    }

    /// `localhost` for a socket.
    pub fn host(&self) -> &str {
        self.options.get_host()
    }

    /// One sentence on a failure to read it, and one on what to try.
    pub fn explain(&self, failure: &Failure) -> String {
        let hint = match failure {
            Failure::Refused(cause) if cause.contains("Access denied") => {
                "Check --admin-user and its password."
            }
            Failure::Refused(cause) if cause.contains("locally") => {
                "Use another account of admin-admin_credentials, or the stats account."
            }
            Failure::Refused(_) => {
                "That is not the admin interface, which is usually on port 6032."
            }
            Failure::Timeout => "The proxy hangs, or a firewall is in the way.",
            Failure::Broken(cause) if cause.contains("TLS") || cause.contains("certificate") => {
                "See --admin-tls and --admin-ca."
            }
            Failure::Broken(_) => "The proxy is down, or admin-mysql_ifaces has another address.",
        };
        format!("Cannot read {self}: {failure}. {hint}")
    }
}

impl Connect for Target {
    type Client = Client;

    async fn connect(&self) -> Result<Client, Failure> {
        let connection = query::in_time(self.options.connect()).await?;
        let mut client = Client {
            connection,
            clock: (0, LONG_AGO),
            started: Window::ALL,
            known: Known::default(),
        };
        let before = time::now();
        let uptime =
            client.rows(UPTIME).await?.first().and_then(|row| row.number("Variable_Value"));
        if let Some(uptime) = uptime.map(|seconds: u32| Micros::from(seconds) * SECOND) {
            client.started =
                Window { since: before - uptime - SECOND, until: time::now() - uptime };
        }
        client.check_clock().await?;
        Ok(client)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.address)
    }
}

impl Client {
    /// On the proxy's clock, by which it stamps its statements.
    pub fn now(&self) -> Micros {
        time::now() + self.clock.0
    }

    /// The proxy started after this, by its clock.
    pub fn started_after(&self) -> Micros {
        self.started.since + self.clock.0
    }

    /// The proxy's clock less ours.
    pub fn clock_offset(&self) -> Micros {
        self.clock.0
    }

    /// An offset that the round trip could explain is taken as none, so that a proxy on our own
    /// host is timed exactly.
    pub(super) async fn check_clock(&mut self) -> Result<(), Failure> {
        let before = time::now();
        if (before - self.clock.1).abs() < CLOCK_CHECKED_EVERY {
            return Ok(());
        }
        let theirs = self.rows(CLOCK).await?.first().and_then(|row| row.number::<Micros>("now"));
        let after = time::now();
        let theirs = theirs.map_or(after, |millis| millis.saturating_mul(MILLISECOND));
        let is_within =
            |offset| (before - MILLISECOND..=after + MILLISECOND).contains(&(theirs - offset));
        let offset = [0, self.clock.0].into_iter().find(|&offset| is_within(offset));
        self.clock = (offset.unwrap_or(theirs - before.midpoint(after)), after);
        Ok(())
    }

    pub(super) async fn rows(&mut self, sql: &str) -> Result<Vec<Row>, Failure> {
        query::mysql(&mut self.connection, sql).await
    }

    /// `None` if this account, or this release, has no such table or column.
    pub(super) async fn rows_if_any(&mut self, select: &str) -> Result<Option<Vec<Row>>, Failure> {
        match self.rows(select).await {
            Err(Failure::Refused(cause)) if cause.contains("no such ") => Ok(None),
            rows => rows.map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_with_a_port_or_a_socket() {
        let shown = |address| {
            Target::new(address, "admin", "secret", &Tls::Preferred).map(|it| it.to_string()).ok()
        };
        for (address, expected) in [
            ("127.0.0.1:16032", "127.0.0.1:16032"),
            ("localhost", "localhost:6032"),
            ("[::1]", "[::1]:6032"),
            ("[::1]:7", "[::1]:7"),
            ("/run/admin.sock", "/run/admin.sock"),
        ] {
            assert_eq!(shown(address).as_deref(), Some(expected));
        }
        for wrong in
            ["", ":6032", "a:b", "::1", "admin:pw@localhost:6032", "mysql://localhost:6032"]
        {
            assert_eq!(shown(wrong), None, "{wrong}");
        }
    }
}
